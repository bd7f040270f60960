"""Removal of marked false positives, which are stored as counterexamples for later refits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.default_clutter import generate_default_clutter
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.object_set import NEGATIVE_QUANTIZATION_SCALE
from hnet_viewer.data.preparation.crops import compute_crop_shape, compute_equivalent_side
from hnet_viewer.network.forward import configure_layers
from hnet_viewer.network.layers import pad_to_window
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.augmentation import (
    CELL_SIZE,
    MosaicGrid,
    render_augmented_mosaic,
    sample_systematic,
)
from hnet_viewer.network.training.background_sampling import BackgroundSampler
from hnet_viewer.network.training.calibration import compute_pooling_gain
from hnet_viewer.network.training.features import (
    FeatureExtractor,
    extract_windows,
    find_local_maxima,
)
from hnet_viewer.network.training.sampling import NEGATIVE_LABEL, TrainingSampler
from hnet_viewer.network.training.score_reduction import (
    AnchorWindows,
    ScoreConstraints,
    solve_score_reduction,
)
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

SUPPRESSION_MARGIN = 0.12
"""Target distance of a marked region below the threshold, to cover frame-to-frame noise."""
ZOOMS = (0.71, 0.79, 0.89, 1.0, 1.12, 1.26, 1.41)
ANCHOR_MOSAIC_COUNT = 8
"""Number of object mosaics, and of clutter mosaics, from which anchors are sampled."""
MAX_PASSES = 4
MAX_PROTECTED = 20
"""Of an image's other detections, how many are explicitly kept above the threshold."""
PEAK_TOLERANCE = 0.25
"""Maximum distance of a region's peak from its center, as a fraction of the box's sides."""
_CONTEXT_PIXELS = 48  # Covers `PEAK_TOLERANCE` and the receptive fields beyond a window.


class ImageRegion(NamedTuple):
    """An image and a box in its pixels."""

    image: Array
    box: Box


class RegionResponses(NamedTuple):
    """A class's responses at the positions and scales near a region."""

    scores: Array
    """C³, ignoring the competition between classes."""
    windows: Array
    """C², pooled like Ŝ³, so that a change of the profiles changes `scores` linearly."""
    unit_scores: Array
    """The highest Ŝ³ of each of the class's units."""


def remove_false_positive(
    model: Model, index: int, region: ImageRegion, progress: ProgressCallback
) -> Model:
    """Return a model whose class `index` no longer detects `region`, and records that.

    Overlapping peaks that non-maximum suppression had hidden behind it are removed too.
    """
    threshold = min(model.parameters.theta3, model.trained_parameters.theta3)
    detections = find_boxes(model, index, region.image, threshold)
    others = [box for box in detections if box.compute_iou(region.box) < 0.5]
    protected = [ImageRegion(region.image, box) for box in others[:MAX_PROTECTED]]
    boxes = [region.box, *(box for box in detections if 0.5 <= box.compute_iou(region.box) < 0.8)]
    crops = dict[Box, Array]()
    for iteration in range(MAX_PASSES):
        regions = [ImageRegion(region.image, box) for box in boxes]
        crops |= {marked.box: _crop_counterexample(model, index, marked) for marked in regions}
        step = scale_progress(progress, 1 - 0.5**iteration, 1 - 0.5 ** (iteration + 1))
        model = suppress_regions(
            model, index, regions, protected, threshold - iteration * SUPPRESSION_MARGIN / 2, step
        )
        boxes = [
            box
            for box in find_boxes(model, index, region.image, threshold)
            if box.compute_iou(region.box) > 0
            and all(box.compute_iou(other) < 0.5 for other in others)
        ]
        if not boxes:
            break
    object_class = model.training_set.objects[index]
    stored = () if object_class.counterexamples is None else object_class.counterexamples
    model = model.with_object_class(
        replace(object_class, counterexamples=np.stack([*stored, *crops.values()]))
    )
    return suppress_counterexamples(model, index, protected, scale_progress(progress, 0.95, 1))


def suppress_counterexamples(
    model: Model,
    index: int,
    protected: Sequence[ImageRegion],
    progress: ProgressCallback,
    extra_margin: float = 0,
) -> Model:
    """Suppress the stored counterexamples of class `index` whose scores are too high again."""
    crops = model.training_set.objects[index].counterexamples
    regions = [] if crops is None else [convert_crop(model, index, crop) for crop in crops]
    threshold = model.trained_parameters.theta3 - extra_margin
    return suppress_regions(model, index, regions, protected, threshold, progress)


