"""Panels that show convolution, competition, pooling and detection step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.controls import (
    NETWORK_CONTROLS,
)
from hnet_viewer.engine.panels.explanations.explanation import BarChartData, Explanation
from hnet_viewer.engine.panels.explanations.network_cells import (
    add_top_patches,
    explain_network_cell,
)
from hnet_viewer.engine.panels.planes import format_stage_title, render_plane_stack
from hnet_viewer.engine.panels.probe import STEP_PAGES, compute_probe_zoom, find_probed_cell
from hnet_viewer.engine.panels.spec import (
    PanelGroup,
    PanelSpec,
    PanelText,
    WidgetType,
)
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.pipeline.patch_analyses import analyze_trained_patches, get_ranked_patches
from hnet_viewer.network.candidates import REJECTION_REASONS, find_candidates
from hnet_viewer.network.detection import Peaks
from hnet_viewer.network.layers import LayerStage

_MAX_CANDIDATES = 40
INPUT_STAGES: frozendict[LayerStage, LayerStage] = frozendict(
    {"response": "input", "simple": "response", "complex": "simple"}
)
"""The stage that each stage is computed from."""

_find_candidates_cached = transient_cache(maxsize=1)(find_candidates)


def render_probed_planes(
    output: PipelineOutput, viewport: Viewport, stage: LayerStage, show_input: bool
) -> RenderTask | None:
    """Render the probed plane of `stage`, or with `show_input` the planes it is computed from."""
    network_output = output.network_output
    plane = find_probed_cell(network_output, stage).plane
    plane_index = None if show_input and stage != "complex" else plane.index
    displayed_stage = INPUT_STAGES[stage] if show_input else stage
    return render_plane_stack(
        network_output,
        viewport,
        compute_probe_zoom(network_output),
        plane.layer,
        displayed_stage,
        plane_index,
    )


def render_calculation(output: PipelineOutput, viewport: Viewport, stage: LayerStage) -> RenderTask:
    """Return a task that explains the probed cell of `stage`."""
    cell = find_probed_cell(output.network_output, stage)
    patches = get_ranked_patches(output, analyze_trained_patches)
    return RenderTask(
        (output.network_output.level, output.network_output.result, cell, patches),
        lambda: add_top_patches(explain_network_cell(output.network_output, cell), patches),
    )


def get_candidates(output: PipelineOutput) -> tuple[Peaks, Array]:
    """Return the highest peaks, and the number of filtering rules that each one passes."""
    return _find_candidates_cached(
        output.network_output.result, output.network_output.level, _MAX_CANDIDATES
    )


def render_max_scores(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the maximum of C³ over the classes. The image's `source` holds the candidates."""
    model, level = output.workspace.model, output.network_output.level
    zoom = output.workspace.view_state.zoom
    colormap = get_stage_colormap(model, len(model.layers) - 1, "complex")

    def draw_scores() -> RenderedImage:
        rendered = render_mosaic(
            level.layers[-1].complex.max(axis=0), colormap, viewport, zoom, max_pool=True
        )
        return replace(rendered, source=get_candidates(output))

    return RenderTask((output.network_output.result, level, zoom), draw_scores)


