"""The panel of the current model's scores on test patches with and without an object."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.data.scene.items import Effects, paste_view
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import CurveStyle, PlotAxis, PlotContent, PlotGuide
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS, exclude_input
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import AnalysisSteps, AnalysisTask
from hnet_viewer.engine.pipeline.effect_runner import get_weights_key
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.evaluation_set import select_test_objects
from hnet_viewer.experiments.experiment_data import SCALE_JITTER
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.parameters import PARAMETER_SPECS

PATCH_COUNT = 500
"""The number of object patches, and of clutter patches."""
_BATCH_SIZE = 32
_THRESHOLD_SPEC = PARAMETER_SPECS["theta3"]
_BIN_EDGES = np.linspace(_THRESHOLD_SPEC.minimum, _THRESHOLD_SPEC.maximum, 31)
"""Scores outside this range are counted in the first or last bin."""


@dataclass(frozen=True, eq=False)
class RejectionScores:
    """The highest class score of each test patch."""

    objects: Array
    clutter: Array
    has_training_views: bool
    """Whether some class has no held-out views, so that its training views were used."""
    has_effects: bool


def create_rejection_task(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that scores the test patches. It does not depend on θ₃."""
    workspace = network_output.workspace
    parameters = replace(workspace.model.parameters, theta3=0)
    effects = workspace.input_scene.effects
    model = workspace.model
    key = get_weights_key(model), model.objects, parameters, workspace.ablated_planes, effects
    return AnalysisTask(key, partial(_iter_scores, workspace))


def get_rejection_scores(output: PipelineOutput) -> RejectionScores | None:
    """Return the scores of the current model, or None unless the panel has computed them."""
    analysis = output.get_analysis(create_rejection_task)
    return analysis.value if analysis.is_final else None


def render_score_histograms(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot the histograms of the object and clutter scores, with θ₃."""
    analysis = output.get_analysis(create_rejection_task)
    if not analysis.value:
        return None
    threshold = output.workspace.model.parameters.theta3
    return create_render_task(_build_histograms, analysis.value, threshold, analysis.is_outdated)


def _iter_scores(workspace: Workspace) -> AnalysisSteps:
    """Score random crops of the sample photographs, half of them with a centered test view.

    Each patch gets the noise, blur and lighting of the input scene.
    """
    model, rng = workspace.model, np.random.default_rng(0)
    (objects, reused_labels), (height, width) = select_test_objects(model), model.window_shape
    photographs = [sample_photograph(name) for name in SAMPLE_PHOTOGRAPHS]
    patches, scores = [], list[float]()
    for index in range(2 * PATCH_COUNT):
        photograph = photographs[rng.integers(len(photographs))]
        top, left = rng.integers(np.subtract(photograph.shape, (height, width)) + 1)
        patch = photograph[top : top + height, left : left + width].copy()
        if index < PATCH_COUNT:
            views = objects.objects[index % len(objects.objects)].views
            size = max(height, width) * rng.uniform(1 - SCALE_JITTER, 1 + SCALE_JITTER)
            paste_view(patch, views[rng.integers(len(views))], width / 2, height / 2, size)
        patches.append(replace(workspace.input_scene.effects, seed=index).apply_to(patch))
        if len(patches) == _BATCH_SIZE or index == 2 * PATCH_COUNT - 1:
            yield index / (2 * PATCH_COUNT), None
            scores.extend(model.class_scores(patches, workspace.ablated_planes).max(axis=1))
            patches = []
    object_scores, clutter_scores = np.split(np.array(scores, float), 2)
    has_effects = replace(workspace.input_scene.effects, seed=0) != Effects()
    yield 1, RejectionScores(object_scores, clutter_scores, bool(reused_labels), has_effects)


def _build_histograms(scores: RejectionScores, threshold: float, is_outdated: bool) -> PlotContent:
    curves = []
    for name, values in (("object", scores.objects), ("clutter", scores.clutter)):
        counts, _ = np.histogram(values.clip(_BIN_EDGES[0], _BIN_EDGES[-1]), _BIN_EDGES)
        outline = np.repeat(_BIN_EDGES, 2), np.pad(np.repeat(counts, 2), 1)
        curves.append(Curve(f"{len(values)} {name} patches", *outline))
    top = 1.15 * max(float(curve.y.max()) for curve in curves)
    note = "includes training views" if scores.has_training_views else "held-out views"
    note += ", with the scene's effects" * scores.has_effects
    return PlotContent(
        Chart("Score histograms", "Highest class score", "Patches", tuple(curves)),
        "updating…" if is_outdated else note,
        PlotAxis((_THRESHOLD_SPEC.minimum, _THRESHOLD_SPEC.maximum)),
        PlotAxis((0, 1.1 * top)),
        styles=(CurveStyle(0, is_faint=is_outdated), CurveStyle(1, is_faint=is_outdated)),
        guides=(
            PlotGuide((threshold, 0), (threshold, top)),
            PlotGuide((threshold, top), (threshold, top), "θ₃"),
        ),
    )


PANEL_SPECS = (
    PanelSpec(
        id="score_histograms",
        title="Score histograms",
        group=PanelGroup.DETECTION,
        controls=exclude_input(NETWORK_CONTROLS),
        renderer=render_score_histograms,
        widget_type=WidgetType.PLOT,
        analysis=create_rejection_task,
        placeholder="Scoring the test patches…",
    ),
)
