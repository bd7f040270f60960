"""Lessons. Each step contains a complete workspace, so a lesson file is self-contained."""

import reprlib
from dataclasses import dataclass, field, replace
from typing import override

from hnet_viewer import storage
from hnet_viewer.engine.teaching.measurements import MAX_ROWS, MEASUREMENTS, MeasurementRow
from hnet_viewer.engine.teaching.questions import Answer, Question, check_text_lengths
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.parameters import PARAMETER_SPECS

MAX_STEPS = 200
CONTROL_TITLES = frozendict(
    {
        "input": "Input image",
        "model": "Model",
        **{name: parameter.caption for name, parameter in PARAMETER_SPECS.items()},
        "scene": "Editing and teaching",
        "probe": "Probe playback",
        "tuning": "Recorded cell and tuning curve",
        "tuning_playback": "Play the stimulus",
        "stimulus": "Stimulus",
        "parts": "Learning rule and sparseness",
        "manipulations": "Stimuli and stage",
        "ablation": "Restore all planes",
        "objective": "Optimization objective",
        "decoding": "Decoding data and stage",
        "variation": "Stimulus variation",
        "context": "Context input and grid",
        "tools": "Drawing tools",
        "time": "Context timeline",
        "match": "Matching",
        "top_down": "Top-down",
        "compare": "Comparison",
        "recipe": "Training",
        "learning": "Training replay",
        "experiment": "Experiments",
        "robustness": "Robustness curves",
        "sweep": "Parameter sweep",
    }
)
"""The controls that a step may enable, by ID. Each appears only if a displayed panel uses it."""


@dataclass(frozen=True)
class LessonStep:
    """One step of a lesson: a workspace, its text, its controls and an optional question."""

    workspace: Workspace
    caption: str = ""
    task: str = ""
    """An exercise for the students."""
    controls: tuple[str, ...] = tuple(CONTROL_TITLES)
    question: Question | None = None
    answer: Answer | None = None
    hides_hints: bool = False
    """Whether the window hides what would solve the exercise: the inspector's buttons and
    suggested values, the sliders' ticks and score curves, the presets and the other pages."""
    reveals_answer: bool = False
    """Whether the students' handout omits the caption and figure."""
    measurement: str = ""
    """The key in `MEASUREMENTS` of what students record; empty for none."""
    min_row_count: int = 1
    """The number of rows that complete the measurement."""
    document_id: storage.DocumentId = storage.create_document_id_field()

    def __post_init__(self) -> None:
        check_text_lengths(caption=self.caption, task=self.task)
        if unknown := set(self.controls) - set(CONTROL_TITLES):
            raise InputError(
                f"controls must be among {', '.join(CONTROL_TITLES)}, got {min(unknown)!r}"
            )
        if self.measurement and self.measurement not in MEASUREMENTS:
            raise InputError(
                f"measurement must be empty or one of {', '.join(MEASUREMENTS)}, "
                f"got {reprlib.repr(self.measurement)}"
            )
        if not 1 <= self.min_row_count <= MAX_ROWS:
            raise InputError(
                f"min_row_count must be from 1 to {MAX_ROWS}, got {self.min_row_count}"
            )

    @property
    def has_goal(self) -> bool:
        """Whether the step's question is a goal."""
        return bool(self.question and self.question.kind == "goal")

    @property
    def is_resumable(self) -> bool:
        """Whether the step reopens on the student's screen: a reached goal, or a lab exercise."""
        return self.hides_hints or (self.has_goal and self.is_answered)

    @property
    def resumed_workspace(self) -> Workspace:
        """The workspace on which the step opens for the student, in the step's own layout."""
        if self.is_resumable and self.answer and self.answer.workspace:
            return replace(self.answer.workspace, view_state=self.workspace.view_state)
        return self.workspace

    @property
    def is_answered(self) -> bool:
        """Whether the goal is reached, the prediction made, or the open question answered."""
        if not (self.answer and self.answer.is_submitted and self.question):
            return False
        return self.question.kind != "open" or bool(self.answer.text.strip())

    @property
    def recorded_rows(self) -> tuple[MeasurementRow, ...]:
        """The student's rows of `measurement`."""
        answer = self.answer
        return answer.rows if answer and answer.measurement == self.measurement else ()

    @override
    def __repr__(self) -> str:
        return f"<LessonStep {reprlib.repr(self.caption)}>"


