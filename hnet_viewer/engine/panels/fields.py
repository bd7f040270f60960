"""Panels of the context field: live, reference, top-down transformed and baseline."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any, Literal

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.context.explain import neighbour_weights
from hnet_viewer.context.field import CONVERGENCE_TOLERANCE
from hnet_viewer.context.state import CellQuantity, FieldState
from hnet_viewer.context.topdown import TransformedField, similarity
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.field import FieldQuantity, SampledField, render_field, render_vector_field
from hnet_viewer.display.tiles import RenderedImage, Viewport, Zoom
from hnet_viewer.display.vectors import TRANSLATION_WHEEL
from hnet_viewer.engine.panels.content import PlotAxis, PlotContent, PlotGuide
from hnet_viewer.engine.panels.controls import FIELD_CONTROLS
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.field_runner import FieldOutput, get_other_rule
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.workspace import TopDownTransform
from hnet_viewer.experiments.report import Chart, Curve

QUANTITY_TITLES: frozendict[FieldQuantity, str] = frozendict(
    {
        "v": "v, input",
        "c": "c, confidence",
        "g": "g, dominant gradient",
        "r": "r, translation vector",
        "referenced": "g(p + r), referenced gradient",
        "sobel": "Sobel filter",
    }
)
_MAX_COMPARED_SIDE = 128
"""Cells per side after subsampling, which is enough for a precision of 1%."""
_MAX_EDGE_DISTANCE = 8
"""In cells. Farther from the edges, r points to the center regardless of the pattern."""
_LOG_CHANGE_LIMITS = -3.5, 2.3
_LOG_CHANGE_AXIS = PlotAxis(
    _LOG_CHANGE_LIMITS, tuple((power, f"{10.0**power:g}") for power in range(-3, 3))
)


class FieldVariant(Enum):
    """One of the context fields that a panel can display."""

    LIVE = auto()
    REFERENCE = auto()
    """The field that `FieldRunner` iterates in lockstep with the live one."""
    TRANSFORMED = auto()
    """The live field after the top-down transformation."""
    BASELINE = auto()
    OBJECT = auto()
    """The field of the focused object's crop."""


def get_field_state(output: PipelineOutput, variant: FieldVariant) -> SampledField | None:
    """Return the state of the field `variant`, or None if it does not exist."""
    match variant:
        case FieldVariant.LIVE:
            return output.field_output.state
        case FieldVariant.REFERENCE:
            return output.field_output.reference_state
        case FieldVariant.TRANSFORMED:
            return _apply_top_down(output.field_output.state, output.workspace.top_down)
        case FieldVariant.OBJECT:
            return output.object_field_output.state if output.object_field_output else None
        case FieldVariant.BASELINE:
            baseline = output.workspace.baseline
            return baseline.playback.start.state if baseline and baseline.playback.start else None


def find_field_cell(state: SampledField, x: float, y: float) -> tuple[int, int]:
    """Return the (row, column) of the lattice cell at input pixel (`x`, `y`)."""
    return divmod(int(state.lattice.find_cells(x, y)), state.lattice.shape[1])


def format_iteration(field_output: FieldOutput) -> str:
    """Return the displayed iteration as text, with the latest one or the convergence state."""
    if field_output.state.iteration < field_output.latest_iteration:
        return f"t = {field_output.state.iteration} of {field_output.latest_iteration}"
    return f"t = {field_output.state.iteration}" + ", converged" * field_output.converged


def render_context_field(
    output: PipelineOutput,
    viewport: Viewport,
    quantity: FieldQuantity,
    variant: FieldVariant = FieldVariant.LIVE,
    with_input: bool = False,
) -> RenderTask | None:
    """Render `quantity` of the field `variant`."""
    if not (state := get_field_state(output, variant)):
        return None
    workspace = output.workspace
    source, colormap = workspace.context.source, GRAY
    if isinstance(source, PlaneRef) and variant is not FieldVariant.OBJECT:
        colormap = get_stage_colormap(workspace.model, source.layer, source.stage)
    zoom = workspace.view_state.context_zoom
    return create_render_task(render_field, state, quantity, viewport, zoom, colormap, with_input)


def render_field_with_similarity(
    output: PipelineOutput,
    viewport: Viewport,
    quantity: Literal["r", "referenced"],
    variant: FieldVariant,
) -> RenderTask | None:
    """Render a field, with its cosine similarity to the reference field as the image's note."""
    if not (task := render_context_field(output, viewport, quantity, variant)):
        return None
    original = output.field_output.reference_state

    def draw_field() -> RenderedImage:
        image: RenderedImage = task.render()
        if not original:
            return replace(image, note="")
        cosine = _compute_similarity(original, image.source, quantity)
        return replace(image, note=f"{cosine:.0%} similarity")

    return RenderTask((task.key, original), draw_field)


