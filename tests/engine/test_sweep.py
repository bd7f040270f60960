"""Sweeps of a workspace: on its current image, and the state of a stored result."""

import math
from dataclasses import replace

from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.engine.panels.sweeps import build_sweep_table
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.sweep import apply_sweep_point, list_sweep_changes, run_sweep
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.evaluation_set import load_evaluation_set
from hnet_viewer.experiments.sweep import SweepConfig
from hnet_viewer.experiments.sweep_result import SweepAxis


def test_point_score_matches_direct_inference():
    workspace = Workspace.create_default()
    axes = SweepAxis.from_range("theta1", 0.02, 0.2, 3), SweepAxis.from_range("sigma2", 3, 8, 2)
    results = list(run_sweep(workspace, SweepConfig(workspace.model, axes)))
    assert [len(result.points) for result in results] == [1, 2, 3, 4, 5, 6]
    applied = apply_sweep_point(results[-1].points[4], workspace)
    assert (applied.get_value("theta1"), applied.get_value("sigma2")) == (0.11, 8)
    assert results[-1].rows[4]["highest score"] == run_network(applied).result.peaks.scores.max()
    assert "F1 low" not in results[-1].summary[0]


def test_image_without_ground_truth_has_no_f1_score():
    workspace = Workspace.create_default().with_new_scene(SAMPLES["Cat"]())
    (result,) = run_sweep(workspace, SweepConfig(workspace.model, (SweepAxis("theta3", (0.1,)),)))
    assert result.metric_names == ("highest score", "detection count")


def test_dataset_sweep_is_saved_and_depends_only_on_the_fixed_parameters(tmp_path):
    workspace = Workspace.create_default()
    config = SweepConfig(workspace.model, (SweepAxis("theta3", (0.1, 1.1)),))
    *_, result = run_sweep(workspace, config, {"duck": load_builtin_class("duck").views[:3]})
    replace(workspace, view_state=ViewState(sweep=result)).save(tmp_path / "a.hnet")
    loaded = Workspace.load(tmp_path / "a.hnet").view_state.sweep
    assert (loaded.rows, loaded.summary) == (result.rows, result.summary)
    unaffected = workspace.with_new_scene(SAMPLES["Cat"]()).with_values(theta3=0.2, lam=1)
    assert list_sweep_changes(unaffected, loaded) == []
    assert list_sweep_changes(workspace.with_values(sigma2=2), loaded) == ["σ₂ 6 → 2"]


def test_precision_without_detections_is_displayed_as_undefined():
    workspace = Workspace.create_default().with_values(theta1=0.3)
    config = SweepConfig(workspace.model, (SweepAxis("theta3", (1.2,)),), metric="precision")
    dataset = load_evaluation_set("built-in", workspace.model, scene_count=1).dataset
    (result,) = run_sweep(workspace, config, dataset)
    assert math.isnan(result.rows[0]["precision"])
    assert build_sweep_table(result).rows == [("1.2", "undefined", "")]
