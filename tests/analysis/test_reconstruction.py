"""The three objectives of the image optimizer, checked with the exact network."""

from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.analysis.reconstruction import compute_correlation
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.network.equations import POOLING_METHODS


@pytest.fixture(scope="module")
def model():
    return hv.Model.default()


@pytest.fixture(scope="module")
def duck():
    instance = ObjectInstance(load_builtin_class("duck"), 0, 32, 32)
    return Scene(np.full((64, 64), 0.3, np.float32), (instance,)).image


def with_pooling(model, name):
    first, second = (replace(layer, pooling=name) for layer in model.layers[:2])
    return replace(model, layers=(first, second, model.output_layer))


@pytest.mark.parametrize(("layer", "index"), [("C1", 0), ("C2", 1)])
def test_reconstruction_has_the_activations_and_class_of_the_original(model, duck, layer, index):
    image = hv.reconstruct_image(model, duck, layer, step_count=80)
    actual, expected = (model.run(x).layers[index].complex.ravel() for x in (image, duck))
    assert np.corrcoef(actual, expected)[0, 1] > 0.85
    assert model.classify(image).label == "duck"


def test_reconstruction_depends_only_on_the_activations_and_the_seed(model, duck):
    paper = hv.Model.default("paper")
    image = duck[8:41, 3:60]
    variant = 0.95 - 0.9 * image, 1 - image
    first, low_contrast, negative = (
        hv.reconstruct_image(paper, x, step_count=3) for x in (image, *variant)
    )
    assert (first.shape, first.dtype) == (image.shape, np.float32)
    np.testing.assert_array_equal(first, negative)
    assert not np.array_equal(first, low_contrast)
    assert not np.array_equal(first, hv.reconstruct_image(paper, image, seed=1, step_count=3))


@pytest.mark.parametrize("shape", [(1, 1), (2, 37)])
def test_reconstruction_of_a_tiny_blank_image_is_finite(model, shape):
    image = hv.reconstruct_image(model, np.zeros(shape, np.float32), "C2", step_count=3)
    assert image.shape == shape
    assert np.isfinite(image).all()


def test_maximized_unit_outscores_a_real_object(model, duck):
    prediction = model.classify(hv.maximize_unit(model, "duck", step_count=40))
    assert prediction.label == "duck"
    assert prediction.score > 1.5 * model.classify(duck).score


@pytest.mark.parametrize("target", [None, "lamp"])
def test_adversarial_image_flips_the_class_as_an_8_bit_image(model, duck, target):
    example = hv.find_adversarial_image(model, duck, target, step_count=70)
    prediction = model.classify(np.rint(255 * example.image).astype(np.uint8))
    assert example.is_flipped
    assert not prediction.rejected
    assert example.before.label == "duck" != prediction.label == (target or example.after.label)
    assert prediction.score == pytest.approx(example.after.score)
    assert example.rms_change == pytest.approx(np.sqrt(np.mean((example.image - duck) ** 2)), 0.05)
    assert example.rms_change < 12 / 255


def test_failed_adversarial_search_is_reported(model, duck):
    example = hv.find_adversarial_image(model, duck, step_count=1)
    assert not example.is_flipped
    assert example.after.label == "duck"


def test_correlation_with_a_constant_is_undefined():
    assert compute_correlation(np.zeros(3), np.arange(3)) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: hv.reconstruct_image(m, x, "S1"), "layer must be one of C1, C2, got 'S1'"),
        (lambda m, x: hv.reconstruct_image(m, x, seed=-1), "seed must be an integer"),
        (lambda m, x: hv.reconstruct_image(m, x, step_count=0), "step_count must be"),
        (lambda m, x: hv.reconstruct_image(m, np.zeros((2, 1025))), "1024 px, got 1025×2"),
        (lambda m, x: hv.maximize_unit(m, 120), "unit must be an integer from 0 to 119"),
        (lambda m, x: hv.maximize_unit(m, "cat"), "got 'cat'"),
        (lambda m, x: hv.find_adversarial_image(m, x, "duck"), "other than 'duck'"),
    ],
)
def test_invalid_argument_is_rejected(model, duck, call, message):
    with pytest.raises(hv.InputError, match=message):
        call(model, duck)


def test_registered_pooling_is_rejected(model, duck, request):
    hv.register_pooling("mean", lambda cells, weights: cells @ weights)
    request.addfinalizer(lambda: POOLING_METHODS.pop("mean"))
    with pytest.raises(hv.InputError, match="gaussian or max to compute gradients, got 'mean'"):
        hv.reconstruct_image(with_pooling(model, "mean"), duck)
