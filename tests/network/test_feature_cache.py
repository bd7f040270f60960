"""After an edit, only the affected region is recomputed, and the features are bit-identical."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.network import feature_cache
from hnet_viewer.network.feature_cache import update_features
from hnet_viewer.network.forward import compute_features, configure_layers
from tests.network import reference

MODEL = reference.build_random_model()
IMAGE = reference.make_texture(203, 262)


def configure_network(stride=2, **values):
    layers = [replace(layer, stride=stride) for layer in MODEL.layers[:2]]
    return configure_layers(layers, MODEL.parameters.with_values(values))


def paint_rectangle(top, left, height, width):
    edited = IMAGE.copy()
    edited[top : top + height, left : left + width] = 1
    return edited


@given(
    st.tuples(st.integers(0, 202), st.integers(0, 261), st.integers(0, 80), st.integers(0, 80)),
    st.integers(1, 3),
    st.floats(1, 9),
    st.floats(1, 9),
    st.sampled_from([0, 6]),
)
def test_edited_features_equal_a_fresh_computation(rectangle, stride, sigma1, sigma2, surround):
    network = configure_network(stride, sigma1=sigma1, sigma2=sigma2, surround=surround)
    cache, edited = update_features(IMAGE, network, None), paint_rectangle(*rectangle)
    actual = update_features(edited, network, cache).features
    np.testing.assert_array_equal(actual, compute_features(edited, network))
    np.testing.assert_array_equal(cache.features, compute_features(IMAGE, network))


def test_a_small_edit_recomputes_a_small_region(monkeypatch):
    network = configure_network(surround=4)
    cache = update_features(IMAGE, network, None)
    monkeypatch.setattr(feature_cache, "compute_features", spy := Mock(wraps=compute_features))
    assert update_features(IMAGE.copy(), network, cache).features is cache.features
    update_features(paint_rectangle(100, 100, 8, 8), network, cache)
    ((crop, _),) = (call.args for call in spy.call_args_list)
    assert crop.size < IMAGE.size / 4


@pytest.mark.parametrize("image", [IMAGE, IMAGE[::-1].copy(), IMAGE[:100].copy()])
@pytest.mark.parametrize("values", [{}, {"gamma1": 0.3}, {"surround": 9}])
def test_nothing_stale_is_reused(image, values):
    cache, network = update_features(IMAGE, configure_network(), None), configure_network(**values)
    actual = update_features(image, network, cache).features
    np.testing.assert_array_equal(actual, compute_features(image, network))
