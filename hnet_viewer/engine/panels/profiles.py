"""Panels of a model's weights: Gabor kernels, layer 2 profiles and view-tuned units."""

from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.top_patches import ModelPatches, RankedPatches
from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import BUILTIN_LABELS
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.display.colormaps import make_diverging_colormap
from hnet_viewer.display.mosaic import render_gallery, render_mosaic
from hnet_viewer.display.profiles import (
    GRID_PATCH_COUNT,
    draw_patch,
    draw_patch_grid,
    render_glyph_gallery,
    render_orientation_glyphs,
    render_unit_template,
    render_view_gallery,
)
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import get_class_labels, get_number_labels, get_source_labels
from hnet_viewer.engine.panels.planes import get_representative_view
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.pipeline.patch_analyses import analyze_live_patches, get_ranked_patches
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.features import FeatureExtractor
from hnet_viewer.parameters import GABOR_PARAMETERS

_SELECTED_PATCH_COUNT = 9
_SELECTION_COLOR = 0xFFF0E442
"""Opaque yellow, packed as ARGB."""


def render_gabor_kernels(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the Gabor kernels of layer 1."""
    return create_render_task(
        _draw_signed_weights, output.workspace.model.layers[0].profiles, None, viewport
    )


def render_profile_glyphs(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the layer 2 profiles as orientation glyphs."""
    return create_glyph_task(output.workspace.model, viewport)


def create_glyph_task(model: Model, viewport: Viewport) -> RenderTask:
    """Return a task that draws the layer 2 profiles of `model` as orientation glyphs."""
    layer1, layer2, _ = model.layers
    return create_render_task(render_glyph_gallery, layer2.profiles, layer1.angles, viewport)


def render_top_patches(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask | None:
    """Render each profile of the zero-based `layer` as its top-activating patches and glyphs."""
    if not (patches := get_ranked_patches(output, analyze_live_patches)):
        return None
    model = output.workspace.model
    selected_layer, selected_index = _get_selected_profile(output.workspace)
    ranked, threshold = _get_layer_patches(patches, model, layer)
    frame_width = round(2 * viewport.line_width)
    # The gaps between profiles must be wider than those between one profile's patches.
    viewport = replace(viewport, line_width=2.25 * viewport.line_width)

    def draw_tile(index: int, tile: Array) -> None:
        draw_patch_grid(
            tile,
            ranked.extract_images(index, GRID_PATCH_COUNT),
            partial(_render_glyphs, model, layer, index),
            int((ranked.activations[index] >= threshold).sum()),
        )
        if (layer, index) == (selected_layer, selected_index):
            tile[:frame_width] = tile[-frame_width:] = _SELECTION_COLOR
            tile[:, :frame_width] = tile[:, -frame_width:] = _SELECTION_COLOR

    return RenderTask(
        (patches, threshold, selected_index if layer == selected_layer else None),
        lambda: render_gallery(len(ranked.origins), 1, viewport, draw_tile),
    )


def render_selected_patches(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the selected profile's top-activating patches. `source` holds their labels."""
    if not (patches := get_ranked_patches(output, analyze_live_patches)):
        return None
    layer, index = _get_selected_profile(output.workspace)
    ranked, threshold = _get_layer_patches(patches, output.workspace.model, layer)

    def draw_patches() -> RenderedImage:
        images = ranked.extract_images(index, _SELECTED_PATCH_COUNT)
        activations = ranked.activations[index, : len(images)]
        rendered = render_gallery(
            len(images),
            ranked.shape[1] / ranked.shape[0],
            viewport,
            lambda rank, tile: draw_patch(tile, images[rank], activations[rank] >= threshold),
        )
        pairs = zip(activations, ranked.get_labels(index), strict=False)
        return replace(rendered, source=[f"{value:.2f} {label}" for value, label in pairs])

    return RenderTask((patches, threshold, layer, index), draw_patches)


def render_unit_weights(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the selected profile's weights, one tile per input plane."""
    layer, index = _get_selected_profile(output.workspace)
    profiles = output.workspace.model.layers[layer].profiles
    return create_render_task(_draw_signed_weights, profiles, index, viewport)


def get_selected_unit(workspace: Workspace) -> int:
    """Return the index of the selected unit, clamped to the model's last unit."""
    return min(workspace.view_state.unit_index, len(workspace.model.output_layer.profiles) - 1)


def _get_selected_profile(workspace: Workspace) -> tuple[int, int]:
    """Return the zero-based layer and index of the selected layer-2 profile, or else unit."""
    if (index := workspace.view_state.profile_index) is None:
        return 2, get_selected_unit(workspace)
    return 1, min(index, workspace.model.layers[1].plane_count - 1)


def render_class_gallery(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render one view of each class of the model."""
    model = output.workspace.model
    views = (get_representative_view(model, index) for index in range(len(model.labels)))
    return RenderTask(
        (model.labels, model.objects), lambda: render_view_gallery(list(views), viewport)
    )


def has_training_views(model: Model) -> bool:
    """Return whether training views are available for all classes of `model`."""
    return model.labels == (model.objects.labels if model.objects else BUILTIN_LABELS)


def _get_layer_patches(
    patches: ModelPatches, model: Model, layer: int
) -> tuple[RankedPatches, float]:
    """Return the patches of the zero-based `layer`, and its threshold θ."""
    _, threshold, _ = model.parameters.get_layer_values(layer)
    return patches.planes if layer == 1 else patches.units, threshold


def _render_glyphs(model: Model, layer: int, index: int, shape: tuple[int, int]) -> Array:
    """Render a profile as orientation glyphs. A unit's weights are backprojected to C¹."""
    layer1, layer2, layer3 = model.layers
    if layer == 1:
        return render_orientation_glyphs(layer2.profiles[index], layer1.angles, shape)
    features = FeatureExtractor(layer1, layer2, model.trained_parameters)
    (weights,) = features.backproject_profiles(layer3.profiles[index, None])
    return render_unit_template(pad_to_square(weights), layer1.angles, shape)


def paste_on_uniform(view: Array, window: tuple[int, int], gray_level: float) -> Array:
    """Return `view` centered on a uniform `gray_level` image of shape `window`."""
    canvas = np.full(window, gray_level, np.float32)
    paste_view(canvas, view, window[1] / 2, window[0] / 2, min(max(view.shape[:2]), max(window)))
    return canvas


def pad_to_square(planes: Array) -> Array:
    """Zero-pad (plane_count, height, width) `planes` symmetrically to a square."""
    padding = [max(planes.shape[1:]) - side for side in planes.shape[1:]]
    return np.pad(planes, [(0, 0), *((amount // 2, amount - amount // 2) for amount in padding)])


def _draw_signed_weights(profiles: Array, index: int | None, viewport: Viewport) -> RenderedImage:
    """Render the weights of `profiles[index]`, or `profiles` itself if `index` is None."""
    weights = profiles if index is None else profiles[index]
    return render_mosaic(weights, make_diverging_colormap(float(np.abs(weights).max())), viewport)


def list_unit_names(model: Model) -> list[str]:
    """Return each view-tuned unit's class label, numbered if any class has several units."""
    first_units, classes = model.output_layer.class_offsets, model.output_layer.unit_classes
    is_numbered = len(classes) > len(model.labels)
    return [
        model.labels[class_index] + f" {unit - first_units[class_index] + 1}" * is_numbered
        for unit, class_index in enumerate(classes)
    ]


def _format_selected_name(output: PipelineOutput) -> str:
    layer, index = _get_selected_profile(output.workspace)
    return (
        f"F² profile {index + 1}" if layer == 1 else list_unit_names(output.workspace.model)[index]
    )


def _format_selected_patches_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    return PanelText(f"Top patches of {_format_selected_name(output)}")


def _format_unit_weights_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    symbol = format_stage_symbol(_get_selected_profile(output.workspace)[0] - 1, "complex")
    title = f"Weights of {_format_selected_name(output)}"
    return PanelText(title, footnote=f"One tile per {symbol} plane")


def _get_input_plane_names(output: PipelineOutput, image: RenderedImage) -> tuple[str, ...]:
    return output.workspace.model.get_plane_names(_get_selected_profile(output.workspace)[0] - 1)


_create_gallery_spec = partial(
    PanelSpec,
    group=PanelGroup.LEARNING,
    controls=("model",),
    widget_type=WidgetType.GALLERY,
    reads_activations=False,
    get_labels=get_number_labels,
)

_create_patch_spec = partial(
    _create_gallery_spec,
    controls=("model", "gamma1", "theta1", "sigma1", "gamma2", "theta2", "sigma2", "theta3"),
    analysis=analyze_live_patches,
    placeholder="Searching the training views…",
    min_tile_width=72,
)

PANEL_SPECS = (
    _create_gallery_spec(
        id="gabors",
        title="F¹ Gabor kernels",
        controls=("model", *GABOR_PARAMETERS),
        renderer=render_gabor_kernels,
        footnote="Orange: positive weights. Blue: negative.",
        get_labels=lambda output, image: output.workspace.model.get_plane_names(0),
    ),
    _create_gallery_spec(
        id="profile_glyphs",
        title="F² profiles (kernels)",
        renderer=render_profile_glyphs,
        footnote="One line per preferred edge",
    ),
    _create_patch_spec(
        id="top_patches",
        title="F² profiles, learned without labels",
        renderer=partial(render_top_patches, layer=1),
        on_click=lambda controller, index: controller.update_view(profile_index=index),
        footnote="Top-activating patches, and the profile as edges",
    ),
    _create_patch_spec(
        id="units",
        title="F³ view-tuned units",
        renderer=partial(render_top_patches, layer=2),
        on_click=lambda controller, unit: controller.update_view(
            unit_index=unit, profile_index=None
        ),
        footnote="Top-activating views (dimmed: below θ₃), and preferred edges",
        get_labels=lambda output, image: list_unit_names(output.workspace.model),
        min_tile_width=100,
    ),
    _create_patch_spec(
        id="selected_patches",
        title="Top patches of one profile",
        renderer=render_selected_patches,
        footnote="Activation and source. Dimmed: below θ.",
        format_text=_format_selected_patches_text,
        get_labels=get_source_labels,
        min_tile_width=48,
    ),
    _create_gallery_spec(
        id="unit_weights",
        title="Weights of one profile",
        renderer=render_unit_weights,
        format_text=_format_unit_weights_text,
        get_labels=_get_input_plane_names,
        min_tile_width=20,
    ),
    PanelSpec(
        id="objects",
        title="Object classes",
        group=PanelGroup.DETECTION,
        controls=("model",),
        renderer=render_class_gallery,
        widget_type=WidgetType.OBJECT_PALETTE,
        hint="Drag one into the scene, or click it.",
        get_labels=get_class_labels,
        min_tile_width=40,
    ),
)
