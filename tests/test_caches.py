"""Transient caches memoize until they are cleared."""

import weakref

import numpy as np

from hnet_viewer.caches import clear_transient_caches, transient_cache


def test_clearing_frees_the_cached_result():
    create_zeros = transient_cache(maxsize=1)(np.zeros)
    get_result = weakref.ref(create_zeros(3))
    assert create_zeros(3) is get_result()
    clear_transient_caches()
    assert get_result() is None
