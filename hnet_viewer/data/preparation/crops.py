"""Crops of photographed objects with their context, at the network's training scale.

A crop is uint8 (h, w, 2), centered on the object. Channel 0 is the gray level, including
the context, and channel 1 is the object's alpha mask. The *template size* of a class is the
(width, height) to whose area its bounding boxes are scaled.
"""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.preparation.views import PATCH_SIZE

type Size = tuple[float, float]

CONTEXT_MARGIN = 16
"""Pixels of context on each side of the template."""
MIN_TEMPLATE_SIDE, MAX_TEMPLATE_SIDE = 20, 104
"""Limits, in pixels, on the sides of a template size."""
MIN_TRAINING_SIDE = 32
"""Side in pixels of the smallest square with enough detail to recognize an object."""
_CORNER_RADIUS_RATIO = 0.3  # Relative to the shorter side of the box.
_FEATHER_PIXELS = 4


def compute_equivalent_side(size: Size | Array) -> float:
    """Return the side of the square with the same area as `size` (width, height)."""
    return math.sqrt(size[0] * size[1])


def compute_template_size(sizes: Sequence[Size], side: float = PATCH_SIZE) -> Size:
    """Return the (width, height) with area `side`² and the median aspect ratio of `sizes`.

    Both sides are limited to `MIN_TEMPLATE_SIDE`..`MAX_TEMPLATE_SIDE`.
    """
    sqrt_aspect = float(
        np.exp(np.median([math.log(width / height) for width, height in sizes]) / 2)
    )
    sides = side * np.array([sqrt_aspect, 1 / sqrt_aspect])
    width, height = (
        (sides * min(MAX_TEMPLATE_SIDE / sides.max(), 1)).round().clip(MIN_TEMPLATE_SIDE).tolist()
    )
    return width, height


def choose_training_side(sizes: Sequence[Size]) -> float:
    """Return the equivalent side at which to train on boxes of `sizes` (at the working size).

    It is the lower quartile, clipped to `MIN_TRAINING_SIDE`..`PATCH_SIZE`.
    """
    return float(
        np.clip(
            np.quantile(list(map(compute_equivalent_side, sizes)), 0.25),
            MIN_TRAINING_SIDE,
            PATCH_SIZE,
        )
    )


def crop_with_context(gray: Array, mask: Array | None, box: Box, scale: float) -> Array:
    """Return `box` of `gray` with a symmetric context margin, scaled by `scale`, as a crop.

    Context outside the image is filled by reflection. If `mask` is None, the alpha channel is
    a feathered, rounded rectangle that fills the box.
    """
    corners, image_size = np.reshape(box, (2, 2)), np.array(gray.shape[::-1])
    margins = np.maximum(corners[0], image_size - corners[1]).clip(0, 1.5 * CONTEXT_MARGIN / scale)
    (x0, y0), (x1, y1) = np.rint(corners + np.outer([-1, 1], margins)).astype(int)
    width, height = (max(round(side * scale / 2), 1) * 2 for side in (x1 - x0, y1 - y0))

    def extract_region(channel: Array) -> Array:
        inside = channel[max(y0, 0) : y1, max(x0, 0) : x1]
        padding = np.clip([(-y0, y1 - image_size[1]), (-x0, x1 - image_size[0])], 0, None)
        return resize_image(np.pad(inside, padding, "symmetric"), width, height)

    size = (corners[1] - corners[0]) * scale
    alpha = _create_feathered_mask(width, height, size) if mask is None else extract_region(mask)
    return cv2.convertScaleAbs(np.dstack([extract_region(gray), alpha]), alpha=255)


def compute_crop_shape(template_size: Size | None) -> tuple[int, int]:
    """Return the (height, width) of a class's crops. None stands for the square window."""
    width, height = (
        2 * (math.ceil(side / 2) + CONTEXT_MARGIN)
        for side in template_size or (PATCH_SIZE, PATCH_SIZE)
    )
    return height, width


def fit_crop_to_template(pixels: Array, template_size: Size | None, scale: float = 1) -> Array:
    """Scale the crop `pixels` by `scale`, then crop or pad it to `compute_crop_shape`.

    The gray channel is padded by reflection, and the alpha channel with zeros.
    """
    if abs(scale - 1) > 0.02:
        pixels = resize_image(
            pixels, *(max(round(n * scale / 2), 1) * 2 for n in pixels.shape[1::-1])
        )
    height, width = compute_crop_shape(template_size)
    gray = crop_or_pad_center(pixels[..., 0], width, height, cv2.BORDER_REFLECT)
    return np.dstack([gray, crop_or_pad_center(pixels[..., 1], width, height, cv2.BORDER_CONSTANT)])


def crop_or_pad_center(channel: Array, width: int, height: int, border_type: int) -> Array:
    """Return the central `width` × `height` region, padded with the OpenCV `border_type`."""
    pad_y, pad_x = max(height - len(channel), 0), max(width - channel.shape[1], 0)
    margins = pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2
    channel = cv2.copyMakeBorder(channel, *margins, border_type)
    top, left = (len(channel) - height) // 2, (channel.shape[1] - width) // 2
    return channel[top : top + height, left : left + width]


def blur_boxes(image: Array, boxes: Iterable[Box]) -> Array:
    """Return a copy of `image` with `boxes` blurred, for use as a negative (clutter) image."""
    result = image.copy()
    for box in boxes:
        x0, y0, x1, y1 = (max(round(edge), 0) for edge in box)
        if (region := result[y0:y1, x0:x1]).size:
            height, width = region.shape
            blend_mask = _create_feathered_mask(width, height, np.array([width, height]) - 2.0)
            region += blend_mask * (
                resize_image(resize_image(region, 2, 2), width, height) - region
            )
    return result


def _create_feathered_mask(width: int, height: int, rectangle_size: Array) -> Array:
    """Return a (height, width) mask of a centered, rounded rectangle.

    `rectangle_size` is its (width, height). Its edge is feathered, so that compositing adds no
    artificial contour.
    """
    y, x = (np.abs(np.arange(n, dtype=np.float32) - (n - 1) / 2) for n in (height, width))
    radius = _CORNER_RADIUS_RATIO * min(rectangle_size)
    dx, dy = x - (rectangle_size[0] / 2 - radius), y[:, None] - (rectangle_size[1] / 2 - radius)
    signed_distance = np.hypot(dx.clip(0), dy.clip(0)) - radius
    return np.asarray((0.5 - signed_distance / _FEATHER_PIXELS).clip(0, 1), np.float32)
