"""The content of table and plot panels, and tile labels for galleries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.experiments.report import Chart, Curve, iterate_chart_rows

type PlotPoint = tuple[float, float]


class TableContent(NamedTuple):
    """The cells of a table, with a summary above them and a note for the heading."""

    summary: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    items: Sequence[Any] = ()
    """The object that each row represents, which is passed to `PanelSpec.on_click`."""
    note: str = ""

    def list_csv_rows(self) -> list[Sequence[object]]:
        """Return the header and the rows, as displayed. Without rows, the list is empty."""
        return [self.header, *self.rows] if self.rows else []


class PlotAxis(NamedTuple):
    """The settings of a plot's axis. None is automatic."""

    limits: tuple[float, float] | None = None
    ticks: tuple[tuple[float, str], ...] | None = None
    """Pairs of (position, label)."""

    @staticmethod
    def from_positions(
        positions: Sequence[float], limits: tuple[float, float] | None = None
    ) -> PlotAxis:
        """Return an axis with numeric ticks at `positions`, or automatic ones if it is empty."""
        return PlotAxis(
            limits, tuple((position, f"{position:g}") for position in positions) or None
        )


AUTOMATIC_AXIS = PlotAxis()
PERCENT_AXIS = PlotAxis((-0.03, 1.03), tuple((n / 4, f"{n / 4:.0%}") for n in range(5)))


class CurveStyle(NamedTuple):
    """The appearance of a curve, which is drawn without point symbols."""

    color_index: int
    """An index into the theme's series colors."""
    line: Literal["solid", "dashed", "dotted"] = "solid"
    width: float = 2
    """In unscaled pixels."""
    is_faint: bool = False


class PlotGuide(NamedTuple):
    """A thin line between two points in data coordinates, with a label above its center."""

    start: PlotPoint
    end: PlotPoint
    label: str = ""
    is_faint: bool = False


class HoverPreview(NamedTuple):
    """What a plot shows while the pointer is nearer to `x` than to any other preview's."""

    x: float
    label: str
    render_image: Callable[[], Array]
    """Returns a small gray image with values from 0 to 1. It is called only when hovered."""


@dataclass(frozen=True, eq=False)
class PlotContent:
    """A line chart, with markers in data coordinates and a note for the heading."""

    chart: Chart
    note: str = ""
    x_axis: PlotAxis = AUTOMATIC_AXIS
    y_axis: PlotAxis = AUTOMATIC_AXIS
    circles: Sequence[PlotPoint] = ()
    diamonds: Sequence[PlotPoint] = ()
    styles: Sequence[CurveStyle] = ()
    """One per curve. By default, the styles follow from the curves' names and groups."""
    guides: Sequence[PlotGuide] = ()
    previews: Sequence[HoverPreview] = ()
    convert_curve: Callable[[Curve], Curve] | None = None
    """Returns a curve's values for export, if it is plotted as logarithms or with an offset."""

    def list_csv_rows(self) -> list[Sequence[object]]:
        """Return a header and one row per point. Without points, the list is empty.

        If every point lies on a named tick of a categorical axis, a last column has its name.
        """
        curves = self.chart.curves
        if self.convert_curve:
            curves = tuple(map(self.convert_curve, curves))
        header, *rows = iterate_chart_rows(replace(self.chart, curves=curves))
        labels = {x: label for x, label in self.x_axis.ticks or () if not _is_number(label)}
        x_values = [float(x) for curve in curves for x in curve.x]
        if all(x in labels for x in x_values):
            header = *header, "label"
            rows = [(*row, labels[x]) for row, x in zip(rows, x_values, strict=True)]
        return [header, *rows] if rows else []

    def with_shared_axes(self, charts: Sequence[Chart]) -> PlotContent:
        """Return a copy whose axes also span each of `charts` that has the same axis title."""
        charts = [self.chart, *charts]
        x_values = [
            curve.x
            for chart in charts
            if chart.x_label == self.chart.x_label
            for curve in chart.curves
        ]
        y_values = [
            values
            for chart in charts
            if chart.y_label == self.chart.y_label
            for curve in chart.curves
            for values in (curve.y, curve.y_low, curve.y_high)
            if values is not None
        ]
        return replace(
            self,
            x_axis=self.x_axis._replace(limits=_compute_limits(x_values)),
            y_axis=self.y_axis._replace(limits=_compute_limits(y_values)),
        )


def create_chance_guides(start_x: float, end_x: float, chance: float) -> list[PlotGuide]:
    """Return a line at the `chance` level from `start_x` to `end_x`, labeled at `start_x`."""
    start = (start_x, chance)
    return [PlotGuide(start, (end_x, chance)), PlotGuide(start, start, f"chance: {chance:.0%}")]


def create_status_plot(chart: Chart, status: str) -> PlotContent:
    """Return the empty `chart` of a rate, with `status` at its center."""
    guide = PlotGuide((0.5, 0.5), (0.5, 0.5), status)
    return PlotContent(chart, "", PlotAxis((0, 1), ((0, ""),)), PERCENT_AXIS, guides=[guide])


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _compute_limits(arrays: Sequence[Array]) -> tuple[float, float] | None:
    """Return the range of `arrays` with a margin for the symbols, or None if they are empty."""
    if not (values := np.concatenate([[], *arrays])).size:
        return None
    if not np.ptp(values):  # A constant has no range of its own.
        values = np.append(values, (0, 1))
    margin = 0.02 * np.ptp(values)
    return float(values.min() - margin), float(values.max() + margin)


def get_number_labels(output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
    """Return the labels "1", "2", … for the tiles of `image`."""
    return [str(index + 1) for index in range(image.tiles.count // image.tiles.group_size)]


def get_class_labels(output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
    """Return the model's class names, for a gallery with one tile per class."""
    return output.workspace.model.labels


def get_source_labels(output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
    """Return the labels that the renderer has stored in `image.source`."""
    return list(image.source)
