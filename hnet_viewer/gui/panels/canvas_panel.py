"""Base class for panels that edit a scene: move, scale and rotate items, and paint strokes."""

from collections.abc import Callable
from typing import cast, get_args, override

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPainterPath, QWheelEvent

from hnet_viewer.arrays import Box
from hnet_viewer.data.scene.items import SHAPE_KINDS, Tool
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state import gestures
from hnet_viewer.engine.state.gestures import Gesture, MovableItem
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.tool_state import ToolState
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import ARROW_KEY_OFFSETS, CLICK_KEY, InteractivePanel

BRUSH_TOOLS = get_args(Tool.__value__)
_HANDLE_RADIUS = 5
_ROTATION_HANDLE_OFFSET = 18  # Pixels from an item's top edge to its rotation handle.
_ITEM_KEY_ACTIONS: frozendict[int, Callable[[Scene, int, MovableItem], Scene]] = frozendict(
    {
        Qt.Key.Key_Delete: lambda scene, i, item: gestures.remove_item(scene, i),
        Qt.Key.Key_Backspace: lambda scene, i, item: gestures.remove_item(scene, i),
        Qt.Key.Key_Q: lambda scene, i, item: gestures.update_item(scene, i, angle=item.angle - 5),
        Qt.Key.Key_E: lambda scene, i, item: gestures.update_item(scene, i, angle=item.angle + 5),
        Qt.Key.Key_W: lambda scene, i, item: gestures.update_item(scene, i, size=item.size + 4),
        Qt.Key.Key_S: lambda scene, i, item: gestures.update_item(scene, i, size=item.size - 4),
        Qt.Key.Key_A: lambda scene, i, item: gestures.step_view_angle(scene, i, -1),
        Qt.Key.Key_D: lambda scene, i, item: gestures.step_view_angle(scene, i, 1),
    }
)


