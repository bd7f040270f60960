"""Hover, click, drag, zoom and pan on an image panel, by mouse and keyboard."""

from dataclasses import replace
from typing import override

from PyQt6.QtCore import QEvent, QPointF, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QNativeGestureEvent, QWheelEvent
from PyQt6.QtWidgets import QApplication

from hnet_viewer.display.tiles import Zoom
from hnet_viewer.engine.panels.ids import format_tile_id
from hnet_viewer.engine.panels.probe import find_cell_at
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.selection import Selection
from hnet_viewer.gui.panels.image_panel import ImagePanel, TilePosition

ARROW_KEY_OFFSETS: frozendict[int, complex] = frozendict(
    {
        Qt.Key.Key_Left: -1,
        Qt.Key.Key_Right: 1,
        Qt.Key.Key_Up: -1j,
        Qt.Key.Key_Down: 1j,
    }
)
CLICK_KEY = Qt.Key.Key_Space
WHEEL_STEP = 120
"""Angle delta of one wheel step. A trackpad sends smaller deltas, and 0 at start and end."""
_ZOOM_KEY_FACTORS: frozendict[int, float] = frozendict(
    {
        Qt.Key.Key_Plus: 1.5,
        Qt.Key.Key_Equal: 1.5,
        Qt.Key.Key_Minus: 1 / 1.5,
    }
)


