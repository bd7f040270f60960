"""Pose refinement by point-to-line iterative closest point (ICP), and scoring of a pose.

A pose is the pair (a, t) of the similarity transform z = a·p + t. The field's translation
vector r replaces the nearest-neighbor search of ICP.
"""

import math

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.context.matching.field_pyramid import FieldPyramid
from hnet_viewer.context.matching.patterns import PatternFeatures
from hnet_viewer.context.matching.templates import TEMPLATE_RADIUS

FINE_RESIDUAL_SCALE = 1.3
"""Scale of the Cauchy weight function, in units of p, for a nearly aligned pattern."""
_MIN_UNIT_PIXELS = 0.8  # Lower bound on the tolerances, which scale with the pattern.
_WEAK_GRADIENT = 0.002  # A smaller |g| has less weight. About a step of 3 gray levels.
_OCCLUDED_EDGE_WEIGHT = 0.25  # Weight of an expected edge where the confidence is 0.


@jit_kernel(fastmath=True, refcount=False)
def select_pyramid_level(scale: float, level_count: int) -> int:
    """Return the pyramid level at which a pattern of `scale` = |a| has about template size."""
    return int(min(max(math.log2(scale / _MIN_UNIT_PIXELS), 0.0), level_count - 1.0))


@jit_kernel(fastmath=True, refcount=False)
def find_correspondences(
    pyramid: FieldPyramid,
    features: PatternFeatures,
    pattern_index: int,
    a: complex,
    t: complex,
    correspondences: Array,
) -> None:
    """Find the scene edge point that corresponds to each edge point of a pattern at (`a`, `t`).

    r gives the approximate position, and a parabolic fit to the maximum of g along the normal
    refines it to subpixel accuracy. Writes `correspondences`, complex (n, 2): the displacement
    in pixels, then agreement + i·sign. The agreement (0 to 1) compares g with the edge normal.
    The sign is −1 for an outline point whose contrast is reversed (dark foreground).
    """
    level, level_scale, unit, rotation = _decompose_pose(pyramid, a)
    for i in range(len(correspondences)):
        start = end = _to_level_coordinates(
            a * features.edge_points[pattern_index, i] + t, level_scale
        )
        n = features.normals[pattern_index, i] * rotation
        r = _interpolate_vector(pyramid, level, start, 1)
        if _compute_norm2(r) > (1.5 * unit) ** 2:
            end += r
        g = _interpolate_vector(pyramid, level, end, 0)
        sign = -1.0 if features.on_outline[pattern_index, i] and _compute_dot(g, n) < 0 else 1.0
        n *= sign
        step = n * (1.2 * unit)
        ahead, behind = (
            _interpolate_vector(pyramid, level, end + step, 0),
            _interpolate_vector(pyramid, level, end - step, 0),
        )
        if _compute_dot(behind, n) > _compute_dot(ahead, n):
            step, ahead, behind = -step, behind, ahead
        for _ in range(2):
            if _compute_dot(ahead, n) <= _compute_dot(g, n):
                break
            end += step
            behind, g, ahead = g, ahead, _interpolate_vector(pyramid, level, end + step, 0)
        slope, curvature = _compute_dot(ahead - behind, n), _compute_dot(2 * g - ahead - behind, n)
        end += step * (slope / max(2 * curvature, slope, 1e-15))
        correspondences[i, 0] = (end - start) * (1 / level_scale)
        correspondences[i, 1] = complex(_compute_agreement(g, n), sign)


@jit_kernel(fastmath=True, refcount=False)
def fit_similarity_transform(
    features: PatternFeatures,
    pattern_index: int,
    a: complex,
    t: complex,
    correspondences: Array,
    residual_scale: float,
    normal_equations: Array,
) -> tuple[complex, complex]:
    """Return the pose after one damped, weighted least-squares step on `correspondences`.

    Only the components along the edge normals count (point-to-line metric), because an edge
    does not constrain motion along itself. Weights are Cauchy: a displacement of
    `residual_scale` template units has half weight. `normal_equations` is a (4, 5) scratch
    buffer, solved by Gauss-Jordan elimination.
    """
    scale = abs(a)
    rotation, total_weight = a * (1 / scale), 1e-9
    normal_equations[:] = 0
    for i in range(len(correspondences)):
        displacement, n = correspondences[i, 0], features.normals[pattern_index, i] * rotation
        weight = correspondences[i, 1].real / (
            1 + _compute_norm2(displacement) / (residual_scale * max(scale, _MIN_UNIT_PIXELS)) ** 2
        )
        moment = (
            features.edge_points[pattern_index, i].conjugate()
            * features.normals[pattern_index, i]
            * (1 / TEMPLATE_RADIUS)
        )
        terms = (n.real, n.imag, moment.real, moment.imag, _compute_dot(displacement, n))
        total_weight += weight
        for row in range(4):
            for column in range(5):
                normal_equations[row, column] += weight * terms[row] * terms[column]
    # Damping fixes unconstrained parameters, such as the rotation of a disc. At a large distance
    # all correspondences lie on the nearest edge, so the scale is damped too, or the pattern would
    # collapse to a point there.
    distance_factor = residual_scale / FINE_RESIDUAL_SCALE - 1
    for row, damping in enumerate((0.0, 0.0, 0.25 * distance_factor, 0.025 * distance_factor)):
        normal_equations[row, row] += (0.01 + damping) * total_weight
    for pivot in range(4):
        for row in range(4):
            factor = (
                normal_equations[row, pivot] / normal_equations[pivot, pivot]
                if row != pivot
                else 0.0
            )
            for column in range(5):
                normal_equations[row, column] -= factor * normal_equations[pivot, column]
    delta_t = complex(
        normal_equations[0, 4] / normal_equations[0, 0],
        normal_equations[1, 4] / normal_equations[1, 1],
    )
    delta_a = complex(
        normal_equations[2, 4] / normal_equations[2, 2],
        normal_equations[3, 4] / normal_equations[3, 3],
    ) * (1 / TEMPLATE_RADIUS)
    return a + rotation * delta_a * min(1.0, 0.2 * scale / (abs(delta_a) + 1e-15)), t + delta_t


