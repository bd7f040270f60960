"""The backward pass equals finite differences of an independent, smooth float64 network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import hnet_viewer as hv
from hnet_viewer.analysis import gradients
from hnet_viewer.analysis.gradients import backpropagate_to_image
from hnet_viewer.analysis.optimizer import compute_variation_gradient
from hnet_viewer.network import equations
from hnet_viewer.network.forward import LayerActivations, configure_layers, run_forward_pass
from hnet_viewer.network.layers import FeatureLayer, build_input_layer

WIDTHS = (0.2, 0.4)


def create_network(rng, strides=(2, 2), pooling="gaussian", ablated=(), **values):
    first = build_input_layer(rng.normal(0, 0.3, (4, 1, 5, 3)), strides[0], pooling)
    second = FeatureLayer(rng.normal(0.1, 0.2, (7, 4, 3, 5)), strides[1], pooling)
    parameters = hv.Model.default().parameters.with_values({"surround": 0} | values)
    return configure_layers([first, second], parameters, frozenset(ablated))


def normalize_contrast(image, surround):
    small_size = [-(-side // 4) for side in image.shape[::-1]]
    mean, mean_square = (
        cv2.GaussianBlur(
            cv2.resize(x, small_size, interpolation=cv2.INTER_AREA), (0, 0), surround / 4
        )
        for x in (image, image**2)
    )
    gain = 0.2 / (np.sqrt(mean_square - mean**2) + 0.02)
    mean, gain = (cv2.resize(x, image.shape[::-1]) for x in (mean, gain))
    return 0.5 + gain * (image - mean)


def run_smooth_network(image, network, widths=WIDTHS):
    """Return the activations of `network` with a sigmoid in place of the step of Eq. 2."""
    surround, layers = network[0].surround, []
    inputs = (normalize_contrast(image, surround) if surround else image)[None]
    for config, width in zip(network, widths, strict=True):
        layer, weights, gamma = config.layer, config.pooling_weights, config.gamma
        windows = equations.extract_windows(inputs, layer.window, layer.padding)
        response = equations.compute_response(windows, layer.profiles)
        response = np.abs(response) if layer.rectified else response
        response[list(config.ablated_planes)] = 0
        excess = response - gamma * response.max(0) - config.theta * (1 - gamma)
        simple = 0.5 + 0.5 * np.tanh(excess / width / 2)
        stride, margin = layer.stride, (len(weights) - layer.stride) // 2
        padded = np.pad(simple, [(0, 0), *[(margin, margin + stride - 1)] * 2])
        windows = sliding_window_view(padded, (len(weights),) * 2, (1, 2))[:, ::stride, ::stride]
        terms = windows * np.outer(weights, weights)
        pooled = terms.max((3, 4)) if layer.pooling == "max" else np.tanh(terms.sum((3, 4)))
        layers.append(LayerActivations(inputs, response, simple, pooled, config))
        inputs = pooled
    return layers


def compute_finite_differences(compute_loss, image, step=1e-7):
    gradient = np.empty(image.shape)
    for index in np.ndindex(image.shape):
        offset = np.zeros(image.shape)
        offset[index] = step
        gradient[index] = (compute_loss(image + offset) - compute_loss(image - offset)) / (2 * step)
    return gradient


@pytest.mark.parametrize(
    "options",
    [
        {"surround": 6},
        {"strides": (3, 1), "sigma1": 4.6, "sigma2": 1.5},
        {"strides": (1, 4), "ablated": [(0, 1), (1, 3)]},
        {"strides": (2, 3), "pooling": "max", "sigma1": 3.4, "sigma2": 2},
    ],
    ids=str,
)
def test_gradient_equals_finite_differences(options):
    rng = np.random.default_rng(0)
    network, image = create_network(rng, **options), rng.random((10, 13))
    layers = run_smooth_network(image, network)
    weights = rng.normal(size=layers[-1].complex.shape)
    expected = compute_finite_differences(
        lambda x: (weights * run_smooth_network(x, network)[-1].complex).sum(), image
    )
    actual = backpropagate_to_image(weights, image, layers, WIDTHS)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
    # With a narrow sigmoid, the smooth network is the application's.
    (exact,) = run_forward_pass([image.astype(np.float32)], network)
    narrow = run_smooth_network(image, network, (1e-9, 1e-9))
    np.testing.assert_allclose(narrow[-1].complex, exact[-1].complex, atol=1e-4)


@pytest.mark.parametrize("options", [{"surround": 6}, {"strides": (3, 1), "sigma1": 1}], ids=str)
def test_gradient_of_a_large_image_does_not_depend_on_the_block_sizes(options, monkeypatch):
    rng = np.random.default_rng(0)
    network, image = create_network(rng, **options), rng.random((97, 290), np.float32)
    (layers,) = run_forward_pass([image], network)
    weights = rng.standard_normal(layers[-1].complex.shape, np.float32)
    monkeypatch.setattr(gradients, "_BLOCK_CELLS", 5000)
    actual = backpropagate_to_image(weights, image, layers, WIDTHS)
    monkeypatch.setattr(gradients, "_BLOCK_CELLS", 10**9)
    monkeypatch.setattr(gradients, "_MAX_DENSE_SIDE", 10**9)
    expected = backpropagate_to_image(weights, image, layers, WIDTHS)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_tied_cells_of_max_pooling_share_the_gradient():
    rng = np.random.default_rng(0)
    identity = FeatureLayer(np.ones((1, 1, 1, 1)), 2, "max")
    config = replace(create_network(rng)[0], layer=identity, gamma=0, theta=0.5, sigma=2)
    image = np.float32([[0.6, 0.4], [0.6, 0.4]])
    (layers,) = run_forward_pass([image], [config])
    gradient = backpropagate_to_image(np.ones((1, 1, 1), np.float32), image, layers, [0.1])
    slope = np.exp(-1) / (1 + np.exp(-1)) ** 2 / 0.1
    np.testing.assert_allclose(gradient, [[slope / 2, 0]] * 2, rtol=1e-4)


def test_total_variation_gradient_equals_finite_differences():
    image, weights = np.random.default_rng(0).random((2, 5, 7))

    def compute_variation(x):
        dx, dy = np.diff(x, axis=1, append=x[:, -1:]), np.diff(x, axis=0, append=x[-1:])
        return (weights * np.sqrt(dx**2 + dy**2 + 0.01**2)).sum()

    expected = compute_finite_differences(compute_variation, image)
    np.testing.assert_allclose(compute_variation_gradient(image, weights), expected, atol=1e-5)
