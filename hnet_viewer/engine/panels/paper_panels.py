"""Panels of the papers' figures: charts of a named experiment, and rows of context fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.backgrounds import crop_square, sample_photograph
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.samples import PATTERN_SIZE, PATTERNS
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.field import FieldQuantity, render_field
from hnet_viewer.display.profiles import render_profile_details
from hnet_viewer.display.tiles import RenderedImage, TileLayout, Viewport
from hnet_viewer.engine.experiment_runner import get_displayed_report
from hnet_viewer.engine.panels.content import (
    PERCENT_AXIS,
    CurveStyle,
    PlotContent,
    PlotGuide,
    get_number_labels,
    get_source_labels,
)
from hnet_viewer.engine.panels.fields import QUANTITY_TITLES
from hnet_viewer.engine.panels.results import build_chart_content
from hnet_viewer.engine.panels.spec import PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.field_runner import create_field, remove_rounding_noise
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import ContextConfig, Workspace
from hnet_viewer.experiments.report import Report

ITERATION_COUNT = 200
"""The iterations that the second paper runs on each input."""
CHART_COUNTS = frozendict({"classification": 1, "rejection": 1, "detection": 3})
"""The number of each experiment's charts, from its first, that the first paper has too."""
_REPORTED_LEVELS = frozendict({("detection", 0): 0.76})
"""The first paper's result by (experiment, chart index): sensitivity = PPV for one view."""
_COMPARED_ROC_NAMES = ("paper, 1 view", "paper, 18 views")
ROW_QUANTITIES: tuple[FieldQuantity, ...] = ("v", "g", "r", "referenced")
_DELAYS_AFTER_CHANGE = (5, 25, 100, 300, 800)  # In iterations.


class LabeledState(NamedTuple):
    """One column of a figure of context fields."""

    label: str
    state: FieldState


def get_experiment_report(workspace: Workspace, name: str) -> Report | None:
    """Return the latest run of the experiment `name` in `workspace`, or else its stored report."""
    return get_displayed_report(ViewState(experiment=name, report=workspace.view_state.report))


def create_pattern_inputs() -> dict[str, Array]:
    """Return the technical and natural patterns of the second paper's Fig. 4, by label."""
    names = "Corner", "Corner, moved", "Corner, scaled", "Corner, turned"
    center, black = PATTERN_SIZE / 2, np.zeros((PATTERN_SIZE, PATTERN_SIZE), np.float32)
    duck = ObjectInstance(load_builtin_class("duck"), 70, center, center, 0.75 * PATTERN_SIZE)
    photograph = sample_photograph("coffee")
    return {name: PATTERNS[name]().image for name in names} | {
        "Duck": Scene(black, (duck,)).image,
        "Photograph": resize_image(crop_square(photograph, min(photograph.shape)), *black.shape),
    }


def create_changing_inputs() -> tuple[Array, Array]:
    """Return the input of the second paper's Fig. 5 before and after its change."""
    scene = PATTERNS["Two shapes"]()
    before, after = (replace(scene, items=(shape,)).image for shape in scene.items)
    return before, after


@lru_cache(maxsize=1)
def compile_patterns(config: ContextConfig) -> tuple[LabeledState, ...]:
    """Return the field of each of `create_pattern_inputs` after `ITERATION_COUNT` iterations."""
    columns = []
    for label, image in create_pattern_inputs().items():
        field = create_field(config, remove_rounding_noise(image), None)
        field.step(ITERATION_COUNT)
        columns.append(LabeledState(label, field.state()))
    return tuple(columns)


@lru_cache(maxsize=1)
def compile_input_change(config: ContextConfig) -> tuple[LabeledState, ...]:
    """Return the field at t = `ITERATION_COUNT`, when its input changes, and at later times."""
    before, after = map(remove_rounding_noise, create_changing_inputs())
    field = create_field(config, before, None)
    field.step(ITERATION_COUNT)
    states = [field.state()]
    field.set_input(after)
    for delay in _DELAYS_AFTER_CHANGE:
        field.step(ITERATION_COUNT + delay - field.iteration)
        states.append(field.state())
    return tuple(LabeledState(f"t = {state.iteration}", state) for state in states)


def render_experiment_chart(
    output: PipelineOutput, viewport: Viewport, name: str, index: int
) -> RenderTask | None:
    """Plot the chart at `index` of the experiment `name`, whichever one is selected."""
    report = get_experiment_report(output.workspace, name)
    if not (report and index < len(report.charts)):
        return None
    return create_render_task(_build_paper_chart, report, index)


