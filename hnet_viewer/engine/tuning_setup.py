"""The tuning page's settings, resolved for the current model, and the edits of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hnet_viewer.analysis.cell_recording import (
    CellGeometry,
    compute_cell_geometry,
    format_cell_title,
    get_stimulus_objects,
    record_responses,
)
from hnet_viewer.analysis.tuning import create_default_stimulus
from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.data.stimuli import ObjectView, Stimulus, StimulusKind, StimulusParameter
from hnet_viewer.engine.pipeline.effect_runner import get_effect
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.engine.state.tuning import TuningSettings
from hnet_viewer.engine.state.view_state import ParameterEffect
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import OUTPUT_LAYER, STAGES, LayerStage
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress, parse_plane_name
from hnet_viewer.parameters import PARAMETER_SPECS

_SIZE_STEP = 12
_OFFSET_RANGE_FRACTION = 0.75
"""The part of the reference size that a position spans each way. It gives steps of n / 2 px."""
_VIEW_MARGIN = 10
_PATTERN_KINDS: tuple[StimulusKind, ...] = ("bar", "edge", "corner", "grating")
_SEARCH_ANGLES = range(0, 360, 30)
_SEARCH_OBJECT_ORIENTATIONS = (90, 75, 105, 60, 120)
_SEARCH_POSITIONS = (0, 1, -1, 2, -2, 3, -3)


@dataclass(frozen=True, eq=False)
class TuningSetup:
    """A model, one of its cells, and settings whose stimuli it can be shown."""

    model: Model
    address: PlaneAddress
    settings: TuningSettings

    @property
    def stages(self) -> tuple[LayerStage, ...]:
        """The recorded stages: S and C, and Ŝ if it is selected. Ŝ³ is recorded alone."""
        if self.address.stage != "response":
            return STAGES[1:]
        return STAGES[:1] if self.address.layer == OUTPUT_LAYER else STAGES

    @property
    def can_compare_pooling(self) -> bool:
        """Whether the cell's layer can pool by another method. Layer 3 cannot."""
        return self.address.layer != OUTPUT_LAYER

    @property
    def reference_size(self) -> int:
        """About the receptive field's side at the layer's largest σ. No slider changes it."""
        return _compute_reference_size(
            HashableRef(self.model, self.model.fingerprint), self.address.layer
        )

    @property
    def view_size(self) -> int:
        """The side of the displayed stimulus image, in pixels."""
        return self.reference_size + 2 * _VIEW_MARGIN

    @cached_property
    def view_center(self) -> tuple[float, float]:
        """The cell's (x, y) in the displayed image, whose pixels are those that the cell reads."""
        x, y = self.compute_geometry(self.address.stage).center
        return self.view_size // 2 + x % 1, self.view_size // 2 + y % 1

    @cached_property
    def values(self) -> tuple[float, ...]:
        """The values of the varied parameter."""
        parameter = self.settings.stimulus.get_parameter(self.settings.parameter)
        return tuple(parameter.create_default_values(self._get_range_size(parameter)).tolist())

    def get_range(self, parameter: StimulusParameter) -> tuple[float, float]:
        """Return the range of the stimulus `parameter` that suits the cell."""
        return parameter.get_range(self._get_range_size(parameter))

    def compute_geometry(self, stage: LayerStage) -> CellGeometry:
        """Return the geometry of the plane's cell at `stage`."""
        return compute_cell_geometry(self.model, replace(self.address, stage=stage))

    def render_stimulus(self, stimulus: Stimulus) -> Array:
        """Return the displayed image of `stimulus`."""
        objects = get_stimulus_objects(self.model) if isinstance(stimulus, ObjectView) else None
        return stimulus.render_image((self.view_size,) * 2, self.view_center, objects)

    def format_symbol(self, stage: LayerStage) -> str:
        """Return the symbol of `stage` in the cell's layer, such as "C¹"."""
        return format_stage_symbol(self.address.layer, stage)

    def format_cell(self) -> str:
        """Return the cell's display name, such as "C¹ 90°" or "Ŝ³ duck, unit 2"."""
        return format_cell_title(self.model, self.address)

    def get_default_stimulus(self, kind: StimulusKind | None = None) -> Stimulus:
        """Return the stimulus of `kind` that suits the cell. None is the current kind."""
        kind, preferred = kind or self.settings.stimulus.kind, self.settings.preferred_stimulus
        if preferred and preferred.kind == kind:
            return preferred
        return create_default_stimulus(self.model, self.address, kind)

    def _get_range_size(self, parameter: StimulusParameter) -> float:
        return self.reference_size * (_OFFSET_RANGE_FRACTION if parameter.is_symmetric else 1)


def get_tuning_setup(workspace: Workspace) -> TuningSetup:
    """Return the setup of `workspace`. A plane or an object that its model lacks is replaced."""
    return _resolve_settings(workspace.model, HashableRef(workspace.view_state.tuning))


