"""Painting of typeset formulas as vector graphics, alone or inline in a text document."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import override

from PyQt6.QtCore import QObject, QRectF, QSizeF
from PyQt6.QtGui import (
    QColor,
    QFontMetricsF,
    QPainter,
    QTextDocument,
    QTextFormat,
    QTextObjectInterface,
)
from PyQt6.QtSvg import QSvgRenderer

from hnet_viewer.engine.typesetting import TypesetFormula

_FORMULA_FONT_SCALE = 1.15
"""The math font has a smaller x-height than the interface font."""


def paint_formula(
    painter: QPainter, rect: QRectF, formula: TypesetFormula, colors: Mapping[str, QColor]
) -> None:
    """Paint `formula` in `rect`. `colors` maps its LaTeX color names, such as "black"."""
    replacements = tuple((name, color.name()) for name, color in colors.items())
    _create_renderer(formula, replacements).render(painter, rect)


@lru_cache(maxsize=128)
def _create_renderer(formula: TypesetFormula, colors: tuple[tuple[str, str], ...]) -> QSvgRenderer:
    # With any other width, Qt's PDF and SVG writers outline the glyphs despite `stroke="none"`.
    svg = formula.svg.replace("<svg ", '<svg stroke="none" stroke-width="0" ', 1)
    for name, color in colors:
        svg = svg.replace(f'"{name}"', f'"{color}"')
    return QSvgRenderer(svg.encode())


class InlineFormulaHandler(QObject, QTextObjectInterface):
    """Draws each `<img>` of `document` as the entry of `formulas` that its `src` indexes.

    It replaces Qt's image handler, so the document cannot load a file. An image must have
    `vertical-align: middle`, with which Qt reserves room on both sides of the baseline.
    """

    def __init__(
        self, document: QTextDocument, formulas: Sequence[TypesetFormula], color: QColor
    ) -> None:
        super().__init__(document)
        self._formulas, self._color = formulas, color
        layout = document.documentLayout()
        assert layout
        layout.registerHandler(QTextFormat.ObjectTypes.ImageObject, self)

    @override
    def intrinsicSize(
        self, document: QTextDocument | None, position: int, text_format: QTextFormat
    ) -> QSizeF:
        """Return the smallest size that contains the formula and is centered like the image."""
        assert document
        _, rect = self._locate_formula(document, text_format)
        rect.translate(0, QFontMetricsF(document.defaultFont()).xHeight() / 4)  # Qt's center.
        return QSizeF(rect.width(), 2 * max(-rect.top(), rect.bottom()))

    @override
    def drawObject(
        self,
        painter: QPainter | None,
        rect: QRectF,
        document: QTextDocument | None,
        position: int,
        text_format: QTextFormat,
    ) -> None:
        """Paint the formula on the baseline of the surrounding text."""
        assert painter and document
        block = document.findBlock(position)
        layout = block.layout()
        assert layout
        line = layout.lineForTextPosition(position - block.position())
        formula, formula_rect = self._locate_formula(document, text_format)
        formula_rect.translate(rect.left(), layout.position().y() + line.y() + line.ascent())
        paint_formula(painter, formula_rect, formula, {"black": self._color})

    def _locate_formula(
        self, document: QTextDocument, text_format: QTextFormat
    ) -> tuple[TypesetFormula, QRectF]:
        """Return the formula, and its rectangle relative to the start of its baseline."""
        formula = self._formulas[int(text_format.toImageFormat().name())]
        em_size = _FORMULA_FONT_SCALE * document.defaultFont().pixelSize()
        if document.textWidth() > 0:
            em_size = min(em_size, document.textWidth() / formula.width)
        height = em_size * (formula.ascent + formula.descent)
        return formula, QRectF(0, -em_size * formula.ascent, em_size * formula.width, height)
