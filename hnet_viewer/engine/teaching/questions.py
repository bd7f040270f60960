"""Lesson questions, automatically checked goals, and student answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hnet_viewer.arrays import Box
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.selection import PlaneCell
from hnet_viewer.engine.teaching.markup import escape_markup, unescape_markup
from hnet_viewer.engine.teaching.measurements import MAX_ROWS, MeasurementRow
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.parameters import PARAMETER_SPECS

MAX_TEXT_LENGTH = 4000
MAX_CHOICES = 5
_MIN_REGION_IOU = 0.4


def check_text_lengths(**texts: str) -> None:
    """Raise `InputError`, naming the keyword, for a text longer than `MAX_TEXT_LENGTH`.

    An escape counts as one character, so that a migration cannot make a text too long.
    """
    for name, text in texts.items():
        if len(unescape_markup(text)) > MAX_TEXT_LENGTH:
            raise InputError(
                f"{name} must have at most {MAX_TEXT_LENGTH:,} characters, got {len(text):,}"
            )


class Goal(NamedTuple):
    """A condition on the pipeline's output that a student must bring about."""

    title: str
    is_reached: Callable[[PipelineOutput, Any], bool]
    """Takes the output, and a class or pattern name if `takes_name`, else the step's selection."""
    takes_name: bool = False


def _is_detection_perfect(output: PipelineOutput, name: str) -> bool:
    """Return whether there is a true positive and no detection error. `name` is unused."""
    matches = output.network_output.detection_matches
    return bool(
        matches
        and matches.true_positives
        and not matches.false_negatives
        and not matches.false_positives
    )


def _has_false_positive(output: PipelineOutput, name: str) -> bool:
    matches = output.network_output.detection_matches
    return bool(matches and matches.false_positives)


def _is_class_detected(output: PipelineOutput, name: str) -> bool:
    """Return whether any detection has the label `name`. An empty `name` accepts any label."""
    return any(
        name in ("", detection.label) for detection in output.network_output.result.detections
    )


def _is_class_undetected(output: PipelineOutput, name: str) -> bool:
    """Return whether no detection has the label `name`. An empty `name` means any label."""
    return not _is_class_detected(output, name)


def _is_cell_active(output: PipelineOutput, cell: object) -> bool:
    """Return whether `cell` is an in-range `PlaneCell` with a nonzero value in the S plane."""
    layer_count = len(output.network_output.level.layers)
    if not isinstance(cell, PlaneCell) or cell.plane.layer >= layer_count:
        return False
    planes = output.network_output.get_planes(cell.plane.layer, "simple")
    return bool(planes[cell.plane.index :, cell.row :, cell.column :][:1, :1, :1].any())


def _is_weakest_active_cell(output: PipelineOutput, cell: object) -> bool:
    """Return whether `cell` is active, and no cell with a lower response at its position is."""
    if not (isinstance(cell, PlaneCell) and _is_cell_active(output, cell)):
        return False
    responses, activities = (
        output.network_output.get_planes(cell.plane.layer, stage)[:, cell.row, cell.column]
        for stage in ("response", "simple")
    )
    return not activities[responses < responses[cell.plane.index]].any()


def _has_converged_with_empty_cells(output: PipelineOutput, name: str) -> bool:
    """Return whether the field converged with a filled fraction above 0 and below 0.9."""
    return output.field_output.converged and 0 < output.field_output.state.filled_fraction < 0.9


def _is_pattern_matched(output: PipelineOutput, name: str) -> bool:
    """Return whether any match has the label `name`. An empty `name` accepts any label."""
    return any(name in ("", match.label) for match in output.match_output.matches)


GOALS = frozendict(
    {
        "all found": Goal(
            "All objects are detected, with no false positives", _is_detection_perfect
        ),
        "false alarm": Goal("There is a false positive", _has_false_positive),
        "detected": Goal("This class is detected", _is_class_detected, takes_name=True),
        "lost": Goal("This class is not detected", _is_class_undetected, takes_name=True),
        "fires": Goal("The selected S cell fires", _is_cell_active),
        "weakest active": Goal(
            "The selected S cell fires, and no weaker one at its position", _is_weakest_active_cell
        ),
        "stuck": Goal("The context converges with empty cells", _has_converged_with_empty_cells),
        "matched": Goal("The context matches this pattern", _is_pattern_matched, takes_name=True),
    }
)


