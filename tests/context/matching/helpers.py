"""Scene builders and assertions for the matcher's tests."""

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene


def render_scene(*items, shape=(128, 128), background=0.0):
    return np.round(Scene(np.full(shape, background, np.float32), items).image, 4)


def make_instance(label, x, y, scale=1, angle=0, view=0):
    """Return a built-in object instance, by default in the view adjacent to its pattern's."""
    return ObjectInstance(load_builtin_class(label), view, x, y, 64 * scale, angle)


def compute_state(image, iterations=200, **settings):
    field = hv.ContextField(image, **settings)
    field.step(iterations)
    return field.state()


def get_labels(matches):
    return [match.label for match in matches]


def assert_pose(match, x, y, scale, angle, tolerance=1.5):
    assert (match.x, match.y) == pytest.approx((x, y), abs=tolerance)
    assert match.scale == pytest.approx(scale, rel=0.04)
    assert abs((match.angle - angle + 180) % 360 - 180) < 4
