"""The confirmation that precedes any command that shows a lab's model answers."""

from PyQt6.QtWidgets import QWidget

from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.widgets import dialogs


def confirm_showing_solutions(parent: QWidget, lessons: LessonController) -> bool:
    """Return whether the open lesson conceals no solutions, or the user agrees to see them."""
    return not lessons.conceals_solutions or dialogs.ask_confirmation(
        parent, "This is for the lecturer, and shows the model answers of the exercises. Continue?"
    )
