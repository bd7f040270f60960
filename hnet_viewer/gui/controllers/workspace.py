"""The main update loop: control → new workspace → compute thread → output → panels."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PyQt6.QtCore import QObject, Qt, QTimer, pyqtSignal

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.displayed_panels import plays_object_field
from hnet_viewer.engine.experiment_runner import update_report
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.latest_value_queue import LatestValueQueue
from hnet_viewer.engine.pipeline.output import PipelineOutput, PipelineRequest, Renderer
from hnet_viewer.engine.pipeline.worker import PipelineWorker
from hnet_viewer.engine.state.dirty_tracker import DirtyTracker
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.state.undo_stack import UndoStack, UndoState, describe_edit
from hnet_viewer.engine.state.view_state import Tab, ViewState
from hnet_viewer.engine.teaching.lessons import LessonProgress
from hnet_viewer.engine.workspace import Playback, Workspace
from hnet_viewer.gui.controllers.jobs import JobManager, wait_until
from hnet_viewer.gui.controllers.tool_state import ToolState
from hnet_viewer.storage import DocumentId

GESTURE_PAUSE_SECONDS = 0.5
"""How long jobs stay paused after a drag's last movement, unless the drag ends sooner."""


class WorkspaceController(QObject):
    """Owner of the current workspace, the undo stack and the newest pipeline output.

    All methods must be called on the GUI thread. Panels have no other controller, so they
    use the `*_requested` and `false_positive_marked` signals to reach the rest of the window.
    """

    changed = pyqtSignal()
    """Emitted when the workspace, the lesson, the job results or the dirty state changes."""
    output_ready = pyqtSignal(PipelineOutput)
    """Emitted with each new output of the compute thread."""
    gesture_ended = pyqtSignal()
    """Emitted when a drag or a key press has ended."""
    closing = pyqtSignal()
    """Emitted by `close`, before the threads are stopped."""
    failed = pyqtSignal(Exception)
    message_posted = pyqtSignal(str)
    """Emitted with a transient message for the status bar."""
    mistake_requested = pyqtSignal(object)
    """Emitted with an evaluation error that the user wants to inspect."""
    changed_image_requested = pyqtSignal(object)
    """Emitted with a test image to open in both A and B."""
    chapter_requested = pyqtSignal(str)
    """Emitted with the key of a built-in lesson to open."""
    false_positive_marked = pyqtSignal(ObjectSelection)
    """Emitted with a detection that the user has marked as a false positive."""
    _output_queued = pyqtSignal()

    def __init__(self, workspace: Workspace, pixel_ratio: float | None = None) -> None:
        super().__init__()
        self.workspace = workspace
        """The workspace that the controls show. While rewound, it has that iteration's config."""
        self.output: PipelineOutput | None = None
        self.results = JobResults()
        self.undo_stack = UndoStack()
        self.jobs = JobManager(self.failed.emit, self)
        self.dirty_tracker = DirtyTracker()
        self.lesson_progress: LessonProgress | None = None
        self.hides_hints = False
        """Whether to hide what would solve a lesson step's exercise. See `LessonStep`."""
        self.scene_tools, self.field_tools = ToolState(self), ToolState(self)
        self.pixel_ratio = pixel_ratio
        """Device pixel ratio for offscreen rendering. None uses the screen's."""
        self.latest_workspace = workspace
        """The workspace sent to the compute thread. While rewound, it includes the later edits."""
        self.dirty_tracker.mark_clean(workspace, has_file=False)
        self._subscriptions: dict[Renderer, Viewport] = {}
        # Not signal connections, because Qt acquires the GIL anew for each of hundreds of slots.
        self._output_callbacks: dict[Renderer, Callable[[PipelineOutput], None]] = {}
        self._observers: list[Callable[[], None]] = []
        self.changed.connect(self._notify_observers)
        self._request: PipelineRequest | None = None
        self._is_change_pending = False
        self._output_queue: LatestValueQueue[PipelineOutput] = LatestValueQueue(
            self._output_queued.emit
        )
        self._output_queued.connect(self._on_output_queued, Qt.ConnectionType.QueuedConnection)
        self._worker = PipelineWorker(self._output_queue.put, self.failed.emit)
        # Panels subscribe one by one during layout. This timer coalesces them into one request.
        self._submit_timer = QTimer(self)
        self._submit_timer.setSingleShot(True)
        self._submit_timer.timeout.connect(self._submit_request)
        self._submit_timer.start(0)

    @property
    def is_current(self) -> bool:
        """Whether `output` is the result of the latest request."""
        matches_request = self.output is not None and self.output.request is self._request
        return matches_request and not self._submit_timer.isActive()

    @property
    def is_final(self) -> bool:
        """Whether `output` is current and no further output will follow for its request."""
        return self.is_current and bool(self.output and self.output.is_final)

    def observe_value[Value](
        self, selector: Callable[[Workspace], Value], callback: Callable[[Value], object]
    ) -> None:
        """Call `callback` with `selector(workspace)` now, and whenever that value changes."""
        last_value: list[Any] = [math.nan]

        def notify_if_changed() -> None:
            if (value := selector(self.workspace)) != last_value[0]:
                last_value[0] = value
                callback(value)

        self._observers.append(notify_if_changed)
        notify_if_changed()

    def apply_edit(self, workspace: Workspace, gesture: object = None) -> None:
        """Make `workspace` current, as an undo step.

        Edits with the same `gesture` are merged into one step until `end_gesture` is called.
        They also pause long jobs, so that the drag gets the cores, and emit `changed` at most
        once for each output.
        """
        if workspace != self.workspace:
            if gesture is not None:
                self.jobs.pause_jobs(GESTURE_PAUSE_SECONDS)
            is_coalesced = self.undo_stack.continues_gesture(gesture) and not self.is_current
            self.undo_stack.push_state(self._undo_state, gesture)
            self.set_workspace(workspace, is_coalesced)

    def edit_lesson(self, lesson_progress: LessonProgress, gesture: object = None) -> None:
        """Replace the lesson state as an undo step, merged by `gesture` as in `apply_edit`."""
        self.undo_stack.push_state(self._undo_state, gesture)
        self.lesson_progress = lesson_progress
        self.update_dirty_state()

    def store_answer(self, lesson_progress: LessonProgress) -> None:
        """Replace the lesson state without an undo step."""
        self.lesson_progress = lesson_progress
        self.update_dirty_state()

    def set_hints_hidden(self, is_hidden: bool) -> None:
        """Set `hides_hints`, and emit `changed` if that changes it."""
        if is_hidden != self.hides_hints:
            self.hides_hints = is_hidden
            self.changed.emit()

    def get_reset_value(self, name: str) -> float:
        """Return the value that a reset gives the parameter `name`.

        That is the value in the current lesson step, unless the user has switched to a model
        with other trained parameters. Otherwise it is the trained value.
        """
        step_workspace = self.lesson_progress and self.lesson_progress.current_step.workspace
        trained_parameters = self.workspace.model.trained_parameters
        if step_workspace and step_workspace.model.trained_parameters == trained_parameters:
            return step_workspace.get_value(name)
        return self.workspace.get_trained_value(name)

    def end_gesture(self) -> None:
        """End the current gesture, so that the next edit starts a new undo step."""
        self.undo_stack.end_gesture()
        self.jobs.pause_jobs(0)
        self._emit_pending_change()
        self.gesture_ended.emit()

    def set_workspace(self, workspace: Workspace, is_coalesced: bool = False) -> None:
        """Make `workspace` current without an undo step.

        If `is_coalesced`, `changed` is emitted with the next output, or when the gesture ends.
        """
        drawing, latest_context = workspace.context.drawing, self.latest_workspace.context
        if _has_same_field_input(self.workspace, workspace):
            # A rewound config is only displayed. As an edit, it would truncate the timeline.
            self.workspace = workspace
            self.latest_workspace = replace(workspace, context=latest_context)
        else:
            if (
                drawing.document_id is latest_context.drawing.document_id
                and self.workspace.context.drawing.items != latest_context.drawing.items
            ):
                # Editing a rewound drawing forks a new document, so the later strokes are not lost.
                branch = replace(drawing, document_id=DocumentId())
                workspace = replace(workspace, context=replace(workspace.context, drawing=branch))
            self.workspace = self.latest_workspace = workspace
        self._submit_request()
        self.dirty_tracker.record_state(self.latest_workspace)
        self._is_change_pending = True
        if not is_coalesced:
            self._emit_pending_change()

    def open_workspace(
        self, workspace: Workspace, lesson_progress: LessonProgress | None = None
    ) -> None:
        """Switch to a copy of a stored `workspace`, including its stored context field."""
        view_state = replace(workspace.view_state, is_effect_open=False)
        copy = replace(workspace.with_new_ids(), view_state=view_state)
        self.dirty_tracker.mark_clean(copy, has_file=False)
        self.restore_workspace(copy, lesson_progress)

    def restore_workspace(
        self, workspace: Workspace, lesson_progress: LessonProgress | None = None
    ) -> None:
        """Switch to `workspace` itself as an undo step, and start a new context run."""
        self.undo_stack.push_state(self._undo_state)
        playback = replace(workspace.playback, run_id=self.workspace.playback.run_id + 1)
        self._restore_state(UndoState(replace(workspace, playback=playback), lesson_progress))

    def update_dirty_state(self) -> None:
        """Pass the workspace and the lesson to the dirty tracker, and emit `changed`."""
        self._is_change_pending = False
        self.dirty_tracker.record_state(self.latest_workspace)
        if self.lesson_progress:
            self.dirty_tracker.record_state(self.lesson_progress.lesson)
        self.changed.emit()

    def create_snapshot(self) -> Workspace:
        """Return the workspace with the displayed context field and report, ready to be saved."""
        workspace = update_report(self.workspace, self.results)
        return workspace.with_snapshot(
            self.output.canvas_field_output.snapshot if self.output else None
        )

    def undo_edit(self) -> None:
        """Restore the previous state on the undo stack, if any."""
        self._apply_history_step(self.undo_stack.undo_edit, "Undid")

    def redo_edit(self) -> None:
        """Restore the most recently undone state, if any."""
        self._apply_history_step(self.undo_stack.redo_edit, "Redid")

    def update_view(self, **changes: Any) -> None:
        """Replace the `ViewState` fields named in `changes`, without an undo step."""
        self._set_view_and_playback(
            replace(self.workspace.view_state, **changes), self.workspace.playback
        )

    def show_tab(self, tab: Tab, page: str = "", keep_selection: bool = False) -> None:
        """Switch to `page` of `tab`. The selection is cleared unless `keep_selection` is set."""
        selection = self.workspace.view_state.selection if keep_selection else None
        self.update_view(
            tab=tab,
            page=page,
            maximized_panel=None,
            selection=selection,
            is_animating=False,
            is_effect_open=False,
        )

    def set_playback(
        self, playing: bool, target: int | None = None, speed: float | None = None
    ) -> None:
        """Play or pause context compilation.

        `target` is the iteration to go to. `speed` is in iterations per second; None keeps it.
        """
        previous = self.workspace.playback
        self._set_view_and_playback(
            self.workspace.view_state,
            replace(
                previous, playing=playing, target_iteration=target, speed=speed or previous.speed
            ),
        )

    def toggle_playing(self) -> None:
        """Play or pause context compilation."""
        self.set_playback(playing=not self.workspace.playback.playing, target=None)

    def step_playback(self, count: int) -> None:
        """Pause context compilation and move by `count` iterations, backward if negative."""
        target = self.workspace.playback.target_iteration
        if target is None or self.workspace.playback.playing:
            target = self.output.field_output.state.iteration if self.output else 0
        earliest = self.output.field_output.earliest_iteration if self.output else 0
        self.set_playback(playing=False, target=max(max(target, earliest) + count, 0))

    def restart_field(self, playing: bool = True) -> None:
        """Restart the context field at iteration 0, with the inputs that the controls show."""
        previous = self.workspace.playback
        playback = replace(
            previous, run_id=previous.run_id + 1, start=None, target_iteration=None, playing=playing
        )
        self.set_workspace(replace(self.workspace, playback=playback))

    def set_results(self, results: JobResults) -> None:
        """Replace the job results, and request a new output."""
        self.results = results
        self._publish_change()

    def wait_for_output(self, condition: Callable[[PipelineOutput], bool]) -> bool:
        """Process events until `condition(output)` holds, or the latest request has failed.

        Return whether `condition` holds.
        """

        def is_met() -> bool:
            return self.output is not None and condition(self.output)

        wait_until(lambda: is_met() or self._worker.has_failed)
        return is_met()

    def subscribe_renderer(
        self, renderer: Renderer, viewport: Viewport, on_output: Callable[[PipelineOutput], None]
    ) -> None:
        """Run `renderer` at `viewport`, and pass each output that has its result to `on_output`."""
        self._output_callbacks[renderer] = on_output
        if self._subscriptions.get(renderer) != viewport:
            self._subscriptions.pop(renderer, None)
            self._subscriptions[renderer] = viewport
            self._submit_timer.start(0)

    def unsubscribe_renderer(self, renderer: Renderer) -> None:
        """End the subscription of `renderer`, if it has one."""
        if self._subscriptions.pop(renderer, None):
            del self._output_callbacks[renderer]
            self._submit_timer.start(0)

    def close(self) -> None:
        """Stop the jobs and the compute thread, and discard any pending output."""
        self.closing.emit()
        self.jobs.close()
        self._worker.stop_thread()
        self._output_queue.take()

    @property
    def _undo_state(self) -> UndoState:
        return UndoState(self.latest_workspace, self.lesson_progress)

    def _apply_history_step(self, get_state: Callable[[UndoState], UndoState], verb: str) -> None:
        """Restore `get_state(current state)`, and name the edit in a message after `verb`."""
        current = self._undo_state
        state = get_state(current)
        if state is not current:  # Posted first, so that a warning about `state` replaces it.
            self.message_posted.emit(f"{verb} {describe_edit(current.workspace, state.workspace)}.")
        self._restore_state(state)

    def _restore_state(self, state: UndoState) -> None:
        """Make `state` current, clearing the item selections if it is another document."""
        if state.workspace.document_id is not self.workspace.document_id:
            self.scene_tools.select_item()
            self.field_tools.select_item()
        self.workspace, self.lesson_progress = state
        self.latest_workspace = self.workspace
        self._publish_change()

    def _set_view_and_playback(self, view_state: ViewState, playback: Playback) -> None:
        """Update both workspaces, so that the worker does not see an edit of a rewound state."""
        previous = self.workspace
        if (
            self.output
            and playback.target_iteration is not None
            and playback.target_iteration < self.output.canvas_field_output.state.iteration
            and plays_object_field(previous)
            and not plays_object_field(replace(previous, view_state=view_state))
        ):
            playback = replace(playback, target_iteration=None)  # It was for the object's field.
        self.workspace = replace(previous, view_state=view_state, playback=playback)
        self.latest_workspace = replace(
            self.latest_workspace, view_state=view_state, playback=playback
        )
        self._publish_change()

    def _publish_change(self) -> None:
        """Submit a pipeline request for the latest workspace, and update the dirty state."""
        self._submit_request()
        self.update_dirty_state()

    def _notify_observers(self) -> None:
        for notify_if_changed in self._observers:
            notify_if_changed()

    def _emit_pending_change(self) -> None:
        if self._is_change_pending:
            self.update_dirty_state()

    def _submit_request(self) -> None:
        self._request = PipelineRequest(
            self.latest_workspace, dict(self._subscriptions), self.results
        )
        self._worker.submit_request(self._request)

    def _on_output_queued(self) -> None:
        """Publish the newest output, and show the `ContextConfig` recorded for its iteration."""
        if (output := self._output_queue.take()) is None:
            return
        self.output = output
        self._emit_pending_change()
        if output.workspace.context is self.latest_workspace.context:
            config = output.field_output.recorded_config or self.latest_workspace.context
            if config is not self.workspace.context:
                if config.lam != self.workspace.context.lam:
                    self.message_posted.emit(f"λ is {config.lam:g}, as it was at this iteration.")
                self.workspace = replace(self.workspace, context=config)
                self.changed.emit()
        for renderer in output.rendered:
            if on_output := self._output_callbacks.get(renderer):
                on_output(output)
        self.output_ready.emit(output)


def _has_same_field_input(before: Workspace, after: Workspace) -> bool:
    """Return whether the same run of the context field continues on the same drawing."""
    return (
        before.context is after.context
        and before.playback.run_id == after.playback.run_id
        and after.context.source == "drawing"
        and not plays_object_field(after)
    )
