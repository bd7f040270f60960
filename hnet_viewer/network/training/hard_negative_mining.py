"""Layer 3 of the robust recipe: hard-negative mining (bootstrapping), then calibration.

Each round searches new mosaics with the current units, and refits on their false positives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.object_set import ClassKind, ObjectSet
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.network.equations import NEGATIVE_TARGET
from hnet_viewer.network.layers import OutputLayer, crop_with_padding
from hnet_viewer.network.recipe import Recipe
from hnet_viewer.network.training.augmentation import (
    CELL_SIZE,
    MosaicImage,
    render_augmented_mosaic,
)
from hnet_viewer.network.training.background_sampling import BackgroundSampler, split_backgrounds
from hnet_viewer.network.training.calibration import calibrate_to_budget, calibrate_units
from hnet_viewer.network.training.features import FeatureExtractor, find_local_maxima
from hnet_viewer.network.training.history import SCORE_BINS, MiningRound
from hnet_viewer.network.training.output_trainer import OutputLayerTrainer
from hnet_viewer.network.training.sampling import NEGATIVE_LABEL, TrainingSampler
from hnet_viewer.network.training.svm import MARGIN_TOLERANCE, EncodedSamples
from hnet_viewer.progress import ProgressCallback, scale_progress

ISOLATED_PROBABILITY, MINING_PROBABILITY = 0.15, 0.5
"""Probabilities that an object mosaic is cut into patches, and otherwise that it is mined.

