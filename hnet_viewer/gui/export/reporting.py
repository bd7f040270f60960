"""Reporting of the progress, success and errors of exports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QApplication, QProgressDialog, QWidget

from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.progress import Cancelled, ProgressCallback


def report_export(controller: WorkspaceController, path: Path) -> None:
    """Post the message that `path` has been written."""
    controller.message_posted.emit(f"Exported to {path.name}.")


def start_export_job(
    controller: WorkspaceController,
    path: Path,
    work: Callable[[ProgressCallback], object],
    message: str = "",
) -> None:
    """Run `work(progress)`, which writes `path`, as a job that cannot be canceled.

    A non-empty `message` replaces the default success message.
    """
    controller.jobs.start_job(
        "Exporting",
        lambda job: work(job.report_progress),
        lambda _: (
            controller.message_posted.emit(message) if message else report_export(controller, path)
        ),
        JobKind.SAVE,
    )


@contextmanager
def report_input_errors(controller: WorkspaceController) -> Iterator[None]:
    """Show an `InputError` raised in the block as a message, instead of propagating it."""
    try:
        yield
    except InputError as error:
        controller.failed.emit(error)


@contextmanager
def show_progress_dialog(
    controller: WorkspaceController, window: QWidget
) -> Iterator[ProgressCallback]:
    """Yield a progress callback with a modal dialog, for painting on the GUI thread."""
    dialog = name_widget(
        QProgressDialog("Rendering", "Cancel", 0, 1000, window), "working", "Progress"
    )
    dialog.setWindowTitle("Exporting")
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    dialog.show()

    def report_progress(fraction: float, activity: str) -> None:
        if dialog.wasCanceled():
            raise Cancelled
        dialog.setLabelText(activity)
        dialog.setValue(int(999 * fraction))
        QApplication.processEvents()  # `setValue` does this only if the value changes.

    try:
        with report_input_errors(controller), suppress(Cancelled):
            yield report_progress
    finally:
        dialog.hide()
        dialog.deleteLater()
