"""Recording from a cell in the window: stimulus, trace, tuning curves and the inspector's entry."""

import csv
import threading
from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QEvent, QPoint, QPointF, Qt
from PyQt6.QtGui import QMouseEvent, QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.engine.panels.tuning import get_tuning_curve
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.tuning_setup import get_tuning_setup
from hnet_viewer.gui.controllers import cell_selection
from tests.engine.small_models import get_small_model
from tests.gui.driver import LEFT_BUTTON, make_small_workspace


@pytest.fixture
def driver(launch_window):
    workspace = make_small_workspace()
    duck = ObjectInstance(load_builtin_class("duck"), 18, 36, 36)
    scene = replace(workspace.scene, background=workspace.scene.background + 0.5, items=(duck,))
    return launch_window(
        replace(workspace, model=hv.Model.default(), scene=scene, view_state=ViewState("tuning"))
    )


def get_plotted_curves(driver, panel_id="tuning_curve"):
    items = driver.find_widget(panel_id).lines
    return {item.curve.name: item.curve for item in items if hasattr(item, "series_style")}


def get_displayed_widths(driver):
    rows = driver.find_widget("tuning_summary").table.rows
    return {row[0]: float(row[2].removesuffix("°").removesuffix(" px")) for row in rows if row[2]}


def get_view_range(driver):
    return driver.find_widget("tuning_curve").view.view_box.viewRange()


def get_stimulus(driver):
    return driver.workspace.view_state.tuning.stimulus


def test_playback_steps_the_varied_parameter_and_wraps_around(driver):
    driver.select_option("tuning_parameter", "Phase")
    driver.enter_text("stimulus_phase_value", "340")
    curve = get_tuning_curve(driver.output)
    for expected_phase in (350, 0):
        driver.press_keys(".")
        assert get_stimulus(driver).phase == expected_phase
        assert driver.find_widget("tuning_stimulus").title == f"Grating, phase {expected_phase}°"
    assert get_tuning_curve(driver.output) is curve


def test_competition_narrows_orientation_tuning_over_the_previous_curve(driver):
    assert driver.find_widget("tuning_curve").title == "Orientation tuning of C¹ 90°"
    assert "polarity" in driver.find_widget("tuning_summary").table.summary
    assert not any(map(driver.is_visible, ("gamma2", "inputs")))
    driver.enter_text("gamma1_value", "0.2")
    wide_curve, view_range = get_plotted_curves(driver)["C¹"], get_view_range(driver)
    driver.drag_slider("gamma1", 0.2, 0.6, 0.9 / 0.99)
    widths = get_displayed_widths(driver)
    assert widths["C¹ before (γ₁ = 0.20)"] == pytest.approx(135, abs=3)
    assert widths["C¹"] == pytest.approx(55, abs=3)
    assert get_view_range(driver) == view_range
    previous, _, current = get_plotted_curves(driver).values()
    assert previous.name.startswith("C¹ before (γ₁ = 0.20), FWHM 13")
    np.testing.assert_array_equal(previous.y, wide_curve.y)
    grating = hv.stimuli.Grating(phase=15)
    expected = hv.measure_tuning(driver.workspace.model, "C1:90", grating, "orientation", current.x)
    np.testing.assert_allclose(current.y, expected.responses, atol=1e-6)
    *_, guide = driver.find_widget("tuning_curve").annotations.guides
    assert (guide.start[0], guide.end[0]) == pytest.approx((62.5, 117.5), abs=2)
    driver.enter_text("sigma1_value", "9")
    assert get_displayed_widths(driver)["C¹"] == pytest.approx(widths["C¹"], abs=1)


def test_pooling_makes_a_complex_cell_tolerate_position(driver):
    driver.select_option("stimulus_kind", "Edge")
    driver.select_option("tuning_parameter", "Position")
    widths, view_range = get_displayed_widths(driver), get_view_range(driver)
    assert widths["C¹"] > widths["S¹"] + 1
    driver.enter_text("sigma1_value", "9")
    driver.click_widget("tuning_pooling")
    pooled_widths = get_displayed_widths(driver)
    assert pooled_widths["S¹"] == widths["S¹"]
    assert pooled_widths["C¹ with max pooling"] > pooled_widths["C¹"] > widths["C¹"] + 1
    assert get_view_range(driver) == view_range
    driver.enter_text("gamma1_value", "0.9")
    assert get_displayed_widths(driver)["C¹"] == pooled_widths["C¹"]


