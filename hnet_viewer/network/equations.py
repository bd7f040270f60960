"""Eq. 1 to 6 of Bax, Heidemann and Ritter, for layers of any shape.

Planes (feature maps) have the shape (planes, h, w). The application runs this code, so
an edit here takes effect in the window. Only Eq. 1 has a second implementation, in
`fast/`, which is several times faster. The inspector uses the one here.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.errors import UnregisteredNameError
from hnet_viewer.network.fast.pooling import LazyPlanes, pool_separable
from hnet_viewer.network.fast.resampling import resample_image

type Padding = Literal["constant", "edge"]
"""Zero padding, or replication of the border cells."""

MIN_RESPONSE = 1e-6
"""M of Eq. 2 counts as 0 below this, the rounding error of a Gabor on a flat image."""
POOLING_WEIGHT_SUM = 2.0
"""The sum of the weights of Eq. 3. A much larger sum saturates the tanh."""
PEAK_WIDTH = 1.2
"""The standard deviation, in cells, of an object's peak in Ŝ³."""
POSITIVE_TARGET, NEGATIVE_TARGET = 0.9, 0.1
"""δ of Eq. 6: a unit's target response to its own views, and to all other inputs."""
TARGET_CONTRAST, CONTRAST_EPSILON = 0.2, 0.02


