"""Tests that run the manual's examples unmodified."""

import re
import shutil
from unittest.mock import patch

import pytest

from hnet_viewer.experiments import invariance
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.training.factorization import RULES
from tests.cli.manual import DOCS, read_code_blocks


@pytest.fixture(autouse=True)
def example_files(working_directory, objects_directory, qapp, monkeypatch):
    monkeypatch.setattr("hnet_viewer.gui.launch.open_window", lambda *_, **__: "a window")
    (working_directory / "photos").mkdir()
    shutil.copy("corner.png", "photos")
    shutil.copy("corner.png", "drawing.png")
    shutil.copy("scene.png", "photo.jpg")


def test_shell_examples(run_cli, monkeypatch):
    monkeypatch.setattr(invariance, "_SWEEPS", invariance._SWEEPS[:1])  # One sweep, for speed.
    blocks = *read_code_blocks("commands.md", "sh"), *read_code_blocks("tuning.md", "sh")
    for line in "".join(blocks).splitlines():
        assert run_cli(line.removeprefix("hnet-viewer")).status == 0, line


@pytest.mark.parametrize(
    ("page", "last_variable"),
    [
        ("commands.md", "window"),
        ("context.md", "referenced_gradient"),
        ("network.md", "average_model"),
        ("training.md", "svd_model"),
        ("tuning.md", "ablation"),
    ],
)
@patch.dict(POOLING_METHODS)  # Examples register a pooling function and a learning rule.
@patch.dict(RULES)
def test_python_examples(page, last_variable):
    namespace = {}
    exec("".join(read_code_blocks(page, "python")), namespace)
    assert last_variable in namespace


def test_dataset_examples(run_cli):
    (line,), (script,) = (
        read_code_blocks("datasets.md", "sh"),
        read_code_blocks("datasets.md", "python"),
    )
    namespace = {}
    exec(script, namespace)
    assert (
        run_cli(line.removeprefix("hnet-viewer")).status == 0 and namespace["evaluation"].mistakes
    )


def test_readme_example(capsys):
    exec("".join(read_code_blocks("../README.md", "python")), {})
    assert "duck" in capsys.readouterr().out


def test_every_link_and_image_exists():
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md"):
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in slugs, (page.name, name, anchor)
