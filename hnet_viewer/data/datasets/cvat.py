"""CVAT XML, for images or for video frames: one file with the shapes of many images."""

import math
import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    compute_corners,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import filter_by_suffix, parse_split_name
from hnet_viewer.data.datasets.parsing import (
    parse_image_size,
    parse_number,
    parse_xml,
    read_entry_text,
)
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.io.file_listing import FileEntry

_SIGNATURE = re.compile(r"<(image\s[^>]*\bname|track\s[^>]*\blabel)\s*=")
_CORNER_ATTRIBUTE = re.compile(r"[xy][tb][lr][12]?")  # Of a box or a cuboid.


def read_cvat(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes, tags and subsets of the CVAT XML files among `files` to `annotations`."""
    for entry in filter_by_suffix(files, ".xml"):
        text, origin = read_entry_text(entry), entry.name
        if "<annotations" not in text or not _SIGNATURE.search(text):
            continue
        root = parse_xml(text, origin)
        for element in (*root.iterfind("{*}image"), *_convert_tracks(root)):
            name, subset = element.get("name", ""), element.get("subset", "")
            image = annotations.image_index.find_image(name, entry, [subset])
            tags = element.findall("{*}tag")
            annotations.add_labels(image, name, origin, [tag.get("label", "") for tag in tags])
            shapes = [
                parse_shape(f"{origin}: {name}", _parse_element, child, origin)
                for child in element
                if child not in tags
            ]
            # In a classification task, an image without shapes is not a negative.
            if image and (shapes or not tags):
                size = parse_image_size(element.get("width"), element.get("height"))
                annotations.add_shapes(image, name, origin, shapes, size)
            if image and (split := parse_split_name(subset)):
                annotations.add_split(split, subset, [image])
            annotations.parsed_files.add(entry)


def _convert_tracks(root: Element) -> list[Element]:
    """Return an `<image>` for each frame that a `<track>` is visible in."""
    frames = defaultdict(list)
    for track in root.iterfind("{*}track"):
        for shape in track:
            if shape.get("outside") != "1":
                shape.set("label", track.get("label", ""))
                frames[track.get("subset", ""), shape.get("frame", "")].append(shape)
    images = []
    for (subset, frame), shapes in frames.items():
        images.append(Element("image", name=f"frame_{frame:0>6}", subset=subset))
        images[-1].extend(shapes)
    return images


def _parse_element(element: Element, origin: str) -> LabeledBox:
    """Return the bounding box of an ellipse, mask, box, cuboid, polygon or skeleton `element`."""

    def get_numbers(*names: str) -> list[float]:
        return [parse_number(element.get(name, "")) for name in names]

    label, degrees = element.get("label"), parse_number(element.get("rotation") or "0")
    if "rx" in element.attrib:
        x, y, rx, ry = get_numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        size = 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos)
        return make_box(label, compute_corners(x, y, *size), origin)
    if "rle" in element.attrib:
        x, y, width, height = get_numbers("left", "top", "width", "height")
        return make_box(label, (x, y, x + width, y + height), origin)
    if corners := {name[1:] for name in element.attrib if _CORNER_ATTRIBUTE.fullmatch(name)}:
        names = [axis + corner for corner in corners for axis in "xy"]
        return make_box(label, get_numbers(*names), origin, degrees)
    # A skeleton keeps its points in child elements.
    points = " ".join(e.get("points", "") for e in element.iter() if e.get("outside") != "1")
    return make_box(label, re.findall(r"[^\s,;]+", points), origin)
