"""Interactive preview of the matrix factorization V ≈ WH: its basis, and one patch's terms."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np
lazy from scipy.optimize import nnls

from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.display.mosaic import render_gallery
from hnet_viewer.display.profiles import (
    WEIGHT_COLORMAP,
    render_glyph_gallery,
    render_orientation_glyphs,
)
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import get_number_labels, get_source_labels
from hnet_viewer.engine.panels.explanations.explanation import format_signed_term
from hnet_viewer.engine.panels.planes import render_network_input
from hnet_viewer.engine.panels.probe import compute_probe_zoom, find_probed_cell
from hnet_viewer.engine.panels.profiles import paste_on_uniform
from hnet_viewer.engine.panels.spec import (
    PanelGroup,
    PanelSpec,
    PanelText,
    WidgetType,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.state.view_state import FactorizationSettings
from hnet_viewer.network import explain
from hnet_viewer.network.forward import compute_batch_features, configure_layers
from hnet_viewer.network.layers import FeatureLayer
from hnet_viewer.network.training.dictionary_learning import sample_active_patches
from hnet_viewer.network.training.factorization import RULES, FactorizationMethod
from hnet_viewer.network.training.factorization.factors import FactorizationProblem, Factors
from hnet_viewer.network.training.factorization.nmfsc import compute_sparseness
from hnet_viewer.parameters import PARAMETER_SPECS, Parameters

_PATCH_COUNT, _ITERATION_COUNT, _VIEW_COUNT = 1200, 25, 40
_MAX_DISPLAYED_TERMS = 4


@dataclass(frozen=True, eq=False)
class LearnedBasis:
    """The columns of W as layer 2 profiles, with the error and mean sparseness reached."""

    profiles: Array
    error: float
    w_sparseness: float
    h_sparseness: float


def get_or_learn_basis(output: PipelineOutput, settings: FactorizationSettings) -> LearnedBasis:
    """Return the basis for `settings` and the model's current layer 1 parameters.

    A cache miss runs the factorization.
    """
    model = output.workspace.model
    layer1, layer2, _ = model.layers
    layer1_values = {
        n: value for n, value in vars(model.parameters).items() if PARAMETER_SPECS[n].layer == 0
    }
    parameters = replace(model.trained_parameters, **layer1_values)
    method = RULES[settings.rule]  # In the cache key, since a rule can be registered again.
    return _learn_basis(model.objects, layer1, parameters, layer2.profiles.shape, settings, method)


def render_patch_input(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the input image, zoomed in on the probed patch."""
    return render_network_input(
        output.network_output, viewport, compute_probe_zoom(output.network_output, 1)
    )


def render_basis(output: PipelineOutput, viewport: Viewport, rule: str | None = None) -> RenderTask:
    """Render the basis of `rule`, or of the selected rule. `source` is the `LearnedBasis`."""
    settings = output.workspace.view_state.factorization
    basis = get_or_learn_basis(output, replace(settings, rule=rule) if rule else settings)
    angles = output.workspace.model.layers[0].angles
    return RenderTask(
        basis, lambda: replace(render_glyph_gallery(basis.profiles, angles, viewport), source=basis)
    )


