"""Reader for Pascal VOC XML, which has one file per image."""

import math
import re
from xml.etree.ElementTree import Element

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    compute_corners,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import filter_by_suffix, strip_suffix
from hnet_viewer.data.datasets.parsing import (
    is_true,
    parse_image_size,
    parse_number,
    parse_xml,
    read_entry_text,
)
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

_ROOT_TAG = re.compile(r"<(\w+:)?annotation[\s>/]")
_VERTEX_TAG = re.compile(r"(?:\{.*\})?([xy])(?:[0-9]*|_\w+)")


def read_voc(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes of the Pascal VOC XML files among `files` to `annotations`."""
    texts = {entry: read_entry_text(entry) for entry in filter_by_suffix(files, ".xml")}
    if not any(map(_ROOT_TAG.search, texts.values())):
        return
    for entry, text in texts.items():
        origin = entry.name
        # Match by the XML file's name first: `<filename>` is out of date once images are renamed.
        image = annotations.image_index.find_for_sidecar(entry)
        if not image and not _ROOT_TAG.search(text):
            continue
        root = parse_xml(text, origin)
        if root.tag.rpartition("}")[2] != "annotation":
            if not image:
                continue
            raise InputError(f"{origin}: is not Pascal VOC XML: its root is not <annotation>")
        shapes = [
            parse_shape(f"{origin}: object {index}", _parse_object, element, origin)
            for index, element in enumerate(root.iterfind(".//{*}object"), 1)
            if _get_text(element, "deleted") != "1"
        ]
        if not image:
            image = annotations.image_index.find_image(_get_text(root, "filename"), entry)
            if image in annotations.by_image and strip_suffix(image.parts[-1]) != strip_suffix(
                entry.parts[-1]
            ):
                image = None
        size = parse_image_size(_get_text(root, "size", "width"), _get_text(root, "size", "height"))
        annotations.add_shapes(image, origin, origin, shapes, size)
        annotations.parsed_files.add(entry)
        annotations.unannotated_are_negatives = True


def _get_text(element: Element, *path: str) -> str:
    """Return the stripped text at the tag `path` below `element` in any namespace, or ""."""
    return element.findtext("/".join(f"{{*}}{tag}" for tag in path), "").strip()


def _parse_object(element: Element, origin: str) -> LabeledBox:
    """Return the bounding box of an `<object>`. Raises `ValueError` if it is invalid."""
    coordinates, degrees = _parse_geometry(element)
    box = make_box(_get_text(element, "name"), coordinates, origin, degrees)
    return box._replace(ignore=is_true(_get_text(element, "difficult")))


def _parse_geometry(element: Element) -> tuple[list[float], float]:
    """Return the coordinates (x, y, x, y, …) of an `<object>`, and its rotation in degrees."""
    if _get_text(element, "robndbox", "cx"):  # Written by roLabelImg.
        tags = "cx", "cy", "w", "h", "angle"
        *box, radians = (parse_number(_get_text(element, "robndbox", tag)) for tag in tags)
        return compute_corners(*box), math.degrees(radians)
    corners = {tag: _get_text(element, "bndbox", tag) for tag in ("xmin", "xmax", "ymin", "ymax")}
    if all(corners.values()):  # VOC counts pixels from 1, and includes both ends.
        values = list(map(parse_number, corners.values()))
        (x0, x1), (y0, y1) = sorted(values[:2]), sorted(values[2:])
        attributes = {  # Written by CVAT.
            _get_text(attribute, "name"): _get_text(attribute, "value")
            for attribute in element.iterfind("{*}attributes/{*}attribute")
        }
        return [x0 - 1, y0 - 1, x1, y1], parse_number(attributes.get("rotation") or "0")
    vertices: dict[str, list[float]] = {"x": [], "y": []}
    for tag in ("polygon", "robndbox", "bndbox"):
        for child in element.iterfind(f"{{*}}{tag}//*"):
            if match := _VERTEX_TAG.fullmatch(child.tag):
                vertices[match[1]].append(parse_number(child.text or ""))
    if not all(vertices.values()):
        missing = next(tag for tag, text in corners.items() if not text)
        raise ValueError(f"no <{missing}> in a <bndbox>, and no <polygon>")
    return [bound(values) for bound in (min, max) for values in vertices.values()], 0
