"""The confusion matrix panel."""

from collections.abc import Sequence
from typing import override

from PyQt6.QtCore import QRect, QRectF
from PyQt6.QtGui import QFont, QFontMetrics, QPainter

from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels import results
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, ALIGN_RIGHT, draw_text

_LABEL_GAP, _MIN_FONT_PIXELS = 4, 6
_DIGIT_ASPECT = 0.75
"""The width of a digit with its spacing, relative to the font size."""


class ConfusionPanel(InteractivePanel):
    """Confusion matrix: rows are true classes, columns predicted. A click selects examples."""

    has_cells = True

    @override
    def handle_click(self, position: TilePosition) -> None:
        if self.image:
            self.controller.update_view(confusion_cell=self.get_cell_at(position))

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        super().handle_output(output)
        self._update_subscription()  # The margins depend on the labels.
        return output.workspace.view_state.confusion_cell

    @override
    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        if not (confusion := results.get_confusion_matrix(output)):
            return ""
        actual, predicted = self.get_cell_at(position)
        count = confusion.counts[actual, predicted]
        return f"{confusion.labels[actual]} predicted as {confusion.labels[predicted]}: {count}"

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        if not (confusion := results.get_confusion_matrix(output)):
            return
        rect, font = self.get_tile_rect(0), QFont(theme.get_font(self, theme.SMALL_FONT_SCALE))
        cell_size = rect.width() / len(confusion.labels)

        def get_cell_rect(row: int, column: int) -> QRectF:
            return QRectF(
                rect.left() + column * cell_size, rect.top() + row * cell_size, cell_size, cell_size
            )

        for cell in (
            output.workspace.view_state.confusion_cell,
            self.hovered and self.get_cell_at(self.hovered),
        ):
            if cell:
                overlays.draw_rect(painter, get_cell_rect(*cell), overlays.WHITE, 1)
        if cell_size < _MIN_FONT_PIXELS:
            return
        painter.setClipping(False)
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        margin = self._label_margin
        font.setPixelSize(min(font.pixelSize(), int(cell_size)))
        while (
            font.pixelSize() > _MIN_FONT_PIXELS and _measure_labels(confusion.labels, font) > margin
        ):
            font.setPixelSize(font.pixelSize() - 1)
        for index, label in enumerate(confusion.labels):
            label_rect = QRectF(-margin, index * cell_size, margin - _LABEL_GAP, cell_size)
            draw_text(painter, label_rect.translated(rect.topLeft()), label, font, ALIGN_RIGHT)
            painter.save()
            painter.translate(rect.bottomLeft())
            painter.rotate(-90)
            draw_text(painter, label_rect, label, font, ALIGN_RIGHT)
            painter.restore()
        digit_count = len(str(confusion.counts.max()))
        fitting_size = int(cell_size / (_DIGIT_ASPECT * digit_count))
        font.setPixelSize(max(min(font.pixelSize(), fitting_size), _MIN_FONT_PIXELS))
        for row, column in zip(*confusion.counts.nonzero(), strict=True):
            cell_rect = get_cell_rect(row, column)
            center = (cell_rect.center() - rect.topLeft()) * (image.tiles.width / rect.width())
            painter.setPen(
                overlays.get_text_color(int(image.pixels[int(center.y()), int(center.x())]))
            )
            count = str(confusion.counts[row, column])
            draw_text(painter, cell_rect.adjusted(-3, 0, 3, 0), count, font, ALIGN_CENTER)

    @property
    @override
    def _available_rect(self) -> QRect:
        """The area for the matrix, with margins for the row and column labels."""
        return super()._available_rect.adjusted(self._label_margin, 0, 0, -self._label_margin)

    @property
    def _label_margin(self) -> int:
        """The width of the longest label in pixels, up to a third of the panel's shorter side."""
        confusion = self.output and results.get_confusion_matrix(self.output)
        font = theme.get_font(self, theme.SMALL_FONT_SCALE)
        width = _measure_labels(confusion.labels, font) if confusion else 0
        return min(width, min(self.width(), self.height()) // 3)


def _measure_labels(labels: Sequence[str], font: QFont) -> int:
    """Return the margin in pixels that the longest of `labels` needs in `font`."""
    return max(map(QFontMetrics(font).horizontalAdvance, labels)) + _LABEL_GAP + 2
