"""The alternatives to NMF: PCA, ICA, k-means, and random profiles."""

from collections.abc import Iterator

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError
from hnet_viewer.network.training.factorization.factors import FactorizationProblem, Factors


def factorize_pca(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors once. The columns of W come from principal component analysis (PCA)."""
    directions, _ = _compute_principal_components(problem.v, problem.rank)
    yield Factors.from_basis(problem.v, _orient_components(directions, problem.v))


def factorize_ica(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors after each iteration of independent component analysis (ICA).

    The algorithm is Hyvärinen's symmetric FastICA. It stops when the unmixing matrix converges.
    """
    v = problem.v
    directions, deviations = _compute_principal_components(v, problem.rank)
    centered = v - v.mean(axis=1, keepdims=True)
    whitened = ((directions / deviations).T @ centered).astype(np.float32)
    unmixing = _orthogonalize_rows(problem.initial_w.T @ directions / deviations)
    while True:
        activations = np.tanh(unmixing @ whitened)
        update = (
            activations @ whitened.T / v.shape[1]
            - (1 - activations**2).mean(axis=1)[:, None] * unmixing
        )
        previous, unmixing = unmixing, _orthogonalize_rows(update)
        yield Factors.from_basis(v, _orient_components(directions * deviations @ unmixing.T, v))
        if np.abs((unmixing * previous).sum(axis=1)).min() > 1 - 1e-4:
            return


def factorize_kmeans(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors after each Lloyd iteration of spherical k-means, until convergence.

    Each patch is assigned to the profile with the highest cosine similarity.
    """
    v, w, error = problem.v, problem.initial_w / np.linalg.norm(problem.initial_w, axis=0), np.inf
    while True:
        similarities = w.T @ v
        h = similarities * (similarities.argmax(axis=0) == np.arange(problem.rank)[:, None])
        yield (factors := Factors.from_basis(v, w, h))
        if error - factors.error < 1e-5 * error:
            return
        centroids = v @ h.T + 1e-9 * w  # The centroid of an empty cluster is unchanged.
        w, error = centroids / np.linalg.norm(centroids, axis=0), factors.error


def factorize_random(problem: FactorizationProblem) -> Iterator[Factors]:
    """Yield the factors once, with the initial W unchanged except for normalization."""
    yield Factors.from_basis(problem.v, problem.initial_w)


def _compute_principal_components(v: Array, rank: int) -> tuple[Array, Array]:
    """Return the top `rank` principal axes of the columns of `v`, and their standard deviations."""
    if rank > len(v):
        raise InputError(
            f"planes must be at most {len(v)} (orientations × profile_size²) for PCA and ICA, "
            f"got {rank}"
        )
    variances, directions = np.linalg.eigh(np.cov(v))
    return directions[:, ::-1][:, :rank], np.sqrt(np.maximum(variances[::-1][:rank], 1e-12))


def _orient_components(w: Array, v: Array) -> Array:
    """Flip the sign of each column of `w` so that its responses to `v` have positive skew.

    A component's sign is arbitrary, and only positive responses pass the threshold, so those
    should be the rare, strong ones.
    """
    responses = w.T @ (v - v.mean(axis=1, keepdims=True))
    return np.asarray(w * np.where((responses**3).sum(axis=1) < 0, -1, 1))


def _orthogonalize_rows(rows: Array) -> Array:
    """Return the orthogonal matrix nearest to `rows` (symmetric decorrelation)."""
    left, _, right = np.linalg.svd(rows)
    return np.asarray(left @ right, np.float32)
