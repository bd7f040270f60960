"""Cache keys for deferred calls."""

from collections.abc import Hashable

import numpy as np

from hnet_viewer.arrays import Array


def create_cache_key(*arguments: Hashable | Array) -> Hashable:
    """Return a key for `arguments`. Arrays are treated as immutable, and keyed by identity."""
    return tuple(
        id(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments
    )
