"""Explanation of a context cell: each neighbor's contribution to its next iteration."""

import math

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.explain import CellUpdate, neighbour_weights
from hnet_viewer.context.state import FieldState, is_anchored_rule
from hnet_viewer.engine.panels.explanations.equation_table import typeset_equation
from hnet_viewer.engine.panels.explanations.explanation import (
    BarChartData,
    Explanation,
    FormulaBlock,
)
from hnet_viewer.engine.state.selection import FieldCell

_DIRECTION_ARROWS = "→↘↓↙←↖↑↗"


def explain_field_cell(state: FieldState, cell: FieldCell) -> Explanation:
    """Explain the next update of c, g and r at `cell`."""
    row, column = divmod(int(state.lattice.find_cells(cell.x, cell.y)), state.lattice.shape[1])
    update = neighbour_weights(state, row, column)
    local_weight = sum(term.r_weight for term in update.local)
    formulas = (
        *format_confidence(state, update),
        *format_gradient(state, update),
        *format_translation(state, update),
    )
    if not update.g.any():
        summary = "No context has reached this cell, or its gradient has underflowed to 0."
    elif local_weight > 0.05:
        summary = f"This cell is on an edge, whose weight of {local_weight:.0%} shortens r."
    else:
        summary = (
            "Neighbors whose gradient is strong and parallel to the new g have most weight. "
            f"By their weighted mean, the edge is {math.hypot(*update.r):.1f} cells away."
        )
    labels = [f"{_get_direction_arrow(term.e)}  c {term.c:.2f}" for term in update.exchanged]
    weights = [term.r_weight for term in update.exchanged]
    return Explanation(
        f"Context cell ({column}, {row}), t = {state.iteration + 1}",
        (summary, "Here σ is the distance to a neighbor, not the network's pooling size."),
        formulas,
        BarChartData(
            "Weight of each neighbor in r", (*labels, "local edges"), (*weights, local_weight)
        ),
    )


def format_local_values(state: FieldState, update: CellUpdate) -> tuple[FormulaBlock, ...]:
    """Return the equations of c^l and g^l, with their values for each first-order neighbor."""
    lines = (
        (
            _get_direction_arrow(term.e),
            f"<i>c</i><sup>l</sup> = {term.c:.2f},",
            f"<i>g</i><sup>l</sup> = {_format_vector(term.g, '.2f')}",
        )
        for term in update.local
    )
    return typeset_equation("local", threshold=state.contrast > 0), *lines


def format_confidence(state: FieldState, update: CellUpdate) -> tuple[FormulaBlock, ...]:
    """Return the equation of c, with its local and neighbor sums."""
    local_sum, neighbor_sum = (
        sum(term.factor * term.c for term in terms) for terms in (update.local, update.exchanged)
    )
    fraction = f"{local_sum:.2f} + {neighbor_sum:.2f}", f"{update.mu:.2f}"
    return (
        typeset_equation("confidence", scale=not math.isclose(state.lattice.lam_scale, 1)),
        ("<i>c</i> =", fraction, f"= {update.c:.2f}"),
    )


def format_gradient(state: FieldState, update: CellUpdate) -> tuple[FormulaBlock, ...]:
    """Return the equation of g, with its local and neighbor sums."""
    local_sum, neighbor_sum = (
        _format_vector(sum((term.g_weight * term.g for term in terms), np.zeros(2)), ".2g")
        for terms in (update.local, update.exchanged)
    )
    total = _format_vector(update.g, ".2g")
    return typeset_equation("gradient"), (f"<i>g</i> = {local_sum} + {neighbor_sum} = {total}",)


def format_translation(state: FieldState, update: CellUpdate) -> tuple[FormulaBlock, ...]:
    """Return the printed and the anchored equation of r, with the sums of the selected rule.

    The sums are scaled so that the denominator is 1.
    """
    equation = typeset_equation("translation", anchored=True)
    if not (neighbor_weight := sum(term.r_weight for term in update.exchanged)):
        return equation, ("No neighbor has any weight, so <i>r</i> = (0, 0)",)
    rule, denominator = "printed", f"{neighbor_weight:.2f}"
    if is_anchored_rule(state.rule):
        rule = "anchored"
        denominator += f" + {sum(term.r_weight for term in update.local):.2f}"
    r = _format_vector(update.r, ".1f")
    return equation, (f"{rule}: <i>r</i> =", (r, denominator), f"= {r}")


def _get_direction_arrow(offset: tuple[float, float]) -> str:
    """Return the nearest of 8 arrow characters for the (x, y) `offset`."""
    return _DIRECTION_ARROWS[round(math.atan2(offset[1], offset[0]) / math.tau * 8) % 8]


def _format_vector(vector: Array, format_spec: str) -> str:
    return f"({vector[0]:z{format_spec}}, {vector[1]:z{format_spec}})"
