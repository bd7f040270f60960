"""Teaching from a video, which is stepped frame by frame."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QDialogButtonBox

from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline import video_player
from hnet_viewer.engine.state import model_library
from hnet_viewer.engine.state.clutter_store import restore_clutter
from hnet_viewer.gui.controllers import autosave
from hnet_viewer.network.model import Model
from tests.gui.driver import make_small_workspace
from tests.gui.timing import JobGate, VirtualClock

FRAME_COUNT = 16


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    duck = ObjectInstance(load_builtin_class("duck"), 0, 0, 100)
    background = SAMPLES["Coffee"]().background[:200, :300].copy()
    scenes = (
        Scene(background, (replace(duck, x=80 + 4 * index, view=index),))
        for index in range(FRAME_COUNT)
    )
    frames = (np.dstack([255 * scene.image] * 3).astype(np.uint8) for scene in scenes)
    write_video(path := tmp_path_factory.mktemp("video") / "duck.mp4", frames, 30)
    return path


@pytest.fixture
def driver(launch_window, video_path, monkeypatch):
    """Return a driver whose window is recording the duck, at the video's first frame."""
    monkeypatch.setattr(video_player, "time", VirtualClock())
    monkeypatch.setattr(autosave, "_AUTOSAVE_DELAY_MS", 0)
    monkeypatch.setattr("hnet_viewer.gui.controllers.inputs._SNAPSHOT_INTERVAL_MS", 10**9)
    driver = launch_window(make_small_workspace())
    driver.window.documents.open_path(video_path)
    driver.wait_until(lambda: driver.workspace.scene.name == "duck.mp4")
    driver.press_keys("Ctrl+T")
    driver.drag_mouse("detections", (46 / 300, 0.33), (114 / 300, 0.67))
    driver.click_button_with_text("Record")
    return driver


def step_video(driver):
    previous = driver.workspace.scene
    driver.window.services.inputs.step_video(1)
    driver.wait_until(lambda: driver.workspace.scene is not previous)


def list_autosaves():
    return list(model_library.get_data_directory().glob("unsaved/*/[!.]*.hrecording"))


def test_an_object_is_recorded_pruned_and_learned_alone(driver):
    for _ in range(FRAME_COUNT - 1):
        step_video(driver)
    view_counts = []

    def fill_dialog():
        driver.find_widget("class_name").setCurrentText("mine")
        driver.find_widget("teach_alone").setChecked(True)
        view_counts.append(driver.find_widget("views").count())
        driver.find_widget("views").item(1).setCheckState(Qt.CheckState.Unchecked)

    driver.stub_form_dialog()
    driver.click_button_with_text("Stop")  # With no name, so it is offered again.
    driver.wait_until(list_autosaves)
    driver.stub_form_dialog(fill_dialog)
    driver.trigger_menu("Unsaved work", "duck.mp4")
    assert not driver.is_visible("message")
    assert [detection.label for detection in driver.output.network_output.result.detections] == [
        "mine"
    ]
    assert len(driver.workspace.model.training_set.objects[0].views) == view_counts[0] - 1 > 2
    assert not driver.window.isWindowModified()
    driver.wait_until(lambda: not list_autosaves())

    # After a restart, a refit finds the frames in the data directory.
    driver.window.services.write_queue.wait_until_empty()
    (key,) = model_library.read_entries()
    sources = restore_clutter(Model.load(model_library.get_model_path(key))).clutter_sources
    assert [(source.kind, bool(source.images)) for source in sources] == [("scene", True)]


def test_a_recording_is_restored_after_a_crash(driver, launch_window):
    step_video(driver)
    driver.window.services.inputs.stop_video()
    driver.wait_until(list_autosaves)
    (recording,), (path,) = driver.window.services.inputs.unlearned_recordings, list_autosaves()
    crashed_directory = shutil.copytree(path.parent, path.parent.with_name("crashed"))
    driver.stub_message_box("Yes")
    assert driver.window.close()
    assert list_autosaves() == [crashed_directory / path.name]

    driver = launch_window(make_small_workspace())
    driver.click_button_with_text("Restore")
    assert driver.window.isWindowModified()
    driver.window.services.write_queue.wait_until_empty()
    (restored_path,) = list_autosaves()
    assert restored_path.parent != crashed_directory

    taught = []
    driver.monkeypatch.setattr(
        driver.window.services.trainer, "teach_class", lambda *arguments: taught.extend(arguments)
    )
    driver.stub_form_dialog(lambda: driver.find_widget("class_name").setCurrentText("mine"))
    driver.click_button_with_text("Name it")
    views, label, _, on_learned = taught
    np.testing.assert_equal(views, recording.get_views())
    assert label == "mine"
    on_learned()
    driver.wait_until(lambda: not list_autosaves())


def test_an_active_recording_is_autosaved_once(driver):
    for _ in range(FRAME_COUNT // 2):
        step_video(driver)
    driver.window.services.inputs._snapshot_timer.setInterval(0)
    driver.wait_until(list_autosaves)
    (path,) = list_autosaves()
    snapshot = autosave._read_draft(path)

    driver.window.services.inputs.stop_video()
    driver.wait_until(lambda: not path.exists())
    (recording,) = driver.window.services.inputs.unlearned_recordings
    assert len(list_autosaves()) == 1 < len(recording.frames)
    np.testing.assert_equal(snapshot.get_views(), recording.get_views())


def test_the_dialog_stays_open_without_a_name(driver):
    def press_ok():
        dialog = driver.find_widget("naming")
        dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok).click()
        observed.extend([dialog.isVisible(), driver.find_widget("validation_error").text()])

    observed = []
    driver.stub_form_dialog(press_ok)
    driver.click_button_with_text("Stop")
    assert observed == [True, "Enter a class name."]


@pytest.mark.parametrize("interruption", ["dialog", "message", "job"])
def test_an_interrupted_recording_stays_unsaved_work(driver, monkeypatch, interruption):
    step_video(driver)
    JobGate(monkeypatch)
    if interruption == "dialog":
        monkeypatch.setattr(QDialog, "exec", lambda _: 0)
    else:
        driver.stub_form_dialog(lambda: driver.find_widget("class_name").setCurrentText("mine"))
    if interruption == "message":
        driver.window.message_bar.show_message("Another message")
    else:
        driver.find_widget("offer0").click()
        driver.controller.jobs.cancel_jobs()
    driver.window.services.inputs.stop_video()
    driver.wait_until_idle()
    questions = driver.stub_message_box("No")
    assert driver.window.isWindowModified() and not driver.window.close()
    assert "recording" in questions[0]

    view_counts = []
    driver.stub_form_dialog(lambda: view_counts.append(driver.find_widget("views").count()))
    driver.trigger_menu("Unsaved work", "duck.mp4")
    assert view_counts[0] >= 1
    driver.click_button_with_text("Discard")
    assert driver.window.close()
