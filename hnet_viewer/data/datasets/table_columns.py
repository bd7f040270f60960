"""Inference of the meaning of an annotation table's columns from their titles and values."""

import re
from collections.abc import Callable
from itertools import groupby

from hnet_viewer.data.datasets.annotations import compute_corners
from hnet_viewer.data.datasets.parsing import is_number, parse_number
from hnet_viewer.data.datasets.tables import AnnotationTable
from hnet_viewer.data.io.file_listing import FileEntry

# Regular expressions that match normalized column titles.
LABEL_KEY = r"(object|image)?(label|class)(es|s|name|id|index|idx)?"
LABEL_SYNONYM_KEY = r"category(name|id)?|species|breed|target|choice|diagnosis|dx"
SPLIT_KEY = r"split|subset|set|partition|dataset|usage|phase"
_BOX = r"(?:b?box|bb|roi|boundingbox|rect)"
_EDGE = r"(?:min|max|start|end|tl|br|topleft|bottomright|left|right|top|bottom)"
_GEOMETRY = r".*(box|polygon|points|segmentation|region|encodedpixels|predictionstring).*|rle|[xy]"
_NESTED_POINTS = re.compile(r'"x"|[0-9](?:[][(), ]+[0-9.]+){3}')
_RETINANET_HEADER = ["image", "x1", "y1", "x2", "y2", "class"]

type CornerParser = Callable[[list[str]], list[float]]


def has_geometry(table: AnnotationTable) -> bool:
    """Return whether a title or a cell of `table` describes positions, in any convention."""
    cells = (cell for column in table.data_columns for cell in table.get_column(column))
    return bool(table.find_columns(_GEOMETRY)) or any(map(_NESTED_POINTS.search, cells))


def get_label_candidates(table: AnnotationTable) -> list[int]:
    """Return the columns that are not image names, splits or recognized metadata."""
    return [column for column in table.data_columns if column not in table.find_columns(SPLIT_KEY)]


def has_unknown_coordinates(table: AnnotationTable) -> bool:
    """Return whether four adjacent numeric columns with unknown titles could be a box."""
    columns = table.data_columns
    is_coordinate = (
        column in columns and table.is_numeric(column) and not is_binary_column(table, column)
        for column in range(len(table.rows[0]))
    )
    return any(key and len(list(run)) >= 4 for key, run in groupby(is_coordinate))


def add_known_header(table: AnnotationTable, entry: FileEntry) -> AnnotationTable:
    """Add the header of a format that has none: RetinaNet's boxes, or Tiny ImageNet's labels."""
    if table.header or table.image_column != 0:
        return table
    is_numeric = [table.is_numeric(column) for column in table.data_columns]
    padding = [""] * len(table.rows[0])
    if entry.parts[-1] == "val_annotations.txt":
        header = ["image", "label"]
    elif is_numeric == [True] * 4 + [False] and _has_ordered_corners(table):
        header = _RETINANET_HEADER
    else:
        return table
    return AnnotationTable((header + padding)[: len(padding)], table.rows, table.line_numbers, 0)


def _has_ordered_corners(table: AnnotationTable) -> bool:
    """Return whether columns 1 to 4 are x1, y1, x2, y2 rather than x, y, width, height."""
    boxes = [
        list(map(parse_number, row[1:5])) for row in table.rows if all(map(is_number, row[1:5]))
    ]
    return sum(x0 <= x1 and y0 <= y1 for x0, y0, x1, y1 in boxes) >= 0.9 * len(boxes)


def make_corner_parser(table: AnnotationTable) -> CornerParser | None:
    """Return a function from a row to its points (x, y, …), or None if no columns are a box."""
    edges, centers, extents = [], [], []
    for axis, sides, extent in (("x", "left|right", "width"), ("y", "top|bottom", "height")):
        edge = rf"{axis}(\d*|{_EDGE})|{_EDGE}{axis}|{sides}"
        center = rf"{axis}(c|cent(er|re))|(c|cent(er|re)){axis}"
        edges.append(table.find_columns(rf"{_BOX}?({edge})"))
        centers.append(table.find_columns(rf"{_BOX}?({center})"))
        extents.append(
            table.find_columns(rf"{_BOX}{extent}|{_BOX}?{extent[0]}") or table.find_columns(extent)
        )
    if len(edges[0]) == len(edges[1]) > 1:
        columns = [column for point in zip(*edges, strict=True) for column in point]
        return lambda row: [parse_number(row[column]) for column in columns]
    if not all(extents) or not (all(centers) or all(edges)):
        return None
    columns = [matches[0] for matches in (*(centers if all(centers) else edges), *extents)]
    is_relative = all(parse_number(v) <= 1 for v in table.get_column(columns[2]) if is_number(v))
    if is_relative and table.normalized_titles[columns[0]] == "x":
        raise ValueError(
            "columns x and y could be a box's center or its corner: "
            "rename them to x_center and y_center, or to xmin and ymin"
        )

    def parse_corners(row: list[str]) -> list[float]:
        x, y, width, height = (parse_number(row[column]) for column in columns)
        return (
            compute_corners(x, y, width, height) if all(centers) else [x, y, x + width, y + height]
        )

    return parse_corners


def check_separators(table: AnnotationTable) -> None:
    """Raise `ValueError` for a value such as 1,024 in a column whose other numbers are whole."""
    for column in zip(*table.rows, strict=True):
        values = [value for value in column if re.fullmatch(r"\d*[.,]\d+", value)]
        if values and all(re.fullmatch(r"(?!1.000)[1-9][.,]\d{3}", value) for value in values):
            raise ValueError(f"{values[0]} is ambiguous: save it without thousands separators")


def find_size_columns(table: AnnotationTable) -> list[int]:
    """Return the columns of the image's width and height, or an empty list."""
    matches = [
        table.find_columns(f"(image|img){extent}") or table.find_columns(extent)
        for extent in ("width", "height")
    ]
    return [columns[0] for columns in matches] if all(matches) else []


def find_label_column(table: AnnotationTable, synonyms: str) -> int | None:
    """Return the class column, or None if there is not exactly one. Names rank above ids.

    The pattern `synonyms` applies only if no title matches `LABEL_KEY`.
    """
    if columns := table.find_columns(LABEL_KEY) or table.find_columns(synonyms):
        columns = [column for column in columns if not table.is_numeric(column)] or columns
    return columns[0] if len(columns) == 1 else None


def is_binary_column(table: AnnotationTable, column: int) -> bool:
    """Return whether each cell of `column` is empty, 0, 1, true or false."""
    return all(
        re.fullmatch(r"(?i)|[01]([.,]0+)?|true|false", value) for value in table.get_column(column)
    )
