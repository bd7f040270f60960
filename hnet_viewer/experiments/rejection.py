"""ROC analysis of object-versus-clutter rejection (Eq. 5, section 3.1; Fig. 4, right)."""

from collections.abc import Iterator

import numpy as np

from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.experiments.experiment_data import (
    ExperimentData,
    add_model,
    score_patches,
)
from hnet_viewer.experiments.metrics.curves import compute_roc_curve
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.progress import ProgressCallback, ignore_progress

VIEW_COUNTS = (1, 18)


def run_rejection(
    data: ExperimentData, progress: ProgressCallback = ignore_progress
) -> Iterator[Report]:
    """Measure the ROC curve and its area (AUC), and yield a cumulative report per model."""
    object_patches, _ = data.create_test_patches(progress)
    rng = np.random.default_rng([data.seed, 2])
    patches = np.concatenate(
        [object_patches, [data.sample_clutter_patch(rng) for _ in object_patches]]
    )
    curves, metrics, provenance = [], {}, data.provenance
    view_counts = data.select_view_counts(*VIEW_COUNTS)
    for view_count, model, test_progress in data.train_models(view_counts, progress):
        provenance, theta3 = add_model(provenance, model), model.parameters.theta3
        scores = score_patches(model, patches, test_progress).max(axis=1)
        object_scores, clutter_scores = np.split(scores, 2)
        fpr, tpr, thresholds = compute_roc_curve(object_scores, clutter_scores)
        name = f"{model.recipe.title}, {format_count(view_count, 'view')}"
        curves.append(Curve(name, fpr, tpr, thresholds, model.recipe.title, theta3))
        metrics[f"{name}: ROC area"] = -float(np.trapezoid(tpr, fpr))
        chart = Chart("ROC curve", "False positive rate", "True positive rate", tuple(curves))
        yield Report("rejection", (chart,), dict(metrics), provenance=provenance)
