"""The widgets for pattern matching on the context field."""

from dataclasses import replace
from typing import override

from PyQt6.QtCore import QPointF, QRectF, QTimer
from PyQt6.QtGui import QColor, QPainter

from hnet_viewer.arrays import Array
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD
from hnet_viewer.display.field import FieldQuantity
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.fields import FieldVariant
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.scenes import list_explaining_away_strokes
from hnet_viewer.engine.state.view_state import MAX_ICP_ITERATIONS, PatternPlacement
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.field import FieldPanel
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.theme import SMALL_FONT_SCALE

_ICP_STEP_INTERVAL_MS = 130
_MAX_ARROWS = 28


class MatchPanel(FieldPanel):
    """The field r with the outlines of the matched patterns.

    A placed pattern can be dragged. On release, its alignment to the field is animated,
    one iterative closest point (ICP) step at a time.
    """

    def __init__(
        self,
        controller: WorkspaceController,
        spec: PanelSpec,
        quantity: FieldQuantity,
        variant: FieldVariant,
    ) -> None:
        super().__init__(controller, spec, quantity, variant)
        self._is_dragging_pattern = False
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._advance_alignment)

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        overlay_key, match_output = super().handle_output(output), output.match_output
        is_aligning = match_output.icp_step and not (
            match_output.icp_step.settled or self._press or self.controller.pixel_ratio
        )
        if is_aligning and not self._timer.isActive():
            self._timer.start(_ICP_STEP_INTERVAL_MS)
        return overlay_key, match_output

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        if self._is_dragging_pattern:
            self.select_at(current)
        return self._is_dragging_pattern or super().handle_drag(start, current)

    @override
    def select_at(self, position: TilePosition) -> None:
        if (placement := self.controller.workspace.view_state.placement) and self.image:
            height, width = self.image.extent
            self.controller.update_view(
                placement=PatternPlacement(placement.label, position.x * width, position.y * height)
            )
        else:
            super().select_at(position)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        match_output, canvas = output.match_output, output.workspace.canvas
        for stroke in list_explaining_away_strokes(canvas):
            text, shape = f"{stroke.enclosed_label}: explained away", canvas.background.shape
            self._paint_contours(painter, [stroke.points], shape, text, overlays.GRAY)
        if icp_step := match_output.icp_step:
            for pair in zip(icp_step.starts[:_MAX_ARROWS], icp_step.ends, strict=False):
                tail, tip = (self.map_from_scene(complex(*point), image.extent) for point in pair)
                overlays.draw_arrow(
                    painter, tail, tip, theme.YELLOW, 1.3 * theme.get_ui_scale(self)
                )
            match = icp_step.match
            color = theme.SKY_BLUE if match.score >= DEFAULT_THRESHOLD else theme.YELLOW
            text = f"{match.label} {match.score:.2f}"
            self._paint_contours(painter, match.outline, image.extent, text, color)
        else:
            for match in match_output.matches:
                text = f"{match.label} {match.angle:z.0f}°"
                self._paint_contours(painter, match.outline, image.extent, text, theme.SKY_BLUE)
        super().paint_overlay(painter, image, output)

    @override
    def _begin_gesture(self, position: TilePosition) -> None:
        is_move_tool = self.toolbox is not None and self.toolbox.tool == "move"
        self._is_dragging_pattern = (
            is_move_tool and self.controller.workspace.view_state.placement is not None
        )
        if not self._is_dragging_pattern:
            super()._begin_gesture(position)

    @override
    def _end_gesture(self) -> None:
        super()._end_gesture()
        if self._is_dragging_pattern:
            self._timer.start(_ICP_STEP_INTERVAL_MS)

    def _advance_alignment(self) -> None:
        """Request one more ICP step for the placed pattern, unless it is being dragged."""
        placement = self.controller.workspace.view_state.placement
        if placement and placement.iteration_count < MAX_ICP_ITERATIONS and not self._press:
            self.controller.update_view(
                placement=replace(placement, iteration_count=placement.iteration_count + 1)
            )

    def _paint_contours(
        self,
        painter: QPainter,
        contours: list[Array],
        shape: tuple[int, ...],
        text: str,
        color: QColor,
    ) -> None:
        """Paint closed `contours` of (x, y) points in an image of `shape`, labeled with `text`."""
        top_points = []
        for points in contours:
            corners: list[QPointF] = [
                self.map_from_scene(complex(*p), shape) for p in points[:: len(points) // 80 + 1]
            ]
            path = overlays.build_polyline([*corners, corners[0]])
            overlays.draw_path(painter, path, color, 2 * theme.get_ui_scale(self))
            top_points.append(min(corners, key=QPointF.y))
        anchor = min(top_points, key=QPointF.y, default=QPointF())
        font = theme.get_font(self, SMALL_FONT_SCALE)
        overlays.draw_label(painter, QRectF(anchor, anchor), text, color, font)


class PatternPalettePanel(InteractivePanel):
    """One tile per pattern. A click, or a drag onto a `MatchPanel`, places it on the field."""

    @override
    def handle_click(self, position: TilePosition) -> None:
        if self.image and self.output:
            height, width = self.output.field_output.state.image_shape
            label = list(self.image.source)[position.tile]
            self.controller.field_tools.select_item()
            self.controller.update_view(
                placement=PatternPlacement(label, 0.33 * width, 0.36 * height)
            )

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        if drop_target := self.find_drop_target(MatchPanel, current):
            target, position = drop_target
            self.handle_click(start)
            target.select_at(position)
        return True
