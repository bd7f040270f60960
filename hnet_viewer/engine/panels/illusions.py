"""Panels that show what both models compute on an illusory edge, against its control."""

from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.illusions import ILLUSION_SIZE, ILLUSIONS, TEST_EDGE
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.scene.manipulations import get_box_view
from hnet_viewer.display.colormaps import GRAY, view_as_bgra
from hnet_viewer.display.tiles import NO_ZOOM, RenderedImage, Viewport
from hnet_viewer.engine.panels.content import TableContent, get_source_labels
from hnet_viewer.engine.panels.controls import FEATURE_CONTROLS
from hnet_viewer.engine.panels.manipulations import (
    FEATURE_COLORMAPS,
    average_planes,
    draw_labeled_planes,
    format_feature_text,
)
from hnet_viewer.engine.panels.paper_panels import ITERATION_COUNT, LabeledState, draw_field_gallery
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.manipulation_settings import FeatureStage
from hnet_viewer.experiments.manipulations import run_stimuli
from hnet_viewer.network.forward import LayerConfig
from hnet_viewer.network.layers import FeatureLayer

_TITLES = tuple(ILLUSIONS)
_MARKER_STROKES = (((0, 0, 0, 255), 2), ((0, 160, 255, 255), 1))  # BGRA color and line width.
_MARKER_MARGIN = 4
_VERTICAL_ANGLE = 90
_KANIZSA_TITLE = "Kanizsa square"
_MAX_EDGE_DISTANCE = 2
"""The mean length of r, in pixels, below which `TEST_EDGE` contains an edge."""


class IllusionResponse(NamedTuple):
    """The network's response to each of `ILLUSIONS`."""

    features: dict[FeatureStage, Array]
    edge_activities: Array
    """(figures, 3): on `TEST_EDGE`, the mean of the vertical S¹ and C¹, and of all C² planes."""


@cache
def _render_figures() -> Array:
    return np.stack([build_scene().image for build_scene in ILLUSIONS.values()])


def average_on_edge(plane: Array) -> float:
    """Return the mean on `TEST_EDGE` of `plane`, which covers a figure at any resolution."""
    plane = resize_image(plane.astype(np.float32), ILLUSION_SIZE, ILLUSION_SIZE)
    return float(get_box_view(plane, TEST_EDGE).mean())


