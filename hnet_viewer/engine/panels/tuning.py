"""The panels for recording from a cell: stimulus, response trace, tuning curve and summary."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.tuning_curve import TuningCurve
from hnet_viewer.arrays import Array
from hnet_viewer.data.stimuli import Stimulus, StimulusParameter
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import (
    CurveStyle,
    HoverPreview,
    PlotAxis,
    PlotContent,
    PlotGuide,
    PlotPoint,
    TableContent,
)
from hnet_viewer.engine.panels.spec import (
    PanelController,
    PanelGroup,
    PanelSpec,
    PanelText,
    Requirement,
    WidgetType,
)
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.tuning_measurement import (
    TuningMeasurement,
    get_trace_length,
    measure_curves,
    measure_trace,
)
from hnet_viewer.engine.tuning_setup import TuningSetup, get_tuning_setup
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.layers import OUTPUT_LAYER, LayerStage

STAGE_STYLES: frozendict[LayerStage, CurveStyle] = frozendict(
    {"simple": CurveStyle(0, width=3.5), "complex": CurveStyle(1), "response": CurveStyle(2)}
)
"""S is wider, so that it stays visible where C coincides with it."""
_OTHER_POOLING_STYLE, _DISTRACTOR_STYLE = CurveStyle(3, "dashed"), CurveStyle(5, "dotted")
_AXIS_STEP = 0.5
_LISTED_DISTRACTOR_COUNT = 3
_UNDEFINED = "undefined"
_POLARITY_NOTE = (
    "Unlike a real simple cell, S¹ ignores contrast polarity: "
    "a dark bar and a bright bar give the same response."
)
_CENTERED_BAR_NOTE = (
    "A centered bar gives S¹ no response: the kernel detects edges, and the bar's two edges "
    "cancel. S¹ responds to a bar on either side of its center."
)
_LOBE_NOTE = "A lobe is a separate range above half maximum."


def get_tuning_curve(output: PipelineOutput) -> TuningCurve:
    """Return the selected cell's current curve, with its preferred value, FWHM and selectivity."""
    workspace = output.workspace
    return measure_curves(workspace).curves[get_tuning_setup(workspace).address.stage]


def present_stimulus(controller: PanelController, stimulus: Stimulus) -> None:
    """Make `stimulus` the current one, which advances the trace."""
    settings = get_tuning_setup(controller.workspace).settings
    controller.update_view(tuning=settings.with_stimulus(stimulus))


def advance_stimulus(controller: PanelController, step_count: int) -> None:
    """Present the stimulus `step_count` values later on the tuning curve, wrapping at its ends."""
    setup = get_tuning_setup(controller.workspace)
    current_value = setup.settings.stimulus.get_value(setup.settings.parameter)
    _present_nearest_value(controller, current_value, step_count)


