"""The panels `equation:<key>`: one equation of the papers above its current numbers."""

import html
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hnet_viewer.context.explain import CellUpdate, neighbour_weights
from hnet_viewer.context.state import FieldState
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.controls import NETWORK_CONTROLS
from hnet_viewer.engine.panels.explanations import classification, field_cells
from hnet_viewer.engine.panels.explanations.equation_table import (
    load_equation_table,
    typeset_equation,
    typeset_symbols,
)
from hnet_viewer.engine.panels.explanations.explanation import Explanation, FormulaBlock
from hnet_viewer.engine.panels.explanations.network_cells import explain_network_cell
from hnet_viewer.engine.panels.factorization import get_or_learn_basis
from hnet_viewer.engine.panels.fields import PROBE_CONTROLS, find_probed_field_cell
from hnet_viewer.engine.panels.probe import find_probed_cell
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.factorization import RULES


def render_cell_equation(
    output: PipelineOutput, viewport: Viewport, title: str, stage: LayerStage
) -> RenderTask:
    """Return a task that yields Eq. 1, 2 or 3 for the probed cell of `stage`."""
    network_output = output.network_output
    cell = find_probed_cell(network_output, stage)

    def explain_cell() -> Explanation | None:
        explanation = explain_network_cell(network_output, cell)
        return explanation and Explanation(
            f"{title}: {explanation.title}", (), explanation.formulas
        )

    return RenderTask((network_output.level, network_output.result, cell), explain_cell)


def render_score_equation(
    output: PipelineOutput,
    viewport: Viewport,
    title: str,
    format_blocks: Callable[[Model, classification.WindowScores], tuple[FormulaBlock, ...]],
) -> RenderTask:
    """Return a task that yields Eq. 4, 5 or 6 for the input's object or the focused peak."""
    network_output, workspace = output.network_output, output.workspace

    def explain_scores() -> Explanation | None:
        if not (window := classification.find_window_scores(network_output)):
            return None
        subject = (
            "this image" if network_output.classification else f"the window at the {window.label}"
        )
        return Explanation(f"{title}, for {subject}", (), format_blocks(workspace.model, window))

    key = network_output.result, network_output.classification, workspace.view_state.selection
    return RenderTask(key, explain_scores)


def render_nmfsc_equation(output: PipelineOutput, viewport: Viewport, title: str) -> RenderTask:
    """Return a task that yields V ≈ WH, with the error and sparseness of the previewed basis."""
    settings = output.workspace.view_state.factorization
    basis = get_or_learn_basis(output, settings)

    def explain_basis() -> Explanation:
        blocks = (
            typeset_equation("nmfsc", objective=True, sparseness=True),
            (f"{html.escape(RULES[settings.rule].title)}: error = {basis.error:.2f}",),
            (
                f"<i>s</i>(<i>W</i>) = {basis.w_sparseness:.2f},",
                f"<i>s</i>(<i>H</i>) = {basis.h_sparseness:.2f}",
            ),
        )
        return Explanation(title, (), blocks)

    return RenderTask(basis, explain_basis)


def render_metric_equation(output: PipelineOutput, viewport: Viewport, title: str) -> RenderTask:
    """Return a task that yields sensitivity and PPV, with the counts of the current scene."""
    matches = output.network_output.detection_matches

    def explain_metrics() -> Explanation:
        blocks: list[FormulaBlock] = [typeset_equation("metrics")]
        if not matches:
            return Explanation(title, ("This image has no ground truth.",), tuple(blocks))
        true_count = len(matches.true_positives)
        for name, errors, value in (
            ("sensitivity", matches.false_negatives, matches.sensitivity),
            ("PPV", matches.false_positives, matches.ppv),
        ):
            fraction = str(true_count), f"{true_count} + {len(errors)}"
            blocks.append(
                (f"{name} =", fraction, "(undefined)" if value is None else f"= {value:.0%}")
            )
        return Explanation(title, (), tuple(blocks))

    return RenderTask(
        (output.network_output.result, output.network_output.ground_truth), explain_metrics
    )


def render_rate_equation(output: PipelineOutput, viewport: Viewport, title: str) -> RenderTask:
    """Return a task that yields the definitions of the axes of a ROC curve."""
    return RenderTask(title, lambda: Explanation(title, (), (typeset_equation("rates"),)))


def render_field_equation(
    output: PipelineOutput,
    viewport: Viewport,
    title: str,
    format_blocks: Callable[[FieldState, CellUpdate], tuple[FormulaBlock, ...]],
) -> RenderTask:
    """Return a task that yields one of the context's equations for the probed cell."""
    state, (row, column) = output.field_output.state, find_probed_field_cell(output)

    def explain_update() -> Explanation:
        blocks = format_blocks(state, neighbour_weights(state, row, column))
        iterations = f"t = {state.iteration} → {state.iteration + 1}"
        return Explanation(f"{title} at p = ({column}, {row}), {iterations}", (), blocks)

    return RenderTask((state, row, column), explain_update)


def _render_with_symbols(
    output: PipelineOutput, viewport: Viewport, key: str, render: Callable[..., RenderTask]
) -> RenderTask:
    """Return the task of `render`, whose explanation also has the symbols of the equation `key`."""
    task = render(output, viewport)

    def add_symbols() -> Explanation | None:
        explanation = task.render()
        return replace(explanation, symbols=typeset_symbols(key)) if explanation else None

    return RenderTask(task.key, add_symbols)


def _create_spec(
    key: str, render: Callable[..., RenderTask], controls: tuple[str, ...], **options: Any
) -> PanelSpec:
    """Return the spec of the equation `key`. `render` also receives its title and `options`."""
    title = load_equation_table()[key].title
    return PanelSpec(
        id=f"equation:{key}",
        title=f"Equation: {title}",
        group=PanelGroup.EQUATIONS,
        controls=controls,
        renderer=partial(
            _render_with_symbols, key=key, render=partial(render, title=title, **options)
        ),
        widget_type=WidgetType.CALCULATION,
        placeholder="The image has no peak to calculate with.",
        probed_stage=options.get("stage"),
        reads_activations=render is not render_field_equation,
    )


_create_cell_spec = partial(_create_spec, render=render_cell_equation, controls=("probe",))
_create_score_spec = partial(_create_spec, render=render_score_equation, controls=NETWORK_CONTROLS)
_create_field_spec = partial(_create_spec, render=render_field_equation, controls=PROBE_CONTROLS)

PANEL_SPECS = (
    _create_cell_spec("convolution", stage="response"),
    _create_cell_spec("competition", stage="simple"),
    _create_cell_spec("pooling", stage="complex"),
    _create_score_spec("classification", format_blocks=classification.format_classification),
    _create_score_spec("rejection", format_blocks=classification.format_rejection),
    _create_score_spec("learning", format_blocks=classification.format_loss),
    _create_spec("nmfsc", render_nmfsc_equation, ("parts",)),
    _create_spec("metrics", render_metric_equation, NETWORK_CONTROLS),
    _create_spec("rates", render_rate_equation, ()),
    _create_field_spec("local", format_blocks=field_cells.format_local_values),
    _create_field_spec("confidence", format_blocks=field_cells.format_confidence),
    _create_field_spec("gradient", format_blocks=field_cells.format_gradient),
    _create_field_spec("translation", format_blocks=field_cells.format_translation),
)
