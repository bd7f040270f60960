"""A queue for passing values between threads when only the newest value matters."""

import threading
from collections.abc import Callable


class LatestValueQueue[Item]:
    """Thread-safe queue of size 1 in which `put` overwrites the pending item.

    Calls `on_ready` on the producer's thread when the queue becomes non-empty.
    """

    def __init__(self, on_ready: Callable[[], None] = lambda: None) -> None:
        self._on_ready = on_ready
        self._item: Item | None = None
        self._condition = threading.Condition()

    def put(self, item: Item) -> None:
        """Store `item`, replacing any pending item."""
        with self._condition:
            was_empty, self._item = self._item is None, item
            self._condition.notify()
        if was_empty:
            self._on_ready()

    def take(self, timeout: float | None = 0) -> Item | None:
        """Remove and return the item, or return None after `timeout` seconds (None: no limit)."""
        with self._condition:
            self._condition.wait_for(lambda: self._item is not None, timeout)
            item, self._item = self._item, None
        return item
