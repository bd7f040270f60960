"""The active pointer tool and the selected item of a scene."""

from typing import Literal

from PyQt6.QtCore import QObject, pyqtSignal

from hnet_viewer.arrays import Box
from hnet_viewer.data.scene.items import ShapeKind, Tool

type PointerTool = Literal["move", "box"] | Tool | ShapeKind


class ToolState(QObject):
    """Pointer tool, brush settings and item selection, shared by all panels of one scene."""

    changed = pyqtSignal()
    box_drawn = pyqtSignal(object)
    """Emitted with the `Box` that the box tool has drawn, in scene pixels."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.tool: PointerTool = "move"
        self.width = 6.0
        self.value = 1.0
        self.tracked_box: Box | None = None
        """Bounding box of the object that is being recorded."""
        self.selected_index: int | None = None
        """Index of the scene item that is shown with handles."""

    def set_tool(self, tool: PointerTool) -> None:
        """Activate `tool` and emit `changed`."""
        self.tool = tool
        self.changed.emit()

    def select_item(self, index: int | None = None) -> None:
        """Activate the move tool and select the item at `index`. None clears the selection."""
        self.selected_index = index
        self.set_tool("move")
