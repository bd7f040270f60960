"""Unit tests of the training components, on synthetic data with known solutions."""

import numpy as np
import pytest

from hnet_viewer.data.default_clutter import generate_default_clutter
from hnet_viewer.network import equations
from hnet_viewer.network.equations import NEGATIVE_TARGET, POSITIVE_TARGET
from hnet_viewer.network.training import background_sampling
from hnet_viewer.network.training.augmentation import (
    MOSAIC_SIZE,
    AugmentationSpec,
    MosaicGrid,
    render_augmented_mosaic,
    sample_systematic,
)
from hnet_viewer.network.training.calibration import (
    CANDIDATE_THRESHOLDS,
    TAIL_SIZE,
    estimate_fppi,
    select_equal_error_threshold,
)
from hnet_viewer.network.training.ridge import RIDGE, fit_ridge_units
from hnet_viewer.network.training.sampling import NEGATIVE_LABEL
from hnet_viewer.network.training.svm import EncodedSamples, SquaredHingeSvm
from hnet_viewer.network.training.view_clustering import cluster_views
from hnet_viewer.network.training.whitening import WhiteningTransform
from hnet_viewer.progress import ignore_progress


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_ridge_units_match_the_closed_form_solution_of_eq_6(rng):
    windows, classes = rng.random((12, 2, 16, 16), np.float32), np.repeat(range(3), 4)
    units = fit_ridge_units(windows, classes, np.arange(3), ignore_progress)
    x = np.vstack([windows.reshape(12, -1), np.zeros(512)])
    y = np.where(np.append(classes, -1)[:, None] == range(3), POSITIVE_TARGET, NEGATIVE_TARGET)
    centered = x - x.mean(axis=0)
    ridge = RIDGE * np.square(centered).sum(axis=1).mean() * np.eye(512)
    expected = centered @ np.linalg.solve(centered.T @ centered + ridge, centered.T @ y) + y.mean(0)
    responses = [
        equations.compute_response(window, units.profiles) + units.bias for window in windows
    ]
    np.testing.assert_allclose(responses, expected[:12], atol=2e-3)


def test_svms_separate_their_positives_from_other_classes_and_clutter(rng):
    poses = np.repeat([0, 1, 2, NEGATIVE_LABEL], 200)
    codes = (rng.normal(0, 12, (4, 64))[poses] + rng.normal(0, 3, (800, 64))).astype(np.int8)
    classes, negatives = np.array([0, 0, 1]), EncodedSamples(codes[600:], poses[600:])
    svm = SquaredHingeSvm(classes, np.arange(3)[:, None], classes, negatives)
    svm.fit_samples([EncodedSamples(codes[:600], poses[:600])], rng, ignore_progress)
    svm.fit_samples([], rng, ignore_progress)
    scores = (codes @ svm.weights.T + svm.bias).reshape(4, 200, 3).mean(axis=1)
    assert scores.diagonal().min() > POSITIVE_TARGET - 0.05
    assert max(*scores[3], *scores[2, :2], *scores[:2, 2]) < NEGATIVE_TARGET + 0.05


def test_whitening_folds_back_into_the_profiles(rng):
    windows = rng.random((50, 3, 16, 16), np.float32)
    whitening = WhiteningTransform.from_windows(windows)
    codes = whitening.encode_windows(windows)
    weights, bias = rng.normal(0, 0.01, (2, codes.shape[1])), np.array([0.1, -0.3])
    profiles, folded = whitening.fold_into_profiles(weights, bias)
    responses = np.einsum("npyx,upyx->nu", windows, profiles) + folded
    np.testing.assert_allclose(responses, codes @ weights.T + bias, atol=0.15)  # Codes are rounded.
    assert responses.std() > 1


