"""The Panels menu, and the position of the inspector."""

from dataclasses import replace

import pytest
from PyQt6.QtCore import QPoint
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.gui.panels.image_panel import TilePosition
from tests.gui.driver import LEFT_BUTTON, make_small_workspace

PANEL_IDS = ("simple1", "detections")


@pytest.fixture
def driver(launch_window):
    view_state = ViewState("custom", panels=PANEL_IDS, experiment="detection")
    return launch_window(replace(make_small_workspace(), view_state=view_state))


def test_panels_menu_has_short_submenus_and_names_charts_by_their_titles(driver):
    menu = driver.find_widget("panels").menu()
    menu.aboutToShow.emit()
    submenus = [action.menu() for action in menu.actions() if action.menu()]
    titles = [[action.text() for action in submenu.actions()] for submenu in submenus]
    assert all(0 < len(entries) == len(set(entries)) <= 14 for entries in titles), titles
    all_titles = {title for entries in titles for title in entries}
    assert {chart.title for chart in load_builtin_report("detection").charts} <= all_titles
    assert not any(title.startswith("Chart ") for title in all_titles)


@pytest.mark.parametrize("is_presenting", [False, True])
def test_inspector_covers_no_panel_and_returns_its_width(driver, is_presenting):
    driver.window.presenter.set_enabled(is_presenting)
    driver.wait_until_idle()
    panels = [driver.find_widget(panel_id) for panel_id in PANEL_IDS]
    initial_rects = [panel.geometry() for panel in panels]
    driver.click_widget("simple1", (0.5, 0.5))
    inspector_rect = driver.find_widget("inspector").geometry()
    assert driver.window.panel_area.rect().contains(inspector_rect)
    assert not any(panel.geometry().intersects(inspector_rect) for panel in panels)
    driver.click_widget("close_inspector")
    assert [panel.geometry() for panel in panels] == initial_rects


def test_panels_do_not_move_between_the_clicks_of_a_double_click(driver):
    QApplication.setDoubleClickInterval(3_600_000)
    panel = driver.find_widget("simple1")
    rect, point = panel.geometry(), panel.map_to_widget(TilePosition(1, 0.9, 0.5)).toPoint()
    QTest.mouseClick(panel, LEFT_BUTTON, pos=point)
    driver.wait_until_stable(lambda: driver.controller.is_final)
    assert driver.workspace.view_state.selection and panel.geometry() == rect
    QTest.mouseDClick(panel, LEFT_BUTTON, pos=point)
    QTest.mouseRelease(panel, LEFT_BUTTON, pos=point)
    assert driver.workspace.view_state.maximized_panel == "simple1#1"


def test_panels_do_not_move_during_a_drag(driver):
    driver.click_widget("simple1", (0.5, 0.5))
    panel = driver.find_widget("simple1")
    rect, point = panel.geometry(), panel.content_rect.topLeft() + QPoint(5, 5)
    QTest.mousePress(panel, LEFT_BUTTON, pos=point)
    QTest.mouseMove(panel, point + QPoint(30, 0))
    driver.controller.update_view(selection=None)
    driver.wait_until_idle()
    assert panel.geometry() == rect
    QTest.mouseRelease(panel, LEFT_BUTTON, pos=point + QPoint(30, 0))
    driver.wait_until_idle()
    assert panel.width() > rect.width() and not driver.is_visible("inspector")


def test_panels_of_a_new_page_are_created_in_later_events(driver):
    driver.controller.show_tab("tuning", "cnn")
    assert not driver.is_visible("cnn_decoding")
    driver.wait_until_idle()
    assert all(map(driver.is_visible, ("cnn_orientation", "cnn_position", "cnn_decoding")))
