"""The forward pass, which recomputes only the stages whose inputs changed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.errors import InputError
from hnet_viewer.network.equations import POOLING_METHODS, PoolingMethod, normalize_contrast
from hnet_viewer.network.fast.coarse_units import approximate_response
from hnet_viewer.network.fast.competition import apply_competition
from hnet_viewer.network.fast.fused_layer import LazySimplePlanes
from hnet_viewer.network.layers import FeatureLayer, OutputLayer
from hnet_viewer.parameters import Parameters

type AblatedPlanes = frozenset[tuple[int, int]]
"""The zero-based (layer, plane) pairs whose Ŝ is set to 0."""

_PIXELS_PER_BATCH = 1 << 17


@dataclass(frozen=True)
class LayerConfig:
    """A layer with its hyperparameters: all that its activations depend on but the input."""

    layer: FeatureLayer | OutputLayer
    surround: float
    ablated_planes: tuple[int, ...]
    gamma: float
    theta: float
    """The threshold of Eq. 2. It is 0 in a graded layer, where θ₃ applies to the peaks."""
    sigma: float
    is_approximate: bool = False
    """Whether Ŝ of the output layer is exact only around its highest peaks, for a preview."""

    @property
    def pooling_method(self) -> PoolingMethod:
        """The pooling method that the layer names."""
        return POOLING_METHODS[self.layer.pooling]

    @property
    def response_key(self) -> tuple[object, ...]:
        """The fields that Ŝ depends on, given the normalized input."""
        return self.layer, self.ablated_planes, self.is_approximate

    @cached_property
    def pooling_weights(self) -> Array:
        """The 1-D factor of the pooling kernel G (Eq. 3)."""
        return self.pooling_method.compute_weights(self.sigma, self.layer.stride, self.layer.graded)

    def apply_competition(self, response: Array) -> Array:
        """Return S (Eq. 2) for the `response` Ŝ."""
        return apply_competition(response, self.gamma, self.theta, self.layer.graded)

    def apply_pooling(self, simple: Array | LazySimplePlanes) -> Array:
        """Return C (Eq. 3) for the `simple` planes S."""
        layer = self.layer
        return self.pooling_method.pool_planes(
            simple, self.pooling_weights, layer.stride, layer.graded
        )

    def apply_ablation(self, response: Array) -> Array:
        """Zero the ablated planes of `response` in place, and return it."""
        for plane in self.ablated_planes:
            response[..., plane : plane + 1, :, :] = 0  # A slice, as the plane may not exist.
        return response


@dataclass(frozen=True, eq=False, repr=False)
class LayerActivations:
    """The feature maps of one layer, each float32 (planes, h, w).

    Attributes
    ----------
    input : ndarray
        The previous layer's C. For layer 1, the image after contrast normalization.
    response : ndarray
        Ŝ, the filter responses (Eq. 1).
    simple : ndarray
        S, the simple cells after competition (Eq. 2).
    complex : ndarray
        C, the complex cells after pooling (Eq. 3).
    config : LayerConfig
        The layer and the hyperparameters that produced them.
    """

    input: Array
    response: Array
    simple: Array
    complex: Array
    config: LayerConfig

    @override
    def __repr__(self) -> str:
        return (
            f"<LayerActivations: input {self.input.shape}, simple {self.simple.shape}, "
            f"complex {self.complex.shape}>"
        )


def configure_layers(
    layers: Sequence[FeatureLayer | OutputLayer],
    parameters: Parameters,
    ablated_planes: AblatedPlanes = frozenset(),
) -> tuple[LayerConfig, ...]:
    """Return a `LayerConfig` for each of `layers`, from `parameters` and `ablated_planes`."""

    def configure_layer(index: int, layer: FeatureLayer | OutputLayer) -> LayerConfig:
        gamma, theta, sigma = parameters.get_layer_values(index)
        planes = tuple(
            sorted(plane for layer_index, plane in ablated_planes if layer_index == index)
        )
        surround = 0 if index else parameters.surround
        return LayerConfig(layer, surround, planes, gamma, 0 if layer.graded else theta, sigma)

    return tuple(configure_layer(*pair) for pair in enumerate(layers))


def get_output_layer(network: Sequence[LayerConfig]) -> OutputLayer:
    """Return the last layer of a complete `network`."""
    units = network[-1].layer
    assert isinstance(units, OutputLayer)
    return units


def compute_total_stride(network: Sequence[LayerConfig]) -> int:
    """Return the distance in pixels between adjacent complex cells of the last layer."""
    return math.prod(config.layer.stride for config in network)


def compute_support_radius(network: Sequence[LayerConfig]) -> float:
    """Return how many pixels beyond its own block a last complex cell depends on.

    Contrast normalization is not included.
    """
    return sum(
        compute_total_stride(network[:index])
        * (max(config.layer.window) // 2 + (len(config.pooling_weights) - config.layer.stride) / 2)
        for index, config in enumerate(network)
    )


def compute_window_shape(network: Sequence[LayerConfig]) -> tuple[int, int]:
    """Return the (height, width) of the output layer's window, in pixels."""
    stride, (rows, columns) = compute_total_stride(network[:-1]), network[-1].layer.window
    return stride * rows, stride * columns


