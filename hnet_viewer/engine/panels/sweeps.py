"""Panels of a parameter sweep: its plot, table and images. A click applies a point's values."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import view_as_bgra
from hnet_viewer.display.mosaic import render_gallery
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import PlotAxis, PlotContent, PlotPoint, TableContent
from hnet_viewer.engine.panels.spec import (
    PanelController,
    PanelGroup,
    PanelSpec,
    PanelText,
    Requirement,
    WidgetType,
)
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.sweep import apply_sweep_point, list_sweep_changes
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.metrics.specs import Unit, get_metric_spec
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.experiments.sweep_result import SweepAxis, SweepPoint, SweepResult

_REFIT_TITLES = frozendict({False: "without refit", True: "with refit"})
_MAX_TICK_COUNT = 12
_CURVE_OFFSET = 0.012
"""The horizontal offset between curves with error bars, as a fraction of the x range."""


def render_sweep_plot(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot the metric against the first parameter, with a curve per second value and refit mode."""
    if not (sweep := output.workspace.view_state.sweep):
        return None
    is_export = output.request.results.hides_file_names
    current_points = () if is_export else _find_current_points(output.workspace, sweep)
    return create_render_task(_build_plot, sweep, current_points)


def _find_current_points(workspace: Workspace, sweep: SweepResult) -> tuple[SweepPoint, ...]:
    """Return the points that have the current values and model. An out-of-date sweep has none."""
    if not sweep.provenance or list_sweep_changes(workspace, sweep):
        return ()
    model, models = workspace.model, sweep.provenance.models
    is_initial_model = not models or models[0].fingerprint == model.fingerprint
    return tuple(
        point
        for point in sweep.points
        if all(workspace.get_value(name) == value for name, value in point.values.items())
        and (not model.out_of_tune if point.refitted else is_initial_model)
    )


