"""Detections in the real window: of small objects in a large photograph, and after a rename."""

import numpy as np
from PIL import Image

from hnet_viewer.arrays import Box
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.display.tiles import Zoom


def get_labels(driver):
    return [detection.label for detection in driver.output.network_output.result.detections]


def test_small_object_is_detected_inspected_and_corrected(driver, tmp_path, monkeypatch):
    image = np.full((300, 1600), 0.4, np.float32)
    paste_view(image, load_builtin_class("duck").views[70], 1200, 150, 64)
    Image.fromarray(np.uint8(255 * image)).save(tmp_path / "large.png")
    driver.open_file(tmp_path / "large.png")
    assert get_labels(driver) == ["duck"]
    driver.click_widget("detections", (0.75, 0.5))
    assert driver.output.explanation.title == "Detected: duck"

    driver.controller.update_view(zoom=Zoom.from_center(0.75, 0.5, 1 / 16))
    driver.wait_until_idle()
    row_count = len(np.unique(driver.find_widget("detections").image.pixels, axis=0))
    assert row_count > 15  # The working size has 8 rows there, and the file 19.

    corrections = []
    monkeypatch.setattr(
        driver.window.services.trainer, "correct_detection", lambda *a: corrections.append(a)
    )
    driver.click_button_with_text("Mark false positive")
    ((marked_image, box, *_),) = corrections
    assert (
        marked_image.shape == image.shape
        and box.compute_iou(Box.from_center(1200, 150, 64, 64)) > 0.7
    )


def test_a_renamed_class_keeps_its_true_positive_through_undo_and_redo(driver):
    def get_true_positive_labels():
        outcome = driver.output.network_output.detection_matches
        assert not outcome.false_negatives and not outcome.false_positives
        return {detection.label for detection, _ in outcome.true_positives}

    driver.click_widget("detections", (344 / 512, 364 / 512))
    driver.stub_name_dialog("cup")
    driver.trigger_menu("manage_model", "Rename a class", "mug")
    assert (
        "cup" in get_true_positive_labels() and driver.output.explanation.title == "Detected: cup"
    )
    driver.trigger_menu("Edit", "Undo")
    assert "mug" in get_true_positive_labels()
    driver.trigger_menu("Edit", "Redo")
    assert "cup" in get_true_positive_labels()
    for name, label in (("Robust", "mug"), ("with cup", "cup")):
        driver.select_option("models", name)
        assert label in get_true_positive_labels()
