"""What the three panels of a parameter's effect share: the affected stage, and the spec."""

from functools import partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.state import FieldState
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.parameters import GABOR_PARAMETERS, ParameterSpec

REACH_THRESHOLD = 1e-3
"""The |g| at which a cell counts as reached by context."""

_AFFECTED_STAGES: frozendict[str, LayerStage] = frozendict(
    {"surround": "input", "gamma": "simple", "theta": "simple", "sigma": "complex"}
    | dict.fromkeys(GABOR_PARAMETERS, "response")  # type: ignore[arg-type]
)

create_effect_spec = partial(
    PanelSpec,
    group=PanelGroup.NETWORK,
    controls=(*NETWORK_CONTROLS, "lam", "contrast", "time"),
    requires=Requirement.WORKSPACE | Requirement.EFFECT,
)


def get_parameter_kind(parameter: ParameterSpec) -> str:
    """Return the name of `parameter` without its layer number. θ₃ (Eq. 5) is its own kind."""
    return parameter.name if parameter.name == "theta3" else parameter.name.rstrip("123")


def get_affected_stage(parameter: ParameterSpec) -> tuple[int, LayerStage]:
    """Return the first (layer, stage) that a network `parameter` changes, or C³ for θ₃."""
    return parameter.layer or 0, _AFFECTED_STAGES.get(get_parameter_kind(parameter), "complex")


def compute_gradient_length(state: FieldState) -> Array:
    """Return |g| of each cell of `state`, as float32."""
    x, y = state.cells[1:3].astype(np.float32)
    return np.asarray(np.sqrt(x * x + y * y) / np.maximum(state.c, 1e-30), np.float32)
