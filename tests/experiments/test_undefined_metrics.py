import csv
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.cli.commands.evaluate import _format_json, _format_text
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.engine.experiment_runner import load_builtin_report
from hnet_viewer.engine.panels.results import build_chart_content
from hnet_viewer.engine.panels.sweeps import build_sweep_table
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.sweep import run_sweep
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.evaluation_set import load_evaluation_set
from hnet_viewer.experiments.paired_comparison import compare_models
from hnet_viewer.experiments.sweep import SweepConfig
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.parameters import PARAMETER_SPECS

MAX_THETA3 = PARAMETER_SPECS["theta3"].maximum


@pytest.fixture(scope="module")
def evaluation():
    """Return an evaluation without any detection."""
    model = hv.Model.default()
    return load_evaluation_set(BUILT_IN, model, scene_count=1).evaluate_model(model).at(MAX_THETA3)


def test_precision_without_detections_is_undefined_in_every_output(evaluation):
    assert evaluation.figures["recall"] == 0 and math.isnan(evaluation.figures["precision"])
    assert "precision: undefined" in _format_text(evaluation)
    document = json.loads(_format_json(evaluation), parse_constant=pytest.fail)
    rows = [document["figures"], *document["classes"].values()]
    assert [row["precision"] for row in rows] == [None] * 6
    threshold_chart, curve_chart = (build_chart_content(evaluation.report, n, None) for n in (0, 1))
    assert threshold_chart.circles == [(pytest.approx(MAX_THETA3), 0)] and not curve_chart.circles
    assert build_chart_content(evaluation.at(0.5).report, 1, None).circles


def test_a_sweep_exports_and_saves_an_undefined_precision(evaluation, tmp_path):
    sweep = hv.sweep_parameters(evaluation.model, {"theta3": [0.5, MAX_THETA3]}, evaluation.dataset)
    view_state = ViewState(sweep=replace(sweep, metric="precision"), report=evaluation.report)
    replace(Workspace.create_default(), view_state=view_state).save(tmp_path / "sweep.hnet")
    loaded = Workspace.load(tmp_path / "sweep.hnet").view_state
    assert math.isnan(loaded.report.metrics["precision"])
    assert [row[1] for row in build_sweep_table(loaded.sweep).rows] == ["100.0%", "undefined"]
    for is_summary, column in ((False, "precision"), (True, "precision low")):
        loaded.sweep.save_csv(tmp_path / "sweep.csv", is_summary)
        rows = csv.DictReader((tmp_path / "sweep.csv").read_text("utf-8-sig").splitlines())
        assert [row[column] for row in rows] == ["1", "nan"]


def test_f1_without_objects_and_detections_is_undefined():
    workspace = Workspace.create_default()
    workspace = workspace.with_input(replace(workspace.scene, items=()))
    config = SweepConfig(workspace.model, (SweepAxis("theta3", (MAX_THETA3,)),))
    (sweep,) = run_sweep(workspace, config)
    assert math.isnan(sweep.rows[0]["F1"]) and math.isnan(sweep.summary[0]["F1"])


def test_the_stored_ppv_curves_end_with_the_last_detection():
    for chart in load_builtin_report("detection").charts:
        for sensitivity, ppv in zip(chart.curves[::2], chart.curves[1::2], strict=True):
            assert not (ppv.y[sensitivity.y[: len(ppv.y)] == 0] == 1).any()


def test_sweeps_and_comparisons_warn_of_duplicates_of_training_images(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(2, 64, 64), dtype=np.uint8)
    for name, index in (("train/duck/a", 0), ("test/duck/private", 0), ("test/duck/c", 1)):
        (path := tmp_path / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[index]).save(path)
    model = hv.Model.default()
    expected = "Copies of training images inflate the metrics: 1 of 2 scored images."
    assert hv.sweep_parameters(model, {"theta3": [0.5]}, tmp_path).notes.count(expected) == 1
    assert compare_models(model, model, tmp_path).warnings.count(expected) == 1
    assert hv.evaluate(model, tmp_path).summary.count("Copies of training images") == 1
