"""Panels of the input image and its detections, as boxes, a table or class scores."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.display.mosaic import render_full_resolution
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.controls import NETWORK_COMPARISON_CONTROLS, NETWORK_CONTROLS
from hnet_viewer.engine.panels.explanations.classification import find_window_scores
from hnet_viewer.engine.panels.explanations.detections import (
    build_class_score_chart,
    explain_classification,
)
from hnet_viewer.engine.panels.explanations.explanation import Explanation
from hnet_viewer.engine.panels.planes import render_network_input
from hnet_viewer.engine.panels.spec import (
    PanelController,
    PanelGroup,
    PanelSpec,
    Requirement,
    WidgetType,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.network.detection import SHOWN_CANDIDATE_COUNT, Detection


class DetectionKind(Enum):
    """The outcome of a detection or a ground-truth object."""

    TRUE_POSITIVE = auto()
    FALSE_NEGATIVE = auto()
    FALSE_POSITIVE = auto()
    LOCALIZATION_ERROR = auto()
    """A detection of the right class that is too far from the object."""
    CANDIDATE = auto()
    """A peak below θ₃."""


KIND_TITLES = frozendict(
    {
        DetectionKind.TRUE_POSITIVE: "true positive",
        DetectionKind.FALSE_NEGATIVE: "false negative",
        DetectionKind.FALSE_POSITIVE: "false positive",
        DetectionKind.LOCALIZATION_ERROR: "localization error",
        DetectionKind.CANDIDATE: "candidate",
    }
)


class DetectionAnnotation(NamedTuple):
    """A detection or a missed ground-truth box, with its outcome."""

    kind: DetectionKind
    target: Detection | GroundTruthBox
    remark: str = ""
    is_outdated: bool = False

    @property
    def score_text(self) -> str:
        """The formatted detection score, or "missed" for a ground-truth box."""
        return f"{self.target.score:.2f}" if isinstance(self.target, Detection) else "missed"


def iter_annotations(
    network_output: NetworkOutput, max_detections: int | None = None
) -> Iterator[DetectionAnnotation]:
    """Yield the top `max_detections` detections (None for all), then the false negatives.

    Without ground truth, detections count as true positives. If there are no detections
    either, the highest peaks below θ₃ are yielded as candidates.
    """
    outcome, result = network_output.detection_matches, network_output.result
    true_positives = {detection for detection, _ in outcome.true_positives} if outcome else set()
    localization_errors = outcome.localization_errors if outcome else {}
    for detection in result.detections[:max_detections]:
        kind, remark = DetectionKind.TRUE_POSITIVE, ""
        if detection in localization_errors:
            distance = detection.compute_distance(localization_errors[detection])
            kind, remark = DetectionKind.LOCALIZATION_ERROR, f"{distance:.1f} px off"
        elif outcome and detection not in true_positives:
            kind = DetectionKind.FALSE_POSITIVE
        yield DetectionAnnotation(kind, detection, remark, network_output.is_outdated(detection))
    for box in outcome.false_negatives if outcome else ():
        if box not in localization_errors.values():
            yield DetectionAnnotation(DetectionKind.FALSE_NEGATIVE, box)
    if not (outcome or result.detections or network_output.classification):
        for peak in result.peaks[:SHOWN_CANDIDATE_COUNT]:
            is_outdated = network_output.is_outdated(peak)
            yield DetectionAnnotation(DetectionKind.CANDIDATE, peak, "below θ₃", is_outdated)


def select_object(
    controller: PanelController, network_output: NetworkOutput, target: Detection | GroundTruthBox
) -> None:
    """Select `target` for the inspector, and display the pyramid level that it is on."""
    scale = 1.0
    if isinstance(target, Detection):
        scale = network_output.result.get_level(target.level, target.x, target.y).scale
    controller.update_view(
        selection=ObjectSelection(target.label, target.x, target.y), pyramid_scale=scale
    )


def format_detection_counts(network_output: NetworkOutput) -> str:
    """Return the detection counts as text, with true and false positives if they are known.

    While the fine levels of a large image are pending, the text says that the count is partial.
    """
    outcome, count = network_output.detection_matches, len(network_output.result.detections)
    if network_output.pending_levels:
        return f"{count} so far, searching…"
    if not outcome:
        return f"{count} detected" if count else "no score above θ₃"
    true_count, mislocated_count = len(outcome.true_positives), len(outcome.localization_errors)
    object_count = true_count + len(outcome.false_negatives)
    # A narrow heading omits trailing clauses, so the first has the mislocated count.
    outcome_text = f"({mislocated_count} mislocated)" if mislocated_count else "detected"
    return f"{true_count} of {object_count} {outcome_text}, {len(outcome.false_positives)} false"


def render_input_image(
    output: PipelineOutput, viewport: Viewport, use_baseline: bool = False
) -> RenderTask | None:
    """Render the live or baseline input, at full resolution if it is unedited and zoomed in."""
    network_output = output.baseline_output if use_baseline else output.network_output
    if not network_output:
        return None
    scene, view_state = network_output.workspace.input_scene, output.workspace.view_state
    if scene.original is not None and scene.image is scene.background and view_state.zoom.span < 1:
        rgb = scene.color if view_state.show_color else None
        return create_render_task(
            render_full_resolution,
            scene.original,
            rgb,
            scene.image.shape,
            viewport,
            view_state.zoom,
        )
    return render_network_input(network_output, viewport, view_state.zoom)


def render_detection_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table of detections and missed objects, with sensitivity and PPV."""
    network_output, scene = output.network_output, output.workspace.input_scene

    def build_table() -> TableContent:
        scale = scene.file_size[0] / scene.background.shape[1] if scene.file_size else 1
        annotations = list(iter_annotations(network_output))
        has_ground_truth = network_output.detection_matches is not None
        rows = [
            (
                entry.target.label,
                entry.score_text,
                f"{entry.target.x * scale:.0f}",
                f"{entry.target.y * scale:.0f}",
                entry.remark or (KIND_TITLES[entry.kind] if has_ground_truth else "detected"),
            )
            for entry in annotations
        ]
        return TableContent(
            _format_sensitivity_and_ppv(network_output),
            ("Class", "Score", "x", "y", "Outcome"),
            rows,
            [(network_output, entry.target) for entry in annotations],
        )

    return RenderTask(network_output.result, build_table)


