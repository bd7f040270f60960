"""95% confidence intervals of the metrics of `evaluate`, by the percentile bootstrap."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.evaluation import Evaluation
from hnet_viewer.experiments.metrics.resampling import compute_weighted_metrics
from hnet_viewer.experiments.metrics.values import MetricValue

RESAMPLE_COUNT = 1000
_PERCENTILES = (2.5, 97.5)


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval."""

    mean: MetricValue
    low: MetricValue
    high: MetricValue

    @staticmethod
    def from_resamples(mean: float, resamples: Array) -> Interval:
        """Return the percentile interval of `resamples` without NaNs, centered on `mean`.

        Centering removes the bias of resampled APs, which rise when a class has fewer objects.
        It never makes the interval exclude 0, which is the exact bound of many differences.
        """
        if np.isnan(mean):
            return UNDEFINED_INTERVAL
        values = np.append(resamples[~np.isnan(resamples)], mean)
        bounds = np.percentile(values, _PERCENTILES)
        low, high = (bounds + (mean - values.mean())).clip(values.min(), values.max()).tolist()
        if round(bounds[0], 12) <= 0 <= round(bounds[1], 12):
            low, high = min(low, 0.0), max(high, 0.0)
        return Interval(mean, min(low, mean), max(high, mean))

    @property
    def excludes_zero(self) -> bool:
        """Whether a difference with this interval is significant at the 5% level."""
        return self.low > 0 or self.high < 0


UNDEFINED_INTERVAL = Interval(np.nan, np.nan, np.nan)


def compute_intervals(evaluations: Sequence[Evaluation]) -> dict[str, Interval]:
    """Return by metric the mean over `evaluations`, one per seed, and its interval.

    Images are resampled, identically for evaluations of the same images. If the models differ,
    as after refits with different seeds, the evaluations are resampled too. Repeating an
    evaluation therefore does not narrow the interval.
    """
    return {
        name: Interval.from_resamples(*estimate)
        for name, estimate in _bootstrap_metrics(evaluations).items()
    }


def compute_paired_intervals(
    evaluations_a: Sequence[Evaluation], evaluations_b: Sequence[Evaluation]
) -> dict[str, Interval]:
    """Return by metric the difference B − A and its interval, from the same resamples of both.

    Raises `InputError` unless the evaluations at each index are of the same images.
    """
    fingerprints_a, fingerprints_b = (
        [evaluation.dataset_fingerprint for evaluation in evaluations]
        for evaluations in (evaluations_a, evaluations_b)
    )
    if fingerprints_a != fingerprints_b:
        raise InputError(
            "evaluations_a and evaluations_b must be of the same images, got the fingerprints "
            f"{fingerprints_a} and {fingerprints_b}"
        )
    a, b = _bootstrap_metrics(evaluations_a), _bootstrap_metrics(evaluations_b)
    return {
        name: Interval.from_resamples(b[name][0] - mean, b[name][1] - resamples)
        for name, (mean, resamples) in a.items()
        if name in b
    }


def compute_mean_intervals(rows: Sequence[Mapping[str, float]]) -> dict[str, Interval]:
    """Return the mean of each key over the independent `rows` that have it, and its interval."""
    intervals = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = np.array([row[name] for row in rows if name in row])
        resamples = draw_resample_weights(len(values)) @ values / len(values)
        intervals[name] = Interval.from_resamples(float(values.mean()), resamples)
    return intervals


def draw_resample_weights(item_count: int, key: str = "") -> Array:
    """Return (`RESAMPLE_COUNT`, `item_count`) draw counts, which are the same for equal `key`s."""
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    counts = rng.multinomial(item_count, np.full(item_count, 1 / item_count), RESAMPLE_COUNT)
    return np.asfortranarray(counts, float)  # Columns are gathered, so make them contiguous.


def _bootstrap_metrics(evaluations: Sequence[Evaluation]) -> dict[str, tuple[float, Array]]:
    """Return the mean over `evaluations` and its resamples, for each metric that all have."""
    resamples = [
        compute_weighted_metrics(
            evaluation.scores,
            evaluation.theta3,
            draw_resample_weights(
                len(evaluation.scores.image_results), evaluation.dataset_fingerprint
            ),
        )
        for evaluation in evaluations
    ]
    # With one model, the evaluations differ only by their images, which are resampled already.
    has_one_model = len({evaluation.model.fingerprint for evaluation in evaluations}) == 1
    seed_weights = 1 if has_one_model else draw_resample_weights(len(evaluations)).T
    return {
        name: (
            float(np.mean([evaluation.figures[name] for evaluation in evaluations])),
            np.mean(seed_weights * np.array([metrics[name] for metrics in resamples]), axis=0),
        )
        for name in evaluations[0].figures
        if all(name in evaluation.figures for evaluation in evaluations)
    }
