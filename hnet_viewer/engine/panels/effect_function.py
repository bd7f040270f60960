"""The plot of a parameter's effect: the function that it shapes, before and after."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.context.grids import Lattice
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import PlotAxis, PlotContent
from hnet_viewer.engine.panels.effects import create_effect_spec, get_parameter_kind
from hnet_viewer.engine.panels.spec import WidgetType
from hnet_viewer.engine.pipeline.effect_runner import EffectOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.equations import MIN_RESPONSE
from hnet_viewer.parameters import PARAMETER_SPECS

_BIN_COUNT = 40
_MAX_SAMPLED_CELLS = 500_000
_LINE_POINT_COUNT = 65
"""Enough for a smooth curve, and for a straight line to be drawn without point symbols."""
_MIN_PEAK_COUNT = 12
_MAX_REACH_PIXELS = 40
_UNIT_AXIS = PlotAxis((0, 1))


def render_effect_function(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot the cutoff, window, kernel or reach for the earlier and the current value."""
    if not (effect := output.effect_output):
        return None
    plot = _PLOT_FUNCTIONS.get(get_parameter_kind(effect.parameter), _plot_gabor_kernel)
    state, network_output = output.field_output.state, output.network_output
    inputs = (
        (state.lattice, HashableRef(output.field_output.image))
        if effect.parameter.layer is None
        else (network_output.result, network_output.level)
    )
    key = effect.parameter, effect.before, effect.after, inputs
    return RenderTask(key, partial(plot, output, effect))


def compute_critical_values(response: Array, kind: str, other_value: float) -> Array:
    """Return the γ or θ above which each cell of `response` (planes, h, w) stops firing (Eq. 2).

    `kind` is "gamma" or "theta", and `other_value` is the value of the other one. Cells that
    never fire are omitted, and for γ so are the winners, which fire at every γ.
    """
    maximum = np.broadcast_to(response.max(0), response.shape)
    if kind == "gamma":
        mask = (response > other_value) & (response < maximum) & (maximum >= MIN_RESPONSE)
        return np.asarray((response[mask] - other_value) / (maximum[mask] - other_value))
    mask = (response >= other_value * maximum) & (maximum >= MIN_RESPONSE)
    return np.asarray((response[mask] - other_value * maximum[mask]) / (1 - other_value))


def compute_decay_length(lattice: Lattice, lam: float) -> float:
    """Return the distance L in pixels over which the converged g falls by the factor e.

    Beside a straight edge, g = exp(−x / L) solves Eq. 3 if Σ_a σ_a (cosh(e_a,x / L) − 1) = λ Σ_b 1.
    """
    neighbors = lattice.neighbors[0]
    sigma, offset = np.transpose([(a.sigma, a.e[0]) for a in neighbors])
    rates = np.geomspace(1e-3, 8, 400)
    local_weight = lam * lattice.lam_scale * sum(a.order == 1 for a in neighbors)
    return 1 / float(np.interp(local_weight, (np.cosh(np.outer(rates, offset)) - 1) @ sigma, rates))


def _create_curves(
    effect: EffectOutput, get_points: Callable[[float], tuple[Array, Array]]
) -> tuple[Curve, Curve]:
    """Return the curves for the earlier and the current value, from `get_points(value)`."""
    return Curve("before", *get_points(effect.before)), Curve("after", *get_points(effect.after))


def _create_steps(edges: Array, heights: Array) -> tuple[Array, Array]:
    """Return the outline of bars with `heights` between consecutive `edges`."""
    return np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)


def _create_histogram(name: str, values: Array, total_count: int, limit: float) -> Curve:
    counts, edges = np.histogram(values, _BIN_COUNT, (0, limit))
    return Curve(name, *_create_steps(edges, 100 * counts / total_count))


def _plot_cutoff(effect: EffectOutput, histogram: Curve, title: str, x_label: str) -> PlotContent:
    """Plot both values as vertical lines on `histogram`."""
    # The many responses near 0, from flat regions, would flatten the rest of the histogram.
    heights = sorted(filter(None, histogram.y.tolist())) or [1.0]
    top = 1.1 * min(heights[-1], 3 * heights[int(0.85 * len(heights))])
    y = np.linspace(0, top, _LINE_POINT_COUNT)
    lines = _create_curves(effect, lambda value: (np.full(len(y), value), y))
    return PlotContent(
        Chart(title, x_label, "% of cells", (*lines, histogram)),
        "cells left of “after” become 0",
        PlotAxis((0, float(histogram.x[-1]))),
        PlotAxis((0, top)),
    )


@transient_cache(maxsize=1)
def _compute_response_histogram(
    response: HashableRef[Array], kind: str, other_value: float, limit: float
) -> Curve:
    step = math.ceil(math.sqrt(response.value.size / _MAX_SAMPLED_CELLS))
    sample = response.value[:, ::step, ::step]
    name = "weaker cells" if kind == "gamma" else "remaining cells"
    values = compute_critical_values(sample, kind, other_value)
    return _create_histogram(name, values, sample.size, limit)


