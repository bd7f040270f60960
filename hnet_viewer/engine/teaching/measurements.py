"""The measurements that students record in a lesson step, and their table and plot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hnet_viewer.engine.panels.content import PlotAxis, PlotContent, TableContent
from hnet_viewer.engine.panels.rejection import get_rejection_scores
from hnet_viewer.engine.panels.tuning import get_tuning_curve
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.tuning_setup import get_tuning_setup
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.parameters import PARAMETER_SPECS

MAX_ROWS = 16
_MAX_NOTE_LENGTH = 80


@dataclass(frozen=True)
class MeasurementRow:
    """One recorded point."""

    setting: float
    """The value of the parameter that the student varies."""
    y: float | None
    """None if the quantity is undefined at this setting."""
    x: float | None = None
    """None if the x axis is `setting`."""
    note: str = ""
    """The counts behind the rates, or what was measured."""

    def __post_init__(self) -> None:
        if not all(abs(value or 0) <= 1e6 for value in (self.setting, self.x, self.y)):
            raise InputError(
                "setting, x and y of a row must be from -1e6 to 1e6, "
                f"got {self.setting}, {self.x} and {self.y}"
            )
        if len(self.note) > _MAX_NOTE_LENGTH:
            raise InputError(
                f"note must have at most {_MAX_NOTE_LENGTH} characters, got {len(self.note):,}"
            )


class Quantity(NamedTuple):
    """A measured quantity, as a table column and a plot axis."""

    title: str
    short_title: str
    maximum: float
    """The upper limit of the axis, unless a value exceeds it."""
    number_format: str


class MeasurementSpec(NamedTuple):
    """A quantity that students measure at several values of one parameter."""

    title: str
    parameter: str
    panel_id: str
    """A panel that must be displayed, since it shows what is measured."""
    read_row: Callable[[PipelineOutput, float], MeasurementRow | None]
    """Takes the output and the value of `parameter`. Returns None while the result is pending."""
    note_title: str
    y: Quantity
    x: Quantity | None = None
    """None plots `y` against `parameter`."""

    def measure_output(self, output: PipelineOutput) -> MeasurementRow | None:
        """Return the row for `output`, or None while the result is pending."""
        return self.read_row(output, output.workspace.get_value(self.parameter))

    def build_table(self, rows: Sequence[MeasurementRow]) -> TableContent:
        """Return `rows` as text, in their order."""
        quantities = [self.x, self.y] if self.x else [self.y]
        header = PARAMETER_SPECS[self.parameter].symbol, *(q.short_title for q in quantities)
        cells = []
        for row in rows:
            values = (row.x, row.y)[-len(quantities) :]
            numbers = (
                "–" if value is None else quantity.number_format.format(value)
                for quantity, value in zip(quantities, values, strict=True)
            )
            cells.append((f"{row.setting:g}", *numbers, row.note))
        return TableContent("", (*header, self.note_title), cells, rows)

    def build_plot(
        self, rows: Sequence[MeasurementRow], current_row: MeasurementRow | None = None
    ) -> PlotContent:
        """Plot `rows` and circle `current_row`. An undefined y is a diamond on the x axis."""
        x_title, x_axis = self._get_x_axis()
        x = np.array([self._get_x_position(row) for row in rows])
        y = np.array([row.y for row in rows], float)
        undefined_points = [(position, 0.0) for position in x[np.isnan(y)].tolist()]
        circles = []
        if current_row and current_row.y is not None:
            circles.append((self._get_x_position(current_row), current_row.y))
        y_max = np.nanmax([self.y.maximum, *y, *(value for _, value in circles)])
        is_logarithmic = not self.x and PARAMETER_SPECS[self.parameter].logarithmic
        return PlotContent(
            Chart(self.title, x_title, self.y.title, (Curve(self.y.title, x, y),)),
            "◇ undefined" if undefined_points else "",
            x_axis,
            PlotAxis((-0.02 * y_max, 1.02 * y_max)),
            circles,
            undefined_points,
            convert_curve=lambda curve: replace(curve, x=10**curve.x) if is_logarithmic else curve,
        )

    def _get_x_axis(self) -> tuple[str, PlotAxis]:
        """Return the title and settings of the x axis. A parameter has its slider's scale."""
        if self.x:
            return self.x.title, PlotAxis((-0.02 * self.x.maximum, 1.02 * self.x.maximum))
        parameter = PARAMETER_SPECS[self.parameter]
        if not parameter.logarithmic:
            return parameter.caption, PlotAxis((parameter.minimum, parameter.maximum))
        low, high = math.log10(parameter.minimum), math.log10(parameter.maximum)
        ticks = tuple((n, f"{10**n:g}") for n in range(math.ceil(low), math.floor(high) + 1))
        return parameter.caption, PlotAxis((low - 0.1, high + 0.1), ticks)

    def _get_x_position(self, row: MeasurementRow) -> float:
        parameter = PARAMETER_SPECS[self.parameter]
        if self.x:
            return row.x or 0
        is_logarithmic = parameter.logarithmic
        return math.log10(max(row.setting, parameter.minimum)) if is_logarithmic else row.setting


def _read_tuning_width(output: PipelineOutput, gamma: float) -> MeasurementRow | None:
    """Return the full width at half maximum of the selected cell's orientation tuning."""
    curve = get_tuning_curve(output)
    if curve.parameter != "orientation":
        return MeasurementRow(gamma, None, note="not an orientation curve")
    cell_title = get_tuning_setup(output.workspace).format_cell()
    return MeasurementRow(gamma, curve.fwhm, note=cell_title[:_MAX_NOTE_LENGTH])


def _read_roc_point(output: PipelineOutput, threshold: float) -> MeasurementRow | None:
    """Return the fractions of object and clutter patches whose score exceeds `threshold`."""
    if not (scores := get_rejection_scores(output)):
        return None
    true_count, false_count = (int(np.sum(s > threshold)) for s in (scores.objects, scores.clutter))
    object_count, clutter_count = len(scores.objects), len(scores.clutter)
    counts = f"{false_count}/{clutter_count}, {true_count}/{object_count}"
    return MeasurementRow(threshold, true_count / object_count, false_count / clutter_count, counts)


def _read_match_score(output: PipelineOutput, lam: float) -> MeasurementRow | None:
    """Return the score of the best match, once the field has converged and been searched."""
    match_output = output.match_output
    if not (output.field_output.converged and match_output.matcher and match_output.is_final):
        return None
    if not match_output.matches:
        return MeasurementRow(lam, None, note="no match")
    match = match_output.matches[0]
    return MeasurementRow(lam, float(match.score), note=match.label[:_MAX_NOTE_LENGTH])


MEASUREMENTS = frozendict(
    {
        "tuning width": MeasurementSpec(
            "Tuning width against γ₁",
            "gamma1",
            "tuning_curve",
            _read_tuning_width,
            "Cell",
            Quantity("FWHM (°)", "FWHM", 180, "{:.0f}°"),
        ),
        "roc": MeasurementSpec(
            "ROC curve",
            "theta3",
            "score_histograms",
            _read_roc_point,
            "FP, TP counts",
            Quantity("True positive rate", "TPR", 1, "{:.3f}"),
            Quantity("False positive rate", "FPR", 1, "{:.3f}"),
        ),
        "match score": MeasurementSpec(
            "Match score against λ",
            "lam",
            "match",
            _read_match_score,
            "Pattern",
            Quantity("Match score", "Score", 1, "{:.2f}"),
        ),
    }
)
"""The measurements by their stored ID."""
