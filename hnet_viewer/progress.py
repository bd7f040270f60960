"""Progress reporting and cooperative cancellation for long-running work.

Public functions take a `Progress` and are decorated with `accepts_progress`. Internal
functions take a `ProgressCallback`.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any

lazy from tqdm import tqdm

from hnet_viewer.errors import InputError

type ProgressCallback = Callable[[float, str], None]
"""Called with the completed fraction and the current activity. May raise `Cancelled`."""
type Progress = ProgressCallback | bool | None
"""A callback, True for a progress bar, or None or False for no output."""


class Cancelled(Exception):
    """Raised by a `progress` callback to cancel the operation that called it.

    The exception propagates to the caller of that operation.

    Examples
    --------
    >>> def cancel_halfway(fraction, activity):
    ...     if fraction > 0.5:
    ...         raise hv.Cancelled
    >>> hv.train("built-in", progress=cancel_halfway)  # doctest: +SKIP
    """


def ignore_progress(fraction: float, activity: str) -> None:
    """Do nothing. This is the default progress callback."""


def scale_progress(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return a callback for a subtask that maps 0..1 to `start`..`end` of `progress`."""
    return lambda fraction, activity: progress(start + fraction * (end - start), activity)


@contextmanager
def show_progress_bar(delay: float = 1.5) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a tqdm bar on standard error, and erase the bar on exit.

    The bar appears after `delay` seconds, so that an early error is the only output.
    """
    if sys.stderr is None:  # Started without a console.
        yield ignore_progress
        return
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(
        total=1,
        bar_format="{percentage:3.0f}% |{bar:24}| {elapsed} {desc}",
        delay=delay,
        mininterval=0.1 if is_interactive else 5,
        miniters=0,
        leave=False,
    ) as bar:

        def update_bar(fraction: float, activity: str) -> None:
            # `activity` may contain a file or class name with terminal control characters.
            description = activity if activity.isprintable() else repr(activity)[1:-1]
            bar.set_description_str(description, refresh=False)
            bar.update(min(fraction, 1) - bar.n)

        yield update_bar


def accepts_progress[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """Decorate `function` so that its `progress` argument always arrives as a callback.

    The caller may pass any `Progress`; another value raises `InputError`. In `function`,
    ``assert callable(progress)`` narrows the type. It must not be a generator, because the
    bar closes when the call returns.
    """
    index = function.__code__.co_varnames.index("progress")

    @wraps(function)
    def call_with_callback(*args: Any, **kwargs: Any) -> Result:
        is_positional = index < len(args)
        with _open_progress(args[index] if is_positional else kwargs.get("progress")) as callback:
            if is_positional:
                args = (*args[:index], callback, *args[index + 1 :])
            else:
                kwargs["progress"] = callback
            return function(*args, **kwargs)

    return call_with_callback


def _open_progress(progress: object) -> AbstractContextManager[ProgressCallback]:
    """Return a context that yields a callback: a progress bar for True, a no-op for False.

    None is like False, and a callable is used as is.
    """
    if progress is True:
        return show_progress_bar(delay=0)
    if progress is None or progress is False:
        return nullcontext(ignore_progress)
    if callable(progress):
        return nullcontext(progress)
    raise InputError(
        "progress must be True, False, None or a callable that takes (fraction, activity), "
        f"got {progress!r:.60}"
    )
