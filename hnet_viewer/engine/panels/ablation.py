"""The ablation page: accuracy against the number of ablated planes, and the planes to ablate."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from hnet_viewer.arrays import HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import MID_GRAY
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.text import escape_controls
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import (
    PERCENT_AXIS,
    PlotAxis,
    PlotContent,
    TableContent,
    create_chance_guides,
    create_status_plot,
    get_source_labels,
)
from hnet_viewer.engine.panels.controls import FEATURE_CONTROLS, exclude_input, get_stage_controls
from hnet_viewer.engine.panels.planes import get_representative_view
from hnet_viewer.engine.panels.profiles import paste_on_uniform
from hnet_viewer.engine.panels.spec import (
    PanelController,
    PanelGroup,
    PanelSpec,
    Requirement,
    WidgetType,
)
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments import ablation
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, format_ablated_planes
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.forward import AblatedPlanes, compute_features, configure_layers
from hnet_viewer.network.model import Model

_LAYERS = (1, 2)
_ABLATED_COLOR = 0xFF464A54
_CURVE_NAMES = ("the true class wins", "it wins and its score is above θ₃")


@dataclass(frozen=True, eq=False)
class _AblationResult:
    model: Model
    patches: ablation.LabeledPatches
    curve: ablation.AblationCurve


def _analyze_layer(network_output: NetworkOutput, results: JobResults, layer: int) -> AnalysisTask:
    return create_analysis_task(_iter_results, network_output.workspace.model, layer)


ANALYSES = frozendict({layer: partial(_analyze_layer, layer=layer) for layer in _LAYERS})


@transient_cache(maxsize=1)
def _create_patches(model: HashableRef[Model]) -> ablation.LabeledPatches:
    return ablation.create_patches(model.value)


def _get_patches(model: Model) -> ablation.LabeledPatches:
    """Return the images that the page's analyses share. No parameter changes them."""
    return _create_patches(HashableRef(model, (model.fingerprint, model.objects)))


def _iter_results(model: Model, layer: int) -> AnalysisSteps:
    """Yield the curve after each random order, with its model and images."""
    patches = _get_patches(model)
    for fraction, curve in ablation.iter_ablation_curves(
        model, patches, layer, ablation.ORDER_COUNT
    ):
        yield fraction, curve and _AblationResult(model, patches, curve)


