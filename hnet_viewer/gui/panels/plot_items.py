"""The curves, markers, guides, hover preview and legend of a plot.

They are painted in widget coordinates. pyqtgraph's cosmetic pens and cached symbol pixmaps would
not scale with an exported figure.
"""

import math
from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple, override

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PyQt6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPen, QTransform
from PyQt6.QtWidgets import QWidget
from pyqtgraph.graphicsItems.ScatterPlotItem import Symbols

from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.engine.panels.content import HoverPreview, PlotGuide
from hnet_viewer.experiments.report import Curve
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels.base import to_qimage
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, draw_text

_PREVIEW_SIDE = 112
"""The longer side of a hover preview's image, in unscaled pixels."""


class SeriesStyle(NamedTuple):
    """The appearance of a curve. Sizes are in pixels."""

    color: QColor
    line_style: Qt.PenStyle
    line_width: float
    symbol: str | None
    """A key of pyqtgraph's `Symbols`."""
    symbol_size: float

    @property
    def pen(self) -> QPen:
        """The pen of the line."""
        cap, join = Qt.PenCapStyle.FlatCap, Qt.PenJoinStyle.RoundJoin
        return QPen(self.color, self.line_width, self.line_style, cap, join)

    def paint_symbol(self, painter: QPainter, center: QPointF) -> None:
        """Paint the symbol, if there is one, at `center`."""
        if self.symbol:
            painter.fillPath(_create_symbol_path(self.symbol, self.symbol_size, center), self.color)


class CurveItem(pg.PlotCurveItem):  # type: ignore[misc]
    """The line, symbols and error bars of a `Curve`."""

    def __init__(self, style: SeriesStyle) -> None:
        self.series_style = style
        self.curve = Curve("", np.empty(0), np.empty(0))
        super().__init__()

    def set_curve(self, curve: Curve) -> None:
        """Display `curve`. It is repainted only if its points or error bars have changed."""
        previous, self.curve = self.curve, curve
        if not all(
            np.array_equal(getattr(previous, name), getattr(curve, name))
            for name in ("x", "y", "y_low", "y_high")
        ):
            self.setData(curve.x, curve.y)

    @override
    def dataBounds(self, ax: int, *arguments: Any, **options: Any) -> Any:
        low, high = self.curve.y_low, self.curve.y_high
        if ax == 1 and low is not None and high is not None and low.size:
            return float(low.min()), float(high.max())
        return super().dataBounds(ax, *arguments, **options)

    @override
    def pixelPadding(self) -> float:
        return self.series_style.symbol_size

    @override
    def paint(self, painter: QPainter, *_: object) -> None:
        curve, style = self.curve, self.series_style
        to_widget = _use_widget_coordinates(painter, self)
        painter.strokePath(to_widget.map(self.getPath()), style.pen)
        if curve.y_low is not None and curve.y_high is not None:
            painter.setPen(QPen(style.color, 0.6 * style.line_width))
            half_cap = QPointF(0.5 * style.symbol_size, 0)
            for x, low, high in zip(curve.x, curve.y_low, curve.y_high, strict=True):
                if low < high:
                    bar = to_widget.map(QLineF(x, low, x, high))
                    painter.drawLine(bar)
                    for end in (bar.p1(), bar.p2()):
                        painter.drawLine(end - half_cap, end + half_cap)
        for x, y in zip(curve.x, curve.y, strict=True) if style.symbol else ():
            style.paint_symbol(painter, to_widget.map(QPointF(x, y)))


class MarkerItem(pg.ScatterPlotItem):  # type: ignore[misc]
    """Outlined symbols that mark points of a plot."""

    @override
    def paint(self, painter: QPainter, *_: object) -> None:
        to_widget, pen = _use_widget_coordinates(painter, self), QPen(self.opts["pen"])
        pen.setCosmetic(False)
        for point in self.points():
            center = to_widget.map(QPointF(point.pos()))
            painter.strokePath(_create_symbol_path(point.symbol(), point.size(), center), pen)


