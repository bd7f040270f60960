"""Immutable snapshot of a context field at one iteration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.fast.stencil import STATE_COUNT
from hnet_viewer.context.grids import Lattice, get_lattice
from hnet_viewer.errors import InputError
from hnet_viewer.parameters import PARAMETER_SPECS

type CellQuantity = Literal["v", "confidence", "c", "has_context", "cg", "g", "r", "referenced"]
"""A value of each cell. "has_context" is whether g ≠ 0, and the last four are vectors."""

RULES = ("anchored", "printed")
MAX_ABS_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class FieldState:
    """Snapshot with all the data needed to draw a field or to resume it exactly.

    Get one from `ContextField.state`. Its stored arrays are read-only, and vectors are (x, y).

    Attributes
    ----------
    grid, orders, lam, rule, contrast
        The settings of the `ContextField`.
    image_shape : tuple of int
        Height and width of the input image in pixels.
    v, confidence : ndarray, shape (rows, columns)
        Input value and input confidence of each cell.
    iteration : int
        Number of iterations that produced this state.
    """

    grid: str
    orders: int
    image_shape: tuple[int, int]
    v: Array
    confidence: Array
    cells: Array
    """The exchanged values, shape (5, rows, columns): c, the vector c·g and the point p + r."""
    lam: float
    rule: str
    contrast: float
    iteration: int
    referenced_override: Array | None = None
    """g(p + r) after a top-down transformation, which may move the edge outside the layer."""

    def __post_init__(self) -> None:
        shape = self.lattice.shape
        PARAMETER_SPECS["lam"].validate_value(self.lam)
        PARAMETER_SPECS["contrast"].validate_value(self.contrast)
        validate_rule(self.rule)
        arrays = {
            "v": (self.v, shape),
            "confidence": (self.confidence, shape),
            "cells": (self.cells, (STATE_COUNT, *shape)),
        }
        if self.referenced_override is not None:
            arrays["referenced_override"] = self.referenced_override, (*shape, 2)
        for name, (array, expected_shape) in arrays.items():
            if array.shape != expected_shape or array.dtype.kind != "f":
                raise InputError(
                    f"context field: {name} must be a float array of shape {expected_shape}, "
                    f"got {array.dtype} of shape {array.shape}"
                )
        if not 0 <= self.iteration < 2**53:
            raise InputError(
                f"context field: iteration must be from 0 to 2**53 - 1, got {self.iteration}"
            )
        for array, _ in arrays.values():
            array.flags.writeable = False  # The field and its history share them.

    @override
    def __repr__(self) -> str:
        return f"<FieldState of {self.lattice.describe_cells()} at iteration {self.iteration}>"

    @cached_property
    def lattice(self) -> Lattice:
        """Geometry of the grid."""
        return get_lattice(self.grid, self.orders, self.image_shape)

    @property
    def c(self) -> Array:
        """Confidence in g and r, shape (rows, columns)."""
        return np.asarray(self.cells[0])

    @cached_property
    def g(self) -> Array:
        """Dominant nearby gradient, shape (rows, columns, 2); 0 in cells without context."""
        return self.sample_cells("g")

    @cached_property
    def r(self) -> Array:
        """Translation vector from each cell to that gradient, shape (rows, columns, 2)."""
        return self.sample_cells("r")

    @cached_property
    def referenced(self) -> Array:
        """g(p + r), the gradient in the cell that r points to, shape (rows, columns, 2)."""
        return self.sample_cells("referenced")

    @cached_property
    def has_context(self) -> Array:
        """Whether g ≠ 0, shape (rows, columns)."""
        return np.asarray((self.cells[1] != 0) | (self.cells[2] != 0))

    @property
    def filled_fraction(self) -> float:
        """Fraction of the cells that have context (g ≠ 0)."""
        return float(np.count_nonzero(self.has_context) / self.has_context.size)

    def sample_cells(self, quantity: CellQuantity, indices: Array | None = None) -> Array:
        """Compute `quantity` in some cells only, which is faster than indexing a whole array.

        Parameters
        ----------
        quantity : {"v", "confidence", "c", "has_context", "cg", "g", "r", "referenced"}
            The name of an attribute, or "cg" for the product c·g.
        indices : ndarray of int, optional
            Flat cell indices, as from `lattice.find_cells`. Default: all, as (rows, columns).

        Returns
        -------
        ndarray
            The shape of `indices`, with a last axis (x, y) for a vector.

        Examples
        --------
        >>> hv.ContextField(np.eye(8)).state().sample_cells("r", np.arange(3)).shape
        (3, 2)
        """

        def select_cells(planes: Array) -> Array:
            if indices is None:
                return planes
            # "clip" is several times faster than the default mode.
            return planes.reshape(*planes.shape[:-2], -1).take(indices, -1, mode="clip")

        match quantity:
            case "cg":
                planes = select_cells(self.cells[1:3])
            case "g":
                c = select_cells(self.c)
                planes = select_cells(self.cells[1:3]) / np.where(c > 0, c, np.inf)
            case "r":
                planes = select_cells(self.cells[3:]) - select_cells(
                    np.moveaxis(self.lattice.positions, -1, 0)
                )
            case "referenced" if self.referenced_override is not None:
                planes = select_cells(np.moveaxis(self.referenced_override, -1, 0))
            case "referenced":
                return self.sample_cells(
                    "g", self.lattice.find_cells(*select_cells(self.cells[3:]))
                )
            case _:
                return select_cells(getattr(self, quantity))
        return np.moveaxis(planes, 0, -1)


def validate_rule(rule: str) -> str:
    """Return `rule` if it is in `RULES`; otherwise raise `InputError`."""
    if rule not in RULES:
        raise InputError(f"rule must be one of {', '.join(RULES)}, got {rule!r}")
    return rule


def is_anchored_rule(rule: str) -> bool:
    """Return whether `rule` includes a cell's local gradients in Eq. 4, which anchors r."""
    return rule == "anchored"
