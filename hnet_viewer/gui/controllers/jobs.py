"""Background jobs whose progress and results are delivered on the GUI thread."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from PyQt6.QtCore import QEventLoop, QObject, Qt, QTimer, pyqtSignal
from PyQt6.QtWidgets import QApplication

from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.progress import ProgressCallback


def wait_until(condition: Callable[[], object]) -> None:
    """Process Qt events until `condition()` is true.

    The window is repainted meanwhile, but only a modal dialog receives user input.
    """
    flags = QEventLoop.ProcessEventsFlag.WaitForMoreEvents
    if not QApplication.activeModalWidget():
        flags |= QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents
    # On Windows, Qt keeps blocking after the posted event that met the condition.
    poll_timer = QTimer()
    poll_timer.start(5)
    while not condition():
        QEventLoop().processEvents(flags)
    poll_timer.stop()


class _RunningJob(NamedTuple):
    """A job with its callbacks."""

    job: Job
    on_result: Callable[[Any], object]
    on_interim: Callable[[Any], object] | None


class JobManager(QObject):
    """Starts and cancels background jobs, and runs their callbacks on the GUI thread."""

    changed = pyqtSignal()
    """Emitted when a job starts, ends or is canceled."""
    progressed = pyqtSignal(str, float)
    """Emitted with a job's status text and its completed fraction."""
    _job_updated = pyqtSignal()

    def __init__(self, on_error: Callable[[Exception], None], parent: QObject) -> None:
        super().__init__(parent)
        self._on_error = on_error
        self._running_jobs: list[_RunningJob] = []
        self._is_closed = False
        self._job_updated.connect(self._dispatch_updates, Qt.ConnectionType.QueuedConnection)

    def start_job[Outcome](
        self,
        title: str,
        work: Callable[[Job], Outcome],
        on_result: Callable[[Outcome], object],
        kind: JobKind,
        on_interim: Callable[[Any], object] | None = None,
    ) -> None:
        """Run `work` on a new thread, and pass its result to `on_result` on the GUI thread.

        The running job of the same `kind` is canceled if that kind is cancelable. `title` is
        shown in the status bar. `on_interim` receives the job's intermediate results.
        """
        if self._is_closed:
            return
        if kind.is_cancelable:
            self.cancel_jobs(kind)
        self._running_jobs.append(
            _RunningJob(Job(title, kind, work, self._job_updated.emit), on_result, on_interim)
        )
        self.progressed.emit(title, 0)
        self.changed.emit()

    def start_streaming_job[Outcome](
        self,
        title: str,
        generate_results: Callable[[ProgressCallback], Iterable[Outcome]],
        on_result: Callable[[Outcome], object],
        kind: JobKind,
    ) -> None:
        """Iterate over `generate_results(progress)` in a job, and pass the items to `on_result`.

        If the GUI thread falls behind, it receives only the newest item.
        """

        def publish_results(job: Job) -> None:
            for result in generate_results(job.report_progress):
                job.partial_results.put(result)

        self.start_job(title, publish_results, lambda _: None, kind, on_result)

    def is_busy(self, kind: JobKind | None = None) -> bool:
        """Return whether an uncanceled job of `kind` is running; for None, whether any job is."""
        if kind is None:
            return bool(self._running_jobs)
        return any(
            entry.job.kind is kind and not entry.job.is_cancelled for entry in self._running_jobs
        )

    def cancel_jobs(self, kind: JobKind | None = None) -> None:
        """Cancel the cancelable jobs of `kind`, or of all kinds if it is None."""
        for entry in self._running_jobs:
            if entry.job.kind.is_cancelable and kind in (None, entry.job.kind):
                entry.job.request_cancel()
        self.changed.emit()

    def pause_jobs(self, seconds: float) -> None:
        """Pause the pausable jobs for the next `seconds`, or resume them if that is 0."""
        for entry in self._running_jobs:
            if entry.job.kind.is_pausable:
                entry.job.request_pause(seconds)

    def wait_for_saves(self) -> None:
        """Process events until all save jobs have ended."""
        wait_until(lambda: not self.is_busy(JobKind.SAVE))

    def close(self) -> None:
        """Cancel the cancelable jobs, wait for all threads, and ignore later requests."""
        self._is_closed = True
        self.cancel_jobs()
        running, self._running_jobs = self._running_jobs, []
        for entry in running:
            entry.job.wait_until_finished()

    def _dispatch_updates(self) -> None:
        """Deliver the pending progress, intermediate results and final results of all jobs."""
        for entry in list(self._running_jobs):
            job, is_finished = entry.job, entry.job.is_finished
            report, interim = job.progress_updates.take(), job.partial_results.take()
            if is_finished:
                if entry not in self._running_jobs:
                    continue  # A dialog opened by `on_result` has re-entered this method.
                self._running_jobs.remove(entry)
                self.changed.emit()
            if job.is_cancelled:
                continue
            if report and not is_finished:
                self.progressed.emit(f"{job.title}: {report[1]}", report[0])
            if interim is not None and entry.on_interim:
                entry.on_interim(interim)
            if is_finished and job.error:
                self._on_error(job.error)
            elif is_finished:
                entry.on_result(job.result)
