"""Cell-by-cell reference iteration, which derives neighborhoods from cell positions alone."""

import numpy as np

from hnet_viewer.context import equations

NEIGHBOR_DISTANCES = {"square": (1, 2**0.5), "hexagon": (1,), "triangle": (1, 3**0.5, 2)}
"""σ for each neighbor order, from the paper's Table 1."""
NEIGHBOR_COUNTS = {"square": (4, 4), "hexagon": (6,), "triangle": (3, 6, 3)}


def compute_lam_scale(grid, orders):
    def compute_spread(grid, orders):
        cubes = [
            n * sigma**3
            for n, sigma in zip(NEIGHBOR_COUNTS[grid], NEIGHBOR_DISTANCES[grid], strict=True)
        ]
        return sum(cubes[:orders]) / NEIGHBOR_COUNTS[grid][0]

    return compute_spread(grid, orders) / compute_spread("square", 2)


def run_iterations(state, n):
    """Return c, g and r after `n` more iterations from `state`."""
    p = state.lattice.positions.reshape(-1, 2)
    v, cv = state.v.ravel().astype(float), state.confidence.ravel().astype(float)
    c, g, r = state.c.ravel(), state.g.reshape(-1, 2), state.r.reshape(-1, 2)
    lam = state.lam * compute_lam_scale(state.grid, state.orders)
    for _ in range(n):
        new_c, new_g, new_r = np.zeros_like(c), np.zeros_like(g), np.zeros_like(r)
        for i in range(len(p)):
            e = p - p[i]
            sigma = np.hypot(*e.T)
            (b,) = np.nonzero(abs(sigma - 1) < 1e-9)
            (a,) = np.nonzero(
                (sigma > 0) & (sigma < NEIGHBOR_DISTANCES[state.grid][state.orders - 1] + 1e-9)
            )
            c_b, g_b = equations.compute_local_values(
                v[i], cv[i], v[b], cv[b], e[b], state.contrast
            )
            new_c[i], _ = equations.compute_confidence(lam, c_b, sigma[a], c[a])
            weight_b, weight_a = equations.compute_gradient_weights(lam, c_b, sigma[a], c[a])
            terms = weight_b, g_b, weight_a, g[a]
            new_g[i] = equations.compute_gradient(*terms)
            _, r_weights = equations.compute_translation_weights(
                new_g[i], *terms, state.rule == "anchored"
            )
            new_r[i] = equations.compute_translation(r_weights, r[a], e[a])
        c, g, r = new_c, new_g, new_r
    return c.reshape(state.c.shape), g.reshape(state.g.shape), r.reshape(state.r.shape)
