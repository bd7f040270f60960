"""Parallel reading of many files, with progress reports and per-file error collection."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback


class NamedItem(Protocol):
    """Protocol for an item whose `name` appears in progress messages."""

    @property
    def name(self) -> str:
        """The display name."""
        ...


def map_collecting_errors[Item: NamedItem, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item], progress: ProgressCallback
) -> Iterator[tuple[list[Outcome], list[str]]]:
    """Apply `function` to `items` in parallel batches, and yield (results, errors) per batch.

    An `InputError` becomes a message in `errors`. Any other exception propagates.
    """

    def try_item(item: Item) -> tuple[list[Outcome], list[str]]:
        try:
            return [function(item)], []
        except InputError as error:
            return [], [str(error)]

    for start, stop in split_range(len(items), 8):
        progress(start / len(items), f"Reading {items[start].name}")
        result_lists, error_lists = zip(*parallel_map(try_item, items[start:stop]), strict=True)
        yield (
            [value for values in result_lists for value in values],
            [value for values in error_lists for value in values],
        )
