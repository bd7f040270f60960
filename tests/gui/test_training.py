import csv

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QSpinBox

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from tests.gui.driver import sanitize_file_name
from tests.gui.timing import JobGate


@pytest.fixture
def dataset_directory(tmp_path):
    for name, label in (
        ("duck", "duck"),
        ("car", sanitize_file_name("=car & <b>")),
        ("die", "die"),
    ):
        (directory := tmp_path / "objects" / label).mkdir(parents=True)
        for index, view in enumerate(load_builtin_class(name).views[::12]):
            Image.fromarray(view).save(directory / f"{index}.png")
    (tmp_path / "objects" / "Thumbs.db").write_bytes(b"unrelated file")
    return tmp_path / "objects"


def train_on_dataset(driver, dataset_directory):
    driver.stub_file_dialog(dataset_directory)
    driver.trigger_menu("Model", "Train on a folder")
    driver.select_option("recipe", "Paper")
    driver.window.findChild(QSpinBox, "tilt").setValue(0)  # It is under More.
    driver.click_widget("run_training")


def test_user_objects_are_shown_learned_and_saved(driver, dataset_directory, tmp_path):
    train_on_dataset(driver, dataset_directory)
    assert "3 classes" in driver.find_widget("message").text()
    assert not driver.is_visible("offer0")
    assert driver.find_widget("training_views").image.tiles.count == 18
    errors = driver.workspace.model.history.metrics[:, 0]
    assert errors[-1] < errors[0]
    assert driver.workspace.model.recipe.tilt == 0
    assert set(driver.workspace.model.labels) == {
        item.name for item in dataset_directory.glob("*/")
    }
    assert {item.label for item in driver.workspace.scene.ground_truth} <= set(
        driver.workspace.model.labels
    )
    driver.stub_form_dialog(
        lambda: (
            driver.find_widget("video_seconds").setValue(1),
            driver.select_option("video_size", "854"),
        )
    )
    driver.stub_file_dialog(tmp_path / "learning.gif")
    driver.trigger_menu("Export", "learning")
    assert Image.open(tmp_path / "learning.gif").n_frames > 5
    driver.stub_file_dialog(tmp_path / "mine.hmodel")
    driver.trigger_menu("manage_model", "Save")
    assert hv.Model.load(tmp_path / "mine.hmodel").labels == driver.workspace.model.labels


def test_message_button_trains_on_the_loaded_dataset(driver, dataset_directory, monkeypatch):
    model, trained_names = driver.workspace.model, []

    def record_training(objects, *_, **__):
        trained_names.append(objects.name)
        return model

    monkeypatch.setattr("hnet_viewer.gui.controllers.trainer.train", record_training)
    driver.open_tab("experiments", "compare")
    driver.stub_file_dialog(dataset_directory)
    driver.trigger_menu("Model", "Train on a folder")
    assert "Press Train" in driver.find_widget("message").text()
    driver.click_widget("offer0")
    assert trained_names == ["objects"] and driver.is_visible("run_training")


def test_backgrounds_button_names_the_dataset(driver, dataset_directory, tmp_path):
    (directory := tmp_path / "data" / "backgrounds").mkdir(parents=True)
    dataset_directory.rename(tmp_path / "data" / "train")
    pixels = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    Image.fromarray(pixels).save(directory / "0.png")
    driver.open_tab("learning", "training")
    button = driver.find_widget("train_backgrounds")
    assert button.text() == "Backgrounds: default"
    driver.stub_file_dialog(tmp_path / "data")
    driver.trigger_menu("Model", "Train on a folder")
    assert button.text() == "Backgrounds: dataset"


def test_sliders_respond_during_training_and_cancel_keeps_the_model(driver, monkeypatch):
    JobGate(monkeypatch)
    layers = driver.workspace.model.layers
    driver.open_tab("learning", "training")
    driver.click_widget("run_training", wait=False)
    driver.press_keys("Ctrl+1", wait=False)
    driver.find_widget("theta3").setValue(0)
    driver.wait_until(lambda: driver.output.workspace.get_value("theta3") == 0)
    driver.click_widget("cancel")
    assert driver.workspace.model.layers == layers


