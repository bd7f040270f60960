"""The `sweep` command."""

import csv
from pathlib import Path

import pytest
from PIL import Image

from hnet_viewer.data.object_set import load_builtin_class


@pytest.fixture(autouse=True)
def dataset_directory(working_directory):
    (directory := working_directory / "data" / "duck").mkdir(parents=True)
    for index, view in enumerate(load_builtin_class("duck").views[:2, ::-1]):
        Image.fromarray(view).save(directory / f"{index}.png")


def test_sweep_writes_its_tables_and_figure_and_prints_the_summary(run_cli):
    result = run_cli("sweep theta3=0,1.2 sigma2=6 --dataset data --metric accepted -o out")
    assert result.status == 0
    assert [line.split()[:3] for line in result.out[1:]] == [
        ["0", "6", "100.0%"],
        ["1.2", "6", "0.0%"],
    ]
    with Path("out/sweep.csv").open(encoding="utf-8-sig") as file:
        assert [row["accepted"] for row in csv.DictReader(file)] == ["1", "0"]
    assert "accuracy low" in Path("out/sweep-summary.csv").read_text("utf-8-sig")
    assert "models.0.parameters.gamma1,0.55" in Path("out/sweep-provenance.csv").read_text("utf-8")
    assert "95% CI" in Path("out/sweep.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gamma1", "NAME=VALUES"),
        ("gamma1=0.5 --seeds 0", "--seeds must be"),
        ("gamma1=0.5 --dataset data --metric AP", "one of 'accuracy'"),
    ],
)
def test_invalid_argument_is_reported(run_cli, arguments, message):
    result = run_cli(f"sweep {arguments} -o out")
    assert result.status == 1 and message in result.err[-1]
