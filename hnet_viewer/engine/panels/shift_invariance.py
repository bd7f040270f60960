"""The stored invariance experiment's translation chart, reduced to what pooling changes."""

from dataclasses import replace
from typing import cast

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.panels.content import CurveStyle, PlotAxis, PlotContent
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.panels.tuning import STAGE_STYLES
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.experiments.provenance import Provenance
from hnet_viewer.experiments.report import Curve, Report

_STYLES = CurveStyle(5, "dashed"), STAGE_STYLES["simple"], STAGE_STYLES["complex"], CurveStyle(3)
"""Of the pixels, S¹, C¹ and C². The omitted curves are C³ and the context field's."""
_MAX_SHIFT = 4
"""In pixels: the default width of a pooling window of layer 1."""


def render_shift_invariance(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot each feature stage's relative similarity against the shift."""
    return create_render_task(_build_plot)


def _load_report() -> Report:
    return cast(Report, load_builtin_report("invariance"))


def _build_plot() -> PlotContent:
    chart = _load_report().charts[0]
    curves = tuple(
        Curve(curve.name, curve.x[curve.x <= _MAX_SHIFT], curve.y[curve.x <= _MAX_SHIFT])
        for curve in chart.curves[: len(_STYLES)]
    )
    return PlotContent(
        replace(chart, title="Shift invariance", x_label="Shift (px)", curves=curves),
        "Stored result: default model, corner",
        PlotAxis.from_positions(range(_MAX_SHIFT + 1)),
        PlotAxis((0, 1.03)),
        styles=_STYLES,
    )


PANEL_SPECS = (
    PanelSpec(
        id="shift_invariance",
        title="Shift invariance (stored result)",
        group=PanelGroup.TUNING,
        controls=(),
        renderer=render_shift_invariance,
        widget_type=WidgetType.PLOT,
        requires=Requirement.NONE,
        record_provenance=lambda workspace, results: cast(Provenance, _load_report().provenance),
    ),
)
