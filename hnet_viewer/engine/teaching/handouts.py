"""The content of a lesson's printed versions: what each shows of a step, and in which order."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from hnet_viewer.engine.displayed_panels import list_displayed_specs
from hnet_viewer.engine.panels.ids import parse_panel_id
from hnet_viewer.engine.panels.layouts import get_layout, iter_panel_ids
from hnet_viewer.engine.pipeline.field_runner import prepare_still_image
from hnet_viewer.engine.state.comparison import describe_differences, has_same_image, is_deep_equal
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.markup import escape_markup
from hnet_viewer.engine.teaching.measurements import MEASUREMENTS, MeasurementRow, MeasurementSpec
from hnet_viewer.engine.teaching.questions import Question, format_feedback
from hnet_viewer.engine.workspace import Workspace

_QUESTION_PREFIXES = frozendict({"prediction": "Predict", "goal": "Goal", "open": "Question"})
_WRITING_LINE_COUNTS = frozendict({None: 3, "prediction": 3, "goal": 2, "open": 4})
"""By the kind of the question."""


class HandoutKind(Enum):
    """The printed versions of a lesson."""

    STUDENT = auto()
    """Without answers, and without the captions and figures that reveal them."""
    LECTURER = auto()
    """Every step in full, with each answer under its question."""
    REPORT = auto()
    """Every step in full, with the student's answers, screens and measurements."""


class FigureBlock(NamedTuple):
    """The panels of a workspace."""

    workspace: Workspace


class WritingBlock(NamedTuple):
    """Ruled lines for a handwritten answer."""

    line_count: int


class MeasurementBlock(NamedTuple):
    """A table beside its plot. Without rows, both are left blank to be filled in."""

    spec: MeasurementSpec
    workspace: Workspace
    rows: tuple[MeasurementRow, ...] = ()


type Block = str | FigureBlock | WritingBlock | MeasurementBlock
"""A string is caption markup."""


def list_step_blocks(lesson: Lesson, kind: HandoutKind) -> list[list[Block]]:
    """Return the blocks of each step of `lesson`. The first is a text with the step's number."""
    withheld_indices = find_revealing_steps(lesson) if kind is HandoutKind.STUDENT else set()
    steps = []
    for index, step in enumerate(lesson.steps):
        previous = lesson.steps[index - 1] if index else None
        if index in withheld_indices:
            blocks = _iter_withheld_blocks(step, previous)
        else:
            blocks = _iter_blocks(step, kind)
            if previous and index - 1 not in withheld_indices and _repeats_figure(step, previous):
                blocks = (block for block in blocks if not isinstance(block, FigureBlock))
        heading, *others = blocks
        steps.append([f"**{index + 1}.** {heading}", *filter(None, others)])
    return steps


def find_revealing_steps(lesson: Lesson) -> set[int]:
    """Return the indices of the steps whose caption or figure can give an answer away.

    Those are the steps marked by the author; each prediction; the steps after it for as long as
    they show one of its panels; and each open question, unless its step hides the hints.
    """
    indices, predicted_panels = set(), set[str]()
    for index, step in enumerate(lesson.steps):
        kind = step.question and step.question.kind
        panels = {parse_panel_id(i).spec_id for i in iter_panel_ids(get_layout(step.workspace))}
        if kind == "prediction":
            predicted_panels = panels
        elif step.hides_hints or not panels & predicted_panels:
            predicted_panels = set()
        if step.reveals_answer or predicted_panels or (kind == "open" and not step.hides_hints):
            indices.add(index)
    return indices


def format_summary(lesson: Lesson) -> str:
    """Return markup with the student's name and the counts of goals reached and answers."""
    goals, questions = list[bool](), list[bool]()
    for step in lesson.steps:
        if step.question:
            (goals if step.question.kind == "goal" else questions).append(step.is_answered)
    counts = [
        f"{sum(goals)} of {len(goals)} goals reached",
        f"{sum(questions)} of {len(questions)} questions answered",
    ]
    if complete := [len(s.recorded_rows) >= s.min_row_count for s in lesson.steps if s.measurement]:
        counts.append(f"{sum(complete)} of {len(complete)} measurements complete")
    return f"**{escape_markup(lesson.student)}**\n" * bool(lesson.student) + "; ".join(counts) + "."


def _repeats_figure(step: LessonStep, previous: LessonStep) -> bool:
    """Return whether neither step has a question, and both have the same figure."""
    first, second = previous.workspace, step.workspace
    return not (step.question or previous.question or describe_differences(first, second)) and (
        is_deep_equal(
            (first.view_state, first.playback, first.baseline),
            (second.view_state, second.playback, second.baseline),
        )
    )


