"""The decoding page: accuracy by stage, similarity matrices and embeddings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis.linear_decoder import (
    FOLD_COUNT,
    Accuracy,
    Folds,
    assign_folds,
    cross_validate,
)
from hnet_viewer.analysis.representations import STAGE_TITLES, extract_stages, iter_gram_matrices
from hnet_viewer.analysis.similarity import StageSimilarity
from hnet_viewer.analysis.varied_stimuli import BACKGROUND_LABEL, Variation, render_varied_stimuli
from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects, select_evenly
from hnet_viewer.display.similarity import (
    CLASS_COLORS,
    render_class_rows,
    render_embeddings,
    render_similarity_matrices,
)
from hnet_viewer.display.text import escape_controls
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import (
    PERCENT_AXIS,
    PlotAxis,
    PlotContent,
    create_chance_guides,
    create_status_plot,
)
from hnet_viewer.engine.panels.controls import FEATURE_CONTROLS
from hnet_viewer.engine.panels.spec import (
    PanelController,
    PanelGroup,
    PanelSpec,
    PanelText,
    Requirement,
    WidgetType,
)
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.experiment_data import compute_objects_fingerprint
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, format_ablated_planes
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.model import Model

IMAGE_COUNT = 400
MAX_CLASS_COUNT = 40
_MAX_IMAGES_PER_CLASS = 50
_GRAM_FRACTION = 0.6
"""The part of the progress that the activations and Gram matrices take."""


type _StimulusArguments = tuple[ObjectSet | None, Variation, int, int]
"""The dataset, the variation, the displayed class group and the maximum image count."""


@dataclass(frozen=True, eq=False)
class _DisplayedImages:
    """The stimuli of the displayed classes, with their `indices` among all stimuli."""

    indices: Array
    images: Array
    class_indices: Array
    labels: tuple[str, ...]


class _Stimuli(NamedTuple):
    images: Array
    folds: Folds
    displayed: _DisplayedImages


@dataclass(frozen=True, eq=False)
class DecodingResult:
    """The `accuracies` on all images and the `similarities` of the `displayed` ones, by stage."""

    displayed: _DisplayedImages
    dataset_name: str
    total_image_count: int
    total_class_count: int
    has_trained_classes: bool
    """Whether the units were trained on any of the classes."""
    accuracies: Mapping[str, Accuracy] = frozendict()
    similarities: Mapping[str, StageSimilarity] = frozendict()


def get_objects(workspace: Workspace, results: JobResults) -> ObjectSet | None:
    """Return the chosen dataset, or None for the built-in objects.

    Raise `InputError` if it is not loaded, as after opening a saved workspace.
    """
    if (name := workspace.view_state.decoding.dataset_name) == BUILT_IN:
        return None
    if not (results.dataset and results.dataset.objects.name == name):
        raise InputError(f"the dataset {name!r:.60} is not loaded. Choose it again under Objects")
    return results.dataset.objects


@transient_cache(maxsize=1)
def _select_objects(objects: ObjectSet | None, max_class_count: int) -> ObjectSet:
    """Return evenly spaced classes of `objects`, of those with enough views to cross-validate."""
    objects = objects or load_builtin_objects().select_test_views()
    if not (labels := [entry.label for entry in objects.objects if len(entry.views) > 1]):
        raise InputError(f"{objects.name}: decoding requires at least 2 images per class, got 1")
    return objects.select_classes(labels[i] for i in select_evenly(len(labels), max_class_count))


def list_class_groups(objects: ObjectSet | None) -> list[tuple[str, ...]]:
    """Return the labels of each group of classes that are displayed together."""
    labels = _select_objects(objects, MAX_CLASS_COUNT).labels
    labels += (BACKGROUND_LABEL,) * (len(labels) == 1)
    size = len(CLASS_COLORS)
    *groups, _ = batched(labels, size, strict=False)
    return [*groups, labels[-size:]]  # The last group overlaps, so that it is complete.


def _get_stimulus_arguments(workspace: Workspace, results: JobResults) -> _StimulusArguments:
    settings = workspace.view_state.decoding
    return get_objects(workspace, results), settings.variation, settings.class_group, IMAGE_COUNT


@transient_cache(maxsize=1)
def _create_stimuli(arguments: _StimulusArguments) -> _Stimuli:
    dataset, variation, class_group, image_count = arguments
    objects, groups = _select_objects(dataset, MAX_CLASS_COUNT), list_class_groups(dataset)
    images_per_class = min(image_count // len(objects.objects), _MAX_IMAGES_PER_CLASS)
    stimuli = render_varied_stimuli(objects, variation, images_per_class)
    folds = assign_folds(stimuli.images, stimuli.labels)
    labels = groups[min(class_group, len(groups) - 1)]
    indices = np.flatnonzero([label in labels for label in stimuli.labels])
    class_indices = folds.class_indices[indices] - folds.class_indices[indices[0]]
    displayed = _DisplayedImages(indices, stimuli.images[indices], class_indices, labels)
    return _Stimuli(stimuli.images, folds, displayed)


def analyze_stimuli(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that only renders the stimuli, so that they follow a slider promptly."""
    arguments = _get_stimulus_arguments(network_output.workspace, results)
    return create_analysis_task(_iter_stimuli, arguments, source=arguments[0])