@jit_kernel(fastmath=True, refcount=False)
def _score_pose(
    pyramid: FieldPyramid,
    features: PatternFeatures,
    pattern_index: int,
    a: complex,
    t: complex,
    correspondences: Array,
) -> float:
    """Return the match score of the pose (`a`, `t`), from 0 to 1.

    It is a weighted geometric mean of outline, interior edge and shading agreement, so that
    a matching outline cannot compensate for a wrong interior.
    """
    level, level_scale, unit, rotation = _decompose_pose(pyramid, a)
    outline_support = interior_support = outline_weight = interior_weight = strength = 0.0
    matched_orientation = expected_orientation = 0j  # Doubled angles: ±n add up.
    for i in range(len(correspondences)):
        z, n = (
            a * features.edge_points[pattern_index, i] + t,
            features.normals[pattern_index, i] * rotation,
        )
        c, g = (
            _get_confidence(pyramid, z),
            _interpolate_vector(pyramid, level, _to_level_coordinates(z, level_scale), 0),
        )
        if features.on_outline[pattern_index, i] and _compute_dot(g, n) < 0:
            n = -n
        support = max(c, 0.0) * _compute_agreement(g, n) * correspondences[i, 1].real
        support /= (
            1
            + _compute_norm2(correspondences[i, 0])
            * (level_scale / (FINE_RESIDUAL_SCALE * unit)) ** 2
        )
        expected = max(abs(c), _OCCLUDED_EDGE_WEIGHT)
        matched_orientation, expected_orientation = (
            matched_orientation + support * n * n,
            expected_orientation + expected * n * n,
        )
        if features.on_outline[pattern_index, i]:
            outline_support, outline_weight = outline_support + support, outline_weight + expected
            strength += support * _compute_dot(g, n)
        else:
            interior_support, interior_weight = (
                interior_support + support,
                interior_weight + expected,
            )

    # Any stripe matches the edges of one orientation, so penalize a circular variance of the
    # matched orientations that is lower than the pattern's.
    matched_variance = 1 - abs(matched_orientation) / (outline_support + interior_support + 1e-9)
    expected_variance = 1 - abs(expected_orientation) / (outline_weight + interior_weight)
    diversity = min(max(matched_variance, 0.0) / (0.8 * expected_variance + 1e-9), 1.0) ** 0.5

    edge_threshold = 0.2 * strength / (outline_support + 1e-9)
    shading = spurious_edges = 0.0
    shading_weight = total_confidence = 1e-9
    for i in range(2 * len(correspondences)):
        z, slope = (
            a * features.interior_points[pattern_index, i] + t,
            features.interior_gradients[pattern_index, i] * rotation,
        )
        c, point = max(_get_confidence(pyramid, z), 0.0), _to_level_coordinates(z, level_scale)
        g = _interpolate_vector(pyramid, level, point, 0)
        length = math.sqrt(_compute_norm2(g))
        shading += c * _compute_dot(g, slope) / (length + 1e-15)
        shading_weight += c * math.sqrt(_compute_norm2(slope))
        if (
            features.detail[pattern_index] < 1
            and features.far_from_outline[pattern_index, i]
            and length > edge_threshold
        ):
            # A short r distinguishes an edge from context propagated from one.
            spurious_edges += c * (
                _compute_norm2(_interpolate_vector(pyramid, level, point, 1)) < 1.5 * unit**2
            )
        total_confidence += c

    interior_support, shading = (
        interior_support / (interior_weight + 1e-9),
        max(shading / shading_weight, 0.0),
    )
    if not outline_weight:
        return float(diversity * interior_support**0.6 * shading**0.25)
    outline_support /= outline_weight
    textured_score = (
        outline_support**0.5 * ((interior_support + 0.1) * (shading + 0.1) / 1.1**2) ** 0.25
    )
    silhouette_score = (
        outline_support ** features.outline_exponent[pattern_index]
        * (1 - spurious_edges / total_confidence) ** 1.5
    )
    return float(
        diversity
        * textured_score ** features.detail[pattern_index]
        * silhouette_score ** (1 - features.detail[pattern_index])
    )


