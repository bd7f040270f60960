"""The result of template matching, its geometry in the scene, and explaining away."""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box, complex_to_xy
from hnet_viewer.context.matching.patterns import Pattern
from hnet_viewer.context.matching.templates import TEMPLATE_RADIUS, sample_antialiased
from hnet_viewer.context.topdown import check_transformation
from hnet_viewer.data.io.images import convert_to_image


@dataclass(frozen=True)
class Match:
    """A pattern at a pose in a scene, as returned by `Matcher`.

    All points are (x, y) in scene pixels.

    Attributes
    ----------
    label : str
        Label of the pattern.
    score : float
        Quality of the match, from 0 to 1.
    x, y : float
        Position of the center of the pattern's image.
    scale : float
        Size relative to the pattern's image.
    angle : float
        Rotation in degrees, clockwise on screen, from −180 to 180.
    pattern : Pattern
        The preprocessed pattern.

    Examples
    --------
    >>> image = hv.PATTERNS["Corner"]().image
    >>> match = hv.Matcher({"corner": image}).find(image)[0]
    >>> round(match.x), round(match.y), round(match.scale, 1)
    (64, 64, 1.0)
    """

    label: str
    score: float
    x: float
    y: float
    scale: float
    angle: float
    pattern: Pattern = field(repr=False, compare=False)

    def __post_init__(self) -> None:
        check_transformation(self.scale, self.angle, self.x, self.y)

    @staticmethod
    def from_pose(label: str, pattern: Pattern, a: complex, t: complex, score: float) -> Match:
        """Create a match of `pattern`, with `label` and `score`, from its pose.

        The pose is the transform z = `a`·p + `t` of complex template points p.
        """
        linear_part = complex(a) / pattern.template.pixels_per_unit
        image_center = complex(t) - linear_part * pattern.template.center
        angle = math.degrees(cmath.phase(linear_part))
        return Match(
            label,
            float(score),
            image_center.real,
            image_center.imag,
            abs(linear_part),
            angle,
            pattern,
        )

    @property
    def complex_pose(self) -> tuple[complex, complex]:
        """The complex pair (a, t) of the transform z = a·p + t from template to scene points."""
        template = self.pattern.template
        a = self._linear_part * template.pixels_per_unit
        t = complex(self.x, self.y) + self._linear_part * template.center
        return a, t

    @property
    def enclosing_radius(self) -> float:
        """Radius of the foreground's minimum enclosing circle, in scene pixels."""
        return TEMPLATE_RADIUS * abs(self.complex_pose[0])

    @property
    def outline(self) -> list[Array]:
        """Closed contours of the foreground's components and holes, each of shape (n, 2)."""
        return [self._to_scene_points(path) for path in self.pattern.template.outline_contours]

    @property
    def box(self) -> Box:
        """Axis-aligned bounding box of `outline`."""
        points = np.vstack(self.outline)
        return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())

    @property
    def edges(self) -> Array:
        """Points along the pattern's outline and interior edges, shape (n, 2)."""
        return self._to_scene_points(self.pattern.display_points)

    @property
    def undoing(self) -> dict[str, Any]:
        """Keyword arguments for `topdown.transformed` that invert the scale and rotation."""
        return {"scale": 1 / self.scale, "angle": -self.angle, "centre": (self.x, self.y)}

    def upright(self, image: Array) -> Array:
        """Extract the matched region with its scale and rotation removed.

        Parameters
        ----------
        image : ndarray
            The scene in which the match was found.

        Returns
        -------
        ndarray
            Gray values from 0 to 1, with the height and width of the pattern's image. Points
            outside the scene repeat its border.

        Raises
        ------
        InputError
            If `image` is not a valid image.

        Examples
        --------
        >>> matcher = hv.Matcher({"corner": hv.PATTERNS["Corner"]().image})
        >>> scene = hv.PATTERNS["Corner, turned"]().image
        >>> matcher.find(scene)[0].upright(scene).shape
        (128, 128)
        """
        image, (height, width) = convert_to_image(image), self.pattern.template.image_shape
        image_center = complex(self.x, self.y)
        radius = self.scale * (math.hypot(height, width) / 2 + 2)
        (left, right), (top, bottom) = (
            (int(np.clip(center - radius, 0, side - 1)), int(np.clip(center + radius + 1, 1, side)))
            for center, side in zip((self.x, self.y), image.shape[::-1], strict=True)
        )
        region = image[top:bottom, left:right]
        y, x = (np.arange(side) - (side - 1) / 2 for side in (height, width))
        points = image_center - complex(left, top) + self._linear_part * np.add.outer(1j * y, x)
        return sample_antialiased(
            region, region.shape, points, self.scale, cv2.BORDER_REPLICATE
        ).clip(0, 1)

    def compute_overlap(self, other: Match) -> float:
        """Estimate the fraction of this match's foreground that lies on that of `other`."""
        (a, t), (other_a, other_t) = self.complex_pose, other.complex_pose
        if abs(t - other_t) > self.enclosing_radius + other.enclosing_radius:
            return 0.0
        p = (a * self.pattern.sharp_features.interior_points + t - other_t) / other_a
        return float(other.pattern.template.contains_points(p).mean())

    @property
    def _linear_part(self) -> complex:
        """Scale and rotation as one complex factor."""
        return cmath.rect(self.scale, math.radians(self.angle))

    def _to_scene_points(self, p: Array) -> Array:
        """Transform the complex pattern points `p` by the pose, to (x, y) scene coordinates."""
        a, t = self.complex_pose
        return complex_to_xy(a * p + t)


def explained_away(matches: Iterable[Match], shape: tuple[int, int]) -> Array:
    """Build an input confidence that suppresses the edges of matched objects.

    With it, the field replaces their context by that of other edges (explaining away, the
    paper's Fig. 5), and edges that they occlude count less against other patterns.

    Parameters
    ----------
    matches : iterable of Match
        The matches to suppress.
    shape : tuple of int
        Height and width of the scene.

    Returns
    -------
    ndarray of float32, shape (height, width)
        0 on the matches and within a small margin around them, and 1 elsewhere.

    Examples
    --------
    >>> from hnet_viewer.context.matching import explained_away
    >>> image = hv.PATTERNS["Corner"]().image
    >>> matches = hv.Matcher({"corner": image}).find(image)
    >>> field = hv.ContextField(image, explained_away(matches, image.shape))
    """
    mask = np.zeros(shape, np.uint8)
    for match in matches:
        paths = [np.floor(path).clip(-1e6, 1e6).astype(np.int32) for path in match.outline]
        margin = 2 + 2 * match.enclosing_radius / TEMPLATE_RADIUS  # Real edges deviate slightly.
        cv2.fillPoly(mask, paths, 1)
        cv2.polylines(mask, paths, True, 1, min(round(2 * margin), 1000))
    return np.asarray(1 - mask, np.float32)