@dataclass(frozen=True)
class Lesson:
    """An immutable sequence of lesson steps, stored as an `.hlesson` file.

    Attributes
    ----------
    title : str
        At most 4,000 characters.
    steps : tuple of LessonStep
        From 1 to 200 steps.
    student : str
        The name of the student whose answers the steps contain, or empty.
    builtin_key : str
        The key of a built-in lesson, used to find the next one in the sequence; else empty.
    document_id : DocumentId
        The identity that is preserved across edits. It is not saved.
    resume_index : int
        The index of the step at which the file opens. It does not affect equality.

    Raises
    ------
    InputError
        If `title`, `student` or `steps` exceeds its limits.

    Examples
    --------
    >>> from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
    >>> from hnet_viewer.engine.workspace import Workspace
    >>> lesson = Lesson("Edges", (LessonStep(Workspace.create_default(), "Drag a slider."),))
    >>> lesson, lesson.steps[0]
    (<Lesson 'Edges', step_count=1>, <LessonStep 'Drag a slider.'>)
    """

    title: str
    steps: tuple[LessonStep, ...]
    student: str = ""
    builtin_key: str = ""
    document_id: storage.DocumentId = storage.create_document_id_field()
    resume_index: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        check_text_lengths(title=self.title, student=self.student)
        if not 1 <= len(self.steps) <= MAX_STEPS:
            raise InputError(f"steps must have 1 to {MAX_STEPS} entries, got {len(self.steps)}")

    @override
    def __repr__(self) -> str:
        return f"<Lesson {reprlib.repr(self.title)}, step_count={len(self.steps)}>"

    @staticmethod
    def load(path: storage.PathLike) -> Lesson:
        """Load a lesson, migrating an earlier file format.

        Parameters
        ----------
        path : str or path-like
            An `.hlesson` file.

        Returns
        -------
        Lesson
            The lesson, with any saved answers.

        Raises
        ------
        InputError
            If the file is unreadable, invalid or of a newer format.
        """
        return storage.load_document(path, "lesson", Lesson)

    def save(self, path: storage.PathLike) -> None:
        """Write the lesson atomically.

        Parameters
        ----------
        path : str or path-like
            The destination, conventionally with the suffix `.hlesson`.
        """
        storage.save_document(path, "lesson", self)


@dataclass(frozen=True)
class LessonProgress:
    """An open lesson and the index of its current step."""

    lesson: Lesson
    index: int
    previous_workspace: Workspace
    """The workspace that was open before the lesson started."""

    @property
    def current_step(self) -> LessonStep:
        """The step at `index`."""
        return self.lesson.steps[self.index]

    @property
    def measured_step(self) -> LessonStep | None:
        """The step whose measurements are displayed, or None.

        That is the current step, or the previous one if the current step is a goal with the
        slider that was varied there.
        """
        step, previous = self.current_step, self.lesson.steps[max(self.index - 1, 0)]
        if step.measurement:
            return step
        spec = MEASUREMENTS.get(previous.measurement)
        return previous if spec and step.has_goal and spec.parameter in step.controls else None

    def with_answer(self, answer: Answer | None) -> LessonProgress:
        """Return a copy with `answer` stored in the current step."""
        return self.splice_steps(self.index, 1, replace(self.current_step, answer=answer))

    def splice_steps(self, start: int, count: int, *new_steps: LessonStep) -> LessonProgress:
        """Return a copy at step `start`, with `count` steps from there replaced by `new_steps`."""
        steps = (*self.lesson.steps[:start], *new_steps, *self.lesson.steps[start + count :])
        return replace(
            self, lesson=replace(self.lesson, steps=steps), index=min(start, len(steps) - 1)
        )