def test_clusters_are_allocated_to_the_class_with_varied_views(rng):
    descriptors = rng.random((5, 512))[[0] * 6 + [1, 2, 3] * 2 + [4]] + rng.normal(
        0, 0.01, (13, 512)
    )
    _, varied, single = clusters = cluster_views(np.split(descriptors, [6, 12]), 2, ignore_progress)
    assert sum(assignments.max() + 1 for assignments in clusters) == 6 and single.tolist() == [0]
    assert not any(set(varied[a::3]) & set(varied[b::3]) for a, b in ((0, 1), (0, 2), (1, 2)))


def test_systematic_sampling_is_proportional_to_the_weights(rng):
    assert np.bincount(sample_systematic(np.array([1.0, 5, 30]), 72, rng)).tolist() == [2, 10, 60]


def test_fppi_is_extrapolated_beyond_the_highest_observed_score(rng):
    """Simulate 100 images with 50 false positives each, of which e^(−x / 0.05) exceed x."""
    tails = -np.sort(-rng.exponential(0.05, (40, 5000)))[:, :TAIL_SIZE]
    index = np.searchsorted(CANDIDATE_THRESHOLDS, 0.45)
    estimate = np.median(estimate_fppi(tails, 100)[:, index])
    assert estimate == pytest.approx(50 * np.exp(-CANDIDATE_THRESHOLDS[index] / 0.05), rel=0.35)


def test_mosaic_centers_match_the_centroids_of_the_views(rng):
    views = np.zeros((64, 64, 2), np.uint8)
    y, x = np.mgrid[-31.5:32, -31.5:32]
    views[np.hypot(x, y) < 10] = 255
    for _ in range(8):
        poses = [AugmentationSpec(views, (20, 20), angle=20)] * 12
        black = np.zeros((MOSAIC_SIZE, MOSAIC_SIZE), np.float32)
        mosaic = render_augmented_mosaic(
            poses, MosaicGrid((16, 24)), [black], rng, occlusion_probability=0
        )
        foreground = np.abs(mosaic.image - mosaic.image[0, 0])
        left, top = mosaic.centers[7].astype(int) - 20
        rows, columns = np.mgrid[top : top + 40, left : left + 40]
        centroid = [
            np.average(axis + 0.5, weights=foreground[rows, columns]) for axis in (columns, rows)
        ]
        assert centroid == pytest.approx(mosaic.centers[7], abs=0.1)


def test_the_threshold_is_just_above_the_middle_of_a_score_gap():
    assert (
        0.61
        < select_equal_error_threshold(np.full(50, 0.9), np.full(50, 0.3), scene_count=10)
        < 0.65
    )


def test_the_threshold_equalizes_errors_of_overlapping_distributions(rng):
    object_scores, clutter_scores = rng.normal(0.7, 0.2, 5000), rng.normal(0.3, 0.2, 5000)
    assert select_equal_error_threshold(
        object_scores, clutter_scores, scene_count=1000
    ) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("count", [0, 1, 7, 40])
def test_held_out_backgrounds_are_disjoint_from_training_backgrounds(count, rng):
    user_images = list(rng.random((count, 240, 240), np.float32))
    training, held_out = background_sampling.split_backgrounds(
        background_sampling.prepare_backgrounds(user_images)
    )
    training, held_out = ({image.tobytes() for image in images} for images in (training, held_out))
    assert len(held_out) >= 5 and not training & held_out
    assert {image.tobytes() for image in user_images} <= training | held_out
    assert (len(training | held_out) == count) == (
        count >= background_sampling.MIN_BACKGROUND_COUNT
    )


def test_the_default_clutter_replaces_textureless_backgrounds(rng):
    textureless = list(rng.normal(0.5, 0.01, (40, 64, 64)).astype(np.float32))
    assert len(background_sampling.prepare_backgrounds(textureless)) == len(
        generate_default_clutter()
    )


def test_small_backgrounds_are_tiled_into_mosaics(rng):
    crops = list(rng.random((1200, 40, 100), np.float32))
    mosaics = background_sampling.prepare_backgrounds(crops)
    assert len(mosaics) < 40 and np.median([min(mosaic.shape) for mosaic in mosaics]) > 300
    assert np.isin([crop[5, 5] for crop in crops], np.concatenate(mosaics, axis=None)).all()
