"""Thread pool and parallel map.

Kernels are serial and release the GIL. Numba's `parallel=True` is not used, because it
aborts the process on macOS when two threads enter it, as the compute thread and a
training job would.
"""

import ctypes
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, cast

import numba

from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback

_MAX_THREAD_COUNT = 8
_CELLS_PER_THREAD = 350_000
_CORE_COUNT = cast(Any, numba.config).NUMBA_DEFAULT_NUM_THREADS  # Respects the CPU affinity.


def _read_thread_count() -> int:
    """Return `HNET_THREADS`, or else the core count, clamped to 1 to `_MAX_THREAD_COUNT`."""
    setting = os.environ.get("HNET_THREADS") or _CORE_COUNT
    try:
        return min(max(int(setting), 1), _MAX_THREAD_COUNT)
    except ValueError:
        raise InputError(
            f"the environment variable HNET_THREADS must be an integer, got {setting!r}"
        ) from None


THREAD_COUNT = _read_thread_count()
_pool: ThreadPoolExecutor


class _ThreadState(threading.local):
    outer_queue: Sized = ()
    """The pending items of an enclosing `parallel_map` that is long enough to occupy every core."""
    is_core_reserved = False


_thread_state = _ThreadState()


def limit_accelerate_threads() -> None:
    """Make Accelerate's BLAS serial for this thread on macOS, which threadpoolctl cannot."""
    if sys.platform == "darwin":
        library = ctypes.CDLL("/System/Library/Frameworks/Accelerate.framework/Accelerate")
        with suppress(AttributeError):  # Before macOS 15 there is only VECLIB_MAXIMUM_THREADS.
            library.BLASSetThreading(1)


def _start_pool() -> None:
    """Replace the global thread pool, without shutting down the previous one."""
    global _pool
    _pool = ThreadPoolExecutor(2 * THREAD_COUNT, "kernels", limit_accelerate_threads)


_start_pool()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_pool)  # A forked child inherits no threads.


def parallel_map[Item, Outcome](
    function: Callable[[Item], Outcome], items: Iterable[Item]
) -> list[Outcome]:
    """Return `[function(item) for item in items]`, computed on all cores.

    The calling thread also processes items and never waits for a pool thread to start, so
    interactive work is not queued behind a training job, and calls may nest. An exception
    discards the pending items and propagates to the caller.
    """
    queue = deque(enumerate(items))
    results: list[Any] = [None] * len(queue)
    thread_count = min(count_available_threads(), len(queue))
    outer_queue = _thread_state.outer_queue or (queue if len(queue) >= 4 * THREAD_COUNT else ())

    def run_worker() -> None:
        previous, _thread_state.outer_queue = _thread_state.outer_queue, outer_queue
        try:
            drain_queue()
        finally:
            _thread_state.outer_queue = previous

    def drain_queue() -> None:
        while True:
            try:
                index, item = queue.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException:
                queue.clear()
                raise

    futures = []
    try:
        for _ in range(thread_count - 1):
            futures.append(_submit_task(run_worker))
        run_worker()
    finally:
        queue.clear()  # Stops the other threads after an exception in this one.
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results


def map_with_progress[Item, Outcome](
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    progress: ProgressCallback,
    activity: str,
) -> list[Outcome]:
    """Run `parallel_map`, and call `progress` on the calling thread, first and every few items.

    No thread starts an item during that call, so a callback that blocks pauses them all.
    """
    pending, caller, reporting = list(items), threading.get_ident(), threading.Lock()
    reported_index = 0

    def process_item(index: int) -> Outcome:
        nonlocal reported_index
        with reporting:
            if threading.get_ident() == caller and index >= reported_index + 4 * THREAD_COUNT:
                reported_index = index
                progress(index / len(pending), activity)
        return function(pending[index])

    if pending:
        progress(0, activity)
    return parallel_map(process_item, range(len(pending)))


def count_available_threads() -> int:
    """Return how many threads to split work among: 1 while an enclosing map occupies the others."""
    return 1 if _thread_state.outer_queue else max(THREAD_COUNT - _thread_state.is_core_reserved, 1)


@contextmanager
def reserve_core(is_reserved: bool = True) -> Iterator[None]:
    """Make this thread's parallel maps leave one core to other threads, if `is_reserved`."""
    previous, _thread_state.is_core_reserved = _thread_state.is_core_reserved, is_reserved
    try:
        yield
    finally:
        _thread_state.is_core_reserved = previous


def _submit_task(task: Callable[[], None]) -> Future[None]:
    """Submit `task` to the pool. Raise MemoryError if the pool cannot start a thread."""
    try:
        return _pool.submit(task)
    except RuntimeError as error:  # Under a memory limit, allocating a thread stack fails.
        raise MemoryError from error


def split_range(length: int, chunk_size: int) -> list[tuple[int, int]]:
    """Split `range(length)` into (start, stop) pairs of at most `chunk_size` indices."""
    return [(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


def map_row_ranges[Outcome](
    cell_count: int, row_count: int, function: Callable[[int, int], Outcome]
) -> list[Outcome]:
    """Call `function(start, stop)` in parallel on ranges that cover `row_count` rows.

    The total `cell_count` limits the number of threads, so that small inputs run serially.
    """
    thread_count = min(count_available_threads(), math.ceil(cell_count / _CELLS_PER_THREAD))
    return parallel_map(
        lambda bounds: function(*bounds),
        split_range(row_count, math.ceil(row_count / thread_count)),
    )
