"""Black and white points for contrast stretching of high-bit-depth images.

They are the minimum and maximum, unless outliers (hot pixels or a no-data fill value) would
leave the actual content with less than half of that range.
"""

from functools import reduce

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError

NO_DATA_MAGNITUDE = np.float32(1e30)
"""Values of at least this magnitude are treated as missing, like NaN."""
_MAX_HOT_PIXEL_AREA = 9
_SUBSAMPLE_SIDE = 256
_MIN_DISTINCT_VALUES = 16


def compute_contrast_limits(color: Array) -> tuple[float, float]:
    """Return the (black, white) values of `color` (H, W, C), ignoring outliers.

    Raises `InputError` if every pixel is NaN, infinite or no-data.
    """
    low, high = float(color.min()), float(color.max())
    if -float(NO_DATA_MAGNITUDE) < low < high < float(NO_DATA_MAGNITUDE):
        subsample = _subsample_grid(color)
        inner_low, inner_high = _compute_percentile_range(
            subsample[(low < subsample) & (subsample < high)]
        )
        if inner_high - inner_low > (high - low) / 2:
            return low, high  # Fast path for images without outliers.
    return _compute_robust_limits(color)


def _compute_robust_limits(color: Array) -> tuple[float, float]:
    """Return (black, white) after excluding missing values, hot pixels and fill values."""
    channels = np.moveaxis(color, 2, 0)
    channel_min, channel_max = reduce(np.minimum, channels), reduce(np.maximum, channels)
    valid_mask = (channel_min > -NO_DATA_MAGNITUDE) & (channel_max < NO_DATA_MAGNITUDE)
    if not valid_mask.any():
        raise InputError("contains only NaN, infinite or no-data values")
    low, high = _compute_masked_range(channel_min, channel_max, valid_mask)
    if low == high:
        margin = max(1, abs(low))
        if valid_mask.all():
            return low - margin, high + margin  # A constant image maps to mid-gray.
        return (low - margin, high) if low > 0 else (low, high + margin)  # Shape on no-data.
    # Two passes, because hot pixels and a fill value can each hide the other.
    for exclude_outliers in (_exclude_hot_pixels, _exclude_fill_value) * 2:
        inlier_mask = exclude_outliers(channel_min, channel_max, valid_mask)
        inner_low, inner_high = _compute_masked_range(channel_min, channel_max, inlier_mask)
        # If only noise remains, the excluded pixels were the content, such as stars or thin lines.
        if 0 < inner_high - inner_low < (high - low) / 2 and _has_spatial_correlation(
            channel_max, inlier_mask
        ):
            valid_mask, low, high = inlier_mask, inner_low, inner_high
    return low, high


def _exclude_hot_pixels(channel_min: Array, channel_max: Array, valid_mask: Array) -> Array:
    """Return `valid_mask` without small connected components of outlying values."""
    inner_low, inner_high = _compute_percentile_range(
        _subsample_grid(channel_max)[_subsample_grid(valid_mask)]
    )
    outlier_distance = np.float64(inner_high - inner_low)
    is_outlier = valid_mask & (
        (channel_max > inner_high + outlier_distance) | (channel_min < inner_low - outlier_distance)
    )
    _, component_labels, statistics, _ = cv2.connectedComponentsWithStats(
        is_outlier.astype(np.uint8)
    )
    is_small_component: Array = statistics[:, cv2.CC_STAT_AREA] <= _MAX_HOT_PIXEL_AREA
    return np.asarray(
        valid_mask & ~(is_outlier & is_small_component[np.asarray(component_labels, np.int32)])
    )


def _exclude_fill_value(channel_min: Array, channel_max: Array, valid_mask: Array) -> Array:
    """Return `valid_mask` without the minimum or maximum, if far from many other values."""
    low, high = _compute_masked_range(channel_min, channel_max, valid_mask)
    is_above_min, is_below_max = (
        valid_mask & (channel_min > channel_min[valid_mask].min()),
        valid_mask & (channel_max < channel_max[valid_mask].max()),
    )
    inner_mask = is_above_min & is_below_max
    if (
        len(np.unique(_subsample_grid(channel_max)[_subsample_grid(inner_mask)]))
        < _MIN_DISTINCT_VALUES
    ):
        return valid_mask
    inner_low, inner_high = _compute_masked_range(channel_min, channel_max, inner_mask)
    outlier_distance = 2 * (inner_high - inner_low)
    return (is_above_min if low < inner_low - outlier_distance else valid_mask) & (
        is_below_max if high > inner_high + outlier_distance else valid_mask
    )


def _has_spatial_correlation(values: Array, valid_mask: Array) -> bool:
    """Return whether the lag-1 autocorrelation along either axis exceeds that of white noise."""
    low, high = _compute_masked_range(values, values, valid_mask)
    if low == high:
        return False
    centered = np.zeros(values.shape, np.float32)
    centered[valid_mask] = (values[valid_mask] - values[valid_mask].mean(dtype=float)) / (
        high - low
    )
    neighbor_pairs = (centered[1:], centered[:-1]), (centered[:, 1:], centered[:, :-1])
    autocorrelation = max(np.sum(first * second) for first, second in neighbor_pairs) / np.sum(
        centered**2
    )
    return bool(autocorrelation > 0.05 + 4 / np.sqrt(np.count_nonzero(valid_mask)))


def _compute_masked_range(
    channel_min: Array, channel_max: Array, valid_mask: Array
) -> tuple[float, float]:
    """Return the (minimum, maximum) within `valid_mask`, or (0, 0) if it selects nothing."""
    return (
        (float(channel_min[valid_mask].min()), float(channel_max[valid_mask].max()))
        if valid_mask.any()
        else (0, 0)
    )


def _compute_percentile_range(values: Array) -> tuple[float, float]:
    """Return the 2nd and 98th percentiles of `values`, or (0, 0) if it is empty."""
    inner_low, inner_high = np.percentile(values.astype(float), (2, 98)) if values.size else (0, 0)
    return float(inner_low), float(inner_high)


def _subsample_grid(values: Array) -> Array:
    """Return a strided view of `values` with at most `_SUBSAMPLE_SIDE` rows and columns."""
    return values[:: len(values) // _SUBSAMPLE_SIDE + 1, :: values.shape[1] // _SUBSAMPLE_SIDE + 1]
