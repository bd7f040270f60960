"""The pipeline's request and output, and the render tasks that renderers derive from them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from hnet_viewer.arrays import Array
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.explanations.explanation import Explanation
from hnet_viewer.engine.pipeline.analysis_runner import Analysis, AnalysisOutput
from hnet_viewer.engine.pipeline.cache_keys import create_cache_key
from hnet_viewer.engine.pipeline.effect_runner import EffectOutput
from hnet_viewer.engine.pipeline.field_runner import FieldOutput
from hnet_viewer.engine.pipeline.focus import Focus
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.match_tracker import MatchOutput
from hnet_viewer.engine.workspace import Workspace


class RenderTask(NamedTuple):
    """A deferred render call. Its result is reused while `key` and the viewport are unchanged."""

    key: Hashable
    render: Callable[[], Any]


type Renderer = Callable[[PipelineOutput, Viewport], RenderTask | None]
"""A function that returns a panel's render task, or None if there is nothing to show."""


def create_render_task(render: Callable[..., Any], *arguments: Hashable | Array) -> RenderTask:
    """Return a task that calls `render(*arguments)`, with the arguments as its cache key."""
    return RenderTask(create_cache_key(render, *arguments), partial(render, *arguments))


@dataclass(frozen=True, eq=False)
class PipelineRequest:
    """The pipeline's input: a workspace, each renderer's viewport, and the job results."""

    workspace: Workspace
    subscriptions: Mapping[Renderer, Viewport] = field(default_factory=dict)
    results: JobResults = field(default_factory=JobResults)


@dataclass(frozen=True, eq=False)
class PipelineOutput:
    """The results of both models for one request, and each subscribed renderer's output."""

    request: PipelineRequest
    network_output: NetworkOutput
    field_output: FieldOutput
    """The field that the controls and the inspector refer to: the canvas's or the object's."""
    canvas_field_output: FieldOutput
    """The field of `Workspace.canvas`, which is the one that is saved."""
    baseline_output: NetworkOutput | None
    explanation: Explanation | None
    match_output: MatchOutput
    effect_output: EffectOutput | None = None
    focus: Focus | None = None
    object_field_output: FieldOutput | None = None
    analyses: Mapping[Analysis, AnalysisOutput] = field(default_factory=dict)
    rendered: Mapping[Renderer, Any] = field(default_factory=dict)
    elapsed_seconds: float = 0
    earlier_workspace: Workspace | None = None
    """If `is_deferred`, the workspace whose activations and detections `network_output` has."""

    @property
    def workspace(self) -> Workspace:
        """The workspace that was computed."""
        return self.request.workspace

    def get_analysis(self, analysis: Analysis) -> AnalysisOutput:
        """Return the state of `analysis`, which is empty if no displayed panel requires it."""
        return self.analyses.get(analysis) or AnalysisOutput()

    @property
    def is_deferred(self) -> bool:
        """Whether the network waits for a pause in a drag, because no panel shows its planes."""
        return self.earlier_workspace is not None

    @property
    def inferred_workspace(self) -> Workspace:
        """The last workspace that the network was run on."""
        return self.earlier_workspace or self.workspace

    @property
    def is_final(self) -> bool:
        """Whether no further output will follow for this request, except during playback."""
        fields = self.canvas_field_output, self.object_field_output
        is_target_reached = not any(output.is_seeking for output in fields if output)
        outputs = self.network_output, self.baseline_output, self.effect_output
        is_complete = not self.is_deferred and all(o.is_complete for o in outputs if o)
        is_analyzed = all(output.is_final for output in self.analyses.values())
        return is_complete and is_analyzed and self.match_output.is_final and is_target_reached
