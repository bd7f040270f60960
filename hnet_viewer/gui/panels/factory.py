"""Creation of a panel's widget from its spec."""

from collections.abc import Callable

from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.spec import WidgetType
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.architecture import ArchitecturePanel
from hnet_viewer.gui.panels.confusion import ConfusionPanel
from hnet_viewer.gui.panels.effect_map import EffectMapPanel
from hnet_viewer.gui.panels.explanation_panel import ExplanationPanel
from hnet_viewer.gui.panels.field import FieldPanel
from hnet_viewer.gui.panels.inspector import InspectorPanel
from hnet_viewer.gui.panels.interactive_panel import InteractivePanel
from hnet_viewer.gui.panels.matching import MatchPanel, PatternPalettePanel
from hnet_viewer.gui.panels.neighbors import NeighborsPanel, ProbeFieldPanel
from hnet_viewer.gui.panels.objects import ObjectPalettePanel
from hnet_viewer.gui.panels.overview import NetworkOverview
from hnet_viewer.gui.panels.planes import ComparedPlanesPanel, LayerPanel, PlanesPanel
from hnet_viewer.gui.panels.plot_panel import PlotPanel
from hnet_viewer.gui.panels.probe import PatchPanel, PeaksPanel, ProbePanel, TracePanel
from hnet_viewer.gui.panels.region import RegionPanel
from hnet_viewer.gui.panels.scene import ScenePanel
from hnet_viewer.gui.panels.stimulus import StimulusPanel
from hnet_viewer.gui.panels.table_panel import TablePanel

WIDGET_CLASSES: frozendict[WidgetType, Callable[..., QWidget]] = frozendict(
    {
        WidgetType.GALLERY: InteractivePanel,
        WidgetType.TABLE: TablePanel,
        WidgetType.PLOT: PlotPanel,
        WidgetType.CALCULATION: ExplanationPanel,
        WidgetType.OVERVIEW: NetworkOverview,
        WidgetType.ARCHITECTURE: ArchitecturePanel,
        WidgetType.INSPECTOR: InspectorPanel,
        WidgetType.SCENE: ScenePanel,
        WidgetType.OBJECT_PALETTE: ObjectPalettePanel,
        WidgetType.PLANES: PlanesPanel,
        WidgetType.COMPARED_PLANES: ComparedPlanesPanel,
        WidgetType.EFFECT_MAP: EffectMapPanel,
        WidgetType.LAYER: LayerPanel,
        WidgetType.PROBE: ProbePanel,
        WidgetType.PATCH: PatchPanel,
        WidgetType.REGION: RegionPanel,
        WidgetType.PEAKS: PeaksPanel,
        WidgetType.TRACE: TracePanel,
        WidgetType.FIELD: FieldPanel,
        WidgetType.PROBE_FIELD: ProbeFieldPanel,
        WidgetType.NEIGHBORS: NeighborsPanel,
        WidgetType.MATCH: MatchPanel,
        WidgetType.PATTERN_PALETTE: PatternPalettePanel,
        WidgetType.CONFUSION: ConfusionPanel,
        WidgetType.STIMULUS: StimulusPanel,
    }
)


def create_panel(controller: WorkspaceController, panel_id: str) -> QWidget:
    """Create the widget for `panel_id`, which becomes its object name."""
    spec = get_panel_spec(panel_id)
    panel = WIDGET_CLASSES[spec.widget_type](controller, spec, **spec.widget_options)
    panel.setObjectName(panel_id)
    return panel