def test_refit_updates_the_model_and_keeps_concurrent_slider_changes(
    driver, dataset_directory, monkeypatch
):
    train_on_dataset(driver, dataset_directory)
    driver.open_tab("overview")
    before = driver.workspace.model.layers[1].profiles
    driver.drag_slider("sigma1", 0.5, 0.8)
    gate = JobGate(monkeypatch)
    driver.click_widget("refit", wait=False)
    driver.find_widget("theta3").setValue(123)
    gate.release_jobs()
    driver.wait_until_idle()
    assert not driver.is_visible("refit")
    assert driver.workspace.get_value("theta3") == 0.123
    after = driver.workspace.model.layers[1].profiles
    similarity = np.einsum("apij,bpij->ab", before, after)
    assert (similarity.argmax(1) == np.arange(len(before))).all()

    driver.drag_slider("gamma1", 0.5, 0.6)
    driver.trigger_menu("manage_model", "automatically")
    driver.drag_slider("gamma2", 0.5, 0.6)
    assert (
        driver.workspace.get_trained_value("gamma2") == driver.workspace.get_value("gamma2") < 0.7
    )


def test_a_boxed_object_becomes_a_class(driver):
    def type_class_name():
        QTest.keyClicks(driver.find_widget("class_name"), "snow")  # Not "snowman".
        QTest.keyClick(driver.find_widget("class_name"), Qt.Key.Key_Return)

    driver.stub_form_dialog(type_class_name)
    driver.select_input("Cat<")
    driver.press_keys("Ctrl+T")
    driver.drag_mouse("detections", (0.48, 0.68), (0.68, 0.95))
    assert driver.output.network_output.result.detections[0].label == "snow"


def test_an_experiment_is_plotted_marked_and_saved(driver, dataset_directory, tmp_path):
    driver.open_tab("experiments", "papers")
    driver.stub_file_dialog(dataset_directory)
    driver.trigger_menu("experiment_objects", "A folder")
    driver.select_option("experiment", "Rejection")
    driver.select_option("experiment_recipes", "Paper")
    driver.click_widget("run_experiment")
    before = driver.grab_pixels("chart:0")
    driver.drag_slider("theta3", 0.5, 0.1)
    assert (driver.grab_pixels("chart:0") != before).any()
    driver.stub_file_dialog(tmp_path)
    driver.click_widget("save_results")
    driver.wait_until(
        lambda: {".csv", ".png", ".svg"} <= {p.suffix for p in tmp_path.glob("rejection*")}
    )
    with next(tmp_path.glob("rejection*.csv")).open(encoding="utf-8-sig") as file:
        assert len(list(csv.reader(file))) > 1


def test_two_training_runs_are_compared(driver, dataset_directory):
    train_on_dataset(driver, dataset_directory)
    driver.select_option("rule", "PCA")
    driver.click_widget("run_training")
    driver.open_tab("learning", "runs")
    assert ("Rule", "NMFSC", "PCA") in driver.find_widget("runs").table.rows


def test_false_positive_is_corrected_and_classes_are_renamed_and_removed(driver):
    def get_detected_labels():
        return {item.label for item in driver.output.network_output.result.detections}

    driver.click_widget("detections", (372 / 512, 88 / 512))
    driver.click_button_with_text("Mark false positive")
    assert "duck" not in get_detected_labels() and "mug" in get_detected_labels()
    driver.stub_name_dialog("cup")
    driver.trigger_menu("manage_model", "Rename a class", "mug")
    assert "cup" in get_detected_labels()
    driver.trigger_menu("manage_model", "Remove a class", "cup")
    assert "cup" not in driver.workspace.model.labels


def test_evaluation_error_opens_with_an_explanation(driver, dataset_directory):
    (dataset_directory / "die").rename(dataset_directory / "mug")
    (dataset_directory / sanitize_file_name("=car & <b>")).rename(dataset_directory / "car")
    driver.open_tab("experiments", "evaluate")
    driver.stub_file_dialog(dataset_directory)
    driver.trigger_menu("evaluate", "folder")
    mistakes = driver.find_widget("mistakes")
    assert len(mistakes.table.rows) >= 6
    mistakes.view.setFocus()
    mistakes.view.selectRow(1)
    driver.wait_until_idle()
    assert driver.is_visible("detections") and driver.output.explanation


def test_an_axis_keeps_its_scale_when_the_theme_changes(driver):
    driver.open_tab("learning", "training")
    driver.press_keys("Ctrl+L")
    assert driver.find_widget("learning_error").view.axes["left"].autoSIPrefixScale == 1


def test_evaluation_error_opens_with_its_original_score(driver, dataset_directory):
    (dataset_directory / "die").rename(dataset_directory / "mug")
    driver.open_tab("experiments", "evaluate")
    driver.stub_file_dialog(dataset_directory)
    driver.trigger_menu("evaluate", "folder")
    mistake = driver.controller.results.evaluation.mistakes[0]
    driver.controller.mistake_requested.emit(mistake)
    driver.wait_until_idle()
    assert driver.output.network_output.classification.score == pytest.approx(
        mistake.score, abs=1e-4
    )