def render_field_difference(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the live field's r minus the baseline's, if their grids and shapes are equal."""
    a, b = get_field_state(output, FieldVariant.BASELINE), output.field_output.state
    if not isinstance(a, FieldState) or (a.grid, a.image_shape) != (b.grid, b.image_shape):
        return None
    zoom = output.workspace.view_state.context_zoom
    return create_render_task(_draw_difference, a, b, viewport, zoom)


def render_convergence(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Plot the field's largest change per iteration on a logarithmic scale."""
    field_output, iteration = output.field_output, output.field_output.state.iteration
    rewound_iteration = iteration if iteration < field_output.latest_iteration else None
    history = field_output.snapshot.convergence_history
    return create_render_task(_build_convergence_plot, history, rewound_iteration)


def find_probed_field_cell(output: PipelineOutput) -> tuple[int, int]:
    """Return the (row, column) of the context cell at the probe."""
    state, (x, y) = output.field_output.state, output.workspace.view_state.probe.field_point
    return find_field_cell(state, x * state.image_shape[1], y * state.image_shape[0])


def render_neighbor_weights(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that yields the field state, the probed cell and its neighbors' weights."""
    state, cell = output.field_output.state, find_probed_field_cell(output)
    return RenderTask((state, cell), lambda: (state, cell, neighbour_weights(state, *cell)))


def _apply_top_down(state: FieldState, transform: TopDownTransform) -> TransformedField:
    return TransformedField(
        state, transform.scale, transform.angle, transform.center, transform.region, transform.shift
    )


def _draw_difference(a: FieldState, b: FieldState, viewport: Viewport, zoom: Zoom) -> RenderedImage:
    """Render the difference of the translation vectors r, `b` minus `a`."""

    def sample_difference(indices: Array) -> Array:
        return np.asarray(b.sample_cells("r", indices) - a.sample_cells("r", indices))

    mask = a.has_context | b.has_context
    return render_vector_field(
        b.lattice, sample_difference, mask.take, TRANSLATION_WHEEL, viewport, zoom
    )


def _compute_similarity(original: FieldState, other: SampledField, quantity: CellQuantity) -> float:
    """Return the cosine similarity of `quantity` in the cells near the edges of `original`."""
    indices = _find_compared_cells(original)
    return similarity(*(state.sample_cells(quantity, indices) for state in (original, other)))


@transient_cache(maxsize=1)
def _find_compared_cells(original: FieldState) -> Array:
    """Return the flat indices of a subsample of the cells near the edges of `original`."""
    rows, columns = original.lattice.shape
    stride = -(-max(rows, columns) // _MAX_COMPARED_SIDE)
    indices = np.add.outer(np.arange(0, rows, stride) * columns, np.arange(0, columns, stride))
    x, y = np.unstack(original.sample_cells("r", indices), axis=-1)
    return np.asarray(indices[x * x + y * y <= _MAX_EDGE_DISTANCE**2])


def _build_convergence_plot(history: Array, rewound_iteration: int | None) -> PlotContent:
    """Plot `history`, the rows (iterations, largest changes), on a logarithmic y axis."""
    iterations, changes = history
    # A curve with thresholds is drawn without symbols.
    curve = Curve("change", iterations, np.log10(changes.clip(1e-4, 100)), iterations)
    # Move the axis in steps of 100, since redrawing it is slower than redrawing the curve.
    first, last = curve.x[[0, -1]] // 100 * 100 if len(curve.x) else (0, 0)
    cursors = [] if rewound_iteration is None else [rewound_iteration]
    return PlotContent(
        Chart("Convergence", "iteration", "largest change", (curve,)),
        f"tolerance {CONVERGENCE_TOLERANCE:g}",
        PlotAxis((first, last + 100)),
        _LOG_CHANGE_AXIS,
        guides=[PlotGuide((x, _LOG_CHANGE_LIMITS[0]), (x, _LOG_CHANGE_LIMITS[1])) for x in cursors],
        convert_curve=lambda plotted: Curve(plotted.name, iterations, changes),
    )


def _format_field_text(
    output: PipelineOutput, image: RenderedImage, quantity: FieldQuantity, variant: FieldVariant
) -> PanelText:
    if quantity == "v":
        rows, columns = image.source.lattice.shape
        has_mask = output.workspace.canvas.confidence is not None
        return PanelText(
            footnote="purple: no confidence" if has_mask else f"{columns}×{rows} cells"
        )
    if quantity == "r" and variant is FieldVariant.LIVE:
        return PanelText(note=format_iteration(output.field_output))
    return PanelText(note=image.note if quantity in ("sobel", "g", "referenced") else "")


def _format_other_rule_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    return PanelText(f"r by the {get_other_rule(output.workspace.context)} rule")


def create_field_spec(
    panel_id: str,
    title: str,
    quantity: FieldQuantity,
    variant: FieldVariant = FieldVariant.LIVE,
    **changes: Any,
) -> PanelSpec:
    """Return the spec of a panel that shows `quantity` of `variant`, with `changes` applied."""
    spec = PanelSpec(
        id=panel_id,
        title=title,
        group=PanelGroup.CONTEXT,
        controls=FIELD_CONTROLS,
        renderer=partial(render_context_field, quantity=quantity, variant=variant),
        widget_type=WidgetType.FIELD,
        reads_activations=False,
        widget_options={"quantity": quantity, "variant": variant},
        format_text=partial(_format_field_text, quantity=quantity, variant=variant),
        zoom_field="context_zoom",
    )
    return replace(spec, **changes)


def _iter_top_down_specs(name: str, title: str, variant: FieldVariant) -> Iterator[PanelSpec]:
    """Yield the panels for r and g(p + r) of the field `variant` on the Top-down page."""
    panels: dict[Literal["r", "referenced"], tuple[str, str]] = {
        "r": (name, f"{title} r"),
        "referenced": (f"{name}:referenced", f"{title} g(p + r)"),
    }
    for quantity, id_and_title in panels.items():
        spec = create_field_spec(
            *id_and_title,
            quantity,
            variant,
            group=PanelGroup.TOP_DOWN,
            controls=(*FIELD_CONTROLS, "top_down"),
            requires=Requirement.WORKSPACE | Requirement.ORIGINAL_FIELD,
        )
        if variant is not FieldVariant.REFERENCE:
            renderer = partial(render_field_with_similarity, quantity=quantity, variant=variant)
            options = {**spec.widget_options, "show_region": True}
            spec = replace(spec, renderer=renderer, format_text=None, widget_options=options)
        yield spec


PROBE_CONTROLS = ("context", "time", "lam")
_COMPARISON_CONTROLS = (*FIELD_CONTROLS, "compare")

PANEL_SPECS = (
    *(create_field_spec(quantity, title, quantity) for quantity, title in QUANTITY_TITLES.items()),
    *_iter_top_down_specs("original", "Original", FieldVariant.REFERENCE),
    *_iter_top_down_specs("current", "Current", FieldVariant.LIVE),
    *_iter_top_down_specs("transformed", "Transformed", FieldVariant.TRANSFORMED),
    create_field_spec(
        "other_rule",
        "r by the other rule",
        "r",
        FieldVariant.REFERENCE,
        requires=Requirement.WORKSPACE | Requirement.OTHER_RULE_FIELD,
        format_text=_format_other_rule_text,
    ),
    PanelSpec(
        id="convergence",
        title="Convergence",
        group=PanelGroup.CONTEXT,
        controls=FIELD_CONTROLS,
        renderer=render_convergence,
        widget_type=WidgetType.PLOT,
        reads_activations=False,
    ),
    create_field_spec(
        "probe_field",
        "One cell in r, translation vector",
        "r",
        controls=PROBE_CONTROLS,
        widget_type=WidgetType.PROBE_FIELD,
        hint="Drag the cell",
    ),
    *(
        create_field_spec(
            f"probe_field:{quantity}",
            f"One cell in {QUANTITY_TITLES[quantity]}",
            quantity,
            controls=PROBE_CONTROLS,
            widget_type=WidgetType.PROBE_FIELD,
            hint="Drag the cell",
        )
        for quantity in ("v", "c", "g")
    ),
    PanelSpec(
        id="neighbors",
        title="Update from the neighbors",
        group=PanelGroup.CONTEXT,
        controls=PROBE_CONTROLS,
        renderer=render_neighbor_weights,
        widget_type=WidgetType.NEIGHBORS,
        reads_activations=False,
    ),
    create_field_spec(
        "a_r",
        "A: r",
        "r",
        FieldVariant.BASELINE,
        group=PanelGroup.COMPARE,
        controls=_COMPARISON_CONTROLS,
        requires=Requirement.BASELINE,
    ),
    create_field_spec("b_r", "B: r", "r", group=PanelGroup.COMPARE, controls=_COMPARISON_CONTROLS),
    PanelSpec(
        id="difference_r",
        title="B − A: r",
        group=PanelGroup.COMPARE,
        controls=_COMPARISON_CONTROLS,
        renderer=render_field_difference,
        widget_type=WidgetType.GALLERY,
        requires=Requirement.BASELINE | Requirement.WORKSPACE,
        placeholder="A and B differ in size or grid, so they cannot be subtracted.",
        zoom_field="context_zoom",
    ),
)
