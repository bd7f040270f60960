"""Modal dialogs for files, names, questions and forms."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import or_
from pathlib import Path

from PyQt6.QtGui import QPalette
from PyQt6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMessageBox,
    QWidget,
)

from hnet_viewer.data.io.decoding import IMAGE_SUFFIXES
from hnet_viewer.data.io.video import VIDEO_SUFFIXES
from hnet_viewer.data.object_set import MAX_LABEL_LENGTH
from hnet_viewer.engine.state.file_loading import SUFFIXES
from hnet_viewer.gui.settings import open_settings
from hnet_viewer.gui.widgets.basic import create_label, escape_rich_text, name_widget
from hnet_viewer.gui.widgets.layouts import LayoutItem, create_column, create_row

StandardButton = QMessageBox.StandardButton


def _format_name_filter(name: str, *suffixes: str) -> str:
    """Return a Qt file dialog filter for `suffixes`, followed by an 'All files' entry."""
    return f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)});;All files (*)"


IMAGE_FILTER = _format_name_filter("Images", *IMAGE_SUFFIXES)
# Teachable Machine projects are zips.
ARCHIVE_FILTER = _format_name_filter("Zip archives", ".zip", ".tm")
LESSON_FILTER = _format_name_filter("Lessons", SUFFIXES["lesson"])
SUPPORTED_FILES_FILTER = _format_name_filter(
    "Supported files", *SUFFIXES.values(), *IMAGE_SUFFIXES, *VIDEO_SUFFIXES
)


def choose_file(parent: QWidget, title: str, name_filter: str) -> Path | None:
    """Ask for an existing file that matches `name_filter`. Return None if canceled."""
    options = QFileDialog.Option.HideNameFilterDetails
    return _remember_directory(
        QFileDialog.getOpenFileName(
            parent, title, _get_last_directory(), name_filter, options=options
        )[0]
    )


def choose_directory(parent: QWidget, title: str) -> Path | None:
    """Ask for an existing directory. Return None if canceled."""
    return _remember_directory(
        QFileDialog.getExistingDirectory(parent, title, _get_last_directory())
    )


def choose_dataset(parent: QWidget, is_archive: bool) -> Path | None:
    """Ask for a dataset: a zip file if `is_archive`, or a directory. Return None if canceled."""
    title = "Choose labeled images: one folder per class, or images with bounding boxes"
    return (
        choose_file(parent, title, ARCHIVE_FILTER)
        if is_archive
        else choose_directory(parent, title)
    )


def choose_save_path(
    parent: QWidget, title: str, stem: str, formats: Mapping[str, str]
) -> Path | None:
    """Ask where to save, suggesting the file name `stem`. Return None if canceled.

    `formats` maps suffixes to descriptions. The returned path has one of those suffixes.
    """
    filters = {f"{name} (*{suffix})": suffix for suffix, name in formats.items()}
    default_path = str(Path(_get_last_directory(), stem + next(iter(formats))))
    name, selected_filter = QFileDialog.getSaveFileName(
        parent, title, default_path, ";;".join(filters)
    )
    path = _remember_directory(name)
    if path is None or path.suffix.lower() in formats:
        return path
    path = path.with_name(path.name + filters.get(selected_filter, next(iter(formats))))
    # The dialog has only confirmed overwriting for the name without the suffix.
    return path if confirm_overwrite(parent, [path]) else None


def confirm_overwrite(parent: QWidget, paths: Iterable[Path]) -> bool:
    """Return whether none of `paths` exists, or the user agrees to overwrite them."""
    names = [path.name for path in paths if path.exists()]
    return not names or ask_confirmation(parent, f"Replace the existing {', '.join(names)}?")


def ask_question(parent: QWidget, question: str, *answers: StandardButton) -> StandardButton:
    """Show `question` and return the button clicked. The first of `answers` is the default."""
    buttons = reduce(or_, answers)
    return QMessageBox.question(
        parent, "HNet Viewer", escape_rich_text(question), buttons, answers[0]
    )


def ask_confirmation(parent: QWidget, question: str) -> bool:
    """Ask a yes/no `question` whose default is No, and return whether the answer is Yes."""
    return (
        ask_question(parent, question, StandardButton.No, StandardButton.Yes) == StandardButton.Yes
    )


def ask_name(parent: QWidget, title: str, initial_name: str = "") -> str:
    """Ask for a name of up to `MAX_LABEL_LENGTH` characters. Return "" if canceled."""
    echo_mode = QLineEdit.EchoMode.Normal
    name, accepted = QInputDialog.getText(parent, title, "Name:", echo_mode, initial_name)
    return name.strip()[:MAX_LABEL_LENGTH] if accepted else ""


def run_form_dialog(
    parent: QWidget, name: str, title: str, *items: LayoutItem, validate: Callable[[], str] = str
) -> bool:
    """Show `items` in a modal dialog, and return whether it was accepted.

    The widgets are deleted later, so read their values before processing further events.
    While `validate` returns an error message, OK shows that message and does not accept.
    """
    dialog = name_widget(QDialog(parent), name, title)
    dialog.setWindowTitle(title)
    buttons = QDialogButtonBox(
        QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
    )
    error_label = name_widget(create_label(), "validation_error", "Validation error")
    error_label.setForegroundRole(QPalette.ColorRole.BrightText)

    def accept_if_valid() -> None:
        error_label.setText(validate())
        if not error_label.text():
            dialog.accept()

    buttons.accepted.connect(accept_if_valid)
    buttons.rejected.connect(dialog.reject)
    layout = create_column(*items, create_row((error_label, 1), buttons), spacing=10)
    layout.setContentsMargins(14, 14, 14, 14)
    dialog.setLayout(layout)
    accepted = bool(dialog.exec()) and not validate()
    dialog.deleteLater()
    return accepted


def _get_last_directory() -> str:
    return str(open_settings().value("folder", str(Path.home())))


def _remember_directory(name: str) -> Path | None:
    """Store the parent directory of `name`, and return `name` as a path, or None if empty."""
    if name:
        open_settings().setValue("folder", str(Path(name).parent))
    return Path(name) if name else None
