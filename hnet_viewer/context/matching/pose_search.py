"""Coarse-to-fine pose search: exhaustive coarse scoring, then short ICP, then full ICP."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.context.matching.coarse_search import (
    SCALE_STEP,
    compute_map_lookups,
    compute_orientation_features,
    find_coarse_poses,
)
from hnet_viewer.context.matching.field_pyramid import FieldPyramid
from hnet_viewer.context.matching.icp import refine_poses, select_pyramid_level
from hnet_viewer.context.matching.patterns import EDGE_POINT_COUNT, PatternFeatures
from hnet_viewer.context.matching.templates import TEMPLATE_RADIUS

_REFERENCE_AREA = 384 * 256
_COARSE_POSE_COUNT, _FINE_POSE_COUNT = 1200, 120  # Per `_REFERENCE_AREA` pixels of the scene.
_SHORT_ICP = 2, 48  # Step count and edge count.


class PoseHypotheses(NamedTuple):
    """Candidate poses in a scene, as parallel arrays."""

    pattern_indices: Array
    poses: Array
    """The complex a and t of each pose, shape (n, 2)."""
    scores: Array

    def select_rows(self, index: Array | slice) -> PoseHypotheses:
        """Return the hypotheses selected by `index`: a mask, an index array or a slice."""
        return PoseHypotheses(*(column[index] for column in self))

    def sort_by_score(self) -> PoseHypotheses:
        """Return the hypotheses by descending score."""
        return self.select_rows(np.argsort(-self.scores, kind="stable"))

    def limit_per_pattern(self, max_count: float) -> PoseHypotheses:
        """Return the first `max_count` hypotheses of each pattern, in their current order."""
        order = np.argsort(self.pattern_indices, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(
            self.pattern_indices[order], self.pattern_indices[order]
        )
        return self.select_rows(np.sort(order[ranks < max_count]))

    def drop_duplicates(self) -> PoseHypotheses:
        """Return the first hypothesis of each pattern and quantized pose."""
        a, t = self.poses.T
        keys = np.stack([self.pattern_indices, np.round(6 * np.log(a)), np.round(t / 6)], -1)
        return self.select_rows(np.sort(np.unique(keys.view(float), axis=0, return_index=True)[1]))


class PoseSearch:
    """Pose search for several patterns, whose features are stacked for the kernels.

    All results are sorted by descending score. `min_scales` is the smallest |a| to try for
    each pattern; infinity excludes a pattern.
    """

    def __init__(self, patterns: Sequence[PatternFeatures]) -> None:
        self.features = PatternFeatures(*map(np.stack, zip(*patterns, strict=True)))
        self._map_lookups = compute_map_lookups(self.features)

    def search_scene(self, pyramid: FieldPyramid, min_scales: Array) -> PoseHypotheses:
        """Return refined poses from the whole of `pyramid`, at all scales from `min_scales` up."""
        height, width = pyramid.c.shape
        relative_area = max(height * width / _REFERENCE_AREA, 0.3)
        hypotheses = self._search_coarse(
            pyramid, min_scales, compute_max_scale(pyramid), (0, 0, width, height)
        )
        hypotheses = hypotheses.limit_per_pattern(
            relative_area * max(_COARSE_POSE_COUNT / len(min_scales), 30)
        )
        hypotheses = self._refine_and_filter(
            pyramid, hypotheses, min_scales, *_SHORT_ICP
        ).drop_duplicates()
        return self._refine_and_filter(
            pyramid,
            hypotheses.select_rows(slice(int(relative_area * _FINE_POSE_COUNT))),
            min_scales,
        )

    def search_near(
        self,
        pyramid: FieldPyramid,
        center: complex,
        radius: float,
        min_scales: Array,
        max_scale: float,
    ) -> PoseHypotheses:
        """Return each pattern's best pose that starts within `radius` pixels of `center`."""
        margin = (radius + max_scale * TEMPLATE_RADIUS) * (1 + 1j)
        low, high = center - margin, center + margin
        hypotheses = self._search_coarse(
            pyramid, min_scales, max_scale, (low.real, low.imag, high.real, high.imag)
        )
        hypotheses = hypotheses.select_rows(
            abs(hypotheses.poses[:, 1] - center) <= radius
        ).limit_per_pattern(8)
        hypotheses = self._refine_and_filter(
            pyramid, hypotheses, min_scales, *_SHORT_ICP
        ).limit_per_pattern(1)
        return self.refine_hypotheses(pyramid, hypotheses)

    def refine_hypotheses(
        self,
        pyramid: FieldPyramid,
        hypotheses: PoseHypotheses,
        step_count: int = 5,
        edge_count: int = EDGE_POINT_COUNT,
    ) -> PoseHypotheses:
        """Return `hypotheses` rescored after `step_count` ICP steps on `edge_count` edge points."""
        pattern_indices, poses = hypotheses.pattern_indices, hypotheses.poses.copy()
        scores = np.empty(len(poses))

        def refine_band(band: tuple[int, int]) -> None:
            rows = slice(*band)
            scores[rows] = refine_poses(
                pyramid, self.features, pattern_indices[rows], poses[rows], edge_count, step_count
            )

        parallel_map(refine_band, split_range(len(pattern_indices), 4096 // edge_count))
        return PoseHypotheses(pattern_indices, poses, scores).sort_by_score()

    def _refine_and_filter(
        self,
        pyramid: FieldPyramid,
        hypotheses: PoseHypotheses,
        min_scales: Array,
        *icp_settings: int,
    ) -> PoseHypotheses:
        """Refine `hypotheses`, and drop those below `min_scales`, which would match anywhere."""
        hypotheses = self.refine_hypotheses(pyramid, hypotheses, *icp_settings)
        return hypotheses.select_rows(
            abs(hypotheses.poses[:, 0]) > min_scales[hypotheses.pattern_indices] / SCALE_STEP
        )

    def _search_coarse(
        self, pyramid: FieldPyramid, min_scales: Array, max_scale: float, box: Sequence[float]
    ) -> PoseHypotheses:
        """Run the coarse search within `box` (x0, y0, x1, y1).

        All scales are powers of `SCALE_STEP`, so that the patterns share the response maps.
        """
        min_exponents = np.round(np.log(min_scales) / math.log(SCALE_STEP))
        exponents = range(int(min_exponents.min()), round(math.log(max_scale, SCALE_STEP)) + 1)
        levels = {
            exponent: select_pyramid_level(SCALE_STEP**exponent, len(pyramid.levels))
            for exponent in exponents
        }
        level_features = {}
        for level in set(levels.values()):
            x0, y0, x1, y1 = (max(round(end / 2**level), 0) for end in box)
            if (g := pyramid.get_gradient(level)[y0:y1, x0:x1]).size:
                level_features[level] = compute_orientation_features(g), complex(x0, y0)

        def search_scale(exponent: int) -> PoseHypotheses:
            (planes, corner), pixel_size = level_features[levels[exponent]], 2 ** levels[exponent]
            eligible = np.flatnonzero(min_exponents <= exponent)
            pattern_indices, poses, scores = find_coarse_poses(
                planes, SCALE_STEP**exponent / pixel_size, self._map_lookups[:, eligible]
            )
            poses[:, 1] += corner - (0.5 + 0.5j) * (1 - 1 / pixel_size)
            return PoseHypotheses(
                eligible[pattern_indices], poses * pixel_size, scores.astype(np.int16)
            )

        parts = parallel_map(
            search_scale, [exponent for exponent in exponents if levels[exponent] in level_features]
        )
        empty = PoseHypotheses(
            np.empty(0, np.intp), np.empty((0, 2), complex), np.empty(0, np.int16)
        )
        return PoseHypotheses(*map(np.concatenate, zip(empty, *parts, strict=True))).sort_by_score()


def compute_max_scale(pyramid: FieldPyramid) -> float:
    """Return the |a| at which a pattern's diameter equals the diagonal of the scene."""
    return 0.5 * math.hypot(*pyramid.c.shape) / TEMPLATE_RADIUS
