"""Panels of the network's planes (feature maps): live, baseline or their difference."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from hnet_viewer.analysis.top_patches import ModelPatches
from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.object_set import BUILTIN_LABELS, load_builtin_class
from hnet_viewer.display.colormaps import GRAY, Colormap, make_diverging_colormap
from hnet_viewer.display.mosaic import (
    draw_planes,
    render_color_image,
    render_mosaic,
)
from hnet_viewer.display.profiles import (
    GRID_PATCH_COUNT,
    blit_scaled,
    draw_patch_grid,
    render_on_checkerboard,
    render_orientation_glyphs,
)
from hnet_viewer.display.tiles import RenderedImage, TileLayout, Viewport, Zoom
from hnet_viewer.engine.panels.controls import (
    NETWORK_COMPARISON_CONTROLS,
    get_stage_controls,
)
from hnet_viewer.engine.panels.ids import format_layer_id, format_stage_id
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.pipeline.patch_analyses import analyze_trained_patches, get_ranked_patches
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.network.explain import Cell, receptive_field
from hnet_viewer.network.layers import STAGES, FeatureLayer, LayerStage
from hnet_viewer.network.model import Model

ROW_STAGES: tuple[LayerStage | None, ...] = (None, "simple", "complex")
"""The stage of each tile in a row of `render_layer_rows`. None is the profile's tile."""
_MIN_PATCH_GRID_SIDE = 40
LAYER_TITLES = ("1  Edges", "2  Parts", "3  Objects")
_STAGE_DESCRIPTIONS: frozendict[LayerStage, str] = frozendict(
    {
        "input": "normalized",
        "response": "convolved",
        "simple": "after competition",
        "complex": "pooled",
    }
)


def format_stage_title(layer: int, stage: LayerStage) -> str:
    """Return the symbol and description of `stage` in the zero-based `layer`."""
    if stage == "input" and layer:
        return format_stage_title(layer - 1, "complex")
    return f"{format_stage_symbol(layer, stage)} {_STAGE_DESCRIPTIONS[stage]}"


def render_network_input(
    network_output: NetworkOutput, viewport: Viewport, zoom: Zoom, allow_color: bool = True
) -> RenderTask:
    """Render the input at its working size, in color if available, enabled and allowed."""
    scene = network_output.workspace.input_scene
    if (
        allow_color
        and network_output.workspace.view_state.show_color
        and scene.color_image is not None
    ):
        return create_render_task(render_color_image, scene.color_image, viewport, zoom)
    return create_render_task(render_mosaic, scene.image, GRAY, viewport, zoom)


def render_plane_stack(
    network_output: NetworkOutput,
    viewport: Viewport,
    zoom: Zoom,
    layer: int,
    stage: LayerStage,
    plane_index: int | None,
) -> RenderTask | None:
    """Render all planes of `stage` in `layer`, or only `plane_index` if it is not None."""
    model, stack = network_output.workspace.model, network_output.get_planes(layer, stage)
    if (plane_index or 0) >= len(stack):
        return None
    colormap = get_stage_colormap(model, layer, stage)
    preserve_peaks = model.layers[layer].graded and stage != "input"
    return create_render_task(
        _draw_plane_stack,
        stack,
        plane_index,
        colormap,
        viewport,
        zoom,
        preserve_peaks,
        stage == "simple",
    )


def render_planes(
    output: PipelineOutput,
    viewport: Viewport,
    layer: int,
    stage: LayerStage,
    use_baseline: bool = False,
) -> RenderTask | None:
    """Render all live or baseline planes of `stage` in `layer` at the shared zoom."""
    network_output = output.baseline_output if use_baseline else output.network_output
    if not network_output:
        return None
    zoom = output.workspace.view_state.zoom
    return render_plane_stack(network_output, viewport, zoom, layer, stage, None)


