"""The overview: a live version of Bax et al.'s Fig. 1, from input image to detections."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, override

import numpy as np
from PyQt6.QtCore import QPoint, QPointF, QRect, QRectF, Qt
from PyQt6.QtGui import (
    QColor,
    QFontMetrics,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PyQt6.QtWidgets import QToolButton, QWidget

from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.displayed_panels import shows_effect_strip
from hnet_viewer.engine.panels.ids import format_layer_id, format_stage_id
from hnet_viewer.engine.panels.overview import (
    OBJECT_FIELD_SPECS,
    compute_input_weights,
    render_relevant_rows,
)
from hnet_viewer.engine.panels.planes import LAYER_TITLES, ROW_STAGES
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.spec import PanelSpec, PanelText
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import PADDING
from hnet_viewer.gui.panels.field import FieldPanel
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.panels.planes import LayerPanel, PlanesPanel
from hnet_viewer.gui.panels.scene import ScenePanel
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.gui.widgets.text_fitting import Overflow, draw_text

_COLUMN_STRETCHES = (17, 21, 21, 21, 20)
_NETWORK_HEIGHT_FRACTION = 0.52
_MIN_FULL_HEIGHT = 320
"""The height, in unscaled pixels, below which only the network's row is displayed."""
_ROW_GAP = 6
_MIN_TILE_WIDTH = 48
_BRANCH_TITLE = "Context compilation"
_BRANCH_SUBTITLE = "A separate model on the same image."
_BRANCH_HINT = " Click a detection to compile that object."


