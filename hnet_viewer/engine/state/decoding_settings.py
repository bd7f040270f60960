"""The settings of the decoding page."""

from dataclasses import dataclass, field

from hnet_viewer.analysis.representations import STAGE_TITLES
from hnet_viewer.analysis.varied_stimuli import Variation
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.errors import InputError


@dataclass(frozen=True)
class DecodingSettings:
    """How much the stimuli vary, and which stage and classes are displayed."""

    variation: Variation = field(default_factory=Variation)
    stage: str = "C2"
    """The stage whose similarity matrix and embedding are displayed beside those of the pixels."""
    class_group: int = 0
    """The index of the displayed group of consecutive classes. The decoder uses all classes."""
    dataset_name: str = BUILT_IN
    """The chosen dataset. A workspace stores its name, but not its images."""

    def __post_init__(self) -> None:
        if self.stage not in (stages := list(STAGE_TITLES)[1:]):
            raise InputError(f"stage must be one of {', '.join(stages)}, got {self.stage!r}")
        if self.class_group < 0:
            raise InputError(f"class_group must be at least 0, got {self.class_group}")
