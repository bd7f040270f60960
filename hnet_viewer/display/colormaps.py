"""Colormaps. Pixels are packed uint32 0xAARRGGBB, which Qt draws without conversion."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

from hnet_viewer.arrays import Array

type Palette = Literal["gray", "binary", "magma", "viridis", "cividis", "diverging"]
type RgbColor = tuple[int, int, int]

_OPENCV_COLORMAPS = frozendict(
    {
        "magma": cv2.COLORMAP_MAGMA,
        "viridis": cv2.COLORMAP_VIRIDIS,
        "cividis": cv2.COLORMAP_CIVIDIS,
    }
)
_DIVERGING_COLORS = ((150, 215, 255), (30, 110, 200), (16, 16, 20), (205, 95, 10), (255, 220, 130))


@dataclass(frozen=True)
class Colormap:
    """A palette mapped to the fixed value range from `low` to `high`."""

    palette: Palette
    low: float = 0.0
    high: float = 1.0
    gamma: float = 1.0
    """Exponent on the normalized value. Below 1, low values use more of the palette."""

    @property
    def lookup_table(self) -> Array:
        """The 256 packed pixels from `low` to `high`."""
        return _build_gamma_table(self.palette, self.gamma)

    def to_pixels(self, values: Array) -> Array:
        """Map `values` to packed pixels of the same shape, clipping to `low` and `high`."""
        indices = (values - self.low) * (255 / (self.high - self.low)) + 0.5
        return self.lookup_table.take(indices.clip(0, 255).astype(np.uint8))


GRAY = Colormap("gray")
# A downsampled binary plane is averaged in linear light, so that thin edges stay visible.
BINARY = Colormap("binary", gamma=0.5)


def make_diverging_colormap(limit: float) -> Colormap:
    """Return a blue-to-orange colormap over ±`limit`, rounded to two significant digits."""
    limit = float(f"{limit:.2g}") or 1.0
    return Colormap("diverging", -limit, limit)


def pack_rgb(rgb: Array) -> Array:
    """Convert `rgb`, shape (..., 3) with values from 0 to 255, to opaque packed pixels."""
    red, green, blue = np.moveaxis(np.rint(rgb).astype(np.uint32), -1, 0)
    return np.asarray(0xFF000000 | red << 16 | green << 8 | blue, np.uint32)


def view_as_bgra(pixels: Array) -> Array:
    """Return a uint8 view of packed `pixels`, with a last axis of blue, green, red and alpha."""
    return pixels.view(np.uint8).reshape(*pixels.shape, 4)


def interpolate_colors(colors: tuple[RgbColor, ...], positions: Array) -> Array:
    """Interpolate the evenly spaced `colors` linearly at `positions` (0 to 1), as RGB."""
    stops = np.linspace(0, 1, len(colors))
    return np.stack([np.interp(positions, stops, channel) for channel in np.transpose(colors)], -1)


@cache
def _build_gamma_table(palette: Palette, gamma: float) -> Array:
    """Return the cached table of 256 packed colors of `palette`, sampled with `gamma`."""
    return _build_palette_table(palette).take(
        np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(int)
    )


def _build_palette_table(palette: Palette) -> Array:
    """Return the 256 packed colors of `palette`, from the lowest value to the highest."""
    ramp = np.linspace(0, 1, 256)
    if palette in _OPENCV_COLORMAPS:
        bgr = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], _OPENCV_COLORMAPS[palette])
        return pack_rgb(bgr[0, :, ::-1])
    if palette == "diverging":
        return pack_rgb(interpolate_colors(_DIVERGING_COLORS, ramp))
    return pack_rgb(interpolate_colors(((0, 0, 0), (255, 255, 255)), ramp))
