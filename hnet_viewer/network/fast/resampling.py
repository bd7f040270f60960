"""Single-threaded image resizing for the pyramid, several times as fast as OpenCV's."""

import math

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.simd import LONG_LANES, broadcast_long, load_long_masked, store_vector


def resample_image(
    image: Array, shape: tuple[int, ...], region: tuple[range, range] | None = None
) -> Array:
    """Resample `image` (..., h, w) to `shape`: by area when shrinking, else linearly.

    With `region`, compute only those rows and columns of the result.
    """
    *batch_shape, source_height, source_width = image.shape
    by_area = shape[0] <= source_height and shape[1] <= source_width
    rows, columns = region or map(range, shape)
    source_rows, row_mapping = _map_to_source(rows, source_height / shape[0])
    source_columns, column_mapping = _map_to_source(columns, source_width / shape[1])
    images = np.require(image[..., source_rows, source_columns], np.float32, ["C", "W"])
    images = images.reshape(-1, *images.shape[-2:])

    def resample_vertically(images: Array) -> Array:
        out = buffer_pool.allocate_empty(len(images), len(rows), images.shape[2])
        return _resample_rows(images, by_area, *row_mapping, out)

    def resample_horizontally(images: Array) -> Array:
        transposed = cv2.transpose(images.reshape(-1, images.shape[2]))[None]
        out = np.empty((1, len(columns), transposed.shape[2]), np.float32)
        _resample_rows(transposed, by_area, *column_mapping, out)
        return np.reshape(cv2.transpose(out[0]), (len(images), -1, len(columns)))

    # The transpositions are the slow part, so they get the shorter image.
    if by_area:
        resampled = resample_horizontally(resample_vertically(images))
    else:
        resampled = resample_vertically(resample_horizontally(images))
    return resampled.reshape(*batch_shape, len(rows), len(columns))


def _map_to_source(indices: range, step: float) -> tuple[slice, tuple[float, float]]:
    """Return the source slice that `indices` read, and their (start, step) within it."""
    first = max(int(indices.start * step) - 1, 0)
    return slice(first, math.ceil(indices.stop * step) + 1), (indices.start * step - first, step)


@jit_kernel()
def _resample_rows(images: Array, by_area: bool, start: float, step: float, out: Array) -> Array:
    """Resample `images` (n, h, w) vertically into `out` with a box filter, and return `out`.

    Output row k is centered at `start + (k + 0.5) * step`. The box is `step` rows high if
    `by_area`, and otherwise one row high, which is linear interpolation.
    """
    extent, (image_count, height, width) = step if by_area else 1.0, images.shape
    weights = np.empty(int(extent) + 2, np.float32)
    for row in range(out.shape[1]):
        top = min(max(start + (row + 0.5) * step - extent / 2, 0), height - extent)
        first, stop = int(top), min(int(top + extent) + 1, height)
        for y in range(first, stop):
            weights[y - first] = (min(top + extent, y + 1) - max(top, y)) / extent
        for index in range(image_count):
            for x in range(0, width, LONG_LANES):
                total = broadcast_long(out, 0)
                for n in range(stop - first):
                    total += weights[n] * load_long_masked(images, (index, first + n, x))
                store_vector(out, (index, row, x), total)
    return out
