"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from hnet_viewer.display.text import escape_lines
from hnet_viewer.storage import atomic_write


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` as a CSV file atomically, with formulas escaped."""
    # The byte-order mark is what makes Excel read θ₃ as UTF-8.
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        csv.writer(file).writerows([escape_csv_formula(cell) for cell in row] for row in rows)


def escape_csv_formula(cell: object) -> object:
    """Format a CSV cell, escaping control characters and formulas (CSV injection)."""
    if isinstance(cell, str):
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + escape_lines(cell)
    return f"{cell:.6g}" if isinstance(cell, float) else cell
