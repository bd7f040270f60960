"""The tabs and pages of format 2, in released files and after `render --view`."""

import json
import zipfile
from dataclasses import replace

import pytest

from hnet_viewer.cli import main
from hnet_viewer.cli.commands import render
from hnet_viewer.engine.panels.layouts import TABS, get_displayed_page
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.state.view_state import ViewState
from tests.formats import FIXTURE_DIRECTORY

RELEASED_PAGES = {
    "overview": {"": "Overview"},
    "steps": {
        "": "Convolution", "filter": "Convolution", "compete": "Competition", "pool": "Pooling",
        "detect": "Peaks", "trace": "Trace back", "context": "Context cell",
    },
    "network": {"": "All planes"},
    "profiles": {
        "": "Learned", "learned": "Learned", "kernels": "Kernels", "parts": "Parts (V ≈ WH)",
    },
    "detection": {"": "Detection"},
    "context": {
        "": "Fields", "fields": "Fields", "match": "Match", "sobel": "Sobel",
        "rules": "Both r rules", "top-down": "Top-down",
    },
    "train": {
        "": "Train layer 2", "parts": "Train layer 2", "units": "Train layer 3", "runs": "Two runs",
    },
    "experiments": {"": "From the papers", "papers": "From the papers", "evaluate": "Your images"},
    "sweep": {"": "Sweep"},
    "compare": {"": "Compare"},
    "custom": {"": "Side by side"},
}  # fmt: skip
"""The title of the equivalent page, by released tab and page."""
CASES = [(tab, *item) for tab, pages in RELEASED_PAGES.items() for item in pages.items()]


def get_page_title(workspace):
    tab, page = get_displayed_page(workspace)
    return TABS[tab][page].title


def test_each_released_page_opens_on_its_equivalent(tmp_path):
    with (
        zipfile.ZipFile(FIXTURE_DIRECTORY / "every-field-2.hlesson") as source,
        zipfile.ZipFile(tmp_path / "pages.hlesson", "w") as target,
    ):
        document = json.loads(source.read("document.json"))
        template = json.dumps(document["content"]["steps"][0] | {"answer": None})
        steps = document["content"]["steps"] = [json.loads(template) for _ in CASES]
        for step, (tab, page, _) in zip(steps, CASES, strict=True):
            step["workspace"]["look"].update(tab=tab, page=page, panels=["v"])
        for name in source.namelist():
            target.writestr(
                name, json.dumps(document) if name == "document.json" else source.read(name)
            )
    lesson = load_file(tmp_path / "pages.hlesson")
    assert [get_page_title(step.workspace) for step in lesson.steps] == [c[2] for c in CASES]


@pytest.mark.usefixtures("qapp")
def test_render_accepts_each_released_view_and_page(monkeypatch, tmp_path):
    path = FIXTURE_DIRECTORY / "every-field-2.hnet"
    workspace, titles = load_file(path), []
    workspace = replace(workspace, view_state=ViewState(panels=("v",)))
    monkeypatch.setattr(render, "_load_document", lambda _: workspace)
    monkeypatch.setattr(
        "hnet_viewer.gui.launch.render_figure",
        lambda figure, *_: titles.append(get_page_title(figure.workspace)),
    )
    for tab, page, _ in CASES:
        assert main(["render", "-o", str(tmp_path / "a.png"), "--view", tab, "--page", page]) == 0
    assert titles == [title for *_, title in CASES]
