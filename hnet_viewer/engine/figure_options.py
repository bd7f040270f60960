"""The formats and options of an exported figure, which the window and the commands share."""

from dataclasses import dataclass

from hnet_viewer.errors import InputError

FIGURE_FORMATS = frozendict(
    {".png": "PNG image", ".svg": "SVG vector image", ".pdf": "PDF document"}
)
FIGURE_SIDE_LIMITS = (200, 8000)
"""Minimum and maximum width or height of a figure, in pixels."""
DEFAULT_FIGURE_SIZE = (2120, 1280)


@dataclass(frozen=True)
class FigureOptions:
    """The size, caption and theme of a figure."""

    size: tuple[int, int] = DEFAULT_FIGURE_SIZE
    """(width, height) in pixels, each within `FIGURE_SIDE_LIMITS`."""
    has_caption: bool = True
    """Whether the provenance is printed below the panels. The file's metadata always has it."""
    is_dark: bool = False

    def __post_init__(self) -> None:
        low, high = FIGURE_SIDE_LIMITS
        if not all(low <= side <= high for side in self.size):
            raise InputError(
                f"figure width and height must be from {low} to {high} pixels, "
                f"got {self.size[0]}×{self.size[1]}"
            )
