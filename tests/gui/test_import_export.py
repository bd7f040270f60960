import re
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PyQt6.QtGui import QDropEvent, QImage
from PyQt6.QtWidgets import QApplication

from hnet_viewer.data.samples import opening_scene
from hnet_viewer.engine.pipeline import executor
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers import inputs
from hnet_viewer.gui.controllers.documents import get_recent_files
from tests.gui.driver import sanitize_file_name


def create_photograph(side):
    gray = cv2.resize(opening_scene().image, (side, side), interpolation=cv2.INTER_CUBIC)
    return np.round(gray.clip(0, 1) * 255).astype(np.uint8)


def test_stale_boxes_are_drawn_differently(driver, tmp_path, monkeypatch):
    Image.fromarray(create_photograph(400)).save(path := tmp_path / "photo.png")
    driver.window.documents.open_path(path)
    driver.wait_until_idle()
    before = driver.grab_pixels("detections")
    monkeypatch.setattr(executor, "_DRAG_DEBOUNCE_SECONDS", 1e6)
    driver.controller.apply_edit(
        driver.workspace.with_values(gamma3=driver.workspace.get_value("gamma3") + 1e-6)
    )
    driver.wait_until(lambda: driver.controller.is_current)
    assert not driver.controller.is_final
    assert (driver.grab_pixels("detections") != before).any()
    monkeypatch.setattr(executor, "_DRAG_DEBOUNCE_SECONDS", 0)
    driver.controller.undo_edit()
    driver.wait_until_idle()
    assert (driver.grab_pixels("detections") == before).all()


def test_a_dropped_photograph_is_searched_at_a_stated_working_size(driver, tmp_path):
    Image.fromarray(create_photograph(1600)).save(
        path := tmp_path / sanitize_file_name("<b>Föto.jpg"), quality=95
    )
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    buttons = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    driver.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *buttons))
    driver.wait_until_idle()
    assert driver.output.network_output.detection_matches is None
    assert "duck" in {
        detection.label for detection in driver.output.network_output.result.detections
    }
    expected = f"{path.name} · 1600×1600, shown at a working size of 640×640"
    driver.wait_until(lambda: expected in driver.find_widget("status").text())
    assert driver.find_widget("status").textFormat() == Qt.TextFormat.PlainText
    driver.click_widget("detections", (372 / 512, 88 / 512))
    assert driver.output.network_output.level.scale == pytest.approx(64 / 80, rel=0.12)


@pytest.mark.parametrize(
    "name", ["corrupt.png", "corrupt.hnet", "corrupt.hmodel", "corrupt.hlesson", "corrupt.mp4"]
)
def test_corrupt_file_is_reported_and_the_workspace_is_unchanged(driver, tmp_path, name):
    before = driver.workspace
    (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n truncated")
    driver.open_file(tmp_path / name)
    assert name in driver.expect_error()
    assert driver.workspace is before


def test_a_workspace_opens_as_it_was_saved(driver, tmp_path):
    driver.drag_slider("gamma2", 0.5, 0.4)
    driver.draw_ellipse()
    driver.press_keys(".")
    saved = driver.grab_pixels("r")
    driver.stub_file_dialog(tmp_path / "work")
    driver.press_keys("Ctrl+S")
    driver.press_keys("Ctrl+1")
    driver.drag_slider("gamma2", 0.5, 0.9)
    driver.click_widget("context_replay")
    driver.trigger_menu("Open recent", "work.hnet")
    assert driver.iteration == 31
    assert driver.workspace.get_value("gamma2") == pytest.approx(0.4, abs=0.02)
    assert (driver.grab_pixels("r") == saved).all()
    assert get_recent_files() == [tmp_path / "work.hnet"]
    assert str(tmp_path).encode() not in zipfile.ZipFile(get_recent_files()[0]).read(
        "document.json"
    )


def test_closing_asks_about_an_unsaved_drawing(driver, tmp_path):
    driver.draw_ellipse()
    questions = driver.stub_message_box("Cancel")
    assert not driver.window.close()
    assert "drawing" in questions[0]
    driver.stub_message_box("Save")
    driver.stub_file_dialog(tmp_path / "missing" / "work.hnet")
    assert not driver.window.close()
    assert "work.hnet" in driver.expect_error()
    driver.stub_file_dialog(tmp_path / "work.hnet")
    assert driver.window.close()
    assert Workspace.load(tmp_path / "work.hnet").context.drawing.items[-1].kind == "ellipse"


def test_closing_does_not_prompt_if_only_sliders_moved(driver):
    questions = driver.stub_message_box("Cancel")
    driver.drag_slider("gamma1", 0.1, 0.2)
    assert driver.window.close()
    assert not questions


@pytest.fixture
def video_path(tmp_path):
    path, frame = tmp_path / "clip.mp4", create_photograph(512)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (512, 512), False)
    for shift in range(0, 40, 4):
        writer.write(np.roll(frame, shift, 1))
    writer.release()
    return path


