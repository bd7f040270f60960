"""Panels for pattern matching on the context field, and for its top-down results."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.context.topdown import TransformedField
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.field import render_field
from hnet_viewer.display.mosaic import render_gallery, render_mosaic
from hnet_viewer.display.profiles import render_on_checkerboard
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels.content import TableContent, get_source_labels
from hnet_viewer.engine.panels.controls import FIELD_CONTROLS
from hnet_viewer.engine.panels.fields import (
    create_field_spec,
    format_iteration,
    render_context_field,
)
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.match_tracker import get_pattern_images
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.state.scenes import list_explaining_away_strokes

_NO_MATCH_MESSAGE = "No pattern matches yet."
_MAX_RUNNERS_UP = 3


def render_match_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table of matches with their scores and poses, and the runners-up."""

    def build_table() -> TableContent:
        rows = [
            (
                match.label,
                f"{match.score:.2f}",
                f"{round(match.angle)}°",
                f"×{match.scale:.2f}",
                status,
            )
            for match, status in _iter_matches_with_status(output)
        ]
        header = "Pattern", "Score", "Rotation", "Scale", ""
        note = f"threshold {DEFAULT_THRESHOLD}"
        return TableContent(_format_match_summary(output), header, rows, note=note)

    return RenderTask(output.match_output, build_table)


def render_patterns(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render one tile per pattern. The image's `source` maps their labels to their images."""
    images = get_pattern_images(output.workspace)
    image_list = list(images.values())

    def draw_tile(index: int, tile: Array) -> None:
        view = image_list[index]
        if view.ndim == 2:
            view = np.dstack([255 * view, np.full_like(view, 255)])
        tile[:] = render_on_checkerboard(view, len(tile))

    def draw_gallery() -> RenderedImage:
        return replace(render_gallery(len(images), 1, viewport, draw_tile), source=images)

    return RenderTask(id(images), draw_gallery)


def render_upright_region(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the matched region before and after its rotation is inverted, and classify both.

    The image's `source` holds the tile labels.
    """
    if not (match := output.match_output.selected_match):
        return None
    image, model = output.field_output.image, output.workspace.model

    def draw_regions() -> RenderedImage:
        regions = np.stack([replace(match, angle=0).upright(image), match.upright(image)])
        original, aligned = (
            "unknown" if prediction.rejected else f"{prediction.label} {prediction.score:.2f}"
            for prediction in map(model.classify, regions)
        )
        labels = f"original: {original}", f"aligned: {aligned}"
        return replace(render_mosaic(regions, GRAY, viewport), source=labels, legend=None)

    pose = match.x, match.y, match.angle, 10 * math.log(match.scale)
    rounded_pose = tuple(round(value, 1) for value in pose)
    return RenderTask((match.label, rounded_pose, HashableRef(image), model), draw_regions)


def render_aligned_field(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render r after the inverse of the selected match's pose is applied."""
    match, state = output.match_output.selected_match, output.field_output.state
    if not match:
        return None

    def draw_field() -> RenderedImage:
        image = render_field(TransformedField(state, **match.undoing), "r", viewport)
        return replace(image, note="top-down")

    return RenderTask((match, state), draw_field)


def _iter_matches_with_status(output: PipelineOutput) -> Iterator[tuple[Match, str]]:
    """Yield (match, status) for all matches, or only for the one under ICP alignment.

    Once the result is stable, also compute and yield the selected match's runners-up.
    """
    match_output = output.match_output
    icp_step, selected = match_output.icp_step, match_output.selected_match
    for match in (icp_step.match,) if icp_step else match_output.matches:
        yield match, "match" if match.score >= DEFAULT_THRESHOLD else "below threshold"
    is_stable = icp_step.settled if icp_step else match_output.is_final
    if selected and match_output.matcher and is_stable:
        rivals = match_output.matcher.rivals(output.field_output.state, selected)
        runners_up = [rival for rival in rivals if rival.label != selected.label]
        yield from ((rival, "runner-up") for rival in runners_up[:_MAX_RUNNERS_UP])


def _format_match_summary(output: PipelineOutput) -> str:
    """Return the ICP status, or a hint if nothing matches, or '' if there are matches."""
    if icp_step := output.match_output.icp_step:
        status = "has converged" if icp_step.settled else "is running"
        return f"ICP alignment of the {icp_step.match.label} {status}. Esc removes the pattern."
    if output.match_output.matches:
        return ""
    if list_explaining_away_strokes(output.workspace.canvas):
        return (
            "No pattern matches after explaining away. Undo it, or choose the input "
            "“One behind another”."
        )
    return _NO_MATCH_MESSAGE


def _format_match_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    footnote = "blue: matched" if output.match_output.matches else ""
    return PanelText(note=format_iteration(output.field_output), footnote=footnote)


_CONTROLS = (*FIELD_CONTROLS, "match")
_REQUIREMENTS = Requirement.WORKSPACE | Requirement.MATCHES
_create_spec = partial(
    PanelSpec,
    group=PanelGroup.MATCHING,
    controls=_CONTROLS,
    requires=_REQUIREMENTS,
    reads_activations=False,
)

PANEL_SPECS = (
    create_field_spec(
        "match",
        "Matching by context",
        "r",
        group=PanelGroup.MATCHING,
        controls=_CONTROLS,
        renderer=partial(render_context_field, quantity="r", with_input=True),
        widget_type=WidgetType.MATCH,
        requires=_REQUIREMENTS,
        format_text=_format_match_text,
    ),
    _create_spec(
        id="matches", title="Matches", renderer=render_match_table, widget_type=WidgetType.TABLE
    ),
    _create_spec(
        id="patterns",
        title="Patterns",
        renderer=render_patterns,
        widget_type=WidgetType.PATTERN_PALETTE,
        hint="Drag one near a shape",
        get_labels=get_source_labels,
        min_tile_width=44,
    ),
    _create_spec(
        id="upright",
        title="Classification by the network",
        renderer=render_upright_region,
        widget_type=WidgetType.GALLERY,
        placeholder=_NO_MATCH_MESSAGE,
        get_labels=get_source_labels,
    ),
    _create_spec(
        id="aligned_field",
        title="r after alignment",
        renderer=render_aligned_field,
        widget_type=WidgetType.GALLERY,
        placeholder=_NO_MATCH_MESSAGE,
    ),
)
