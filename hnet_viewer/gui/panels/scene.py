"""The panel for the network's input image and its detections."""

from typing import override

from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QPainter

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.detections import (
    KIND_TITLES,
    DetectionAnnotation,
    DetectionKind,
    format_detection_counts,
    iter_annotations,
    select_object,
)
from hnet_viewer.engine.panels.spec import PanelSpec, PanelText
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import to_qimage
from hnet_viewer.gui.panels.canvas_panel import CanvasPanel
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.text_fitting import draw_text

_MAX_BOXES, _MAX_LABELS = 60, 16
_OUTDATED_OPACITY = 0.5  # For boxes not yet recomputed after a parameter change.
_LEGEND_ABBREVIATIONS = frozendict(
    {
        DetectionKind.TRUE_POSITIVE: "TP",
        DetectionKind.FALSE_NEGATIVE: "FN",
        DetectionKind.FALSE_POSITIVE: "FP",
        DetectionKind.LOCALIZATION_ERROR: "Loc",
    }
)


class ScenePanel(CanvasPanel):
    """The input image, with detection boxes if `show_boxes`. The live scene is editable."""

    def __init__(
        self, controller: WorkspaceController, spec: PanelSpec, show_boxes: bool = True
    ) -> None:
        super().__init__(controller, spec)
        self._show_boxes = show_boxes
        self._annotations: list[DetectionAnnotation] = []
        if not self.is_baseline:
            self.set_toolbox(controller.scene_tools)

    @override
    def get_scene(self) -> Scene:
        return self.controller.workspace.input_scene

    @override
    def set_scene(self, scene: Scene) -> None:
        self.controller.apply_edit(self.controller.workspace.with_input(scene), gesture="scene")

    @override
    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        if not self._show_boxes:
            return PanelText()
        return PanelText(note=format_detection_counts(self.get_network_output(output)))

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        super().handle_output(output)
        if self._show_boxes:
            self._annotations = list(iter_annotations(self.get_network_output(output), _MAX_BOXES))
        return self._annotations, output.explanation, self.controller.scene_tools.tracked_box

    @override
    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        scene = self.get_network_output(output).workspace.input_scene
        width, height = scene.file_size or scene.image.shape[::-1]
        value = scene.image[self.get_cell_at(position)]
        return f"({int(position.x * width)}, {int(position.y * height)}): {value:.2f}"

    @override
    def paint_footnote(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the legend of the boxes, abbreviated if `rect` is narrow."""
        marker_size, font = rect.height() - 6, theme.get_font(self, SMALL_FONT_SCALE)
        width_in_ems = rect.width() / font.pixelSize()
        if not self._has_legend or width_in_ems < 10:
            return
        for kind in (kinds := self._legend_kinds):
            marker = QRectF(rect.left() + 1, rect.top() + 2, marker_size, marker_size)
            overlays.draw_detection_box(painter, marker, kind, 1)
            rect.setLeft(rect.left() + marker_size + 6)
            text = (KIND_TITLES if width_in_ems > 9.5 * len(kinds) else _LEGEND_ABBREVIATIONS)[kind]
            rect.setLeft(rect.left() + draw_text(painter, rect, text, font) + 8)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        ui_scale = theme.get_ui_scale(self)
        explanation = output.explanation
        image_rect = self.get_tile_rect(0)
        if explanation and explanation.input_box and not self.is_baseline:
            rect = self.map_box_from_scene(explanation.input_box, (1, 1))
            if explanation.attribution_overlay is None:
                overlays.draw_rect(painter, rect, theme.YELLOW, 2 * ui_scale)
            else:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(rect, to_qimage(explanation.attribution_overlay))
        boxes = [
            (annotation, self.map_box_from_scene(annotation.target.box, image.extent))
            for annotation in self._annotations
        ]
        is_large = image_rect.width() > 380 * ui_scale
        for annotation, box in reversed(boxes):
            painter.setOpacity(_OUTDATED_OPACITY if annotation.is_outdated else 1)
            width = (2 if is_large else 1.4) * ui_scale
            overlays.draw_detection_box(
                painter, box, annotation.kind, width, dashed=annotation.is_outdated
            )
        font = theme.get_font(self, 1 if is_large else SMALL_FONT_SCALE)
        label_rects: list[QRectF] = []
        for annotation, box in boxes[:_MAX_LABELS] if image_rect.width() > 110 * ui_scale else ():
            if box.intersects(image_rect):
                details = (
                    f" {annotation.score_text}{', ' * bool(annotation.remark)}{annotation.remark}"
                )
                omits_details = (
                    annotation.kind is DetectionKind.TRUE_POSITIVE
                    and image_rect.width() < 260 * ui_scale
                )
                painter.setOpacity(_OUTDATED_OPACITY if annotation.is_outdated else 1)
                label_rect = overlays.draw_label(
                    painter,
                    box,
                    annotation.target.label + details * (not omits_details),
                    overlays.DETECTION_COLORS[annotation.kind],
                    font,
                    # A detection can be at the same position as a missed object.
                    is_below=annotation.kind is DetectionKind.FALSE_NEGATIVE,
                    occupied_rects=label_rects,
                )
                label_rects.append(label_rect)
        painter.setOpacity(1)
        if tracked_box := self.controller.scene_tools.tracked_box:
            overlays.draw_rect(
                painter,
                self.map_box_from_scene(tracked_box, image.extent),
                theme.PINK,
                3 * ui_scale,
            )
        super().paint_overlay(painter, image, output)

    @property
    def _legend_kinds(self) -> list[DetectionKind]:
        """The legend's entries. A localization error has one only while there is such a box."""
        kinds = list(_LEGEND_ABBREVIATIONS)
        if all(entry.kind is not DetectionKind.LOCALIZATION_ERROR for entry in self._annotations):
            kinds.remove(DetectionKind.LOCALIZATION_ERROR)
        return kinds

    @property
    def _has_legend(self) -> bool:
        if not (self._show_boxes and self.output):
            return False
        return self.get_network_output(self.output).detection_matches is not None

    @property
    @override
    def _backdrop_key(self) -> object:
        return super()._backdrop_key, self._has_legend, self._legend_kinds

    @override
    def select_at(self, position: TilePosition) -> None:
        """Select the nearest and smallest box that contains `position`, or clear the selection."""
        if self.output and self.image and not self.is_baseline:
            point = self.map_to_widget(position)
            pixel = self.map_to_scene(position)
            shape = self.image.extent
            candidates = [
                annotation.target
                for annotation in self._annotations
                if self.map_box_from_scene(annotation.target.box, shape).contains(point)
            ]
            if candidates:
                nearest = min(
                    candidates,
                    key=lambda target: abs(complex(target.x, target.y) - pixel) + target.size,
                )
                select_object(self.controller, self.output.network_output, nearest)
            else:
                self.controller.update_view(selection=None)
