"""During a drag, repaints and change signals are merged, and none is lost."""

import threading

from PyQt6.QtCore import QCoreApplication, QEvent
from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.pipeline import executor
from hnet_viewer.gui.main_window.frame_limiter import FrameLimiter
from tests.gui.driver import process_events_until


class PaintCounter(QWidget):
    paint_count = 0

    def paintEvent(self, event):  # noqa: N802
        self.paint_count += 1

    def request_repaint(self):
        """Deliver the repaint request without running any timer, and return the paint count."""
        self.update()
        QCoreApplication.sendPostedEvents(self, QEvent.Type.UpdateRequest)
        return self.paint_count


def test_repaints_within_a_refresh_interval_are_merged(qtbot):
    qtbot.addWidget(widget := PaintCounter())
    widget.show()
    process_events_until(lambda: widget.paint_count)
    limiter, widget.paint_count = FrameLimiter(widget), 0
    assert [widget.request_repaint() for _ in range(3)] == [1, 1, 1]
    limiter.end_interval()
    assert [widget.request_repaint() for _ in range(2)] == [2, 2]
    process_events_until(lambda: widget.paint_count == 3)


def test_a_drag_signals_its_change_once_for_each_output(driver, monkeypatch):
    controller, values, gate = driver.controller, [], threading.Event()
    run_network = executor.run_network
    monkeypatch.setattr(executor, "run_network", lambda *a: gate.wait() and run_network(*a))
    controller.changed.connect(lambda: values.append(controller.workspace.get_value("gamma1")))

    def drag_through(*positions):
        for value in positions:
            controller.apply_edit(controller.workspace.with_values(gamma1=value), "gamma1")

    try:
        drag_through(0.1, 0.2, 0.3)
        assert values == [0.1]
        controller.end_gesture()
        assert values == [0.1, 0.3]
        drag_through(0.4, 0.5, 0.6)
    finally:
        gate.set()
    driver.wait_until_idle()
    assert values == [0.1, 0.3, 0.4, 0.6]


def test_a_renderer_error_is_reported_and_the_next_request_is_drawn(driver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(executor, "parallel_map", lambda *_: 1 / 0)
        driver.find_widget("theta3").setValue(100)
        assert "ZeroDivisionError" in driver.expect_error()
    driver.find_widget("theta3").setValue(0)
    process_events_until(lambda: driver.controller.is_current)
    driver.errors.clear()  # A request that was in progress may have failed too.
    assert driver.output.workspace.get_value("theta3") == 0
