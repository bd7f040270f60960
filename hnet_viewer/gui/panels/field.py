"""The panel for one quantity of the context field."""

import math
from functools import partial
from typing import override

from PyQt6.QtCore import QPointF, QRectF
from PyQt6.QtGui import QColor, QPainter

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.field import FieldQuantity, SampledField
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.fields import FieldVariant, find_field_cell
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.selection import FieldCell
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.canvas_panel import CanvasPanel
from hnet_viewer.gui.panels.image_panel import TilePosition

GRADIENT_COLOR = theme.GREEN.lighter(140)


class FieldPanel(CanvasPanel):
    """One `quantity` of the context field. The live field's input can be drawn on.

    Hovering over a cell draws its translation vector r, which points to the nearest edge.
    With `show_region`, the region of the top-down transformation is outlined.
    """

    def __init__(
        self,
        controller: WorkspaceController,
        spec: PanelSpec,
        quantity: FieldQuantity,
        variant: FieldVariant,
        show_region: bool = False,
    ) -> None:
        super().__init__(controller, spec)
        self._quantity, self._show_region = quantity, show_region
        self._variant = variant
        if variant is FieldVariant.LIVE:
            self.set_toolbox(controller.field_tools)

    @override
    def get_scene(self) -> Scene:
        return self.controller.workspace.canvas

    @override
    def set_scene(self, scene: Scene) -> None:
        self.controller.apply_edit(self.controller.workspace.with_canvas(scene), gesture="canvas")

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        super().handle_output(output)
        return output.workspace.view_state.selection, output.workspace.top_down

    @override
    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        if (state := self._field_state) is None:
            return ""
        point = self._map_to_input(state, position)
        row, column = find_field_cell(state, *point)
        sample = partial(state.sample_cells, indices=state.lattice.find_cells(*point))
        if self._quantity in ("v", "c", "sobel"):
            return f"({column}, {row}): v {sample('v'):.3f}, c {sample('c'):.3f}"
        if not sample("has_context"):
            return f"({column}, {row}): no context"
        (x, y), edge_magnitude = sample("r"), math.hypot(*sample("referenced"))
        magnitude = math.hypot(*sample("g"))
        return f"r ({x:.1f}, {y:.1f}), |g| {magnitude:.1e}, at p + r {edge_magnitude:.1e}"

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        if (state := self._field_state) is None:
            return
        selection, region = output.workspace.view_state.selection, output.workspace.top_down.region
        if region and self._show_region:
            corners = (self._map_from_input(state, *corner) for corner in (region[:2], region[2:]))
            overlays.draw_rect(painter, QRectF(*corners), theme.YELLOW, theme.get_ui_scale(self))
        if isinstance(selection, FieldCell) and self._is_inspectable:
            self.paint_cell_vectors(painter, state, selection.x, selection.y, theme.VERMILION)
        if self.hovered and not self._gesture:
            self.paint_cell_vectors(
                painter, state, *self._map_to_input(state, self.hovered), overlays.WHITE
            )
        super().paint_overlay(painter, image, output)

    def paint_cell_vectors(
        self,
        painter: QPainter,
        state: SampledField,
        x: float,
        y: float,
        color: QColor,
        with_vectors: bool = True,
    ) -> list[QPointF]:
        """Paint the cell at input pixel (`x`, `y`), and `with_vectors` its r and g(p + r).

        Return the cell's center and the tips of the arrows drawn, in widget coordinates.
        """
        cell, ui_scale = find_field_cell(state, x, y), theme.get_ui_scale(self)
        corners = [
            self._map_from_input(state, *corner)
            for corner in state.lattice.compute_cell_polygon(*cell)
        ]
        overlays.draw_path(
            painter, overlays.build_polyline([*corners, corners[0]]), color, ui_scale
        )
        sample = partial(state.sample_cells, indices=state.lattice.find_cells(x, y))
        start = state.lattice.positions[cell]
        points = [self._map_from_input(state, *start)]
        if sample("has_context") and with_vectors:
            points.append(edge := self._map_from_input(state, *(start + sample("r"))))
            overlays.draw_arrow(painter, points[0], edge, color, 2 * ui_scale)
            if length := math.hypot(*(edge_gradient := sample("referenced"))):
                points.append(tip := edge + QPointF(*(edge_gradient / length)) * 32 * ui_scale)
                overlays.draw_arrow(painter, edge, tip, GRADIENT_COLOR, 2 * ui_scale)
        return points

    @property
    def _is_inspectable(self) -> bool:
        """Whether the panel shows the field whose cells the inspector explains."""
        output = self.output
        is_object_field = bool(output and output.field_output is output.object_field_output)
        return self._variant is (FieldVariant.OBJECT if is_object_field else FieldVariant.LIVE)

    @property
    def _field_state(self) -> SampledField | None:
        return self.image.source if self.image else None

    @staticmethod
    def _map_to_input(state: SampledField, position: TilePosition) -> tuple[float, float]:
        """Convert `position` to (x, y) in pixels of the field's input image."""
        return position.x * state.image_shape[1], position.y * state.image_shape[0]

    def _map_from_input(self, state: SampledField, x: float, y: float) -> QPointF:
        """Convert input pixel (`x`, `y`) to widget coordinates."""
        return self.map_from_scene(complex(x, y), state.image_shape)

    @override
    def select_at(self, position: TilePosition) -> None:
        if self.output and self._is_inspectable:
            self.controller.update_view(
                selection=FieldCell(*self._map_to_input(self.output.field_output.state, position))
            )
