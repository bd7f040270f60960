"""Window-level commands that involve several controllers or widgets."""

from dataclasses import dataclass
from functools import partial

from PyQt6.QtWidgets import QMainWindow

from hnet_viewer.engine.displayed_panels import shows_effect_strip
from hnet_viewer.gui.controllers.autosave import Autosave
from hnet_viewer.gui.controllers.documents import DocumentController
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.playback import AnimationPlayer
from hnet_viewer.gui.controls.teaching import TeachingControls
from hnet_viewer.gui.export.controller import ExportController
from hnet_viewer.gui.main_window.control_bar import ControlBar
from hnet_viewer.gui.main_window.message_bar import ButtonCallbacks, MessageBar
from hnet_viewer.gui.main_window.presenter import PresenterMode
from hnet_viewer.gui.main_window.tabs import TabNavigator


@dataclass(frozen=True)
class WindowActions:
    """The components that menu commands operate on, and commands that span several of them."""

    window: QMainWindow
    services: AppServices
    documents: DocumentController
    exporter: ExportController
    autosave: Autosave
    message_bar: MessageBar
    presenter: PresenterMode
    tabs: TabNavigator
    control_bar: ControlBar
    teaching_controls: TeachingControls

    def advance_page(self, direction: int) -> None:
        """Go forward (1) or back (-1) by one lesson step, or by one page if no lesson is open."""
        if self.services.lessons.lesson:
            self.services.lessons.advance_step(direction)
        else:
            self.tabs.advance_page(direction)

    def toggle_playback(self) -> None:
        """Play or pause the visible probe or training player, or else the context field."""
        self._find_player().toggle_playing()

    def step_playback(self, count: int) -> None:
        """Advance the visible probe or training player, or else the context field, by `count`."""
        self._find_player().step_playback(count)

    def _find_player(self) -> AnimationPlayer | WorkspaceController:
        """Return the visible animation player, or else the workspace controller."""
        return self.control_bar.find_visible_control(AnimationPlayer) or self.services.controller

    def offer_autosave_recovery(self) -> None:
        """Offer to restore or discard autosaved work from an earlier run, if there is any."""
        if self.autosave.has_recoverable_files:
            restore = partial(
                self.autosave.restore_drafts,
                self.documents.resume_draft,
                self.teaching_controls.offer_recording,
            )
            buttons: ButtonCallbacks = {
                "Restore": restore,
                "Discard": self.autosave.discard_recoverable_files,
            }
            self.message_bar.show_message(
                "Unsaved work from an earlier session can be restored.", buttons
            )

    def handle_escape(self) -> None:
        """Close the first active one: message, effect, selection, maximized panel, full screen."""
        controller = self.services.controller
        view_state = controller.workspace.view_state
        tool_states = controller.scene_tools, controller.field_tools
        if self.message_bar.isVisible():
            self.message_bar.dismiss_message()
            controller.scene_tools.set_tool("move")
        elif shows_effect_strip(controller.workspace):
            controller.update_view(is_effect_open=False)
        elif (
            view_state.selection
            or view_state.placement
            or any(
                tools.selected_index is not None or tools.tool != "move" for tools in tool_states
            )
        ):
            controller.update_view(selection=None, placement=None)
            for tools in tool_states:
                tools.select_item()
        elif view_state.maximized_panel:
            controller.update_view(maximized_panel=None)
        else:
            self.presenter.set_enabled(False)
