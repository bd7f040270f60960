"""Direct 2-D cross-correlation (Eq. 1) for small profiles, register-blocked by 6 planes."""

from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.buffer_pool import round_up
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_row_ranges
from hnet_viewer.compute.simd import (
    LONG_LANES,
    WIDE_LANES,
    broadcast_wide,
    load_long_masked,
    load_wide,
    store_vector,
)

_PLANES_PER_BLOCK = 6


class CorrelationPlan(NamedTuple):
    """Profiles packed for the kernel, with scratch space for one thread."""

    weights: Array
    """Shape (blocks, taps, planes per block)."""
    tap_offsets: Array
    """The flat offset in `row_buffer` of each tap, for output column 0."""
    row_buffer: Array
    """The padded input rows that the profile covers."""
    replicate_border: bool
    rectify: bool

    @staticmethod
    def from_profiles(
        profiles: Array, width: int, replicate_border: bool, rectify: bool
    ) -> CorrelationPlan:
        """Pack `profiles` (planes, input planes, h, w) for inputs of the given `width`."""
        plane_count, input_count, rows, columns = profiles.shape
        weights = np.zeros((round_up(plane_count, _PLANES_PER_BLOCK), profiles[0].size), np.float32)
        weights[:plane_count] = profiles.reshape(plane_count, -1)
        blocks = weights.reshape(-1, _PLANES_PER_BLOCK, profiles[0].size).transpose(0, 2, 1).copy()
        row_buffer = buffer_pool.allocate_zeros(
            input_count, rows, round_up(width + columns - 1, WIDE_LANES)
        )
        row_offsets = np.arange(input_count * rows) * row_buffer.shape[2]
        tap_offsets = row_offsets[:, None] + np.arange(columns)
        return CorrelationPlan(blocks, tap_offsets.ravel(), row_buffer, replicate_border, rectify)


def correlate_planes(
    inputs: Array, profiles: Array, replicate_border: bool, rectify: bool
) -> Array:
    """Return Ŝ, the cross-correlation of `inputs` (..., planes, h, w) with `profiles`.

    The padding is 0, or the border value if `replicate_border`. `rectify` takes the absolute
    value. The summation order is fixed, so the result is independent of the thread count.
    """
    *batch_shape, input_count, height, width = inputs.shape
    if profiles.shape[1] != input_count:
        raise ValueError(f"inputs must have {profiles.shape[1]} planes, got {input_count}")
    source = np.require(inputs, np.float32, ["C", "W"]).reshape(-1, input_count, height, width)
    response = buffer_pool.allocate_empty(len(source), len(profiles), height, width)

    def process_rows(start: int, stop: int) -> None:
        plan = CorrelationPlan.from_profiles(profiles, width, replicate_border, rectify)
        _correlate_rows(source, plan, response, start, stop)

    map_row_ranges(response.size, len(source) * height, process_rows)
    return response.reshape(*batch_shape, len(profiles), height, width)


@jit_kernel(refcount=False)
def _correlate_rows(
    inputs: Array, plan: CorrelationPlan, response: Array, start: int, stop: int
) -> None:
    """Compute rows `start` to `stop` of `response`, numbered across all images."""
    for position in range(start, stop):
        image_index, y = divmod(position, inputs.shape[2])
        correlate_row(inputs[image_index], y, plan, response[image_index], y)


@jit_kernel(refcount=False)
def correlate_row(
    inputs: Array, y: int, plan: CorrelationPlan, response: Array, target_row: int
) -> None:
    """Compute row `y` of Ŝ for `inputs` (planes, h, w) into `target_row` of `response`."""
    weights, tap_offsets, row_buffer, replicate_border, rectify = plan
    (input_count, height, width), rows = inputs.shape, row_buffer.shape[1]
    margin = len(tap_offsets) // (input_count * rows) // 2
    for q in range(input_count):
        for row in range(rows):
            source_row = y + row - rows // 2
            clamped_row = min(max(source_row, 0), height - 1)
            gain = np.float32(replicate_border or 0 <= source_row < height)
            for x in range(0, width, LONG_LANES):
                store_vector(
                    row_buffer,
                    (q, row, margin + x),
                    gain * load_long_masked(inputs, (q, clamped_row, x)),
                )
            for x in range(margin if replicate_border else 0):
                row_buffer[q, row, x] = inputs[q, clamped_row, 0]
                row_buffer[q, row, margin + width + x] = inputs[q, clamped_row, width - 1]
    for x in range(0, width, WIDE_LANES):
        for block in range(len(weights)):
            a = b = c = d = e = f = broadcast_wide(row_buffer, 0)
            for tap in range(len(tap_offsets)):
                values = load_wide(row_buffer, (0, 0, tap_offsets[tap] + x))
                a += values * weights[block, tap, 0]
                b += values * weights[block, tap, 1]
                c += values * weights[block, tap, 2]
                d += values * weights[block, tap, 3]
                e += values * weights[block, tap, 4]
                f += values * weights[block, tap, 5]
            totals = (a, b, c, d, e, f)
            for n in range(_PLANES_PER_BLOCK):
                plane = block * _PLANES_PER_BLOCK + n
                if plane < len(response):
                    store_vector(
                        response, (plane, target_row, x), abs(totals[n]) if rectify else totals[n]
                    )
