"""Feature extraction for patterns: edge and interior points of a template's compiled field."""

from dataclasses import dataclass
from typing import Any, NamedTuple, override

import cv2
import numpy as np
from PIL import Image

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.context.matching.field_pyramid import SETTINGS, compile_field
from hnet_viewer.context.matching.templates import (
    TEMPLATE_CENTER,
    TEMPLATE_POINTS,
    PatternTemplate,
    sample_bilinear,
)
from hnet_viewer.data.io.decoding import convert_pillow_image
from hnet_viewer.data.io.images import RawPixels, convert_to_image
from hnet_viewer.errors import InputError

EDGE_POINT_COUNT, INTERIOR_POINT_COUNT = 128, 256
"""Number of points sampled per pattern on its edges, and in its interior."""
_SOFT_LAM = 0.2  # For scenes whose low λ blurs edges and rounds corners.
_MIN_EDGE_CONTRAST = 0.025  # Smallest gray-value difference that is an interior edge.
_OUTLINE_CONTRAST = 0.15  # Assumed contrast of the outline against an unknown background.
_FULL_DETAIL_FRACTION = 0.25  # Fraction of interior edge points at which `detail` is 1.


class PatternFeatures(NamedTuple):
    """Sampled points of one pattern, or of several stacked along a first axis.

    Points and directions are complex, in template coordinates. Any prefix of the points is
    spread over the whole pattern.
    """

    edge_points: Array
    normals: Array
    """Unit direction of g at each edge point."""
    on_outline: Array
    """Whether each edge point is on the outline, where the sign of g depends on the background."""
    interior_points: Array
    interior_gradients: Array
    """Direction of g at each interior point; shorter than 1 in uniform regions."""
    far_from_outline: Array
    """Whether each interior point is more than 4.5 units from the outline."""
    detail: Array
    """Weight of the interior edges: from 0 for a silhouette to 1 for a textured pattern."""
    outline_exponent: Array
    """Exponent of a silhouette's score; higher for simple outlines, which match by chance."""

    @override
    def __repr__(self) -> str:
        return f"<PatternFeatures: edge points of shape {self.edge_points.shape}>"


@dataclass(frozen=True, eq=False)
class Pattern:
    """An image preprocessed for matching. `Matcher` accepts patterns in place of images."""

    template: PatternTemplate
    sharp_features: PatternFeatures
    """Features of the template's field at a high λ."""
    soft_features: PatternFeatures
    """Features of the template's field at a low λ."""
    display_points: Array
    """All points of the stronger edges, for drawing."""

    @override
    def __repr__(self) -> str:
        height, width = self.template.image_shape
        return f"<Pattern of a {width}×{height} image>"

    @staticmethod
    def from_image(image: Any, name: str = "pattern") -> Pattern:
        """Segment `image` and extract its features; `name` is the prefix of error messages.

        An image with neither alpha nor a plain background is used as a whole. Raises `InputError`
        if `image` is invalid, too small or has no edges.
        """
        if not isinstance(image, RawPixels):
            convert_to_image(image, name)  # Validates the image.
            values = (
                convert_pillow_image(image) if isinstance(image, Image.Image) else np.asarray(image)
            )
            image = RawPixels.from_array(values, keep_unit_floats=True)
        try:
            template = PatternTemplate.from_pixels(image)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        sharp, soft = (_extract_features(template, lam) for lam in (SETTINGS["lam"], _SOFT_LAM))
        if not sharp:
            raise InputError(f"{name}: has no edges to match")
        return Pattern(template, sharp[0], (soft or sharp)[0], sharp[1])


def is_soft_lambda(lam: float) -> bool:
    """Return whether `lam` is nearer, on a log scale, to the soft than to the sharp features' λ."""
    return lam**2 < _SOFT_LAM * SETTINGS["lam"]


