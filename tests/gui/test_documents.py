"""Saving, overwriting and unsaved work: no data is lost without the user's confirmation."""

from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QLocale, QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtWidgets import QApplication

from hnet_viewer import storage
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.report import Report
from tests.formats import FIXTURE_DIRECTORY
from tests.gui.driver import make_small_workspace


@pytest.fixture
def workspace_directory(tmp_path):
    for name in "ab":
        make_small_workspace().with_values(lam=ord(name) / 100).save(tmp_path / f"{name}.hnet")
    return tmp_path


def has_ellipse(workspace):
    return any(getattr(item, "kind", "") == "ellipse" for item in workspace.context.drawing.items)


def test_saving_after_undoing_an_open_does_not_modify_the_file(driver, workspace_directory):
    before = (workspace_directory / "a.hnet").read_bytes()
    driver.open_file(workspace_directory / "a.hnet")
    driver.press_keys("Ctrl+Z")
    assert "a.hnet" not in driver.window.windowTitle()
    driver.stub_file_dialog(workspace_directory / "new.hnet")
    driver.press_keys("Ctrl+S")
    assert (workspace_directory / "a.hnet").read_bytes() == before
    assert (workspace_directory / "new.hnet").exists()


def test_after_undoing_from_b_to_a_saving_goes_to_a(driver, workspace_directory):
    before = (workspace_directory / "b.hnet").read_bytes()
    driver.open_file(workspace_directory / "a.hnet")
    driver.open_file(workspace_directory / "b.hnet")
    driver.press_keys("Ctrl+Z")
    driver.enter_text("theta3_value", "0.123")
    assert driver.window.isWindowModified()
    driver.press_keys("Ctrl+S")
    assert not driver.window.isWindowModified()
    assert Workspace.load(workspace_directory / "a.hnet").get_value("theta3") == 0.123
    assert (workspace_directory / "b.hnet").read_bytes() == before


def test_a_file_opened_during_a_lesson_keeps_its_own_content(driver, workspace_directory):
    driver.trigger_menu("Lessons", "Competition")
    driver.open_file(workspace_directory / "a.hnet")
    driver.trigger_menu("Lessons", "Close")
    driver.press_keys("Ctrl+S")
    assert Workspace.load(workspace_directory / "a.hnet").model.labels == ("mug", "duck")


def test_overwriting_a_file_saved_by_another_window_needs_confirmation(
    launch_window, workspace_directory
):
    drivers = [launch_window(), launch_window()]
    for value, driver in zip((0.5, 0.6), drivers, strict=True):
        driver.window.documents.open_path(workspace_directory / "a.hnet")
        driver.wait_until_idle()
        driver.controller.apply_edit(driver.workspace.with_values(gamma1=value))
    questions = drivers[0].stub_message_box("Cancel")
    for driver in drivers:
        driver.window.documents.save_workspace()
        driver.wait_until_idle()
    assert len(questions) == 1 and "modified" in questions[0]
    assert Workspace.load(workspace_directory / "a.hnet").get_value("gamma1") == 0.5


REPLACING_ACTIONS = {
    "pattern": lambda driver: driver.trigger_menu("context_source", "Rectangle"),
    "workspace": lambda driver: driver.open_file(FIXTURE_DIRECTORY / "workspace-1.hnet"),
    "lesson": lambda driver: driver.trigger_menu("Lessons", "Competition"),
    "rewind": lambda driver: (
        driver.drag_slider("context_timeline", 0.2),
        driver.drag_slider("lam", 0.8),
    ),
}


@pytest.mark.parametrize("action_name", REPLACING_ACTIONS)
def test_replaced_drawing_prompts_on_close_and_can_be_resumed(driver, action_name):
    driver.draw_ellipse()
    driver.press_keys(".")
    REPLACING_ACTIONS[action_name](driver)
    assert not has_ellipse(driver.workspace)
    questions = driver.stub_message_box("Cancel")
    assert not driver.window.close()
    assert "Earlier work" in questions[0]
    driver.trigger_menu("Unsaved work", "Corner")
    assert has_ellipse(driver.workspace)


