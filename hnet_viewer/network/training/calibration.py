"""Calibration of the detection threshold on held-out clutter.

The paper recipe sets θ₃ to the equal-error threshold. The robust recipe calibrates each
class, and folds its threshold into the biases of its units, so one θ₃ serves all classes.
A category gets the threshold at which its cross-validated miss rate balances its false
positives per image (FPPI). Other classes have no held-out positives, and get the lowest
threshold within an FPPI budget.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.object_set import ClassKind, ObjectSet
from hnet_viewer.data.preparation.crops import compute_equivalent_side
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.network import multiscale
from hnet_viewer.network.detection import SCORE, X, Y, find_peaks
from hnet_viewer.network.equations import NEGATIVE_TARGET, POOLING_METHODS, POSITIVE_TARGET
from hnet_viewer.network.forward import LayerConfig
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.pyramid import SCALES, build_pyramid
from hnet_viewer.network.training.augmentation import (
    MOSAIC_SIZE,
    WINDOW_CELLS,
    AugmentationSpec,
    MosaicGrid,
    ViewStack,
    render_augmented_mosaic,
    sample_systematic,
)
from hnet_viewer.network.training.background_sampling import BackgroundSampler
from hnet_viewer.network.training.features import FeatureExtractor, find_local_maxima
from hnet_viewer.network.training.output_trainer import OutputLayerTrainer
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback, scale_progress

PYRAMID_AREA = sum(scale**2 for scale in SCALES)
"""Total area of the pyramid levels, relative to the image."""

# The robust recipe.
REFERENCE_IMAGE_AREA = 480 * 320
"""Pixels of the image that an FPPI refers to."""
MOSAICS_PER_IMAGE = REFERENCE_IMAGE_AREA * PYRAMID_AREA / MOSAIC_SIZE**2
"""Number of mosaics with as many windows as a multi-scale search of a 480×320 image."""
SHARED_FPPI_BUDGET = 0.25
"""FPPI budget of all trained classes together, of which one class gets at most an eighth.

It overstates the total, since a cluttered region counts once per class that responds.
"""
TAUGHT_FPPI_BUDGET = 0.03
"""FPPI budget of a taught class, in a multi-scale search of a 480×320 image."""
TAUGHT_TAIL_PER_MOSAIC = 5
"""Highest false-positive scores per mosaic that are used to fit a taught class's tail."""
MIN_TAIL_SCALE = 0.057
"""Lower bound on the tail's scale: the threshold increase that divides the FPPI by e.

Mosaics have a lighter tail than photographs. The value was chosen on 18 classes and 100
photographs.
"""
CLASSIFICATION_FALSE_POSITIVE_RATE = 0.02
"""Fraction of the clutter windows that `classify` accepts."""
TAIL_SIZE = 24
"""Number of highest false-positive scores to which the exponential tail is fitted."""
CANDIDATE_THRESHOLDS = np.arange(-0.5, POSITIVE_TARGET, 0.005)
"""The thresholds that calibration chooses from, in ascending order."""
_INTERIOR = np.s_[:, 6:-6, 6:-6]  # Excludes windows that extend far beyond the mosaic.

# The paper recipe.
EQUAL_ERROR_MOSAIC_COUNT = 32
MATCH_TOLERANCE = 6
"""Maximum distance in pixels, along each axis, between an object and its peak."""
OBJECTS_PER_SCENE = 5
MAX_MISS_RATE = 0.02
"""Fraction of the objects that may be missed to reduce multi-scale false positives."""
SCORE_BANDWIDTH = 0.03
"""Smoothing width: the expected variation of a score with other views and other clutter."""
MAX_REJECTED_FRACTION = 0.05
"""Fraction of the training views that the equal-error θ₃ may reject."""

_ACTIVITY = "Calibrating the threshold"


