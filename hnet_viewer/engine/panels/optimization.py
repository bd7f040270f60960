"""What the panels share that show an image converging under gradient descent."""

from collections.abc import Iterable
from functools import partial

from hnet_viewer.analysis.optimizer import DEFAULT_STEP_COUNT
from hnet_viewer.display.tiles import RenderedImage
from hnet_viewer.engine.panels.controls import get_stage_controls
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, PanelText, Requirement, WidgetType
from hnet_viewer.engine.pipeline.analysis_runner import (
    Analysis,
    AnalysisOutput,
    AnalysisSteps,
)
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.network.classification import Classification
from hnet_viewer.network.forward import LayerConfig

STEP_COUNT = DEFAULT_STEP_COUNT
_STEPS_PER_UPDATE = 10
OBJECTIVE_CONTROLS = (*get_stage_controls(1), "objective")

type Network = tuple[LayerConfig, ...]


def throttle_updates(iterates: Iterable[object]) -> AnalysisSteps:
    """Yield every `_STEPS_PER_UPDATE`-th and the last of `iterates`, with the progress."""
    for step, iterate in enumerate(iterates, 1):
        if step % _STEPS_PER_UPDATE == 0 or step == STEP_COUNT:
            yield step / STEP_COUNT, iterate


def format_progress(state: AnalysisOutput) -> str:
    """Return the step of a running optimization, or "" after its last one."""
    return "" if state.is_final else f"Step {round(state.progress * STEP_COUNT)} of {STEP_COUNT}"


def format_classification(result: Classification) -> str:
    """Return the top class of `result` and its score, and whether it is rejected."""
    return f"{result.label} {result.score:z.2f}" + ", rejected" * result.rejected


def format_status_text(
    analysis: Analysis, output: PipelineOutput, image: RenderedImage
) -> PanelText:
    """Return the image's note, and the progress as the footnote while `analysis` runs."""
    return PanelText(note=image.note, footnote=format_progress(output.get_analysis(analysis)))


create_optimization_spec = partial(
    PanelSpec,
    group=PanelGroup.RECONSTRUCTION,
    controls=(*OBJECTIVE_CONTROLS, "theta3"),
    widget_type=WidgetType.GALLERY,
    requires=Requirement.WORKSPACE | Requirement.STILL_INPUT,
)
