"""Parser for delimited text (CSV, TSV) that has a column of image names."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from hnet_viewer.data.datasets.image_index import ImageIndex
from hnet_viewer.data.datasets.naming import IMAGE_SUFFIX_PATTERN
from hnet_viewer.data.datasets.parsing import is_number, read_entry_text
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_DELIMITERS = "\t;,| "
_PREVIEW_ROWS = 50
_MAX_NAME_WORDS = 8
_IMAGE_KEY = re.compile(
    r"(image|img|photo|picture|frame|file)+s?(name|path|id|url)?|path|name|fname|id(code)?"
)
_METADATA_KEY = re.compile(
    r"(image|img|file|original)?(width|height|size|bytes|depth|channels|format|mode|id|index)|"
    r"|unnamed\d*|no|fold|iso|dpi|lat|lon|lng|title|text|alt|make|model|lens|flash|camera|device"
    r"|.*(author|photographer|creator|owner|artist|credit|licen[cs]e|copyright|attribution|source"
    r"|url|link|date|time|year|created|updated|modified|taken|captured|md5|sha\d|hash|checksum"
    r"|caption|description|comment|note|exposure|aperture|focal|fnumber|shutter|latitude"
    r"|longitude|altitude|gps|location|resolution|camera|annotator|orientation|angle|rating).*"
)


@dataclass(frozen=True)
class AnnotationTable:
    """The cells of a delimited text file, with the source line number of each row."""

    header: list[str]
    """The column titles; empty if the file has no header row."""
    rows: list[list[str]]
    """The data rows, padded to equal length."""
    line_numbers: list[int]
    image_column: int

    @property
    def normalized_titles(self) -> list[str]:
        """The column titles in lowercase, without spaces and punctuation."""
        return list(map(_normalize_title, self.header))

    @property
    def data_columns(self) -> list[int]:
        """The columns that have values, except for the image names and recognized metadata."""
        keys = self.normalized_titles
        return [
            column
            for column in range(len(self.rows[0]))
            if column != self.image_column
            and any(self.get_column(column))
            and not (keys and _METADATA_KEY.fullmatch(keys[column]))
        ]

    def get_column(self, column: int) -> list[str]:
        """Return the cells at index `column` of all rows."""
        return [row[column] for row in self.rows]

    def find_columns(self, pattern: str) -> list[int]:
        """Return the columns whose normalized title matches `pattern`, except `image_column`."""
        matches = (
            column
            for column, key in enumerate(self.normalized_titles)
            if re.fullmatch(pattern, key)
        )
        return [column for column in matches if column != self.image_column]

    def is_numeric(self, column: int) -> bool:
        """Return whether most values are numbers, so that one invalid cell changes nothing."""
        values = list(filter(None, self.get_column(column)))
        return 2 * sum(map(is_number, values)) > len(values)


def parse_table(entry: FileEntry, index: ImageIndex) -> AnnotationTable | None:
    """Return the table in `entry`, or None if no column names images that are in `index`."""
    text = read_entry_text(entry)
    for delimiter in _DELIMITERS:
        if delimiter in text and (table := _parse_delimited(text, delimiter, index, entry.name)):
            return table
    return None


def _parse_delimited(
    text: str, delimiter: str, index: ImageIndex, origin: str
) -> AnnotationTable | None:
    """Parse `text` with one `delimiter`. Return None if that gives no table of known images."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    stripped = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    if delimiter == " ":
        stripped = ((line, _join_name(row, index)) for line, row in stripped)
    remaining = ((line, row) for line, row in stripped if any(row))
    try:
        rows = list(islice(remaining, _PREVIEW_ROWS))
        if 2 * sum(len(row) > 1 for _, row in rows) <= len(rows):
            return None
        if not (header_location := _locate_header([row for _, row in rows], index)):
            return None
    except csv.Error:
        return None
    header, start, column = header_location
    try:
        rows = [(line, row) for line, row in (*rows[start:], *remaining) if row != header]
    except csv.Error as error:
        raise InputError(f"{origin}: line {reader.line_num}: is not valid CSV: {error}") from error
    width = max(len(header), *(len(row) for _, row in rows))
    cells = [row + [""] * (width - len(row)) for _, row in rows]
    header = header + [""] * (width - len(header)) if header else []
    table = AnnotationTable(header, cells, [line for line, _ in rows], column)
    return table if any(map(index.has_image, table.get_column(column))) else None


def _join_name(words: list[str], index: ImageIndex) -> list[str]:
    """Join the leading `words` if together they are the name of an image."""
    for count in range(min(len(words), _MAX_NAME_WORDS), 1, -1):
        name = " ".join(words[:count])
        if not re.search(r"[/\\]", words[count - 1]) and index.has_image(name):
            return [name, *words[count:]]
    return words


def _locate_header(rows: list[list[str]], index: ImageIndex) -> tuple[list[str], int, int] | None:
    """Return the header, the index of the first data row, and the column of the image names.

    Titles and comments may precede the header, and units may follow it. Names with a suffix are
    preferred to bare ids, since a row number could also be an image's stem.
    """
    for start, row in enumerate(rows):
        columns = [column for column, cell in enumerate(row) if IMAGE_SUFFIX_PATTERN.search(cell)]
        if columns and len(row) > 1:
            column = max(columns, key=lambda column: index.has_image(row[column]))
            preceding_rows = [r for r in rows[:start] if sum(map(bool, r)) > 1 and len(r) > column]
            title_rows = [r for r in preceding_rows if column in _find_image_titles(r)]
            complete_rows = [r for r in preceding_rows if len(r) >= len(row) - row.count("")]
            return (title_rows or complete_rows or [[]])[-1], start, column
    for start, row in enumerate(rows[:-1], 1):
        if (columns := _find_image_titles(row)) and sum(map(bool, row)) > 1:
            first_row = rows[start] + [""] * len(row)
            ranks = {c: (index.has_image(first_row[c]), row[c].casefold() != "id") for c in columns}
            return row, start, max(columns, key=ranks.__getitem__)
    # Without a header, `0 duck` is a list of class names unless the names repeat.
    if all(is_number(row[0]) for row in rows) and len({row[-1] for row in rows}) == len(rows):
        return None
    starts = [start for start, row in enumerate(rows) if index.has_image(row[0])]
    return ([], starts[0], 0) if starts else None


def _find_image_titles(row: list[str]) -> list[int]:
    """Return the indices of the columns whose title in `row` matches `_IMAGE_KEY`."""
    return [c for c, title in enumerate(row) if _IMAGE_KEY.fullmatch(_normalize_title(title))]


def _normalize_title(title: str) -> str:
    """Drop a unit in brackets too, as in `xmin (px)`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.casefold())
