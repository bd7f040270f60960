"""`PanelSpec`: everything that the application knows about a panel, without Qt."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, Literal, NamedTuple, Protocol

from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.pipeline.analysis_runner import Analysis
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, Renderer
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.provenance import Provenance
from hnet_viewer.network.layers import LayerStage


class Requirement(Flag):
    """What a panel needs from the pipeline, and which results it shows.

    The pipeline computes optional outputs only if a displayed panel requires them. Captions
    give the provenance of each required result.
    """

    NONE = 0
    WORKSPACE = auto()
    """The live outputs of the current model and input."""
    STILL_INPUT = auto()
    """An input that stays constant while an analysis runs on it. A video is paused."""
    BASELINE = auto()
    """The outputs of the baseline (A) of a comparison."""
    EFFECT = auto()
    """The outputs at the earlier value of the parameter in `ViewState.effect`."""
    STIMULUS = auto()
    """The responses to the stimulus of `ViewState.tuning`, also at the effect's earlier value."""
    MATCHES = auto()
    """The patterns matched in the context field."""
    FOCUS = auto()
    """The focused object, its most relevant planes, and the context field of its crop."""
    ORIGINAL_FIELD = auto()
    """A reference field, computed from the original image of a top-down transformation."""
    OTHER_RULE_FIELD = auto()
    """A reference field, computed with the r update rule that is not selected."""
    EXPLANATION = auto()
    """An explanation of the selection. Such a panel replaces the inspector."""
    REPORT = auto()
    """The report of the selected experiment, or of the evaluation on its page."""
    EVALUATION = auto()
    """The latest evaluation, whichever experiment is selected."""
    ROBUSTNESS = auto()
    """The latest robustness curves."""
    PAIRED_COMPARISON = auto()
    """The latest comparison of A and B on a test set."""
    SWEEP = auto()
    """The latest parameter sweep."""
    TRAINING_STEPS = auto()
    """The dictionary learning steps, which come from the running training if there is one."""
    TRAINING_RUNS = auto()
    """The last two trained models."""


class WidgetType(Enum):
    """The widget that displays a panel. The first four are generic."""

    GALLERY = auto()
    """Tiles. The renderer yields a `RenderedImage`; `on_click` receives the tile index."""
    TABLE = auto()
    """The renderer yields a `TableContent`; `on_click` receives the row's item."""
    PLOT = auto()
    """The renderer yields a `PlotContent`; `on_click` receives (x, y) in data coordinates."""
    CALCULATION = auto()
    """Text, formulas and a bar chart. The renderer yields an `Explanation`."""
    OVERVIEW = auto()
    ARCHITECTURE = auto()
    INSPECTOR = auto()
    SCENE = auto()
    OBJECT_PALETTE = auto()
    PLANES = auto()
    COMPARED_PLANES = auto()
    EFFECT_MAP = auto()
    LAYER = auto()
    PROBE = auto()
    PATCH = auto()
    REGION = auto()
    PEAKS = auto()
    TRACE = auto()
    FIELD = auto()
    PROBE_FIELD = auto()
    NEIGHBORS = auto()
    MATCH = auto()
    PATTERN_PALETTE = auto()
    CONFUSION = auto()
    STIMULUS = auto()


class PanelGroup(Enum):
    """The submenus of the Panels menu, in the order of the tabs. The value is the title."""

    NETWORK = "Overview"
    PLANES = "Planes (feature maps)"
    STEPS = "Convolution, competition, pooling"
    ATTRIBUTION = "Peaks and trace back"
    EQUATIONS = "Equations"
    LEARNING = "Profiles (kernels)"
    FACTORIZATION = "Parts (V ≈ WH)"
    TRAINING = "Training"
    TUNING = "Tuning curves"
    RECONSTRUCTION = "Reconstruction"
    DECODING = "Decoding and ablation"
    MANIPULATIONS = "Manipulations and illusions"
    CNN = "Comparison with a CNN"
    DETECTION = "Detection"
    CONTEXT = "Context field"
    MATCHING = "Context matching"
    TOP_DOWN = "Top-down transformation"
    SWEEP = "Parameter sweep"
    COMPARE = "Comparison of A and B"
    ROBUSTNESS = "Robustness"
    RESULTS = "Experiment results"


