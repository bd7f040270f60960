"""Figures for export: a layout of named panels, with the workspace that they display."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hnet_viewer.engine.captions import Caption
from hnet_viewer.engine.displayed_panels import needs_inspector
from hnet_viewer.engine.panels.layouts import (
    LayoutSplit,
    PanelLayout,
    get_displayed_page,
    get_layout,
    iter_panel_ids,
)
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.spec import WidgetType
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.report import Chart, Report

VIEW_LAYOUT_SIZE = (1060, 600)
"""The (width, height) in logical pixels that every page of the window fits in."""
_CHART_SIZE, _MIN_CHART_LAYOUT_SIZE = (290, 260), (720, 420)
_CHART_TYPES = (WidgetType.PLOT, WidgetType.CONFUSION)


@dataclass(frozen=True, eq=False)
class Figure:
    """The content of a figure."""

    workspace: Workspace
    layout: PanelLayout
    layout_size: tuple[int, int]
    """The minimum (width, height) in logical pixels. A smaller one gives larger text."""
    captions: Sequence[Caption] = ()
    """The provenance. If empty, it is that of the page that `workspace` displays."""
    caption_text: str = ""
    """The printed caption. If empty, it is formatted from the provenance."""


def create_view_figure(workspace: Workspace) -> Figure:
    """Return the figure of what `workspace` displays.

    A page loses its auxiliary panels, unless it has no others. A layout that the user has
    composed is kept whole.
    """
    layout = get_layout(workspace)
    if get_displayed_page(workspace)[0] != "custom":
        layout = _remove_auxiliary_panels(layout) or layout
    widget_types = {get_panel_spec(panel_id).widget_type for panel_id in iter_panel_ids(layout)}
    if needs_inspector(workspace) or not widget_types.issubset(_CHART_TYPES):
        return Figure(workspace, layout, VIEW_LAYOUT_SIZE)
    width, height = (
        max(_count_panels(layout, is_horizontal) * side, min_side)
        for is_horizontal, side, min_side in zip(
            (True, False), _CHART_SIZE, _MIN_CHART_LAYOUT_SIZE, strict=True
        )
    )
    return Figure(workspace, layout, (width, height))


def create_chart_figure(chart: Chart, caption: Caption) -> Figure:
    """Return the figure of a `chart` that belongs to no page."""
    report = Report("chart", (chart,), {}, provenance=caption.provenance)
    view_state = ViewState("custom", panels=("chart:0",), experiment=report.name, report=report)
    workspace = replace(Workspace.create_default(), view_state=view_state)
    return replace(
        create_view_figure(workspace), captions=[caption], caption_text=caption.format_text()
    )


def _remove_auxiliary_panels(layout: PanelLayout) -> PanelLayout | None:
    """Return `layout` without its auxiliary panels, or None if no panel remains."""
    if isinstance(layout, str):
        return None if get_panel_spec(layout).is_auxiliary else layout
    children = tuple(
        (remainder, stretch)
        for child, stretch in layout.children
        if (remainder := _remove_auxiliary_panels(child))
    )
    return LayoutSplit(layout.is_horizontal, children) if children else None


def _count_panels(layout: PanelLayout, is_horizontal: bool) -> int:
    """Return the number of columns of `layout` if `is_horizontal`, or else of its rows."""
    if isinstance(layout, str):
        return 1
    counts = [_count_panels(child, is_horizontal) for child, _ in layout.children]
    return sum(counts) if layout.is_horizontal == is_horizontal else max(counts)
