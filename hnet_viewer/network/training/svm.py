"""Linear SVMs with a squared hinge loss, trained by dual coordinate descent.

This is Eq. 6 for the robust recipe, with one-sided errors: a unit should score at least
0.9 on its own views, and at most 0.1 on clutter and other classes. With L2 regularization,
the optimal weights are a linear combination of the support vectors, the few samples that
violate their target. The solver updates one dual coefficient at a time and needs no step
size. Negatives that are not support vectors can be discarded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_with_progress, split_range
from hnet_viewer.compute.simd import LANES, prefetch
from hnet_viewer.network.equations import NEGATIVE_TARGET, POSITIVE_TARGET
from hnet_viewer.network.training.sampling import NEGATIVE_LABEL
from hnet_viewer.network.training.whitening import CODE_STD
from hnet_viewer.progress import ProgressCallback, scale_progress

RIDGE, BIAS_INPUT = 1.5, 0.3
"""L2 penalty and squared bias feature, relative to the squared norm of a typical code."""
MARGIN_TOLERANCE = 0.05
"""A negative this close to its target, or a positive twice as far, joins the active set."""
EPOCH_COUNT = 5
MAX_NEW_NEGATIVES = 1200
"""Maximum number of negatives that join a unit's active set in one update."""
_UNIT_BATCH_SIZE, _SAMPLE_BATCH_SIZE = 256, 512
_ACTIVITY = "Fitting the view-tuned units"


@dataclass(frozen=True, eq=False)
class EncodedSamples:
    """Training samples: whitened C² windows and their pose indices."""

    codes: Array
    """int8 (n, features), from `WhiteningTransform.encode_windows`."""
    poses: Array
    """Each sample's pose index, or `NEGATIVE_LABEL`."""


class _SampleCache:
    """The `codes` and `poses` of many samples, in a buffer that changes in place.

    A copy per mining round would double the largest array of training.
    """

    def __init__(self, samples: EncodedSamples) -> None:
        self._buffer, self.poses = samples.codes.copy(), samples.poses

    @property
    def codes(self) -> Array:
        """A view of the used rows of the buffer."""
        return self._buffer[: len(self.poses)]

    def append_samples(self, batches: list[EncodedSamples]) -> None:
        """Add `batches` in order."""
        codes = self.codes
        self.poses = np.concatenate([self.poses, *(batch.poses for batch in batches)])
        if len(self.poses) > len(self._buffer):
            # Spare rows take no physical memory until they are written.
            self._buffer = np.empty((4 * len(self.poses), codes.shape[1]), codes.dtype)
            self._buffer[: len(codes)] = codes
        if batches:
            np.concatenate([batch.codes for batch in batches], out=self.codes[len(codes) :])

    def filter_samples(self, keep_mask: Array) -> None:
        """Drop the samples outside `keep_mask`, and preserve the order of the others."""
        indices, self.poses = np.flatnonzero(keep_mask), self.poses[keep_mask]
        for start, stop in split_range(len(indices), _SAMPLE_BATCH_SIZE):
            self._buffer[start:stop] = self._buffer[indices[start:stop]]


