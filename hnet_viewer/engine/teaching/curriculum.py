"""The built-in lessons: TOML files that define each step relative to the default workspace."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, with_config

from hnet_viewer.context.matching.library import get_builtin_images
from hnet_viewer.context.matching.matcher import Matcher
from hnet_viewer.data.samples import (
    OPENING_SCENE_NAME,
    PATTERNS,
    build_shared_scene,
)
from hnet_viewer.data.scene.items import Effects
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.field_runner import create_field
from hnet_viewer.engine.state.scenes import explain_away
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.questions import Question
from hnet_viewer.engine.teaching.toml_files import read_toml
from hnet_viewer.engine.workspace import ContextConfig, FieldSnapshot, Playback, Workspace
from hnet_viewer.network.model import Model
from hnet_viewer.storage import RESOURCE_DIRECTORY, DocumentId

CONTENTS_KEY = "contents"
"""The built-in lesson that displays the table of the others."""
_CONVERGENCE_ITERATIONS = 400


@with_config(ConfigDict(extra="forbid", arbitrary_types_allowed=True))
@dataclass(frozen=True)
class StepDefinition:
    """The schema of one `[[step]]` table of a lesson's TOML file."""

    caption: str
    task: str = ""
    question: Question | None = None
    controls: tuple[str, ...] = ()
    hides_hints: bool = False
    reveals_answer: bool = False
    measurement: str = ""
    min_row_count: int = 1
    recipe: str = "robust"
    input: str = OPENING_SCENE_NAME
    """The name of a sample scene or a built-in drawing."""
    effects: Effects = field(default_factory=Effects)
    values: dict[str, float] = field(default_factory=dict)
    pyramid: bool = False
    panels: tuple[str, ...] = ()
    """Panel IDs to show side by side, instead of a predefined tab."""
    view_state: ViewState = field(default_factory=ViewState)
    pattern: str = next(iter(PATTERNS))
    explained_away: tuple[str, ...] = ()
    """The labels of the objects in `pattern` that are explained away."""
    previous_pattern: str | None = None
    """A pattern on which the field has converged before the step starts."""
    source: Literal["drawing", "image"] | PlaneRef = "drawing"
    grid: str = ContextConfig.grid
    speed: float = Playback.speed
    iteration: int | None = None
    """The iteration at which the field is paused; None to play."""

    def build_step(self, get_scene: Callable[[str, Effects], Scene]) -> LessonStep:
        """Build the lesson step, whose input is `get_scene(input, effects)`."""
        drawing = build_shared_scene(self.pattern)
        view_state = (
            replace(self.view_state, tab="custom", panels=self.panels)
            if self.panels
            else self.view_state
        )
        for label in self.explained_away:
            (match, *_) = Matcher({label: get_builtin_images()[label]}).find(drawing.image)
            drawing = explain_away(drawing, label, match.outline)
        config = ContextConfig(drawing, self.source, self.grid)
        workspace = Workspace(
            Model.default(self.recipe),
            get_scene(self.input, self.effects),
            config,
            pyramid=self.pyramid,
            view_state=view_state,
        ).with_values(**self.values)
        workspace = replace(workspace, playback=self._build_playback(workspace.context))
        return LessonStep(
            workspace,
            self.caption,
            self.task,
            self.controls,
            self.question,
            hides_hints=self.hides_hints,
            reveals_answer=self.reveals_answer,
            measurement=self.measurement,
            min_row_count=self.min_row_count,
        )

    def _build_playback(self, config: ContextConfig) -> Playback:
        """Build the playback, first iterating a field on any `previous_pattern` as its start."""
        start, target = None, self.iteration
        if self.previous_pattern:
            previous_field = create_field(
                config, build_shared_scene(self.previous_pattern).image, None
            )
            previous_field.step(_CONVERGENCE_ITERATIONS)
            start = FieldSnapshot(previous_field.state(), None, np.empty((2, 0)))
            target = None if target is None else _CONVERGENCE_ITERATIONS + target
        return Playback(target is None, self.speed, start=start, target_iteration=target)


@dataclass(frozen=True)
class LessonInfo:
    """The metadata of a built-in lesson."""

    title: str
    about: str = ""
    minutes: int = 0
    in_sequence: bool = True
    """Whether it belongs to the lecture sequence that Page Down advances through."""


@dataclass(frozen=True)
class _LessonFile(LessonInfo):
    """The schema of a lesson's TOML file."""

    step: list[StepDefinition] = field(default_factory=list)


@cache
def list_builtin_lessons() -> dict[str, LessonInfo]:
    """Return the metadata of the built-in lessons by key, in teaching order."""
    return {key: read_toml(path, LessonInfo) for key, path in _find_lesson_paths().items()}


def load_builtin_lesson(key: str) -> Lesson:
    """Build the built-in lesson `key` from its TOML file."""
    content = read_toml(_find_lesson_paths()[key], _LessonFile)
    document_ids: dict[str, DocumentId] = defaultdict(DocumentId)

    @cache  # Steps share a scene, because each one retains its rendered image.
    def get_scene(name: str, effects: Effects) -> Scene:
        return replace(_load_scene(name), effects=effects, document_id=document_ids[name])

    return Lesson(
        content.title, tuple(step.build_step(get_scene) for step in content.step), builtin_key=key
    )


def load_course() -> list[Lesson]:
    """Build the built-in lessons of the lecture sequence, in order, without the contents."""
    return [
        load_builtin_lesson(key)
        for key, info in list_builtin_lessons().items()
        if info.in_sequence and key != CONTENTS_KEY
    ]


@cache
def _load_scene(name: str) -> Scene:
    """Return the built-in scene `name`. Lessons in the undo history share its large arrays."""
    return build_shared_scene(name)


def _find_lesson_paths() -> dict[str, Path]:
    """Return the built-in lesson files in order, keyed by the stem after the first hyphen."""
    paths = sorted((RESOURCE_DIRECTORY / "lessons").glob("*.toml"))
    return {path.stem.partition("-")[2]: path for path in paths}
