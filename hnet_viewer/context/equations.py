"""Reference implementation of one context compilation iteration, for one cell of any grid.

Teichert and Malaka do not number their equations; the numbers here follow their order.
A name that ends in `_b` holds one value per first-order neighbor, and one that ends in `_a`
one value per neighbor that the cell exchanges context with. Vectors are rows (x, y). σ is
the distance to a neighbor, which is 1 for every b, and e is the displacement to it. The
`fast` package computes the same values for a whole layer.
"""

import numpy as np

from hnet_viewer.arrays import Array


def compute_local_values(
    v: float, confidence: float, v_b: Array, confidence_b: Array, e_b: Array, contrast: float
) -> tuple[Array, Array]:
    """Compute Eq. 1:  c^l_b = (c^v + c^v_b) / 2  and  g^l_b = (v_b − v) e_b.

    Returns c^l_b, shape (b,), and g^l_b, shape (b, 2). Differences below `contrast` are set
    to 0. This gradient threshold is not in the paper, and `contrast=0` disables it.
    """
    difference = np.where(abs(v_b - v) < contrast, 0, v_b - v)
    return (confidence + confidence_b) / 2, difference[:, None] * e_b


def compute_confidence(lam: float, c_b: Array, sigma_a: Array, c_a: Array) -> tuple[float, float]:
    """Compute Eq. 2:  c′ = (λ Σ_b c^l_b + Σ_a σ_a c_a) / μ,  with  μ = λ Σ_b 1 + Σ_a σ_a.

    Returns the new confidence c′ and the normalizer μ.
    """
    mu = lam * len(c_b) + sigma_a.sum()
    return float((lam * c_b.sum() + sigma_a @ c_a) / (mu or 1)), float(mu)


def compute_gradient_weights(
    lam: float, c_b: Array, sigma_a: Array, c_a: Array
) -> tuple[Array, Array]:
    """Compute the weights of Eq. 3:  λ c^l_b / (μ c′)  and  σ_a c_a / (μ c′).

    All weights are 0 if c′ is 0.
    """
    c, mu = compute_confidence(lam, c_b, sigma_a, c_a)
    return lam * c_b / (mu * c or 1), sigma_a * c_a / (mu * c or 1)


def compute_gradient(weight_b: Array, g_b: Array, weight_a: Array, g_a: Array) -> Array:
    """Compute Eq. 3:  g′ = (λ Σ_b c^l_b g^l_b + Σ_a σ_a c_a g_a) / (μ c′).

    `weight_b` and `weight_a` are the result of `compute_gradient_weights`.
    """
    return np.asarray(weight_b @ g_b + weight_a @ g_a)


def compute_translation_weights(
    g: Array, weight_b: Array, g_b: Array, weight_a: Array, g_a: Array, anchored: bool
) -> tuple[Array, Array]:
    """Compute the weights of Eq. 4,  w_a = σ_a c_a |⟨g_a, g′⟩|,  normalized to a sum of 1.

    `g` is the new gradient g′. The paper's text says that the cell's local gradients shorten
    r "by a zero contribution", but its printed sum omits them. If `anchored`, the sum
    includes them:  w_b = λ c^l_b |⟨g^l_b, g′⟩|. Returns the normalized w_b and w_a.
    """
    direction = g / (abs(g).max() or 1)  # |g| cancels, and far from edges would underflow.
    w_b, w_a = anchored * weight_b * abs(g_b @ direction), weight_a * abs(g_a @ direction)
    total = w_b.sum() + w_a.sum() or 1
    return w_b / total, w_a / total


def compute_translation(weight_a: Array, r_a: Array, e_a: Array) -> Array:
    """Compute Eq. 4:  r′ = Σ_a w_a (r_a + e_a) / Σ w,  from the normalized `weight_a`."""
    return np.asarray(weight_a @ (r_a + e_a))
