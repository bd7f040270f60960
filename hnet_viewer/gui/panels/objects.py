"""The palette of the model's object classes."""

from typing import override

from PyQt6.QtGui import QMouseEvent

from hnet_viewer.engine.state import gestures
from hnet_viewer.engine.state.scenes import create_instance
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.panels.scene import ScenePanel


class ObjectPalettePanel(InteractivePanel):
    """One tile per class. A click or a drag adds an object of that class to the scene."""

    _dragged_index: int | None = None

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        """Add the object once the pointer enters the scene, so that the planes update live."""
        if drop_target := self.find_drop_target(ScenePanel, current):
            target, position = drop_target
            pixel = target.map_to_scene(position)
            if self._dragged_index is None:
                self._dragged_index = self._add_object(start.tile, pixel)
            elif gestures.get_movable_item(target.get_scene(), self._dragged_index):
                target.set_scene(
                    gestures.update_item(
                        target.get_scene(),
                        self._dragged_index,
                        x=round(pixel.real),
                        y=round(pixel.imag),
                    )
                )
        return True

    @override
    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        super().mouseReleaseEvent(event)
        self._dragged_index = None
        self.controller.end_gesture()

    @override
    def handle_click(self, position: TilePosition) -> None:
        height, width = self.controller.workspace.input_scene.background.shape
        self._add_object(position.tile, complex(width, height) / 2)
        self.controller.end_gesture()

    def _add_object(self, class_index: int, pixel: complex) -> int | None:
        """Add and select an object at `pixel` (x + iy), and return its index in the scene."""
        model, scene = self.controller.workspace.model, self.controller.workspace.input_scene
        if class_index >= len(model.labels):
            return None
        scene = gestures.add_item(
            scene, create_instance(model, class_index, round(pixel.real), round(pixel.imag))
        )
        self.controller.apply_edit(self.controller.workspace.with_input(scene), "scene")
        self.controller.scene_tools.select_item(len(scene.items) - 1)
        return len(scene.items) - 1
