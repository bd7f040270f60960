"""A panel that contains a pyqtgraph plot in the theme's colors."""

import html
from collections.abc import Sequence
from typing import Any, Literal, override

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QEvent, QPointF, QRect, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen, QResizeEvent

from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.content import AUTOMATIC_AXIS, CurveStyle, PlotAxis, PlotContent
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.panels.plot_items import (
    AnnotationItem,
    CurveItem,
    Legend,
    MarkerItem,
    SeriesStyle,
)
from hnet_viewer.gui.panels.plot_view import PlotView
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.theme import SMALL_FONT_SCALE

_PEN_STYLES = frozendict(
    solid=Qt.PenStyle.SolidLine, dashed=Qt.PenStyle.DashLine, dotted=Qt.PenStyle.DotLine
)
_LINE_STYLES = tuple(_PEN_STYLES.values())
_FAINT_OPACITY = 0.7
_SYMBOLS = ("o", "t", "s", "d", "t1", "star", "+")
_MAX_SYMBOL_POINTS = 16
"""Curves with at most this many points have a symbol at each point."""
_LEGEND_GAP = 4
_MAX_LEGEND_FRACTION = 0.4
"""The largest part of the panel's height that the legend may take."""


class PlotPanel(Panel):
    """Panel that displays a `PlotContent`: a line chart with optional annotations."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self._content: PlotContent | None = None
        self._axes = {"bottom": AUTOMATIC_AXIS, "left": AUTOMATIC_AXIS}
        self.lines: list[CurveItem] = []
        self._legend: Legend | None = None
        self.view = PlotView(self)
        self.view.setVisible(not spec.placeholder)
        self._markers = MarkerItem()
        self._markers.setZValue(1)
        self.view.view_box.addItem(self._markers, ignoreBounds=True)
        self.annotations = AnnotationItem(self)
        self.annotations.setZValue(2)
        self.view.view_box.addItem(self.annotations, ignoreBounds=True)
        self._hovered_x: float | None = None
        self.view.scene().sigMouseMoved.connect(self._set_pointer_position)
        self.view.scene().sigMouseClicked.connect(self._on_scene_clicked)
        self._apply_theme()
        RendererSubscription(controller, self, spec.renderer, self._show_content)

    @override
    def list_csv_rows(self) -> list[Sequence[object]]:
        return self._content.list_csv_rows() if self._content else []

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._update_legend()

    @override
    def leaveEvent(self, event: QEvent | None) -> None:
        self._set_pointer_position(None)

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() in (QEvent.Type.PaletteChange, QEvent.Type.FontChange):
            self._apply_theme()
            content, self._content = self._content, None
            if content:
                self._show_content(content)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.paint_background(painter)
            self.paint_heading(painter)
            if self.view.isHidden():
                self.paint_placeholder(painter)
                return
            if self._legend:
                painter.setPen(theme.get_color(self, theme.ColorRole.Text))
                top_left = QRectF(self._plot_rect).adjusted(0, 0, 0, _LEGEND_GAP).bottomLeft()
                self._legend.paint_entries(painter, top_left)

    @property
    def _plot_rect(self) -> QRect:
        legend_height = self._legend.height + _LEGEND_GAP if self._legend else 0
        return self.body_rect.adjusted(0, 0, 0, -legend_height)

    def _show_content(self, content: PlotContent | None) -> None:
        """Display `content`, or the placeholder if it is None."""
        previous, self._content = self._content, content
        self.view.setVisible(content is not None)
        if content is None:
            self.set_heading(self.spec.title)
            self.update()
            return
        chart = content.chart
        self.set_heading(chart.title, content.note)
        if previous is None or _get_structure_key(previous) != _get_structure_key(content):
            self._rebuild_curves(content)
        elif any(
            a.name != b.name for a, b in zip(previous.chart.curves, chart.curves, strict=True)
        ):
            self._update_legend()
        for line, curve in zip(self.lines, chart.curves, strict=True):
            line.set_curve(curve)
        self._configure_axis("bottom", content.x_axis)
        self._configure_axis("left", content.y_axis)
        if content.circles or content.diamonds or len(self._markers.data):
            self._show_markers(content)
        self._update_annotations()
        if self.controller.pixel_ratio:  # An axis measures its tick labels only when it is painted.
            self.view.grab()
            self.view.grid_layout.activate()

    def _configure_axis(self, side: Literal["bottom", "left"], axis: PlotAxis) -> None:
        """Apply the settings in `axis` if they have changed, since redrawing an axis is slow."""
        if axis == self._axes[side]:
            return
        self._axes[side], view_box, is_x = axis, self.view.view_box, side == "bottom"
        self.view.axes[side].setTicks(axis.ticks and [axis.ticks])
        if axis.limits:
            (view_box.setXRange if is_x else view_box.setYRange)(*axis.limits, padding=0.02)
        else:
            view_box.enableAutoRange("x" if is_x else "y")

    def _show_markers(self, content: PlotContent) -> None:
        ui_scale = theme.get_ui_scale(self)
        self._markers.setData(
            pos=np.reshape([*content.circles, *content.diamonds], (-1, 2)),
            symbol=["o"] * len(content.circles) + ["d"] * len(content.diamonds),
            pen=pg.mkPen(theme.get_color(self, theme.ColorRole.Text), width=1.5 * ui_scale),
            brush=None,
            size=12 * ui_scale,
        )

    def _set_pointer_position(self, position: QPointF | None) -> None:
        """Show the preview for the scene `position`, or none if it is None or outside the axes."""
        view_box = self.view.view_box
        is_inside = position is not None and view_box.sceneBoundingRect().contains(position)
        self._hovered_x = view_box.mapSceneToView(position).x() if is_inside else None
        self._update_annotations()

    def _update_annotations(self) -> None:
        if content := self._content:
            preview, x = None, self._hovered_x
            if x is not None and content.previews:
                preview = min(content.previews, key=lambda candidate: abs(candidate.x - x))
            self.annotations.set_annotations(content.guides, preview)

    def _apply_theme(self) -> None:
        self.view.setBackground(theme.get_color(self, theme.ColorRole.Base))
        self.view.setGeometry(self._plot_rect)
        for axis in self.view.axes.values():
            axis.setPen(QPen(theme.get_color(self, theme.ColorRole.Mid), 1))
            axis.setTextPen(theme.get_color(self, theme.ColorRole.Text))
            axis.setTickFont(theme.get_font(self, SMALL_FONT_SCALE))
            axis.setStyle(maxTickLevel=1, maxTextLevel=1)
            axis.label.setFont(theme.get_font(self, SMALL_FONT_SCALE))
        # A tick label at the top of the y axis extends above it by half a line.
        self.view.grid_layout.setContentsMargins(1, self.line_height // 2, 1, 1)
        self.view.axes["bottom"].setHeight(2 * self.line_height + 5)

    def _rebuild_curves(self, content: PlotContent) -> None:
        """Recreate the axis labels, legend and (still empty) line items for `content`."""
        chart, ui_scale = content.chart, theme.get_ui_scale(self)
        for side, label in (("bottom", chart.x_label), ("left", chart.y_label)):
            self.view.axes[side].setLabel(html.escape(label))
            self.view.axes[side].resizeEvent()  # pyqtgraph centers a label only there.
        for line in self.lines:
            self.view.view_box.removeItem(line)
        styles = [_resolve_style(style, ui_scale) for style in content.styles]
        self.lines = [CurveItem(style) for style in styles or _list_styles(chart, ui_scale)]
        for line in self.lines:
            self.view.view_box.addItem(line)
        self._update_legend()

    def _update_legend(self) -> None:
        """Lay out the legend below the axes, where it covers no curve, and resize the plot."""
        self._legend = None
        if self._content and len((chart := self._content.chart).curves) > 1:
            with_groups = len({curve.group for curve in chart.curves}) > 1
            with_theta3 = not chart.has_threshold_axis  # There, the marker shows the value.
            entries = [
                (_format_legend_entry(curve, with_groups, with_theta3), line.series_style)
                for curve, line in zip(chart.curves, self.lines, strict=True)
            ]
            max_row_count = max(int(_MAX_LEGEND_FRACTION * self.height() / self.line_height), 2)
            font = theme.get_font(self, SMALL_FONT_SCALE)
            self._legend = Legend(entries, font, self.body_rect.width(), max_row_count)
        self.view.setGeometry(self._plot_rect)
        self.update()

    def _on_scene_clicked(self, event: Any) -> None:
        """Report the click in data coordinates. A double click also requests maximization."""
        if event.double():
            self.maximize_requested.emit(self.objectName())
        point = self.view.view_box.mapSceneToView(event.scenePos())
        self.notify_click((point.x(), point.y()))


def _resolve_style(style: CurveStyle, ui_scale: float) -> SeriesStyle:
    color = QColor(theme.SERIES_COLORS[style.color_index % len(theme.SERIES_COLORS)])
    color.setAlphaF(_FAINT_OPACITY if style.is_faint else 1)
    width = style.width * ui_scale
    return SeriesStyle(color, _PEN_STYLES[style.line], width, None, width)


def _list_styles(chart: Chart, ui_scale: float) -> list[SeriesStyle]:
    """Return the style of each curve of `chart`.

    Curves with the same name share a color and symbol; those in one group share a line style,
    which also changes each time that the colors repeat.
    """
    names = list(dict.fromkeys(curve.name for curve in chart.curves))
    groups = list(dict.fromkeys(curve.group for curve in chart.curves))
    styles = []
    for index, curve in enumerate(chart.curves):
        series = names.index(curve.name) if len(names) > 1 else groups.index(curve.group)
        cycle, color_index = divmod(series, len(theme.SERIES_COLORS))
        has_symbols = curve.thresholds is None and len(curve.x) <= _MAX_SYMBOL_POINTS
        # Draw lower curves wider, so that coinciding curves all remain visible.
        is_layered = has_symbols and len(chart.curves) < 4 and curve.y_low is None
        depth = (len(chart.curves) - 1 - index) * is_layered
        styles.append(
            SeriesStyle(
                theme.SERIES_COLORS[color_index],
                _LINE_STYLES[(groups.index(curve.group) + cycle) % len(_LINE_STYLES)],
                (1.7 + 0.7 * depth) * ui_scale,
                _SYMBOLS[series % len(_SYMBOLS)] if has_symbols else None,
                (7 + 2 * depth) * ui_scale,
            )
        )
    return styles


def _format_legend_entry(curve: Curve, with_group: bool, with_theta3: bool) -> str:
    text = curve.name + f", {curve.group}" * (with_group and curve.group not in curve.name)
    if with_theta3 and curve.theta3 is not None:
        text += f" (θ₃ = {curve.theta3:g})"
    return escape_controls(text)


def _get_structure_key(content: PlotContent) -> tuple[object, ...]:
    """Return the properties of `content` whose change requires new line items."""
    chart = content.chart
    curves = [
        (
            curve.name,
            curve.group,
            curve.theta3,
            len(curve.x) <= _MAX_SYMBOL_POINTS,
            curve.y_low is None,
        )
        for curve in chart.curves
    ]
    return chart.title, chart.x_label, chart.y_label, content.styles or curves
