"""A cross-validated linear decoder: one-vs-rest ridge regression, solved from a Gram matrix."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import eigh

from hnet_viewer.analysis.proportions import compute_wilson_interval
from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.errors import InputError

FOLD_COUNT = 5
MAX_SAMPLE_COUNT = 5000
"""Memory grows with the square of the sample count, and time with its cube."""
PENALTIES = np.logspace(-3, 2, 11)
"""The candidate L2 penalties, relative to the total variance of the training features."""


class Accuracy(NamedTuple):
    """A balanced accuracy, which is the mean recall of the classes, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Folds:
    """The class and the test fold of each sample."""

    labels: tuple[Hashable, ...]
    """The distinct labels, in order of first occurrence."""
    class_indices: Array
    fold_indices: Array
    is_distinct: Array
    """False for a repetition of an earlier sample with the same label, which is ignored."""


def validate_labels(labels: Iterable[Hashable]) -> list[Hashable]:
    """Return `labels` as a list. Raise `InputError` unless they are hashable and few enough."""
    try:
        if isinstance(labels, str | bytes):
            raise TypeError("a single string")
        values = list(labels.tolist() if hasattr(labels, "tolist") else labels)
        class_count = len(set(values))
    except TypeError as error:
        raise InputError(f"labels must be a sequence of hashable values: {error}") from error
    if len(values) > MAX_SAMPLE_COUNT:
        raise InputError(
            f"labels must have at most {MAX_SAMPLE_COUNT} entries, got {len(values)}. "
            "Pass a random subset of the data"
        )
    if class_count < 2:
        raise InputError(f"labels must have at least 2 distinct values, got {class_count}")
    return values


def assign_folds(samples: Array, labels: Iterable[Hashable], seed: int = 0) -> Folds:
    """Assign `samples` (n, ...) to stratified folds, with identical samples in the same fold.

    Raises `InputError` unless each sample has a label, and each label two distinct samples.
    """
    values = validate_labels(labels)
    if len(values) != len(samples):
        raise InputError(
            f"labels must have one entry for each of {len(samples)} samples, got {len(values)}"
        )
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a non-negative integer, got {seed!r}")
    classes = {label: index for index, label in enumerate(dict.fromkeys(values))}
    class_indices = np.array([classes[label] for label in values])
    first_indices: dict[int, int] = {}
    # Adding 0 turns -0.0 into 0.0, whose bytes differ.
    groups = np.array(
        [first_indices.setdefault(hash((row + 0).tobytes()), i) for i, row in enumerate(samples)]
    )
    is_distinct = np.zeros(len(samples), bool)
    is_distinct[np.unique(groups * len(classes) + class_indices, return_index=True)[1]] = True
    if (counts := np.bincount(class_indices[is_distinct])).min() < 2:
        raise InputError(
            "labels: cross-validation requires at least 2 distinct samples per class, "
            f"got 1 for {list(classes)[counts.argmin()]!r:.60}"
        )
    order = np.random.default_rng(seed).permutation(np.unique(groups))
    order = order[np.argsort(class_indices[order], kind="stable")]
    group_folds = np.zeros(len(samples), int)
    group_folds[order] = np.arange(len(order)) % FOLD_COUNT
    return Folds(tuple(classes), class_indices, group_folds[groups], is_distinct)


def cross_validate(gram: Array, folds: Folds) -> Accuracy:
    """Return the accuracy on held-out folds, from the samples' inner products `gram` (n, n)."""
    predictions = np.zeros_like(folds.class_indices)
    with limit_blas_threads():
        for fold in np.unique(folds.fold_indices):
            is_test = folds.fold_indices == fold
            training = np.flatnonzero(~is_test & folds.is_distinct)
            predictions[is_test] = _predict_classes(
                gram[np.ix_(training, training)],
                gram[np.ix_(is_test, training)],
                folds.class_indices[training],
            )
    return compute_balanced_accuracy(
        predictions[folds.is_distinct], folds.class_indices[folds.is_distinct]
    )


def compute_balanced_accuracy(predictions: Array, class_indices: Array) -> Accuracy:
    """Return the mean recall, with the Wilson score interval of the effective sample size."""
    weights = _compute_sample_weights(class_indices)
    value = float(np.average(predictions == class_indices, weights=weights))
    return Accuracy(value, *compute_wilson_interval(value, 1 / float(weights @ weights)))


def _compute_sample_weights(class_indices: Array) -> Array:
    """Return weights that sum to 1, with the same sum for each class that occurs."""
    weights = 1 / np.bincount(class_indices)[class_indices]
    return np.asarray(weights / weights.sum())


def _predict_classes(gram: Array, test_gram: Array, class_indices: Array) -> Array:
    """Fit class-weighted ridge regression with an intercept, and classify the test samples.

    `gram` is (training, training) and `test_gram` is (test, training). The penalty minimizes the
    leave-one-out error of the training samples, which has a closed form.
    """
    classes, weights = np.unique(class_indices), _compute_sample_weights(class_indices)
    means = gram @ weights
    gram, test_gram = (
        matrix - (matrix @ weights)[:, None] - means + means @ weights
        for matrix in (gram, test_gram)
    )
    if (variance := weights @ gram.diagonal()) <= 0:  # The features are constant.
        return np.full(len(test_gram), classes[0])
    scales = np.sqrt(len(weights) * weights)
    targets = scales[:, None] * ((class_indices[:, None] == classes) - 1 / len(classes))
    gram *= np.outer(scales, scales / variance)
    eigenvalues, vectors = eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    projected_targets, squared_vectors = vectors.T @ targets, vectors**2

    def solve_dual(penalty: float) -> tuple[float, Array]:
        inverses = 1 / (eigenvalues.clip(0) + penalty)
        coefficients = vectors @ (inverses[:, None] * projected_targets)
        # The intercept is not penalized, so its eigenvector is removed from the diagonal.
        diagonal = (squared_vectors @ inverses - weights / penalty).clip(1e-12)
        return float(np.square(coefficients / diagonal[:, None]).sum()), coefficients

    _, coefficients = min(map(solve_dual, PENALTIES), key=lambda solution: solution[0])
    return np.asarray(classes[(test_gram @ (scales[:, None] * coefficients)).argmax(axis=1)])
