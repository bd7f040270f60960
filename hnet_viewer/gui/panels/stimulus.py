"""The panel in which the user moves and rotates a stimulus over a cell's receptive field."""

import cmath
import math
from dataclasses import replace
from typing import override

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QPainter, QWheelEvent

from hnet_viewer.data.stimuli import ObjectView, Stimulus
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.tuning import STAGE_STYLES, present_stimulus
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.tuning_setup import TuningSetup, get_tuning_setup
from hnet_viewer.gui import theme
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.gui.panels.interactive_panel import ARROW_KEY_OFFSETS, InteractivePanel

_HANDLE_DISTANCE = 0.4
"""From the stimulus's center to the rotation handle, as a fraction of the image's side."""
_HANDLE_RADIUS = 6
_ANGLE_STEP = 5
_ROTATION_KEYS: frozendict[int, int] = frozendict({Qt.Key.Key_Q: 1, Qt.Key.Key_E: -1})
_VIEW_KEYS: frozendict[int, int] = frozendict({Qt.Key.Key_A: -1, Qt.Key.Key_D: 1})


class StimulusPanel(InteractivePanel):
    """Image panel whose `RenderedImage.source` is a `TuningSetup`.

    As in a scene, the arrow keys move the stimulus, Q and E rotate it, and A and D turn an object.
    """

    _pressed_stimulus: Stimulus | None = None
    _is_rotating = False

    def get_handle_position(self, setup: TuningSetup) -> TilePosition:
        """Return the position of the rotation handle, which stays inside the image."""
        stimulus = setup.settings.stimulus
        point = _get_center(setup, stimulus) + cmath.rect(
            _HANDLE_DISTANCE, -math.radians(stimulus.orientation)
        )
        return TilePosition(0, *(min(max(part, 0.03), 0.97) for part in (point.real, point.imag)))

    @override
    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        super().mousePressEvent(event)
        if event and self.image:
            setup = self._setup
            offset = self.map_to_widget(self.get_handle_position(setup)) - event.position()
            reach = 2 * _HANDLE_RADIUS * theme.get_ui_scale(self)
            self._is_rotating = math.hypot(offset.x(), offset.y()) <= reach
            self._pressed_stimulus = setup.settings.stimulus

    @override
    def handle_drag(self, start: TilePosition, current: TilePosition) -> bool:
        if stimulus := self._pressed_stimulus:
            origin, point = complex(start.x, start.y), complex(current.x, current.y)
            if self._is_rotating:
                center = _get_center(self._setup, stimulus)
                radians = cmath.phase(origin - center) - cmath.phase(point - center)
                self._add_angle(stimulus, "orientation", round(math.degrees(radians)))
            else:
                self._move_stimulus(stimulus, (point - origin) * self._setup.view_size)
        return True

    @override
    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and (step_count := self.accumulate_wheel_steps(event.angleDelta().y())):
            self._add_angle(self._setup.settings.stimulus, "orientation", _ANGLE_STEP * step_count)

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        key, stimulus = event.key() if event else 0, self._setup.settings.stimulus
        if event and key in ARROW_KEY_OFFSETS:
            has_shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self._move_stimulus(stimulus, ARROW_KEY_OFFSETS[key] * (8 if has_shift else 1))
        elif key in _ROTATION_KEYS:
            self._add_angle(stimulus, "orientation", _ANGLE_STEP * _ROTATION_KEYS[key])
        elif key in _VIEW_KEYS and isinstance(stimulus, ObjectView):
            self._add_angle(stimulus, "view_angle", _ANGLE_STEP * _VIEW_KEYS[key])
        else:
            super().keyPressEvent(event)

    @override
    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        setup: TuningSetup = image.source
        unit, font = theme.get_ui_scale(self), theme.get_font(self, theme.SMALL_FONT_SCALE)
        if not self.controller.pixel_ratio:
            self._paint_handle(painter, setup)
        (x, y), size, boxes = setup.view_center, setup.view_size, []
        for stage in setup.stages[-2:]:  # Ŝ and S have the same receptive field.
            height, width = setup.compute_geometry(stage).receptive_field_shape
            corners = (
                TilePosition(0, (x + sign * width / 2) / size, (y + sign * height / 2) / size)
                for sign in (-1, 1)
            )
            rect = QRectF(*map(self.map_to_widget, corners))
            color = theme.SERIES_COLORS[STAGE_STYLES[stage].color_index]
            overlays.draw_rect(painter, rect, color, 2 * unit)
            boxes.append((stage, rect, color))
        for stage, rect, color in boxes:
            label = setup.format_symbol(stage)
            overlays.draw_label(painter, rect, label, color, font, is_below=stage == "simple")

    @property
    def _setup(self) -> TuningSetup:
        return get_tuning_setup(self.controller.workspace)

    def _paint_handle(self, painter: QPainter, setup: TuningSetup) -> None:
        unit, center = theme.get_ui_scale(self), _get_center(setup, setup.settings.stimulus)
        start = self.map_to_widget(TilePosition(0, center.real, center.imag))
        handle: QPointF = self.map_to_widget(self.get_handle_position(setup))
        overlays.draw_path(painter, overlays.build_polyline([start, handle]), overlays.WHITE, unit)
        painter.setPen(theme.NEAR_BLACK)
        painter.setBrush(overlays.WHITE)
        painter.drawEllipse(handle, _HANDLE_RADIUS * unit, _HANDLE_RADIUS * unit)

    def _add_angle(self, stimulus: Stimulus, name: str, degrees: float) -> None:
        """Present `stimulus` with `degrees` added to its parameter `name`."""
        angle = (stimulus.get_value(name) + degrees) % 360
        present_stimulus(self.controller, stimulus.with_value(name, angle))

    def _move_stimulus(self, stimulus: Stimulus, offset: complex) -> None:
        """Present `stimulus` moved by `offset` pixels, with its center inside the image."""
        limit = self._setup.view_size / 2
        x, y = (
            round(min(max(value, -limit), limit), 1)
            for value in (stimulus.x + offset.real, stimulus.y + offset.imag)
        )
        present_stimulus(self.controller, replace(stimulus, x=x, y=y))


def _get_center(setup: TuningSetup, stimulus: Stimulus) -> complex:
    """Return the center of `stimulus` as x + iy, in fractions of the image's side."""
    return (complex(*setup.view_center) + complex(stimulus.x, stimulus.y)) / setup.view_size
