import os
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, QPointF, QSize, Qt
from PyQt6.QtGui import QCursor, QNativeGestureEvent, QPointingDevice, QWheelEvent
from PyQt6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QPushButton,
    QSizePolicy,
    QSlider,
    QTabBar,
)

from hnet_viewer.engine.panels.layouts import TABS
from hnet_viewer.engine.pipeline import executor
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.panels.image_panel import ImagePanel
from hnet_viewer.gui.settings import get_saved_font_size
from hnet_viewer.gui.widgets import text_fitting
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.gui.driver import process_events_until, read_pixels
from tests.gui.timing import JobGate

PAGES = [(tab, page) for tab in TABS for page in TABS[tab] if tab != "custom"]
PANEL_BY_PARAMETER = {
    f"{name}{n}": f"layer{n}" for name in ("gamma", "theta", "sigma") for n in (1, 2, 3)
} | {"theta3": "detections"}


def visit_pages(driver):
    driver.press_keys("Ctrl+P")
    for location in PAGES:
        driver.controller.show_tab(*location)
        driver.wait_until_idle()
        yield location


def test_window_opens_with_all_objects_detected_and_all_images_drawn(driver):
    outcome = driver.output.network_output.detection_matches
    assert (outcome.sensitivity, outcome.ppv) == (1, 1)
    panels = [widget for widget in driver.window.findChildren(ImagePanel) if widget.isVisible()]
    assert len(panels) == 10
    assert all(len(np.unique(panel.image.pixels)) > 2 for panel in panels)


def test_each_slider_changes_the_overview_and_its_reset_restores_it(driver):
    for name, panel in PANEL_BY_PARAMETER.items():
        before = driver.grab_pixels(panel)
        driver.drag_slider(name, 0.5, 0.02 if "gamma" in name else 0.98)
        driver.press_keys("Esc")  # Closes the effect strip, which resizes the panels.
        assert (driver.grab_pixels(panel) != before).any(), name
        driver.click_widget(f"{name}_reset")
        driver.press_keys("Esc")
        assert (driver.grab_pixels(panel) == before).all(), name


def test_lambda_changes_the_field_without_restarting_it(driver):
    driver.press_keys(".")
    before = driver.grab_pixels("object_r")
    driver.press_keys(",")
    driver.drag_slider("lam", 0.5, 0.95)
    driver.press_keys("Esc")
    driver.press_keys(".")
    assert driver.iteration == 31
    assert (driver.grab_pixels("object_r") != before).any()


def test_one_drag_is_one_undo_step(driver):
    trained = driver.workspace.get_value("gamma1")
    driver.drag_slider("gamma1", 0.1, 0.2, 0.3)
    driver.enter_text("theta1_value", "0.1")
    driver.press_keys("Ctrl+Z")
    driver.press_keys("Ctrl+Z")
    assert (
        driver.workspace.get_value("gamma1")
        == driver.find_widget("gamma1_value").value()
        == trained
    )
    driver.press_keys("Ctrl+Y")
    assert driver.workspace.get_value("gamma1") == pytest.approx(0.3, abs=0.02)


def test_one_click_switches_the_recipe(driver):
    driver.select_option("models", "Paper")
    assert driver.output.workspace.model.recipe.name == "paper"
    assert driver.find_widget("layer2_all").text() == "All 10"


def test_preset_sets_the_sliders_and_shows_its_explanation(driver):
    driver.trigger_menu("Presets", "No competition")
    assert driver.find_widget("gamma2").value() == 0
    assert "most planes fire" in driver.find_widget("message").text()


def test_the_gui_thread_never_runs_the_network(driver, monkeypatch):
    threads, run_network = set(), executor.run_network
    monkeypatch.setattr(
        executor,
        "run_network",
        lambda *a: threads.add(threading.current_thread()) or run_network(*a),
    )
    driver.drag_slider("sigma1", 0.2, 0.8)
    assert threads
    assert threading.main_thread() not in threads


