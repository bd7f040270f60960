"""Column layouts of YOLO rows: a class index, a box or polygon, and optional extra columns."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

from hnet_viewer.data.datasets.annotations import compute_corners
from hnet_viewer.data.datasets.parsing import parse_number

type YoloRow = Sequence[float]
"""The numbers after the class index."""

_MAX_COORDINATE = 2  # A box may cross the image's edge. Larger values are pixels.
_KEY_POINT_MARGIN = 0.02


class YoloRowLayout(Enum):
    """The meaning of rows with more than four numbers. Each value is its text in the summary."""

    BOX_FIRST = "a box, followed by key points, a confidence or a track id"
    TRACK_ID_FIRST = "a track id, followed by a box"
    POLYGON = "polygons or rotated boxes, whose bounding boxes are used"
    TRACKED_POLYGON = "polygons with a confidence and a track id, whose bounding boxes are used"


def parse_yolo_row(line: str) -> tuple[int, YoloRow]:
    """Return the class index and the other numbers of `line`. Raises `ValueError`."""
    fields = re.findall(r"[^\s;,]+" if "." in line else r"[^\s;]*[^\s;,]", line)
    if len(fields) == 1:  # Commas separate integers.
        fields = line.split(",")
    if len(fields) < 5:
        raise ValueError(
            "a row must have at least 5 columns (class, center x, center y, width, height), "
            f"got {len(fields)}"
        )
    index, *values = map(parse_number, fields)
    if index < 0 or not index.is_integer():
        raise ValueError(f"the class index must be a non-negative integer, got {fields[0]}")
    return int(index), values


def infer_row_layout(rows: Sequence[YoloRow], settings: dict[str, Any]) -> YoloRowLayout:
    """Return the layout of a dataset's `rows` of over four numbers, given its `data.yaml`.

    One row can fit several layouts, so all are judged together. Raises `ValueError` if ambiguous.
    """
    lengths = {len(row) for row in rows}
    if "kpt_shape" in settings:
        return YoloRowLayout.BOX_FIRST
    ends_in_id = all(row[-1].is_integer() for row in rows)
    if lengths == {5} and not ends_in_id and all(row[0].is_integer() for row in rows):
        return YoloRowLayout.TRACK_ID_FIRST
    if lengths == {5} and not ends_in_id and not all(0 <= row[4] <= 1 for row in rows):
        raise ValueError(
            "column 6 is neither a confidence from 0 to 1 nor an integer track id. If it is "
            "an angle, export the rotated boxes as four corners (YOLO OBB)"
        )
    if lengths == {5} or (lengths <= {5, 6} and ends_in_id):
        return YoloRowLayout.BOX_FIRST
    if len(lengths) == 1 and settings.get("task") not in ("segment", "obb"):
        if all(map(_has_visibility_flags, rows)):
            return YoloRowLayout.BOX_FIRST
        if 2 * sum(map(_fits_key_points, rows)) > len(rows):
            raise ValueError(
                f"its {len(rows[0]) + 1} columns could be a box with key points, or a polygon: "
                "add kpt_shape for key points, or `task: segment` for polygons, to data.yaml"
            )
    is_tracked = ends_in_id and any(row[-1] > 1 for row in rows)
    return YoloRowLayout.TRACKED_POLYGON if is_tracked else YoloRowLayout.POLYGON


def get_coordinates(row: YoloRow, layout: YoloRowLayout) -> YoloRow:
    """Return the points (x, y, x, y, …) that bound the shape in `row`. Raises `ValueError`."""
    if len(row) == 5 and layout is YoloRowLayout.TRACK_ID_FIRST:
        row = row[1:]
    elif len(row) < 6 or layout is YoloRowLayout.BOX_FIRST:
        row = row[:4]
    elif len(row) % 2:  # The last number is a confidence or a track id.
        row = row[:-1]
    elif layout is YoloRowLayout.TRACKED_POLYGON:
        row = row[:-2]
    if max(map(abs, row)) > _MAX_COORDINATE:
        raise ValueError("coordinates must be fractions of the image size, from 0 to 1, not pixels")
    return compute_corners(*row) if len(row) == 4 else row


def _has_visibility_flags(row: YoloRow) -> bool:
    """Return whether `row` is a box followed by (x, y, visibility 0, 1 or 2) keypoints."""
    return len(row) % 3 == 1 and set(row[6::3]) <= {0, 1, 2}


def _fits_key_points(row: YoloRow) -> bool:
    """Return whether `row` can be a box within the image, followed by points within that box."""
    margin = _KEY_POINT_MARGIN
    if len(row) == 8 and all(
        abs(row[i] + row[i + 4] - row[i + 2] - row[i + 6]) < 1e-3 for i in (0, 1)
    ):
        return False  # The corners of a rotated box.
    x0, y0, x1, y1 = compute_corners(*row[:4])
    return (
        min(x0, y0, 1 - x1, 1 - y1) > -margin
        and any(
            all(
                max(x0 - x, x - x1, y0 - y, y - y1) < margin or max(x, y) <= 0  # Or not labeled.
                for x, y in zip(row[4::stride], row[5::stride], strict=False)
            )
            for stride in (2, 3)
        )
    )
