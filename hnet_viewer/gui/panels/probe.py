"""Panels that show one network operation at the probe position, step by step."""

from dataclasses import replace
from typing import override

from PyQt6.QtCore import QPointF, QRectF
from PyQt6.QtGui import QColor, QPainter, QPainterPath

from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels import steps
from hnet_viewer.engine.panels.detections import DetectionKind
from hnet_viewer.engine.panels.explanations.explanation import normalize_box
from hnet_viewer.engine.panels.factorization import find_patch_cell
from hnet_viewer.engine.panels.probe import find_probed_cell
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.panels.planes import compute_cell_box
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.network import explain
from hnet_viewer.network.candidates import REJECTION_REASONS
from hnet_viewer.network.layers import LayerStage

_UNCOMPUTED_COLOR = QColor(24, 26, 32, 238)


class _DraggableProbePanel(InteractivePanel):
    """Base class for panels in which a click or a drag moves the probe."""

    @override
    def handle_click(self, position: TilePosition) -> None:
        if self.image:
            probe = replace(
                self.controller.workspace.view_state.probe, point=position.clamped_point
            )
            self.controller.update_view(probe=probe, probe_zoom=self.image.zoom)

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        self.handle_click(current)
        return True


class ProbePanel(_DraggableProbePanel):
    """The input or the output of `stage` at the probe.

    If `show_input`, it shows the input with the probed cell's receptive field. Otherwise it
    shows the output, with the cells after the probe in raster order masked.
    """

    def __init__(
        self, controller: WorkspaceController, spec: PanelSpec, stage: LayerStage, show_input: bool
    ) -> None:
        super().__init__(controller, spec)
        self._stage, self._show_input = stage, show_input
        self._cell: PlaneCell | None = None

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        cell = self._cell = find_probed_cell(output.network_output, self._stage)
        return cell, output.workspace.view_state.probe.point, output.workspace.model.parameters

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        if not (cell := self._cell):
            return
        network_output, plane = output.network_output, cell.plane
        box = compute_cell_box(network_output, cell)
        if self._show_input and self._stage != "simple":
            target = explain.Cell(plane.layer, plane.stage, plane.index, cell.row, cell.column)
            input_stage = (plane.layer, steps.INPUT_STAGES[self._stage])
            if input_stage[1] == "input" and plane.layer:
                input_stage = plane.layer - 1, "complex"
            box = normalize_box(
                explain.receptive_field(network_output.level, target).boxes[input_stage],
                image.extent,
            )
        elif not self._show_input and output.workspace.view_state.probe.point:
            tile_rect = self.get_tile_rect(0)
            top, bottom = (self.map_to_widget(TilePosition(0, box.x1, y)) for y in box[1::2])
            painter.fillRect(
                QRectF(top, QPointF(tile_rect.right(), bottom.y())).intersected(tile_rect),
                _UNCOMPUTED_COLOR,
            )
            painter.fillRect(
                QRectF(QPointF(tile_rect.left(), bottom.y()), tile_rect.bottomRight()).intersected(
                    tile_rect
                ),
                _UNCOMPUTED_COLOR,
            )
        for tile in image.tiles.visible_indices:
            is_probed_plane = not self._show_input or (
                self._stage == "simple" and tile == plane.index
            )
            color = theme.VERMILION if is_probed_plane else theme.YELLOW
            self.paint_box(painter, tile, box, color, 2 * theme.get_ui_scale(self))


class PatchPanel(_DraggableProbePanel):
    """The input image, with the receptive field of the probed patch of C¹ outlined."""

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        return find_patch_cell(output.network_output)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        level = output.network_output.level
        field = explain.receptive_field(level, find_patch_cell(output.network_output))
        box = normalize_box(field.pixels, level.input_shape)
        self.paint_box(painter, 0, box, theme.YELLOW, 2 * theme.get_ui_scale(self))


class PeaksPanel(InteractivePanel):
    """Non-maximum suppression, one rule at a time.

    It shows the candidates that remain after the rules applied so far, and in gray those
    that the last rule removed. They are drawn as boxes if `show_boxes`, or else as circles.
    """

    def __init__(self, controller: WorkspaceController, spec: PanelSpec, show_boxes: bool) -> None:
        super().__init__(controller, spec)
        self._show_boxes = show_boxes

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        return output.workspace.view_state.probe.applied_rule_count

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        applied_count = output.workspace.view_state.probe.applied_rule_count
        ui_scale = theme.get_ui_scale(self)
        height, width = output.network_output.level.input_shape
        for peak, passed_count in reversed(list(zip(*image.source, strict=True))):
            if passed_count < applied_count - 1:
                continue
            rect = self.map_box_to_widget(0, peak.box.scale_by(1 / width, 1 / height))
            is_removed = passed_count < applied_count
            is_detection = min(applied_count, passed_count) >= len(REJECTION_REASONS)
            if not self._show_boxes:
                rect = QRectF(rect.center(), rect.center()).adjusted(
                    -6 * ui_scale, -6 * ui_scale, 6 * ui_scale, 6 * ui_scale
                )
            if self._show_boxes or is_removed:
                overlays.draw_detection_box(
                    painter,
                    rect,
                    DetectionKind.CANDIDATE if is_removed else DetectionKind.TRUE_POSITIVE,
                    ui_scale * (1 + is_detection),
                )
            else:
                circle = QPainterPath()
                circle.addEllipse(rect)
                overlays.draw_path(painter, circle, theme.SKY_BLUE, ui_scale)
            if self._show_boxes and is_detection:
                overlays.draw_label(
                    painter,
                    rect,
                    f"{peak.label} {peak.score:.2f}",
                    theme.SKY_BLUE,
                    theme.get_font(self, SMALL_FONT_SCALE),
                )


class TracePanel(InteractivePanel):
    """The relevance of one stage's cells for a detection.

    A click restricts the propagation to one cell; a second click on it restores all cells.
    """

    has_cells = True

    def __init__(
        self, controller: WorkspaceController, spec: PanelSpec, layer: int, stage: LayerStage
    ) -> None:
        super().__init__(controller, spec)
        self._layer_and_stage = layer, stage

    @override
    def handle_click(self, position: TilePosition) -> None:
        if self.image:
            (top, left), (row, column) = self.image.source, self.get_cell_at(position)
            cell = PlaneCell(
                PlaneRef(*self._layer_and_stage, position.tile), top + row, left + column
            )
            probe = self.controller.workspace.view_state.probe
            self.controller.update_view(
                probe=replace(probe, traced_cell=None if cell == probe.traced_cell else cell)
            )

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        return output.workspace.view_state.probe.traced_cell

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        cell, (height, width) = output.workspace.view_state.probe.traced_cell, image.extent
        if (
            cell
            and (cell.plane.layer, cell.plane.stage) == self._layer_and_stage
            and cell.plane.index in image.tiles.visible_indices
        ):
            x, y = cell.column - image.source[1] + 0.5, cell.row - image.source[0] + 0.5
            point = self.map_to_widget(TilePosition(cell.plane.index, x / width, y / height))
            ui_scale = theme.get_ui_scale(self)
            offset = QPointF(5, 5) * ui_scale
            rect = QRectF(point - offset, point + offset)
            overlays.draw_rect(painter, rect, overlays.WHITE, 2 * ui_scale)
