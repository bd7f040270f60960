"""The incremental pipeline: runs both models on a workspace, then the subscribed renderers."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hnet_viewer.compute.parallel import parallel_map, reserve_core
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.io.images import WORKING_SIZE
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.displayed_panels import (
    get_requirements,
    list_analyses,
    plays_object_field,
    shows_activations,
)
from hnet_viewer.engine.panels.explanations.detections import explain_object
from hnet_viewer.engine.panels.explanations.explanation import Explanation
from hnet_viewer.engine.panels.explanations.field_cells import explain_field_cell
from hnet_viewer.engine.panels.explanations.network_cells import explain_network_cell
from hnet_viewer.engine.panels.spec import Requirement
from hnet_viewer.engine.pipeline.analysis_runner import AnalysisRunner
from hnet_viewer.engine.pipeline.effect_runner import EffectRunner
from hnet_viewer.engine.pipeline.field_runner import FieldOutput, FieldRunner, ReferenceMode
from hnet_viewer.engine.pipeline.fine_search import FineSearch
from hnet_viewer.engine.pipeline.focus import FocusTracker
from hnet_viewer.engine.pipeline.inference import NetworkOutput, run_network
from hnet_viewer.engine.pipeline.match_tracker import MatchTracker
from hnet_viewer.engine.pipeline.object_field import ObjectFieldRunner
from hnet_viewer.engine.pipeline.output import (
    PipelineOutput,
    PipelineRequest,
    Renderer,
    RenderTask,
    create_render_task,
)
from hnet_viewer.engine.state.selection import FieldCell, PlaneCell
from hnet_viewer.engine.tuning_setup import is_tuning_adjustment
from hnet_viewer.engine.workspace import FieldSnapshot, Playback, Workspace

_DRAG_DEBOUNCE_SECONDS, _VIDEO_DEBOUNCE_SECONDS = 0.035, 0.07
"""Delay from the last change until a preview is replaced by the complete result."""
_HIDDEN_DEBOUNCE_SECONDS = 0.2
"""Delay from the last change until activations that no panel shows are computed."""


class Pipeline:
    """Incremental computation of outputs, which reuses every stage whose inputs are unchanged."""

    def __init__(
        self, on_ready: Callable[[], None] = lambda: None, use_preview: bool = False
    ) -> None:
        """Create a pipeline with empty caches.

        Parameters
        ----------
        on_ready : callable
            Called on any thread when background work makes a new output available.
        use_preview : bool
            Compute the displayed pyramid level first, and the others after a debounce delay.
        """
        self._use_preview = use_preview
        self._preview_deadline = 0.0
        """Until then, a change continues a drag or a video. Afterward, a preview is completed."""
        self._scrub_target: int | None = None
        self._scrub_deadline = 0.0
        """While the field is estimated, the time at which it is replayed exactly. Otherwise 0."""
        self._deferral: tuple[Workspace, float] | None = None
        """A workspace whose input is not yet computed, and the time at which it is due."""
        self.match_tracker = MatchTracker(on_ready)
        self._fine_search, self._baseline_fine_search = FineSearch(on_ready), FineSearch(on_ready)
        self._effect_runner = EffectRunner(on_ready)
        self.analysis_runner = AnalysisRunner(on_ready)
        self._network_output: NetworkOutput | None = None
        self._baseline_output: NetworkOutput | None = None
        self._field_runner: FieldRunner | None = None
        self._focus_tracker, self._object_field_runner = FocusTracker(), ObjectFieldRunner()
        self._is_object_field_active = False
        self._render_cache: dict[Renderer, tuple[RenderTask, Viewport, Any]] = {}
        self._explanation_cache: tuple[RenderTask | None, Explanation | None] = None, None

    def compute_output(self, request: PipelineRequest) -> PipelineOutput:
        """Run both models and then the renderers for `request`."""
        return self.run_renderers(self.run_models(request))

    def run_models(self, request: PipelineRequest) -> PipelineOutput:
        """Run the network, the context field and pattern matching for `request`."""
        start_time = time.perf_counter()
        workspace, previous_output = request.workspace, self._network_output
        if self._should_defer_network(workspace) and previous_output:
            earlier_workspace = previous_output.workspace
            network_output = replace(previous_output, workspace=workspace)
        else:
            earlier_workspace, network_output = None, self._update_network_output(workspace)
        self._baseline_output = self._update_baseline_output(workspace)
        requirements = get_requirements(workspace)
        canvas_field = self._update_field(network_output, _get_reference_mode(requirements))
        focus = object_field = None
        self._is_object_field_active = Requirement.FOCUS in requirements
        if self._is_object_field_active:
            focus = self._focus_tracker.update_focus(network_output)
            object_field = self._object_field_runner.update_field(
                network_output, focus.target, canvas_field.state.iteration
            )
        field_output = (
            object_field if object_field and plays_object_field(workspace) else canvas_field
        )
        needs_matches = Requirement.MATCHES in requirements
        explanation = self._explain_selection(network_output, field_output.state)
        return PipelineOutput(
            request,
            network_output,
            field_output,
            canvas_field,
            self._baseline_output,
            explanation,
            self.match_tracker.update_matches(workspace, canvas_field.state, needs_matches),
            self._effect_runner.update_effect(
                network_output,
                previous_output,
                field_output.state,
                Requirement.EFFECT in requirements,
            ),
            focus,
            object_field,
            self.analysis_runner.poll_analyses(
                list_analyses(workspace), network_output, request.results
            ),
            elapsed_seconds=time.perf_counter() - start_time,
            earlier_workspace=earlier_workspace,
        )

    def run_renderers(self, output: PipelineOutput) -> PipelineOutput:
        """Return `output` with each subscribed renderer's result. Stale tasks run in parallel.

        It shares no state with `run_models`, so another thread may call it.
        """
        start_time, entries, stale = time.perf_counter(), {}, []
        for renderer, viewport in output.request.subscriptions.items():
            task, cached = renderer(output, viewport), self._render_cache.get(renderer)
            if task and cached and (cached[0].key, cached[1]) == (task.key, viewport):
                entries[renderer] = cached
            elif task:
                stale.append((renderer, task, viewport))
        for (renderer, task, viewport), rendered in zip(
            stale, parallel_map(lambda entry: entry[1].render(), stale), strict=True
        ):
            entries[renderer] = task, viewport, rendered
        self._render_cache = entries
        return replace(
            output,
            rendered=dict.fromkeys(output.request.subscriptions)
            | {renderer: rendered for renderer, (*_, rendered) in entries.items()},
            elapsed_seconds=output.elapsed_seconds + time.perf_counter() - start_time,
        )

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the next scheduled update, or None if none is scheduled."""
        output = self._network_output
        is_preview = output and not (self._deferral or output.result.peaks.is_complete)
        delays = (
            self._field_runner.get_seconds_until_due() if self._field_runner else None,
            self._object_field_runner.get_seconds_until_due()
            if self._is_object_field_active
            else None,
            self.match_tracker.get_seconds_until_due(),
            self._fine_search.get_seconds_until_due(),
            self._baseline_fine_search.get_seconds_until_due(),
            self._effect_runner.get_seconds_until_due(),
            self._deferral and max(self._deferral[1] - time.perf_counter(), 0),
            max(self._preview_deadline - time.perf_counter(), 0) if is_preview else None,
            max(self._scrub_deadline - time.perf_counter(), 0) if self._scrub_deadline else None,
        )
        return min((delay for delay in delays if delay is not None), default=None)

    def stop_searches(self) -> None:
        """Cancel the fine-level searches and analyses, and wait for the pattern search."""
        self.analysis_runner.stop_jobs()
        self._fine_search.cancel_search()
        self._baseline_fine_search.cancel_search()
        self._effect_runner.fine_search.cancel_search()
        self.match_tracker.wait_for_search()

    def _should_defer_network(self, requested: Workspace) -> bool:
        """Return whether `requested` continues a drag whose activations are not displayed."""
        deferral, self._deferral = self._deferral, None
        if not (self._use_preview and self._network_output) or shows_activations(requested):
            return False
        if self._network_output.is_approximate:  # An animation could defer its completion forever.
            return False
        is_tuning = Requirement.STIMULUS in get_requirements(requested)
        is_adjustment = is_tuning_adjustment if is_tuning else _is_input_adjustment
        if not is_adjustment(self._network_output.workspace, requested):
            return False
        now = time.perf_counter()
        if not (deferral and deferral[0] is requested):
            deferral = requested, now + _HIDDEN_DEBOUNCE_SECONDS
        if now < deferral[1]:
            self._deferral = deferral
            self._fine_search.cancel_search()
        return self._deferral is not None

    def _update_field(
        self, network_output: NetworkOutput, reference_mode: ReferenceMode | None
    ) -> FieldOutput:
        """Update the context field, replacing the runner if it cannot continue."""
        runner = self._field_runner
        if not (runner and runner.can_continue(network_output, reference_mode)):
            runner = self._field_runner = FieldRunner(network_output, runner, reference_mode)
        workspace, iteration = network_output.workspace, runner.timeline.field.iteration
        target = workspace.playback.target_iteration
        if target is not None and target < iteration and plays_object_field(workspace):
            # Rewinding the object's field must not rewind the canvas to before its edits.
            playback = replace(workspace.playback, target_iteration=None)
            network_output = replace(
                network_output, workspace=replace(workspace, playback=playback)
            )
        if target != self._scrub_target and self._use_preview:
            self._scrub_deadline = time.perf_counter() + _DRAG_DEBOUNCE_SECONDS
        self._scrub_target = target
        is_inspected = isinstance(workspace.view_state.selection, FieldCell)
        is_scrubbing = time.perf_counter() < self._scrub_deadline and not is_inspected
        field_output = runner.update_field(network_output, reference_mode, is_scrubbing)
        if not field_output.estimate:
            self._scrub_deadline = 0
        return field_output

    def _update_baseline_output(self, workspace: Workspace) -> NetworkOutput | None:
        """Run the baseline's network and poll its fine search. Return None without a baseline."""
        if not workspace.baseline:
            self._baseline_fine_search.cancel_search()
            return None
        baseline = replace(workspace.baseline, view_state=workspace.view_state)
        return self._baseline_fine_search.poll_search(
            run_network(baseline, self._baseline_output, False, self._use_preview)
        )

    def _update_network_output(self, workspace: Workspace) -> NetworkOutput:
        """Run the network, and complete a preview once its debounce delay has elapsed."""
        previous, use_preview = self._network_output, self._use_preview
        # Slower changes leave time for exact planes, which then do not alternate with estimates.
        is_rapid = use_preview and time.perf_counter() < self._preview_deadline
        approximate = is_rapid and shows_activations(workspace)
        # A short task stalls whenever the GUI or render thread preempts one of its threads.
        with reserve_core(is_rapid and previous is not None and _is_short_task(previous)):
            network_output = run_network(workspace, previous, use_preview, use_preview, approximate)
        if not (previous and network_output.result is previous.result):
            # Their inputs need not change in a drag, but they would compete with it for the cores.
            self._effect_runner.fine_search.cancel_search()
            self._baseline_fine_search.cancel_search()
            is_new_image = previous and previous.result.image is not network_output.result.image
            delay = _VIDEO_DEBOUNCE_SECONDS if is_new_image else _DRAG_DEBOUNCE_SECONDS
            self._preview_deadline = time.perf_counter() + delay
        elif not is_rapid:
            network_output = run_network(workspace, network_output, False, use_preview)
        network_output = self._fine_search.poll_search(network_output)
        if self._use_preview and previous and previous.workspace.model is not workspace.model:
            self.match_tracker.postpone_search()
        self._network_output = network_output
        return network_output

    def _explain_selection(
        self, network_output: NetworkOutput, state: FieldState
    ) -> Explanation | None:
        """Return the selection's explanation, cached while its inputs are unchanged, or None."""
        selection = network_output.workspace.view_state.selection
        if selection is None:
            return None
        if isinstance(selection, FieldCell):
            task = create_render_task(explain_field_cell, state, selection)
        else:
            explain: Any = (
                explain_network_cell if isinstance(selection, PlaneCell) else explain_object
            )
            task = RenderTask(
                (network_output.result, network_output.level, selection),
                partial(explain, network_output, selection),
            )
        if not (self._explanation_cache[0] and self._explanation_cache[0].key == task.key):
            self._explanation_cache = task, task.render()
        return self._explanation_cache[1]


