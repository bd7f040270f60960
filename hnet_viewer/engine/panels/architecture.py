"""The content of the architecture diagram, which is computed from the current model."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis.cell_recording import compute_cell_geometry
from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, WidgetType
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.object_window import ObjectWindow, find_object_window
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress

_MAX_STACK_DEPTH, _MAX_SCORE_COUNT = 4, 5
_IMAGE_MARGIN = 4
"""Pixels around the largest receptive field."""


class Supervision(Enum):
    """The origin of a stage's weights. The value is its label."""

    FIXED = "Fixed"
    UNSUPERVISED = "Learned\nwithout labels"
    SUPERVISED = "Learned\nwith labels"


class DiagramStage(NamedTuple):
    """One column of the diagram."""

    symbol: str
    name: str
    operation: str
    planes: tuple[Array, ...]
    """The packed pixels of the most active planes. Empty for the units."""
    size_text: str
    field_size: tuple[int, int]
    """The width and height of one cell's receptive field, in pixels."""
    supervision: Supervision | None
    analogy: str


class ArchitectureDiagram(NamedTuple):
    """The stages of a model, with their activations in the window around one object."""

    stages: tuple[DiagramStage, ...]
    image: Array
    """The packed pixels of the input around the window. It contains every receptive field."""
    class_scores: tuple[tuple[str, float], ...]
    """The label and Ŝ³ of the highest-scoring classes, in descending order."""
    max_score: float
    note: str


def render_architecture(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that yields the `ArchitectureDiagram` of the current model."""
    window = find_object_window(output.network_output)
    return create_render_task(build_diagram, output.workspace.model, window)


def build_diagram(model: Model, window: ObjectWindow) -> ArchitectureDiagram:
    """Return the diagram of `model`, with its activations in `window`."""
    height, width = model.window_shape
    units = model.output_layer
    field_size = _compute_field_size(model, 2, "response")
    stages = (
        DiagramStage(
            "Input", "gray image", "one window", (GRAY.to_pixels(window.crop_image()),),
            f"{width}×{height} px", (1, 1), None, "Retina",
        ),
        _build_stage(model, window, 0, "simple", "S¹", "V1\nsimple cells"),
        _build_stage(model, window, 0, "complex", "C¹", "V1\ncomplex cells"),
        _build_stage(model, window, 1, "simple", "S²", "V4"),
        _build_stage(model, window, 1, "complex", "C²", "V4"),
        DiagramStage(
            "Units", "view-tuned", f"{_format_size(units.window)} templates", (),
            f"{format_count(len(units.profiles), 'unit')}, "
            f"{format_count(len(model.labels), 'class')}",
            field_size, Supervision.SUPERVISED, "Inferotemporal\ncortex (IT)",
        ),
    )  # fmt: skip
    scores = window.level.layers[2].response[:, window.row, window.column]
    ranking = np.argsort(-scores, kind="stable")[:_MAX_SCORE_COUNT]
    margin = max(field_size[0] - width, field_size[1] - height) // 2 + _IMAGE_MARGIN
    note = "The window slides over the image."
    if model.parameters.surround:
        note += " Contrast normalization also reads pixels beyond a receptive field."
    return ArchitectureDiagram(
        stages,
        GRAY.to_pixels(window.crop_image(margin)),
        tuple((model.labels[index], float(scores[index])) for index in ranking),
        get_stage_colormap(model, 2, "response").high,
        note,
    )


def _build_stage(
    model: Model, window: ObjectWindow, layer: int, stage: LayerStage, symbol: str, analogy: str
) -> DiagramStage:
    """Return the column of the "simple" or "complex" `stage` of the zero-based feature `layer`."""
    activations, is_pooled = window.level.layers[layer], stage == "complex"
    config = activations.config
    stride = window.level.get_cell_stride(layer + is_pooled)
    planes = window.crop_planes(getattr(activations, stage), stride)
    most_active = np.argsort(-planes.sum(axis=(1, 2)), kind="stable")[:_MAX_STACK_DEPTH]
    is_learned = layer > 0 and not is_pooled and model.recipe.rule != "random"
    return DiagramStage(
        symbol,
        "pooling" if is_pooled else "parts" if layer else "edges",
        f"σ = {config.sigma:.3g}, stride {config.layer.stride}"
        if is_pooled
        else f"{_format_size(config.layer.window)} kernels",
        tuple(get_stage_colormap(model, layer, stage).to_pixels(planes[most_active])),
        f"{len(planes)} planes, {_format_size(planes.shape[1:])}",
        _compute_field_size(model, layer, stage),
        Supervision.UNSUPERVISED if is_learned else Supervision.FIXED,
        analogy,
    )


def _compute_field_size(model: Model, layer: int, stage: LayerStage) -> tuple[int, int]:
    """Return the (width, height) of the receptive field of a cell, in pixels."""
    height, width = compute_cell_geometry(
        model, PlaneAddress(layer, stage, 0)
    ).receptive_field_shape
    return width, height


def _format_size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}×{shape[0]}"


PANEL_SPECS = (
    PanelSpec(
        id="architecture",
        title="Architecture",
        group=PanelGroup.NETWORK,
        controls=("model", "sigma1", "sigma2"),
        renderer=render_architecture,
        widget_type=WidgetType.ARCHITECTURE,
    ),
)
