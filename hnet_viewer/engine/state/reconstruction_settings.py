"""The settings of the Reconstruction page."""

from dataclasses import dataclass
from typing import Literal, get_args

from hnet_viewer.errors import InputError, check_integer

type Objective = Literal["reconstruct", "maximize", "flip"]
MIN_REGION_HEIGHT, MAX_REGION_HEIGHT = 0.01, 4.0
MAX_SEED = 999


@dataclass(frozen=True)
class ImageRegion:
    """A region of the input with the aspect ratio of the model's window.

    The center (`x`, `y`) and the `height` are fractions of the input's width and height.
    """

    x: float
    y: float
    height: float

    def __post_init__(self) -> None:
        if not (0 <= self.x <= 1 and 0 <= self.y <= 1):
            raise InputError(f"region x and y must be from 0 to 1, got {self.x} and {self.y}")
        if not MIN_REGION_HEIGHT <= self.height <= MAX_REGION_HEIGHT:
            raise InputError(
                f"region height must be from {MIN_REGION_HEIGHT:g} to {MAX_REGION_HEIGHT:g}, "
                f"got {self.height}"
            )

    @staticmethod
    def from_clamped(x: float, y: float, height: float) -> ImageRegion:
        """Return the region with each value limited to its valid range."""
        height = min(max(height, MIN_REGION_HEIGHT), MAX_REGION_HEIGHT)
        return ImageRegion(min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0), height)


@dataclass(frozen=True)
class ReconstructionSettings:
    """What the image optimizer works on. The unit to maximize is `ViewState.unit_index`."""

    objective: Objective = "reconstruct"
    """Selects the page's panels. Each panel has one objective, regardless of this."""
    region: ImageRegion | None = None
    """Also the region that is manipulated. None follows the selected or the default object."""
    target_label: str | None = None
    """The class to flip to. None, or a label that the model lacks, means any other class."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.objective not in (objectives := get_args(Objective.__value__)):
            raise InputError(
                f"objective must be one of {', '.join(objectives)}, got {self.objective!r}"
            )
        check_integer("seed", self.seed, 0, MAX_SEED)
