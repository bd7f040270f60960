"""Test driver that operates the real window by mouse and keyboard."""

import os
from dataclasses import replace

import numpy as np
from PyQt6.QtCore import QEvent, QEventLoop, QPoint, QSettings, Qt, QTimer
from PyQt6.QtGui import QKeySequence
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import (
    QApplication,
    QDialog,
    QFileDialog,
    QInputDialog,
    QMenu,
    QMessageBox,
    QPushButton,
    QWidget,
)

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels.layouts import TABS
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import ContextConfig, Playback, Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui import theme
from hnet_viewer.gui.app import get_application
from hnet_viewer.gui.main_window.window import MainWindow
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.network.model import Model
from tests.formats import FIXTURE_DIRECTORY

LEFT_BUTTON = Qt.MouseButton.LeftButton
MAX_LAYOUT_DEPTH = 12


def process_events_until(condition):
    """Process events until `condition()` is true. pytest-timeout ends an endless wait.

    Unlike `qtbot.waitUntil`, this checks the condition after each event.
    """
    poll_timer = QTimer()  # For conditions that another thread meets without an event.
    poll_timer.start(5)
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    poll_timer.stop()


def reset_settings(directory):
    """Start from the default settings, which an earlier window may have changed."""
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(directory / "ini"))
    get_application()
    QApplication.setDoubleClickInterval(1)  # The inspector opens after this many milliseconds.
    theme.apply_palette(is_dark=True)
    theme.apply_font_size(theme.BASE_FONT_PIXELS)


def make_small_workspace():
    """Return a workspace that is cheap to compute, draw and save."""
    scene, drawing = (Scene(np.zeros((side, side), np.float32), name="Blank") for side in (72, 24))
    model = Model.load(FIXTURE_DIRECTORY / "model-1.hmodel")
    view_state = ViewState("custom", panels=("detections",))
    return Workspace(
        model, scene, ContextConfig(drawing), playback=Playback(False), view_state=view_state
    )


def read_pixels(image):
    bits = image.constBits()
    bits.setsize(image.sizeInBytes())
    return np.frombuffer(bits, np.uint32).reshape(image.height(), -1).copy()


