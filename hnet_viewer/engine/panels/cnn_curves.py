"""Tuning curves and decoding accuracy of the current model and the comparison CNN, in one plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis.cnn import extract_cnn_stages, load_cnn
from hnet_viewer.analysis.decoding import iter_stage_decoding
from hnet_viewer.analysis.linear_decoder import Accuracy
from hnet_viewer.analysis.population_tuning import (
    PlaneTuning,
    align_curves,
    measure_plane_tuning,
    record_cnn_cell,
    record_model_cell,
)
from hnet_viewer.analysis.representations import STAGE_TITLES, extract_stages
from hnet_viewer.analysis.varied_stimuli import LabeledImages, create_varied_stimuli
from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.object_set import BUILTIN_LABELS, hash_label
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import (
    PERCENT_AXIS,
    CurveStyle,
    PlotAxis,
    PlotContent,
    PlotGuide,
)
from hnet_viewer.engine.panels.controls import FEATURE_CONTROLS, exclude_input, get_stage_controls
from hnet_viewer.engine.panels.decoding import record_decoding
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.decoding_settings import DecodingSettings
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.provenance import Provenance
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.model import Model

IMAGES_PER_CLASS = 20
_NETWORK_NAMES = "HNet", "CNN"
_STAGE_TICKS = STAGE_TITLES | {"units": "Output"}


class _TuningAxis(NamedTuple):
    """The title and the x axis of a tuning plot."""

    title: str
    label: str
    offsets: Array
    tick_step: int


_TUNING_AXES = frozendict(
    orientation=_TuningAxis(
        "Orientation tuning", "Grating's angle from preferred (°)", np.arange(-90, 91.0, 2), 45
    ),
    position=_TuningAxis(
        "Position tuning", "Bar's offset from preferred (px)", np.arange(-12, 12.5, 0.5), 4
    ),
)


def analyze_tuning(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that measures the tuning of each plane of layer 1, in both networks."""
    workspace = network_output.workspace
    return create_analysis_task(_iter_tuning, workspace.model, workspace.ablated_planes)


