"""Detection and tracking of patterns in a context field."""

import cmath
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array, complex_to_xy
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import MAX_SIDE
from hnet_viewer.context.matching.field_pyramid import (
    build_field_pyramid,
    compile_field,
    settling_time,
)
from hnet_viewer.context.matching.icp import (
    FINE_RESIDUAL_SCALE,
    find_correspondences,
    fit_similarity_transform,
)
from hnet_viewer.context.matching.matches import Match, explained_away
from hnet_viewer.context.matching.patterns import EDGE_POINT_COUNT, Pattern, is_soft_lambda
from hnet_viewer.context.matching.pose_search import PoseHypotheses, PoseSearch, compute_max_scale
from hnet_viewer.context.matching.templates import TEMPLATE_RADIUS
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.io.images import convert_to_image, resize_image
from hnet_viewer.errors import InputError

type SceneInput = Array | ContextField | FieldState

DEFAULT_THRESHOLD = 0.45
"""Default minimum score of a match."""
MAX_SCENE_PIXELS = 1920 * 1080
"""A larger image is downsampled to this pixel count before it is compiled."""
_MAX_OCCLUSION_LAYERS = 8


class IcpStep(NamedTuple):
    """Result of `Matcher.pull`: one iterative closest point (ICP) step."""

    match: Match
    """The pose after the step, with its score."""
    starts: Array
    """The pattern's edge points (x, y) before the step, shape (n, 2). Any prefix is well spread."""
    ends: Array
    """The corresponding scene edge points, shape (n, 2)."""
    weights: Array
    """Orientation agreement of each correspondence, from 0 to 1, shape (n,)."""
    settled: bool
    """Whether the pose has converged."""

    @override
    def __repr__(self) -> str:
        label, score = self.match.label, self.match.score
        return f"<IcpStep for {label!r}, score={score:.2f}, settled={self.settled}>"


