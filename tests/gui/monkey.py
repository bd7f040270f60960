"""Monkey testing: random actions on the whole window, reproducible from a seed.

The screen's content determines the next action, so it must not depend on thread timing.
Therefore time is virtual, long jobs block until they are canceled, and each action starts
from an idle window.
"""

import random

import numpy as np
from PyQt6.QtCore import QEvent, QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QSlider,
)

from hnet_viewer.engine.paper_figures import PAPER_FIGURES
from hnet_viewer.engine.pipeline import field_runner
from hnet_viewer.gui.controls import input_gallery, playback
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.panels import matching
from hnet_viewer.gui.panels.base import Panel
from tests.gui.timing import JobGate

EXCLUDED_NAMES = frozenset({
    "play_camera", "load_coil", "command_train_coil",  # Use a device or the network.
    "command_quit", "command_about", "command_keys", "about_models",  # Quit, block, or open apps.
    "command_record", "command_export_context", "command_export_learning",  # Slow exports.
    "command_export_sweep", "command_handout", "command_report", "lesson_report",
    "command_handout_answers", "command_course_handout", "command_course_answers",
    *(f"command_figure_{name}" for name in PAPER_FIGURES),
})  # fmt: skip
"""Object names of the buttons and menu entries that the monkey must not trigger."""
_SECONDS_PER_ACTION = 0.1
_KEYS = [
    getattr(Qt.Key, f"Key_{name}")
    for name in [
        *("Left", "Right", "Up", "Down", "Return", "Space", "Tab", "Delete", "Plus", "Minus"),
        *("BracketLeft", "BracketRight", "N", "Q", "E", "W", "S", "A", "D", "Escape"),
    ]
]


def stub_camera_list(monkeypatch):
    """Make the camera menus independent of this computer's devices."""
    monkeypatch.setattr(input_gallery, "list_cameras", dict)