def _format_sensitivity_and_ppv(network_output: NetworkOutput) -> str:
    if not (outcome := network_output.detection_matches):
        return "This image has no ground truth."
    sensitivity, ppv = (
        "–" if value is None else f"{value:.0%}" for value in (outcome.sensitivity, outcome.ppv)
    )
    true_count = len(outcome.true_positives)
    object_count = true_count + len(outcome.false_negatives)
    detection_count = true_count + len(outcome.false_positives)
    return (
        f"Sensitivity (recall) {sensitivity}: {true_count} of {object_count} objects detected.\n"
        f"PPV (precision) {ppv}: {true_count} of {detection_count} detections correct."
    )


def render_class_scores(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that charts the class scores of a single-object input or the focused peak."""
    network_output, model = output.network_output, output.workspace.model

    def explain_scores() -> Explanation | None:
        if classification := network_output.classification:
            return explain_classification(network_output, classification)
        if not (window := find_window_scores(network_output)):
            return None
        chart = build_class_score_chart(model, window.scores, "")
        return Explanation(f"Scores at the {window.label}", (), bar_chart=chart)

    return RenderTask(
        (network_output.result, output.workspace.view_state.selection), explain_scores
    )


_create_scene_spec = partial(
    PanelSpec, renderer=render_input_image, widget_type=WidgetType.SCENE, zoom_field="zoom"
)

PANEL_SPECS = (
    _create_scene_spec(
        id="scene",
        title="Image",
        group=PanelGroup.NETWORK,
        controls=("input",),
        widget_options={"show_boxes": False},
    ),
    _create_scene_spec(
        id="detections",
        title="Detections",
        group=PanelGroup.DETECTION,
        controls=(*NETWORK_CONTROLS, "scene"),
    ),
    PanelSpec(
        id="detection_table",
        title="Detection table",
        group=PanelGroup.DETECTION,
        controls=NETWORK_CONTROLS,
        renderer=render_detection_table,
        widget_type=WidgetType.TABLE,
        hint="click a row to inspect it",
        on_click=lambda controller, item: select_object(controller, *item),
    ),
    PanelSpec(
        id="class_scores",
        title="Class scores",
        group=PanelGroup.DETECTION,
        controls=NETWORK_CONTROLS,
        renderer=render_class_scores,
        widget_type=WidgetType.CALCULATION,
        requires=Requirement.WORKSPACE | Requirement.EXPLANATION,
    ),
    _create_scene_spec(
        id="a_scene",
        title="A: detections",
        group=PanelGroup.COMPARE,
        controls=NETWORK_COMPARISON_CONTROLS,
        renderer=partial(render_input_image, use_baseline=True),
        requires=Requirement.BASELINE,
    ),
    _create_scene_spec(
        id="b_scene",
        title="B: detections",
        group=PanelGroup.COMPARE,
        controls=NETWORK_COMPARISON_CONTROLS,
    ),
)