class Matcher:
    """Template matcher that finds patterns at any position, scale and rotation.

    It reads only the scene's compiled field (c, g and r), not its pixels. A coarse search
    proposes poses, iterative closest point (ICP) refines them, and non-maximum suppression
    removes overlapping matches.

    Parameters
    ----------
    patterns : mapping of str to ndarray or PIL.Image.Image
        One image per label. If it has an alpha channel or a plain background, its foreground
        is matched. Any other image, such as a crop of a photograph, is matched as a whole.

    Attributes
    ----------
    labels : tuple of str
        The labels, in the order of `patterns`.
    patterns : mapping of str to Pattern
        The preprocessed patterns, which another `Matcher` accepts in place of images.

    Raises
    ------
    InputError
        If `patterns` is empty or not a mapping, or an image is invalid, has no edges or has a
        foreground under 16 pixels across.

    Examples
    --------
    >>> matcher = hv.Matcher({"corner": hv.PATTERNS["Corner"]().image})
    >>> [match.label for match in matcher.find(hv.PATTERNS["Corner, turned"]().image)]
    ['corner']
    """

    def __init__(self, patterns: Mapping[str, Any]) -> None:
        if not isinstance(patterns, Mapping) or not patterns:
            received = "an empty one" if isinstance(patterns, Mapping) else type(patterns).__name__
            raise InputError(
                f"patterns must be a non-empty dictionary of images by label, got {received}"
            )
        self.patterns: Mapping[str, Pattern] = frozendict(
            {label: _to_pattern(image, label) for label, image in patterns.items()}
        )
        self.labels = tuple(self.patterns)
        self._sharp_search = PoseSearch(
            [pattern.sharp_features for pattern in self.patterns.values()]
        )
        self._soft_search = PoseSearch(
            [pattern.soft_features for pattern in self.patterns.values()]
        )
        # The smallest |a| to search: 45 px across, or less if the pattern's image is small.
        self._min_scales = np.clip(
            [0.7 * pattern.template.pixels_per_unit for pattern in self.patterns.values()], 0.3, 0.7
        )

    @override
    def __repr__(self) -> str:
        return f"<Matcher labels={reprlib.Repr(maxtuple=4).repr(self.labels)}>"

    def find(self, scene: SceneInput, threshold: float = DEFAULT_THRESHOLD) -> list[Match]:
        """Find the patterns in a scene.

        Patterns that match only after others are explained away need `find_behind`.

        Parameters
        ----------
        scene : ndarray, ContextField or FieldState
            An image, or a field on any grid. An image is downsampled to at most 2.1 megapixels
            and converted to a context field with `SETTINGS`.
        threshold : float, default 0.45
            Minimum score, from 0 to 1.

        Returns
        -------
        list of Match
            The matches by descending score, in the pixel coordinates of `scene`.

        Raises
        ------
        InputError
            If `scene` is not a valid image or `threshold` is out of range.

        Examples
        --------
        >>> matcher = hv.Matcher({"corner": hv.PATTERNS["Corner"]().image})
        >>> match = matcher.find(hv.PATTERNS["Corner, turned"]().image)[0]
        >>> round(match.angle, -1)
        30.0
        """
        return next(self._iterate_occlusion_layers(scene, threshold), [])

    def find_behind(self, scene: SceneInput, threshold: float = DEFAULT_THRESHOLD) -> list[Match]:
        """Find the patterns in a scene, including those that other matches partly occlude.

        Repeats `find` and explains its matches away until no new match appears, at most 8 times.

        Parameters
        ----------
        scene : ndarray, ContextField or FieldState
            As for `find`. A field is not modified.
        threshold : float, default 0.45
            Minimum score, from 0 to 1.

        Returns
        -------
        list of Match
            The matches from front to back, and by descending score within each pass.

        Raises
        ------
        InputError
            If `scene` is not a valid image or `threshold` is out of range.

        Examples
        --------
        >>> image = hv.PATTERNS["Corner"]().image
        >>> hv.Matcher({"corner": image}).find_behind(image)[0].label
        'corner'
        """
        return [
            match for layer in self._iterate_occlusion_layers(scene, threshold) for match in layer
        ]

    def drop(self, label: str, x: float, y: float, scale: float = 1, angle: float = 0) -> Match:
        """Create a match at a given pose with score 0, as the initial pose for `pull`.

        Parameters
        ----------
        label : str
            One of `labels`.
        x, y : float
            Position of the center of the pattern's image, in scene pixels.
        scale : float, default 1
            Size relative to the pattern's image, from 0.001 to 1000.
        angle : float, default 0
            Rotation in degrees, clockwise on screen.

        Returns
        -------
        Match

        Raises
        ------
        InputError
            If `label` is unknown or the pose is out of range.

        Examples
        --------
        >>> matcher = hv.Matcher({"corner": hv.PATTERNS["Corner"]().image})
        >>> matcher.drop("corner", x=40, y=50).score
        0.0
        """
        self._get_pattern_index(label)  # Validates the label.
        return Match(label, 0.0, x, y, scale, angle, self.patterns[label])

    def pull(self, state: FieldState, match: Match) -> IcpStep:
        """Refine a pose by one iterative closest point (ICP) step along the field's r.

        From a distant initial pose, repeated steps may converge on the wrong edges.

        Parameters
        ----------
        state : FieldState
            The scene's field, from `ContextField.state`. It need not have converged.
        match : Match
            The current pose.

        Returns
        -------
        IcpStep
            The new `match`, the correspondences from `starts` to `ends` with their `weights`, and
            `settled`, which is true once the pose has converged.

        Raises
        ------
        InputError
            If the label of `match` is unknown.

        Examples
        --------
        >>> image = hv.PATTERNS["Corner"]().image
        >>> matcher, field = hv.Matcher({"corner": image}), hv.ContextField(image)
        >>> field.step(200)
        >>> step = matcher.pull(field.state(), matcher.drop("corner", x=60, y=60))
        >>> step.starts.shape
        (128, 2)
        """
        pyramid, features = build_field_pyramid(state), self._select_search(state).features
        pattern_index = self._get_pattern_index(match.label)
        (a, t), correspondences = match.complex_pose, np.empty((EDGE_POINT_COUNT, 2), complex)
        find_correspondences(pyramid, features, pattern_index, a, t, correspondences)
        residual_scale = max(
            6 * float(np.median(abs(correspondences[:, 0]))) / abs(a) - FINE_RESIDUAL_SCALE,
            FINE_RESIDUAL_SCALE,
        )
        # Far away, only polarity separates opposite sides.
        if residual_scale > 2 * FINE_RESIDUAL_SCALE:
            is_reversed = correspondences[:, 1].imag != pyramid.estimate_polarity()
            correspondences[features.on_outline[pattern_index] & is_reversed, 1] *= 0.1
        new_a, new_t = fit_similarity_transform(
            features, pattern_index, a, t, correspondences, residual_scale, np.empty((4, 5))
        )
        min_scale = self._min_scales[pattern_index]
        scale = min(
            max(abs(new_a), min(min_scale, abs(a))), max(compute_max_scale(pyramid), abs(a))
        )
        new_a *= scale / abs(new_a)
        starts = a * features.edge_points[pattern_index] + t
        return IcpStep(
            self._refine_pose(state, pattern_index, new_a, new_t, step_count=0),
            complex_to_xy(starts),
            complex_to_xy(starts + correspondences[:, 0]),
            correspondences[:, 1].real,
            bool(abs(new_t - t) + TEMPLATE_RADIUS * abs(new_a - a) < 0.05 * max(scale, 1)),
        )

    def follow(self, state: FieldState, matches: Iterable[Match]) -> list[Match]:
        """Track matches after the field has changed.

        Each pose is refined by ICP. If its score drops, the pattern is searched for within 1.5
        radii. A lost match keeps its pose and gets a low score.

        Parameters
        ----------
        state : FieldState
            The changed field, from `ContextField.state`.
        matches : iterable of Match
            The previous poses.

        Returns
        -------
        list of Match
            The updated matches, in the order of `matches`.

        Raises
        ------
        InputError
            If the label of a match is unknown.

        Examples
        --------
        >>> image = hv.PATTERNS["Corner"]().image
        >>> matcher = hv.Matcher({"corner": image})
        >>> field = hv.ContextField(np.roll(image, 3, axis=1))
        >>> field.step(200)
        >>> tracked = matcher.follow(field.state(), matcher.find(image))
        """
        return [self._track_match(state, match) for match in matches]

    def rivals(self, state: FieldState, match: Match) -> list[Match]:
        """Find the best pose of every pattern near the position and size of a match.

        Parameters
        ----------
        state : FieldState
            The scene's field, from `ContextField.state`.
        match : Match
            The position and size to search around.

        Returns
        -------
        list of Match
            At most one match per pattern, by descending score, with no threshold. A pattern for
            which the coarse search finds no pose is omitted.

        Examples
        --------
        >>> image = hv.PATTERNS["Corner"]().image
        >>> matcher, field = hv.Matcher({"corner": image}), hv.ContextField(image)
        >>> field.step(200)
        >>> candidates = matcher.rivals(field.state(), matcher.drop("corner", x=64, y=64))
        """
        a, t = match.complex_pose
        min_scales = np.full(len(self.labels), max(0.7 * abs(a), 0.25))
        hypotheses = self._select_search(state).search_near(
            build_field_pyramid(state), t, match.enclosing_radius / 2, min_scales, 1.4 * abs(a)
        )
        return [_resolve_symmetry(candidate) for candidate in self._to_matches(hypotheses)]

    def _iterate_occlusion_layers(
        self, scene: SceneInput, threshold: float
    ) -> Iterator[list[Match]]:
        """Yield the new matches of each pass, explaining them away before the next pass."""
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, got {threshold}")
        state, scale_factors = _to_field_state(scene)
        accepted: list[Match] = []
        for _ in range(_MAX_OCCLUSION_LAYERS):
            hypotheses = self._select_search(state).search_scene(
                build_field_pyramid(state), self._min_scales
            )
            hypotheses = hypotheses.select_rows(
                (hypotheses.scores >= threshold) & (hypotheses.scores > 0)
            )
            if not (new_matches := _apply_nms(self._to_matches(hypotheses), accepted)):
                return
            yield [_rescale_match(_resolve_symmetry(match), scale_factors) for match in new_matches]
            accepted += new_matches
            state = _explain_away(state, new_matches)

    def _track_match(self, state: FieldState, match: Match) -> Match:
        """Refine `match` in `state`, and search its neighborhood if the score is low or fell.

        Below half of `DEFAULT_THRESHOLD`, return the previous pose with the new score.
        """
        pattern_index, (a, t) = self._get_pattern_index(match.label), match.complex_pose
        refined = self._refine_pose(state, pattern_index, a, t)
        if refined.score < max(0.9 * match.score, DEFAULT_THRESHOLD):  # Beyond the range of ICP?
            min_scales = np.where(
                np.arange(len(self.labels)) == pattern_index, max(0.8 * abs(a), 0.25), np.inf
            )
            hypotheses = self._select_search(state).search_near(
                build_field_pyramid(state),
                t,
                1.5 * match.enclosing_radius,
                min_scales,
                1.25 * abs(a),
            )
            for candidate in self._to_matches(hypotheses):
                if candidate.score > 1.05 * refined.score:
                    refined = _resolve_symmetry(candidate, match.angle)
        return (
            refined
            if refined.score >= DEFAULT_THRESHOLD / 2
            else replace(match, score=refined.score)
        )

    def _refine_pose(
        self, state: FieldState, pattern_index: int, a: complex, t: complex, step_count: int = 5
    ) -> Match:
        """Return the scored match after `step_count` ICP steps from the pose (`a`, `t`)."""
        hypothesis = PoseHypotheses(
            np.array([pattern_index], np.intp), np.array([[a, t]], complex), np.zeros(1)
        )
        return self._to_matches(
            self._select_search(state).refine_hypotheses(
                build_field_pyramid(state), hypothesis, step_count
            )
        )[0]

    def _to_matches(self, hypotheses: PoseHypotheses) -> list[Match]:
        labels = (self.labels[pattern_index] for pattern_index in hypotheses.pattern_indices)
        return [
            Match.from_pose(label, self.patterns[label], a, t, score)
            for label, (a, t), score in zip(
                labels, hypotheses.poses, hypotheses.scores, strict=True
            )
        ]

    def _select_search(self, state: FieldState) -> PoseSearch:
        """Return the search whose patterns were compiled with the λ nearest to that of `state`."""
        return self._soft_search if is_soft_lambda(state.lam) else self._sharp_search

    def _get_pattern_index(self, label: str) -> int:
        if label not in self.patterns:
            raise InputError(
                f"label must be one of {', '.join(map(str, self.labels))}, got {label!r}"
            )
        return self.labels.index(label)