def _plot_competition(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    activations = output.network_output.level.layers[effect.parameter.layer or 0]
    kind, config = get_parameter_kind(effect.parameter), activations.config
    if kind == "gamma":
        other_value, limit = config.theta, 1.0
        title, x_label = "Competition cutoff (Eq. 2)", "Response relative to the strongest plane"
    else:
        other_value, limit = config.gamma, effect.parameter.maximum
        title, x_label = "Response threshold (Eq. 2)", "Response after competition"
    response = HashableRef(activations.response)
    histogram = _compute_response_histogram(response, kind, other_value, limit)
    return _plot_cutoff(effect, histogram, title, x_label)


@transient_cache(maxsize=1)
def _compute_difference_histogram(image: HashableRef[Array]) -> Curve:
    differences = np.abs(np.concatenate([np.diff(image.value, axis=n).ravel() for n in (0, 1)]))
    limit = max(PARAMETER_SPECS["contrast"].maximum, float(differences.max(initial=0)))
    return _create_histogram("edges", differences[differences > 0], differences.size or 1, limit)


def _plot_gradient_threshold(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    histogram = _compute_difference_histogram(HashableRef(output.field_output.image))
    return _plot_cutoff(
        effect, histogram, "Edge threshold (Eq. 1)", "Difference between adjacent pixels"
    )


def _plot_peak_scores(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    classification = output.network_output.classification
    scores = (
        -np.sort(-classification.scores)
        if classification
        else output.network_output.result.peaks.scores
    )
    # The count depends only on the earlier value, so that the axis is constant during a drag.
    count = max(_MIN_PEAK_COUNT, 2 * int(np.count_nonzero(scores > effect.before)))
    scores, x = scores[:count], np.linspace(0.5, count + 0.5, _LINE_POINT_COUNT)
    lines = _create_curves(effect, lambda value: (x, np.full(len(x), value)))
    name = "classes" if classification else "peaks"
    ranking = Curve(name, np.arange(1.0, len(scores) + 1), scores)
    return PlotContent(
        Chart("Detection threshold (Eq. 5)", "Rank", "Score", (*lines, ranking)),
        f"{name} below “after” are rejected",
        PlotAxis((0.5, count + 0.5)),
        PlotAxis((0, 1.05 * float(scores.max(initial=effect.parameter.maximum)))),
    )


def _plot_pooling_window(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    config = output.network_output.level.network[effect.parameter.layer or 0]
    layer, parameter = config.layer, effect.parameter

    def compute_window(sigma: float) -> tuple[Array, Array]:
        weights = config.pooling_method.compute_weights(sigma, layer.stride, layer.graded)
        padded = np.pad(weights, round(parameter.maximum))
        return _create_steps(np.arange(len(padded) + 1) - len(padded) / 2, padded)

    curves, radius = _create_curves(effect, compute_window), parameter.maximum / 2 + 1
    top = max(float(c.max()) for c in (compute_window(parameter.minimum)[1], curves[1].y))
    return PlotContent(
        Chart("Pooling window (Eq. 3)", "Offset (cells)", "Weight per axis", curves),
        "",
        PlotAxis((-radius, radius)),
        PlotAxis((0, 1.05 * top)),
    )


def _plot_normalization_window(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    radius = 2.5 * effect.parameter.maximum
    x = np.linspace(-radius, radius, 4 * _LINE_POINT_COUNT + 1)
    curves = _create_curves(
        effect, lambda value: (x, np.exp(-0.5 * (x / value) ** 2) if value else 0 * x)
    )
    return PlotContent(
        Chart("Normalization window", "Offset (pixels)", "Relative weight", curves),
        "" if effect.after else "0 disables it",
        PlotAxis((-radius, radius)),
        _UNIT_AXIS,
    )


def _plot_gabor_kernel(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    """Plot a section through the first kernel's largest weight: along the edge for elongation."""
    is_along, curves = effect.parameter.name == "elongation", []
    for name, source in (("before", effect.network_output), ("after", output.network_output)):
        kernel = source.workspace.model.layers[0].profiles[0, 0]
        row, column = np.unravel_index(kernel.argmax(), kernel.shape)
        weights = kernel[row] if is_along else kernel[:, column]
        curves.append(Curve(name, np.arange(len(weights)) - (len(weights) - 1) / 2, weights))
    x_label = f"Offset {'along' if is_along else 'across'} the edge (pixels)"
    radius = PARAMETER_SPECS["gabor_size"].maximum / 2
    chart = Chart("Kernel section", x_label, "Weight", tuple(curves))
    return PlotContent(chart, "", PlotAxis((-radius, radius)))


def _plot_context_reach(output: PipelineOutput, effect: EffectOutput) -> PlotContent:
    lattice = output.field_output.state.lattice
    x = np.linspace(0, _MAX_REACH_PIXELS, 2 * _LINE_POINT_COUNT)
    curves = _create_curves(
        effect, lambda lam: (x, np.exp(-x / compute_decay_length(lattice, lam)))
    )
    return PlotContent(
        Chart(
            "Reach of context", "Distance from an edge (pixels)", "Relative gradient |g|", curves
        ),
        "when converged",
        PlotAxis((0, _MAX_REACH_PIXELS)),
        _UNIT_AXIS,
    )


_PLOT_FUNCTIONS = frozendict(
    {
        "gamma": _plot_competition,
        "theta": _plot_competition,
        "theta3": _plot_peak_scores,
        "sigma": _plot_pooling_window,
        "surround": _plot_normalization_window,
        "lam": _plot_context_reach,
        "contrast": _plot_gradient_threshold,
    }
)

PANEL_SPECS = (
    create_effect_spec(
        id="effect_function",
        title="Slider effect: function",
        renderer=render_effect_function,
        widget_type=WidgetType.PLOT,
    ),
)
