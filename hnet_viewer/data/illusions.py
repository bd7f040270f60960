"""Figures with illusory contours, and their controls, in white on black."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hnet_viewer.arrays import Box
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.data.scene.manipulations import manipulate_image
from hnet_viewer.data.scene.scene import Scene

ILLUSION_SIZE = 128
TEST_EDGE = Box(31, 56, 33, 72)
"""The middle of every figure's left side, which is vertical and 6 pixels from any inducer."""
_SIDE = 64
_INDUCER_RADIUS = 18
_SQUARE = (32 + 32j, 96 + 32j, 96 + 96j, 32 + 96j)  # Vertices as x + iy.
_TRIANGLE = (32 + 32j, 32 + _SIDE * math.sqrt(3) / 2 + 64j, 32 + 96j)


def _create_scene(items: Sequence[Shape], name: str) -> Scene:
    return Scene(np.zeros((ILLUSION_SIZE, ILLUSION_SIZE), np.float32), tuple(items), name=name)


def _build_square(name: str) -> Scene:
    return _create_scene([Shape("rectangle", ILLUSION_SIZE / 2, ILLUSION_SIZE / 2, _SIDE)], name)


def _build_kanizsa_figure(vertices: Sequence[complex], is_control: bool, name: str) -> Scene:
    """Draw a notched disk at each of `vertices`. The notches of a control face outward."""
    center, notch_height = sum(vertices) / len(vertices), _INDUCER_RADIUS + 1
    notch_width = 2 * notch_height * math.tan(math.pi / 2 - math.pi / len(vertices))
    shapes = []
    for vertex in vertices:
        direction = (center - vertex) / abs(center - vertex) * (-1 if is_control else 1)
        notch = vertex + direction * notch_height / 2
        angle = float(np.angle(direction, deg=True)) - 90  # At 0°, a triangle opens downward.
        aspect = notch_height / notch_width
        shapes += [
            Shape("ellipse", vertex.real, vertex.imag, 2 * _INDUCER_RADIUS),
            Shape("triangle", notch.real, notch.imag, notch_width, angle, aspect, value=0),
        ]
    return _create_scene(shapes, name)


def _build_gratings(is_control: bool, name: str) -> Scene:
    """Draw lines that are offset by half a period inside the square, except in the control."""
    square = _build_square(name).image
    return Scene(
        1 - manipulate_image(square, "gratings", mask=square * (not is_control)), name=name
    )


_BUILDERS: frozendict[str, Callable[[str], Scene]] = frozendict(
    {
        "Real square": _build_square,
        "Kanizsa square": partial(_build_kanizsa_figure, _SQUARE, False),
        "Square control": partial(_build_kanizsa_figure, _SQUARE, True),
        "Kanizsa triangle": partial(_build_kanizsa_figure, _TRIANGLE, False),
        "Triangle control": partial(_build_kanizsa_figure, _TRIANGLE, True),
        "Abutting gratings": partial(_build_gratings, False),
        "Grating control": partial(_build_gratings, True),
    }
)
ILLUSIONS: frozendict[str, Callable[[], Scene]] = frozendict(
    {name: partial(build_scene, name) for name, build_scene in _BUILDERS.items()}
)
"""Illusory contours and their controls: a mapping from name to a function that returns a `Scene`.

`hv.ILLUSIONS["Kanizsa square"]().image` is float32 (128, 128), in white on black.
"""