def _to_pattern(image: Any, label: str) -> Pattern:
    return image if isinstance(image, Pattern) else Pattern.from_image(image, f"pattern {label}")


def _to_field_state(scene: SceneInput) -> tuple[FieldState, complex]:
    """Return the field of `scene`, and the scene pixels per field pixel as complex x + iy."""
    if isinstance(scene, ContextField | FieldState):
        return scene.state() if isinstance(scene, ContextField) else scene, 1 + 1j
    image = convert_to_image(scene)
    height, width = image.shape
    scale = min(math.sqrt(MAX_SCENE_PIXELS / image.size), MAX_SIDE / max(height, width), 1)
    columns, rows = (max(round(side * scale), 1) for side in (width, height))
    state = compile_field(resize_image(image, columns, rows))
    return state, complex(width / columns, height / rows)


def _rescale_match(match: Match, scale_factors: complex) -> Match:
    """Scale `match` by the real part of `scale_factors`, and its y by the imaginary part."""
    return replace(
        match,
        x=match.x * scale_factors.real,
        y=match.y * scale_factors.imag,
        scale=match.scale * scale_factors.real,
    )


def _explain_away(state: FieldState, matches: list[Match]) -> FieldState:
    """Return `state` after iterating further with zero input confidence on `matches`."""
    field = ContextField(state.v)
    field.restore_state(state)
    confidence = state.lattice.sample_image(explained_away(matches, state.image_shape))
    field.set_cell_input(state.v, state.confidence * (confidence == 1))
    field.step(settling_time(state.lam))
    return field.state()


