"""The ids of the controls that affect each stage of the network and the context field."""

from hnet_viewer.network.layers import LayerStage
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS

_STAGE_PARAMETERS: frozendict[LayerStage, tuple[str, ...]] = frozendict(
    {
        "input": (),
        "response": (),
        "simple": ("gamma", "theta"),
        "complex": ("gamma", "theta", "sigma"),
    }
)


def get_stage_controls(layer: int, stage: LayerStage = "complex") -> tuple[str, ...]:
    """Return the ids of the controls that `stage` of the zero-based `layer` depends on."""
    earlier_parameters = (
        name
        for name, parameter in PARAMETER_SPECS.items()
        if parameter.layer is not None and parameter.layer < layer and name not in GABOR_PARAMETERS
    )
    stage_parameters = (f"{name}{layer + 1}" for name in _STAGE_PARAMETERS[stage])
    return "input", "model", "surround", *earlier_parameters, *stage_parameters


def exclude_input(control_ids: tuple[str, ...]) -> tuple[str, ...]:
    """Return `control_ids` without the input, for a panel that has its own stimuli."""
    return tuple(control_id for control_id in control_ids if control_id != "input")


NETWORK_CONTROLS = get_stage_controls(2)
FEATURE_CONTROLS = exclude_input(get_stage_controls(1))
"""The controls that affect C² of any image."""
NETWORK_COMPARISON_CONTROLS = (*NETWORK_CONTROLS, "compare", "lam")
FIELD_CONTROLS = ("context", "tools", "time", "lam", "contrast")
TRAINING_CONTROLS = ("model", "recipe")
