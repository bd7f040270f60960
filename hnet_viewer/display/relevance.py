"""Attribution heatmaps: the cells and edges that are relevant to a detection."""

import cv2
import numpy as np

from hnet_viewer.arrays import Array, complex_to_xy
from hnet_viewer.display.mosaic import render_gallery
from hnet_viewer.display.profiles import blit_scaled
from hnet_viewer.display.tiles import RenderedImage, Viewport

_HIGHLIGHT_COLOR = (255, 160, 30)
_MAX_EDGE_COUNT = 450


def render_relevance_planes(planes: Array, relevance: Array, viewport: Viewport) -> RenderedImage:
    """Render `planes` in dark gray with a heatmap of `relevance`; both are (count, h, w)."""
    opacity = np.sqrt(relevance / (relevance.max() or 1)).reshape(len(planes), -1)
    gray = (1 - opacity) * planes.clip(0, 1).reshape(opacity.shape)
    channels = [
        cv2.addWeighted(gray, 80, opacity, highlight, 0, dtype=cv2.CV_8U)
        for highlight in _HIGHLIGHT_COLOR
    ]
    bgra = cv2.cvtColor(cv2.merge(channels), cv2.COLOR_RGB2BGRA)
    pixels = bgra.view(np.uint32).reshape(planes.shape)
    aspect = planes.shape[2] / planes.shape[1]
    rendered = render_gallery(
        len(planes), aspect, viewport, lambda index, tile: blit_scaled(tile, pixels[index])
    )
    return RenderedImage(rendered.pixels, rendered.tiles, (planes.shape[1], planes.shape[2]))


def render_relevant_edges(
    relevance: Array, angles: tuple[float, ...], magnification: float
) -> Array:
    """Render an overlay with a line segment for each of the most relevant cells.

    `relevance` has shape (orientations, h, w), `angles` are in degrees, and `magnification`
    is in pixels per cell. Returns packed pixels with premultiplied alpha.
    """
    shape = [max(round(side * magnification), 1) for side in relevance.shape[1:]]
    opacity = np.zeros(shape, np.uint8)
    indices = np.flatnonzero(relevance > 0)
    top_indices = indices[np.argsort(relevance.take(indices))[-_MAX_EDGE_COUNT:]]
    planes, y, x = np.unravel_index(top_indices, relevance.shape)
    end_offsets = 1.1 * np.exp(-1j * np.radians(angles))[planes, None] * (-1, 1)
    ends = ((x + 0.5 + 1j * (y + 0.5))[:, None] + end_offsets) * magnification - (0.5 + 0.5j)
    lines = (complex_to_xy(ends) * 16).astype(np.int32)
    for tercile, tercile_lines in enumerate(np.array_split(lines, 3)):
        thickness = max(round(magnification / 4), 1)
        cv2.polylines(
            opacity, list(tercile_lines), False, 135 + 60 * tercile, thickness, cv2.LINE_AA, 4
        )
    channels = [cv2.convertScaleAbs(opacity, alpha=value / 255) for value in _HIGHLIGHT_COLOR[::-1]]
    return cv2.merge([*channels, opacity]).view(np.uint32)[..., 0]
