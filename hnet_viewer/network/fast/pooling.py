"""Separable strided pooling (weighted sum or maximum): a vertical and a horizontal pass."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_row_ranges
from hnet_viewer.compute.simd import (
    LANES,
    LONG_LANES,
    broadcast_long,
    deinterleave,
    load_long,
    load_long_masked,
    load_vector,
    store_vector,
)

_ROWS_PER_BATCH = 8
"""Rows processed together in each pass, which avoids store-to-load forwarding stalls."""


class PoolingPlan(NamedTuple):
    """Pooling weights packed for the kernel, with scratch space for one thread."""

    weights: Array
    stride: int
    use_max: bool
    use_tanh: bool
    row_buffer: Array
    """A batch of rows after the vertical pass, zero-padded on both sides."""
    polyphase_rows: Array
    """Polyphase decomposition of `row_buffer`, so that each tap reads contiguous memory."""
    tap_offsets: Array
    """The flat offset in `polyphase_rows` of each tap."""

    @staticmethod
    def from_weights(
        weights: Array, stride: int, use_max: bool, use_tanh: bool, width: int
    ) -> PoolingPlan:
        """Build the plan for the 1-D `weights` and input planes of the given `width`."""
        length = buffer_pool.round_up(width + len(weights), stride * LANES)
        row_buffer = buffer_pool.allocate_zeros(_ROWS_PER_BATCH + 2, length)
        polyphase_rows = buffer_pool.allocate_zeros(stride, row_buffer.size // stride)
        taps = length + compute_window_start(0, len(weights), stride) + np.arange(len(weights))
        tap_offsets = taps % stride * polyphase_rows.shape[1] + taps // stride
        return PoolingPlan(
            weights.astype(np.float32),
            stride,
            use_max,
            use_tanh,
            row_buffer,
            polyphase_rows,
            tap_offsets,
        )


def compute_window_start(index: int, side: int, stride: int) -> int:
    """Return the first input cell in the pooling window of output `index`, `side` cells wide."""
    return stride * index - (side - stride) // 2


class LazyPlanes(Protocol):
    """Planes that are computed row by row during pooling, and need not be stored."""

    def compute_pooled(self, weights: Array, stride: int, use_max: bool, use_tanh: bool) -> Array:
        """Compute the planes and pool them, as `pool_separable` does for an array."""
        ...


def pool_separable(
    planes: Array | LazyPlanes,
    weights: Array,
    stride: int,
    use_max: bool = False,
    use_tanh: bool = False,
) -> Array:
    """Pool `planes` (..., h, w) with the outer product of `weights` and zero padding.

    Each output is the sum of weight × cell over its window, or the maximum if `use_max`.
    `use_tanh` applies tanh to it. The windows start at `compute_window_start`.
    """
    if not isinstance(planes, np.ndarray):
        return planes.compute_pooled(weights, stride, use_max, use_tanh)
    *batch_shape, height, width = planes.shape
    pooled = buffer_pool.allocate_empty(
        *batch_shape, math.ceil(height / stride), math.ceil(width / stride)
    )
    source, target = (
        np.require(array, np.float32, ["C", "W"]).reshape(-1, *array.shape[-2:])
        for array in (planes, pooled)
    )

    def process_planes(start: int, stop: int) -> None:
        _pool_planes(
            source[start:stop],
            PoolingPlan.from_weights(weights, stride, use_max, use_tanh, width),
            target[start:stop],
        )

    map_row_ranges(source.size, len(source), process_planes)
    return pooled


@jit_kernel(inline="always")
def _compute_tanh(x: Any) -> Any:
    """Return the tanh of the non-negative vector `x`, from its [7/6] Padé approximant.

    The error is below 3e-7 from 0 to 2, the range of Eq. 3, and about 1e-4 beyond.
    """
    square = x * x
    numerator = ((square + 378) * square + 17325) * square + 135135
    denominator = ((28 * square + 3150) * square + 62370) * square + 135135
    return min(x * numerator / denominator, 1)


@jit_kernel(refcount=False)
def _pool_planes(planes: Array, plan: PoolingPlan, pooled: Array) -> None:
    """Pool `planes` according to `plan`, writing into `pooled`."""
    for plane in range(len(planes)):
        for row in range(0, pooled.shape[1], _ROWS_PER_BATCH):
            count = min(_ROWS_PER_BATCH, pooled.shape[1] - row)
            _pool_batch(planes, planes.shape[1], -1, plan, pooled, plane, row, count, False)


@jit_kernel(refcount=False)
def pool_row(ring_buffers: Array, height: int, plan: PoolingPlan, pooled: Array, row: int) -> None:
    """Compute output `row` of every plane from `ring_buffers` of the latest input rows.

    The ring length is a power of 2. `height` is that of the whole input.
    """
    for plane in range(0, len(ring_buffers), _ROWS_PER_BATCH):
        count = min(_ROWS_PER_BATCH, len(ring_buffers) - plane)
        _pool_batch(
            ring_buffers, height, ring_buffers.shape[1] - 1, plan, pooled, plane, row, count, True
        )


@jit_kernel(inline="always")
def _accumulate_tap(total: Any, cells: Any, weight: float, use_max: bool) -> Any:
    """Return `total` plus `weight` · `cells`, or the maximum of the two if `use_max`."""
    return max(total, weight * cells) if use_max else total + weight * cells


@jit_kernel(refcount=False)
def _pool_batch(
    planes: Array,
    height: int,
    row_mask: int,
    plan: PoolingPlan,
    pooled: Array,
    plane: int,
    row: int,
    count: int,
    by_plane: bool,
) -> None:
    """Pool `count` output rows, starting at (`plane`, `row`).

    They advance over planes if `by_plane`, otherwise over rows. Input row y is stored at
    index `y & row_mask`.
    """
    weights, stride, use_max, use_tanh, row_buffer, polyphase_rows, tap_offsets = plan
    plane_step, row_step, length = int(by_plane), 1 - by_plane, row_buffer.shape[1] // stride
    for n in range(count):
        top = stride * (row + n * row_step) - (len(weights) - stride) // 2
        for x in range(0, planes.shape[2], LONG_LANES):
            total = broadcast_long(row_buffer, 0)
            for y in range(max(top, 0), min(top + len(weights), height)):
                cells = load_long_masked(planes, (plane + n * plane_step, y & row_mask, x))
                total = _accumulate_tap(total, cells, weights[np.uintp(y - top)], use_max)
            store_vector(row_buffer, (n + 1, x), total)
    if stride == 2:
        for x in range(length, (count + 1) * length, LANES):
            even, odd = deinterleave(
                load_vector(row_buffer, (0, 2 * x)), load_vector(row_buffer, (0, 2 * x + LANES))
            )
            store_vector(polyphase_rows, (0, x), even)
            store_vector(polyphase_rows, (1, x), odd)
    elif stride > 2:
        for phase in range(stride):
            for x in range(length, (count + 1) * length):
                polyphase_rows[phase, np.uintp(x)] = row_buffer[0, np.uintp(stride * x + phase)]
    source_rows = polyphase_rows if stride > 1 else row_buffer
    for n in range(count):
        for x in range(0, pooled.shape[2], LONG_LANES):
            total = broadcast_long(row_buffer, 0)
            for tap in range(len(weights)):
                cells = load_long(source_rows, (0, tap_offsets[tap] + n * length + x))
                total = _accumulate_tap(total, cells, weights[tap], use_max)
            total = _compute_tanh(total) if use_tanh else total
            store_vector(pooled, (plane + n * plane_step, row + n * row_step, x), total)
