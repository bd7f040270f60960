"""Text formatting for dataset summaries and error messages."""

from collections.abc import Collection, Sequence
from itertools import islice

MAX_LISTED_NAMES = 100


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized as needed: "1 box", "1,024 boxes"."""
    plural_suffix = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{plural_suffix * (count != 1)}"


def format_names(names: Collection[str], max_count: int = MAX_LISTED_NAMES) -> str:
    """Join the first `max_count` of `names` with commas, and append the number omitted."""
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(islice(names, max_count)) + remainder


def describe_skipped(names: Collection[str], noun: str, reason: str = "") -> list[str]:
    """Return one summary line on the skipped `names` with examples, or none if there are none."""
    description = f"{format_count(len(names), noun)} {reason}".strip()
    return [f"Skipped {description}: {format_names(dict.fromkeys(names), 3)}."] if names else []


def describe_unreadable(failures: Sequence[str]) -> list[str]:
    """Return a heading and the first five error messages in `failures`, or no lines if empty."""
    heading = f"Skipped {format_count(len(failures), 'unreadable image')}:"
    return [heading, *failures[:5]] if failures else []
