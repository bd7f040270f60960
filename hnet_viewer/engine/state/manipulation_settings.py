"""The settings of the page "manipulations"."""

from dataclasses import dataclass
from typing import Literal

from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import LayerStage

type FeatureStage = Literal["S1", "C1", "S2", "C2"]

FEATURE_STAGES: frozendict[FeatureStage, tuple[int, LayerStage]] = frozendict(
    {"S1": (0, "simple"), "C1": (0, "complex"), "S2": (1, "simple"), "C2": (1, "complex")}
)
"""The zero-based layer and the stage, by name."""


@dataclass(frozen=True)
class ManipulationSettings:
    """Which stimuli and which stage of the network are displayed."""

    shows_illusions: bool = False
    stage: FeatureStage = "C1"
    object_index: int = 0
    """The object that is the default of `ReconstructionSettings.region`, modulo their count."""

    def __post_init__(self) -> None:
        if self.stage not in FEATURE_STAGES:
            raise InputError(
                f"stage must be one of {', '.join(FEATURE_STAGES)}, got {self.stage!r:.60}"
            )
        if self.object_index < 0:
            raise InputError(f"object_index must be at least 0, got {self.object_index}")
