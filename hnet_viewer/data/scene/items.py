"""Scene items and their rasterization. Pixel `i` covers the interval [i, i + 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args, override

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import MID_GRAY, resize_image
from hnet_viewer.data.object_set import ObjectClass
from hnet_viewer.data.preparation.views import PATCH_SIZE, premultiply_alpha
from hnet_viewer.data.scene.manipulations import (
    DEFAULT_BLOCK_COUNT,
    Manipulation,
    validate_manipulation,
)
from hnet_viewer.errors import InputError

type ShapeKind = Literal["rectangle", "ellipse", "triangle", "line", "ell", "cross"]
type Tool = Literal["brush", "eraser", "suppress", "restore"]

MAX_SIDE = 4096
MAX_POINTS = 100_000
LINE_WIDTH = 3
_MAX_VALUE = 1e6
_POSE_RANGES = frozendict.fromkeys(("x", "y", "angle"), (-_MAX_VALUE, _MAX_VALUE))

# Inside tests for points (u, v) of the square [-1, 1]². The v axis points down.
_INSIDE_TESTS: frozendict[ShapeKind, Callable[[Array, Array], Array | bool]] = frozendict(
    {
        "rectangle": lambda u, v: True,
        "ellipse": lambda u, v: u * u + v * v <= 1,
        "triangle": lambda u, v: 2 * abs(u) <= v + 1,
        "line": lambda u, v: True,
        "ell": lambda u, v: (u < -0.2) | (v > 0.2),
        "cross": lambda u, v: (abs(u) < 1 / 3) | (abs(v) < 1 / 3),
    }
)
SHAPE_KINDS = tuple(_INSIDE_TESTS)


def _validate_ranges(item: object, **ranges: tuple[float, float]) -> None:
    """Raise `InputError` unless each named field of `item` is within its (low, high) range."""
    for name, (low, high) in ranges.items():
        if not low <= (value := getattr(item, name)) <= high:
            raise InputError(f"{name} must be from {low:g} to {high:g}, got {value}")


def _validate_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


@dataclass(frozen=True)
class ObjectInstance:
    """One view of an object class, placed in a scene.

    (`x`, `y`) is the center of its window and `size` the side, in pixels. `view` indexes
    `object_class.views`, and `angle` is the clockwise in-plane rotation in degrees.
    """

    object_class: ObjectClass
    view: int
    x: float
    y: float
    size: float = PATCH_SIZE
    angle: float = 0

    def __post_init__(self) -> None:
        _validate_ranges(self, view=(0, len(self.object_class.views) - 1), size=(1, MAX_SIDE))
        _validate_ranges(self, **_POSE_RANGES)

    @override
    def __repr__(self) -> str:
        return (
            f"<ObjectInstance {self.object_class.label!r:.60}: view {self.view} at "
            f"({self.x:g}, {self.y:g}), size {self.size:g}, angle {self.angle:g}>"
        )

    def draw_on(self, canvas: Array) -> None:
        """Composite the view onto `canvas` in place."""
        paste_view(
            canvas, self.object_class.views[self.view], self.x, self.y, self.size, self.angle
        )

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether (`x`, `y`) is inside the rotated window."""
        u, v = _rotate_to_local(np.array(x - self.x), np.array(y - self.y), self.angle)
        return bool(max(abs(float(u)), abs(float(v))) <= self.size / 2)


