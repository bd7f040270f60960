"""The text names of planes and units, such as "C1:45", "S2:7" and "R3:mug#2"."""

import re
from dataclasses import dataclass

from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import STAGES, LayerStage
from hnet_viewer.network.model import Model

_STAGES_BY_LETTER: frozendict[str, LayerStage] = frozendict(
    {"R": "response", "Ŝ": "response", "S": "simple", "C": "complex"}
)


@dataclass(frozen=True)
class PlaneAddress:
    """One plane of a model, or one view-tuned unit of a class. All indices are zero-based."""

    layer: int
    stage: LayerStage
    plane: int
    unit: int | None = None
    """An index into the units of class `plane`. A unit has only Ŝ³, the stage "response"."""

    def is_in_model(self, model: Model) -> bool:
        """Return whether `model` has this plane or unit."""
        layers, offsets = model.layers, model.output_layer.class_offsets
        if not (
            self.stage in STAGES
            and 0 <= self.layer < len(layers)
            and 0 <= self.plane < layers[self.layer].plane_count
        ):
            return False
        return self.unit is None or bool(
            (self.layer, self.stage) == (len(layers) - 1, "response")
            and 0 <= self.unit < offsets[self.plane + 1] - offsets[self.plane]
        )

    def format_name(self, model: Model) -> str:
        """Return the name that `parse_plane_name` converts to this address."""
        letter = "ŜSC"[STAGES.index(self.stage)]
        suffix = "" if self.unit is None else f"#{self.unit + 1}"
        return f"{letter}{self.layer + 1}:{_list_names(model, self.layer)[self.plane]}{suffix}"


def parse_plane_name(
    model: Model, text: str, argument_name: str = "plane", allow_units: bool = True
) -> PlaneAddress:
    """Return the plane of `model` that `text` names, or raise `InputError`.

    `text` is the stage (Ŝ or R, S, C), the layer number, a colon, and an orientation, a plane
    number or a label. An integer orientation selects the nearest plane. With `allow_units`,
    "R3:mug#2" is the second unit of that class. The error message starts with `argument_name`.
    """
    if isinstance(text, str) and (match := re.fullmatch("([RŜSC])([123]):(.+)", text)):
        stage, layer, name = _STAGES_BY_LETTER[match[1]], int(match[2]) - 1, match[3]
        names = _list_names(model, layer)
        if layer == 0 and re.fullmatch("[0-9]{1,3}", name) and int(name) < 180:
            name = min(names, key=lambda angle: abs((float(angle) - int(name) + 90) % 180 - 90))
        if name in names:
            return PlaneAddress(layer, stage, names.index(name))
        if allow_units and (unit := re.fullmatch("(.+)#([0-9]{1,6})", name)) and unit[1] in names:
            address = PlaneAddress(layer, stage, names.index(unit[1]), int(unit[2]) - 1)
            if address.is_in_model(model):
                return address
    label = model.labels[0]
    raise InputError(
        f"{argument_name} must name a plane of the model, such as C1:45, S2:7 or C3:{label}, "
        f"{f'or a unit, such as R3:{label}#1, ' * allow_units}got {text!r:.300}"
    )


def _list_names(model: Model, layer: int) -> list[str]:
    names = model.get_plane_names(layer)
    return [name.removesuffix("°") if layer == 0 else name for name in names]
