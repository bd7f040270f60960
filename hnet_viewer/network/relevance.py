"""Attribution by layer-wise relevance propagation (LRP)."""

from dataclasses import dataclass
from functools import lru_cache
from typing import override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.network.explain import Cell, explain_response
from hnet_viewer.network.fast import correlation
from hnet_viewer.network.fast.pooling import compute_window_start
from hnet_viewer.network.forward import LayerConfig
from hnet_viewer.network.layers import LayerStage, crop_with_padding
from hnet_viewer.network.pyramid import PyramidLevel

_MARGIN = 3  # Cells around a unit's window, covering the lower layers' support.


@dataclass(frozen=True, eq=False)
class RelevanceMaps:
    """Activations and relevance around one unit's window, by (layer, stage) below the unit."""

    box: Box
    """The covered region, in input pixels."""
    origins: dict[tuple[int, LayerStage], tuple[int, int]]
    """The (row, column) at which each crop starts."""
    planes: dict[tuple[int, LayerStage], Array]
    relevance: dict[tuple[int, LayerStage], Array]
    """Each cell's part of the positive evidence for the unit."""

    @override
    def __repr__(self) -> str:
        return f"<RelevanceMaps: {len(self.relevance)} stages>"


def propagate_relevance(
    level: PyramidLevel, unit: Cell, via_cell: Cell | None = None
) -> RelevanceMaps:
    """Propagate the relevance of the output cell `unit` down to S¹ with the LRP z⁺ rule.

    Each cell distributes its relevance over its inputs in proportion to their positive
    contributions. Below `via_cell`, only the relevance of that cell is propagated.
    """
    terms = explain_response(level, unit)
    relevance = np.pad((terms.window * terms.profile).clip(0), ((0, 0), *[(_MARGIN, _MARGIN)] * 2))
    origin = np.array(unit[3:]) - np.array(terms.window.shape[1:]) // 2 - _MARGIN
    maps = RelevanceMaps(Box(0, 0, 0, 0), {}, {}, {})

    def record_stage(layer: int, stage: LayerStage) -> None:
        nonlocal relevance
        top_left, shape = (int(origin[0]), int(origin[1])), (relevance.shape[1], relevance.shape[2])
        maps.origins[layer, stage], maps.relevance[layer, stage] = top_left, relevance
        maps.planes[layer, stage] = crop_with_padding(
            getattr(level.layers[layer], stage), *top_left, shape, "constant"
        )
        if via_cell and via_cell[:2] == (layer, stage):
            position = via_cell.plane, *(via_cell[3:] - origin)
            relevance = np.zeros_like(relevance)
            if all(
                0 <= index < size for index, size in zip(position, relevance.shape, strict=True)
            ):
                relevance[position] = 1

    for layer in range(unit.layer - 1, -1, -1):
        config = level.layers[layer].config
        record_stage(layer, "complex")
        origin = origin * config.layer.stride
        shape = relevance.shape[1] * config.layer.stride, relevance.shape[2] * config.layer.stride
        simple = crop_with_padding(
            level.layers[layer].simple, origin[0], origin[1], shape, "constant"
        )
        relevance = _propagate_pooling(relevance, simple, config)
        record_stage(layer, "simple")
        if layer:
            inputs = crop_with_padding(
                level.layers[layer].input, origin[0], origin[1], shape, "constant"
            )
            relevance = _propagate_correlation(relevance, inputs, config.layer.profiles.clip(0))
    (top, left), (_, height, width) = origin, relevance.shape
    box = level.map_to_input(Box(left, top, left + width, top + height))
    return RelevanceMaps(box, maps.origins, maps.planes, maps.relevance)


def _propagate_pooling(relevance: Array, simple: Array, config: LayerConfig) -> Array:
    """Distribute the `relevance` of complex cells over the `simple` cells that they pool."""
    stride, weights = config.layer.stride, tuple(config.pooling_weights.tolist())
    # In matrix form, pooling is row_matrix @ S @ column_matrix.T.
    row_matrix, column_matrix = (
        _build_pooling_matrix(weights, stride, cell_count) for cell_count in simple.shape[1:]
    )
    ratios = relevance / np.maximum(row_matrix @ simple @ column_matrix.T, 1e-9)
    return np.asarray(simple * (row_matrix.T @ ratios @ column_matrix), np.float32)


@lru_cache(maxsize=4)
def _build_pooling_matrix(weights: tuple[float, ...], stride: int, cell_count: int) -> Array:
    """Return the matrix that pools `cell_count` cells along one axis with `weights`."""
    cells, start = np.arange(cell_count), compute_window_start(0, len(weights), stride)
    taps = cells - stride * cells[: cell_count // stride, None] - start
    is_in_window = (taps >= 0) & (taps < len(weights))
    return np.where(is_in_window, np.take(weights, taps, mode="clip"), 0).astype(np.float32)


def _propagate_correlation(relevance: Array, inputs: Array, weights: Array) -> Array:
    """Distribute `relevance` over the `inputs` of a correlation with nonnegative `weights`."""
    ratios = relevance / np.maximum(
        correlation.correlate_planes(inputs, weights, False, False), 1e-9
    )
    transposed_weights = weights.swapaxes(0, 1)[..., ::-1, ::-1]
    return np.asarray(
        inputs * correlation.correlate_planes(ratios, transposed_weights, False, False)
    )