@dataclass(frozen=True)
class Question:
    """A prediction, a goal or an open question of a lesson step."""

    kind: Literal["prediction", "goal", "open"]
    """A prediction hides the panels until it is answered. A goal is checked automatically."""
    text: str
    choices: tuple[str, ...] = ()
    correct_index: int = 0
    goal: str = "all found"
    name: str = ""
    """The class or pattern that the goal refers to; empty for any."""
    solution: str = ""
    """The model answer, as caption markup. Only the lecturer's handout shows it."""
    region: tuple[float, float, float, float] | None = None
    """For the goal "detected", the (x0, y0, x1, y1) that the detection must cover; None for any."""
    solution_values: tuple[tuple[str, float], ...] = ()
    """(parameter, value) pairs that reach the goal, for a figure in the lecturer's handout."""

    def __post_init__(self) -> None:
        longest_choice = max(self.choices, key=len, default="")
        check_text_lengths(
            question=self.text, name=self.name, choice=longest_choice, solution=self.solution
        )
        if len(self.choices) > MAX_CHOICES:
            raise InputError(
                f"choices must have at most {MAX_CHOICES} entries, got {len(self.choices)}"
            )
        if self.goal not in GOALS:
            raise InputError(f"goal must be one of {', '.join(GOALS)}, got {self.goal!r}")
        if unknown := set(dict(self.solution_values)) - set(PARAMETER_SPECS):
            raise InputError(
                f"solution_values must name parameters among {', '.join(PARAMETER_SPECS)}, "
                f"got {min(unknown)!r}"
            )

    def is_reached(self, output: PipelineOutput, step_workspace: Workspace) -> bool:
        """Return whether `output` meets the goal.

        For a goal about a cell, the selection in `step_workspace` identifies the cell.
        Deleting its objects from the scene does not meet the goal "all found".
        """
        if self.goal == "detected" and self.region:
            return any(
                self.name in ("", detection.label)
                and detection.box.compute_iou(Box(*self.region)) >= _MIN_REGION_IOU
                for detection in output.network_output.result.detections
            )
        if self.goal == "all found" and len(output.workspace.input_scene.visible_instances) < len(
            step_workspace.input_scene.visible_instances
        ):
            return False
        goal = GOALS[self.goal]
        return goal.is_reached(
            output, self.name if goal.takes_name else step_workspace.view_state.selection
        )


@dataclass(frozen=True)
class Answer:
    """A student's answer to a question."""

    text: str = ""
    """The typed text or the selected choice."""
    workspace: Workspace | None = None
    """The workspace when the goal was reached or the question answered, or else the last one."""
    rows: tuple[MeasurementRow, ...] = ()
    """The recorded measurements, in ascending order of their setting."""
    measurement: str = ""
    """The key of the measurement that `rows` are of, which an author can change later."""
    is_submitted: bool = True
    """False if there are only rows or a last screen: no text, and no goal reached."""

    def __post_init__(self) -> None:
        check_text_lengths(answer=self.text)
        if len(self.rows) > MAX_ROWS:
            raise InputError(f"rows must have at most {MAX_ROWS} entries, got {len(self.rows)}")


def format_feedback(question: Question, answer: Answer | None) -> str:
    """Return caption markup with the user's `answer` and any correct choice.

    For a goal question, it says whether the goal is reached. `answer` is None if unanswered.
    """
    answer = answer if answer and answer.is_submitted else None
    if question.kind == "goal":
        return "✓ Reached." if answer else "Not reached yet."
    correct_choice = "".join(question.choices[question.correct_index :][:1])
    if answer and answer.text == correct_choice:
        return f"✓ **{correct_choice}**, as you said."
    sentences = []
    if answer:
        answer_text = answer.text if answer.text in question.choices else escape_markup(answer.text)
        sentences.append(f"You said: {answer_text}.")
    if correct_choice:
        sentences.append(f"The answer: **{correct_choice}**.")
    return " ".join(sentences)
