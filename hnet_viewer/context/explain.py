"""Breakdown of one cell's next iteration into the contribution of each neighbor."""

from dataclasses import dataclass
from typing import override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context import equations
from hnet_viewer.context.grids import Neighbor
from hnet_viewer.context.state import FieldState, is_anchored_rule
from hnet_viewer.errors import InputError


@dataclass(frozen=True, eq=False)
class NeighborTerm:
    """Contribution of one neighbor: its context (index a) or the local gradient to it (index b).

    Attributes
    ----------
    row, column : int
        Index of the neighbor's cell.
    order : int
        Neighborhood order; 1 for the nearest neighbors.
    e : tuple of float
        Displacement (x, y) from the cell to the neighbor, in input pixels.
    """

    row: int
    column: int
    order: int
    e: tuple[float, float]
    factor: float
    """σ_a, or λσ_b. The factors of all terms sum to μ."""
    c: float
    """c_a, or c^l_b."""
    g: Array
    """g_a, or g^l_b."""
    r: Array
    """r_a + e_a, or 0."""
    g_weight: float
    """Weight in g(t+1), and also the term's fraction of c(t+1): factor·c / (μ·c(t+1))."""
    r_weight: float
    """Weight in r(t+1): factor·c·|⟨g, g(t+1)⟩|, normalized over all terms."""

    @override
    def __repr__(self) -> str:
        return (
            f"<NeighborTerm row={self.row}, column={self.column}, "
            f"g_weight={self.g_weight:.3g}, r_weight={self.r_weight:.3g}>"
        )


@dataclass(frozen=True, eq=False)
class CellUpdate:
    """The next values of one cell, with the terms that they are computed from.

    c = Σ factor·c / μ, g = Σ g_weight·g and r = Σ r_weight·r, summed over `exchanged` and
    `local`.

    Attributes
    ----------
    exchanged : tuple of NeighborTerm
        Context of each neighbor a.
    local : tuple of NeighborTerm
        Local gradient to each first-order neighbor b.
    lam : float
        λ, multiplied by the grid's scale factor.
    mu : float
        Normalizer μ of Eq. 2.
    c : float
        Confidence at the next iteration.
    g, r : ndarray, shape (2,)
        Gradient and translation vector (x, y) at the next iteration.
    """

    exchanged: tuple[NeighborTerm, ...]
    local: tuple[NeighborTerm, ...]
    lam: float
    mu: float
    c: float
    g: Array
    r: Array

    @override
    def __repr__(self) -> str:
        g, r = (f"({x:.3g}, {y:.3g})" for x, y in (self.g, self.r))
        return f"<CellUpdate c={self.c:.3g}, g={g}, r={r}>"


def neighbour_weights(state: FieldState, row: int, column: int) -> CellUpdate:
    """Compute the next c, g and r of one cell, with the contribution of each neighbor.

    Parameters
    ----------
    state : FieldState
        The current iteration, from `ContextField.state`.
    row, column : int
        Index of the cell.

    Returns
    -------
    CellUpdate
        The terms of Eqs. 1 to 4 and their results.

    Raises
    ------
    InputError
        If the index is outside the layer.

    Examples
    --------
    >>> from hnet_viewer.context.explain import neighbour_weights
    >>> field = hv.ContextField(np.eye(8))
    >>> update = neighbour_weights(field.state(), 3, 4)
    >>> len(update.exchanged), len(update.local)
    (8, 4)
    """
    lattice = state.lattice
    if not (0 <= row < lattice.shape[0] and 0 <= column < lattice.shape[1]):
        raise InputError(
            f"row must be from 0 to {lattice.shape[0] - 1} and column from 0 to "
            f"{lattice.shape[1] - 1}, got row={row}, column={column}"
        )
    lam = state.lam * lattice.lam_scale
    neighbors_a = lattice.get_neighbors(row, column)
    neighbors_b = [b for b in neighbors_a if b.order == 1]
    index_a, e_a = _locate_neighbors(neighbors_a, row, column)
    index_b, e_b = _locate_neighbors(neighbors_b, row, column)
    sigma_a, c_a = np.array([a.sigma for a in neighbors_a]), state.c[index_a]
    flat_index_a = np.ravel_multi_index(index_a, lattice.shape)
    g_a, r_a = state.sample_cells("g", flat_index_a), state.sample_cells("r", flat_index_a)
    v, confidence = (float(plane[row, column]) for plane in (state.v, state.confidence))
    v_b, confidence_b = (plane[index_b].astype(float) for plane in (state.v, state.confidence))

    c_b, g_b = equations.compute_local_values(v, confidence, v_b, confidence_b, e_b, state.contrast)
    c, mu = equations.compute_confidence(lam, c_b, sigma_a, c_a)
    weight_b, weight_a = equations.compute_gradient_weights(lam, c_b, sigma_a, c_a)
    g = equations.compute_gradient(weight_b, g_b, weight_a, g_a)
    anchored = is_anchored_rule(state.rule)
    r_weight_b, r_weight_a = equations.compute_translation_weights(
        g, weight_b, g_b, weight_a, g_a, anchored
    )
    r = equations.compute_translation(r_weight_a, r_a, e_a)

    def build_terms(neighbors: list[Neighbor], *columns: Array) -> tuple[NeighborTerm, ...]:
        return tuple(
            NeighborTerm(row + n.row_offset, column + n.column_offset, n.order, n.e, *values)
            for n, *values in zip(neighbors, *columns, strict=True)
        )

    exchanged = build_terms(neighbors_a, sigma_a, c_a, g_a, r_a + e_a, weight_a, r_weight_a)
    local = build_terms(
        neighbors_b, np.full(len(neighbors_b), lam), c_b, g_b, 0 * e_b, weight_b, r_weight_b
    )
    return CellUpdate(exchanged, local, lam, mu, c, g, r)


def _locate_neighbors(
    neighbors: list[Neighbor], row: int, column: int
) -> tuple[tuple[Array, Array], Array]:
    """Return the (rows, columns) indices of `neighbors` and their (n, 2) displacements."""
    rows = np.array([row + n.row_offset for n in neighbors], int)
    columns = np.array([column + n.column_offset for n in neighbors], int)
    return (rows, columns), np.reshape([n.e for n in neighbors], (-1, 2))
