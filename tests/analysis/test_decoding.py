"""Linear decoding, compared with explicit ridge regression and with chance."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest

import hnet_viewer as hv
from hnet_viewer.analysis import linear_decoder, representations
from hnet_viewer.analysis.linear_decoder import (
    PENALTIES,
    assign_folds,
    compute_balanced_accuracy,
    cross_validate,
)
from hnet_viewer.data.object_set import load_builtin_objects


def decode_features(features, labels):
    return cross_validate(features @ features.T, assign_folds(features, labels))


@pytest.fixture(scope="module")
def stimuli():
    objects = load_builtin_objects().select_test_views().select_classes(["mug", "duck", "car"])
    return hv.create_varied_stimuli(objects, images_per_class=10)


def predict_ridge(x, targets, weights, penalty, test_x):
    """Solve the weighted normal equations in feature space, with an unpenalized intercept."""
    mean, mean_target = (np.average(values, 0, weights) for values in (x, targets))
    weighted = (x - mean).T * weights
    matrix = weighted @ (x - mean) + penalty * np.eye(x.shape[1])
    return (test_x - mean) @ np.linalg.solve(matrix, weighted @ targets) + mean_target


def test_predictions_equal_ridge_regression_with_explicit_leave_one_out():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [14, 6, 4])
    x = 5 + rng.normal(size=(24, 12)) + 2 * np.eye(12)[classes]
    test_x = 5 + rng.normal(size=(300, 12))
    targets, weights = np.eye(3)[classes], 8 / np.bincount(classes)[classes]
    variance = np.trace(np.cov(x.T, aweights=weights, bias=True))

    def compute_error(penalty):
        return sum(
            weights[i] * np.square(prediction - targets[i]).sum()
            for i, keep in enumerate(~np.eye(24, dtype=bool))
            for prediction in [predict_ridge(x[keep], targets[keep], weights[keep], penalty, x[i])]
        )

    penalty = min(PENALTIES * variance, key=compute_error)
    expected = predict_ridge(x, targets, weights, penalty, test_x).argmax(axis=1)
    assert (linear_decoder._predict_classes(x @ x.T, test_x @ x.T, classes) == expected).all()


@pytest.mark.parametrize("class_sizes", [(20, 20, 20, 20), (56, 8, 8, 8)])
def test_shuffled_labels_give_chance_even_with_duplicates(class_sizes):
    rng, classes = np.random.default_rng(0), np.repeat(range(4), class_sizes)
    features = np.tile(rng.normal(size=(80, 100)) + 9 * np.eye(100)[classes], (3, 1))
    assert decode_features(features, np.tile(classes, 3)).value == 1
    shuffled = [decode_features(features, np.tile(rng.permutation(classes), 3)) for _ in range(12)]
    assert np.mean([accuracy.value for accuracy in shuffled]) == pytest.approx(0.25, abs=0.05)


def test_folds_are_stratified_and_keep_duplicates_together():
    folds = assign_folds(np.tile(np.arange(15.0), 2)[:, None], [*"aaaaabbbbbbbbbb"] * 2)
    assert (folds.fold_indices[:15] == folds.fold_indices[15:]).all()
    assert np.bincount(folds.fold_indices[:5]).tolist() == [1] * 5
    assert np.bincount(folds.fold_indices[5:15]).tolist() == [2] * 5


def test_interval_is_wilsons_for_balanced_classes():
    accuracy = compute_balanced_accuracy(np.repeat([0, 1], [13, 7]), np.repeat([0, 1], 10))
    assert accuracy == pytest.approx((0.85, *binomtest(17, 20).proportion_ci(method="wilson")))


def test_blockwise_gram_matrices_equal_those_of_single_images(stimuli, monkeypatch):
    model, images = hv.Model.default(), stimuli.images[::4]
    monkeypatch.setattr(representations, "_BLOCK_BYTES", 900_000)
    extract = partial(representations.extract_stages, model)
    grams = representations.compute_gram_matrices(extract, images)
    layers = [model.run(image).layers for image in images]
    for stage, values in {
        "pixels": images,
        "S1": [first.simple for first, *_ in layers],
        "C2": [second.complex for _, second, _ in layers],
        "units": [third.response.max(axis=(1, 2)) for *_, third in layers],
    }.items():
        rows = (np.array(values, float) - values[0]).reshape(len(images), -1)
        np.testing.assert_allclose(grams[stage], rows @ rows.T, rtol=2e-3, atol=0.01)


def test_image_formats_and_label_types_do_not_change_the_result(stimuli):
    model, images = hv.Model.default(), np.rint(255 * stimuli.images).astype(np.uint8)
    expected = hv.decode_layers(model, images, stimuli.labels)
    assert list(expected) == ["pixels", "S1", "C1", "S2", "C2", "units"]
    assert expected["units"] > 0.9 > expected["pixels"]
    mixed = (
        (image.repeat(2, 0).repeat(2, 1), np.dstack([image] * 3))[index % 2]
        for index, image in enumerate(images)
    )
    labels = [{"mug": None, "duck": (1, 2), "car": 3.5}[label] for label in stimuli.labels]
    assert hv.decode_layers(model, mixed, labels) == expected


def test_constant_features_give_exactly_chance():
    images = np.arange(9, dtype=np.float32)[:, None, None] * np.ones((64, 64), np.float32) / 9
    assert hv.decode_layers(hv.Model.default(), images, [*"aabbbcccc"])["C1"] == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0] * 30, "at least 2 distinct values, got 1"),
        ([0, 1], "each of 30 samples, got 2"),
        ([0] * 29 + ["rare"], "got 1 for 'rare'"),
        (np.eye(30), "hashable"),
        (range(5001), "at most 5000"),
    ],
)
def test_invalid_labels_are_reported(stimuli, labels, message):
    with pytest.raises(hv.InputError, match=message):
        hv.decode_layers(hv.Model.default(), stimuli.images, labels)