def test_the_inspector_opens_the_view_tuning_of_the_most_active_unit(driver):
    model, duck = driver.workspace.model, driver.workspace.model.get_class_index("duck")
    driver.controller.update_view(selection=PlaneCell(PlaneRef(2, "response", duck), 9, 9))
    driver.wait_until_idle()
    driver.click_button_with_text("Record from this cell")
    curve = get_tuning_curve(driver.output)
    assert curve.cell.startswith("Ŝ3:duck#")
    assert curve.responses[9] > 0.8  # The scene has view 18 of 72.
    assert curve.fwhm < 180
    plotted = get_plotted_curves(driver)
    assert (
        plotted["best distractor, at view angle 0°"].y[0]
        == curve.baseline
        < curve.peak_response / 2
    )
    for name, value in (("gamma1", 0.9), ("sigma2", 9)):
        driver.enter_text(f"{name}_value", str(value))
        model = model.with_parameters(**{name: value})
        expected = hv.measure_tuning(model, curve.cell, get_stimulus(driver), "view_angle")
        previous, current, _ = get_plotted_curves(driver).values()
        np.testing.assert_allclose(current.y[:-1], expected.responses, atol=1e-4)
        assert current.y.max() < previous.y.max() - 0.1
    driver.controller.apply_edit(
        driver.workspace.with_model(get_small_model("paper").renamed("duck", "goose"))
    )
    driver.wait_until_idle()
    assert driver.find_widget("tuning_plane").currentText().endswith("all units")


def test_the_trace_follows_a_stimulus_that_is_moved_by_hand(driver):
    driver.select_option("stimulus_kind", "Bar")
    driver.drag_mouse("tuning_stimulus", (0.5, 0.5), (0.9, 0.5), (0.5 + 2 / 32, 0.5))
    assert (get_stimulus(driver).x, get_stimulus(driver).y) == pytest.approx((2, 0), abs=0.15)
    centered, outside, inside = get_plotted_curves(driver, "tuning_trace")["C¹"].y[-3:]
    assert outside == 0 < min(centered, inside)
    driver.click_widget("stimulus_reset")
    panel = driver.find_widget("tuning_stimulus")
    handle = panel.get_handle_position(get_tuning_setup(driver.workspace))
    driver.drag_mouse("tuning_stimulus", handle, (0.2, 0.2))
    assert get_stimulus(driver) == hv.stimuli.Bar(orientation=135)
    panel.setFocus()
    for keys in ("Q", "Up"):
        driver.press_keys(keys)
    no_button, no_modifier = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    arguments = QPoint(), QPoint(0, 960), no_button, no_modifier, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(panel, QWheelEvent(QPointF(), QPointF(), *arguments, False))
    driver.wait_until_idle()
    assert get_stimulus(driver) == hv.stimuli.Bar(orientation=180, y=-1)
    assert driver.find_widget("stimulus_orientation_value").value() == 180
    assert driver.find_widget("tuning_trace").note == "S¹ = 0.00, C¹ = 0.00"


