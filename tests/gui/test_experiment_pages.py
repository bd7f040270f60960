"""The Robustness page, the A/B test and the papers' experiments, through the window."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments import evaluation_set, robustness
from tests.engine.small_models import get_small_model
from tests.gui.driver import make_small_workspace


@pytest.fixture
def open_page(launch_window):
    def launch_on_page(page):
        view_state = ViewState("experiments", page)
        return launch_window(
            replace(make_small_workspace(), model=get_small_model(), view_state=view_state)
        )

    return launch_on_page


def get_warning(driver):
    return driver.find_widget("out_of_date").text() if driver.is_visible("out_of_date") else ""


def test_robustness_curves_follow_the_typed_values(open_page, monkeypatch, tmp_path):
    axes = tuple(axis._replace(values=axis.values[:1]) for axis in robustness.AXES)
    monkeypatch.setattr(robustness, "AXES", axes)
    driver = open_page("robustness")
    assert "the model has changed" in get_warning(driver)  # The stored report is displayed.
    driver.select_option("robustness_class", "duck")
    driver.find_widget("robustness_scenes").setValue(2)
    driver.select_option("robustness_parameter", "θ₃")
    driver.enter_text("robustness_values", "0.3, x")
    assert "theta3 must be numbers separated by commas" in str(driver.errors.pop())
    driver.enter_text("robustness_values", "0.3, 0.6")
    report = driver.workspace.view_state.robustness
    assert [curve.name for curve in report.charts[5].curves] == ["θ₃ = 0.3", "θ₃ = 0.6"]
    assert "2 scenes of duck, views not seen" in driver.find_widget("provenance").text()
    driver.enter_text("theta3_value", "0.2")
    assert not get_warning(driver)
    driver.enter_text("gamma1_value", "0.2")
    assert "γ₁ 0.55 → 0.2" in get_warning(driver)
    driver.workspace.save(tmp_path / "saved.hnet")
    loaded = Workspace.load(tmp_path / "saved.hnet").view_state.robustness
    assert np.array_equal(loaded.charts[0].curves[0].y_low, report.charts[0].curves[0].y_low)


def test_changed_image_opens_in_a_and_b(open_page, monkeypatch, tmp_path):
    monkeypatch.setattr(evaluation_set, "SCENE_COUNT", 2)
    driver = open_page("compare")
    driver.click_widget("pin_again")
    driver.enter_text("theta3_value", "1.1")
    driver.click_widget("test_set")
    panel = driver.find_widget("changed_images")
    assert panel.table.rows[0][1] == "▼ worse" and not get_warning(driver)

    position = panel.view.visualRect(panel.view.model().index(0, 0)).center()
    QTest.mouseClick(panel.view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    driver.wait_until_idle()
    image = panel.table.items[0]
    error_counts = []
    for output in (driver.output.baseline_output, driver.output.network_output):
        assert np.allclose(output.workspace.scene.image, image.sample.image(), atol=0.01)
        outcome = output.detection_matches
        error_counts.append(len(outcome.false_negatives) + len(outcome.false_positives))
    assert error_counts[1] - error_counts[0] == image.error_difference
    driver.press_keys("Ctrl+Z")
    assert driver.workspace.scene.name == driver.workspace.baseline.scene.name == "Blank"

    driver.enter_text("theta3_value", "0.9")
    assert get_warning(driver) == "⚠ A/B test is out of date: B: θ₃ 1.1 → 0.9."
    driver.click_widget("test_again")
    assert not get_warning(driver)
    driver.click_widget("pin_again")
    assert "out of date: A: θ₃" in get_warning(driver)
    driver.stub_file_dialog(tmp_path)
    driver.click_widget("save_test")
    with (tmp_path / "comparison-provenance.csv").open(encoding="utf-8-sig") as file:
        assert dict(csv.reader(file))["out_of_date.0"].endswith("→ 0.9")


def test_all_metrics_are_visible_on_a_small_screen(open_page, monkeypatch):
    monkeypatch.setattr(evaluation_set, "SCENE_COUNT", 2)
    driver = open_page("compare")
    driver.window.resize(1366, 740)
    driver.click_widget("pin_again")
    driver.enter_text("gamma1_value", "0.8")
    driver.click_widget("test_set")
    view = driver.find_widget("test_metrics").view
    assert view.model().rowCount() == 6
    assert view.horizontalScrollBar().maximum() == view.verticalScrollBar().maximum() == 0


def test_held_out_images_are_offered_as_test_data(open_page, tmp_path):
    model = get_small_model()
    for split in ("train", "test"):
        for object_class in model.objects.objects:
            (directory := tmp_path / "data" / split / object_class.label).mkdir(parents=True)
            Image.fromarray(object_class.views[int(split == "test")]).save(directory / "0.png")
    driver = open_page("sweep")
    trainer = driver.window.services.trainer
    trainer.load_training_objects(tmp_path / "data")
    driver.wait_until_idle()
    driver.select_option("sweep_data", "data (held out)")
    assert driver.find_widget("sweep_data").selected_value == tmp_path / "data"
    assert trainer.find_test_source(model) is None

    model = replace(model, objects=replace(model.objects, name="data"))
    driver.controller.apply_edit(driver.workspace.with_model(model))
    driver.open_tab("experiments", "compare")
    driver.click_widget("pin_again")
    driver.click_widget("test_set")
    default_caption = driver.find_widget("provenance").text()
    driver.trigger_menu("test_source", "held-out images of data")
    assert driver.find_widget("provenance").text() == default_caption


def test_experiment_uses_the_sliders_only_on_request(open_page, monkeypatch):
    parameters_by_run = []

    def record_parameters(name, config, progress):
        parameters_by_run.append(config.parameters)
        report = load_builtin_report(name)
        yield replace(report, provenance=replace(report.provenance, settings=config.parameters))

    monkeypatch.setattr("hnet_viewer.gui.controls.experiments.run_experiment", record_parameters)
    driver = open_page("papers")
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.3, lam=2))
    driver.click_widget("run_experiment")
    driver.click_widget("experiment_uses_sliders")
    driver.click_widget("run_experiment")
    assert parameters_by_run == [{}, {"gamma1": 0.3}] and not get_warning(driver)
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.55, sigma2=2))
    driver.wait_until_idle()
    assert "γ₁ 0.3 → 0.55, σ₂ default → 2" in get_warning(driver)
