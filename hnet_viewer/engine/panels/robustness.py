"""The charts of the robustness experiment, and the description of its page."""

from functools import partial

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.experiment_runner import get_robustness_report
from hnet_viewer.engine.panels.content import PERCENT_AXIS, PlotAxis, PlotContent
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS, exclude_input
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.report import Report
from hnet_viewer.experiments.robustness import AXES, FALSE_POSITIVE_METRIC

ROBUSTNESS_PANEL_IDS = tuple(f"robustness:{axis.field}" for axis in AXES)
_X_MARGIN = 0.04  # Relative to the range of an axis.


def render_robustness_chart(
    output: PipelineOutput, viewport: Viewport, index: int
) -> RenderTask | None:
    """Plot the detection rate against the perturbation `AXES[index]`."""
    report = get_robustness_report(output.workspace.view_state)
    if not (report and index < len(report.charts)):
        return None
    return create_render_task(_build_chart_content, report, index)


def describe_robustness(workspace: Workspace) -> str:
    """Return what the displayed curves were measured on, and their false positive rates."""
    report = get_robustness_report(workspace.view_state)
    if not (report and report.provenance):
        return "Press Run."
    rates = [value for key, value in report.metrics.items() if key.endswith(FALSE_POSITIVE_METRIC)]
    return (
        f"{report.provenance.dataset}. "
        f"{'Not refitted. ' if report.provenance.settings.get('refit') else ''}"
        f"False positives per scene: {', '.join(f'{rate:.2f}' for rate in rates)}."
    )


def _build_chart_content(report: Report, index: int) -> PlotContent:
    """Return the chart with fixed axes, which hold still while points are added."""
    first, *_, last = AXES[index].values
    margin = _X_MARGIN * (last - first)
    x_axis = PlotAxis((first - margin, last + margin))
    return PlotContent(report.charts[index], "bars: 95% interval", x_axis, PERCENT_AXIS)


PANEL_SPECS = tuple(
    PanelSpec(
        id=panel_id,
        title=f"Robustness: {axis.title.lower()}",
        group=PanelGroup.ROBUSTNESS,
        controls=("robustness", *exclude_input(NETWORK_CONTROLS)),
        renderer=partial(render_robustness_chart, index=index),
        widget_type=WidgetType.PLOT,
        requires=Requirement.ROBUSTNESS,
        reads_activations=False,
    )
    for index, (panel_id, axis) in enumerate(zip(ROBUSTNESS_PANEL_IDS, AXES, strict=True))
)
