"""Terminal output: results on standard output, errors and status on standard error."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from hnet_viewer.display.text import escape_lines


def print_result(result: str) -> None:
    """Print `result` to standard output and flush, with control characters escaped."""
    try:
        print(escape_lines(result), flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()  # Otherwise the flush at exit fails with a traceback.
        raise


def print_status(message: str) -> None:
    """Print `message` to standard error, with control characters escaped."""
    print(escape_lines(message), file=sys.stderr)


def print_warning(message: str) -> None:
    """Print `message` to standard error as a one-line warning."""
    print_error(f"warning: {message}")


def print_error(error: object) -> None:
    """Print `error` to standard error as one line, prefixed with the program name."""
    print_status(f"hnet-viewer: {' '.join(str(error).splitlines())}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` as a result, in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print_result(
        "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    )
