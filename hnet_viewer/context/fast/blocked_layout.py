"""Blocked memory layout in which the SIMD kernels process a vector of cells at a time.

Each row is split into one segment per SIMD lane, and a block holds the cells at the
same index in all segments. The neighbors of a block's cells then also form a block, at a
fixed offset, on any grid. A blocked array has shape (rows, blocks, quantities, lanes). It has
zero rows above and below the layer, and a halo block at each end of a row, with the cells
adjacent to each segment.
"""

import math

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.simd import DOUBLE_LANES, VECTOR_BYTES

LANES = DOUBLE_LANES


def allocate_blocked(shape: tuple[int, int], quantity_count: int, margin: int) -> Array:
    """Allocate a zeroed blocked array for a layer of `shape`, with `margin` rows on each side.

    The array is aligned to a cache line, so that no vector spans two lines.
    """
    rows, columns = shape
    blocked_shape = (rows + 2 * margin, math.ceil(columns / LANES) + 2, quantity_count, LANES)
    buffer = np.zeros(math.prod(blocked_shape) + VECTOR_BYTES // 8)
    return buffer[-buffer.ctypes.data % VECTOR_BYTES // 8 :][: math.prod(blocked_shape)].reshape(
        blocked_shape
    )


@jit_kernel()
def copy_rows(
    planes: Array, blocked: Array, first_quantity: int, to_planes: bool, start: int, stop: int
) -> None:
    """Copy rows `start` to `stop` from `planes` to `blocked`, or back if `to_planes`.

    `planes` has shape (quantities, rows, columns), and its first plane corresponds to
    `first_quantity` in `blocked`.
    """
    quantity_count, rows, columns = planes.shape
    margin, segment_length = (len(blocked) - rows) // 2, blocked.shape[1] - 2
    for row in range(start, stop):
        for quantity in range(quantity_count):
            for lane in range(LANES):
                first = lane * segment_length - 1
                for column in range(max(first, 0), min(first + segment_length + 2, columns)):
                    # Unsigned indices avoid Numba's check for negative indices.
                    cell = quantity, row, np.uintp(column)
                    blocked_index = (
                        row + margin,
                        np.uintp(column - first),
                        first_quantity + quantity,
                        lane,
                    )
                    if to_planes:
                        planes[cell] = blocked[blocked_index]
                    else:
                        blocked[blocked_index] = planes[cell]
