"""Matrix multiplication that is bit-for-bit reproducible for any thread count.

Multithreaded BLAS changes the summation order, and training amplifies the rounding
differences into a different model. So BLAS runs serially, on blocks that depend only on
the shapes.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import limit_accelerate_threads, parallel_map, split_range

_MIN_PARALLEL_PRODUCTS = 5_000_000
"""Multiplication count below which a second thread costs more than it saves."""
_lock = threading.Lock()
_thread_limit = ExitStack()
_nesting_count = 0
_get_controller = cache(ThreadpoolController)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last exit restores it."""
    global _nesting_count
    limit_accelerate_threads()
    with _lock:
        if not _nesting_count:
            _thread_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _nesting_count += 1
    try:
        yield
    finally:
        with _lock:
            _nesting_count -= 1
            if not _nesting_count:
                _thread_limit.close()


def multiply_matrices(a: Array, b: Array) -> Array:
    """Return `a @ b`, splitting the longest of the three dimensions between two threads."""
    (rows, inner), columns = a.shape, b.shape[1]
    with limit_blas_threads():
        if rows * inner * columns < _MIN_PARALLEL_PRODUCTS:
            return np.asarray(a @ b)
        longest = max(rows, inner, columns)
        halves = [slice(*bounds) for bounds in split_range(longest, (longest + 1) // 2)]
        if longest == inner:
            first, second = parallel_map(lambda half: a[:, half] @ b[half], halves)
            return np.asarray(first + second)
        out = np.empty((rows, columns), np.result_type(a, b))
        if longest == rows:
            parallel_map(lambda half: np.matmul(a[half], b, out=out[half]), halves)
        else:
            parallel_map(lambda half: np.matmul(a, b[:, half], out=out[:, half]), halves)
        return out
