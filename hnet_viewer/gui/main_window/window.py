"""The main window, which creates and connects all controllers and widgets."""

from functools import partial
from typing import override

from PyQt6.QtCore import QEvent, QPoint, QSize, Qt
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PyQt6.QtWidgets import QMainWindow

from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.panels.layouts import get_layout
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.autosave import Autosave
from hnet_viewer.gui.controllers.documents import DocumentController
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.model_selector import ModelSelector
from hnet_viewer.gui.controls.teaching import TeachingControls
from hnet_viewer.gui.controls.training_data import offer_training, request_clutter
from hnet_viewer.gui.export.controller import ExportController
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.lessons.lesson_bar import LessonBar, PredictionPrompt
from hnet_viewer.gui.lessons.step_editor import StepEditor
from hnet_viewer.gui.lessons.step_list import StepList
from hnet_viewer.gui.main_window.actions import WindowActions
from hnet_viewer.gui.main_window.close_confirmation import confirm_close
from hnet_viewer.gui.main_window.control_bar import ControlBar
from hnet_viewer.gui.main_window.control_factories import create_control_factories
from hnet_viewer.gui.main_window.menus import build_menus, build_panel_menu
from hnet_viewer.gui.main_window.message_bar import MessageBar
from hnet_viewer.gui.main_window.panel_area import PanelArea
from hnet_viewer.gui.main_window.presenter import PresenterMode
from hnet_viewer.gui.main_window.status_bar import StatusBar
from hnet_viewer.gui.main_window.tabs import TabNavigator
from hnet_viewer.gui.settings import open_settings
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.gui.widgets.layouts import create_column, create_row, wrap_layout
from hnet_viewer.gui.widgets.tooltips import TooltipFilter
lazy from hnet_viewer.gui.lessons.measurement_pane import MeasurementPane

_INITIAL_SIZE = QSize(1600, 940)
_MIN_SIZE = QSize(860, 430)  # A 1366×768 screen at 150% scaling, minus title bar and task bar.
_PAUSE_MESSAGE = "The video is paused, because this page analyzes a single frame."


