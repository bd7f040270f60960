"""Layout of an explanation's text, typeset equations and lines of worked numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QFont, QFontMetricsF, QPainter, QPalette, QStaticText, QTextOption

from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.explanations.equation_table import (
    DEPARTURE_COLOR,
    LIVE_COLOR,
    Equation,
)
from hnet_viewer.engine.panels.explanations.explanation import Formula, FormulaBlock
from hnet_viewer.engine.typesetting import TypesetFormula
from hnet_viewer.gui.theme import SMALL_FONT_SCALE, ColorRole
from hnet_viewer.gui.widgets.formulas import paint_formula

_EQUATION_FONT_SCALE, _NUMBER_FONT_SCALE = 1.4, 1.1
_KEY_FONT_SCALE = 0.8
_COLOR_ROLES = frozendict(
    {
        "black": ColorRole.Text,
        LIVE_COLOR: ColorRole.Highlight,
        DEPARTURE_COLOR: ColorRole.BrightText,
    }
)


class Row(NamedTuple):
    """A measured row, and a function that paints it with its top left corner at the origin."""

    height: float
    paint: Callable[[QPainter], object]


def resize_font(font: QFont, pixel_size: float) -> QFont:
    """Return a copy of `font` with `pixel_size`, which may be below presenter mode's minimum."""
    resized = QFont(font)
    resized.setPixelSize(max(round(pixel_size), 1))
    return resized


def paint_rows(painter: QPainter, rect: QRectF, rows: Iterable[Row]) -> None:
    """Paint `rows` from the top of `rect`, and move that top below them."""
    for row in rows:
        painter.save()
        painter.translate(rect.topLeft())
        row.paint(painter)
        painter.restore()
        rect.setTop(rect.top() + row.height)


class RowFactory(NamedTuple):
    """Creates the rows of a column that is `width` pixels wide, with `font` for its plain text."""

    width: float
    font: QFont
    palette: QPalette

    def create_text_row(self, text: str, role: ColorRole = ColorRole.Text, scale: float = 1) -> Row:
        """Return a row with the word-wrapped plain `text`."""
        font = resize_font(self.font, scale * self.font.pixelSize())
        rect, flags = QRectF(0, 0, self.width, 1e4), int(Qt.TextFlag.TextWordWrap)

        def paint_text(painter: QPainter) -> None:
            painter.setFont(font)
            painter.setPen(self.palette.color(role))
            painter.drawText(rect, flags, text)

        return Row(QFontMetricsF(font).boundingRect(rect, flags, text).height(), paint_text)

    def create_gap_row(self) -> Row:
        """Return an empty row that separates two blocks."""
        return Row(self.font.pixelSize() / 2, lambda painter: None)

    def iter_block_rows(self, blocks: Iterable[FormulaBlock]) -> Iterator[Row]:
        """Yield the rows of `blocks`. An equation cites its source unless the previous one did."""
        previous_source = ""
        for block in blocks:
            if not isinstance(block, Equation):
                yield self._create_number_row(block)
                continue
            if previous_source:
                yield self.create_gap_row()
            if block.source != previous_source:
                yield self.create_text_row(
                    block.source, ColorRole.PlaceholderText, SMALL_FONT_SCALE
                )
            previous_source = block.source
            for line in block.lines:
                if isinstance(line, str):
                    yield self.create_text_row(line, ColorRole.BrightText, SMALL_FONT_SCALE)
                else:
                    yield self._create_typeset_row(line)
            yield self.create_gap_row()

    def iter_symbol_rows(self, symbols: Sequence[tuple[TypesetFormula, str]]) -> Iterator[Row]:
        """Yield a key: a gap, then one row for each (symbol, meaning) pair of `symbols`."""
        if symbols:
            yield self.create_gap_row()
            max_ems = max(symbol.width for symbol, _ in symbols)
            symbol_width = min((max_ems + 1) * self.font.pixelSize(), self.width / 2)
            yield from (self._create_symbol_row(*pair, symbol_width) for pair in symbols)

    def _create_symbol_row(self, symbol: TypesetFormula, meaning: str, symbol_width: float) -> Row:
        """Return a row with `symbol` in a column of `symbol_width`, and `meaning` beside it."""
        cells = (
            self._replace(width=symbol_width)._create_typeset_row(symbol, 1.1 * _KEY_FONT_SCALE),
            self._replace(width=self.width - symbol_width).create_text_row(
                meaning, scale=_KEY_FONT_SCALE
            ),
        )
        height = max(cell.height for cell in cells)

        def paint_cells(painter: QPainter) -> None:
            for left, cell in zip((0, symbol_width), cells, strict=True):
                paint_rows(painter, QRectF(left, (height - cell.height) / 2, 0, 0), [cell])

        return Row(height, paint_cells)

    def _create_typeset_row(
        self, formula: TypesetFormula, scale: float = _EQUATION_FONT_SCALE
    ) -> Row:
        """Return a row with `formula` at `scale` times the font, centered and shrunk to fit."""
        em_size = min(scale * self.font.pixelSize(), self.width / formula.width)
        width, margin = em_size * formula.width, em_size / 5
        rect = QRectF(
            (self.width - width) / 2, margin, width, em_size * (formula.ascent + formula.descent)
        )
        colors = {name: self.palette.color(role) for name, role in _COLOR_ROLES.items()}
        return Row(
            rect.bottom() + margin,
            partial(paint_formula, rect=rect, formula=formula, colors=colors),
        )

    def _create_number_row(self, formula: Formula) -> Row:
        """Return a centered row with `formula`. A term with two parts is a fraction."""
        font = resize_font(self.font, _NUMBER_FONT_SCALE * self.font.pixelSize())
        terms = [
            [
                _prepare_static_text(part, font)
                for part in ([term] if isinstance(term, str) else term)
            ]
            for term in formula
        ]
        widths = [
            max(part.size().width() for part in term) + font.pixelSize() / 3 for term in terms
        ]
        scale, line_height = min(self.width / sum(widths), 1), 1.4 * font.pixelSize()
        height = line_height * max(map(len, terms))

        def paint_terms(painter: QPainter) -> None:
            painter.setFont(font)
            painter.setPen(self.palette.color(ColorRole.Text))
            painter.translate((self.width - scale * sum(widths)) / 2, 0)
            painter.scale(scale, scale)
            for term, width in zip(terms, widths, strict=True):
                for index, part in enumerate(term):
                    center = height / 2 + line_height * (index + (1 - len(term)) / 2)
                    size = part.size()
                    corner = QPointF((width - size.width()) / 2, center - size.height() / 2)
                    painter.drawStaticText(corner, part)
                if len(term) == 2:
                    painter.drawLine(QPointF(2, height / 2), QPointF(width - 2, height / 2))
                painter.translate(width, 0)

        return Row(height * scale, paint_terms)


@lru_cache(maxsize=256)
def _prepare_static_text(markup: str, font: QFont) -> QStaticText:
    text = QStaticText(escape_controls(markup))
    (option := QTextOption()).setWrapMode(QTextOption.WrapMode.NoWrap)
    text.setTextOption(option)
    text.setTextFormat(Qt.TextFormat.RichText)
    text.prepare(font=font)
    return text
