"""The compute thread, and the render thread that draws its outputs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from hnet_viewer.caches import clear_transient_caches
from hnet_viewer.compute.buffer_pool import release_memory
from hnet_viewer.engine.panels.layouts import PanelLayout, get_layout
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.latest_value_queue import LatestValueQueue
from hnet_viewer.engine.pipeline.output import PipelineOutput, PipelineRequest

_IDLE_TIMEOUT_SECONDS = 2


class PipelineWorker:
    """A thread that computes the output of the newest request, and skips superseded requests.

    A second thread runs the renderers, while this one continues with the next request. Both
    call `on_error`, and the second calls `on_result`. Cached memory is released when idle,
    and when the page changes.
    """

    def __init__(
        self, on_result: Callable[[PipelineOutput], None], on_error: Callable[[Exception], None]
    ) -> None:
        self._on_result, self._on_error = on_result, on_error
        self._wakeup_queue: LatestValueQueue[bool] = LatestValueQueue()
        self._is_stopping = False
        self._latest_request: PipelineRequest | None = None
        self._failed_request: PipelineRequest | None = None
        self._thread = threading.Thread(target=self._run_loop, name="compute", daemon=True)

    @property
    def has_failed(self) -> bool:
        """Whether computing the latest request has raised an exception."""
        return self._failed_request is not None and self._failed_request is self._latest_request

    def submit_request(self, request: PipelineRequest) -> None:
        """Replace any pending request with `request`. The first call starts the thread."""
        if not self._is_stopping:
            is_first, self._latest_request = self._latest_request is None, request
            self._wakeup_queue.put(True)
            if is_first:
                self._thread.start()

    def stop_thread(self) -> None:
        """Stop the thread, and block until the computation in progress has finished."""
        self._is_stopping = True
        if self._latest_request:
            self._wakeup_queue.put(True)
            self._thread.join()

    def _run_loop(self) -> None:
        """Compute the latest request at each wakeup until stopped, releasing memory when idle."""
        pipeline, timeout = Pipeline(partial(self._wakeup_queue.put, True), use_preview=True), None
        render_thread = ThreadPoolExecutor(1, "render")
        rendering: list[Future[None]] = []
        layout: PanelLayout | None = None
        while True:
            if timeout is not None:
                self._wakeup_queue.take(timeout)
            elif not self._wakeup_queue.take(_IDLE_TIMEOUT_SECONDS):
                clear_transient_caches()
                release_memory()
                self._wakeup_queue.take(None)
            if self._is_stopping or not (request := self._latest_request):
                break
            try:
                output = pipeline.run_models(request)
                wait(rendering)
                rendering = [render_thread.submit(self._publish_output, pipeline, output)]
                previous_layout, layout = layout, get_layout(request.workspace)
                if previous_layout not in (None, layout):  # This page needs other buffer sizes.
                    release_memory()
                del output  # An idle thread must not keep its planes.
                timeout = None if self.has_failed else pipeline.get_seconds_until_due()
            except Exception as error:
                self._report_error(request, error)
                timeout = None  # Do not retry: the same request would fail again.
        render_thread.shutdown()
        pipeline.stop_searches()

    def _publish_output(self, pipeline: Pipeline, output: PipelineOutput) -> None:
        """Run the renderers on `output`, and pass the result to `on_result`."""
        try:
            self._on_result(pipeline.run_renderers(output))
        except Exception as error:
            self._report_error(output.request, error)

    def _report_error(self, request: PipelineRequest, error: Exception) -> None:
        self._on_error(error)
        self._failed_request = request
