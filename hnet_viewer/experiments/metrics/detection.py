"""Precision, recall and average precision (AP, mAP), as the COCO benchmark defines them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array, Corners, compute_iou
from hnet_viewer.data.datasets.sample import LabeledBox, Sample
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.experiments.metrics.common import Metrics, Mistake
from hnet_viewer.experiments.metrics.curves import (
    THRESHOLDS,
    DetectionScores,
    create_threshold_chart,
)
from hnet_viewer.experiments.report import Chart, Curve

type ScoredBox = tuple[str, float, Corners]
"""A label, a score and a box."""

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
"""Minimum IoU of a true positive. COCO's AP averages over all; other metrics use the first."""
RECALL_LEVELS = np.linspace(0, 1, 101)
MAX_RANKED = 100
"""Maximum candidates per class and image that count toward AP (COCO's maxDets)."""
FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = range(3)

_CANDIDATE_DTYPE = np.dtype(
    [
        ("label", np.int16),
        ("score", np.float64),
        ("box", np.float32, 4),
        ("ranked", np.bool_),
        ("outcome", np.int8, len(IOU_THRESHOLDS)),
    ]
)


class MatchedImage(NamedTuple):
    """One image's candidates, matched to its ground truth.

    Matching is greedy in descending order of score, so the outcomes do not depend on θ₃.
    """

    sample: Sample
    candidates: Array
    """A structured array of `_CANDIDATE_DTYPE`."""
    objects: list[tuple[LabeledBox, float | None]]
    """The ground-truth boxes, each with the score of its matched candidate or None."""


def match_candidates(
    sample: Sample, candidates: Iterable[ScoredBox], classes: Sequence[str]
) -> MatchedImage:
    """Match `candidates` to the boxes of `sample`. Only labels in `classes` count."""
    class_indices = {label: class_index for class_index, label in enumerate(classes)}
    ranked = sorted(
        (entry for entry in candidates if entry[0] in class_indices), key=lambda entry: -entry[1]
    )
    rows = np.zeros(len(ranked), _CANDIDATE_DTYPE)
    corners = np.reshape([box for *_, box in ranked], (-1, 4))
    rows["label"] = [class_indices[label] for label, *_ in ranked]
    rows["score"], rows["box"] = [score for _, score, _ in ranked], corners
    for class_index in np.unique(rows["label"]):
        rows["ranked"][np.flatnonzero(rows["label"] == class_index)[:MAX_RANKED]] = True
    objects = []
    for label in sorted(class_indices.keys() & sample.labels):
        ground_truth = [box for box in sample.boxes if box.label == label]
        row_indices = np.flatnonzero(rows["label"] == class_indices[label])
        rows["outcome"][row_indices], match_indices = _match_greedily(
            corners[row_indices], ground_truth
        )
        objects += [
            (box, None if match_index < 0 else float(rows["score"][row_indices[match_index]]))
            for box, match_index in zip(ground_truth, match_indices, strict=True)
            if not box.ignore
        ]
    return MatchedImage(sample, rows, objects)


def _match_greedily(corners: Array, ground_truth: list[LabeledBox]) -> tuple[Array, Array]:
    """Return the outcomes (candidates, IoU thresholds), and each box's candidate at IoU 0.5.

    `corners` must be in descending order of score. A candidate matches the unmatched box with
    the highest IoU, and an ignored box only if there is no other. A crowd box can match many
    candidates. An unmatched box gets the index −1.
    """
    ignore, crowd = np.array([(box.ignore, box.crowd) for box in ground_truth]).T
    ious = compute_iou(corners[:, None], [box.corners for box in ground_truth], crowd)
    outcomes = np.full((len(corners), len(IOU_THRESHOLDS)), FALSE_POSITIVE)
    matches = np.full((len(IOU_THRESHOLDS), len(ground_truth)), -1)
    for index in np.flatnonzero(ious.max(axis=1) >= IOU_THRESHOLDS[0]):
        is_available = (ious[index] >= IOU_THRESHOLDS[:, None]) & ((matches < 0) | crowd)
        (levels,) = np.nonzero(is_available.any(axis=1))
        priority = np.where(is_available[levels], ious[index] - ignore, -np.inf)
        # COCO breaks ties by the last box.
        best = len(ground_truth) - 1 - priority[:, ::-1].argmax(axis=1)
        matches[levels, best] = index
        outcomes[index, levels] = np.where(ignore[best], IGNORED, TRUE_POSITIVE)
    return outcomes, matches[0]


