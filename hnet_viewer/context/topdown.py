"""Top-down similarity transform of a compiled field, cosine similarity and Sobel gradient."""

import cmath
import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from hnet_viewer.arrays import Array, Box, HashableRef
from hnet_viewer.context.grids import Lattice, get_lattice
from hnet_viewer.context.state import CellQuantity, FieldState
from hnet_viewer.errors import InputError


def transformed(
    state: FieldState,
    scale: float,
    angle: float,
    centre: tuple[float, float] | None = None,
    region: tuple[float, float, float, float] | None = None,
    shift: tuple[float, float] = (0.0, 0.0),
) -> FieldState:
    """Predict the field of a scaled, rotated and shifted pattern, without iterating.

    The cells are warped by a similarity transform with nearest-neighbor sampling. r is scaled
    and rotated. g and g(p + r) are rotated but keep their length, because the contrast of an
    edge does not depend on its size. Cells whose source is outside the layer become empty.

    Parameters
    ----------
    state : FieldState
        The field to transform, from `ContextField.state`.
    scale : float
        Scale factor, from 0.001 to 1000.
    angle : float
        Rotation in degrees, clockwise on screen.
    centre : tuple of float, optional
        Pivot (x, y) in input pixels. The default is the center of `region` or of the layer.
    region : tuple of float, optional
        Box (x0, y0, x1, y1) in input pixels. Only cells inside it change. Default: all.
    shift : tuple of float, default (0, 0)
        Translation (x, y) in input pixels, applied after scaling and rotation.

    Returns
    -------
    FieldState
        The transformed snapshot.

    Raises
    ------
    InputError
        If `scale` is out of range, or `angle` or a coordinate is not within ±10⁹.

    Examples
    --------
    >>> from hnet_viewer.context.topdown import transformed
    >>> field = hv.ContextField(np.eye(32))
    >>> field.step(50)
    >>> transformed(field.state(), scale=1.5, angle=30).r.shape
    (32, 32, 2)
    """
    return TransformedField(state, scale, angle, centre, region, shift).compute_state()


@dataclass(frozen=True)
class TransformedField:
    """A lazy result of `transformed`, with the same arguments. Cells are computed on request."""

    state: FieldState
    scale: float
    angle: float
    centre: tuple[float, float] | None = None
    region: tuple[float, float, float, float] | None = None
    shift: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        check_transformation(self.scale, self.angle, *self._pivot, *self.shift)

    @property
    def lattice(self) -> Lattice:
        """Geometry of the grid."""
        return self.state.lattice

    @property
    def image_shape(self) -> tuple[int, int]:
        """Height and width of the input image in pixels."""
        return self.state.image_shape

    def sample_cells(self, quantity: CellQuantity, indices: Array) -> Array:
        """Return `quantity` at the flat `indices`, like `FieldState.sample_cells`."""
        sources, is_valid, outside = _find_source_cells(
            self.lattice,
            HashableRef(indices),
            self.scale * cmath.rect(1, math.radians(self.angle)),
            complex(*self._pivot),
            complex(*self.shift),
            Box(*self.region) if self.region else None,
        )
        values = self.state.sample_cells(quantity, sources)
        if values.ndim == 1:
            values = values * is_valid
        else:
            matrix = _build_rotation_matrix(self.angle) * (self.scale if quantity == "r" else 1)
            values = (matrix @ values.T * is_valid).T
        values[outside] = self.state.sample_cells(quantity, indices.ravel()[outside])
        return values.reshape((*indices.shape, *values.shape[1:]))

    def compute_state(self) -> FieldState:
        """Transform every cell."""
        sample = partial(
            self.sample_cells, indices=np.arange(self.state.v.size).reshape(self.lattice.shape)
        )
        target = self.lattice.positions + sample("r")
        state = replace(
            self.state,
            v=sample("v"),
            confidence=sample("confidence"),
            cells=np.stack(
                [sample("c"), *np.unstack(sample("cg"), axis=-1), *np.unstack(target, axis=-1)]
            ),
            referenced_override=sample("referenced"),
        )
        _find_source_cells.cache_clear()  # The entry for all cells is large, and not reused.
        return state

    @property
    def _pivot(self) -> tuple[float, float]:
        x0, y0, x1, y1 = self.region or (0, 0, *self.image_shape[::-1])
        return ((x0 + x1) / 2, (y0 + y1) / 2) if self.centre is None else self.centre


def check_transformation(scale: float, angle: float, *coordinates: float) -> None:
    """Raise `InputError` unless `scale` is in 0.001..1000 and the other values within ±10⁹."""
    if not 1e-3 <= scale <= 1e3:
        raise InputError(f"scale must be from 0.001 to 1000, got {scale:g}")
    if not abs(angle) <= 1e9:
        raise InputError(f"angle must be from -1e9 to 1e9, got {angle:g}")
    for coordinate in coordinates:
        if not abs(coordinate) <= 1e9:
            raise InputError(
                f"coordinates of a position, region or shift must be from -1e9 to 1e9, "
                f"got {coordinate:g}"
            )


