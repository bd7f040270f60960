"""Legends: the color bar for scalar images and the color wheel for vector fields."""

import math

from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QFont, QFontMetrics, QPainter, QPainterPath

from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.tiles import ColorWheel
from hnet_viewer.display.vectors import render_color_wheel
from hnet_viewer.gui.panels.base import to_qimage
from hnet_viewer.gui.widgets.text_fitting import ALIGN_RIGHT, Overflow, draw_text

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def paint_color_bar(painter: QPainter, rect: QRectF, colormap: Colormap, font: QFont) -> float:
    """Paint a color bar with its limits at the right of `rect`, and return the width used."""
    is_binary = colormap.palette == "binary"
    low, high = ("0", "1") if is_binary else (f"{colormap.low:.3g}", f"{colormap.high:.3g}")
    used_width = draw_text(painter, rect, high.replace("-", "−"), font, ALIGN_RIGHT) + 3
    length = min(3.5 * rect.height(), rect.width() / 4)
    bar = QRectF(
        rect.right() - used_width - length, rect.center().y() - 2, length, rect.height() / 2.4
    )
    table = colormap.lookup_table[None]
    painter.drawImage(bar, to_qimage(table))
    used_width += length + 3
    return used_width + draw_text(
        painter, rect.adjusted(0, 0, -used_width, 0), low.replace("-", "−"), font, ALIGN_RIGHT
    )


def paint_color_wheel(painter: QPainter, rect: QRectF, wheel: ColorWheel, font: QFont) -> float:
    """Paint the color wheel at the right of `rect`, and return the width used.

    If there is space, the text gives the vector lengths at the wheel's center and edge.
    """
    diameter = rect.height()
    disc = QRectF(rect.right() - diameter, rect.top(), diameter, diameter)
    clip_path = QPainterPath()
    clip_path.addEllipse(disc)
    pixels = render_color_wheel(wheel, 192)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setClipPath(clip_path)
    painter.drawImage(disc, to_qimage(pixels))
    painter.restore()
    limits = f"{_format_length(wheel.low)} to {_format_length(wheel.high)}"
    text = f"hue: direction; saturation: length, {limits}"
    while QFontMetrics(font).horizontalAdvance(text) > 0.75 * rect.width() and ";" in text:
        text = text.rpartition("," if "," in text else ";")[0]
    return (
        diameter
        + 4
        + draw_text(
            painter, rect.adjusted(0, 0, -diameter - 4, 0), text, font, ALIGN_RIGHT, Overflow.OMIT
        )
    )


def _format_length(value: float) -> str:
    """Format `value`, as a power of ten if it is at most 0.01."""
    return (
        f"{value:g}" if value > 0.01 else "10" + f"{math.log10(value):.0f}".translate(_SUPERSCRIPTS)
    )