def _iter_stimuli(arguments: _StimulusArguments) -> AnalysisSteps:
    yield 1, _create_stimuli(arguments).displayed


def analyze_decoding(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that the accuracy, similarity and embedding panels share."""
    workspace = network_output.workspace
    arguments = _get_stimulus_arguments(workspace, results)
    return create_analysis_task(
        _iter_results, workspace.model, workspace.ablated_planes, arguments, source=arguments[0]
    )


def _iter_results(
    model: Model, ablated_planes: AblatedPlanes, arguments: _StimulusArguments
) -> AnalysisSteps:
    """Yield a cumulative `DecodingResult` after each stage."""
    images, folds, displayed = _create_stimuli(arguments)
    objects = arguments[0] or load_builtin_objects()
    result = DecodingResult(
        displayed, objects.name, len(images), len(folds.labels), _is_trained_on(model, objects)
    )
    grams: dict[str, Array] = {}
    extract = partial(extract_stages, model, ablated_planes=ablated_planes)
    for fraction in iter_gram_matrices(extract, images, grams):
        yield _GRAM_FRACTION * fraction, None
    for count, (stage, gram) in enumerate(grams.items(), 1):
        similarity = StageSimilarity.from_gram(gram[np.ix_(displayed.indices, displayed.indices)])
        _ = similarity.embedding  # Compute the lazy value here, not in a renderer.
        result = replace(
            result,
            accuracies={**result.accuracies, stage: cross_validate(gram, folds)},
            similarities={**result.similarities, stage: similarity},
        )
        yield _GRAM_FRACTION + (1 - _GRAM_FRACTION) * count / len(grams), result


def _is_trained_on(model: Model, objects: ObjectSet) -> bool:
    """Return whether `model` was trained on a view of `objects`. Labels can coincide or change."""
    trained = (model.objects or load_builtin_objects()).objects
    first_views = {entry.views[0].tobytes() for entry in trained}
    return any(view.tobytes() in first_views for entry in objects.objects for view in entry.views)


def record_decoding(workspace: Workspace, results: JobResults) -> Provenance:
    """Return the model, dataset and variation that the page's results depend on."""
    try:
        objects = get_objects(workspace, results) or load_builtin_objects()
        name, fingerprint = objects.name, compute_objects_fingerprint(objects)
    except InputError:
        name, fingerprint = f"{workspace.view_state.decoding.dataset_name} (not loaded)", ""
    variation = asdict(workspace.view_state.decoding.variation)
    return Provenance(
        (ModelRecord.from_model(workspace.model, varied=("gamma3", "theta3", "sigma3")),),
        name,
        fingerprint,
        0,
        {**variation, "ablated planes": format_ablated_planes(workspace.ablated_planes)},
    )


def render_accuracy(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot the decoding accuracy of each finished stage."""
    state, stage = output.get_analysis(analyze_decoding), output.workspace.view_state.decoding.stage
    return create_render_task(_build_accuracy_plot, state.value, stage, state.format_status())


def _build_accuracy_plot(result: DecodingResult | None, stage: str, status: str) -> PlotContent:
    chart = Chart("Linear decoding", "Stage", "Accuracy", ())
    if result is None:
        return create_status_plot(chart, status)
    accuracies, chance = result.accuracies, 1 / result.total_class_count
    y, low, high = np.reshape(list(accuracies.values()), (-1, 3)).T
    curve = Curve("accuracy", np.arange(len(y), dtype=float), y, y_low=low, y_high=high)
    ticks = [
        label + (f": {accuracies[name].value:.0%}" if name in accuracies else "")
        for name, label in STAGE_TITLES.items()
    ]
    left, right = -0.5, len(ticks) - 0.5
    classes = "these" if result.has_trained_classes else "other"
    x_label = f"Stage. Only the units were trained with labels, on {classes} classes."
    title = escape_controls(f"{chart.title}: {result.dataset_name}")
    note = f"{result.total_image_count} images, {result.total_class_count} classes"
    return PlotContent(
        replace(chart, title=title, x_label=x_label, curves=(curve,)),
        status or f"{note}, {FOLD_COUNT}-fold cross-validation; bars: 95% interval",
        PlotAxis((left, right), tuple(enumerate(ticks))),
        PERCENT_AXIS,
        circles=[(x, y[x]) for x, name in enumerate(accuracies) if name == stage],
        guides=create_chance_guides(right, left, chance),
    )


def _select_stage(controller: PanelController, point: tuple[float, float]) -> None:
    """Display the stage nearest to the clicked `point`. The pixels are always displayed."""
    stage = list(STAGE_TITLES)[min(max(round(point[0]), 1), len(STAGE_TITLES) - 1)]
    controller.update_view(decoding=replace(controller.workspace.view_state.decoding, stage=stage))


def render_stimuli(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render examples of the displayed classes."""
    if not (rows := output.get_analysis(analyze_stimuli).value):
        return None
    return create_render_task(render_class_rows, rows.images, rows.class_indices, viewport)


def render_stage_pair(
    output: PipelineOutput, viewport: Viewport, is_embedding: bool
) -> RenderTask | None:
    """Render the similarity matrix or embedding of the pixels and of the selected stage."""
    if not (result := output.get_analysis(analyze_decoding).value):
        return None
    stage = output.workspace.view_state.decoding.stage
    similarities = tuple(result.similarities.get(name) for name in ("pixels", stage))
    return create_render_task(
        _draw_stage_pair, similarities, result.displayed, viewport, is_embedding
    )


def _draw_stage_pair(
    similarities: tuple[StageSimilarity | None, ...],
    displayed: _DisplayedImages,
    viewport: Viewport,
    is_embedding: bool,
) -> RenderedImage:
    arrays = [
        (item.embedding if is_embedding else item.matrix) if item else None for item in similarities
    ]
    render = render_embeddings if is_embedding else render_similarity_matrices
    return render(arrays, displayed.images, displayed.class_indices, viewport)


def _get_stage_labels(output: PipelineOutput, image: RenderedImage) -> list[str]:
    return [STAGE_TITLES[name] for name in ("pixels", output.workspace.view_state.decoding.stage)]


def _format_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    state = output.get_analysis(analyze_decoding)
    return PanelText(note=state.format_status() or _format_labels(state.value.displayed))


def _format_stimuli_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    has_clutter = output.workspace.view_state.decoding.variation.clutter > 0
    return PanelText(
        note=_format_labels(output.get_analysis(analyze_stimuli).value),
        footnote=f"One row per class. The views{' and backgrounds' * has_clutter} vary.",
    )


def _format_labels(displayed: _DisplayedImages) -> str:
    return escape_controls(" / ".join(displayed.labels))


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.DECODING,
    controls=("decoding", "variation", *FEATURE_CONTROLS),
    widget_type=WidgetType.GALLERY,
    requires=Requirement.NONE,
    reads_activations=False,
    analysis=analyze_decoding,
    record_provenance=record_decoding,
    format_text=_format_text,
)

PANEL_SPECS = (
    _create_spec(
        id="decoding_accuracy",
        title="Linear decoding",
        renderer=render_accuracy,
        widget_type=WidgetType.PLOT,
        on_click=_select_stage,
    ),
    _create_spec(
        id="decoding_stimuli",
        title="Stimuli to decode",
        controls=("decoding", "variation"),
        renderer=render_stimuli,
        analysis=analyze_stimuli,
        format_text=_format_stimuli_text,
    ),
    _create_spec(
        id="decoding_similarity",
        title="Similarity matrix",
        renderer=partial(render_stage_pair, is_embedding=False),
        get_labels=_get_stage_labels,
        footnote="Centered cosine similarity of each pair of images",
    ),
    _create_spec(
        id="decoding_embedding",
        title="Embedding (t-SNE)",
        renderer=partial(render_stage_pair, is_embedding=True),
        get_labels=_get_stage_labels,
        footnote="Similar images are neighbors. The layout uses no labels.",
    ),
)