Isolated patches match the input that `classify` gets for segmented objects.
"""
MAX_CLUTTER_NEGATIVES, MAX_OBJECT_NEGATIVES = 60, 16
"""Maximum hard negatives per clutter mosaic and per object mosaic, for each window shape."""
SEGMENTED_TOLERANCE = 8
"""A window more than this many pixels from the center of a segmented object is a negative."""
PHOTO_TOLERANCE = 14
"""The same for a photographed object, whose box is less exact."""
_NEIGHBOR_OFFSETS = np.mgrid[-3:4, -3:4].reshape(2, -1).T
_PREVIEW_COUNT = 12
_ACTIVITY = "Mining hard negatives"


@dataclass(frozen=True)
class MiningSchedule:
    """The number of mining rounds, and the amount of data in each."""

    round_count: int
    views_per_unit: int
    """Per round, like `min_views` and `clutter_mosaics`."""
    min_views: int
    clutter_mosaics: int
    held_out_mosaics: int
    """Number of mosaics for calibration."""

    def count_positives(self, unit_count: int, pose_count: int) -> int:
        """Return the number of positives to render per round.

        It stops growing at 300 units, to bound memory. It is also limited by `pose_count`,
        since repeating few poses adds little.
        """
        requested = max(self.views_per_unit * min(unit_count, 300), self.min_views)
        return min(requested, max(12 * pose_count, 340))


TRAINING_SCHEDULE = MiningSchedule(
    6, views_per_unit=28, min_views=1350, clutter_mosaics=24, held_out_mosaics=48
)


def fit_robust_units(
    features: FeatureExtractor,
    objects: ObjectSet,
    labels: Sequence[str],
    recipe: Recipe,
    backgrounds: tuple[Array, ...],
    schedule: MiningSchedule,
    rng: Generator,
    progress: ProgressCallback,
    budget: float | None = None,
) -> tuple[OutputLayer, list[MiningRound]]:
    """Fit and calibrate units for the classes in `labels`. Return them and the mining rounds.

    The units are calibrated for the θ₃ of `features` on a held-out quarter of `backgrounds`.
    `budget` is the false positives per image of a single taught class; with None, the
    budgets of trained classes apply.
    """
    training_images, held_out_images = split_backgrounds(backgrounds)
    clutter = BackgroundSampler(training_images, objects.surroundings)
    sampler = TrainingSampler.from_objects(objects, labels, recipe)
    initial_mosaics = clutter.sample_mosaics(
        schedule.clutter_mosaics // 2, rng, scale_progress(progress, 0, 0.01)
    )
    trainer = OutputLayerTrainer(
        features, sampler, initial_mosaics, recipe.units, rng, scale_progress(progress, 0.01, 0.1)
    )
    rounds = _mine_hard_negatives(
        trainer, clutter, initial_mosaics, schedule, rng, scale_progress(progress, 0.1, 0.92)
    )
    mosaics = BackgroundSampler(held_out_images).sample_mosaics(
        schedule.held_out_mosaics, rng, scale_progress(progress, 0.92, 0.93)
    )
    if budget is None:
        units = calibrate_units(trainer, objects, mosaics, rng, scale_progress(progress, 0.93, 1))
    else:
        units = calibrate_to_budget(trainer, mosaics, budget, scale_progress(progress, 0.93, 1))
    progress(1, "Finishing")
    return units, rounds


def _mine_hard_negatives(
    trainer: OutputLayerTrainer,
    clutter: BackgroundSampler,
    initial_mosaics: list[Array],
    schedule: MiningSchedule,
    rng: Generator,
    progress: ProgressCallback,
) -> list[MiningRound]:
    """Fit `trainer` over the rounds of `schedule`, and return a summary of each mining round.

    Every round samples new mosaics from `clutter`. The first round has no units to mine with,
    so it only fits augmented views on `initial_mosaics`.
    """
    rounds = []
    count = schedule.count_positives(len(trainer.unit_classes), len(trainer.sampler.poses))
    ends = np.linspace(0.5 / schedule.round_count, 1, schedule.round_count).tolist()
    samples = _sample_object_mosaics(
        trainer, None, initial_mosaics, count // 2, rng, scale_progress(progress, 0, 0.7 * ends[0])
    )
    trainer.fit_samples(samples, rng, scale_progress(progress, 0.7 * ends[0], ends[0]))
    for start, end in pairwise(ends):
        step = scale_progress(progress, start, end)
        samples, summary = _sample_round(
            trainer, clutter, schedule.clutter_mosaics, count, rng, scale_progress(step, 0, 0.8)
        )
        rounds.append(summary)
        trainer.fit_samples(samples, rng, scale_progress(step, 0.8, 1))
    trainer.fit_samples([], rng, scale_progress(progress, 1, 1))
    return rounds


def _sample_round(
    trainer: OutputLayerTrainer,
    clutter: BackgroundSampler,
    mosaic_count: int,
    positive_count: int,
    rng: Generator,
    progress: ProgressCallback,
) -> tuple[list[list[EncodedSamples]], MiningRound]:
    """Search new mosaics with the current units. Return the samples and the round's summary.

    The mosaics and the units' spectra are large, and are freed on return.
    """
    units = trainer.build_output_layer()
    mosaics = clutter.sample_mosaics(mosaic_count, rng, scale_progress(progress, 0, 0.05))
    search = partial(_mine_clutter_mosaic, trainer, units)
    negatives, scores, top_patches = zip(
        *map_with_progress(search, mosaics, scale_progress(progress, 0.05, 0.4), _ACTIVITY),
        strict=True,
    )
    samples = [
        *negatives,
        *_sample_object_mosaics(
            trainer, units, mosaics, positive_count, rng, scale_progress(progress, 0.4, 1)
        ),
    ]
    hard_negatives = cv2.convertScaleAbs(
        np.array(top_patches)[np.argsort(scores)[::-1][:_PREVIEW_COUNT]], alpha=255
    )
    return samples, _summarize_round(
        trainer.features, units, trainer.score_samples(samples), hard_negatives
    )


def _summarize_round(
    features: FeatureExtractor, units: OutputLayer, scores: Sequence[Array], hard_negatives: Array
) -> MiningRound:
    """Record the templates of `units`, and histograms of positive and negative `scores`."""
    counts = [np.histogram(values.clip(*SCORE_BINS[[0, -1]]), SCORE_BINS)[0] for values in scores]
    preview_profiles = units.profiles[units.class_offsets[:-1][:_PREVIEW_COUNT]]
    return MiningRound(
        features.backproject_profiles(preview_profiles), np.array(counts), hard_negatives
    )


def _mine_clutter_mosaic(
    trainer: OutputLayerTrainer, units: OutputLayer, image: Array
) -> tuple[list[EncodedSamples], float, Array]:
    """Return the hard negatives of `image` per window group, and the top score and its patch."""
    c2 = trainer.features.extract_image(image)
    (response,) = units.compute_responses([c2])
    samples = [
        group.extract_samples(
            c2, _find_margin_violations(response[group.class_indices])[:MAX_CLUTTER_NEGATIVES]
        )
        for group in trainer.window_groups
    ]
    _, row, column = np.unravel_index(response.argmax(), response.shape)
    top, left = (CELL_SIZE * int(index) - PATCH_SIZE // 2 for index in (row, column))
    return (
        samples,
        response.max(),
        crop_with_padding(image[None], top, left, (PATCH_SIZE, PATCH_SIZE), "edge")[0],
    )


def _sample_object_mosaics(
    trainer: OutputLayerTrainer,
    units: OutputLayer | None,
    clutter: list[Array],
    count: int,
    rng: Generator,
    progress: ProgressCallback,
) -> list[list[EncodedSamples]]:
    """Render about `count` positives on `clutter`, and return samples by mosaic and group.

    With `units`, some mosaics also contribute hard negatives and poorly localized windows.
    """
    sampler = trainer.sampler
    is_segmented = all(target.kind is ClassKind.SEGMENTED for target in sampler.target_classes)

    def sample_mosaic(job: tuple[Array, Generator]) -> list[EncodedSamples]:
        poses, rng = job
        mosaic = render_augmented_mosaic(
            [sampler.poses[n] for n in poses], sampler.mosaic_grid, clutter, rng
        )
        if is_segmented and rng.random() < ISOLATED_PROBABILITY:
            (group,) = trainer.window_groups
            return [
                group.encode_windows(
                    trainer.features.extract_batch(_crop_patches(mosaic, rng)), poses
                )
            ]
        c2, classes = trainer.features.extract_image(mosaic.image), sampler.pose_classes[poses]
        is_mined = units and rng.random() < MINING_PROBABILITY
        response = units.compute_responses([c2])[0] if units and is_mined else None
        samples = []
        for group in trainer.window_groups:
            in_group, positions = np.isin(classes, group.class_indices), [np.empty((0, 2))]
            is_selected = in_group | (classes == NEGATIVE_LABEL) | (not units)
            if response is not None:
                min_distance = SEGMENTED_TOLERANCE if is_segmented else PHOTO_TOLERANCE
                peaks = _find_margin_violations(response[group.class_indices])
                is_distant = (
                    np.abs(peaks[:, None] - mosaic.centers[in_group]).max(axis=2, initial=0)
                    > min_distance
                )
                positions.append(peaks[is_distant.all(axis=1)][:MAX_OBJECT_NEGATIVES])
                positions.append(
                    _find_localization_errors(
                        response, mosaic.centers[in_group], classes[in_group], min_distance
                    )
                )
            samples.append(
                group.extract_samples(
                    c2, np.vstack([mosaic.centers[is_selected], *positions]), poses[is_selected]
                )
            )
        return samples

    batches = sampler.sample_batches(trainer.unit_of_pose, count, rng)
    return map_with_progress(
        sample_mosaic, zip(batches, rng.spawn(len(batches)), strict=True), progress, _ACTIVITY
    )


def _crop_patches(mosaic: MosaicImage, rng: Generator) -> Array:
    """Crop each view of `mosaic` as a separate image, with an offset of under two pixels."""
    corners = (
        np.rint(mosaic.centers + rng.uniform(-1.2, 1.2, mosaic.centers.shape)) - PATCH_SIZE // 2
    )
    left, top = corners.astype(int).T
    return np.asarray(sliding_window_view(mosaic.image, (PATCH_SIZE, PATCH_SIZE))[top, left])


def _find_margin_violations(response: Array) -> Array:
    """Return the (x, y) of the peaks of `response` that are too high for a negative.

    The peaks are those of the maximum over planes, highest first.
    """
    scores, cells = find_local_maxima(response.max(axis=0))
    return np.asarray(CELL_SIZE * cells[scores > NEGATIVE_TARGET - MARGIN_TOLERANCE])


def _find_localization_errors(
    response: Array, centers: Array, classes: Array, min_distance: float
) -> Array:
    """Return the (x, y) of each object's top off-center cell, if too high for a negative.

    Off-center means more than `min_distance` pixels from its entry in `centers`. A unit for
    another view often matches a part of the object. That response is no local maximum, but
    it displaces the true peak.
    """
    cells = np.rint(centers / CELL_SIZE).astype(int)[:, None] + _NEIGHBOR_OFFSETS
    is_distant = np.linalg.norm(CELL_SIZE * cells - centers[:, None], axis=2) > min_distance
    scores = np.where(is_distant, response[classes[:, None], cells[..., 1], cells[..., 0]], -np.inf)
    top_cells = cells[np.arange(len(cells)), scores.argmax(axis=1)]
    return np.asarray(
        CELL_SIZE * top_cells[scores.max(axis=1) > NEGATIVE_TARGET - MARGIN_TOLERANCE]
    )
