"""Hoyer's (2004) projection and projected-gradient NMFSC in NumPy.

It is the reference for tests and the baseline for benchmarks.
"""

import numpy as np


def project_to_norms(x, l1_norm, l2_norm):
    s = x + (l1_norm - x.sum()) / len(x)
    is_free = np.ones(len(x), bool)
    while True:
        midpoint = (is_free * (l1_norm / is_free.sum())).astype(x.dtype)
        direction = s - midpoint
        a, b, c = direction @ direction, 2 * direction @ midpoint, midpoint @ midpoint - l2_norm**2
        s = midpoint + (-b + np.sqrt(max(b * b - 4 * a * c, 0))) / (2 * a) * direction
        if s.min() >= 0:
            return s
        is_free &= s > 0
        s = is_free * (s - (s[is_free].sum() - l1_norm) / int(is_free.sum()))


def iterate_reference_nmfsc(V, rank, w_sparseness, h_sparseness, seed=0):
    """Yield the relative error of each iteration. Gram matrices speed up gradients and errors."""
    rng = np.random.default_rng(seed)
    factors = [np.abs(rng.normal(size=(rank, size))).astype(V.dtype) for size in V.shape]
    factors[1] /= np.linalg.norm(factors[1], axis=1, keepdims=True)
    target_sparseness, step_sizes, data = (w_sparseness, h_sparseness), [1.0, 1.0], (V.T, V)
    energy = float(np.square(V).sum(dtype=float))

    def project_rows(rows, factor_index):
        root = rows.shape[1] ** 0.5
        ratio = root - target_sparseness[factor_index] * (root - 1)
        norms = np.ones(rank) if factor_index else np.linalg.norm(rows, axis=1)
        pairs = zip(rows, norms.tolist(), strict=True)
        return np.array([project_to_norms(row, ratio * norm, norm) for row, norm in pairs])

    def compute_cost(rows):
        fit = np.sum(rows @ rows.T * gram, dtype=float)
        return energy - 2 * np.sum(rows * cross, dtype=float) + fit

    factors = [
        project_rows(f, factor_index) if target_sparseness[factor_index] else f
        for factor_index, f in enumerate(factors)
    ]
    while True:
        for factor_index in (1, 0):
            rows, other = factors[factor_index], factors[1 - factor_index]
            gram, cross = other @ other.T, other @ data[factor_index]
            if target_sparseness[factor_index] is None:
                factors[factor_index] = rows * cross / (gram @ rows + 1e-9)
                continue
            previous_cost, gradient = compute_cost(rows), gram @ rows - cross
            while (
                compute_cost(
                    trial := project_rows(rows - step_sizes[factor_index] * gradient, factor_index)
                )
                > previous_cost
            ):
                step_sizes[factor_index] /= 2
                if step_sizes[factor_index] < 1e-20:
                    return
            factors[factor_index], step_sizes[factor_index] = trial, step_sizes[factor_index] * 1.2
        yield (max(compute_cost(factors[0]), 0) / energy) ** 0.5