class SquaredHingeSvm:
    """One linear SVM per unit, warm-started between mining rounds, with a shared sample cache."""

    def __init__(
        self,
        unit_classes: Array,
        positive_indices: Sequence[Array],
        class_of_pose: Array,
        initial_negatives: EncodedSamples,
    ) -> None:
        """Create one SVM per unit, with zero weights.

        `unit_classes[u]` is the class index of unit `u`, and `positive_indices[u]` lists its
        positive poses. `class_of_pose` maps pose indices to class indices.
        """
        self.unit_classes, self._positive_indices = unit_classes, positive_indices
        self.weights = np.zeros((len(unit_classes), initial_negatives.codes.shape[1]), np.float32)
        self.bias = np.full(len(unit_classes), NEGATIVE_TARGET)
        self._class_of_pose = np.append(class_of_pose, NEGATIVE_LABEL)
        self._samples = _SampleCache(initial_negatives)
        # Per unit: the indices of its support vectors, and their dual coefficients.
        self._support = [(np.empty(0, np.int64), np.empty(0))] * len(unit_classes)

    def fit_samples(
        self, new_samples: list[EncodedSamples], rng: Generator, progress: ProgressCallback
    ) -> None:
        """Add `new_samples` to the cache, update every unit, and prune easy negatives."""
        self._samples.append_samples(new_samples)
        sample_classes = self._class_of_pose[self._samples.poses]
        unit_count, rngs = len(self.unit_classes), rng.spawn(len(self.unit_classes))
        for start, stop in split_range(unit_count, _UNIT_BATCH_SIZE):
            step = scale_progress(progress, start / unit_count, stop / unit_count)
            scores = self._score_cache(slice(start, stop), scale_progress(step, 0, 0.4))
            jobs = zip(range(start, stop), scores, rngs[start:stop], strict=True)
            map_with_progress(
                partial(self._update_unit, sample_classes),
                jobs,
                scale_progress(step, 0.4, 1),
                _ACTIVITY,
            )
        self._prune_cache()

    def refit_without_poses(
        self, class_index: int, is_held_out: Array, rng: Generator
    ) -> tuple[Array, Array]:
        """Return the weights and biases of a class, refitted without the poses in `is_held_out`.

        The stored solution is the warm start, and does not change.
        """
        codes, is_excluded = self._samples.codes, np.append(is_held_out, False)[self._samples.poses]
        units = np.flatnonzero(self.unit_classes == class_index)
        weights, bias = self.weights[units], self.bias[units]
        for n, unit in enumerate(units.tolist()):
            (support, dual_coefficients) = self._support[unit]
            is_positive = self._get_positive_mask(unit)
            is_removed = is_excluded[support]
            weights[n] -= (
                dual_coefficients[is_removed].astype(np.float32) @ codes[support[is_removed]]
            )
            bias[n] -= (
                dual_coefficients[is_removed].sum() * BIAS_INPUT * CODE_STD**2 * codes.shape[1]
            )
            remaining = support[~is_removed], dual_coefficients[~is_removed]
            bias[n], _ = _fit_unit(
                codes, is_positive, is_positive & ~is_excluded, remaining, weights[n], bias[n], rng
            )
        return weights, bias

    def score_samples(self, samples: list[EncodedSamples]) -> tuple[Array, Array]:
        """Return the top unit's score on every eighth of `samples`, as (positives, negatives)."""
        codes = np.concatenate([batch.codes[::8] for batch in samples])
        poses = np.concatenate([batch.poses[::8] for batch in samples])
        is_object = np.isin(self._class_of_pose[poses], self.unit_classes)
        max_scores = (codes.astype(np.float32) @ self.weights.T + self.bias).max(axis=1)
        return max_scores[is_object], max_scores[~is_object]

    def _score_cache(self, units: slice, progress: ProgressCallback) -> Array:
        """Return the (units, samples) scores of `units` on all cached samples."""
        codes, weights = self._samples.codes, self.weights[units]
        scores = np.empty((len(weights), len(codes)), np.float32)

        def score_batch(span: tuple[int, int]) -> None:
            rows = slice(*span)
            scores[:, rows] = weights @ codes[rows].astype(np.float32).T + self.bias[units, None]

        spans = split_range(len(codes), _SAMPLE_BATCH_SIZE)
        map_with_progress(score_batch, spans, progress, _ACTIVITY)
        return scores

    def _get_positive_mask(self, unit: int) -> Array:
        """Return the mask of the cached samples that are positives of `unit`."""
        is_positive_pose = np.zeros(len(self._class_of_pose), bool)
        is_positive_pose[self._positive_indices[unit]] = True
        return np.asarray(is_positive_pose[self._samples.poses])

    def _update_unit(self, sample_classes: Array, job: tuple[int, Array, Generator]) -> None:
        """Select the active set of one unit and refit it. `job` is (unit, scores, generator)."""
        unit, scores, rng = job
        is_positive = self._get_positive_mask(unit)
        # Other views of the unit's class are neither positives nor negatives.
        violators = np.flatnonzero(
            (scores > NEGATIVE_TARGET - MARGIN_TOLERANCE)
            & (sample_classes != self.unit_classes[unit])
        )
        # Break ties randomly: initially all scores are equal.
        violators = rng.permutation(violators)
        active_set = is_positive & (scores < POSITIVE_TARGET + 2 * MARGIN_TOLERANCE)
        hardest = np.argsort(-scores[violators], kind="stable")[:MAX_NEW_NEGATIVES]
        active_set[violators[hardest]] = True
        codes, weights, support = self._samples.codes, self.weights[unit], self._support[unit]
        self.bias[unit], self._support[unit] = _fit_unit(
            codes, is_positive, active_set, support, weights, self.bias[unit], rng
        )

    def _prune_cache(self) -> None:
        """Drop clutter samples that are not support vectors.

        Samples of poses stay, since a later update may violate their margins again.
        """
        keep_mask = self._samples.poses != NEGATIVE_LABEL
        for support, _ in self._support:
            keep_mask[support] = True
        new_indices = np.cumsum(keep_mask) - 1
        self._samples.filter_samples(keep_mask)
        self._support = [
            (new_indices[support], dual_coefficients)
            for support, dual_coefficients in self._support
        ]


