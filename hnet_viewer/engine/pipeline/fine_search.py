"""Debounced background search of the fine pyramid levels of a large image."""

import time
from collections.abc import Callable

from hnet_viewer.engine.pipeline.inference import FinePeaks, NetworkOutput
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.network.multiscale import TiledLevels

START_DELAY = 0.25
"""Debounce interval: seconds from the last change until the search starts."""


class FineSearch:
    """Scheduler of the fine-level search, used by the compute thread.

    `on_progress` is called on the job's thread when the pipeline should run again.
    """

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._levels: TiledLevels | None = None
        self._start_time = 0.0
        self._job: Job | None = None

    def poll_search(self, network_output: NetworkOutput) -> NetworkOutput:
        """Return `network_output`, with its fine peaks if the search has finished.

        Call repeatedly. Starts a background search once `pending_levels` has been unchanged for
        `START_DELAY`, cancels it on a change, and re-raises its error.
        """
        levels, job = network_output.pending_levels, self._job
        if levels is not self._levels:
            self.cancel_search()
            self._levels, self._start_time = levels, time.monotonic() + START_DELAY
        elif levels and job and job.is_finished:
            self.cancel_search()
            if job.error:
                raise job.error
            return network_output.with_fine_peaks(FinePeaks(levels, job.result))
        elif levels and self.get_seconds_until_due() == 0:
            self._job = Job(
                "fine search",
                JobKind.FINE_SEARCH,
                lambda job: levels.find_peaks(0, job.report_progress),
                self._on_progress,
            )
        return network_output

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the search starts, or None if none is scheduled."""
        is_waiting = self._levels and not self._job
        return max(self._start_time - time.monotonic(), 0) if is_waiting else None

    def cancel_search(self) -> None:
        """Stop the search after the tiles in progress, without waiting for them.

        The next poll schedules it again, and it skips the tiles that it has finished.
        """
        if self._job:
            self._job.request_cancel()
        self._levels = self._job = None
