"""The display title and unit of each metric.

Metric keys are part of the file formats (JSON, CSV and workspaces), so they never change.
Whatever is shown to the user is looked up here.
"""

import math
from enum import Enum, auto
from typing import NamedTuple


class Unit(Enum):
    """The kind of value that a metric has, which determines its format."""

    FRACTION = auto()
    """A rate from 0 to 1, shown as a percentage."""
    NUMBER = auto()

    def format_value(self, value: float) -> str:
        """Return `value` as text, such as "97.5%", "0.456" or, for NaN, "undefined"."""
        if math.isnan(value):
            return "undefined"
        return f"{value:.1%}" if self is Unit.FRACTION else f"{value:.4g}"


class MetricSpec(NamedTuple):
    """How a metric is displayed."""

    title: str
    unit: Unit


METRIC_SPECS = frozendict(
    {
        # Evaluation
        "θ₃": MetricSpec("θ₃", Unit.NUMBER),
        "accuracy": MetricSpec("accuracy", Unit.FRACTION),
        "accepted": MetricSpec("acceptance rate", Unit.FRACTION),
        "right and accepted": MetricSpec("correct and accepted", Unit.FRACTION),
        "others accepted": MetricSpec("unknown classes accepted", Unit.FRACTION),
        "precision": MetricSpec("precision", Unit.FRACTION),
        "recall": MetricSpec("recall", Unit.FRACTION),
        "recall = precision": MetricSpec("break-even point", Unit.FRACTION),
        "AP50": MetricSpec("AP50", Unit.NUMBER),
        "AP": MetricSpec("AP", Unit.NUMBER),
        "false alarms per picture": MetricSpec("false positives per image", Unit.NUMBER),
        # Sweeps of one image, and of context compilation
        "F1": MetricSpec("F₁ score", Unit.NUMBER),
        "highest score": MetricSpec("highest score", Unit.NUMBER),
        "detection count": MetricSpec("number of detections", Unit.NUMBER),
        "iterations": MetricSpec("iterations to convergence", Unit.NUMBER),
        "edge error": MetricSpec("error of p + r (px)", Unit.NUMBER),
        "match score": MetricSpec("match score", Unit.NUMBER),
        "converged": MetricSpec("converged", Unit.FRACTION),
        # Rejection and detection experiments
        "ROC area": MetricSpec("ROC AUC", Unit.NUMBER),
        "sensitivity = PPV": MetricSpec("sensitivity = PPV", Unit.FRACTION),
        "default θ₃": MetricSpec("default θ₃", Unit.NUMBER),
        "sensitivity at the default": MetricSpec("sensitivity at default θ₃", Unit.FRACTION),
        "PPV at the default": MetricSpec("PPV at default θ₃", Unit.FRACTION),
        "false detections per photograph": MetricSpec("false positives per image", Unit.NUMBER),
        # Invariance experiment
        "S¹": MetricSpec("S¹ cosine similarity", Unit.NUMBER),
        "C²": MetricSpec("C² cosine similarity", Unit.NUMBER),
        "r": MetricSpec("r cosine similarity", Unit.NUMBER),
        "relative pixels": MetricSpec("pixel relative similarity", Unit.NUMBER),
        "relative S¹": MetricSpec("S¹ relative similarity", Unit.NUMBER),
        "relative C²": MetricSpec("C² relative similarity", Unit.NUMBER),
        # Recognition experiment
        "network": MetricSpec("network accuracy", Unit.FRACTION),
        "context": MetricSpec("context accuracy", Unit.FRACTION),
        "both": MetricSpec("combined accuracy", Unit.FRACTION),
        # Robustness experiment
        "detection rate": MetricSpec("unperturbed detection rate", Unit.FRACTION),
        "false positives per scene": MetricSpec("false positives per scene", Unit.NUMBER),
    }
)
"""Specifications by metric key."""

_CONDITION_TITLES = frozendict(
    {
        "move 2": "translation 2 px",
        "move 32": "translation 32 px",
        "turn 5": "rotation 5°",
        "turn 60": "rotation 60°",
        "angle 45": "rotation 45°",
        "size 0.6": "scale 0.6",
        "as they are": "unaligned",
        "undone": "after alignment",
        "tested on others": "held-out test views",
    }
)


def get_metric_spec(key: str) -> MetricSpec:
    """Return the specification of metric `key`. An unknown key is its own title."""
    return METRIC_SPECS.get(key, MetricSpec(key, Unit.NUMBER))


def format_condition(condition_key: str) -> str:
    """Return the display text of an experimental condition, such as "move 2, undone"."""
    return ", ".join(_CONDITION_TITLES.get(part, part) for part in condition_key.split(", "))
