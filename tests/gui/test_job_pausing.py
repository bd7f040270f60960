"""A drag pauses long jobs at their next progress report."""

import threading
from queue import SimpleQueue

import pytest

from hnet_viewer.engine.pipeline.jobs import JobKind


@pytest.fixture
def start_job_during_drag(driver, monkeypatch):
    """Return a function that starts a job of some kind, which reports progress during a drag.

    That function returns a queue of the job's events: "paused", "reported" and "ended".
    """
    monkeypatch.setattr("hnet_viewer.gui.controllers.workspace.GESTURE_PAUSE_SECONDS", 3600)
    controller, events, is_dragging = driver.window.controller, SimpleQueue(), threading.Event()

    class ObservedCondition(threading.Condition):
        def wait(self, timeout=None):
            events.put("paused")
            return super().wait(timeout)

    def report_progress(job):
        job._pause_changed = ObservedCondition()
        events.put("started")
        is_dragging.wait()
        try:
            job.report_progress(0.5, "Working")
            events.put("reported")
        finally:
            events.put("ended")

    def start_job(kind):
        controller.jobs.start_job("Job", report_progress, lambda _: None, kind)
        assert events.get() == "started"
        controller.apply_edit(controller.workspace.with_values(theta3=0.7), gesture="theta3")
        is_dragging.set()
        return events

    return start_job


def test_training_resumes_when_the_drag_ends(driver, start_job_during_drag):
    events = start_job_during_drag(JobKind.LEARN)
    assert events.get() == "paused"
    driver.window.controller.end_gesture()
    assert events.get(timeout=60) == "reported"


def test_paused_job_can_be_canceled(driver, start_job_during_drag):
    events = start_job_during_drag(JobKind.SWEEP)
    assert events.get() == "paused"
    driver.window.controller.jobs.cancel_jobs()
    assert events.get(timeout=60) == "ended"


def test_drag_does_not_pause_saving(start_job_during_drag):
    assert start_job_during_drag(JobKind.SAVE).get() == "reported"
