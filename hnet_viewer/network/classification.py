"""Classification of an image of a single object (Eq. 4 and 5), with its preprocessing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import override

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.io.pixels import fit_size
from hnet_viewer.data.preparation.crops import (
    CONTEXT_MARGIN,
    compute_equivalent_side,
    crop_or_pad_center,
)
from hnet_viewer.data.preparation.segmentation import (
    SEGMENTATION_SIZE,
    compute_bounding_box,
    segment_foreground,
)
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.network import equations
from hnet_viewer.network.forward import (
    LayerConfig,
    compute_window_shape,
    extract_image_features,
    get_output_layer,
)
from hnet_viewer.network.layers import crop_with_padding, pad_to_window

TEST_SCALES = (0.89, 1.0, 1.12)
"""Scale factors for test-time augmentation, since the object size varies in photographs."""


@dataclass(frozen=True, eq=False)
class Classification:
    """The prediction of `Model.classify`.

    Attributes
    ----------
    label : str
        The class with the highest score (Eq. 4).
    score : float
        The score of that class.
    rejected : bool
        Whether `score` is below θ₃ (Eq. 5), or the image activates no feature.
    scores : ndarray
        The score of every class, in the order of `Model.labels`.

    Examples
    --------
    >>> hv.Model.default().classify(np.zeros((64, 64), np.float32)).rejected
    True
    """

    label: str
    score: float
    rejected: bool
    scores: Array

    @override
    def __repr__(self) -> str:
        return (
            f"<Classification: label {self.label!r}, score {self.score:.3g}, "
            f"rejected {self.rejected}>"
        )


def classify_image(
    image: Array,
    network: Sequence[LayerConfig],
    labels: tuple[str, ...],
    threshold: float,
    trained_threshold: float,
    background_gray: float,
) -> Classification:
    """Classify `image`, and reject a score below `threshold`.

    If no class reaches `trained_threshold`, the segmented foreground on `background_gray` is
    tried too. So the label does not depend on `threshold`.
    """
    reference_sizes, predictions = get_output_layer(network).resolved_reference_sizes, []
    for crop, fitted in _iterate_crops(image, get_patch_shape(network), background_gray):
        (c2,) = extract_image_features([fitted], network[:-1])
        scores = score_features(c2, network)
        for side in np.unique(reference_sizes[reference_sizes > 0]):
            mean_scores = _compute_mean_scores(crop, side, network)
            scores = np.where(reference_sizes == side, mean_scores, scores)
        winner, rejected = equations.classify_scores(scores, threshold)
        rejected = rejected or not c2.any()  # Without features, the scores are only biases.
        predictions.append(Classification(labels[winner], float(scores[winner]), rejected, scores))
        if scores.max() >= trained_threshold and c2.any():
            return predictions[-1]
    return predictions[0]


def get_patch_shape(network: Sequence[LayerConfig]) -> tuple[int, int]:
    """Return the (height, width) to which `classify_image` fits an image."""
    has_reference_sizes = get_output_layer(network).resolved_reference_sizes.any()
    return (PATCH_SIZE, PATCH_SIZE) if has_reference_sizes else compute_window_shape(network)


def score_features(c2: Array, network: Sequence[LayerConfig]) -> Array:
    """Return the class scores (Eq. 4) of `c2` (planes, h, w), centered in the units' window."""
    units = get_output_layer(network)
    scores = equations.compute_class_scores(
        pad_to_window(c2, units.window), units.profiles, units.bias, units.class_offsets[:-1]
    )
    return _adjust_scores(scores, network)


def _compute_mean_scores(image: Array, side: float, network: Sequence[LayerConfig]) -> Array:
    """Average Ŝ³ over `TEST_SCALES` and the central 3×3 cells, for photographed classes."""
    images = _iterate_scaled_images(image, compute_window_shape(network), side)
    c2 = extract_image_features(images, network[:-1])
    responses = np.array(get_output_layer(network).compute_responses(list(c2)))
    return _adjust_scores(pad_to_window(responses, (3, 3)).mean(axis=(0, 2, 3)), network)


def _adjust_scores(scores: Array, network: Sequence[LayerConfig]) -> Array:
    """Add the classification offsets to `scores` in place, and zero the ablated classes."""
    scores += get_output_layer(network).resolved_classification_offsets
    scores[np.isin(np.arange(len(scores)), network[-1].ablated_planes)] = 0
    return scores


def _iterate_crops(
    image: Array, window: tuple[int, int], background_gray: float
) -> Iterator[tuple[Array, Array]]:
    """Yield (crop, crop fitted to `window`) for `image`, then for its segmented foreground.

    The foreground, if there is one, is composited on `background_gray`.
    """
    yield image, letterbox_image(image, window)
    small = resize_image(image, *fit_size(image.shape[1], len(image), SEGMENTATION_SIZE))
    if (mask := segment_foreground(small[..., None])) is not None:
        x0, y0, x1, y1 = compute_bounding_box(mask)
        foreground = ((small - background_gray) * mask)[y0:y1, x0:x1]
        fitted = letterbox_image(foreground, window, replicate_border=False)
        yield small[y0:y1, x0:x1], (fitted + background_gray).clip(0, 1)


def _iterate_scaled_images(image: Array, window: tuple[int, int], side: float) -> Iterator[Array]:
    """Yield `image` scaled to an area of `side`², times each of `TEST_SCALES` per axis.

    Each is centered and cropped or reflection-padded to `window` plus a margin. This is for
    classes trained on photographs.
    """
    for zoom in TEST_SCALES:
        scale = zoom * side / compute_equivalent_side(image.shape[:2])
        scaled = resize_image(image, *(max(round(n * scale / 2), 1) * 2 for n in image.shape[::-1]))
        yield crop_or_pad_center(
            scaled,
            window[1] + 2 * CONTEXT_MARGIN,
            window[0] + 2 * CONTEXT_MARGIN,
            cv2.BORDER_REFLECT,
        )


def letterbox_image(image: Array, window: tuple[int, int], replicate_border: bool = True) -> Array:
    """Scale `image` to fit `window`, center it, and pad it with its border or with 0."""
    scale = min(window_side / side for window_side, side in zip(window, image.shape, strict=True))
    height, width = (max(round(side * scale), 1) for side in image.shape)
    top, left = (window[0] - height) // 2, (window[1] - width) // 2
    scaled = resize_image(image, width, height)[None]
    fitted: Array = crop_with_padding(
        scaled, -top, -left, window, "edge" if replicate_border else "constant"
    )[0]
    return fitted
