"""Basic types shared by all subpackages."""

from collections.abc import Hashable
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import ArrayLike

type Array = np.ndarray[Any, np.dtype[Any]]
type Corners = tuple[float, float, float, float]
"""The (x0, y0, x1, y1) of a box, as a `Box` or a plain tuple."""


class Box(NamedTuple):
    """An axis-aligned bounding box, in pixels, cells or fractions of an image.

    Pixel i covers the interval [i, i + 1), and y points down.

    Attributes
    ----------
    x0, y0 : float
        The left and top edges.
    x1, y1 : float
        The right and bottom edges.

    Examples
    --------
    >>> box = hv.Box(0, 0, 10, 10)
    >>> box.compute_iou(hv.Box(0, 0, 10, 5))
    0.5
    """

    x0: float
    y0: float
    x1: float
    y1: float

    @staticmethod
    def from_center(x: float, y: float, width: float, height: float) -> Box:
        """Return the box of the given `width` and `height` centered at (`x`, `y`)."""
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @staticmethod
    def from_longer_side(x: float, y: float, longer_side: float, aspect: float) -> Box:
        """Return the box centered at (`x`, `y`) with `longer_side` and width/height `aspect`."""
        return Box.from_center(x, y, longer_side * min(aspect, 1), longer_side / max(aspect, 1))

    def compute_iou(self, other: Box) -> float:
        """Return the intersection over union (IoU) with `other`, from 0 to 1."""
        return float(compute_iou(self, other))

    def scale_by(self, x_factor: float, y_factor: float) -> Box:
        """Return the box with x multiplied by `x_factor` and y by `y_factor`."""
        return Box(self.x0 * x_factor, self.y0 * y_factor, self.x1 * x_factor, self.y1 * y_factor)


def complex_to_xy(z: Array) -> Array:
    """Convert complex points `z` to real (x, y) pairs along a new last axis."""
    return np.stack([z.real, z.imag], -1)


def xy_to_complex(vectors: Array) -> Array:
    """Convert the (x, y) pairs along the last axis of `vectors` to complex numbers x + iy."""
    return np.asarray(np.ascontiguousarray(vectors, np.float64).view(np.complex128)[..., 0])


def compute_iou(first: ArrayLike, second: ArrayLike, is_crowd: ArrayLike = False) -> Array:
    """Return the intersection over union (IoU) of boxes (..., 4), with broadcasting.

    A box is (x0, y0, x1, y1). Where `is_crowd` is true, the divisor is the area of `first`, as
    for COCO's crowd annotations.
    """
    a, b = np.asarray(first), np.asarray(second)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    intersection = np.maximum(sides, 0).prod(axis=-1)
    area_a, area_b = ((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (a, b))
    return np.asarray(intersection / np.where(is_crowd, area_a, area_a + area_b - intersection))


class HashableRef[Value]:
    """Wrapper that makes `value` usable as an argument of a cached function.

    Hash and equality use `key`, which defaults to the identity of `value`.
    """

    def __init__(self, value: Value, key: Hashable = None) -> None:
        self.value, self._key = value, id(value) if key is None else key

    @override
    def __hash__(self) -> int:
        return hash(self._key)

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashableRef) and other._key == self._key
