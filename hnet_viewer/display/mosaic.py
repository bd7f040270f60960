"""Rendering of stacks of planes as tiled mosaics, at the resolution of the screen."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.tiles import NO_ZOOM, RenderedImage, TileLayout, Viewport, Zoom


def render_mosaic(
    planes: Array,
    colormap: Colormap,
    viewport: Viewport,
    zoom: Zoom = NO_ZOOM,
    max_pool: bool = False,
) -> RenderedImage:
    """Render `planes`, shape (count, h, w) or (h, w), with one tile per plane.

    Upsampling is nearest-neighbor. Downsampling takes the mean or, with `max_pool`, the
    maximum, so that the single active cell of a detection stays visible in a thumbnail.
    """
    *_, height, width = planes.shape
    tiles = TileLayout.fit_to_viewport(planes.size // (height * width), width / height, viewport)
    pixels = np.zeros(tiles.shape, np.uint32)
    draw_planes(pixels, tiles, planes, colormap, zoom, max_pool)
    return RenderedImage(pixels, tiles, (height, width), zoom, colormap)


def draw_planes(
    pixels: Array,
    tiles: TileLayout,
    planes: Array,
    colormap: Colormap,
    zoom: Zoom,
    max_pool: bool,
    group_offset: int = 0,
    plane_indices: tuple[int, ...] | None = None,
) -> None:
    """Draw one of `planes` into `pixels` at tile `group_offset` of each tile group.

    The n-th group shows plane `plane_indices[n]`, or by default plane n.
    """
    stack = np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[-2:])
    stack.flags.writeable = False  # Always read-only: one Numba signature.
    rows = _compute_cell_ranges(zoom.y, zoom.span, stack.shape[1], tiles.height)
    columns = _compute_cell_ranges(zoom.x, zoom.span, stack.shape[2], tiles.width)
    low, gain = np.float32(colormap.low), np.float32(255 / (colormap.high - colormap.low))
    _rasterize_planes(
        stack,
        _compute_tile_origins(tiles, group_offset, plane_indices),
        rows,
        columns,
        max_pool,
        low,
        gain,
        colormap.lookup_table,
        pixels,
    )


def render_color_image(rgb: Array, viewport: Viewport, zoom: Zoom) -> RenderedImage:
    """Render `rgb`, uint8 (h, w, 3), with the layout that `render_mosaic` gives a gray plane."""
    height, width = rgb.shape[:2]
    tiles = TileLayout.fit_to_viewport(1, width / height, viewport)
    pixels = cv2.cvtColor(_sample_view(rgb, tiles, zoom), cv2.COLOR_RGB2BGRA)
    return RenderedImage(pixels.view(np.uint32)[..., 0], tiles, (height, width), zoom)


def render_full_resolution(
    original: Array, rgb: Array | None, shape: tuple[int, int], viewport: Viewport, zoom: Zoom
) -> RenderedImage:
    """Render an image of `shape` with the luma of its larger uint8 `original`.

    The chroma is taken from `rgb`, if given.
    """
    tiles = TileLayout.fit_to_viewport(1, shape[1] / shape[0], viewport)
    view = _sample_view(original, tiles, zoom)
    if rgb is None:
        pixels = cv2.cvtColor(view, cv2.COLOR_GRAY2BGRA)
    else:
        ycrcb = cv2.cvtColor(_sample_view(rgb, tiles, zoom), cv2.COLOR_RGB2YCrCb)
        ycrcb[..., 0] = view
        pixels = cv2.cvtColor(cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2BGR), cv2.COLOR_BGR2BGRA)
    return RenderedImage(pixels.view(np.uint32)[..., 0], tiles, shape, zoom)


def _sample_view(image: Array, tiles: TileLayout, zoom: Zoom) -> Array:
    """Resample the part of `image` that `zoom` shows to the size of a tile."""
    rows = _compute_cell_ranges(zoom.y, zoom.span, len(image), tiles.height)
    columns = _compute_cell_ranges(zoom.x, zoom.span, image.shape[1], tiles.width)
    visible = image[rows[0, 0] : rows[1, -1], columns[0, 0] : columns[1, -1]]
    if tiles.width < visible.shape[1]:
        return resize_image(visible, tiles.width, tiles.height)
    x, y = (np.float32(ranges[0] - ranges[0, 0]) for ranges in (columns, rows))
    return cv2.remap(visible, *np.meshgrid(x, y), cv2.INTER_NEAREST)


def render_gallery(
    count: int,
    aspect: float,
    viewport: Viewport,
    draw_tile: Callable[[int, Array], None],
    legend: Colormap | None = None,
    column_count: int = 0,
) -> RenderedImage:
    """Lay out `count` tiles, and call `draw_tile(index, tile_pixels)` for each visible one."""
    tiles = TileLayout.fit_to_viewport(count, aspect, viewport, column_count)
    pixels = np.zeros(tiles.shape, np.uint32)
    for index in tiles.visible_indices:
        draw_tile(index, tiles.get_tile_view(pixels, index))
    return RenderedImage(pixels, tiles, (tiles.height, tiles.width), legend=legend)


@lru_cache(maxsize=64)
def _compute_tile_origins(
    tiles: TileLayout, group_offset: int, plane_indices: tuple[int, ...] | None
) -> Array:
    """Return (plane index, left, top) of the tile at `group_offset` in each visible group."""
    indices = tiles.visible_indices[group_offset :: tiles.group_size]
    planes = plane_indices or range(indices.stop)
    return np.array(
        [(planes[index // tiles.group_size], *tiles.get_tile_origin(index)) for index in indices],
        np.int64,
    )


@lru_cache(maxsize=128)
def _compute_cell_ranges(start: float, span: float, cell_count: int, pixel_count: int) -> Array:
    """Return the start and stop index of the cells under each pixel, shape (2, pixel_count)."""
    edges = (start + span * np.arange(pixel_count + 1) / pixel_count) * cell_count
    if span * cell_count <= pixel_count:
        first = ((edges[:-1] + edges[1:]) / 2).astype(np.int64)
        return np.stack([first, first + 1])
    bounds = (edges + 0.5).astype(np.int64)
    return np.stack([bounds[:-1], bounds[1:]])


@jit_kernel(fastmath=True)
def _rasterize_planes(
    planes: Array,
    tile_origins: Array,
    rows: Array,
    columns: Array,
    max_pool: bool,
    low: np.float32,
    gain: np.float32,
    lookup_table: Array,
    pixels: Array,
) -> None:
    """Pool the cells in each pixel's `rows` and `columns` range, and write their color."""
    width = columns.shape[1]
    start, stop = columns[0, 0], columns[1, width - 1]
    # Unsigned indices avoid Numba's check for negative indices in the inner loops.
    offsets = np.empty(width, np.uint32)
    counts = np.empty(width, np.uint32)
    for x in range(width):
        offsets[x], counts[x] = columns[0, x] - start, columns[1, x] - columns[0, x]
    line = np.empty(stop - start, np.float32)
    for tile in range(len(tile_origins)):
        plane, left, top = tile_origins[tile, 0], tile_origins[tile, 1], tile_origins[tile, 2]
        for y in range(rows.shape[1]):
            out = pixels[top + y, left : left + width]
            if y > 0 and rows[0, y] == rows[0, y - 1]:
                above = pixels[top + y - 1, left : left + width]
                for x in range(width):
                    out[x] = above[x]
                continue
            for x in range(len(line)):
                line[x] = low if max_pool else np.float32(0)
            for row in range(rows[0, y], rows[1, y]):
                cells = planes[plane, row, start:stop]
                for x in range(len(line)):
                    line[x] = max(line[x], cells[x]) if max_pool else line[x] + cells[x]
            row_count = np.float32(rows[1, y] - rows[0, y])
            for x in range(width):
                index = np.uint64(offsets[x])
                value, end = line[index], index + counts[x]
                index += np.uint64(1)
                while index < end:
                    value = max(value, line[index]) if max_pool else value + line[index]
                    index += np.uint64(1)
                if not max_pool:
                    value /= row_count * np.float32(counts[x])
                color_index = int((value - low) * gain + np.float32(0.5))
                out[x] = lookup_table[np.uint8(min(max(color_index, 0), 255))]
