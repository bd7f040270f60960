"""The minimal profile update that lowers a class's score on marked windows.

It is a quadratic program: ridge regression on anchor windows, whose scores should not
change, with inequality constraints on the marked ones. The Lagrange multipliers come from
non-negative least squares (NNLS).
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from hnet_viewer.arrays import Array

RIDGE = 0.03
NEGATIVE_REDUCTION = 0.1
"""Target score decrease of hard negatives, relative to the largest marked reduction.

It keeps most of their scores from increasing.
"""
MAX_CORRELATION = 0.7
"""A protected window that correlates more than this with a marked one shows the same object."""
_JITTER = 1e-4  # Relative to the Gram matrix's diagonal. Adjacent windows are nearly collinear.


class ScoreConstraints(NamedTuple):
    """C² windows, each with a bound on the decrease of its score."""

    windows: Array
    """(n, P₂, rows, columns) of C²."""
    reductions: Array
    """The required or the permitted decrease of each window's score."""


class AnchorWindows(NamedTuple):
    """C² windows of the class's views and of its hard negatives."""

    positives: Array
    negatives: Array


def solve_score_reduction(
    marked: ScoreConstraints, protected: ScoreConstraints, anchors: AnchorWindows
) -> Array:
    """Return the (P₂, rows, columns) weights to subtract from a class's units.

    The scores of `marked` fall by at least their reductions, and those of `protected` by at most
    theirs unless the two conflict.
    """
    shape, marked_count = marked.windows.shape[1:], len(marked.windows)
    x, rows = (
        _smooth_windows(np.concatenate(parts, dtype=np.float32)).reshape(-1, np.prod(shape))
        for parts in (anchors, (marked.windows, -protected.windows))
    )
    targets = np.zeros(len(x), np.float32)
    targets[len(anchors.positives) :] = NEGATIVE_REDUCTION * marked.reductions.max()
    kernel = x @ x.T + RIDGE * len(x) * np.eye(len(x))
    coefficients = np.linalg.solve(kernel, np.column_stack([targets, x @ rows.T]))
    projections = coefficients.T.astype(np.float32) @ x
    # The unconstrained optimum, and each constraint's direction of least cost.
    optimum, directions = projections[0], rows - projections[1:]
    gram = directions.astype(np.float64) @ rows.T
    gram = (gram + gram.T) / 2 + _JITTER * gram.diagonal().mean() * np.eye(len(gram))
    correlations = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    is_used = correlations[:, :marked_count].min(axis=1) > -MAX_CORRELATION
    is_used[:marked_count] = True
    deficits = np.concatenate([marked.reductions, -protected.reductions]) - rows @ optimum
    factor = np.linalg.cholesky(gram[np.ix_(is_used, is_used)])
    multipliers, _ = nnls(
        factor.T, np.linalg.solve(factor, deficits[is_used]), maxiter=50 * len(factor)
    )
    update = optimum + multipliers @ directions[is_used]
    return _smooth_windows(update.reshape(shape).astype(np.float32))


def _smooth_windows(windows: Array) -> Array:
    """Apply a binomial filter to the last two axes. The coarse search needs smooth profiles."""
    rows, columns = (
        (np.eye(side) / 2 + (np.eye(side, k=1) + np.eye(side, k=-1)) / 4).astype(np.float32)
        for side in windows.shape[-2:]
    )
    return np.asarray(rows @ windows @ columns)
