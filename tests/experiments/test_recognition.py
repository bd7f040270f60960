from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.context.matching.library import get_builtin_images
from hnet_viewer.data.object_set import load_builtin_class, load_builtin_objects
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.experiments import recognition
from hnet_viewer.experiments.confirmation import confirmations
from hnet_viewer.experiments.experiment_data import ExperimentData

DUCK = ObjectInstance(load_builtin_class("duck"), 0, 64, 64, 80, 60)
BLACK = np.zeros((128, 200), np.float32)


def test_a_rotated_object_is_classified_only_after_alignment_by_context():
    image, model = Scene(BLACK, (DUCK, Shape("cross", 160, 64, 42))).image, hv.Model.default()
    assert "duck" not in [detection.label for detection in model.detect(image)]
    matches = hv.Matcher(get_builtin_images()).find(image)
    (duck,) = confirmations(model, image, matches)  # The model has no class for the cross.
    assert len(matches) == 2 and duck.is_confirmed
    assert (duck.match.label, duck.classification.label, duck.classification.rejected) == (
        "duck",
        "duck",
        False,
    )
    (mislabeled,) = confirmations(model, image, [replace(duck.match, label="car", score=0.5)])
    assert not mislabeled.is_confirmed


@pytest.mark.parametrize("fraction", [0, 0.25, 0.5])
def test_the_requested_fraction_is_occluded(fraction):
    unoccluded = Scene(BLACK, (DUCK,)).image
    recognition.occlude_object(
        image := unoccluded.copy(), DUCK, fraction, 0, np.random.default_rng(0)
    )
    assert np.mean(image[unoccluded > 0.1] == 0) == pytest.approx(fraction, abs=0.03)


@pytest.mark.parametrize("is_custom", [False, True])
def test_context_is_rotation_invariant_and_the_network_is_not(monkeypatch, is_custom):
    monkeypatch.setattr(recognition, "TRIAL_COUNT", 2)
    objects = load_builtin_objects().select_classes(["duck", "robot"]) if is_custom else "built-in"
    fractions = []
    first, *_, last = recognition.run_recognition(
        ExperimentData.from_sources(objects), lambda fraction, _: fractions.append(fraction)
    )
    assert [len(curve.x) for curve in first.charts[0].curves] == [0, 1, 0]
    assert fractions == sorted(fractions) and fractions[-1] <= 1
    assert [chart.title for chart in last.charts] == ["Rotation", "Scaling", "Occlusion", "Clutter"]
    network, context, both = last.charts[0].curves
    assert network.y[0] == context.y.min() == both.y.min() == 1
    assert network.y[network.x >= 45].mean() < 0.5
    assert last.metrics["angle 45: context"] == 1
