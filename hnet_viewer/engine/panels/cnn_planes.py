"""The kernels and feature maps of the comparison CNN, beside those of the current model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.cnn import (
    CONTEXT_PIXELS,
    compute_feature_maps,
    load_cnn,
    standardize_interior,
)
from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import GRAY, Colormap
from hnet_viewer.display.mosaic import render_gallery, render_mosaic
from hnet_viewer.display.profiles import WEIGHT_COLORMAP, blit_scaled
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import get_number_labels, get_source_labels
from hnet_viewer.engine.panels.controls import get_stage_controls
from hnet_viewer.engine.panels.profiles import render_gabor_kernels
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, WidgetType
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.object_window import ObjectWindow, find_object_window
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.network.model import Model

CNN_COLORMAP = Colormap("viridis", 0, 4)
"""ReLU has no upper bound. About 1% of the pooled activations on the built-in objects exceed 4."""


def render_cnn_kernels(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the first-layer kernels of the CNN."""
    return create_render_task(_draw_cnn_kernels, viewport)


def render_model_maps(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask:
    """Render the window around an object, and its C planes in the zero-based `layer`."""
    window = find_object_window(output.network_output)
    return create_render_task(_draw_model_maps, output.workspace.model, window, layer, viewport)


def render_cnn_maps(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask:
    """Render the same window as `render_model_maps`, and the CNN's pooled maps in `layer`."""
    window = find_object_window(output.network_output)
    return create_render_task(_draw_cnn_maps, window, layer, viewport)


def _draw_cnn_kernels(viewport: Viewport) -> RenderedImage:
    kernels = load_cnn().layers[0].kernels
    scales = np.abs(kernels).max(axis=(1, 2, 3), keepdims=True)
    return render_mosaic(kernels / scales, WEIGHT_COLORMAP, viewport)


def _draw_model_maps(
    model: Model, window: ObjectWindow, layer: int, viewport: Viewport
) -> RenderedImage:
    level = window.level
    planes = window.crop_planes(level.layers[layer].complex, level.get_cell_stride(layer + 1))
    colormap = get_stage_colormap(model, layer, "complex")
    return _draw_maps(window, planes, model.get_plane_names(layer), colormap, viewport)


def _draw_cnn_maps(window: ObjectWindow, layer: int, viewport: Viewport) -> RenderedImage:
    inputs = standardize_interior(window.crop_image(CONTEXT_PIXELS)[None])
    (planes,) = compute_feature_maps(load_cnn(), inputs, layer + 1)[layer].pooled
    names = [str(index + 1) for index in range(len(planes))]
    return _draw_maps(window, planes, names, CNN_COLORMAP, viewport)


def _draw_maps(
    window: ObjectWindow,
    planes: Array,
    names: Sequence[str],
    colormap: Colormap,
    viewport: Viewport,
) -> RenderedImage:
    """Render the image in `window` followed by `planes`. `source` holds the tile labels."""
    tiles = [GRAY.to_pixels(window.crop_image()), *colormap.to_pixels(planes)]
    height, width = tiles[0].shape

    def draw_tile(index: int, tile: Array) -> None:
        blit_scaled(tile, tiles[index])

    image = render_gallery(len(tiles), width / height, viewport, draw_tile, colormap)
    return replace(image, source=["image", *names])


_create_spec = partial(
    PanelSpec, group=PanelGroup.CNN, widget_type=WidgetType.GALLERY, get_labels=get_source_labels
)

PANEL_SPECS = (
    _create_spec(
        id="hnet_kernels",
        title="HNet: kernels of layer 1",
        controls=("model",),
        renderer=render_gabor_kernels,
        footnote="Fixed, not learned",
        get_labels=lambda output, image: output.workspace.model.get_plane_names(0),
    ),
    _create_spec(
        id="cnn_kernels",
        title="CNN: kernels of layer 1",
        controls=(),
        renderer=render_cnn_kernels,
        footnote="Learned with labels, by backpropagation. Each is scaled to ±1.",
        get_labels=get_number_labels,
    ),
    *(
        spec
        for layer, symbol in enumerate(("C¹", "C²"))
        for spec in (
            _create_spec(
                id=f"hnet_maps{layer + 1}",
                title=f"HNet: feature maps of layer {layer + 1}",
                controls=get_stage_controls(layer),
                renderer=partial(render_model_maps, layer=layer),
                footnote=f"{symbol}: after competition and pooling",
            ),
            _create_spec(
                id=f"cnn_maps{layer + 1}",
                title=f"CNN: feature maps of layer {layer + 1}",
                controls=("input",),
                renderer=partial(render_cnn_maps, layer=layer),
                footnote="After ReLU and max pooling",
            ),
        )
    ),
)
