"""Visualization of learned profiles (kernels) and of training views."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.display.colormaps import GRAY, make_diverging_colormap, pack_rgb
from hnet_viewer.display.mosaic import render_gallery
from hnet_viewer.display.tiles import RenderedImage, Viewport

type Angles = tuple[float, ...]

WEIGHT_COLORMAP = make_diverging_colormap(1)
"""Colormap for weights divided by their profile's maximum: orange positive, blue negative."""
GRID_PATCH_COUNT = 4
_INACTIVE_BRIGHTNESS = 0.35
_CHECKERBOARD = np.array([[0.42, 0.54], [0.54, 0.42]], np.float32)


def render_glyph_gallery(profiles: Array, angles: Angles, viewport: Viewport) -> RenderedImage:
    """Render each of `profiles`, shape (count, orientations, h, w), as orientation glyphs."""

    def draw_tile(index: int, tile: Array) -> None:
        tile[:] = render_orientation_glyphs(profiles[index], angles, tile.shape)

    return render_gallery(
        len(profiles), profiles.shape[3] / profiles.shape[2], viewport, draw_tile, WEIGHT_COLORMAP
    )


def render_profile_details(profiles: Array, angles: Angles, viewport: Viewport) -> RenderedImage:
    """Render each profile's glyphs, followed by its weight planes."""
    column_count = 1 + profiles.shape[1]

    def draw_tile(index: int, tile: Array) -> None:
        pitch = min(tile.shape[1] // column_count, len(tile))
        side, profile = max(pitch - round(2 * viewport.line_width), 1), profiles[index]
        planes = WEIGHT_COLORMAP.to_pixels(profile / (abs(profile).max() or 1))
        glyphs = render_orientation_glyphs(profile, angles, (side, side))
        for column, pixels in enumerate([glyphs, *planes]):
            blit_scaled(tile[:side, column * pitch :][:, :side], pixels)

    return render_gallery(len(profiles), column_count, viewport, draw_tile, WEIGHT_COLORMAP)


def draw_patch(target: Array, patch: Array, is_active: bool = True) -> None:
    """Draw the gray `patch` centered and fitted in `target`, and dimmed unless `is_active`."""
    scale = min(np.divide(target.shape, patch.shape))
    height, width = (round(scale * side) for side in patch.shape)
    if height and width:
        interpolation = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        scaled = cv2.resize(patch, (width, height), interpolation=interpolation).clip(0, 1)
        top, left = (len(target) - height) // 2, (target.shape[1] - width) // 2
        brightness = 1 if is_active else _INACTIVE_BRIGHTNESS
        target[top : top + height, left : left + width] = GRAY.to_pixels(brightness * scaled)


def draw_patch_grid(
    tile: Array,
    patches: Array,
    render_glyphs: Callable[[tuple[int, int]], Array] | None,
    active_count: int = GRID_PATCH_COUNT,
) -> None:
    """Draw `patches` in a 2×2 grid on `tile`, of which the first `active_count` are not dimmed.

    If `render_glyphs(shape)` is given, its pixels fill the last cell.
    """
    side = max((min(tile.shape) - 1) // 2, 1)
    ends = slice(side), slice(-side, None)
    cells = [tile[rows, columns] for rows in ends for columns in ends]
    if render_glyphs:
        cells.pop()[:] = render_glyphs((side, side))
    for index, (cell, patch) in enumerate(zip(cells, patches, strict=False)):
        draw_patch(cell, patch, index < active_count)


def render_pair_gallery(
    count: int, viewport: Viewport, render_pair: Callable[[int, tuple[int, int]], Sequence[Array]]
) -> RenderedImage:
    """Render `count` tiles of two square images, the pixels from `render_pair(index, shape)`."""

    def draw_tile(index: int, tile: Array) -> None:
        side = max(min(len(tile), tile.shape[1] // 2 - round(viewport.line_width)), 1)
        left, right = render_pair(index, (side, side))
        blit_scaled(tile[:side, :side], left)
        blit_scaled(tile[:side, -side:], right)

    return render_gallery(count, 2.05, viewport, draw_tile, WEIGHT_COLORMAP)


def render_unit_template(weights: Array, angles: Angles, shape: tuple[int, ...]) -> Array:
    """Return a color-mapped image of a unit's positive `weights` as orientation glyphs.

    `weights` has shape (orientations, h, w), and `shape` is the output (height, width).
    Weights are clipped at the 98th percentile, so that outliers do not hide the others.
    """
    return render_orientation_glyphs(
        weights.clip(0, max(np.percentile(weights, 98), 1e-12)), angles, shape
    )


def render_view_gallery(views: Sequence[Array], viewport: Viewport) -> RenderedImage:
    """Render each of the uint8 gray-and-alpha `views` on a checkerboard."""

    def draw_tile(index: int, tile: Array) -> None:
        tile[:] = render_on_checkerboard(views[index], len(tile))

    return render_gallery(len(views), 1, viewport, draw_tile)


def render_thumbnail(image: Array, side: int) -> Array:
    """Return the center crop of a gray or RGB `image` as (`side`, `side`) packed pixels."""
    crop_size = min(image.shape[:2])
    top, left = ((length - crop_size) // 2 for length in image.shape[:2])
    scaled = resize_image(image[top : top + crop_size, left : left + crop_size], side, side)
    return pack_rgb(scaled) if scaled.ndim == 3 else GRAY.to_pixels(scaled)


def render_orientation_glyphs(
    weights: Array, angles: Angles, shape: tuple[int, ...], max_weight: float = 0
) -> Array:
    """Render `weights`, shape (orientations, h, w), as oriented line segments (HOG-style glyphs).

    `angles` are in degrees, and `shape` is the output size in pixels. `max_weight` gets full
    brightness; 0 selects the largest absolute weight.
    """
    _, height, width = weights.shape
    glyphs = _build_glyphs(angles, max(-(-shape[1] // width), 5))
    normalized = (weights / (max_weight or float(abs(weights).max()) or 1)).astype(np.float32)
    cells = normalized[:, :, None, :, None] * glyphs[:, None, :, None, :]
    positive, negative = cells.max(0).clip(0), -cells.min(0).clip(max=0)
    intensities = np.where(positive >= negative, positive**1.25, -(negative**1.25)).reshape(
        height * glyphs.shape[1], -1
    )
    return WEIGHT_COLORMAP.to_pixels(resize_image(intensities, shape[1], shape[0]))


@lru_cache(maxsize=16)
def _build_glyphs(angles: Angles, side: int) -> Array:
    """Return an antialiased line mask of shape (`side`, `side`) for each of `angles`."""
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    radians = np.radians(angles)[:, None, None]
    distance = np.abs(x * np.sin(radians) + y * np.cos(radians))
    thickness = min(0.09, 0.36 / len(angles)) * side
    signed_distance = np.minimum(thickness - distance, 0.45 * side - np.hypot(x, y))
    return np.asarray(np.clip(signed_distance + 0.5, 0, 1), np.float32)


def render_on_checkerboard(view: Array, side: int) -> Array:
    """Composite a uint8 gray-and-alpha `view` over a checkerboard, as (`side`, `side`) pixels."""
    gray, alpha = np.moveaxis(view[..., :2] / np.float32(255), -1, 0)
    rows, columns = np.indices(gray.shape) * 8 // max(gray.shape) % 2
    composite = gray * alpha + _CHECKERBOARD[rows, columns] * (1 - alpha)
    margins = [((padding := max(gray.shape) - n) // 2, padding - padding // 2) for n in gray.shape]
    return GRAY.to_pixels(resize_image(np.pad(composite, margins), side, side))


def blit_scaled(target: Array, pixels: Array) -> None:
    """Resize packed `pixels` into `target` with nearest-neighbor interpolation."""
    if target.size:
        size = target.shape[::-1]
        scaled = cv2.resize(pixels.view(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT)
        target[:] = scaled.view(np.uint32)
