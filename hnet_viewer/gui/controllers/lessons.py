"""Controller for the open lesson: navigation, answers and editing."""

from collections.abc import Collection
from dataclasses import replace
from operator import attrgetter
from typing import Any
from weakref import WeakSet

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QApplication

from hnet_viewer import storage
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state.comparison import describe_differences
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons, load_builtin_lesson
from hnet_viewer.engine.teaching.lessons import Lesson, LessonProgress, LessonStep
from hnet_viewer.engine.teaching.measurements import MAX_ROWS, MeasurementRow
from hnet_viewer.engine.teaching.questions import Answer
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.workspace import WorkspaceController


class LessonController(QObject):
    """Navigation, answering and editing of the open lesson.

    The lesson itself is stored in the `WorkspaceController`, so that its edits are on the
    undo stack.
    """

    changed = pyqtSignal()

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller)
        self._controller = controller
        self.is_editing = False
        self._revealed_step_ids: WeakSet[storage.DocumentId] = WeakSet()
        self._edited_lesson_ids: WeakSet[storage.DocumentId] = WeakSet()
        self._previous_lesson: Lesson | None = None
        controller.observe_value(
            lambda _: controller.lesson_progress, lambda _: self._on_progress_changed()
        )
        controller.output_ready.connect(self._check_progress)
        controller.gesture_ended.connect(self._check_progress)
        self.changed.connect(self._update_hints)
        self.changed.connect(self._record_editing)
        controller.chapter_requested.connect(self.open_chapter)

    @property
    def lesson(self) -> Lesson | None:
        """The open lesson, or None."""
        return self._controller.lesson_progress.lesson if self._controller.lesson_progress else None

    @property
    def step_index(self) -> int:
        """The index of the current step, or 0 if no lesson is open."""
        return self._controller.lesson_progress.index if self._controller.lesson_progress else 0

    @property
    def current_step(self) -> LessonStep | None:
        """The current step, or None if no lesson is open."""
        lesson_progress = self._controller.lesson_progress
        return lesson_progress.current_step if lesson_progress else None

    @property
    def measured_step(self) -> LessonStep | None:
        """The step whose measurements are displayed, or None."""
        lesson_progress = self._controller.lesson_progress
        return lesson_progress.measured_step if lesson_progress else None

    @property
    def conceals_solutions(self) -> bool:
        """Whether the lesson has a step without hints, and the user has not opened its editor."""
        lesson = self.lesson
        if not lesson or lesson.document_id in self._edited_lesson_ids:
            return False
        return any(step.hides_hints for step in lesson.steps)

    @property
    def is_awaiting_prediction(self) -> bool:
        """Whether the panels are hidden until the step's prediction is answered or skipped."""
        step = self.current_step
        if not (step and step.question and step.question.kind == "prediction"):
            return False
        return not (
            self.is_editing or step.is_answered or step.document_id in self._revealed_step_ids
        )

    def find_adjacent_chapter(self, direction: int) -> str | None:
        """Return the key of the next (`direction` 1) or previous (-1) built-in lesson, or None."""
        keys = [key for key, chapter in list_builtin_lessons().items() if chapter.in_sequence]
        current_key = self.lesson.builtin_key if self.lesson else None
        if self.is_editing or current_key not in list_builtin_lessons():
            return None
        index = keys.index(current_key) + direction if current_key in keys else 0
        return keys[index] if 0 <= index < len(keys) else None

    def open_chapter(self, key: str, step_index: int = 0) -> None:
        """Open the built-in lesson `key` at `step_index`, resuming its unsaved draft if any."""
        drafts = self._controller.dirty_tracker.dirty_documents
        matching_drafts = [
            draft for draft in drafts if isinstance(draft, Lesson) and draft.builtin_key == key
        ]
        if matching_drafts:
            return self.open_lesson(matching_drafts[-1], step_index, is_saved=False)
        return self._controller.jobs.start_job(
            "Loading lesson",
            lambda job: load_builtin_lesson(key),
            lambda lesson: self.open_lesson(lesson, step_index),
            JobKind.LOAD_INPUT,
        )

    def open_lesson(
        self, lesson: Lesson, step_index: int | None = None, is_saved: bool = True
    ) -> None:
        """Open `lesson` at `step_index`, which may be negative. None is its `resume_index`.

        If `is_saved`, the lesson is marked as having no unsaved changes.
        """
        self.store_last_screen()
        controller, self.is_editing = self._controller, False
        if is_saved:
            controller.dirty_tracker.mark_clean(lesson)
        index = (lesson.resume_index if step_index is None else step_index) % len(lesson.steps)
        self._show_step(LessonProgress(lesson, index, self._get_prior_workspace()))

    def create_snapshot(self) -> Lesson | None:
        """Return the open lesson, ready to be saved, or None.

        A student's copy resumes at the current step. An author's opens at the first one.
        """
        self.store_last_screen()
        if not (lesson := self.lesson):
            return None
        is_student_copy = not self.is_editing and any(step.answer for step in lesson.steps)
        return replace(lesson, resume_index=self.step_index if is_student_copy else 0)

    def create_lesson(self) -> None:
        """Create a lesson whose first step is the current workspace, and enter edit mode."""
        lesson = Lesson("My lesson", (LessonStep(self._capture_workspace()),))
        self.is_editing = True
        self._controller.dirty_tracker.mark_clean(lesson)
        self._show_step(LessonProgress(lesson, 0, self._get_prior_workspace()))

    def close_lesson(self) -> None:
        """Close the lesson and restore the workspace that was open before it."""
        self.store_last_screen()
        controller, self.is_editing = self._controller, False
        if lesson_progress := controller.lesson_progress:
            controller.restore_workspace(lesson_progress.previous_workspace)

    def go_to_step(self, index: int) -> None:
        """Show the step at `index`. An index out of range is ignored."""
        self.store_last_screen()
        lesson_progress = self._controller.lesson_progress
        if lesson_progress and 0 <= index < len(lesson_progress.lesson.steps):
            self._show_step(replace(lesson_progress, index=index))

    def restart_step(self) -> None:
        """Show the current step's initial screen. A reached goal keeps its solution."""
        if lesson_progress := self._controller.lesson_progress:
            self._controller.open_workspace(lesson_progress.current_step.workspace, lesson_progress)

    def advance_step(self, direction: int) -> None:
        """Go to the next (`direction` 1) or previous (-1) step, or to the adjacent chapter.

        Going forward from an unanswered prediction only reveals the current step's panels.
        """
        if self.current_step and self.is_awaiting_prediction and direction > 0:
            self._revealed_step_ids.add(self.current_step.document_id)
            self.go_to_step(self.step_index)
            self.changed.emit()
        elif self.lesson and 0 <= self.step_index + direction < len(self.lesson.steps):
            self.go_to_step(self.step_index + direction)
        elif key := self.find_adjacent_chapter(direction):
            self.open_chapter(key, min(direction, 0))

    def submit_prediction(self, text: str) -> None:
        """Record `text` as the current step's prediction, and show the step."""
        self._update_answer(text=text, is_submitted=True)
        self.go_to_step(self.step_index)

    def submit_answer(self, text: str = "") -> None:
        """Record `text` and the current workspace as the current step's answer."""
        self._store_screen(text=text, is_submitted=True)

    def store_last_screen(self) -> None:
        """Keep the current workspace in the answer, if it is the student's work on the step."""
        step, workspace = self.current_step, self._controller.workspace
        if not step or self.is_editing:
            return
        if step.has_goal:
            is_student_work = not step.is_answered
        else:
            is_open = bool(step.question and step.question.kind == "open")
            is_student_work = step.hides_hints or (is_open and step.is_answered)
        stored = (step.answer and step.answer.workspace) or step.workspace
        if (
            is_student_work
            and describe_differences(stored, workspace)
            and describe_differences(step.resumed_workspace, workspace)
        ):
            self._store_screen()

    def record_row(self, row: MeasurementRow) -> None:
        """Add `row` to the current step's measurements, unless they contain it or are full."""
        step = self.current_step
        if not step or len(step.recorded_rows) >= MAX_ROWS:
            return
        if row not in step.recorded_rows:
            rows = sorted((*step.recorded_rows, row), key=attrgetter("setting"))
            self._update_answer(rows=tuple(rows), measurement=step.measurement)
        else:
            self._controller.message_posted.emit("This row is already recorded.")

    def delete_rows(self, indices: Collection[int]) -> None:
        """Remove the rows at `indices` from the current step's measurements."""
        rows = self.current_step.recorded_rows if self.current_step else ()
        self._update_answer(rows=tuple(row for n, row in enumerate(rows) if n not in indices))

    def set_student_name(self, student: str) -> None:
        """Store the name `student` in the lesson, without an undo step."""
        if lesson_progress := self._controller.lesson_progress:
            self._controller.store_answer(
                replace(lesson_progress, lesson=replace(lesson_progress.lesson, student=student))
            )

    def set_editing(self, is_editing: bool) -> None:
        """Enter or leave edit mode."""
        self.is_editing = is_editing
        self.changed.emit()

    def rename_lesson(self, title: str) -> None:
        """Set the lesson's title. Consecutive changes form one undo step."""
        if lesson_progress := self._controller.lesson_progress:
            renamed = replace(lesson_progress, lesson=replace(lesson_progress.lesson, title=title))
            self._controller.edit_lesson(renamed, "title")

    def replace_step(self, step: LessonStep, gesture: object = None) -> None:
        """Replace the current step by `step`. Edits with the same `gesture` form one undo step."""
        if lesson_progress := self._controller.lesson_progress:
            self._controller.edit_lesson(
                lesson_progress.splice_steps(lesson_progress.index, 1, step), gesture
            )

    def recapture_step(self) -> None:
        """Replace the current step's workspace by the one on screen."""
        if step := self.current_step:
            answer = step.answer and replace(step.answer, workspace=None)
            recaptured = replace(step, workspace=self._capture_workspace(), answer=answer)
            self._splice_step(self.step_index, 1, recaptured)

    def capture_step(self) -> None:
        """Insert the workspace on screen as a new step after the current one."""
        self._splice_step(self.step_index + 1, 0, LessonStep(self._capture_workspace()))

    def duplicate_step(self) -> None:
        """Insert a copy of the current step, without its answer, after it."""
        if self.current_step:
            self._splice_step(
                self.step_index + 1,
                0,
                replace(self.current_step, answer=None, document_id=storage.DocumentId()),
            )

    def move_step(self, target_index: int) -> None:
        """Move the current step to `target_index`. An index out of range is ignored."""
        lesson_progress = self._controller.lesson_progress
        if (
            lesson_progress
            and 0 <= target_index < len(lesson_progress.lesson.steps)
            and target_index != lesson_progress.index
        ):
            self._controller.edit_lesson(
                lesson_progress.splice_steps(lesson_progress.index, 1).splice_steps(
                    target_index, 0, lesson_progress.current_step
                )
            )

    def delete_step(self) -> None:
        """Delete the current step, unless it is the only one."""
        lesson_progress = self._controller.lesson_progress
        if lesson_progress and len(lesson_progress.lesson.steps) > 1:
            self._show_step(lesson_progress.splice_steps(lesson_progress.index, 1))

    def _store_screen(self, **changes: Any) -> None:
        """Store the current workspace and `changes` in the answer.

        If the step reopens on that workspace, its scenes no longer count as separate unsaved work.
        """
        self._update_answer(workspace=self._capture_workspace(), **changes)
        if self.current_step and self.current_step.is_resumable:
            self._controller.dirty_tracker.mark_clean(self._controller.workspace, has_file=False)
            self._controller.update_dirty_state()

    def _record_editing(self) -> None:
        if self.is_editing and self.lesson:
            self._edited_lesson_ids.add(self.lesson.document_id)

    def _update_answer(self, **changes: Any) -> None:
        """Replace the `Answer` fields named in `changes`, without an undo step."""
        if lesson_progress := self._controller.lesson_progress:
            answer = lesson_progress.current_step.answer or Answer(is_submitted=False)
            self._controller.store_answer(lesson_progress.with_answer(replace(answer, **changes)))

    def _update_hints(self) -> None:
        step = self.current_step
        self._controller.set_hints_hidden(bool(step and step.hides_hints and not self.is_editing))

    def _on_progress_changed(self) -> None:
        """Emit `changed`, and warn if a lesson with unsaved changes was closed, even by undo."""
        previous, self._previous_lesson = self._previous_lesson, self.lesson
        if previous and not self.lesson and self._controller.dirty_tracker.is_dirty(previous):
            self._controller.message_posted.emit(
                "The lesson is not saved. It is under File ▸ Unsaved work."
            )
        self.changed.emit()

    def _check_progress(self) -> None:
        """Record an answer if the output is up to date and meets the goal, or store the screen.

        Without hints, only a final output after a drag counts, so a sweep through it does not.
        """
        step, output = self.current_step, self._controller.output
        if not (step and output) or self.is_editing:
            return
        if step.hides_hints and (QApplication.mouseButtons() or not output.is_final):
            return
        is_from_current_step = (
            output.workspace.document_id is self._controller.workspace.document_id
        )
        if not (
            is_from_current_step
            and self._controller.is_current
            and output.network_output.is_complete
            and not output.is_deferred
        ):
            return
        pending_goal = step.question if step.has_goal and not step.is_answered else None
        if pending_goal and pending_goal.is_reached(output, step.workspace):
            self.submit_answer()
        elif step.hides_hints:  # So that the autosave has it.
            self.store_last_screen()

    def _splice_step(self, index: int, replaced_count: int, step: LessonStep) -> None:
        """Replace `replaced_count` steps at `index` by `step`, if the result can be saved."""
        if lesson_progress := self._controller.lesson_progress:
            try:
                lesson_progress = lesson_progress.splice_steps(index, replaced_count, step)
                storage.encode_document("lesson", lesson_progress.lesson)
            except InputError as error:
                self._controller.failed.emit(InputError(f"This step cannot be added: {error}"))
            else:
                self._controller.edit_lesson(lesson_progress)

    def _capture_workspace(self) -> Workspace:
        """Return the current workspace with what is needed to restore its context field."""
        controller = self._controller
        return (
            controller.output.canvas_field_output.embed_in_workspace(controller.workspace)
            if controller.output
            else controller.workspace
        )

    def _get_prior_workspace(self) -> Workspace:
        """Return the workspace to restore when the lesson is closed."""
        controller = self._controller
        if controller.lesson_progress:
            return controller.lesson_progress.previous_workspace
        return controller.latest_workspace.with_snapshot(
            controller.create_snapshot().playback.start
        )

    def _show_step(self, lesson_progress: LessonProgress) -> None:
        step = lesson_progress.current_step
        workspace = step.workspace if self.is_editing else step.resumed_workspace
        self._controller.open_workspace(workspace, lesson_progress)
