"""Precision-recall and ROC curves, and the grid of thresholds on which curves are sampled."""

from dataclasses import dataclass

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.parameters import PARAMETER_SPECS

THRESHOLDS = np.linspace(PARAMETER_SPECS["theta3"].minimum, PARAMETER_SPECS["theta3"].maximum, 241)
"""The values of θ₃ at which curves are computed."""


@dataclass(frozen=True, eq=False)
class DetectionScores:
    """The scores of all true and false positives, and the number of ground-truth objects."""

    true_positives: Array
    false_positives: Array
    object_count: int

    def compute_recall_precision(self, thresholds: Array) -> tuple[Array, Array]:
        """Return recall and precision at each threshold. Without detections, precision is NaN."""
        true_count, false_count = (
            len(scores) - np.searchsorted(np.sort(scores), thresholds, "right")
            for scores in (self.true_positives, self.false_positives)
        )
        with np.errstate(invalid="ignore"):
            return true_count / self.object_count, true_count / (true_count + false_count)

    @property
    def break_even(self) -> float:
        """The precision-recall break-even point: recall with as many detections as objects."""
        scores = np.concatenate([self.false_positives, self.true_positives])
        top_indices = np.argsort(-scores, kind="stable")[: self.object_count]
        return int(np.count_nonzero(top_indices >= len(self.false_positives))) / self.object_count


def compute_roc_curve(object_scores: Array, clutter_scores: Array) -> tuple[Array, Array, Array]:
    """Return the false positive rates, the true positive rates and their ascending thresholds."""
    scores = np.unique(np.concatenate([object_scores, clutter_scores])).astype(float)
    thresholds = np.append(scores, scores[-1] + 1e-3)
    fpr, tpr = (
        1 - np.searchsorted(np.sort(values), thresholds) / len(values)
        for values in (clutter_scores, object_scores)
    )
    return fpr, tpr, thresholds


def create_threshold_chart(series: dict[str, Array]) -> Chart:
    """Return a chart of each of `series`, whose values correspond to `THRESHOLDS`."""
    curves = (Curve(name, THRESHOLDS, values, THRESHOLDS) for name, values in series.items())
    return Chart("Threshold dependence", "θ₃", "Fraction", tuple(curves))
