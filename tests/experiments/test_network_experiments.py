from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.experiments import detection
from hnet_viewer.experiments.classification import run_classification
from hnet_viewer.experiments.experiment_data import ExperimentData
from hnet_viewer.experiments.rejection import run_rejection
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.progress import Cancelled

OBJECTS = load_builtin_objects().select_classes(["mug", "duck", "robot"]).subsample_views(8)
"""Four training views and four test views per class."""


def load_data(*recipes, objects=OBJECTS):
    return ExperimentData.from_sources(objects, recipes=recipes)


def test_training_and_test_data_are_disjoint():
    photographs = list(np.random.default_rng(0).random((10, 64, 64), np.float32))
    data = ExperimentData.from_sources(OBJECTS, photographs)
    views = [split.objects[0].views for split in (data.training, data.test)]
    for training, test in (views, (data.backgrounds, data.test_backgrounds)):
        training, test = ({image.tobytes() for image in images} for images in (training, test))
        assert training and test and not training & test


def test_classification_extends_its_curve_and_has_a_consistent_confusion_matrix():
    fractions = []
    reports = list(
        run_classification(load_data("paper"), lambda fraction, _: fractions.append(fraction))
    )
    assert [report.charts[0].curves[0].x.tolist() for report in reports] == [[1], [1, 2], [1, 2, 4]]
    assert np.diff(fractions).min() > -1e-9 and 0.9 < fractions[-1] <= 1
    confusion = reports[-1].confusion
    assert confusion.counts.sum(axis=1).tolist() == [4, 4, 4]
    assert reports[-1].metrics["paper, 4 views: accuracy"] == confusion.counts.trace() / 12 > 0.7
    assert {cell: len(patches) for cell, patches in confusion.examples.items()} == {
        cell: count for cell, count in np.ndenumerate(confusion.counts) if count
    }


def test_rejection_has_a_roc_curve_per_recipe_and_the_robust_auc_is_one():
    objects = load_builtin_objects().select_classes(["pawn", "vase"]).subsample_views(2)
    first, last = run_rejection(load_data("paper", "robust", objects=objects))
    assert [curve.group for curve in first.charts[0].curves] == ["paper"]
    assert [curve.group for curve in last.charts[0].curves] == ["paper", "robust"]
    assert last.metrics["robust, 1 view: ROC area"] == 1


def test_detection_plots_sensitivity_and_ppv_against_the_threshold(monkeypatch):
    monkeypatch.setattr(detection, "SCENE_COUNT", 6)
    first, last = detection.run_detection(load_data("paper"))
    assert [chart.title for chart in first.charts] == ["1 view"]
    assert [chart.title for chart in last.charts] == ["1 view", "4 views, held-out test views"]
    sensitivity, ppv = first.charts[0].curves
    assert (np.diff(sensitivity.y) <= 0).all() and ppv.y[0] < ppv.y[-1]
    crossing = np.abs(sensitivity.y[: len(ppv.y)] - ppv.y).argmin()
    break_even = first.metrics["paper, 1 view: sensitivity = PPV"]
    assert break_even > 0.7 and break_even == pytest.approx(sensitivity.y[crossing], abs=0.05)


@pytest.mark.parametrize("experiment", [run_classification, run_rejection, detection.run_detection])
def test_an_experiment_can_be_cancelled_while_it_tests(experiment):
    def cancel_during_testing(_, activity):
        if activity.startswith(("Classifying", "Searching")):
            raise Cancelled

    with pytest.raises(Cancelled):
        next(experiment(load_data("paper"), cancel_during_testing))


def test_a_modified_recipe_gets_a_separate_curve():
    *_, last = run_classification(load_data(replace(RECIPES["paper"], rule="pca"), "paper"))
    assert [curve.name for curve in last.charts[0].curves] == ["your paper", "paper"]