class WindowDriver:
    """Opens a main window and simulates input. Widgets are addressed by object name."""

    def __init__(self, qtbot, monkeypatch, workspace=None):
        self.qtbot, self.monkeypatch, self.errors = qtbot, monkeypatch, []
        self.stub_message_box("Cancel")  # A real message box would block forever.
        paused = Playback(playing=False, target_iteration=30)
        self.window = MainWindow(replace(workspace or Workspace.create_default(), playback=paused))
        self.controller = self.window.controller
        self.controller.failed.connect(self.errors.append)
        self.window.showNormal()
        self.window.resize(1366, 740)
        with qtbot.waitActive(self.window):
            self.window.activateWindow()
        self.wait_until_idle()

    def destroy_window(self):
        self.window.presenter.set_enabled(False)
        self.window.shut_down()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        assert not self.errors

    def draw_ellipse(self):
        """Draw an ellipse on the context drawing."""
        self.open_tab("context")
        self.click_widget("tool_ellipse")
        self.drag_mouse("v", (0.1, 0.1), (0.3, 0.3))

    def open_tab(self, tab, page=None):
        """Click on `tab`, and then on `page` if given."""
        for name, index in (
            ("tabs", list(TABS).index(tab)),
            ("pages", page and list(TABS[tab]).index(page)),
        ):
            if index is not None:
                QTest.mouseClick(
                    bar := self.find_widget(name), LEFT_BUTTON, pos=bar.tabRect(index).center()
                )
        self.wait_until_idle()

    def select_input(self, name):
        thumbnail_list = self.find_widget("inputs")
        item = next(
            item
            for item in map(thumbnail_list.item, range(thumbnail_list.count()))
            if name in item.toolTip()
        )
        thumbnail_list.scrollToItem(item)
        QTest.mouseClick(
            thumbnail_list.viewport(), LEFT_BUTTON, pos=thumbnail_list.visualItemRect(item).center()
        )
        self.wait_until_idle()

    def double_click(self, name, position):
        QTest.mouseDClick(
            panel := self.find_widget(name), LEFT_BUTTON, pos=self._map_to_widget(panel, position)
        )
        QTest.mouseRelease(panel, LEFT_BUTTON)
        self.wait_until_idle()

    def stub_form_dialog(self, fill_form=lambda: None):
        """Accept each of the application's own dialogs, after calling `fill_form`."""

        def accept_dialog(dialog):
            dialog.show()
            fill_form()
            dialog.hide()
            self.window.activateWindow()
            return 1

        self.monkeypatch.setattr(QDialog, "exec", accept_dialog)

    def replace_text(self, name, text):
        """Replace the content of the multi-line editor `name` by `text`."""
        (box := self.find_widget(name)).setFocus()
        box.selectAll()
        box.insertPlainText(text)
        self.wait_until_idle()

    @property
    def workspace(self):
        return self.controller.workspace

    @property
    def output(self):
        return self.controller.output

    @property
    def iteration(self):
        return self.output.field_output.state.iteration

    def wait_until(self, condition):
        """Process events until `condition()` is true. An unexpected error is raised here."""

        def check_condition():
            for error in self.errors:
                if not isinstance(error, InputError):
                    raise error
            return condition()

        process_events_until(check_condition)

    def wait_until_stable(self, condition):
        """Wait until `condition()` is true and remains so after pending layout changes."""
        QApplication.processEvents()
        while True:
            self.wait_until(condition)
            for _ in range(MAX_LAYOUT_DEPTH):  # Each pass posts the requests of the parent widgets.
                QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
            QApplication.processEvents()
            if condition():
                return

    def is_output_final(self):
        """Return whether the displayed output is the final result of the last action."""
        is_layout_due = self.window.panel_area.is_layout_pending and not QApplication.mouseButtons()
        if is_layout_due or not self.controller.is_final:
            return False
        playback = self.workspace.playback
        if playback.target_iteration is None or playback.playing:
            return True
        return self.iteration == max(
            playback.target_iteration, self.output.field_output.earliest_iteration
        )

    def wait_until_idle(self):
        """Wait until the output is final and every job has ended."""
        self.wait_until_stable(
            lambda: not self.controller.jobs.is_busy() and self.is_output_final()
        )

    def find_widget(self, name):
        visible_widgets = [
            candidate
            for candidate in self.window.findChildren(QWidget, name)
            if candidate.isVisible()
        ]
        assert visible_widgets, f"{name} is not on screen"
        return visible_widgets[0]

    def is_visible(self, name):
        return any(candidate.isVisible() for candidate in self.window.findChildren(QWidget, name))

    def grab_pixels(self, name):
        return read_pixels(self.find_widget(name).grab().toImage())

    def press_keys(self, keys, wait=True):
        QTest.keySequence(self.window.focusWidget() or self.window, QKeySequence(keys))
        if wait:
            self.wait_until_idle()

    def enter_text(self, name, text):
        widget = self.find_widget(name)
        widget.setFocus()
        widget.selectAll()
        QTest.keyClicks(widget, text)
        QTest.keyClick(widget, Qt.Key.Key_Return)
        self.wait_until_idle()

    def click_widget(self, name, position=None, wait=True):
        """Click the widget `name`, on an image panel at `position`.

        `position` is (x, y) in fractions of the image, or (tile, x, y).
        """
        widget = self.find_widget(name)
        point = (
            self._map_to_widget(widget, position) if position else QPoint(10, widget.height() // 2)
        )
        QTest.mouseClick(widget, LEFT_BUTTON, pos=point)
        if wait:
            self.wait_until_idle()

    def drag_mouse(self, name, *positions):
        widget = self.find_widget(name)
        self._drag_through(
            widget, [self._map_to_widget(widget, position) for position in positions]
        )

    def drag_and_drop(self, source, start, target, end):
        """Drag from `start` on the panel `source` to `end` on the panel `target`."""
        source, target = self.find_widget(source), self.find_widget(target)
        drop_point = source.mapFromGlobal(target.mapToGlobal(self._map_to_widget(target, end)))
        self._drag_through(
            source, [self._map_to_widget(source, start), drop_point + QPoint(9, 0), drop_point]
        )

    def drag_slider(self, name, *fractions):
        slider = self.find_widget(name)
        self._drag_through(
            slider, [QPoint(round(7 + f * (slider.width() - 14)), 10) for f in fractions]
        )

    def select_option(self, name, text):
        """Select the entry that contains `text` in the drop-down list `name`."""
        choice = self.find_widget(name)
        choice.setCurrentIndex(choice.findText(text, Qt.MatchFlag.MatchContains))
        assert choice.currentIndex() >= 0, f"{name} does not offer {text}"
        choice.activated.emit(choice.currentIndex())
        self.wait_until_idle()

    def trigger_menu(self, *path):
        """Trigger a menu entry. `path` starts with the menu's title or its button's name."""
        menus = [
            candidate
            for candidate in self.window.findChildren(QMenu)
            if path[0] in _strip_mnemonics(candidate.title())
        ]
        menu = menus[0] if menus else self.find_widget(path[0]).menu()
        self.trigger_entry(menu, *path[1:])

    def trigger_entry(self, menu, *path):
        for text in path:
            menu.aboutToShow.emit()
            action = next(
                candidate
                for candidate in menu.actions()
                if text in _strip_mnemonics(candidate.text())
            )
            menu = action.menu()
        action.trigger()
        self.wait_until_idle()

    def click_button_with_text(self, text):
        """Click the first visible push button whose label contains `text`."""
        buttons = self.window.findChildren(QPushButton)
        next(
            candidate for candidate in buttons if candidate.isVisible() and text in candidate.text()
        ).click()
        self.wait_until_idle()

    def stub_file_dialog(self, path):
        """Make every later file dialog return `path`."""
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_, **__: (str(path), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def stub_name_dialog(self, *names):
        answers = iter(names)
        self.monkeypatch.setattr(QInputDialog, "getText", lambda *_: (next(answers), True))

    def stub_message_box(self, *buttons):
        """Answer with `buttons` in order, repeating the last. Return the questions asked."""
        questions = []

        def choose_button(question):
            questions.append(question)
            return buttons[min(len(questions), len(buttons)) - 1]

        self.stub_message_box_with(choose_button)
        return questions

    def stub_message_box_with(self, choose_button):
        """Answer each question with the button named by `choose_button(text)`."""

        def answer_question(parent, title, text, *_):
            return QMessageBox.StandardButton[choose_button(text)]

        self.monkeypatch.setattr(QMessageBox, "question", answer_question)

    def stub_save_dialog(self, paths):
        """Make each save dialog return the next item of the iterator `paths`."""
        self.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(next(paths)), ""))

    def open_file(self, path):
        self.stub_file_dialog(path)
        self.press_keys("Ctrl+O")

    def expect_error(self):
        """Wait for an error, mark it as expected, and return the displayed message."""
        process_events_until(lambda: self.errors)
        self.errors.clear()
        self.wait_until(lambda: self.is_visible("message"))
        return self.find_widget("message").text()

    def _drag_through(self, widget, points):
        QTest.mousePress(widget, LEFT_BUTTON, pos=points[0])
        for point in points[1:]:
            QTest.mouseMove(widget, point)
            self.wait_until_idle()
        QTest.mouseRelease(widget, LEFT_BUTTON, pos=points[-1])
        self.wait_until_idle()

    @staticmethod
    def _map_to_widget(panel, position):
        return panel.map_to_widget(TilePosition(*(0, *position)[-3:])).toPoint()


def _strip_mnemonics(title):
    return title.replace("&", "")


def sanitize_file_name(text):
    """Replace < and > in `text` on Windows, which forbids them in file names."""
    return text.translate({ord("<"): "(", ord(">"): ")"}) if os.name == "nt" else text
