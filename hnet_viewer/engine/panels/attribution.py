"""Panels of the Trace back page: the attribution of a detection to cells and edges."""

from dataclasses import replace
from functools import partial

import cv2

from hnet_viewer.caches import transient_cache
from hnet_viewer.display.colormaps import GRAY, view_as_bgra
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.relevance import render_relevance_planes, render_relevant_edges
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.controls import (
    NETWORK_CONTROLS,
)
from hnet_viewer.engine.panels.ids import format_stage_id
from hnet_viewer.engine.panels.planes import format_stage_title
from hnet_viewer.engine.panels.probe import find_focused_peak
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.state.selection import PlaneCell
from hnet_viewer.network.explain import Cell
from hnet_viewer.network.layers import STAGES, LayerStage, crop_with_padding
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.network.relevance import RelevanceMaps, propagate_relevance

type _TraceArguments = tuple[PyramidLevel, int, tuple[float, float], PlaneCell | None]


def render_relevance(
    output: PipelineOutput, viewport: Viewport, layer: int, stage: LayerStage
) -> RenderTask | None:
    """Render the relevance of the cells of `stage` in `layer` for the focused peak.

    The image's `source` is the (row, column) at which the cropped planes start.
    """
    if not (arguments := _get_trace_arguments(output)):
        return None
    trace, key = _trace_peak(*arguments), (layer, stage)

    def draw_relevance() -> RenderedImage:
        image = render_relevance_planes(trace.planes[key], trace.relevance[key], viewport)
        return replace(image, source=trace.origins[key])

    return RenderTask(arguments, draw_relevance)


def render_edge_attribution(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the relevance of layer 1's edges, alpha-blended over the focused peak's crop."""
    if not (arguments := _get_trace_arguments(output)):
        return None
    (level, class_index, *_), model = arguments, output.workspace.model
    trace = _trace_peak(*arguments)

    def draw_overlay() -> RenderedImage:
        relevance, origin = trace.relevance[0, "simple"], trace.origins[0, "simple"]
        crop = crop_with_padding(level.image[None], *origin, relevance.shape[1:], "edge")
        image = render_mosaic(0.7 * crop, GRAY, viewport)
        height, width = image.pixels.shape
        edges = render_relevant_edges(relevance, model.layers[0].angles, width / relevance.shape[2])
        overlay = cv2.resize(view_as_bgra(edges), (width, height), interpolation=cv2.INTER_NEAREST)
        transparency = cv2.cvtColor(255 - cv2.extractChannel(overlay, 3), cv2.COLOR_GRAY2BGRA)
        background = view_as_bgra(image.pixels)
        cv2.add(overlay, cv2.multiply(background, transparency, scale=1 / 255), background)
        return replace(image, legend=None, note=model.labels[class_index])

    return RenderTask((arguments, model.labels), draw_overlay)


def _get_trace_arguments(output: PipelineOutput) -> _TraceArguments | None:
    """Return the arguments of `_trace_peak` for the focused peak, or None if there is none."""
    if not (peak := find_focused_peak(output.network_output)):
        return None
    level = output.network_output.result.get_level(peak.level, peak.x, peak.y)
    class_index = output.workspace.model.labels.index(peak.label)
    return level, class_index, (peak.x, peak.y), output.workspace.view_state.probe.traced_cell


@transient_cache(maxsize=1)
def _trace_peak(
    level: PyramidLevel, class_index: int, point: tuple[float, float], traced: PlaneCell | None
) -> RelevanceMaps:
    """Propagate the relevance of the output cell nearest to `point`, through `traced` if given.

    Call it outside the render tasks: they run in parallel, and would each miss the cache.
    """
    unit = Cell(len(level.layers) - 1, "response", class_index, *level.find_nearest_cell(*point))
    if not traced:
        return propagate_relevance(level, unit)
    plane = traced.plane
    via_cell = Cell(plane.layer, plane.stage, plane.index, traced.row, traced.column)
    return propagate_relevance(level, unit, via_cell)


def _create_relevance_spec(layer: int, stage: LayerStage) -> PanelSpec:
    title = format_stage_title(layer, stage)
    return PanelSpec(
        id=f"trace_{format_stage_id(layer, stage)}",
        title=f"Attribution: {title}",
        group=PanelGroup.ATTRIBUTION,
        controls=NETWORK_CONTROLS,
        renderer=partial(render_relevance, layer=layer, stage=stage),
        widget_type=WidgetType.TRACE,
        widget_options={"layer": layer, "stage": stage},
        placeholder="Nothing is detected.",
        format_text=lambda output, image: PanelText(title),
        min_tile_width=12,
    )


PANEL_SPECS = (
    *(_create_relevance_spec(layer, stage) for layer in (0, 1) for stage in STAGES[1:]),
    PanelSpec(
        id="trace_edges",
        title="Attribution to edges",
        group=PanelGroup.ATTRIBUTION,
        controls=NETWORK_CONTROLS,
        renderer=render_edge_attribution,
        widget_type=WidgetType.GALLERY,
        requires=Requirement.WORKSPACE | Requirement.EXPLANATION,
    ),
)
