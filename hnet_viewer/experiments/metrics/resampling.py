"""The metrics of `evaluate` for many resamples of the images at once.

A resample is a row of `weights` (resamples, images): how often each image was drawn. Each
metric equals that of the dataset in which the images are repeated accordingly, and is NaN
where it is undefined.
"""

import numpy as np
lazy from scipy import sparse

from hnet_viewer.arrays import Array
from hnet_viewer.experiments.metrics.classification import ClassificationResults
from hnet_viewer.experiments.metrics.detection import (
    FALSE_POSITIVE,
    RECALL_LEVELS,
    TRUE_POSITIVE,
    DetectionResults,
)


def compute_weighted_metrics(
    results: ClassificationResults | DetectionResults, theta3: float, weights: Array
) -> dict[str, Array]:
    """Return each metric of `results` at `theta3`, with one value per row of `weights`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if isinstance(results, ClassificationResults):
            return _compute_classification_metrics(results, theta3, weights)
        return _compute_detection_metrics(results, theta3, weights)


def _compute_classification_metrics(
    results: ClassificationResults, theta3: float, weights: Array
) -> dict[str, Array]:
    is_scored, is_correct, is_accepted = np.array(
        [
            (p.sample.label in results.classes, p.label == p.sample.label, p.is_accepted(theta3))
            for p in results.image_results
        ]
    ).T
    masks = {
        "accuracy": (is_correct, is_scored),
        "accepted": (is_accepted, is_scored),
        "right and accepted": (is_correct & is_accepted, is_scored),
        "others accepted": (is_accepted, ~is_scored),
    }
    return {
        name: weights @ (mask & subset) / (weights @ subset)
        for name, (mask, subset) in masks.items()
    }


def _compute_detection_metrics(
    results: DetectionResults, theta3: float, weights: Array
) -> dict[str, Array]:
    images = results.image_results
    rows = np.concatenate([image.candidates for image in images])
    image_indices = np.repeat(np.arange(len(images)), [len(image.candidates) for image in images])
    order = np.argsort(-rows["score"], kind="stable")
    rows, image_indices = rows[order], image_indices[order]
    class_counts = np.zeros((len(images), len(results.classes)))
    for index, image in enumerate(images):
        for box, _ in image.objects:
            class_counts[index, results.classes.index(box.label)] += 1
    object_counts = weights @ class_counts
    total_counts = object_counts.sum(axis=1)

    outcomes, is_detected = rows["outcome"][:, 0], rows["score"] > theta3
    true_counts, false_counts = (
        weights @ np.bincount(image_indices[is_detected & (outcomes == outcome)], None, len(images))
        for outcome in (TRUE_POSITIVE, FALSE_POSITIVE)
    )
    # The break-even point ranks a false positive before a true positive of the same score.
    order = np.lexsort((outcomes != FALSE_POSITIVE, -rows["score"]))
    true_weights, ranks = _rank_true_positives(outcomes[order], image_indices[order], weights)
    top_counts = np.clip(total_counts[:, None] - (ranks - true_weights), 0, true_weights).sum(1)

    precision_sums = np.zeros((rows["outcome"].shape[1], len(weights)))
    for class_index in np.flatnonzero(class_counts.any(axis=0)):
        mask = rows["ranked"] & (rows["label"] == class_index)
        previous_outcomes = None
        for sums, class_outcomes in zip(precision_sums, rows["outcome"][mask].T, strict=True):
            # Adjacent IoU thresholds often have the same outcomes.
            if previous_outcomes is None or (class_outcomes != previous_outcomes).any():
                precisions = _compute_average_precisions(
                    class_outcomes, image_indices[mask], weights, object_counts[:, class_index]
                )
            sums += precisions
            previous_outcomes = class_outcomes
    mean_precisions = precision_sums / np.count_nonzero(object_counts, axis=1)
    return {
        "precision": true_counts / (true_counts + false_counts),
        "recall": true_counts / total_counts,
        "recall = precision": top_counts / total_counts,
        "AP50": mean_precisions[0],
        "AP": mean_precisions.mean(axis=0),
        "false alarms per picture": false_counts / weights.sum(axis=1),
    }


def _rank_true_positives(
    outcomes: Array, image_indices: Array, weights: Array
) -> tuple[Array, Array]:
    """Return the weight of each true positive, and the total weight up to and including it.

    `outcomes` are in descending order of score. Both results are (resamples, true positives).
    """
    is_true, is_false = outcomes == TRUE_POSITIVE, outcomes == FALSE_POSITIVE
    true_weights = weights[:, image_indices[is_true]]
    # Count the false positives of each image between consecutive true positives.
    coordinates = np.cumsum(is_true)[is_false], image_indices[is_false]
    gap_counts = sparse.csr_array(
        (np.ones(len(coordinates[0])), coordinates), (true_weights.shape[1] + 1, weights.shape[1])
    )
    return true_weights, np.cumsum(true_weights + (gap_counts @ weights.T)[:-1].T, axis=1)


def _compute_average_precisions(
    outcomes: Array, image_indices: Array, weights: Array, object_counts: Array
) -> Array:
    """Return one class's 101-point interpolated AP per resample; 0 where it has no object."""
    true_weights, ranks = _rank_true_positives(outcomes, image_indices, weights)
    true_counts = np.cumsum(true_weights, axis=1)
    envelope = np.maximum.accumulate((true_counts / np.maximum(ranks, 1))[:, ::-1], axis=1)[:, ::-1]
    recalls = true_counts / np.maximum(object_counts, 1)[:, None]
    level_counts = np.diff(np.searchsorted(RECALL_LEVELS, recalls, "right"), axis=1, prepend=0)
    return np.asarray((envelope * level_counts).sum(axis=1) / len(RECALL_LEVELS))
