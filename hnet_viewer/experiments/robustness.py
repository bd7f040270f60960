"""Detection rate of a model's own classes against six perturbations.

Each trial is a small scene of one object on a crop of a photograph. All points of all curves
use the same trials, so they differ only in the perturbation and the parameter value.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis.proportions import compute_wilson_interval
from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import MID_GRAY
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import Effects, ObjectInstance
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.evaluation_set import select_test_objects
from hnet_viewer.experiments.provenance import (
    ModelRecord,
    Provenance,
    compute_fingerprint,
    format_ablated_planes,
)
from hnet_viewer.experiments.recognition import occlude_object
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.evidence import is_near_object
from hnet_viewer.network.forward import AblatedPlanes, configure_layers
from hnet_viewer.network.model import Model
from hnet_viewer.network.multiscale import search_all_scales
from hnet_viewer.parameters import NETWORK_PARAMETERS
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

ROBUSTNESS_REPORT = "robustness"
"""The `Report.name` of this experiment."""
FALSE_POSITIVE_METRIC = "false positives per scene"
MAX_CURVE_COUNT = 6
SCENE_COUNT_RANGE = (1, 400)
_COLUMN_COUNT = 8
_MOSAIC_SCENE_COUNT = 40
_SCENE_SIDE_RATIO = 1.75  # Relative to the largest view, which is scaled by up to 1.5.
_SCENE_SIDE_STEP = 16  # A multiple of the network's stride, so all scenes have the same phase.


@dataclass(frozen=True)
class Perturbation:
    """A change of every scene. The defaults leave it unchanged."""

    shift: float = 0
    """Pixels to the right."""
    scale: float = 1
    rotation: float = 0
    """Degrees, in a random direction for each scene."""
    occlusion: float = 0
    """The fraction of the object's area that a uniform gray occluder covers."""
    contrast: float = 1
    noise: float = 0
    """The standard deviation of Gaussian noise, for gray levels in 0..1."""


class PerturbationAxis(NamedTuple):
    """The x axis of one chart."""

    field: str
    """The field of `Perturbation`."""
    title: str
    label: str
    values: tuple[float, ...]


AXES = (
    PerturbationAxis("shift", "Shift", "Shift (px)", (0, 1, 2, 3, 4, 6, 8)),
    PerturbationAxis("scale", "Scale", "Scale factor", (0.6, 0.75, 0.9, 1, 1.1, 1.25, 1.5)),
    PerturbationAxis("rotation", "In-plane rotation", "Angle (°)", (0, 10, 20, 30, 45, 60, 90)),
    PerturbationAxis("occlusion", "Occlusion", "Occluded fraction", (0, 0.1, 0.2, 0.3, 0.45, 0.6)),
    PerturbationAxis("contrast", "Contrast", "Contrast factor", (0.03, 0.1, 0.2, 0.4, 0.7, 1)),
    PerturbationAxis(
        "noise", "Noise", "Noise σ (gray range = 1)", (0, 0.03, 0.06, 0.1, 0.15, 0.25)
    ),
)


@dataclass(frozen=True)
class RobustnessOptions:
    """What to measure. An invalid value raises `InputError`."""

    varied: SweepAxis | None = None
    """A network parameter and its value for each curve, without refitting. None gives one curve."""
    label: str | None = None
    """The class to test, or None for all classes."""
    scene_count: int = 40
    """The number of trials per point."""
    is_multiscale: bool = False
    ablated_planes: AblatedPlanes = frozenset()

    def __post_init__(self) -> None:
        minimum, maximum = SCENE_COUNT_RANGE
        if not minimum <= self.scene_count <= maximum:
            raise InputError(
                f"scene_count must be from {minimum} to {maximum}, got {self.scene_count}"
            )
        if self.varied and self.varied.name not in NETWORK_PARAMETERS:
            raise InputError(
                f"the varied parameter must be one of {', '.join(NETWORK_PARAMETERS)}, "
                f"got {self.varied.name!r}"
            )
        if self.varied and len(self.varied.values) > MAX_CURVE_COUNT:
            raise InputError(
                f"{self.varied.name} must have at most {MAX_CURVE_COUNT} values, "
                f"got {len(self.varied.values)}"
            )

    def create_models(self, model: Model) -> dict[str, Model]:
        """Return the variant of `model` for each curve, by the curve's name."""
        if self.varied is None:
            return {"current parameters": model}
        spec = self.varied.parameter
        return {
            f"{spec.symbol or spec.title} = {value:g}": model.with_parameters(**{spec.name: value})
            for value in self.varied.values
        }