def render_unconstrained_basis(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that yields the `LearnedBasis` of NMF without sparseness constraints."""
    learned_basis = get_or_learn_basis(output, FactorizationSettings("nmf", None, None))
    return RenderTask(learned_basis, lambda: learned_basis)


def render_patch_decomposition(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the probed patch, the parts of its largest terms, and its reconstruction.

    The coefficients come from non-negative least squares (NNLS), or from ordinary least
    squares if the basis has negative entries. The image's `source` holds the tile labels.
    """
    basis = get_or_learn_basis(output, output.workspace.view_state.factorization)
    level, angles = output.network_output.level, output.workspace.model.layers[0].angles
    cell = find_patch_cell(output.network_output)

    def draw_terms() -> RenderedImage:
        patch = explain.explain_response(level, cell).window
        v, w = patch.ravel(), basis.profiles.reshape(len(basis.profiles), -1).T.astype(float)
        h = np.linalg.lstsq(w, v)[0] if w.min() < 0 else nnls(w, v, maxiter=10_000)[0]
        active_indices = [n for n in np.argsort(-abs(h)) if abs(h[n]) > 0.05 * abs(h).max() > 0]
        displayed_indices = active_indices[:_MAX_DISPLAYED_TERMS]
        terms = (basis.profiles[n] for n in displayed_indices)
        tiles = [patch, *terms, (w @ h).reshape(patch.shape)]
        labels = ["patch"]
        for position, n in enumerate(displayed_indices):
            coefficient = format_signed_term(h[n], 1) if position else f"≈ {h[n]:.1f}"
            labels.append(f"{coefficient} × #{n + 1}")
        labels.append(f"= sum of all {len(active_indices)}")

        def draw_tile(index: int, tile: Array) -> None:
            if index < len(tiles):
                is_part = 0 < index < len(tiles) - 1  # A part has the same scale as in the basis.
                max_weight = 0 if is_part else 1
                tile[:] = render_orientation_glyphs(tiles[index], angles, tile.shape, max_weight)

        image = render_gallery(_MAX_DISPLAYED_TERMS + 2, 1, viewport, draw_tile, WEIGHT_COLORMAP)
        return replace(image, source=labels, note=f"{len(active_indices)} of {len(h)} parts")

    return RenderTask((basis, level, cell), draw_terms)


def find_patch_cell(network_output: NetworkOutput) -> explain.Cell:
    """Return the cell of layer 2 whose input window is the probed patch of C¹."""
    cell = find_probed_cell(network_output, "response", 1)
    return explain.Cell(1, "response", 0, cell.row, cell.column)


@lru_cache(maxsize=2)
def _sample_patches(
    objects: ObjectSet | None, layer1: FeatureLayer, parameters: Parameters, size: int
) -> Array:
    """Return random C¹ patches of `objects`, shaped (patch_count, plane_count, size, size)."""
    classes = (objects or load_builtin_objects()).objects[:_VIEW_COUNT]
    views = [
        view
        for object_class in classes
        for view in object_class.views[:: -(-len(object_class.views) * len(classes) // _VIEW_COUNT)]
    ]
    images = np.stack([paste_on_uniform(view, (64, 64), 0) for view in views])
    c1 = compute_batch_features(images, configure_layers([layer1], parameters))
    if not c1.any():
        return np.ones((_PATCH_COUNT, len(layer1.profiles), size, size), np.float32)
    return sample_active_patches(c1, size, np.random.default_rng(0))[:_PATCH_COUNT]


@lru_cache(maxsize=8)
def _learn_basis(
    objects: ObjectSet | None,
    layer1: FeatureLayer,
    parameters: Parameters,
    shape: tuple[int, ...],
    settings: FactorizationSettings,
    method: FactorizationMethod,
) -> LearnedBasis:
    """Factorize sampled patches for `_ITERATION_COUNT` iterations, and cache the result.

    `shape` is that of the layer 2 profiles.
    """
    v = _sample_patches(objects, layer1, parameters, shape[-1]).reshape(_PATCH_COUNT, -1).T
    initial_w = np.random.default_rng(0).random((len(v), min(shape[0], len(v))))
    steps = method.factorize(
        FactorizationProblem(v, initial_w, settings.w_sparseness, settings.h_sparseness)
    )
    factors: Factors = deque(islice(steps, _ITERATION_COUNT), maxlen=1).pop()
    sparseness_values = (
        float(compute_sparseness(rows).mean()) for rows in (factors.w.T, factors.h)
    )
    return LearnedBasis(
        factors.w.T.reshape(-1, shape[1], shape[-1], shape[-1]), factors.error, *sparseness_values
    )


def _format_basis_text(
    output: PipelineOutput, image: RenderedImage, rule: str | None = None
) -> PanelText:
    """Format the title, error and sparseness. `rule` None uses the selected rule."""
    basis: LearnedBasis = image.source
    method = RULES[rule or output.workspace.view_state.factorization.rule]
    return PanelText(
        f"W by {method.title}, a separate run",
        f"error {basis.error:.2f}",
        f"sparseness: W {basis.w_sparseness:.2f}, H {basis.h_sparseness:.2f}",
    )


def _iter_rule_specs() -> Iterator[PanelSpec]:
    """Yield a basis panel for each learning rule that is registered now."""
    for rule, method in list(RULES.items()):
        yield _create_basis_spec(
            id=f"basis:{rule}",
            title=f"W by {method.title}",
            controls=("parts",) if method.takes_sparseness else (),
            renderer=partial(render_basis, rule=rule),
            format_text=partial(_format_basis_text, rule=rule),
        )


_create_basis_spec = partial(
    PanelSpec,
    group=PanelGroup.FACTORIZATION,
    widget_type=WidgetType.GALLERY,
    get_labels=get_number_labels,
)

PANEL_SPECS = (
    PanelSpec(
        id="parts_patch",
        title="Image patch",
        group=PanelGroup.FACTORIZATION,
        controls=("input", "parts"),
        renderer=render_patch_input,
        widget_type=WidgetType.PATCH,
        hint="Drag the yellow box",
        zoom_field="probe_zoom",
    ),
    PanelSpec(
        id="parts_sum",
        title="The patch as a sum of parts",
        group=PanelGroup.FACTORIZATION,
        controls=("input", "parts"),
        renderer=render_patch_decomposition,
        widget_type=WidgetType.GALLERY,
        footnote="One line per edge; brighter is stronger",
        get_labels=get_source_labels,
    ),
    _create_basis_spec(
        id="basis",
        title="W, the basis of parts",
        controls=("parts",),
        renderer=render_basis,
        list_variants=_iter_rule_specs,
        format_text=_format_basis_text,
    ),
)
