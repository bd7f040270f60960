"""Captions, legends and bounding boxes on images, and image encoding, without Qt."""

import io
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hnet_viewer import storage
from hnet_viewer.arrays import Array, Box
from hnet_viewer.display.colormaps import Colormap, view_as_bgra
from hnet_viewer.display.tiles import ColorWheel
from hnet_viewer.display.vectors import render_color_wheel

_BACKGROUND_COLOR, _TEXT_COLOR = (22, 24, 29), (228, 231, 238)
_MARGIN, _TITLE_HEIGHT, _LEGEND_HEIGHT, _MIN_COLUMN_WIDTH = 6, 22, 28, 200
_FONT_FILES = frozendict(win32="arial.ttf", darwin="Arial.ttf")  # Case-sensitive in Pillow.


def compose_figure(
    images: Sequence[Array],
    titles: Sequence[str],
    legends: Sequence[Colormap | ColorWheel | None] = (),
) -> Array:
    """Arrange packed-pixel `images` in a row, with `titles` above and `legends` below.

    Returns a uint8 RGB array whose width and height are even, as video encoders require.
    """
    height, width = np.max([pixels.shape for pixels in images], axis=0).tolist()
    column_pitch, bottom = max(width, _MIN_COLUMN_WIDTH) + _MARGIN, _TITLE_HEIGHT + height
    size = (
        len(images) * column_pitch + _MARGIN,
        bottom + _MARGIN + (_LEGEND_HEIGHT + _MARGIN) * bool(legends),
    )
    canvas = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), _BACKGROUND_COLOR)
    draw, font = ImageDraw.Draw(canvas), _load_font(14)
    for index, (pixels, title) in enumerate(zip(images, titles, strict=True)):
        _paste_pixels(canvas, pixels, _MARGIN + index * column_pitch, _TITLE_HEIGHT)
        draw.text((_MARGIN + index * column_pitch, 3), title, _TEXT_COLOR, font)
    for index, legend in enumerate(legends):
        if legend:
            pixels, caption = _render_legend(legend)
            left, top = _MARGIN + index * column_pitch, bottom + _MARGIN
            _paste_pixels(canvas, pixels, left, top + (_LEGEND_HEIGHT - len(pixels)) // 2)
            position = left + pixels.shape[1] + _MARGIN, top + _LEGEND_HEIGHT // 2
            draw.text(position, caption, _TEXT_COLOR, font, anchor="lm")
    return np.asarray(canvas)


def add_footer(rgb: Array, text: str) -> Array:
    """Return `rgb` with `text` wrapped below it."""
    font = _load_font(11)
    column_count = int((rgb.shape[1] - 2 * _MARGIN) / font.getlength("0"))
    lines = textwrap.wrap(text, column_count)
    footer = Image.new("RGB", (rgb.shape[1], 16 * len(lines) + _MARGIN), _BACKGROUND_COLOR)
    for index, line in enumerate(lines):
        ImageDraw.Draw(footer).text((_MARGIN, 16 * index), line, _TEXT_COLOR, font)
    return np.vstack([rgb, np.asarray(footer)])


def draw_labeled_boxes(image: Array, boxes: Iterable[tuple[str, Box]]) -> Array:
    """Return the gray `image` (0 to 1) as uint8 RGB, with each (text, box) of `boxes` drawn.

    This is for notebooks, which must not load Qt. Pillow has no font fallback, so exports use
    `gui.export.boxes`, which supports every writing system.
    """
    canvas = Image.fromarray(cv2.convertScaleAbs(image, alpha=255)).convert("RGB")
    line_scale = max(round(max(image.shape) / 640), 1)
    draw, font = ImageDraw.Draw(canvas), _load_font(13 * line_scale)
    for text, box in boxes:
        left, top = box.x0, box.y0
        draw.rectangle(box, outline="#56b4e9", width=2 * line_scale)
        corner = max(left, 0) + line_scale, max(top - 16 * line_scale, 0)
        draw.text(corner, text, "white", font, stroke_width=2 * line_scale, stroke_fill="black")
    return np.asarray(canvas)


def encode_image(rgb: Array, suffix: str) -> bytes:
    """Encode `rgb` in the format of the file extension `suffix`, such as ".png"."""
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, Image.registered_extensions()[suffix], compress_level=3)
    return file.getvalue()


def write_image(path: storage.PathLike, rgb: Array) -> None:
    """Write `rgb` atomically to `path`, in the format of its extension."""
    # Encode in memory first: Pillow does not report a full disk when it writes a JPEG file.
    with storage.atomic_write(path) as temporary_path:
        temporary_path.write_bytes(encode_image(rgb, Path(path).suffix.lower()))


def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load the platform's font at `size` pixels, falling back to Pillow's default font."""
    try:
        return ImageFont.truetype(_FONT_FILES.get(sys.platform, "DejaVuSans.ttf"), size)
    except OSError:
        return ImageFont.load_default(size)  # This fallback has no accented or Greek letters.


def _render_legend(legend: Colormap | ColorWheel) -> tuple[Array, str]:
    """Return the packed pixels of a color bar or color wheel, and its caption."""
    range_text = f"{legend.low:g} to {legend.high:g}"
    if isinstance(legend, ColorWheel):
        return render_color_wheel(legend, _LEGEND_HEIGHT), f"direction; length {range_text}"
    return np.tile(legend.lookup_table[::4], (8, 1)), range_text


def _paste_pixels(canvas: Image.Image, pixels: Array, left: int, top: int) -> None:
    """Blend the packed BGRA `pixels` onto `canvas` by their alpha channel."""
    image = Image.fromarray(cv2.cvtColor(view_as_bgra(pixels), cv2.COLOR_BGRA2RGBA))
    canvas.paste(image, (left, top), image)