def normalize_contrast(image: Array, surround: float) -> Array:
    """Apply local contrast normalization to `image` (..., H, W). This is not in the paper.

    I′ = 0.5 + 0.2 · (I − mean) / (deviation + 0.02), where the mean and the standard
    deviation are weighted by a Gaussian of `surround` pixels. A `surround` of 0 disables it.
    """
    if not surround:
        return image
    shape = image.shape[-2:]
    small_shape = tuple(-(-side // 4) for side in shape)  # Both moments are smooth.
    moments = np.stack([resample_image(array, small_shape) for array in (image, image**2)])
    for moment in moments.reshape(-1, *small_shape):
        cv2.GaussianBlur(moment, (0, 0), surround / 4, dst=moment)
    mean, mean_square = moments
    gain = TARGET_CONTRAST / (np.sqrt(np.maximum(mean_square - mean**2, 0)) + CONTRAST_EPSILON)
    mean, gain = (resample_image(array, shape) for array in (mean, gain))
    normalized = np.subtract(image, mean, out=mean)  # In place, to avoid page faults.
    normalized *= gain
    normalized += 0.5
    return np.asarray(normalized)


def extract_windows(planes: Array, shape: tuple[int, ...], padding: Padding) -> Array:
    """Return the sliding windows of `shape` over padded `planes`: (planes, h, w, *shape)."""
    margins = [(0, 0), *((side // 2, (side - 1) // 2) for side in shape)]
    return sliding_window_view(np.pad(planes, margins, padding), shape, axis=(1, 2))


def compute_response(window: Array, profiles: Array) -> Array:
    """Compute Eq. 1, Ŝ_p = Σ_q C_q ⊗ F_pq, for one `window` or all of `extract_windows`."""
    return np.asarray(np.einsum("q...ij,pqij->p...", window, profiles))


@jit_kernel(inline="always")
def compute_cutoff(max_response: float, gamma: float, theta: float) -> float:
    """Return the least Ŝ that fires under winner-take-most competition (Eq. 2).

    `max_response` is M, the largest Ŝ of any plane at the position. No cell fires if M is 0.
    Otherwise a cell is off if Ŝ/M < γ or (Ŝ − γM)/(1 − γ) < θ. Since θ ≥ 0, the second
    condition includes the first, and solving it for Ŝ avoids both divisions.
    """
    return gamma * max_response + theta * (1 - gamma)


@lru_cache(maxsize=16)
def compute_gaussian_weights(sigma: float, stride: int, graded: bool) -> Array:
    """Return the 1-D factor of G (Eq. 3): a Gaussian of variance `sigma` on `sigma` cells."""
    distance, coverage = _compute_window_coverage(sigma, stride)
    weights = coverage * np.exp(-(distance**2) / (2 * sigma))
    if graded:  # Preserve the height of an object's peak, so that θ₃ is independent of σ.
        return np.asarray(weights / (weights @ np.exp(-(distance**2) / (2 * PEAK_WIDTH**2))))
    return np.asarray(weights * math.sqrt(POOLING_WEIGHT_SUM) / weights.sum())


def pool_gaussian(simple: Array | LazyPlanes, weights: Array, stride: int, graded: bool) -> Array:
    """Compute Eq. 3, C = tanh Σ G·S, a soft OR. `graded` cells are scores and skip the tanh."""
    return pool_separable(simple, weights, stride, use_tanh=not graded)


def compute_box_weights(sigma: float, stride: int, graded: bool) -> Array:
    """Return 1-D box weights over `sigma` cells, with a maximum of 1."""
    coverage = _compute_window_coverage(sigma, stride)[1]
    return np.asarray(coverage / coverage.max())


def pool_max(simple: Array | LazyPlanes, weights: Array, stride: int, graded: bool) -> Array:
    """Compute max pooling, C = max G·S, a hard OR. It replaces Eq. 3, as in HMAX."""
    return pool_separable(simple, weights, stride, use_max=True)


def _compute_window_coverage(sigma: float, stride: int) -> tuple[Array, Array]:
    """Return each cell's distance from the window center, and its fraction inside `sigma`."""
    count = stride + 2 * math.ceil(max(sigma - stride, 0) / 2)
    distance = np.abs(np.arange(count) - (count - 1) / 2)
    return distance, np.clip(sigma / 2 - distance + 0.5, 0, 1)


class PoolingMethod(NamedTuple):
    """A pooling function, its weight function, and the text that the inspector shows."""

    compute_weights: Callable[[float, int, bool], Array]
    pool_planes: Callable[[Array | LazyPlanes, Array, int, bool], Array]
    formula: str
    """The expression for C, without any tanh."""
    description: str
    """A noun phrase for what it computes from a window."""
    has_tanh: bool = False
    """Whether a layer that is not graded applies a tanh to `formula`."""
    is_low_pass: bool = False
    """Whether C is smooth enough for the coarse-to-fine search to subsample it."""


POOLING_METHODS = {
    "gaussian": PoolingMethod(
        compute_gaussian_weights,
        pool_gaussian,
        "Σ G·S",
        "a Gaussian-weighted sum",
        has_tanh=True,
        is_low_pass=True,
    ),
    "max": PoolingMethod(compute_box_weights, pool_max, "max G·S", "the maximum"),
}
"""The pooling methods by name. `register_pooling` adds to them."""


def validate_pooling(name: str) -> None:
    """Raise `UnregisteredNameError` unless `name` is a key of `POOLING_METHODS`."""
    if not isinstance(name, str) or name not in POOLING_METHODS:
        raise UnregisteredNameError("pooling", name, POOLING_METHODS, "register_pooling")


def compute_class_scores(c2: Array, profiles: Array, bias: Array, class_offsets: Array) -> Array:
    """Return per class the maximum over its units of Σ_q C²_q · F³_pq + bias (Eq. 4).

    `c2` is one window, and `class_offsets[k]` is the first unit of class k.
    """
    return np.maximum.reduceat(compute_response(c2, profiles) + bias, class_offsets)


def classify_scores(scores: Array, theta: float) -> tuple[int, bool]:
    """Return φ = argmax of `scores` (Eq. 4), and whether it is below `theta` (Eq. 5)."""
    winner = int(scores.argmax())
    return winner, bool(scores[winner] < theta)


def build_targets(view_units: Array, unit_count: int) -> Array:
    """Return δ of Eq. 6 as (views, `unit_count`). `view_units` gives each view's unit.

    Learning minimizes Σ_I Σ_p (δ(φ(I), p) − Σ_q C²_q(I) · F³_pq)².
    """
    return np.where(view_units[:, None] == np.arange(unit_count), POSITIVE_TARGET, NEGATIVE_TARGET)