def analyze_selection(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that measures the accuracy with the ablated planes of all layers."""
    workspace = network_output.workspace
    return create_analysis_task(_iter_selection_table, workspace.model, workspace.ablated_planes)


def _iter_selection_table(model: Model, planes: AblatedPlanes) -> AnalysisSteps:
    patches, rows = _get_patches(model), list[tuple[str, ...]]()
    for selection in dict.fromkeys((frozenset[tuple[int, int]](), planes)):
        yield len(rows) / 2, None
        accuracies = ablation.measure_accuracies(model, patches, selection)
        cells = (f"{value:.0%}" if np.isfinite(value) else "–" for value in accuracies)
        rows.append((format_count(len(selection), "plane"), *cells))
    summary = "Your selection, all layers together." if planes else "Click planes to ablate them."
    yield 1, TableContent(summary, ("Ablated", "True class wins", "And above θ₃"), tuple(rows))


def render_selection_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the accuracy without and with the ablated planes."""
    state = output.get_analysis(analyze_selection)
    if state.value is None:
        return create_render_task(TableContent, state.format_status())
    return create_render_task(TableContent, *state.value)


def record_ablation(workspace: Workspace, results: JobResults) -> Provenance:
    """Return the model and settings that the page's results depend on."""
    model = workspace.model
    return Provenance(
        (ModelRecord.from_model(model, varied=("gamma3", "sigma3")),),
        "the model's classes on clutter",
        model.fingerprint,
        0,
        {"refit": "no", "ablated planes": format_ablated_planes(workspace.ablated_planes)},
    )


def render_ablation_curve(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask:
    """Plot the accuracy against the number of ablated planes of `layer`."""
    state = output.get_analysis(ANALYSES[layer])
    planes = frozenset(pair for pair in output.workspace.ablated_planes if pair[0] == layer - 1)
    return create_render_task(_build_plot, state.value, layer, planes, state.format_status())


def _build_plot(
    result: _AblationResult | None, layer: int, planes: AblatedPlanes, status: str
) -> PlotContent:
    """Return the mean and range over the orders, with diamonds for the manual `planes`."""
    chart = Chart(f"Layer {layer} ablation, without refit", "Ablated planes", "Accuracy", ())
    if result is None:
        return create_status_plot(chart, status)
    model, patches, curve = result.model, result.patches, result.curve
    curves = tuple(
        Curve(name, curve.counts, rows.mean(0), y_low=rows.min(0), y_high=rows.max(0))
        for name, rows in zip(
            _CURVE_NAMES, (curve.accuracies, curve.accepted_accuracies), strict=True
        )
        if np.isfinite(rows).all()
    )
    manual = _measure_manual_ablation(result, planes) if planes else ()
    last, chance = float(curve.counts[-1]), 1 / len(model.labels)
    views = ", with training views" * patches.has_training_views
    return PlotContent(
        replace(chart, curves=curves),
        status or f"{len(patches.images)} images{views}; bars: range of {len(curve.orders)} orders",
        PlotAxis((-0.02 * last, 1.02 * last), tuple((n, str(n)) for n in curve.counts.tolist())),
        PERCENT_AXIS,
        diamonds=[(len(planes), value) for value in manual if np.isfinite(value)],
        guides=create_chance_guides(0, last, chance) if chance < 1 else (),
    )


@lru_cache(maxsize=2)
def _measure_manual_ablation(result: _AblationResult, planes: AblatedPlanes) -> tuple[float, float]:
    return ablation.measure_accuracies(result.model, result.patches, planes)


def render_example_planes(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask:
    """Render the C planes of `layer` for a view of the model's first class."""
    workspace = output.workspace
    return create_render_task(
        _draw_example_planes, workspace.model, workspace.ablated_planes, layer - 1, viewport
    )


def _draw_example_planes(
    model: Model, planes: AblatedPlanes, layer_index: int, viewport: Viewport
) -> RenderedImage:
    example = paste_on_uniform(get_representative_view(model, 0), model.window_shape, MID_GRAY)
    network = configure_layers(model.layers, model.parameters, planes)[: layer_index + 1]
    colormap = get_stage_colormap(model, layer_index, "complex")
    image = render_mosaic(compute_features(example, network), colormap, viewport)
    labels = list(model.get_plane_names(layer_index))
    for index in image.tiles.visible_indices:
        if (layer_index, index) in planes:
            image.tiles.get_tile_view(image.pixels, index)[:] = _ABLATED_COLOR
            labels[index] += " off"
    return replace(image, source=labels, note=escape_controls(f"example: {model.labels[0]}"))


def toggle_plane_ablation(controller: PanelController, plane: PlaneRef) -> None:
    """Ablate `plane`, or restore it if it is already ablated."""
    workspace = controller.workspace
    controller.apply_edit(
        replace(workspace, ablated_planes=workspace.ablated_planes ^ {(plane.layer, plane.index)})
    )


def _toggle_plane(controller: PanelController, index: int, layer: int) -> None:
    toggle_plane_ablation(controller, PlaneRef(layer - 1, "complex", index))


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.DECODING,
    requires=Requirement.NONE,
    reads_activations=False,
    record_provenance=record_ablation,
)

PANEL_SPECS = (
    _create_spec(
        id="ablation_result",
        title="Accuracy with your ablation",
        controls=("ablation", *FEATURE_CONTROLS, "theta3"),
        renderer=render_selection_table,
        widget_type=WidgetType.TABLE,
        analysis=analyze_selection,
    ),
    *(
        _create_spec(
            id=f"ablation_curve{layer}",
            title=f"Ablation curve of layer {layer}",
            controls=(*FEATURE_CONTROLS, "theta3"),
            renderer=partial(render_ablation_curve, layer=layer),
            widget_type=WidgetType.PLOT,
            analysis=ANALYSES[layer],
        )
        for layer in _LAYERS
    ),
    *(
        _create_spec(
            id=f"ablation_planes{layer}",
            title=f"C{'¹²'[layer - 1]} planes to ablate",
            controls=(
                "ablation",
                *exclude_input(get_stage_controls(layer - 1)),
            ),
            renderer=partial(render_example_planes, layer=layer),
            widget_type=WidgetType.GALLERY,
            on_click=partial(_toggle_plane, layer=layer),
            get_labels=get_source_labels,
            hint="Click a plane to ablate or restore it.",
        )
        for layer in _LAYERS
    ),
)