@pytest.mark.parametrize("keys", ["Ctrl+P", "Delete"])
def test_baselines_and_scene_edits_count_as_unsaved(driver, keys):
    driver.click_widget("detections", (372 / 512, 88 / 512))
    assert not driver.window.isWindowModified()
    driver.press_keys(keys)
    assert driver.window.isWindowModified()
    driver.stub_message_box("Cancel")
    assert not driver.window.close()


def test_deleting_a_step_can_be_undone(driver):
    driver.trigger_menu("Lessons", "Competition")
    steps = driver.window.lessons.lesson.steps
    driver.window.lessons.delete_step()
    assert driver.window.lessons.lesson.steps == steps[1:]
    driver.press_keys("Ctrl+Z")
    assert driver.window.lessons.lesson.steps == steps
    assert not driver.window.isWindowModified()


def test_a_long_lesson_of_large_fields_saves_and_opens(driver, tmp_path):
    driver.controller.update_view(tab="custom", panels=("c",))
    workspace = driver.workspace.with_new_scene(Scene(np.eye(640, dtype=np.float32)))
    context = replace(workspace.context, source="image")
    driver.controller.apply_edit(replace(workspace, context=context, pyramid=False))
    lessons = driver.window.lessons
    driver.wait_until_idle()
    lessons.create_lesson()
    for _ in range(3):
        driver.press_keys(".")
        lessons.capture_step()
    assert (
        sum(array.nbytes for array in storage.encode_document("", lessons.lesson)[1].values())
        < 15e6
    )
    expected = driver.output.field_output.state
    replace(lessons.lesson, steps=lessons.lesson.steps * 50).save(tmp_path / "long.hlesson")
    lessons.open_lesson(Lesson.load(tmp_path / "long.hlesson"))
    lessons.go_to_step(199)
    driver.wait_until_idle()
    np.testing.assert_array_equal(driver.output.field_output.state.cells, expected.cells)


def test_a_step_that_could_not_be_saved_is_not_captured(driver, monkeypatch):
    driver.window.lessons.create_lesson()
    monkeypatch.setattr(storage.serialization, "MAX_UNPACKED_BYTES", 1000)
    driver.window.lessons.capture_step()
    assert "too large" in driver.expect_error()
    assert len(driver.window.lessons.lesson.steps) == 1


def test_overwriting_results_needs_confirmation(driver, tmp_path):
    (existing_path := tmp_path / "rejection-figures.csv").write_text("earlier")
    driver.controller.update_view(
        experiment="rejection", report=Report("rejection", (), {"area": 1.0})
    )
    questions = driver.stub_message_box("No")
    driver.window.exporter.save_results(tmp_path)
    driver.wait_until_idle()
    assert existing_path.name in questions[0]
    assert existing_path.read_text() == "earlier"


@pytest.mark.parametrize("locale", ["de_DE", "en_US"])
def test_number_accepts_either_decimal_separator(launch_window, locale):
    QLocale.setDefault(QLocale(locale))
    try:
        driver = launch_window()
        for text, value in (("0.020", 0.02), ("0,030", 0.03)):
            driver.enter_text("lam_value", text)
            assert driver.workspace.get_value("lam") == value
    finally:
        QLocale.setDefault(QLocale.system())


@pytest.mark.parametrize("name", ["gamma1", "gamma1_value"])
def test_mouse_wheel_changes_only_the_focused_control(driver, name):
    def scroll_wheel():
        position = QPointF(5, 5)
        no_buttons = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        wheel = QWheelEvent(
            position, position, QPoint(), QPoint(0, 120), *no_buttons, Qt.ScrollPhase(0), False
        )
        QApplication.sendEvent(driver.find_widget(name), wheel)
        return driver.workspace.get_value("gamma1")

    before = driver.workspace.get_value("gamma1")
    assert scroll_wheel() == before
    driver.find_widget(name).setFocus()
    assert scroll_wheel() > before