def render_layer_rows(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask:
    """Render each profile of `layer` beside its S and C planes."""
    return render_plane_rows(output, viewport, layer, None)


def get_row_aspect(network_output: NetworkOutput, layer: int) -> float:
    """Return the width-to-height ratio of the tiles in the rows of `layer`."""
    _, height, width = network_output.get_planes(layer, "simple").shape
    return float(min(max(width / height, 0.5), 1.99))


def render_plane_rows(
    output: PipelineOutput, viewport: Viewport, layer: int, plane_indices: tuple[int, ...] | None
) -> RenderTask:
    """Render the profile, S plane and C plane of each of `plane_indices`, or of all planes.

    The image's `source` is the plane index of each row.
    """
    model, planes = output.workspace.model, output.network_output.level.layers[layer]
    zoom, graded = output.workspace.view_state.zoom, model.layers[layer].graded
    patches = get_ranked_patches(output, analyze_trained_patches) if layer else None
    tile_key = model.layers[layer], model.layers[0].angles, model.labels, model.objects, patches
    indices = plane_indices or tuple(range(len(planes.simple)))

    def draw_rows() -> RenderedImage:
        tiles = TileLayout.fit_to_viewport(
            len(ROW_STAGES) * len(indices),
            get_row_aspect(output.network_output, layer),
            viewport,
            column_count=len(ROW_STAGES) if plane_indices else 0,
            group_size=len(ROW_STAGES),
        )
        pixels = _draw_profile_tiles(
            HashableRef(model, tile_key), patches, layer, tiles, indices
        ).copy()
        for column, stage in enumerate(ROW_STAGES):
            if stage:
                stack, colormap = getattr(planes, stage), get_stage_colormap(model, layer, stage)
                draw_planes(pixels, tiles, stack, colormap, zoom, graded, column, plane_indices)
        _, height, width = planes.simple.shape
        return RenderedImage(pixels, tiles, (height, width), zoom, source=indices)

    return RenderTask((planes, zoom, tile_key, indices), draw_rows)


def format_layer_summary(network_output: NetworkOutput, layer: int, abbreviate: bool) -> str:
    """Return the size of the S and C planes of `layer`, and a central C cell's receptive field."""
    simple, pooled = (network_output.get_planes(layer, stage).shape for stage in STAGES[1:])
    cell = Cell(layer, "complex", 0, pooled[1] // 2, pooled[2] // 2)
    box = receptive_field(network_output.level, cell).pixels
    side = max(box.x1 - box.x0, box.y1 - box.y0)
    name = "RF" if abbreviate else "receptive field"
    return f"{simple[2]}×{simple[1]} → {pooled[2]}×{pooled[1]}, {name} {side:.0f} px"


def render_plane_difference(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the live planes minus the baseline's, for the compared stage."""
    if output.baseline_output is None:
        return None
    view_state = output.workspace.view_state
    a, b = (
        network_output.get_planes(*view_state.compared_stage)
        for network_output in (output.baseline_output, output.network_output)
    )
    limit = get_stage_colormap(output.workspace.model, *view_state.compared_stage).high / 2
    return create_render_task(_draw_difference, a, b, limit, viewport, view_state.zoom)


@transient_cache(maxsize=6)
def _draw_profile_tiles(
    keyed_model: HashableRef[Model],
    patches: ModelPatches | None,
    layer_index: int,
    tiles: TileLayout,
    plane_indices: tuple[int, ...],
) -> Array:
    """Draw each visible plane's top-activating `patches` in the first tile of its group.

    Without `patches`, or if they would be too small, draw its profile or a view of its class.
    """
    model, pixels = keyed_model.value, np.zeros(tiles.shape, np.uint32)
    layer, side = model.layers[layer_index], min(tiles.width, tiles.height)
    left, top = (tiles.width - side) // 2, (tiles.height - side) // 2
    for index in tiles.visible_indices[:: tiles.group_size]:
        plane = plane_indices[index // tiles.group_size]
        if patches and side >= _MIN_PATCH_GRID_SIDE:
            tile_pixels = np.zeros((side, side), np.uint32)
            render_glyphs = partial(
                render_orientation_glyphs, layer.profiles[plane], model.layers[0].angles
            )
            images = patches.extract_plane_images(layer_index, plane, GRID_PATCH_COUNT)
            draw_patch_grid(tile_pixels, images, None if layer.graded else render_glyphs)
        elif not isinstance(layer, FeatureLayer):
            tile_pixels = render_on_checkerboard(get_representative_view(model, plane), side)
        elif layer.angles:
            tile_pixels = make_diverging_colormap(float(abs(layer.profiles).max())).to_pixels(
                layer.profiles[plane, 0]
            )
        else:
            tile_pixels = render_orientation_glyphs(
                layer.profiles[plane], model.layers[0].angles, (side, side)
            )
        blit_scaled(
            tiles.get_tile_view(pixels, index)[top : top + side, left : left + side], tile_pixels
        )
    return pixels


def get_representative_view(model: Model, class_index: int) -> Array:
    """Return one view of class `class_index`, or a blank image if the model has none."""
    label, objects = model.labels[class_index], model.objects
    if objects is None and label in BUILTIN_LABELS:
        return np.asarray(load_builtin_class(label).views[68])
    if objects and label in objects.labels:
        return np.asarray(objects.objects[objects.labels.index(label)].views[0])
    return np.zeros((8, 8, 2), np.uint8)


def _draw_plane_stack(
    stack: Array,
    plane_index: int | None,
    colormap: Colormap,
    viewport: Viewport,
    zoom: Zoom,
    preserve_peaks: bool,
    show_active_fraction: bool,
) -> RenderedImage:
    """Render plane `plane_index` of `stack`, or all planes if it is None."""
    displayed = stack if plane_index is None else stack[plane_index : plane_index + 1]
    rendered = render_mosaic(displayed, colormap, viewport, zoom, preserve_peaks)
    if not show_active_fraction:
        return rendered
    displayed = displayed[rendered.tiles.first_row, None] if viewport.single_tile else displayed
    active_fraction = cv2.countNonZero(displayed.reshape(len(displayed), -1)) / displayed.size
    return replace(rendered, note=f"{active_fraction:.{2 if active_fraction < 0.1 else 1}%} active")


def _draw_difference(
    a: Array, b: Array, limit: float, viewport: Viewport, zoom: Zoom
) -> RenderedImage | None:
    """Render `b` minus `a` with colors from −`limit` to `limit`; None if the shapes differ."""
    if a.shape != b.shape:
        return None
    return render_mosaic(b - a, make_diverging_colormap(limit), viewport, zoom)


def _create_stage_spec(layer: int, stage: LayerStage) -> PanelSpec:
    return PanelSpec(
        id=format_stage_id(layer, stage),
        title=format_stage_title(layer, stage),
        group=PanelGroup.PLANES,
        controls=get_stage_controls(layer, stage),
        renderer=partial(render_planes, layer=layer, stage=stage),
        widget_type=WidgetType.PLANES,
        widget_options={"layer": layer, "stage": stage},
        min_tile_width=24,
        zoom_field="zoom",
    )


def _create_layer_spec(layer: int) -> PanelSpec:
    return PanelSpec(
        id=format_layer_id(layer),
        title=f"Layer {LAYER_TITLES[layer]}",
        group=PanelGroup.NETWORK,
        controls=get_stage_controls(layer),
        renderer=partial(render_layer_rows, layer=layer),
        widget_type=WidgetType.LAYER,
        analysis=analyze_trained_patches if layer else None,
        widget_options={"layer": layer},
        min_tile_width=18,
        zoom_field="zoom",
    )


_create_comparison_spec = partial(
    PanelSpec, group=PanelGroup.COMPARE, controls=NETWORK_COMPARISON_CONTROLS, zoom_field="zoom"
)

PANEL_SPECS = (
    _create_stage_spec(0, "input"),
    *(_create_stage_spec(layer, stage) for layer in range(len(LAYER_TITLES)) for stage in STAGES),
    *(_create_layer_spec(layer) for layer in range(len(LAYER_TITLES))),
    _create_comparison_spec(
        id="a_planes",
        title="A: planes",
        renderer=partial(render_planes, layer=0, stage="complex", use_baseline=True),
        widget_type=WidgetType.COMPARED_PLANES,
        widget_options={"layer": 0, "stage": "complex"},
        requires=Requirement.BASELINE,
        min_tile_width=24,
    ),
    _create_comparison_spec(
        id="b_planes",
        title="B: planes",
        renderer=partial(render_planes, layer=0, stage="complex"),
        widget_type=WidgetType.COMPARED_PLANES,
        widget_options={"layer": 0, "stage": "complex"},
        min_tile_width=24,
    ),
    _create_comparison_spec(
        id="difference_planes",
        title="B − A: planes",
        renderer=render_plane_difference,
        widget_type=WidgetType.GALLERY,
        requires=Requirement.BASELINE | Requirement.WORKSPACE,
        placeholder="A and B differ in size or number of planes, so they cannot be subtracted.",
    ),
)
