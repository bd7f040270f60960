"""What each printed version of a lesson contains."""

from dataclasses import replace

import pytest

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.handouts import (
    FigureBlock,
    HandoutKind,
    WritingBlock,
    format_summary,
    list_step_blocks,
)
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.measurements import MEASUREMENTS, MeasurementRow
from hnet_viewer.engine.teaching.questions import Answer, Question
from hnet_viewer.errors import InputError
from tests.gui.driver import make_small_workspace


@pytest.fixture(scope="module")
def workspace():
    return make_small_workspace()


@pytest.fixture(scope="module")
def lesson(workspace):
    other = replace(workspace, view_state=ViewState("custom", panels=("simple1",)))
    prediction = Question("prediction", "How many?", ("Five", "Six"), 1, solution="Count them.")
    open_question = Question("open", "Why?", solution="Because.")
    steps = (
        LessonStep(workspace, "before"),
        LessonStep(workspace, "prediction", "Count to six.", question=prediction),
        LessonStep(workspace, "continuation"),
        LessonStep(other, "new topic"),
        LessonStep(workspace, "marked", reveals_answer=True),
        LessonStep(workspace, "open", question=open_question),
        LessonStep(workspace, "exercise", question=open_question, hides_hints=True),
    )
    return Lesson("Quiz", steps)


def join_text(blocks):
    return "\n".join(block for block in blocks if isinstance(block, str))


def test_students_get_no_answer_and_no_revealing_step(lesson):
    steps = list_step_blocks(lesson, HandoutKind.STUDENT)
    is_shown = [True, False, False, True, False, False, True]
    for step, blocks, expected in zip(lesson.steps, steps, is_shown, strict=True):
        block_types = set(map(type, blocks))
        assert (FigureBlock in block_types) == (step.caption in join_text(blocks)) == expected
        assert (WritingBlock in block_types) == (not expected or bool(step.question))
        assert not any(text in join_text(blocks) for text in ("Answer", "Count", "Because"))


def test_a_withheld_step_keeps_its_topic_and_no_figure_is_repeated(lesson, workspace):
    other = workspace.with_new_scene(Scene(workspace.scene.background + 0.5))
    steps = *lesson.steps[:3], LessonStep(other, "other image")
    *_, same_image, other_image = list_step_blocks(Lesson("", steps), HandoutKind.STUDENT)
    assert "Detections" in join_text(same_image)
    assert "other image" in join_text(other_image) and FigureBlock not in map(type, other_image)
    repeated = list_step_blocks(Lesson("", lesson.steps[:1] * 2), HandoutKind.STUDENT)
    assert [FigureBlock in map(type, blocks) for blocks in repeated] == [True, False]


def test_the_lecturer_gets_each_answer_under_its_question(lesson):
    steps = list_step_blocks(lesson, HandoutKind.LECTURER)
    assert all(FigureBlock in map(type, blocks) for blocks in steps)
    assert "(b) Six\n**Answer:** (b) Six. Count them." in join_text(steps[1])
    assert "Why?\n**Answer:** Because." in join_text(steps[5])


@pytest.mark.parametrize(
    ("is_reached", "state", "label"),
    [(True, "✓ Reached", "on which it was reached"), (False, "Not reached", "last screen")],
)
def test_a_report_keeps_the_caption_with_the_initial_screen(workspace, is_reached, state, label):
    answer = Answer("", workspace.with_values(lam=1), is_submitted=is_reached)
    step = LessonStep(workspace, "No match.", question=Question("goal", "Match."), answer=answer)
    lesson = Lesson("Lab", (step,))
    ((caption, initial_label, initial, *texts, final),) = list_step_blocks(
        lesson, HandoutKind.REPORT
    )
    assert "initial screen" in initial_label
    assert "No match." in caption and state in texts[1] and label in texts[2]
    assert [figure.workspace.get_value("lam") for figure in (initial, final)] == [0.1, 1]
    assert format_summary(lesson).startswith(f"{is_reached:d} of 1 goals")


def test_an_undefined_value_is_not_plotted_as_a_point_of_the_curve():
    rows, spec = (MeasurementRow(0.1, 0.7), MeasurementRow(10, None)), MEASUREMENTS["match score"]
    plot = spec.build_plot(rows)
    assert (plot.chart.curves[0].x.tolist(), plot.diamonds) == ([-1], [(1, 0)])
    assert [cells[:2] for cells in spec.build_table(rows).rows] == [("0.1", "0.70"), ("10", "–")]


def test_invalid_measurements_are_rejected(workspace):
    with pytest.raises(InputError, match=r"measurement must be .*roc.*, got 'area'"):
        LessonStep(workspace, measurement="area")
    with pytest.raises(InputError, match=r"from -1e6 to 1e6, got 0, None and nan"):
        MeasurementRow(0, float("nan"))
    with pytest.raises(InputError, match="rows must have at most 16 entries, got 17"):
        Answer(rows=(MeasurementRow(0, 0),) * 17)
