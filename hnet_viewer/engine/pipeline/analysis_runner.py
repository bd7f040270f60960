"""Background analyses: computations of displayed panels that take longer than a frame."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from hnet_viewer.arrays import Array
from hnet_viewer.engine.pipeline.cache_keys import create_cache_key
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.jobs import Job, JobKind, JobResults
from hnet_viewer.errors import InputError

type AnalysisSteps = Iterator[tuple[float, Any]]
"""Pairs of the completed fraction and the result so far, or None if that is unchanged."""


class AnalysisTask(NamedTuple):
    """A deferred analysis. Its result is reused while `key` is unchanged."""

    key: Hashable
    iter_steps: Callable[[], AnalysisSteps]
    source: Hashable = None
    """The analyzed image or dataset. A result for another source or model is never displayed."""


type Analysis = Callable[[NetworkOutput, JobResults], AnalysisTask | None]
"""A function that returns a panel's analysis task, or None if there is nothing to analyze."""


def create_analysis_task(
    iter_steps: Callable[..., AnalysisSteps], *arguments: Hashable | Array, source: Hashable = None
) -> AnalysisTask:
    """Return a task that iterates `iter_steps(*arguments)`, with the arguments as its key."""
    key = create_cache_key(iter_steps, *arguments)
    return AnalysisTask(key, partial(iter_steps, *arguments), source)


@dataclass(frozen=True, eq=False)
class AnalysisOutput:
    """The state of an analysis."""

    value: Any = None
    """The last result that was yielded. It must not be modified afterwards."""
    progress: float = 0
    is_final: bool = False
    is_outdated: bool = False
    """Whether `value` is from an earlier task with the same source and model, as in a drag."""
    error: str = ""
    """The message of the `InputError` that prevented or ended the task."""

    def format_status(self) -> str:
        """Return the error or the progress in steps of 10%, or "" after a successful end."""
        return self.error if self.is_final else f"computing… {round(self.progress, 1):.0%}"


class AnalysisRunner:
    """Scheduler of the analyses, used by the compute thread.

    The analyses compute one step at a time between them. Concurrent steps would each take a share
    of the GIL from the GUI thread, and would all fill the same empty cache.
    `on_progress` is called on a job's thread when the pipeline should run again.
    """

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._outputs: dict[Analysis, AnalysisOutput] = {}
        self._tasks: dict[Analysis, AnalysisTask] = {}
        self._jobs: dict[Analysis, Job] = {}
        self._step_lock = threading.Lock()

    def poll_analyses(
        self, analyses: Iterable[Analysis], network_output: NetworkOutput, results: JobResults
    ) -> dict[Analysis, AnalysisOutput]:
        """Return the state of each of `analyses` that has a task, and cancel all others."""
        outputs: dict[Analysis, AnalysisOutput] = {}
        tasks: dict[Analysis, AnalysisTask] = {}
        for analysis in dict.fromkeys(analyses):
            try:
                if task := analysis(network_output, results):
                    source = network_output.workspace.model.fingerprint, task.source
                    tasks[analysis] = task._replace(source=source)
            except InputError as error:
                outputs[analysis] = _create_error_output(error)
        for analysis in self._jobs.keys() - tasks.keys():
            self._jobs[analysis].request_cancel()
        return outputs | {key: self._poll_task(key, task) for key, task in tasks.items()}

    def stop_jobs(self) -> None:
        """Cancel every job, and wait until its thread has exited."""
        for job in self._jobs.values():
            job.request_cancel()
        self.wait_for_jobs()

    def wait_for_jobs(self) -> None:
        """Block until every job's thread has exited."""
        for job in self._jobs.values():
            job.wait_until_finished()

    def _poll_task(self, analysis: Analysis, task: AnalysisTask) -> AnalysisOutput:
        """Start or restart the job of `task` if necessary, and collect its updates."""
        output, job = self._outputs.get(analysis, AnalysisOutput()), self._jobs.get(analysis)
        previous = self._tasks.get(analysis)
        is_current = previous and previous.key == task.key
        if is_current and output.is_final:
            return output
        if job and is_current and not job.is_cancelled:
            output = _collect_updates(job, output)
        else:
            value = output.value if previous and previous.source == task.source else None
            output = AnalysisOutput(value, is_outdated=value is not None)
            if job:
                job.request_cancel()
            # Waiting for the canceled job keeps a drag from piling up threads.
            if not job or job.is_finished:
                self._tasks[analysis] = task
                target = partial(_run_task, task, self._step_lock)
                self._jobs[analysis] = Job("analysis", JobKind.ANALYSIS, target, self._on_progress)
        self._outputs[analysis] = output
        return output


def _run_task(task: AnalysisTask, step_lock: threading.Lock, job: Job) -> None:
    """Publish each step of `task` through `job`, until the end or its cancellation."""
    steps = task.iter_steps()
    while True:
        with step_lock:
            step = None if job.is_cancelled else next(steps, None)
        if step is None:
            return
        fraction, value = step
        job.report_progress(fraction, job.title)
        if value is not None:
            job.partial_results.put(value)


def _create_error_output(error: InputError) -> AnalysisOutput:
    return AnalysisOutput(progress=1, is_final=True, error=str(error))


def _collect_updates(job: Job, output: AnalysisOutput) -> AnalysisOutput:
    """Return `output` with what `job` has published. Re-raise any error but an `InputError`."""
    is_finished = job.is_finished  # Read first, so that the last value cannot be missed.
    if update := job.progress_updates.take():
        output = replace(output, progress=update[0])
    if (value := job.partial_results.take()) is not None:
        output = replace(output, value=value, is_outdated=False)
    if not is_finished:
        return output
    if isinstance(job.error, InputError):
        return _create_error_output(job.error)
    if job.error:
        raise job.error
    return AnalysisOutput(None if output.is_outdated else output.value, 1, is_final=True)
