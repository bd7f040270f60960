"""Size limits and orientation of decoded pixels: (H, W) or (H, W, C), gray or RGB, then alpha."""

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError

MAX_PIXELS = 100_000_000
TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""


def check_image_size(width: int, height: int) -> None:
    """Raise `InputError` if `width` × `height` exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}×{height} is {TOO_LARGE_MESSAGE}")


def fit_size(width: int, height: int, max_side: int) -> tuple[int, int]:
    """Return (width, height) with the same aspect ratio and a longer side of at most `max_side`."""
    scale = min(1, max_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def apply_exif_orientation(pixels: Array, orientation: int | None) -> Array:
    """Return a view of `pixels`, flipped and transposed for the EXIF `orientation` (1 to 8)."""
    row_step, column_step = (
        -1 if orientation in codes else 1 for codes in ((3, 4, 6, 7), (2, 3, 7, 8))
    )
    pixels = pixels[::row_step, ::column_step]
    return pixels.swapaxes(0, 1) if orientation in TRANSPOSED_ORIENTATIONS else pixels


def mask_with_nan(color: Array, is_missing: Array) -> Array:
    """Return `color` (H, W, C) with NaN where `is_missing` (H, W). Contrast limits ignore NaN."""
    return np.where(is_missing[..., None], np.float32("nan"), color) if is_missing.any() else color
