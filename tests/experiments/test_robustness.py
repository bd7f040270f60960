"""Robustness curves, compared with a separate search of each scene."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.errors import InputError
from hnet_viewer.experiments import robustness
from hnet_viewer.experiments.robustness import (
    Perturbation,
    RobustnessOptions,
    create_trials,
    render_trials,
    run_robustness,
)
from hnet_viewer.experiments.sweep_result import SweepAxis
from tests.engine.small_models import get_small_model

SCALES = (0.6, 0.8, 1)


def test_rates_equal_those_of_separate_scenes(monkeypatch):
    monkeypatch.setattr(robustness, "AXES", (robustness.AXES[1]._replace(values=SCALES),))
    monkeypatch.setattr(robustness, "_MOSAIC_SCENE_COUNT", 3)
    model, options = (
        get_small_model(),
        RobustnessOptions(SweepAxis("theta3", (0.4, 1.2)), scene_count=4),
    )
    reports = list(run_robustness(model, options))
    assert [report.charts[0].curves[0].x.size for report in reports] == [1, 2, 3]

    def is_detected(trial, scale, theta3):
        instance = replace(trial.instance, size=64 * scale)
        image = Scene(trial.background.copy(), (instance,)).image
        return any(
            detection.label == instance.object_class.label
            and math.hypot(detection.x - instance.x, detection.y - instance.y) <= instance.size / 4
            for detection in model.with_parameters(theta3=theta3).run(image).detections
        )

    trials, curves = create_trials(model, None, 4, 0), reports[-1].charts[0].curves
    expected = [
        [np.mean([is_detected(trial, scale, theta3) for trial in trials]) for scale in SCALES]
        for theta3 in options.varied.values
    ]
    assert [curve.y.tolist() for curve in curves] == expected
    assert expected[0] != expected[1] and expected[0][0] < expected[0][-1] == 1
    assert [curve.name for curve in curves] == ["θ₃ = 0.4", "θ₃ = 1.2"]
    assert curves[0].y_low[-1] == pytest.approx(4 / (4 + 1.96**2), abs=1e-4)
    assert "theta3" not in reports[-1].provenance.models[0].parameters


def test_every_perturbation_changes_the_scenes_reproducibly():
    trials = create_trials(get_small_model(), "duck", 2, 0)
    original, boxes = render_trials(trials, Perturbation())
    assert [box.label for box in boxes] == ["duck", "duck"]
    for axis in robustness.AXES:
        perturbation = Perturbation(**{axis.field: axis.values[1]})
        first, second = (render_trials(trials, perturbation)[0] for _ in range(2))
        assert np.array_equal(first, second) and not np.array_equal(first, original), axis.field


@pytest.mark.parametrize(
    ("seen_labels", "expected"),
    [
        ((), "views not seen in training"),
        (("duck",), "1 with views seen in training (optimistic)"),
        (("duck", "mug"), "views seen in training (optimistic)"),
    ],
)
def test_report_states_whether_views_were_seen_in_training(seen_labels, expected):
    model = get_small_model()
    complete = load_builtin_objects().select_classes(model.labels).objects
    objects = ObjectSet("test", model.objects.objects).with_classes(
        entry for entry in complete if entry.label in seen_labels
    )
    report = next(run_robustness(replace(model, objects=objects), RobustnessOptions(scene_count=2)))
    assert report.provenance.dataset == f"2 scenes of 2 classes, {expected}"


def test_ablated_planes_are_applied():
    planes = frozenset((2, index) for index in range(2))
    options = RobustnessOptions(scene_count=2, ablated_planes=planes)
    report = next(run_robustness(get_small_model(), options))
    assert report.metrics["current parameters: detection rate"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"varied": SweepAxis("lam", (1,))}, "parameter must be one of gamma1.*got 'lam'"),
        ({"varied": SweepAxis.from_range("gamma1", 0, 0.9, 7)}, "at most 6 values, got 7"),
        ({"scene_count": 0}, "scene_count must be from 1 to 400, got 0"),
    ],
)
def test_invalid_options_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        RobustnessOptions(**arguments)