def render_nms_result(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the input for the non-maximum suppression overlay. `source` holds the candidates."""
    image, zoom = output.workspace.input_scene.image, output.workspace.view_state.zoom
    return RenderTask(
        (output.network_output.result, output.network_output.level, zoom),
        lambda: replace(render_mosaic(image, GRAY, viewport, zoom), source=get_candidates(output)),
    )


def render_rule_summary(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that explains how many candidates each filtering rule removes."""
    applied_count = min(
        max(output.workspace.view_state.probe.applied_rule_count, 0),
        len(REJECTION_REASONS),
    )

    def explain_rules() -> Explanation:
        _, passed_counts = get_candidates(output)
        remaining = [
            int((passed_counts >= count).sum()) for count in range(len(REJECTION_REASONS) + 1)
        ]
        sentences = [
            f"The {remaining[0]} highest peaks of the classes' C³ planes are the candidates."
        ]
        sentences += [
            f"\n{n + 1}. Rejected if {rule}"
            + (f": {remaining[n] - remaining[n + 1]} rejected." if n < applied_count else ".")
            for n, rule in enumerate(REJECTION_REASONS)
        ]
        labels = ("initial", *(f"after {n + 1}" for n in range(applied_count)))
        chart = BarChartData(
            "Remaining candidates",
            labels,
            tuple(remaining[: applied_count + 1]),
            applied_count,
            axis_max=max(remaining[0], 1),
            decimals=0,
        )
        return Explanation(
            f"Rule {applied_count}" if applied_count else "Candidates",
            tuple(sentences),
            bar_chart=chart,
        )

    return RenderTask(
        (output.network_output.result, output.network_output.level, applied_count), explain_rules
    )


def _format_probe_text(
    output: PipelineOutput, image: RenderedImage, stage: LayerStage, show_input: bool
) -> PanelText:
    layer = find_probed_cell(output.network_output, stage).plane.layer
    if not show_input:
        return PanelText(f"Output: {format_stage_title(layer, stage)}")
    if (layer, stage) == (0, "response"):
        is_normalized = output.workspace.model.parameters.surround > 0
        return PanelText("Input: normalized image" if is_normalized else "Input: image")
    return PanelText(f"Input: {format_stage_title(layer, INPUT_STAGES[stage])}")


def _get_probe_labels(
    output: PipelineOutput, image: RenderedImage, stage: LayerStage, show_input: bool
) -> Sequence[str]:
    plane, model = find_probed_cell(output.network_output, stage).plane, output.workspace.model
    if show_input and stage == "response":
        return model.get_plane_names(plane.layer - 1) if plane.layer else ()
    names = model.get_plane_names(plane.layer)
    return names if show_input and stage == "simple" else [f"plane {names[plane.index]}"]


def _iter_operation_specs(stage: LayerStage, title: str) -> Iterator[PanelSpec]:
    """Yield the input, output and calculation panels of the operation that produces `stage`."""
    create_spec = partial(
        PanelSpec, group=PanelGroup.STEPS, controls=("probe",), probed_stage=stage
    )
    for role, show_input in (("input", True), ("output", False)):
        yield create_spec(
            id=f"{STEP_PAGES[stage]}_{role}",
            title=f"{title}: {role}",
            renderer=partial(render_probed_planes, stage=stage, show_input=show_input),
            widget_type=WidgetType.PROBE,
            widget_options={"stage": stage, "show_input": show_input},
            hint="Drag the yellow box" if show_input else "",
            format_text=partial(_format_probe_text, stage=stage, show_input=show_input),
            get_labels=partial(_get_probe_labels, stage=stage, show_input=show_input),
            min_tile_width=16,
            zoom_field="probe_zoom",
        )
    yield create_spec(
        id=f"{STEP_PAGES[stage]}_calculation",
        title=f"{title}: calculation",
        renderer=partial(render_calculation, stage=stage),
        analysis=analyze_trained_patches,
        widget_type=WidgetType.CALCULATION,
    )


_create_detection_spec = partial(
    PanelSpec, group=PanelGroup.ATTRIBUTION, controls=("probe", *NETWORK_CONTROLS)
)

PANEL_SPECS = (
    *_iter_operation_specs("response", "Convolution"),
    *_iter_operation_specs("simple", "Competition"),
    *_iter_operation_specs("complex", "Pooling"),
    _create_detection_spec(
        id="peaks",
        title="C³, maximum over the classes",
        renderer=render_max_scores,
        widget_type=WidgetType.PEAKS,
        widget_options={"show_boxes": False},
        zoom_field="zoom",
    ),
    _create_detection_spec(
        id="rules_calculation",
        title="Detection rules",
        renderer=render_rule_summary,
        widget_type=WidgetType.CALCULATION,
    ),
    _create_detection_spec(
        id="nms_result",
        title="Non-maximum suppression",
        renderer=render_nms_result,
        widget_type=WidgetType.PEAKS,
        widget_options={"show_boxes": True},
        zoom_field="zoom",
    ),
)
