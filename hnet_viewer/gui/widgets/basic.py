"""Basic widgets and their factory functions.

Each control gets an object name (`name`) for tests, and an accessible name (`title` or
`text`) for screen readers.
"""

import html
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, override

from PyQt6.QtCore import QEvent, QLocale, QRectF, QSignalBlocker, QSize, Qt
from PyQt6.QtGui import (
    QAction,
    QFont,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QShowEvent,
    QValidator,
    QWheelEvent,
)
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QLabel,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QSpinBox,
    QToolButton,
    QWidget,
    QWidgetAction,
)

from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.text_fitting import Overflow, draw_text

if TYPE_CHECKING:
    _Widget = QWidget
else:
    _Widget = object  # PyQt lets a class have only one Qt base.


def name_widget[Widget: QWidget](
    widget: Widget, name: str, title: str, tooltip: str = ""
) -> Widget:
    """Set the object `name`, accessible `title` and `tooltip` of `widget`, and return it.

    Shortcuts such as Ctrl+O in `tooltip` are converted to the platform's notation.
    """
    widget.setObjectName(name)
    widget.setAccessibleName(title)
    if widget.focusPolicy() == Qt.FocusPolicy.TabFocus:  # On macOS, the Tab key would skip it.
        widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    if tooltip:
        widget.setToolTip(
            escape_rich_text(
                re.sub(r"Ctrl\+[\w+]+", lambda keys: format_shortcut(keys[0]), tooltip)
            )
        )
    return widget


def format_shortcut(keys: str) -> str:
    """Return the shortcut `keys` in the platform's notation, such as ⌘ for Ctrl on macOS."""
    return QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)


def escape_rich_text(text: str) -> str:
    """Return `text` as HTML that displays literally where Qt auto-detects rich text."""
    return f"<p>{html.escape(text)}</p>"


def elide_menu_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, and escape &, which marks a mnemonic."""
    return (text if len(text) <= max_length else f"{text[: max_length - 1]}…").replace("&", "&&")


def add_action(menu: QMenu, text: str, callback: Callable[[], object], name: str = "") -> QAction:
    """Add an action to `menu` that calls `callback` without arguments, and return it.

    `name` is its object name, which identifies it independently of `text`.
    """
    action = QAction(text, menu)
    action.setObjectName(name)
    action.triggered.connect(lambda: callback())
    menu.addAction(action)
    return action


class _ElidedLabel(QLabel):
    """Label that condenses, shortens or elides its text if that does not fit."""

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.wordWrap() or self.fontMetrics().horizontalAdvance(self.text()) <= self.width():
            return super().paintEvent(event)
        with QPainter(self) as painter:
            draw_text(
                painter, QRectF(self.rect()), self.text(), self.font(), overflow=Overflow.SHORTEN
            )
        return None


def create_label(
    text: str = "", muted: bool = False, wrap: bool = False, bold: bool = False
) -> QLabel:
    """Create a plain-text label that elides unless `wrap` is set. `muted` dims its color."""
    widget = _ElidedLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    if muted:
        widget.setForegroundRole(theme.ColorRole.PlaceholderText)
    if bold:
        font = QFont()
        font.setBold(True)
        widget.setFont(font)
    return widget


def create_button(
    name: str, text: str, callback: Callable[[], object], tooltip: str = ""
) -> QPushButton:
    """Create a push button that calls `callback` without arguments."""
    widget = name_widget(QPushButton(text), name, text, tooltip)
    widget.clicked.connect(lambda: callback())
    return widget


def create_icon_button(
    name: str, title: str, icon: str, callback: Callable[[], object]
) -> QToolButton:
    """Create a flat tool button with the theme icon `icon`, and `title` as its tooltip."""
    widget = name_widget(_IconButton(), name, title, title)
    widget.setIconSize(QSize(16, 16) * theme.get_ui_scale(widget))
    widget.setIcon(theme.get_icon(icon))
    widget.setAutoRaise(True)
    widget.clicked.connect(lambda: callback())
    return widget


def create_menu_button(
    name: str, title: str, callbacks: Mapping[str, Callable[[], object]]
) -> QPushButton:
    """Create a button with a drop-down menu. `callbacks` maps entry texts to functions."""
    widget = name_widget(QPushButton(title), name, title)
    menu = QMenu(widget)
    for text, callback in callbacks.items():
        add_action(menu, text, callback)
    widget.setMenu(menu)
    return widget


def populate_on_show(menu: QMenu, populate: Callable[[QMenu], None]) -> QMenu:
    """Make `populate` rebuild `menu` each time it is about to be shown, and return `menu`."""

    def rebuild_menu() -> None:
        for child_menu in menu.findChildren(QMenu):
            child_menu.deleteLater()
        menu.clear()
        populate(menu)

    menu.aboutToShow.connect(rebuild_menu)
    menu.setToolTipsVisible(True)
    add_action(menu, "…", lambda: None)  # macOS hides an empty menu.
    return menu


def add_submenu(menu: QMenu, title: str) -> QMenu:
    """Add a submenu that shows tooltips to `menu`, and return it."""
    submenu = QMenu(title, menu)
    submenu.setToolTipsVisible(True)
    menu.addMenu(submenu)
    return submenu


class _PopupMenu(QMenu):
    """Menu that opens to the right of the global x from `get_min_x`, within the window."""

    def __init__(self, button: QWidget, get_min_x: Callable[[], int | None]) -> None:
        super().__init__(button)
        self._button, self._get_min_x = button, get_min_x

    @override
    def showEvent(self, event: QShowEvent | None) -> None:
        if (min_x := self._get_min_x()) is not None and (window := self._button.window()):
            max_x = window.geometry().right() - self.width()
            self.move(max(self.x(), min(min_x, max_x)), self.y())
        super().showEvent(event)


def create_popup_button(
    name: str, title: str, content: QWidget, get_min_x: Callable[[], int | None] = lambda: None
) -> QPushButton:
    """Create a button that shows `content` in a popup, right of the global x from `get_min_x`."""
    widget = name_widget(QPushButton(title), name, title)
    menu = _PopupMenu(widget, get_min_x)
    action = QWidgetAction(menu)
    action.setDefaultWidget(content)
    menu.addAction(action)
    widget.setMenu(menu)
    return widget


class _IconButton(QToolButton):
    """Tool button whose icon scales with the font size."""

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self.setIconSize(QSize(16, 16) * theme.get_ui_scale(self))
        super().changeEvent(event)


def create_check_box(
    name: str,
    text: str,
    callback: Callable[[bool], object] = lambda checked: None,
    tooltip: str = "",
) -> QCheckBox:
    """Create a check box that passes its state to `callback` when the user toggles it."""
    widget = name_widget(QCheckBox(text), name, text, tooltip)
    widget.clicked.connect(callback)
    theme.outline_check_box(widget)
    return widget


class FocusedWheelMixin(_Widget):
    """Mixin that passes wheel events on to the parent unless the control has the focus."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    @override
    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        elif event:
            event.ignore()


