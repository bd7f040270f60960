"""Panels of a model's training data and training history."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.mosaic import render_gallery, render_mosaic
from hnet_viewer.display.profiles import (
    render_glyph_gallery,
    render_orientation_glyphs,
    render_pair_gallery,
    render_unit_template,
    render_view_gallery,
)
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import CurveStyle, PlotAxis, PlotContent, get_class_labels
from hnet_viewer.engine.panels.controls import TRAINING_CONTROLS
from hnet_viewer.engine.panels.profiles import has_training_views
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.layers import compute_orientations
from hnet_viewer.network.training.history import (
    SCORE_BINS,
    LearningStep,
    MiningRound,
    TrainingHistory,
)

_MAX_DISPLAYED_VIEWS = 200
_NO_HISTORY_MESSAGE = "This model has no such training history. Train or refit a robust model."
ERROR_AXIS_LABEL = "‖V − WH‖ / ‖V‖"


def get_learning_steps(output: PipelineOutput) -> tuple[LearningStep, ...]:
    """Return the dictionary learning steps of the running training, or else of the model."""
    return output.request.results.training_steps or _get_history_steps(
        output.workspace.model.history
    )


def get_displayed_step(output: PipelineOutput) -> LearningStep | None:
    """Return the dictionary learning step at the replay position."""
    # Profiles change most in the first steps, so squaring the position gives those more time.
    return _get_item_at(get_learning_steps(output), output.workspace.view_state.replay_position**2)


def get_displayed_round(output: PipelineOutput) -> MiningRound | None:
    """Return the hard-negative mining round at the replay position."""
    history = output.workspace.model.history
    return _get_item_at(
        history.rounds if history else (), output.workspace.view_state.replay_position
    )


def get_displayed_objects(output: PipelineOutput) -> ObjectSet | None:
    """Return the selected dataset's objects, or else the model's training views, or None."""
    dataset, model = output.request.results.dataset, output.workspace.model
    return (
        dataset.objects if dataset else _resolve_objects(model.objects, has_training_views(model))
    )


def render_training_views(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render a gallery of the training views."""
    objects = get_displayed_objects(output)
    if not objects:
        return None
    return RenderTask(
        objects, lambda: render_view_gallery([v for _, v in list_sample_views(objects)], viewport)
    )


