"""Layer 3 of the paper recipe: ridge regression with a bias on the clean views (Eq. 6)."""

from itertools import count

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import multiply_matrices
from hnet_viewer.network import equations
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.progress import ProgressCallback

RIDGE = 0.2
"""L2 penalty, relative to the mean squared norm of the centered windows."""
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3


def fit_ridge_units(
    windows: Array, unit_of_view: Array, classes: Array, progress: ProgressCallback
) -> OutputLayer:
    """Fit the output layer to the C² `windows` of the views, of shape (views, P₂, 16, 16).

    `unit_of_view` holds each view's unit index, and `classes` each unit's class index.
    """
    x = windows.reshape(len(windows), -1)
    targets = equations.build_targets(unit_of_view, len(classes))
    # Add an empty window as a negative, since a single class would otherwise have none.
    x = np.vstack([x, np.zeros_like(x[0])])
    negative_targets = np.full(len(classes), equations.NEGATIVE_TARGET)
    targets = np.vstack([targets, negative_targets]).astype(np.float32)
    mean, mean_target = x.mean(axis=0), targets.mean(axis=0)
    x -= mean
    ridge = RIDGE * float(np.einsum("ij,ij->i", x, x).mean())
    weights = _solve_ridge_regression(x, targets - mean_target, ridge, progress).T
    return OutputLayer(
        weights.reshape(-1, *windows.shape[1:]), mean_target - weights @ mean, classes
    )


def _solve_ridge_regression(x: Array, y: Array, ridge: float, progress: ProgressCallback) -> Array:
    """Solve (XᵀX + ridge·I) W = XᵀY by conjugate gradients, without forming XᵀX."""
    rhs, iterations = multiply_matrices(x.T, y), count()

    def apply_operator(flat: Array) -> Array:
        progress(min(next(iterations) / _MAX_ITERATIONS, 1), "Fitting the view-tuned units")
        weights = flat.reshape(rhs.shape)
        return np.asarray(
            multiply_matrices(x.T, multiply_matrices(x, weights)) + ridge * weights
        ).ravel()

    operator = LinearOperator((rhs.size, rhs.size), apply_operator, dtype=np.float32)
    weights, _ = cg(operator, rhs.ravel(), rtol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
    return np.asarray(weights.reshape(rhs.shape))
