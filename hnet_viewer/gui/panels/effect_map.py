"""The map of a parameter's effect, with its legend and the outline of its detail."""

from typing import override

from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QColor, QPainter

from hnet_viewer.arrays import Box
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels.image_panel import ImagePanel
from hnet_viewer.gui.widgets.text_fitting import draw_text


class EffectMapPanel(ImagePanel):
    """Image panel whose `RenderedImage.source` is a `MapAnnotation`."""

    @override
    def paint_footnote(self, painter: QPainter, rect: QRectF) -> None:
        """Paint a swatch and a label for each color."""
        side, font = rect.height() - 6, theme.get_font(self, theme.SMALL_FONT_SCALE)
        for color, label in self.image.source.swatches if self.image else ():
            painter.fillRect(QRectF(rect.left(), rect.top() + 3, side, side), QColor(*color))
            rect.setLeft(rect.left() + side + 4)
            rect.setLeft(rect.left() + draw_text(painter, rect, label, font) + 10)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        for zoom in image.source.zooms[1:] if 0 in image.tiles.visible_indices else ():
            box = Box(zoom.x, zoom.y, zoom.x + zoom.span, zoom.y + zoom.span)
            self.paint_box(painter, 0, box, QColor("white"), theme.get_ui_scale(self))