def analyze_decoding(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that decodes the built-in objects from each stage of both networks."""
    workspace = network_output.workspace
    return create_analysis_task(
        _iter_decoding, workspace.model, workspace.ablated_planes, IMAGES_PER_CLASS
    )


def render_tuning(output: PipelineOutput, viewport: Viewport, parameter: str) -> RenderTask:
    """Plot each network's mean tuning curve over `parameter`."""
    state = output.get_analysis(analyze_tuning)
    return create_render_task(_build_tuning_plot, state.value, parameter, state.format_status())


def render_decoding(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot each network's decoding accuracy by stage."""
    state = output.get_analysis(analyze_decoding)
    return create_render_task(_build_decoding_plot, state.value, state.format_status())


def record_comparison(workspace: Workspace, results: JobResults) -> Provenance:
    """Return the provenance of the decoding: the built-in objects, with the default variation."""
    view_state = replace(workspace.view_state, decoding=DecodingSettings())
    return record_decoding(replace(workspace, view_state=view_state), JobResults())


def _iter_tuning(model: Model, ablated_planes: AblatedPlanes) -> AnalysisSteps:
    """Yield progress, and finally a tuple of `PlaneTuning` for the model and one for the CNN."""
    record = partial(record_model_cell, model, ablated_planes)
    plane_count, planes = model.layers[0].plane_count, []
    for plane in range(plane_count):
        yield plane / plane_count, None
        planes.append(measure_plane_tuning(record, plane))
    yield 1, (tuple(planes), _measure_cnn_tuning())


@cache
def _measure_cnn_tuning() -> tuple[PlaneTuning, ...]:
    cnn = load_cnn()
    record = partial(record_cnn_cell, cnn)
    return tuple(measure_plane_tuning(record, plane) for plane in range(len(cnn.layers[0].bias)))


def _build_tuning_plot(
    networks: Sequence[Sequence[PlaneTuning]] | None, parameter: str, status: str
) -> PlotContent:
    """Plot the mean of the aligned curves, with the median FWHM of the planes in the legend."""
    title, x_label, offsets, tick_step = _TUNING_AXES[parameter]
    curves, counts = [], []
    for name, planes in zip(_NETWORK_NAMES, networks or ((), ()), strict=True):
        tunings = [getattr(plane, parameter) for plane in planes]
        rows = align_curves(tunings, offsets)
        if widths := [tuning.fwhm for tuning in tunings if tuning.fwhm is not None]:
            width = tunings[0].parameter_spec.format_value(float(f"{np.median(widths):.2g}"))
            name += f": median FWHM {width}"
        elif planes and not len(rows):
            name += ": no tuned plane"
        means = rows.mean(axis=0) if len(rows) else np.full(len(offsets), np.nan)
        curves.append(Curve(name, offsets, means))
        counts.append(len(rows))
    limit = int(offsets[-1])
    ticks = tuple((x, str(x).replace("-", "−")) for x in range(-limit, limit + 1, tick_step))
    return PlotContent(
        Chart(title, x_label, "Response / peak", tuple(curves)),
        status or f"pooled layer 1, mean of {counts[0]} and {counts[1]} planes",
        PlotAxis((-1.08 * limit, 1.08 * limit), ticks),
        PlotAxis((0, 1.05), ((0, "0"), (0.5, "0.5"), (1, "1"))),
        styles=(CurveStyle(0), CurveStyle(1, "dashed")),
    )


@dataclass(frozen=True, eq=False)
class DecodingComparison:
    """The decoding accuracy by stage, of the model and of the CNN."""

    accuracies: tuple[Mapping[str, Accuracy], Mapping[str, Accuracy]]
    has_same_classes: bool
    """Whether the model was trained on the CNN's classes."""


def _iter_decoding(
    model: Model, ablated_planes: AblatedPlanes, images_per_class: int
) -> AnalysisSteps:
    """Yield progress, and finally a `DecodingComparison`."""
    stimuli = _create_stimuli(images_per_class)
    accuracies: dict[str, Accuracy] = {}
    extract = partial(extract_stages, model, ablated_planes=ablated_planes)
    for fraction in iter_stage_decoding(extract, stimuli.images, stimuli.labels, accuracies):
        yield 0.9 * fraction, None
    cnn_accuracies = {"pixels": accuracies["pixels"], **_decode_cnn_stages(images_per_class)}
    class_ids = {entry.class_id for entry in model.objects.objects} if model.objects else None
    has_same_classes = class_ids is None or class_ids >= set(map(hash_label, BUILTIN_LABELS))
    yield 1, DecodingComparison((accuracies, cnn_accuracies), has_same_classes)


@transient_cache(maxsize=1)
def _create_stimuli(images_per_class: int) -> LabeledImages:
    return create_varied_stimuli(images_per_class=images_per_class)


@cache
def _decode_cnn_stages(images_per_class: int) -> Mapping[str, Accuracy]:
    stimuli, extract = _create_stimuli(images_per_class), partial(extract_cnn_stages, load_cnn())
    accuracies: dict[str, Accuracy] = {}
    list(iter_stage_decoding(extract, stimuli.images, stimuli.labels, accuracies))
    return accuracies


def _build_decoding_plot(comparison: DecodingComparison | None, status: str) -> PlotContent:
    names = ["HNet: only the output had labels", "CNN: all layers had labels"]
    if comparison and not comparison.has_same_classes:
        names[0] = "HNet: not trained on all these classes"
    curves = []
    for name, accuracies, shift in zip(
        names, comparison.accuracies if comparison else ({}, {}), (-0.04, 0.04), strict=True
    ):
        y, low, high = np.reshape(list(accuracies.values()), (-1, 3)).T
        curves.append(Curve(name, np.arange(len(y)) + shift, y, y_low=low, y_high=high))
    left, right, chance = -0.5, len(_STAGE_TICKS) - 0.5, 1 / len(BUILTIN_LABELS)
    return PlotContent(
        Chart("Linear decoding", "Stage (CNN: S is ReLU, C pooling)", "Accuracy", tuple(curves)),
        status or "built-in objects, shifted and dimmed; bars: 95% interval",
        PlotAxis((left, right), tuple(enumerate(_STAGE_TICKS.values()))),
        PERCENT_AXIS,
        guides=[PlotGuide((left, chance), (right, chance), f"chance {chance:.0%}")],
        convert_curve=lambda curve: replace(curve, x=curve.x.round() + 0),
    )


_create_spec = partial(PanelSpec, group=PanelGroup.CNN, widget_type=WidgetType.PLOT)

PANEL_SPECS = (
    *(
        _create_spec(
            id=f"cnn_{parameter}",
            title=f"HNet and CNN: {parameter} tuning",
            controls=exclude_input(get_stage_controls(0)),
            renderer=partial(render_tuning, parameter=parameter),
            analysis=analyze_tuning,
        )
        for parameter in _TUNING_AXES
    ),
    _create_spec(
        id="cnn_decoding",
        title="HNet and CNN: linear decoding",
        controls=FEATURE_CONTROLS,
        renderer=render_decoding,
        requires=Requirement.NONE,
        analysis=analyze_decoding,
        record_provenance=record_comparison,
    ),
)
