"""Fused correlation, competition and pooling, row by row, so that Ŝ and S stay in cache.

The result is bit-identical to running the three stages separately.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_row_ranges
from hnet_viewer.compute.simd import (
    LANES,
    VECTOR_BYTES,
    load_vector,
    store_nontemporal,
    store_vector,
)
from hnet_viewer.network.fast.competition import compete_row
from hnet_viewer.network.fast.correlation import CorrelationPlan, correlate_row
from hnet_viewer.network.fast.pooling import PoolingPlan, pool_row
from hnet_viewer.network.layers import FeatureLayer

_NO_INTERMEDIATES = (np.empty(0, np.float32),) * 2


@dataclass(frozen=True, eq=False)
class LazySimplePlanes:
    """The S of `layer` for `inputs` (..., planes, h, w), computed during pooling."""

    inputs: Array
    layer: FeatureLayer
    ablated_planes: tuple[int, ...]
    gamma: float
    theta: float
    intermediates: tuple[Array, Array] = _NO_INTERMEDIATES
    """Optional outputs of shape (..., planes, h, w) that receive Ŝ and S."""
    has_response: bool = False
    """Whether `intermediates` already holds Ŝ, which is then read instead of computed."""

    def compute_pooled(self, weights: Array, stride: int, use_max: bool, use_tanh: bool) -> Array:
        """Compute S and pool it, as `pool_separable` does for an array."""
        *batch_shape, input_count, height, width = self.inputs.shape
        layer, profiles = self.layer, self.layer.profiles.copy()
        profiles[[plane for plane in self.ablated_planes if plane < len(profiles)]] = 0
        source = np.require(self.inputs, np.float32, ["C", "W"]).reshape(
            -1, input_count, height, width
        )
        shape = len(profiles), math.ceil(height / stride), math.ceil(width / stride)
        pooled = buffer_pool.allocate_empty(len(source), *shape)
        stored_response, stored_simple = (
            array.reshape(-1, len(profiles), height, width) for array in self.intermediates
        )
        cutoffs: tuple[Any, Any] = np.float32(self.gamma), np.float32(self.theta)
        ring_length = 1 << (len(weights) - 1).bit_length()

        def process_rows(start: int, stop: int) -> None:
            correlation_plan = CorrelationPlan.from_profiles(
                profiles, width, layer.padding == "edge", layer.rectified
            )
            pooling_plan = PoolingPlan.from_weights(weights, stride, use_max, use_tanh, width)
            response, simple = (
                buffer_pool.allocate_zeros(len(profiles), rows, width) for rows in (1, ring_length)
            )
            _run_fused_rows(
                source,
                correlation_plan,
                *cutoffs,
                pooling_plan,
                response,
                simple,
                stored_response,
                stored_simple,
                self.has_response,
                pooled,
                start,
                stop,
            )

        map_row_ranges(pooled.size * stride**2, len(source) * shape[1], process_rows)
        return pooled.reshape(*batch_shape, *shape)


@jit_kernel(refcount=False)
def _run_fused_rows(
    inputs: Array,
    correlation_plan: CorrelationPlan,
    gamma: float,
    theta: float,
    pooling_plan: PoolingPlan,
    response: Array,
    simple: Array,
    stored_response: Array,
    stored_simple: Array,
    has_response: bool,
    pooled: Array,
    start: int,
    stop: int,
) -> None:
    """Compute rows `start` to `stop` of `pooled`, numbered across all images.

    `response` is scratch space for one row of each plane, and `simple` is a ring buffer.
    """
    (plane_count, ring_length, _), height = simple.shape, inputs.shape[2]
    tap_count, stride = len(pooling_plan.weights), pooling_plan.stride
    for position in range(start, stop):
        image_index, row = divmod(position, pooled.shape[2])
        top = stride * row - (tap_count - stride) // 2
        first = top if position == start or row == 0 else top + tap_count - stride
        for y in range(max(first, 0), min(top + tap_count, height)):
            if has_response:
                for plane in range(plane_count):
                    _copy_row(stored_response[image_index, plane, y], response[plane, 0], False)
            else:
                correlate_row(inputs[image_index], y, correlation_plan, response, 0)
            slot = y % ring_length
            compete_row(response, 0, gamma, theta, False, simple, slot)
            for plane in range(plane_count if len(stored_simple) else 0):
                _copy_row(simple[plane, slot], stored_simple[image_index, plane, y], True)
                if not has_response:
                    _copy_row(response[plane, 0], stored_response[image_index, plane, y], True)
        pool_row(simple, height, pooling_plan, pooled[image_index], row)


@jit_kernel(inline="always")
def _copy_row(cells: Array, row: Array, bypass_cache: bool) -> None:
    """Copy `cells` to `row`. With `bypass_cache`, whole cache lines do not evict the units."""
    start = min(int(-np.intp(row.ctypes.data) % VECTOR_BYTES) // row.itemsize, len(row))
    stop = len(row) - (len(row) - start) % LANES
    for x in range(start):
        row[np.uintp(x)] = cells[np.uintp(x)]
    for x in range(start, stop, LANES):
        if bypass_cache:
            store_nontemporal(row, (x,), load_vector(cells, (x,)))
        else:
            store_vector(row, (x,), load_vector(cells, (x,)))
    for x in range(stop, len(row)):
        row[np.uintp(x)] = cells[np.uintp(x)]
