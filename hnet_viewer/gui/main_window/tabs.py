"""Navigation between tabs and their pages, and the menu for the custom layout."""

from collections.abc import Callable
from functools import partial
from typing import override

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PyQt6.QtWidgets import QMenu, QPushButton, QTabBar, QWidget

from hnet_viewer.engine.panels.layouts import TABS, get_displayed_page, get_page_description
from hnet_viewer.engine.panels.registry import get_panel_spec, list_panel_specs
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec
from hnet_viewer.engine.state.view_state import MAX_PANELS, Tab
from hnet_viewer.engine.teaching.markup import escape_markup
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import (
    add_action,
    add_submenu,
    create_button,
    create_label,
    elide_menu_text,
    name_widget,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable, wrap_layout
from hnet_viewer.gui.widgets.markup_label import MarkupLabel

TAB_TITLES: frozendict[Tab, str] = frozendict(
    {tab: tab.capitalize() for tab in TABS}
    | {
        "features": "Feature maps",
        "custom": "Side by side",
    }
)
_TAB_IDS = list(TABS)
_MAX_MENU_TITLE_LENGTH = 90
_MIN_TEXT_WIDTH = 220


def toggle_panel(controller: WorkspaceController, panel_id: str) -> None:
    """Add `panel_id` to the custom layout, or remove it. A full layout drops its oldest panel."""
    panel_ids = controller.workspace.view_state.panels
    if panel_id in panel_ids:
        controller.update_view(panels=tuple(other for other in panel_ids if other != panel_id))
    else:
        controller.update_view(
            panels=(*panel_ids, panel_id)[-MAX_PANELS:], tab="custom", maximized_panel=None
        )


def populate_panels_menu(controller: WorkspaceController, menu: QMenu) -> None:
    """Add the custom layout's panels to `menu` as checked items, and all others by group."""
    workspace = controller.workspace
    selected_ids = workspace.view_state.panels

    def format_title(spec: PanelSpec) -> str:
        title = spec.format_menu_title(workspace) if spec.format_menu_title else spec.title
        return elide_menu_text(title, _MAX_MENU_TITLE_LENGTH)

    for panel_id in selected_ids:
        spec = get_panel_spec(panel_id)
        action = add_action(
            menu, format_title(spec) or spec.title, partial(toggle_panel, controller, panel_id)
        )
        action.setCheckable(True)
        action.setChecked(True)
    menu.addSeparator()
    submenus = {group: add_submenu(menu, group.value) for group in PanelGroup}
    for spec in list_panel_specs():
        if spec.group and spec.id not in selected_ids and (title := format_title(spec)):
            add_action(submenus[spec.group], title, partial(toggle_panel, controller, spec.id))


class _UnderlinedTabBar(QTabBar):
    """Tab bar that underlines the current tab, which the Fusion style marks only faintly."""

    def __init__(self, name: str, title: str) -> None:
        super().__init__()
        name_widget(self, name, title)
        self.setDrawBase(False)
        self.setExpanding(False)
        self.setDocumentMode(True)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        super().paintEvent(event)
        underline = self.tabRect(self.currentIndex()).adjusted(1, 0, -1, 0)
        underline.setTop(underline.bottom() - round(2 * theme.get_ui_scale(self)))
        with QPainter(self) as painter:
            painter.fillRect(underline, theme.get_color(self, theme.ColorRole.Highlight))


class TabNavigator(QWidget):
    """Tab bar, page bar, and the page's question and description.

    The Side by side tab is hidden until it has a panel.
    """

    def __init__(
        self,
        controller: WorkspaceController,
        model_selector: QWidget,
        on_start_tour: Callable[[], object],
    ) -> None:
        super().__init__()
        self._controller = controller
        self._tab_bar = _UnderlinedTabBar("tabs", "Tabs")
        self._page_bar = _UnderlinedTabBar("pages", "Pages")
        self._page_bar.setUsesScrollButtons(False)
        for tab in _TAB_IDS:
            self._tab_bar.addTab(TAB_TITLES[tab])
        self._tab_bar.tabBarClicked.connect(self._on_tab_selected)
        self._tab_bar.currentChanged.connect(self._on_tab_selected)
        self._last_pages: dict[Tab, str] = {}
        self._page_bar.currentChanged.connect(self._on_page_selected)
        self._question_label = name_widget(
            make_shrinkable(create_label(bold=True)), "page_question", "Page question"
        )
        self._description_label = MarkupLabel("about", "Page description")
        self._tour_button = create_button(
            "tour",
            "▸ Take the tour",
            on_start_tour,
            "A ten-minute lesson. Page Down shows the next step.",
        )
        theme.highlight_button(self._tour_button)
        self._back_button = create_button(
            "back_out", "‹ Back (Esc)", lambda: controller.update_view(maximized_panel=None)
        )
        self._panels_button = name_widget(
            QPushButton("Panels"), "panels", "Panels", "Choose up to four panels"
        )
        self._panels_button.setMenu(
            populate_on_show(QMenu(self), partial(populate_panels_menu, controller))
        )
        self._page_text = wrap_layout(
            create_column(self._question_label, self._description_label, spacing=0)
        )
        self.page_row = wrap_layout(
            create_row(
                self._back_button,
                self._page_bar,
                self._panels_button,
                (self._page_text, 1),
                self._tour_button,
                spacing=10,
            )
        )
        self.page_row.setContentsMargins(2, 0, 0, 0)
        self.setLayout(
            create_column(create_row((self._tab_bar, 1), model_selector), self.page_row, spacing=3)
        )
        controller.observe_value(
            lambda w: (
                *get_displayed_page(w),
                bool(w.view_state.maximized_panel),
                _get_visible_tabs(w),
            ),
            lambda state: self._update_widgets(*state),
        )
        controller.observe_value(
            get_page_description,
            lambda text: self._description_label.set_markup(escape_markup(text)),
        )

    def advance_page(self, offset: int) -> None:
        """Move by `offset` pages through all visible tabs, wrapping around at the ends."""
        visible_tabs = _get_visible_tabs(self._controller.workspace)
        pages = [(tab, page) for tab in visible_tabs for page in TABS[tab]]
        self._controller.show_tab(
            *pages[
                (pages.index(get_displayed_page(self._controller.workspace)) + offset) % len(pages)
            ]
        )

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._fit_page_text()

    def _fit_page_text(self) -> None:
        """Hide the page's text if it is so narrow that its lines would displace the panels."""
        bar_width = 0 if self._page_bar.isHidden() else self._page_bar.sizeHint().width()
        min_width = _MIN_TEXT_WIDTH * theme.get_ui_scale(self)
        self._page_text.setVisible(self.width() - bar_width >= min_width)

    def _on_tab_selected(self, index: int) -> None:
        """Show the tab at `index` on its last displayed page. A negative `index` is ignored."""
        if index >= 0:
            self._controller.show_tab(_TAB_IDS[index], self._last_pages.get(_TAB_IDS[index], ""))

    def _on_page_selected(self, index: int) -> None:
        tab = get_displayed_page(self._controller.workspace)[0]
        self._controller.show_tab(tab, list(TABS[tab])[index])

    def _update_widgets(
        self, tab: Tab, page: str, is_maximized: bool, visible_tabs: tuple[Tab, ...]
    ) -> None:
        self._last_pages[tab] = page
        with QSignalBlocker(self._tab_bar), QSignalBlocker(self._page_bar):
            for index, tab_id in enumerate(_TAB_IDS):
                self._tab_bar.setTabVisible(index, tab_id in visible_tabs)
            self._tab_bar.setCurrentIndex(_TAB_IDS.index(tab))
            titles = [page_spec.title for page_spec in TABS[tab].values()]
            if titles != [self._page_bar.tabText(index) for index in range(self._page_bar.count())]:
                while self._page_bar.count():
                    self._page_bar.removeTab(0)
                for title in titles:
                    self._page_bar.addTab(title)
            self._page_bar.setCurrentIndex(list(TABS[tab]).index(page))
        self._page_bar.setVisible(len(titles) > 1 and not is_maximized)
        self._back_button.setVisible(is_maximized)
        self._panels_button.setVisible(tab == "custom")
        self._tour_button.setVisible(tab == "overview")
        self._question_label.setText(TABS[tab][page].question)
        self._fit_page_text()


def _get_visible_tabs(workspace: Workspace) -> tuple[Tab, ...]:
    return tuple(tab for tab in TABS if tab != "custom" or workspace.view_state.panels)