def test_worker_error_is_reported_and_the_app_recovers(driver):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "run_network", lambda *_: 1 / 0)
        driver.find_widget("theta3").setValue(100)
        assert "ZeroDivisionError" in driver.expect_error()
    driver.click_widget("offer0", wait=False)
    assert "Traceback" in QApplication.clipboard().text()
    driver.find_widget("theta3").setValue(0)
    process_events_until(lambda: driver.controller.is_current)
    driver.errors.clear()  # A request that was in progress may have failed too.
    assert driver.output.workspace.get_value("theta3") == 0


def test_closing_mid_job_leaves_no_thread(driver, monkeypatch):
    JobGate(monkeypatch)
    driver.open_tab("learning", "training")
    driver.click_widget("run_training", wait=False)
    assert driver.controller.jobs.is_busy()
    driver.stub_message_box("Yes")
    assert driver.window.close()
    assert not {"compute", "Training"} & {thread.name for thread in threading.enumerate()}


def test_every_control_has_an_object_name_and_an_accessible_name(driver):
    list(visit_pages(driver))
    widget_types = (QAbstractButton, QAbstractSpinBox, QComboBox, QSlider)
    controls = [
        widget
        for widget in driver.window.centralWidget().findChildren(widget_types)
        if not isinstance(widget.parent(), QTabBar | QAbstractItemView)
    ]
    assert set(PARAMETER_SPECS) <= {widget.objectName() for widget in controls}
    assert not [
        widget for widget in controls if not (widget.objectName() and widget.accessibleName())
    ]


@pytest.mark.parametrize("size", [(1366, 740), (910, 450)])
def test_everything_fits_a_small_screen(driver, size):
    """The second size is 1366×768 at 150% scaling, minus the title bar and the task bar."""
    driver.window.resize(*size)
    for tab in visit_pages(driver):
        assert driver.window.size() == QSize(*size), tab
        assert (
            driver.window.centralWidget().minimumSizeHint().height()
            <= driver.window.centralWidget().height()
        )
        assert driver.window.panel_area.height() > size[1] / 2.2, tab
        clipped = [
            widget.text()
            for widget in driver.window.findChildren((QLabel, QPushButton))
            if widget.isVisible()
            and not (isinstance(widget, QLabel) and widget.wordWrap())
            and (
                size[0] > 1000
                or widget.sizePolicy().horizontalPolicy() != QSizePolicy.Policy.Ignored
            )
            and widget.fontMetrics().horizontalAdvance(widget.text()) > widget.width()
        ]
        assert not clipped, tab


def test_help_lists_the_shortcuts(driver):
    driver.press_keys("F1")
    texts = {widget.text() for widget in driver.find_widget("keys").findChildren(QLabel)}
    assert {"Ctrl+Z", "Undo", "Ctrl+Shift+P", "Presenter mode"} <= texts


def test_script_exits_cleanly_while_its_window_computes(tmp_path):
    script = """
import numpy as np, hnet_viewer as hv
from PyQt6.QtWidgets import QSlider
window = hv.view(np.zeros((70, 90)), block=False)
window.findChild(QSlider, "gamma1").setValue(3)
print(window.controller.workspace.get_value("gamma1"))
"""
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert (process.returncode, process.stdout.strip()) == (0, b"0.03")
    assert b"Traceback" not in process.stderr


def test_tab_key_reaches_every_control_and_image_panel(driver):
    for tab in visit_pages(driver):
        reached = set()
        for _ in range(90):
            driver.press_keys("Tab", wait=False)
            reached.add(driver.window.focusWidget())
        widget_types = (QAbstractButton, QAbstractSpinBox, QComboBox, QSlider, ImagePanel)
        missed = [
            widget.objectName()
            for widget in set(driver.window.centralWidget().findChildren(widget_types)) - reached
            # The arrow keys move the focus within a button group.
            if widget.isVisible() and widget.isEnabled() and not getattr(widget, "group", bool)()
        ]
        assert not missed, tab


def list_elided_texts(driver):
    """Repaint the window, and return the texts that are drawn with an added ellipsis."""
    for panel in driver.window.findChildren(ImagePanel):
        panel._backdrop_cache = None
    with mock.patch.object(text_fitting, "fit_text", wraps=text_fitting.fit_text) as fit_text:
        driver.window.grab()
    assert fit_text.called
    results = {call.args[0]: text_fitting.fit_text(*call.args) for call in fit_text.call_args_list}
    return [text for text, fitted in results.items() if fitted.text.count("…") > text.count("…")]


