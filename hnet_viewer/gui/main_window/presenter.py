"""Presenter mode: full screen, larger fonts, and a spotlight around the mouse pointer."""

import math
from typing import override

from PyQt6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QColor, QCursor, QPainter, QPainterPath, QPaintEvent
from PyQt6.QtWidgets import QWidget

from hnet_viewer.gui import theme
from hnet_viewer.gui.settings import get_saved_font_size, save_font_size

MIN_TEXT_FRACTION, CAPTION_TEXT_FRACTION = 0.02, 0.03
"""Font sizes in presenter mode, as fractions of the screen height."""


class PresenterMode(QObject):
    """Font scaling and spotlight. The mode is active whenever the window is full screen."""

    changed = pyqtSignal()

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window, self._screen_height = window, 0
        self._spotlight = _Spotlight(window)
        window.installEventFilter(self)

    @property
    def is_enabled(self) -> bool:
        """Whether the window is full screen."""
        return self._window.isFullScreen()

    @property
    def caption_font_size(self) -> int:
        """Font size of lesson captions, in pixels."""
        return (
            math.ceil(CAPTION_TEXT_FRACTION * self._screen_height)
            if self._screen_height
            else round(1.25 * get_saved_font_size())
        )

    def set_enabled(self, enabled: bool) -> None:
        """Enter or leave full screen."""
        full_screen, state = Qt.WindowState.WindowFullScreen, self._window.windowState()
        self._window.setWindowState(state | full_screen if enabled else state & ~full_screen)

    def adjust_font_size(self, delta: int) -> None:
        """Change the saved font size by `delta` pixels, and apply it."""
        save_font_size(get_saved_font_size() + delta)
        self._apply_font_size()

    def toggle_spotlight(self) -> None:
        """Show or hide the spotlight around the mouse pointer."""
        self._spotlight.set_enabled(not self._spotlight.isVisible())

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        is_resized = event and event.type() in (QEvent.Type.WindowStateChange, QEvent.Type.Resize)
        if (
            is_resized
            and (height := self._window.height() * self.is_enabled) != self._screen_height
        ):
            self._screen_height = height
            self._apply_font_size()
        return False

    def _apply_font_size(self) -> None:
        """Apply the saved font size, raised to `MIN_TEXT_FRACTION` of the screen height."""
        min_size = math.ceil(MIN_TEXT_FRACTION * self._screen_height)
        theme.apply_font_size(max(get_saved_font_size(), min_size), min_size)
        self.changed.emit()


class _Spotlight(QWidget):
    """Overlay that darkens the window except for a circle around the mouse pointer."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.setObjectName("spotlight")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._window, self._circle = window, QRectF()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._track_pointer)
        self.hide()

    def set_enabled(self, enabled: bool) -> None:
        """Show the overlay and track the pointer, or hide it."""
        self._timer.start(16) if enabled else self._timer.stop()
        self._track_pointer()
        self.setVisible(enabled)
        self.raise_()

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        shade = QPainterPath()
        shade.addRect(QRectF(self.rect()))
        shade.addEllipse(self._circle)
        with QPainter(self) as painter:
            painter.fillPath(shade, QColor(0, 0, 0, 150))

    def _track_pointer(self) -> None:
        self.setGeometry(self._window.rect())
        pointer, radius = QPointF(self.mapFromGlobal(QCursor.pos())), self.height() / 7
        circle = QRectF(pointer, pointer).adjusted(-radius, -radius, radius, radius)
        if circle != self._circle:
            self.update(circle.united(self._circle).toAlignedRect())
            self._circle = circle