def run_forward_pass(
    images: Sequence[Array],
    network: Sequence[LayerConfig],
    previous: Sequence[tuple[LayerActivations, ...]] = (),
) -> list[tuple[LayerActivations, ...]]:
    """Return the activations of every layer for each of `images`.

    `previous` is an earlier result for the same images, whose valid stages are reused. If
    `network` has no output layer, an image may also be a batch (n, H, W).
    """
    caches = previous or [()] * len(images)
    return [
        _run_layers(image, network, cached) for image, cached in zip(images, caches, strict=True)
    ]


def compute_features(image: Array, network: Sequence[LayerConfig]) -> Array:
    """Return the last C of a `network` of feature layers, for an `image` or a batch.

    Ŝ and S are not stored.
    """
    planes = image[..., None, :, :]
    for config in network:
        assert isinstance(config.layer, FeatureLayer)
        inputs = normalize_contrast(planes, config.surround)
        planes = config.apply_pooling(
            LazySimplePlanes(
                inputs, config.layer, config.ablated_planes, config.gamma, config.theta
            )
        )
    return planes


def compute_batch_features(images: Array, network: Sequence[LayerConfig]) -> Array:
    """Run `compute_features` on `images` (n, H, W) in parallel, in cache-sized batches."""

    def compute_batch(bounds: tuple[int, int]) -> Array:
        return compute_features(images[slice(*bounds)], network).copy()

    return np.concatenate(
        parallel_map(
            compute_batch, split_range(len(images), max(_PIXELS_PER_BATCH // images[0].size, 1))
        )
    )


def extract_image_features(images: Iterable[Array], network: Sequence[LayerConfig]) -> Array:
    """Convert and validate `images` of any type, and return their `compute_batch_features`."""
    batch = [convert_to_image(image) for image in images]
    if len(shapes := {image.shape for image in batch}) != 1:
        raise InputError(
            f"images must be one or more images of the same shape, got shapes {sorted(shapes)[:4]}"
        )
    return compute_batch_features(np.stack(batch), network)


def _run_layers(
    image: Array, network: Sequence[LayerConfig], previous: tuple[LayerActivations, ...]
) -> tuple[LayerActivations, ...]:
    """Run `network`, reusing the `previous` activations up to the first changed layer config.

    `previous` must be empty or computed from the same `image`.
    """
    inputs, layers = image[..., None, :, :], []
    for index, config in enumerate(network):
        activations = previous[index] if previous else None
        if not activations or activations.config != config:
            activations, previous = _run_layer(inputs, config, activations), ()
        layers.append(activations)
        inputs = activations.complex
    return tuple(layers)


def _run_layer(
    inputs: Array, config: LayerConfig, cached: LayerActivations | None
) -> LayerActivations:
    """Run one layer. `cached`, if given, is from the same `inputs` with another config."""
    if cached and cached.config.surround != config.surround:
        cached = None
    inputs = cached.input if cached else normalize_contrast(inputs, config.surround)
    layer = config.layer
    if cached and cached.config.response_key != config.response_key:
        cached = None
    if cached and (cached.config.gamma, cached.config.theta) == (config.gamma, config.theta):
        return replace(cached, complex=config.apply_pooling(cached.simple), config=config)
    if isinstance(layer, OutputLayer):
        response = cached.response if cached else _compute_output_response(inputs, layer, config)
        simple = config.apply_competition(response)
        return LayerActivations(inputs, response, simple, config.apply_pooling(simple), config)
    simple = buffer_pool.allocate_empty(*inputs.shape[:-3], layer.plane_count, *inputs.shape[-2:])
    response = cached.response if cached else buffer_pool.allocate_empty(*simple.shape)
    settings = config.ablated_planes, config.gamma, config.theta
    pooled = config.apply_pooling(
        LazySimplePlanes(inputs, layer, *settings, (response, simple), bool(cached))
    )
    return LayerActivations(inputs, response, simple, pooled, config)


def _compute_output_response(c2: Array, units: OutputLayer, config: LayerConfig) -> Array:
    """Return Ŝ³ of `units` for `c2`, exact unless `config` is approximate."""
    if config.is_approximate:
        return config.apply_ablation(approximate_response(c2, units))
    return config.apply_ablation(units.compute_responses([c2])[0])
