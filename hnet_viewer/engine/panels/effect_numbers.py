"""The table of a parameter's effect: activity and scores before and after, or why it has none."""

from collections.abc import Collection
from functools import partial

import cv2
import numpy as np

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.context.state import FieldState
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.effect_function import compute_decay_length
from hnet_viewer.engine.panels.effects import (
    REACH_THRESHOLD,
    compute_gradient_length,
    create_effect_spec,
    get_affected_stage,
    get_parameter_kind,
)
from hnet_viewer.engine.panels.spec import WidgetType
from hnet_viewer.engine.pipeline.effect_runner import EffectOutput, is_adjustable
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.pipeline.tracked_objects import find_same_object
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.network.detection import SHOWN_CANDIDATE_COUNT, Detection

CUSTOM_KERNELS_MESSAGE = "No effect: layer 1 of this model has custom kernels, not Gabor kernels."
_HEADER = ("", "Before → after", "")
_MAX_DETECTION_COUNT = 30
_MAX_CANDIDATE_COUNT = 100
"""The number of top peaks among which an undetected object's score is looked up."""
_LOCALIZATION_STATUSES = frozendict(
    {
        (False, True): "now mislocated",
        (True, True): "still mislocated",
        (True, False): "no longer mislocated",
    }
)
"""A row's status by whether its detection is a localization error (before, after)."""

type _Row = tuple[str, str, str]


