"""An in-place edit of a returned array must succeed, and must not affect later calls."""

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.samples import MATCHING_SCENES

ARRAY_GETTERS = {
    "photograph": lambda: hv.sample_photograph("cat"),
    "photograph scene": lambda: hv.SAMPLES["Cat"]().image,
    "scene image": lambda: hv.opening_scene().image,
    "scene background": lambda: hv.opening_scene().background,
    "scene views": lambda: hv.opening_scene().items[0].object_class.views,
    "patch background": lambda: hv.SAMPLES["Single patch"]().background,
    "patch views": lambda: hv.SAMPLES["Single patch"]().items[0].object_class.views,
    "matching views": lambda: MATCHING_SCENES["Tilted duck"]().items[0].object_class.views,
    "pattern": lambda: hv.PATTERNS["Corner"]().image,
    "sample pixels": lambda: hv.read_dataset("built-in").test[0].load_pixels(64).values,
}


@pytest.mark.parametrize("name", ARRAY_GETTERS)
def test_an_in_place_edit_does_not_affect_the_next_call(name):
    array = ARRAY_GETTERS[name]()
    expected = array.copy()
    array[:] = 1
    np.testing.assert_array_equal(ARRAY_GETTERS[name](), expected)
