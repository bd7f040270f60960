"""Positioning of tooltips, so that they leave a widget visible."""

from typing import override

from PyQt6.QtCore import QEvent, QObject, QPoint, QRect
from PyQt6.QtGui import QEnterEvent, QHelpEvent
from PyQt6.QtWidgets import QApplication, QWidget

from hnet_viewer.gui.widgets.markup_label import MarkupLabel

_GAP_PIXELS = 12


class TooltipFilter(QObject):
    """Event filter that moves a tooltip above the pointer if it would cover `protected_widget`.

    It applies to the descendants of `containers`, from when the pointer enters one. A filter on
    the application would run Python code for every event.
    """

    def __init__(self, protected_widget: QWidget, *containers: QWidget) -> None:
        super().__init__(protected_widget)
        self._protected_widget, self._containers = protected_widget, containers
        for container in containers:
            container.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not (watched and isinstance(event, QEnterEvent | QHelpEvent)):
            return False
        if not self._protected_widget.isVisible():
            return False
        if isinstance(event, QHelpEvent):
            is_handled = watched.event(event)
            self._move_tooltip(event.globalY())
            return is_handled
        if watched in self._containers:
            for widget in watched.findChildren(QWidget):
                if widget.toolTip() or isinstance(widget, MarkupLabel):
                    widget.installEventFilter(self)
        return False

    def _move_tooltip(self, pointer_y: int) -> None:
        rect = QRect(self._protected_widget.mapToGlobal(QPoint()), self._protected_widget.size())
        for tooltip in QApplication.topLevelWidgets():
            if tooltip.inherits("QTipLabel") and tooltip.geometry().intersects(rect):
                bottom = min(pointer_y, rect.top()) - _GAP_PIXELS
                tooltip.move(tooltip.x(), bottom - tooltip.height())