def render_effect_numbers(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Tabulate the metrics that the parameter changes, with a summary above them."""
    if not (effect := output.effect_output):
        return None
    view_state = output.workspace.view_state
    hint = "Esc closes" if view_state.is_effect_open and view_state.tab == "overview" else ""
    key = effect.parameter, effect.before, effect.after, hint
    if effect.parameter.layer is None:
        state, is_playing = output.field_output.state, output.workspace.playback.playing
        return RenderTask(
            (key, effect.field_state, state, is_playing),
            partial(_tabulate_field, effect, state, is_playing, hint),
        )
    before, live = effect.network_output, output.network_output
    return RenderTask(
        (key, before.result, before.is_complete, live.result, live.level, live.is_complete),
        partial(_tabulate_network, effect, live, hint),
    )


def _tabulate_network(effect: EffectOutput, live: NetworkOutput, hint: str) -> TableContent:
    outputs, (layer, stage) = (effect.network_output, live), get_affected_stage(effect.parameter)
    is_pooled = stage == "complex" and get_parameter_kind(effect.parameter) != "theta3"
    stage = "complex" if is_pooled else "simple"
    fractions = (
        _format_fraction(_compute_active_fraction(HashableRef(output.get_planes(layer, stage))))
        for output in outputs
    )
    rows = [
        (f"{format_stage_symbol(layer, stage)} active", " → ".join(fractions), ""),
        *(
            (f"{label} score", scores, status)
            for label, scores, status in _list_score_rows(*outputs)
        ),
    ]
    summary = _explain_no_effect(effect, live) or "Detections: " + " → ".join(
        map(_format_detection_count, outputs)
    )
    is_complete = all(output.is_complete for output in outputs)
    return TableContent(summary, _HEADER, rows, note=hint if is_complete else "updating…")


def _get_mislocated_detections(output: NetworkOutput) -> Collection[Detection]:
    return output.detection_matches.localization_errors if output.detection_matches else ()


def _format_detection_count(output: NetworkOutput) -> str:
    count, mislocated_count = len(output.result.detections), len(_get_mislocated_detections(output))
    return f"{count} ({mislocated_count} mislocated)" if mislocated_count else str(count)


@transient_cache(maxsize=2)
def _compute_active_fraction(planes: HashableRef[Array]) -> float:
    return cv2.countNonZero(planes.value.reshape(len(planes.value), -1)) / planes.value.size


def _format_fraction(fraction: float) -> str:
    return f"{fraction:.{2 if fraction < 0.01 else 1}%}"


def _list_score_rows(before: NetworkOutput, after: NetworkOutput) -> list[_Row]:
    """Return a row for each detection of either output, those with a status first."""
    old, new = (list(output.result.detections[:_MAX_DETECTION_COUNT]) for output in (before, after))
    old_mislocated, new_mislocated = map(_get_mislocated_detections, (before, after))
    changed: list[_Row] = []
    kept: list[_Row] = []
    for detection in old:
        label, score = detection.label, f"{detection.score:.2f}"
        if match := find_same_object(after.result.detections, detection):
            outcomes = detection in old_mislocated, match in new_mislocated
            status = _LOCALIZATION_STATUSES.get(outcomes, "")
            (changed if status else kept).append(
                (label, f"{score} → {_format_peak_score(after, match)}", status)
            )
        else:
            is_false = (
                before.detection_matches and detection in before.detection_matches.false_positives
            )
            is_spurious = is_false and detection not in old_mislocated
            status = "false positive gone" if is_spurious else "now missed"
            changed.append((label, f"{score} → {_format_score(after, detection)}", status))
    for detection in new:
        if not find_same_object(before.result.detections, detection):
            is_false = (
                after.detection_matches and detection in after.detection_matches.false_positives
            )
            scores = f"{_format_score(before, detection)} → {_format_peak_score(after, detection)}"
            status = "new false positive" if is_false else "new"
            if detection in new_mislocated:
                status = "new, mislocated"
            changed.append((detection.label, scores, status))
    return changed + kept or _list_candidate_rows(before, after)


def _list_candidate_rows(before: NetworkOutput, after: NetworkOutput) -> list[_Row]:
    """Return rows for the best candidates of `before`, if neither output has a detection."""
    candidates = list(before.result.peaks[:SHOWN_CANDIDATE_COUNT])
    if classification := before.classification:
        candidates = [Detection(classification.label, 0, 0, classification.score)]
    return [(c.label, f"{c.score:.2f} → {_format_score(after, c)}", "rejected") for c in candidates]


def _format_score(output: NetworkOutput, target: Detection) -> str:
    """Return the score of `target` in `output`, where it is not detected."""
    if output.classification:
        index = output.workspace.model.labels.index(target.label)
        return f"{output.classification.scores[index]:.2f}"
    peak = find_same_object(output.result.peaks[:_MAX_CANDIDATE_COUNT], target)
    return _format_peak_score(output, peak) if peak else "–"


def _format_peak_score(output: NetworkOutput, peak: Detection) -> str:
    """Return the score of `peak`, or "…" if its pyramid level is yet to be recomputed."""
    return "…" if output.is_outdated(peak) else f"{peak.score:.2f}"


def _explain_no_effect(effect: EffectOutput, live: NetworkOutput) -> str:
    """Return why the network parameter changes no score, or "" if it does."""
    before, parameter, model = effect.network_output, effect.parameter, live.workspace.model
    kind, (layer, stage) = get_parameter_kind(parameter), get_affected_stage(parameter)
    if not is_adjustable(model, parameter.name):
        return CUSTOM_KERNELS_MESSAGE
    if parameter.name == "gamma3" and len(model.labels) == 1:
        return "No effect: γ₃ suppresses weaker classes, and this model has only one class."
    if parameter.name in ("gamma3", "sigma3") and live.classification:
        return (
            f"No score changes: one object is classified from Ŝ³, before {parameter.symbol} acts."
        )
    if effect.before == effect.after:
        return f"Move the slider to compare with {parameter.format_value(effect.before)}."
    if not live.is_complete:
        return ""
    old, new = ([round(d.score, 2) for d in output.result.detections] for output in (before, live))
    if old != new:
        return ""
    if kind == "theta3":
        return f"No detection changes: no score is between {effect.before:g} and {effect.after:g}."
    if not np.array_equal(before.get_planes(layer, stage), live.get_planes(layer, stage)):
        is_uncontested = parameter.name == "gamma3" and new
        reason = "No score changes: γ₃ suppresses weaker classes, and each detected class is the "
        return f"{reason}strongest at its position." if is_uncontested else ""
    if kind == "sigma" and live.get_planes(layer, "simple").any():
        return "No effect: both windows cover the same cells with the same weights."
    if kind in ("gamma", "theta") and live.get_planes(layer, "simple").any():
        return "No effect: no cell's response is between the two cutoffs."
    if live.get_planes(layer, "simple").any():
        return "No effect: both values give the same kernels."
    return f"No effect: no cell of {format_stage_symbol(layer, 'simple')} is active on this image."


def _tabulate_field(
    effect: EffectOutput, live: FieldState, is_playing: bool, hint: str
) -> TableContent:
    before, symbol = effect.field_state, effect.parameter.symbol
    fractions = (
        _format_fraction(float(np.mean(compute_gradient_length(state) >= REACH_THRESHOLD)))
        for state in (before, live)
    )
    rows = [(f"Cells with |g| ≥ {REACH_THRESHOLD:g}", " → ".join(fractions), "")]
    positions = np.moveaxis(live.lattice.positions, -1, 0)[:, ::2, ::2]
    old, new = (state.cells[3:, ::2, ::2] - positions for state in (before, live))
    rows.append(("Mean |r|", f"{np.hypot(*old).mean():.1f} → {np.hypot(*new).mean():.1f} px", ""))
    if effect.parameter.name == "lam":
        lengths = [compute_decay_length(live.lattice, lam) for lam in (effect.before, effect.after)]
        rows.append(("Decay length of g", "{:.2g} → {:.2g} px".format(*lengths), ""))
    is_unchanged = np.array_equal(before.cells, live.cells)
    if is_unchanged and live.v.min() == live.v.max():
        summary = "No effect: the input has no edges."
    elif is_unchanged and not is_playing:
        summary = (
            f"No effect yet: the context is paused at t = {live.iteration}, and {symbol} acts "
            "only in new iterations. Press Play."
        )
    elif effect.before == effect.after:
        summary = f"Move the slider to compare with {effect.parameter.format_value(effect.before)}."
    elif is_unchanged and effect.parameter.name == "contrast":
        summary = "No effect: no difference between adjacent cells is between the two thresholds."
    else:
        summary = f"r changes by {np.hypot(*(new - old)).mean():.2f} px on average."
    note = " · ".join(filter(None, (f"t = {live.iteration}", hint)))
    return TableContent(summary, _HEADER, rows, note=note)


PANEL_SPECS = (
    create_effect_spec(
        id="effect_numbers",
        title="Slider effect: metrics",
        renderer=render_effect_numbers,
        widget_type=WidgetType.TABLE,
    ),
)
