"""Input and output types of the factorization V ≈ WH."""

from dataclasses import dataclass

import numpy as np

from hnet_viewer.arrays import Array


@dataclass(frozen=True, eq=False)
class FactorizationProblem:
    """The input of a factorization method. A sparseness of None means no constraint."""

    v: Array
    """The data matrix V, with one patch per column."""
    initial_w: Array
    """The initial W, of shape (rows of V, rank)."""
    w_sparseness: float | None
    h_sparseness: float | None

    @property
    def rank(self) -> int:
        """The number of components."""
        return int(self.initial_w.shape[1])


@dataclass(frozen=True, eq=False)
class Factors:
    """The factors W and H, and their relative reconstruction error."""

    w: Array
    """(rows of V, rank), each column of unit length."""
    h: Array
    """(rank, columns of V)."""
    error: float
    """‖V − WH‖ / ‖V‖."""

    @staticmethod
    def from_basis(v: Array, w: Array, h: Array | None = None) -> Factors:
        """Normalize the columns of `w` and compute the error.

        `h` defaults to the unconstrained least-squares solution.
        """
        norms = np.maximum(np.linalg.norm(w, axis=0), 1e-12)
        h = np.linalg.pinv(w) @ v if h is None else h
        error = float(np.linalg.norm(v - w @ h) / np.linalg.norm(v))
        return Factors(w / norms, h * norms[:, None], error)