class Monkey:
    def __init__(self, driver, directory, seed):
        """Stub the dialogs and clocks. Files are opened from and saved to `directory`."""
        self.driver, self.window, self.controller = driver, driver.window, driver.controller
        self.random = random.Random(seed)
        self.trace = []
        """Each action, and each widget or menu entry that it chose."""
        self._stub_dialogs(directory)
        stub_camera_list(driver.monkeypatch)
        QApplication.clipboard().clear()
        patch, create_rng = driver.monkeypatch.setattr, np.random.default_rng
        self._gate, self._clock = JobGate(driver.monkeypatch), field_runner.time
        patch(playback, "time", self._clock)
        patch(matching, "_ICP_STEP_INTERVAL_MS", 2**30)
        patch(np.random, "default_rng", lambda seed=None: create_rng(0 if seed is None else seed))

    def perform_random_action(self):
        weights = {
            self.move_slider: 20, self.click_button: 16, self.choose_option: 6,
            self.step_spin_box: 2, self.trigger_command: 14, self.drag_on_panel: 20,
            self.scroll_wheel: 5, self.press_keys: 14, self.type_text: 1, self.resize_window: 1,
            self.controller.jobs.cancel_jobs: 2,
        }  # fmt: skip
        (action,) = self.random.choices(list(weights), list(weights.values()))
        self.trace.append(action.__name__)
        action()
        self._wait_until_idle()
        self._advance_time()

    def move_slider(self):
        for slider in self._sample_widget(QSlider):
            low, high = slider.minimum(), slider.maximum()
            slider.setValue(self.random.choice([low, high, self.random.randint(low, high)]))
            slider.sliderReleased.emit()

    def click_button(self):
        for button in self._sample_widget(QAbstractButton):
            if button.objectName() in EXCLUDED_NAMES:
                return
            menu = getattr(button, "menu", lambda: None)()
            self._trigger_entry(menu) if menu else button.click()

    def choose_option(self):
        for choice in self._sample_widget(QComboBox):
            if choice.count():
                choice.setCurrentIndex(self.random.randrange(choice.count()))
                choice.activated.emit(choice.currentIndex())

    def step_spin_box(self):
        for spin_box in self._sample_widget(QAbstractSpinBox):
            spin_box.stepBy(self.random.choice([-1000, -1, 1, 3]))

    def trigger_command(self):
        self._trigger_entry(self.random.choice(self.window.menuBar().actions()).menu())

    def drag_on_panel(self):
        for panel in self._sample_widget(Panel):
            button = self.random.choice(
                [Qt.MouseButton.LeftButton] * 5 + [Qt.MouseButton.RightButton]
            )
            QTest.mousePress(panel, button, pos=(point := self._sample_point(panel)))
            for _ in range(self.random.choice([0, 0, 1, 4])):
                QTest.mouseMove(panel, point := self._sample_point(panel, margin=30))
            QTest.mouseRelease(panel, button, pos=point)
            if self.random.random() < 0.1:
                QTest.mouseDClick(panel, Qt.MouseButton.LeftButton, pos=self._sample_point(panel))
                QTest.mouseRelease(panel, Qt.MouseButton.LeftButton)

    def scroll_wheel(self):
        for panel in self._sample_widget(Panel):
            point = QPointF(self._sample_point(panel))
            delta = QPoint(0, self.random.choice([-120, 120, 1200]))
            modifier = self.random.choice(
                [Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier]
            )
            button, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
            event = QWheelEvent(point, point, QPoint(), delta, button, modifier, phase, False)
            QApplication.sendEvent(panel, event)

    def press_keys(self):
        for panel in self._sample_widget(Panel):
            panel.setFocus()
            for key in self.random.choices(_KEYS, k=3):
                QTest.keyClick(panel, key)
                self._wait_until_idle()  # QTest processes events after each key.

    def type_text(self):
        for line_edit in self._sample_widget(QLineEdit):
            QTest.keyClicks(line_edit, self.random.choice(["1", "-", "<b>", "0.5"]))

    def resize_window(self):
        self.window.resize(self.random.randint(860, 1920), self.random.randint(430, 1080))

    def _stub_dialogs(self, directory):
        choice, buttons = self.random.choice, QMessageBox.StandardButton

        def choose_file(*_, **__):
            return str(choice(sorted(directory.glob("[!.]*.*")))), ""

        def choose_save_path(parent, title, start, filters):
            return str(directory / "saved"), choice(filters.split(";;"))

        answers = buttons.Save, buttons.Discard, buttons.Cancel, buttons.Yes
        for owner, name, stub in (
            (QFileDialog, "getOpenFileName", choose_file),
            (QFileDialog, "getSaveFileName", choose_save_path),
            (QFileDialog, "getExistingDirectory", lambda *_: str(directory / "objects")),
            (QMessageBox, "question", lambda *_: choice(answers)),
            (QInputDialog, "getText", lambda *_: (choice(["duck", "<i>new", "é&"]), True)),
            (QDialog, "exec", lambda _: choice([0, 0, 1])),
        ):
            self.driver.monkeypatch.setattr(owner, name, stub)

    def _wait_until_idle(self):
        def is_idle():
            jobs = [running.job for running in self.controller.jobs._running_jobs]
            return (
                all(map(self._gate.is_blocking, jobs))
                and self.driver.is_output_final()
                and not any(
                    renderer.isVisible() for renderer in self.window.findChildren(OffscreenRenderer)
                )
            )

        self.driver.wait_until_stable(is_idle)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def _advance_time(self):
        self._clock.now += _SECONDS_PER_ACTION
        workspace = self.controller.workspace
        if workspace.playback.playing or workspace.view_state.is_animating:
            self.controller.update_view()  # Request an output for the new time.
            for player in self.window.findChildren(playback.AnimationPlayer):
                if player._timer.isActive():
                    player._on_timeout()
            self._wait_until_idle()

    def _sample_widget(self, widget_type):
        """Return a list of at most one visible, enabled, on-screen widget of `widget_type`."""
        reachable = [
            widget
            for widget in self.window.centralWidget().findChildren(widget_type)
            if widget.isVisible()
            and widget.isEnabled()
            and not widget.size().isEmpty()
            and not isinstance(widget.window(), OffscreenRenderer)
        ]
        sample = self.random.sample(reachable, min(len(reachable), 1))
        self.trace += [f"{w.objectName()} {w.width()}×{w.height()}" for w in sample]
        return sample

    def _sample_point(self, widget, margin=0):
        sides = widget.width(), widget.height()
        return QPoint(*(self.random.randint(1 - margin, side + margin) for side in sides))

    def _trigger_entry(self, menu: QMenu):
        menu.aboutToShow.emit()
        entries = [
            entry for entry in menu.actions() if entry.isVisible() and not entry.isSeparator()
        ]
        action = self.random.choice(entries)
        self.trace.append(action.text())
        if action.objectName() not in EXCLUDED_NAMES:
            self._trigger_entry(action.menu()) if action.menu() else action.trigger()
