"""LabelMe JSON: one file for each image."""

import math
from collections import defaultdict
from typing import Any

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    compute_corners,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import filter_by_suffix
from hnet_viewer.data.datasets.parsing import (
    parse_image_size,
    parse_json,
    parse_number,
    read_entry_text,
)
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.io.file_listing import FileEntry

_RESERVED_LABELS = ("__ignore__", "_background_")


def read_labelme(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the shapes and flags of the LabelMe JSON files among `files` to `annotations`."""
    for entry in filter_by_suffix(files, ".json"):
        text, origin = read_entry_text(entry), entry.name
        if '"shapes"' not in text or not ('"imagePath"' in text or '"points"' in text):
            continue
        document = parse_json(text, origin)
        if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
            continue
        annotations.parsed_files.add(entry)
        image = annotations.image_index.find_for_sidecar(entry, str(document.get("imagePath")))
        flags = document.get("flags")
        if not document["shapes"] and isinstance(flags, dict) and any(flags.values()):
            annotations.add_labels(image, origin, origin, filter(flags.get, flags))
            continue
        shapes = [
            parse_shape(f"{origin}: shapes[{index}]", _parse_instance, parts, origin)
            for index, parts in _group_shapes(document["shapes"]).items()
        ]
        size = parse_image_size(document.get("imageWidth"), document.get("imageHeight"))
        annotations.add_shapes(image, origin, origin, shapes, size)


def _group_shapes(shapes: list[Any]) -> dict[int, list[dict[str, Any]]]:
    """Return the parts of each instance, by the index of its first part.

    Shapes with the same label and `group_id` are the visible parts of one occluded instance.
    """
    first_indices: dict[str, int] = {}
    instances = defaultdict(list)
    for index, shape in enumerate(shapes):
        shape = shape if isinstance(shape, dict) else {}
        if shape.get("group_id") is not None:
            index = first_indices.setdefault(f"{shape['group_id']} {shape.get('label')}", index)
        if shape.get("label") not in _RESERVED_LABELS:
            instances[index].append(shape)
    return instances


def _parse_instance(parts: list[dict[str, Any]], origin: str) -> LabeledBox:
    """Return the bounding box of all `parts` of one instance. Raises `ValueError`."""
    coordinates = []
    for part in parts:
        try:
            points = [
                (parse_number(str(x)), parse_number(str(y))) for x, y in part.get("points") or ()
            ]
        except TypeError:
            raise ValueError("points must be a list of [x, y]") from None
        if part.get("shape_type") == "circle" and len(points) == 2:  # The center, and a rim point.
            diameter = 2 * math.dist(*points)
            coordinates += compute_corners(*points[0], diameter, diameter)
        else:
            coordinates += [value for point in points for value in point]
    return make_box(parts[0].get("label"), coordinates, origin)
