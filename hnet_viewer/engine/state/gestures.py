"""Scene edits and drag gestures. A gesture maps the pointer position to the edited scene."""

import cmath
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hnet_viewer.data.scene.items import MAX_POINTS, ObjectInstance, Shape, ShapeKind, Stroke, Tool
from hnet_viewer.data.scene.scene import Scene

type Gesture = Callable[[complex], Scene]
"""A function of the pointer position, given as x + iy in scene pixels."""
type MovableItem = ObjectInstance | Shape

ITEM_SIZE_RANGE = (4.0, 1024.0)


def get_movable_item(scene: Scene, index: int | None) -> MovableItem | None:
    """Return the item at `index`, or None if there is none or it is a stroke."""
    item = scene.items[index] if index is not None and index < len(scene.items) else None
    return None if isinstance(item, Stroke) else item


def add_item(scene: Scene, item: MovableItem | Stroke) -> Scene:
    """Return a copy of `scene` with `item` on top."""
    return replace(scene, items=(*scene.items, item))


def remove_item(scene: Scene, index: int) -> Scene:
    """Return a copy of `scene` without the item at `index`."""
    return replace(scene, items=scene.items[:index] + scene.items[index + 1 :])


def update_item(scene: Scene, index: int, **values: Any) -> Scene:
    """Return a copy of `scene` with the fields `values` set on the item at `index`.

    The center is clamped to the image, the size to `ITEM_SIZE_RANGE`, and the angle is
    wrapped to [-180, 180).
    """
    height, width = scene.background.shape
    for name, (low, high) in {"x": (0, width), "y": (0, height), "size": ITEM_SIZE_RANGE}.items():
        if name in values:
            values[name] = min(max(values[name], low), high)
    if "angle" in values:
        values["angle"] = (values["angle"] + 180) % 360 - 180
    items = list(scene.items)
    items[index] = replace(items[index], **values)
    return replace(scene, items=tuple(items))


def step_view_angle(scene: Scene, index: int, step_count: int) -> Scene:
    """Return `scene` with the view of object `index` advanced cyclically by `step_count`."""
    item = scene.items[index]
    if not isinstance(item, ObjectInstance):
        return scene
    return update_item(scene, index, view=(item.view + step_count) % len(item.object_class.views))


def compute_corners(item: MovableItem) -> list[complex]:
    """Return the corners of the rotated box of `item`, clockwise from the top left."""
    half_diagonal = complex(item.size, item.height if isinstance(item, Shape) else item.size) / 2
    rotation = cmath.rect(1, math.radians(item.angle))
    offsets = (-half_diagonal, half_diagonal.conjugate(), half_diagonal, -half_diagonal.conjugate())
    return [complex(item.x, item.y) + offset * rotation for offset in offsets]


def create_move_gesture(scene: Scene, index: int, item: MovableItem, start: complex) -> Gesture:
    """Return a gesture that translates `item` by the pointer's offset from `start`."""

    def move_item(point: complex) -> Scene:
        shift = point - start
        return update_item(scene, index, x=item.x + round(shift.real), y=item.y + round(shift.imag))

    return move_item


def create_scale_gesture(scene: Scene, index: int, item: MovableItem, start: complex) -> Gesture:
    """Return a gesture that scales `item` with the pointer's distance from its center."""
    center = complex(item.x, item.y)
    size_per_pixel = item.size / max(abs(start - center), 1)
    return lambda point: update_item(scene, index, size=round(abs(point - center) * size_per_pixel))


def create_rotate_gesture(scene: Scene, index: int, item: MovableItem, start: complex) -> Gesture:
    """Return a gesture that rotates `item` with the pointer's angle around its center."""
    center = complex(item.x, item.y)

    def rotate_item(point: complex) -> Scene:
        rotation = cmath.phase(point - center) - cmath.phase(start - center)
        return update_item(scene, index, angle=round(item.angle + math.degrees(rotation)))

    return rotate_item


def create_paint_gesture(scene: Scene, tool: Tool, width: float, value: float) -> Gesture:
    """Return a gesture that adds a stroke through all pointer positions passed to it."""
    points: list[tuple[float, float]] = []

    def extend_stroke(point: complex) -> Scene:
        points.append((point.real, point.imag))
        return add_item(scene, Stroke(np.array(points[:MAX_POINTS]), width, tool, value))

    return extend_stroke


def create_shape_gesture(scene: Scene, kind: ShapeKind, value: float, start: complex) -> Gesture:
    """Return a gesture that adds a shape of `kind` spanning from `start` to the pointer."""

    def resize_shape(point: complex) -> Scene:
        center, diagonal = (start + point) / 2, point - start
        if kind == "line":
            size, angle, aspect = abs(diagonal), math.degrees(cmath.phase(diagonal)), 1.0
        else:
            size = max(abs(diagonal.real), ITEM_SIZE_RANGE[0])
            angle, aspect = 0, max(abs(diagonal.imag), ITEM_SIZE_RANGE[0]) / size
        return add_item(scene, Shape(kind, center.real, center.imag, size, angle, aspect, value))

    return resize_shape
