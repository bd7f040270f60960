"""Iterative context compilation (Teichert and Malaka) of one feature layer."""

import math
from collections.abc import Iterator
from numbers import Integral
from types import EllipsisType
from typing import override

import numpy as np
import psutil

from hnet_viewer.arrays import Array
from hnet_viewer.context.fast.solver import FieldSolver
from hnet_viewer.context.grids import Lattice, get_lattice
from hnet_viewer.context.state import MAX_ABS_VALUE, FieldState, is_anchored_rule, validate_rule
from hnet_viewer.data.io.images import compute_float_limits, convert_to_image
from hnet_viewer.errors import InputError
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.preview import NotebookPreview
from hnet_viewer.progress import Progress, ProgressCallback, accepts_progress, ignore_progress

CONVERGENCE_TOLERANCE = 1e-3
"""A field has converged when its `change` is below this value."""
_MAX_UPDATES_PER_BATCH = 1 << 27  # Cell updates; keeps the response to Ctrl+C fast.
_BYTES_PER_CELL = 270


class ContextField(NotebookPreview):
    """Iterative context compilation of a feature layer.

    The iteration gives each cell the dominant nearby gradient g, the translation vector r to
    that gradient, and their confidence c. All three start at 0. Arrays that a field has
    returned are never modified afterwards.

    Parameters
    ----------
    image : ndarray, shape (height, width) or (height, width, channels)
        An image or any feature plane. It is converted to gray values from 0 to 1, as for the
        network. A float64 plane keeps its precision.
    confidence : ndarray, shape (height, width), optional
        Confidence in each input value, from 0 to 1. The default is 1 everywhere. An edge is
        suppressed only where the confidence is exactly 0 on both sides.
    lam : float, default 0.1
        λ, the weight of a cell's local gradient, from 0.003 to 10. Context propagates
        farther at low values.
    grid : {"square", "hexagon", "triangle"}, default "square"
        Shape of the cells.
    rule : {"anchored", "printed"}, default "anchored"
        Update rule for r (Eq. 4). "anchored" follows the paper's text, and "printed" its
        formula, with which r drifts away from the edges.
    orders : int, optional
        Highest order of neighbor that cells exchange context with: up to 2 on squares, 1 on
        hexagons and 3 on triangles. The defaults are 2, 1 and 2.
    contrast : float, default 0
        Gradient threshold, from 0 to 0.5. Smaller input differences are not edges.

    Attributes
    ----------
    iteration : int
        Number of iterations since the last reset.
    v, confidence : ndarray, shape (rows, columns)
        Input value and input confidence of each cell.
    lattice : Lattice
        Geometry of the grid.

    Raises
    ------
    InputError
        If an argument is invalid, or the field would not fit in the available memory.

    Examples
    --------
    >>> image = np.zeros((64, 64))
    >>> image[24:40, 20:48] = 1
    >>> field = hv.ContextField(image, lam=0.1)
    >>> field.settle()
    True
    >>> edge_points = field.positions + field.r
    >>> edge_points.shape
    (64, 64, 2)
    """

    lattice: Lattice
    iteration: int
    v: Array
    confidence: Array
    _is_input_dirty: bool
    _state: FieldState | None  # This and `_change` are computed on first access.
    _change: float | None
    _cells: Array | None  # `_state.cells`, which remains valid after an edit.

    def __init__(
        self,
        image: Array,
        confidence: Array | None = None,
        lam: float = PARAMETER_SPECS["lam"].default,
        grid: str = "square",
        rule: str = "anchored",
        orders: int | None = None,
        contrast: float = 0.0,
    ) -> None:
        self._lam = PARAMETER_SPECS["lam"].validate_value(lam)
        self._rule = validate_rule(rule)
        self._contrast = PARAMETER_SPECS["contrast"].validate_value(contrast)
        image = _to_feature_plane(image)
        self._allocate_solver(get_lattice(grid, orders, image.shape))
        self.set_input(image, confidence)

    def step(self, n: int = 1) -> None:
        """Run exactly `n` iterations, whether or not the field has converged.

        Parameters
        ----------
        n : int, default 1
            Number of iterations.

        Raises
        ------
        InputError
            If `n` is negative or not an integer.

        Examples
        --------
        >>> field = hv.ContextField(np.eye(16))
        >>> field.step(20)
        >>> field.iteration
        20
        """
        check_iteration_count(n)
        if n == 0:
            return
        if self._is_input_dirty:
            lam, anchored = self._lam * self.lattice.lam_scale, is_anchored_rule(self._rule)
            self._solver.update_local_terms(self.v, self.confidence, lam, anchored, self._contrast)
            self._is_input_dirty = False
        self._solver.run_iterations(int(n))
        self.iteration += int(n)
        self._state = self._cells = self._change = None

    @accepts_progress
    def settle(self, progress: Progress = None) -> bool:
        """Iterate until the field converges, for at most `max_iterations` more iterations.

        Parameters
        ----------
        progress : bool or callable, optional
            True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
            and may raise `Cancelled` to stop.

        Returns
        -------
        bool
            Whether the field converged. With the "printed" rule it may not.

        Examples
        --------
        >>> field = hv.ContextField(hv.PATTERNS["Corner"]().image)
        >>> field.settle()
        True
        """
        assert callable(progress)
        for _ in self.iterate_in_batches(progress):
            pass
        return self.converged

    def iterate_in_batches(
        self, progress: ProgressCallback = ignore_progress, iterations: int | None = None
    ) -> Iterator[None]:
        """Run iterations in batches, and yield before the first batch and after each one.

        Batches grow as the field changes more slowly, so that a video with one frame per yield
        shows a steady rate of change.

        Parameters
        ----------
        progress : callable, optional
            Called as `progress(fraction, activity)` before each batch.
        iterations : int, optional
            Total number of iterations. By default, stop at convergence or `max_iterations`.
        """
        side, completed_count = max(self.lattice.shape), 0
        limit = self.max_iterations if iterations is None else iterations
        yield
        while completed_count < limit and not (iterations is None and self.converged):
            fraction = (
                1 - math.exp(-completed_count / (2 * side))
                if iterations is None
                else completed_count / limit
            )
            progress(fraction, f"Iteration {self.iteration}")
            batch_size = min(
                max(completed_count // 20, 1),
                max(_MAX_UPDATES_PER_BATCH // self.v.size, 16),
                limit - completed_count,
            )
            self.step(batch_size)
            completed_count += batch_size
            yield

    def set_input(self, image: Array, confidence: Array | None = None) -> None:
        """Replace the input, keeping c, g and r unless the size of the image changes.

        Parameters
        ----------
        image : ndarray
            The new input, as for the constructor.
        confidence : ndarray, shape (height, width), optional
            Confidence in each input value, from 0 to 1. The default is 1 everywhere.

        Raises
        ------
        InputError
            If an argument is invalid. The field is then unchanged.

        Examples
        --------
        >>> image = hv.PATTERNS["Corner"]().image
        >>> field = hv.ContextField(image)
        >>> field.step(10)
        >>> field.set_input(image[::-1])
        >>> field.iteration, field.converged
        (10, False)
        """
        lattice, v, cell_confidence = self.resample_input(image, confidence)
        self.set_cell_input(v, cell_confidence, lattice)

    def resample_input(
        self, image: Array | None, confidence: Array | EllipsisType | None
    ) -> tuple[Lattice, Array, Array]:
        """Validate an input and resample it to the grid, without changing the field.

        Parameters
        ----------
        image : ndarray or None
            An input as for the constructor, or None for the current one.
        confidence : ndarray, None or ...
            Confidence of shape (height, width), None for 1 everywhere, or `...` for the current
            confidence (1 everywhere if the size changes).

        Returns
        -------
        lattice : Lattice
            The grid for the size of `image`.
        v, confidence : ndarray, shape (rows, columns)
            Input value and confidence of each cell.
        """
        if image is None:
            lattice, v = self.lattice, self.v
        else:
            image = _to_feature_plane(image)
            lattice = get_lattice(self.lattice.grid, self.lattice.orders, image.shape)
            v = lattice.sample_image(image)
        if confidence is ... and lattice == self.lattice:
            return lattice, v, self.confidence
        if confidence is None or confidence is ...:
            return lattice, v, lattice.full_confidence
        confidence = _validate_confidence(confidence, lattice.image_shape)
        return lattice, v, lattice.sample_image(confidence)

    def set_cell_input(self, v: Array, confidence: Array, lattice: Lattice | None = None) -> None:
        """Replace the input with values that are already sampled per cell.

        Parameters
        ----------
        v, confidence : ndarray, shape (rows, columns)
            Input value and confidence. They are not copied and must not be modified afterwards.
        lattice : Lattice, optional
            Their grid; by default the current one. A different grid resets the field.

        Raises
        ------
        InputError
            If the arrays do not have the shape of `lattice`.
        """
        lattice = lattice or self.lattice
        if not v.shape == confidence.shape == lattice.shape:
            raise InputError(
                f"v and confidence must have shape {lattice.shape}, "
                f"got {v.shape} and {confidence.shape}"
            )
        if lattice != self.lattice:
            self._allocate_solver(lattice)
        self.v, self.confidence = v, confidence
        self._invalidate_caches()

    def reset_state(self) -> None:
        """Return to iteration 0, where c, g and r are 0, keeping the input and the settings."""
        self._solver.clear_context()
        self.iteration, self._cells = 0, None
        self._invalidate_caches()

    def state(self) -> FieldState:
        """Return an immutable snapshot of the current iteration.

        Returns
        -------
        FieldState
            The input, the settings, and each cell's confidence c, gradient g and translation
            vector r. Later iterations do not modify it.

        Examples
        --------
        >>> field = hv.ContextField(np.eye(16))
        >>> snapshot = field.state()
        >>> field.step(5)
        >>> snapshot
        <FieldState of 16×16 squares at iteration 0>
        """
        if self._state is None:
            lattice = self.lattice
            self._cells = self._solver.read_cells() if self._cells is None else self._cells
            self._state = FieldState(
                lattice.grid, lattice.orders, lattice.image_shape, self.v, self.confidence,
                self._cells, self._lam, self._rule, self._contrast, self.iteration,
            )  # fmt: skip
        return self._state

    def restore_state(self, state: FieldState) -> None:
        """Load a snapshot, including its grid, input, settings and iteration number.

        Parameters
        ----------
        state : FieldState
            A snapshot of this or any other field.

        Raises
        ------
        InputError
            If `state` contains values that are not finite or are out of range.
        """
        _check_range("context field: v", state.v, -MAX_ABS_VALUE, MAX_ABS_VALUE)
        _check_range("context field: confidence", state.confidence, 0, 1)
        _check_range("context field: cells", state.cells, -4 * MAX_ABS_VALUE, 4 * MAX_ABS_VALUE)
        self.restore_own_state(state)
        self._cells = None  # `state.cells` may have another dtype or layout.

    def restore_own_state(self, state: FieldState) -> None:
        """Load a snapshot that a field has returned, like `restore_state` but without validation.

        Parameters
        ----------
        state : FieldState
            An unmodified result of `state`.
        """
        self.set_cell_input(state.v, state.confidence, state.lattice)
        self._solver.write_cells(state.cells)
        self._lam, self._rule, self._contrast = state.lam, state.rule, state.contrast
        self.iteration, self._cells = state.iteration, state.cells

    @property
    def change(self) -> float:
        """Maximum change of any cell in the last iteration; infinite after an edit.

        It is the largest of |Δr|, |Δc| / m and |Δg| / (m·|g|), where m = min(λ, 1) compensates
        for slower convergence at low λ. The change of g is relative because |g| is very small
        far from an edge.
        """
        if self._change is None:
            c, g, r = self._solver.compute_max_changes()
            self._change = float(max(r, max(c, g) / min(self._lam, 1)))
        return self._change

    @property
    def converged(self) -> bool:
        """Whether `change` is below the convergence tolerance of 1e-3."""
        return self.change < CONVERGENCE_TOLERANCE

    @property
    def max_iterations(self) -> int:
        """Iteration limit of `settle`: 15 × (the longer side in cells + 100)."""
        return 15 * (max(self.lattice.shape) + 100)

    @property
    def lam(self) -> float:
        """λ, the weight of a cell's local gradient, from 0.003 to 10. Settable at any iteration."""
        return self._lam

    @lam.setter
    def lam(self, value: float) -> None:
        if PARAMETER_SPECS["lam"].validate_value(value) != self._lam:
            self._lam = float(value)
            self._invalidate_caches()

    @property
    def rule(self) -> str:
        """Update rule for r (Eq. 4), "anchored" or "printed". Settable at any iteration."""
        return self._rule

    @rule.setter
    def rule(self, value: str) -> None:
        if validate_rule(value) != self._rule:
            self._rule = value
            self._invalidate_caches()

    @property
    def contrast(self) -> float:
        """Smallest input difference that is an edge, from 0 to 0.5. Settable at any iteration."""
        return self._contrast

    @contrast.setter
    def contrast(self, value: float) -> None:
        if PARAMETER_SPECS["contrast"].validate_value(value) != self._contrast:
            self._contrast = float(value)
            self._invalidate_caches()

    @property
    def positions(self) -> Array:
        """Center p = (x, y) of each cell in input pixels, shape (rows, columns, 2)."""
        return self.lattice.positions

    @property
    def c(self) -> Array:
        """Confidence in g and r, from 0 to 1, shape (rows, columns)."""
        return self.state().c

    @property
    def g(self) -> Array:
        """Dominant nearby gradient (x, y), shape (rows, columns, 2); 0 in cells without context."""
        return self.state().g

    @property
    def r(self) -> Array:
        """Translation vector (x, y) to that gradient in input pixels, shape (rows, columns, 2)."""
        return self.state().r

    @property
    def referenced(self) -> Array:
        """g(p + r), the gradient in the cell that r points to, shape (rows, columns, 2)."""
        return self.state().referenced

    @override
    def __repr__(self) -> str:
        return f"<ContextField of {self.lattice.describe_cells()} at iteration {self.iteration}>"

    def _allocate_solver(self, lattice: Lattice) -> None:
        """Allocate the buffers for `lattice` and reset. Raise `InputError` if memory is too low."""
        required_bytes = _BYTES_PER_CELL * math.prod(lattice.shape)
        available_bytes = _get_available_memory()
        if required_bytes > available_bytes:
            raise InputError(
                f"image: its context field needs {required_bytes / 1e9:.1f} GB of memory, and "
                f"{available_bytes / 1e9:.1f} GB are free. Downsample the image"
            )
        self._solver = FieldSolver(lattice)
        self.lattice = lattice
        self.reset_state()

    def _invalidate_caches(self) -> None:
        """Mark the input as changed, discard the snapshot, and reset `change` to infinity."""
        self._is_input_dirty = True
        self._state, self._change = None, math.inf


def check_iteration_count(n: int) -> None:
    """Raise `InputError` unless `n` is a non-negative integer."""
    if not isinstance(n, Integral) or n < 0:
        raise InputError(f"n (the iteration count) must be a non-negative integer, got {n!r}")


def _get_available_memory() -> int:
    """Return the available system memory in bytes."""
    return int(psutil.virtual_memory().available)


def _to_feature_plane(image: Array) -> Array:
    """Convert `image` as the network does, except that a float64 plane keeps its precision."""
    is_plane = isinstance(image, np.ndarray) and image.ndim == 2 and image.size
    if not (is_plane and image.dtype in ("f4", "f8")):
        return convert_to_image(image)
    low, high = float(image.min()), float(image.max())
    if not -MAX_ABS_VALUE < low <= high < MAX_ABS_VALUE:
        return convert_to_image(image)  # Rejects NaN and infinity, and masks no-data values.
    black, white = compute_float_limits(low, high)
    return image if (black, white) == (0, 1) else (image - black) / (white - black)


def _validate_confidence(confidence: Array, shape: tuple[int, int]) -> Array:
    """Return `confidence` as floats. Raise `InputError` unless it has `shape` and is in 0..1."""
    confidence = np.asarray(confidence)
    if confidence.shape != shape or confidence.dtype.kind not in "biuf":
        raise InputError(
            f"confidence must be a real array of the image's shape {shape}, "
            f"got {confidence.dtype} of shape {confidence.shape}"
        )
    _check_range("confidence", confidence, 0, 1)
    return confidence if confidence.dtype == np.float64 else confidence.astype(np.float32)


def _check_range(name: str, values: Array, low: float, high: float) -> None:
    """Raise InputError unless all `values` are finite and from `low` to `high`, inclusive."""
    min_value, max_value = float(values.min()), float(values.max())
    if not (math.isfinite(min_value) and math.isfinite(max_value)):
        raise InputError(f"{name} must be finite, got NaN or infinite values")
    if min_value < low or max_value > high:
        raise InputError(
            f"{name} must be from {low:g} to {high:g}, got {min_value:g} to {max_value:g}"
        )
