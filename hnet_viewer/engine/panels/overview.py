"""The Overview: each layer's most relevant planes, their connections, and the context branch."""

from functools import partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.display.field import FieldQuantity
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS
from hnet_viewer.engine.panels.fields import (
    QUANTITY_TITLES,
    FieldVariant,
    create_field_spec,
    format_iteration,
)
from hnet_viewer.engine.panels.planes import ROW_STAGES, get_row_aspect, render_plane_rows
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.pipeline.patch_analyses import analyze_trained_patches
from hnet_viewer.engine.state.selection import PlaneCell
from hnet_viewer.network.model import Model

_MAX_ROW_COUNT = 3
_MIN_TILE_SCALE = 0.8
"""The fraction of their full size to which tiles may shrink to make room for another row."""
_READABLE_TILE_FACTOR = 1.4
"""The tile width that a third row requires, as a multiple of `Viewport.min_tile_width`."""


def compute_input_weights(model: Model, layer: int, plane: int) -> Array:
    """Return the total weight from each input plane of `layer` to its output `plane`.

    In layer 2 the weights are summed with their signs, so an inhibitory input is negative.
    In the other layers their absolute values are summed.
    """
    profiles = model.layers[layer].profiles
    if model.layers[layer].graded:
        weights = np.abs(profiles[model.output_layer.unit_classes == plane])
    else:
        weights = profiles[plane, None] if layer else np.abs(profiles[plane, None])
    return np.asarray(weights.sum((0, 2, 3)))


def render_relevant_rows(
    output: PipelineOutput, viewport: Viewport, layer: int
) -> RenderTask | None:
    """Render as many of the most relevant planes of `layer` as fit at nearly the full width.

    The plane of a selected cell is always included.
    """
    if not output.focus:
        return None
    ranking, selection = output.focus.plane_rankings[layer], output.workspace.view_state.selection
    tile_width = viewport.width / len(ROW_STAGES)
    min_width = max(_MIN_TILE_SCALE * tile_width, _READABLE_TILE_FACTOR * viewport.min_tile_width)
    min_height = min_width / get_row_aspect(output.network_output, layer)
    row_count = int(viewport.height / (min_height + viewport.label_height))
    has_two_rows = viewport.height >= 2 * (viewport.min_tile_width + viewport.label_height)
    indices = ranking[: min(max(row_count, 2 if has_two_rows else 1), _MAX_ROW_COUNT)]
    if isinstance(selection, PlaneCell) and selection.plane.layer == layer:
        index = selection.plane.index
        if index in ranking and index not in indices:
            indices = *indices[:-1], index
    return render_plane_rows(output, viewport, layer, indices)


def _format_object_text(
    output: PipelineOutput, image: RenderedImage, quantity: FieldQuantity
) -> PanelText:
    if quantity == "v" and output.focus:
        target, (height, width) = output.focus.target, image.extent
        return PanelText(
            note=target.label if target else "whole image", footnote=f"{width}×{height}"
        )
    if quantity == "r" and output.object_field_output:
        return PanelText(footnote=format_iteration(output.object_field_output))
    return PanelText()


_FIELD_CONTROLS = ("time", "lam")
_REQUIREMENTS = Requirement.WORKSPACE | Requirement.FOCUS
_OBJECT_QUANTITIES: tuple[FieldQuantity, ...] = ("v", "g", "r", "referenced")
OBJECT_FIELD_SPECS = tuple(
    create_field_spec(
        f"object_{quantity}",
        QUANTITY_TITLES[quantity],
        quantity,
        FieldVariant.OBJECT,
        group=None,
        controls=("input", *_FIELD_CONTROLS, "contrast"),
        requires=_REQUIREMENTS,
        format_text=partial(_format_object_text, quantity=quantity),
    )
    for quantity in _OBJECT_QUANTITIES
)
"""The panels of the context branch, from left to right."""

PANEL_SPECS = (
    PanelSpec(
        id="overview",
        title="Overview",
        group=PanelGroup.NETWORK,
        controls=(*NETWORK_CONTROLS, *_FIELD_CONTROLS),
        renderer=lambda output, viewport: None,  # Each child panel has its own renderer.
        widget_type=WidgetType.OVERVIEW,
        analysis=analyze_trained_patches,
        requires=_REQUIREMENTS,
    ),
    *OBJECT_FIELD_SPECS,
)
