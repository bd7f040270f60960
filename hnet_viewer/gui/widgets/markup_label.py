"""Caption markup as a label or a text document, with inline formulas and glossary terms."""

import math
from collections.abc import Iterable
from typing import override

from PyQt6.QtCore import QEvent, QPointF, QSize, Qt, QTimer
from PyQt6.QtGui import (
    QColor,
    QFont,
    QHelpEvent,
    QPainter,
    QPaintEvent,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextOption,
)
from PyQt6.QtWidgets import QSizePolicy, QToolTip, QWidget

from hnet_viewer.engine.teaching.glossary import find_terms, format_entries
from hnet_viewer.engine.teaching.markup import list_formulas, markup_to_html, strip_markup
from hnet_viewer.engine.typesetting import TypesetFormula, request_inline
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.gui.widgets.formulas import InlineFormulaHandler

_POLL_INTERVAL_MS = 30


def is_markup_typeset(markup: str) -> bool:
    """Request the formulas of `markup`, and return whether all of them are finished."""
    futures = [request_inline(latex) for latex in list_formulas(markup)]
    return all(future.done() for future in futures)


def create_markup_document(markup: str, font: QFont, color: QColor) -> QTextDocument:
    """Return `markup` as a document. A formula that is not yet typeset is an ellipsis."""
    formulas: list[TypesetFormula] = []

    def format_formula(latex: str) -> str | None:
        if not (future := request_inline(latex)).done():
            return "…"
        if not (formula := future.result()):
            return None
        formulas.append(formula)
        return f'<img src="{len(formulas) - 1}" style="vertical-align: middle">'

    document = QTextDocument()
    document.setDefaultFont(font)
    document.setDocumentMargin(0)
    InlineFormulaHandler(document, formulas, color)
    content = markup_to_html(markup, format_formula)
    document.setHtml(f'<div style="color: {color.name()}">{content}</div>')
    return document


def format_definitions(terms: Iterable[str]) -> str:
    """Return HTML with one paragraph for each of the glossary's `terms`."""
    return "".join(f"<p>{markup_to_html(entry)}</p>" for entry in format_entries(terms))


def _mark_terms(document: QTextDocument, color: QColor) -> None:
    """Underline the first occurrence of each glossary term, with its definition as the tooltip."""
    text, cursor = document.toPlainText(), QTextCursor(document)
    for term, span in find_terms(text).items():
        # Qt counts UTF-16 code units.
        start, end = (len(text[:index].encode("utf-16-le", "replace")) // 2 for index in span)
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        term_format = QTextCharFormat()
        term_format.setUnderlineStyle(QTextCharFormat.UnderlineStyle.DotLine)
        term_format.setUnderlineColor(color)
        term_format.setToolTip(format_definitions([term]))
        cursor.mergeCharFormat(term_format)


class MarkupLabel(QWidget):
    """Word-wrapped caption markup, whose glossary terms show their definition on hover.

    `name` is the object name, and `title` the accessible name.
    """

    def __init__(self, name: str, title: str, is_centered: bool = False) -> None:
        super().__init__()
        self._markup, self._is_centered = "", is_centered
        self._document: QTextDocument | None = None
        self._typesetting_timer = QTimer(self)
        self._typesetting_timer.timeout.connect(self._poll_typesetting)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        name_widget(self, name, title)

    @property
    def is_typesetting(self) -> bool:
        """Whether a formula is still displayed as an ellipsis."""
        return self._typesetting_timer.isActive()

    def set_markup(self, markup: str) -> None:
        """Display `markup`. Its formulas appear as soon as they are typeset."""
        if markup != self._markup:
            self._markup = markup
            self.setAccessibleDescription(strip_markup(markup))
            if not is_markup_typeset(markup):
                self._typesetting_timer.start(_POLL_INTERVAL_MS)
            self._invalidate_document()

    def get_document(self, width: int | None = None) -> QTextDocument:
        """Return the displayed document, laid out for `width` or else for the label's width."""
        if self._document is None:
            color = self.palette().color(self.foregroundRole())
            self._document = create_markup_document(self._markup, self.font(), color)
            _mark_terms(self._document, self.palette().placeholderText().color())
            if self._is_centered:
                self._document.setDefaultTextOption(QTextOption(Qt.AlignmentFlag.AlignHCenter))
        if (width := width or self.width()) != self._document.textWidth():
            self._document.setTextWidth(width)
        return self._document

    @override
    def heightForWidth(self, width: int) -> int:
        return math.ceil(self.get_document(width).size().height()) + self._accent_height

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    @override
    def event(self, event: QEvent | None) -> bool:
        """Show the definition of the term under the pointer as a tooltip."""
        if isinstance(event, QHelpEvent) and (layout := self.get_document().documentLayout()):
            text_format = layout.formatAt(QPointF(event.x(), event.y() - self._get_text_top()))
            QToolTip.showText(event.globalPos(), text_format.toCharFormat().toolTip(), self)
            return True
        return super().event(event)

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() in (QEvent.Type.FontChange, QEvent.Type.PaletteChange):
            self._invalidate_document()

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.translate(0, self._get_text_top())
            self.get_document().drawContents(painter)

    def _get_text_top(self) -> int:
        """Return the y that centers the text vertically."""
        return max(self.height() - self.heightForWidth(self.width()), 0) // 2 + self._accent_height

    @property
    def _accent_height(self) -> int:
        """The pixels by which the circumflex of Ŝ exceeds the font's ascent."""
        metrics = self.fontMetrics()
        return max(-metrics.tightBoundingRect("Ŝ").top() - metrics.ascent(), 0)

    def _poll_typesetting(self) -> None:
        if is_markup_typeset(self._markup):
            self._typesetting_timer.stop()
            self._invalidate_document()

    def _invalidate_document(self) -> None:
        self._document = None
        self.updateGeometry()
        self.update()