class _IntegerSpinBox(FocusedWheelMixin, QSpinBox):
    pass


def create_spin_box(
    name: str, title: str, minimum: int, maximum: int, tooltip: str = ""
) -> QSpinBox:
    """Create an integer spin box with the inclusive range `minimum` to `maximum`."""
    box = name_widget(_IntegerSpinBox(), name, title, tooltip)
    box.setRange(minimum, maximum)
    return box


class DecimalSpinBox(FocusedWheelMixin, QDoubleSpinBox):
    """Spin box that accepts a point or a comma as the decimal separator in any locale."""

    def __init__(self) -> None:
        super().__init__()
        self.setLocale(QLocale.c())

    @override
    def validate(self, text: str | None, position: int) -> tuple[QValidator.State, str, int]:
        """Replace commas in `text` by points, then apply Qt's validation."""
        return super().validate((text or "").replace(",", "."), position)


class ValueComboBox(FocusedWheelMixin, QComboBox):
    """Drop-down list of values of any type. `options` maps each value to its text.

    `callback` receives the value only when the user selects one.
    """

    def __init__(
        self,
        name: str,
        title: str,
        options: Mapping[Any, str],
        callback: Callable[[Any], object] = lambda value: None,
        tooltip: str = "",
    ) -> None:
        super().__init__()
        name_widget(self, name, title, tooltip or title)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMaxVisibleItems(24)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)  # Typed text has no value.
        self.set_options(options)
        self.activated.connect(lambda index: callback(self._values[index]))

    def set_options(self, options: Mapping[Any, str]) -> None:
        """Replace the entries by `options`, which maps each value to its text."""
        self._values = list(options)
        self.clear()
        self.addItems(options.values())

    @property
    def selected_value(self) -> Any:
        """The value of the current entry."""
        return self._values[self.currentIndex()]

    def select_value(self, value: Any) -> None:
        """Select `value` if it is an option, without calling the callback."""
        if value in self._values:
            self.setCurrentIndex(self._values.index(value))

    def limit_width(self, character_count: int) -> ValueComboBox:
        """Fix the width hint at `character_count` characters, and return `self`."""
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(character_count)
        return self


class LimitedTextEdit(QPlainTextEdit):
    """Plain-text editor that is `line_count` lines high and holds `max_length` characters.

    `callback` receives the text only when the user edits it.
    """

    def __init__(
        self,
        name: str,
        placeholder: str,
        callback: Callable[[str], object],
        line_count: int,
        max_length: int,
    ) -> None:
        super().__init__()
        name_widget(self, name, placeholder).setPlaceholderText(placeholder)
        self._callback, self._line_count, self._max_length = callback, line_count, max_length
        self.setTabChangesFocus(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.textChanged.connect(self._on_text_changed)

    def set_text(self, text: str) -> None:
        """Display `text` without calling the callback."""
        if text != self.toPlainText():
            with QSignalBlocker(self):
                self.setPlainText(text)

    @override
    def sizeHint(self) -> QSize:
        return QSize(200, self._line_count * self.fontMetrics().lineSpacing() + 12)

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(60, self.sizeHint().height())

    def _on_text_changed(self) -> None:
        """Truncate the text to `_max_length` characters, and pass it to the callback."""
        self.set_text(self.toPlainText()[: self._max_length])
        self._callback(self.toPlainText())
