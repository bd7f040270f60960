"""Captions and the out-of-date mark derive from a result's provenance."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import LoadedObjects
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.captions import encode_captions, list_live_captions, list_result_captions
from hnet_viewer.engine.experiment_runner import (
    PAPER_EXPERIMENTS,
    get_evaluation,
    load_builtin_report,
    update_report,
)
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.sweep import apply_sweep_point, run_sweep
from hnet_viewer.engine.workspace import ContextConfig, Workspace
from hnet_viewer.experiments.report import write_csv
from hnet_viewer.experiments.sweep import SweepConfig
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.network.training import pipeline
from tests.engine.small_models import get_small_model

NO_RESULTS = JobResults()


@pytest.fixture(scope="module")
def workspace():
    duck = ObjectInstance(load_builtin_class("duck"), 0, 48, 48)
    scene = Scene(np.zeros((96, 96), np.float32), (duck,), name="secret.png", has_ground_truth=True)
    return Workspace(get_small_model(), scene, ContextConfig(Scene(np.eye(16, dtype=np.float32))))


@pytest.fixture(scope="module")
def evaluation():
    return hv.evaluate(get_small_model(), {"duck": load_builtin_class("duck").views[:2]})


def add_sweep_result(workspace, name="gamma1", should_refit=False):
    config = SweepConfig(workspace.model, (SweepAxis(name, (0.2, 0.4)),), should_refit, (0,))
    *_, result = run_sweep(workspace, config)
    return replace(workspace, view_state=ViewState("experiments", "sweep", sweep=result))


def show_report(workspace, report):
    page = "evaluate" if report.name == "evaluation" else "papers"
    return replace(
        workspace, view_state=ViewState("experiments", page, experiment=report.name, report=report)
    )


def get_caption(workspace, results=NO_RESULTS):
    (caption,) = list_result_captions(workspace, results)
    return caption


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda w: w.with_values(gamma1=0.9, lam=1), []),
        (lambda w: w.with_values(sigma2=2), ["σ₂ 6 → 2"]),
        (lambda w: w.with_model(get_small_model("paper")), ["the model has changed"]),
        (lambda w: w.with_input(replace(w.scene, items=())), ["the input data has changed"]),
        (lambda w: replace(w, pyramid=True), ["search single-scale → multi-scale"]),
        (lambda w: replace(w, ablated_planes=frozenset({(0, 1)})), ["ablated planes none → Ŝ¹:2"]),
    ],
)
def test_sweep_keeps_its_caption_and_lists_changed_inputs(workspace, edit, expected):
    swept = add_sweep_result(workspace)
    caption = get_caption(edit(swept))
    assert caption.changes == expected
    assert ("out of date" in caption.format_warning()) == bool(expected)
    assert caption.format_text() == get_caption(swept).format_text()
    assert "robust recipe" in caption.format_text() and "γ₁" not in caption.format_text()
    assert not list_live_captions(swept, NO_RESULTS, 0)


def test_context_sweep_ignores_the_network(workspace):
    swept = add_sweep_result(workspace, "lam")
    assert not get_caption(swept.with_model(get_small_model("paper")).with_values(lam=3)).changes
    assert get_caption(swept.with_values(contrast=0.1)).changes == ["Δv 0 → 0.1"]


def test_applying_a_refitted_point_keeps_the_sweep_up_to_date(workspace, monkeypatch):
    def fake_refit(model, *_, **__):
        calibrated = model.with_parameters(theta3=model.parameters.gamma1)
        return replace(calibrated, trained_parameters=calibrated.parameters)

    monkeypatch.setattr(pipeline, "refit", fake_refit)
    swept = add_sweep_result(workspace, should_refit=True)
    refitted = apply_sweep_point(swept.view_state.sweep.points[1], swept)
    assert refitted.model.fingerprint != workspace.model.fingerprint
    assert not get_caption(refitted).changes


def test_provenance_round_trips_and_omits_image_names(workspace, tmp_path):
    (swept := add_sweep_result(workspace)).save(tmp_path / "a.hnet")
    caption = get_caption(Workspace.load(tmp_path / "a.hnet"))
    assert caption == get_caption(swept) and not caption.changes
    assert "secret" not in caption.format_text() + encode_captions([caption])


def test_result_without_provenance_is_not_attributed_to_the_current_model(workspace, evaluation):
    old_sweep = replace(add_sweep_result(workspace).view_state.sweep, provenance=None)
    old_report = replace(evaluation.report, provenance=None)
    results = JobResults(evaluation=evaluation)
    for displayed in (
        replace(workspace, view_state=ViewState("experiments", "sweep", sweep=old_sweep)),
        show_report(workspace, old_report),
    ):
        caption = get_caption(displayed, results)
        assert "may be out of date" in caption.format_warning()
        assert "recipe" not in caption.format_text()
        assert json.loads(encode_captions([caption]))[0]["recorded"] is False
        assert get_evaluation(displayed, results) is None


def test_evaluation_follows_theta3_of_its_own_model_only(workspace, evaluation):
    results = JobResults(evaluation=evaluation)
    displayed = show_report(workspace, evaluation.report)
    adjusted = displayed.with_values(theta3=1.2)
    assert (
        update_report(adjusted, results).view_state.report.metrics
        == evaluation.at(1.2).report.metrics
    )
    assert not get_caption(adjusted, results).changes
    # As after loading: no scores in memory.
    assert get_caption(adjusted).changes == ["θ₃ 0.5 → 1.2"]
    assert get_evaluation(displayed.with_model(get_small_model("paper")), results).theta3 == 0.5


def test_dataset_fingerprint_depends_on_pixels_and_labels(evaluation):
    views = load_builtin_class("duck").views
    datasets = {"duck": views[:2]}, {"duck": views[1:3]}, {"mug": views[:2]}
    fingerprints = [hv.evaluate(get_small_model(), d).dataset_fingerprint for d in datasets]
    assert fingerprints[0] == evaluation.dataset_fingerprint and len(set(fingerprints)) == 3


@pytest.mark.parametrize("name", PAPER_EXPERIMENTS)
def test_stored_reports_are_up_to_date_and_only_invariance_depends_on_sliders(name):
    workspace = replace(
        Workspace.create_default(), view_state=ViewState("experiments", "papers", experiment=name)
    )
    caption = get_caption(workspace)
    assert caption.format_text().startswith(f"Stored {name}") and not caption.format_warning()
    assert bool(get_caption(workspace.with_values(gamma1=0.1)).changes) == (name == "invariance")


def test_experiment_is_out_of_date_once_other_objects_are_chosen(workspace):
    displayed = show_report(workspace, replace(load_builtin_report("rejection")))
    other = JobResults(dataset=LoadedObjects(load_builtin_objects().select_classes(["duck"]), ""))
    assert get_caption(displayed, other).changes == ["the input data has changed"]


def test_comparison_is_captioned_for_both_sides(workspace):
    compared = replace(
        workspace.with_values(gamma1=0.2),
        baseline=workspace,
        view_state=ViewState("experiments", "compare"),
    )
    captions = list_live_captions(compared, NO_RESULTS, 0)
    values = {c.subject: c.provenance.models[0].parameters["gamma1"] for c in captions}
    assert values == {"A": 0.55, "B": 0.2}


def test_csv_provenance_lists_its_tables(evaluation, tmp_path):
    paths = write_csv(evaluation.report, tmp_path, ["γ₁ 0.55 → 0.99"])
    with (tmp_path / "evaluation-provenance.csv").open(encoding="utf-8-sig") as file:
        rows = dict(csv.reader(file))
    assert rows["models.0.fingerprint"] == get_small_model().fingerprint
    assert rows["models.0.parameters.gamma1"] == "0.55"
    assert rows["out_of_date.0"] == "γ₁ 0.55 → 0.99"
    assert [rows[f"files.{index}"] for index in range(len(paths))] == [p.name for p in paths]
