"""Tracking of pattern matches in the context field.

Refining a known match is fast, and runs for every output. Compiling the patterns and
searching the whole field are slow, and run on a background thread.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.context.matching.library import build_matcher, draw_shape_images, get_class_images
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD, IcpStep, Matcher
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.engine.state.view_state import PatternPlacement
from hnet_viewer.engine.workspace import UserPattern, Workspace

_MAX_TRACKED_MATCHES, _MAX_CLASS_PATTERNS = 8, 40
_MIN_COOLDOWN_SECONDS, _MAX_COOLDOWN_SECONDS = 0.15, 1
_COOLDOWN_FACTOR = 4
"""The delay between searches, as a multiple of the duration of the last search."""


@dataclass(frozen=True, eq=False)
class MatchOutput:
    """The patterns matched in one state of the context field."""

    matches: tuple[Match, ...] = ()
    icp_step: IcpStep | None = None
    """The current iterative closest point (ICP) step of the manually placed pattern."""
    matcher: Matcher | None = None
    is_final: bool = True
    """False while a full search of this field state is pending."""

    @property
    def selected_match(self) -> Match | None:
        """The manually placed pattern's match, or else the best match, or None."""
        return self.icp_step.match if self.icp_step else next(iter(self.matches), None)


class _SearchResult(NamedTuple):
    """The matches of a full search, with the pattern images and field state that it used."""

    images: HashableRef[dict[str, Array]]
    state: FieldState
    matcher: Matcher
    matches: list[Match]


def get_pattern_images(workspace: Workspace) -> dict[str, Array]:
    """Return the images to match, by label: user patterns, built-in shapes and classes."""
    return _collect_pattern_images(
        workspace.model.objects, workspace.model.labels, workspace.patterns
    )


class MatchTracker:
    """Tracker of matches between rate-limited full searches of the field.

    `on_ready` is called on an arbitrary thread when a search has finished.
    """

    def __init__(self, on_ready: Callable[[], object]) -> None:
        self._on_ready = on_ready
        self._executor = ThreadPoolExecutor(1, "matching")
        self._search: Future[_SearchResult] | None = None
        self._searched_key: tuple[object, ...] = ()
        self._next_search_time = 0.0
        self._cached_output: tuple[tuple[object, ...], MatchOutput] = (), MatchOutput()

    def update_matches(
        self, workspace: Workspace, state: FieldState, is_needed: bool
    ) -> MatchOutput:
        """Refine the known matches for `state`, and start a full search if one is due.

        Returns no matches unless `is_needed`. Re-raises a search's exception.
        """
        if not is_needed:
            self._cached_output, self._searched_key = ((), MatchOutput()), ()
            return self._cached_output[1]
        images = HashableRef(get_pattern_images(workspace))
        (previous_key, previous) = self._cached_output
        key, matcher, matches = (images, state), previous.matcher, list(previous.matches)
        if previous_key[:1] != key[:1]:
            matcher, matches = None, []
        if self._search and self._search.done():
            search, self._search = self._search, None
            if (result := search.result()).images == images:
                previous_key = self._searched_key = (images, result.state)
                matcher, matches = result.matcher, result.matches
        elif previous_key == (*key, workspace.view_state.placement) and (
            previous.is_final or self._search
        ):
            return previous
        if matcher and previous_key[:2] != key:
            matches = [
                match
                for match in matcher.follow(state, matches[:_MAX_TRACKED_MATCHES])
                if match.score >= DEFAULT_THRESHOLD
            ]
        if (
            self._searched_key != key
            and not self._search
            and time.monotonic() >= self._next_search_time
        ):
            self._search = self._executor.submit(self._search_field, images, state)
            self._search.add_done_callback(lambda _: self._on_ready())
        icp_step = (
            _compute_icp_step(matcher, state, workspace.view_state.placement) if matcher else None
        )
        self._cached_output = (
            (*key, workspace.view_state.placement),
            MatchOutput(tuple(matches), icp_step, matcher, self._searched_key == key),
        )
        return self._cached_output[1]

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the next search may start, or None if none is waiting."""
        is_waiting = not self._cached_output[1].is_final and not self._search
        return max(self._next_search_time - time.monotonic(), 0) if is_waiting else None

    def postpone_search(self) -> None:
        """Delay the next search, to keep the CPU cores free during a slider drag."""
        self._next_search_time = max(
            self._next_search_time, time.monotonic() + _MIN_COOLDOWN_SECONDS
        )

    def wait_for_search(self) -> None:
        """Block until any running search has finished."""
        if self._search:
            wait([self._search])

    def _search_field(
        self, images: HashableRef[dict[str, Array]], state: FieldState
    ) -> _SearchResult:
        """Search all of `state`, and delay the next search in proportion to the time taken."""
        matcher, start_time = _build_matcher(images), time.monotonic()
        matches = matcher.find(state)
        cooldown = max(_COOLDOWN_FACTOR * (time.monotonic() - start_time), _MIN_COOLDOWN_SECONDS)
        self._next_search_time = time.monotonic() + min(cooldown, _MAX_COOLDOWN_SECONDS)
        return _SearchResult(images, state, matcher, matches)


def _compute_icp_step(
    matcher: Matcher, state: FieldState, placement: PatternPlacement | None
) -> IcpStep | None:
    """Return the pose of `placement` after its ICP iterations, with the next step's vectors."""
    if not placement or placement.label not in matcher.labels:
        return None
    match = matcher.drop(placement.label, placement.x, placement.y)
    for _ in range(placement.iteration_count):
        match = matcher.pull(state, match).match
    return matcher.pull(state, match)._replace(match=match)


@lru_cache(maxsize=2)
def _collect_pattern_images(
    objects: ObjectSet | None, labels: tuple[str, ...], user_patterns: tuple[UserPattern, ...]
) -> dict[str, Array]:
    """Return by label the user's patterns, the shapes, and the classes in `labels`.

    Later entries win a label conflict. At most `_MAX_CLASS_PATTERNS` classes are included.
    """
    classes = [entry for entry in get_class_images(objects).items() if entry[0] in labels]
    return (
        {entry.label: entry.image for entry in user_patterns}
        | draw_shape_images()
        | dict(classes[:_MAX_CLASS_PATTERNS])
    )


@lru_cache(maxsize=2)
def _build_matcher(images: HashableRef[dict[str, Array]]) -> Matcher:
    return build_matcher(images.value)
