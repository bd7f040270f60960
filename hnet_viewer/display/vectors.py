"""Color coding of vector fields: hue for direction, saturation for length."""

import math
from functools import cache

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.display.colormaps import interpolate_colors, pack_rgb
from hnet_viewer.display.tiles import ColorWheel

GRADIENT_WHEEL = ColorWheel(low=1e-12, high=1.0, min_saturation=0.4)
TRANSLATION_WHEEL = ColorWheel(low=0.1, high=100.0, min_saturation=0.0, is_displacement=True)
EMPTY_COLOR = 0xFF000000

_HUE_COUNT, _SATURATION_COUNT = 256, 128
_NEUTRAL_COLOR = np.array((58, 60, 70))
# Right, down, left, up. Warm-cool and light-dark contrasts both remain visible with color
# blindness.
_DIRECTION_COLORS = ((226, 88, 30), (250, 226, 70), (80, 205, 225), (105, 70, 215), (226, 88, 30))


def colorize_vectors(vectors: Array, mask: Array, color_wheel: ColorWheel) -> Array:
    """Return a packed pixel for each of (n, 2) `vectors`, or `EMPTY_COLOR` where not `mask`."""
    pixels = np.empty(len(vectors), np.uint32)
    low = math.log2(color_wheel.low)
    gain = (_SATURATION_COUNT - 1) / (math.log2(color_wheel.high) - low)
    planes = np.require(vectors.T, np.float64, ["C", "W"])
    lookup_table = _build_lookup_table(color_wheel.min_saturation)
    _colorize_cells(planes, mask, low, gain, lookup_table.ravel(), pixels)
    return pixels


@cache
def render_color_wheel(color_wheel: ColorWheel, side: int) -> Array:
    """Render the (`side`, `side`) legend: length runs from `low` at the center to `high`."""
    y, x = (np.mgrid[:side, :side] + 0.5) * (2 / side) - 1
    radius = np.hypot(x, y)
    return _compute_colors(np.arctan2(y, x), radius.clip(0, 1), color_wheel.min_saturation)


def _compute_colors(angle: Array, saturation: Array, min_saturation: float) -> Array:
    """Return packed colors for `angle` in radians and `saturation` from 0 to 1.

    A `saturation` of 0 maps to `min_saturation`.
    """
    weight = (min_saturation + (1 - min_saturation) * saturation)[..., None]
    return pack_rgb(
        weight * interpolate_colors(_DIRECTION_COLORS, angle / math.tau % 1)
        + (1 - weight) * _NEUTRAL_COLOR
    )


@cache
def _build_lookup_table(min_saturation: float) -> Array:
    """Return colors indexed by saturation, then by diamond angle.

    The diamond angle is the position along |x| + |y| = 1, which needs no arctangent.
    """
    diamond_angle = (np.arange(_HUE_COUNT) + 0.5) * (4 / _HUE_COUNT)
    x = np.abs(diamond_angle - 2) - 1
    angle = np.arctan2(np.sign(2 - diamond_angle) * (1 - np.abs(x)), x)
    return _compute_colors(
        angle[None], np.linspace(0, 1, _SATURATION_COUNT)[:, None], min_saturation
    )


@jit_kernel()
def _colorize_cells(
    planes: Array, mask: Array, low: float, gain: float, lookup_table: Array, pixels: Array
) -> None:
    """Fill `pixels` with the colors of the (2, n) vectors `planes`, from the flat `lookup_table`.

    The saturation index is (log₂ length − `low`) · `gain`. The first loop is vectorized.
    """
    for index in range(len(pixels)):
        x, y = planes[0, index], planes[1, index]
        cosine = x / (abs(x) + abs(y))
        hue = (1 - cosine if y >= 0 else 3 + cosine) * (_HUE_COUNT / 4)
        saturation = (_estimate_log2(x * x + y * y) / 2 - low) * gain
        row = np.int32(min(max(saturation, 0.0), _SATURATION_COUNT - 1.0))
        column = np.int32(min(hue, _HUE_COUNT - 1.0) if hue >= 0 else 0.0)  # NaN for length 0.
        pixels[index] = row * _HUE_COUNT + column
    for index in range(len(pixels)):
        pixels[index] = lookup_table[pixels[index]] if mask[index] else EMPTY_COLOR


@jit_kernel(inline="always")
def _estimate_log2(value: float) -> float:
    """Return log₂ `value` within 0.043, a third of a saturation step, from its bit pattern."""
    return float(np.int32(np.float64(value).view(np.int64) >> 32)) / 2**20 - (1023 - 0.043)
