"""Foreground segmentation against a plain background."""

from functools import lru_cache

import cv2
import numpy as np

from hnet_viewer.arrays import Array

SEGMENTATION_SIZE = 384
"""Maximum longer side, in pixels, of an image during segmentation."""
_MIN_CONTRAST = 0.025  # Minimum difference between foreground and background.
_MAX_BACKGROUND_RESIDUAL = 0.016  # With a larger fit residual, the background is not plain.
_MIN_PLAIN_BORDER_FRACTION = 0.5  # The foreground may touch the rest of the border.
_MAX_WEAK_CONTOUR_FRACTION = 0.3


def compute_bounding_box(mask: Array) -> tuple[int, int, int, int]:
    """Return (x0, y0, x1, y1) around the nonzero pixels of `mask`. x1 and y1 are exclusive."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return x, y, x + width, y + height


def segment_foreground(color: Array) -> Array | None:
    """Segment `color` (H, W, C) by background subtraction against a fitted quadratic surface.

    Returns a float32 (H, W) mask that is 1 on the foreground, or None if the background is not
    plain or there is no foreground. Holes are filled: a black label on an object against a
    black background is indistinguishable from a hole, and more common.
    """
    if min(color.shape[:2]) < 8:
        return None
    smoothed = np.atleast_3d(cv2.GaussianBlur(color, (3, 3), 0.7))
    background, residual = _fit_background(smoothed)
    if residual > _MAX_BACKGROUND_RESIDUAL:
        return None
    difference = _compute_channel_max(np.abs(smoothed - background))
    # Blur and JPEG ringing widen a strong edge, so threshold at about half the local maximum.
    local_max = cv2.dilate(difference, np.ones((5, 5), np.uint8))
    mask = (difference > np.maximum(0.45 * local_max, max(_MIN_CONTRAST, 5 * residual))).astype(
        np.uint8
    )
    structuring_element = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    closed = cv2.morphologyEx(np.pad(mask, 3), cv2.MORPH_CLOSE, structuring_element)[3:-3, 3:-3]
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    max_area = max(areas, default=0)
    if max_area < 0.001 * mask.size:
        return None
    large_contours = [
        contour for contour, area in zip(contours, areas, strict=True) if area > 0.04 * max_area
    ]
    return cv2.drawContours(np.zeros(mask.shape, np.float32), large_contours, -1, 1, cv2.FILLED)


def segment_reliable_foreground(color: Array) -> Array | None:
    """Return `segment_foreground(color)`, or None if the mask may include a table or shadow.

    Such a mask touches an image corner, or has a low gradient along much of its contour.
    """
    mask = segment_foreground(color)
    if mask is None or mask[[0, 0, -1, -1], [0, -1, 0, -1]].any():
        return None
    smoothed, kernel = cv2.GaussianBlur(color, (3, 3), 0.7), np.ones((5, 5), np.uint8)
    gradient = _compute_channel_max(
        np.atleast_3d(cv2.morphologyEx(smoothed, cv2.MORPH_GRADIENT, kernel))
    )
    contour_mask = mask > cv2.erode(mask, np.ones((3, 3), np.uint8))
    return (
        mask
        if np.mean(gradient[contour_mask] < _MIN_CONTRAST) < _MAX_WEAK_CONTOUR_FRACTION
        else None
    )


def segment_box(image: Array, box: tuple[int, int, int, int]) -> Array | None:
    """Segment the object in `box` (x0, y0, x1, y1), and return a mask of the shape of `image`.

    Returns None if the background is not plain, or if the object's bounding box covers less
    than a third of the region.
    """
    x0, y0, x1, y1 = box
    region = np.s_[max(y0 - 4, 0) : y1 + 4, max(x0 - 4, 0) : x1 + 4]  # Include background.
    foreground = segment_reliable_foreground(image[region][..., None])
    if (
        foreground is None
        or np.prod(cv2.boundingRect(foreground.astype(np.uint8))[2:]) < foreground.size / 3
    ):
        return None
    mask = np.zeros_like(image)
    mask[region] = foreground
    return mask


def _fit_background(color: Array) -> tuple[Array, float]:
    """Fit a quadratic surface to the background by least squares with outlier rejection.

    The first iterations use only border pixels, and later ones add interior inliers. Returns
    the surface (H, W, C) and the median residual on the border.
    """
    terms, border, interior_grid = _build_quadratic_basis(*color.shape[:2])
    sample_indices = np.concatenate([border, interior_grid])
    basis = terms[sample_indices].astype(np.float64)
    intensities = color.reshape(len(terms), -1)[sample_indices]
    residuals = _compute_channel_max(
        np.abs(intensities - np.median(intensities[: len(border)], axis=0))
    )
    rank = int(_MIN_PLAIN_BORDER_FRACTION * len(border))
    for count in [len(border)] * 3 + [len(sample_indices)] * 3:
        median_residual = np.partition(residuals[: len(border)], rank)[rank]
        inliers = np.flatnonzero(residuals[:count] <= 3 * median_residual + 0.002)
        inlier_basis = basis[inliers]
        weights = np.linalg.solve(
            inlier_basis.T @ inlier_basis + 1e-6 * np.eye(6), inlier_basis.T @ intensities[inliers]
        )
        residuals = _compute_channel_max(np.abs(intensities - (basis @ weights).clip(0, 1)))
    surface = (weights.astype(np.float32).T @ terms.T).T.reshape(color.shape)
    return surface.clip(0, 1), float(median_residual)


@lru_cache(maxsize=4)
def _build_quadratic_basis(height: int, width: int) -> tuple[Array, Array, Array]:
    """Return the basis (H·W, 6), and flat indices of the border and of an interior grid."""
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1, dtype=np.float32)
    indices = np.arange(height * width).reshape(height, width)
    interior, step = indices[2:-2, 2:-2], 1 + max(height, width) // 32
    return (
        terms.reshape(-1, 6),
        np.delete(indices, interior.ravel()),
        interior[::step, ::step].ravel(),
    )


def _compute_channel_max(values: Array) -> Array:
    return np.asarray(np.ascontiguousarray(np.moveaxis(values, -1, 0)).max(axis=0))
