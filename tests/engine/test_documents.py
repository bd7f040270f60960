"""Workspaces and lessons round-trip, and an invalid file's error includes its name."""

import json
import zipfile
from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import hnet_viewer as hv
from hnet_viewer.data.scene.items import ObjectInstance, Shape, Stroke
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.engine.pipeline_helpers import compute_final_output
from tests.formats import FIXTURE_DIRECTORY

WORKSPACE_PATH, LESSON_PATH = (
    FIXTURE_DIRECTORY / "workspace-1.hnet",
    FIXTURE_DIRECTORY / "lesson-1.hlesson",
)


def assert_fixture_content(workspace):
    assert workspace.model.labels == ("mug", "teapot")
    assert (workspace.get_value("gamma1"), workspace.get_value("lam")) == (0.6, 0.5)
    assert [type(item) for item in workspace.scene.items] == [ObjectInstance, Shape, Stroke]
    assert workspace.scene.effects.noise == 0.01
    assert (workspace.context.grid, workspace.context.rule) == ("hexagon", "printed")
    assert workspace.ablated_planes == {(1, 2)}
    assert workspace.top_down.angle == 30
    assert workspace.view_state.selection == PlaneCell(PlaneRef(0, "simple", 1), 5, 6)
    assert workspace.baseline.get_value("gamma1") == 0.7
    output = compute_final_output(workspace)
    assert output.field_output.state.iteration == 12
    np.testing.assert_array_equal(
        output.field_output.state.cells, workspace.playback.start.state.cells
    )
    assert output.network_output.result.peaks.scores.size


def test_format_1_workspace_loads_completely():
    assert_fixture_content(load_file(WORKSPACE_PATH))


def test_format_1_lesson_loads_completely():
    lesson = load_file(LESSON_PATH)
    assert lesson.title == "Kanten & <Ecken>"
    assert [
        (step.caption, step.task, set(step.controls) & set(PARAMETER_SPECS))
        for step in lesson.steps
    ] == [("Première", "Drag γ₁", {"gamma1"}), ("二", "", set())]
    assert_fixture_content(lesson.steps[0].workspace)


def test_saved_workspace_gives_the_same_output(tmp_path):
    workspace = Workspace.create_default().with_values(sigma2=6, lam=0.3)
    before = compute_final_output(workspace, 50)
    workspace.with_snapshot(before.field_output.snapshot).save(tmp_path / "wrongly named.png")
    after = compute_final_output(load_file(tmp_path / "wrongly named.png"), 50)
    assert after.network_output.result.detections == before.network_output.result.detections
    np.testing.assert_array_equal(after.field_output.state.cells, before.field_output.state.cells)


def test_lesson_deduplicates_shared_arrays(tmp_path):
    lesson = Lesson.load(LESSON_PATH)
    replace(lesson, steps=lesson.steps * 20).save(tmp_path / "long.hlesson")
    lesson.save(tmp_path / "short.hlesson")
    with (
        zipfile.ZipFile(tmp_path / "long.hlesson") as long_archive,
        zipfile.ZipFile(tmp_path / "short.hlesson") as short_archive,
    ):
        assert len(long_archive.namelist()) == len(short_archive.namelist()) > 1


def list_json_entries(node):
    """Return (container, key) for every value in the JSON tree `node`."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [entry for key in keys for entry in [(node, key), *list_json_entries(node[key])]]


FUZZ_VALUES = [None, -1, 0, 3, 0.5, 10**9, 1e300, "x", [], {}, True, {"$array": "0.npy"}]


@settings(max_examples=150)
@given(data=st.data())
def test_corrupted_workspace_is_rejected_or_usable(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged.hnet"
    with zipfile.ZipFile(WORKSPACE_PATH) as original, zipfile.ZipFile(path, "w") as damaged:
        document = json.loads(original.read("document.json"))
        node, key = data.draw(st.sampled_from(list_json_entries(document)))
        node[key] = data.draw(st.sampled_from(FUZZ_VALUES))
        damaged.writestr("document.json", json.dumps(document))
        for name in set(original.namelist()) - {"document.json"}:
            damaged.writestr(name, original.read(name))
    try:
        workspace = Workspace.load(path)
    except hv.InputError as error:
        assert "damaged.hnet" in str(error)
    else:
        assert np.isfinite(
            Pipeline().compute_output(PipelineRequest(workspace)).field_output.state.r
        ).all()