def analyze_network(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that computes the `IllusionResponse`."""
    return create_analysis_task(_iterate_response, network_output.level.network[:-1])


def analyze_fields(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that compiles the context field of each figure."""
    context = network_output.workspace.context
    options = context.lam, context.grid, context.rule, context.orders, context.contrast
    return create_analysis_task(_iterate_fields, *options)


def _iterate_response(network: tuple[LayerConfig, ...]) -> AnalysisSteps:
    levels, input_layer = run_stimuli(_render_figures(), network), network[0].layer
    assert isinstance(input_layer, FeatureLayer)
    distances = abs(np.array(input_layer.angles) - _VERTICAL_ANGLE)
    vertical = distances == distances.min() if distances.size else slice(None)
    activities = [
        [
            average_on_edge(planes.mean(0))
            for planes in (first.simple[vertical], first.complex[vertical], second.complex)
        ]
        for first, second in (level.layers for level in levels)
    ]
    yield 1, IllusionResponse(average_planes(levels), np.array(activities))


def _iterate_fields(
    lam: float, grid: str, rule: str, orders: int | None, contrast: float
) -> AnalysisSteps:
    states = []
    for image in _render_figures():
        field = ContextField(image, None, lam, grid, rule, orders, contrast)
        field.step(ITERATION_COUNT)
        states.append(field.state())
        yield len(states) / len(ILLUSIONS), None
    yield 1, tuple(states)


def _mark_test_edge(image: RenderedImage, viewport: Viewport) -> RenderedImage:
    """Outline `TEST_EDGE` in each tile of `image`, in place."""
    corners = np.reshape(TEST_EDGE, (2, 2)) + _MARKER_MARGIN * np.array([[-1], [1]])
    offsets = np.rint(corners * image.tiles.width / ILLUSION_SIZE).astype(int)
    for index in image.tiles.visible_indices:
        start, end = (offsets + image.tiles.get_tile_origin(index)).tolist()
        for color, width in _MARKER_STROKES:
            thickness = max(round(width * viewport.line_width), 1)
            cv2.rectangle(view_as_bgra(image.pixels), start, end, color, thickness)
    return image


def render_figures(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the figures without a marker, which would weaken the illusion."""
    return create_render_task(
        draw_labeled_planes, _render_figures(), GRAY, _TITLES, viewport, NO_ZOOM
    )


def render_features(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the selected stage's response to each figure."""
    if not (analysis := output.get_analysis(analyze_network)).value:
        return None
    stage = output.workspace.view_state.manipulations.stage
    return create_render_task(_draw_features, analysis.value.features[stage], stage, viewport)


def _draw_features(planes: Array, stage: FeatureStage, viewport: Viewport) -> RenderedImage:
    image = draw_labeled_planes(planes, FEATURE_COLORMAPS[stage], _TITLES, viewport, NO_ZOOM)
    return _mark_test_edge(image, viewport)


def render_fields(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render r for each figure."""
    if not (analysis := output.get_analysis(analyze_fields)).value:
        return None
    return create_render_task(_draw_fields, analysis.value, viewport)


def _draw_fields(states: tuple[FieldState, ...], viewport: Viewport) -> RenderedImage:
    fields = list(map(LabeledState, _TITLES, states, strict=True))
    return _mark_test_edge(draw_field_gallery(fields, "r", viewport), viewport)


def render_edge_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the mean activities on the test edge."""
    if not (analysis := output.get_analysis(analyze_network)).value:
        return create_render_task(TableContent, analysis.format_status())
    rows = tuple(
        (title, *(f"{value:.2f}" for value in values))
        for title, values in zip(_TITLES, analysis.value.edge_activities, strict=True)
    )
    summary = (
        "Mean activity in the box: vertical S¹ and C¹, all C² planes. A high value means an edge."
    )
    return create_render_task(TableContent, summary, ("Figure", "S¹", "C¹", "C²"), rows)


def render_distance_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the mean length of r on the test edge."""
    if not (analysis := output.get_analysis(analyze_fields)).value:
        return create_render_task(TableContent, analysis.format_status())
    return create_render_task(_build_distance_table, analysis.value)


def _build_distance_table(states: tuple[FieldState, ...]) -> TableContent:
    distances = {
        title: average_on_edge(np.linalg.norm(state.r, axis=-1))
        for title, state in zip(_TITLES, states, strict=True)
    }
    is_completed = distances[_KANIZSA_TITLE] < _MAX_EDGE_DISTANCE
    summary = (
        "|r| is the distance to the nearest edge. "
        f"The Kanizsa contour is {'' if is_completed else 'not '}completed. "
        "Grating lines are real edges."
    )
    rows = [
        (title, f"{distance:.1f}", "yes" if distance < _MAX_EDGE_DISTANCE else "no")
        for title, distance in distances.items()
    ]
    return TableContent(summary, ("Figure", "|r| (px)", "Edge in the box"), rows)


_create_spec = partial(PanelSpec, group=PanelGroup.MANIPULATIONS, widget_type=WidgetType.GALLERY)

PANEL_SPECS = (
    _create_spec(
        id="illusion_figures",
        title="Illusory contours and their controls",
        controls=(),
        requires=Requirement.NONE,
        renderer=render_figures,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="illusion_features",
        title="Illusory contours: features",
        controls=("manipulations", *FEATURE_CONTROLS),
        renderer=render_features,
        analysis=analyze_network,
        footnote="All orientations. The table's S¹ and C¹ are only the vertical plane.",
        format_text=format_feature_text,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="illusion_fields",
        title="Illusory contours: context field r",
        controls=("lam",),
        renderer=render_fields,
        analysis=analyze_fields,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="illusion_activity",
        title="Network on the illusory edge",
        controls=FEATURE_CONTROLS,
        renderer=render_edge_table,
        widget_type=WidgetType.TABLE,
        analysis=analyze_network,
    ),
    _create_spec(
        id="illusion_distances",
        title="Context on the illusory edge",
        controls=("lam",),
        renderer=render_distance_table,
        widget_type=WidgetType.TABLE,
        analysis=analyze_fields,
    ),
)
