"""Rewinding of a context field by checkpointing and deterministic replay of edits."""

import dataclasses
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from operator import attrgetter
from types import EllipsisType
from typing import override

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.fast.stencil import STATE_COUNT
from hnet_viewer.context.field import ContextField, check_iteration_count
from hnet_viewer.context.state import FieldState, validate_rule
from hnet_viewer.parameters import PARAMETER_SPECS

DEFAULT_BUDGET_BYTES = 256_000_000
MAX_CHECKPOINTS = 48  # Keeps small fields far below the budget.
MAX_PLOT_POINTS = 2048
_MAX_SEEK_STATES = 8  # States between checkpoints, cached from a seek until the next step.
_MIN_CHECKPOINT_INTERVAL = 32
_EDIT_COST = 4  # Replaying an edit takes about as long as this many iterations.
_RECORD_BYTES = 1024  # Estimated Python object overhead of an edit or a checkpoint.
_POINT_BYTES = 128
_STATE_BYTES_PER_CELL = 8 * STATE_COUNT


@dataclass(frozen=True, eq=False)
class _ArrayDiff:
    """The new values in the bounding box of an array's changes, which is small for most edits."""

    box: tuple[slice, slice]
    values: Array

    @staticmethod
    def from_arrays(old: Array, new: Array) -> _ArrayDiff | None:
        """Return the difference from `old` to `new`, or None if they are equal."""
        differs = old != new
        rows, columns = np.flatnonzero(differs.any(1)), np.flatnonzero(differs.any(0))
        if not rows.size:
            return None
        box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        return _ArrayDiff(box, new[box].copy())

    def apply_to(self, old: Array) -> Array:
        """Return a copy of `old` with the changed values written into it."""
        new = old.astype(np.promote_types(old.dtype, self.values.dtype), order="C")
        new[self.box] = self.values
        return new


@dataclass(frozen=True, eq=False)
class _FieldEdit:
    """A change of the input or of the settings (lam, rule, contrast) at one iteration."""

    iteration: int
    v: _ArrayDiff | None
    confidence: _ArrayDiff | None
    settings: tuple[float, str, float]

    def apply_to(self, field: ContextField) -> None:
        """Make this edit on `field`."""
        field.lam, field.rule, field.contrast = self.settings
        if self.v or self.confidence:
            field.set_cell_input(
                self.v.apply_to(field.v) if self.v else field.v,
                self.confidence.apply_to(field.confidence) if self.confidence else field.confidence,
            )

    @property
    def nbytes(self) -> int:
        """Estimated memory use in bytes."""
        return _RECORD_BYTES + sum(diff.values.nbytes for diff in (self.v, self.confidence) if diff)


@dataclass(eq=False)
class _HistorySegment:
    """A checkpoint, with the edits and convergence values up to the next checkpoint."""

    checkpoint: FieldState
    nbytes: int
    edits: list[_FieldEdit] = dataclasses.field(default_factory=list)
    convergence_points: list[tuple[int, float]] = dataclasses.field(default_factory=list)