def _has_own_topic(step: LessonStep, previous: LessonStep) -> bool:
    """Return whether `step`, which follows a prediction, has another model or image."""
    first, second = previous.workspace, step.workspace
    return not (step.reveals_answer or step.question) and (
        first.model.fingerprint != second.model.fingerprint
        or not has_same_image(first.input_scene, second.input_scene)
    )


def _iter_withheld_blocks(step: LessonStep, previous: LessonStep | None) -> Iterator[Block]:
    """Yield the blocks of a step whose figure students do not get.

    Its panels' titles replace its caption, unless that is on another topic than `previous`.
    """
    question = step.question
    if not (question and question.kind == "prediction"):
        if previous and _has_own_topic(step, previous):
            yield step.caption
        titles = dict.fromkeys(spec.title for spec in list_displayed_specs(step.workspace))
        yield f"*Shown on screen:* {', '.join(titles)}." + " Your notes:" * (not question)
        yield _format_task(step) * bool(question)
    if question:
        yield _format_question(question)
    if step.measurement:
        yield MeasurementBlock(MEASUREMENTS[step.measurement], step.workspace)
    yield WritingBlock(_WRITING_LINE_COUNTS[question.kind if question else None])


def _iter_blocks(step: LessonStep, kind: HandoutKind) -> Iterator[Block]:
    """Yield the blocks of a step. Its caption is always beside the screen that it describes."""
    question, figure = step.question, FigureBlock(prepare_still_image(step.workspace))
    is_prediction = bool(question and question.kind == "prediction")
    if is_prediction:
        yield from (*_iter_question_blocks(step, kind), figure, step.caption)
    else:
        is_exercise = kind is not HandoutKind.STUDENT and (step.has_goal or step.hides_hints)
        yield from (step.caption, "*The initial screen:*" * is_exercise, figure)
    yield _format_task(step)
    if step.measurement and kind is not HandoutKind.LECTURER:
        rows = step.recorded_rows if kind is HandoutKind.REPORT else ()
        is_blank_report = kind is HandoutKind.REPORT and not rows
        block = MeasurementBlock(MEASUREMENTS[step.measurement], step.workspace, rows)
        yield "**No measurements recorded.**" if is_blank_report else block
        if 0 < len(rows) < step.min_row_count:
            yield f"**Incomplete:** {len(rows)} of {step.min_row_count} required rows."
    if not is_prediction:
        yield from _iter_question_blocks(step, kind)


def _iter_question_blocks(step: LessonStep, kind: HandoutKind) -> Iterator[Block]:
    """Yield the question of `step`, if it has one, followed by its answer or room for one."""
    if not (question := step.question):
        return
    yield _format_question(question)
    if kind is HandoutKind.STUDENT:
        yield WritingBlock(_WRITING_LINE_COUNTS[question.kind])
    elif kind is HandoutKind.LECTURER:
        choices = _list_lettered_choices(question)[question.correct_index :][:1]
        solution = ". ".join(filter(None, [*choices, question.solution]))
        yield f"**Answer:** {solution}" * bool(solution)
        if question.solution_values:
            solved = step.workspace.with_values(**dict(question.solution_values))
            yield f"*A solution:* {', '.join(describe_differences(step.workspace, solved))}."
            yield FigureBlock(prepare_still_image(solved))
    else:
        yield from _iter_answer_blocks(step, question)


def _iter_answer_blocks(step: LessonStep, question: Question) -> Iterator[Block]:
    """Yield the student's answer, and their screen if it is not the step's initial one."""
    answer, is_goal = step.answer, question.kind == "goal"
    if is_goal:
        yield "**✓ Reached.**" if step.is_answered else "**Not reached.**"
    elif not (answer and step.is_answered):
        yield "**Not answered.**"
    elif question.kind == "open":
        yield f"**Answer:** {escape_markup(answer.text)}"
    else:
        yield format_feedback(question, answer)
    if not (answer and answer.workspace) or (step.measurement and not is_goal):
        return
    changes, is_reached = (
        describe_differences(step.workspace, answer.workspace),
        is_goal and step.is_answered,
    )
    if changes or is_reached:
        label = "The screen on which it was reached" if is_reached else "The student's last screen"
        yield f"{label}." + f" Changed: {', '.join(changes)}." * bool(changes)
        yield FigureBlock(answer.workspace)


def _format_task(step: LessonStep) -> str:
    return f"*Try it:* {step.task}" * bool(step.task)


def _format_question(question: Question) -> str:
    heading = f"**{_QUESTION_PREFIXES[question.kind]}:** {question.text}"
    return "\n".join([heading, *_list_lettered_choices(question)])


def _list_lettered_choices(question: Question) -> list[str]:
    choices = question.choices if question.kind == "prediction" else ()
    return [f"({chr(ord('a') + index)}) {choice}" for index, choice in enumerate(choices)]
