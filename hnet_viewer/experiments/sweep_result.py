"""The result of a parameter sweep, which can be stored in a workspace, and its CSV files."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.intervals import UNDEFINED_INTERVAL, Interval
from hnet_viewer.experiments.metrics.values import MetricValue
from hnet_viewer.experiments.provenance import Provenance, export_provenance
from hnet_viewer.experiments.report import create_output_directory, flatten_json
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS, ParameterSpec
from hnet_viewer.storage import PathLike

type SweepRow = dict[str, float | int | bool]

MAX_VALUE_COUNT = 100
SWEEP_FILE_NAMES = ("sweep.csv", "sweep-summary.csv", "sweep-provenance.csv")


@dataclass(frozen=True)
class SweepAxis:
    """A swept parameter and its values."""

    name: str
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        parameter = _get_parameter_spec(self.name)
        if not 1 <= len(self.values) <= MAX_VALUE_COUNT:
            raise InputError(
                f"{self.name} must have 1 to {MAX_VALUE_COUNT} values, got {len(self.values)}"
            )
        values = tuple(map(parameter.validate_value, self.values))
        if len(set(values)) < len(values):
            raise InputError(f"{self.name} must have distinct values, got {values}")
        object.__setattr__(self, "values", values)

    @staticmethod
    def from_range(name: str, first: float, last: float, step_count: int) -> SweepAxis:
        """Return up to `step_count` values from `first` to `last`, evenly spaced on the slider."""
        parameter = _get_parameter_spec(name)
        if not 2 <= step_count <= MAX_VALUE_COUNT:
            raise InputError(
                f"a range of {name} must have 2 to {MAX_VALUE_COUNT} values, got {step_count}"
            )
        start, end = (
            parameter.value_to_fraction(parameter.validate_value(value)) for value in (first, last)
        )
        fractions = np.linspace(start, end, step_count).tolist()
        return SweepAxis(name, tuple(sorted(set(map(parameter.fraction_to_value, fractions)))))

    @staticmethod
    def from_text(name: str, text: str) -> SweepAxis:
        """Parse a list such as "0.3, 0.55, 0.9", or a range FIRST:LAST:COUNT.

        In a text with another separator and no decimal point, such as "1,5; 3", a comma between
        digits is a decimal comma.
        """
        numbers = text.strip()
        if "." not in numbers and re.search(r"[\s;:]", numbers):
            numbers = re.sub(r"(?<=\d),(?=\d)", ".", numbers)
        try:
            if ":" not in numbers:
                return SweepAxis(name, tuple(map(float, re.findall(r"[^\s,;]+", numbers))))
            first, last, count = numbers.split(":")
            return SweepAxis.from_range(name, float(first), float(last), int(count))
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"{name} must be numbers separated by commas, or FIRST:LAST:COUNT, got {text!r:.60}"
            ) from None

    @property
    def parameter(self) -> ParameterSpec:
        """The specification of the swept parameter."""
        return PARAMETER_SPECS[self.name]

    def format_values(self) -> str:
        """Return `values` as text that `from_text` parses."""
        return ", ".join(f"{value:g}" for value in self.values)


@dataclass(frozen=True)
class SweepRun:
    """The metrics of one point at one seed."""

    seed: int
    metrics: dict[str, MetricValue]


@dataclass(frozen=True, eq=False)
class SweepPoint:
    """The result at one combination of parameter values, with or without a refit."""

    values: dict[str, float]
    refitted: bool
    intervals: dict[str, Interval]
    """By metric, the mean over `runs` and its confidence interval."""
    runs: tuple[SweepRun, ...]
    image: Array | None = None
    """A thumbnail of the output, if the test data is a single image."""
    model: Model | None = field(default=None, metadata={"exclude": True})
    """In a sweep with refits, the model that was scored at the first seed. It is not saved."""

    @override
    def __repr__(self) -> str:
        return f"<SweepPoint {self.values}, refitted={self.refitted}>"

    @property
    def has_interval(self) -> bool:
        """False for one run on a single image, which leaves nothing to resample."""
        return self.image is None or len(self.runs) > 1

    def get_interval(self, metric: str) -> Interval:
        """Return the interval of `metric`, which is NaN if it is missing or undefined in a run."""
        return self.intervals.get(metric, UNDEFINED_INTERVAL)


@dataclass(frozen=True, eq=False)
class SweepResult:
    """The result of `sweep_parameters`.

    Attributes
    ----------
    rows : list of dict
        One entry per point and seed: the swept parameters, "refit", "seed" and the metrics.
        An undefined metric is NaN, and so are its mean and interval in `summary`.
    summary : list of dict
        One entry per point: the swept parameters, "refit", "seed count", and for each metric
        its mean over the seeds and the bounds of its 95% confidence interval, as in "AP",
        "AP low" and "AP high".
    notes : tuple of str
        What was scored, and what the seeds varied.
    provenance : Provenance or None
        The models, fixed parameters and data. None in files of formats 1 and 2.
    """

    axes: tuple[SweepAxis, ...]
    metric: str
    """The key of the metric that is displayed."""
    refit_modes: tuple[bool, ...]
    """The values of `SweepPoint.refitted` in the complete sweep."""
    image_title: str = ""
    """What the thumbnails show; empty without thumbnails."""
    points: tuple[SweepPoint, ...] = ()
    """The points computed so far, by refit mode, second axis and first axis."""
    provenance: Provenance | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = self.parameter_names
        if not 1 <= len(set(names)) == len(names) <= 2:
            raise InputError(
                f"a sweep must vary 1 or 2 different parameters, got {', '.join(names) or 'none'}"
            )
        for point in self.points:
            if any(point.values.get(axis.name) not in axis.values for axis in self.axes):
                raise InputError(f"a point's values must be on the axes, got {point.values}")

    @override
    def __repr__(self) -> str:
        points, rows = format_count(len(self.points), "point"), format_count(len(self.rows), "row")
        return f"<SweepResult of {' × '.join(self.parameter_names)}: {points}, {rows}>"

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the swept parameters."""
        return tuple(axis.name for axis in self.axes)

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The keys of the metrics that were measured."""
        return tuple(dict.fromkeys(name for point in self.points for name in point.intervals))

    @property
    def point_count(self) -> int:
        """The number of points of the complete sweep."""
        return len(self.refit_modes) * math.prod(len(axis.values) for axis in self.axes)

    @property
    def has_images(self) -> bool:
        """Whether the test data is a single image, so that each point has a thumbnail."""
        return bool(self.points) and all(point.image is not None for point in self.points)

    @property
    def rows(self) -> list[SweepRow]:
        """A dict per point and seed, with the parameters and the metrics."""
        return [
            {**point.values, "refit": point.refitted, "seed": run.seed, **run.metrics}
            for point in self.points
            for run in point.runs
        ]

    @property
    def summary(self) -> list[SweepRow]:
        """A dict per point, with the parameters and each metric's mean and interval."""
        rows = []
        for point in self.points:
            row: SweepRow = {**point.values, "refit": point.refitted, "seed count": len(point.runs)}
            for name, (mean, low, high) in point.intervals.items():
                row[name] = mean
                if point.has_interval:
                    row |= {f"{name} low": low, f"{name} high": high}
            rows.append(row)
        return rows

    def get_grid_index(self, point: SweepPoint) -> int:
        """Return the index of `point` in the `points` of the complete sweep."""
        index = int(point.refitted and len(self.refit_modes) > 1)
        for axis in reversed(self.axes):
            index = index * len(axis.values) + axis.values.index(point.values[axis.name])
        return index

    def save_csv(self, path: PathLike, summary: bool = False) -> None:
        """Write `rows` as a CSV file in UTF-8, with six significant digits.

        Parameters
        ----------
        path : str or path-like
            The target. An existing file is replaced.
        summary : bool, default False
            Write `summary` instead of `rows`.

        Raises
        ------
        InputError
            If `path` is not writable.

        Examples
        --------
        >>> result.save_csv("sweep.csv")  # doctest: +SKIP
        """
        rows = self.summary if summary else self.rows
        header = list(dict.fromkeys(key for row in rows for key in row))
        write_table(Path(path), [header, *([row.get(key, "") for key in header] for row in rows)])


def write_sweep_files(
    result: SweepResult, output_directory: Path, changes: Sequence[str] = ()
) -> None:
    """Write `SWEEP_FILE_NAMES`. `changes` are the inputs that make `result` out of date."""
    create_output_directory(output_directory)
    rows_path, summary_path, provenance_path = (output_directory / n for n in SWEEP_FILE_NAMES)
    result.save_csv(rows_path)
    result.save_csv(summary_path, summary=True)
    record = export_provenance(result.provenance, changes)
    is_complete = len(result.points) == result.point_count
    record |= {"files": SWEEP_FILE_NAMES[:2], "complete": is_complete, "notes": result.notes}
    write_table(provenance_path, [("key", "value"), *flatten_json(record)])


def has_context_parameter(names: Iterable[str]) -> bool:
    """Return whether any of the parameters `names` belongs to context compilation."""
    return any(PARAMETER_SPECS[name].layer is None for name in names)


def _get_parameter_spec(name: str) -> ParameterSpec:
    if name not in PARAMETER_SPECS:
        raise InputError(f"parameter must be one of {', '.join(PARAMETER_SPECS)}, got {name!r:.60}")
    return PARAMETER_SPECS[name]
