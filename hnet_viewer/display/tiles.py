"""Grid layout of tiles in a viewport, zoom regions, and the rendered image that holds them."""

import math
from dataclasses import dataclass, replace
from typing import Any

from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import Colormap

MAX_ZOOM = 64


@dataclass(frozen=True)
class Zoom:
    """The visible part of every plane, in fractions of its width and height."""

    x: float = 0.0
    y: float = 0.0
    span: float = 1.0

    def __post_init__(self) -> None:
        span = min(max(self.span, 1 / MAX_ZOOM), 1.0)
        object.__setattr__(self, "span", span)
        object.__setattr__(self, "x", min(max(self.x, 0.0), 1 - span))
        object.__setattr__(self, "y", min(max(self.y, 0.0), 1 - span))

    def magnify_at(self, factor: float, x: float, y: float) -> Zoom:
        """Return this zoom magnified by `factor`, with the point (`x`, `y`) fixed on screen."""
        span = Zoom(span=self.span / factor).span
        ratio = span / self.span
        return Zoom(x - (x - self.x) * ratio, y - (y - self.y) * ratio, span)

    @staticmethod
    def from_center(x: float, y: float, span: float) -> Zoom:
        """Return the zoom of size `span` centered on (`x`, `y`), clamped to the plane."""
        return Zoom(x - span / 2, y - span / 2, span)


NO_ZOOM = Zoom()


@dataclass(frozen=True)
class Viewport:
    """The space available for a rendered image, in device pixels."""

    width: int
    height: int
    line_width: float = 1.0
    """Width of a thin line, and the unit of gaps and markers."""
    label_height: int = 0
    """Height reserved for a label under each tile."""
    min_tile_width: int = 1
    """If tiles would be narrower than this, they scroll instead."""
    first_row: int = 0
    scrollbar_width: int = 0
    """Width reserved for the scroll bar when tiles scroll."""
    single_tile: bool = False
    """Whether one tile (or group) fills the viewport, and the others are reached by scrolling."""
    label_width: int = 0
    """Minimum horizontal pitch of the tiles (or groups), so that their labels fit."""


@dataclass(frozen=True)
class TileLayout:
    """A grid of equal tiles, of which `visible_row_count` rows from `first_row` are rendered."""

    count: int
    column_count: int
    width: int
    height: int
    gap: int
    label_height: int
    first_row: int
    visible_row_count: int
    group_size: int = 1
    """Number of consecutive tiles that form a group. Groups are separated by a double gap."""
    label_margin: int = 0
    """Additional distance between tiles (or groups) whose labels are wider than they are."""

    @classmethod
    def fit_to_viewport(
        cls,
        count: int,
        aspect: float,
        viewport: Viewport,
        column_count: int = 0,
        group_size: int = 1,
    ) -> TileLayout:
        """Lay out `count` tiles with width-to-height ratio `aspect`, as large as `viewport` allows.

        A `column_count` of 0 selects the number of columns that gives the largest tiles.
        """
        # Wide tiles contain several images.
        gap = round(viewport.line_width * (4 if aspect < 2 else 10))
        group_gap = gap * (group_size > 1)

        def compute_tile_width(column_count: int, row_count: int) -> int:
            max_height = (viewport.height + gap) // row_count - gap - viewport.label_height
            available_width = viewport.width + gap - group_gap * (column_count // group_size - 1)
            return min(available_width // column_count - gap, int(max_height * aspect))

        if viewport.single_tile:
            width = max(compute_tile_width(group_size, 1), 1)
            first_row = min(viewport.first_row, count // group_size - 1)
            return cls(
                count,
                group_size,
                width,
                max(int(width / aspect), 1),
                gap,
                viewport.label_height,
                first_row,
                1,
                group_size,
            )
        max_group_count = max((viewport.width + gap) // max(viewport.label_width, 1), 1)
        max_column_count = min(count, max_group_count * group_size)
        choices = (
            [column_count] if column_count else range(group_size, max_column_count + 1, group_size)
        )
        column_count = max(choices, key=lambda n: compute_tile_width(n, math.ceil(count / n)))
        width = compute_tile_width(column_count, math.ceil(count / column_count))
        if width < viewport.min_tile_width and len(choices) > 1:
            viewport = replace(viewport, width=viewport.width - viewport.scrollbar_width)
            column_count = max(
                (n for n in choices if compute_tile_width(n, 1) >= viewport.min_tile_width),
                default=group_size,
            )
            width = compute_tile_width(column_count, 1)
        width = max(width, 1)
        height = max(int(width / aspect), 1)
        row_count = math.ceil(count / column_count)
        visible_row_count = min(
            max((viewport.height + gap) // (height + viewport.label_height + gap), 1), row_count
        )
        first_row = min(viewport.first_row, row_count - visible_row_count)
        pitch = min(viewport.label_width, (viewport.width + gap) * group_size // column_count)
        return cls(
            count,
            column_count,
            width,
            height,
            gap,
            viewport.label_height,
            first_row,
            visible_row_count,
            group_size,
            max(pitch - group_size * (width + gap) - group_gap, 0),
        )

    @property
    def row_count(self) -> int:
        """Total number of rows, including those scrolled out of view."""
        return math.ceil(self.count / self.column_count)

    @property
    def visible_indices(self) -> range:
        """Indices of the tiles in the visible rows."""
        stop = (self.first_row + self.visible_row_count) * self.column_count
        return range(self.first_row * self.column_count, min(stop, self.count))

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width of the rendered image in pixels."""
        return (
            self.visible_row_count * (self.height + self.label_height + self.gap) - self.gap,
            self.get_tile_origin(self.column_count - 1)[0] + self.width,
        )

    def get_tile_origin(self, index: int) -> tuple[int, int]:
        """Return the left and top pixel coordinates of tile `index`."""
        row, column = divmod(index, self.column_count)
        pitch = self.height + self.label_height + self.gap
        group_gap = (
            column // self.group_size * (self.gap * (self.group_size > 1) + self.label_margin)
        )
        return column * (self.width + self.gap) + group_gap, (row - self.first_row) * pitch

    def get_tile_view(self, pixels: Array, index: int) -> Array:
        """Return the writable view of `pixels` that tile `index` covers."""
        left, top = self.get_tile_origin(index)
        return pixels[top : top + self.height, left : left + self.width]


@dataclass(frozen=True)
class ColorWheel:
    """Color code for vectors: hue for direction, saturation for log length from `low` to `high`."""

    low: float
    high: float
    min_saturation: float
    """Saturation, from 0 to 1, at lengths of `low` and below."""
    is_displacement: bool = False
    """Whether lengths are distances in the image, so that arrows are drawn to scale."""


@dataclass(frozen=True, eq=False)
class RenderedImage:
    """Packed pixels, with the layout and legend that a panel needs for labels and overlays."""

    pixels: Array
    tiles: TileLayout
    extent: tuple[int, int]
    """Height and width of the data in one tile, in its own cells or pixels."""
    zoom: Zoom = NO_ZOOM
    legend: Colormap | ColorWheel | None = None
    source: Any = None
    """The data that was rendered, if a panel needs it for overlays."""
    note: str = ""
