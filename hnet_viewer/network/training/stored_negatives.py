"""Hard negatives from the user's images, as quantized C² windows that a model file stores."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.backgrounds import pack_small_images
from hnet_viewer.data.clutter_sources import UserImages
from hnet_viewer.data.object_set import NEGATIVE_QUANTIZATION_SCALE, ObjectClass
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.training.augmentation import CELL_SIZE
from hnet_viewer.network.training.background_sampling import BackgroundSampler
from hnet_viewer.network.training.features import (
    FeatureExtractor,
    extract_windows,
    find_local_maxima,
)
from hnet_viewer.network.training.sampling import compute_window_shape
from hnet_viewer.progress import ProgressCallback, scale_progress

MAX_PER_CLASS, MIN_PER_CLASS, MAX_PER_MODEL = 128, 16, 512
"""Limits on the windows that one training run stores. Each takes about 2 kB in a file."""
MOSAIC_COUNT = 6


def store_hard_negatives(
    features: FeatureExtractor,
    units: OutputLayer,
    classes: tuple[ObjectClass, ...],
    images: UserImages,
    rng: Generator,
    progress: ProgressCallback,
) -> tuple[ObjectClass, ...]:
    """Return `classes` with the windows of `images` that their `units` score highest.

    A class's existing negatives are ranked together with the new ones.
    """
    backgrounds, surroundings = images
    if not (backgrounds or surroundings):
        return classes
    clutter = BackgroundSampler((*pack_small_images(backgrounds), *surroundings), surroundings)
    max_count = int(np.clip(MAX_PER_MODEL // len(classes), MIN_PER_CLASS, MAX_PER_CLASS))

    def mine_mosaic(mosaic: Array) -> list[Array]:
        c2 = features.extract_image(mosaic)
        peaks = [
            find_local_maxima(plane)[1][: max_count // 2]
            for plane in units.compute_responses([c2])[0]
        ]
        return [
            np.rint(
                NEGATIVE_QUANTIZATION_SCALE
                * extract_windows(c2, CELL_SIZE * cells, compute_window_shape(object_class))
            ).astype("uint8")
            for object_class, cells in zip(classes, peaks, strict=True)
        ]

    def select_hardest(index: int, object_class: ObjectClass) -> ObjectClass:
        stored = [] if object_class.negatives is None else [object_class.negatives]
        windows = np.concatenate([*stored, *(by_class[index] for by_class in mined)])
        dequantized = windows / np.float32(NEGATIVE_QUANTIZATION_SCALE)
        scores = units.score_windows(index, dequantized).max(axis=1)
        return replace(
            object_class, negatives=windows[np.argsort(-scores, kind="stable")[:max_count]]
        )

    mosaics = clutter.sample_mosaics(MOSAIC_COUNT, rng, scale_progress(progress, 0, 0.1))
    mined = map_with_progress(
        mine_mosaic, mosaics, scale_progress(progress, 0.1, 1), "Storing hard negatives"
    )
    return tuple(select_hardest(*pair) for pair in enumerate(classes))
