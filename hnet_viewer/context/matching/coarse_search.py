"""Exhaustive coarse search over position, scale and angle, which gives ICP its initial poses.

Each quantized gradient orientation has a uint8 response map of its agreement with g. A
pattern's score at every position is then a sum of shifted response maps, as in LINE-2D
(LINEMOD) template matching.
"""

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.context.matching.patterns import PatternFeatures
from hnet_viewer.context.matching.templates import TEMPLATE_RADIUS

SCALE_STEP = 1.19
"""Ratio between consecutive scales of the search."""
_ANGLE_COUNT, _ORIENTATION_COUNT = 32, 16
_MAP_COUNT = _ORIENTATION_COUNT + _ORIENTATION_COUNT // 2  # Signed, then unsigned (outline).
_EDGE_COUNT, _MAX_RESPONSE, _NEUTRAL_RESPONSE = 36, 7, 2  # 36 × 7 fits a byte.
_CELL_SIZE = 2  # Units of p per map cell. Search positions are two cells apart.
_MARGIN = TEMPLATE_RADIUS // (2 * _CELL_SIZE) + 1  # In search positions.
_CHUNK_SIZE = 2048  # Positions summed at a time, so that the maps stay in the cache.
_ROTATIONS = np.exp(2j * np.pi * np.arange(_ANGLE_COUNT) / _ANGLE_COUNT)
_ORIENTATIONS = np.exp(2j * np.pi * np.arange(_ORIENTATION_COUNT) / _ORIENTATION_COUNT)
_WEIGHTS = (2.4 * _MAX_RESPONSE) * np.vstack([
    np.stack([0.7 * _ORIENTATIONS, 0.3 * _ORIENTATIONS**2], -1),
    np.stack([0 * _ORIENTATIONS, _ORIENTATIONS**2], -1)[: _ORIENTATION_COUNT // 2],
]).astype(np.complex64).view(np.float32)  # fmt: skip


def compute_map_lookups(features: PatternFeatures) -> Array:
    """Return the response map index, row offset and column offset of each rotated edge point.

    The result has shape (3, patterns, angles, edges).
    """
    p, n = (
        values[:, None, :_EDGE_COUNT] * _ROTATIONS[:, None]
        for values in (features.edge_points, features.normals)
    )
    orientation = (
        np.round(np.angle(n) / (2 * np.pi) * _ORIENTATION_COUNT).astype(int) % _ORIENTATION_COUNT
    )
    unsigned_orientation = _ORIENTATION_COUNT + orientation % (_ORIENTATION_COUNT // 2)
    map_indices = np.where(
        features.on_outline[:, None, :_EDGE_COUNT], unsigned_orientation, orientation
    )
    y, x = (np.round(coordinate / _CELL_SIZE).astype(int) for coordinate in (p.imag, p.real))
    return np.stack([4 * map_indices + 2 * (y % 2) + x % 2, y // 2 + _MARGIN, x // 2 + _MARGIN])


def compute_orientation_features(g: Array) -> Array:
    """Return (H, W, 4) planes: the contrast-normalized complex `g`, and it at twice the angle.

    Averaging cancels opposite gradients in the first pair, and sums them in the second.
    """
    length = np.abs(g)
    local_mean = cv2.blur(length, (13, 13))
    planes = np.empty((*g.shape, 2), np.complex64)
    planes[..., 0] = g * (1 / (length + 0.8 * local_mean + 0.006))
    planes[..., 1] = planes[..., 0] * g * (1 / (length + 1e-12))
    return planes.view(np.float32)


def find_coarse_poses(planes: Array, scale: float, lookups: Array) -> tuple[Array, Array, Array]:
    """Return the pattern indices, (n, 2) poses and coarse scores of the peaks at one `scale`.

    `planes` is from `compute_orientation_features`, and `lookups` from `compute_map_lookups`.
    """
    height, width = planes.shape[:2]
    rows, columns = (max(round(side / (2 * _CELL_SIZE * scale)), 1) for side in (height, width))
    downsampled = cv2.resize(planes, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    # Adjacent rows share one margin: the right margin of a row is the left margin of the next.
    response_maps = np.full(
        (4 * _MAP_COUNT, rows + 2 * _MARGIN + 1, columns + _MARGIN), _NEUTRAL_RESPONSE, np.uint8
    )
    _compute_response_maps(cv2.GaussianBlur(downsampled, (3, 3), 0.6), _WEIGHTS, response_maps)
    _, map_height, map_width = response_maps.shape
    offsets = (lookups[0] * map_height + lookups[1]) * map_width + lookups[2]
    scores, angles = np.zeros((2, len(offsets), rows, map_width), np.uint8)
    _accumulate_responses(
        response_maps.ravel(),
        offsets,
        scores.reshape(len(scores), -1),
        angles.reshape(len(scores), -1),
    )
    pattern_indices, y, x = _find_local_maxima(scores, columns).T
    positions = (x + 0.25) * width / columns + 1j * (y + 0.25) * height / rows
    return (
        pattern_indices,
        np.stack([scale * _ROTATIONS[angles[pattern_indices, y, x]], positions], -1),
        scores[pattern_indices, y, x],
    )


@jit_kernel(fastmath=True)
def _compute_response_maps(planes: Array, weights: Array, response_maps: Array) -> None:
    """Fill `response_maps`: four per orientation, one for each parity of row and column."""
    column_count = planes.shape[1] // 2
    line = np.empty((4, column_count), np.float32)
    for y in range(planes.shape[0]):
        for parity in range(2):
            for x in range(column_count):
                for k in range(4):
                    line[k, x] = planes[y, 2 * x + parity, k]
            for m in range(_MAP_COUNT):
                out = response_maps[4 * m + 2 * (y % 2) + parity, _MARGIN + y // 2, _MARGIN:]
                w0, w1, w2, w3 = weights[m]
                for x in range(column_count):
                    value = w0 * line[0, x] + w1 * line[1, x] + w2 * line[2, x] + w3 * line[3, x]
                    value += np.float32(_NEUTRAL_RESPONSE + 0.25)
                    out[x] = min(max(np.int32(value), np.int32(0)), np.int32(_MAX_RESPONSE))


@jit_kernel()
def _accumulate_responses(
    response_maps: Array, offsets: Array, scores: Array, angles: Array
) -> None:
    """Write the best score over all angles, and its angle index, per pattern and position."""
    accumulator = np.empty(_CHUNK_SIZE, np.uint8)
    for start in range(0, scores.shape[1], _CHUNK_SIZE):
        count, chunk = min(_CHUNK_SIZE, scores.shape[1] - start), response_maps[start:]
        for pattern_index in range(len(offsets)):
            best, best_angle = scores[pattern_index, start:], angles[pattern_index, start:]
            for angle in range(_ANGLE_COUNT):
                accumulator[:count] = 0
                for k in range(0, _EDGE_COUNT, 4):
                    a, b, c, d = offsets[pattern_index, angle, k : k + 4]
                    p, q, r, s = chunk[a:], chunk[b:], chunk[c:], chunk[d:]
                    for i in range(count):
                        accumulator[i] += p[i] + q[i] + r[i] + s[i]
                for i in range(count):
                    best_angle[i] = angle if accumulator[i] > best[i] else best_angle[i]
                    best[i] = max(best[i], accumulator[i])


@jit_kernel()
def _find_local_maxima(scores: Array, column_count: int) -> Array:
    """Return (n, 3) indices (pattern, row, column) of the 3×3 maxima well above chance level."""
    maxima = [(0, 0, 0)][:0]
    row_count = scores.shape[1]
    for pattern_index in range(len(scores)):
        for y in range(row_count):
            for x in range(column_count):
                value = scores[pattern_index, y, x]
                if value < 0.45 * _EDGE_COUNT * _MAX_RESPONSE:
                    continue
                is_maximum = True
                for v in range(max(y - 1, 0), min(y + 2, row_count)):
                    for u in range(max(x - 1, 0), min(x + 2, column_count)):
                        is_maximum &= scores[pattern_index, v, u] <= value
                if is_maximum:
                    maxima.append((pattern_index, y, x))
    peaks = np.empty((len(maxima), 3), np.intp)
    for k, peak in enumerate(maxima):
        peaks[k] = peak
    return peaks
