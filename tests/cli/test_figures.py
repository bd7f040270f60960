"""Tests of the commands that draw with Qt: `render` and `experiment`."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from hnet_viewer.engine.workspace import Workspace

pytestmark = pytest.mark.usefixtures("qapp")


@pytest.mark.parametrize("view", ["overview", "network", "profiles", "detection", "context"])
def test_each_view_is_rendered_at_the_requested_size(run_cli, view):
    assert run_cli(f"render scene.png -o out.png --view {view} --size 701x433").status == 0
    image = Image.open("out.png")
    assert image.size == (701, 433) and np.asarray(image).std() > 20


def test_vector_figures(run_cli, working_directory):
    run_cli("render -o out.svg --view detection --caption --gamma1 0.55")
    run_cli("render -o out.pdf --view detection")
    text = " ".join(ElementTree.parse("out.svg").getroot().itertext())
    assert "duck" in text and "0.55" in text
    assert (working_directory / "out.pdf").read_bytes().startswith(b"%PDF")


def test_flags_change_a_workspace_as_if_they_were_saved_in_it(run_cli):
    Workspace.create_default().save("plain.hnet")
    Workspace.create_default().with_values(gamma1=0.2, lam=2).save("changed.hnet")
    images = []
    for arguments in ("plain.hnet", "changed.hnet", "plain.hnet --gamma1 0.2 --lambda 2"):
        run_cli(f"render {arguments} -o out.png --size 600x400")
        images.append(Image.open("out.png").tobytes())
    assert images[0] != images[1] == images[2]


def test_printed_experiment_metrics_equal_the_saved_ones(
    run_cli, objects_directory, working_directory
):
    result = run_cli("experiment classification -o new/results --objects objects --recipe paper")
    output_directory = working_directory / "new" / "results"
    with (output_directory / "classification-figures.csv").open(encoding="utf-8-sig") as file:
        saved = {name: float(value) for name, value in list(csv.reader(file))[1:]}
    printed = {
        name: float(text.removesuffix("%")) / 100
        for name, text in (line.rsplit(": ", 1) for line in result.out)
    }
    assert result.status == 0 and saved and printed == pytest.approx(saved, abs=1e-3)
    assert {path.suffix for path in output_directory.iterdir()} == {".csv", ".png", ".svg"}


@pytest.mark.parametrize(
    ("line", "expected_warning"),
    [
        ("render competition -o out.png --size 900x600 --gamma1 0", "ignoring --size, --gamma1"),
        ("experiment detection -o scene.png --grid hexagon", "ignoring --grid"),
        ("experiment invariance -o scene.png --seed 0", "ignoring --seed"),
    ],
)
def test_ignored_flags_print_a_warning(run_cli, line, expected_warning):
    assert expected_warning in run_cli(line).err[0]  # The invalid output then ends the command.


def test_paper_figure_takes_parameter_and_theme_flags(run_cli):
    result = run_cli("render --figure teichert-2 -o out.png --size 370x415 --theme dark --lambda 2")
    image = Image.open("out.png")
    assert result.status == 0 and image.size == (370, 415) and max(image.getpixel((0, 0))) < 60
    assert json.loads(image.text["Provenance"])[0]["settings"]["lam"] == 2