@limit_blas_threads()
def suppress_regions(
    model: Model,
    index: int,
    regions: Sequence[ImageRegion],
    protected: Sequence[ImageRegion],
    threshold: float,
    progress: ProgressCallback,
) -> Model:
    """Lower the score of class `index` in `regions` to `SUPPRESSION_MARGIN` below `threshold`.

    The `protected` regions, and views added as corrections, keep half of their margin above
    `threshold`. Returns `model` itself if no score needs lowering.
    """
    target, anchors = threshold - SUPPRESSION_MARGIN, None
    protected = [*protected, *get_added_regions(model, index)]
    gain = float(compute_pooling_gain(configure_layers(model.layers, model.parameters)))
    # The linearization is inexact where another unit becomes the maximum.
    for _ in range(MAX_PASSES):
        responses = [compute_responses(model, index, region) for region in regions]
        responses = [r for r in responses if r.scores.max() > target + SUPPRESSION_MARGIN / 2]
        if not responses:
            break
        anchors = anchors or _sample_anchors(model, index, progress)
        scores = np.concatenate([response.scores for response in responses])
        rows = np.argsort(-scores)[: min(np.count_nonzero(scores > target), 200)]
        windows = np.concatenate([response.windows for response in responses])
        marked = ScoreConstraints(windows[rows], scores[rows] - target)
        limits = _limit_reductions(model, index, protected, threshold)
        units = model.output_layer
        is_active = np.max([r.unit_scores for r in responses], axis=0) > target / gain
        profiles = units.profiles.copy()
        profiles[units.class_offsets[index] + np.flatnonzero(is_active)] -= solve_score_reduction(
            marked, limits, anchors
        )
        model = model.with_output_layer(replace(units, profiles=profiles))
    return model


def compute_responses(
    model: Model, index: int, region: ImageRegion, zooms: Sequence[float] = ZOOMS
) -> RegionResponses:
    """Evaluate class `index` around `region`, scaled to each of `zooms` times the class's size."""
    units, layer_config = model.output_layer, configure_layers(model.layers, model.parameters)[-1]
    class_units, by_zoom = units.select_class(index), []
    center = np.reshape(region.box, (2, 2)).mean(axis=0)
    max_dx, max_dy = (PEAK_TOLERANCE * units.resolved_box_sizes[index]).astype(int)
    offsets = np.mgrid[-max_dx : max_dx + 1, -max_dy : max_dy + 1].reshape(2, -1).T
    for zoom in zooms:
        scale = zoom * _get_scale(model, index, region.box)
        radius = (np.array(model.window_shape[::-1]) / 2 + _CONTEXT_PIXELS) / scale
        patch, position = _resample_patch(region.image, center, radius, scale)
        (c2,) = model.features([patch])
        cells = np.rint(position / CELL_SIZE).astype(int) + offsets
        cells = cells.clip(0, np.array(c2.shape[:0:-1]) - 1)
        c3 = layer_config.apply_pooling(class_units.compute_responses([c2])[0].clip(0))
        scores = c3[0, cells[:, 1], cells[:, 0]]
        unit_scores = units.score_windows(
            index, extract_windows(c2, CELL_SIZE * cells, units.window)
        )
        windows = extract_windows(layer_config.apply_pooling(c2), CELL_SIZE * cells, units.window)
        by_zoom.append((scores, windows, unit_scores))
    scores, windows, unit_scores = map(np.concatenate, zip(*by_zoom, strict=True))
    return RegionResponses(scores, windows, unit_scores.max(axis=0))


def compute_peak_score(model: Model, index: int, region: ImageRegion) -> float:
    """Return the highest score of class `index` near the center of `region`, at its size."""
    return float(compute_responses(model, index, region, [1]).scores.max())


def find_boxes(model: Model, index: int, image: Array, threshold: float) -> list[Box]:
    """Return the boxes that `detect` gives for class `index` at θ₃ = `threshold`."""
    detections = model.with_parameters(theta3=threshold).detect(image)
    return [detection.box for detection in detections if detection.label == model.labels[index]]


def get_added_regions(model: Model, index: int) -> list[ImageRegion]:
    """Return the crops of the views that were added to class `index` as missed objects."""
    object_class = model.training_set.objects[index]
    if object_class.crops is None or object_class.is_correction is None:
        return []
    return [
        convert_crop(model, index, crop) for crop in object_class.crops[object_class.is_correction]
    ]


def convert_crop(model: Model, index: int, crop: Array) -> ImageRegion:
    """Convert a `crop` of class `index` to a region, mirror-padded where its image continued."""
    x, y, width, height = cv2.boundingRect(crop.max(axis=2) | (not crop.any()))
    gaps = np.array([[y, len(crop) - y - height], [x, crop.shape[1] - x - width]])
    padding = _CONTEXT_PIXELS // 2 * (gaps == 0)
    image = np.pad(crop[y : y + height, x : x + width, 0], padding, "symmetric") / np.float32(255)
    center = np.array(crop.shape[:2]) / 2 - gaps[:, 0] + padding[:, 0]
    return ImageRegion(
        image,
        Box.from_center(*center[::-1], *CELL_SIZE * model.output_layer.resolved_box_sizes[index]),
    )