def is_tuning_adjustment(before: Workspace, after: Workspace) -> bool:
    """Return whether `after` differs from `before` as in a drag: in parameters or the stimulus."""

    def get_fixed_state(workspace: Workspace) -> tuple[object, ...]:
        view_state, model = workspace.view_state, workspace.model
        settings = view_state.tuning
        recording = settings.cell, settings.parameter, settings.stimulus.kind
        return recording, view_state.selection, model.fingerprint, model.objects

    stimuli = before.view_state.tuning.stimulus, after.view_state.tuning.stimulus
    return (
        (before.model.parameters != after.model.parameters or stimuli[0] != stimuli[1])
        and get_fixed_state(before) == get_fixed_state(after)
        and replace(after, model=before.model, view_state=before.view_state) == before
    )


def select_cell(
    workspace: Workspace, address: PlaneAddress, stimulus: Stimulus | None = None
) -> dict[str, Any]:
    """Return the `ViewState` fields that record from `address`, without an earlier curve.

    `stimulus` is the cell's preferred one. None keeps the current stimulus.
    """
    setup, name = get_tuning_setup(workspace), get_effect(workspace).name
    settings = replace(setup.settings, cell=address.format_name(setup.model))
    if stimulus:
        parameter = settings.parameter
        if address.layer != setup.address.layer or parameter not in stimulus.get_parameter_names():
            parameter = "view_angle" if address.layer == OUTPUT_LAYER else "orientation"
        settings = replace(
            settings,
            stimulus=stimulus,
            preferred_stimulus=stimulus,
            parameter=parameter,
            history=(),
        )
    return {"tuning": settings, "effect": ParameterEffect(name, workspace.get_value(name))}


def find_strongest_unit(model: Model, address: PlaneAddress) -> PlaneAddress:
    """Return the unit, in the class of the Ŝ³ `address`, that responds most to its best pose."""
    poses, unit_counts = _list_poses(model, address), np.diff(model.output_layer.class_offsets)
    units = (replace(address, unit=unit) for unit in range(unit_counts[address.plane]))
    return max(units, key=lambda unit: _find_best(model, unit, poses)[0])


def find_preferred_stimulus(model: Model, address: PlaneAddress) -> Stimulus:
    """Search for the best pattern of a cell of layer 2, or the best pose of one of layer 3."""
    if address.layer == OUTPUT_LAYER:
        _, pose = _find_best(model, address, _list_poses(model, address))
        views = [pose.with_value("view_angle", angle) for angle in range(0, 360, 10)]
        return _find_best(model, address, views)[1]
    patterns = [
        pattern.with_value("orientation", angle)
        for pattern in (create_default_stimulus(model, address, kind) for kind in _PATTERN_KINDS)
        for angle in _SEARCH_ANGLES
        if angle < (pattern.get_parameter("orientation").period or 0)
    ]
    _, pattern = _find_best(model, address, patterns, ["simple", "complex"])
    shifted = [pattern.with_value("position", position) for position in _SEARCH_POSITIONS]
    return _find_best(model, address, shifted, ["simple"])[1]


@lru_cache(maxsize=8)
def _resolve_settings(model: Model, reference: HashableRef[TuningSettings]) -> TuningSetup:
    settings = reference.value
    try:
        address = parse_plane_name(model, settings.cell)
    except InputError:
        first_plane = parse_plane_name(model, f"{settings.cell[0]}1:0")
        address = replace(first_plane, layer=int(settings.cell[1]) - 1)

    def is_available(stimulus: Stimulus) -> bool:
        return not isinstance(stimulus, ObjectView) or (
            stimulus.label in get_stimulus_objects(model).labels
        )

    stimulus = settings.stimulus
    if not is_available(stimulus):
        stimulus = create_default_stimulus(model, address, "object")
    history = tuple(filter(is_available, settings.history))
    preferred = settings.preferred_stimulus
    if preferred and not is_available(preferred):
        preferred = None
    settings = replace(settings, stimulus=stimulus, history=history, preferred_stimulus=preferred)
    return TuningSetup(model, address, settings)


@lru_cache(maxsize=4)
def _compute_reference_size(model: HashableRef[Model], layer: int) -> int:
    sigma = PARAMETER_SPECS[f"sigma{layer + 1}"]
    parameters = model.value.trained_parameters.with_values({sigma.name: sigma.maximum})
    geometry = compute_cell_geometry(
        replace(model.value, parameters=parameters), PlaneAddress(layer, "complex", 0)
    )
    return _SIZE_STEP * max(round(geometry.receptive_field_size / _SIZE_STEP), 1)


def _find_best(
    model: Model,
    address: PlaneAddress,
    candidates: Sequence[Stimulus],
    stages: Sequence[LayerStage] = ("response",),
) -> tuple[float, Stimulus]:
    """Return the largest sum of the responses of `stages`, and the candidate that gives it."""
    responses = np.sum(list(record_responses(model, address, candidates, stages).values()), axis=0)
    return float(responses.max()), candidates[int(responses.argmax())]


def _list_poses(model: Model, address: PlaneAddress) -> list[Stimulus]:
    """Return the class of the layer-3 `address` in each searched view and in-plane rotation."""
    view = create_default_stimulus(model, address, "object")
    return [
        view.with_value("view_angle", view_angle).with_value("orientation", orientation)
        for orientation in _SEARCH_OBJECT_ORIENTATIONS
        for view_angle in _SEARCH_ANGLES
    ]
