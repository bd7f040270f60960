"""Constructive solid geometry with signed distance functions (SDF), negative inside.

The y axis points up, and the z axis points at the camera in view 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from hnet_viewer.arrays import Array

type ScalarField = Callable[[Array, Array, Array], Array]
type Point3D = tuple[float, float, float]
type Polygon2D = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Solid:
    """A signed distance function. Supports `|` (union), `&` (intersection) and `-` (difference)."""

    distance: ScalarField

    def __or__(self, other: Solid) -> Solid:
        return Solid(lambda *p: np.minimum(self.distance(*p), other.distance(*p)))

    def __and__(self, other: Solid) -> Solid:
        return Solid(lambda *p: np.maximum(self.distance(*p), other.distance(*p)))

    def __sub__(self, other: Solid) -> Solid:
        return Solid(lambda *p: np.maximum(self.distance(*p), -other.distance(*p)))

    def blend_with(self, other: Solid, fillet: float = 0.1) -> Solid:
        """Return the smooth union with `other` (polynomial smooth minimum of width `fillet`)."""

        def compute_distance(*p: Array) -> Array:
            a, b = self.distance(*p), other.distance(*p)
            return np.asarray(np.minimum(a, b) - (fillet - abs(a - b)).clip(0) ** 2 / (4 * fillet))

        return Solid(compute_distance)

    def move_by(self, dx: float, dy: float, dz: float = 0) -> Solid:
        """Return the solid translated by (`dx`, `dy`, `dz`)."""
        return Solid(lambda x, y, z: self.distance(x - dx, y - dy, z - dz))

    def rotate_z(self, degrees: float) -> Solid:
        """Return the solid rotated counterclockwise about the z axis."""
        cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))
        return Solid(lambda x, y, z: self.distance(cos * x + sin * y, cos * y - sin * x, z))

    def swap_xy(self) -> Solid:
        """Return the solid with the x and y axes exchanged."""
        return Solid(lambda x, y, z: self.distance(y, x, z))

    def swap_yz(self) -> Solid:
        """Return the solid with the y and z axes exchanged."""
        return Solid(lambda x, y, z: self.distance(x, z, y))

    def swap_xz(self) -> Solid:
        """Return the solid with the x and z axes exchanged."""
        return Solid(lambda x, y, z: self.distance(z, y, x))

    def mirror_x(self) -> Solid:
        """Return the half with x ≥ 0 and its mirror image."""
        return Solid(lambda x, y, z: self.distance(abs(x), y, z))

    def mirror_z(self) -> Solid:
        """Return the half with z ≥ 0 and its mirror image."""
        return Solid(lambda x, y, z: self.distance(x, y, abs(z)))

    def repeat_radially(self, count: int) -> Solid:
        """Return `count` copies spaced evenly around the y axis, starting at +x."""

        def compute_distance(x: Array, y: Array, z: Array) -> Array:
            angle = (np.arctan2(z, x) + np.pi / count) % (2 * np.pi / count) - np.pi / count
            return self.distance(np.hypot(x, z) * np.cos(angle), y, np.hypot(x, z) * np.sin(angle))

        return Solid(compute_distance)


@dataclass(frozen=True)
class TexturedSolid:
    """A solid with its `albedo` (a gray level or a function of position) and specular `gloss`."""

    solid: Solid
    albedo: float | ScalarField
    gloss: float = 0.3


def make_sphere(radius: float) -> Solid:
    """Return a sphere centered at the origin."""
    return Solid(lambda x, y, z: np.sqrt(x * x + y * y + z * z) - radius)


def make_ellipsoid(a: float, b: float, c: float) -> Solid:
    """Return an ellipsoid with the semi-axes `a`, `b` and `c` along x, y and z."""
    return Solid(lambda x, y, z: make_sphere(1).distance(x / a, y / b, z / c) * min(a, b, c))


def make_box(a: float, b: float, c: float, rounding: float = 0.03) -> Solid:
    """Return a rounded cuboid with the half-extents `a`, `b` and `c` along x, y and z."""
    return Solid(lambda x, y, z: _intersect_rounded(rounding, abs(x) - a, abs(z) - c, abs(y) - b))


def make_cylinder(radius: float, half_height: float, rounding: float = 0.025) -> Solid:
    """Return a cylinder about the y axis, with rounded edges."""
    return Solid(
        lambda x, y, z: _intersect_rounded(rounding, np.hypot(x, z) - radius, abs(y) - half_height)
    )


def make_torus(radius: float, tube_radius: float) -> Solid:
    """Return a torus about the y axis."""
    return Solid(lambda x, y, z: np.sqrt((np.hypot(x, z) - radius) ** 2 + y * y) - tube_radius)


def make_capsule(
    start: Point3D, end: Point3D, radius: float, end_radius: float | None = None
) -> Solid:
    """Return a capsule from `start` to `end`, tapering to `end_radius` if given."""
    a, b, c = (target - origin for origin, target in zip(start, end, strict=True))
    taper = 0 if end_radius is None else end_radius - radius

    def compute_distance(x: Array, y: Array, z: Array) -> Array:
        t = ((a * x + c * z + b * y) / (a * a + b * b + c * c)).clip(0, 1)
        return np.asarray(make_sphere(radius).distance(x - a * t, y - b * t, z - c * t) - taper * t)

    return Solid(compute_distance).move_by(*start)


def revolve_polygon(polygon: Polygon2D, smooth: bool = False) -> Solid:
    """Revolve `polygon` about the y axis. Its (radius, y) points start and end on the axis."""
    polygon_distance = _build_polygon_sdf(
        [*polygon, *((-r, y) for r, y in reversed(polygon))], smooth
    )
    return Solid(lambda x, y, z: polygon_distance(np.hypot(x, z), y))


def extrude_polygon(polygon: Polygon2D, half_depth: float, rounding: float = 0.03) -> Solid:
    """Extrude `polygon`, given as (x, y) points, by `half_depth` in both z directions."""
    polygon_distance = _build_polygon_sdf(polygon, smooth=False)
    return Solid(
        lambda x, y, z: _intersect_rounded(rounding, polygon_distance(x, y), abs(z) - half_depth)
    )


def _intersect_rounded(rounding: float, *distances: Array) -> Array:
    """Intersect `distances` whose faces are perpendicular, with edges of radius `rounding`."""
    outside, inside = np.zeros((), np.float32), np.full((), -np.inf, np.float32)
    for distance in distances:
        outside = outside + (distance + rounding).clip(0) ** 2
        inside = np.maximum(inside, distance + rounding)
    return np.asarray(np.sqrt(outside) + inside.clip(None, 0) - rounding)


def _build_polygon_sdf(polygon: Polygon2D, smooth: bool) -> Callable[[Array, Array], Array]:
    """Return the 2D signed distance to `polygon`, interpolated from a distance transform.

    If `smooth` is true, the polygon is first subdivided by Chaikin's corner cutting.
    """
    points = np.array(polygon, float)
    for _ in range(5 * smooth):
        step = np.roll(points, -1, axis=0) - points
        points = np.stack([points + step / 4, points + 3 * step / 4], axis=1).reshape(-1, 2)
    resolution, extent = 400, 1.25
    inside = np.zeros((round(2 * extent * resolution),) * 2, np.uint8)
    cv2.fillPoly(inside, [((points + extent) * resolution).round().astype(np.int32)], 1)
    outer, inner = (cv2.distanceTransform(m, cv2.DIST_L2, 0) for m in (1 - inside, inside))
    table = cv2.GaussianBlur((outer - inner) / resolution, (0, 0), 5)

    def look_up_distance(u: Array, v: Array) -> Array:
        coordinates = np.broadcast_arrays((v + extent) * resolution, (u + extent) * resolution)
        return np.asarray(map_coordinates(table, coordinates, order=1, mode="nearest"))

    return look_up_distance