class Trial(NamedTuple):
    """An unperturbed scene: one object at the center of `background`."""

    instance: ObjectInstance
    background: Array
    is_held_out: bool
    """Whether the model was trained without this view."""
    seed: int
    """Determines the direction of rotation, the occluder and the noise."""


class _PointResult(NamedTuple):
    """The outcome of all trials for one model and perturbation."""

    detection_rate: float
    interval: tuple[float, float]
    false_positives_per_scene: float


def run_robustness(
    model: Model,
    options: RobustnessOptions,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Report]:
    """Measure the detection rate under each perturbation, and yield a cumulative report per point.

    An object counts as detected if a detection of its class lies within a quarter of its size
    of its center. The error bars are 95% Wilson score intervals.
    """
    models = options.create_models(model)
    trials = create_trials(model, options.label, options.scene_count, seed)
    provenance = _record_provenance(model, options, trials, seed)
    # The unperturbed point belongs to all charts, and comes first.
    perturbations = dict.fromkeys(
        [Perturbation(), *(Perturbation(**{a.field: value}) for a in AXES for value in a.values)]
    )
    results: dict[Perturbation, list[_PointResult]] = {}
    point_count = len(perturbations)
    for index, perturbation in enumerate(perturbations):
        point_progress = scale_progress(progress, index / point_count, (index + 1) / point_count)
        results[perturbation] = _measure_point(
            list(models.values()), trials, perturbation, options, point_progress
        )
        yield _build_report(results, list(models), provenance)


def create_trials(model: Model, label: str | None, scene_count: int, seed: int) -> list[Trial]:
    """Return `scene_count` trials, spread evenly over the classes of `model` or of class `label`.

    A class gets held-out views if there are any, and otherwise its training views.
    """
    objects, seen_labels = select_test_objects(model)
    classes = objects.objects if label is None else [objects.objects[model.get_class_index(label)]]
    rng = np.random.default_rng([seed, 5])
    sizes = [model.view_sizes.get(object_class.label, PATCH_SIZE) for object_class in classes]
    side = _SCENE_SIDE_STEP * math.ceil(_SCENE_SIDE_RATIO * max(sizes) / _SCENE_SIDE_STEP)
    photographs = [sample_photograph(name) for name in SAMPLE_PHOTOGRAPHS]
    trials = []
    class_indices = np.resize(rng.permutation(len(classes)), scene_count)
    for class_index, count in zip(*np.unique(class_indices, return_counts=True), strict=True):
        source = classes[class_index]
        for view in np.resize(rng.permutation(len(source.views)), count).tolist():
            photograph = photographs[int(rng.integers(len(photographs)))]
            top, left = rng.integers(np.array(photograph.shape) - side + 1)
            instance = ObjectInstance(source, view, side / 2, side / 2, sizes[class_index])
            background = photograph[top : top + side, left : left + side]
            trials.append(
                Trial(
                    instance, background, source.label not in seen_labels, int(rng.integers(2**32))
                )
            )
    return trials


def render_trials(
    trials: Sequence[Trial], perturbation: Perturbation
) -> tuple[Array, list[GroundTruthBox]]:
    """Return a mosaic of the perturbed scenes of `trials`, and the box of each object in it.

    One search of a mosaic is several times faster than a search of each scene.
    """
    side, column_count = len(trials[0].background), min(len(trials), _COLUMN_COUNT)
    row_count = math.ceil(len(trials) / column_count)
    mosaic = np.full((row_count * side, column_count * side), MID_GRAY, np.float32)
    ground_truth = []
    for index, (original, background, _, seed) in enumerate(trials):
        top, left = (side * position for position in divmod(index, column_count))
        instance = replace(
            original,
            x=original.x + perturbation.shift,
            size=original.size * perturbation.scale,
            angle=perturbation.rotation * (-1) ** seed,
        )
        canvas = mosaic[top : top + side, left : left + side]
        canvas[:] = background
        instance.draw_on(canvas)
        if perturbation.occlusion:
            rng = np.random.default_rng(seed)
            occlude_object(canvas, instance, perturbation.occlusion, rng.random(), rng)
        label = instance.object_class.label
        ground_truth.append(
            GroundTruthBox(label, left + instance.x, top + instance.y, instance.size)
        )
    effects = Effects(noise=perturbation.noise, contrast=perturbation.contrast, seed=trials[0].seed)
    return effects.apply_to(mosaic), ground_truth