@dataclass(frozen=True, eq=False)
class DetectionResults:
    """Matched detections for a set of images, from which metrics at any θ₃ are computed."""

    classes: tuple[str, ...]
    """The classes that are scored."""
    image_results: tuple[MatchedImage, ...]
    confusion = None

    @override
    def __repr__(self) -> str:
        return f"<DetectionResults: {format_count(len(self.image_results), 'image')}>"

    def compute_metrics(self, theta3: float) -> Metrics:
        """Return precision and recall at `theta3`, pooled over classes, and the mean AP."""
        metrics = _summarize_scores(
            self._scores_by_class[None], list(self._average_precisions.values()), theta3
        )
        false_count = np.count_nonzero(self._scores_by_class[None].false_positives > theta3)
        return metrics | {
            "false alarms per picture": int(false_count) / max(len(self.image_results), 1)
        }

    def compute_class_metrics(self, theta3: float) -> dict[str, Metrics]:
        """Return the metrics at `theta3` of each class that has ground truth."""
        return {
            label: _summarize_scores(self._scores_by_class[label], [precisions], theta3)
            for label, precisions in self._average_precisions.items()
        }

    def list_mistakes(self, theta3: float) -> list[Mistake]:
        """Return the false positives and false negatives at `theta3` and an IoU of 0.5."""
        mistakes = []
        for sample, rows, objects in self.image_results:
            false_rows = rows[(rows["score"] > theta3) & (rows["outcome"][:, 0] == FALSE_POSITIVE)]
            mistakes += [
                Mistake(sample, "false alarm", self.classes[label], tuple(box.tolist()), score)
                for label, score, box, *_ in false_rows.tolist()
            ]
            mistakes += [
                Mistake(sample, "miss", box.label, box.corners, score)
                for box, score in objects
                if score is None or score <= theta3
            ]
        return mistakes

    @cached_property
    def charts(self) -> tuple[Chart, ...]:
        """Recall and precision against θ₃, and precision-recall curves."""
        if not self._average_precisions:
            return ()
        recall, precision = self._scores_by_class[None].compute_recall_precision(THRESHOLDS)
        curves = [
            Curve(
                label,
                *self._scores_by_class[label].compute_recall_precision(THRESHOLDS),
                THRESHOLDS,
            )
            for label in self._average_precisions
        ]
        if len(curves) > 1:
            curves.insert(0, Curve("all classes", recall, precision, THRESHOLDS))
        return (
            create_threshold_chart({"recall": recall, "precision": precision}),
            Chart("Precision-recall curve", "Recall", "Precision", tuple(curves)),
        )

    @cached_property
    def _sorted_candidates(self) -> Array:
        """The candidates of all images, in descending order of score."""
        rows = np.concatenate(
            [np.zeros(0, _CANDIDATE_DTYPE), *(result.candidates for result in self.image_results)]
        )
        return rows[np.argsort(-rows["score"], kind="stable")]

    @cached_property
    def _scores_by_class(self) -> dict[str | None, DetectionScores]:
        """The scores of each class, and those of all classes under the key None."""
        counts = Counter(box.label for result in self.image_results for box, _ in result.objects)
        scores = self._sorted_candidates["score"]
        outcomes = self._sorted_candidates["outcome"][:, 0]
        is_true, is_false = outcomes == TRUE_POSITIVE, outcomes == FALSE_POSITIVE
        by_class: dict[str | None, DetectionScores] = {
            None: DetectionScores(scores[is_true], scores[is_false], counts.total())
        }
        for class_index, label in enumerate(self.classes):
            in_class = self._sorted_candidates["label"] == class_index
            by_class[label] = DetectionScores(
                scores[is_true & in_class], scores[is_false & in_class], counts[label]
            )
        return by_class

    @cached_property
    def _average_precisions(self) -> dict[str, Array]:
        """The AP at each IoU threshold, for each class that has ground truth."""
        rows = self._sorted_candidates[self._sorted_candidates["ranked"]]
        return {
            label: np.array(
                [
                    _compute_average_precision(outcomes, self._scores_by_class[label].object_count)
                    for outcomes in rows["outcome"][rows["label"] == class_index].T
                ]
            )
            for class_index, label in enumerate(self.classes)
            if self._scores_by_class[label].object_count
        }


def _compute_average_precision(outcomes: Array, object_count: int) -> float:
    """Return the 101-point interpolated AP of `outcomes`, which are ordered by score."""
    ranks = 1 + np.flatnonzero(outcomes[outcomes != IGNORED] == TRUE_POSITIVE)
    true_counts = 1 + np.arange(len(ranks))
    envelope = np.maximum.accumulate(np.append(true_counts / ranks, 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(true_counts / object_count, RECALL_LEVELS)].mean())


def _summarize_scores(scores: DetectionScores, precisions: list[Array], theta3: float) -> Metrics:
    """Return precision and recall at `theta3`, break-even and AP; {} without ground truth."""
    if not scores.object_count:
        return {}
    recall, precision = scores.compute_recall_precision(np.array(theta3))
    return {
        "precision": float(precision),
        "recall": float(recall),
        "recall = precision": scores.break_even,
        "AP50": float(np.mean(precisions, axis=0)[0]),
        "AP": float(np.mean(precisions)),
    }
