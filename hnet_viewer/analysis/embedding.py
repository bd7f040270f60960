"""t-SNE (van der Maaten and Hinton, 2008), computed exactly from a matrix of similarities."""

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import limit_blas_threads

PERPLEXITY = 15
"""The effective number of neighbors. It is lower for fewer than three times as many points."""
_ITERATION_COUNT, _EXAGGERATED_ITERATION_COUNT, _EXAGGERATION = 250, 50, 4
_MOMENTUM = 0.8
_BISECTION_COUNT = 24


def compute_embedding(similarity: Array) -> Array:
    """Return 2-D points (n, 2) whose neighbors are those of the cosine `similarity` (n, n).

    The optimization starts from classical multidimensional scaling, so it needs no seed. An
    undefined similarity counts as 0.
    """
    similarity, count = np.nan_to_num(similarity).astype(float), len(similarity)
    if not similarity.any():
        return np.zeros((count, 2))
    affinities = _compute_affinities(1 - similarity)
    with limit_blas_threads():
        means = similarity.mean(axis=0)
        vectors = np.linalg.eigh(similarity - means - means[:, None] + means.mean())[1][:, :-3:-1]
        points = 0.01 * vectors * np.copysign(1, vectors[0])  # An eigenvector's sign is arbitrary.
        velocity = np.zeros_like(points)
        for iteration in range(_ITERATION_COUNT):
            norms = np.square(points).sum(axis=1)
            kernel = 1 / (1 + norms + norms[:, None] - 2 * points @ points.T)
            np.fill_diagonal(kernel, 0)
            gain = _EXAGGERATION if iteration < _EXAGGERATED_ITERATION_COUNT else 1
            forces = (gain * affinities - kernel / kernel.sum()) * kernel
            gradient = forces.sum(axis=1, keepdims=True) * points - forces @ points
            velocity = _MOMENTUM * velocity - count / gain * gradient
            points = points + velocity
    return np.asarray(points)


def _compute_affinities(distances: Array) -> Array:
    """Return the joint neighbor probabilities, with each point's bandwidth found by bisection."""
    count = len(distances)
    is_other = ~np.eye(count, dtype=bool)
    distances = (distances - distances.min(1, keepdims=True, where=is_other, initial=2)).clip(0)
    target_entropy = np.log(min(PERPLEXITY, count / 3))
    log_precisions, step = np.zeros((count, 1)), 8.0
    for _ in range(_BISECTION_COUNT):
        exponents = distances * np.exp(log_precisions)
        weights = np.exp(-exponents) * is_other
        totals = weights.sum(axis=1, keepdims=True)
        entropies = np.log(totals) + (weights * exponents).sum(axis=1, keepdims=True) / totals
        log_precisions += np.where(entropies > target_entropy, step, -step)
        step /= 2
    probabilities = weights / totals
    return np.asarray((probabilities + probabilities.T) / (2 * count))
