"""Greedy assignment of detections to ground truth, by a criterion that each benchmark chooses."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Assignment[Prediction, Target](NamedTuple):
    """The true positives, false positives and false negatives of one image."""

    true_positives: list[tuple[Prediction, Target]]
    false_positives: list[Prediction]
    false_negatives: list[Target]


def assign_detections[Prediction, Target](
    detections: Iterable[Prediction],
    ground_truth: Iterable[Target],
    is_match: Callable[[Prediction, Target], bool],
) -> Assignment[Prediction, Target]:
    """Assign each of `detections`, in order, to the first unassigned target that it matches."""
    true_positives, false_positives, unassigned = [], [], list(ground_truth)
    for detection in detections:
        for index, target in enumerate(unassigned):
            if is_match(detection, target):
                true_positives.append((detection, unassigned.pop(index)))
                break
        else:
            false_positives.append(detection)
    return Assignment(true_positives, false_positives, unassigned)
