"""Panels of the report of an experiment or evaluation."""

from functools import partial

import numpy as np

from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.experiment_runner import (
    EXPERIMENTS,
    get_displayed_report,
    get_evaluation,
    update_report,
)
from hnet_viewer.engine.panels.content import PlotAxis, PlotContent, PlotPoint, TableContent
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.metrics.curves import THRESHOLDS
from hnet_viewer.experiments.report import Chart, ConfusionMatrix, Report

_MAX_CHARTS = 8


def get_report(output: PipelineOutput) -> Report | None:
    """Return the report that the panels show, with an evaluation at the current θ₃."""
    return get_displayed_report(update_report(output.workspace, output.request.results).view_state)


def get_confusion_matrix(output: PipelineOutput) -> ConfusionMatrix | None:
    """Return the confusion matrix of the displayed report, or None."""
    report = get_displayed_report(output.workspace.view_state)
    return report.confusion if report else None


def render_confusion_matrix(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the confusion matrix as a heatmap."""
    if not (matrix := get_confusion_matrix(output)):
        return None
    return create_render_task(
        render_mosaic,
        matrix.counts,
        Colormap("viridis", 0, max(int(matrix.counts.max()), 1)),
        viewport,
    )


def render_confusion_examples(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the example images of the selected cell of the confusion matrix."""
    matrix, cell = get_confusion_matrix(output), output.workspace.view_state.confusion_cell
    if not matrix or cell is None or cell not in matrix.examples:
        return None
    return create_render_task(
        render_mosaic, matrix.examples[cell], Colormap("gray", 0, 255), viewport
    )


def render_metric_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table of the displayed report's metrics."""
    report, hides_file_names = get_report(output), output.request.results.hides_file_names
    evaluation = get_evaluation(output.workspace, output.request.results)

    def build_table() -> TableContent:
        if report is None:
            return TableContent(
                "Below, choose a folder or zip file of labeled images: one folder per class, or "
                "annotations in COCO, LabelMe, Pascal VOC, CVAT, YOLO or CSV format."
            )
        if report.name in EXPERIMENTS:
            summary = EXPERIMENTS[report.name].description
        else:
            summary = evaluation.format_summary(not hides_file_names) if evaluation else ""
        rows = [(row.value_text, row.title, row.condition) for row in report.list_metric_rows()]
        last_column = "Class" if report.is_evaluation else "Condition"
        return TableContent(summary, ("Value", "Metric", last_column), rows)

    return RenderTask((report, evaluation, hides_file_names), build_table)


def render_mistake_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table of evaluation errors. Exports replace file names with numbers."""
    evaluation = get_evaluation(output.workspace, output.request.results)
    hides_file_names = output.request.results.hides_file_names

    def build_table() -> TableContent:
        if not evaluation:
            return TableContent("Evaluate the model to list its errors. This list is not saved.")
        names = {
            sample: f"no. {number}" if hides_file_names else sample.name
            for number, sample in enumerate(evaluation.dataset.splits[evaluation.split], 1)
        }
        rows = [
            (
                mistake.title,
                mistake.label,
                "" if mistake.score is None else f"{mistake.score:.2f}",
                names[mistake.sample],
            )
            for mistake in evaluation.mistakes
        ]
        return TableContent("", ("Error", "Class", "Score", "Image"), rows, evaluation.mistakes)

    return RenderTask((evaluation, hides_file_names), build_table)


def render_report_chart(
    output: PipelineOutput, viewport: Viewport, index: int
) -> RenderTask | None:
    """Plot the chart at `index` of the displayed report.

    A circle marks each curve at its own model's θ₃. An experiment uses other models than the
    workspace, so a diamond marks the θ₃ slider's value if that differs from its trained value.
    """
    workspace, report = output.workspace, get_report(output)
    if not (report and index < len(report.charts)):
        return None
    slider = workspace.get_value("theta3")
    marks_slider = report.theta3 is None and slider != workspace.get_trained_value("theta3")
    return create_render_task(build_chart_content, report, index, slider if marks_slider else None)


def build_chart_content(report: Report, index: int, slider_theta3: float | None) -> PlotContent:
    """Return the chart at `index` of `report`, with markers at its θ₃ and at `slider_theta3`."""
    chart, evaluated_theta3 = report.charts[index], report.theta3
    circles = _locate_operating_points(chart, evaluated_theta3)
    diamonds = [] if slider_theta3 is None else _locate_operating_points(chart, slider_theta3)
    notes = []
    if circles:
        notes.append("○ trained θ₃" if evaluated_theta3 is None else f"○ θ₃ = {evaluated_theta3:g}")
    if diamonds:
        notes.append(f"◇ {slider_theta3:g}")
    x_axis = PlotAxis.from_positions(chart.x_ticks)
    content = PlotContent(chart, " · ".join(notes), x_axis, circles=circles, diamonds=diamonds)
    return content.with_shared_axes(report.charts)


def _locate_operating_points(chart: Chart, theta3: float | None) -> list[PlotPoint]:
    """Return the point at `theta3` of each curve that is parameterized by θ₃.

    If `theta3` is None, use each curve's own θ₃. A curve has no point where it is undefined.
    """
    points = []
    for curve in chart.curves:
        value = curve.theta3 if theta3 is None else theta3
        if value is None or curve.thresholds is None or not len(curve.x):
            continue
        is_on_grid = np.array_equal(curve.thresholds, THRESHOLDS[: len(curve.x)])
        if not (is_on_grid and value > curve.thresholds[-1]):  # Precision ends at the top score.
            x, y = (float(np.interp(value, curve.thresholds, axis)) for axis in (curve.x, curve.y))
            points.append((x, y))
    return points


def _format_confusion_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    matrix = get_confusion_matrix(output)
    return PanelText(note=matrix.title if matrix else "")


def _get_chart_title(workspace: Workspace, index: int) -> str:
    """Return the title of the displayed report's chart at `index`, or "" if there is none."""
    report = get_displayed_report(workspace.view_state)
    return report.charts[index].title if report and index < len(report.charts) else ""


_create_spec = partial(
    PanelSpec, group=PanelGroup.RESULTS, controls=("experiment",), requires=Requirement.REPORT
)

PANEL_SPECS = (
    *(
        _create_spec(
            id=f"chart:{index}",
            title=f"Chart {index + 1}",
            format_menu_title=partial(_get_chart_title, index=index),
            renderer=partial(render_report_chart, index=index),
            widget_type=WidgetType.PLOT,
            placeholder="This experiment has no such chart.",
        )
        for index in range(_MAX_CHARTS)
    ),
    _create_spec(
        id="metrics",
        title="Metrics",
        renderer=render_metric_table,
        widget_type=WidgetType.TABLE,
        is_auxiliary=True,
    ),
    _create_spec(
        id="confusion",
        title="Confusion matrix",
        renderer=render_confusion_matrix,
        widget_type=WidgetType.CONFUSION,
        footnote="Rows: true class. Columns: predicted.",
        format_text=_format_confusion_text,
    ),
    _create_spec(
        id="examples",
        title="Examples",
        renderer=render_confusion_examples,
        widget_type=WidgetType.GALLERY,
        placeholder="Click a cell of the confusion matrix that has examples.",
        is_auxiliary=True,
    ),
    _create_spec(
        id="mistakes",
        title="Errors",
        controls=("experiment", "model", "theta3"),
        renderer=render_mistake_table,
        widget_type=WidgetType.TABLE,
        requires=Requirement.EVALUATION,
        is_auxiliary=True,
        hint="click a row to open it",
        on_click=lambda controller, mistake: controller.mistake_requested.emit(mistake),
    ),
)