class PanelText(NamedTuple):
    """The text around an image. An empty `title` or `footnote` defaults to the spec's."""

    title: str = ""
    note: str = ""
    """Displayed at the right of the title."""
    footnote: str = ""


class Signal(Protocol):
    """The part of a Qt signal that a click handler can use."""

    def emit(self, *arguments: Any) -> None:
        """Call the connected slots with `arguments`."""


class PanelController(Protocol):
    """The members of `WorkspaceController` that a click handler can use."""

    workspace: Workspace

    @property
    def mistake_requested(self) -> Signal:
        """Opens the image of an evaluation error."""

    @property
    def changed_image_requested(self) -> Signal:
        """Opens a test image in both A and B."""

    @property
    def chapter_requested(self) -> Signal:
        """Opens the built-in lesson with a given key."""

    def apply_edit(self, workspace: Workspace) -> None:
        """Make `workspace` current, as an undo step."""

    def update_view(self, **changes: Any) -> None:
        """Replace the given fields of the view state."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelSpec:
    """The definition of a panel. It is listed in `PANEL_SPECS` of its renderer's module."""

    id: str
    """Stored in files and typed after `render --panels`, so a change needs a migration."""
    title: str
    group: PanelGroup | None
    """None omits the panel from the Panels menu."""
    controls: tuple[str, ...]
    """The ids of the controls that affect the panel's content."""
    renderer: Renderer
    widget_type: WidgetType
    requires: Requirement = Requirement.WORKSPACE
    reads_activations: bool = True
    """False if the panel reads only `workspace` of the `NetworkOutput`.

    While no displayed panel reads more, a drag does not run the network on the input image.
    """
    analysis: Analysis | None = None
    """Runs in the background, for the renderer to read from `PipelineOutput.analyses`.

    The panel marks an outdated result, and shows an error instead of `placeholder`.
    """
    record_provenance: Callable[[Workspace, JobResults], Provenance] | None = None
    """For the caption of a live panel that shows other data than the workspace's input."""
    placeholder: str = ""
    """Displayed when the renderer has nothing to show."""
    on_click: Callable[[PanelController, Any], object] | None = None
    """Called on the GUI thread. `WidgetType` documents the second argument."""
    probed_stage: LayerStage | None = None
    """The stage whose cell at the probe is displayed, if any."""
    list_variants: Callable[[], Iterable[PanelSpec]] = tuple
    """Returns further specs, with ids `id:argument`, that can change at run time."""
    format_menu_title: Callable[[Workspace], str] | None = None
    """Returns the text in the Panels menu instead of `title`; "" omits the entry."""
    widget_options: Mapping[str, Any] = frozendict()
    """Keyword arguments for the constructor of a specialized widget."""
    hint: str = ""
    """How to use the panel, as an image's default footnote or a table's note. Exports omit it."""
    is_auxiliary: bool = False
    """Whether a figure of the whole page omits the panel, such as a table beside its charts."""

    # The remaining fields apply to panels that display an image.
    footnote: str = ""
    format_text: Callable[[PipelineOutput, RenderedImage], PanelText] | None = None
    """By default, the panel shows `title`, the image's note and `footnote`."""
    get_labels: Callable[[PipelineOutput, RenderedImage], Sequence[str]] | None = None
    """Returns a label for each group of tiles."""
    min_tile_width: int = 30
    """The tiles scroll instead of becoming narrower than this, in unscaled pixels."""
    zoom_field: Literal["zoom", "context_zoom", "probe_zoom"] | None = None
    """The `ViewState` field that holds the panel's zoom, which other panels can share."""
