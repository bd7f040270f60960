"""The tuning curves and the response trace of a workspace, cached across frames."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hnet_viewer.analysis.cell_recording import record_responses
from hnet_viewer.analysis.tuning import create_default_stimulus, measure_stage_tuning
from hnet_viewer.analysis.tuning_curve import TuningCurve
from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.data.stimuli import Stimulus
from hnet_viewer.engine.pipeline.effect_runner import get_effect, is_adjustable
from hnet_viewer.engine.state.tuning import MAX_HISTORY_LENGTH
from hnet_viewer.engine.tuning_setup import TuningSetup, get_tuning_setup
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.layers import OUTPUT_LAYER, FeatureLayer, LayerStage
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.parameters import PARAMETER_SPECS

_OUTPUT_LAYER_HISTORY_LENGTH = 24
"""A slider recomputes the whole trace, and a stimulus costs far more in layer 3."""
_PREVIEW_VALUE_STEP = 3

type _Curves = frozendict[LayerStage, TuningCurve]


class CurveVariant(NamedTuple):
    """The tuning curve of a modified model."""

    description: str
    """The modification, such as "γ₁ = 0.55" or "max pooling"."""
    curve: TuningCurve


@dataclass(frozen=True)
class TuningMeasurement:
    """The curves of the tuning page."""

    curves: _Curves
    previous: CurveVariant | None
    """The selected stage at the earlier value of `ViewState.effect`, if that differs."""
    other_pooling: CurveVariant | None


class _Recording(NamedTuple):
    """Everything but the stimulus that a cell's responses depend on."""

    model: HashableRef[Model]
    address: PlaneAddress
    stages: tuple[LayerStage, ...]
    ablated_planes: AblatedPlanes


def measure_curves(workspace: Workspace, settled: Workspace | None = None) -> TuningMeasurement:
    """Return the tuning curves of `workspace`. An unchanged curve is the same object.

    During a drag, `settled` is the workspace at its last pause. To keep the frame rate, the curves
    then keep that stimulus position. For another stimulus, or other parameters in layer 3, they
    have fewer values and the distractors of `settled`.
    """
    setup = get_tuning_setup(workspace)
    model, address, settings = setup.model, setup.address, setup.settings
    settled = settled or workspace
    settled_stimulus = _get_base_stimulus(get_tuning_setup(settled))
    stimulus = replace(_get_base_stimulus(setup), x=settled_stimulus.x, y=settled_stimulus.y)

    def measure_stages(model: Model, stages: tuple[LayerStage, ...], is_settled: bool) -> _Curves:
        recording = _Recording(_wrap_model(model), address, stages, workspace.ablated_planes)
        if stimulus == settled_stimulus and (is_settled or address.layer != OUTPUT_LAYER):
            return _measure_cached(recording, stimulus, settings.parameter, setup.values)
        return _measure_preview(recording, stimulus, measure_curves(settled).curves)

    previous = other_pooling = None
    if earlier := _get_earlier_model(workspace, address):
        description, earlier_model = earlier
        curve = measure_stages(earlier_model, setup.stages, is_settled=True)[address.stage]
        previous = CurveVariant(description, curve)
    if settings.compare_pooling and setup.can_compare_pooling:
        layers: Any = list(model.layers)
        layers[address.layer] = layer = _swap_pooling(layers[address.layer])
        curves = measure_stages(replace(model, layers=tuple(layers)), ("complex",), is_settled=True)
        description = "max pooling" if layer.pooling == "max" else "Gaussian pooling"
        other_pooling = CurveVariant(description, curves["complex"])
    curves = measure_stages(model, setup.stages, model.parameters == settled.model.parameters)
    return TuningMeasurement(curves, previous, other_pooling)


def measure_trace(workspace: Workspace) -> Array:
    """Return the responses (stages, steps) to the recent stimuli. The last is the current one."""
    setup = get_tuning_setup(workspace)
    stimuli = (*setup.settings.history, setup.settings.stimulus)[-get_trace_length(setup) :]
    recording = _Recording(
        _wrap_model(setup.model), setup.address, setup.stages, workspace.ablated_planes
    )
    cache = _get_response_cache(recording)
    responses = cache.copy()  # The pipeline of an export may use the cache at the same time.
    if missing := [stimulus for stimulus in dict.fromkeys(stimuli) if stimulus not in responses]:
        recorded = record_responses(
            setup.model, setup.address, missing, setup.stages, workspace.ablated_planes
        )
        rows = np.transpose([recorded[stage] for stage in setup.stages])
        responses |= zip(missing, rows, strict=True)
        cache.clear()
        cache |= {stimulus: responses[stimulus] for stimulus in stimuli}
    return np.transpose([responses[stimulus] for stimulus in stimuli])


def get_trace_length(setup: TuningSetup) -> int:
    """Return the largest number of stimuli in the trace."""
    is_output_layer = setup.address.layer == OUTPUT_LAYER
    return 1 + (_OUTPUT_LAYER_HISTORY_LENGTH if is_output_layer else MAX_HISTORY_LENGTH)


def _get_base_stimulus(setup: TuningSetup) -> Stimulus:
    """Return the stimulus with the varied parameter reset, which the curves do not depend on."""
    stimulus, parameter = setup.settings.stimulus, setup.settings.parameter
    default = create_default_stimulus(setup.model, setup.address, stimulus.kind)
    return stimulus.with_value(parameter, default.get_value(parameter))


def _get_earlier_model(workspace: Workspace, address: PlaneAddress) -> tuple[str, Model] | None:
    """Return the effect's earlier value as text and its model, unless it cannot affect the cell."""
    effect, model = get_effect(workspace), workspace.model
    parameter = PARAMETER_SPECS[effect.name]
    if (
        parameter.layer is None
        or parameter.layer > address.layer
        or effect.name == "theta3"
        or effect.before == workspace.get_value(effect.name)
        or not is_adjustable(model, effect.name)
    ):
        return None
    return parameter.format_value(effect.before), model.with_parameters(
        **{effect.name: effect.before}
    )


def _wrap_model(model: Model) -> HashableRef[Model]:
    return HashableRef(model, (model.fingerprint, model.parameters, model.objects))


@lru_cache(maxsize=2)
def _swap_pooling(layer: FeatureLayer) -> FeatureLayer:
    return replace(layer, pooling="max" if layer.pooling == "gaussian" else "gaussian")


@lru_cache(maxsize=8)
def _measure_cached(
    recording: _Recording, stimulus: Stimulus, parameter: str, values: tuple[float, ...]
) -> _Curves:
    model, address, stages, ablated_planes = recording
    return frozendict(
        measure_stage_tuning(
            model.value, address, stimulus, parameter, values, ablated_planes, stages
        )
    )


@lru_cache(maxsize=2)
def _measure_preview(recording: _Recording, stimulus: Stimulus, settled_curves: _Curves) -> _Curves:
    """Return `settled_curves` measured again for `recording` and `stimulus`, at fewer values."""
    model, address, stages, ablated_planes = recording
    curve = settled_curves[address.stage]
    values = curve.values[::_PREVIEW_VALUE_STEP]
    stimuli = [stimulus.with_value(curve.parameter, value) for value in values]
    recorded = record_responses(model.value, address, stimuli, stages, ablated_planes)
    return frozendict(
        (stage, replace(settled_curves[stage], stimulus=stimulus, values=values, responses=row))
        for stage, row in recorded.items()
    )


@lru_cache(maxsize=1)
def _get_response_cache(recording: _Recording) -> dict[Stimulus, Array]:
    """Return the mutable map from recent stimuli to the responses of `recording` to them."""
    return {}
