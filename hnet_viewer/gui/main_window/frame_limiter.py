"""Limits the repaints of a window to the refresh rate of its screen."""

from typing import override

from PyQt6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PyQt6.QtWidgets import QWidget

_MIN_REFRESH_RATE = 30


class FrameLimiter(QObject):
    """Event filter that merges the repaints of `window` within one refresh interval.

    Qt repaints after every mouse event, which takes the processor from the compute thread.
    """

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window, self._has_deferred_repaint = window, False
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self.end_interval)
        window.installEventFilter(self)

    def end_interval(self) -> None:
        """Allow the next repaint, and request it if one has been deferred."""
        self._timer.stop()
        if self._has_deferred_repaint:
            self._has_deferred_repaint = False
            QCoreApplication.postEvent(self._window, QEvent(QEvent.Type.UpdateRequest))

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not (event and event.type() == QEvent.Type.UpdateRequest):
            return False
        if self._timer.isActive():
            self._has_deferred_repaint = True
            return True
        if screen := self._window.screen():
            self._timer.start(int(1000 / max(screen.refreshRate(), _MIN_REFRESH_RATE)))
        return False
