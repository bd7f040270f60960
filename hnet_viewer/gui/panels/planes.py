"""Panels for the planes (feature maps) of one network stage or of a whole layer."""

from collections.abc import Sequence
from functools import partial
from typing import override

from PyQt6.QtCore import QRect, QRectF
from PyQt6.QtGui import QColor, QPainter

from hnet_viewer.arrays import Box
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.ids import format_stage_id, format_tile_id
from hnet_viewer.engine.panels.planes import (
    LAYER_TITLES,
    ROW_STAGES,
    format_layer_summary,
    format_stage_title,
    render_planes,
)
from hnet_viewer.engine.panels.probe import find_cell_at
from hnet_viewer.engine.panels.spec import PanelSpec, PanelText
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef, format_stage_symbol
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, Overflow, draw_text
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.parameters import PARAMETER_SPECS

_ABLATED_COLOR = QColor(70, 74, 84, 200)


class PlanesPanel(InteractivePanel):
    """The planes of one stage.

    A click selects a cell for the inspector, and its receptive field is outlined.
    """

    def __init__(
        self, controller: WorkspaceController, spec: PanelSpec, layer: int, stage: LayerStage
    ) -> None:
        super().__init__(controller, spec)
        self.layer, self.stage = layer, stage
        self.has_labels = stage != "input"

    def show_stage(self, layer: int, stage: LayerStage) -> None:
        """Switch to the planes of `stage` in `layer`."""
        if (layer, stage) != (self.layer, self.stage):
            self.layer, self.stage = layer, stage
            self.set_renderer(
                partial(render_planes, layer=layer, stage=stage, use_baseline=self.is_baseline)
            )

    def get_plane_at(self, tile: int) -> PlaneRef | None:
        """Return the plane displayed in `tile`, or None if the tile is not a plane."""
        return PlaneRef(self.layer, self.stage, tile)

    @override
    def get_labels(self, output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
        return self.get_network_output(output).workspace.model.get_plane_names(self.layer)

    @override
    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        title = format_stage_title(self.layer, self.stage)
        parameters = self.get_network_output(output).workspace.model.parameters
        if self.stage == "input" and not parameters.surround:
            title = "Normalization off"
        height, width = image.extent
        size = "part of " * (image.zoom.span < 1) + f"{width}×{height}"
        return PanelText(title, self._format_warning(output) or image.note, size)

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        super().handle_output(output)
        ablated_planes = self.get_network_output(output).workspace.ablated_planes
        return ablated_planes, output.explanation, output.workspace.view_state.selection

    @override
    def handle_click(self, position: TilePosition) -> None:
        if (
            not self.is_baseline
            and self.output
            and (cell := self._find_cell(position, self.output))
        ):
            self.controller.update_view(selection=cell)

    @override
    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        if not (cell := self._find_cell(position, output)):
            return ""
        network_output, plane = self.get_network_output(output), cell.plane
        name = format_stage_symbol(plane.layer, plane.stage)
        if plane.stage != "input":
            name += f" {network_output.workspace.model.get_plane_names(plane.layer)[plane.index]}"
        planes = network_output.get_planes(plane.layer, plane.stage)
        value = planes[plane.index, cell.row, cell.column]
        return f"{name} ({cell.column}, {cell.row}): {value:.2f}"

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        network_output = self.get_network_output(output)
        ablated_planes = network_output.workspace.ablated_planes
        has_selection = output.workspace.view_state.selection and not self.is_baseline
        for tile in image.tiles.visible_indices if has_selection or ablated_planes else ():
            if not (plane := self.get_plane_at(tile)):
                continue
            if (plane.layer, plane.index) in ablated_planes and plane.stage != "input":
                painter.fillRect(self.get_tile_rect(tile), _ABLATED_COLOR)
                painter.setPen(overlays.WHITE)
                font = theme.get_font(self, SMALL_FONT_SCALE, bold=True)
                draw_text(painter, self.get_tile_rect(tile), "off", font, ALIGN_CENTER)
            if has_selection:
                self._paint_selection(painter, tile, plane, output)
        if self.hovered and self.hasFocus() and (cell := self._find_cell(self.hovered, output)):
            box, width = compute_cell_box(network_output, cell), theme.get_ui_scale(self)
            self.paint_box(painter, self.hovered.tile, box, overlays.WHITE, width)

    def _paint_selection(
        self, painter: QPainter, tile: int, plane: PlaneRef, output: PipelineOutput
    ) -> None:
        """Outline the selection's receptive field in `plane`, and the cell if it is in `plane`."""
        selection, ui_scale = output.workspace.view_state.selection, theme.get_ui_scale(self)
        cell = selection if isinstance(selection, PlaneCell) else None
        receptive_fields = output.explanation.plane_boxes if output.explanation else {}
        # Pooling reads a single plane; all earlier stages read every plane.
        is_unread = (
            cell
            and (cell.plane.layer, plane.stage) == (plane.layer, "simple")
            and cell.plane.index != plane.index
        )
        if (box := receptive_fields.get((plane.layer, plane.stage))) and not is_unread:
            self.paint_box(painter, tile, box, theme.YELLOW, ui_scale)
        if cell and cell.plane == plane:
            box = compute_cell_box(output.network_output, cell)
            self.paint_box(painter, tile, box, theme.VERMILION, 2 * ui_scale)
            border = self.get_tile_rect(tile).adjusted(1, 1, -2, -2)
            overlays.draw_rect(painter, border, theme.VERMILION, ui_scale)

    def _format_warning(self, output: PipelineOutput) -> str:
        """Return a warning if a parameter of an earlier layer has changed since training."""
        changed_names = self.get_network_output(output).workspace.model.out_of_tune
        is_affected = any((PARAMETER_SPECS[name].layer or 0) < self.layer for name in changed_names)
        return "⚠ needs refit" if is_affected else ""

    def _find_cell(self, position: TilePosition, output: PipelineOutput) -> PlaneCell | None:
        """Return the cell at `position`, or None if its tile is not a plane."""
        if not (plane := self.get_plane_at(position.tile)):
            return None
        shape = self.get_network_output(output).get_planes(plane.layer, plane.stage).shape
        return PlaneCell(plane, *find_cell_at(position.x, position.y, shape))


class ComparedPlanesPanel(PlanesPanel):
    """One side of a comparison: the planes of the stage that the view state selects."""

    def __init__(
        self, controller: WorkspaceController, spec: PanelSpec, layer: int, stage: LayerStage
    ) -> None:
        super().__init__(controller, spec, layer, stage)
        controller.observe_value(
            lambda workspace: workspace.view_state.compared_stage,
            lambda layer_and_stage: self.show_stage(*layer_and_stage),
        )

    @override
    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        text = super().format_text(output, image)
        return text._replace(title=f"{'A' if self.is_baseline else 'B'}: {text.title}")


def compute_cell_box(network_output: NetworkOutput, cell: PlaneCell) -> Box:
    """Return the bounds of `cell` as fractions of its plane's width and height."""
    _, height, width = network_output.get_planes(cell.plane.layer, cell.plane.stage).shape
    return Box(cell.column, cell.row, cell.column + 1, cell.row + 1).scale_by(1 / width, 1 / height)


class LayerPanel(PlanesPanel):
    """One row per plane of a layer: its profile F, its S plane and its C plane."""

    marker: tuple[float, float] | None = None
    """A point to mark in every plane, as (x, y) in normalized image coordinates."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec, layer: int) -> None:
        super().__init__(controller, spec, layer, "simple")

    @property
    def plane_indices(self) -> tuple[int, ...]:
        """The plane index of each group of tiles."""
        return self.image.source if self.image else ()

    @property
    @override
    def _available_rect(self) -> QRect:
        """The area for the image, below the column headings."""
        return super()._available_rect.adjusted(0, self.line_height, 0, 0)

    @override
    def get_labels(self, output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
        names = super().get_labels(output, image)
        return [names[index] for index in image.source]

    @override
    def _paint_backdrop(self, painter: QPainter) -> None:
        """Paint the backdrop, and a heading above each column of tiles."""
        super()._paint_backdrop(painter)
        if not self.image:
            return
        font = theme.get_font(self, SMALL_FONT_SCALE)
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        for tile in self.image.tiles.visible_indices[: self.image.tiles.column_count]:
            stage, rect = ROW_STAGES[tile % len(ROW_STAGES)], self.get_tile_rect(tile)
            text = "unit" if self.layer == len(LAYER_TITLES) - 1 else "kernel"
            if stage:
                text = format_stage_symbol(self.layer, stage)
                text += f" {stage}" * (rect.width() > 6 * font.pixelSize())
            rect = QRectF(
                rect.x() - 2, rect.y() - self.line_height - 2, rect.width() + 4, self.line_height
            )
            draw_text(painter, rect, text, font, ALIGN_CENTER, Overflow.OMIT)

    @override
    def get_plane_at(self, tile: int) -> PlaneRef | None:
        row, column = divmod(tile, len(ROW_STAGES))
        stage = ROW_STAGES[column]
        return PlaneRef(self.layer, stage, self.plane_indices[row]) if stage else None

    @override
    def get_tile_panel_id(self, tile: int) -> str:
        if plane := self.get_plane_at(tile):
            return format_tile_id(format_stage_id(plane.layer, plane.stage), plane.index)
        return super().get_tile_panel_id(self.plane_indices[tile // len(ROW_STAGES)])

    @override
    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        name = self.get_tile_label(position.tile)
        return super().format_readout(position, output) or f"Profile (kernel) of plane {name}"

    @override
    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        if warning := self._format_warning(output):
            return PanelText(footnote=warning)
        is_narrow = self.width() < 22 * theme.get_font(self, SMALL_FONT_SCALE).pixelSize()
        summary = format_layer_summary(output.network_output, self.layer, is_narrow)
        return PanelText(footnote=summary)

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        return super().handle_output(output), self._get_detected_rows(output)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        super().paint_overlay(painter, image, output)
        ui_scale = theme.get_ui_scale(self)
        group_size = image.tiles.group_size
        detected_rows = self._get_detected_rows(output)
        for tile in image.tiles.visible_indices if detected_rows or self.marker else ():
            if tile % group_size == 0 and self.plane_indices[tile // group_size] in detected_rows:
                row_rect = self.get_tile_rect(tile).united(
                    self.get_tile_rect(tile + group_size - 1)
                )
                overlays.draw_rect(painter, row_rect, theme.SKY_BLUE, 1.5 * ui_scale)
            elif self.marker and tile % group_size:
                point = self.map_to_widget(TilePosition(tile, *self.marker))
                if self.get_tile_rect(tile).contains(point):
                    overlays.draw_rect(
                        painter, QRectF(point, point).adjusted(-3, -3, 3, 3), theme.YELLOW, 1
                    )

    def _get_detected_rows(self, output: PipelineOutput) -> frozenset[int]:
        """Return the indices of the detected classes; empty unless this is the output layer."""
        model = output.workspace.model
        detections = (
            output.network_output.result.detections if model.layers[self.layer].graded else ()
        )
        return frozenset(
            model.labels.index(label) for label in {detection.label for detection in detections}
        )
