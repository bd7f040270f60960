"""Multithreaded, cache-blocked driver of the context compilation kernels."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import THREAD_COUNT, parallel_map, split_range
from hnet_viewer.context.fast import stencil as kernels
from hnet_viewer.context.fast.blocked_layout import LANES, allocate_blocked, copy_rows
from hnet_viewer.context.grids import Lattice

_MIN_UPDATES_PER_THREAD = 50_000  # Fewer cell updates cost less than dispatching a thread.


class FieldSolver:
    """State buffers of one layer and their iteration. Results do not depend on thread count."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        margin = max(
            abs(a.row_offset) for row_neighbors in lattice.neighbors for a in row_neighbors
        )
        allocate = partial(allocate_blocked, lattice.shape, margin=margin)
        self._current, self._previous = allocate(kernels.STATE_COUNT), allocate(kernels.STATE_COUNT)
        self._stencil = _build_stencil(lattice, self._current.shape[1], margin)
        self._inputs = allocate(kernels.INPUT_COUNT)
        self._local = allocate(kernels.AXIS_DIFFERENCES + len(self._stencil.axes))
        self._copy_to_blocked(np.ones((1, *lattice.shape)), self._inputs, kernels.INSIDE)
        self._v: Array | None = None
        self._confidence: Array | None = None

    def write_cells(self, cells: Array) -> None:
        """Set the state from `cells`, shape (5, rows, columns), as in `FieldState.cells`."""
        self._copy_to_blocked(cells, self._current)

    def clear_context(self, first_quantity: int = kernels.C) -> None:
        """Reset the quantities from `first_quantity` on: c and c·g to 0, and p + r to p."""
        self._current[:, :, first_quantity : kernels.TARGET_X] = 0
        self._copy_to_blocked(
            np.moveaxis(self._lattice.positions, -1, 0), self._current, kernels.TARGET_X
        )

    def read_cells(self) -> Array:
        """Return a copy of the state, shape (5, rows, columns), as in `FieldState.cells`."""
        cells = np.empty((kernels.STATE_COUNT, *self._lattice.shape))
        self._map_row_bands(partial(copy_rows, cells, self._current, 0, True))
        return cells

    def update_local_terms(
        self, v: Array, confidence: Array, lam: float, anchored: bool, contrast: float
    ) -> None:
        """Precompute the terms that depend only on the input and the settings.

        `v` and `confidence` are compared by identity, and copied only if they are new.
        """
        if confidence is not self._confidence:
            self._copy_to_blocked(confidence[None], self._inputs, kernels.CONFIDENCE)
        if v is not self._v:
            self._copy_to_blocked(v[None], self._inputs)
        self._v, self._confidence = v, confidence
        settings = lam, float(anchored), float(contrast)
        compute_terms = partial(
            kernels.compute_local_terms, self._inputs, self._local, self._stencil, *settings
        )
        if not any(self._map_row_bands(compute_terms)):
            # With no edge to replace it, old context would take minutes to decay.
            self.clear_context(kernels.CG_X)

    def run_iterations(self, n: int) -> None:
        """Run `n` iterations in rounds of independent row bands (trapezoidal time tiling).

        A band needs no synchronization if it shrinks at both ends after each iteration. The
        bands of the next round are centered on the previous boundaries, and first compute the
        triangular regions that were skipped there.
        """
        row_count, lag = self._lattice.shape[0], self._stencil.margin
        max_round_length = math.ceil(row_count / (2 * lag * self._choose_thread_count(n)))
        half_band, first_center, previous_count = max_round_length * lag, max_round_length * lag, 0
        while n or previous_count > 1:
            count = min(n, max_round_length)
            centers = range(first_center, row_count + half_band, 2 * half_band)
            parallel_map(partial(self._iterate_band, half_band, previous_count, count), centers)
            if count % 2:
                self._current, self._previous = self._previous, self._current
            n, first_center, previous_count = n - count, half_band - first_center, count

    def compute_max_changes(self) -> tuple[float, float, float]:
        """Return the last iteration's maximum change of c, of g (relative to |g|) and of r."""
        compute_changes = partial(
            kernels.compute_max_changes, self._previous, self._current, self._stencil
        )
        c, g, r = np.max(self._map_row_bands(compute_changes), axis=0)
        return c, g, r

    def _iterate_band(self, half_band: int, previous_count: int, count: int, center: int) -> None:
        """Complete the previous round around row `center`, then iterate that band `count` times."""
        current, previous = self._current, self._previous
        local, stencil = self._local, self._stencil
        if previous_count:
            even, odd = (previous, current) if previous_count % 2 else (current, previous)
            kernels.iterate_rows(
                even, odd, local, stencil, center, center, stencil.margin, previous_count
            )
        start, stop = center - half_band, center + half_band
        kernels.iterate_rows(current, previous, local, stencil, start, stop, -stencil.margin, count)

    def _copy_to_blocked(self, planes: Array, blocked: Array, first_quantity: int = 0) -> None:
        """Copy `planes` into the quantities of `blocked` that start at index `first_quantity`."""
        planes = np.require(planes, np.float64, ["C", "W"])
        self._map_row_bands(partial(copy_rows, planes, blocked, first_quantity, False))

    def _choose_thread_count(self, iterations: int) -> int:
        """Return the number of threads for which `iterations` iterations are enough work."""
        rows, columns = self._lattice.shape
        return max(
            min(THREAD_COUNT, iterations * rows * columns // _MIN_UPDATES_PER_THREAD, rows // 8), 1
        )

    def _map_row_bands[Result](self, function: Callable[[int, int], Result]) -> list[Result]:
        """Call `function(start, stop)` on bands of rows in parallel, and return the results."""
        row_count = self._lattice.shape[0]
        return parallel_map(
            lambda band: function(*band),
            split_range(row_count, math.ceil(row_count / self._choose_thread_count(1))),
        )


def _build_stencil(lattice: Lattice, blocks_per_row: int, margin: int) -> kernels.Stencil:
    """Build the kernels' description of `lattice`, for rows of `blocks_per_row` blocks."""
    row_types = lattice.neighbors
    e = tuple(tuple(b.e for b in row_neighbors if b.order == 1) for row_neighbors in row_types)
    side_count = len(e[0])
    x = lattice.positions[0, :, 0]
    column_x = np.pad(x - x[0], (0, -len(x) % LANES))
    return kernels.Stencil(
        offsets=tuple(
            tuple(a.row_offset * blocks_per_row + a.column_offset for a in row_neighbors)
            for row_neighbors in row_types
        ),
        sigmas=tuple(a.sigma for a in row_types[0]),
        e=e,
        axes=e[0][: side_count if side_count % 2 else side_count // 2],
        row_starts=lattice.row_starts,
        column_x=column_x.reshape(LANES, -1).T.copy(),
        margin=margin,
    )
