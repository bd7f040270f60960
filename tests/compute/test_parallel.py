import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.compute import parallel
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import map_with_progress, parallel_map, split_range
from hnet_viewer.progress import Cancelled, ignore_progress

pytestmark = pytest.mark.multithreaded


@given(st.lists(st.integers(0, 9)))
def test_nested_calls_keep_their_order(counts):
    actual = parallel_map(lambda count: parallel_map(str, range(count)), counts)
    assert actual == [[str(n) for n in range(count)] for count in counts]


def test_work_is_split_further_only_while_threads_would_idle(monkeypatch):
    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    assert parallel_map(lambda _: parallel.count_available_threads(), range(3)) == [2] * 3
    barrier = threading.Barrier(2, timeout=60)

    def count_threads(_):
        barrier.wait()
        thread_count = parallel.count_available_threads()
        barrier.wait()
        return thread_count

    assert parallel_map(count_threads, range(8)) == [1] * 6 + [2] * 2
    assert parallel.count_available_threads() == 2


def test_a_slow_item_does_not_delay_the_items_after_a_progress_report(monkeypatch):
    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    last_item_started = threading.Event()

    def wait_for_last_item(index):
        if index == 39:
            last_item_started.set()
        return index > 0 or last_item_started.wait(60)

    assert all(map_with_progress(wait_for_last_item, range(40), ignore_progress, "Waiting"))


def test_progress_is_reported_in_order_on_the_calling_thread_and_can_cancel(monkeypatch):
    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    barrier, reports, started = threading.Barrier(2, timeout=60), [], []

    def start_item(index):
        started.append(index)
        if index < 20:
            barrier.wait()
        elif threading.current_thread() is not caller:
            assert cancelled.wait(60)

    def report_progress(fraction, activity):
        reports.append((fraction, threading.current_thread()))
        if fraction >= 0.5:
            cancelled.set()
            raise Cancelled

    caller, cancelled = threading.current_thread(), threading.Event()
    with pytest.raises(Cancelled):
        map_with_progress(start_item, range(100), report_progress, "Counting")
    fractions, threads = zip(*reports, strict=True)
    assert fractions[0] == 0 and list(fractions) == sorted(set(fractions))
    assert set(threads) == {caller}
    assert set(range(48)) <= set(started)


def test_worker_thread_exception_propagates_to_caller(monkeypatch):
    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    barrier, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def raise_in_worker(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise LookupError

    with pytest.raises(LookupError):
        parallel_map(raise_in_worker, range(2))


def test_thread_start_failure_raises_memory_error(monkeypatch):
    def fail_to_submit(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    monkeypatch.setattr(parallel._pool, "submit", fail_to_submit)
    with pytest.raises(MemoryError):
        parallel_map(abs, range(2))


def test_a_caller_does_not_wait_for_a_busy_pool():
    release = threading.Event()
    blockers = [parallel._pool.submit(release.wait, 60) for _ in range(2 * parallel.THREAD_COUNT)]
    assert parallel_map(abs, [-1, -2, -3]) == [1, 2, 3]
    assert not any(blocker.done() for blocker in blockers)
    release.set()


@given(st.integers(0, 99), st.integers(1, 99))
def test_split_range_covers_each_index_once(length, size):
    assert [n for bounds in split_range(length, size) for n in range(*bounds)] == list(
        range(length)
    )


def test_a_kernel_works_where_it_cannot_be_cached():
    assert jit_kernel()(eval("lambda x: 2 * x"))(21) == 42  # No source file, so no cache.