def _apply_nms(candidates: list[Match], accepted: list[Match]) -> list[Match]:
    """Apply greedy non-maximum suppression to `candidates`, which are sorted by score.

    The `accepted` matches of earlier passes also suppress candidates.
    """
    survivors: list[Match] = []
    for match in candidates:
        if not any(_suppresses_match(other, match) for other in accepted + survivors):
            survivors.append(match)
    return survivors


def _suppresses_match(better: Match, match: Match) -> bool:
    """Return whether `better` overlaps `match` enough to suppress it.

    A pattern with few interior edges does not suppress a much smaller match inside it.
    """
    if match.compute_overlap(better) < 0.6:
        return False
    return bool(better.pattern.sharp_features.detail > 0.5) or better.compute_overlap(match) > 0.35


def _resolve_symmetry(match: Match, reference_angle: float = 0) -> Match:
    """Return the pose nearest to `reference_angle` among those equivalent by symmetry."""
    symmetry, (a, t) = match.pattern.template.symmetry_order, match.complex_pose
    if symmetry == 1:
        return match
    period, excess = 360 / symmetry, match.angle - reference_angle
    correction = excess if symmetry == 360 else period * round(excess / period)
    a /= cmath.rect(1, math.radians(correction))
    return Match.from_pose(match.label, match.pattern, a, t, match.score)