def compute_converged_snapshot(workspace: Workspace) -> FieldSnapshot:
    """Iterate the field of `workspace` from iteration 0 to convergence or its iteration limit."""
    paused = replace(workspace, playback=Playback(playing=False))
    network_output = run_network(paused, defer_fine_levels=True)
    reference_mode = _get_reference_mode(get_requirements(workspace))
    runner = FieldRunner(network_output, None, reference_mode)
    runner.update_field(network_output, reference_mode)
    runner.run_until_converged()
    return runner.update_field(network_output, reference_mode).snapshot


def _is_short_task(output: NetworkOutput) -> bool:
    """Return whether `output` took only one pyramid level, of at most the working size."""
    level_count = len(output.result.levels) - len(output.skipped_levels)
    return level_count == 1 and max(output.level.shape) <= WORKING_SIZE


def _is_input_adjustment(before: Workspace, after: Workspace) -> bool:
    """Return whether the same network has other parameters, or other items on the same image."""
    return (
        (before.model is not after.model or before.input_scene is not after.input_scene)
        and before.document_id is after.document_id
        and before.input_scene.background is after.input_scene.background
        and before.model.fingerprint == after.model.fingerprint
    )


def _get_reference_mode(requirements: Requirement) -> ReferenceMode | None:
    """Return the reference field to compute. If both are required, the original image wins."""
    if Requirement.ORIGINAL_FIELD in requirements:
        return ReferenceMode.ORIGINAL_IMAGE
    return ReferenceMode.OTHER_RULE if Requirement.OTHER_RULE_FIELD in requirements else None
