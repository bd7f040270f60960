"""Test sets that are scored repeatedly, and bootstrap intervals of their metrics."""

from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.experiments.evaluation_set import (
    ImageCache,
    load_evaluation_set,
    select_test_objects,
)
from hnet_viewer.experiments.intervals import compute_intervals, compute_paired_intervals
from hnet_viewer.experiments.metrics.resampling import compute_weighted_metrics


@pytest.fixture(scope="module")
def detection():
    model = hv.Model.default().with_parameters(gamma1=0.9, theta3=0.3)
    return load_evaluation_set("built-in", model, scene_count=4).evaluate_model(model)


@pytest.fixture(scope="module")
def classification():
    views = hv.read_dataset("built-in").test[::60]
    labels = ["unknown", *(sample.label for sample in views[:3] + views[4:])]
    return hv.evaluate(hv.Model.default(), ([sample.image() for sample in views], labels))


@pytest.mark.parametrize("task", ["detection", "classification"])
def test_weighted_metrics_equal_those_of_repeated_images(task, request):
    evaluation = request.getfixturevalue(task)
    results = evaluation.scores.image_results
    weights = np.random.default_rng(0).multinomial(9, [1 / len(results)] * len(results), 10)
    actual = compute_weighted_metrics(evaluation.scores, evaluation.theta3, weights.astype(float))
    for index, counts in enumerate(weights):
        repeated = tuple(results[n] for n in np.repeat(range(len(results)), counts))
        expected = replace(evaluation.scores, image_results=repeated).compute_metrics(
            evaluation.theta3
        )
        assert {name: actual[name][index] for name in expected} == pytest.approx(expected)


def test_interval_of_a_rate_is_binomial_and_repetition_does_not_narrow_it(classification):
    correct = next(p for p in classification.scores.image_results if p.label == p.sample.label)
    results = (correct,) * 300 + (correct._replace(label="other"),) * 100
    evaluation = replace(
        classification, scores=replace(classification.scores, image_results=results)
    )
    margin = 1.96 * np.sqrt(0.75 * 0.25 / 400)
    interval = compute_intervals([evaluation])["accuracy"]
    assert interval == pytest.approx((0.75, 0.75 - margin, 0.75 + margin), abs=0.006)
    assert compute_intervals([evaluation] * 3)["accuracy"] == pytest.approx(interval)
    other_seed = replace(
        evaluation,
        model=hv.Model.default("paper"),
        scores=replace(evaluation.scores, image_results=(correct,) * 400),
    )
    _, low, high = compute_intervals([evaluation, other_seed])["accuracy"]
    assert low < 0.75 and high == 1


def test_paired_interval_cancels_the_variation_between_images(detection, classification):
    _, low, high = compute_intervals([detection])["AP"]
    assert low < high
    differences = compute_paired_intervals([detection], [detection.at(1.2)])
    assert differences["AP"] == (0, 0, 0)
    assert differences["recall"].mean == -detection.figures["recall"]
    assert differences["recall"].excludes_zero
    with pytest.raises(hv.InputError, match="same images"):
        compute_paired_intervals([detection], [classification])


def test_built_in_scenes_depend_on_the_seed_and_show_held_out_views():
    model = hv.Model.default().renamed("duck", "bird")
    first, repeated, second = (
        load_evaluation_set("built-in", model, seed, scene_count=1) for seed in (0, 0, 1)
    )
    assert first.samples[0].boxes == repeated.samples[0].boxes != second.samples[0].boxes
    assert first.evaluate_model(model).figures["recall"] >= 0.8
    objects, reused_labels = select_test_objects(model)
    assert objects.labels == model.labels and not reused_labels
    for tested, trained in zip(objects.objects, model.training_set.objects, strict=True):
        assert not {v.tobytes() for v in tested.views} & {v.tobytes() for v in trained.views}


def test_built_in_scenes_report_classes_without_held_out_views():
    model = hv.Model.default()
    entry = model.training_set.objects[0]
    model = model.with_object_class(replace(entry, views=entry.views[:, ::-1]))
    (note,) = load_evaluation_set("built-in", model, scene_count=1).dataset.notes
    assert f"training views of {entry.label} on" in note


def test_cache_decodes_each_image_once_within_its_limit(monkeypatch):
    samples = hv.read_dataset((np.zeros((3, 8, 8)), ["a"] * 3)).training
    decoded, decode = [], Sample.image
    monkeypatch.setattr(Sample, "image", lambda sample: decoded.append(sample) or decode(sample))
    cache = ImageCache(max_bytes=2 * 8 * 8 * 4)
    for sample in samples * 2:
        cache.load_image(sample)
    assert decoded == [*samples, samples[2]]