def test_video_holds_its_frame_until_a_slider_is_released(driver, video_path, monkeypatch):
    monkeypatch.setattr(inputs, "_FRAME_HOLD_MS", 10**7)
    driver.window.documents.open_path(video_path)
    driver.wait_until(lambda: driver.workspace.scene.name == video_path.name)
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.6), "gamma1")
    held_scene, player = driver.workspace.scene, driver.window.services.inputs.video_player
    frame_indices, frame_label = set(), driver.find_widget("frame_number")
    held_text = frame_label.text()
    driver.wait_until(lambda: frame_indices.add(player.frame_index) or len(frame_indices) > 2)
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.6, theta1=0.04), "gamma1")
    driver.wait_until(lambda: driver.controller.is_current)
    assert driver.workspace.scene is held_scene and frame_label.text() == held_text
    driver.controller.end_gesture()
    driver.wait_until(lambda: driver.workspace.scene is not held_scene)
    assert driver.workspace.get_value("gamma1") == 0.6


def test_video_plays_again_from_its_thumbnail(driver, video_path):
    driver.window.documents.open_path(video_path)
    driver.wait_until(lambda: driver.workspace.scene.name == video_path.name)
    thumbnail_count = driver.find_widget("inputs").count()
    driver.select_input("Cat")
    assert not driver.is_visible("seek")
    thumbnails = driver.find_widget("inputs")
    thumbnails.itemClicked.emit(thumbnails.item(thumbnail_count - 1))
    still_scene = driver.workspace.scene
    driver.wait_until(lambda: driver.workspace.scene is not still_scene)
    assert driver.workspace.scene.name == video_path.name and thumbnails.count() == thumbnail_count
    seek_slider, player = driver.find_widget("seek"), driver.window.services.inputs.video_player
    assert seek_slider.isEnabled()
    seek_slider.setSliderDown(True)
    assert player.is_paused
    seek_slider.setSliderDown(False)
    assert not player.is_paused


def test_video_plays_and_pauses(driver, video_path):
    duck_positions = set()
    driver.controller.output_ready.connect(
        lambda output: duck_positions.update(
            round(detection.x / 8)
            for detection in output.network_output.result.detections
            if detection.label == "duck"
        )
    )
    driver.window.documents.open_path(video_path)
    driver.wait_until(lambda: len(duck_positions) > 2)
    driver.press_keys("F")
    video_player = driver.window.services.inputs.video_player
    assert video_player.is_paused
    video_player.seek_to(7 / 30)
    driver.wait_until(lambda: driver.find_widget("frame_number").text() == "Frame 7")
    driver.press_keys("Ctrl+Z")
    assert driver.workspace.scene.name == "Launch pad"
    assert driver.window.services.inputs.video_player is None


def test_a_model_is_recognized_whatever_its_suffix(driver, tmp_path):
    model = driver.workspace.model.renamed("duck", "Ente")
    model.save(tmp_path / "model.zip")
    driver.window.documents.open_path(tmp_path / "model.zip")
    driver.wait_until(lambda: "Ente" in driver.workspace.model.labels)


def test_missing_camera_is_reported(driver, monkeypatch):
    closed = cv2.VideoCapture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: closed)
    driver.trigger_menu("camera", "")
    assert "camera" in driver.expect_error().lower()


def export_file(driver, path, *menu):
    driver.stub_form_dialog()
    driver.stub_file_dialog(path)
    driver.trigger_menu("Export", *menu)
    driver.wait_until(path.exists)
    return path


def test_a_view_is_exported_in_each_format_with_a_caption_and_no_path(driver, tmp_path):
    Image.fromarray(create_photograph(256)).save(tmp_path / "secret.png")
    driver.open_file(tmp_path / "secret.png")
    assert Image.open(export_file(driver, tmp_path / "a.png", "view")).size == (2120, 1280)
    assert export_file(driver, tmp_path / "a.pdf", "view").read_bytes().startswith(b"%PDF")
    text = " ".join(
        ElementTree.parse(export_file(driver, tmp_path / "a.svg", "view")).getroot().itertext()
    )
    assert "iteration 30" in text
    assert "secret" not in text


def test_a_view_is_copied(driver):
    QApplication.clipboard().clear()
    driver.press_keys("Ctrl+Shift+C")
    driver.wait_until(lambda: QApplication.clipboard().image().width() == 2120)


def test_the_sheet_of_objects_is_exported(driver, tmp_path):
    assert (
        export_file(driver, tmp_path / "objects.pdf", "Printable").read_bytes().startswith(b"%PDF")
    )


def test_the_planes_are_exported(driver, tmp_path):
    arrays = np.load(export_file(driver, tmp_path / "planes.npz", "planes"))
    np.testing.assert_array_equal(
        arrays["complex2"], driver.output.network_output.get_planes(1, "complex")
    )
    np.testing.assert_array_equal(arrays["r"], driver.output.field_output.state.r)


