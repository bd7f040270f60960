"""Panels for the update of one context cell, after Teichert and Malaka's Figs. 1 and 3."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import override

import numpy as np
from PyQt6.QtCore import QPointF, QRectF
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen

from hnet_viewer.arrays import Array
from hnet_viewer.context.explain import CellUpdate, NeighborTerm
from hnet_viewer.context.state import FieldState
from hnet_viewer.display.field import FieldQuantity
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.fields import FieldVariant
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.panels.field import GRADIENT_COLOR, FieldPanel
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, Overflow, draw_text

_R_COLOR = theme.VERMILION


class ProbeFieldPanel(FieldPanel):
    """A field with a draggable probe cell. On v and r, it has its r and g(p + r), as in Fig. 1."""

    def __init__(
        self,
        controller: WorkspaceController,
        spec: PanelSpec,
        quantity: FieldQuantity,
        variant: FieldVariant,
    ) -> None:
        super().__init__(controller, spec, quantity, variant)
        self.toolbox = None

    @override
    def select_at(self, position: TilePosition) -> None:
        probe = self.controller.workspace.view_state.probe
        self.controller.update_view(probe=replace(probe, field_point=position.clamped_point))

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        self.select_at(current)
        return True

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        super().handle_output(output)
        return output.workspace.view_state.probe.field_point

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        (x, y), (height, width) = output.workspace.view_state.probe.field_point, image.extent
        color = overlays.WHITE if self._quantity != "v" else _R_COLOR
        center, *tips = self.paint_cell_vectors(
            painter, image.source, x * width, y * height, color, self._quantity in ("v", "r")
        )
        font = theme.get_font(self, 1.2, bold=True)
        gap = font.pixelSize() / 2
        # Each entry is (anchor, text, color, whether the label is below the anchor).
        labels = [(center, "p", color, False)]
        if tips and (tips[0] - center).manhattanLength() > 4 * gap:
            labels.append(((center + tips[0]) / 2, "r", color, True))
        if len(tips) > 1:
            labels.append((tips[1], "g", GRADIENT_COLOR, True))
        for anchor, text, label_color, is_below in labels:
            rect = QRectF(anchor, anchor).adjusted(-gap, -gap, gap, gap)
            overlays.draw_label(painter, rect, text, label_color, font, is_below)


class NeighborsPanel(Panel):
    """The probed cell's neighbors, and the weighted sums for its new g and r, as in Fig. 3."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self.probed_update: tuple[FieldState, tuple[int, int], CellUpdate] | None = None
        RendererSubscription(controller, self, spec.renderer, self._show_update)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.paint_background(painter)
            self.paint_heading(painter)
            if not self.probed_update:
                return
            state, cell, update = self.probed_update
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            body, terms = QRectF(self.body_rect), (*update.exchanged, *update.local)
            left_rect = QRectF(body.left(), body.top(), 0.55 * body.width(), body.height())
            sum_rect = QRectF(
                left_rect.right() + 10,
                body.top(),
                body.right() - left_rect.right() - 10,
                body.height() / 2 - self.line_height,
            )
            self._paint_neighborhood(
                painter,
                self._paint_captions(
                    painter,
                    left_rect,
                    "g (green) and r + e (orange) of each neighbor",
                    "Percentages: weights in the new r",
                ),
                state,
                cell,
                update,
            )
            sums = (
                (
                    "g′: sum of g, weighted by confidence",
                    update.g,
                    [t.g_weight * t.g for t in terms],
                    GRADIENT_COLOR,
                    "z.2g",
                ),
                (
                    "r′: sum of r + e, weighted by similarity",
                    update.r,
                    [t.r_weight * t.r for t in terms],
                    _R_COLOR,
                    ".1f",
                ),
            )
            for title, total, vectors, color, number_format in sums:
                footer = (
                    f"= ({total[0]:{number_format}}, {total[1]:{number_format}})"
                    if update.g.any()
                    else "No context yet"
                )
                self._paint_vector_sum(
                    painter, self._paint_captions(painter, sum_rect, title, footer), vectors, color
                )
                sum_rect.translate(0, body.height() / 2 + self.line_height)

    def _show_update(self, result: tuple[FieldState, tuple[int, int], CellUpdate]) -> None:
        self.probed_update = result
        self.note = f"t = {result[0].iteration} → {result[0].iteration + 1}"
        self.update()

    def _paint_captions(self, painter: QPainter, rect: QRectF, header: str, footer: str) -> QRectF:
        """Paint `header` and `footer` in `rect`, and return the rectangle between them."""
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        for text, top in ((header, rect.top()), (footer, rect.bottom() - self.line_height)):
            draw_text(
                painter,
                QRectF(rect.left(), top, rect.width(), self.line_height),
                text,
                theme.get_font(self, SMALL_FONT_SCALE),
                ALIGN_CENTER,
                Overflow.SHORTEN,
            )
        return rect.adjusted(4, self.line_height + 4, -4, -self.line_height - 4)

    def _paint_neighborhood(
        self,
        painter: QPainter,
        rect: QRectF,
        state: FieldState,
        cell: tuple[int, int],
        update: CellUpdate,
    ) -> None:
        """Paint `cell` and its neighbors, with their g and r directions and weights."""
        lattice, ui_scale, terms = state.lattice, theme.get_ui_scale(self), update.exchanged
        origin = lattice.positions[cell]
        outlines = [
            lattice.compute_cell_polygon(*index) - origin
            for index in (cell, *((t.row, t.column) for t in terms))
        ]
        scale = min(rect.width(), rect.height()) / (2 * float(np.abs(outlines).max()))

        def map_point(vector: Array | Sequence[float]) -> QPointF:
            return rect.center() + QPointF(vector[0], vector[1]) * scale

        neighbors: list[NeighborTerm | None] = [None, *terms]
        for outline, term in zip(outlines, neighbors, strict=True):
            gray = round(
                45 + 110 * float(np.clip(state.v[(term.row, term.column) if term else cell], 0, 1))
            )
            painter.setPen(QPen(theme.get_color(self, theme.ColorRole.Base), 3))
            painter.setBrush(QColor(gray, gray, gray + 6) if term else QColor("#1c4f80"))
            painter.drawPolygon([map_point(corner) for corner in outline])
            center = np.array(term.e if term else (0.0, 0.0))
            g, r = (term.g, term.r) if term else (update.g, update.r)
            for vector, color in ((g, GRADIENT_COLOR), (r, _R_COLOR)):
                if (length := math.hypot(*vector)) and g.any():
                    overlays.draw_arrow(
                        painter,
                        map_point(center),
                        map_point(center + 0.36 * vector / length),
                        color,
                        2 * ui_scale,
                    )
            painter.setPen(overlays.WHITE)
            label_point = map_point(center + np.array((0, 0.36)))
            text = f"{term.r_weight:.0%}" if term else "new"
            draw_text(
                painter,
                QRectF(label_point.x() - scale / 2, label_point.y() - 10, scale, 20),
                text,
                theme.get_font(self, SMALL_FONT_SCALE),
                ALIGN_CENTER,
            )

    def _paint_vector_sum(
        self, painter: QPainter, rect: QRectF, vectors: list[Array], color: QColor
    ) -> None:
        """Paint `vectors` head to tail, and their sum in `color`, scaled to fit `rect`."""
        path = np.cumsum([(0, 0), *(vector for vector in vectors if vector.any())], axis=0)
        if not (max_coordinate := np.abs(path).max()):
            return
        path = path / max_coordinate
        low, high = path.min(axis=0), path.max(axis=0)
        scale = 0.85 * min(np.divide((rect.width(), rect.height()), np.maximum(high - low, 1e-3)))
        points = [
            rect.center() + QPointF(*((vector - (low + high) / 2) * scale)) for vector in path
        ]
        overlays.draw_arrow(painter, points[0], points[-1], color, 4 * theme.get_ui_scale(self))
        for tail, tip in pairwise(points):
            overlays.draw_arrow(painter, tail, tip, overlays.WHITE, 1.3 * theme.get_ui_scale(self))
