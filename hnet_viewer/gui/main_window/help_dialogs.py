"""The glossary, keyboard shortcut and About dialogs of the Help menu."""

from collections.abc import Iterable, Mapping

from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QDialog, QGridLayout, QLineEdit, QMessageBox, QTextBrowser, QWidget

from hnet_viewer.engine.teaching.glossary import search_glossary
from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.basic import create_label, name_widget
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.gui.widgets.markup_label import format_definitions

_PANEL_SHORTCUTS = frozendict(
    {
        "Anywhere": {
            "Tab, Shift+Tab": "Go to the next or previous control or panel",
            "Arrows": "Move the slider that has the focus",
            "Space": "Press the button, or else play or pause",
        },
        "On an image panel": {
            "Arrows": "Move the pointer (Shift: by 8 cells)",
            "[ and ]": "Go to the previous or next plane",
            "Space": "Click; with a drawing tool, start or end a stroke",
            "Enter": "Maximize the panel (or double-click); Esc restores it",
            "+ and −": "Zoom (or use the wheel; drag to pan)",
        },
        "On a scene or drawing": {
            "N": "Select the next object or shape",
            "Arrows": "Move it (Shift: by 8 pixels)",
            "W and S": "Make it larger or smaller",
            "Q and E": "Rotate it in the image plane",
            "A and D": "Change its view angle (or Shift+wheel)",
            "Delete": "Remove it",
        },
    }
)
_PUNCTUATION_KEY_NAMES = frozendict({".": "Period", ",": "Comma"})
_ABOUT_HTML = """<h3>HNet Viewer</h3>
<p>Ingo Bax, Gunther Heidemann and Helge Ritter:
<i>A Hierarchical Feed-forward Network for Object Detection Tasks</i>.</p>
<p>Jens Teichert and Rainer Malaka:
<i>Iterative Context Compilation for Visual Object Recognition</i>.</p>
<p>The sample photographs come with scikit-image.
The window uses PyQt6, under the GPL, version 3.</p>
"""


def show_shortcuts_dialog(window: QWidget, commands: Iterable[QAction]) -> None:
    """Open a dialog that lists the shortcuts of `commands` and the keys that panels handle.

    The tabs' shortcuts are summarized in one line, so `commands` must omit them.
    """
    native_format = QKeySequence.SequenceFormat.NativeText
    shortcuts = {
        action.shortcut().toString(native_format): action.text().replace("&", "").rstrip("…")
        for action in commands
        if action.shortcuts()
    }
    first, last = (QKeySequence(f"Ctrl+{n}").toString(native_format) for n in (1, 7))
    shortcuts[f"{first} to {last}"] = "Go to a tab"
    dialog = name_widget(QDialog(window), "keys", "Keyboard shortcuts")
    dialog.setWindowTitle("Keyboard shortcuts")
    layout = create_row(
        create_column(_build_shortcut_grid({"Commands": shortcuts}), None),
        create_column(_build_shortcut_grid(_PANEL_SHORTCUTS), None),
        spacing=30,
    )
    layout.setContentsMargins(16, 12, 16, 12)
    dialog.setLayout(layout)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def show_glossary_dialog(window: QWidget) -> None:
    """Open a dialog that lists the glossary's entries, filtered by a search field."""
    dialog = name_widget(QDialog(window), "glossary", "Glossary")
    dialog.setWindowTitle("Glossary")
    search_edit = name_widget(QLineEdit(), "glossary_search", "Search the glossary")
    search_edit.setPlaceholderText("Search")
    entry_view = name_widget(QTextBrowser(), "glossary_entries", "Terms and definitions")

    def show_entries(query: str) -> None:
        entry_view.setHtml(format_definitions(search_glossary(query)) or "No term matches.")

    search_edit.textChanged.connect(show_entries)
    show_entries("")
    layout = create_column(search_edit, entry_view)
    layout.setContentsMargins(12, 12, 12, 12)
    dialog.setLayout(layout)
    dialog.resize(round(560 * theme.get_ui_scale(window)), round(0.75 * window.height()))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def show_about_dialog(window: QWidget) -> None:
    """Open the dialog with the papers' references and the license notes."""
    QMessageBox.about(window, "About", _ABOUT_HTML)


def _build_shortcut_grid(sections: Mapping[str, dict[str, str]]) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(14)
    grid.setVerticalSpacing(3)
    for heading, shortcuts in sections.items():
        grid.addWidget(create_label(heading, bold=True), grid.rowCount(), 0, 1, 2)
        for key, description in shortcuts.items():
            grid.addWidget(create_label(_PUNCTUATION_KEY_NAMES.get(key, key)), grid.rowCount(), 0)
            grid.addWidget(create_label(description, muted=True), grid.rowCount() - 1, 1)
        grid.addWidget(create_label(), grid.rowCount(), 0)
    return grid