def test_one_panel_is_exported_alone_and_a_layout_with_its_inspector(driver, tmp_path):
    def read_svg_text(path):
        return " ".join(ElementTree.parse(path).getroot().itertext())

    driver.click_widget("detections", (372 / 512, 88 / 512))
    layout_path = export_file(driver, tmp_path / "layout.svg", "view")
    assert "Detected: duck" in read_svg_text(layout_path) and "Parts" in read_svg_text(layout_path)
    assert all(
        family.endswith("sans-serif")
        for family in re.findall('font-family="(.*?)"', layout_path.read_text("utf-8"))
    )
    driver.stub_file_dialog(tmp_path / "panel.svg")
    driver.window.panel_area.menu_requested.emit("detections", QPoint())
    driver.trigger_entry(driver.find_widget("panel_menu"), "Export")
    assert "Detections" in (panel_text := read_svg_text(tmp_path / "panel.svg"))
    assert "Parts" not in panel_text and "Detected:" not in panel_text


def read_video_frames(path):
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def test_timeline_range_is_exported_as_video_with_its_edits(driver, tmp_path):
    def fill_form():
        driver.find_widget("video_first").setValue(27)
        driver.select_option("video_size", "854")

    driver.draw_ellipse()
    for _ in range(3):
        driver.press_keys(".")
    driver.controller.update_view(maximized_panel="v")
    driver.stub_form_dialog(fill_form)
    driver.stub_file_dialog(tmp_path / "video")
    driver.trigger_menu("Export", "timeline")
    frames = read_video_frames(tmp_path / "video.mp4")
    assert [frame.shape for frame in frames] == [(480, 854)] * 7
    has_ellipse = [frame[115, 300] > 200 for frame in frames]
    assert has_ellipse[0] != has_ellipse[-1] and sorted(has_ellipse) == has_ellipse
    assert driver.iteration == 33


def test_timeline_export_ends_if_the_compute_thread_fails(driver, tmp_path, monkeypatch):
    def raise_error(pipeline, request):
        raise InputError("the computation failed")

    driver.stub_form_dialog(
        lambda: monkeypatch.setattr(executor.Pipeline, "run_models", raise_error)
    )
    driver.stub_file_dialog(tmp_path / "video.mp4")
    driver.window.exporter.videos.export_context_video()
    assert "the computation failed" in driver.expect_error()
    assert not (tmp_path / "video.mp4").exists()
    driver.window.shut_down()
    QApplication.processEvents()
    driver.errors.clear()  # Restoring the playback state fails too.


def test_screen_recording_shows_edits_and_is_finalized_on_close(driver, tmp_path):
    driver.stub_form_dialog(lambda: driver.select_option("video_size", "854"))
    driver.stub_file_dialog(tmp_path / "video.mp4")
    driver.press_keys("Ctrl+Shift+R")
    driver.drag_slider("theta1", 0.5, 1)
    count = driver.window.exporter.videos.recorder.frame_count
    driver.wait_until(lambda: driver.window.exporter.videos.recorder.frame_count > count + 1)
    assert driver.window.close()
    first, *_, last = read_video_frames(tmp_path / "video.mp4")
    assert (cv2.absdiff(first, last) > 60).mean() > 0.005


def test_pasted_image_stays_in_the_gallery_in_color(driver):
    image = QImage(90, 70, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.red)
    QApplication.clipboard().setImage(image)
    driver.press_keys("Ctrl+V")
    driver.select_input("Launch pad")
    driver.select_input("Pasted")
    assert driver.workspace.input_scene.image == pytest.approx(np.full((70, 90), 0.299), abs=0.005)
    assert driver.find_widget("scene").image.pixels[5, 5] == 0xFFFF0000
    driver.click_widget("show_color")
    assert driver.find_widget("scene").image.pixels[5, 5] == 0xFF4C4C4C


def test_saving_during_a_lesson_does_not_modify_the_workspace_file(driver, tmp_path):
    driver.stub_file_dialog(tmp_path / "mine.hnet")
    driver.press_keys("Ctrl+S")
    original_bytes = (tmp_path / "mine.hnet").read_bytes()
    driver.trigger_menu("Lessons", "Competition")
    driver.stub_file_dialog(tmp_path / "step.hnet")
    driver.trigger_menu("File", "Save this step")
    assert (tmp_path / "mine.hnet").read_bytes() == original_bytes
    assert driver.window.windowTitle().startswith("step.hnet")


def test_class_names_are_escaped_in_a_figure(driver, tmp_path):
    model, name = driver.workspace.model, "<b>&amp;"
    labels = tuple(name if label == "duck" else label for label in model.labels)
    driver.controller.apply_edit(driver.workspace.with_model(replace(model, labels=labels)))
    figure = ElementTree.parse(export_file(driver, tmp_path / "a.svg", "view"))
    assert any(text.startswith(name) for text in figure.getroot().itertext())


def test_sweep_is_exported_as_video(driver, tmp_path):
    driver.press_keys("Ctrl+9")
    assert Image.open(export_file(driver, tmp_path / "sweep.gif", "sweep")).n_frames == 8
