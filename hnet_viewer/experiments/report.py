"""Experiment results (metrics, curves and confusion matrices), and their CSV export."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.metrics.specs import Unit, format_condition, get_metric_spec
from hnet_viewer.experiments.metrics.values import MetricValue
from hnet_viewer.experiments.provenance import Provenance, export_provenance
from hnet_viewer.storage import PathLike

EVALUATION_REPORT = "evaluation"
"""The `Report.name` of an evaluation. Any other report has the name of its experiment."""
MAX_CONFUSION_EXAMPLES = 12
"""Maximum number of patches stored per cell of a confusion matrix."""


@dataclass(frozen=True, eq=False)
class Curve:
    """A named data series. Points whose `y` is not finite are dropped."""

    name: str
    x: Array
    y: Array
    thresholds: Array | None = None
    """θ₃ at each point, ascending, if the curve is parameterized by the threshold."""
    group: str = ""
    """The recipe. The curves of a group share a line style."""
    theta3: float | None = None
    """The calibrated θ₃ of the model that an experiment trained for this curve."""
    y_low: Array | None = None
    """The lower end of each point's error bar. A value that is not finite is replaced by `y`."""
    y_high: Array | None = None
    """The upper end of each point's error bar. It must be given together with `y_low`."""

    def __post_init__(self) -> None:
        if (self.y_low is None) != (self.y_high is None):
            raise InputError(
                f"curve {self.name!r} must have both y_low and y_high or neither, "
                f"got only {'y_high' if self.y_low is None else 'y_low'}"
            )
        arrays = {
            name: values
            for name in ("x", "y", "thresholds", "y_low", "y_high")
            if (values := getattr(self, name)) is not None
        }
        for name, values in arrays.items():
            if values.shape != self.x.shape:
                raise InputError(
                    f"{name} of curve {self.name!r} must have the shape of x, {self.x.shape}, "
                    f"got {values.shape}"
                )
        is_finite = np.isfinite(self.y)  # Files store only finite numbers.
        for name in arrays.keys() & {"y_low", "y_high"}:
            arrays[name] = np.where(np.isfinite(arrays[name]), arrays[name], self.y)
        for name, values in arrays.items():
            object.__setattr__(self, name, values if is_finite.all() else values[is_finite])

    @override
    def __repr__(self) -> str:
        return f"<Curve {self.name[:60]!r}: {format_count(self.x.size, 'point')}>"


@dataclass(frozen=True, eq=False)
class Chart:
    """Curves that share a title and axes."""

    title: str
    x_label: str
    y_label: str
    curves: tuple[Curve, ...]
    x_ticks: tuple[float, ...] = field(default=(), metadata={"exclude": True})
    """The tick positions of the x axis. Empty is automatic."""

    @property
    def has_threshold_axis(self) -> bool:
        """Whether the x axis is θ₃."""
        return any(
            curve.thresholds is not None and np.array_equal(curve.x, curve.thresholds)
            for curve in self.curves
        )

    @override
    def __repr__(self) -> str:
        return f"<Chart {self.title[:60]!r}: {format_count(len(self.curves), 'curve')}>"


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """Counts of predictions by true and predicted class, with example patches."""

    labels: tuple[str, ...]
    counts: Array
    """(true class, predicted class)."""
    examples: dict[tuple[int, int], Array] = field(default_factory=dict, metadata={"exclude": True})
    """Up to k uint8 patches (k, 64, 64) per non-empty cell, keyed by indices into `labels`."""
    title: str = ""
    """A description of the model that was tested."""

    @staticmethod
    def from_predictions(
        labels: tuple[str, ...], predictions: Iterable[tuple[int, int, Array]], title: str = ""
    ) -> ConfusionMatrix:
        """Count `predictions`, each a (true class index, predicted class index, uint8 patch)."""
        counts = np.zeros((len(labels), len(labels)), int)
        patches: dict[tuple[int, int], list[Array]] = {}
        for true_class, predicted_class, patch in predictions:
            counts[true_class, predicted_class] += 1
            patches.setdefault((true_class, predicted_class), []).append(patch)
        examples = {
            cell: np.stack(patches[cell][:MAX_CONFUSION_EXAMPLES]) for cell in sorted(patches)
        }
        return ConfusionMatrix(labels, counts, examples, title)

    @override
    def __repr__(self) -> str:
        classes = format_count(len(self.labels), "class")
        return f"<ConfusionMatrix: {classes}, {format_count(int(self.counts.sum()), 'image')}>"


