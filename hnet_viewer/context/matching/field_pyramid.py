"""The matcher's input: a Gaussian pyramid of a field's c·g and r, resampled to pixels."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import Lattice
from hnet_viewer.context.state import FieldState

SETTINGS = frozendict({"lam": 1.0, "contrast": 0.01})
"""`ContextField` arguments for compiling an image to match. A high λ separates close edges."""


class FieldPyramid(NamedTuple):
    """A field resampled to pixels, with levels of half the size for matching enlarged patterns."""

    vectors: Array
    """Complex (rows, width, 2): c·g and r in each level's pixels, levels stacked vertically."""
    levels: Array
    """First row, height and width of each level, shape (levels, 3)."""
    c: Array
    """Confidence (height, width), divided by its maximum, which is low in early iterations."""

    def get_gradient(self, level: int) -> Array:
        """Return the complex (height, width) plane c·g of `level`."""
        top, height, width = self.levels[level]
        return np.asarray(self.vectors[top : top + height, :width, 0])

    def estimate_polarity(self) -> float:
        """Return 1 if objects are brighter than the background, else −1.

        The background is identified by its long r vectors.
        """
        g, r = self.vectors[: len(self.c) : 8, ::8].T
        return math.copysign(1, np.sum(np.sign((g * r.conj()).real) * abs(r)))


def settling_time(lam: float) -> int:
    """Return the iterations after which about 1% of the context from before an edit remains.

    Parameters
    ----------
    lam : float
        λ of the field.

    Returns
    -------
    int
        20 + 11 / `lam`, rounded up, and at most 1000.

    Examples
    --------
    >>> from hnet_viewer.context.matching import settling_time
    >>> settling_time(1.0)
    31
    """
    return min(math.ceil(20 + 11 / lam), 1000)


def compile_field(
    image: Array, lam: float = SETTINGS["lam"], contrast: float = SETTINGS["contrast"]
) -> FieldState:
    """Return the field of `image` after `settling_time(lam)` iterations."""
    field = ContextField(image, lam=lam, contrast=contrast)
    field.step(settling_time(field.lam))
    return field.state()


@lru_cache(maxsize=1)  # Each frame queries the same state several times.
def build_field_pyramid(state: FieldState) -> FieldPyramid:
    """Resample `state` to pixels and halve it until no side exceeds 64. The result is cached."""
    height, width = state.image_shape
    levels = [(0, height, width)]
    while max(levels[-1][1:]) > 64:
        top, rows, columns = levels[-1]
        levels.append((top + rows, (rows + 1) // 2, (columns + 1) // 2))
    planes = np.empty((sum(levels[-1][:2]), width, 4), np.float32)
    c = np.empty((height, width), np.float32)
    cells = np.ascontiguousarray(state.cells, np.float64).reshape(len(state.cells), -1)
    cells.flags.writeable = False  # Always read-only: one Numba signature.
    _gather_pixels(
        cells, _map_pixels_to_cells(state.lattice), float(state.c.max()) or 1.0, planes, c
    )
    level: Array = planes[:height]
    for top, rows, columns in levels[1:]:
        # Per pixel of the coarser level, the gradient doubles and r halves.
        level = cv2.multiply(cv2.pyrDown(level), (2, 2, 0.5, 0.5))
        planes[top : top + rows, :columns] = level
    return FieldPyramid(planes.view(np.complex64), np.array(levels), c)


@lru_cache(maxsize=2)
def _map_pixels_to_cells(lattice: Lattice) -> Array:
    """Return the flat cell index at each pixel center, as a cached (height, width) array."""
    height, width = lattice.image_shape
    cells = lattice.find_cells(np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5)
    return cells.astype(np.uint32)


@jit_kernel()
def _gather_pixels(
    cells: Array, cell_indices: Array, max_c: float, planes: Array, c: Array
) -> None:
    """Fill `planes` (c·g and r) and `c` from the cell at each pixel, dividing c by `max_c`."""
    for y in range(cell_indices.shape[0]):
        for x in range(cell_indices.shape[1]):
            cell = cell_indices[y, x]
            c[y, x] = cells[0, cell] / max_c
            for axis, center in enumerate((x + 0.5, y + 0.5)):
                g = cells[1 + axis, cell] / max_c
                # Within these bounds, squares are neither denormal nor infinite in float32.
                planes[y, x, axis] = min(max(g, -1e12), 1e12) if abs(g) > 1e-12 else 0.0
                planes[y, x, 2 + axis] = cells[3 + axis, cell] - center
