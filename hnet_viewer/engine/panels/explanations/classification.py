"""Eq. 4 to 6 with the class scores of one window: classification, rejection and the loss."""

import html
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.engine.panels.explanations.equation_table import typeset_equation
from hnet_viewer.engine.panels.explanations.explanation import Formula, FormulaBlock
from hnet_viewer.engine.panels.probe import find_focused_peak
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.network.equations import build_targets
from hnet_viewer.network.evidence import evidence
from hnet_viewer.network.model import Model

_MAX_LISTED_CLASSES = 3


class WindowScores(NamedTuple):
    """The (class_count,) `scores` of a window, and the class of the object in it."""

    label: str
    scores: Array
    is_rejected: bool


def find_window_scores(network_output: NetworkOutput) -> WindowScores | None:
    """Return the scores of a single-object input, else Ŝ³ at the focused peak, else None."""
    if classification := network_output.classification:
        return WindowScores(classification.label, classification.scores, classification.rejected)
    if not (peak := find_focused_peak(network_output)):
        return None
    cell = evidence(network_output.result, peak).cell
    level = network_output.result.get_level(peak.level, peak.x, peak.y)
    scores = level.layers[-1].response[:, cell.row, cell.column]
    threshold = network_output.workspace.model.parameters.theta3
    return WindowScores(peak.label, scores, bool(scores.max() < threshold))


def format_classification(model: Model, window: WindowScores) -> tuple[FormulaBlock, ...]:
    """Return Eq. 4, with the highest scores of `window`."""
    ranked = np.argsort(-window.scores, kind="stable")[:_MAX_LISTED_CLASSES]
    terms = [f"{html.escape(model.labels[n])} {window.scores[n]:.2f}" for n in ranked]
    terms += ["…"] * (len(ranked) < len(window.scores))
    winner = html.escape(model.labels[ranked[0]])
    return (
        typeset_equation("classification", units=True),
        (f"φ = arg max ({', '.join(terms)}) = {winner}",),
    )


def format_rejection(model: Model, window: WindowScores) -> tuple[FormulaBlock, ...]:
    """Return Eq. 5, with the highest score of `window`."""
    score, threshold = float(window.scores.max()), model.parameters.theta3
    outcome = "rejected as unknown" if window.is_rejected else "accepted"
    if window.is_rejected and score >= threshold:
        outcome = "rejected, since no feature is active"
    return (
        typeset_equation("rejection", limit=True),
        (f"{score:.2f} {'&lt;' if score < threshold else '≥'} θ₃ = {threshold:g}: {outcome}",),
    )


def format_loss(model: Model, window: WindowScores) -> tuple[FormulaBlock, ...]:
    """Return Eq. 6, with the terms that `window` would add as a training view of its class."""
    own_index, has_hinge = model.labels.index(window.label), model.recipe.name == "robust"
    (targets,) = build_targets(np.array([own_index]), len(model.labels))
    is_own = np.arange(len(targets)) == own_index
    is_beyond_target = has_hinge & ((window.scores > targets) == is_own)
    losses = np.where(is_beyond_target, 0, (targets - window.scores) ** 2)
    lines: list[Formula] = []
    for n in np.lexsort((-window.scores, -losses, ~is_own))[:_MAX_LISTED_CLASSES]:
        score = f"{window.scores[n]:.2f}" if window.scores[n] >= 0 else f"({window.scores[n]:.2f})"
        term = (
            f"{window.scores[n]:.2f} is beyond {targets[n]:g}, so 0"
            if is_beyond_target[n]
            else f"({targets[n]:g} − {score})<sup>2</sup> = {losses[n]:.3f}"
        )
        lines.append((f"{html.escape(model.labels[n])}: {term}",))
    return (
        typeset_equation("learning", squared=True, hinge=has_hinge),
        *lines,
        (f"sum over all {len(losses)} classes = {losses.sum():.3f}",),
    )
