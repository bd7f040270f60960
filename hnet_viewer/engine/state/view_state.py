"""The view state: display settings that affect neither model and create no undo step."""

from dataclasses import dataclass, field
from typing import Literal

from hnet_viewer.context.topdown import check_transformation
from hnet_viewer.display.tiles import NO_ZOOM, Zoom
from hnet_viewer.engine.state.decoding_settings import DecodingSettings
from hnet_viewer.engine.state.manipulation_settings import ManipulationSettings
from hnet_viewer.engine.state.reconstruction_settings import ReconstructionSettings
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef, Selection
from hnet_viewer.engine.state.tuning import TuningSettings
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.report import Report
from hnet_viewer.experiments.sweep_result import SweepResult
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.training.factorization import validate_learning_rule
from hnet_viewer.network.training.factorization.nmfsc import validate_sparseness
from hnet_viewer.parameters import PARAMETER_SPECS

type Tab = Literal[
    "overview", "features", "learning", "tuning", "detection", "context", "experiments", "custom"
]
MAX_PANELS = 4
MAX_ICP_ITERATIONS = 60


@dataclass(frozen=True)
class Probe:
    """The cell whose calculation the step pages show. A None field is chosen automatically."""

    layer: int = 0
    plane: int | None = None
    point: tuple[float, float] | None = None
    """The (x, y) position on the network's input, normalized to 0..1."""
    applied_rule_count: int = 0
    """The number of detection filtering rules that have been applied."""
    traced_cell: PlaneCell | None = None
    """The cell that a detection's relevance is propagated through."""
    field_point: tuple[float, float] = (0.3, 0.42)
    """The (x, y) position on the context field's input, normalized to 0..1."""

    def __post_init__(self) -> None:
        PlaneRef(self.layer, "response", self.plane or 0)
        if not all(0 <= coordinate <= 1 for coordinate in (*(self.point or ()), *self.field_point)):
            raise InputError(
                "probe point and field_point must have coordinates from 0 to 1, "
                f"got {self.point} and {self.field_point}"
            )


@dataclass(frozen=True)
class FactorizationSettings:
    """The settings of the factorization preview, which does not train a model."""

    rule: str = "nmfsc"
    w_sparseness: float | None = 0.35
    h_sparseness: float | None = None

    def __post_init__(self) -> None:
        validate_sparseness(self.w_sparseness, self.h_sparseness)
        validate_learning_rule(self.rule)


@dataclass(frozen=True)
class PatternPlacement:
    """A manually placed pattern, and the number of ICP iterations applied to it since."""

    label: str
    x: float
    y: float
    iteration_count: int = 0

    def __post_init__(self) -> None:
        check_transformation(1, 0, self.x, self.y)
        if not 0 <= self.iteration_count <= MAX_ICP_ITERATIONS:
            raise InputError(
                f"iteration_count must be from 0 to {MAX_ICP_ITERATIONS}, "
                f"got {self.iteration_count}"
            )


@dataclass(frozen=True)
class ParameterEffect:
    """The parameter that the effect panels show, and the value to compare its current one with."""

    name: str
    before: float

    def __post_init__(self) -> None:
        if self.name not in PARAMETER_SPECS:
            raise InputError(
                f"effect name must be one of {', '.join(PARAMETER_SPECS)}, got {self.name!r}"
            )
        PARAMETER_SPECS[self.name].validate_value(self.before)


@dataclass(frozen=True)
class ViewState:
    """The displayed tab, panels, zoom, selection and results."""

    tab: Tab = "overview"
    page: str = ""
    """The page of `tab`; empty for its first page."""
    panels: tuple[str, ...] = ()
    """The panel IDs of the custom tab."""
    maximized_panel: str | None = None
    """The ID of the panel that temporarily fills the panel area."""
    zoom: Zoom = NO_ZOOM
    context_zoom: Zoom = NO_ZOOM
    probe_zoom: Zoom | None = None
    selection: Selection | None = None
    pyramid_scale: float = 1
    """The panels display the pyramid level whose scale is nearest to this."""
    show_color: bool = True
    compared_stage: tuple[int, LayerStage] = (0, "complex")
    show_difference: bool = False
    effect: ParameterEffect | None = None
    is_effect_open: bool = field(default=False, metadata={"exclude": True})
    """Whether a slider is active, so that the Overview shows the effect strip. It is not saved."""
    show_test_set: bool = False
    """Whether the Compare page shows the results of A and B on a test set."""
    probe: Probe = field(default_factory=Probe)
    factorization: FactorizationSettings = field(default_factory=FactorizationSettings)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    manipulations: ManipulationSettings = field(default_factory=ManipulationSettings)
    reconstruction: ReconstructionSettings = field(default_factory=ReconstructionSettings)
    decoding: DecodingSettings = field(default_factory=DecodingSettings)
    placement: PatternPlacement | None = None
    unit_index: int = 0
    """The view-tuned unit whose weights are displayed."""
    profile_index: int | None = None
    """The layer-2 profile that is displayed instead of that unit, if any."""
    replay_position: float = 1
    """The position in the replay of the model's training, from 0 to 1."""
    is_animating: bool = False
    """Whether the probe animation or the training replay is playing."""
    experiment: str = "classification"
    report: Report | None = None
    robustness: Report | None = None
    """The latest robustness curves. They have their own page, so they do not replace `report`."""
    confusion_cell: tuple[int, int] | None = None
    """The cell of the confusion matrix whose examples are shown."""
    sweep: SweepResult | None = None

    def __post_init__(self) -> None:
        PlaneRef(*self.compared_stage, self.unit_index)
        PlaneRef(1, "response", self.profile_index or 0)
        if len(self.panels) > MAX_PANELS:
            raise InputError(
                f"panels must have at most {MAX_PANELS} entries, got {len(self.panels)}"
            )
        if not 0 <= self.replay_position <= 1:
            raise InputError(f"replay_position must be from 0 to 1, got {self.replay_position}")