def _crop_counterexample(model: Model, index: int, region: ImageRegion) -> Array:
    """Return `region` as a crop of class `index`, with an alpha of 0 beyond the image."""
    height, width = compute_crop_shape(model.training_set.objects[index].template_size)
    scale, size = _get_scale(model, index, region.box), np.array([width, height])
    center = np.reshape(region.box, (2, 2)).mean(axis=0)
    patch, position = _resample_patch(region.image, center, (size / 2 + 2) / scale, scale)
    pixels = cv2.convertScaleAbs(np.dstack([patch, np.ones_like(patch)]), alpha=255)
    shift = np.column_stack([np.eye(2), np.rint(size / 2 - position)])
    return cv2.warpAffine(pixels, shift, (width, height), flags=cv2.INTER_NEAREST)


def _get_scale(model: Model, index: int, box: Box) -> float:
    """Return the factor that gives `box` the area of the boxes of class `index`."""
    return (
        CELL_SIZE
        * compute_equivalent_side(model.output_layer.resolved_box_sizes[index])
        / compute_equivalent_side((box.x1 - box.x0, box.y1 - box.y0))
    )


def _resample_patch(
    image: Array, center: Array, radius: Array, scale: float
) -> tuple[Array, Array]:
    """Scale the part of `image` within `radius` of `center`. Return it and the center's (x, y)."""
    corners = np.rint([center - radius, center + radius]).clip(0, image.shape[::-1]).astype(int)
    (x0, y0), (x1, y1) = corners
    size = np.rint((corners[1] - corners[0]) * scale).clip(1).astype(int)
    patch = resize_image(image[y0:y1, x0:x1], *size.tolist()).clip(0, 1)
    return patch, (center - corners[0]) * size / (corners[1] - corners[0])


def _limit_reductions(
    model: Model, index: int, regions: Sequence[ImageRegion], threshold: float
) -> ScoreConstraints:
    """Allow the top window of each of `regions` to lose half of its margin over `threshold`."""
    windows, margins = [], []
    for region in regions:
        response = compute_responses(model, index, region, ZOOMS[2:-2])
        if (margin := response.scores.max() - threshold) > 0:
            windows.append(response.windows[response.scores.argmax()])
            margins.append(margin)
    shape = len(windows), *model.output_layer.profiles.shape[1:]
    return ScoreConstraints(np.reshape(windows, shape), np.array(margins) / 2)


def _sample_anchors(model: Model, index: int, progress: ProgressCallback) -> AnchorWindows:
    """Sample augmented views of class `index`, and its hard negatives, stored and newly mined."""
    object_class, units = model.training_set.objects[index], model.output_layer.select_class(index)
    sampler = TrainingSampler.from_objects(model.training_set, [object_class.label], model.recipe)
    features = FeatureExtractor(*model.layers[:2], model.parameters)
    rng, grid = np.random.default_rng(model.recipe.seed), MosaicGrid(units.window)
    clutter = BackgroundSampler(generate_default_clutter()).sample_mosaics(
        ANCHOR_MOSAIC_COUNT, rng, ignore_progress
    )
    is_positive = sampler.pose_classes != NEGATIVE_LABEL
    weights = sampler.weights / np.where(is_positive, sampler.weights[is_positive].sum(), 1)

    def sample_mosaic_pair(job: tuple[Array, np.random.Generator]) -> AnchorWindows:
        background, rng = job
        poses = sample_systematic(weights, len(grid), rng)
        mosaic = render_augmented_mosaic(
            [sampler.poses[pose] for pose in poses], grid, clutter, rng
        )
        windows = extract_windows(features.extract_image(mosaic.image), mosaic.centers, grid.window)
        c2 = features.extract_image(background)
        _, peaks = find_local_maxima(units.compute_responses([c2])[0][0])
        mined = extract_windows(c2, CELL_SIZE * peaks[: len(grid)], grid.window)
        return AnchorWindows(
            windows[is_positive[poses]], np.vstack([windows[~is_positive[poses]], mined])
        )

    jobs = zip(clutter, rng.spawn(ANCHOR_MOSAIC_COUNT), strict=True)
    positives, negatives = zip(
        *map_with_progress(sample_mosaic_pair, jobs, progress, "Sampling anchor windows"),
        strict=True,
    )
    if object_class.negatives is not None:
        negatives += (
            pad_to_window(
                object_class.negatives / np.float32(NEGATIVE_QUANTIZATION_SCALE), grid.window
            ),
        )
    return AnchorWindows(np.concatenate(positives), np.concatenate(negatives))
