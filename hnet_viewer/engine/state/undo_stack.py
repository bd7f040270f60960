"""The undo stack, which stores immutable states."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.effect_runner import get_weights_key
from hnet_viewer.engine.teaching.lessons import LessonProgress
from hnet_viewer.engine.teaching.questions import Answer
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.storage import DocumentId

MAX_UNDO_STEPS = 100


class UndoState(NamedTuple):
    """One entry of the undo stack: the workspace and any lesson in progress."""

    workspace: Workspace
    lesson_progress: LessonProgress | None


class UndoStack:
    """Undo and redo stacks.

    Undo never changes the playback state. It changes the view state only when it returns
    to a different document.
    """

    def __init__(self) -> None:
        self.undo_states: deque[UndoState] = deque(maxlen=MAX_UNDO_STEPS)
        self.redo_states: deque[UndoState] = deque(maxlen=MAX_UNDO_STEPS)
        self._gesture: object = None
        # Answers and student names are excluded from undo, so the latest values are kept
        # separately.
        self._answers: WeakKeyDictionary[DocumentId, Answer | None] = WeakKeyDictionary()
        self._student_names: WeakKeyDictionary[DocumentId, str] = WeakKeyDictionary()

    def push_state(self, previous: UndoState, gesture: object = None) -> None:
        """Record `previous`, the state before an edit, and clear the redo stack.

        Consecutive edits with the same `gesture` other than None merge into one undo step.
        """
        self._store_answers(previous.lesson_progress)
        if not self.continues_gesture(gesture):
            self.undo_states.append(_strip_caches(previous))
        self._gesture = gesture
        self.redo_states.clear()

    def continues_gesture(self, gesture: object) -> bool:
        """Return whether an edit with `gesture` would merge into the last undo step."""
        return gesture is not None and gesture == self._gesture

    def end_gesture(self) -> None:
        """Make the next edit start a new undo step."""
        self._gesture = None

    def undo_edit(self, current: UndoState) -> UndoState:
        """Return the state before the last edit, or `current` if there is none."""
        return self._restore_state(self.undo_states, self.redo_states, current)

    def redo_edit(self, current: UndoState) -> UndoState:
        """Return the state after the last undone edit, or `current` if there is none."""
        return self._restore_state(self.redo_states, self.undo_states, current)

    def _restore_state(
        self, source: deque[UndoState], destination: deque[UndoState], current: UndoState
    ) -> UndoState:
        """Push `current` onto `destination`, and return the state popped from `source`."""
        self.end_gesture()
        if not source:
            return current
        destination.append(_strip_caches(current))
        self._store_answers(current.lesson_progress)
        (restored, lesson_progress), current_workspace = source.pop(), current.workspace
        view_state = current_workspace.view_state
        if restored.document_id is not current_workspace.document_id:
            view_state = restored.view_state
        elif not (view_state.is_effect_open or _has_same_weights(restored, current_workspace)):
            view_state = replace(view_state, effect=None)  # Its value is of the other model.
        return UndoState(
            replace(restored, playback=current_workspace.playback, view_state=view_state),
            lesson_progress and self._apply_answers(lesson_progress),
        )

    def _store_answers(self, lesson_progress: LessonProgress | None) -> None:
        """Record the answers and the student's name, so that undo does not revert them."""
        if lesson_progress:
            self._answers.update(
                (step.document_id, step.answer) for step in lesson_progress.lesson.steps
            )
            self._student_names[lesson_progress.lesson.document_id] = lesson_progress.lesson.student

    def _apply_answers(self, lesson_progress: LessonProgress) -> LessonProgress:
        """Return `lesson_progress` with the most recently stored answers and student's name."""
        lesson = lesson_progress.lesson
        steps = tuple(
            replace(step, answer=self._answers[step.document_id]) for step in lesson.steps
        )
        student = self._student_names[lesson.document_id]
        return replace(lesson_progress, lesson=replace(lesson, steps=steps, student=student))


def describe_edit(before: Workspace, after: Workspace) -> str:
    """Return the name of the edit between two workspaces, such as "the change of γ₁"."""
    if before.document_id is not after.document_id:
        return "the change of workspace or lesson step"
    if not _has_same_weights(before, after):
        return "the change of the model"
    names = [
        parameter.symbol or parameter.title.lower()
        for name, parameter in PARAMETER_SPECS.items()
        if before.get_value(name) != after.get_value(name)
    ]
    if before.ablated_planes != after.ablated_planes:
        names.append("the ablated planes")
    if _get_scene_key(before.scene) != _get_scene_key(after.scene):
        names.append("the input")
    if _get_scene_key(before.context.drawing) != _get_scene_key(after.context.drawing):
        names.append("the drawing")
    return f"the change of {', '.join(names)}" if names else "the last edit"


def _has_same_weights(first: Workspace, second: Workspace) -> bool:
    return get_weights_key(first.model) == get_weights_key(second.model)


def _get_scene_key(scene: Scene) -> tuple[object, ...]:
    """Return a key that is equal for a scene and for its copy on the undo stack."""
    return id(scene.background), scene.items, scene.effects


def _strip_caches(state: UndoState) -> UndoState:
    """Return `state` without the field snapshot and cached rendered images, to save memory."""
    workspace = state.workspace
    context = replace(workspace.context, drawing=replace(workspace.context.drawing))
    stripped = replace(
        workspace.with_snapshot(None), scene=replace(workspace.scene), context=context
    )
    return UndoState(stripped, state.lesson_progress)