def _build_plot(sweep: SweepResult, current_points: tuple[SweepPoint, ...]) -> PlotContent:
    axis, locations = sweep.axes[0], _locate_points(sweep)
    positions, title = _get_positions(axis), _format_metric_title(sweep)
    margin = 0.06 * (np.ptp(positions) or 1)
    ticks = tuple(zip(positions.tolist(), (f"{value:g}" for value in axis.values), strict=True))
    circles = [locations[point] for point in current_points if np.isfinite(locations[point][1])]
    heading, notes = f"{title} by {_format_symbols(sweep)}", []
    if sweep.refit_modes[1:]:
        notes.append("dashed: with refit")
    elif any(swept.parameter.layer is not None for swept in sweep.axes):
        heading += f", {_REFIT_TITLES[sweep.refit_modes[0]]}"  # A narrow panel omits its note.
    notes += ["bars: 95% CI"] * any(point.has_interval for point in sweep.points)
    notes += ["circle: current"] * bool(circles)
    curves = tuple(_iterate_curves(sweep, locations))
    values = {x: point.values[axis.name] for point, (x, _) in locations.items()}
    return PlotContent(
        Chart(heading, axis.parameter.caption, title, curves),
        "; ".join(notes),
        PlotAxis(
            (float(positions.min() - margin), float(positions.max() + margin)),
            ticks[:: 1 + (len(ticks) - 1) // _MAX_TICK_COUNT],
        ),
        circles=circles,
        convert_curve=lambda curve: replace(curve, x=np.array([values[x] for x in curve.x])),
    )


def _iterate_curves(sweep: SweepResult, locations: dict[SweepPoint, PlotPoint]) -> Iterator[Curve]:
    """Yield every curve, even if it is still empty, so that colors and line styles stay fixed."""
    names = [f"{_get_symbol(axis)} = {value:g}" for axis in sweep.axes[1:] for value in axis.values]
    series = itertools.product(map(_REFIT_TITLES.__getitem__, sweep.refit_modes), names or [""])
    for index, (group, name) in enumerate(series):
        points = sorted(
            (
                p
                for p in sweep.points
                if sweep.get_grid_index(p) // len(sweep.axes[0].values) == index
            ),
            key=locations.__getitem__,
        )
        x = np.array([locations[point][0] for point in points])
        y, low, high = np.reshape([point.get_interval(sweep.metric) for point in points], (-1, 3)).T
        curve = Curve(name or group, x, y, group=group, y_low=low, y_high=high)
        has_intervals = any(point.has_interval for point in points)
        yield curve if has_intervals else replace(curve, y_low=None, y_high=None)


def _get_positions(axis: SweepAxis) -> Array:
    return np.log10(axis.values) if axis.parameter.logarithmic else np.array(axis.values)


def _locate_points(sweep: SweepResult) -> dict[SweepPoint, PlotPoint]:
    """Return the plot coordinates of each point. Curves are offset to separate their error bars."""
    positions = _get_positions(sweep.axes[0])
    curve_count = sweep.point_count // len(positions)
    offset = min(_CURVE_OFFSET, 6 * _CURVE_OFFSET / curve_count) * (np.ptp(positions) or 1)
    offset *= any(point.has_interval for point in sweep.points)
    locations = {}
    for point in sweep.points:
        curve_index, index = divmod(sweep.get_grid_index(point), len(positions))
        x = positions[index] + offset * (curve_index - (curve_count - 1) / 2)
        locations[point] = float(x), point.get_interval(sweep.metric).mean
    return locations


def render_sweep_table(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """List each point's mean and confidence interval."""
    if sweep := output.workspace.view_state.sweep:
        return create_render_task(build_sweep_table, sweep)
    return create_render_task(TableContent, _PLACEHOLDER)


def build_sweep_table(sweep: SweepResult) -> TableContent:
    """Return a row per point of `sweep`, without the columns that would be empty or constant."""
    points = sweep.points
    intervals = [point.get_interval(sweep.metric) for point in points]
    format_value = _create_formatter(sweep.metric, np.array(intervals))
    columns = {
        _get_symbol(axis): [f"{point.values[axis.name]:g}" for point in points]
        for axis in sweep.axes
    }
    if True in sweep.refit_modes:
        columns["Refit"] = ["yes" if point.refitted else "no" for point in points]
    columns[_format_metric_title(sweep)] = [
        "undefined" if np.isnan(mean) else format_value(mean) for mean, *_ in intervals
    ]
    if any(point.has_interval for point in points):
        columns["95% CI"] = [
            f"{format_value(low)} to {format_value(high)}"
            if point.has_interval and not np.isnan(low)
            else ""
            for point, (_, low, high) in zip(points, intervals, strict=True)
        ]
    is_complete = len(points) == sweep.point_count
    return TableContent(
        " ".join(sweep.notes),
        list(columns),
        list(zip(*columns.values(), strict=True)),
        list(map(sweep.get_grid_index, points)),
        "" if is_complete else f"{len(points)} of {sweep.point_count} points",
    )


def _create_formatter(metric: str, values: Array) -> Callable[[float], str]:
    """Return a function that formats `values` of `metric` with the same number of decimals."""
    if (unit := get_metric_spec(metric).unit) is Unit.FRACTION:
        return unit.format_value
    magnitude = np.nanmax(abs(values), initial=0)
    is_integer = (values == np.rint(values)).all()
    decimals = 0 if is_integer or magnitude >= 100 else 3 if magnitude < 2 else 2
    return lambda value: f"{value:.{decimals}f}"


def render_sweep_images(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render a grid with the thumbnail of each point, if the sweep has thumbnails."""
    sweep = output.workspace.view_state.sweep
    return create_render_task(_draw_grid, sweep, viewport) if sweep and sweep.has_images else None


def _draw_grid(sweep: SweepResult, viewport: Viewport) -> RenderedImage:
    images = {sweep.get_grid_index(p): p.image for p in sweep.points if p.image is not None}

    def draw_tile(index: int, tile: Array) -> None:
        if index in images:
            view_as_bgra(tile)[:] = cv2.resize(
                view_as_bgra(images[index]), tile.shape[::-1], interpolation=cv2.INTER_AREA
            )

    height, width = next(iter(images.values())).shape
    count, row_length = sweep.point_count, len(sweep.axes[0].values)
    return render_gallery(
        count, width / height, viewport, draw_tile, column_count=row_length * (count > row_length)
    )


def _get_image_labels(output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
    if not (sweep := output.workspace.view_state.sweep):
        return ()
    labels = {
        sweep.get_grid_index(point): " · ".join(
            [*(f"{value:g}" for value in point.values.values()), *["refit"] * point.refitted]
        )
        for point in sweep.points
    }
    return [labels.get(index, "") for index in range(sweep.point_count)]


def _format_images_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    sweep = output.workspace.view_state.sweep
    return PanelText(f"{sweep.image_title} by {_format_symbols(sweep)}" if sweep else "")


def _get_symbol(axis: SweepAxis) -> str:
    return axis.parameter.symbol or axis.parameter.abbreviation or axis.parameter.title


def _format_symbols(sweep: SweepResult) -> str:
    return " and ".join(map(_get_symbol, sweep.axes))


def _format_metric_title(sweep: SweepResult) -> str:
    title = get_metric_spec(sweep.metric).title
    return title[:1].upper() + title[1:]


def _apply_point(controller: PanelController, grid_index: int) -> None:
    """Apply the point at `grid_index`, if it has been computed."""
    if sweep := controller.workspace.view_state.sweep:
        for point in sweep.points:
            if sweep.get_grid_index(point) == grid_index:
                controller.apply_edit(apply_sweep_point(point, controller.workspace))


def _apply_nearest_point(controller: PanelController, location: PlotPoint) -> None:
    """Apply the point nearest to `location`, among those at the nearest value on the x axis."""
    if not ((sweep := controller.workspace.view_state.sweep) and sweep.points):
        return
    locations, axis = _locate_points(sweep), sweep.axes[0]
    positions = dict(zip(axis.values, _get_positions(axis).tolist(), strict=True))
    ranges = np.ptp(np.nan_to_num(list(locations.values())), axis=0).clip(1e-9)
    nearest = min(
        sweep.points,
        key=lambda point: (
            abs(positions[point.values[axis.name]] - location[0]),
            np.hypot(*np.subtract(np.nan_to_num(locations[point]), location) / ranges),
        ),
    )
    controller.apply_edit(apply_sweep_point(nearest, controller.workspace))


_PLACEHOLDER = "Choose a parameter below, and press Sweep."
_create_spec = partial(
    PanelSpec,
    group=PanelGroup.SWEEP,
    controls=("sweep", "input", "model"),
    requires=Requirement.SWEEP,
)

PANEL_SPECS = (
    _create_spec(
        id="sweep_plot",
        title="Sweep metric",
        renderer=render_sweep_plot,
        widget_type=WidgetType.PLOT,
        placeholder=_PLACEHOLDER,
        on_click=_apply_nearest_point,
    ),
    _create_spec(
        id="sweep_table",
        title="Sweep table",
        renderer=render_sweep_table,
        widget_type=WidgetType.TABLE,
        is_auxiliary=True,
        on_click=_apply_point,
    ),
    _create_spec(
        id="sweep_images",
        title="Sweep images",
        renderer=render_sweep_images,
        widget_type=WidgetType.GALLERY,
        placeholder="Sweep on the current image to see the output at each point.",
        on_click=_apply_point,
        format_text=_format_images_text,
        get_labels=_get_image_labels,
        min_tile_width=60,
    ),
)
