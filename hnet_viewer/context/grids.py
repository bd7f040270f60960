"""Square, hexagonal and triangular grids (Table 1): cell positions and neighborhoods.

First-order neighbors are one input pixel apart on every grid. Cells are stored in rows of
equal y, so a strip of triangles is two rows: those that point down, then those that point up.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.errors import InputError

MAX_FIELD_PIXELS = 25_000_000
MAX_SIDE = 20_000
_SQRT3 = math.sqrt(3)


class _Tiling(NamedTuple):
    """Periodic geometry of one grid, in input pixels."""

    width: float  # Distance between adjacent cells of a row.
    height: float  # Vertical period: the height of the repeating group of rows.
    centers: tuple[tuple[float, float], ...]  # Center of the first cell in each row of the group.
    sigmas: tuple[float, ...]  # Table 1: the distance to the neighbors of each order.
    is_pixel_grid: bool = False  # Whether each cell is one pixel. If not, the rows interlock.


_TILINGS = frozendict(
    {
        "square": _Tiling(1, 1, ((0.5, 0.5),), (1, math.sqrt(2)), is_pixel_grid=True),
        "hexagon": _Tiling(1, _SQRT3, ((0.25, _SQRT3 / 4), (0.75, 3 * _SQRT3 / 4)), (1,)),
        "triangle": _Tiling(
            _SQRT3,
            3,
            ((_SQRT3 / 4, 0.5), (3 * _SQRT3 / 4, 1), (3 * _SQRT3 / 4, 2), (_SQRT3 / 4, 2.5)),
            (1, _SQRT3, 2),
        ),
    }
)
GRIDS = tuple(_TILINGS)
ORDERS = frozendict(
    {grid: tuple(range(1, len(tiling.sigmas) + 1)) for grid, tiling in _TILINGS.items()}
)
DEFAULT_ORDERS = frozendict({grid: min(2, orders[-1]) for grid, orders in ORDERS.items()})


class Neighbor(NamedTuple):
    """One neighbor of a cell, with its `order` and its distance `sigma` in input pixels."""

    order: int
    row_offset: int
    """Rows from the cell to this neighbor."""
    column_offset: int
    """Columns from the cell to this neighbor."""
    sigma: float
    e: tuple[float, float]
    """Displacement (x, y) to this neighbor, not normalized."""


@dataclass(frozen=True)
class Lattice:
    """A grid that covers an image of `image_shape`. Create one with `get_lattice`."""

    grid: str
    orders: int
    image_shape: tuple[int, int]

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Number of rows and columns of cells."""
        tiling, (height, width) = _TILINGS[self.grid], self.image_shape
        rows = round(height * len(tiling.centers) / tiling.height)
        return max(rows, 1), max(round(width / tiling.width), 1)

    @cached_property
    def neighbors(self) -> tuple[tuple[Neighbor, ...], ...]:
        """The neighbors a, lowest order first, for each row type `row % len(neighbors)`."""
        tiling = _TILINGS[self.grid]
        return tuple(
            _find_neighbors(tiling, row, self.orders) for row in range(len(tiling.centers))
        )

    @cached_property
    def lam_scale(self) -> float:
        """Factor on λ that gives context the same range as on the default square grid."""
        neighbors = self.neighbors[0]
        spread = sum(a.sigma**3 for a in neighbors) / sum(a.order == 1 for a in neighbors)
        return round(spread / (1 + math.sqrt(2) ** 3), 14)

    @cached_property
    def row_starts(self) -> Array:
        """Center (x, y) of each row's first cell in input pixels, shape (rows, 2)."""
        tiling, (rows, columns) = _TILINGS[self.grid], self.shape
        starts = np.array([_compute_center(tiling, row, 0) for row in range(rows)])
        extent = starts.min(0) + starts.max(0) + ((columns - 1) * tiling.width, 0)
        return np.asarray(starts + (self.image_shape[::-1] - extent) / 2)

    @cached_property
    def positions(self) -> Array:
        """Center (x, y) of each cell in input pixels, shape (rows, columns, 2)."""
        planes = np.repeat(self.row_starts.T[..., None], self.shape[1], axis=2)
        planes[0] += np.arange(self.shape[1]) * _TILINGS[self.grid].width
        planes.flags.writeable = False
        return np.moveaxis(planes, 0, -1)

    @cached_property
    def full_confidence(self) -> Array:
        """Read-only array with 1 in every cell, broadcast from one value to save memory."""
        return np.broadcast_to(np.float32(1), self.shape)

    def describe_cells(self) -> str:
        """Return the number and shape of the cells as text, such as "64×48 squares"."""
        rows, columns = self.shape
        return f"{columns}×{rows} {self.grid}s"

    def get_neighbors(self, row: int, column: int) -> list[Neighbor]:
        """Return the neighbors of the cell at `row`, `column` that are inside the layer."""
        rows, columns = self.shape
        return [
            a
            for a in self.neighbors[row % len(self.neighbors)]
            if 0 <= row + a.row_offset < rows and 0 <= column + a.column_offset < columns
        ]

    def find_cells(self, x: Array | float, y: Array | float) -> Array:
        """Return the flat index of the cell nearest to each point (`x`, `y`), in input pixels."""
        tiling = _TILINGS[self.grid]
        xs, ys = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(y, np.float64))
        row_pitch = tiling.height / len(tiling.centers)
        cells = np.empty(xs.shape, np.intp)
        _find_nearest_cells(
            np.broadcast_to(xs.ravel(), xs.size),  # Read-only: one Numba signature.
            np.broadcast_to(ys.ravel(), ys.size),
            self.row_starts,
            self.shape[1],
            float(tiling.width),
            self.row_starts[0, 1] - tiling.centers[0][1] + row_pitch / 2,
            row_pitch,
            0 if tiling.is_pixel_grid else 1,
            cells.reshape(-1),
        )
        return cells

    def compute_cell_polygon(self, row: int, column: int) -> Array:
        """Return the (corner_count, 2) vertices of a cell in input pixels."""
        sides = [a.e for a in self.neighbors[row % len(self.neighbors)] if a.order == 1]
        half_angle = math.pi / len(sides)
        angles = np.sort([math.atan2(y, x) for x, y in sides]) + half_angle
        corners = np.stack([np.cos(angles), np.sin(angles)], -1) / (2 * math.cos(half_angle))
        return np.asarray(self.positions[row, column] + corners)

    def sample_image(self, image: Array) -> Array:
        """Return a new (rows, columns) array with `image` sampled bilinearly at each cell."""
        if _TILINGS[self.grid].is_pixel_grid:
            return np.array(image, order="C")
        pixels = np.ascontiguousarray(image, np.float32)
        values = cv2.remap(
            pixels, *self._remap_coordinates, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.round(values, 4)  # Interpolation round-off would count as edges.

    @cached_property
    def _remap_coordinates(self) -> tuple[Array, Array]:
        """The cell centers as float32 (x, y) maps for `cv2.remap`, with integer pixel centers."""
        x, y = np.moveaxis(self.positions - 0.5, -1, 0).astype(np.float32, order="C")
        return x, y


def get_lattice(grid: str, orders: int | None, image_shape: tuple[int, ...]) -> Lattice:
    """Return the cached lattice of `grid` with neighbors up to `orders` (None: the default).

    Raises `InputError` for an unknown grid or order, or if `image_shape` exceeds the limits.
    """
    if grid not in GRIDS:
        raise InputError(f"grid must be one of {', '.join(GRIDS)}, got {grid!r}")
    if orders is not None and orders not in ORDERS[grid]:
        raise InputError(
            f"orders must be from 1 to {ORDERS[grid][-1]} on the {grid} grid, got {orders!r}"
        )
    height, width = image_shape
    if min(image_shape) < 1 or max(image_shape) > MAX_SIDE or height * width > MAX_FIELD_PIXELS:
        raise InputError(
            f"image must have 1 to {MAX_SIDE} pixels per side and at most "
            f"{MAX_FIELD_PIXELS // 10**6} megapixels for context compilation, got {width}×{height}"
        )
    return _get_cached_lattice(grid, int(orders or DEFAULT_ORDERS[grid]), (height, width))


_get_cached_lattice = lru_cache(maxsize=4)(Lattice)


def _compute_center(tiling: _Tiling, row: int, column: int) -> tuple[float, float]:
    group, row_type = divmod(row, len(tiling.centers))
    x, y = tiling.centers[row_type]
    return float(x + column * tiling.width), float(y + group * tiling.height)


def _find_neighbors(tiling: _Tiling, row: int, orders: int) -> tuple[Neighbor, ...]:
    """Return the neighbors up to `orders` of a cell in `row`, sorted by order and angle."""
    x, y = _compute_center(tiling, row, 0)
    neighbors: list[Neighbor] = []
    for order, sigma in enumerate(tiling.sigmas[:orders], 1):
        for row_offset in range(-3, 4):
            for column_offset in range(-1, 2):
                x_a, y_a = _compute_center(tiling, row + row_offset, column_offset)
                if math.isclose(math.hypot(x_a - x, y_a - y), sigma):
                    neighbors.append(
                        Neighbor(order, row_offset, column_offset, float(sigma), (x_a - x, y_a - y))
                    )
    # Clockwise from the right, but from the left in odd rows, whose triangles are inverted. The
    # n-th neighbor then lies on the same axis through its cell in every row.
    start_angle = 180 * row
    angles = {
        a: (round(math.degrees(math.atan2(a.e[1], a.e[0]))) - start_angle) % 360 for a in neighbors
    }
    return tuple(sorted(neighbors, key=lambda a: (a.order, angles[a])))


@jit_kernel()
def _find_nearest_cells(
    xs: Array,
    ys: Array,
    row_starts: Array,
    column_count: int,
    width: float,
    top: float,
    row_pitch: float,
    overlap: int,
    cells: Array,
) -> None:
    """Write to `cells` the flat index of the Voronoi cell that contains each point.

    Rows of hexagons and triangles interlock, so `overlap` rows on each side are searched too.
    """
    last_row, inverse_row_pitch, inverse_width = len(row_starts) - 1, 1 / row_pitch, 1 / width
    for i in range(len(xs)):
        fractional_row = (ys[i] - top) * inverse_row_pitch
        min_distance, nearest = np.inf, 0
        for row_offset in range(-overlap, overlap + 1):
            row = _round_to_index(fractional_row + row_offset, last_row)
            x, y = xs[i] - row_starts[row, 0], ys[i] - row_starts[row, 1]
            column = _round_to_index(x * inverse_width, column_count - 1)
            distance = (x - column * width) ** 2 + y**2
            nearest = row * column_count + column if distance < min_distance else nearest
            min_distance = min(min_distance, distance)
        cells[i] = nearest


@jit_kernel(inline="always")
def _round_to_index(value: float, max_index: int) -> int:
    """Round `value` to the nearest index from 0 to `max_index`; NaN gives 0."""
    return int(min(value + 0.5 if value > 0 else 0.0, max_index))
