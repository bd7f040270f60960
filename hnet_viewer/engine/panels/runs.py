"""Panels that compare the last two training runs."""

from functools import lru_cache, partial

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, crop_square, sample_photograph
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import PlotContent, TableContent
from hnet_viewer.engine.panels.controls import TRAINING_CONTROLS
from hnet_viewer.engine.panels.profiles import create_glyph_task
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.panels.training import ERROR_AXIS_LABEL
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.factorization import RULES

RUN_TITLES = ("Earlier", "Later")
_TEST_VIEW_COUNT = 200
_CLUTTER_SIDE = 300


def render_run_profiles(output: PipelineOutput, viewport: Viewport, index: int) -> RenderTask:
    """Render the layer 2 profiles of training run `index`: 0 is the earlier, 1 the later."""
    return create_glyph_task(output.request.results.get_last_runs()[index], viewport)


def render_run_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table that compares the earlier and the later training run."""
    return create_render_task(_build_table, *output.request.results.get_last_runs())


def render_run_errors(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot the reconstruction error per iteration of both runs."""
    return create_render_task(_build_error_plot, *output.request.results.get_last_runs())


@lru_cache(maxsize=2)
def measure_accuracy(model: Model) -> tuple[float, bool]:
    """Return the classification accuracy of `model` on views pasted into unseen clutter.

    The second value is true if the views are held out, and false if they are training views.
    """
    is_held_out = model.objects is None or model.objects.name == BUILT_IN
    objects = load_builtin_objects().select_test_views() if is_held_out else model.training_set
    objects = objects.subsample_views(max(_TEST_VIEW_COUNT // len(objects.objects), 1))
    rng, is_correct = np.random.default_rng(0), []
    for object_class in objects.objects:
        patches = [_paste_on_clutter(view, model.window_shape, rng) for view in object_class.views]
        predictions = model.class_scores(patches).argmax(axis=1)
        is_correct += [model.labels[index] == object_class.label for index in predictions]
    return float(np.mean(is_correct)), is_held_out


def _paste_on_clutter(view: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Return `view` centered on a random crop of a photograph, with ±10% of scale jitter."""
    photograph = crop_square(sample_photograph(rng.choice(SAMPLE_PHOTOGRAPHS)), _CLUTTER_SIDE)
    (height, width), (top, left) = shape, rng.integers(_CLUTTER_SIDE - max(shape), size=2)
    patch = photograph[top : top + height, left : left + width].copy()
    paste_view(patch, view, width / 2, height / 2, max(view.shape[:2]) * rng.uniform(0.9, 1.1))
    return patch


def _build_table(*models: Model) -> TableContent:
    """Compare the training runs `models`, one column each. Measures each model's accuracy."""

    def format_column(model: Model) -> list[str]:
        error, w, h = (f"{x:.2f}" for x in model.history.metrics[-1]) if model.history else "–––"
        accuracy, _ = measure_accuracy(model)
        return [model.recipe.name, RULES[model.recipe.rule].title, w, h, error, f"{accuracy:.0%}"]

    names = "Recipe", "Rule", "Sparseness of W", "Sparseness of H", "Error of WH", "Accuracy"
    views = "held-out" if all(measure_accuracy(model)[1] for model in models) else "the training"
    rows = list(zip(names, *map(format_column, models), strict=True))
    return TableContent(
        f"Accuracy is on {views} views, in unseen clutter.", ("", *RUN_TITLES), rows
    )


def _build_error_plot(*models: Model) -> PlotContent:
    curves = tuple(
        Curve(title, np.arange(len(history.metrics)) + 1, history.metrics[:, 0])
        for title, model in zip(RUN_TITLES, models, strict=True)
        if (history := model.history)
    )
    return PlotContent(Chart("Reconstruction error", "iteration", ERROR_AXIS_LABEL, curves))


def _format_run_text(output: PipelineOutput, image: RenderedImage, index: int) -> PanelText:
    recipe = output.request.results.get_last_runs()[index].recipe
    return PanelText(note=f"{recipe.name}, {RULES[recipe.rule].title}")


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.TRAINING,
    controls=TRAINING_CONTROLS,
    requires=Requirement.TRAINING_RUNS,
)

PANEL_SPECS = (
    *(
        _create_spec(
            id=f"run:{index}",
            title=f"{title} run: F²",
            renderer=partial(render_run_profiles, index=index),
            widget_type=WidgetType.GALLERY,
            format_text=partial(_format_run_text, index=index),
        )
        for index, title in enumerate(RUN_TITLES)
    ),
    _create_spec(
        id="runs", title="Both runs", renderer=render_run_table, widget_type=WidgetType.TABLE
    ),
    _create_spec(
        id="run_errors",
        title="Errors of both runs",
        renderer=render_run_errors,
        widget_type=WidgetType.PLOT,
    ),
)