class Timeline:
    """Recorder that steps and edits a field, and restores any earlier iteration bit for bit.

    The state at an iteration includes every edit made at that iteration. Modify the field
    only through the timeline.

    Parameters
    ----------
    field : ContextField
        The field to record, from its current iteration on.
    budget : int, default 256_000_000
        Memory limit in bytes. Above it, the oldest checkpoints are evicted and `earliest`
        increases.

    Attributes
    ----------
    field : ContextField
        The recorded field.
    latest : int
        The last recorded iteration.

    Examples
    --------
    >>> from hnet_viewer.context.history import Timeline
    >>> timeline = Timeline(hv.ContextField(np.eye(16)))
    >>> timeline.step(50)
    >>> timeline.seek(20)
    >>> timeline
    <Timeline of iterations 0 to 50, at 20>
    """

    latest: int

    def __init__(self, field: ContextField, budget: int = DEFAULT_BUDGET_BYTES) -> None:
        self.field = field
        self._budget = budget
        self._latest_state: FieldState | None = None
        """While rewound, the state at `latest`. It shares the budget of `_seek_states`."""
        self._reset_history()

    @override
    def __repr__(self) -> str:
        recorded_range = f"{self.earliest} to {self.latest}"
        return f"<Timeline of iterations {recorded_range}, at {self.field.iteration}>"

    @property
    def earliest(self) -> int:
        """The first iteration that `seek` can restore."""
        return self._segments[0].checkpoint.iteration if self._segments else self.latest

    @property
    def edit_iterations(self) -> tuple[int, ...]:
        """The iterations at which the input or a setting changed."""
        iterations = (edit.iteration for segment in self._segments for edit in segment.edits)
        return tuple(dict.fromkeys(iterations))

    @property
    def convergence_curve(self) -> tuple[Array, Array]:
        """Convergence curve: arrays of iterations and `field.change`, at most 2048 points."""
        points = [point for segment in self._segments for point in segment.convergence_points]
        stride = len(points) // MAX_PLOT_POINTS + 1
        iterations, changes = np.array(points[::-stride][::-1]).reshape(-1, 2).T
        return iterations.astype(np.int64), changes

    def edit(
        self,
        image: Array | None = None,
        confidence: Array | EllipsisType | None = ...,
        lam: float | None = None,
        rule: str | None = None,
        contrast: float | None = None,
    ) -> None:
        """Change the field's input or settings at the current iteration, and record the change.

        Omitted arguments keep their values. If any value differs, the history after the current
        iteration is discarded. An image of another size discards the whole history.

        Parameters
        ----------
        image : ndarray, optional
            The new input, as for `ContextField`.
        confidence : ndarray or None, optional
            The new input confidence, shape (height, width). None means 1 everywhere.
        lam, rule, contrast : optional
            The new settings, as for `ContextField`.

        Raises
        ------
        InputError
            If an argument is invalid. The field is then unchanged.
        """
        field = self.field
        lattice, v, cell_confidence = field.lattice, field.v, field.confidence
        old_settings = field.lam, field.rule, field.contrast
        settings = (
            PARAMETER_SPECS["lam"].validate_value(field.lam if lam is None else lam),
            validate_rule(field.rule if rule is None else rule),
            PARAMETER_SPECS["contrast"].validate_value(
                field.contrast if contrast is None else contrast
            ),
        )
        new_lattice, new_v, new_confidence = field.resample_input(image, confidence)
        if new_lattice != lattice:
            field.set_cell_input(new_v, new_confidence, new_lattice)
            field.lam, field.rule, field.contrast = settings
            self._reset_history()
            return
        edit = _FieldEdit(
            field.iteration,
            _ArrayDiff.from_arrays(v, new_v),
            _ArrayDiff.from_arrays(cell_confidence, new_confidence),
            settings,
        )
        if edit.v or edit.confidence or settings != old_settings:
            self._truncate_history()
            edit.apply_to(field)
            if self._segments:
                self._segments[-1].edits.append(edit)
                self._segments[-1].nbytes += edit.nbytes
            self._update_checkpoints()

    def step(self, n: int = 1) -> None:
        """Advance the field, replaying recorded edits up to `latest` and recording from there on.

        Parameters
        ----------
        n : int, default 1
            Number of iterations.

        Raises
        ------
        InputError
            If `n` is negative or not an integer. Use `seek` to rewind.
        """
        check_iteration_count(n)
        target_iteration = self.field.iteration + n
        self.seek(target_iteration)
        while self.latest < target_iteration:
            self.field.step(
                min(target_iteration - self.latest, max(self._count_steps_to_checkpoint(), 1))
            )
            self.latest = self.field.iteration
            if self._segments:
                self._segments[-1].convergence_points.append((self.latest, self.field.change))
                self._segments[-1].nbytes += _POINT_BYTES
            self._update_checkpoints()

    def seek(self, iteration: int) -> None:
        """Restore the field to its state at a recorded iteration.

        Parameters
        ----------
        iteration : int
            The iteration to restore, clamped to the range from `earliest` to `latest`.
        """
        field, target_iteration = self.field, min(max(iteration, self.earliest), self.latest)
        if target_iteration == field.iteration:
            return
        if field.iteration == self.latest and self._seek_states.maxlen:
            self._latest_state = dataclasses.replace(field.state())
        segment = self._segments[self._count_checkpoints_until(target_iteration) - 1]
        start, replayed_iteration = segment.checkpoint.iteration, field.iteration
        if start <= replayed_iteration < target_iteration:
            self._replay_segment(segment, replayed_iteration, target_iteration)
            return
        cached_states = [
            state for state in self._seek_states if start <= state.iteration <= target_iteration
        ]
        field.restore_own_state(
            max(cached_states, key=lambda state: state.iteration, default=segment.checkpoint)
        )
        replayed_iteration = field.iteration if cached_states else -1
        for stop in range(
            field.iteration + self._seek_stride, target_iteration + 1, self._seek_stride
        ):
            self._replay_segment(segment, replayed_iteration, stop)
            replayed_iteration = stop
            self._seek_states.append(field.state())
        self._replay_segment(segment, replayed_iteration, target_iteration)

    def estimate_state(self, iteration: int) -> FieldState:
        """Interpolate between the stored states around an iteration, without replaying any.

        Parameters
        ----------
        iteration : int
            From `earliest` to `latest`.

        Returns
        -------
        FieldState
            An approximation for display, with the input and settings of the earlier state.

        Examples
        --------
        >>> from hnet_viewer.context.history import Timeline
        >>> timeline = Timeline(hv.ContextField(np.eye(8)))
        >>> timeline.step(10)
        >>> timeline.estimate_state(4).iteration, timeline.field.iteration
        (4, 10)
        """
        states = [self.field.state(), *self._seek_states, *(s.checkpoint for s in self._segments)]
        states += filter(None, [self._latest_state])
        get_iteration = attrgetter("iteration")
        before = max((state for state in states if state.iteration <= iteration), key=get_iteration)
        later_states = (state for state in states if state.iteration >= iteration)
        after = min(later_states, key=get_iteration, default=before)
        fraction = (iteration - before.iteration) / max(after.iteration - before.iteration, 1)
        cells = cv2.addWeighted(
            before.cells.ravel(), 1 - fraction, after.cells.ravel(), fraction, 0
        )
        return dataclasses.replace(
            before, cells=cells.reshape(before.cells.shape), iteration=iteration
        )

    @property
    def nbytes(self) -> int:
        """Estimated memory use of the checkpoints and edits, in bytes."""
        return sum(segment.nbytes for segment in self._segments)

    @property
    def _checkpoint_interval(self) -> int:
        """Iterations between checkpoints: 128 to 512, fewer for a larger field."""
        return min(max(2**23 // self.field.v.size, 128), 512)

    @property
    def _seek_stride(self) -> int:
        """Iterations between the states that `seek` caches."""
        return self._checkpoint_interval // _MAX_SEEK_STATES

    def _count_checkpoints_until(self, iteration: int) -> int:
        return bisect_right(
            self._segments, iteration, key=lambda segment: segment.checkpoint.iteration
        )

    def _replay_segment(
        self, segment: _HistorySegment, replayed_iteration: int, target_iteration: int
    ) -> None:
        """Step to `target_iteration`, applying the edits after `replayed_iteration`."""
        for edit in segment.edits:
            if replayed_iteration < edit.iteration <= target_iteration:
                self.field.step(edit.iteration - self.field.iteration)
                edit.apply_to(self.field)
        self.field.step(target_iteration - self.field.iteration)

    def _reset_history(self) -> None:
        """Discard all stored states, and restart the history at the field's current iteration."""
        # Without cached states, seeking backward would replay most of a segment for each frame.
        capacity = self._budget // (3 * _STATE_BYTES_PER_CELL * self.field.v.size)
        self._seek_states: deque[FieldState] = deque(
            maxlen=min(max(capacity - 1, 0), _MAX_SEEK_STATES)
        )
        self.latest = self.field.iteration
        self._segments: list[_HistorySegment] = []
        self._update_checkpoints()

    def _truncate_history(self) -> None:
        """Discard everything that was recorded after the field's current iteration."""
        current_iteration = self.latest = self.field.iteration
        self._segments = [
            segment
            for segment in self._segments
            if segment.checkpoint.iteration <= current_iteration
        ]
        for segment in self._segments[-1:]:
            while segment.edits and segment.edits[-1].iteration > current_iteration:
                segment.nbytes -= segment.edits.pop().nbytes
            while (
                segment.convergence_points and segment.convergence_points[-1][0] > current_iteration
            ):
                segment.convergence_points.pop()
                segment.nbytes -= _POINT_BYTES

    def _count_steps_to_checkpoint(self) -> int:
        """Return the iterations left until replay is slow enough to justify a new checkpoint."""
        if not self._segments:
            return self._checkpoint_interval
        segment = self._segments[-1]
        replay_cost = self.latest - segment.checkpoint.iteration + _EDIT_COST * len(segment.edits)
        # A young field changes fast, so `estimate_state` needs closer checkpoints.
        max_interval = max(segment.checkpoint.iteration, _MIN_CHECKPOINT_INTERVAL)
        return min(self._checkpoint_interval, max_interval) - replay_cost

    def _update_checkpoints(self) -> None:
        """Add a checkpoint if one is due, and evict the oldest ones to stay within the budget."""
        self._seek_states.clear()
        self._latest_state = None
        self._evict_segments(self._budget)
        if self._segments and self._count_steps_to_checkpoint() > 0:
            return
        v, confidence = self.field.v, self.field.confidence
        array_bytes = _STATE_BYTES_PER_CELL * v.size + v.nbytes + confidence.nbytes
        checkpoint_bytes = 2 * _RECORD_BYTES + array_bytes
        if checkpoint_bytes <= self._budget:
            edits = []
            if self._segments and self._segments[-1].checkpoint.iteration == self.latest:
                # Repeated edits at one iteration. An empty edit keeps this iteration in
                # `edit_iterations`.
                last_edit = self._segments.pop().edits[-1]
                edits.append(dataclasses.replace(last_edit, v=None, confidence=None))
            self._evict_segments(self._budget - checkpoint_bytes)
            # Copy the snapshot, so that it does not retain the g and r cached for drawing.
            checkpoint = dataclasses.replace(self.field.state())
            self._segments.append(_HistorySegment(checkpoint, checkpoint_bytes, edits))

    def _evict_segments(self, budget: int) -> None:
        """Delete the oldest segments until they fit `budget` bytes and `MAX_CHECKPOINTS`."""
        while self._segments and (self.nbytes > budget or len(self._segments) > MAX_CHECKPOINTS):
            del self._segments[0]
