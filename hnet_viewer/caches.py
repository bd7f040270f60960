"""Memoization whose entries the window releases when it is idle."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

_clear_functions: list[Callable[[], None]] = []


def transient_cache[Function: Callable[..., Any]](maxsize: int) -> Callable[[Function], Function]:
    """Return an `lru_cache` decorator of `maxsize` entries that `clear_transient_caches` empties.

    It suits large arguments or results that take at most a few frames to compute again, provided
    that no analysis has the identity of the result in its key.
    """

    def register_cache(function: Function) -> Function:
        cached_function = lru_cache(maxsize)(function)
        _clear_functions.append(cached_function.cache_clear)
        return cast(Function, cached_function)

    return register_cache


def clear_transient_caches() -> None:
    """Empty every `transient_cache`."""
    for clear_cache in _clear_functions:
        clear_cache()