class MainWindow(QMainWindow):
    """Top-level window: tabs, panel area, control bar, lesson widgets, menus and status bar."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        name_widget(self, "window", "HNet Viewer").setWindowTitle("HNet Viewer")
        self.setWindowIcon(theme.get_icon("layers-triple"))
        self.setAcceptDrops(True)
        self._is_closed = False
        controller = self.controller = WorkspaceController(workspace)
        controller.setParent(self)
        services = self.services = AppServices(controller)
        lessons = self.lessons = services.lessons
        self.presenter = PresenterMode(self)
        self.message_bar = MessageBar()
        self.panel_area = PanelArea(controller)
        self.documents = DocumentController(self, services)
        self.autosave = Autosave(services)
        self.exporter = ExportController(self, services, self.panel_area, self.message_bar)
        teaching_controls = TeachingControls(services, self.message_bar)
        self._model_selector = ModelSelector(services, self.documents.save_model)
        self._tabs = TabNavigator(
            controller, self._model_selector, partial(lessons.open_chapter, "tour")
        )
        self._control_bar = ControlBar(
            create_control_factories(services, self.documents, self.exporter, teaching_controls)
        )
        # Built early: it handles the inspector's signals on every page.
        self._control_bar.get_control("scene")
        editor = StepEditor(controller, lessons, self.documents.save_lesson)
        lesson_bar = LessonBar(lessons, self.presenter, editor, self.exporter.export_report)
        TooltipFilter(lesson_bar.text_area, lesson_bar, self._control_bar)
        center_column = create_column(
            self._tabs,
            (self.panel_area, 1),
            (PredictionPrompt(lessons, self.presenter), 1),
            self._control_bar,
            spacing=4,
        )
        self._center_row = create_row(StepList(lessons), (center_column, 5))
        self._measurement_pane: MeasurementPane | None = None
        layout = create_column(
            self.message_bar,
            (self._center_row, 1),
            lesson_bar,
            spacing=4,
        )
        layout.setContentsMargins(6, 2, 6, 0)
        self.setCentralWidget(wrap_layout(layout))
        self.setStatusBar(status_bar := StatusBar(controller, self.presenter))
        self._actions = WindowActions(
            self,
            services,
            self.documents,
            self.exporter,
            self.autosave,
            self.message_bar,
            self.presenter,
            self._tabs,
            self._control_bar,
            teaching_controls,
        )
        self.commands = build_menus(self._actions)
        controller.failed.connect(self.message_bar.show_error)
        controller.message_posted.connect(lambda text: status_bar.showMessage(text, 6000))
        services.inputs.paused_for_analysis.connect(
            lambda: self.message_bar.show_message(_PAUSE_MESSAGE)
        )
        for signal in (controller.changed, services.inputs.changed):
            signal.connect(self._withdraw_pause_message)
        services.trainer.dataset_loaded.connect(partial(offer_training, self.message_bar, services))
        services.refitter.clutter_requested.connect(partial(request_clutter, self.message_bar))
        self.panel_area.menu_requested.connect(self._show_panel_menu)
        controller.observe_value(
            lambda w: (get_layout(w), get_relevant_controls(w)),
            lambda _: self._update_visibility(),
        )
        lessons.changed.connect(self._update_visibility)
        self.presenter.changed.connect(self._update_visibility)
        self._initialize_geometry()
        self.panel_area.setFocus()
        self._actions.offer_autosave_recovery()

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        # Space is not a shortcut, so that it still activates a focused button.
        if event and event.key() == Qt.Key.Key_Space:
            self.commands["play"].trigger()

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.services.models.refresh_listings()
        super().changeEvent(event)

    @override
    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and DocumentController.can_open_mime_data(event.mimeData()):
            event.acceptProposedAction()

    @override
    def dropEvent(self, event: QDropEvent | None) -> None:
        if event:
            self.documents.open_mime_data(event.mimeData())

    @override
    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and not self._is_closed and not confirm_close(self._actions):
            return event.ignore()
        if self.presenter.is_enabled:
            self.presenter.set_enabled(False)
        else:
            open_settings().setValue("geometry", self.saveGeometry())
        return self.shut_down()

    def shut_down(self) -> None:
        """Stop all threads. Hide the window first, since a JIT compilation can delay the rest."""
        if self._is_closed:
            return
        self._is_closed = True
        self.hide()
        self.services.inputs.stop_video()
        self.exporter.videos.close()
        for renderer in self.findChildren(OffscreenRenderer):
            renderer.release_resources()
        self.controller.close()
        self.autosave.close()
        self.services.write_queue.close()

    def _update_visibility(self) -> None:
        """Show or hide the controls, tabs and panel area for the current layout and lesson.

        A lesson step restricts the controls only while the step's own layout is displayed,
        unless it hides the hints.
        """
        lessons, workspace = self.lessons, self.controller.workspace
        control_ids, step = (
            get_relevant_controls(workspace),
            None if lessons.is_editing else lessons.current_step,
        )
        if lessons.measured_step and not self._measurement_pane:
            self._measurement_pane = MeasurementPane(self.controller, lessons, self)
            self._center_row.addWidget(self._measurement_pane, 2)
        if step and (step.hides_hints or get_layout(step.workspace) == get_layout(workspace)):
            control_ids &= set(step.controls)
        self._control_bar.set_visible_controls(
            () if lessons.is_awaiting_prediction else control_ids
        )
        self.panel_area.setVisible(not lessons.is_awaiting_prediction)
        self._model_selector.setVisible("model" in control_ids)
        is_step_only = bool(step and (self.presenter.is_enabled or step.hides_hints))
        hides_tabs = is_step_only and "model" not in control_ids
        self._tabs.setVisible(not (lessons.is_awaiting_prediction or hides_tabs))
        self._tabs.page_row.setVisible(
            not step
            or workspace.view_state.maximized_panel != step.workspace.view_state.maximized_panel
        )

    def _withdraw_pause_message(self) -> None:
        if not self.services.inputs.needs_still_frame:
            self.message_bar.withdraw_message(_PAUSE_MESSAGE)

    def _initialize_geometry(self) -> None:
        """Restore the saved geometry, or use the initial size (maximized on a small screen)."""
        self.setMinimumSize(_MIN_SIZE)
        if screen := self.screen():
            self.resize(_INITIAL_SIZE.boundedTo(screen.availableSize()))
            if self.size() != _INITIAL_SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        if geometry := open_settings().value("geometry"):
            self.restoreGeometry(geometry)

    def _show_panel_menu(self, panel_id: str, point: QPoint) -> None:
        build_panel_menu(self._actions, panel_id).popup(point)
