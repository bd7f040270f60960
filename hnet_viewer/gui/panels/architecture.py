"""The architecture diagram: one column per stage of the network."""

from itertools import accumulate, groupby, pairwise
from typing import override

from PyQt6.QtCore import QPointF, QRect, QRectF, QSizeF, Qt
from PyQt6.QtGui import QColor, QFont, QPainter, QPaintEvent, QPen

from hnet_viewer.engine.panels.architecture import ArchitectureDiagram, DiagramStage, Supervision
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import Panel, to_qimage
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.widgets.text_fitting import (
    ALIGN_CENTER,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    Overflow,
    draw_text,
)

_SUPERVISION_COLORS = frozendict(
    {
        Supervision.FIXED: overlays.GRAY,
        Supervision.UNSUPERVISED: theme.SKY_BLUE,
        Supervision.SUPERVISED: theme.ORANGE,
    }
)
# Lengths are in ems of the diagram's font, which grows with the panel.
_MIN_WIDTH, _MIN_HEIGHT, _MAX_HEIGHT = 62, 29, 34
_HEADER_WIDTH, _LINE_HEIGHT, _GAP = 5.6, 1.3, 0.5
_STACK_OFFSET = 0.45


class ArchitecturePanel(Panel):
    """Panel that paints an `ArchitectureDiagram` as large as fits."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self.diagram: ArchitectureDiagram | None = None
        RendererSubscription(controller, self, spec.renderer, self._show_diagram)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.paint_background(painter)
            self.paint_heading(painter)
            if self.diagram:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self._paint_diagram(painter, self.diagram)

    @property
    @override
    def content_rect(self) -> QRect:
        """The rectangle of the diagram, which is centered in a tall panel."""
        body = self.body_rect
        margin = max(round((body.height() - _MAX_HEIGHT * self._em) / 2), 0)
        return body.adjusted(0, margin, 0, -margin)

    @property
    def _em(self) -> float:
        """The font size of the diagram in pixels."""
        body = self.body_rect
        return max(min(body.width() / _MIN_WIDTH, body.height() / _MIN_HEIGHT), 1)

    def _show_diagram(self, diagram: ArchitectureDiagram) -> None:
        self.diagram = diagram
        self.set_heading(self.spec.title, diagram.note)
        self.update()

    def _paint_diagram(self, painter: QPainter, diagram: ArchitectureDiagram) -> None:
        """Paint the row headers, and each stage's column."""
        em, body, stages = self._em, QRectF(self.content_rect), diagram.stages
        line, gap = _LINE_HEIGHT * em, _GAP * em
        band = 2 * line + gap
        picture = (body.height() - 5.5 * line - 2 * band - 4 * gap) / 2
        heights = 3.5 * line + gap, picture, line + gap, picture, line + gap, band + gap, band
        rows = [
            QRectF(body.left(), top, body.width(), bottom - top)
            for top, bottom in pairwise(accumulate(heights, initial=body.top()))
        ]
        titles, planes, sizes, fields, field_sizes, weights, analogies = rows
        weights.setHeight(band)
        left = body.left() + _HEADER_WIDTH * em
        width = (body.right() - left) / len(stages)

        def get_cell(row: QRectF, index: int, span: int = 1) -> QRectF:
            cell = QRectF(left + index * width, row.top(), span * width, row.height())
            return cell.adjusted(gap / 2, 0, -gap / 2, 0)

        painter.setPen(theme.get_color(self, theme.ColorRole.PlaceholderText))
        for row, text in (
            (planes, "Planes\n(feature\nmaps)"),
            (fields, "Receptive\nfield"),
            (weights, "Weights"),
            (analogies, "Only an\nanalogy"),
        ):
            header = QRectF(row.left() + 1, row.top(), _HEADER_WIDTH * em - 1, row.height())
            self._paint_lines(painter, header, text, align=ALIGN_LEFT)
        outlines = []
        for index, stage in enumerate(stages):
            self._paint_title(painter, get_cell(titles, index), stage)
            cell = get_cell(planes, index)
            outlines.append(
                self._paint_planes(painter, cell, stage, diagram)
                if stage.planes
                else self._paint_scores(painter, cell, diagram)
            )
            self._paint_field(painter, get_cell(fields, index), stage, diagram)
            painter.setPen(theme.get_color(self, theme.ColorRole.Text))
            field_text = "{}×{} px".format(*stage.field_size)
            for row, text in ((sizes, stage.size_text), (field_sizes, field_text)):
                self._paint_lines(painter, get_cell(row, index).adjusted(0, 0, 0, -gap / 2), text)
            if stage.supervision:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(_SUPERVISION_COLORS[stage.supervision])
                painter.drawRoundedRect(get_cell(weights, index), gap, gap)
                painter.setPen(theme.NEAR_BLACK)
                self._paint_lines(painter, get_cell(weights, index), stage.supervision.value)
        for source, target in pairwise(outlines):
            self._paint_arrow(painter, source.right(), target.left(), planes.center().y())
        for analogy, group in groupby(range(len(stages)), lambda index: stages[index].analogy):
            indices = list(group)
            cell = get_cell(analogies, indices[0], len(indices)).adjusted(0, 0, 0, -1)
            color = theme.get_color(self, theme.ColorRole.PlaceholderText)
            painter.setPen(QPen(color, em / 12, Qt.PenStyle.DashLine))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(cell, gap, gap)
            painter.setPen(theme.get_color(self, theme.ColorRole.Text))
            self._paint_lines(painter, cell, analogy)

    def _paint_title(self, painter: QPainter, cell: QRectF, stage: DiagramStage) -> None:
        """Paint the symbol, the name and the operation of `stage`."""
        top, line = cell.top(), _LINE_HEIGHT * self._em
        for text, height, font, role in (
            (stage.symbol, 1.5 * line, self._get_font(1.6, True), theme.ColorRole.Text),
            (stage.name, line, self._get_font(), theme.ColorRole.Text),
            (stage.operation, line, self._get_font(0.9), theme.ColorRole.PlaceholderText),
        ):
            painter.setPen(theme.get_color(self, role))
            rect = QRectF(cell.left(), top, cell.width(), height)
            draw_text(painter, rect, text, font, ALIGN_CENTER, Overflow.SHORTEN)
            top += height

    def _paint_planes(
        self, painter: QPainter, cell: QRectF, stage: DiagramStage, diagram: ArchitectureDiagram
    ) -> QRectF:
        """Paint the planes of `stage` as a stack, and return its bounding rectangle.

        A plane's side is proportional to the fourth root of its cells per side.
        """
        offset = _STACK_OFFSET * self._em
        max_depth = offset * (max(len(other.planes) for other in diagram.stages) - 1)
        bounds = QSizeF(cell.width() - 1.2 * self._em, cell.height()) - QSizeF(max_depth, max_depth)
        height, width = stage.planes[0].shape
        size = QSizeF(width, height).scaled(bounds, Qt.AspectRatioMode.KeepAspectRatio)
        size *= (width / diagram.stages[0].planes[0].shape[1]) ** 0.25
        depth = offset * (len(stage.planes) - 1)
        outline = QRectF(QPointF(), size + QSizeF(depth, depth))
        outline.moveCenter(cell.center())
        for index, pixels in reversed(list(enumerate(stage.planes))):
            corner = outline.topLeft() + QPointF(index * offset, depth - index * offset)
            rect = QRectF(corner, size).toRect()
            painter.fillRect(rect.adjusted(-1, -1, 1, 1), overlays.GRAY)
            painter.drawImage(rect, to_qimage(pixels))
        return outline

    def _paint_scores(
        self, painter: QPainter, cell: QRectF, diagram: ArchitectureDiagram
    ) -> QRectF:
        """Paint a bar for each of the top class scores, and return their bounding rectangle."""
        em, font = self._em, self._get_font(0.9)
        pitch = min(cell.height() / len(diagram.class_scores), 1.7 * em)
        outline = QRectF(0, 0, cell.width() - em, pitch * len(diagram.class_scores))
        outline.moveCenter(cell.center())
        color = QColor(theme.ORANGE)
        color.setAlphaF(0.55)
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        for index, (label, score) in enumerate(diagram.class_scores):
            bar = QRectF(
                outline.left(), outline.top() + index * pitch, outline.width(), 0.9 * pitch
            )
            painter.fillRect(bar, theme.get_color(self, theme.ColorRole.Window))
            fraction = min(max(score / diagram.max_score, 0), 1)
            painter.fillRect(bar.adjusted(0, 0, (fraction - 1) * bar.width(), 0), color)
            bar.adjust(em / 4, 0, -em / 4, 0)
            text = f"{score:z.1f}".replace("-", "−")
            score_width = draw_text(painter, bar, text, font, ALIGN_RIGHT)
            draw_text(painter, bar.adjusted(0, 0, -score_width - em / 4, 0), label, font)
        return outline

    def _paint_field(
        self, painter: QPainter, cell: QRectF, stage: DiagramStage, diagram: ArchitectureDiagram
    ) -> None:
        """Paint the image, dimmed outside the receptive field of a central cell of `stage`."""
        height, width = diagram.image.shape
        size = QSizeF(width, height).scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatio)
        rect = QRectF(QPointF(), size)
        field = QRectF(QPointF(), QSizeF(*stage.field_size) * (size.width() / width))
        rect.moveCenter(cell.center())
        field.moveCenter(cell.center())
        image = to_qimage(diagram.image)
        painter.drawImage(rect, image)
        painter.fillRect(rect, QColor(0, 0, 0, 70))
        painter.save()
        painter.setClipRect(field)
        painter.drawImage(rect, image)
        painter.restore()
        margin = (line_width := max(self._em / 8, 1)) / 2
        field.adjust(-margin, -margin, margin, margin)
        painter.setPen(QPen(theme.YELLOW, line_width, join=Qt.PenJoinStyle.MiterJoin))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(field)

    def _paint_arrow(self, painter: QPainter, left: float, right: float, y: float) -> None:
        """Paint a horizontal arrow in the gap from `left` to `right`."""
        head = 0.3 * self._em
        tip = QPointF(right - head, y)
        color = theme.get_color(self, theme.ColorRole.PlaceholderText)
        painter.setPen(QPen(color, self._em / 8, cap=Qt.PenCapStyle.RoundCap))
        for start in (
            QPointF(left + head, y),
            tip - QPointF(head, head),
            tip - QPointF(head, -head),
        ):
            painter.drawLine(start, tip)

    def _paint_lines(
        self, painter: QPainter, rect: QRectF, text: str, align: float = ALIGN_CENTER
    ) -> None:
        """Paint the lines of `text`, centered vertically in `rect`."""
        lines, height = text.splitlines(), _LINE_HEIGHT * self._em
        for index, line in enumerate(lines):
            top = rect.center().y() + (index - len(lines) / 2) * height
            line_rect = QRectF(rect.left(), top, rect.width(), height)
            draw_text(painter, line_rect, line, self._get_font(), align, Overflow.SHORTEN)

    def _get_font(self, scale: float = 1, bold: bool = False) -> QFont:
        """Return a font of `scale` ems."""
        font = QFont(theme.get_font(self, bold=bold))
        font.setPixelSize(max(round(scale * self._em), 1))
        return font
