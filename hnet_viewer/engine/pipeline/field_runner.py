"""Iteration of the context field in real time, synchronized with the workspace."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import zip_longest

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import split_range
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.history import DEFAULT_BUDGET_BYTES, Timeline
from hnet_viewer.context.state import FieldState
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.workspace import ContextConfig, FieldSnapshot, Playback, Workspace

_MAX_STORED_FIELD_BYTES = 1 << 20
_REPLAY_ITERATIONS_PER_CELL = 10
"""Iterations, per cell of the longer side, after which a field has converged."""
_FRAME_INTERVAL_SECONDS = 1 / 60
_MAX_LAG_SECONDS = 0.2
_MAX_ITERATIONS_PER_SAMPLE = 16
"""Maximum iterations per `Timeline.step` call, which records one convergence sample."""
_MAX_CELL_UPDATES_PER_FRAME = 1_500_000
"""Budget of cell updates that leaves most of a frame interval for other work."""
_MIN_EXACT_SCRUB_ITERATIONS = 16
"""If fewer iterations fit in that budget, scrubbing shows interpolated states."""


class ReferenceMode(Enum):
    """How the reference field differs from the primary one."""

    ORIGINAL_IMAGE = auto()
    """Its input is the original image of the top-down transformation."""
    OTHER_RULE = auto()
    """It uses the r update rule that is not selected."""


@dataclass(frozen=True, eq=False)
class FieldOutput:
    """The context field at the displayed iteration, with the extent of its timeline."""

    snapshot: FieldSnapshot
    image: Array
    earliest_iteration: int
    latest_iteration: int
    edit_iterations: tuple[int, ...]
    is_edited: bool
    """Whether the state may depend on an input other than the current one."""
    converged: bool
    recorded_config: ContextConfig | None
    """After a rewind, the configuration at this iteration if it is not the current one."""
    is_seeking: bool
    """Whether the target iteration is yet to be reached."""
    estimate: FieldSnapshot | None = None
    """While scrubbing, an approximation at the target iteration, for display only."""

    @property
    def state(self) -> FieldState:
        """The displayed state of the primary field."""
        return (self.estimate or self.snapshot).state

    @property
    def reference_state(self) -> FieldState | None:
        """The displayed state of the reference field, if there is one."""
        return (self.estimate or self.snapshot).reference_state

    def embed_in_workspace(self, workspace: Workspace) -> Workspace:
        """Return `workspace` set to open at this iteration, for use as a lesson step.

        A small field is embedded as a snapshot. A large one is recomputed when the step opens,
        because 200 snapshots would exceed the file size limit. The exception is a field paused
        in the transition between two inputs, which cannot be recomputed.
        """
        is_paused_in_transition = self.is_edited and not (
            self.converged or workspace.playback.playing
        )
        if self.state.cells.nbytes <= _MAX_STORED_FIELD_BYTES or is_paused_in_transition:
            return workspace.with_snapshot(self.snapshot)
        target = min(
            self.state.iteration, _REPLAY_ITERATIONS_PER_CELL * max(self.state.image_shape)
        )
        return replace(
            workspace, playback=replace(workspace.playback, start=None, target_iteration=target)
        )


def get_field_input(network_output: NetworkOutput) -> tuple[Array, Array | None]:
    """Return the (height, width) input image of the context field, and its confidence map."""
    workspace = network_output.workspace
    source, confidence = workspace.context.source, workspace.canvas.confidence
    if not isinstance(source, PlaneRef):
        return remove_rounding_noise(workspace.canvas.image), confidence
    plane = network_output.get_planes(source.layer, source.stage)[source.index]
    if confidence is not None:
        confidence = cv2.resize(confidence, plane.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return remove_rounding_noise(plane), confidence


def get_other_rule(config: ContextConfig) -> str:
    """Return the r update rule that `config` does not select."""
    return "printed" if config.rule == "anchored" else "anchored"


def create_field(config: ContextConfig, image: Array, confidence: Array | None) -> ContextField:
    """Create a context field for `image` and `confidence` with the settings in `config`."""
    return ContextField(
        image, confidence, config.lam, config.grid, config.rule, config.orders, config.contrast
    )


def prepare_still_image(workspace: Workspace) -> Workspace:
    """Return `workspace` with all running animations set to their end, for a figure."""
    playback, view_state = workspace.playback, workspace.view_state
    if playback.playing:
        start = playback.start.state.iteration if playback.start else 0
        playback = replace(
            playback, target_iteration=start + 2 * max(workspace.canvas.background.shape)
        )
    if view_state.is_animating:
        view_state = replace(view_state, replay_position=1)
    return replace(workspace, playback=playback, view_state=view_state)


def remove_rounding_noise(image: Array) -> Array:
    """Round `image` to 4 decimals.

    Resampling and transforms leave errors of about 1e-7, which the field treats as edges.
    """
    return np.round(image, 4)


class FieldRunner:
    """One run of the context field and its timeline. Only the compute thread may use it.

    With a `reference_mode`, a reference field is iterated in lockstep with the primary one.
    """

    def __init__(
        self,
        network_output: NetworkOutput,
        previous: FieldRunner | None,
        reference_mode: ReferenceMode | None,
    ) -> None:
        workspace = network_output.workspace
        self._run_key, self._reference_mode = _get_run_key(network_output), reference_mode
        self._image, self._confidence = get_field_input(network_output)
        field_count = 2 if self._reference_mode else 1
        fields = [
            create_field(workspace.context, self._image, self._confidence)
            for _ in range(field_count)
        ]
        self._convergence_history = self._restored_history = np.empty((2, 0))
        self._plotted_iteration = 0
        is_new_run = previous is None or previous._playback.run_id != workspace.playback.run_id
        if is_new_run and (start := workspace.playback.start):
            states = [start.state, start.reference_state][:field_count]
            if all(state and state.lattice == fields[0].lattice for state in states):
                for field, state in zip(fields, filter(None, states), strict=True):
                    field.restore_state(state)
                self._restored_history = start.convergence_history
        self.timeline, *reference_timelines = (
            Timeline(field, DEFAULT_BUDGET_BYTES // field_count) for field in fields
        )
        self._reference_timeline = reference_timelines[0] if reference_timelines else None
        self._last_inputs: tuple[object, ...] = ()
        self._config_history: list[tuple[int, ContextConfig]] = []
        self._current_config: ContextConfig | None = None
        self._playback: Playback = workspace.playback
        self._last_step_time: float | None = None
        self._estimated_iteration: int | None = None
        """The displayed iteration, while the fields have not moved to it."""

    def can_continue(
        self, network_output: NetworkOutput, reference_mode: ReferenceMode | None
    ) -> bool:
        """Return whether this run is compatible with the workspace of `network_output`.

        A reference field cannot be added to a run, because it must exist from iteration 0.
        """
        has_reference = reference_mode in (None, self._reference_mode)
        return has_reference and _get_run_key(network_output) == self._run_key

    def update_field(
        self,
        network_output: NetworkOutput,
        reference_mode: ReferenceMode | None,
        is_scrubbing: bool = False,
    ) -> FieldOutput:
        """Apply any input change, run the iterations that are due, and return the result.

        If `is_scrubbing`, a recorded iteration that is slow to replay is only estimated.
        """
        if not reference_mode:
            self._reference_timeline = self._reference_mode = None
        self._apply_inputs(network_output)
        self._playback = playback = network_output.workspace.playback
        if playback.playing or playback.target_iteration is None:
            self._seek_to_estimate()
        target = self._get_target_iteration(playback)
        self._estimated_iteration = (
            target if is_scrubbing and self._is_slow_replay(target) else None
        )
        estimate = None
        if self._estimated_iteration is None:
            self._advance_playback()
        else:
            estimate = self._create_snapshot(lambda timeline: timeline.estimate_state(target))
        config_index = max(self._count_configs_until(self._estimated_iteration) - 1, 0)
        timeline, recorded_config = self.timeline, self._config_history[config_index][1]
        return FieldOutput(
            self._create_snapshot(lambda timeline: timeline.field.state()),
            self._image,
            self._earliest_iteration,
            timeline.latest,
            timeline.edit_iterations,
            bool(self._earliest_iteration or any(timeline.edit_iterations)),
            self._is_converged and not estimate,
            None if recorded_config is self._current_config else recorded_config,
            self._count_iterations_to_target() != 0,
            estimate,
        )

    def run_iterations(self, iteration_count: int) -> None:
        """Advance the primary and reference fields by `iteration_count` iterations."""
        for timeline in self._timelines:
            for start, stop in split_range(iteration_count, _MAX_ITERATIONS_PER_SAMPLE):
                timeline.step(stop - start)

    def run_until_converged(self) -> None:
        """Iterate until the primary field has converged or reached its iteration limit."""
        field = self.timeline.field
        while not field.converged and self.timeline.latest < field.max_iterations:
            self.run_iterations(4 * _MAX_ITERATIONS_PER_SAMPLE)

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the next iteration, or None if paused, converged or estimated."""
        if self._count_iterations_to_target():
            return 0 if self._estimated_iteration is None else None
        if self._last_step_time is None:
            return None
        return max(
            self._last_step_time
            + max(1 / self._playback.speed, _FRAME_INTERVAL_SECONDS)
            - time.monotonic(),
            0,
        )

    @property
    def _timelines(self) -> list[Timeline]:
        return (
            [self.timeline, self._reference_timeline]
            if self._reference_timeline
            else [self.timeline]
        )

    @property
    def _earliest_iteration(self) -> int:
        """The earliest iteration that every timeline can restore."""
        return max(timeline.earliest for timeline in self._timelines)

    @property
    def _is_converged(self) -> bool:
        """Whether the field is at its latest iteration and it and any reference have converged."""
        is_at_latest = self.timeline.field.iteration == self.timeline.latest
        return is_at_latest and all(timeline.field.converged for timeline in self._timelines)

    @property
    def _max_iterations_per_frame(self) -> int:
        cell_count = self.timeline.field.v.size * len(self._timelines)
        return max(_MAX_CELL_UPDATES_PER_FRAME // cell_count, 1)

    def _is_slow_replay(self, target: int) -> bool:
        """Return whether `target` is recorded, and may take longer than a frame to restore."""
        max_iterations, timeline = self._max_iterations_per_frame, self.timeline
        is_near = 0 <= target - timeline.field.iteration <= max_iterations
        return (
            max_iterations < _MIN_EXACT_SCRUB_ITERATIONS
            and not is_near
            and target <= timeline.latest
        )

    def _seek_to_estimate(self) -> None:
        """Move the fields to the displayed iteration, where an edit or playback starts."""
        if self._estimated_iteration is not None:
            for timeline in self._timelines:
                timeline.seek(self._estimated_iteration)

    def _create_snapshot(self, get_state: Callable[[Timeline], FieldState]) -> FieldSnapshot:
        reference_state = get_state(self._reference_timeline) if self._reference_timeline else None
        return FieldSnapshot(
            get_state(self.timeline), reference_state, self._get_convergence_history()
        )

    def _get_convergence_history(self) -> Array:
        """Return the (2, n) convergence history, refreshed 5 times a second during playback."""
        latest = self.timeline.latest
        refresh_interval = self._playback.speed / 5 if self._last_step_time else 0
        if (
            latest < self._plotted_iteration
            or latest > self._plotted_iteration + refresh_interval
            or not self._convergence_history.size
        ):
            changes = np.nan_to_num(np.stack(self.timeline.convergence_curve), posinf=1e9)
            self._convergence_history = np.hstack([self._restored_history, changes])
            self._plotted_iteration = latest
        return self._convergence_history

    def _apply_inputs(self, network_output: NetworkOutput) -> None:
        """Pass the input image and parameters to the timelines, if they have changed."""
        workspace = network_output.workspace
        config, source = workspace.context, workspace.context.source
        planes = (
            network_output.get_planes(source.layer, source.stage)
            if isinstance(source, PlaneRef)
            else None
        )
        inputs = (config, workspace.canvas, planes, workspace.top_down.original)
        is_config_new, *is_input_new = (
            new is not old for new, old in zip_longest(inputs, self._last_inputs)
        )
        if not (is_config_new or any(is_input_new)):
            return
        if any(is_input_new):
            self._image, self._confidence = get_field_input(network_output)
        self._last_inputs, confidence = inputs, self._confidence
        self._seek_to_estimate()
        self.timeline.edit(self._image, confidence, config.lam, config.rule, config.contrast)
        if self._reference_timeline and self._reference_mode is ReferenceMode.OTHER_RULE:
            self._reference_timeline.edit(
                self._image, confidence, config.lam, get_other_rule(config), config.contrast
            )
        elif self._reference_timeline:
            original = workspace.top_down.original
            has_same_shape = original is not None and original.shape == self._image.shape
            image = original if has_same_shape else self._image
            self._reference_timeline.edit(image, None, config.lam, config.rule, config.contrast)
        self._record_config(config)

    def _record_config(self, config: ContextConfig) -> None:
        """Record `config` at the current iteration, so that a rewind can restore the controls."""
        iteration = self.timeline.field.iteration
        first_index = max(self._count_configs_until(self._earliest_iteration) - 1, 0)
        # Copying the drawing drops its cached rendered image, which saves memory.
        self._current_config = replace(config, drawing=replace(config.drawing))
        future = (
            self._config_history[self._count_configs_until() :]
            if self.timeline.latest > iteration
            else []
        )
        past = self._config_history[first_index : self._count_configs_until(iteration - 1)]
        self._config_history = [*past, (iteration, self._current_config), *future]

    def _count_configs_until(self, iteration: int | None = None) -> int:
        """Return the number of configurations recorded up to `iteration` (default: current)."""
        iteration = self.timeline.field.iteration if iteration is None else iteration
        return bisect_right(self._config_history, iteration, key=lambda entry: entry[0])

    def _advance_playback(self) -> None:
        """Move toward the target iteration, or run the iterations due at the playback speed."""
        playback = self._playback
        max_iterations = self._max_iterations_per_frame
        iteration_count = 0
        if self._count_iterations_to_target():
            target = self._get_target_iteration(playback)
            for timeline in self._timelines:
                timeline.seek(target)
            iteration_count = min(max(self._count_iterations_to_target(), 0), 8 * max_iterations)
            self._last_step_time = time.monotonic()  # Playback continues from the target.
        elif playback.playing and not self._is_converged:
            now = time.monotonic()
            # Limit the lag, so that the field does not skip ahead after a stall.
            self._last_step_time = max(
                self._last_step_time or now, now - max(1 / playback.speed, _MAX_LAG_SECONDS)
            )
            due_count = math.floor((now - self._last_step_time) * playback.speed + 1e-6)
            iteration_count = min(due_count, max_iterations)
            self._last_step_time = (
                now
                if due_count > max_iterations
                else self._last_step_time + due_count / playback.speed
            )
        self.run_iterations(iteration_count)
        if not playback.playing or self._is_converged:
            self._last_step_time = None

    def _get_target_iteration(self, playback: Playback) -> int:
        """Return the iteration to seek to, or the current one if there is no pending target."""
        is_reached = playback.playing and (playback.target_iteration or 0) <= self.timeline.latest
        if playback.target_iteration is None or is_reached:
            return self.timeline.field.iteration
        return max(playback.target_iteration, self._earliest_iteration)

    def _count_iterations_to_target(self) -> int:
        """Return the signed distance to the target iteration, negative for a backward seek."""
        return self._get_target_iteration(self._playback) - self.timeline.field.iteration


def _get_run_key(network_output: NetworkOutput) -> tuple[object, ...]:
    """Return the settings that are fixed for a run: its id, grid, orders and shape."""
    workspace = network_output.workspace
    config, source = workspace.context, workspace.context.source
    if isinstance(source, PlaneRef):
        shape = network_output.get_planes(source.layer, source.stage).shape[1:]
    else:
        shape = workspace.canvas.background.shape
    return workspace.playback.run_id, config.grid, config.orders, shape
