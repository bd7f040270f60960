"""Recognition from one stored view under rotation, scaling, occlusion and clutter.

Compares the network, context matching, and their combination. The network tolerates small
changes of every kind. Context matching finds any pose, but needs intact edges.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.context.matching.field_pyramid import compile_field
from hnet_viewer.context.matching.library import get_class_images
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD, Matcher
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.data.backgrounds import crop_square
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import Effects, ObjectInstance, Stroke, paste_view
from hnet_viewer.experiments.confirmation import HINT, confirmations
from hnet_viewer.experiments.experiment_data import (
    LOADING_FRACTION,
    ExperimentData,
    add_model,
)
from hnet_viewer.experiments.provenance import Provenance
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

TRIAL_COUNT = 40
"""Number of test images per point of a curve."""
NOISE_LEVEL = 0.01
_IMAGE_SIZE = 160
_METHODS = ("network", "context", "both")


class _Sweep(NamedTuple):
    """The values of one perturbation."""

    key: str
    """The field of `_Perturbation`, and the name in metric keys, which files store."""
    title: str
    x_label: str
    values: tuple[float, ...]
    reported_value: float
    """The value whose accuracies are reported as metrics."""


_SWEEPS = (
    _Sweep("angle", "Rotation", "Angle (°)", (0, 10, 20, 30, 45, 90, 135, 180), 45),
    _Sweep("size", "Scaling", "Scale factor", (0.5, 0.6, 0.75, 1, 1.5, 2), 0.6),
    _Sweep("occlusion", "Occlusion", "Occluded fraction", (0, 0.15, 0.25, 0.35, 0.5), 0.25),
    _Sweep("clutter", "Clutter", "Number of clutter strokes", (0, 10, 20, 40, 60), 20),
)
_POINTS = [(sweep.key, value) for sweep in _SWEEPS for value in sweep.values]


@dataclass(frozen=True)
class _Perturbation:
    """Rotation in degrees, scale factor, occluded fraction, and number of clutter strokes."""

    angle: float = 0
    size: float = 1
    occlusion: float = 0
    clutter: float | None = None
    """None gives a black background."""


def run_recognition(
    data: ExperimentData, progress: ProgressCallback = ignore_progress
) -> Iterator[Report]:
    """Measure top-1 accuracy under each perturbation, and yield a cumulative report per point.

    Context matching comes first, since it needs no training. The network uses the first of
    `data.recipes`: it is pretrained for the built-in objects, and otherwise trained on the stored
    views. With `data.network_parameters`, it is trained on the pretrained model's views instead
    of being loaded.
    """
    data = replace(data, recipes=data.recipes[:1])
    matcher = Matcher(get_class_images(data.training))
    accuracies: dict[tuple[str, str, float], float] = {}
    candidates: dict[tuple[str, float], list[list[Match]]] = {}

    for point, trials in _generate_trials(
        data, "Matching", scale_progress(progress, LOADING_FRACTION, 0.5)
    ):
        candidates[point] = parallel_map(
            lambda trial: matcher.find(compile_field(trial[0], **data.context_parameters), HINT),
            trials,
        )
        accepted = (
            [match for match in matches if match.score >= DEFAULT_THRESHOLD]
            for matches in candidates[point]
        )
        accuracies["context", *point] = _compute_accuracy(list(accepted), trials)
        yield _build_report(accuracies, data.provenance)

    has_pretrained_model = data.has_builtin_objects and data.recipes[0] in RECIPES.values()
    if has_pretrained_model and not data.network_parameters:
        model, start_fraction = Model.default(data.recipes[0].name), 0.5
    else:
        view_count, start_fraction = data.max_view_count if has_pretrained_model else 1, 0.8
        training_progress = scale_progress(progress, 0.5, start_fraction)
        _, model, _ = next(data.train_models([view_count], training_progress))

    for point, trials in _generate_trials(
        data, "Detecting", scale_progress(progress, start_fraction, 1)
    ):
        detected = parallel_map(lambda trial: model.detect(trial[0]), trials)
        combined = [
            [result.match for result in confirmations(model, image, matches) if result.is_confirmed]
            or detections
            for (image, _), matches, detections in zip(
                trials, candidates[point], detected, strict=True
            )
        ]
        accuracies["network", *point] = _compute_accuracy(detected, trials)
        accuracies["both", *point] = _compute_accuracy(combined, trials)
        yield _build_report(accuracies, add_model(data.provenance, model))


def occlude_object(
    canvas: Array,
    instance: ObjectInstance,
    fraction: float,
    occluder: Array | float,
    rng: Generator,
) -> None:
    """Draw `occluder` on `canvas` over `fraction` of the area of `instance`.

    The occluder enters from a random direction and has a straight edge.
    """
    silhouette, view = np.zeros_like(canvas), instance.object_class.views[instance.view]
    paste_view(
        silhouette,
        view | np.array([255, 0], np.uint8),
        instance.x,
        instance.y,
        instance.size,
        instance.angle,
    )
    y, x = np.indices(canvas.shape)
    rotated = (x - instance.x + 1j * (y - instance.y)) * np.exp(2j * math.pi * rng.random())
    on_object = rotated[silhouette > 0.5 * silhouette.max()]
    if fraction and on_object.size:
        (start, end), across = np.quantile(on_object.real, (1 - fraction, 1)), on_object.imag
        is_occluded = (rotated.real > start) & (rotated.real < end + 4)
        is_occluded &= (rotated.imag > across.min() - 4) & (rotated.imag < across.max() + 4)
        np.copyto(canvas, occluder, where=is_occluded)


def _generate_trials(
    data: ExperimentData, activity: str, progress: ProgressCallback
) -> Iterator[tuple[tuple[str, float], list[tuple[Array, ObjectInstance]]]]:
    """Yield each sweep point with its trials, which differ only in the perturbation."""
    for index, (name, value) in enumerate(_POINTS):
        progress(index / len(_POINTS), f"{activity}: {name} {value:g}")
        perturbation = _Perturbation(**{name: value})
        yield (
            (name, value),
            [_render_trial(data, perturbation, trial_index) for trial_index in range(TRIAL_COUNT)],
        )


def _render_trial(
    data: ExperimentData, perturbation: _Perturbation, trial_index: int
) -> tuple[Array, ObjectInstance]:
    """Render one object in its first test view, which is adjacent to the stored view."""
    rng = np.random.default_rng([data.seed, 4, trial_index])
    objects, backgrounds = data.test.objects, data.test_backgrounds
    object_class = objects[trial_index * max(len(objects) // TRIAL_COUNT, 1) % len(objects)]
    x, y = _IMAGE_SIZE / 2 + rng.uniform(-8, 8, 2)
    instance = ObjectInstance(
        object_class,
        0,
        x,
        y,
        PATCH_SIZE * perturbation.size,
        perturbation.angle * rng.choice((-1, 1)),
    )
    image = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE), np.float32)
    if perturbation.clutter is not None:
        image[:] = crop_square(
            backgrounds[int(rng.integers(len(backgrounds)))], _IMAGE_SIZE, rng.random()
        )
    instance.draw_on(image)
    for _ in range(int(perturbation.clutter or 0)):
        Stroke(rng.uniform(0, _IMAGE_SIZE, (2, 2)), 1, "brush").draw_on(image, rng.random())
    if perturbation.occlusion:
        occlude_object(image, instance, perturbation.occlusion, rng.random(), rng)
    return Effects(noise=NOISE_LEVEL, seed=int(rng.integers(2**32))).apply_to(image), instance


def _compute_accuracy(
    predictions: Sequence[Sequence[Match | Detection]], trials: list[tuple[Array, ObjectInstance]]
) -> float:
    """Return the fraction of `trials` whose top prediction is correct.

    It must have the true label, and lie within a quarter of the object's size of its center.
    """
    is_correct = [
        ranked[0].label == instance.object_class.label
        and math.hypot(ranked[0].x - instance.x, ranked[0].y - instance.y) <= instance.size / 4
        for ranked, (_, instance) in zip(predictions, trials, strict=True)
        if ranked
    ]
    return sum(is_correct) / len(trials)


def _build_report(
    accuracies: dict[tuple[str, str, float], float], provenance: Provenance
) -> Report:
    """Chart `accuracies`, which is keyed by (method, sweep key, value) and may be partial."""
    charts, metrics = [], {}
    for key, title, x_label, values, reported_value in _SWEEPS:
        curves = []
        for method in _METHODS:
            x = [value for value in values if (method, key, value) in accuracies]
            y = [accuracies[method, key, value] for value in x]
            curves.append(Curve(method, np.array(x), np.array(y)))
            if reported_value in x:
                metrics[f"{key} {reported_value:g}: {method}"] = y[x.index(reported_value)]
        charts.append(Chart(title, x_label, "Top-1 accuracy", tuple(curves)))
    return Report("recognition", tuple(charts), metrics, provenance=provenance)
