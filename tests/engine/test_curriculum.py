"""The built-in lessons as a whole, and the claims of the lab."""

from dataclasses import replace

import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.engine.teaching.curriculum import (
    _LessonFile,
    list_builtin_lessons,
    load_builtin_lesson,
)
from hnet_viewer.engine.teaching.measurements import MEASUREMENTS
from hnet_viewer.engine.teaching.questions import Question
from hnet_viewer.engine.teaching.toml_files import read_toml
from hnet_viewer.storage import RESOURCE_DIRECTORY
from tests.engine.curriculum_helpers import (
    Claims,
    assert_goal_solved_by,
    get_detected_labels,
    get_lesson,
)
from tests.engine.pipeline_helpers import (
    compute_final_output,
    update_object,
)
from tests.engine.test_curriculum_features import CLAIMS as FEATURE_CLAIMS
from tests.engine.test_curriculum_recognition import CLAIMS as RECOGNITION_CLAIMS

CLAIMS = Claims()
register_claim = CLAIMS.register_claim


@register_claim("contents", contents=1)
def check_lecture_takes_90_minutes(workspace):
    assert sum(info.minutes for info in list_builtin_lessons().values() if info.in_sequence) == 90


def measure_step(number, workspace, iteration=1):
    """Return the measurement of the lab's step `number` in `workspace`."""
    spec = MEASUREMENTS[get_lesson("lab").steps[number - 1].measurement]
    return spec.measure_output(compute_final_output(workspace, iteration))


def reaches_lab_goal(number, workspace, iteration=1):
    step = get_lesson("lab").steps[number - 1]
    return step.question.is_reached(compute_final_output(workspace, iteration), step.workspace)


@register_claim("simple1#2 inspector", lab=1)
def check_only_a_range_of_gamma_activates_just_the_selected_cell(workspace):
    values = (0, 0.41, 0.43, 0.53, workspace.get_trained_value("gamma1"), 0.8)
    reached = [v for v in values if reaches_lab_goal(1, workspace.with_values(gamma1=v))]
    assert reached == [0.43, 0.53]


@register_claim("tuning_curve", lab=3)
def check_competition_narrows_tuning_to_a_floor(workspace):
    widths = [measure_step(3, workspace.with_values(gamma1=g)).y for g in (0, 0.95, 0.99)]
    assert widths == pytest.approx([165, 45, 45], abs=3)


@register_claim("detections", lab=4)
def check_detection_tolerates_shift_but_not_rotation(workspace):
    assert "duck" in get_detected_labels(update_object(workspace, "duck", x=377))
    assert "duck" not in get_detected_labels(update_object(workspace, "duck", angle=80))


@register_claim("detections detection_table", lab=5)
def check_both_thresholds_must_change(workspace):
    assert not get_detected_labels(workspace.with_values(theta3=0.5))
    assert not reaches_lab_goal(5, workspace.with_values(theta1=0.02))
    assert_goal_solved_by("lab", 5, solved := workspace.with_values(theta1=0.02, theta3=0.4))
    fewer_objects = replace(solved.scene, items=solved.scene.items[1:])
    assert not reaches_lab_goal(5, solved.with_input(fewer_objects))


@register_claim("score_histograms", lab=6)
def check_noise_makes_the_score_distributions_overlap(workspace):
    row = measure_step(6, workspace.with_values(theta3=0.2))
    assert 0.1 < row.x < row.y


@register_claim("detections", lab=7)
def check_cup_can_be_taught(workspace):
    taught = hv.teach(workspace.model, workspace.scene.image, (170, 15, 415, 290), "cup")
    assert_goal_solved_by("lab", 7, workspace.with_model(taught))
    spoon = hv.teach(workspace.model, workspace.scene.image, (315, 230, 425, 350), "cup")
    assert "cup" in get_detected_labels(workspace.with_model(spoon))
    assert not reaches_lab_goal(7, workspace.with_model(spoon))


@register_claim("match", lab=8)
def check_match_score_peaks_at_a_medium_lambda(workspace):
    low, medium, high = (
        measure_step(8, workspace.with_values(lam=lam), iteration)
        for lam, iteration in ((0.01, 3000), (0.3, 200), (10, 50))
    )
    assert (low.y, high.y, medium.note) == (None, None, "corner") and medium.y > 0.7


@register_claim("match", lab=9)
def check_default_lambda_fails_in_stronger_noise(workspace):
    assert not reaches_lab_goal(9, workspace.with_values(lam=0.1), 300)
    assert_goal_solved_by("lab", 9, workspace.with_values(lam=0.3))


@pytest.mark.parametrize(("key", "number"), CLAIMS)
def test_step_displays_its_panels_and_its_claim_holds(key, number):
    CLAIMS.check_step(key, number)


def test_every_step_has_a_check():
    all_steps = {
        (key, n + 1) for key in list_builtin_lessons() for n in range(len(get_lesson(key).steps))
    }
    assert all_steps == {*CLAIMS, *FEATURE_CLAIMS, *RECOGNITION_CLAIMS}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"text": "x" * 4001}, "question must have at most 4,000 characters, got 4,001"),
        ({"choices": ("a", "x" * 4001)}, "choice must have at most 4,000 characters"),
        ({"choices": ("a",) * 6}, "choices must have at most 5 entries, got 6"),
        ({"goal": "unknown"}, "goal must be one of .*, got 'unknown'"),
    ],
)
def test_invalid_question_is_rejected(arguments, expected_message):
    with pytest.raises(hv.InputError, match=expected_message):
        Question(**{"kind": "goal", "text": "", **arguments})


def test_lesson_toml_accepts_bom_and_crlf_and_reports_unknown_key(tmp_path):
    text = (RESOURCE_DIRECTORY / "lessons" / "02-edges.toml").read_text("utf-8")
    (path := tmp_path / "mine.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_toml(path, _LessonFile).step[2].caption == get_lesson("edges").steps[2].caption
    path.write_text(text.replace("controls", "controles", 1), "utf-8")
    with pytest.raises(hv.InputError, match=r"mine\.toml: step\.2\.controles"):
        read_toml(path, _LessonFile)


def test_the_solution_values_of_the_lab_reach_their_goals():
    steps = [step for step in get_lesson("lab").steps if step.question.solution_values]
    assert len(steps) == 3
    for step in steps:
        solved = step.workspace.with_values(**dict(step.question.solution_values))
        assert step.question.is_reached(compute_final_output(solved, 300), step.workspace)


def test_lessons_share_the_views_of_the_builtin_objects():
    teapot = load_builtin_lesson("tour").steps[0].workspace.scene.items[0]
    assert teapot.object_class.views is load_builtin_class("teapot").views
