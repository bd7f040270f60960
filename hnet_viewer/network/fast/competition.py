"""Winner-take-most competition (Eq. 2) over whole planes, using `equations.compute_cutoff`."""

from typing import Any

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_row_ranges
from hnet_viewer.compute.simd import (
    LONG_LANES,
    broadcast_long,
    load_long_masked,
    store_vector,
    zero_below,
)
from hnet_viewer.network.equations import MIN_RESPONSE, compute_cutoff


def apply_competition(response: Array, gamma: float, theta: float, graded: bool = False) -> Array:
    """Return S for the `response` Ŝ of shape (..., planes, h, w).

    A firing cell is 1, or its Ŝ if `graded`. All other cells are 0.
    """
    source = np.require(response, np.float32, ["C", "W"]).reshape(-1, *response.shape[-3:])
    simple = buffer_pool.allocate_empty(*source.shape)
    settings: tuple[Any, Any, bool] = np.float32(gamma), np.float32(theta), graded
    map_row_ranges(
        simple.size,
        len(source) * source.shape[2],
        lambda *bounds: _compete_rows(source, *settings, simple, *bounds),
    )
    return simple.reshape(response.shape)


@jit_kernel(refcount=False)
def _compete_rows(
    response: Array, gamma: float, theta: float, graded: bool, simple: Array, start: int, stop: int
) -> None:
    """Compute rows `start` to `stop` of `simple`, numbered across all images."""
    for position in range(start, stop):
        image_index, y = divmod(position, response.shape[2])
        compete_row(response[image_index], y, gamma, theta, graded, simple[image_index], y)


@jit_kernel(refcount=False)
def compete_row(
    response: Array,
    y: int,
    gamma: float,
    theta: float,
    graded: bool,
    simple: Array,
    target_row: int,
) -> None:
    """Apply Eq. 2 to row `y` of `response` (planes, h, w), into `target_row` of `simple`."""
    for x in range(0, response.shape[2], LONG_LANES):
        max_response = broadcast_long(response, -np.inf)
        for plane in range(len(response)):
            max_response = max(load_long_masked(response, (plane, y, x)), max_response)
        cutoff = compute_cutoff(max_response, gamma, theta)
        is_active = zero_below(broadcast_long(response, 1), max_response, MIN_RESPONSE)
        for plane in range(len(response)):
            values = load_long_masked(response, (plane, y, x))
            firing_values = is_active * values if graded else is_active
            store_vector(simple, (plane, target_row, x), zero_below(firing_values, values, cutoff))