def _extract_features(
    template: PatternTemplate, lam: float
) -> tuple[PatternFeatures, Array] | None:
    """Return the features of `template` at `lam` and its display points; None if under 16 edges."""
    planes = template.premultiplied, template.alpha
    premultiplied_gradient, alpha_gradient = (
        compile_field(plane, lam, contrast=0).g @ (1, 1j) for plane in planes
    )
    premultiplied, alpha = (cv2.GaussianBlur(plane, (0, 0), 1.5) for plane in planes)
    unit_response = abs(alpha_gradient).max()
    # g is linear in the image, so this is g on a background of the foreground's local gray value,
    # in units of gray value.
    g = (premultiplied_gradient - premultiplied / (alpha + 1e-4) * alpha_gradient) / unit_response
    distance = cv2.distanceTransform(template.foreground_mask, cv2.DIST_L2, 5)
    is_uncropped = cv2.dilate(template.crop_border, np.ones((5, 5), np.uint8)) == 0

    outline = _find_edge_points(
        alpha_gradient, is_uncropped & (abs(alpha_gradient) > 0.3 * unit_response)
    )
    points, gradients = np.hstack(
        [outline, _find_edge_points(g, (distance > 1.9) & (abs(g) > _MIN_EDGE_CONTRAST))]
    )
    if len(points) < 16:
        return None
    on_outline = np.arange(len(points)) < outline.shape[1]
    normals = gradients / abs(gradients)
    contrasts = np.where(on_outline, _OUTLINE_CONTRAST, abs(gradients))
    weights = np.minimum(contrasts, 2 * _OUTLINE_CONTRAST) ** 0.7
    edge_indices = np.resize(_sample_farthest_points(points, normals, weights), EDGE_POINT_COUNT)

    rows, columns = np.nonzero(distance >= min(3, distance.max()))
    # These multipliers (R2 low-discrepancy sequence, from the plastic number) order the grid so
    # that every prefix is evenly distributed.
    order = np.resize(
        np.argsort((0.7548777 * rows + 0.5698403 * columns) % 1), INTERIOR_POINT_COUNT
    )
    interior = rows[order], columns[order]
    features = PatternFeatures(
        points[edge_indices],
        normals[edge_indices],
        on_outline[edge_indices],
        TEMPLATE_POINTS[interior],
        g[interior] / (abs(g[interior]) + 0.002),
        distance[interior] > 4.5,
        np.array(min(float(np.mean(~on_outline[edge_indices])) / _FULL_DETAIL_FRACTION, 1.0)),
        np.array(1.5 + 1 / template.total_curvature),
    )
    return features, points[contrasts >= min(3 * _MIN_EDGE_CONTRAST, np.median(contrasts))]


def _find_edge_points(g: Array, mask: Array) -> Array:
    """Find subpixel edge points in `mask` by non-maximum suppression along the gradient `g`.

    Returns a complex (2, n) array: the points, and `g` at each.
    """
    length, planes = abs(g), np.dstack([g.real, g.imag]).astype(np.float32)
    n = g / (length + 1e-12)
    before, after = (
        (
            sample_bilinear(planes, TEMPLATE_CENTER + TEMPLATE_POINTS + sign * n)
            @ (1, 1j)
            * n.conj()
        ).real
        for sign in (-1, 1)
    )
    offset = (after - before) / np.maximum(2 * (2 * length - before - after), 1e-9)
    return np.asarray(
        np.stack([TEMPLATE_POINTS + n * offset, g])[:, mask & (length >= before) & (length > after)]
    )


@jit_kernel()
def _sample_farthest_points(points: Array, normals: Array, weights: Array) -> Array:
    """Return indices by weighted farthest-point sampling in position and normal direction."""
    indices, min_distances = (
        np.empty(min(EDGE_POINT_COUNT, len(points)), np.intp),
        np.full(len(points), 400.0),
    )
    for k in range(len(indices)):
        indices[k] = last = np.argmax(min_distances * weights)
        for i in range(len(points)):
            offset, normal_offset = points[i] - points[last], 2 * (normals[i] - normals[last])
            min_distances[i] = min(
                min_distances[i],
                offset.real**2 + offset.imag**2 + normal_offset.real**2 + normal_offset.imag**2,
            )
    return indices
