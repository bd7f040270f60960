"""References to a selected plane, cell or object."""

from dataclasses import dataclass
from typing import Literal

from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import LayerStage

_LAYER_SUPERSCRIPTS = "¹²³⁴⁵⁶⁷⁸⁹"
_STAGE_SYMBOLS = frozendict({"input": "I", "response": "Ŝ", "simple": "S", "complex": "C"})


def format_stage_symbol(layer: int, stage: LayerStage) -> str:
    """Return the paper's symbol for `stage` of the zero-based `layer`, such as Ŝ¹, S² or C³."""
    return _STAGE_SYMBOLS[stage] + ("′" if stage == "input" else _LAYER_SUPERSCRIPTS[layer])


@dataclass(frozen=True)
class PlaneRef:
    """A reference to one plane (feature map). `layer` and `index` are zero-based."""

    layer: int
    stage: LayerStage
    index: int

    def __post_init__(self) -> None:
        if not 0 <= self.layer < len(_LAYER_SUPERSCRIPTS):
            raise InputError(
                f"layer must be from 0 to {len(_LAYER_SUPERSCRIPTS) - 1}, got {self.layer}"
            )
        if self.index < 0:
            raise InputError(f"plane index must be at least 0, got {self.index}")


@dataclass(frozen=True)
class PlaneCell:
    """A selected cell of a network plane."""

    plane: PlaneRef
    row: int
    column: int
    kind: Literal["cell"] = "cell"


@dataclass(frozen=True)
class FieldCell:
    """The context cell at pixel (`x`, `y`) of the field's input."""

    x: float
    y: float
    kind: Literal["field"] = "field"


@dataclass(frozen=True)
class ObjectSelection:
    """The detection or false negative of class `label` nearest to input pixel (`x`, `y`)."""

    label: str
    x: float
    y: float
    kind: Literal["object"] = "object"


type Selection = PlaneCell | FieldCell | ObjectSelection
