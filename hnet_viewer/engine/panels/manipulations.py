"""Panels that show one object under each classic manipulation, and the accuracy over all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.colormaps import GRAY, Colormap
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport, Zoom
from hnet_viewer.engine.panels.content import TableContent, get_source_labels
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS, exclude_input
from hnet_viewer.engine.panels.explanations.explanation import BarChartData, Explanation
from hnet_viewer.engine.panels.selected_region import find_regions, get_input_source
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.manipulation_settings import FEATURE_STAGES, FeatureStage
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.experiments.manipulations import (
    CONDITIONS,
    PATCH_RATIO,
    compute_central_scores,
    compute_patch_side,
    create_stimuli,
    iterate_trial_scores,
    run_stimuli,
)
from hnet_viewer.experiments.robustness import create_trials
from hnet_viewer.network.forward import LayerConfig
from hnet_viewer.network.model import Model
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.parameters import PARAMETER_SPECS

TRIAL_COUNT = 60
_TITLES = tuple(condition.title for condition in CONDITIONS)
_ZOOM = Zoom.from_center(0.5, 0.5, 1.125 / PATCH_RATIO)  # The window, with a small margin.
FEATURE_COLORMAPS: frozendict[FeatureStage, Colormap] = frozendict(
    {
        "S1": Colormap("viridis", 0, 0.8),
        "C1": Colormap("viridis", 0, 0.8),
        "S2": Colormap("viridis", 0, 0.3),
        "C2": Colormap("viridis", 0, 0.3),
    }
)
"""The fixed colormaps for the result of `average_planes`."""
_MAX_AXIS_SCORE = 1.5


class Subject(NamedTuple):
    """The region of the input that is manipulated."""

    class_index: int | None
    """None for a region of unknown class, which gets the best class of its original."""
    box: Box
    scale: float
    """The magnification at which the region fits the detection window."""


class ObjectResponse(NamedTuple):
    """The stimuli of a `Subject`, and the network's response to each."""

    stimuli: Array
    features: dict[FeatureStage, Array]
    class_index: int
    scores: Array
    """The detection score of the class under each condition."""
    is_class_known: bool
    """False if `class_index` is only the class with the highest score for the original."""


class TrialResults(NamedTuple):
    """The outcome of each trial under each condition."""

    scores: Array
    """(trials, conditions): the score of the true class."""
    is_correct: Array
    """(trials, conditions): whether the true class has a higher score than all others."""
    description: str


def find_subject(network_output: NetworkOutput) -> Subject:
    """Return the selected region, with its class if it is that of a ground-truth object."""
    workspace, choices = network_output.workspace, find_regions(network_output)
    model, level = workspace.model, network_output.result.levels[0]
    objects = zip(choices.objects, network_output.ground_truth, strict=False)
    for position, (region, truth) in enumerate(objects):
        if region == choices.selected and truth.label in model.labels:
            index, box = model.labels.index(truth.label), truth.box
            side = float(level.box_sizes[index].max()) * level.scale
            if position >= len(workspace.input_scene.annotations):  # A placed view.
                side = model.view_sizes.get(truth.label, PATCH_SIZE)
            return Subject(index, box, side / max(box.x1 - box.x0, box.y1 - box.y0))
    box = choices.get_selected_box(network_output.result.image.shape)
    return Subject(None, box, model.window_shape[0] / (box.y1 - box.y0))


