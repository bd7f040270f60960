"""Panels of edge filters that ICA learns from patches of the sample photographs."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis import edge_filters
from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS
from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task

_SIGNED_GRAY = Colormap("gray", -1, 1)
_MIN_SCALE = 0.08
"""The lower limit of a tile's scale, which keeps the noise of a flat patch invisible."""


class IcaHistory(NamedTuple):
    """The input `patches` (n, side, side), and the bases after each iteration from 0."""

    patches: Array
    bases: tuple[Array, ...]


def analyze_photographs(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that runs ICA. It depends on neither the model nor the input."""
    return create_analysis_task(_iter_histories)


def render_photograph_patches(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render as many of the input patches as there are bases."""
    history = _get_history(output)
    return history and create_render_task(_draw_patches, history.patches, viewport)


def render_ica_bases(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the bases of the iteration at the replay position."""
    if not (history := _get_history(output)):
        return None
    iteration = round(output.workspace.view_state.replay_position * (len(history.bases) - 1))
    note = f"iteration {iteration}" if iteration else "iteration 0: noise"
    return create_render_task(_draw_tiles, history.bases[iteration], note, viewport)


def _draw_tiles(tiles: Array, note: str, viewport: Viewport) -> RenderedImage:
    """Render the signed `tiles` (n, h, w) in gray, each scaled to its largest magnitude."""
    scales = np.abs(tiles).max(axis=(1, 2), keepdims=True).clip(_MIN_SCALE)
    return replace(render_mosaic(tiles / scales, _SIGNED_GRAY, viewport), note=note)


def _draw_patches(patches: Array, viewport: Viewport) -> RenderedImage:
    count, (height, width) = edge_filters.COMPONENT_COUNT, patches.shape[1:]
    note = f"{count} of {len(patches):,}, {width}×{height} px"
    return _draw_tiles(patches[:count], note, viewport)


def _iter_histories() -> AnalysisSteps:
    """Yield an `IcaHistory` after each iteration."""
    history = IcaHistory(edge_filters.sample_photograph_patches(), ())
    for iteration, bases in enumerate(edge_filters.iter_ica_bases(history.patches)):
        history = history._replace(bases=(*history.bases, bases))
        yield iteration / edge_filters.MAX_ITERATIONS, history


def _get_history(output: PipelineOutput) -> IcaHistory | None:
    history: IcaHistory | None = output.get_analysis(analyze_photographs).value
    return history


_create_spec = partial(
    PanelSpec,
    group=PanelGroup.LEARNING,
    widget_type=WidgetType.GALLERY,
    requires=Requirement.NONE,
    analysis=analyze_photographs,
    placeholder="Sampling the photographs…",
    min_tile_width=16,
)

PANEL_SPECS = (
    _create_spec(
        id="photograph_patches",
        title="Patches of photographs",
        controls=(),
        renderer=render_photograph_patches,
        footnote=f"From the samples {', '.join(SAMPLE_PHOTOGRAPHS)}. Contrast is amplified.",
    ),
    _create_spec(
        id="ica_bases",
        title="Bases learned by ICA",
        controls=("learning",),
        renderer=render_ica_bases,
        footnote="Independent component analysis, without labels",
    ),
)