def _fit_unit(
    codes: Array,
    is_positive: Array,
    active_set: Array,
    support: tuple[Array, Array],
    weights: Array,
    bias: float,
    rng: Generator,
) -> tuple[float, tuple[Array, Array]]:
    """Update one unit's `weights` in place, on its `support` and the `active_set` mask.

    `support` is (sample indices, dual coefficients), and is added to `active_set` in place.
    Returns the new bias and support.
    """
    active_set[support[0]] = True
    indices = np.flatnonzero(active_set)
    dual_coefficients = np.zeros(len(indices))
    dual_coefficients[np.searchsorted(indices, support[0])] = support[1]
    order = rng.permuted(np.tile(np.arange(len(indices)), (EPOCH_COUNT, 1)), axis=1).ravel()
    bias = _run_dual_coordinate_descent(
        codes, indices, is_positive[indices], order, dual_coefficients, weights, bias, RIDGE
    )
    return bias, (indices[dual_coefficients != 0], dual_coefficients[dual_coefficients != 0])


@jit_kernel(fastmath=True)
def _run_dual_coordinate_descent(
    codes: Array,
    indices: Array,
    is_positive: Array,
    order: Array,
    dual_coefficients: Array,
    weights: Array,
    bias: float,
    ridge: float,
) -> float:
    """Optimize one dual coefficient at a time, in `order`, and return the new bias.

    `indices` selects rows of `codes`. `weights` and `dual_coefficients` change in place.
    """
    typical_squared_norm = CODE_STD**2 * len(weights)
    ridge, bias_term = ridge * typical_squared_norm, BIAS_INPUT * typical_squared_norm
    words = codes.ravel()[: codes.size // 4 * 4].view(np.float32)  # `prefetch` takes floats.
    for step, n in enumerate(order):
        # The random order defeats the hardware prefetcher.
        next_start = indices[order[min(step + 1, len(order) - 1)]] * len(weights) // 4
        for i in range(0, len(weights) // 4, LANES):
            prefetch(words, (next_start + i,))
        code = codes[indices[n]]
        score = squared_norm = np.float32(0)
        for i in range(len(code)):
            value = np.float32(code[i])
            score += weights[i] * value
            squared_norm += value * value
        residual = (
            (POSITIVE_TARGET if is_positive[n] else NEGATIVE_TARGET)
            - score
            - bias
            - ridge * dual_coefficients[n]
        )
        coefficient = dual_coefficients[n] + residual / (squared_norm + bias_term + ridge)
        coefficient = max(coefficient, 0.0) if is_positive[n] else min(coefficient, 0.0)
        change = np.float32(coefficient - dual_coefficients[n])
        if change:
            dual_coefficients[n] = coefficient
            bias += float(change) * bias_term
            for i in range(len(code)):
                weights[i] += change * np.float32(code[i])
    return bias
