"""The map of a parameter's effect: where the affected stage differs from its earlier state."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.context.grids import Lattice
from hnet_viewer.context.state import FieldState
from hnet_viewer.display.colormaps import (
    BINARY,
    Colormap,
    RgbColor,
    make_diverging_colormap,
    view_as_bgra,
)
from hnet_viewer.display.mosaic import draw_planes
from hnet_viewer.display.tiles import RenderedImage, TileLayout, Viewport, Zoom
from hnet_viewer.engine.panels.effects import (
    compute_gradient_length,
    create_effect_spec,
    get_affected_stage,
    get_parameter_kind,
)
from hnet_viewer.engine.panels.spec import PanelText, WidgetType
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.effect_runner import EffectOutput
from hnet_viewer.engine.pipeline.focus import Focus
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.pipeline.tracked_objects import list_tracked_objects
from hnet_viewer.engine.state.selection import PlaneCell, format_stage_symbol

LOST_COLOR, GAINED_COLOR, KEPT_COLOR = (60, 165, 255), (255, 170, 20), (125, 125, 125)
_DETAIL_MARGIN = 1.4
"""The side of the detail tile's region, relative to the object's size."""
_MAX_DETAIL_SPAN = 0.6
_CHANGE_FRACTIONS = frozendict({"input": 0.3, "response": 0.15, "simple": 0.25, "complex": 0.5})
"""The change that saturates the colormap, as a fraction of the stage's range."""
_MIN_GRADIENT_LENGTH = 1e-6
_BACKDROP_COLORMAP = Colormap("gray", 0, 5)
_GRADIENT_COLORMAP = make_diverging_colormap(2)

type _TileRasterizer = Callable[[Array, Colormap], Array]
"""Returns the BGRA pixels of a plane in a colormap, at the size and zoom of a tile."""
type Swatches = tuple[tuple[RgbColor, str], ...]
_BINARY_SWATCHES: Swatches = ((LOST_COLOR, "lost"), (GAINED_COLOR, "gained"), (KEPT_COLOR, "kept"))
_SIGNED_SWATCHES: Swatches = ((LOST_COLOR, "lower"), (GAINED_COLOR, "higher"))


class MapAnnotation(NamedTuple):
    """The `RenderedImage.source` of an effect map."""

    labels: tuple[str, ...]
    zooms: tuple[Zoom, ...]
    """The region of each tile. A second tile is a detail of the first."""
    swatches: Swatches


