"""Top-activating patches, against the network's response to the patches themselves."""

import numpy as np
import pytest
from hypothesis import given, settings

import hnet_viewer as hv
from tests.network.test_shapes import draw_model


def test_layer_2_activation_is_the_response_to_the_patch_alone():
    model = hv.Model.default().with_parameters(surround=0, gamma1=0.6, gamma2=0.5)
    patches = hv.find_top_patches(model, 2, count=3)
    for plane in (0, 11, 23):
        image = np.pad(patches.images[plane, 0], 1)  # The receptive field of cell 3 starts at 1.
        responses = model.run(image).layers[1].response[:, 3, 3]
        expected = (responses[plane] - 0.5 * responses.max()) / 0.5
        assert patches.activations[plane, 0] == pytest.approx(expected, abs=1e-4)
    assert (np.diff(patches.activations) <= 0).all()
    assert all(len(set(labels)) == 3 for labels in patches.labels)


def test_unit_prefers_a_view_of_its_class():
    model = hv.Model.default("paper")
    patches = hv.find_top_patches(model, 3, count=1)
    assert tuple(patches.labels[:, 0]) == model.labels
    scores = model.class_scores(patches.images[:, 0])
    np.testing.assert_allclose(patches.activations[:, 0], scores.diagonal(), atol=1e-4)


@settings(max_examples=6)
@given(draw_model())
def test_model_of_any_shape_has_patches(model):
    assert hv.find_top_patches(model, 3, 2).images.shape == (3, 2, *model.window_shape)
    assert hv.find_top_patches(model, 2, 2).images.shape[:2] == (model.layers[1].plane_count, 2)


@pytest.mark.parametrize("arguments", [{"layer": 1}, {"count": 0}, {"count": 17}])
def test_invalid_argument_raises_input_error(arguments):
    with pytest.raises(hv.InputError, match=f"{next(iter(arguments))} must be"):
        hv.find_top_patches(hv.Model.default(), **arguments)