def analyze_object(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that computes the `ObjectResponse` of `find_subject`."""
    return create_analysis_task(
        _iterate_response,
        network_output.workspace.input_scene,
        find_subject(network_output),
        network_output.level.network,
        source=get_input_source(network_output),
    )


def analyze_trials(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that computes the `TrialResults`, which do not depend on θ₃."""
    model, network = network_output.workspace.model, network_output.level.network
    key = network, model.labels, model.objects
    return AnalysisTask(key, partial(_iterate_trial_results, model, network))


_create_cached_stimuli = lru_cache(maxsize=1)(create_stimuli)


def _iterate_response(
    scene: Scene, subject: Subject, network: tuple[LayerConfig, ...]
) -> AnalysisSteps:
    stimuli = _create_cached_stimuli(scene, subject.box, subject.scale, compute_patch_side(network))
    levels, scores = run_stimuli(stimuli, network[:-1]), compute_central_scores(stimuli, network)
    index = int(scores[0].argmax()) if subject.class_index is None else subject.class_index
    is_known = subject.class_index is not None
    yield 1, ObjectResponse(stimuli, average_planes(levels), index, scores[:, index], is_known)


def _iterate_trial_results(model: Model, network: tuple[LayerConfig, ...]) -> AnalysisSteps:
    trials, own_scores, is_correct = create_trials(model, None, TRIAL_COUNT, 0), [], []
    labels = [trial.instance.object_class.label for trial in trials]
    for label, scores in zip(labels, iterate_trial_scores(trials, network), strict=True):
        index = model.get_class_index(label)
        own_scores.append(scores[:, index])
        is_correct.append(scores[:, index] > np.delete(scores, index, 1).max(1, initial=0))
        yield len(own_scores) / len(trials), None
    is_held_out = all(trial.is_held_out for trial in trials)
    description = (
        f"Not the input: {format_count(len(trials), 'view')} of "
        f"{format_count(len(set(labels)), 'trained class')}, "
        f"{'all unseen' if is_held_out else 'including training views'}."
    )
    yield 1, TrialResults(np.array(own_scores), np.array(is_correct), description)


def average_planes(levels: Sequence[PyramidLevel]) -> dict[FeatureStage, Array]:
    """Return by stage the mean over the planes, as (levels, h, w)."""
    return {
        name: np.stack([getattr(level.layers[layer], stage).mean(0) for level in levels])
        for name, (layer, stage) in FEATURE_STAGES.items()
    }


def draw_labeled_planes(
    planes: Array, colormap: Colormap, labels: tuple[str, ...], viewport: Viewport, zoom: Zoom
) -> RenderedImage:
    """Render one tile per plane, with `labels` as the image's `source`."""
    return replace(render_mosaic(planes, colormap, viewport, zoom), source=labels)


def format_feature_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    """Return a title that names the displayed stage."""
    stage = FEATURE_STAGES[output.workspace.view_state.manipulations.stage]
    return PanelText(f"What the network sees: {format_stage_symbol(*stage)}, mean of all planes")


def render_stimuli(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the subject under each manipulation."""
    if not (response := output.get_analysis(analyze_object).value):
        return None
    return create_render_task(draw_labeled_planes, response.stimuli, GRAY, _TITLES, viewport, _ZOOM)


def render_features(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the selected stage's response to each stimulus."""
    if not (response := output.get_analysis(analyze_object).value):
        return None
    stage = output.workspace.view_state.manipulations.stage
    planes, colormap = response.features[stage], FEATURE_COLORMAPS[stage]
    return create_render_task(draw_labeled_planes, planes, colormap, _TITLES, viewport, _ZOOM)


def render_scores(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render a bar for the subject's score under each manipulation, against θ₃."""
    if not (response := output.get_analysis(analyze_object).value):
        return None
    model = output.workspace.model
    theta3 = model.parameters.theta3
    chart = BarChartData(
        "",
        _TITLES,
        tuple(response.scores.tolist()),
        highlighted_index=0,
        cutoffs=((PARAMETER_SPECS["theta3"].format_value(theta3), theta3),),
        axis_max=_MAX_AXIS_SCORE,
    )
    label = model.labels[response.class_index]
    if response.is_class_known:
        return create_render_task(Explanation, f"Score of “{label}”", (), (), chart)
    sentence = f"Scores of the best match, “{label}”"
    sentence += "." if response.scores[0] > theta3 else ", which is rejected."
    return create_render_task(Explanation, "Unlabeled region", (sentence,), (), chart)


def render_accuracy(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the accuracy and the detection rate under each manipulation."""
    if not (analysis := output.get_analysis(analyze_trials)).value:
        return create_render_task(TableContent, analysis.format_status())
    results, theta3 = analysis.value, output.workspace.model.parameters.theta3
    has_choice = len(output.workspace.model.labels) > 1
    accuracies = [f"{value:.0%}" if has_choice else "–" for value in results.is_correct.mean(0)]
    rates = [f"{value:.0%}" for value in (results.scores > theta3).mean(0)]
    return create_render_task(
        TableContent,
        results.description,
        ("Stimulus", "Top class", "Above θ₃"),
        tuple(zip(_TITLES, accuracies, rates, strict=True)),
    )


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.MANIPULATIONS,
    controls=("manipulations", *NETWORK_CONTROLS),
    requires=Requirement.WORKSPACE | Requirement.STILL_INPUT,
    analysis=analyze_object,
)

PANEL_SPECS = (
    _create_spec(
        id="manipulated_stimuli",
        title="Manipulated object",
        controls=("manipulations", "input"),
        renderer=render_stimuli,
        hint="To manipulate the whole input, use Detection ▸ Edit the scene.",
        widget_type=WidgetType.GALLERY,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="manipulated_features",
        title="Manipulated object: features",
        renderer=render_features,
        widget_type=WidgetType.GALLERY,
        format_text=format_feature_text,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="manipulated_scores",
        title="Manipulated object: scores",
        renderer=render_scores,
        widget_type=WidgetType.CALCULATION,
    ),
    _create_spec(
        id="manipulated_accuracy",
        title="Accuracy by manipulation",
        controls=exclude_input(NETWORK_CONTROLS),
        renderer=render_accuracy,
        widget_type=WidgetType.TABLE,
        requires=Requirement.WORKSPACE,
        analysis=analyze_trials,
    ),
)