class RelevantPlanesPanel(LayerPanel):
    """The planes of a layer that are most relevant to the focused object."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec, layer: int) -> None:
        super().__init__(controller, spec, layer)
        self._expand_button = name_widget(
            QToolButton(self),
            f"{spec.id}_all",
            f"All planes of layer {layer + 1}",
            "These planes contribute most to the object. Click to show all; Esc returns.",
        )
        self._expand_button.clicked.connect(lambda: self.maximize_requested.emit(spec.id))
        self._expand_button.setVisible(not controller.pixel_ratio)
        controller.observe_value(
            lambda workspace: len(workspace.model.get_plane_names(layer)), self._set_plane_count
        )

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._expand_button.setFont(theme.get_font(self, SMALL_FONT_SCALE))
        width = self._expand_button.sizeHint().width()
        self._expand_button.setGeometry(
            self.width() - width - 4, 3, width, self.body_rect.top() - 3
        )

    def _set_plane_count(self, plane_count: int) -> None:
        self._expand_button.setText(f"All {plane_count}")
        self.resizeEvent(None)

    @override
    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        text = super().format_text(output, image)
        if self.controller.pixel_ratio:  # An export has no button to show the count.
            count = len(output.workspace.model.get_plane_names(self.layer))
            text = text._replace(note=f"{len(image.source)} of {count} planes")
        if target := output.focus and output.focus.target:
            title = f"{self.spec.title} ({target.label})"
            title_width = QFontMetrics(theme.get_font(self, bold=True)).horizontalAdvance(title)
            if title_width + 2 * PADDING < self._expand_button.x():
                text = text._replace(title=title)
        return text


class NetworkOverview(QWidget):
    """The network from input to detections, and below it the context model as a separate branch.

    Hovering over a plane magnifies it and draws its incoming connections.
    """

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__()
        name_widget(self, spec.id, spec.title)
        self._controller, self._is_export = controller, bool(controller.pixel_ratio)

        def create_child[Child: QWidget](
            widget_class: Callable[..., Child], panel_id: str, **changes: Any
        ) -> Child:
            child_spec = replace(get_panel_spec(panel_id), **changes)
            child = widget_class(controller, child_spec, **child_spec.widget_options)
            child.setParent(self)
            return child

        self._input_panel = create_child(ScenePanel, "scene")
        self._normalized_panel = create_child(PlanesPanel, format_stage_id(0, "input"))
        self._layer_panels = [
            create_child(
                RelevantPlanesPanel,
                format_layer_id(layer),
                title=title,
                min_tile_width=_MIN_TILE_WIDTH,
                renderer=partial(render_relevant_rows, layer=layer),
            )
            for layer, title in enumerate(LAYER_TITLES)
        ]
        self._detections_panel = create_child(ScenePanel, "detections")
        self._context_panels = [create_child(FieldPanel, item.id) for item in OBJECT_FIELD_SPECS]
        self._magnifier_panel = create_child(PlanesPanel, format_stage_id(0, "simple"))
        self._magnifier_panel.setObjectName("magnifier")
        self._connections = _ConnectionOverlay(self)
        self._connections.raise_()
        self._magnifier_panel.hide()
        for panel in (
            self._input_panel,
            self._normalized_panel,
            self._detections_panel,
            *self._layer_panels,
        ):
            panel.hover_changed.connect(lambda panel=panel: self._on_hover_changed(panel))
        self._branch_rect = QRect()
        """The frame around the context branch; empty if the branch is hidden."""

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        ui_scale, height = theme.get_ui_scale(self), self.height()
        has_strip = shows_effect_strip(self._controller.workspace)
        has_branch = not has_strip and height >= _MIN_FULL_HEIGHT * ui_scale
        network_height = round(_NETWORK_HEIGHT_FRACTION * height) if has_branch else height
        gutter = round(22 * ui_scale)
        columns = _split_columns(
            QRect(0, 0, self.width(), network_height), _COLUMN_STRETCHES, gutter
        )
        for panel, rect in zip(self._network_panels, columns, strict=True):
            panel.setGeometry(rect)
        top = network_height + _ROW_GAP
        self._normalized_panel.setGeometry(0, top, columns[0].width(), height - top)
        self._branch_rect = QRect()
        if has_branch:
            self._branch_rect = QRect(QPoint(columns[1].left(), top + 2), self.rect().bottomRight())
        margin = round(6 * ui_scale)
        body = self._branch_rect.adjusted(margin, round(24 * ui_scale), -margin, -margin)
        rects = _split_columns(body, (1,) * len(self._context_panels), gutter)
        for field_panel, rect in zip(self._context_panels, rects, strict=True):
            field_panel.setGeometry(rect)
        for lower_panel in (self._normalized_panel, *self._context_panels):
            lower_panel.setVisible(has_branch)
        self._magnifier_panel.setGeometry(self._detections_panel.geometry())
        self._connections.setGeometry(self.rect())

    @override
    def changeEvent(self, event: object) -> None:
        self.resizeEvent(None)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_chain(
                painter, self._network_panels, theme.get_color(self, theme.ColorRole.Highlight)
            )
            if not self._branch_rect.isEmpty():
                self._paint_branch(painter)

    @property
    def _network_panels(self) -> list[QWidget]:
        return [self._input_panel, *self._layer_panels, self._detections_panel]

    def _paint_arrow(self, painter: QPainter, points: list[QPointF], color: QColor) -> None:
        """Paint a polyline through `points`, with an arrowhead that points to the right."""
        ui_scale, tip = theme.get_ui_scale(self), points[-1]
        path = overlays.build_polyline(points)
        head = [tip + QPointF(-5, -5) * ui_scale, tip, tip + QPointF(-5, 5) * ui_scale]
        path.addPath(overlays.build_polyline(head))
        painter.strokePath(path, QPen(color, 2.2 * ui_scale))

    def _paint_chain(self, painter: QPainter, panels: Sequence[QWidget], color: QColor) -> None:
        """Paint an arrow from each of `panels` to the next."""
        for source, target in pairwise(panel.geometry() for panel in panels):
            y = source.center().y()
            self._paint_arrow(
                painter, [QPointF(source.right() + 4, y), QPointF(target.left() - 4, y)], color
            )

    def _paint_branch(self, painter: QPainter) -> None:
        """Paint the context branch's frame and heading, and its arrows from the input image."""
        ui_scale, frame = theme.get_ui_scale(self), QRectF(self._branch_rect).adjusted(1, 0, -1, -1)
        painter.setPen(QPen(theme.GREEN, 1.2 * ui_scale))
        painter.drawRoundedRect(frame, 8, 8)
        heading = QRectF(
            frame.x() + 12 * ui_scale, frame.y(), frame.width() - 24 * ui_scale, 24 * ui_scale
        )
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        title_width = draw_text(painter, heading, _BRANCH_TITLE, theme.get_font(self, bold=True))
        painter.setPen(theme.get_color(self, theme.ColorRole.PlaceholderText))
        draw_text(
            painter,
            heading.adjusted(title_width + 12 * ui_scale, 0, 0, 0),
            _BRANCH_SUBTITLE + _BRANCH_HINT * (not self._is_export),
            theme.get_font(self, SMALL_FONT_SCALE),
            overflow=Overflow.OMIT,
        )
        source = self._input_panel.geometry()
        start = QPointF(source.right() + 1, source.top() + 0.65 * source.height())
        x, y = start.x() + 7 * ui_scale, self._context_panels[0].geometry().center().y()
        points = [start, QPointF(x, start.y()), QPointF(x, y), QPointF(frame.left() - 2, y)]
        self._paint_arrow(painter, points, theme.GREEN)
        self._paint_chain(painter, self._context_panels, theme.GREEN)

    def _on_hover_changed(self, panel: InteractivePanel) -> None:
        """Update the magnifier, connections and position markers for the hover in `panel`."""
        position, plane = panel.hovered, None
        self._connections.lines = []
        if isinstance(panel, LayerPanel) and position:
            plane = panel.get_plane_at(position.tile)
            self._connections.lines = self._compute_connections(
                panel, position.tile // len(ROW_STAGES)
            )
        if plane:
            self._magnifier_panel.show_stage(plane.layer, plane.stage)
            self._magnifier_panel.show_tile(plane.index)
        self._magnifier_panel.setVisible(plane is not None)
        self._connections.setVisible(bool(self._connections.lines))
        self._connections.update()
        marker = (
            (position.x, position.y) if position and not isinstance(panel, LayerPanel) else None
        )
        for layer_panel in self._layer_panels:
            if marker != layer_panel.marker:
                layer_panel.marker = marker
                layer_panel.update()

    def _compute_connections(
        self, panel: LayerPanel, row: int
    ) -> list[tuple[QRectF, QRectF, float]]:
        """Return (source rect, target rect, weight in -1..1) for each displayed input of `row`."""
        source: InteractivePanel = (
            self._layer_panels[panel.layer - 1] if panel.layer else self._normalized_panel
        )
        if source.isHidden():
            source = self._input_panel
        if not (panel.output and source.image):
            return []
        model = panel.output.workspace.model
        weights = compute_input_weights(model, panel.layer, panel.plane_indices[row])
        source_planes = source.plane_indices if isinstance(source, LayerPanel) else (0,)
        relative_weights = weights / (abs(weights).max() or 1)
        group_size = source.image.tiles.group_size
        target = panel.get_tile_rect(row * len(ROW_STAGES)).translated(QPointF(panel.pos()))
        return [
            (
                source.get_tile_rect(tile).translated(QPointF(source.pos())),
                target,
                float(relative_weights[source_planes[tile // group_size]]),
            )
            for tile in source.image.tiles.visible_indices[group_size - 1 :: group_size]
            if source_planes[tile // group_size] < len(relative_weights)
        ]


def _split_columns(rect: QRect, stretches: Sequence[int], gutter: int) -> list[QRect]:
    """Split `rect` into columns with widths proportional to `stretches`, `gutter` pixels apart."""
    available_width = rect.width() - gutter * (len(stretches) - 1)
    edges = (np.cumsum([0, *stretches]) * available_width // sum(stretches)).tolist()
    return [
        QRect(rect.x() + left + index * gutter, rect.y(), right - left, rect.height())
        for index, (left, right) in enumerate(pairwise(edges))
    ]


class _ConnectionOverlay(QWidget):
    """Transparent overlay that draws the incoming connections of the hovered plane."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setObjectName("links")
        self.lines: list[tuple[QRectF, QRectF, float]] = []
        self.hide()

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for source, target, weight in self.lines:
                start = QPointF(source.right(), source.center().y())
                end = QPointF(target.left(), target.center().y())
                control_offset, path = QPointF((end.x() - start.x()) / 2, 0), QPainterPath(start)
                path.cubicTo(start + control_offset, end - control_offset, end)
                color = QColor(theme.ORANGE if weight > 0 else theme.SKY_BLUE)
                color.setAlphaF(0.15 + 0.8 * weight**2)
                painter.strokePath(
                    path, QPen(color, (0.5 + 3.5 * weight**2) * theme.get_ui_scale(self))
                )
                painter.setPen(QPen(color, 2))
                painter.drawRect(source)
