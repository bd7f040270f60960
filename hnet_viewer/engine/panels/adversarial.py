"""Panels that search for an adversarial example of the selected region."""

from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.adversarial import (
    AdversarialExample,
    classify_window,
    iter_adversarial_examples,
)
from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import GRAY, make_diverging_colormap
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels import optimization
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.optimization import (
    Network,
    create_optimization_spec,
    format_classification,
    format_progress,
    throttle_updates,
)
from hnet_viewer.engine.panels.selected_region import get_input_source, get_region_image
from hnet_viewer.engine.panels.spec import PanelText, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task

_DISPLAYED_CLASS_COUNT = 5
_CHANGE_LIMIT = 16
"""The range of the adversarial change's color scale, in 8-bit gray levels."""


def _iter_attack_steps(
    original: Array, network: Network, labels: tuple[str, ...], threshold: float, target: int | None
) -> AnalysisSteps:
    classify = partial(classify_window, network=network, labels=labels, threshold=threshold)
    return throttle_updates(
        iter_adversarial_examples(original, network, classify, target, optimization.STEP_COUNT)
    )


def analyze_attack(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that searches for an adversarial example of the selected region."""
    model = network_output.workspace.model
    label = network_output.workspace.view_state.reconstruction.target_label
    return create_analysis_task(
        _iter_attack_steps,
        get_region_image(network_output),
        network_output.level.network,
        model.labels,
        model.parameters.theta3,
        model.labels.index(label) if label in model.labels else None,
        source=get_input_source(network_output),
    )


def render_adversarial_image(
    output: PipelineOutput, viewport: Viewport, shows_change: bool
) -> RenderTask | None:
    """Render the best adversarial example so far, or its difference from the original."""
    if (state := output.get_analysis(analyze_attack)).value is None:
        return None
    return create_render_task(_draw_adversarial_image, state.value, shows_change, viewport)


def _draw_adversarial_image(
    example: AdversarialExample, shows_change: bool, viewport: Viewport
) -> RenderedImage:
    if not shows_change:
        note = format_classification(example.after)
        return replace(render_mosaic(example.image, GRAY, viewport), note=note)
    change = 255 * (example.image - example.original)
    rendered = render_mosaic(change, make_diverging_colormap(_CHANGE_LIMIT), viewport)
    return replace(rendered, note=f"RMS {255 * example.rms_change:.1f} of 255")


def render_adversarial_scores(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the highest class scores before and after the adversarial change."""
    state, labels = output.get_analysis(analyze_attack), output.workspace.model.labels
    return create_render_task(_tabulate_scores, state.value, labels, state.is_final, state.error)


def _tabulate_scores(
    example: AdversarialExample | None, labels: tuple[str, ...], is_final: bool, error: str
) -> TableContent:
    if example is None:
        return TableContent(f"No search: {error}." if error else "Searching…")
    before, after = example.before.scores, example.after.scores
    indices = np.argsort(-np.maximum(before, after), kind="stable")[:_DISPLAYED_CLASS_COUNT]
    summary = "No change was found that flips the class." if is_final else "Searching…"
    if example.is_flipped:
        source = "Rejected" if example.before.rejected else f"“{example.before.label}”"
        summary = f"{source} becomes “{example.after.label}”, also in an 8-bit image."
    rows = [(labels[i], f"{before[i]:z.2f}", f"{after[i]:z.2f}") for i in indices]
    return TableContent(summary, ("Class", "Original", "Changed"), rows)


def _format_adversarial_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    state = output.get_analysis(analyze_attack)
    has_failed = state.is_final and not state.value.is_flipped
    footnote = "The class did not flip" if has_failed else format_progress(state)
    return PanelText(note=image.note, footnote=footnote)


_create_attack_spec = partial(create_optimization_spec, analysis=analyze_attack)

PANEL_SPECS = (
    _create_attack_spec(
        id="adversarial_change",
        title="Change, amplified",
        renderer=partial(render_adversarial_image, shows_change=True),
        footnote="In 8-bit gray levels",
    ),
    _create_attack_spec(
        id="adversarial_image",
        title="Original + change",
        renderer=partial(render_adversarial_image, shows_change=False),
        format_text=_format_adversarial_text,
        footnote="The smallest change found",
    ),
    _create_attack_spec(
        id="adversarial_scores",
        title="Scores before and after the change",
        renderer=render_adversarial_scores,
        widget_type=WidgetType.TABLE,
    ),
)
