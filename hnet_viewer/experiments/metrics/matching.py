"""Matching of detections to ground truth by position (section 3.2 of the network paper)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.evidence import is_near_object


@dataclass(frozen=True)
class DetectionOutcome:
    """The true positives, false positives and false negatives of one image."""

    true_positives: tuple[tuple[Detection, GroundTruthBox], ...]
    false_positives: tuple[Detection, ...]
    false_negatives: tuple[GroundTruthBox, ...]

    @property
    def localization_errors(self) -> dict[Detection, GroundTruthBox]:
        """Detections on an object of their class, but beyond the position tolerance.

        Each counts as both a false positive and a false negative.
        """
        pairs = {
            box: detection
            for detection in reversed(self.false_positives)
            for box in self.false_negatives
            if detection.label == box.label and is_near_object(detection, box)
        }
        return {detection: box for box, detection in pairs.items()}

    @property
    def sensitivity(self) -> float | None:
        """Recall, TP / (TP + FN); None without ground truth."""
        return _compute_rate(len(self.true_positives), len(self.false_negatives))

    @property
    def ppv(self) -> float | None:
        """Positive predictive value (precision), TP / (TP + FP); None without detections."""
        return _compute_rate(len(self.true_positives), len(self.false_positives))


def match_detections(
    detections: Iterable[Detection], ground_truth: Sequence[GroundTruthBox]
) -> DetectionOutcome:
    """Match `detections` greedily to `ground_truth`, in descending order of score."""
    true_positives, false_positives, false_negatives = [], [], list(ground_truth)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if box := next(filter(detection.is_true_positive, false_negatives), None):
            true_positives.append((detection, box))
            false_negatives.remove(box)
        else:
            false_positives.append(detection)
    return DetectionOutcome(tuple(true_positives), tuple(false_positives), tuple(false_negatives))


def _compute_rate(true_count: int, error_count: int) -> float | None:
    """Return `true_count` as a fraction of both counts, or None if both are 0."""
    return true_count / (true_count + error_count) if true_count + error_count else None
