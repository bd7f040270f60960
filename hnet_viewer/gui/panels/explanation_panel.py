"""A panel that draws an `Explanation`: text, value matrices, equations and a bar chart."""

import math
from dataclasses import replace
from typing import override

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QFont, QPainter, QPaintEvent, QPen

from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.text import escape_lines
from hnet_viewer.engine.panels.explanations.equation_table import Equation
from hnet_viewer.engine.panels.explanations.explanation import (
    BarChartData,
    Explanation,
    MatrixOperand,
)
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import PADDING, Panel, to_qimage
from hnet_viewer.gui.panels.formula_layout import Row, RowFactory, paint_rows, resize_font
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.theme import SMALL_FONT_SCALE, ColorRole
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, ALIGN_RIGHT, Overflow, draw_text
from hnet_viewer.network.equations import POOLING_WEIGHT_SUM

_MIN_FONT_PIXELS, _MIN_LEGIBLE_SCALE = 9, 0.75
_MIN_OPERAND_LINES = 9
_MIN_TWO_COLUMN_ASPECT, _TEXT_COLUMN_FRACTION = 1.5, 0.63
_CELL_WIDTH_EM, _MIN_CELL_FONT_PIXELS = 2.2, 7


class ExplanationPanel(Panel):
    """Panel that displays the explanation from its renderer, scaled to the available space."""

    explanation: Explanation | None = None
    can_omit_equations = False
    """Whether to omit the typeset equations if they would make the text too small to read."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self._font_pixels = theme.BASE_FONT_PIXELS
        self._rendered_explanation: Explanation | None = None
        self._hides_hints = controller.hides_hints
        RendererSubscription(controller, self, spec.renderer, self._on_explanation_rendered)
        controller.changed.connect(self._update_hints)

    @property
    def footer_height(self) -> int:
        """Pixels to leave free at the bottom."""
        return 0

    def show_explanation(self, explanation: Explanation | None) -> None:
        """Display `explanation`, or the placeholder if it is None."""
        self.explanation = explanation
        self.title = explanation.title if explanation else self.spec.title
        self.setAccessibleDescription(" ".join(explanation.sentences) if explanation else "")
        self.update()

    def _on_explanation_rendered(self, explanation: Explanation | None) -> None:
        self._rendered_explanation = explanation
        self.show_explanation(
            explanation.without_hints() if explanation and self._hides_hints else explanation
        )

    def _update_hints(self) -> None:
        if self._hides_hints != self.controller.hides_hints:
            self._hides_hints = self.controller.hides_hints
            self._on_explanation_rendered(self._rendered_explanation)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.paint_background(painter)
            self.paint_heading(painter)
            if not (explanation := self.explanation):
                return self.paint_placeholder(painter)
            rect = QRectF(self.body_rect).adjusted(3, 2, -3, -self.footer_height)
            # Never paint over the footer's buttons.
            painter.setClipRect(rect.adjusted(-9, -2, 9, 4))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._font_pixels = theme.get_font(self).pixelSize()
            if (patches := explanation.top_patches) is not None:
                rect.setTop(rect.top() + self._paint_top_patches(painter, rect, patches) + PADDING)
            bar_chart, chart_rect = explanation.bar_chart, rect
            is_wide = rect.width() > _MIN_TWO_COLUMN_ASPECT * rect.height()
            if is_wide and bar_chart and explanation.formulas and not explanation.operands:
                # In a second column, the chart leaves its height to a larger font.
                chart_rect = rect.adjusted(_TEXT_COLUMN_FRACTION * rect.width(), 0, 0, 0)
                rect.setRight(chart_rect.left() - 2 * PADDING)
                explanation = replace(explanation, bar_chart=None)
            upper_rows, lower_rows = self._fit_rows(explanation, rect)
            min_legible_pixels = _MIN_LEGIBLE_SCALE * theme.get_font(self).pixelSize()
            if self.can_omit_equations and self._font_pixels < min_legible_pixels:
                numbers = tuple(b for b in explanation.formulas if not isinstance(b, Equation))
                upper_rows, lower_rows = self._fit_rows(
                    replace(explanation, formulas=numbers), rect
                )
            if explanation.symbols:  # An equation on its own is centered vertically.
                free_height = rect.height() - sum(row.height for row in (*upper_rows, *lower_rows))
                rect.setTop(rect.top() + max(free_height, 0) / 2)
            paint_rows(painter, rect, upper_rows)
            if explanation.operands:
                reserved_height = sum(row.height for row in lower_rows)
                reserved_height += self._font_pixels * _count_chart_lines(explanation)
                operand_rect = rect.adjusted(0, 0, 0, -reserved_height)
                height = self._paint_operands(painter, operand_rect, explanation.operands)
                rect.setTop(rect.top() + height)
            paint_rows(painter, rect, lower_rows)
            if bar_chart:
                self._paint_bars(painter, chart_rect, bar_chart)
            if explanation.tanh_input is not None:
                self._paint_tanh_plot(painter, rect, explanation.tanh_input)
        return None

    def _get_font(self, scale: float = 1) -> QFont:
        return resize_font(theme.get_font(self), scale * self._font_pixels)

    def _fit_rows(self, explanation: Explanation, rect: QRectF) -> tuple[list[Row], list[Row]]:
        """Choose the largest font that fits, and return the rows above and below the operands."""
        base_pixels, blocks = theme.get_font(self).pixelSize(), explanation.formulas
        text = escape_lines(" ".join(explanation.sentences))
        is_dense = explanation.operands or (explanation.bar_chart and blocks)
        min_columns = 22 if explanation.symbols else 28
        preferred_pixels = min(rect.width() / min_columns, rect.height() / (32 if is_dense else 16))
        max_pixels = round(min(max(preferred_pixels, base_pixels), 1.8 * base_pixels))
        split_index = int(bool(explanation.operands) and isinstance(blocks[0], Equation))
        line_count = _count_chart_lines(explanation)
        line_count += _MIN_OPERAND_LINES * bool(explanation.operands)
        for font_pixels in range(max_pixels, _MIN_FONT_PIXELS - 1, -1):
            self._font_pixels = font_pixels
            factory = RowFactory(rect.width(), self._get_font(), self.palette())
            upper_rows = [factory.create_text_row(text), factory.create_gap_row()] if text else []
            upper_rows += factory.iter_block_rows(blocks[:split_index])
            lower_rows = list(factory.iter_block_rows(blocks[split_index:]))
            lower_rows += factory.iter_symbol_rows(explanation.symbols)
            height = sum(row.height for row in (*upper_rows, *lower_rows))
            if height + line_count * self._font_pixels <= rect.height():
                break
        return upper_rows, [*lower_rows, factory.create_gap_row()]

    def _paint_top_patches(self, painter: QPainter, rect: QRectF, patches: Array) -> float:
        """Paint `patches` in a titled row at the top of `rect`, and return the height used."""
        font, gap = self._get_font(SMALL_FONT_SCALE), 3 * theme.get_ui_scale(self)
        title_rect = QRectF(rect.left(), rect.top(), rect.width(), 1.4 * font.pixelSize())
        painter.setPen(theme.get_color(self, ColorRole.PlaceholderText))
        draw_text(painter, title_rect, "Top-activating patches", font)
        count, rows, columns = patches.shape
        scale = min(((rect.width() + gap) / count - gap) / columns, 0.11 * rect.height() / rows)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for index, pixels in enumerate(GRAY.to_pixels(patches)):
            left = rect.left() + index * (scale * columns + gap)
            target = QRectF(left, title_rect.bottom(), scale * columns, scale * rows)
            painter.drawImage(target, to_qimage(pixels))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        return float(title_rect.height() + scale * rows)

    def _paint_operands(
        self, painter: QPainter, rect: QRectF, operands: tuple[MatrixOperand, ...]
    ) -> float:
        """Paint `operands` side by side, each as a grid of heatmaps, and return the height used."""
        font = self._get_font(SMALL_FONT_SCALE)
        line_height = 1.4 * self._get_font(SMALL_FONT_SCALE).pixelSize()
        gap = 1.3 * font.pixelSize()
        width = (rect.width() - gap * (len(operands) - 1)) / len(operands)
        plane_count, rows, columns = operands[0].values.shape

        def compute_cell_size(grid_columns: int) -> float:
            grid_rows = math.ceil(plane_count / grid_columns)
            return float(
                min(
                    (width + 3) / grid_columns - 3,
                    ((rect.height() - line_height + 3) / grid_rows - 3) * columns / rows,
                )
                / columns
            )

        grid_columns = max(range(1, plane_count + 1), key=compute_cell_size)
        cell_size = max(compute_cell_size(grid_columns), 0.1)
        height = math.ceil(plane_count / grid_columns) * (rows * cell_size + 3)
        for operand_index, operand in enumerate(operands):
            left = rect.left() + operand_index * (width + gap)
            painter.setPen(theme.get_color(self, ColorRole.PlaceholderText))
            draw_text(
                painter,
                QRectF(left - gap / 2, rect.top(), width + gap, line_height),
                operand.title,
                font,
                ALIGN_CENTER,
            )
            painter.setPen(theme.get_color(self, ColorRole.Text))
            draw_text(
                painter,
                QRectF(left - gap, rect.top() + line_height, gap, height),
                operand.operator,
                self._get_font(1.1),
                ALIGN_CENTER,
            )
            left += (width - grid_columns * (columns * cell_size + 3) + 3) / 2
            for index, (values, pixels) in enumerate(
                zip(operand.values, operand.colormap.to_pixels(operand.values), strict=True)
            ):
                grid_row, grid_column = divmod(index, grid_columns)
                corner = QPointF(
                    left + grid_column * (columns * cell_size + 3),
                    rect.top() + line_height + grid_row * (rows * cell_size + 3),
                )
                painter.drawImage(
                    QRectF(corner.x(), corner.y(), columns * cell_size, rows * cell_size),
                    to_qimage(pixels),
                )
                if cell_size >= _CELL_WIDTH_EM * _MIN_CELL_FONT_PIXELS:
                    self._paint_cell_values(painter, corner, cell_size, values, pixels)
        return float(line_height + height)

    def _paint_cell_values(
        self, painter: QPainter, corner: QPointF, cell_size: float, values: Array, pixels: Array
    ) -> None:
        """Write each of `values` on its cell, in a color that contrasts with `pixels`."""
        font = resize_font(self._get_font(), min(cell_size / _CELL_WIDTH_EM, self._font_pixels))
        for (y, x), value in np.ndenumerate(values):
            painter.setPen(overlays.get_text_color(int(pixels[y, x])))
            text = _format_cell_value(value)
            draw_text(
                painter,
                QRectF(
                    corner.x() + x * cell_size - 4,
                    corner.y() + y * cell_size,
                    cell_size + 8,
                    cell_size,
                ),
                text,
                font,
                ALIGN_CENTER,
            )

    def _paint_bars(self, painter: QPainter, rect: QRectF, bars: BarChartData) -> None:
        """Paint a horizontal bar chart with its thresholds.

        If not all bars fit, paint the marked bar and the highest others.
        """
        font = self._get_font(SMALL_FONT_SCALE)
        line_height = 1.3 * self._get_font(SMALL_FONT_SCALE).pixelSize()
        rect = rect.adjusted(0, line_height * bool(bars.title), 0, -len(bars.cutoffs) * line_height)
        ranked = sorted(
            range(len(bars.values)), key=lambda i: (i != bars.highlighted_index, -bars.values[i])
        )
        visible = sorted(ranked[: max(int(rect.height() // line_height), 1)])
        title = bars.title + f" (top {len(visible)})" * (
            len(bars.title) > 0 and len(visible) < len(ranked)
        )
        painter.setPen(theme.get_color(self, ColorRole.PlaceholderText))
        draw_text(
            painter,
            QRectF(rect.left(), rect.top() - line_height, rect.width(), line_height),
            title,
            font,
            overflow=Overflow.SHORTEN,
        )
        pitch = min(max(rect.height() / len(visible), line_height), 3 * line_height)
        font_size = font.pixelSize()
        label_width = min(
            0.62 * font_size * (max(len(bars.labels[i]) for i in visible) + 1), 0.35 * rect.width()
        )
        left, length = rect.left() + label_width + 4, rect.width() - label_width - 3.6 * font_size
        max_value = max(bars.axis_max, *bars.values, *(value for _, value in bars.cutoffs))
        for position, index in enumerate(visible):
            top, value = rect.top() + position * pitch, bars.values[index]
            track = QRectF(left, top + 0.14 * pitch, length, 0.72 * pitch)
            painter.fillRect(track, theme.get_color(self, ColorRole.AlternateBase))
            track.setWidth(length * max(value, 0) / max_value)
            is_highlighted = index == bars.highlighted_index
            role = ColorRole.Highlight if is_highlighted else ColorRole.PlaceholderText
            painter.fillRect(track, theme.get_color(self, role))
            painter.setPen(theme.get_color(self, ColorRole.Text))
            draw_text(
                painter,
                QRectF(rect.left(), top, label_width, pitch),
                bars.labels[index],
                font,
                ALIGN_RIGHT,
            )
            number = f"{value:.{bars.decimals}f}".replace("-", "−")
            draw_text(
                painter,
                QRectF(left + length, top, 3.3 * font_size, pitch),
                number,
                font,
                ALIGN_RIGHT,
            )
        for position, (name, value) in enumerate(bars.cutoffs):
            x = left + length * max(value, 0) / max_value
            bottom = rect.top() + len(visible) * pitch + position * line_height
            color = theme.get_color(self, (ColorRole.Text, ColorRole.BrightText)[position % 2])
            painter.setPen(
                QPen(
                    color,
                    theme.get_ui_scale(self),
                    (Qt.PenStyle.DashLine, Qt.PenStyle.SolidLine)[position % 2],
                )
            )
            painter.drawLine(QPointF(x, rect.top()), QPointF(x, rect.top() + len(visible) * pitch))
            label_left = min(max(x - 5 * font_size, rect.left()), rect.right() - 10 * font_size)
            draw_text(
                painter,
                QRectF(label_left, bottom, 10 * font_size, line_height),
                name,
                font,
                ALIGN_CENTER,
            )

    def _paint_tanh_plot(self, painter: QPainter, rect: QRectF, total: float) -> None:
        """Plot the tanh nonlinearity of the pooling step, and mark the pooled sum `total`."""
        font = self._get_font(SMALL_FONT_SCALE)
        line_height = 1.3 * self._get_font(SMALL_FONT_SCALE).pixelSize()
        plot_rect = rect.adjusted(1.5 * line_height, line_height / 2, -line_height, -line_height)
        ui_scale = theme.get_ui_scale(self)
        plot_rect.setHeight(min(plot_rect.height(), 0.6 * plot_rect.width()))

        def map_point(x: float, y: float) -> QPointF:
            return QPointF(
                plot_rect.left() + x / POOLING_WEIGHT_SUM * plot_rect.width(),
                plot_rect.bottom() - y * plot_rect.height(),
            )

        axis_color = theme.get_color(self, ColorRole.PlaceholderText)
        painter.strokePath(
            overlays.build_polyline(
                [map_point(0, 1), map_point(0, 0), map_point(POOLING_WEIGHT_SUM, 0)]
            ),
            QPen(axis_color, ui_scale),
        )
        curve = overlays.build_polyline(
            [map_point(x, math.tanh(x)) for x in np.linspace(0, POOLING_WEIGHT_SUM, 30)]
        )
        painter.strokePath(curve, QPen(theme.get_color(self, ColorRole.Highlight), 2 * ui_scale))
        value = math.tanh(total)
        guide = overlays.build_polyline(
            [map_point(total, 0), map_point(total, value), map_point(0, value)]
        )
        painter.strokePath(guide, QPen(axis_color, ui_scale, Qt.PenStyle.DotLine))
        painter.setPen(axis_color)
        draw_text(
            painter,
            QRectF(plot_rect.left(), plot_rect.bottom(), plot_rect.width(), line_height),
            "weighted sum (no cell active to all active)",
            font,
            ALIGN_CENTER,
            Overflow.SHORTEN,
        )
        for y in (0, 1):
            draw_text(
                painter,
                QRectF(
                    rect.left(), map_point(0, y).y() - line_height / 2, line_height, line_height
                ),
                str(y),
                font,
                ALIGN_RIGHT,
            )
        painter.setBrush(theme.VERMILION)
        painter.drawEllipse(map_point(total, value), 5 * ui_scale, 5 * ui_scale)


def _format_cell_value(value: float) -> str:
    """Format `value` in as few characters as possible, such as ".25", "0" or "1"."""
    if abs(value) < 0.005:
        return "0"
    return f"{value:.0f}" if abs(value) > 0.995 else f"{value:.2f}".replace("0.", ".")


def _count_chart_lines(explanation: Explanation) -> float:
    """Return the least height of the charts of `explanation`, in multiples of the font size."""
    if bars := explanation.bar_chart:
        return 0.5 + 1.2 * (min(len(bars.values), 6) + len(bars.cutoffs) + bool(bars.title))
    return 0 if explanation.tanh_input is None else 6
