import numpy as np
import pytest

from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.experiments.metrics.curves import DetectionScores, compute_roc_curve
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network.detection import Detection

MUG = GroundTruthBox("mug", 100, 50)


@pytest.mark.parametrize(
    ("label", "x", "y", "is_match"),
    [
        ("mug", 103, 47, True),
        ("mug", 103.1, 50, False),
        ("mug", 100, 46.9, False),
        ("car", 100, 50, False),
    ],
)
def test_a_true_positive_has_the_correct_class_within_three_pixels(label, x, y, is_match):
    outcome = match_detections([Detection(label, x, y, 1)], [MUG])
    assert len(outcome.true_positives) == is_match
    assert len(outcome.false_negatives) == len(outcome.false_positives) == (not is_match)


def test_the_tolerance_grows_with_the_object():
    outcome = match_detections(
        [Detection("mug", 106, 50, 1)], [GroundTruthBox("mug", 100, 50, 128)]
    )
    assert outcome.sensitivity == 1


def test_an_object_matches_only_its_highest_scoring_detection():
    weak, strong = Detection("mug", 100, 50, 0.5), Detection("mug", 102, 50, 0.9)
    outcome = match_detections([weak, strong], [MUG])
    assert (outcome.true_positives, outcome.false_positives) == (((strong, MUG),), (weak,))
    assert (outcome.sensitivity, outcome.ppv) == (1, 0.5)


def test_rates_with_a_zero_denominator_are_none():
    assert (match_detections([], []).sensitivity, match_detections([], [MUG]).ppv) == (None, None)


def test_detection_scores_give_sensitivity_and_ppv_at_each_threshold():
    scores = DetectionScores(
        np.array([0.9, 0.8, 0.6, 0.2]), np.array([0.7, 0.4, 0.3]), object_count=5
    )
    sensitivity, ppv = scores.compute_recall_precision(np.array([0, 0.35, 0.7, 1]))
    assert sensitivity == pytest.approx([0.8, 0.6, 0.4, 0])
    assert ppv == pytest.approx([4 / 7, 0.6, 1, np.nan], nan_ok=True)
    assert scores.break_even == 0.6


def test_the_auc_is_the_probability_that_an_object_outscores_clutter():
    rng = np.random.default_rng(0)
    objects, clutter = rng.normal(1, 1, 200).round(1), rng.normal(0, 1, 300).round(1)
    fpr, tpr, thresholds = compute_roc_curve(objects, clutter)
    assert (fpr[0], tpr[0], fpr[-1], tpr[-1]) == (1, 1, 0, 0)
    assert (np.diff(thresholds) > 0).all()
    probability = np.mean((np.sign(objects[:, None] - clutter) + 1) / 2)
    assert -np.trapezoid(tpr, fpr) == pytest.approx(probability)
