"""The central widget, which arranges the panels of the workspace's layout."""

from typing import override

from PyQt6.QtCore import QEvent, QObject, QPoint, QRect, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QMouseEvent, QResizeEvent
from PyQt6.QtWidgets import QApplication, QWidget

from hnet_viewer.engine.captions import Caption, list_result_captions
from hnet_viewer.engine.displayed_panels import (
    add_effect_strip,
    needs_inspector,
    shows_effect_strip,
)
from hnet_viewer.engine.panels.ids import parse_panel_id
from hnet_viewer.engine.panels.inspector import INSPECTOR_SPEC
from hnet_viewer.engine.panels.layouts import (
    LayoutSplit,
    PanelLayout,
    get_layout,
    iter_panel_ids,
)
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.main_window.result_banner import ResultBanner
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.panels.factory import create_panel
from hnet_viewer.gui.panels.image_panel import ImagePanel
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.gui.widgets.layouts import DEFAULT_SPACING

_INSPECTOR_WIDTH = 310


class PanelArea(QWidget):
    """Container for the current layout's panels, the result banner and the inspector.

    Panels are created on first use, one per iteration of the event loop, so that a page with many
    does not block the GUI thread. A given `layout` replaces the workspace's.
    """

    menu_requested = pyqtSignal(str, QPoint)

    def __init__(self, controller: WorkspaceController, layout: PanelLayout | None = None) -> None:
        super().__init__()
        name_widget(self, "stage", "Panel area")
        self._controller, self._fixed_layout = controller, layout
        self._panels: dict[str, QWidget] = {}
        self._layout: PanelLayout = LayoutSplit(True, ())
        self._shows_inspector = self._shows_effect = False
        self._click_timer = QTimer(self)
        """Active while a click on a panel can still become a double-click or a drag."""
        self._click_timer.setSingleShot(True)
        self._click_timer.timeout.connect(self._on_click_timeout)
        self._creation_timer = QTimer(self)
        """Active while a panel of the layout does not exist yet."""
        self._creation_timer.setSingleShot(True)
        self._creation_timer.timeout.connect(self._create_next_panel)
        self._banner = ResultBanner(self, is_figure=bool(controller.pixel_ratio))
        controller.observe_value(
            lambda w: list_result_captions(w, controller.results), self._show_captions
        )
        controller.observe_value(
            lambda w: (get_layout(w), needs_inspector(w), shows_effect_strip(w)),
            lambda _: self._update_layout(),
        )

    @property
    def is_layout_pending(self) -> bool:
        """Whether a panel is yet to be created, or waits for a click to end to open or close."""
        workspace = self._controller.workspace
        required = needs_inspector(workspace), shows_effect_strip(workspace)
        is_waiting = (self._shows_inspector, self._shows_effect) != required
        return is_waiting or self._creation_timer.isActive()

    def get_panel(self, panel_id: str) -> QWidget:
        """Return the widget for `panel_id`, creating it on first use."""
        if panel_id not in self._panels:
            panel = self._panels[panel_id] = create_panel(self._controller, panel_id)
            panel.setParent(self)
            for widget in (panel, *panel.findChildren(QWidget)):
                if panel_id != INSPECTOR_SPEC.id:
                    widget.installEventFilter(self)
                if isinstance(widget, Panel):
                    widget.maximize_requested.connect(self._toggle_maximized)
                    widget.menu_requested.connect(self.menu_requested)
        return self._panels[panel_id]

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._arrange_panels()

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self.resizeEvent(None)

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if isinstance(event, QMouseEvent) and event.button() != Qt.MouseButton.NoButton:
            self._click_timer.start(QApplication.doubleClickInterval())
        return False

    @property
    def _full_layout(self) -> PanelLayout:
        return add_effect_strip(self._layout) if self._shows_effect else self._layout

    @property
    def _panel_ids(self) -> list[str]:
        return [*iter_panel_ids(self._full_layout), *[INSPECTOR_SPEC.id] * self._shows_inspector]

    def _on_click_timeout(self) -> None:
        if QApplication.mouseButtons():
            self._click_timer.start()
        elif self.is_layout_pending:
            self._update_layout()

    def _update_layout(self) -> None:
        """Show the workspace's panels, and the inspector and effect strip if they are needed.

        Those two move the other panels, so they wait until `_click_timer` has expired.
        """
        workspace = self._controller.workspace
        layout = self._fixed_layout or get_layout(workspace)
        if layout == self._layout and self._click_timer.isActive():
            return
        self._layout, self._shows_inspector = layout, needs_inspector(workspace)
        self._shows_effect = shows_effect_strip(workspace)
        had_focus = self.isAncestorOf(QApplication.focusWidget()) and not self.hasFocus()
        # Hiding a panel moves the focus, which can toggle the effect strip and re-enter here.
        for panel_id, panel in list(self._panels.items()):
            panel.setVisible(panel_id in self._panel_ids)
        if had_focus or not self.isVisible():  # It takes the focus, or is in the first frame.
            self.get_panel(self._panel_ids[0])
        self._show_panels()
        if had_focus and not self.isAncestorOf(QApplication.focusWidget()):
            self.get_panel(self._panel_ids[0]).setFocus()

    def _create_next_panel(self) -> None:
        if missing_ids := [name for name in self._panel_ids if name not in self._panels]:
            self.get_panel(missing_ids[0])
            self._show_panels()

    def _show_panels(self) -> None:
        """Show the existing panels of the layout, and schedule the creation of the others."""
        self._arrange_panels()
        for panel_id in self._panel_ids:
            if panel := self._panels.get(panel_id):
                tile = parse_panel_id(panel_id).tile
                if tile is not None and isinstance(panel, ImagePanel):
                    panel.show_tile(tile)
                panel.show()
            else:
                self._creation_timer.start(0)

    def _show_captions(self, captions: list[Caption]) -> None:
        self._banner.show_captions(captions)
        self._arrange_panels()

    def _arrange_panels(self) -> None:
        banner_height = self._banner.compute_height(self.width())
        self._banner.setGeometry(0, 0, self.width(), banner_height)
        rect = self.rect().adjusted(0, banner_height, 0, 0)
        if self._shows_inspector:
            width = round(min(_INSPECTOR_WIDTH * theme.get_ui_scale(self), 0.35 * rect.width()))
            inspector_rect = rect.adjusted(rect.width() - width, 0, 0, 0)
            self._apply_layout(INSPECTOR_SPEC.id, inspector_rect)
            rect.adjust(0, 0, -width - DEFAULT_SPACING, 0)
        self._apply_layout(self._full_layout, rect)

    def _apply_layout(self, layout: PanelLayout, rect: QRect) -> None:
        """Divide `rect` recursively among the panels of `layout`, by their stretch factors."""
        if isinstance(layout, str):
            if panel := self._panels.get(layout):
                panel.setGeometry(rect)
            return
        total_stretch, used_stretch = sum(stretch for _, stretch in layout.children), 0.0
        length = (rect.width() if layout.is_horizontal else rect.height()) + DEFAULT_SPACING
        for child, stretch in layout.children:
            start = round(length * used_stretch / total_stretch)
            used_stretch = used_stretch + stretch
            size = round(length * used_stretch / total_stretch) - start - DEFAULT_SPACING
            if layout.is_horizontal:
                self._apply_layout(
                    child, QRect(rect.left() + start, rect.top(), size, rect.height())
                )
            else:
                self._apply_layout(
                    child, QRect(rect.left(), rect.top() + start, rect.width(), size)
                )

    def _toggle_maximized(self, panel_id: str) -> None:
        view_state = self._controller.workspace.view_state
        self._controller.update_view(
            maximized_panel=None if panel_id == view_state.maximized_panel else panel_id
        )
