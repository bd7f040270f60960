"""Drawing of one line of text that may be wider than its rectangle."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QFont, QFontMetrics, QPainter

from hnet_viewer.display.text import escape_controls

ALIGN_LEFT, ALIGN_CENTER, ALIGN_RIGHT = 0.0, 0.5, 1.0
MIN_TEXT_SCALE = 0.8
"""Text is condensed to at most this fraction of its width before any of it is omitted."""
_CLAUSE_SEPARATOR = re.compile(r"[,;] | · |(?<=\.) | \((?=[^\W\d])")


class Overflow(Enum):
    """The handling of text that does not fit even when condensed."""

    ELIDE = auto()
    """End it with an ellipsis. For names, which can contain any punctuation."""
    SHORTEN = auto()
    """Omit trailing clauses. Elide only if the first clause does not fit."""
    OMIT = auto()
    """Omit trailing clauses, or all of the text. For notes."""


class FittedText(NamedTuple):
    """The text to draw, its width after scaling in pixels, and its horizontal scale factor."""

    text: str
    width: float
    scale: float
    baseline_offset: float
    """The distance from the vertical center down to the baseline, in pixels."""


@lru_cache(maxsize=1024)
def fit_text(text: str, font: QFont, max_width: int, overflow: Overflow) -> FittedText:
    """Fit `text` in `font` into `max_width` pixels, by condensing it and then by `overflow`."""
    metrics, text = QFontMetrics(font), escape_controls(text)
    candidates = [text] if overflow is Overflow.ELIDE else [text, *_list_clause_prefixes(text)]
    for fitted in candidates:
        if MIN_TEXT_SCALE * metrics.horizontalAdvance(fitted) <= max_width:
            break
    else:
        is_omitted = overflow is Overflow.OMIT
        fitted = (
            "" if is_omitted else metrics.elidedText(text, Qt.TextElideMode.ElideRight, max_width)
        )
    width = metrics.horizontalAdvance(fitted)
    scale = max_width / width if 0 < max_width < width else 1
    return FittedText(fitted, width * scale, scale, (metrics.ascent() - metrics.descent()) / 2)


def _list_clause_prefixes(text: str) -> list[str]:
    """Return the prefixes of `text` that end a clause outside parentheses, longest first."""
    prefixes = [text[: match.start()] for match in _CLAUSE_SEPARATOR.finditer(text)]
    return [prefix for prefix in reversed(prefixes) if prefix.count("(") == prefix.count(")")]


def draw_text(
    painter: QPainter,
    rect: QRectF,
    text: str,
    font: QFont,
    align: float = ALIGN_LEFT,
    overflow: Overflow = Overflow.ELIDE,
) -> float:
    """Draw one line of `text`, fitted to `rect`, and return its width in pixels.

    The text is centered vertically. `align` ranges from 0 (left) to 1 (right).
    """
    fitted = fit_text(text, font, int(rect.width()) + 1, overflow)
    left = round(rect.left() + align * (rect.width() - fitted.width))
    baseline = round(rect.center().y() + fitted.baseline_offset)
    painter.setFont(font)
    if fitted.scale == 1:
        painter.drawText(left, baseline, fitted.text)
    else:
        painter.save()
        painter.translate(left, baseline)
        painter.scale(fitted.scale, 1)
        painter.drawText(0, 0, fitted.text)
        painter.restore()
    return fitted.width
