"""Tables of the comparison of A and B on a test set: the metrics, and the changed images."""

import math
from collections import Counter
from functools import partial

from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.controls import NETWORK_COMPARISON_CONTROLS
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.experiments.metrics.specs import Unit, get_metric_spec
from hnet_viewer.experiments.paired_comparison import (
    MetricDifference,
    Outcome,
    PairedComparison,
    format_errors,
)

_ERROR_ABBREVIATIONS = frozendict({"false alarm": "FP", "miss": "FN"})
_OUTCOME_TITLES = frozendict(
    {
        Outcome.BETTER: "▲ better",
        Outcome.WORSE: "▼ worse",
        Outcome.DIFFERENT: "◆ different",
    }
)


def render_metric_differences(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render each metric of A and B, with the paired difference and its interval."""
    workspaces = filter(None, (output.workspace.baseline, output.workspace))
    has_ablation = any(workspace.ablated_planes for workspace in workspaces)
    return create_render_task(_build_metric_table, output.request.results.comparison, has_ablation)


def render_changed_images(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the images on which A and B differ. Exports replace file names with numbers."""
    results = output.request.results
    return create_render_task(_build_image_table, results.comparison, results.hides_file_names)


def _build_metric_table(comparison: PairedComparison | None, has_ablation: bool) -> TableContent:
    if not comparison:
        return TableContent("The metrics appear here once A and B are tested on the same images.")
    warnings = [*comparison.warnings, *["The test ignores ablated planes."] * has_ablation]
    return TableContent(
        " ".join(warnings),
        ("Metric", "B vs. A", "A", "B", "B − A", "95% interval"),
        [_format_metric_row(metric) for metric in comparison.metrics],
        note=f"paired bootstrap over {format_count(comparison.image_count, 'image')}",
    )


def _format_metric_row(metric: MetricDifference) -> tuple[str, ...]:
    title, unit = get_metric_spec(metric.key)
    a, b = (
        "undefined" if math.isnan(value) else format(value, _get_format_spec(unit))
        for value in (metric.a, metric.b)
    )
    verdict = _OUTCOME_TITLES[metric.outcome] if metric.outcome else metric.verdict
    if math.isnan(metric.difference.mean):
        return title, verdict, a, b, "", "no detections"
    mean, low, high = (
        _format_difference(value, unit, metric.difference.excludes_zero)
        for value in metric.difference
    )
    return title, verdict, a, b, mean, f"{low} to {high}"


def _get_format_spec(unit: Unit, decimal_count: int = 3) -> str:
    """Return the format for `unit`. A percentage has two decimals fewer than its fraction."""
    return f".{decimal_count - 2}%" if unit is Unit.FRACTION else f".{decimal_count}f"


def _format_difference(value: float, unit: Unit, is_significant: bool) -> str:
    """Format `value` with a sign. If `is_significant`, add decimals until it is nonzero."""
    decimal_count = 3
    if is_significant and abs(value) < 0.001:
        decimal_count = -math.floor(math.log10(abs(value)))
    return f"{value:+z{_get_format_spec(unit, decimal_count)}}".replace("-", "−")


def _build_image_table(comparison: PairedComparison | None, hides_file_names: bool) -> TableContent:
    if not comparison:
        return TableContent("The images on which A and B differ appear here after the test.")
    images = comparison.changed_images
    if not images:
        return TableContent("A and B make the same errors on every image.")
    counts = Counter(image.outcome for image in images)
    totals = ", ".join(
        f"{counts[outcome]} {outcome.value}" for outcome in Outcome if counts[outcome]
    )
    has_abbreviations = any(
        error.kind in _ERROR_ABBREVIATIONS
        for image in images
        for error in (*image.fixed_errors, *image.new_errors)
    )
    rows = [
        (
            f"no. {image.number}" if hides_file_names else image.sample.name,
            _OUTCOME_TITLES[image.outcome],
            format_errors(image.fixed_errors, _ERROR_ABBREVIATIONS),
            format_errors(image.new_errors, _ERROR_ABBREVIATIONS),
        )
        for image in images
    ]
    return TableContent(
        f"{totals}, {comparison.image_count - len(images)} unchanged."
        + " FP: false positive. FN: false negative." * has_abbreviations,
        ("Image", "B vs. A", "Fixed errors", "New errors"),
        rows,
        images,
        "" if hides_file_names else "click a row to open it in A and B",
    )


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.COMPARE,
    controls=tuple(control for control in NETWORK_COMPARISON_CONTROLS if control != "lam"),
    widget_type=WidgetType.TABLE,
    requires=Requirement.PAIRED_COMPARISON,
)

PANEL_SPECS = (
    _create_spec(
        id="test_metrics", title="A and B on the test set", renderer=render_metric_differences
    ),
    _create_spec(
        id="changed_images",
        title="Images whose result changed",
        renderer=render_changed_images,
        on_click=lambda controller, image: controller.changed_image_requested.emit(image),
    ),
)
