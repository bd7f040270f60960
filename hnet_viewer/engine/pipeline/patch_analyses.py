"""The background analyses that rank the top-activating patches."""

from collections.abc import Callable

from hnet_viewer.analysis.top_patches import (
    ModelPatches,
    PatchQuery,
    rank_patches,
    rank_trained_patches,
)
from hnet_viewer.engine.pipeline.analysis_runner import (
    Analysis,
    AnalysisSteps,
    AnalysisTask,
    create_analysis_task,
)
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput


def analyze_live_patches(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task for the current parameters and ablated planes."""
    workspace = network_output.workspace
    query = PatchQuery.from_model(workspace.model, workspace.ablated_planes)
    return create_analysis_task(_iter_ranking_steps, rank_patches, query)


def analyze_trained_patches(network_output: NetworkOutput, results: JobResults) -> AnalysisTask:
    """Return the task for the parameters of training, which a slider does not restart."""
    query = PatchQuery.from_trained_model(network_output.workspace.model)
    return create_analysis_task(_iter_ranking_steps, rank_trained_patches, query)


def get_ranked_patches(output: PipelineOutput, analysis: Analysis) -> ModelPatches | None:
    """Return the latest result of `analysis`, or None if it has none for the current weights."""
    patches: ModelPatches | None = output.get_analysis(analysis).value
    return patches


def _iter_ranking_steps(
    rank: Callable[[PatchQuery], ModelPatches], query: PatchQuery
) -> AnalysisSteps:
    yield 1, rank(query)
