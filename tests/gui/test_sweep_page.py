"""The Sweep page, through the real window."""

import csv
from dataclasses import replace

import numpy as np
from PIL import Image
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtTest import QTest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from tests.formats import FIXTURE_DIRECTORY


def get_values(driver, *names):
    return tuple(map(driver.workspace.get_value, names))


def test_sweep_of_a_dataset_is_plotted_applied_and_exported(driver, tmp_path):
    (directory := tmp_path / "data" / "duck").mkdir(parents=True)
    for index, view in enumerate(load_builtin_class("duck").views[::18, ::-1]):
        Image.fromarray(view).save(directory / f"{index}.png")
    driver.press_keys("Ctrl+9")
    driver.click_widget("sweep_images", (1, 0.5, 0.5))
    assert get_values(driver, "gamma1") == (0.14,)

    driver.stub_file_dialog(directory.parent)
    driver.select_option("sweep_data", "folder")
    assert not driver.find_widget("sweep_seeds").isEnabled()
    driver.select_option("sweep_second", "Gabor size")
    assert driver.find_widget("sweep_second").selected_value == "gabor_size"
    driver.select_option("sweep_second", "θ₃")
    driver.enter_text("sweep_first_values", "0.55, 0.9")
    driver.enter_text("sweep_second_values", "0 1.2")
    driver.click_widget("run_sweep")
    points = driver.workspace.view_state.sweep.points
    driver.select_option("sweep_measure", "acceptance rate")
    assert driver.workspace.view_state.sweep.points is points
    assert not driver.is_visible("sweep_images")
    table = driver.find_widget("sweep_table").table
    assert table.header == ["γ₁", "θ₃", "Acceptance rate", "95% CI"]
    assert table.rows[2] == ("0.55", "1.2", "0.0%", "0.0% to 0.0%")

    assert driver.find_widget("sweep_plot").title.endswith("by γ₁ and θ₃, without refit")
    plot = driver.find_widget("sweep_plot")
    x, y = (values[1] for values in plot.lines[-1].getData())
    view = plot.view
    position = view.mapFromScene(view.view_box.mapViewToScene(QPointF(x, y)))
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert get_values(driver, "gamma1", "theta3") == (0.9, 1.2)

    driver.wait_until_idle()
    assert "circle: current" in driver.find_widget("sweep_plot").note
    driver.controller.set_results(replace(driver.controller.results, hides_file_names=True))
    driver.wait_until_idle()
    assert driver.find_widget("sweep_plot").note == "bars: 95% CI"

    driver.stub_file_dialog(tmp_path)
    driver.trigger_menu("sweep_export", "CSV")
    assert "sweep-summary.csv (with the confidence" in driver.window.statusBar().currentMessage()
    with (tmp_path / "sweep.csv").open(encoding="utf-8-sig") as file:
        *_, row = csv.DictReader(file)
    expected = hv.evaluate(driver.workspace.model, directory.parent).figures
    assert {name: float(row[name]) for name in expected} == expected


def test_sweep_of_a_large_image_does_not_start_unasked(driver):
    scene = replace(driver.workspace.scene, items=(), original=np.zeros((1024, 1024), np.uint8))
    driver.controller.apply_edit(replace(driver.workspace, scene=scene))
    driver.press_keys("Ctrl+9")
    assert driver.is_visible("sweep_data") and driver.workspace.view_state.sweep is None


def test_released_sweep_is_displayed(driver):
    driver.open_file(FIXTURE_DIRECTORY / "every-field-2.hnet")
    driver.press_keys("Ctrl+9")
    assert driver.find_widget("sweep_table").table.rows == [("0.2", "yes", "2")]
    assert driver.is_visible("sweep_images")