def calibrate_units(
    trainer: OutputLayerTrainer,
    objects: ObjectSet,
    clutter: Sequence[Array],
    rng: Generator,
    progress: ProgressCallback,
) -> OutputLayer:
    """Return the units of `trainer`, with biases that make θ₃ each class's threshold.

    `clutter` holds held-out mosaics. The trained classes of `objects` share the FPPI budget.
    """
    features = trainer.features
    units = trainer.build_output_layer()
    target_classes = trainer.sampler.target_classes
    network = features.configure_network(units)
    weights = network[-1].pooling_weights

    def score_mosaic(image: Array) -> tuple[list[Array], Array]:
        """Return each class's highest peaks, and the top class score of sampled windows."""
        (response,) = units.compute_responses([features.extract_image(image)])
        c3 = POOLING_METHODS[units.pooling].pool_planes(response, weights, 1, True)
        means = np.array([cv2.blur(plane, (3, 3)) for plane in response])  # As `classify` does.
        max_scores = means[_INTERIOR][:, ::2, ::2].max(axis=0)
        return [find_local_maxima(plane)[0][:TAIL_SIZE] for plane in c3[_INTERIOR]], max_scores

    peaks, max_scores = zip(
        *map_with_progress(score_mosaic, clutter, progress, _ACTIVITY), strict=True
    )
    tails = np.array(
        [_select_tail(np.concatenate(class_peaks)) for class_peaks in zip(*peaks, strict=True)]
    )
    fppi = estimate_fppi(tails, len(clutter) / MOSAICS_PER_IMAGE)
    trained_class_count = max(
        sum(object_class.kind is not ClassKind.TAUGHT for object_class in objects.objects), 1
    )
    max_fppi = np.empty_like(fppi)
    for class_index, object_class in enumerate(target_classes):
        if object_class.kind is ClassKind.CATEGORY:
            miss_rates = _estimate_miss_rates(trainer.cross_validate_class(class_index, rng))
            max_fppi[class_index] = miss_rates / trained_class_count
        else:
            max_fppi[class_index] = SHARED_FPPI_BUDGET / max(trained_class_count, 8)
    thresholds = np.where(fppi <= max_fppi, CANDIDATE_THRESHOLDS, POSITIVE_TARGET).min(axis=1)
    theta3 = features.parameters.theta3
    shifts = (theta3 - thresholds) / compute_pooling_gain(network)
    offsets = np.zeros(len(target_classes))
    if any(object_class.kind is ClassKind.CATEGORY for object_class in target_classes):
        # Classification compares the classes, so there they share one threshold.
        common_shift = theta3 - max(
            np.quantile(max_scores, 1 - CLASSIFICATION_FALSE_POSITIVE_RATE), NEGATIVE_TARGET
        )
        offsets = common_shift - shifts
    bias = units.bias + shifts[units.unit_classes]
    return replace(
        units,
        bias=bias,
        classification_offsets=offsets,
        reference_sizes=_compute_reference_sizes(trainer),
    )


def calibrate_to_budget(
    trainer: OutputLayerTrainer, mosaics: Sequence[Array], budget: float, progress: ProgressCallback
) -> OutputLayer:
    """Shift the biases of one class so that `detect` gives `budget` false positives per image.

    `mosaics` are held-out clutter.
    """
    features, units = trainer.features, trainer.build_output_layer()
    network = features.configure_network(units)
    scores = map_with_progress(
        lambda mosaic: multiscale.search_all_scales(mosaic, network, ()).scores,
        mosaics,
        progress,
        _ACTIVITY,
    )
    image_count = len(mosaics) * MOSAIC_SIZE**2 / REFERENCE_IMAGE_AREA
    tail = np.sort(np.concatenate([*scores, [0]]))[-TAUGHT_TAIL_PER_MOSAIC * len(mosaics) :]
    threshold = min(extrapolate_threshold(tail, budget * image_count), POSITIVE_TARGET)
    shift = (features.parameters.theta3 - threshold) / compute_pooling_gain(network)
    return replace(
        units, bias=units.bias + shift, reference_sizes=_compute_reference_sizes(trainer)
    )


def extrapolate_threshold(tail: Array, expected_count: float) -> float:
    """Return the score that `expected_count` peaks exceed, by an exponential fit to `tail`.

    `tail` holds the highest false-positive scores (peaks-over-threshold estimation).
    """
    scale = max(tail.mean() - tail.min(), MIN_TAIL_SCALE)
    return float(tail.min() + scale * np.log(len(tail) / expected_count))


def _compute_reference_sizes(trainer: OutputLayerTrainer) -> Array:
    """Return the side in pixels of each class's training box, or 0 for a segmented class."""
    return np.array(
        [
            compute_equivalent_side(object_class.template_size or (0, 0))
            for object_class in trainer.sampler.target_classes
        ]
    )


def estimate_fppi(tails: Array, image_count: float) -> Array:
    """Estimate the false positives per image, with shape (classes, `CANDIDATE_THRESHOLDS`).

    `tails` holds each class's highest false-positive scores in `image_count` images, in
    descending order. Counts are extrapolated with an exponential distribution.
    """
    scales = (tails[:, :-1] - tails[:, -1:]).mean(axis=1, keepdims=True)
    # Shrink toward the mean over classes: one class's estimate is too noisy.
    scales = (scales + scales.mean()) / 2 + 1e-3
    exponents = np.minimum((tails[:, -1:] - CANDIDATE_THRESHOLDS) / scales, 50)
    return np.asarray(np.exp(exponents) * tails.shape[1] / image_count)


def _select_tail(scores: Array) -> Array:
    """Return the `TAIL_SIZE` highest `scores`, descending, repeated if there are fewer."""
    return np.asarray(np.resize(np.sort(scores)[::-1], TAIL_SIZE))


def _estimate_miss_rates(scores: Array) -> Array:
    """Return the fraction of `scores` below each candidate threshold, kernel-smoothed."""
    bandwidth = scores.std() * len(scores) ** -0.2 / 2 + 0.01
    return np.asarray(
        _apply_logistic(CANDIDATE_THRESHOLDS[:, None] - scores, bandwidth).mean(axis=1)
    )


