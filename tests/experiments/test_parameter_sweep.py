"""`sweep_parameters` against direct evaluations, refits and context fields."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.experiments import context_scorer, evaluation_set
from hnet_viewer.experiments.context_scorer import compute_edge_error
from hnet_viewer.experiments.evaluation_set import EvaluationSet, load_evaluation_set
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.network.training import pipeline


@pytest.fixture(scope="module")
def objects():
    return ObjectSet("two", load_builtin_objects().objects[:2])


@pytest.fixture(scope="module")
def dataset(objects):
    return {entry.label: entry.views[2:40:10] for entry in objects.objects}


@pytest.fixture(scope="module")
def model(objects):
    return hv.train(objects.select_training_views(), recipe="paper", views=4, seed=5)


def record_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def test_fixed_dataset_is_scored_once_and_equals_evaluate(model, dataset, monkeypatch, tmp_path):
    calls = record_calls(monkeypatch, EvaluationSet, "evaluate_model")
    parameters = {"theta3": [0, 1.2], "gamma1": [0.9, 0.3]}
    result = hv.sweep_parameters(model, parameters, dataset, seeds=[4, 5])
    assert len(calls) == 2
    assert result.rows == [
        {"theta3": theta3, "gamma1": gamma1, "refit": False, "seed": seed}
        | hv.evaluate(model.with_parameters(theta3=theta3, gamma1=gamma1), dataset).figures
        for gamma1 in (0.9, 0.3)
        for theta3 in (0, 1.2)
        for seed in (4, 5)
    ]
    assert "other values of γ₁. A refit may change the conclusion" in result.notes[0]
    assert "measured once" in result.notes[-1]
    result.save_csv(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        saved = [float(row["accepted"]) for row in csv.DictReader(file)]
    assert saved == [row["accepted"] for row in result.rows]


def test_built_in_scenes_vary_with_the_seed(model, monkeypatch):
    monkeypatch.setattr(evaluation_set, "SCENE_COUNT", 2)
    result = hv.sweep_parameters(model, {"sigma2": np.array([3])}, seeds=[1, 7])
    changed = model.with_parameters(sigma2=3)
    for row, seed in zip(result.rows, (1, 7), strict=True):
        expected = hv.evaluate(changed, load_evaluation_set("built-in", model, seed).dataset)
        assert row == {"sigma2": 3, "refit": False, "seed": seed} | expected.figures
    (summary,), scores = result.summary, [row["AP"] for row in result.rows]
    assert scores[0] != scores[1]
    assert "seeds 1, 7;" in result.provenance.format_caption()
    assert summary["AP low"] < summary["AP"] == np.mean(scores) < summary["AP high"]


def test_one_refit_per_seed_serves_all_layer3_values(model, dataset, monkeypatch):
    calls = record_calls(monkeypatch, pipeline, "_fit_model")
    parameters = {"sigma3": [1, 4], "gamma1": [0.2, model.parameters.gamma1]}
    result = hv.sweep_parameters(model, parameters, dataset, refit="both", seeds=[5, 6])
    # At its trained values and its own seed, the model is its own refit.
    assert [(call[4].gamma1, call[3].seed) for call in calls] == [(0.2, 5), (0.2, 6), (0.7, 6)]
    assert [row["seed count"] for row in result.summary] == [2] * 8
    expected = hv.refit(model.with_parameters(gamma1=0.2)).with_parameters(sigma3=4)
    point = result.points[5]
    assert (point.model.fingerprint, point.model.parameters) == (
        expected.fingerprint,
        expected.parameters,
    )
    assert point.runs[0].metrics == hv.evaluate(expected, dataset).figures
    assert result.points[1].model.fingerprint == model.fingerprint


def test_context_sweep_counts_the_iterations_of_a_direct_run(model, monkeypatch):
    image = np.zeros((32, 32))
    image[8:24, 8:24] = 1
    result = hv.sweep_parameters(model, {"lam": [0.05, 2]}, {"square": [image]}, refit=True)
    for row in result.rows:
        field = hv.ContextField(np.float32(image), lam=row["lam"])
        field.step(int(row["iterations"]) - 1)
        assert not field.converged
        field.step()
        assert field.converged and not row["refit"]
    monkeypatch.setattr(context_scorer, "IMAGE_COUNT", 1)
    first, second = hv.sweep_parameters(model, {"lam": [1]}, seeds=[0, 1]).rows
    assert first["edge error"] != second["edge error"]
    assert min(first["match score"], second["match score"]) > 0.7


def test_edge_error_is_the_distance_to_the_nearest_edge_point():
    image = np.zeros((6, 10))
    image[:, 3:] = 1  # The edge is at x = 3.
    state = hv.ContextField(image).state()
    assert compute_edge_error(state, image) == pytest.approx(abs(np.arange(10) + 0.5 - 3).mean())
    cells = state.cells.copy()
    cells[3] = 3
    assert compute_edge_error(replace(state, cells=cells), image) == 0
    assert compute_edge_error(state, 0 * image) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parameters": {"gama": [1]}}, "one of gamma1.*got 'gama'"),
        ({"parameters": {"gamma1": [0.1, 2]}}, "gamma1 must be from 0 to 0.99, got 2"),
        ({"parameters": {"gamma1": 0.5}}, "gamma1 must be a sequence"),
        ({"parameters": {"gamma1": [0.5, 0.5]}}, "distinct"),
        ({"parameters": {}}, "1 or 2 different parameters, got none"),
        ({"parameters": {"gamma1": [0.5], "lam": [1]}}, "got gamma1 and lam"),
        ({"refit": "yes"}, "refit must be"),
        ({"seeds": [1, 1]}, "seeds must be"),
        ({"seeds": 3}, "seeds must be"),
    ],
)
def test_invalid_argument_raises(model, arguments, message):
    with pytest.raises(hv.InputError, match=message):
        hv.sweep_parameters(model, **{"parameters": {"gamma1": [0.5]}} | arguments)


def test_axis_is_parsed_from_a_list_or_a_range():
    assert SweepAxis.from_text("gamma1", " 0.3,0.55  0.9").values == (0.3, 0.55, 0.9)
    assert SweepAxis.from_text("lam", "0.01:1:3").values == (0.01, 0.1, 1)
    assert SweepAxis.from_text("sigma2", "1,5; 3").values == (1.5, 3)
    assert SweepAxis.from_text("sigma2", "1,5 ").values == (1, 5)
    assert SweepAxis.from_text("lam", "0,01:1:3").values == (0.01, 0.1, 1)
    for text in ("low", "1:2", "", "0:1:3", "0.1:1:99999"):
        with pytest.raises(hv.InputError, match="lam must"):
            SweepAxis.from_text("lam", text)
