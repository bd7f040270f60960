"""Toolbar of the drawing tools."""

from functools import partial

from PyQt6.QtWidgets import QButtonGroup, QWidget

from hnet_viewer.gui.controllers.tool_state import PointerTool, ToolState
from hnet_viewer.gui.widgets.basic import create_icon_button
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.parameters import ParameterSpec

_TOOL_ICONS_AND_TITLES: frozendict[PointerTool, tuple[str, str]] = frozendict(
    {
        "move": (
            "cursor-default-outline",
            "Pointer: inspect a cell, or move, scale and rotate a shape",
        ),
        "brush": ("brush", "Brush"),
        "eraser": ("eraser", "Eraser"),
        "line": ("vector-line", "Line"),
        "rectangle": ("rectangle-outline", "Rectangle"),
        "ellipse": ("ellipse-outline", "Ellipse"),
        "triangle": ("triangle-outline", "Triangle"),
        "suppress": ("eye-off-outline", "Suppress: paint zero confidence over an edge"),
        "restore": ("eye-outline", "Restore the confidence"),
    }
)
_BRUSH_WIDTH = ParameterSpec("brush_width", "", "Width", 1, 40, 6, 0, "The brush width, in pixels.")
_BRUSH_VALUE = ParameterSpec(
    "brush_value", "", "Gray level", 0, 1, 1, 2, "The value v that the brush and shapes paint."
)


class DrawingToolbar(QWidget):
    """Buttons for the drawing tools, and sliders for the brush width and gray level."""

    def __init__(self, tools: ToolState) -> None:
        super().__init__()
        self._tools = tools
        self._group = QButtonGroup(self)
        self._buttons = {
            tool: create_icon_button(f"tool_{tool}", title, icon, partial(tools.set_tool, tool))
            for tool, (icon, title) in _TOOL_ICONS_AND_TITLES.items()
        }
        for button in self._buttons.values():
            button.setCheckable(True)
            self._group.addButton(button)
        width = ParameterSlider(_BRUSH_WIDTH, partial(setattr, tools, "width"), caption_width=62)
        value = ParameterSlider(_BRUSH_VALUE, partial(setattr, tools, "value"), caption_width=62)
        self.setLayout(
            create_column(
                create_row(*self._buttons.values(), None, spacing=0), width, value, spacing=1
            )
        )
        tools.changed.connect(self._check_active_tool)
        self._check_active_tool()

    def _check_active_tool(self) -> None:
        """Set the active tool's button to checked, or that of 'move' if the tool has none."""
        self._buttons.get(self._tools.tool, self._buttons["move"]).setChecked(True)