def similarity(a: Array, b: Array) -> float:
    """Compute the cosine similarity of two arrays, such as the r of two fields.

    Parameters
    ----------
    a, b : ndarray
        Arrays of the same shape and of any magnitude.

    Returns
    -------
    float
        From −1 to 1; 0 if either array is all zeros.

    Raises
    ------
    InputError
        If the shapes differ.

    Examples
    --------
    >>> from hnet_viewer.context.topdown import similarity
    >>> similarity(np.array([1.0, 0.0]), np.array([-2.0, 0.0]))
    -1.0
    """
    if a.shape != b.shape:
        raise InputError(f"a and b must have the same shape, got {a.shape} and {b.shape}")
    max_a, max_b = float(np.abs(a).max(initial=0)), float(np.abs(b).max(initial=0))
    if max_a == 0 or max_b == 0:
        return 0.0
    a, b = np.divide(a, max_a, dtype=float), np.divide(b, max_b, dtype=float)
    return float(np.clip((a * b).sum() / math.sqrt((a * a).sum() * (b * b).sum()), -1, 1))


def sobel(state: FieldState) -> Array:
    """Compute the local gradient of the input v with a mask operator (the paper's Fig. 2).

    Unlike g, the result depends only on adjacent cells. On the square grid it is the Sobel
    operator divided by 8.

    Parameters
    ----------
    state : FieldState
        The field whose input is differentiated, from `ContextField.state`.

    Returns
    -------
    ndarray, shape (rows, columns, 2)
        Gradient (x, y) per input pixel.

    Examples
    --------
    >>> from hnet_viewer.context.topdown import sobel
    >>> sobel(hv.ContextField(np.eye(8)).state()).shape
    (8, 8, 2)
    """
    return compute_mask_gradient(state.lattice, state.v)


def compute_mask_gradient(lattice: Lattice, values: Array) -> Array:
    """Compute the (rows, columns, 2) gradient of `values`, one per cell of `lattice`.

    The difference to each adjacent cell has weight 1/σ²: on squares, Sobel's 1, 2, 1.
    """
    rows, columns = values.shape
    neighbors = get_lattice(lattice.grid, None, lattice.image_shape).neighbors
    row_type_count = len(neighbors)
    v = np.pad(values, 2, mode="edge")
    gradient = np.zeros((2, *lattice.shape), values.dtype)
    for row_type, row_neighbors in enumerate(neighbors):
        for a in row_neighbors:
            difference = (
                v[2 + a.row_offset :, 2 + a.column_offset :][row_type:rows:row_type_count, :columns]
                - values[row_type::row_type_count]
            )
            for plane, e in zip(gradient, a.e, strict=True):
                plane[row_type::row_type_count] += difference * (
                    2 * e / (a.sigma**2 * len(row_neighbors))
                )
    return np.moveaxis(gradient, 0, -1)


@lru_cache(maxsize=4)  # A frame samples several quantities in the same cells.
def _find_source_cells(
    lattice: Lattice,
    indices: HashableRef[Array],
    factor: complex,
    pivot: complex,
    shift: complex,
    region: Box | None,
) -> tuple[Array, Array, Array]:
    """Invert the transform that multiplies x + iy by `factor`, for the cells at flat `indices`.

    Returns each cell's source cell, a mask of the sources inside the layer, and the positions in
    `indices` of the cells outside `region`.
    """
    height, width = lattice.image_shape
    x, y = np.moveaxis(lattice.positions, -1, 0).reshape(2, -1).take(indices.value.ravel(), 1)
    inverse, origin = 1 / factor, pivot + shift
    dx, dy = x - origin.real, y - origin.imag
    source_x = pivot.real + (inverse.real * dx - inverse.imag * dy)
    source_y = pivot.imag + (inverse.imag * dx + inverse.real * dy)
    return (
        lattice.find_cells(source_x, source_y),
        _is_inside_box(source_x, source_y, Box(0, 0, width, height)),
        np.flatnonzero(~_is_inside_box(x, y, region)) if region else np.empty(0, np.intp),
    )


def _build_rotation_matrix(angle: float) -> Array:
    """Return the matrix that rotates (x, y) by `angle` degrees, clockwise as y points down."""
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cosine, -sine], [sine, cosine]])


def _is_inside_box(x: Array, y: Array, box: Box) -> Array:
    """Return a mask of the points (`x`, `y`) in `box`, excluding its right and bottom sides."""
    x0, y0, x1, y1 = box
    return np.asarray((x >= x0) & (x < x1) & (y >= y0) & (y < y1))
