"""Harness that times the real main window from inside its event loop."""

import gc
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from PyQt6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PyQt6.QtWidgets import QApplication, QWidget

from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.launch import open_window

WINDOW_SIZE = tuple(map(int, os.environ.get("HNET_WINDOW", "1366x740").split("x")))


@contextmanager
def call_periodically(interval_ms: int, callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` every `interval_ms` while the context is active."""
    timer = QTimer()
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(callback)
    timer.start(interval_ms)
    try:
        yield
    finally:
        timer.stop()


class WindowHarness:
    """A main window with temporary settings, and methods to wait for it and time it."""

    def __init__(self) -> None:
        self._settings_directory = tempfile.TemporaryDirectory()
        os.environ["HNET_DATA_DIR"] = self._settings_directory.name
        ini = QSettings.Format.IniFormat
        QSettings.setPath(ini, QSettings.Scope.UserScope, self._settings_directory.name)
        self.window = open_window(Workspace.create_default(), block=False)
        self.window.showNormal()
        self.window.resize(*WINDOW_SIZE)
        self.controller = self.window.controller
        self.controller.failed.connect(print)
        self.wait_until_idle()
        gc.freeze()  # As the app does when it owns the event loop.

    @property
    def output(self) -> PipelineOutput:
        """The newest pipeline output. The constructor has waited for the first."""
        assert self.controller.output is not None
        return self.controller.output

    def find_widget[Widget: QWidget](self, widget_type: type[Widget], name: str) -> Widget:
        """Return the first visible `widget_type` whose object name is `name`."""
        widgets = self.window.findChildren(widget_type, name)
        return next(widget for widget in widgets if widget.isVisible())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Process events until `condition()` is true and the window has been painted."""
        with call_periodically(20, lambda: None):  # Not every condition change posts an event.
            while not condition():
                QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        QApplication.processEvents()

    def wait_until_idle(self) -> None:
        """Wait until all jobs have finished and the displayed output is up to date."""
        self.wait_until(self._is_idle)
        self.wait_until(self._is_idle)  # An output may change the layout, which requests another.

    def _is_idle(self) -> bool:
        controller = self.controller
        playback = controller.workspace.playback
        # Playback has no final output.
        is_up_to_date = controller.is_current if playback.playing else controller.is_final
        if not is_up_to_date or controller.jobs.is_busy():
            return False
        if not self.output.network_output.is_complete:
            return False
        if playback.target_iteration is None:
            return True
        field_output = self.output.field_output
        reachable_iteration = max(playback.target_iteration, field_output.earliest_iteration)
        return field_output.state.iteration == reachable_iteration

    def run_event_loop(self, seconds: float) -> None:
        """Run the event loop for `seconds`."""
        loop = QEventLoop()
        QTimer.singleShot(round(1000 * seconds), loop.quit)
        loop.exec()

    def measure_response(self, action: Callable[[], object]) -> tuple[float, float]:
        """Return the seconds until the window is idle after `action`, and the longest GUI stall."""
        tick_times = [time.perf_counter()]
        with call_periodically(2, lambda: tick_times.append(time.perf_counter())):
            action()
            self.wait_until_idle()
        tick_times.append(time.perf_counter())
        return tick_times[-1] - tick_times[0], np.diff(tick_times).max()

    def measure_drag_fps(self, move: Callable[[int], object], seconds: float = 1.5) -> float:
        """Return the distinct frames per second while `move(index)` is called at 125 Hz."""
        frame_count, last_request = 0, None
        move_indices = itertools.count()

        def count_frame(output: PipelineOutput) -> None:
            nonlocal frame_count, last_request
            frame_count += output.request is not last_request
            last_request = output.request

        self.controller.output_ready.connect(count_frame)
        with call_periodically(8, lambda: move(next(move_indices))):
            self.run_event_loop(seconds)
        self.controller.output_ready.disconnect(count_frame)
        self.controller.end_gesture()
        return frame_count / seconds
