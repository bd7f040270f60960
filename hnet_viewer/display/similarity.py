"""Similarity matrices and embeddings of labeled images, with thumbnails in class colors."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.display.colormaps import GRAY, make_diverging_colormap, pack_rgb, view_as_bgra
from hnet_viewer.display.mosaic import render_gallery
from hnet_viewer.display.tiles import RenderedImage, Viewport

CLASS_COLORS = pack_rgb(
    np.array([(86, 180, 233), (230, 159, 0), (0, 158, 115), (240, 228, 66), (204, 121, 167)])
)
"""From the Okabe-Ito palette."""
_COLORMAP = make_diverging_colormap(0.5)
_BACKGROUND, _UNDEFINED_COLOR = 0xFF101014, 0xFF808080
_MAX_EMBEDDING_ASPECT = 1.6
_MATRIX_GAP_FACTOR = 6
_THUMBNAIL_FRACTION = 0.14
"""The side of a thumbnail, relative to the height of its tile."""


def render_class_rows(images: Array, class_indices: Array, viewport: Viewport) -> RenderedImage:
    """Render a row per class, with as many of its `images` as fit."""
    rows = [images[class_indices == index] for index in np.unique(class_indices)]
    fitting_count = max(len(rows) * viewport.width // viewport.height, 1)
    column_count = min(fitting_count, *map(len, rows))

    def draw_tile(index: int, tile: Array) -> None:
        row, column = divmod(index, column_count)
        image = rows[row][column * len(rows[row]) // column_count]
        _draw_thumbnail(tile, image, row, viewport.line_width)

    return render_gallery(len(rows) * column_count, 1, viewport, draw_tile, None, column_count)


def render_similarity_matrices(
    matrices: Sequence[Array | None], images: Array, class_indices: Array, viewport: Viewport
) -> RenderedImage:
    """Render each of `matrices` (n, n), with a thumbnail beside each class's rows and columns.

    `class_indices` must be sorted. The tile of a None is empty.
    """
    counts = np.bincount(class_indices)

    def draw_tile(index: int, tile: Array) -> None:
        tile[:] = _BACKGROUND
        if (matrix := matrices[index]) is None:
            return
        margin = int(_THUMBNAIL_FRACTION * len(tile))
        side = len(tile) - margin
        colors = np.where(
            np.isnan(matrix), _UNDEFINED_COLOR, _COLORMAP.to_pixels(np.nan_to_num(matrix))
        )
        cells = np.arange(side) * len(matrix) // side
        tile[margin:, margin:] = colors[np.ix_(cells, cells)]
        for class_index, stop in enumerate(counts.cumsum()):
            start = stop - counts[class_index]
            low, high = margin + np.searchsorted(cells, (start, stop))
            size = max(min(margin - round(2 * viewport.line_width), high - low), 0)
            span = slice((low + high - size) // 2, (low + high + size) // 2)
            image = images[start + images[start:stop].std(axis=(1, 2)).argmax()]
            for target in (tile[span, :size], tile[:size, span]):
                _draw_thumbnail(target, image, class_index, viewport.line_width)

    spaced_viewport = replace(viewport, line_width=_MATRIX_GAP_FACTOR * viewport.line_width)
    return render_gallery(len(matrices), 1, spaced_viewport, draw_tile, _COLORMAP)


def render_embeddings(
    embeddings: Sequence[Array | None], images: Array, class_indices: Array, viewport: Viewport
) -> RenderedImage:
    """Render each of `embeddings` (n, 2) as non-overlapping thumbnails, and the rest as dots."""

    def draw_tile(index: int, tile: Array) -> None:
        tile[:] = _BACKGROUND
        if (points := embeddings[index]) is None:
            return
        side, extents = int(_THUMBNAIL_FRACTION * len(tile)), np.ptp(points, axis=0)
        fractions = np.divide(
            points - points.min(axis=0), extents, np.full_like(points, 0.5), where=extents > 0
        )
        corners = np.rint(fractions * (np.array(tile.shape[::-1]) - side)).astype(int)
        shown: list[int] = []
        # Within a class, bright images come first, and the classes take turns.
        order = np.lexsort((-images.std(axis=(1, 2)), class_indices))
        ranks = np.arange(len(order)) - np.searchsorted(class_indices, class_indices)
        for sample in order[np.argsort(ranks, kind="stable")].tolist():
            if (abs(corners[shown] - corners[sample]).max(axis=1) > 1.25 * side).all():
                shown.append(sample)
        for sample in shown:
            left, top = corners[sample]
            target = tile[top : top + side, left : left + side]
            _draw_thumbnail(target, images[sample], class_indices[sample], viewport.line_width)
        canvas, radius = view_as_bgra(tile.copy()), max(round(side / 11), 1)
        for sample in np.setdiff1d(order, shown):
            center = (corners[sample] + side // 2).tolist()
            color = view_as_bgra(CLASS_COLORS)[class_indices[sample]].tolist()
            cv2.circle(canvas, center, radius, color, cv2.FILLED, cv2.LINE_AA)
        tile[:] = canvas.view(np.uint32)[..., 0] | np.uint32(0xFF000000)

    aspect = viewport.width / len(embeddings) / max(viewport.height - viewport.label_height, 1)
    if aspect < 0.5:  # The tiles are stacked.
        aspect *= len(embeddings) ** 2
    aspect = min(max(aspect, 1), _MAX_EMBEDDING_ASPECT)
    return render_gallery(len(embeddings), aspect, viewport, draw_tile)


def _draw_thumbnail(target: Array, image: Array, class_index: int, line_width: float) -> None:
    """Fill `target` with `image`, inside a border of its class's color."""
    target[:], border = CLASS_COLORS[class_index], max(round(2 * line_width), 1)
    if (inner := target[border:-border, border:-border]).size:
        inner[:] = GRAY.to_pixels(resize_image(image, inner.shape[1], len(inner)))
