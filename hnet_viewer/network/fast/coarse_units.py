"""Estimates of Ŝ³ at half resolution, and exact scores of single blocks of 2×2 cells.

Half-size units on half-resolution C² estimate each block for a quarter of the work.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import count_available_threads, parallel_map
from hnet_viewer.compute.simd import (
    LANES,
    broadcast,
    load_masked,
    load_vector,
    reduce_sum,
    store_vector,
)
from hnet_viewer.network.fast import fourier
from hnet_viewer.network.fast.pooling import pool_separable
from hnet_viewer.network.layers import OutputLayer

_DOWNSAMPLING_WEIGHTS = np.array([1, 3, 3, 1]) / 8
_EXACT_BLOCK_COUNT = 64
"""The number of blocks that `approximate_response` scores exactly."""


class ScoringInputs(NamedTuple):
    """The arguments of exact scoring, and the `response` array that it fills."""

    c2: Array
    profiles: Array
    """The profiles in strips one vector wide: (units, P₂, strips, rows, lanes)."""
    bias: Array
    class_offsets: Array
    response: Array
    cells: Array
    """Scratch space for a strip of C² under the left and the right cells of a block."""
    sums: Array
    """Scratch space for a vector of partial sums for each unit and cell of a block."""
    window_width: int

    @staticmethod
    def from_units(units: OutputLayer, c2: Array, response: Array) -> ScoringInputs:
        """Return the inputs with which one thread scores `units` on `c2` into `response`."""
        profiles = _pack_profiles(units)
        cells = buffer_pool.allocate_zeros(units.window[0] + 1, 2, LANES)
        sums = np.empty((len(units.bias), 4, LANES), np.float32)
        return ScoringInputs(
            c2, profiles, units.bias, units.class_offsets, response, cells, sums, units.window[1]
        )


def estimate_blocks(images: list[Array], units: OutputLayer) -> list[Array]:
    """Return for each C² in `images` an estimate of the mean Ŝ³ of each block."""
    window = units.window[0] // 2 + 1, units.window[1] // 2 + 1
    downsampled = parallel_map(lambda c2: pool_separable(c2, _DOWNSAMPLING_WEIGHTS, 2), images)
    spectra = _compute_coarse_spectra(units, fourier.choose_tile_shape(window, downsampled))
    return fourier.compute_class_responses(
        downsampled, spectra, window, units.bias, units.class_offsets
    )


def approximate_response(c2: Array, units: OutputLayer) -> Array:
    """Return Ŝ³ for `c2`: exact on the blocks with the highest estimates, else interpolated."""
    (estimate,), (_, height, width) = estimate_blocks([c2], units), c2.shape
    class_count, rows, columns = estimate.shape
    stacked = estimate.reshape(-1, columns)
    enlarged = cv2.resize(stacked, None, fx=2, fy=2).reshape(class_count, 2 * rows, -1)
    response = np.ascontiguousarray(enlarged[:, :height, :width])
    # The blocks around a peak are pooled into its score.
    priorities = (stacked + cv2.dilate(stacked, np.ones((3, 3), np.uint8))).ravel()
    count = min(_EXACT_BLOCK_COUNT, estimate.size)
    blocks = np.flatnonzero(priorities > np.partition(priorities, -count)[-count])
    parallel_map(
        lambda part: _score_blocks(
            part, rows, columns, ScoringInputs.from_units(units, c2, response)
        ),
        np.array_split(blocks, count_available_threads()),
    )
    return response


@lru_cache(maxsize=2)
def _compute_coarse_spectra(units: OutputLayer, tile_shape: tuple[int, int]) -> Array:
    """Return the spectra of the half-size profiles."""
    row_matrix, column_matrix = map(_compute_coarsening_matrix, units.window)
    return fourier.compute_unit_spectra(row_matrix @ units.profiles @ column_matrix.T, tile_shape)


@lru_cache(maxsize=1)
def _pack_profiles(units: OutputLayer) -> Array:
    """Return the profiles in the layout of `ScoringInputs.profiles`."""
    padded = np.pad(units.profiles, ((0, 0), (0, 0), (0, 0), (0, -units.window[1] % LANES)))
    strips = padded.reshape(*padded.shape[:3], -1, LANES).swapaxes(2, 3)
    profiles = buffer_pool.allocate_zeros(*strips.shape)
    profiles[:] = strips
    return profiles


def _compute_coarsening_matrix(side: int) -> Array:
    """Return the matrix that maps `side` weights to their half-resolution equivalents.

    The coarse weights are the least-squares predictor of the mean response at two adjacent
    positions, assuming that the covariance of cells decays with their distance.
    """
    cells, count = np.arange(-side - 4, side + 5), side // 2 + 1
    starts = 2 * (np.arange(count) - count // 2) - 1
    downsampling = ((cells - starts[:, None])[..., None] == np.arange(4)) @ _DOWNSAMPLING_WEIGHTS
    averaging = np.isin(cells[:, None] - (np.arange(side) - side // 2), (0, 1)) / 2
    weighted = downsampling @ (1 + 0.75 ** np.abs(cells[:, None] - cells) ** 1.5)
    return np.asarray(np.linalg.solve(weighted @ downsampling.T, weighted @ averaging), np.float32)


@jit_kernel(refcount=False)
def _score_blocks(blocks: Array, rows: int, columns: int, scoring: ScoringInputs) -> None:
    """Score the `blocks`, which are flat indices into (classes, `rows`, `columns`)."""
    for block in blocks:
        class_index, block_index = divmod(block, rows * columns)
        score_block(class_index, 2 * (block_index // columns), 2 * (block_index % columns), scoring)


@jit_kernel(refcount=False)
def score_block(class_index: int, y: int, x: int, scoring: ScoringInputs) -> None:
    """Compute Eq. 1 for class `class_index` on the 2×2 block at (`y`, `x`)."""
    c2, profiles, bias, class_offsets, response, cells, sums, window_width = scoring
    _, plane_count, strip_count, row_count, _ = profiles.shape
    first_unit, last_unit = class_offsets[class_index], class_offsets[class_index + 1]
    top, left = y - row_count // 2, x - window_width // 2
    for n in range(4 * first_unit, 4 * last_unit):
        store_vector(sums, n, broadcast(c2, 0))
    # One strip at a time stays in the L1 cache while every unit reads it.
    for q in range(plane_count):
        for strip in range(strip_count):
            for row in range(row_count + 1):
                for shift in range(2):
                    values = broadcast(c2, 0)
                    if 0 <= top + row < c2.shape[1]:
                        values = load_masked(c2, (q, top + row, left + strip * LANES + shift))
                    store_vector(cells, 2 * row + shift, values)
            for unit in range(first_unit, last_unit):
                first_row = ((unit * plane_count + q) * strip_count + strip) * row_count
                a, b = load_vector(sums, 4 * unit), load_vector(sums, 4 * unit + 1)
                c, d = load_vector(sums, 4 * unit + 2), load_vector(sums, 4 * unit + 3)
                upper, upper_right = load_vector(cells, 0), load_vector(cells, 1)
                for row in range(row_count):
                    weights = load_vector(profiles, first_row + row)
                    a, b = a + weights * upper, b + weights * upper_right
                    upper = load_vector(cells, 2 * row + 2)
                    upper_right = load_vector(cells, 2 * row + 3)
                    c, d = c + weights * upper, d + weights * upper_right
                for n, total in enumerate((a, b, c, d)):
                    store_vector(sums, 4 * unit + n, total)
    for n in range(4):
        if y + n // 2 < response.shape[1] and x + n % 2 < response.shape[2]:
            best = np.float32(-np.inf)
            for unit in range(first_unit, last_unit):
                best = max(best, reduce_sum(load_vector(sums, 4 * unit + n)) + bias[unit])
            response[class_index, y + n // 2, x + n % 2] = best