def test_no_page_is_empty_or_elides_text_and_images_fill_their_panels(driver):
    for location in visit_pages(driver):
        assert not list_elided_texts(driver), location
        panels = [
            widget for widget in driver.window.panel_area.findChildren(Panel) if widget.isVisible()
        ]
        if location != ("experiments", "evaluate"):
            assert all(getattr(widget, "image", True) for widget in panels), location
        for widget in filter(lambda widget: getattr(widget, "image", None), panels):
            if location == ("features", "planes"):
                tiles = widget.image.tiles
                assert len(tiles.visible_indices) == tiles.count, widget.objectName()
            fill_fractions = (
                widget.content_rect.width() / widget.body_rect.width(),
                widget.content_rect.height() / widget.body_rect.height(),
            )
            assert max(fill_fractions) > 0.7, (location, widget.objectName())


def test_only_controls_that_affect_the_visible_panels_are_shown(driver):
    driver.open_tab("context")
    assert {name for name in PARAMETER_SPECS if driver.is_visible(name)} == {"lam", "contrast"}
    driver.open_tab("features", "compete")
    assert {name for name in PARAMETER_SPECS if driver.is_visible(name)} == {
        "surround",
        "gamma1",
        "theta1",
    }


def test_text_size_is_kept_and_presenter_mode_follows_the_screen(driver):
    driver.press_keys("Ctrl++")
    assert driver.find_widget("about").font().pixelSize() == get_saved_font_size() == 13
    driver.press_keys("Ctrl+-")
    driver.trigger_menu("Lessons", "Contents")
    driver.press_keys("F5")
    height = driver.window.height()
    assert driver.find_widget("lesson_caption").font().pixelSize() >= 0.03 * height
    assert (
        theme.get_font(driver.window.panel_area, theme.SMALL_FONT_SCALE).pixelSize()
        >= 0.02 * height
    )
    driver.window.showNormal()  # As a Mac's green button does.
    driver.wait_until_idle()
    assert driver.find_widget("lesson_next").font().pixelSize() == 12
    assert not driver.window.commands["presenter"].isChecked()


def test_the_spotlight_dims_all_but_the_pointer(driver):
    QCursor.setPos(driver.window.mapToGlobal(QPoint(1200, 200)))
    before = read_pixels(driver.window.grab().toImage())
    driver.press_keys("L")
    changed = read_pixels(driver.window.grab().toImage()) != before
    assert changed[200, 80] and not changed[200, 1200]


def test_trackpad_rotates_at_wheel_speed_and_pinch_zooms(driver):
    driver.open_tab("detection")
    driver.click_widget("detections", (372 / 512, 88 / 512))
    panel = driver.find_widget("detections")
    position = QPointF(300, 200)
    index = driver.controller.scene_tools.selected_index
    view, no_button = driver.workspace.scene.items[index].view, Qt.MouseButton.NoButton
    for delta in (0, *[4] * 30, 0):
        shift, phase = Qt.KeyboardModifier.ShiftModifier, Qt.ScrollPhase.ScrollUpdate
        QApplication.sendEvent(
            panel,
            QWheelEvent(
                position, position, QPoint(), QPoint(0, delta), no_button, shift, phase, False
            ),
        )
    assert driver.workspace.scene.items[index].view == view + 1
    kind, device = Qt.NativeGestureType.ZoomNativeGesture, QPointingDevice.primaryPointingDevice()
    QApplication.sendEvent(
        panel, QNativeGestureEvent(kind, device, 2, position, position, position, 1.0, QPointF())
    )
    assert driver.workspace.view_state.zoom.span == 0.5


def test_controls_stay_within_the_window_whatever_was_shown_before(driver):
    for page in ("trace", "context"):
        driver.open_tab("features", page)
    driver.open_tab("detection")
    for name in ("gamma3_value", "theta3_value"):
        box = driver.find_widget(name)
        assert box.mapTo(driver.window, box.rect().topRight()).x() < driver.window.width()