def render_view_rocs(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot two ROC curves of the rejection experiment, with markers at the θ₃ slider's value."""
    if not (report := get_displayed_report(ViewState(experiment="rejection"))):
        return None
    return create_render_task(_build_view_rocs, report, output.workspace.get_value("theta3"))


def render_profile_planes(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render each layer 2 profile as orientation glyphs, and as one weight plane per input."""
    layer1, layer2, _ = output.workspace.model.layers
    return create_render_task(render_profile_details, layer2.profiles, layer1.angles, viewport)


def render_field_row(
    output: PipelineOutput,
    viewport: Viewport,
    compile_fields: Callable[[ContextConfig], Sequence[LabeledState]],
    quantity: FieldQuantity,
) -> RenderTask:
    """Render `quantity` of each field from `compile_fields`. `source` has the labels."""
    config = output.workspace.context
    return RenderTask(
        config, lambda: draw_field_gallery(compile_fields(config), quantity, viewport)
    )


def draw_field_gallery(
    fields: Sequence[LabeledState], quantity: FieldQuantity, viewport: Viewport
) -> RenderedImage:
    """Render `quantity` of each of the square `fields` as a tile. `source` has the labels."""
    tiles = TileLayout.fit_to_viewport(len(fields), 1, viewport)
    tile_viewport = Viewport(tiles.width, tiles.height, 0.6 * viewport.line_width)
    pixels = np.zeros(tiles.shape, np.uint32)
    for index in tiles.visible_indices:
        image = render_field(fields[index].state, quantity, tile_viewport)
        tiles.get_tile_view(pixels, index)[:] = image.pixels
    labels = [field.label for field in fields]
    return RenderedImage(pixels, tiles, image.extent, legend=image.legend, source=labels)


def _build_paper_chart(report: Report, index: int) -> PlotContent:
    """Return the chart at `index` of `report` from 0 to 1, with any level that the paper gives."""
    content = build_chart_content(report, index, None)
    guides = []
    if (level := _REPORTED_LEVELS.get((report.name, index))) and content.x_axis.limits:
        left, right = content.x_axis.limits
        label_point = (0.2 * left + 0.8 * right, level)
        guides = [
            PlotGuide((left, level), (right, level)),
            PlotGuide(label_point, label_point, f"reported: {level:.0%}"),
        ]
    return replace(content, y_axis=PERCENT_AXIS, guides=guides)


def _build_view_rocs(report: Report, theta3: float) -> PlotContent:
    """Return the `_COMPARED_ROC_NAMES` curves of `report` at `theta3`, and the chance diagonal."""
    chart = report.charts[0]
    curves = tuple(
        replace(curve, theta3=None) for curve in chart.curves if curve.name in _COMPARED_ROC_NAMES
    )
    content = build_chart_content(
        replace(report, charts=(replace(chart, curves=curves),)), 0, theta3
    )
    return replace(
        content,
        note=f"◇ θ₃ = {theta3:g}",
        x_axis=PERCENT_AXIS,
        y_axis=PERCENT_AXIS,
        styles=(CurveStyle(0), CurveStyle(1)),
        guides=(PlotGuide((0, 0), (1, 1), "chance"),),
    )


def _format_profile_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    orientations = ", ".join(output.workspace.model.get_plane_names(0))
    return PanelText(footnote=f"All weights as lines, then the weights at {orientations}")


_create_spec = partial(
    PanelSpec, group=None, widget_type=WidgetType.GALLERY, requires=Requirement.NONE
)

PANEL_SPECS = (
    *(
        _create_spec(
            id=f"{name}_chart:{index}",
            title=f"{name.capitalize()}, chart {index + 1}",
            controls=("experiment",),
            renderer=partial(render_experiment_chart, name=name, index=index),
            widget_type=WidgetType.PLOT,
        )
        for name, chart_count in (*CHART_COUNTS.items(), ("recognition", 3))
        for index in range(chart_count)
    ),
    _create_spec(
        id="view_rocs",
        title="ROC curves for 1 and 18 views",
        controls=("theta3",),
        renderer=render_view_rocs,
        widget_type=WidgetType.PLOT,
    ),
    _create_spec(
        id="profile_planes",
        title="F² profiles (kernels)",
        controls=("model",),
        renderer=render_profile_planes,
        requires=Requirement.WORKSPACE,
        format_text=_format_profile_text,
        get_labels=get_number_labels,
    ),
    *(
        _create_spec(
            id=f"{name}:{quantity}",
            title=QUANTITY_TITLES[quantity],
            controls=("context", "lam"),
            renderer=partial(render_field_row, compile_fields=compile_fields, quantity=quantity),
            get_labels=get_source_labels,
        )
        for name, compile_fields in (
            ("pattern_row", compile_patterns),
            ("iteration_row", compile_input_change),
        )
        for quantity in ROW_QUANTITIES
    ),
)
