"""Hidden hints, resets and recorded measurements in a lesson, through the window."""

from dataclasses import replace

import pytest
from pypdf import PdfReader

from hnet_viewer.cli import main
from hnet_viewer.engine.panels.detections import DetectionKind
from hnet_viewer.engine.panels.rejection import get_rejection_scores
from hnet_viewer.engine.state import model_library
from hnet_viewer.engine.state.scenes import create_instance
from hnet_viewer.engine.teaching.curriculum import load_builtin_lesson
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.measurements import MeasurementRow
from hnet_viewer.engine.teaching.questions import Answer, Question
from hnet_viewer.gui.export.handout import write_handout
from tests.gui.driver import make_small_workspace
from tests.gui.test_lessons import read_pdf_text


@pytest.fixture
def driver(launch_window):
    return launch_window(make_small_workspace())


def open_steps(driver, *steps):
    driver.window.lessons.open_lesson(Lesson("Lab", steps))
    driver.wait_until_idle()


def test_hidden_hints_leave_no_shortcut_to_the_goal(driver):
    step, lessons = load_builtin_lesson("lab").steps[0], driver.window.lessons
    open_steps(driver, step, replace(step, hides_hints=False, question=None))

    def list_hints():
        return [
            driver.is_visible("inspector_offer0"),
            "would be" in driver.find_widget("inspector").accessibleDescription(),
            bool(driver.find_widget("gamma1")._ticks),
            driver.is_visible("tabs"),
            *(driver.window.commands[n].isEnabled() for n in ("mute", "refit", "tab_overview")),
        ]

    assert not any(list_hints())
    driver.drag_slider("gamma1", 0.8, 0.5, 0.1)  # It passes through the solution.
    driver.press_keys("Ctrl+0")
    assert driver.workspace.get_value("gamma1") == 0.8
    driver.enter_text("gamma1_value", "0.2")
    driver.click_widget("gamma1_reset")
    assert driver.workspace.get_value("gamma1") == 0.8
    driver.enter_text("gamma1_value", "0.2")
    assert lessons.current_step.answer.workspace.get_value("gamma1") == 0.2
    driver.press_keys("PgDown")
    assert all(list_hints())
    driver.press_keys("PgUp")
    assert not (any(list_hints()) or lessons.current_step.is_answered)
    driver.drag_slider("gamma1", 0.8, 0.5)
    assert lessons.current_step.is_answered
    solution = driver.workspace.get_value("gamma1")
    for _ in range(2):  # Starting again does not discard the solution.
        driver.press_keys("PgDown")
        driver.press_keys("PgUp")
        assert driver.workspace.get_value("gamma1") == solution
        driver.click_widget("lesson_restart")
        assert driver.workspace.get_value("gamma1") == 0.8
    driver.click_widget("lesson_close")
    assert driver.window.commands["refit"].isEnabled()


def test_rows_survive_undo_and_a_crash_and_appear_in_the_report(driver, tmp_path):
    view_state = replace(driver.workspace.view_state, panels=("score_histograms",))
    workspace = replace(driver.workspace, view_state=view_state)
    open_steps(
        driver,
        LessonStep(
            workspace, question=Question("open", "Why?"), measurement="roc", min_row_count=3
        ),
    )
    for threshold in ("0.6", "0.1", "0.1", "0.3"):
        driver.enter_text("theta3_value", threshold)
        driver.click_widget("measurement_record")
    driver.find_widget("measurements_table").selectRow(1)
    driver.find_widget("measurements_table").setFocus()
    driver.press_keys("Del")
    driver.press_keys("Ctrl+Z")
    step, scores = driver.window.lessons.current_step, get_rejection_scores(driver.output)
    assert not step.is_answered and driver.find_widget("measurements").table.note == "1 more needed"
    assert [(row.setting, row.x, row.y) for row in step.recorded_rows] == [
        (t, (scores.clutter > t).mean(), (scores.objects > t).mean()) for t in (0.1, 0.6)
    ]
    driver.replace_text("lesson_answer", "Because")
    driver.window.autosave.flush_drafts()
    driver.window.services.write_queue.wait_until_empty()
    (autosave_path,) = (model_library.get_data_directory() / "unsaved").glob("*/*.hlesson")
    assert Lesson.load(autosave_path).steps[0].recorded_rows == step.recorded_rows
    driver.stub_form_dialog()
    driver.stub_file_dialog(tmp_path / "report.pdf")
    driver.click_widget("lesson_report")
    report = read_pdf_text(tmp_path / "report.pdf")
    expected = ("ROC curve", "Because", "Page 1", *(row.note for row in step.recorded_rows))
    assert all(phrase in report for phrase in expected)
    assert "0 of 1 measurements complete" in report and "2 of 3 required rows" in report