def _measure_point(
    models: Sequence[Model],
    trials: Sequence[Trial],
    perturbation: Perturbation,
    options: RobustnessOptions,
    progress: ProgressCallback,
) -> list[_PointResult]:
    """Return the result of each of `models` on the same perturbed scenes."""
    true_counts, detection_counts = [0] * len(models), [0] * len(models)
    for start in range(0, len(trials), _MOSAIC_SCENE_COUNT):
        batch = trials[start : start + _MOSAIC_SCENE_COUNT]
        image, ground_truth = render_trials(batch, perturbation)
        for index, detections in enumerate(_detect_objects(models, image, options)):
            progress(start / len(trials), "Detecting")
            detection_counts[index] += len(detections)
            true_counts[index] += sum(
                any(item.label == box.label and is_near_object(item, box) for item in detections)
                for box in ground_truth
            )
    return [
        _PointResult(
            true_count / len(trials),
            compute_wilson_interval(true_count / len(trials), len(trials)),
            (detection_count - true_count) / len(trials),
        )
        for true_count, detection_count in zip(true_counts, detection_counts, strict=True)
    ]


def _detect_objects(
    models: Sequence[Model], image: Array, options: RobustnessOptions
) -> Iterator[Sequence[Detection]]:
    """Yield the detections of each model. At a single scale, unchanged stages are reused."""
    result = None
    for model in models:
        if options.is_multiscale:
            network = configure_layers(model.layers, model.parameters, options.ablated_planes)
            threshold = model.parameters.theta3
            yield search_all_scales(image, network, model.labels, threshold).select_above(threshold)
        else:
            result = model.run(image, muted=options.ablated_planes, previous=result)
            yield result.detections


def _record_provenance(
    model: Model, options: RobustnessOptions, trials: Sequence[Trial], seed: int
) -> Provenance:
    instances = [trial.instance for trial in trials]
    labels = {instance.object_class.label for instance in instances}
    classes = options.label or format_count(len(labels), "class")
    if options.label is None and len(labels) < len(model.labels):
        classes = f"{len(labels)} of {len(model.labels)} classes"
    seen_count = sum(not trial.is_held_out for trial in trials)
    if seen_count == len(trials):
        views = "views seen in training (optimistic)"
    elif seen_count:
        views = f"{seen_count} with views seen in training (optimistic)"
    else:
        views = "views not seen in training"
    return Provenance(
        (ModelRecord.from_model(model, varied=[options.varied.name] if options.varied else []),),
        f"{format_count(len(trials), 'scene')} of {classes}, {views}",
        compute_fingerprint(*(item.object_class.views[item.view] for item in instances)),
        seed,
        {
            "search": "multi-scale" if options.is_multiscale else "single-scale",
            "ablated planes": format_ablated_planes(options.ablated_planes),
            "refit": "no"
            if any(m.out_of_tune for m in options.create_models(model).values())
            else "",
        },
    )


def _build_report(
    results: dict[Perturbation, list[_PointResult]],
    curve_names: Sequence[str],
    provenance: Provenance,
) -> Report:
    charts = []
    for axis in AXES:
        points = {
            value: point
            for value in axis.values
            if (point := results.get(Perturbation(**{axis.field: value})))
        }
        curves = []
        for index, name in enumerate(curve_names):
            rows = [(x, p[index].detection_rate, *p[index].interval) for x, p in points.items()]
            x, y, y_low, y_high = np.reshape(rows, (-1, 4)).T.copy()
            curves.append(Curve(name, x, y, y_low=y_low, y_high=y_high))
        charts.append(Chart(axis.title, axis.label, "Detection rate", tuple(curves)))
    metrics = {}
    for name, result in zip(curve_names, results[Perturbation()], strict=True):
        metrics[f"{name}: detection rate"] = result.detection_rate
        metrics[f"{name}: {FALSE_POSITIVE_METRIC}"] = result.false_positives_per_scene
    return Report(ROBUSTNESS_REPORT, tuple(charts), metrics, provenance=provenance)
