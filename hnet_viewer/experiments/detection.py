"""Sensitivity (recall) and PPV (precision) against θ₃ (section 3.2; Fig. 6)."""

from collections.abc import Iterator, Sequence

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.scene.scene import Scene, generate_random_scene
from hnet_viewer.experiments.experiment_data import (
    ExperimentData,
    add_model,
)
from hnet_viewer.experiments.metrics.curves import THRESHOLDS, DetectionScores
from hnet_viewer.experiments.metrics.matching import DetectionOutcome, match_detections
from hnet_viewer.experiments.metrics.specs import format_condition
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.network.model import Model
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

VIEW_COUNTS = (1, 5, 10)
SCENE_COUNT = 100
_SCENES_PER_BATCH = 10


def run_detection(
    data: ExperimentData, progress: ProgressCallback = ignore_progress
) -> Iterator[Report]:
    """Measure detection by view count and recipe, and yield a cumulative report per model.

    With 1, 5 and 10 views the scenes show the training views, as in the paper. The last model
    is trained on all training views, and tested on the held-out views.
    """
    curves, metrics, provenance = dict[str, tuple[Curve, ...]](), {}, data.provenance
    view_counts = data.select_view_counts(*VIEW_COUNTS)
    for view_count, model, test_progress in data.train_models(view_counts, progress):
        provenance, theta3 = add_model(provenance, model), model.parameters.theta3
        name, is_held_out = model.recipe.title, view_count == data.max_view_count
        condition = format_count(view_count, "view") + (", tested on others" if is_held_out else "")
        scene_objects = data.test if is_held_out else data.training.subsample_views(view_count)
        scores = score_random_scenes(
            model,
            scene_objects,
            data.test_backgrounds,
            data.seed,
            scale_progress(test_progress, 0, 0.8),
        )
        metrics[f"{name}, {condition}: sensitivity = PPV"] = scores.break_even
        if is_held_out:
            defaults = compute_default_metrics(
                model, scores, data.test_backgrounds, scale_progress(test_progress, 0.8, 1)
            )
            metrics |= {f"{name}, {condition}: {key}": value for key, value in defaults.items()}
        series = zip(
            ("sensitivity", "PPV"), scores.compute_recall_precision(THRESHOLDS), strict=True
        )
        new_curves = (
            Curve(f"{name} {metric}", THRESHOLDS, y, THRESHOLDS, name, theta3)
            for metric, y in series
        )
        title = format_condition(condition)
        curves[title] = (*curves.get(title, ()), *new_curves)
        charts = tuple(
            Chart(key, "θ₃", "Fraction", chart_curves) for key, chart_curves in curves.items()
        )
        yield Report("detection", charts, dict(metrics), provenance=provenance)


def score_random_scenes(
    model: Model,
    objects: ObjectSet,
    backgrounds: Sequence[Array],
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> DetectionScores:
    """Match the peaks of `model` in `SCENE_COUNT` 512×512 scenes of five `objects` each."""
    rng = np.random.default_rng([seed, 3])

    def match_scene(scene: Scene) -> DetectionOutcome:
        return match_detections(model.search(scene.image, one_scale=True), scene.ground_truth)

    true_scores, false_scores, object_count = list[float](), list[float](), 0
    for start, stop in split_range(SCENE_COUNT, _SCENES_PER_BATCH):
        progress(start / SCENE_COUNT, "Searching scenes")
        scenes = [
            generate_random_scene(objects, backgrounds, rng, view_sizes=model.view_sizes)
            for _ in range(start, stop)
        ]
        for outcome in parallel_map(match_scene, scenes):
            true_scores += [peak.score for peak, _ in outcome.true_positives]
            false_scores += [peak.score for peak in outcome.false_positives]
        object_count += sum(len(scene.ground_truth) for scene in scenes)
    return DetectionScores(np.array(true_scores), np.array(false_scores), object_count)


def compute_default_metrics(
    model: Model,
    scores: DetectionScores,
    photographs: Sequence[Array],
    progress: ProgressCallback = ignore_progress,
) -> dict[str, float]:
    """Return metrics at the model's θ₃, from `scores` and from object-free `photographs`."""
    sensitivity, ppv = scores.compute_recall_precision(np.array(model.parameters.theta3))
    detection_counts: list[int] = []
    for photograph in photographs:
        progress(len(detection_counts) / len(photographs), "Searching background images")
        detection_counts.append(len(model.run(photograph).detections))
    return {
        "default θ₃": model.parameters.theta3,
        "sensitivity at the default": float(sensitivity),
        "PPV at the default": float(ppv),
        "false detections per photograph": float(np.mean(detection_counts)),
    }
