"""The input image with the region that is reconstructed or manipulated."""

from dataclasses import replace
from typing import override

from PyQt6.QtGui import QPainter

from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.reconstruction_settings import ImageRegion
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel


class RegionPanel(InteractivePanel):
    """A click selects an object's region, a drag moves the region, and zooming resizes it."""

    has_cells = True

    @override
    def handle_click(self, position: TilePosition) -> None:
        if self.image:
            self._set_region(self.image.source.find_clicked_region(*position.clamped_point))

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        self._set_region(ImageRegion.from_clamped(current.x, current.y, self._get_region().height))
        return True

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        box = image.source.get_box(image.source.selected)
        self.paint_box(painter, 0, box, theme.YELLOW, 2 * theme.get_ui_scale(self))

    @override
    def _zoom_at(self, position: TilePosition | None, factor: float) -> None:
        if position:
            region = self._get_region()
            self._set_region(ImageRegion.from_clamped(region.x, region.y, region.height * factor))

    def _get_region(self) -> ImageRegion:
        """Return the user's region, which may be newer than the displayed one, or else that."""
        assert self.image
        displayed: ImageRegion = self.image.source.selected
        return self.controller.workspace.view_state.reconstruction.region or displayed

    def _set_region(self, region: ImageRegion) -> None:
        settings = self.controller.workspace.view_state.reconstruction
        self.controller.update_view(reconstruction=replace(settings, region=region))