@jit_kernel(fastmath=True)
def refine_poses(
    pyramid: FieldPyramid,
    features: PatternFeatures,
    pattern_indices: Array,
    poses: Array,
    edge_count: int,
    step_count: int,
) -> Array:
    """Refine the (n, 2) `poses` in place by `step_count` ICP steps, and return their scores.

    Pose k belongs to pattern `pattern_indices[k]`, whose first `edge_count` points are used.
    """
    correspondences, normal_equations = np.empty((edge_count, 2), np.complex128), np.empty((4, 5))
    scores = np.empty(len(poses))
    for k in range(len(poses)):
        a, t = poses[k, 0], poses[k, 1]
        for _ in range(step_count):
            find_correspondences(pyramid, features, pattern_indices[k], a, t, correspondences)
            a, t = fit_similarity_transform(
                features,
                pattern_indices[k],
                a,
                t,
                correspondences,
                FINE_RESIDUAL_SCALE,
                normal_equations,
            )
        poses[k, 0], poses[k, 1] = a, t
        find_correspondences(pyramid, features, pattern_indices[k], a, t, correspondences)
        scores[k] = _score_pose(pyramid, features, pattern_indices[k], a, t, correspondences)
    return scores


@jit_kernel(inline="always")
def _decompose_pose(
    pyramid: FieldPyramid, a: complex
) -> tuple[tuple[int, int, int], float, float, complex]:
    """Return for `a` the pyramid level, its scale, its pixels per unit of p, and the rotation."""
    scale = abs(a)
    index = select_pyramid_level(scale, len(pyramid.levels))
    level = pyramid.levels[index, 0], pyramid.levels[index, 1], pyramid.levels[index, 2]
    level_scale = 0.5**index
    return level, level_scale, max(scale * level_scale, _MIN_UNIT_PIXELS), a * (1 / scale)


@jit_kernel(inline="always")
def _to_level_coordinates(z: complex, level_scale: float) -> complex:
    """Convert the scene point `z` (x + iy) to level coordinates, with integer pixel centers."""
    return complex((z.real - 0.5) * level_scale, (z.imag - 0.5) * level_scale)


@jit_kernel(fastmath=True, refcount=False)
def _interpolate_vector(
    pyramid: FieldPyramid, level: tuple[int, int, int], z: complex, channel: int
) -> complex:
    """Interpolate g (`channel` 0) or r (1) bilinearly at `z` on `level`, clamped to its border."""
    top, height, width = level
    x, y = min(max(z.real, 0.0), width - 1.0), min(max(z.imag, 0.0), height - 1.0)
    column, row = int(x), int(y)
    u, v = x - column, y - row
    left, right = np.uint64(column), np.uint64(min(column + 1, width - 1))
    above, below = np.uint64(top + row), np.uint64(top + min(row + 1, height - 1))
    p, q = pyramid.vectors[above, left, channel], pyramid.vectors[above, right, channel]
    r, s = pyramid.vectors[below, left, channel], pyramid.vectors[below, right, channel]
    wp, wq, wr, ws = (1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v
    return complex(
        wp * p.real + wq * q.real + wr * r.real + ws * s.real,
        wp * p.imag + wq * q.imag + wr * r.imag + ws * s.imag,
    )


@jit_kernel(inline="always")
def _get_confidence(pyramid: FieldPyramid, z: complex) -> float:
    """Return the normalized confidence at image point `z`, or −1 outside the image."""
    height, width = pyramid.c.shape
    inside = 0 <= z.real < width and 0 <= z.imag < height
    return float(pyramid.c[int(z.imag), int(z.real)]) if inside else -1.0


@jit_kernel(inline="always")
def _compute_agreement(g: complex, n: complex) -> float:
    """Return cos⁴ of the angle between `g` and `n` (0 beyond 90°), attenuated for a weak `g`."""
    projection = max(_compute_dot(g, n), 0.0)
    return (projection**2 / (_compute_norm2(g) + 1e-30)) ** 2 * math.sqrt(
        projection / (projection + _WEAK_GRADIENT)
    )


@jit_kernel(inline="always")
def _compute_dot(u: complex, v: complex) -> float:
    return u.real * v.real + u.imag * v.imag


@jit_kernel(inline="always")
def _compute_norm2(v: complex) -> float:
    """Return the squared length of `v`."""
    return v.real * v.real + v.imag * v.imag