def test_the_editor_sets_the_measurement_and_hides_hints(driver):
    driver.trigger_menu("Lessons", "Make a lesson")
    driver.click_widget("lesson_hide_hints")
    driver.select_option("lesson_measurement", "Tuning width")
    assert "tuning_curve" in driver.window.lessons.current_step.workspace.view_state.panels
    assert not driver.controller.hides_hints
    driver.click_widget("measurement_record")
    assert driver.find_widget("measurements").table.rows[0][-1].startswith("C¹ ")
    driver.select_option("lesson_measurement", "ROC")
    assert not driver.find_widget("measurements").table.rows
    driver.select_option("lesson_measurement", "Tuning width")
    assert len(driver.find_widget("measurements").table.rows) == 1
    driver.click_widget("lesson_edit")
    assert driver.controller.hides_hints


def test_render_writes_answers_only_on_request(tmp_path):
    question = Question("prediction", "How many?", ("Five", "Six"), 1)
    step = LessonStep(make_small_workspace(), "There are six.", question=question)
    Lesson("Quiz", (step,)).save(source := tmp_path / "quiz.hlesson")
    for flags in ([], ["--answers"]):
        main(["render", str(source), "-o", str(path := tmp_path / f"{len(flags)}.pdf"), *flags])
        text = read_pdf_text(path)
        assert ("Answer: (b) Six" in text) == ("There are six." in text) == bool(flags)


def test_a_saved_lab_has_no_unsaved_work_and_resumes_with_the_edited_scene(driver, tmp_path):
    workspace = driver.workspace
    step = LessonStep(workspace, question=Question("open", "Why?"), hides_hints=True)
    open_steps(driver, step, LessonStep(workspace))
    item = create_instance(workspace.model, 0, 36, 36)
    scene = replace(driver.workspace.scene, items=(item,))
    driver.controller.apply_edit(driver.workspace.with_input(scene))
    driver.press_keys("PgDown")
    driver.stub_file_dialog(path := tmp_path / "work.hlesson")
    driver.press_keys("Ctrl+S")
    assert not driver.window.isWindowModified()
    driver.click_widget("lesson_close")
    driver.open_file(path)
    assert driver.window.lessons.step_index == 1
    driver.press_keys("PgUp")
    assert len(driver.workspace.scene.items) == 1 and not driver.window.isWindowModified()


def test_a_canceled_record_is_reported_and_a_goal_shows_the_previous_rows(driver):
    view_state = replace(driver.workspace.view_state, panels=("tuning_curve",))
    answer = Answer(rows=(MeasurementRow(0.5, 90),), measurement="tuning width")
    measured = replace(driver.workspace, view_state=view_state)
    open_steps(
        driver,
        LessonStep(measured, measurement="tuning width", answer=answer),
        LessonStep(driver.workspace, question=Question("goal", "Use the curve.")),
    )
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.1))
    driver.find_widget("measurement_record").click()  # No event is processed, so it is pending.
    driver.window.lessons.advance_step(1)
    assert "was not recorded" in driver.expect_error()
    driver.wait_until_idle()
    assert [row[:2] for row in driver.find_widget("measurements").table.rows] == [("0.5", "90°")]
    assert not driver.is_visible("measurement_record")


def test_model_answers_need_confirmation_and_teaching_keeps_the_layout(driver, tmp_path):
    open_steps(driver, LessonStep(driver.workspace), LessonStep(driver.workspace, hides_hints=True))
    driver.click_widget("teach")
    assert driver.workspace.view_state.tab == "custom"
    questions = driver.stub_message_box("No", "No", "Yes")
    driver.stub_file_dialog(path := tmp_path / "answers.pdf")
    driver.trigger_menu("Lessons", "handout with answers")
    driver.click_widget("lesson_edit")
    assert not (path.exists() or driver.find_widget("lesson_edit").isChecked())
    for _ in range(3):
        driver.click_widget("lesson_edit")
    assert driver.window.lessons.is_editing and len(questions) == 3


def test_contents_and_footers_name_each_lesson_with_its_page(driver, tmp_path):
    steps = (LessonStep(driver.workspace, reveals_answer=True),) * 8
    write_handout([Lesson("Alpha", steps), Lesson("Beta", steps)], path := tmp_path / "a.pdf")
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]
    number = next(n for n, text in enumerate(pages, 1) if "Beta 1." in text)
    assert number > 1 and f"Alpha 1 Beta {number}" in pages[0]
    assert f"Beta Page {number}" in pages[number - 1]


def test_the_legend_lists_localization_errors_only_if_there_is_one(driver):
    open_steps(driver, load_builtin_lesson("lab").steps[4])
    for theta1, expected in ((0.005, True), (0.02, False)):
        driver.controller.apply_edit(driver.workspace.with_values(theta1=theta1, theta3=0.5))
        driver.wait_until_idle()
        kinds = driver.find_widget("detections")._legend_kinds
        assert (DetectionKind.LOCALIZATION_ERROR in kinds) == expected
