"""Controller that opens the effect strip for the active slider, and closes it afterward."""

from typing import override

from PyQt6 import sip
from PyQt6.QtCore import QEvent, QObject
from PyQt6.QtGui import QMouseEvent
from PyQt6.QtWidgets import QApplication, QWidget

from hnet_viewer.engine.displayed_panels import can_show_effect_strip, get_requirements
from hnet_viewer.engine.panels.spec import Requirement
from hnet_viewer.engine.state.view_state import ParameterEffect
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.base import Panel

EFFECT_PROPERTY = "keeps_effect_strip"
"""A Qt property. The strip stays open while the focus is inside a widget on which it is true."""


class EffectStripController(QObject):
    """Owner of `ViewState.effect` and `ViewState.is_effect_open`, which are not undo steps."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._window: QWidget | None = None
        self._last_focused: QWidget | None = None
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._on_focus_changed)

    def open_effect(self, slider: QWidget, name: str, is_new_gesture: bool) -> None:
        """Show the effect of the parameter `name`, if the page can display it.

        Its current value becomes the earlier one if `is_new_gesture`, or if it was not shown.
        """
        last = self._last_focused
        if is_new_gesture and last and (sip.isdeleted(last) or not last.isVisible()):
            return  # Qt has passed on the focus of a hidden widget, as on a change of page.
        workspace = self._controller.workspace
        view_state, has_strip = workspace.view_state, can_show_effect_strip(workspace)
        shows_effect = get_requirements(workspace) & (Requirement.EFFECT | Requirement.STIMULUS)
        if not (has_strip or shows_effect):
            return
        effect = view_state.effect
        is_closed = has_strip and not view_state.is_effect_open
        if is_new_gesture or is_closed or not effect or effect.name != name:
            effect = ParameterEffect(name, workspace.get_value(name))
        if not self._window and (window := slider.window()):
            self._window = window
            window.installEventFilter(self)
        if (effect, has_strip) != (view_state.effect, view_state.is_effect_open):
            self._controller.update_view(effect=effect, is_effect_open=has_strip)

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        # A press that no widget has accepted reaches the window, and may leave the focus as it is.
        if isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonPress:
            self._close_unless_related(self._window and self._window.childAt(event.pos()))
        return False

    def _on_focus_changed(self, previous: QWidget | None, current: QWidget | None) -> None:
        self._last_focused = current
        # Qt passes on the focus of a hidden widget. Closing then would interrupt a layout update.
        is_passed_on = previous and not previous.isVisible()
        if current and current.window() is self._window and not is_passed_on:
            self._close_unless_related(current)

    def _close_unless_related(self, widget: QWidget | None) -> None:
        if self._controller.workspace.view_state.is_effect_open and not _keeps_strip(widget):
            self._controller.update_view(is_effect_open=False)


def _keeps_strip(widget: QWidget | None) -> bool:
    if isinstance(widget, Panel):
        return Requirement.EFFECT in widget.spec.requires
    return bool(
        widget and (widget.property(EFFECT_PROPERTY) or _keeps_strip(widget.parentWidget()))
    )
