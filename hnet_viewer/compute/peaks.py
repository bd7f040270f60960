"""Local maxima of sampled arrays, and their sub-sample positions."""

import cv2
import numpy as np

from hnet_viewer.arrays import Array


def compute_peak_mask(plane: Array, footprint: Array) -> Array:
    """Return where `plane` (h, w) equals its maximum over the centered uint8 `footprint`."""
    return np.asarray(plane == cv2.dilate(plane, footprint))


def interpolate_peak(before: Array, peak: Array, after: Array) -> Array:
    """Return the offset from `peak` of the vertex of the parabola through three samples."""
    curvature = (peak - before) + (peak - after)
    return np.asarray((after - before) / np.maximum(2 * curvature, 1e-12))
