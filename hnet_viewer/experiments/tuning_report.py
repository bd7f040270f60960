"""Several tuning curves over one stimulus parameter, as a chart and as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hnet_viewer.analysis.cell_recording import compute_cell_geometry, format_cell_title
from hnet_viewer.analysis.tuning import measure_tuning
from hnet_viewer.analysis.tuning_curve import TuningCurve
from hnet_viewer.data.stimuli import Stimulus
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.provenance import (
    ModelRecord,
    Provenance,
    compute_fingerprint,
    export_provenance,
)
from hnet_viewer.experiments.report import Chart, Curve, flatten_json
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.parameters import NETWORK_PARAMETERS

TUNING_FILE_NAMES = ("tuning.csv", "tuning-summary.csv", "tuning-provenance.csv")
MAX_CURVE_COUNT = 12
_MIN_TICK_COUNT = 4
_STATISTIC_TITLES = frozendict(
    peak_response="Peak",
    preferred_value="Preferred",
    fwhm="FWHM",
    selectivity_index="Selectivity",
    circular_variance="Circular variance",
    f1_f0="F1/F0",
    f2_f0="F2/F0",
    baseline="Best distractor",
)
"""The column title of each statistic of `TuningCurve`."""
_REQUIRED_STATISTICS = ("peak_response", "preferred_value", "fwhm", "selectivity_index")
_CSV_STATISTICS = (*_STATISTIC_TITLES, "lobe_count", "span")


@dataclass(frozen=True, eq=False)
class TuningReport:
    """Tuning curves that share their stimulus and values."""

    curves: dict[str, TuningCurve]
    """By their names in the legend."""
    provenance: Provenance
    cell_titles: tuple[str, ...]

    @staticmethod
    def measure_curves(
        model: Model,
        planes: Sequence[PlaneAddress],
        stimulus: Stimulus,
        parameter: str,
        values: Sequence[float] | None,
        axis: SweepAxis | None,
    ) -> TuningReport:
        """Measure each of `planes`, at each value of the network parameter `axis` if given.

        The default `values` suit the largest receptive field.
        """
        models = {"": model}
        if axis:
            if axis.name not in NETWORK_PARAMETERS:
                names = ", ".join(NETWORK_PARAMETERS)
                raise InputError(
                    f"the compared parameter must be one of {names}, got {axis.name!r}"
                )
            symbol = axis.parameter.symbol or axis.parameter.title
            models = {
                f"{symbol} = {value:g}": model.with_parameters(**{axis.name: value})
                for value in axis.values
            }
        if (curve_count := len(planes) * len(models)) > MAX_CURVE_COUNT:
            raise InputError(
                f"a figure can have at most {MAX_CURVE_COUNT} curves, got {curve_count}"
            )
        spec = stimulus.get_parameter(parameter)
        if values is None:
            size = max(
                compute_cell_geometry(variant, plane).receptive_field_size
                for plane in planes
                for variant in models.values()
            )
            values = spec.create_default_values(size).tolist()
        curves = {}
        for plane in planes:
            for condition, variant in models.items():
                curve = measure_tuning(variant, plane, stimulus, parameter, values)
                curves[", ".join(filter(None, (curve.cell, condition)))] = curve
        provenance = Provenance(
            (ModelRecord.from_model(model, [axis.name] if axis else []),),
            stimulus.format_description(varied=parameter),
            compute_fingerprint(repr(stimulus), parameter, np.array(values)),
            model.recipe.seed,
        )
        return TuningReport(curves, provenance, tuple(format_cell_title(model, p) for p in planes))

    def build_chart(self) -> Chart:
        """Return the curves, with the largest response to any distractor as a horizontal line."""
        first = next(iter(self.curves.values()))
        order, spec = np.argsort(first.values), first.parameter_spec
        values = first.values[order]
        series = [
            Curve(f"{name}: FWHM {curve.format_width()}", values, curve.responses[order])
            for name, curve in self.curves.items()
        ]
        if baselines := [c.baseline for c in self.curves.values() if c.baseline is not None]:
            series.append(Curve("Best distractor", values[[0, -1]], np.full(2, max(baselines))))
        title = f"{spec.title} tuning of {' and '.join(dict.fromkeys(self.cell_titles))}"
        if len(series) == 1:  # It has no legend.
            title += f": FWHM {first.format_width()}"
        ticks = tuple(tick for tick in spec.ticks if values[0] <= tick <= values[-1])
        if len(ticks) < _MIN_TICK_COUNT or values[0] < 0 or values[-1] > spec.ticks[-1]:
            ticks = ()
        return Chart(title, spec.axis_label, "Response", tuple(series), ticks)

    def format_summary(self) -> list[list[str]]:
        """Return a header and the statistics of each curve, as text."""

        def format_statistic(curve: TuningCurve, name: str) -> str:
            if name == "fwhm":
                return curve.format_width()
            if (value := getattr(curve, name)) is None:
                return "undefined"
            is_value = name == "preferred_value"
            return curve.parameter_spec.format_value(value) if is_value else f"{value:.2f}"

        names = [
            name
            for name in _STATISTIC_TITLES
            if name in _REQUIRED_STATISTICS
            or any(getattr(curve, name) is not None for curve in self.curves.values())
        ]
        return [
            ["Curve", *(_STATISTIC_TITLES[name] for name in names)],
            *([key, *(format_statistic(c, n) for n in names)] for key, c in self.curves.items()),
        ]

    def write_files(self, output_directory: Path) -> None:
        """Write `TUNING_FILE_NAMES`. An undefined statistic is an empty cell."""
        curves, first = self.curves, next(iter(self.curves.values()))
        points = np.column_stack([first.values, *(curve.responses for curve in curves.values())])
        statistics = (
            (key, curve.receptive_field_size, *(getattr(curve, name) for name in _CSV_STATISTICS))
            for key, curve in curves.items()
        )
        record = export_provenance(self.provenance) | {"files": TUNING_FILE_NAMES[:2]}
        tables: tuple[Sequence[Sequence[object]], ...] = (
            [(first.parameter, *curves), *points.tolist()],
            [("curve", "receptive_field_size", *_CSV_STATISTICS), *statistics],
            [("key", "value"), *flatten_json(record)],
        )
        for name, rows in zip(TUNING_FILE_NAMES, tables, strict=True):
            write_table(output_directory / name, rows)