@lru_cache(maxsize=1)
def list_sample_views(objects: ObjectSet) -> list[tuple[str, Array]]:
    """Return (label, view) for all views of a small set, or a few per class of a large one."""
    is_small = (
        sum(len(object_class.views) for object_class in objects.objects) <= _MAX_DISPLAYED_VIEWS
    )
    subset = objects if is_small else objects.subsample_views(max(40 // len(objects.objects), 2))
    return [
        (object_class.label, view) for object_class in subset.objects for view in object_class.views
    ]


def render_learning_profiles(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the layer 2 profiles at the displayed learning step."""
    step = get_displayed_step(output)
    weights = step.profiles if step else output.workspace.model.layers[1].profiles
    return create_render_task(
        render_glyph_gallery, weights, compute_orientations(weights.shape[1]), viewport
    )


def render_reconstructions(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render sample patches beside their reconstructions at the displayed learning step."""
    if not (step := get_displayed_step(output)):
        return None
    angles = compute_orientations(step.samples.shape[1])

    def draw_pair(index: int, shape: tuple[int, int]) -> list[Array]:
        return [
            render_orientation_glyphs(patches[index], angles, shape, 1)
            for patches in (step.samples, step.reconstructions)
        ]

    return RenderTask(step, lambda: render_pair_gallery(len(step.samples), viewport, draw_pair))


def render_templates(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render view-tuned units, projected onto layer 1 orientations, at the displayed round."""
    model, mining_round = output.workspace.model, get_displayed_round(output)
    angles = model.layers[0].angles

    def draw_gallery() -> RenderedImage:
        first_unit_weights = model.output_layer.profiles[model.output_layer.class_offsets[:-1][:12]]
        weights = (
            mining_round.templates
            if mining_round
            else np.einsum("upyx,poij->uoyx", first_unit_weights, model.layers[1].profiles)
        )

        def draw_tile(index: int, tile: Array) -> None:
            tile[:] = render_unit_template(weights[index], angles, tile.shape)

        return render_gallery(
            len(weights), weights.shape[3] / weights.shape[2], viewport, draw_tile
        )

    return RenderTask((mining_round, model.fingerprint), draw_gallery)


def render_hard_negatives(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the hard negatives of the displayed mining round."""
    if not (mining_round := get_displayed_round(output)):
        return None
    if (patches := mining_round.user_hard_negatives) is None:
        patches = mining_round.hard_negatives
    if not patches.size:
        return None
    return create_render_task(render_mosaic, patches, Colormap("gray", 0, 255), viewport)


def render_learning_error(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot the factorization's relative reconstruction error up to the displayed step."""
    if not (step := get_displayed_step(output)):
        return None
    return create_render_task(_build_error_plot, step, len(get_learning_steps(output)))


def render_score_histogram(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Plot the distributions of object and clutter scores in the displayed and the first round."""
    mining_round = get_displayed_round(output)
    history = output.workspace.model.history
    if not (history and mining_round):
        return None
    return create_render_task(_build_score_plot, mining_round, history.rounds[0])


def _build_error_plot(step: LearningStep, step_count: int) -> PlotContent:
    curve = Curve("error", np.arange(len(step.errors)) + 1, np.array(step.errors))
    return PlotContent(
        Chart("Reconstruction error", "iteration", ERROR_AXIS_LABEL, (curve,)),
        x_axis=PlotAxis((0, step_count + 1)),
        y_axis=PlotAxis((0, 1.05 * max(step.errors, default=1))),
    )


def _build_score_plot(mining_round: MiningRound, first_round: MiningRound) -> PlotContent:
    bin_centers = (SCORE_BINS[1:] + SCORE_BINS[:-1]) / 2
    curves = tuple(
        Curve(name + suffix, bin_centers, counts / max(counts.sum(), 1))
        for suffix, plotted_round in (("", mining_round), (", round 1", first_round))
        for name, counts in zip(("objects", "clutter"), plotted_round.score_histograms, strict=True)
    )
    return PlotContent(
        Chart("Scores of objects and hard negatives", "score", "fraction", curves),
        x_axis=PlotAxis((SCORE_BINS[0], SCORE_BINS[-1])),
        y_axis=PlotAxis((0, 0.45)),
        styles=(
            CurveStyle(0),
            CurveStyle(1),
            CurveStyle(0, "dashed", 1),
            CurveStyle(1, "dashed", 1),
        ),
    )


@lru_cache(maxsize=3)
def _get_history_steps(history: TrainingHistory | None) -> tuple[LearningStep, ...]:
    return history.steps if history else ()


@lru_cache(maxsize=1)
def _resolve_objects(objects: ObjectSet | None, has_views: bool) -> ObjectSet | None:
    """Return `objects`, else the built-in objects if `has_views`, else None."""
    return objects or (load_builtin_objects() if has_views else None)


def _get_item_at[Item](items: Sequence[Item], fraction: float) -> Item | None:
    """Return the item at `fraction` (0..1) of the way through `items`, or None if empty."""
    return items[round(fraction * (len(items) - 1))] if items else None


def _get_view_labels(output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
    objects = get_displayed_objects(output)
    return [label for label, _ in list_sample_views(objects)] if objects else ()


def _format_views_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    objects = get_displayed_objects(output)
    return PanelText(note=objects.name if objects else "")


def _format_step_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    if not (step := get_displayed_step(output)):
        return PanelText()
    note = f"sparseness: W {step.w_sparseness:.2f}, H {step.h_sparseness:.2f}"
    return PanelText(f"F² after iteration {step.iteration}", note)


def _format_round_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    history, mining_round = output.workspace.model.history, get_displayed_round(output)
    if not (history and mining_round):
        return PanelText()
    return PanelText(
        note=f"round {history.rounds.index(mining_round) + 1} of {len(history.rounds)}"
    )


_create_replay_spec = partial(
    PanelSpec,
    group=PanelGroup.TRAINING,
    controls=(*TRAINING_CONTROLS, "learning"),
    widget_type=WidgetType.GALLERY,
    placeholder=_NO_HISTORY_MESSAGE,
)
_create_step_spec = partial(
    _create_replay_spec, requires=Requirement.WORKSPACE | Requirement.TRAINING_STEPS
)

PANEL_SPECS = (
    PanelSpec(
        id="training_views",
        title="Training views",
        group=PanelGroup.TRAINING,
        controls=TRAINING_CONTROLS,
        renderer=render_training_views,
        widget_type=WidgetType.GALLERY,
        footnote="In training, clutter replaces the checkerboard",
        format_text=_format_views_text,
        get_labels=_get_view_labels,
        min_tile_width=52,
    ),
    _create_step_spec(
        id="learning",
        title="F² during learning",
        renderer=render_learning_profiles,
        format_text=_format_step_text,
    ),
    _create_step_spec(
        id="reconstructions",
        title="Patches and reconstructions",
        renderer=render_reconstructions,
        footnote="Left: a patch of C¹. Right: W·H.",
    ),
    _create_step_spec(
        id="learning_error",
        title="Reconstruction error",
        renderer=render_learning_error,
        widget_type=WidgetType.PLOT,
    ),
    _create_replay_spec(
        id="templates",
        title="Unit templates",
        renderer=render_templates,
        footnote="The preferred edges of one unit per class, for up to 12 classes",
        format_text=_format_round_text,
        get_labels=get_class_labels,
    ),
    _create_replay_spec(
        id="hard_negatives",
        title="Hard negatives",
        renderer=render_hard_negatives,
        placeholder="No hard negatives are stored. Those from your own images are never saved.",
        format_text=_format_round_text,
    ),
    _create_replay_spec(
        id="score_histogram",
        title="Score histogram",
        renderer=render_score_histogram,
        widget_type=WidgetType.PLOT,
    ),
)
