"""Virtual clock and job gate, which make a window's timing deterministic."""

import threading

from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.progress import Cancelled

LONG_JOB_KINDS = (JobKind.LEARN, JobKind.REFIT, JobKind.EXPERIMENT, JobKind.SWEEP)


class VirtualClock:
    """Fake `time` module whose clock advances only by `step` seconds at each reading."""

    def __init__(self):
        self.now, self.step = 1.0, 0.0

    def monotonic(self):
        self.now += self.step
        return self.now


class JobGate:
    """Blocks each job of `LONG_JOB_KINDS` at its start, until it is canceled or released."""

    def __init__(self, monkeypatch):
        self._condition, self._is_open = threading.Condition(), False
        run_job, cancel_job = Job._run_target, Job.request_cancel

        def run_when_unblocked(job, work, notify):
            def wait_and_work(job):
                with self._condition:
                    self._condition.wait_for(lambda: not self.is_blocking(job))
                if job.is_cancelled:
                    raise Cancelled
                return work(job)

            run_job(job, wait_and_work, notify)

        def cancel_and_unblock(job):
            with self._condition:
                cancel_job(job)
                self._condition.notify_all()

        monkeypatch.setattr(Job, "_run_target", run_when_unblocked)
        monkeypatch.setattr(Job, "request_cancel", cancel_and_unblock)

    def is_blocking(self, job):
        return job.kind in LONG_JOB_KINDS and not (self._is_open or job.is_cancelled)

    def release_jobs(self):
        with self._condition:
            self._is_open = True
            self._condition.notify_all()
