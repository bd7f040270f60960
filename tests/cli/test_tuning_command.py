"""The `tuning` command."""

import csv
from pathlib import Path

import pytest

import hnet_viewer as hv


def test_tuning_writes_its_tables_and_figure_and_prints_the_statistics(run_cli):
    result = run_cli(
        "tuning C1:90 --stimulus bar --vary position --values=-8:8:17 --set width=2 --gamma1 0.8 "
        "--compare sigma1=2,8 --format svg -o out"
    )
    assert result.status == 0 and "FWHM" in result.out[0] and len(result.out) == 3
    model = hv.Model.default().with_parameters(gamma1=0.8, sigma1=8)
    expected = hv.measure_tuning(model, "C1:90", hv.stimuli.Bar(width=2), "position", range(-8, 9))
    with Path("out/tuning.csv").open(encoding="utf-8-sig") as file:
        responses = [float(row["C1:90, σ₁ = 8"]) for row in csv.DictReader(file)]
    assert responses == pytest.approx(expected.responses, abs=1e-5)
    with Path("out/tuning-summary.csv").open(encoding="utf-8-sig") as file:
        narrow, wide = csv.DictReader(file)
    assert float(narrow["fwhm"]) < float(wide["fwhm"]) and wide["f1_f0"] == ""
    assert wide["lobe_count"] == "1" and wide["span"] == wide["fwhm"]
    figure = Path("out/tuning.svg").read_text("utf-8")
    assert "Position (px)" in figure and "robust recipe" in figure


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("C9:1", "PLANE must name a plane"),
        ("C1:0 --vary view-angle", "parameter of Grating must be one of"),
        ("C1:0 --values 0:1:0", "--values must be"),
        ("C1:0 --set period", "--set must be"),
        ("C1:0 --compare lambda=1,2", "compared parameter must be one of"),
    ],
)
def test_invalid_argument_is_reported(run_failing_cli, arguments, message):
    assert message in run_failing_cli(f"tuning {arguments} -o out")