def render_stimulus(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the current stimulus. The image's `source` is the `TuningSetup`."""
    setup = get_tuning_setup(output.workspace)
    geometries = tuple(map(setup.compute_geometry, setup.stages))
    key = setup.settings.stimulus, setup.address, setup.view_size, geometries, setup.model.objects
    return RenderTask(key, partial(_draw_stimulus, setup, viewport))


def render_trace(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot the responses to the recent stimuli. New parameters apply when their drag pauses."""
    workspace = replace(output.workspace, model=output.inferred_workspace.model)
    setup = get_tuning_setup(workspace)
    return RenderTask(
        (setup, workspace.ablated_planes), lambda: _plot_trace(setup, measure_trace(workspace))
    )


def render_curves(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot the tuning curves."""
    return _create_task(_plot_curves, output)


def render_summary(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Tabulate the statistics of each tuning curve."""
    return _create_task(_tabulate_curves, output)


def _create_task(
    render: Callable[[TuningSetup, TuningMeasurement, bool], object], output: PipelineOutput
) -> RenderTask:
    # Measured outside the task, because the tasks of two panels would repeat that in parallel.
    measurement = measure_curves(output.workspace, output.inferred_workspace)
    setup = get_tuning_setup(output.workspace)
    is_ablated = (setup.address.layer, setup.address.plane) in output.workspace.ablated_planes
    return create_render_task(render, setup, measurement, is_ablated)


def _draw_stimulus(setup: TuningSetup, viewport: Viewport) -> RenderedImage:
    image = render_mosaic(setup.render_stimulus(setup.settings.stimulus), GRAY, viewport)
    return replace(image, legend=None, source=setup)


def _format_stimulus_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    stimulus: Stimulus = image.source.settings.stimulus
    parameter = stimulus.get_parameter(image.source.settings.parameter)
    is_upright = stimulus.kind == "object" and stimulus.orientation == 90
    angle = f"{stimulus.orientation:.0f}°" + " (upright)" * is_upright
    note = f"{angle}, x = {stimulus.x + 0:.1f}, y = {stimulus.y + 0:.1f} px"
    if parameter.name in ("orientation", "position"):
        return PanelText(f"{stimulus.title} on receptive field", note)
    value = parameter.format_value(stimulus.get_value(parameter.name))
    return PanelText(f"{stimulus.title}, {parameter.title.lower()} {value}", note)


def _plot_trace(setup: TuningSetup, responses: Array) -> PlotContent:
    steps = np.arange(1 - responses.shape[1], 1)
    curves = [
        Curve(setup.format_symbol(stage), steps, row)
        for stage, row in zip(setup.stages, responses, strict=True)
    ]
    limits = _compute_response_limits(setup, [responses])
    ticks = tuple((value, str(value)) for value in (0, int(limits[1])))  # The panel is short.
    first_step = 1 - get_trace_length(setup)
    prompt = _create_label((first_step / 2, limits[1] / 3), "Move the stimulus")
    return PlotContent(
        Chart("Response trace", "Stimulus changes (0 is now)", "", tuple(curves)),
        ", ".join(f"{curve.name} = {curve.y[-1]:.2f}" for curve in curves),
        PlotAxis((first_step, 0)),
        PlotAxis(limits, ticks),
        circles=[(0, curve.y[-1]) for curve in curves if len(steps) == 1],
        styles=[STAGE_STYLES[stage] for stage in setup.stages],
        guides=[prompt] * (len(steps) == 1),
    )


def _iter_series(
    setup: TuningSetup, measurement: TuningMeasurement
) -> Iterator[tuple[str, TuningCurve, CurveStyle]]:
    """Yield the name, data and style of each curve, in drawing order."""
    if previous := measurement.previous:
        stage = setup.address.stage
        name = f"{setup.format_symbol(stage)} before ({previous.description})"
        yield name, previous.curve, STAGE_STYLES[stage]._replace(line="dashed", is_faint=True)
    for stage in setup.stages:
        yield setup.format_symbol(stage), measurement.curves[stage], STAGE_STYLES[stage]
    if other := measurement.other_pooling:
        name = f"{setup.format_symbol('complex')} with {other.description}"
        yield name, other.curve, _OTHER_POOLING_STYLE


def _plot_curves(
    setup: TuningSetup, measurement: TuningMeasurement, is_ablated: bool
) -> PlotContent:
    selected = measurement.curves[setup.address.stage]
    parameter, stimulus = selected.parameter_spec, setup.settings.stimulus
    curves, styles = [], []
    for name, curve, style in _iter_series(setup, measurement):
        suffix = f", FWHM {curve.format_width()}" * style.is_faint
        # A circular curve is closed by repeating its first point after one period.
        x = np.append(curve.values, parameter.period or [])
        curves.append(Curve(name + suffix, x, np.resize(curve.responses, len(x))))
        styles.append(style)
    x_limits = setup.get_range(parameter)
    if (baseline := selected.baseline) is not None:
        name = f"best distractor, at {_format_distractor_pose(selected)}"
        curves.append(Curve(name, np.array(x_limits), np.full(2, baseline)))
        styles.append(_DISTRACTOR_STYLE)
    thresholds = [setup.model.parameters.theta3] * (setup.address.layer == OUTPUT_LAYER)
    y_limits = _compute_response_limits(setup, [np.array(thresholds), *(c.y for c in curves)])
    current_value = stimulus.get_value(parameter.name)
    if parameter.period:
        current_value %= parameter.period
    marker = PlotGuide((current_value, y_limits[0]), (current_value, y_limits[1]), is_faint=True)
    label_y = y_limits[0] + 0.08 * (y_limits[1] - y_limits[0])  # It must not cover a response of 0.
    guides = [marker, _create_label((current_value, label_y), "stimulus")]
    for threshold in thresholds:
        start, end = ((x, threshold) for x in x_limits)
        guides += [PlotGuide(start, end, is_faint=True), _create_label(end, f"θ₃ = {threshold:g}")]
    note = "preferred {}, FWHM {}".format(*_format_statistics(selected)[:2])
    if not selected.lobe_count:
        center = sum(x_limits) / 2, 0.7 * y_limits[1]
        guides.append(_create_label(center, _explain_silence(setup, is_ablated)))
        note = "no response"
    return PlotContent(
        Chart(
            f"{parameter.title} tuning of {setup.format_cell()}",
            parameter.axis_label,
            "Response",
            tuple(curves),
        ),
        note,
        PlotAxis.from_positions(parameter.ticks, x_limits),
        PlotAxis(y_limits),
        styles=styles,
        guides=[*guides, *_list_width_guides(selected)],
        previews=[
            HoverPreview(
                value,
                f"{parameter.format_value(value)}: {response:.2f}",
                partial(_render_varied_stimulus, setup, value),
            )
            for value, response in zip(selected.values, selected.responses, strict=True)
        ],
    )


def _create_label(point: PlotPoint, text: str) -> PlotGuide:
    return PlotGuide(point, point, text)


def _render_varied_stimulus(setup: TuningSetup, value: float) -> Array:
    settings = setup.settings
    return setup.render_stimulus(settings.stimulus.with_value(settings.parameter, value))


def _list_width_guides(curve: TuningCurve) -> list[PlotGuide]:
    """Return the line at half maximum, in two parts if it wraps around. The longer is labeled."""
    if not (interval := curve.half_maximum_interval):
        return []
    (left, right), parameter, y = interval, curve.parameter_spec, curve.peak_response / 2
    width, segments = right - left, [interval]
    if period := parameter.period:
        left, right = left % period, left % period + width
        segments = [(left, min(right, period)), *[(0, right - period)] * (right > period)]
    longest = max(segments, key=lambda ends: ends[1] - ends[0])
    label = f"FWHM {curve.format_width()}"
    return [PlotGuide((ends[0], y), (ends[1], y), label * (ends is longest)) for ends in segments]


def _compute_response_limits(setup: TuningSetup, arrays: Sequence[Array]) -> tuple[float, float]:
    """Return the stages' usual range, extended in coarse steps if `arrays` exceed it."""
    values = np.concatenate(arrays, axis=None)
    low, high = (-0.5, 1.5) if setup.address.layer == OUTPUT_LAYER else (0, 1)
    low = min(low, _AXIS_STEP * math.floor(values.min() / _AXIS_STEP))
    high = max(high, _AXIS_STEP * math.ceil(values.max() / _AXIS_STEP))
    margin = 0.02 * (high - low)
    return low - margin, high + margin


def _format_value(parameter: StimulusParameter, value: float | None) -> str:
    return _UNDEFINED if value is None else parameter.format_value(value)


def _format_statistics(curve: TuningCurve) -> tuple[str, str, str]:
    """Return the preferred value, the FWHM and the selectivity index as text."""
    parameter, index = curve.parameter_spec, curve.selectivity_index
    return (
        _format_value(parameter, curve.preferred_value),
        curve.format_width(),
        _UNDEFINED if index is None else f"{index:.2f}",
    )


def _tabulate_curves(
    setup: TuningSetup, measurement: TuningMeasurement, is_ablated: bool
) -> TableContent:
    rows = [
        (name, *_format_statistics(curve), f"{curve.peak_response:.2f}")
        for name, curve, _ in sorted(
            _iter_series(setup, measurement), key=lambda series: series[2].is_faint
        )
    ]
    selected = measurement.curves[setup.address.stage]
    ranking = sorted(selected.distractors.items(), key=lambda entry: -entry[1])
    if any(selected.distractors.values()):
        rows += [
            (f"Distractor: {label}", "", "", "", f"{response:z.2f}")
            for label, response in ranking[:_LISTED_DISTRACTOR_COUNT]
        ]
    return TableContent(
        _explain_curves(setup, measurement, is_ablated),
        ("Curve", "Preferred", "Width (FWHM)", "Selectivity index", "Peak response"),
        rows,
        note="FWHM: full width at half maximum. Selectivity: 0 if flat, 1 if one stimulus only",
    )


def _explain_curves(setup: TuningSetup, measurement: TuningMeasurement, is_ablated: bool) -> str:
    """Return the sentence that the curves most need, or an empty string."""
    selected = measurement.curves[setup.address.stage]
    is_first_layer = setup.address.layer == 0
    if _presents_bar_to_odd_kernel(setup) and not is_ablated:
        return _CENTERED_BAR_NOTE
    if not selected.lobe_count:
        return _explain_silence(setup, is_ablated)
    if selected.distractors:
        return (
            f"Distractors: {len(selected.distractors)} other objects, each shown once, at "
            f"{_format_distractor_pose(selected)}. θ₃ is the threshold for a detection."
        )
    if any(curve.lobe_count > 1 for curve in measurement.curves.values()):
        return f"{_LOBE_NOTE} {_POLARITY_NOTE * is_first_layer}".strip()
    return _POLARITY_NOTE * is_first_layer


def _explain_silence(setup: TuningSetup, is_ablated: bool) -> str:
    """Return why the selected cell responds to no stimulus of its curve, and the remedy."""
    if is_ablated:
        return "No response: this plane is ablated. Restore it."
    stimulus, default = setup.settings.stimulus, setup.get_default_stimulus()
    varied = setup.settings.parameter
    if stimulus.with_value(varied, default.get_value(varied)) != default:
        return "No response: the stimulus differs from the cell's preferred one. Reset it."
    if _presents_bar_to_odd_kernel(setup) and setup.address.stage != "complex":
        return "No response: the two edges of a centered bar cancel. Move it sideways."
    return "No response: these stimuli stay below threshold. Choose another type, or lower θ or γ."


def _presents_bar_to_odd_kernel(setup: TuningSetup) -> bool:
    has_odd_kernels = setup.model.has_gabor_kernels and setup.model.parameters.phase == 90
    return has_odd_kernels and setup.address.layer == 0 and setup.settings.stimulus.kind == "bar"


def _format_distractor_pose(curve: TuningCurve) -> str:
    """Return the value of the varied parameter at which the distractors are shown."""
    parameter = curve.parameter_spec
    value = parameter.format_value(curve.stimulus.get_value(curve.parameter))
    return f"{parameter.title.lower()} {value}"


def _present_nearest_value(controller: PanelController, target: float, offset: int = 0) -> None:
    """Present the curve's value that is `offset` indices after the one nearest to `target`."""
    setup = get_tuning_setup(controller.workspace)
    index = int(np.abs(np.subtract(setup.values, target)).argmin())
    value = setup.values[(index + offset) % len(setup.values)]
    present_stimulus(
        controller, setup.settings.stimulus.with_value(setup.settings.parameter, value)
    )


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.TUNING,
    controls=("model", "tuning", "tuning_playback", "stimulus"),
    requires=Requirement.STIMULUS,
    reads_activations=False,
)
PANEL_SPECS = (
    _create_spec(
        id="tuning_stimulus",
        title="Stimulus",
        renderer=render_stimulus,
        widget_type=WidgetType.STIMULUS,
        format_text=_format_stimulus_text,
        hint="Drag to move. Rotate with the handle, the wheel, or Q and E.",
    ),
    _create_spec(
        id="tuning_trace",
        title="Response trace",
        renderer=render_trace,
        widget_type=WidgetType.PLOT,
    ),
    _create_spec(
        id="tuning_curve",
        title="Tuning curve",
        renderer=render_curves,
        widget_type=WidgetType.PLOT,
        on_click=lambda controller, point: _present_nearest_value(controller, point[0]),
    ),
    _create_spec(
        id="tuning_summary",
        title="Tuning summary",
        renderer=render_summary,
        widget_type=WidgetType.TABLE,
    ),
)
