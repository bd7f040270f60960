"""Executor that performs the application's automatic writes in FIFO order."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from hnet_viewer.errors import InputError


class WriteQueue:
    """FIFO queue of write operations, executed by one worker thread.

    `on_error` is called on that thread, and only for the first of consecutive failures.
    """

    def __init__(self, on_error: Callable[[Exception], object]) -> None:
        self._on_error = on_error
        self._executor = ThreadPoolExecutor(1, "writes")
        self._last_write: Future[None] | None = None
        self._has_last_write_failed = False

    def submit_write(self, write: Callable[[], object]) -> None:
        """Queue the callable `write`, or run it now if the executor has been shut down."""
        try:
            self._last_write = self._executor.submit(self._run_write, write)
        except RuntimeError:  # Python shuts executors down before `atexit` closes the window.
            self._run_write(write)

    def wait_until_empty(self) -> None:
        """Block until all queued writes have run."""
        if self._last_write:
            self._last_write.result()

    def close(self) -> None:
        """Run the remaining writes and stop the worker thread."""
        self._executor.shutdown()

    def _run_write(self, write: Callable[[], object]) -> None:
        """Call `write`, reporting only the first of consecutive failures to `_on_error`."""
        try:
            write()
        except Exception as error:
            if not self._has_last_write_failed:
                self._on_error(InputError(f"Autosave failed, so save your work manually: {error}"))
            self._has_last_write_failed = True
        else:
            self._has_last_write_failed = False