@dataclass(frozen=True)
class Shape:
    """A filled shape without anti-aliasing, centered at (`x`, `y`), with gray level `value`.

    It is `size` pixels wide, and rotated clockwise by `angle` degrees.
    """

    kind: ShapeKind
    x: float
    y: float
    size: float
    angle: float = 0
    aspect: float = 1
    value: float = 1

    def __post_init__(self) -> None:
        _validate_choice("kind", self.kind, SHAPE_KINDS)
        _validate_ranges(self, size=(0, _MAX_VALUE), aspect=(0, _MAX_VALUE), value=(0, 1))
        _validate_ranges(self, **_POSE_RANGES)

    @property
    def height(self) -> float:
        """The height in pixels: `size * aspect`, or `LINE_WIDTH` for a line."""
        return LINE_WIDTH if self.kind == "line" else self.size * self.aspect

    def draw_on(self, canvas: Array) -> None:
        """Fill the shape on `canvas` in place."""
        rows, columns = _compute_bounding_slices(
            canvas, self.x, self.y, self.size, self.height, self.angle
        )
        x = np.arange(columns.start, columns.stop, dtype=np.float32) + 0.5
        y = np.arange(rows.start, rows.stop, dtype=np.float32)[:, None] + 0.5
        canvas[rows, columns][self._compute_inside_mask(x, y)] = self.value

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether (`x`, `y`) is inside the shape."""
        return bool(self._compute_inside_mask(np.array(x), np.array(y)))

    def _compute_inside_mask(self, x: Array, y: Array) -> Array:
        """Return whether each point (`x`, `y`), in scene pixels, is inside the shape."""
        # The offset breaks ties for pixel centers on the contour, so that sizes are exact.
        u, v = _rotate_to_local(x - self.x + 1e-3, y - self.y + 1e-3, self.angle)
        u, v = u * (2 / max(self.size, 1)), v * (2 / max(self.height, 1))
        return np.asarray((abs(u) <= 1) & (abs(v) <= 1) & _INSIDE_TESTS[self.kind](u, v))


@dataclass(frozen=True, eq=False)
class Stroke:
    """A polyline through `points` (n, 2), given as (x, y), without anti-aliasing.

    The "brush" tool paints `value`, and "eraser" restores the background. "suppress" and
    "restore" set the confidence to 0 and 1.
    """

    points: Array
    width: float
    tool: Tool
    value: float = 1
    enclosed_label: str | None = None
    """The label of a recognized object that the path encloses. If set, the polygon is filled."""

    def __post_init__(self) -> None:
        shape = self.points.shape
        if shape[1:] != (2,) or not 0 < shape[0] <= MAX_POINTS:
            raise InputError(
                f"points must have shape (n, 2) with n from 1 to {MAX_POINTS:,}, got {shape}"
            )
        if not (magnitude := abs(self.points).max()) <= _MAX_VALUE:
            raise InputError(
                f"points must have a magnitude of at most {_MAX_VALUE:g}, got {magnitude:g}"
            )
        _validate_choice("tool", self.tool, get_args(Tool.__value__))
        _validate_ranges(self, width=(0, MAX_SIDE), value=(0, 1))

    @override
    def __repr__(self) -> str:
        points = format_count(len(self.points), "point")
        return f"<Stroke {self.tool!r}: {points}, width {self.width:g}>"

    def draw_on(self, canvas: Array, value: float) -> None:
        """Draw the stroke on `canvas` in place, with `value`."""
        path = np.floor(np.vstack([self.points[:1], self.points])).astype(np.int32)
        cv2.polylines(canvas, [path], False, float(value), max(1, round(self.width)))
        if self.enclosed_label is not None:
            cv2.fillPoly(canvas, [path], float(value))


@dataclass(frozen=True)
class Effects:
    """Global photometric changes, and a manipulation that `Scene` applies before them.

    `noise` (gray levels) and `blur` (pixels) are Gaussian standard deviations. `side_light` is
    the amplitude of a horizontal illumination gradient, and `seed` determines the noise and
    the scrambling. `manipulation` and `block_count` are as for `manipulate_image`.
    """

    noise: float = 0
    blur: float = 0
    brightness: float = 0
    contrast: float = 1
    side_light: float = 0
    seed: int = 0
    manipulation: Manipulation = "none"
    block_count: int = DEFAULT_BLOCK_COUNT

    def __post_init__(self) -> None:
        _validate_ranges(self, noise=(0, 1), blur=(0, 32), brightness=(-1, 1), contrast=(0, 10))
        _validate_ranges(self, side_light=(-1, 1))
        validate_manipulation(self.manipulation, self.block_count, self.seed)

    def apply_to(self, image: Array, scale: float = 1) -> Array:
        """Apply lighting, then blur, then noise. Returns `image` itself if all three are off.

        `scale` is the number of pixels of `image` per pixel of `blur`.
        """
        if self.contrast == 1 and not (
            self.noise or self.blur or self.brightness or self.side_light
        ):
            return image
        ramp = np.linspace(1, -1, image.shape[1], dtype=np.float32)
        result: Array = image * (
            np.float32(self.contrast) * (1 + np.float32(self.side_light) * ramp)
        )
        result += MID_GRAY * (1 - self.contrast) + self.brightness
        if sigma := self.blur * scale:
            kernel_size = 2 * math.ceil(3 * sigma) + 1
            result = cv2.GaussianBlur(result, (kernel_size, kernel_size), sigma)
        if self.noise:
            cv2.scaleAdd(
                _generate_standard_noise(image.shape, self.seed), self.noise, result, dst=result
            )
        result.clip(0, 1, out=result)
        return result


@lru_cache(maxsize=2)
def _generate_standard_noise(shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def paste_view(
    canvas: Array, view: Array, x: float, y: float, size: float = PATCH_SIZE, angle: float = 0
) -> None:
    """Alpha-composite `view` onto `canvas` in place, clipped at the border.

    It is centered at (`x`, `y`), scaled to `size` pixels and rotated clockwise by `angle`
    degrees.
    """
    rows, columns = _compute_bounding_slices(canvas, x, y, size + 2, size + 2, angle)
    region = canvas[rows, columns]
    if not region.size:
        return
    sprite = premultiply_alpha(view)
    if size < 0.8 * len(sprite):  # Downscale first, because the affine warp would alias.
        sprite = resize_image(sprite, math.ceil(size), math.ceil(size))
    center = (len(sprite) - 1) / 2
    warp = cv2.getRotationMatrix2D((center, center), -float(angle), float(size) / len(sprite))
    warp[:, 2] += (x - 0.5 - columns.start - center, y - 0.5 - rows.start - center)
    gray, alpha = (
        cv2.warpAffine(channel, warp, region.shape[::-1]) for channel in cv2.split(sprite)
    )
    np.clip(region * (1 - alpha) + gray, 0, 1, out=region)


def _rotate_to_local(dx: Array, dy: Array, angle: float) -> tuple[Array, Array]:
    """Convert the offset (`dx`, `dy`) to the axes of an item rotated by `angle` degrees."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return cos * dx + sin * dy, cos * dy - sin * dx


def _compute_bounding_slices(
    canvas: Array, x: float, y: float, width: float, height: float, angle: float
) -> tuple[slice, slice]:
    """Return the row and column slices of `canvas` that contain a rotated rectangle."""
    cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))

    def clip_interval(center: float, extent: float, limit: int) -> slice:
        ends = math.floor(center - extent / 2), math.ceil(center + extent / 2)
        return slice(*(min(max(end, 0), limit) for end in ends))

    return (
        clip_interval(y, width * sin + height * cos, canvas.shape[0]),
        clip_interval(x, width * cos + height * sin, canvas.shape[1]),
    )
