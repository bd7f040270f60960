"""Reference implementations of the paper's equations, and small test models and images."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from hnet_viewer.network import equations
from hnet_viewer.network.equations import PEAK_WIDTH
from hnet_viewer.network.layers import (
    FeatureLayer,
    OutputLayer,
    build_gabor_profiles,
    build_input_layer,
    compute_orientations,
)
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.parameters import Parameters


def compute_response(inputs, profiles, padding="constant"):
    windows = equations.extract_windows(inputs.astype(float), profiles.shape[2:], padding)
    return equations.compute_response(windows, profiles)


def compute_class_response(c2, units):
    unit_responses = compute_response(c2, units.profiles) + units.bias[:, None, None]
    return np.array(
        [unit_responses[units.unit_classes == k].max(0) for k in np.unique(units.unit_classes)]
    )


def compute_firing_mask(response, gamma, theta):
    """Evaluate Eq. 2 literally."""
    response = response.astype(float)
    m = response.max(0)
    with np.errstate(all="ignore"):
        return ~(
            (m <= 1e-6) | (response / m < gamma) | ((response - gamma * m) / (1 - gamma) < theta)
        )


def pool_planes(simple, sigma, stride):
    """Evaluate Eq. 3 literally."""

    def compute_coverage(d):
        return max(0, min(d + 0.5, sigma / 2) - max(d - 0.5, -sigma / 2))

    plane_count, height, width = simple.shape
    rows, columns = math.ceil(height / stride), math.ceil(width / stride)
    padded = np.pad(simple.astype(float), ((0, 0), (8, 8), (8, 8)))
    total, weights, peak = np.zeros((plane_count, rows, columns)), 0, 0
    for y, x in np.ndindex(13, 13):
        dy, dx = y - 6 - (stride - 1) / 2, x - 6 - (stride - 1) / 2
        g = compute_coverage(dy) * compute_coverage(dx) * math.exp(-(dx**2 + dy**2) / (2 * sigma))
        total += g * padded[:, y + 2 :: stride, x + 2 :: stride][:, :rows, :columns]
        weights += g
        peak += g * math.exp(-(dx**2 + dy**2) / (2 * PEAK_WIDTH**2))
    return np.tanh(2 * total / weights) if stride == 2 else total / peak


def build_gabors(count=4, **values):
    return build_gabor_profiles(compute_orientations(count), *Parameters(**values).gabor_values)


def build_random_model(planes=6, size=5, units=(2, 1, 4), seed=0, bias=0.3):
    rng = np.random.default_rng(seed)
    second = rng.random((planes, 4, size, size)) ** 4
    second /= np.sqrt((second**2).sum((1, 2, 3), keepdims=True))
    count = sum(units)
    third = OutputLayer(
        rng.normal(0, 0.02 / math.sqrt(planes), (count, planes, 16, 16)),
        bias + rng.normal(0, 0.02, count),
        np.repeat(np.arange(len(units)), units),
    )
    labels = tuple(f"class {k}" for k in range(len(units)))
    layers = (build_input_layer(build_gabors()), FeatureLayer(second), third)
    values = Parameters(0.7, 0.04, 4, 0.8, 1, 4, 0.8, 0.5, 1.5)
    return Model(layers, labels, values, values, RECIPES["robust"])


def make_texture(height, width, seed=0):
    """Return smoothed noise with blobs a few pixels wide."""
    noise = np.random.default_rng(seed).random((height, width), np.float32)
    return np.clip(cv2.GaussianBlur(noise, (0, 0), 1.5) * 4 - 1.5, 0, 1)


def make_object(k):
    """Return a 64×64 patch of random blocks, determined by the seed `k`."""
    rng = np.random.default_rng(k)
    patch = np.full((64, 64), 0.5, np.float32)
    for (x, y), gray in zip(rng.integers(4, 46, (7, 2)), (0, 1, 0.2, 0.8, 0, 1, 0.2), strict=True):
        patch[y : y + 14, x : x + 14] = gray
    return patch


def make_scene(*placements, shape=(200, 260)):
    """Draw the objects `placements`, each (k, left, top), in order on a gray background."""
    image = np.full(shape, 0.5, np.float32)
    for k, left, top in placements:
        np.copyto(
            image[top : top + 64, left : left + 64], make_object(k), where=make_object(k) != 0.5
        )
    return image


@cache
def build_matched_model():
    """Return a model whose unit k is a matched filter for `make_object(k)`, scoring 0.9.

    Its weights are the zero-mean C² of the object, averaged over scales within ±10%.
    """
    base = build_random_model(planes=8).with_parameters(gamma2=0.95)

    def compute_c2(k, scale):
        matrix = cv2.getRotationMatrix2D((31.5, 31.5), 0, scale)
        patch = cv2.warpAffine(make_object(k), matrix, (64, 64), borderValue=0.5)
        return base.run(patch).layers[1].complex

    views = np.array([[compute_c2(k, scale) for scale in (1, 0.9, 1.1)] for k in range(3)])
    profiles = (views - views.mean((3, 4), keepdims=True)).mean(1)
    profiles *= 0.9 / (profiles * views[:, 0]).sum((1, 2, 3), keepdims=True)
    return replace(
        base, layers=(*base.layers[:2], OutputLayer(profiles, np.zeros(3), np.arange(3)))
    )