class AnnotationItem(pg.GraphicsObject):  # type: ignore[misc]
    """The guides and the hover preview of a plot, in the colors and font of `panel`."""

    def __init__(self, panel: QWidget) -> None:
        super().__init__()
        self._panel = panel
        self.guides: Sequence[PlotGuide] = ()
        self.preview: HoverPreview | None = None

    def set_annotations(self, guides: Sequence[PlotGuide], preview: HoverPreview | None) -> None:
        """Display `guides` and `preview`."""
        if guides != self.guides or preview is not self.preview:
            self.guides, self.preview = guides, preview
            self.update()

    @override
    def boundingRect(self) -> QRectF:
        return self.viewRect() or QRectF()

    @override
    def viewTransformChanged(self) -> None:
        self.prepareGeometryChange()
        super().viewTransformChanged()

    @override
    def paint(self, painter: QPainter, *_: object) -> None:
        to_widget, panel = _use_widget_coordinates(painter, self), self._panel
        bounds = to_widget.mapRect(self.boundingRect())
        painter.setPen(
            QPen(theme.get_color(panel, theme.ColorRole.Text), theme.get_ui_scale(panel))
        )
        for guide in self.guides:
            line = to_widget.map(QLineF(*guide.start, *guide.end))
            painter.setOpacity(0.5 if guide.is_faint else 1)
            if not line.isNull():  # A guide of zero length is only a label.
                painter.drawLine(line)
            painter.setOpacity(1)
            if guide.label:
                self._paint_label(painter, guide.label, line.center() - QPointF(0, 2), bounds)
        if self.preview:
            x = to_widget.map(QPointF(self.preview.x, 0)).x()
            self._paint_preview(painter, self.preview, x, bounds)

    def _paint_label(self, painter: QPainter, text: str, anchor: QPointF, bounds: QRectF) -> None:
        """Paint `text` on the background color, centered above `anchor` and inside `bounds`."""
        font = theme.get_font(self._panel, theme.SMALL_FONT_SCALE)
        metrics = QFontMetrics(font)
        width, height = metrics.horizontalAdvance(text) + 6, metrics.height()
        left = max(min(anchor.x() - width / 2, bounds.right() - width), bounds.left())
        rect = QRectF(left, max(anchor.y() - height, bounds.top()), width, height)
        painter.fillRect(rect, theme.get_color(self._panel, theme.ColorRole.Base))
        draw_text(painter, rect, text, font, ALIGN_CENTER)

    def _paint_preview(
        self, painter: QPainter, preview: HoverPreview, x: float, bounds: QRectF
    ) -> None:
        """Paint a vertical line at `x`, and `preview` on the side of it that has more room."""
        unit = theme.get_ui_scale(self._panel)
        side = min(_PREVIEW_SIDE * unit, 0.7 * bounds.height())
        pixels = GRAY.to_pixels(preview.render_image())
        size = QSizeF(*pixels.shape[::-1]) * (side / max(pixels.shape))
        left = x + 8 * unit if x < bounds.center().x() else x - 8 * unit - size.width()
        rect = QRectF(QPointF(left, bounds.bottom() - size.height() - 6 * unit), size)
        painter.drawImage(rect, to_qimage(pixels))
        painter.drawRect(rect)
        anchor = QPointF(rect.center().x(), rect.top() - 2)
        self._paint_label(painter, preview.label, anchor, bounds)
        painter.setPen(QPen(painter.pen().color(), unit, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(x, bounds.top(), x, bounds.bottom()))


class Legend:
    """Pairs of (text, style) in a centered grid, with as many columns as fit in `width` pixels.

    Entries beyond `max_row_count` rows are replaced by their count.
    """

    def __init__(
        self,
        entries: Sequence[tuple[str, SeriesStyle]],
        font: QFont,
        width: int,
        max_row_count: int,
    ) -> None:
        self._font, self._width = font, width
        self._sample_width, self._gap = 2 * font.pixelSize(), font.pixelSize()
        self._row_height = round(1.4 * font.pixelSize())
        metrics, spacing = QFontMetrics(font), self._sample_width + self._gap
        widths = [metrics.horizontalAdvance(text) + spacing for text, _ in entries]
        for row_count in range(1, len(entries) + 1):
            column_count = math.ceil(len(entries) / row_count)
            self._column_widths = [max(widths[i::column_count]) for i in range(column_count)]
            if sum(self._column_widths) - self._gap <= width:
                break
        self._rows = list(batched(entries, len(self._column_widths), strict=False))
        self._omitted_count = 0
        if len(self._rows) > max_row_count:
            self._omitted_count = sum(map(len, self._rows[max_row_count - 1 :]))
            del self._rows[max_row_count - 1 :]

    @property
    def height(self) -> int:
        """The height of all rows, in pixels."""
        return (len(self._rows) + bool(self._omitted_count)) * self._row_height

    def paint_entries(self, painter: QPainter, top_left: QPointF) -> None:
        """Paint the rows from `top_left` down, with the text in the color of the current pen."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        text_pen = painter.pen()
        margin = max(self._width - sum(self._column_widths) + self._gap, 0) / 2
        row_rect = QRectF(top_left, QSizeF(self._width, self._row_height))
        for row in self._rows:
            rect = row_rect.adjusted(margin, 0, 0, 0)
            for (text, style), column_width in zip(row, self._column_widths, strict=False):
                y = rect.center().y()
                sample = QLineF(rect.left(), y, rect.left() + self._sample_width - 4, y)
                painter.setPen(style.pen)
                painter.drawLine(sample)
                style.paint_symbol(painter, sample.center())
                painter.setPen(text_pen)
                draw_text(painter, rect.adjusted(self._sample_width, 0, 0, 0), text, self._font)
                rect.adjust(column_width, 0, 0, 0)
            row_rect.translate(0, self._row_height)
        if self._omitted_count:
            draw_text(
                painter, row_rect, f"and {self._omitted_count} more", self._font, ALIGN_CENTER
            )


def _use_widget_coordinates(painter: QPainter, item: Any) -> QTransform:
    """Undo the data transform of `item` in `painter`, and return that transform."""
    to_widget: QTransform = item.sceneTransform()
    painter.setWorldTransform(to_widget.inverted()[0], combine=True)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    return to_widget


def _create_symbol_path(symbol: str, size: float, center: QPointF) -> Any:
    return QTransform(size, 0, 0, size, center.x(), center.y()).map(Symbols[symbol])
