"""The representation of a set of images at each stage of a network, as a Gram matrix."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from hnet_viewer.analysis.linear_decoder import MAX_SAMPLE_COUNT
from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import multiply_matrices
from hnet_viewer.compute.parallel import split_range
from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.errors import InputError
from hnet_viewer.network.classification import letterbox_image
from hnet_viewer.network.forward import AblatedPlanes, configure_layers, run_forward_pass
from hnet_viewer.network.model import Model

type StageExtractor = Callable[[Array], Mapping[str, Array]]
"""Maps images (n, H, W) to each stage's activations (n, ...)."""

STAGE_TITLES = frozendict(pixels="Pixels", S1="S¹", C1="C¹", S2="S²", C2="C²", units="Units")
_BATCH_SIZE = 32
_BLOCK_BYTES = 128 << 20
"""The memory for a block of activations. Two blocks are held at a time."""


def prepare_images(model: Model, images: Iterable[Array]) -> Array:
    """Return `images` as gray float32 (n, H, W), each scaled to fit the window of `model`.

    Raises `InputError` for an invalid image, or unless there are 2 to `MAX_SAMPLE_COUNT`.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, got {type(model).__name__}")
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise InputError(f"images must be a sequence of arrays, got {type(images).__name__}")
    # As in `Model.classify`: a photographed class enlarges the window, but not the other objects.
    has_photographs = model.output_layer.resolved_reference_sizes.any()
    window = (PATCH_SIZE, PATCH_SIZE) if has_photographs else model.window_shape
    fitted = [
        letterbox_image(convert_to_image(image, f"images[{index}]"), window)
        for index, image in enumerate(islice(images, MAX_SAMPLE_COUNT + 1))
    ]
    if not 2 <= len(fitted) <= MAX_SAMPLE_COUNT:
        received = "more" if len(fitted) > MAX_SAMPLE_COUNT else len(fitted)
        raise InputError(f"images must have 2 to {MAX_SAMPLE_COUNT} entries, got {received}")
    return np.stack(fitted)


def extract_stages(
    model: Model, images: Array, ablated_planes: AblatedPlanes = frozenset()
) -> dict[str, Array]:
    """Return the activations (n, ...) of `images` (n, H, W) for each key of `STAGE_TITLES`.

    Those of "units" are each class's highest Ŝ³ at any position, since detection searches them all.
    """
    *network, output_config = configure_layers(model.layers, model.parameters, ablated_planes)
    ((first, second),) = run_forward_pass([images], network)
    responses = np.array(model.output_layer.compute_responses(list(second.complex)))
    scores = output_config.apply_ablation(responses).max(axis=(2, 3))
    stages = images, first.simple, first.complex, second.simple, second.complex, scores
    return dict(zip(STAGE_TITLES, stages, strict=True))


def iter_gram_matrices(
    extract: StageExtractor, images: Array, grams: dict[str, Array]
) -> Iterator[float]:
    """Store each stage's Gram matrix (n, n) of `images` in `grams`, and yield the progress.

    The origin is the first image's activations. That does not change any centered quantity, and
    keeps a large mean from consuming the precision of float32. To bound memory, the activations
    of a large set are computed in blocks, and again for each pair of blocks.
    """
    origins = {stage: values.flatten() for stage, values in extract(images[:1]).items()}
    block_size = max(_BLOCK_BYTES // sum(4 * origin.size for origin in origins.values()), 1)
    blocks = split_range(len(images), block_size)
    grams |= {stage: np.empty((len(images),) * 2, np.float32) for stage in origins}
    pair_count = len(blocks) * (len(blocks) + 1) // 2
    pairs = ((rows, columns) for i, rows in enumerate(blocks) for columns in blocks[i::-1])
    row_block: dict[str, Array] = {}
    for pair_index, (rows, columns) in enumerate(pairs):
        batch = images[slice(*columns)]
        block = {
            stage: np.empty((len(batch), origin.size), np.float32)
            for stage, origin in origins.items()
        }
        for start, stop in split_range(len(batch), _BATCH_SIZE):
            yield (pair_index + 0.7 * start / len(batch)) / pair_count
            for stage, values in extract(batch[start:stop]).items():
                np.subtract(
                    values.reshape(stop - start, -1), origins[stage], out=block[stage][start:stop]
                )
        if rows == columns:
            row_block = block
        for index, (stage, gram) in enumerate(grams.items()):
            yield (pair_index + 0.7 + 0.3 * index / len(grams)) / pair_count
            products = multiply_matrices(row_block[stage], block[stage].T)
            gram[slice(*rows), slice(*columns)] = products
            gram[slice(*columns), slice(*rows)] = products.T


def compute_gram_matrices(
    extract: StageExtractor, images: Array, report_fraction: Callable[[float], object] = float
) -> dict[str, Array]:
    """Return the result of `iter_gram_matrices`, and pass its fractions to `report_fraction`."""
    grams: dict[str, Array] = {}
    for fraction in iter_gram_matrices(extract, images, grams):
        report_fraction(fraction)
    return grams
