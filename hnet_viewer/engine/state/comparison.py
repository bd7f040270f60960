"""Differences between workspaces, and three-way merging of model parameters.

Comparison is by value, so that a copy loaded from a file equals its original.
"""

from dataclasses import asdict, fields, is_dataclass
from typing import Any

import numpy as np

from hnet_viewer.data.scene.scene import RANDOM_SCENE_NAME, Scene
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS


def describe_differences(a: Workspace, b: Workspace) -> list[str]:
    """Return a description of each difference between `a` and `b`.

    The view state, the playback state and the baseline are ignored.
    """
    parameter_changes = [
        f"{parameter.symbol or parameter.title} {a.get_value(name):g} → {b.get_value(name):g}"
        for name, parameter in PARAMETER_SPECS.items()
        if a.get_value(name) != b.get_value(name)
    ]
    first, second = (_get_compared_values(workspace) for workspace in (a, b))
    return parameter_changes + [
        name for name in first if not is_deep_equal(first[name], second[name])
    ]


def _get_compared_values(workspace: Workspace) -> dict[str, object]:
    """Return the values to compare other than parameters, keyed by their description."""
    context = workspace.context
    return {
        "the model": workspace.model.fingerprint,
        "the input": (workspace.scene, workspace.uses_drawing),
        "the drawing": context.drawing,
        "the ablated planes": workspace.ablated_planes,
        "multi-scale search": workspace.pyramid,
        "the context settings": (context.source, context.grid, context.orders, context.rule),
        "the top-down transformation": workspace.top_down,
        "the patterns": workspace.patterns,
    }


def has_same_image(a: Scene, b: Scene) -> bool:
    """Return whether `a` and `b` are versions of one input, whatever their edits and effects.

    Random scenes can share a background, so they must also have the same object views.
    """
    first_views, second_views = (
        [(instance.object_class.label, instance.view) for instance in scene.visible_instances]
        for scene in (a, b)
    )
    return (
        a.name == b.name
        and (a.name != RANDOM_SCENE_NAME or first_views == second_views)
        and np.array_equal(a.background, b.background)
    )


def is_deep_equal(a: Any, b: Any) -> bool:
    """Return whether two nested structures of dataclasses, tuples and arrays are equal."""
    if a is b:
        return True
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if is_dataclass(a) and type(a) is type(b):
        return all(
            is_deep_equal(getattr(a, field.name), getattr(b, field.name))
            for field in fields(a)
            if field.compare
        )
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(is_deep_equal, a, b, strict=False))
    return bool(a == b)


def merge_parameter_changes(initial: Model, trained: Model, current: Model) -> Model:
    """Return `trained` with each parameter that changed from `initial` to `current` applied."""
    initial_values, current_values = asdict(initial.parameters), asdict(current.parameters)
    changes = {
        name: value for name, value in current_values.items() if value != initial_values[name]
    }
    return trained.with_parameters(**changes)
