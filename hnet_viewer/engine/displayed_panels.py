"""What the panels that a workspace displays need: pipeline outputs, controls and the inspector."""

from hnet_viewer.engine.experiment_runner import get_displayed_report
from hnet_viewer.engine.panels.controls import get_stage_controls
from hnet_viewer.engine.panels.inspector import INSPECTOR_SPEC
from hnet_viewer.engine.panels.layouts import (
    PanelLayout,
    get_layout,
    hsplit,
    iter_panel_ids,
    vsplit,
)
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.spec import PanelSpec, Requirement
from hnet_viewer.engine.pipeline.analysis_runner import Analysis
from hnet_viewer.engine.state.selection import FieldCell, PlaneRef
from hnet_viewer.engine.tuning_setup import get_tuning_setup
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.layers import LayerStage

_EFFECT_STRIP = hsplit("effect_map", "effect_function", ("effect_numbers", 1.05))


def can_show_effect_strip(workspace: Workspace) -> bool:
    """Return whether `workspace` displays the Overview, below which the effect strip opens."""
    return get_layout(workspace) == "overview"


def shows_effect_strip(workspace: Workspace) -> bool:
    """Return whether the effect strip is displayed."""
    return workspace.view_state.is_effect_open and can_show_effect_strip(workspace)


def add_effect_strip(layout: PanelLayout) -> PanelLayout:
    """Return `layout` with the effect strip below it.

    The strip is not part of `get_layout`, so that it cannot change the controls under the pointer.
    """
    return vsplit(layout, _EFFECT_STRIP)


def list_displayed_specs(workspace: Workspace) -> list[PanelSpec]:
    """Return the spec of each panel in the layout of `workspace`."""
    return [get_panel_spec(panel_id) for panel_id in iter_panel_ids(get_layout(workspace))]


def get_requirements(workspace: Workspace) -> Requirement:
    """Return the union of the displayed panels' requirements."""
    requirements = Requirement.EFFECT if shows_effect_strip(workspace) else Requirement.NONE
    for spec in list_displayed_specs(workspace):
        requirements |= spec.requires
    return requirements


def shows_activations(workspace: Workspace) -> bool:
    """Return whether a panel, the inspector or the context field reads the network's planes."""
    return (
        any(spec.reads_activations for spec in list_displayed_specs(workspace))
        or not isinstance(workspace.view_state.selection, FieldCell | None)
        or isinstance(workspace.context.source, PlaneRef)
    )


def list_analyses(workspace: Workspace) -> list[Analysis]:
    """Return the background analyses of the displayed panels."""
    specs = list_displayed_specs(workspace) + [INSPECTOR_SPEC] * needs_inspector(workspace)
    return [spec.analysis for spec in specs if spec.analysis]


def plays_object_field(workspace: Workspace) -> bool:
    """Return whether the only displayed context field is that of the focused object."""
    specs = list_displayed_specs(workspace)
    shows_canvas_field = any("context" in spec.controls for spec in specs)
    return not shows_canvas_field and any(Requirement.FOCUS in spec.requires for spec in specs)


def list_probed_stages(workspace: Workspace) -> list[LayerStage]:
    """Return the stages whose cell at the probe is displayed, in layout order."""
    return [spec.probed_stage for spec in list_displayed_specs(workspace) if spec.probed_stage]


def needs_inspector(workspace: Workspace) -> bool:
    """Return whether there is a selection that no displayed panel explains."""
    has_selection = workspace.view_state.selection is not None
    return has_selection and Requirement.EXPLANATION not in get_requirements(workspace)


def depends_on_input(workspace: Workspace) -> bool:
    """Return whether the network's input image affects a displayed panel."""
    return "input" in get_relevant_controls(workspace)


def get_relevant_controls(workspace: Workspace) -> frozenset[str]:
    """Return the ids of the controls that affect the displayed panels."""
    control_ids = {control for spec in list_displayed_specs(workspace) for control in spec.controls}
    probed_layer = min(workspace.view_state.probe.layer, len(workspace.model.layers) - 1)
    for stage in list_probed_stages(workspace):
        control_ids.update(get_stage_controls(probed_layer, stage))
    if Requirement.STIMULUS in get_requirements(workspace):
        setup = get_tuning_setup(workspace)
        stage_controls = get_stage_controls(setup.address.layer, setup.stages[-1])
        control_ids.update(set(stage_controls) - {"input", "theta3"})
    if "experiment" in control_ids and (report := get_displayed_report(workspace.view_state)):
        curves = (curve for chart in report.charts for curve in chart.curves)
        if any(curve.thresholds is not None for curve in curves):
            control_ids.add("theta3")
    if "context" in control_ids:
        source = workspace.context.source
        if isinstance(source, PlaneRef):
            control_ids.update(get_stage_controls(source.layer, source.stage))
        elif source != "drawing":
            control_ids.add("input")
    return frozenset(control_ids)