def render_effect_map(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the change of one plane, beside a detail around the tracked object."""
    if not (effect := output.effect_output):
        return None
    view_state = output.workspace.view_state
    if effect.parameter.layer is None:
        arguments = effect.field_state, output.field_output.state, view_state.context_zoom
        return RenderTask(arguments, partial(_draw_field_change, *arguments, viewport))
    before, after = effect.network_output, output.network_output
    key = before.result, before.level, after.level, effect.parameter, effect.before, effect.after
    return RenderTask(
        (*key, view_state.selection, view_state.zoom, output.focus),
        partial(_draw_plane_change, effect, after, output.focus, viewport),
    )


def _draw_plane_change(
    effect: EffectOutput, live: NetworkOutput, focus: Focus | None, viewport: Viewport
) -> RenderedImage:
    workspace, (layer, stage) = live.workspace, get_affected_stage(effect.parameter)
    model, selection = workspace.model, workspace.view_state.selection
    before, after = (output.get_planes(layer, stage) for output in (effect.network_output, live))
    # The strip shows the same object and plane as the Overview.
    target = focus.target if focus else None
    target = target or next(iter(list_tracked_objects(effect.network_output)), None)
    note, colormap = format_stage_symbol(layer, stage), None
    if get_parameter_kind(effect.parameter) == "theta3":
        before, after = before.max(0) > effect.before, after.max(0) > effect.after
        note += " above θ₃, any class"
    else:
        if stage == "input":
            index = 0
        elif isinstance(selection, PlaneCell) and selection.plane.layer == layer:
            index = min(selection.plane.index, len(before) - 1)
        elif focus and focus.target:
            index = focus.plane_rankings[layer][0]
        elif model.layers[layer].graded and target:
            index = model.labels.index(target.label)
        else:
            index = _find_most_active_plane(HashableRef(before))
        before, after = before[index], after[index]
        note += f", plane {model.get_plane_names(layer)[index]}" * (stage != "input")
        if (scale := get_stage_colormap(model, layer, stage)) is not BINARY:
            colormap = make_diverging_colormap(scale.high * _CHANGE_FRACTIONS[stage])
    zooms, labels = [workspace.view_state.zoom], ["image"]
    height, width = live.result.image.shape
    if target and (span := _DETAIL_MARGIN * target.size / min(height, width)) < _MAX_DETAIL_SPAN:
        zooms.append(Zoom.from_center(target.x / width, target.y / height, span))
        labels.append(f"detail: {target.label}")
    layout = tuple(zooms), tuple(labels), viewport
    if colormap:
        image = _draw_signed_change(after - before, colormap, live.level.image, *layout)
    else:
        image = _draw_binary_change(before, after, *layout)
    return replace(image, note=note)


@transient_cache(maxsize=1)
def _find_most_active_plane(planes: HashableRef[Array]) -> int:
    return int(planes.value.sum((1, 2)).argmax())


def _draw_field_change(
    before: FieldState, after: FieldState, zoom: Zoom, viewport: Viewport
) -> RenderedImage:
    old, new = (
        np.log10(np.maximum(compute_gradient_length(state), _MIN_GRADIENT_LENGTH)).take(
            _find_pixel_cells(state.lattice)
        )
        for state in (before, after)
    )
    labels = (f"t = {after.iteration}",)
    backdrop = after.v.take(_find_pixel_cells(after.lattice))
    image = _draw_signed_change(new - old, _GRADIENT_COLORMAP, backdrop, (zoom,), labels, viewport)
    return replace(image, note="log₁₀ |g|")


@transient_cache(maxsize=1)
def _find_pixel_cells(lattice: Lattice) -> Array:
    """Return the flat index of the cell under each input pixel."""
    y, x = np.indices(lattice.image_shape) + 0.5
    return lattice.find_cells(x, y)


def _draw_change(
    shape: tuple[int, int],
    draw_tile: Callable[[_TileRasterizer], Array],
    annotation: MapAnnotation,
    viewport: Viewport,
) -> RenderedImage:
    """Lay out a tile for each zoom of `annotation`, and fill it by `draw_tile`."""
    tiles = TileLayout.fit_to_viewport(len(annotation.zooms), shape[1] / shape[0], viewport)
    single_tile = TileLayout(1, 1, tiles.width, tiles.height, 0, 0, 0, 1)

    def rasterize_plane(zoom: Zoom, plane: Array, colormap: Colormap) -> Array:
        tile = np.zeros(single_tile.shape, np.uint32)
        draw_planes(tile, single_tile, plane, colormap, zoom, False)
        return view_as_bgra(tile)

    pixels = np.zeros(tiles.shape, np.uint32)
    for index in tiles.visible_indices:
        bgra = draw_tile(partial(rasterize_plane, annotation.zooms[index]))
        tiles.get_tile_view(pixels, index)[:] = bgra.view(np.uint32)[..., 0]
    return RenderedImage(pixels, tiles, shape, annotation.zooms[0], source=annotation)


def _draw_binary_change(
    before: Array,
    after: Array,
    zooms: tuple[Zoom, ...],
    labels: tuple[str, ...],
    viewport: Viewport,
) -> RenderedImage:
    """Draw the lost, gained and kept cells. A pixel mixes the colors of the cells under it."""
    old, new = (np.asarray(plane, np.float32) for plane in (before, after))
    masks = old, new, old * new
    lost, gained, kept = np.array([color[::-1] for color, _ in _BINARY_SWATCHES]) / 255
    colors = np.transpose([lost, gained, kept - lost - gained])  # The weight of each mask.

    def draw_tile(rasterize: _TileRasterizer) -> Array:
        coverage = cv2.merge([cv2.extractChannel(rasterize(mask, BINARY), 0) for mask in masks])
        return cv2.cvtColor(cv2.transform(coverage, colors), cv2.COLOR_BGR2BGRA)

    annotation = MapAnnotation(labels, zooms, _BINARY_SWATCHES)
    return _draw_change(before.shape, draw_tile, annotation, viewport)


def _draw_signed_change(
    difference: Array,
    colormap: Colormap,
    backdrop: Array,
    zooms: tuple[Zoom, ...],
    labels: tuple[str, ...],
    viewport: Viewport,
) -> RenderedImage:
    """Draw `difference` over a dim `backdrop` image, which shows where the changes are."""

    def draw_tile(rasterize: _TileRasterizer) -> Array:
        return cv2.add(rasterize(difference, colormap), rasterize(backdrop, _BACKDROP_COLORMAP))

    annotation = MapAnnotation(labels, zooms, _SIGNED_SWATCHES)
    return replace(_draw_change(difference.shape, draw_tile, annotation, viewport), legend=colormap)


def _format_map_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    title = output.effect_output.format_change() if output.effect_output else ""
    return PanelText(title, image.note)


PANEL_SPECS = (
    create_effect_spec(
        id="effect_map",
        title="Slider effect: map",
        renderer=render_effect_map,
        widget_type=WidgetType.EFFECT_MAP,
        format_text=_format_map_text,
        get_labels=lambda output, image: image.source.labels,
    ),
)