def find_equal_error_threshold(
    features: FeatureExtractor,
    units: OutputLayer,
    views: ViewStack,
    backgrounds: Sequence[Array],
    rng: Generator,
    progress: ProgressCallback,
) -> float:
    """Return the θ₃ at which a scene of five objects has as many false positives as misses.

    Augmented `views` are pasted on the held-out `backgrounds`. A multi-scale search needs a
    higher threshold, so θ₃ is raised toward that while it misses at most `MAX_MISS_RATE`.
    """
    network = features.configure_network(units)
    grid = MosaicGrid((WINDOW_CELLS, WINDOW_CELLS))

    def find_image_peaks(image: Array) -> Array:
        return find_peaks(build_pyramid(image, network, False), (), displayed_level=None).table

    def score_objects(rng: Generator) -> Array:
        view_indices = sample_systematic(
            1 / np.bincount(views.classes)[views.classes], len(grid), rng
        )
        poses = [
            AugmentationSpec(views.pixels[n], (PATCH_SIZE, PATCH_SIZE), rotation_jitter=4)
            for n in view_indices
        ]
        mosaic = render_augmented_mosaic(poses, grid, clutter, rng, occlusion_probability=0)
        table = find_image_peaks(mosaic.image)
        is_near = np.abs(table[:, None, [X, Y]] - mosaic.centers).max(axis=2) <= MATCH_TOLERANCE
        return np.asarray(np.where(is_near, table[:, SCORE, None], 0).max(axis=0, initial=0))

    clutter = BackgroundSampler(tuple(backgrounds)).sample_mosaics(
        EQUAL_ERROR_MOSAIC_COUNT, rng, scale_progress(progress, 0, 0.1)
    )
    clutter_peaks = map_with_progress(
        find_image_peaks, clutter, scale_progress(progress, 0.1, 0.7), _ACTIVITY
    )
    object_scores = map_with_progress(
        score_objects,
        rng.spawn(EQUAL_ERROR_MOSAIC_COUNT // 2),
        scale_progress(progress, 0.7, 1),
        _ACTIVITY,
    )
    return select_equal_error_threshold(
        np.concatenate(object_scores),
        np.concatenate(clutter_peaks)[:, SCORE],
        EQUAL_ERROR_MOSAIC_COUNT,
    )


def limit_threshold(threshold: float, view_scores: Array) -> float:
    """Return `threshold`, or a lower one if it rejects too many of the training `view_scores`.

    That happens when clutter scores above the objects, so that no θ₃ separates the two.
    """
    if np.mean(view_scores < threshold) <= MAX_REJECTED_FRACTION:
        return threshold
    lowered = float(np.quantile(view_scores, 0.005)) - SCORE_BANDWIDTH
    return round(max(lowered, PARAMETER_SPECS["theta3"].minimum), 3)


def select_equal_error_threshold(
    object_scores: Array, clutter_scores: Array, scene_count: int
) -> float:
    """Return θ₃ between the single-scale and the multi-scale equal-error thresholds.

    `object_scores` is 0 for an object without a peak. `clutter_scores` are the peaks of
    `scene_count` scenes without objects.
    """
    low, high = (
        _find_equal_error_point(object_scores, clutter_scores, scene_count / area)
        for area in (1, PYRAMID_AREA)
    )
    return round(float(np.clip(np.quantile(object_scores, MAX_MISS_RATE), low, high)), 3)


def _find_equal_error_point(
    object_scores: Array, clutter_scores: Array, scene_count: float
) -> float:
    """Return the threshold at which misses per scene equal false positives per scene.

    Counts are smoothed, so a gap between object and clutter scores is cut in the middle.
    """
    parameter = PARAMETER_SPECS["theta3"]
    thresholds = np.arange(parameter.minimum, parameter.maximum, 0.005)[:, None]
    miss_counts = _apply_logistic(thresholds - object_scores[object_scores > 0]).sum(axis=1)
    false_negatives = OBJECTS_PER_SCENE * miss_counts / len(object_scores)
    false_positives = _apply_logistic(clutter_scores - thresholds).sum(axis=1) / scene_count
    return float(thresholds[np.count_nonzero(false_negatives[1:] < false_positives[1:]), 0])


def compute_pooling_gain(network: Sequence[LayerConfig]) -> np.floating:
    """Return ΣG, the factor by which pooling multiplies a constant Ŝ³, such as a bias."""
    gain: np.floating = network[-1].pooling_weights.sum() ** 2
    return gain


def _apply_logistic(distance: Array, bandwidth: float = SCORE_BANDWIDTH) -> Array:
    """Return the logistic function of `distance` / `bandwidth`, a smooth step at 0."""
    return np.asarray(0.5 + 0.5 * np.tanh(distance / (2 * bandwidth)))
