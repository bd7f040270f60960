"""Gradient descent on the pixels of an image, shared by all objectives."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hnet_viewer.analysis.gradients import backpropagate_to_image, check_differentiable
from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError, check_integer
from hnet_viewer.network.forward import LayerActivations, LayerConfig, run_forward_pass
from hnet_viewer.progress import ProgressCallback

DEFAULT_STEP_COUNT = 250
MAX_STEP_COUNT = 100_000
MAX_IMAGE_SIDE = 1024
_SIGMOID_WIDTHS = (0.005, 0.05)
"""The final width of the surrogate of Eq. 2 in layers 1 and 2, in units of Ŝ."""
_INITIAL_WIDTH_FACTOR = 4.0
_MOMENTUM_DECAY, _VARIANCE_DECAY = 0.9, 0.99
_TOTAL_VARIATION_EPSILON = 0.01
_NOISE_DEVIATION = 0.02
_NOISE_BLUR = 2.0


@dataclass(frozen=True, eq=False)
class OptimizerSettings:
    """The step size and the image prior of an objective."""

    learning_rate: float
    """The initial step in gray levels (0..1) per pixel. It decays to 5% on a cosine schedule."""
    gradient_blur: float = 0
    """The standard deviation, in pixels, of a Gaussian that smooths the gradient."""
    variation_weights: Array | None = None
    """Each pixel's weight in a total variation penalty, if there is one."""


class ImageOptimizer:
    """Adam on the pixels of `image`, for a loss of the last C of the feature layers `network`.

    Alternate `run_network` and `apply_gradient`, `step_count` times. The sigmoids of the backward
    pass narrow over those steps. `image` is replaced by each step and never modified.
    """

    def __init__(
        self,
        image: Array,
        network: Sequence[LayerConfig],
        settings: OptimizerSettings,
        step_count: int,
    ) -> None:
        check_differentiable(network)
        check_image_shape(image.shape)
        check_integer("step_count", step_count, 1, MAX_STEP_COUNT)
        self.image = image
        self._network, self._settings, self._step_count = network, settings, step_count
        self._step = 0
        self._momentum, self._variance = np.zeros_like(image), np.zeros_like(image)
        self._forward_pass: tuple[Array, Sequence[LayerActivations]] = image, ()

    def run_network(self, image: Array | None = None) -> Array:
        """Return the last C for the current image, or for `image`, a rounded copy of it."""
        image = self.image if image is None else image
        (layers,) = run_forward_pass([image], self._network)
        self._forward_pass = image, layers
        return layers[-1].complex

    def apply_gradient(self, feature_gradient: Array) -> None:
        """Take a step, given the loss's gradient with respect to the result of `run_network`."""
        settings, fraction = self._settings, self._step / self._step_count
        self._step += 1
        width_factor = _INITIAL_WIDTH_FACTOR ** (1 - fraction)
        widths = [width * width_factor for width in _SIGMOID_WIDTHS[: len(self._network)]]
        gradient = backpropagate_to_image(feature_gradient, *self._forward_pass, widths)
        if settings.gradient_blur:
            gradient = cv2.GaussianBlur(gradient, (0, 0), settings.gradient_blur)
        if settings.variation_weights is not None:
            gradient += compute_variation_gradient(self.image, settings.variation_weights)
        self._momentum += (1 - _MOMENTUM_DECAY) * (gradient - self._momentum)
        self._variance += (1 - _VARIANCE_DECAY) * (gradient**2 - self._variance)
        rate = settings.learning_rate * (0.525 + 0.475 * math.cos(math.pi * fraction))
        rate *= math.sqrt(1 - _VARIANCE_DECAY**self._step) / (1 - _MOMENTUM_DECAY**self._step)
        deviation = np.sqrt(self._variance)
        self.image = (self.image - rate * self._momentum / (deviation + 1e-12)).clip(0, 1)


def compute_variation_gradient(image: Array, weights: Array) -> Array:
    """Return the gradient of the total variation Σ `weights` · √(Δx² + Δy² + ε²) of `image`."""
    dx, dy = np.zeros((2, *image.shape), image.dtype)
    dx[:, :-1], dy[:-1] = image[:, 1:] - image[:, :-1], image[1:] - image[:-1]
    scale = weights / np.sqrt(dx**2 + dy**2 + _TOTAL_VARIATION_EPSILON**2)
    dx *= scale
    dy *= scale
    gradient = -(dx + dy)
    gradient[:, 1:] += dx[:, :-1]
    gradient[1:] += dy[:-1]
    return np.asarray(gradient)


def create_initial_image(shape: tuple[int, ...], seed: int) -> Array:
    """Return mid-gray with low-contrast, smooth noise. It depends only on `shape` and `seed`."""
    check_image_shape(shape)
    check_integer("seed", seed, 0, 2**63 - 1)
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    # The blur divides the standard deviation of white noise by 2√π times its own.
    gain = _NOISE_DEVIATION * 2 * math.sqrt(math.pi) * _NOISE_BLUR
    return np.asarray(0.5 + gain * cv2.GaussianBlur(noise, (0, 0), _NOISE_BLUR)).clip(0, 1)


def run_to_completion[Iterate](
    iterates: Iterable[Iterate], step_count: int, progress: ProgressCallback
) -> Iterate:
    """Return the last of the `step_count` `iterates`, and report each to `progress`."""
    for step, iterate in enumerate(iterates, 1):  # noqa: B007
        progress(step / step_count, "Optimizing the image")
    return iterate


def check_image_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if a side of an image of `shape` exceeds `MAX_IMAGE_SIDE`."""
    if max(shape) > MAX_IMAGE_SIDE:
        raise InputError(
            f"image must have sides of at most {MAX_IMAGE_SIDE} px, got {shape[1]}×{shape[0]}. "
            "Crop or downscale it"
        )