def test_hovering_previews_a_stimulus_and_clicking_presents_it(driver):
    panel = driver.find_widget("tuning_curve")
    view = panel.view
    point = view.mapFromScene(panel.view.view_box.mapViewToScene(QPointF(31, 0.5)))
    position, no_button = QPointF(point), Qt.MouseButton.NoButton
    arguments = view.mapToGlobal(position), no_button, no_button, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(
        view.viewport(), QMouseEvent(QEvent.Type.MouseMove, position, *arguments)
    )
    expected = hv.stimuli.Grating(orientation=30, phase=15)
    image = panel.annotations.preview.render_image()
    np.testing.assert_array_equal(image, expected.render_image((32, 32)))
    QTest.mouseClick(view.viewport(), LEFT_BUTTON, pos=point)
    driver.wait_until_idle()
    assert get_stimulus(driver) == expected
    assert panel.annotations.guides[0].start[0] == 30


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_charts_and_tables_are_exported_as_csv_with_provenance(driver, tmp_path):
    driver.stub_save_dialog(iter([tmp_path / "curve.csv", tmp_path / "summary.csv"]))
    driver.trigger_menu("File", "Export", "data as CSV", "Orientation tuning")
    rows = [row for row in read_csv_rows(tmp_path / "curve.csv") if row["curve"] == "C¹"]
    angles = [float(row["Orientation (°)"]) for row in rows]
    model, grating = driver.workspace.model, get_stimulus(driver)
    expected = hv.measure_tuning(model, "C1:90", grating, "orientation", angles)
    assert [float(row["Response"]) for row in rows] == pytest.approx(expected.responses, abs=1e-5)
    provenance = dict(row.values() for row in read_csv_rows(tmp_path / "curve-provenance.csv"))
    assert provenance["sources.0.settings.cell"] == "C1:90"
    assert provenance["sources.0.models.0.parameters.gamma1"] == "0.55"
    driver.find_widget("tuning_summary").menu_requested.emit("tuning_summary", QPoint())
    driver.trigger_entry(menu := driver.find_widget("panel_menu"), "CSV")
    menu.close()
    assert read_csv_rows(tmp_path / "summary.csv")[1]["Width (FWHM)"] == "94.9°"


def test_a_plane_gets_its_preferred_stimulus_and_silence_is_explained(driver):
    assert not driver.find_widget("stimulus_phase_reset").isEnabled()
    assert not driver.find_widget("stimulus_reset").isEnabled()
    assert driver.workspace.scene.name + " · " not in driver.find_widget("status").text()
    driver.select_option("tuning_parameter", "Phase")
    driver.enter_text("gamma1_value", "0.7")
    driver.select_option("tuning_plane", "60°")
    assert get_stimulus(driver) == hv.stimuli.Grating(orientation=60, phase=15)
    assert list(get_plotted_curves(driver)) == ["S¹", "C¹"]
    summary = driver.find_widget("tuning_summary")
    driver.enter_text("stimulus_orientation_value", "150")
    assert "differs from the cell's preferred one" in summary.table.summary
    driver.click_widget("stimulus_orientation_reset")
    assert get_stimulus(driver).orientation == 60
    driver.select_option("stimulus_kind", "Bar")
    driver.select_option("tuning_parameter", "Position")
    assert "2 lobes, span 5.5 px" in summary.table.rows[0][2]
    assert "centered bar" in summary.table.summary


def test_a_unit_gets_its_best_pose_from_a_job(driver, monkeypatch):
    threads, find_stimulus = [], cell_selection.find_preferred_stimulus

    def record_thread(*arguments):
        threads.append(threading.current_thread())
        return find_stimulus(*arguments)

    monkeypatch.setattr(cell_selection, "find_preferred_stimulus", record_thread)
    driver.select_option("tuning_stage", "view-tuned unit")
    curve = get_tuning_curve(driver.output)
    assert curve.lobe_count == 1 and curve.peak_response > 1.3
    driver.select_option("tuning_plane", "mug 1")
    assert get_stimulus(driver).orientation == 105
    assert get_tuning_curve(driver.output).peak_response > 1
    assert len(threads) == 2 and threading.main_thread() not in threads
    assert "polarity" not in driver.find_widget("tuning_summary").table.summary
    guides = driver.find_widget("tuning_curve").annotations.guides
    assert [guide.start[1] for guide in guides if "θ₃" in guide.label] == [0.5]


def test_undo_names_its_edit_and_drops_the_curve_of_another_model(driver):
    driver.controller.apply_edit(driver.workspace.with_model(get_small_model("paper")))
    driver.wait_until_idle()
    driver.enter_text("gamma1_value", "0.3")
    for subject in ("γ₁", "the model"):
        driver.press_keys("Ctrl+Z")
        assert driver.window.statusBar().currentMessage() == f"Undid the change of {subject}."
    assert list(get_plotted_curves(driver)) == ["S¹", "C¹"]
