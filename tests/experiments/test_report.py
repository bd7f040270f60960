import csv

import numpy as np
import pytest

from hnet_viewer.engine.experiment_runner import EXPERIMENTS, load_builtin_report
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.metrics.specs import METRIC_SPECS
from hnet_viewer.experiments.report import Chart, ConfusionMatrix, Curve, Report, write_csv


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_metrics_and_curves_are_written_as_numbers(tmp_path):
    curve = Curve("PPV", np.array([0, 0.5]), np.array([-1, 1 / 3]), np.array([0, 0.5]), "paper")
    report = Report("detection", (Chart("../1 view", "θ₃", "Fraction", (curve,)),), {"θ₃": 0.25})
    metrics_path, chart_path = write_csv(report, tmp_path / "new" / "directory")
    assert chart_path == tmp_path / "new" / "directory" / "detection-1-view.csv"
    assert read_rows(metrics_path) == [["figure", "value"], ["θ₃", "0.25"]]
    assert read_rows(chart_path) == [
        ["group", "curve", "θ₃", "Fraction", "threshold"],
        ["paper", "PPV", "0", "-1", "0"],
        ["paper", "PPV", "0.5", "0.333333", "0.5"],
    ]


def test_error_bars_are_written_as_two_further_columns(tmp_path):
    x, y = np.arange(3), np.array([0.5, np.nan, 0.75])
    curves = (
        Curve("mean", x, y, y_low=np.array([0.25, 0, np.nan]), y_high=np.array([1, 1, np.inf])),
        Curve("single", x[:1], y[:1]),
    )
    _, path = write_csv(Report("sweep", (Chart("AP", "γ₁", "AP", curves),), {}), tmp_path)
    assert [row[1:] for row in read_rows(path)] == [
        ["curve", "γ₁", "AP", "threshold", "AP (low)", "AP (high)"],
        ["mean", "0", "0.5", "", "0.25", "1"],
        ["mean", "2", "0.75", "", "0.75", "0.75"],
        ["single", "0", "0.5", "", "", ""],
    ]
    with pytest.raises(InputError, match="got only y_low"):
        Curve("mean", x, y, y_low=y)


def test_class_names_are_escaped_against_csv_injection(tmp_path):
    formulas, plain = ("=1+1", "@SUM(A1)", "-2", " +3"), ('a "b", c\nd', "Käfer", "007")
    confusion = ConfusionMatrix((*formulas, *plain), np.eye(7, dtype=int), {})
    header, *rows = read_rows(write_csv(Report("a", (), {}, confusion), tmp_path)[-1])
    assert header[1:] == [row[0] for row in rows] == [*(f"'{name}" for name in formulas), *plain]
    assert np.array_equal([list(map(int, row[1:])) for row in rows], confusion.counts)


def test_the_error_names_a_directory_that_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file: cannot be created"):
        write_csv(Report("a", (), {}), tmp_path / "file")


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("evaluation", "right and accepted", ("correct and accepted", "", "50.0%")),
        ("evaluation", "accuracy: AP", ("AP", "accuracy", "0.5")),
        ("evaluation", "undone: recall", ("recall", "undone", "50.0%")),
        ("recognition", "angle 45: both", ("combined accuracy", "rotation 45°", "50.0%")),
        (
            "invariance",
            "turn 60, undone: r",
            ("r cosine similarity", "rotation 60°, after alignment", "0.5"),
        ),
        ("detection", "unknown", ("unknown", "", "0.5")),
    ],
)
def test_metric_key_determines_title_and_unit(name, key, expected):
    (row,) = Report(name, (), {key: 0.5}).list_metric_rows()
    assert (row.title, row.condition, row.value_text) == expected


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_builtin_report_has_specified_metrics_and_threshold_axes(name):
    report = load_builtin_report(name)
    assert {key.rpartition(": ")[2] for key in report.metrics} <= METRIC_SPECS.keys()
    assert {chart.has_threshold_axis for chart in report.charts} == {name == "detection"}
