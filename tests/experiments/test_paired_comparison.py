"""The comparison of A and B, checked against a separate evaluation of each image."""

import csv
from collections import Counter

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.datasets.dataset import Dataset
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.engine.panels.paired_comparison import _format_metric_row
from hnet_viewer.experiments.evaluation_set import EvaluationSet, load_evaluation_set
from hnet_viewer.experiments.intervals import Interval, draw_resample_weights
from hnet_viewer.experiments.paired_comparison import (
    MetricDifference,
    Outcome,
    compare_models,
    write_comparison_csv,
)
from tests.engine.small_models import get_small_model

VIEWS = {"duck": load_builtin_class("duck").views[:2]}


def test_changed_images_equal_those_of_separate_evaluations(tmp_path):
    model_a = get_small_model()
    model_b = model_a.with_parameters(theta3=1.1)
    test_set = load_evaluation_set("built-in", model_a, scene_count=2)
    comparison = compare_models(model_a, model_b, test_set.dataset)
    expected = {}
    for sample in test_set.samples:
        dataset = Dataset("one image", (), test=(sample,))
        a, b = (len(hv.evaluate(model, dataset).mistakes) for model in (model_a, model_b))
        expected |= {sample.name: b - a} if a != b else {}
    actual = {image.sample.name: image.error_difference for image in comparison.changed_images}
    assert actual == expected and expected
    assert {image.outcome for image in comparison.changed_images} == {Outcome.WORSE}
    recall = next(metric for metric in comparison.metrics if metric.key == "recall")
    a, b = (test_set.evaluate_model(model).figures["recall"] for model in (model_a, model_b))
    assert (recall.a, recall.b, recall.difference.mean) == pytest.approx((a, b, b - a))

    write_comparison_csv(comparison, tmp_path)
    metrics, images, provenance = (
        {row[0]: row[1:] for row in csv.reader(path.read_text("utf-8-sig").splitlines())}
        for path in (tmp_path / f"comparison-{n}.csv" for n in ("metrics", "images", "provenance"))
    )
    assert (metrics["metric"][-1], metrics["recall"][-1]) == ("verdict", "worse")
    assert metrics["AP"][-1] == "not significant"
    assert [*map(float, metrics["recall"][:-1])] == pytest.approx(
        [*recall[1:3], *recall.difference], 1e-5
    )
    assert all(images[name][:2] == ["worse", str(count)] for name, count in expected.items())
    assert f"model {model_a.fingerprint[:8]}," in comparison.provenance.format_caption()
    assert provenance["models.1.parameters.theta3"] == ["1.1"]
    assert provenance["settings.from A to B"] == ["θ₃ 0.5 → 1.1"]


def test_unchanged_network_is_evaluated_once(monkeypatch):
    gamma_counts, evaluate_model = Counter(), EvaluationSet.evaluate_model

    def count_and_evaluate(self, model, progress):
        gamma_counts[model.parameters.gamma1] += 1
        return evaluate_model(self, model, progress)

    monkeypatch.setattr(EvaluationSet, "evaluate_model", count_and_evaluate)
    model = get_small_model()
    first = compare_models(model, model, VIEWS)
    assert not first.changed_images and not any(metric.outcome for metric in first.metrics)
    assert "no test split" in first.warnings[0]
    changed = model.with_parameters(gamma1=0.9)
    warning = compare_models(model, changed, VIEWS, previous=first).warnings[0]
    assert warning.startswith("B is without refit") and "γ₁. A refit may change" in warning
    assert gamma_counts == {0.55: 1, 0.9: 1}
    compare_models(model, changed, {"duck": VIEWS["duck"][:1]}, previous=first)
    assert gamma_counts == {0.55: 2, 0.9: 2}


@pytest.mark.parametrize(
    ("key", "low", "expected"),
    [
        ("recall", 0.1, Outcome.BETTER),
        ("recall", -0.1, None),
        ("false alarms per picture", 0.1, Outcome.WORSE),
        ("accepted", 0.1, Outcome.DIFFERENT),
    ],
)
def test_outcome_follows_the_direction_of_the_metric(key, low, expected):
    assert MetricDifference(key, 0, 0.2, Interval(0.2, low, 0.3)).outcome is expected


@pytest.mark.parametrize("key", "abcdef")
def test_two_improved_images_are_not_significant(key):
    """13% of the resamples contain neither image, so the exact lower bound is 0."""
    differences = np.arange(140) < 2
    resamples = draw_resample_weights(140, key) @ differences / 140
    assert not Interval.from_resamples(differences.mean(), resamples).excludes_zero


def test_precision_without_detections_is_undefined():
    model = get_small_model()
    dataset = load_evaluation_set("built-in", model, scene_count=1).dataset
    comparison = compare_models(model, model.with_parameters(theta1=0.3, theta3=1.2), dataset)
    assert np.isnan(comparison.evaluations[1].figures["precision"])
    _, verdict, a, b, *_ = _format_metric_row(comparison.metrics[0])
    assert verdict == b == "undefined" and a.endswith("%")


@pytest.mark.parametrize(
    ("key", "low", "expected"),
    [
        ("AP50", 0.0002, "+0.0002 to +0.005"),
        ("AP50", 0, "+0.000 to +0.005"),
        ("recall", 0.00003, "+0.003% to +0.5%"),
    ],
)
def test_significant_bound_is_not_rounded_to_zero(key, low, expected):
    metric = MetricDifference(key, 0, 0.002, Interval(0.002, low, 0.005))
    assert _format_metric_row(metric)[-1] == expected
