"""C² of a pyramid level, recomputed only in the region that an edit of the image affects."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.network.equations import normalize_contrast
from hnet_viewer.network.forward import (
    LayerConfig,
    compute_features,
    compute_support_radius,
    compute_total_stride,
)


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """The last C of a `network` of feature layers for an `image`."""

    image: Array
    network: tuple[LayerConfig, ...]
    normalized_image: Array
    features: Array


def update_features(
    image: Array, network: tuple[LayerConfig, ...], cache: FeatureCache | None
) -> FeatureCache:
    """Return the features of `image`, bit-identical to `compute_features`.

    `cache` may be for any image and network. Whatever is still valid in it is reused.
    """
    first, *others = network
    if cache and cache.image is image and cache.network[0].surround == first.surround:
        if cache.network == network:
            return cache
        normalized = cache.normalized_image
    else:
        normalized = normalize_contrast(image, first.surround)
    layers = replace(first, surround=0), *others
    if cache and cache.network == network and cache.image.shape == image.shape:
        features = _recompute_changed_region(normalized, layers, cache)
    else:
        features = compute_features(normalized, layers)
    return FeatureCache(image, network, normalized, features)


def _recompute_changed_region(
    normalized: Array, layers: tuple[LayerConfig, ...], cache: FeatureCache
) -> Array:
    """Return the features of `normalized`, computed only around its difference from `cache`."""
    left, top, width, height = cv2.boundingRect(
        (normalized != cache.normalized_image).view(np.uint8)
    )
    if not width:
        return cache.features
    stride = compute_total_stride(layers)
    radius = math.ceil(compute_support_radius(layers) / stride)

    def get_region(margin: int, scale: int = 1) -> tuple[slice, ...]:
        """Return the changed cells with a `margin` of cells, at `scale` elements per cell."""
        return tuple(
            slice(
                scale * max(start // stride - margin, 0),
                scale * (math.ceil((start + length) / stride) + margin),
            )
            for start, length in ((top, height), (left, width))
        )

    # The cells within `radius` change, and they read the input within another `radius`.
    crop = normalized[get_region(2 * radius, stride)]
    patch = compute_features(crop, layers)
    if crop.shape == normalized.shape:
        return patch
    changed, computed = get_region(radius), get_region(2 * radius)
    rows, columns = (
        slice(inner.start - outer.start, inner.stop - outer.start)
        for inner, outer in zip(changed, computed, strict=True)
    )
    features = buffer_pool.allocate_empty(*cache.features.shape)
    features[:] = cache.features
    features[:, *changed] = patch[:, rows, columns]
    return features
