"""Baseline for `Matcher`: oriented chamfer matching on OpenCV's Canny and distance transform.

It is given the range of scales. Its parameters were tuned on the same objects as `Matcher`'s.
A pose is the similarity transform `z -> a * z + t` of complex points.
"""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.context.matching.matcher import Matcher
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.data.preparation.views import premultiply_alpha

ORIENTATION_BINS, STRIDE, MARGIN, COARSE_POINT_COUNT = 12, 3, 72, 48
CANNY_THRESHOLDS = 30, 60
MAX_DISTANCE = 3  # In pixels. The distance transform is truncated here.
POSES = np.outer(np.geomspace(0.7, 1.5, 8), np.exp(2j * np.pi * np.arange(40) / 40)).ravel()


def detect_edges(image: Array) -> tuple[Array, Array]:
    """Return the Canny edge mask of `image`, and the gradient orientation in radians."""
    gray = cv2.GaussianBlur(cv2.convertScaleAbs(image, alpha=255), (0, 0), 0.8)
    dx, dy = cv2.spatialGradient(gray)
    return cv2.Canny(dx, dy, *CANNY_THRESHOLDS, L2gradient=True) > 0, np.arctan2(dy, dx)


def quantize_orientation(orientation: Array) -> Array:
    """Return the bin index of each `orientation` in radians, modulo π."""
    return np.asarray(np.round(orientation / np.pi * ORIENTATION_BINS) % ORIENTATION_BINS, int)


def compute_proximity_maps(image: Array) -> Array:
    """Return padded maps (ORIENTATION_BINS, H, W): 1 on an edge of that bin, 0 far from any."""
    edge_mask, orientation = (np.pad(array, MARGIN) for array in detect_edges(image))
    bin_offsets = (
        quantize_orientation(orientation) - np.arange(ORIENTATION_BINS)[:, None, None] + 1
    ) % ORIENTATION_BINS
    non_edges = (~edge_mask | (bin_offsets > 2)).astype(np.uint8)
    distances = np.stack([cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in non_edges])
    return np.asarray(1 - distances / MAX_DISTANCE).clip(0)


class ChamferMatcher:
    """Oriented chamfer matcher with the same `find` interface as `Matcher`."""

    def __init__(self, views: Mapping[str, Array], matcher: Matcher) -> None:
        """Extract edge templates from `views`. `matcher` supplies labels and result objects."""
        self.matcher = matcher
        self.points: list[Array] = []
        self.orientations: list[Array] = []
        for view in views.values():
            edge_mask, orientation = detect_edges(np.pad(premultiply_alpha(view)[..., 0], 4))
            y, x = np.nonzero(edge_mask)
            order = np.resize(np.argsort((0.7548777 * y + 0.5698403 * x) % 1), 256)
            self.points.append((x + 1j * y)[order] - (len(edge_mask) - 1) / 2 * (1 + 1j))
            self.orientations.append(orientation[y, x][order].astype(float))

    def find(self, image: Array, threshold: float) -> list[Match]:
        """Return the matches that score at least `threshold`, after non-maximum suppression."""
        proximity_maps = compute_proximity_maps(image)
        rows, columns = (side // STRIDE for side in proximity_maps.shape[1:])
        cropped = proximity_maps[:, : rows * STRIDE, : columns * STRIDE]
        phases = np.round(5 * cropped).astype(np.uint8).reshape(-1, rows, STRIDE, columns, STRIDE)
        phases = np.ascontiguousarray(phases.transpose(0, 2, 4, 1, 3)).ravel()
        grid_height, grid_width = (side // STRIDE for side in image.shape)
        candidates = []
        for label, points, orientation in zip(
            self.matcher.labels, self.points, self.orientations, strict=True
        ):
            z = POSES[:, None] * points[:COARSE_POINT_COUNT] + MARGIN * (1 + 1j)
            x, y = z.real.round().astype(int), z.imag.round().astype(int)
            plane = quantize_orientation(
                orientation[:COARSE_POINT_COUNT] + np.angle(POSES)[:, None]
            )
            plane = (plane * STRIDE + y % STRIDE) * STRIDE + x % STRIDE
            offsets = (plane * rows + y // STRIDE) * columns + x // STRIDE
            sums = _sum_shifted_maps(phases, offsets, grid_height * columns)
            sums = sums.reshape(-1, grid_height, columns)[..., :grid_width]
            best = sums.max(axis=0)
            v, u = np.nonzero(best == cv2.dilate(best, np.ones((3, 3), np.uint8)))
            for k in np.argsort(best[v, u])[-20:]:
                a, t = POSES[sums[:, v[k], u[k]].argmax()], STRIDE * complex(u[k], v[k])
                candidates.append((*_refine_pose(proximity_maps, points, orientation, a, t), label))
        matches: list[Match] = []
        for score, a, t, label in sorted(candidates, key=lambda candidate: -candidate[0]):
            if score >= threshold and all(
                abs(t - complex(match.x, match.y)) > 24 * max(match.scale, abs(a))
                for match in matches
            ):
                pose = t.real + 0.5, t.imag + 0.5, abs(a), np.angle(a, deg=True)
                matches.append(replace(self.matcher.drop(label, *pose), score=score))
        return matches


@jit_kernel()
def _sum_shifted_maps(proximity_maps: Array, offsets: Array, count: int) -> Array:
    """Return the coarse score of each pose at `count` positions, given its points' `offsets`."""
    sums = np.zeros((len(offsets), count), np.uint8)
    for pose in range(len(offsets)):
        pose_sums = sums[pose]
        for offset in offsets[pose]:
            shifted = proximity_maps[offset:]
            for i in range(count):
                pose_sums[i] += shifted[i]
    return sums


@jit_kernel(fastmath=True)
def _refine_pose(
    proximity_maps: Array, points: Array, orientations: Array, a: complex, t: complex
) -> tuple[float, complex, complex]:
    """Return (score, a, t) at the nearest local maximum, by hill climbing with a halving step."""
    best, step = _score_pose(proximity_maps, points, orientations, a, t), 1.0
    while step > 0.2:
        previous_best = best
        for delta in (step + 0j, -step + 0j, step * 1j, -step * 1j):
            for new_a, new_t in ((a, t + delta), (a * (1 + delta / 30), t)):
                score = _score_pose(proximity_maps, points, orientations, new_a, new_t)
                if score > best and 0.65 < abs(new_a) < 1.6:
                    best, a, t = score, new_a, new_t
        step *= 0.5 if best == previous_best else 1
    return best, a, t


@jit_kernel(fastmath=True)
def _score_pose(
    proximity_maps: Array, points: Array, orientations: Array, a: complex, t: complex
) -> float:
    """Return the mean edge proximity of `points` under the pose (`a`, `t`)."""
    total, rotation = 0.0, np.angle(a)
    for i in range(len(points)):
        z = a * points[i] + t + (MARGIN + 0.5) * (1 + 1j)
        y, x = int(z.imag), int(z.real)
        if 0 <= y < proximity_maps.shape[1] and 0 <= x < proximity_maps.shape[2]:
            orientation_bin = round((orientations[i] + rotation) / np.pi * ORIENTATION_BINS)
            total += proximity_maps[orientation_bin % ORIENTATION_BINS, y, x]
    return total / len(points)
