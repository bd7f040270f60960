"""The parameter flags and the robustness experiment of the `experiment` command."""

import csv
from pathlib import Path

import pytest

from hnet_viewer.cli.common.figures import FigureOutput
from hnet_viewer.engine.captions import list_result_captions
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.experiments import recognition, robustness


@pytest.fixture(autouse=True)
def check_figure_is_up_to_date(monkeypatch):
    """Check the figure's caption instead of drawing it, which test_figures.py covers."""

    def check_caption(self, workspace):
        (caption,) = list_result_captions(workspace, JobResults())
        assert not caption.changes and "stored" not in caption.subject.lower()

    monkeypatch.setattr(FigureOutput, "write_figure", check_caption)


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_flags_reach_the_training_the_field_and_the_provenance(
    run_cli, objects_directory, monkeypatch
):
    lambdas, compile_field = set(), recognition.compile_field

    def record_lambda(image, **settings):
        lambdas.add((state := compile_field(image, **settings)).lam)
        return state

    monkeypatch.setattr(recognition, "compile_field", record_lambda)
    monkeypatch.setattr(recognition, "TRIAL_COUNT", 1)
    monkeypatch.setattr(recognition, "_POINTS", [("angle", 45)])
    flags = "--objects objects --recipe paper --gamma1 0.3 --lam 2"
    assert run_cli(f"experiment recognition -o out {flags}").status == 0
    provenance = dict(read_rows("out/recognition-provenance.csv"))
    assert provenance["models.0.parameters.gamma1"] == provenance["settings.gamma1"] == "0.3"
    assert provenance["settings.lam"] == "2" and lambdas == {2}


def test_robustness_writes_one_curve_per_value(run_cli, working_directory, monkeypatch):
    monkeypatch.setattr(robustness, "AXES", (robustness.AXES[0]._replace(values=(0,)),))
    flags = "--model paper --vary sigma2=2,6 --class duck --scenes 2 --lam 1"
    result = run_cli(f"experiment robustness -o out {flags}")
    assert result.out[0] == "2 scenes of duck, views not seen in training"
    assert "ignoring --lam" in result.err[0]
    header, *rows = read_rows("out/robustness-shift.csv")
    assert header[-1] == "Detection rate (high)"
    assert [row[1] for row in rows] == ["σ₂ = 2", "σ₂ = 6"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--vary lam=1", "parameter must be one of gamma1"),
        ("--vary gamma1", "must be NAME=VALUES"),
        ("--class goose", "label must be a class of the model"),
    ],
)
def test_invalid_robustness_flags_are_rejected(run_failing_cli, flags, expected):
    assert expected in run_failing_cli(f"experiment robustness -o out {flags}")
