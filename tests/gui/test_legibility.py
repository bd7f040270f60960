"""Nothing clips, covers or displaces what the audience has to read."""

import pytest
from PyQt6.QtCore import QEvent, QPoint, QPointF, QRect
from PyQt6.QtGui import QEnterEvent, QHelpEvent
from PyQt6.QtWidgets import QApplication, QToolTip

from hnet_viewer.engine.teaching.curriculum import load_builtin_lesson
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels import explanation_panel


def open_step(driver, lesson_key, index):
    driver.window.lessons.open_lesson(load_builtin_lesson(lesson_key))
    driver.window.lessons.go_to_step(index)
    driver.wait_until_idle()


def test_lesson_editor_leaves_height_for_the_panels_in_a_small_window(driver):
    driver.window.resize(881, 584)
    open_step(driver, "tour", 1)
    driver.window.lessons.set_editing(True)
    driver.wait_until_idle()
    assert driver.window.panel_area.height() > 150


@pytest.mark.parametrize(("lesson_key", "index"), [("edges", 2), ("competition", 1)])
def test_worked_numbers_have_the_minimum_size_of_presenter_mode(
    driver, monkeypatch, lesson_key, index
):
    font_sizes, draw_text = [], explanation_panel.draw_text

    def record_font_size(painter, rect, text, font, *args, **kwargs):
        font_sizes.append(font.pixelSize())
        return draw_text(painter, rect, text, font, *args, **kwargs)

    driver.window.presenter.set_enabled(True)
    open_step(driver, lesson_key, index)
    monkeypatch.setattr(explanation_panel, "draw_text", record_font_size)
    driver.window.panel_area.grab()
    assert min(font_sizes) >= theme.get_font(driver.window).pixelSize() == 22


def test_measurement_table_is_enlarged_only_in_presenter_mode(driver):
    open_step(driver, "lab", 2)
    table = driver.find_widget("measurements_table")
    normal_size = table.font().pixelSize()
    driver.window.presenter.set_enabled(True)
    driver.wait_until_idle()
    assert table.font().pixelSize() >= 28
    driver.window.presenter.set_enabled(False)
    driver.wait_until_idle()
    assert table.font().pixelSize() == normal_size


@pytest.mark.parametrize(
    ("container", "name"), [("dock", "gamma1"), ("lesson", "lesson_next")], ids=str
)
def test_tooltip_does_not_cover_the_caption(driver, container, name):
    open_step(driver, "competition", 1)
    caption, widget = driver.find_widget("lesson_caption"), driver.find_widget(name)
    enter_event = QEnterEvent(QPointF(), QPointF(), QPointF())
    QApplication.sendEvent(driver.find_widget(container), enter_event)
    point = widget.rect().bottomLeft()
    QApplication.sendEvent(
        widget, QHelpEvent(QEvent.Type.ToolTip, point, widget.mapToGlobal(point))
    )
    (tooltip,) = (
        window
        for window in QApplication.topLevelWidgets()
        if window.inherits("QTipLabel") and window.isVisible()
    )
    assert not tooltip.geometry().intersects(QRect(caption.mapToGlobal(QPoint()), caption.size()))
    QToolTip.hideText()


def test_gallery_displays_whole_rows_of_thumbnails(driver):
    gallery = driver.find_widget("inputs")
    gallery.setFixedSize(gallery.minimumWidth(), round(1.6 * gallery.gridSize().height()))
    driver.wait_until_idle()
    viewport, scroll_bar = gallery.viewport().rect(), gallery.verticalScrollBar()
    for position in (0, 5, scroll_bar.maximum() // 2 + 3, scroll_bar.maximum()):
        scroll_bar.setValue(position)
        rects = [gallery.visualItemRect(gallery.item(row)) for row in range(gallery.count())]
        visible_rects = [rect for rect in rects if rect.intersects(viewport)]
        assert visible_rects and all(map(viewport.contains, visible_rects))
    assert rects[-1] in visible_rects
