"""Panels that reconstruct the selected region from a layer's activations."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.adversarial import (
    classify_window,
)
from hnet_viewer.analysis.reconstruction import compute_correlation, iter_reconstructions
from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import GRAY, Colormap
from hnet_viewer.display.mosaic import draw_planes, render_mosaic
from hnet_viewer.display.tiles import NO_ZOOM, RenderedImage, TileLayout, Viewport
from hnet_viewer.engine.panels import optimization
from hnet_viewer.engine.panels.controls import get_stage_controls
from hnet_viewer.engine.panels.optimization import (
    Network,
    create_optimization_spec,
    format_classification,
    format_status_text,
    throttle_updates,
)
from hnet_viewer.engine.panels.selected_region import get_input_source, get_region_image
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.analysis_runner import (
    Analysis,
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.network.forward import compute_features

_DISPLAYED_PLANE_COUNT = 6
_DISPLAYED_DEVIATIONS = 3
"""A reconstruction's gray scale spans this many standard deviations on each side of its mean."""


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """An iterate of a reconstruction, with its activations and the `target` activations."""

    image: Array
    features: Array
    target: Array


def _iter_reconstruction_steps(original: Array, network: Network, seed: int) -> AnalysisSteps:
    target = compute_features(original, network)
    iterates = iter_reconstructions(target, original.shape, network, seed, optimization.STEP_COUNT)
    for fraction, image in throttle_updates(iterates):
        yield fraction, Reconstruction(image, compute_features(image, network), target)


def analyze_reconstruction(
    network_output: NetworkOutput, results: JobResults, layer: int
) -> AnalysisTask:
    """Return the task that reconstructs the selected region from C of the zero-based `layer`."""
    return create_analysis_task(
        _iter_reconstruction_steps,
        get_region_image(network_output),
        network_output.level.network[: layer + 1],
        network_output.workspace.view_state.reconstruction.seed,
        source=get_input_source(network_output),
    )


RECONSTRUCTION_ANALYSES: tuple[Analysis, ...] = tuple(
    partial(analyze_reconstruction, layer=layer) for layer in (0, 1)
)


def _create_classified_task(
    output: PipelineOutput, viewport: Viewport, image: Array, is_stretched: bool
) -> RenderTask:
    """Return a task that draws `image`, with its classification as the note."""
    model, network = output.workspace.model, output.network_output.level.network
    arguments = image, network, model.labels, model.parameters.theta3, is_stretched, viewport
    return create_render_task(_draw_classified_image, *arguments)


def _draw_classified_image(
    image: Array,
    network: Network,
    labels: tuple[str, ...],
    threshold: float,
    is_stretched: bool,
    viewport: Viewport,
) -> RenderedImage:
    colormap = GRAY
    if is_stretched:
        mean, radius = float(image.mean()), max(_DISPLAYED_DEVIATIONS * float(image.std()), 0.03)
        colormap = Colormap(
            "gray", round(max(mean - radius, 0), 2), round(min(mean + radius, 1), 2)
        )
    note = format_classification(classify_window(image, network, labels, threshold))
    return replace(render_mosaic(image, colormap, viewport), note=note)


def render_original(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the selected region as the network receives it."""
    return _create_classified_task(output, viewport, get_region_image(output.network_output), False)


def render_reconstruction(
    output: PipelineOutput, viewport: Viewport, layer: int
) -> RenderTask | None:
    """Render the latest reconstruction from C of `layer`, with its contrast stretched."""
    if (state := output.get_analysis(RECONSTRUCTION_ANALYSES[layer])).value is None:
        return None
    return _create_classified_task(output, viewport, state.value.image, True)


def render_activations(output: PipelineOutput, viewport: Viewport, layer: int) -> RenderTask | None:
    """Render the original's most active planes of C above those of the reconstruction."""
    if (state := output.get_analysis(RECONSTRUCTION_ANALYSES[layer])).value is None:
        return None
    model = output.workspace.model
    colormap, names = get_stage_colormap(model, layer, "complex"), model.get_plane_names(layer)
    return create_render_task(_draw_activations, state.value, colormap, names, viewport)


def _draw_activations(
    result: Reconstruction, colormap: Colormap, names: tuple[str, ...], viewport: Viewport
) -> RenderedImage:
    ranking = np.argsort(-result.target.sum((1, 2)), kind="stable")
    indices = np.sort(ranking[:_DISPLAYED_PLANE_COUNT])
    planes = np.concatenate([result.target[indices], result.features[indices]])
    count, height, width = planes.shape
    tiles = TileLayout.fit_to_viewport(count, width / height, viewport, len(indices))
    pixels = np.zeros(tiles.shape, np.uint32)
    draw_planes(pixels, tiles, planes, colormap, NO_ZOOM, False)
    correlation = compute_correlation(result.target, result.features)
    return RenderedImage(
        pixels,
        tiles,
        (height, width),
        legend=colormap,
        source=[names[index] for index in indices] * 2,
        note="correlation " + ("undefined" if correlation is None else f"{correlation:z.2f}"),
    )


def _create_layer_specs(layer: int) -> tuple[PanelSpec, PanelSpec]:
    symbol, analysis = format_stage_symbol(layer, "complex"), RECONSTRUCTION_ANALYSES[layer]
    return (
        create_optimization_spec(
            id=f"reconstruction{layer + 1}",
            title=f"Reconstruction from {symbol}",
            renderer=partial(render_reconstruction, layer=layer),
            analysis=analysis,
            format_text=partial(format_status_text, analysis),
            footnote="Contrast stretched. Polarity is lost.",
        ),
        create_optimization_spec(
            id=f"reconstruction{layer + 1}_planes",
            title=f"{symbol} of both images",
            controls=(*get_stage_controls(layer), "objective"),
            renderer=partial(render_activations, layer=layer),
            analysis=analysis,
            get_labels=lambda output, image: image.source or (),
            footnote="Top: original. Bottom: reconstruction.",
        ),
    )


PANEL_SPECS = (
    create_optimization_spec(
        id="region_original",
        title="Original",
        renderer=render_original,
        footnote="The region at the window's size",
    ),
    *_create_layer_specs(0),
    *_create_layer_specs(1),
)
