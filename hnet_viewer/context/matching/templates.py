"""Foreground segmentation of a pattern's image, and its normalization to a template.

Template coordinates p have their origin at the center of the foreground's minimum enclosing
circle, whose radius is 32 units.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import override

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import WORKING_SIZE, RawPixels, compute_luminance, resize_image
from hnet_viewer.data.preparation.segmentation import compute_bounding_box, segment_foreground
from hnet_viewer.errors import InputError

TEMPLATE_RADIUS = 32
TEMPLATE_SIZE = 80
TEMPLATE_CENTER = TEMPLATE_SIZE / 2 * (1 + 1j)
TEMPLATE_POINTS = (
    np.add.outer(1j * np.arange(TEMPLATE_SIZE), np.arange(TEMPLATE_SIZE))
    + (0.5 + 0.5j)
    - TEMPLATE_CENTER
)
"""Template coordinates p of each pixel, as a complex (TEMPLATE_SIZE, TEMPLATE_SIZE) array."""
MIN_DIAMETER = 16
"""Minimum diameter of the foreground, in pixels of the source image."""
_MASK_THRESHOLD = 0.35  # Fraction of the maximum alpha. Below 0.5 to keep thin strokes.


@dataclass(frozen=True, eq=False)
class PatternTemplate:
    """A pattern's foreground at normalized size. Its planes are sampled at `TEMPLATE_POINTS`."""

    premultiplied: Array
    """Gray value × alpha."""
    alpha: Array
    crop_border: Array
    """Positive where the foreground is truncated by the image border, which is not an edge."""
    image_shape: tuple[int, int]
    """Height and width of the source image."""
    center: complex
    """Offset of the template origin from the center of the source image, in its pixels."""
    pixels_per_unit: float
    """Source image pixels per unit of p."""

    @override
    def __repr__(self) -> str:
        height, width = self.image_shape
        return f"<PatternTemplate of a {width}×{height} image>"

    @staticmethod
    def from_pixels(pixels: RawPixels) -> PatternTemplate:
        """Segment the foreground of `pixels` and resample it to the template size.

        Raises `InputError` if it is fully transparent or smaller than `MIN_DIAMETER`.
        """
        height, width = pixels.values.shape[:2]
        planes = _extract_foreground(pixels)
        rows, columns = np.nonzero(_threshold_alpha(planes[..., 1]))
        points = (np.stack([columns, rows], -1) + 0.5) * (width, height) / planes.shape[1::-1]
        (x, y), radius = cv2.minEnclosingCircle(cv2.convexHull(points.astype(np.float32)))
        if (diameter := round(2 * radius + 1)) < MIN_DIAMETER:
            raise InputError(
                f"the foreground must be at least {MIN_DIAMETER} pixels across, got {diameter}"
            )
        pixels_per_unit = (radius + 0.5) / TEMPLATE_RADIUS
        normalized = sample_antialiased(
            planes,
            (height, width),
            complex(x, y) + pixels_per_unit * TEMPLATE_POINTS,
            pixels_per_unit,
        )
        premultiplied, alpha, crop_border = cv2.split(normalized)
        return PatternTemplate(
            premultiplied,
            alpha,
            crop_border,
            (height, width),
            complex(x - width / 2, y - height / 2),
            pixels_per_unit,
        )

    @cached_property
    def foreground_mask(self) -> Array:
        """Binary foreground mask, as uint8."""
        return _threshold_alpha(self.alpha)

    def contains_points(self, p: Array) -> Array:
        """Return whether each complex template point in `p` is on the foreground."""
        x, y = (
            np.clip(coordinate + TEMPLATE_SIZE / 2, 0, TEMPLATE_SIZE - 1).astype(int)
            for coordinate in (p.real, p.imag)
        )
        return np.asarray(self.foreground_mask[y, x] > 0)

    @cached_property
    def outline_contours(self) -> tuple[Array, ...]:
        """Closed contour of each connected component and hole, as complex template points."""
        upsampled_mask = _threshold_alpha(
            resize_image(self.alpha, 4 * TEMPLATE_SIZE, 4 * TEMPLATE_SIZE)
        )
        contours, _ = cv2.findContours(upsampled_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        polygons = (cv2.approxPolyDP(contour, 1.5, True)[:, 0] + 0.5 for contour in contours)
        return tuple(polygon @ (0.25, 0.25j) - TEMPLATE_CENTER for polygon in polygons)

    @cached_property
    def total_curvature(self) -> float:
        """Total absolute curvature of the outer contours in units of 2π; 1 for a convex shape."""
        contours, _ = cv2.findContours(
            self.foreground_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )
        total_angle = 0.0
        for contour in contours:
            corners = cv2.approxPolyDP(contour, 2.5, True)[:, 0] @ (1, 1j)
            sides = corners - np.roll(corners, 1)
            total_angle += abs(np.angle(sides * np.roll(sides, 1).conj())).sum()
        return max(total_angle / (2 * math.pi), 1)

    @cached_property
    def symmetry_order(self) -> int:
        """Order of rotational symmetry; 360 for a disc."""
        blurred = cv2.GaussianBlur(
            np.dstack([self.premultiplied / self.premultiplied.max(initial=1e-6), self.alpha]),
            (0, 0),
            1.5,
        )

        def is_symmetric_at(degrees: float) -> bool:
            rotated = sample_bilinear(
                blurred, TEMPLATE_CENTER + TEMPLATE_POINTS * np.exp(1j * math.radians(degrees))
            )
            return bool(abs(rotated - blurred).max() < 0.25 * blurred.max())

        if is_symmetric_at(37) and is_symmetric_at(100):
            return 360
        return next((n for n in (8, 6, 5, 4, 3, 2) if is_symmetric_at(360 / n)), 1)


def sample_bilinear(planes: Array, points: Array, border: int = cv2.BORDER_CONSTANT) -> Array:
    """Interpolate `planes` at a 2-D array of complex `points`; pixel centers are at +0.5."""
    x, y = ((coordinate - 0.5).astype(np.float32) for coordinate in (points.real, points.imag))
    return cv2.remap(planes, x, y, cv2.INTER_LINEAR, borderMode=border)


def sample_antialiased(
    planes: Array,
    shape: tuple[int, ...],
    points: Array,
    spacing: float,
    border: int = cv2.BORDER_CONSTANT,
) -> Array:
    """Interpolate `planes` at complex `points`, downsampling first to prevent aliasing.

    `points` are `spacing` pixels apart, in the coordinates of an image of `shape`.
    """
    height, width = shape
    if spacing > 1.25:
        planes = resize_image(planes, *(max(round(side / spacing), 1) for side in (width, height)))
    x, y = points.real * planes.shape[1] / width, points.imag * planes.shape[0] / height
    return sample_bilinear(planes, x + 1j * y, border)


def _threshold_alpha(alpha: Array) -> Array:
    """Return a uint8 mask that is 1 where `alpha` exceeds `_MASK_THRESHOLD` of its maximum."""
    return np.asarray(alpha > _MASK_THRESHOLD * alpha.max(), np.uint8)


def _extract_foreground(pixels: RawPixels) -> Array:
    """Return (H, W, 3) planes at the working size: gray × alpha, alpha and the crop border."""
    color, alpha = pixels.limit_size(WORKING_SIZE).normalize_channels()
    if alpha is not None and not alpha.any():
        raise InputError("is fully transparent")
    if alpha is not None and alpha.min() < 0.5 * alpha.max():
        gray, alpha = compute_luminance(color), alpha / alpha.max()
        return np.dstack([gray * alpha, alpha, _find_padded_border(gray, alpha)])
    gray, alpha = compute_luminance(color), segment_foreground(color)
    if alpha is None or _is_photograph_crop(gray, alpha):
        alpha = np.ones_like(gray)
    elif (drawing_alpha := _estimate_drawing_alpha(gray, alpha)) is not None:
        gray, alpha = np.ones_like(gray), drawing_alpha
    crop_border = alpha.copy()
    crop_border[1:-1, 1:-1] = 0
    return np.dstack([gray * alpha, alpha, crop_border])


def _find_padded_border(gray: Array, alpha: Array) -> Array:
    """Return the border mask of an opaque rectangle that was padded to a square; else zeros.

    The views of a class that was taught from a bounding box have this form.
    """
    x0, y0, x1, y1 = compute_bounding_box(alpha > 0)
    border, box = np.zeros_like(alpha), np.s_[y0:y1, x0:x1]
    spans_image = y1 - y0 == len(alpha) or x1 - x0 == alpha.shape[1]
    if spans_image and alpha[box].min() > 0.99 and np.ptp(gray[box]) > 0.1:
        border[box] = 1
        border[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1] = 0
    return border


def _is_photograph_crop(gray: Array, mask: Array) -> bool:
    """Return whether the background of `mask` is only a smooth part of a photograph, like sky."""
    border_fraction = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    return bool(
        mask.all()
        or (border_fraction > 0.05 and np.ptp(np.percentile(gray[mask == 0], (10, 90))) > 0.02)
    )


def _estimate_drawing_alpha(gray: Array, mask: Array) -> Array | None:
    """Return the alpha of a single-tone drawing, whose loops become holes; else None."""
    difference = gray - np.median(gray[mask == 0])
    stroke_contrast = max(np.percentile(difference[mask > 0], (1, 99)), key=abs)
    if abs(stroke_contrast) < 0.1:
        return None
    alpha, structuring_element = difference / float(stroke_contrast), np.ones((3, 3), np.uint8)
    is_midtone = (
        (abs(alpha) > 0.15) & (alpha < 0.85) & (cv2.erode(abs(alpha), structuring_element) > 0.15)
    )
    if is_midtone.sum() > 0.02 * (alpha > 0.15).sum():
        return None
    return np.asarray(((alpha - 0.1) / 0.8).clip(0, 1) * cv2.dilate(mask, structuring_element))