class MetricRow(NamedTuple):
    """One metric of a report, prepared for display."""

    title: str
    condition: str
    """The class or experimental condition that was measured; empty for an overall metric."""
    value: float
    unit: Unit

    @property
    def value_text(self) -> str:
        """The value, formatted for its unit."""
        return self.unit.format_value(self.value)


@dataclass(frozen=True, eq=False)
class Report:
    """The complete or partial results of one experiment or evaluation."""

    name: str
    charts: tuple[Chart, ...]
    metrics: dict[str, MetricValue]
    """Summary metrics, keyed by "CONDITION: METRIC" or "METRIC". See `list_metric_rows`."""
    confusion: ConfusionMatrix | None = None
    provenance: Provenance | None = None
    """None in files of formats 1 and 2."""

    @property
    def is_evaluation(self) -> bool:
        """Whether this is the report of an evaluation, as opposed to an experiment."""
        return self.name == EVALUATION_REPORT

    @property
    def theta3(self) -> float | None:
        """The θ₃ of an evaluation's metrics. None for an experiment."""
        return self.metrics.get("θ₃")

    def list_metric_rows(self) -> list[MetricRow]:
        """Return `metrics` with their display titles and units."""
        rows = []
        for key, value in self.metrics.items():
            condition, _, metric_key = key.rpartition(": ")
            title, unit = get_metric_spec(metric_key)
            if not self.is_evaluation:  # An evaluation's conditions are the user's class names.
                condition = format_condition(condition)
            rows.append(MetricRow(title, condition, value, unit))
        return rows

    @override
    def __repr__(self) -> str:
        charts = format_count(len(self.charts), "chart")
        return f"<Report {self.name[:60]!r}: {format_count(len(self.metrics), 'metric')}, {charts}>"


def write_csv(
    report: Report, output_directory: PathLike, changes: Sequence[str] = ()
) -> list[Path]:
    """Write one CSV file each for the metrics, the charts and the confusion matrix.

    Returns their paths. A further file, NAME-provenance.csv, lists them with the provenance
    and the `changes` that make `report` out of date. It is separate so that the tables stay
    numeric.
    """
    tables: dict[str, Iterable[Sequence[object]]] = {
        "figures": [("figure", "value"), *report.metrics.items()]
    }
    for chart in report.charts:
        tables[chart.title] = iterate_chart_rows(chart)
    if confusion := report.confusion:
        rows = zip(confusion.labels, confusion.counts.tolist(), strict=True)
        header = ("true \\ predicted", *confusion.labels)
        tables["confusion"] = [header, *((label, *counts) for label, counts in rows)]

    create_output_directory(output_directory)
    paths = [Path(output_directory, f"{format_file_stem(report, title)}.csv") for title in tables]
    for path, table in zip(paths, tables.values(), strict=True):
        write_table(path, table)
    record = export_provenance(report.provenance, changes) | {"files": [p.name for p in paths]}
    provenance_path = Path(output_directory, f"{format_file_stem(report, 'provenance')}.csv")
    write_table(provenance_path, [("key", "value"), *flatten_json(record)])
    return paths


def create_output_directory(path: PathLike) -> None:
    """Create the directory `path` and its parents if needed, or raise `InputError`."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}") from error


def flatten_json(node: object, *keys: object) -> Iterator[tuple[str, object]]:
    """Yield each leaf of `node` with its dotted path, such as `models.0.parameters.gamma1`."""
    if isinstance(node, dict | list | tuple):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from flatten_json(child, *keys, key)
    else:
        yield ".".join(map(str, keys)), node


def format_file_stem(report: Report, title: str) -> str:
    """Return a file name, without suffix, for the part of `report` named `title`."""
    return re.sub(r"[\W_]+", "-", f"{report.name} {title}".lower()).strip("-")


def iterate_chart_rows(chart: Chart) -> Iterator[Sequence[object]]:
    """Yield a header, then one row per point of each curve of `chart`."""
    has_error_bars = any(curve.y_low is not None for curve in chart.curves)
    bound_titles = (f"{chart.y_label} (low)", f"{chart.y_label} (high)") * has_error_bars
    yield "group", "curve", chart.x_label, chart.y_label, "threshold", *bound_titles
    for curve in chart.curves:
        columns = curve.x, curve.y, curve.thresholds, *(curve.y_low, curve.y_high) * has_error_bars
        for index in range(curve.x.size):
            cells = ("" if column is None else float(column[index]) for column in columns)
            yield curve.group, curve.name, *cells