class CanvasPanel(InteractivePanel):
    """Panel that edits a scene. Subclasses implement `get_scene`, `set_scene` and `select_at`.

    With a drawing tool, Space starts and ends a stroke at the keyboard cursor.
    """

    toolbox: ToolState | None = None
    _gesture: Gesture | None = None
    _rubber_band: tuple[TilePosition, TilePosition] | None = None
    _keyboard_drag_start: TilePosition | None = None

    def get_scene(self) -> Scene:
        """Return the scene that this panel edits."""
        raise NotImplementedError

    def set_scene(self, scene: Scene) -> None:
        """Store the edited `scene` in the workspace."""
        raise NotImplementedError

    def select_at(self, position: TilePosition) -> None:
        """Select what is at `position`, after a click with the move tool."""
        raise NotImplementedError

    def set_toolbox(self, toolbox: ToolState) -> None:
        """Enable editing with the active tool and selected item of `toolbox`."""
        self.toolbox = toolbox
        toolbox.changed.connect(self._on_toolbox_changed)

    def map_to_scene(self, position: TilePosition) -> complex:
        """Convert `position` to scene pixel coordinates, as x + iy."""
        height, width = self.get_scene().background.shape
        return complex(position.x * width, position.y * height)

    def map_from_scene(self, pixel: complex, shape: tuple[int, ...] | None = None) -> QPointF:
        """Convert `pixel` (x + iy) to widget coordinates.

        `shape` is the (height, width) that `pixel` refers to; by default, the scene's.
        """
        height, width = shape or self.get_scene().background.shape
        return self.map_to_widget(TilePosition(0, pixel.real / width, pixel.imag / height))

    def map_box_from_scene(self, box: Box, shape: tuple[int, ...] | None = None) -> QRectF:
        """Convert `box` to widget coordinates. `shape` is as in `map_from_scene`."""
        return QRectF(
            *(self.map_from_scene(complex(*corner), shape) for corner in (box[:2], box[2:]))
        )

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        if self.toolbox and self.toolbox.tool == "box":
            self._rubber_band = start, current
            self.update()
        elif self._gesture:
            self.set_scene(self._gesture(self.map_to_scene(current)))
        return bool(self._rubber_band or self._gesture)

    @override
    def handle_click(self, position: TilePosition) -> None:
        if not self.toolbox or self.toolbox.tool == "move":
            self.select_at(position)

    @override
    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        super().mousePressEvent(event)
        if event and event.button() == Qt.MouseButton.LeftButton and self._press:
            self._begin_gesture(self._press[1])

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        is_drawing = self.toolbox and self.toolbox.tool != "move"
        (self.mousePressEvent if is_drawing else super().mouseDoubleClickEvent)(event)

    @override
    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        super().mouseReleaseEvent(event)
        self._end_gesture()

    @override
    def wheelEvent(self, event: QWheelEvent | None) -> None:
        selected = self._get_selected_item()
        if event and selected and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            if steps := self.accumulate_wheel_steps(
                event.angleDelta().y() or event.angleDelta().x()
            ):
                self.set_scene(gestures.step_view_angle(self.get_scene(), selected[0], steps))
        else:
            super().wheelEvent(event)

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if not (event and self.toolbox and self.image):
            return super().keyPressEvent(event)
        key, scene, selected = event.key(), self.get_scene(), self._get_selected_item()
        if key == Qt.Key.Key_N:
            movable_indices = [
                i for i in range(len(scene.items)) if gestures.get_movable_item(scene, i)
            ]
            next_indices = [i for i in movable_indices if not selected or i > selected[0]]
            self.toolbox.select_item(next_indices[0] if next_indices else None)
        elif selected and key in _ITEM_KEY_ACTIONS:
            self.set_scene(_ITEM_KEY_ACTIONS[key](scene, *selected))
            if key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
                self.toolbox.select_item()
        elif selected and key in ARROW_KEY_OFFSETS:
            has_shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self.set_scene(
                gestures.create_move_gesture(scene, *selected, 0)(
                    ARROW_KEY_OFFSETS[key] * (8 if has_shift else 1)
                )
            )
        elif selected and key == CLICK_KEY:
            height, width = scene.background.shape
            self.handle_click(TilePosition(0, selected[1].x / width, selected[1].y / height))
        elif key == CLICK_KEY and self.toolbox.tool != "move":
            if self._keyboard_drag_start:
                self._end_gesture()
            else:
                self._begin_keyboard_gesture()
        else:
            super().keyPressEvent(event)
            if self._keyboard_drag_start and self.hovered:
                self.handle_drag(self._keyboard_drag_start, self.hovered)
        return None

    @override
    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        if event and not event.isAutoRepeat() and not self._keyboard_drag_start and not self._press:
            self.controller.end_gesture()

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        ui_scale = theme.get_ui_scale(self)
        if self._rubber_band:
            overlays.draw_rect(
                painter,
                QRectF(*map(self.map_to_widget, self._rubber_band)).normalized(),
                overlays.WHITE,
                ui_scale,
            )
        if selected := self._get_selected_item():
            *corners, rotation_handle = self._compute_handles(selected[1])
            path = overlays.build_polyline([*corners, corners[0]])
            path.addPath(overlays.build_polyline([(corners[0] + corners[1]) / 2, rotation_handle]))
            overlays.draw_path(painter, path, overlays.WHITE, ui_scale)
            painter.setPen(theme.NEAR_BLACK)
            painter.setBrush(overlays.WHITE)
            for handle in (*corners, rotation_handle):
                painter.drawEllipse(handle, 3.5 * ui_scale, 3.5 * ui_scale)
        if self.hovered and self.toolbox and (self.toolbox.tool in BRUSH_TOOLS or self.hasFocus()):
            center, path = self.map_to_widget(self.hovered), QPainterPath()
            brush_edge = self.map_from_scene(
                self.map_to_scene(self.hovered) + self.toolbox.width / 2
            )
            radius = brush_edge.x() - center.x() if self.toolbox.tool in BRUSH_TOOLS else 2
            path.addEllipse(center, radius, radius)
            overlays.draw_path(painter, path, overlays.WHITE, 1)

    def _on_toolbox_changed(self) -> None:
        is_drawing = self.toolbox and self.toolbox.tool != "move"
        self.setCursor(Qt.CursorShape.CrossCursor if is_drawing else Qt.CursorShape.ArrowCursor)
        self.update()

    def _get_selected_item(self) -> tuple[int, MovableItem] | None:
        """Return the selected item's index and the item, if the move tool is active."""
        if not self.toolbox or self.toolbox.selected_index is None or self.toolbox.tool != "move":
            return None
        item = gestures.get_movable_item(self.get_scene(), self.toolbox.selected_index)
        return (self.toolbox.selected_index, item) if item else None

    def _compute_handles(self, item: MovableItem) -> list[QPointF]:
        """Return the four scaling handles and then the rotation handle, in widget coordinates."""
        corners = [self.map_from_scene(corner) for corner in gestures.compute_corners(item)]
        up = corners[0] - corners[3]
        offset = up * (_ROTATION_HANDLE_OFFSET / max((up.x() ** 2 + up.y() ** 2) ** 0.5, 1e-3))
        return [*corners, (corners[0] + corners[1]) / 2 + offset]

    def _begin_keyboard_gesture(self) -> None:
        """Begin a drag at the hovered position, or else at the center of the first tile."""
        self._keyboard_drag_start = self.hovered or TilePosition(0, 0.5, 0.5)
        self._begin_gesture(self._keyboard_drag_start)

    def _begin_gesture(self, position: TilePosition) -> None:
        """Start the active tool's gesture at `position`."""
        if not self.toolbox:
            return
        toolbox, scene, start = self.toolbox, self.get_scene(), self.map_to_scene(position)
        if toolbox.tool in BRUSH_TOOLS:
            self._gesture = gestures.create_paint_gesture(
                scene, cast(Tool, toolbox.tool), toolbox.width, toolbox.value
            )
            self.set_scene(self._gesture(start))
        elif toolbox.tool in SHAPE_KINDS:
            self._gesture = gestures.create_shape_gesture(scene, toolbox.tool, toolbox.value, start)
        elif toolbox.tool == "move":
            self._gesture = self._create_handle_gesture(position)
            if not self._gesture:
                toolbox.select_item(scene.find_item_at(start.real, start.imag))
                selected = self._get_selected_item()
                self._gesture = selected and gestures.create_move_gesture(scene, *selected, start)

    def _create_handle_gesture(self, position: TilePosition) -> Gesture | None:
        """Return a scaling or rotation gesture if `position` is on a selection handle."""
        if selected := self._get_selected_item():
            point, item = self.map_to_widget(position), selected[1]
            # The handles of a small item would cover its center, where it is moved.
            center = self.map_from_scene(complex(item.x, item.y))
            radius = min(2 * _HANDLE_RADIUS, (center - point).manhattanLength())
            for index, handle in enumerate(self._compute_handles(item)):
                if (handle - point).manhattanLength() <= radius:
                    create_gesture = (
                        gestures.create_rotate_gesture
                        if index == 4
                        else gestures.create_scale_gesture
                    )
                    return create_gesture(self.get_scene(), *selected, self.map_to_scene(position))
        return None

    def _end_gesture(self) -> None:
        """Finish the gesture and its undo step. If it drew a box, emit that through the toolbox."""
        box = self._rubber_band
        self._rubber_band = self._gesture = self._keyboard_drag_start = None
        self.controller.end_gesture()
        if box and self.toolbox:
            first, second = map(self.map_to_scene, box)
            x0, x1 = sorted((first.real, second.real))
            y0, y1 = sorted((first.imag, second.imag))
            self.toolbox.set_tool("move")
            self.toolbox.box_drawn.emit(Box(x0, y0, x1, y1))
