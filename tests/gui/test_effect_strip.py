"""The effect strip, which the Overview shows while a parameter's slider is active."""

from dataclasses import replace

import pytest
from PyQt6.QtCore import QPoint, QRect, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from hnet_viewer.engine.state.view_state import ParameterEffect, ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.panels.base import to_rgba_array
from tests.engine.test_effects import create_workspace
from tests.gui.driver import LEFT_BUTTON


@pytest.fixture
def driver(launch_window):
    return launch_window(replace(create_workspace(), view_state=ViewState()))


def get_title(driver):
    return driver.find_widget("effect_map").title if driver.is_visible("effect_map") else None


def test_strip_follows_the_active_slider(driver, tmp_path):
    slider = driver.find_widget("gamma1")
    position = slider.mapToGlobal(QPoint()), slider.size()
    driver.drag_slider("gamma1", 0.8, 1)
    assert get_title(driver) == "γ₁ 0.55 → 0.99"
    assert driver.find_widget("effect_numbers").note == "Esc closes"
    assert (slider.mapToGlobal(QPoint()), slider.size()) == position

    open_states = []
    driver.controller.observe_value(lambda w: w.view_state.is_effect_open, open_states.append)
    driver.drag_slider("gamma1", 0.5, 0)
    assert get_title(driver) == "γ₁ 0.99 → 0.00"
    driver.enter_text("sigma2_value", "2")
    driver.press_keys("Right")
    assert get_title(driver) == "σ₂ 6.0 → 2.1"
    axis = driver.find_widget("effect_function").view.axes["bottom"]
    label_center = axis.label.x() + axis.label.boundingRect().width() / 2
    assert label_center == pytest.approx(axis.size().width() / 2, abs=1)
    driver.click_widget("effect_map")
    assert open_states == [True]

    driver.controller.create_snapshot().save(tmp_path / "effect.hnet")
    saved = Workspace.load(tmp_path / "effect.hnet").view_state
    assert (saved.effect, saved.is_effect_open) == (ParameterEffect("sigma2", 6), False)

    undo_count = len(driver.controller.undo_stack.undo_states)
    driver.press_keys("Esc")
    assert get_title(driver) is None
    slider.setFocus(Qt.FocusReason.TabFocusReason)
    driver.wait_until_idle()
    assert get_title(driver) == "γ₁ 0.00"
    assert len(driver.controller.undo_stack.undo_states) == undo_count


def test_slider_change_with_the_focus_in_the_context_branch_leaves_a_complete_layout(driver):
    driver.find_widget("object_r").setFocus()
    driver.find_widget("gamma1").setValue(10)
    driver.wait_until_idle()
    is_visible = {driver.is_visible(f"object_{name}") for name in ("v", "g", "r", "referenced")}
    assert is_visible == {not driver.is_visible("effect_map")}


def test_focus_from_a_hidden_control_does_not_open_the_strip(driver):
    driver.find_widget("gamma1_value").setFocus()
    driver.find_widget("gamma1").parent().hide()
    assert driver.window.focusWidget().objectName().startswith("theta1")
    assert not driver.workspace.view_state.is_effect_open


def test_a_click_elsewhere_closes_the_strip(driver):
    driver.enter_text("gamma1_value", "0.9")
    QTest.mouseClick(driver.find_widget("detections"), LEFT_BUTTON, pos=QPoint(20, 8))
    driver.wait_until_idle()
    assert not driver.is_visible("effect_map")

    driver.enter_text("lam_value", "3")
    assert "paused" in driver.find_widget("effect_numbers").table.summary
    driver.click_widget("context_step")
    assert "r changes" in driver.find_widget("effect_numbers").table.summary
    QTest.mouseClick(driver.window.statusBar(), LEFT_BUTTON)
    driver.wait_until_idle()
    assert not driver.is_visible("effect_map")


@pytest.mark.parametrize(
    ("tab", "page"), [("overview", None), ("detection", None), ("features", "trace")]
)
def test_partial_repaints_during_a_drag_equal_a_full_repaint(driver, tab, page):
    window = driver.window
    driver.open_tab(tab, page)
    driver.controller.set_playback(False)
    for position in (40, 70, 72):
        driver.find_widget("gamma1").setValue(position)
        driver.wait_until_idle()
    QApplication.processEvents()
    displayed = window.screen().grabWindow(window.winId())
    panel_rect = QRect(window.panel_area.mapTo(window, QPoint()), window.panel_area.size())
    actual, expected = (
        to_rgba_array(pixmap.copy(panel_rect).toImage()).astype(int)
        for pixmap in (displayed, window.grab())
    )
    assert abs(actual - expected).max() <= 2
