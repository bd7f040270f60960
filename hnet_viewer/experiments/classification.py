"""Accuracy against the number of training views (section 3.1; Fig. 4, left)."""

from collections.abc import Iterator

import numpy as np

from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.experiments.experiment_data import (
    ExperimentData,
    add_model,
    score_patches,
)
from hnet_viewer.experiments.report import Chart, ConfusionMatrix, Curve, Report
from hnet_viewer.progress import ProgressCallback, ignore_progress

VIEW_COUNTS = (1, 2, 4, 9, 18)


def run_classification(
    data: ExperimentData, progress: ProgressCallback = ignore_progress
) -> Iterator[Report]:
    """Measure accuracy by view count and recipe, and yield a cumulative report per model.

    The confusion matrix is that of the first of `data.recipes`.
    """
    patches, classes = data.create_test_patches(progress)
    points: dict[str, dict[int, float]] = {}
    metrics, confusion, provenance = dict[str, float](), None, data.provenance
    view_counts = data.select_view_counts(*VIEW_COUNTS)
    for view_count, model, test_progress in data.train_models(view_counts, progress):
        provenance = add_model(provenance, model)
        predictions = score_patches(model, patches, test_progress).argmax(axis=1)
        name, accuracy = model.recipe.title, float(np.mean(predictions == classes))
        points.setdefault(name, {})[view_count] = accuracy
        condition = f"{name}, {format_count(view_count, 'view')}"
        metrics[f"{condition}: accuracy"] = accuracy
        if name == data.recipes[0].title:
            thumbnails = np.rint(255 * patches).astype(np.uint8)
            rows = zip(classes.tolist(), predictions.tolist(), thumbnails, strict=True)
            confusion = ConfusionMatrix.from_predictions(model.labels, rows, condition)
        curves = tuple(
            Curve(title, np.array(list(series)), np.array(list(series.values())), group=title)
            for title, series in points.items()
        )
        chart = Chart("Accuracy", "Training views per object", "Top-1 accuracy", curves)
        yield Report("classification", (chart,), dict(metrics), confusion, provenance)