class InteractivePanel(ImagePanel):
    """Image panel with a hover position, clicks, drags and zoom.

    The keyboard has its own cursor: arrows move it, [ and ] change the tile, Space clicks.
    """

    hover_changed = pyqtSignal()
    has_cells = False
    """Whether the arrow keys move between cells, not tiles, even if the panel cannot zoom."""
    hovered: TilePosition | None = None
    _press: tuple[QPointF, TilePosition, Zoom] | None = None
    _is_dragging = False
    _wheel_remainder = 0
    _previous_selection: Selection | None = None

    def format_readout(self, position: TilePosition, output: PipelineOutput) -> str:
        """Return the footer text for the hovered `position`."""
        return self.get_tile_label(position.tile)

    @override
    def get_panel_id_at(self, point: QPointF | None) -> str:
        position = self.hovered if point is None else self.map_from_widget(point)
        if position and self.image and len(self.image.tiles.visible_indices) > 1:
            return self.get_tile_panel_id(position.tile)
        return self.objectName()

    def get_tile_panel_id(self, tile: int) -> str:
        """Return the id of a panel that displays only `tile`."""
        return format_tile_id(self.spec.id, tile)

    def accumulate_wheel_steps(self, delta: int) -> int:
        """Add `delta` to the accumulated wheel rotation, and consume and return the whole steps."""
        self._wheel_remainder += delta
        steps = int(self._wheel_remainder / WHEEL_STEP)
        self._wheel_remainder -= steps * WHEEL_STEP
        return steps

    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        """Handle a drag from `start` to `current`. Return false to pan the image instead."""
        return False

    @override
    def handle_output(self, output: PipelineOutput) -> object:
        self.set_hovered(self.hovered)
        return None

    def set_hovered(self, position: TilePosition | None) -> None:
        """Set the hover position (None clears it), and update the readout."""
        if position and not (self.image and position.tile in self.image.tiles.visible_indices):
            position = None
        readout = self.format_readout(position, self.output) if position and self.output else ""
        if (position, readout) != (self.hovered, self.readout):
            has_moved, self.hovered, self.readout = position != self.hovered, position, readout
            self.update()
            if has_moved:
                self.hover_changed.emit()

    @override
    def event(self, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Polish:
            self.setMouseTracking(True)
        if isinstance(event, QNativeGestureEvent):
            if event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
                self._zoom_at(self.map_from_widget(event.position()), max(1 + event.value(), 0.1))
            return True
        if event and event.type() in (QEvent.Type.Leave, QEvent.Type.FocusOut, QEvent.Type.Hide):
            self.set_hovered(None)
        return super().event(event)

    @override
    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self._previous_selection = self.controller.workspace.view_state.selection
        if event and (position := self.map_from_widget(event.position())) and self.image:
            self._press, self._is_dragging = (event.position(), position, self.image.zoom), False

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        # Revert the first click's selection.
        self.controller.update_view(selection=self._previous_selection)
        super().mouseDoubleClickEvent(event)

    @override
    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        self.set_hovered(self.map_from_widget(event.position()))
        if not (self._press and self.image and event.buttons()):
            return
        press_point, start, zoom = self._press
        offset = event.position() - press_point
        self._is_dragging |= offset.manhattanLength() >= QApplication.startDragDistance() / 2
        if not self._is_dragging:
            return
        is_left_button = event.buttons() == Qt.MouseButton.LeftButton
        if not (
            is_left_button
            and self.handle_drag(start, self.map_to_tile(start.tile, event.position()))
        ):
            rect = self.get_tile_rect(start.tile)
            x, y = offset.x() / rect.width() * zoom.span, offset.y() / rect.height() * zoom.span
            self._set_zoom(replace(zoom, x=zoom.x - x, y=zoom.y - y))

    @override
    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        press, self._press = self._press, None
        if (
            event
            and press
            and not self._is_dragging
            and event.button() == Qt.MouseButton.LeftButton
        ):
            self.handle_click(press[1])

    @override
    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if not event or not (delta := event.angleDelta().y()):
            return
        if self.scroll_by(0) and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.scroll_by(-self.accumulate_wheel_steps(delta))
        else:
            self._zoom_at(self.map_from_widget(event.position()), 1.25 ** (delta / WHEEL_STEP))

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if not event or not self.image:
            return super().keyPressEvent(event)
        key, zoom, visible_tiles = event.key(), self.image.zoom, self.image.tiles.visible_indices
        position = self.hovered or TilePosition(
            visible_tiles[0], zoom.x + zoom.span / 2, zoom.y + zoom.span / 2
        )
        if key in ARROW_KEY_OFFSETS and (self.spec.zoom_field or self.has_cells):
            cell_count = 8 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
            step, (height, width) = ARROW_KEY_OFFSETS[key] * cell_count, self.image.extent
            moved = position._replace(
                x=position.x + step.real / width, y=position.y + step.imag / height
            )
            self.set_hovered(TilePosition(position.tile, *moved.clamped_point))
        elif key in ARROW_KEY_OFFSETS or key in (Qt.Key.Key_BracketLeft, Qt.Key.Key_BracketRight):
            step = ARROW_KEY_OFFSETS.get(key, -1 if key == Qt.Key.Key_BracketLeft else 1)
            tile = position.tile + int(step.real + step.imag * self.image.tiles.column_count)
            if tile not in visible_tiles:
                self.scroll_by(1 if tile > position.tile else -1)
            self.set_hovered(position._replace(tile=tile) if tile in visible_tiles else position)
        elif key == CLICK_KEY:
            self.handle_click(position)
        elif key in _ZOOM_KEY_FACTORS:
            self._zoom_at(position, _ZOOM_KEY_FACTORS[key])
        else:
            super().keyPressEvent(event)
        return None

    def get_cell_at(self, position: TilePosition) -> tuple[int, int]:
        """Return the (row, column) of the array element at `position`."""
        assert self.image
        return find_cell_at(position.x, position.y, self.image.extent)

    def handle_click(self, position: TilePosition) -> None:
        """Handle a click at `position`. By default, pass the tile's index to the spec."""
        self.notify_click(position.tile)

    def _zoom_at(self, position: TilePosition | None, factor: float) -> None:
        """Zoom in by `factor`, keeping `position` fixed."""
        if position and self.spec.zoom_field and self.image:
            zoom: Zoom = (
                getattr(self.controller.workspace.view_state, self.spec.zoom_field)
                or self.image.zoom
            )
            self._set_zoom(zoom.magnify_at(factor, position.x, position.y))

    def _set_zoom(self, zoom: Zoom) -> None:
        """Store `zoom` in the view state's field `spec.zoom_field`, if the panel has one."""
        if self.spec.zoom_field:
            self.controller.update_view(**{self.spec.zoom_field: zoom})
