"""The network's response to an object under each classic manipulation."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.scene.manipulations import (
    DEFAULT_BLOCK_COUNT,
    Manipulation,
    apply_manipulation,
    estimate_foreground,
    get_box_view,
)
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.experiments.robustness import Trial
from hnet_viewer.network.forward import (
    LayerConfig,
    compute_features,
    compute_total_stride,
    compute_window_shape,
    get_output_layer,
)
from hnet_viewer.network.layers import crop_with_padding
from hnet_viewer.network.pyramid import PyramidLevel

PATCH_RATIO = 1.5
"""The side of a stimulus, relative to the longer side of the detection window."""
_TRIALS_PER_BATCH = 4


class Condition(NamedTuple):
    """A manipulation with its settings."""

    title: str
    manipulation: Manipulation
    block_count: int = DEFAULT_BLOCK_COUNT


CONDITIONS = (
    Condition("Original", "none"),
    Condition("Negative", "negative"),
    Condition("2×2 blocks", "scramble", 2),
    Condition("4×4 blocks", "scramble", 4),
    Condition("Silhouette", "silhouette"),
    Condition("Outline", "outline"),
    Condition("Gratings", "gratings"),
)


def compute_patch_side(network: Sequence[LayerConfig]) -> int:
    """Return the side of a stimulus in pixels, which is an even number of output cells."""
    step = 2 * compute_total_stride(network)
    return step * math.ceil(PATCH_RATIO * max(compute_window_shape(network)) / step)


def create_stimuli(scene: Scene, box: Box, scale: float, side: int) -> Array:
    """Return the object in `box` under each of `CONDITIONS`, as (conditions, `side`, `side`).

    The object is centered and magnified by `scale`. The scene's own manipulation is ignored.
    """
    scene = scene.with_effects(manipulation="none")
    x, y = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2

    def crop_patch(image: Array) -> Array:
        ratio = image.shape[1] / scene.background.shape[1]
        size = max(round(ratio * side / scale), 1)
        top, left = (round(ratio * center - size / 2) for center in (y, x))
        crop = crop_with_padding(image[None], top, left, (size, size), "edge")[0]
        return resize_image(crop, side, side).clip(0, 1)

    patch = crop_patch(scene.render_full_image() if scale > 1 else scene.image)
    width, height = (max(scale * extent, 2) for extent in (box.x1 - box.x0, box.y1 - box.y0))
    box, mask = Box.from_center(side / 2, side / 2, width, height), np.zeros_like(patch)
    if (foreground := scene.compute_foreground()) is not None:
        get_box_view(mask, box)[:] = get_box_view(crop_patch(foreground), box)
    if not mask.any():  # The box contains no placed item.
        get_box_view(mask, box)[:] = estimate_foreground(get_box_view(patch, box))
    return np.stack(
        [
            apply_manipulation(patch, manipulation, mask, [box], block_count, scene.effects.seed)
            for _, manipulation, block_count in CONDITIONS
        ]
    )


def run_stimuli(stimuli: Array, network: tuple[LayerConfig, ...]) -> list[PyramidLevel]:
    """Return a level for each of `stimuli`, whose activations are computed on first access."""
    return [PyramidLevel(1, image, network, image.shape) for image in stimuli]


def compute_central_scores(stimuli: Array, network: Sequence[LayerConfig]) -> Array:
    """Return the scores (stimuli, classes): the maximum C³ within one cell of each center.

    Layer 3 runs once on a row of all C² maps, which is several times faster than on each.
    """
    features, config = compute_features(stimuli, network[:-1]), network[-1]
    (response,) = get_output_layer(network).compute_responses([np.concatenate(features, axis=-1)])
    c3 = config.apply_pooling(config.apply_competition(config.apply_ablation(response)))
    side = c3.shape[1]
    center = slice(side // 2 - 1, side // 2 + 2)
    return np.asarray(c3.reshape(len(c3), side, -1, side)[:, center, :, center].max((1, 3)).T)


def iterate_trial_scores(
    trials: Sequence[Trial], network: Sequence[LayerConfig]
) -> Iterator[Array]:
    """Yield the scores (conditions, classes) of each of `trials`."""

    def create_trial_stimuli(trial: Trial) -> Array:
        scene = Scene(trial.background.copy(), (trial.instance,)).with_effects(seed=trial.seed)
        return create_stimuli(scene, scene.ground_truth[0].box, 1, compute_patch_side(network))

    for batch in itertools.batched(trials, _TRIALS_PER_BATCH, strict=False):
        stimuli = np.concatenate([create_trial_stimuli(trial) for trial in batch])
        yield from np.split(compute_central_scores(stimuli, network), len(batch))
