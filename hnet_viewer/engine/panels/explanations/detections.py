"""Explanation of a detection by attribution, and of a false negative by its cause."""

import math
from dataclasses import replace

from hnet_viewer.arrays import Array
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.display.relevance import render_relevant_edges
from hnet_viewer.engine.panels.explanations.classification import (
    WindowScores,
    format_classification,
    format_rejection,
)
from hnet_viewer.engine.panels.explanations.explanation import (
    BarChartData,
    Explanation,
    format_signed_term,
    normalize_box,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network import explain
from hnet_viewer.network.classification import Classification
from hnet_viewer.network.detection import POSITION_TOLERANCE, SHOWN_CANDIDATE_COUNT, Detection
from hnet_viewer.network.evidence import MissDiagnosis, evidence, explain_miss
from hnet_viewer.network.model import Model
from hnet_viewer.network.relevance import propagate_relevance
from hnet_viewer.parameters import PARAMETER_SPECS

_THRESHOLD_SPEC = PARAMETER_SPECS["theta3"]
_SEARCH_PENDING_MESSAGE = "The search for small objects is still running."


def explain_object(network_output: NetworkOutput, selection: ObjectSelection) -> Explanation:
    """Explain the detection or false negative nearest to `selection`.

    The selection is a position, so it remains valid when a parameter change turns a detection
    into a false negative or the reverse.
    """
    if network_output.classification:
        return explain_classification(network_output, network_output.classification)
    matches, result = network_output.detection_matches, network_output.result
    false_negatives = matches.false_negatives if matches else ()
    displayed = result.detections or (() if matches else result.peaks[:SHOWN_CANDIDATE_COUNT])
    candidates: list[Detection | GroundTruthBox] = [*false_negatives, *displayed]
    # After a rename, no candidate has the selected label.
    is_renamed = selection.label not in (
        *network_output.workspace.model.labels,
        *(box.label for box in false_negatives),
    )
    nearby = [
        (distance, index)
        for index, candidate in enumerate(candidates)
        if (is_renamed or candidate.label == selection.label)
        and (distance := math.hypot(candidate.x - selection.x, candidate.y - selection.y))
        < candidate.size
    ]
    if not nearby:
        text = "It is not detected here with the current parameters."
        return Explanation(
            selection.label, (_SEARCH_PENDING_MESSAGE if network_output.pending_levels else text,)
        )
    nearest = candidates[min(nearby)[1]]
    return (
        _explain_detection(network_output, nearest)
        if isinstance(nearest, Detection)
        else _explain_false_negative(network_output, nearest)
    )


def explain_classification(
    network_output: NetworkOutput, classification: Classification
) -> Explanation:
    """Explain the `classification` of a single-object input by Eq. 4 and 5."""
    model = network_output.workspace.model
    window = WindowScores(classification.label, classification.scores, classification.rejected)
    return Explanation(
        _format_classification_title(classification),
        (),
        (*format_classification(model, window), *format_rejection(model, window)),
        build_class_score_chart(model, classification.scores, "Class scores"),
    )


def _format_classification_title(classification: Classification) -> str:
    """Return the heading for `classification`: its label, or that it is rejected."""
    if classification.rejected:
        return "Rejected as unknown"
    return f"Classified as {classification.label}"


def build_class_score_chart(model: Model, scores: Array, title: str) -> BarChartData:
    """Return a bar chart of the (class_count,) `scores`, with θ₃ as its cutoff."""
    cutoffs = ((_THRESHOLD_SPEC.format_value(model.parameters.theta3), model.parameters.theta3),)
    return BarChartData(
        title, model.labels, tuple(scores.tolist()), int(scores.argmax()), cutoffs, 1.2
    )


def _explain_detection(network_output: NetworkOutput, detection: Detection) -> Explanation:
    """Explain the score of a peak, above or below θ₃, by propagating relevance to the input."""
    attribution, model = evidence(network_output.result, detection), network_output.workspace.model
    level = network_output.result.get_level(detection.level, detection.x, detection.y)
    threshold, penalty = model.parameters.theta3, float(level.get_penalty(attribution.cell.plane))
    is_detected = detection.score > threshold
    positive_sum = float(attribution.map.clip(min=0).sum())
    negative_sum = float(-attribution.map.clip(max=0).sum())
    sentences = [
        f"Its score, {detection.score:.2f}, is {'above' if is_detected else 'below'} "
        f"{_THRESHOLD_SPEC.format_value(threshold)}.",
        "Attribution: in the image, orange marks the edges that raise the score.",
    ]
    matches = network_output.detection_matches
    if matches and (ground_truth := matches.localization_errors.get(detection)):
        sentences.insert(0, _describe_localization_error(detection, ground_truth, threshold))
    elif matches and detection in matches.false_positives:
        sentences.insert(0, "A false positive: no object of this class is at this position.")
    pooling = "<i>C</i><sup>3</sup> = Σ <i>G</i>·<i>S</i><sup>3</sup>"
    if penalty:
        pooling = (
            f"<i>C</i><sup>3</sup> − penalty = {detection.score + penalty:.2f} − {penalty:.2f}"
        )
        sentences.append(
            "It was detected in the full-resolution image, which the planes do not show. "
            "The penalty compensates for the larger number of windows searched there."
            if level.crop
            else "θ₃ is calibrated on smaller objects, so the score has a small penalty."
        )
    bias = format_signed_term(attribution.bias, 2)
    formulas = (
        ("<i>Ŝ</i><sup>3</sup> = positive − negative + bias",),
        (f"= {positive_sum:.2f} − {negative_sum:.2f} {bias} = {attribution.response:.2f}",),
        (f"score = {pooling} = {detection.score:.2f}",),
    )
    scores = level.layers[-1].response[:, attribution.cell.row, attribution.cell.column]
    boxes = (
        explain.receptive_field(level, attribution.cell).boxes
        if level is network_output.level
        else {}
    )
    relevance = propagate_relevance(level, attribution.cell)
    return Explanation(
        f"{'Detected' if is_detected else 'Candidate'}: {detection.label}",
        tuple(sentences),
        formulas,
        replace(
            build_class_score_chart(model, scores, "Ŝ³ of each class here, before pooling"),
            cutoffs=(),
        ),
        counterfactuals=_find_counterfactual_threshold(detection.score, is_detected),
        input_box=normalize_box(relevance.box, level.input_shape),
        plane_boxes={
            stage_key: normalize_box(box, network_output.get_planes(*stage_key).shape)
            for stage_key, box in boxes.items()
        },
        attribution_overlay=render_relevant_edges(
            relevance.relevance[0, "simple"], model.layers[0].angles, 4
        ),
    )


def _describe_localization_error(
    peak: Detection, ground_truth: GroundTruthBox, threshold: float
) -> str:
    if ground_truth.aspect:
        iou = peak.box.compute_iou(ground_truth.box)
        error = f"overlaps its box with an IoU of {iou:.2f}, and a true positive needs 0.5"
    else:
        distance = peak.compute_distance(ground_truth)
        tolerance = POSITION_TOLERANCE * ground_truth.size
        error = f"is {distance:.1f} px from its center, and the paper allows {tolerance:.1f} px"
    text = f"The object's peak {error}."
    if peak.score > threshold:
        text += " It counts as both a false negative and a false positive."
    return text


def _explain_false_negative(
    network_output: NetworkOutput, ground_truth: GroundTruthBox
) -> Explanation:
    """Diagnose why `ground_truth` was missed, or report that the fine search is pending."""
    title = f"False negative: {ground_truth.label}"
    input_box = normalize_box(ground_truth.box, network_output.level.input_shape)
    if network_output.pending_levels and not network_output.fine_peaks:
        return Explanation(title, (_SEARCH_PENDING_MESSAGE,), input_box=input_box)
    diagnosis = explain_miss(network_output.result, ground_truth)
    if peak := _find_subthreshold_match(network_output, ground_truth):
        diagnosis = replace(diagnosis, cause="threshold", peak=peak)
    elif diagnosis.cause == "threshold":  # The peak would be matched to another object.
        diagnosis = replace(diagnosis, cause="found")
    peak, threshold = diagnosis.peak, _THRESHOLD_SPEC.format_value(diagnosis.threshold)
    score = peak.score if peak and peak.label == ground_truth.label else diagnosis.score
    sentences = [_describe_cause(network_output, diagnosis, ground_truth, score)]
    if peak and diagnosis.cause != "threshold" and peak.score <= diagnosis.threshold:
        sentences.append(
            f"That peak is not above {threshold} either, and a lower θ₃ does not help."
        )
    competitors = [(ground_truth.label, score)]
    if peak and peak.label != ground_truth.label:
        competitors.append((peak.label, peak.score))
    labels, scores = zip(*competitors, strict=True)
    return Explanation(
        title,
        tuple(sentences),
        bar_chart=BarChartData(
            "Scores here", labels, scores, 0, ((threshold, diagnosis.threshold),)
        ),
        counterfactuals=_find_counterfactual_threshold(score, is_detected=False)
        if diagnosis.cause == "threshold"
        else (),
        input_box=input_box,
    )


def _find_subthreshold_match(
    network_output: NetworkOutput, ground_truth: GroundTruthBox
) -> Detection | None:
    """Return the peak below θ₃ that would be matched to the false negative `ground_truth`."""
    assert network_output.detection_matches
    rejected = network_output.result.peaks[len(network_output.result.detections) :]
    true_positives = match_detections(
        rejected, network_output.detection_matches.false_negatives
    ).true_positives
    return next((peak for peak, matched in true_positives if matched is ground_truth), None)


def _describe_cause(
    network_output: NetworkOutput,
    diagnosis: MissDiagnosis,
    ground_truth: GroundTruthBox,
    score: float,
) -> str:
    """Describe `diagnosis.cause`. For 'wrong size' at a single scale, run a multi-scale search."""
    workspace, peak = network_output.workspace, diagnosis.peak
    if peak and diagnosis.cause == "misplaced":
        return _describe_localization_error(peak, ground_truth, diagnosis.threshold)
    if diagnosis.cause == "wrong size":
        text = f"At {ground_truth.size:.0f} px, it is outside the range of sizes that are searched."
        if not workspace.pyramid:
            result = workspace.model.run(
                workspace.input_scene.image, True, workspace.ablated_planes
            )
            matches = match_detections(result.detections, network_output.ground_truth)
            if ground_truth not in matches.false_negatives:
                text += " Multi-scale search detects it."
        return text
    competitor = peak and f"{peak.label} ({peak.score:.2f})"
    threshold = _THRESHOLD_SPEC.format_value(diagnosis.threshold)
    return {
        "found": "Its peak is matched to another object of the same class at this position.",
        "threshold": f"Below the threshold: its score, {score:.2f}, is not above {threshold}.",
        "stronger neighbour": (
            f"Non-maximum suppression: its peak ({score:.2f}) is too close to {competitor}."
        ),
        "other class": f"Misclassified: {competitor} wins here; the true class has {score:.2f}.",
        "no peak": f"Its class scores {score:.2f} here and has no peak, so no θ₃ detects it.",
        "unknown class": "The model was not trained on this class.",
        "off the image": "Too much of it is outside the image.",
    }[diagnosis.cause]


def _find_counterfactual_threshold(
    score: float, is_detected: bool
) -> tuple[tuple[str, float], ...]:
    """Return the nearest slider value of θ₃ that reverses `is_detected` for this `score`."""
    steps_per_unit = 10**_THRESHOLD_SPEC.decimals
    first_rejecting = math.ceil(score * steps_per_unit)
    threshold = (first_rejecting - (not is_detected)) / steps_per_unit
    is_valid = (
        _THRESHOLD_SPEC.minimum <= threshold <= _THRESHOLD_SPEC.maximum
        and (score > threshold) != is_detected
    )
    return (("theta3", threshold),) if is_valid else ()
