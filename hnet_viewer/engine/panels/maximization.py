"""Panels that compare a unit's best training view with the image that maximizes it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hnet_viewer.analysis.adversarial import (
    iter_maximized_images,
)
from hnet_viewer.arrays import Array
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import RenderedImage, Viewport
from hnet_viewer.engine.panels import optimization
from hnet_viewer.engine.panels.controls import exclude_input
from hnet_viewer.engine.panels.optimization import (
    OBJECTIVE_CONTROLS,
    Network,
    create_optimization_spec,
    format_status_text,
    throttle_updates,
)
from hnet_viewer.engine.panels.profiles import (
    get_selected_unit,
    list_unit_names,
)
from hnet_viewer.engine.panels.spec import PanelText, Requirement
from hnet_viewer.engine.pipeline.analysis_runner import (
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.pipeline.patch_analyses import analyze_live_patches, get_ranked_patches
from hnet_viewer.network.forward import compute_features, get_output_layer


@dataclass(frozen=True, eq=False)
class UnitStimulus:
    """A window-sized image, and the response Ŝ³ of one unit to it."""

    image: Array
    response: float


def _iter_maximization_steps(network: Network, unit: int, seed: int) -> AnalysisSteps:
    units, iterates = (
        get_output_layer(network),
        iter_maximized_images(network, unit, seed, optimization.STEP_COUNT),
    )
    for fraction, image in throttle_updates(iterates):
        c2 = compute_features(image, network[:-1])
        yield (
            fraction,
            UnitStimulus(image, float(np.vdot(c2, units.profiles[unit]) + units.bias[unit])),
        )


def analyze_maximization(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task that maximizes the selected unit."""
    workspace, network = network_output.workspace, network_output.level.network
    unit, seed = get_selected_unit(workspace), workspace.view_state.reconstruction.seed
    return create_analysis_task(_iter_maximization_steps, network, unit, seed, source=unit)


def render_maximized_image(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the latest iterate of the activation maximization."""
    if (stimulus := output.get_analysis(analyze_maximization).value) is None:
        return None
    return create_render_task(_draw_unit_stimulus, stimulus, viewport)


def render_preferred_view(output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
    """Render the first of the selected unit's top-activating views, as in the `units` gallery."""
    if not (patches := get_ranked_patches(output, analyze_live_patches)):
        return None
    ranked, unit = patches.units, get_selected_unit(output.workspace)
    stimulus = UnitStimulus(ranked.extract_images(unit, 1)[0], float(ranked.activations[unit, 0]))
    return RenderTask((patches, unit), partial(_draw_unit_stimulus, stimulus, viewport))


def _draw_unit_stimulus(stimulus: UnitStimulus, viewport: Viewport) -> RenderedImage:
    note = f"response {stimulus.response:z.2f}"
    return replace(render_mosaic(stimulus.image, GRAY, viewport), note=note)


def _format_view_text(output: PipelineOutput, image: RenderedImage) -> PanelText:
    name = list_unit_names(output.workspace.model)[get_selected_unit(output.workspace)]
    return PanelText(f"Best training view for {name}", image.note)


_create_spec = partial(
    create_optimization_spec,
    controls=exclude_input(OBJECTIVE_CONTROLS),
    requires=Requirement.WORKSPACE,
)

PANEL_SPECS = (
    _create_spec(
        id="preferred_view",
        title="Best training view of a unit",
        renderer=render_preferred_view,
        analysis=analyze_live_patches,
        footnote="The best in a sample of the training views, as in the gallery",
        format_text=_format_view_text,
    ),
    _create_spec(
        id="maximized_image",
        title="Activation maximization",
        renderer=render_maximized_image,
        analysis=analyze_maximization,
        format_text=partial(format_status_text, analyze_maximization),
        footnote="An adversarial example, not a picture of the unit",
    ),
)
