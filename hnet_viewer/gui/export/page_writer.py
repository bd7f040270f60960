"""Layout of text, figures, ruled lines and tables on the numbered pages of a PDF."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from PyQt6.QtCore import QLineF, QRectF, QSizeF, Qt
from PyQt6.QtGui import QColor, QFont, QPainter, QPdfWriter, QPen, QTextDocument

from hnet_viewer.display.text import escape_controls, escape_lines
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.gui.controllers.jobs import wait_until
from hnet_viewer.gui.widgets.markup_label import create_markup_document, is_markup_typeset
from hnet_viewer.gui.widgets.text_fitting import Overflow, draw_text
from hnet_viewer.progress import ProgressCallback

_RULE_COLOR = QColor("#b0b0b0")
_BLOCK_SPACING = 6
_FOOTER_HEIGHT = 24
_LINE_SPACING = 26
_FONT_PIXELS = 13


class PageItem(NamedTuple):
    """Content of a fixed height. `paint` draws it with its top left corner at the origin."""

    height: float
    paint: Callable[[], object]


@dataclass
class _Page:
    """The titles of the sections on a page, and its items with their y coordinates."""

    titles: list[str] = field(default_factory=list)
    items: list[tuple[float, PageItem]] = field(default_factory=list)


class PageWriter:
    """Lays out items from top to bottom, inserting page breaks. `paint_pages` then paints them."""

    def __init__(self, pdf_writer: QPdfWriter, painter: QPainter) -> None:
        self._pdf_writer, self._painter = pdf_writer, painter
        self.page_size = QSizeF(pdf_writer.width(), pdf_writer.height() - _FOOTER_HEIGHT)
        self._pages, self._cursor_y = [_Page()], 0.0

    def create_text(self, markup: str, font_pixels: int = _FONT_PIXELS) -> list[PageItem]:
        """Return the caption `markup` as one item per page that it needs."""
        text = escape_lines(markup.expandtabs())
        wait_until(lambda: is_markup_typeset(text))
        document = create_markup_document(text, _create_font(font_pixels), QColor("black"))
        document.setTextWidth(self.page_size.width())
        height = min(document.size().height(), self.page_size.height())
        document.setPageSize(self.page_size)
        return [self._create_text_page(document, n, height) for n in range(document.pageCount())]

    def create_lines(self, line_count: int) -> PageItem:
        """Return `line_count` ruled lines for handwriting."""

        def paint_lines() -> None:
            self._painter.setPen(QPen(_RULE_COLOR, 0.5))
            for y in range(_LINE_SPACING, (line_count + 1) * _LINE_SPACING, _LINE_SPACING):
                self._painter.drawLine(QLineF(0, y - 4, self.page_size.width(), y - 4))

        return PageItem(line_count * _LINE_SPACING, paint_lines)

    def paint_table(self, table: TableContent, rect: QRectF, row_count: int) -> None:
        """Paint the header and `row_count` rows in `rect`. Those that `table` lacks are blank."""
        painter, row_height = self._painter, min(rect.height() / (row_count + 1), _LINE_SPACING)
        column_width = rect.width() / (len(table.header) + 1)  # The last column is twice as wide.
        for index, cells in zip_longest(range(row_count + 1), [table.header, *table.rows]):
            top, font = rect.top() + index * row_height, _create_font(_FONT_PIXELS - 1)
            font.setBold(not index)
            painter.setPen(QColor("black"))
            for column, cell in enumerate(cells or ()):
                width = column_width * (1 + (column == len(table.header) - 1))
                cell_rect = QRectF(rect.left() + column * column_width, top, width, row_height)
                draw_text(painter, cell_rect, escape_controls(cell), font)
            painter.setPen(QPen(_RULE_COLOR, 0.5))
            painter.drawLine(QLineF(rect.left(), top + row_height, rect.right(), top + row_height))

    def create_contents(self, entries: Sequence[str], page_numbers: Sequence[int]) -> PageItem:
        """Return a table of contents. `page_numbers` is read only when it is painted."""

        def paint_contents() -> None:
            self._painter.setPen(QColor("black"))
            for index, (entry, number) in enumerate(zip(entries, page_numbers, strict=True)):
                rect = QRectF(0, index * _LINE_SPACING, self.page_size.width(), _LINE_SPACING)
                self._paint_numbered_line(rect, entry, str(number), _FONT_PIXELS)

        return PageItem(len(entries) * _LINE_SPACING, paint_contents)

    def add_items(
        self, items: Sequence[PageItem], title: str, margin: float = 2 * _BLOCK_SPACING
    ) -> int:
        """Lay out `items` with `margin` pixels below, and return the first one's page number.

        They stay on one page if they fit. Otherwise each short text stays with the next item.
        The footer of each of their pages contains `title`.
        """
        heights = [item.height + _BLOCK_SPACING for item in items]
        self._reserve_height(sum(heights))
        page_number = len(self._pages)
        for index, item in enumerate(items):
            pair_height = sum(heights[index : index + 2])
            is_label = item.height < 2 * _LINE_SPACING and pair_height <= self.page_size.height()
            self._reserve_height(pair_height if is_label else item.height)
            self._pages[-1].titles.append(title)
            self._pages[-1].items.append((self._cursor_y, item))
            self._cursor_y += heights[index]
        self._cursor_y += margin
        return page_number

    def paint_pages(self, progress: ProgressCallback) -> None:
        """Paint every page, with its titles and its number in the footer."""
        footer = QRectF(0, self.page_size.height() + 8, self.page_size.width(), _FOOTER_HEIGHT - 8)
        for index, page in enumerate(self._pages):
            if index:
                self._pdf_writer.newPage()
            for y, item in page.items:
                progress(index / len(self._pages), f"Page {index + 1} of {len(self._pages)}")
                self._painter.save()
                self._painter.translate(0, y)
                item.paint()
                self._painter.restore()
            self._painter.setPen(QColor("#606060"))
            titles = " · ".join(dict.fromkeys(page.titles))
            self._paint_numbered_line(footer, titles, f"Page {index + 1}", 10)

    def _paint_numbered_line(self, rect: QRectF, text: str, number: str, font_pixels: int) -> None:
        """Paint `text` at the left of `rect`, and `number` at its right."""
        font, text_rect = _create_font(font_pixels), rect.adjusted(0, 0, -60, 0)
        draw_text(self._painter, text_rect, escape_controls(text), font, overflow=Overflow.SHORTEN)
        self._painter.setFont(font)
        alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        self._painter.drawText(rect, alignment, number)

    def _create_text_page(self, document: QTextDocument, index: int, height: float) -> PageItem:
        def paint_page() -> None:
            top = index * self.page_size.height()
            self._painter.translate(0, -top)
            clip = QRectF(0, top, self.page_size.width(), self.page_size.height())
            document.drawContents(self._painter, clip)

        return PageItem(height, paint_page)

    def _reserve_height(self, height: float) -> None:
        """Start a new page if the current one is not empty and has less than `height` left."""
        if self._cursor_y and self._cursor_y + height > self.page_size.height():
            self._pages.append(_Page())
            self._cursor_y = 0


def _create_font(pixel_size: int) -> QFont:
    font = QFont()
    font.setPixelSize(pixel_size)
    return font
