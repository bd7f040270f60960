"""Pool of aligned float32 buffers.

A forward pass writes about 30 MB. With newly allocated memory, page faults cost more
than the arithmetic, so a buffer is reused once nothing references it. There is no lock,
because the garbage collector can return a buffer at any time. Instead each operation on
`_free_blocks` is atomic, and a race can only drop a free block.
"""

import ctypes
import itertools
import math
import sys
import weakref

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.simd import LANES, LONG_LANES, VECTOR_BYTES

MAX_POOL_BYTES = 200 << 20
MAX_POOL_SIZES = 192
_LARGE_BLOCK_BYTES = 2 << 20  # Smaller blocks trigger eviction only periodically.
_free_blocks: dict[int, list[Array]] = {}  # By size, least recently returned first.
_return_counter = itertools.count()


def allocate_empty(*shape: int) -> Array:
    """Return an uninitialized, vector-aligned float32 array from the pool.

    It is padded so that a vector load may read past its end.
    """
    count = math.prod(shape)
    block = _acquire_block(4 * count + 2 * VECTOR_BYTES)
    # Every view keeps `lease` alive, so the block is freed only after the last view.
    lease = np.frombuffer(block.data, np.float32, count, offset=-block.ctypes.data % VECTOR_BYTES)
    weakref.finalize(lease, _release_block, block)
    return lease.reshape(shape)


def allocate_zeros(*shape: int) -> Array:
    """Return a small, unpooled, vector-aligned float32 array, padded for a long load."""
    storage = np.zeros(math.prod(shape) + LANES + LONG_LANES, np.float32)
    return storage[-storage.ctypes.data % VECTOR_BYTES // 4 :][: math.prod(shape)].reshape(shape)


def round_up(value: int, multiple: int) -> int:
    """Round `value` up to a multiple of `multiple`."""
    return math.ceil(value / multiple) * multiple


def clear_pool() -> None:
    """Release all free blocks."""
    _free_blocks.clear()


def release_memory() -> None:
    """Empty the pool, and return freed heap memory to the operating system."""
    clear_pool()
    # glibc would retain about 1 GB that training has freed. musl has no `malloc_trim`.
    if sys.platform == "linux" and (trim_heap := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim_heap(0)


def _acquire_block(size: int) -> Array:
    """Return an uninitialized block of `size` bytes, reusing a free one if possible."""
    try:
        return _free_blocks[size].pop()
    except KeyError, IndexError:
        return np.empty(size, np.uint8)


def _release_block(block: Array) -> None:
    """Return `block` to the pool, and evict the least recently used blocks over the limits."""
    if block.size > MAX_POOL_BYTES:
        return
    blocks = _free_blocks.pop(block.size, [])
    blocks.append(block)
    _free_blocks[block.size] = blocks
    if block.size <= _LARGE_BLOCK_BYTES and next(_return_counter) % 32:
        return
    free_blocks, pool_bytes = _free_blocks.copy(), 0
    is_full = math.sumprod(free_blocks, map(len, free_blocks.values())) > MAX_POOL_BYTES
    if is_full or len(free_blocks) > MAX_POOL_SIZES:
        for age, (size, blocks) in enumerate(reversed(free_blocks.items())):
            del blocks[max(MAX_POOL_BYTES - pool_bytes, 0) // size :]
            pool_bytes += size * len(blocks)
            if not blocks or age >= MAX_POOL_SIZES:
                _free_blocks.pop(size, None)
