"""Non-negative matrix factorization with sparseness constraints (Hoyer 2004; Appendix A).

Minimizes ‖V − WH‖² subject to W, H ≥ 0, optionally with a fixed sparseness for each column
of W and each row of H. The solver is block coordinate descent, as in hierarchical
alternating least squares (HALS). Each column or row has an exact solution, Hoyer's
projection of its residual, so no step size is needed.
"""

import math
from collections.abc import Iterator
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import multiply_matrices
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.errors import InputError
from hnet_viewer.network.training.factorization.factors import FactorizationProblem, Factors
from hnet_viewer.progress import Progress, accepts_progress

MAX_ITERATIONS = 500
TOLERANCE = 1e-5
"""Iteration stops when the relative decrease of the error is at most this."""
_SWEEP_COUNT = 2
"""Passes over a factor per product with V, which costs more than one pass."""


def factorize_constrained(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors after each iteration of NMF with the constraints of `problem`."""
    constraints = problem.w_sparseness, problem.h_sparseness
    return iterate_nmfsc(problem.v, problem.rank, *constraints, initial_w=problem.initial_w)


def factorize_unconstrained(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors after each iteration of NMF without sparseness constraints."""
    return iterate_nmfsc(problem.v, problem.rank, initial_w=problem.initial_w)


@accepts_progress
def nmfsc(
    V: ArrayLike,
    rank: int = 10,
    w_sparseness: float | None = None,
    h_sparseness: float | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> tuple[Array, Array]:
    """Compute a non-negative matrix factorization V ≈ WH with sparseness constraints.

    Parameters
    ----------
    V : array_like, shape (m, n)
        Finite, non-negative data that is not all zero, with one sample per column.
    rank : int, default 10
        Number of components, from 1 to max(m, n).
    w_sparseness : float, optional
        Hoyer's sparseness of each column of W, strictly between 0 (all entries equal)
        and 1 (one nonzero entry). None leaves W unconstrained.
    h_sparseness : float, optional
        The same for each row of H.
    seed : int, default 0
        Seed of the random initialization.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    W : ndarray, shape (m, rank)
        The basis, with columns of unit L2 norm.
    H : ndarray, shape (rank, n)
        The coefficients.

    Raises
    ------
    InputError
        If `V` is not such a matrix, or `rank` or a sparseness is out of range.

    Examples
    --------
    >>> V = np.random.default_rng(0).random((20, 50))
    >>> W, H = hv.nmfsc(V, rank=4, w_sparseness=0.5)
    >>> W.shape, H.shape
    ((20, 4), (4, 50))
    """
    assert callable(progress)
    for count, factors in enumerate(iterate_nmfsc(V, rank, w_sparseness, h_sparseness, seed), 1):
        progress(count / MAX_ITERATIONS, f"Iteration {count}, relative error {factors.error:.4f}")
    return factors.w, factors.h


def iterate_nmfsc(
    V: ArrayLike,
    rank: int = 10,
    w_sparseness: float | None = None,
    h_sparseness: float | None = None,
    seed: int = 0,
    initial_w: Array | None = None,
) -> Iterator[Factors]:
    """Yield the factors after each iteration, until convergence or `MAX_ITERATIONS`.

    `initial_w`, of shape (m, rank), is a warm start. See `nmfsc` for the other parameters.
    """
    v, scale = _normalize_matrix(V)
    if not isinstance(rank, Integral) or not 1 <= rank <= max(v.shape):
        raise InputError(f"rank must be an integer from 1 to {max(v.shape)}, got {rank!r}")
    validate_sparseness(w_sparseness, h_sparseness)
    w_l1_norm = _compute_l1_norm(w_sparseness, len(v))
    h_l1_norm = _compute_l1_norm(h_sparseness, v.shape[1])

    # W is stored transposed, so that one routine updates the rows of either factor.
    if initial_w is None:
        rng = np.random.default_rng(seed)
        noise = rng.random((rank, len(v)), np.float32)
        w = v.T[rng.integers(v.shape[1], size=rank)] + noise * v.mean()
    else:
        w = initial_w.T
    w = np.ascontiguousarray(w / np.linalg.norm(w, axis=1, keepdims=True), np.float32)
    h = np.zeros((rank, v.shape[1]), np.float32)
    energy, error = float(np.einsum("ij,ij->i", v, v).sum(dtype=np.float64)), math.inf
    for _ in range(MAX_ITERATIONS):
        _update_rows(h, multiply_matrices(w, w.T), multiply_matrices(w, v), h_l1_norm)
        gram, cross = multiply_matrices(h, h.T), multiply_matrices(h, v.T)
        _update_rows(w, gram, cross, w_l1_norm)
        w64 = w.astype(np.float64)
        residual = energy - 2 * np.sum(w64 * cross) + np.sum(multiply_matrices(w64, w64.T) * gram)
        previous, error = error, math.sqrt(max(residual, 0) / energy)
        norms = np.linalg.norm(w, axis=1, keepdims=True)
        w /= norms
        h *= norms
        yield Factors(w.T.copy(), h * scale, error)
        if previous - error <= TOLERANCE * error:
            return


def compute_sparseness(rows: Array) -> Array:
    """Return Hoyer's sparseness of each row: 0 if its entries are equal, 1 if one is nonzero."""
    root = math.sqrt(rows.shape[1])
    ratio = np.abs(rows).sum(axis=1) / np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
    return np.asarray((root - ratio) / (root - 1))


def validate_sparseness(w_sparseness: float | None, h_sparseness: float | None) -> None:
    """Raise `InputError` unless each value is None or strictly between 0 and 1."""
    for name, value in (("w_sparseness", w_sparseness), ("h_sparseness", h_sparseness)):
        if value is not None and not 0 < value < 1:
            raise InputError(f"{name} must be None or strictly between 0 and 1, got {value}")


def _compute_l1_norm(sparseness: float | None, size: int) -> float:
    """Return the L1 norm of a unit vector with this `sparseness` and `size`; 0 if unconstrained."""
    if sparseness is None or size == 1:
        return 0.0
    return math.sqrt(size) - sparseness * (math.sqrt(size) - 1)


def _normalize_matrix(V: ArrayLike) -> tuple[Array, np.floating]:
    """Validate `V`. Return it as float32 with a maximum of 1, and the divisor."""
    v = np.asarray(V)
    if v.ndim != 2 or v.size == 0 or v.dtype.kind not in "biuf":
        raise InputError(f"V must be a non-empty numeric matrix, got {v.dtype} of shape {v.shape}")
    scale = v.max().astype(np.result_type(v, np.float32))
    if not (v.min() >= 0 and 0 < scale < math.inf):
        raise InputError(
            "V must be finite, non-negative and not all zero, "
            f"got values from {v.min()} to {v.max()}"
        )
    return np.divide(v, scale, out=np.empty(v.shape, np.float32)), scale


@jit_kernel(fastmath=True)
def _update_rows(factor: Array, gram: Array, cross: Array, l1_norm: float) -> None:
    """Replace each row of `factor` in place by its optimum, with all other rows fixed.

    `gram` is the other factor's Gram matrix, and `cross` that factor's product with V. An
    `l1_norm` of 0 disables the sparseness constraint.
    """
    rank, size = factor.shape
    residual = np.empty(size, np.float32)
    for step in range(_SWEEP_COUNT * rank):
        k = step % rank
        row, cross_row = factor[k], cross[k]
        for i in range(size):
            residual[i] = cross_row[i]
        for j in range(rank):
            if j != k:
                other, overlap = factor[j], gram[k, j]
                for i in range(size):
                    residual[i] -= overlap * other[i]
        if l1_norm:
            _project_to_sparseness(residual, l1_norm, row)
        else:
            for i in range(size):
                row[i] = max(residual[i], np.float32(0))
        dot = squared_norm = np.float32(0)
        for i in range(size):
            dot += row[i] * residual[i]
            squared_norm += row[i] * row[i]
        # Keep an unused row slightly above zero, so that it can be normalized and can recover.
        if squared_norm < 1e-20:
            row[:] = 1e-6
        else:
            gain = np.float32(
                max(dot / (squared_norm * gram[k, k]), 1e-6 / math.sqrt(squared_norm))
            )
            for i in range(size):
                row[i] *= gain


@jit_kernel(fastmath=True)
def _project_to_sparseness(x: Array, l1_norm: float, out: Array) -> None:
    """Write to `out` the non-negative unit vector with sum `l1_norm` that is nearest to `x`.

    This is Hoyer's projection: shift the entries to the required sum, scale them about their
    mean onto the unit sphere, fix negative entries at 0, and repeat. The free entries are
    always those above a cutoff.
    """
    size, cutoff, free_count = len(x), -1e30, len(x) + 1
    # Equal entries could not be scaled apart.
    tie_breaker = 1e-6 * (max(x.max(), -x.min()) + 1e-20) / size
    while True:
        count, total, squared_deviation = 0, 0.0, 0.0
        for i in range(size):
            value = x[i] + tie_breaker * i
            count += value > cutoff
            total += value if value > cutoff else 0.0
        mean = total / count
        for i in range(size):
            value = x[i] + tie_breaker * i
            squared_deviation += (value - mean) ** 2 if value > cutoff else 0.0
        scale = math.sqrt(max(1 - l1_norm**2 / count, 1e-30) / max(squared_deviation, 1e-100))
        if count == free_count:
            break
        cutoff, free_count = max(cutoff, mean - l1_norm / count / scale), count
    for i in range(size):
        value = x[i] + tie_breaker * i
        out[i] = max(l1_norm / count + scale * (value - mean), 0.0) if value > cutoff else 0.0
