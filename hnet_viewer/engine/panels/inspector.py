"""The inspector panel, which explains the selected cell or object."""

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.explanations.network_cells import add_top_patches
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.pipeline.patch_analyses import analyze_trained_patches, get_ranked_patches


def render_explanation(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Return a task that yields the pipeline's explanation of the selection."""
    patches = get_ranked_patches(output, analyze_trained_patches)
    return create_render_task(add_top_patches, output.explanation, patches)


INSPECTOR_SPEC = PanelSpec(
    id="inspector",
    title="Inspector",
    group=PanelGroup.NETWORK,
    controls=(),
    renderer=render_explanation,
    widget_type=WidgetType.INSPECTOR,
    requires=Requirement.WORKSPACE | Requirement.EXPLANATION,
    analysis=analyze_trained_patches,
    placeholder="Click a cell, a detection or a missed object to see its calculation.",
)
PANEL_SPECS = (INSPECTOR_SPEC,)
