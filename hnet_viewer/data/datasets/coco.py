"""Reader for COCO JSON, in which one file holds the bounding boxes of many images."""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    InvalidShape,
    ParsedShape,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import (
    filter_by_suffix,
    find_file_split,
)
from hnet_viewer.data.datasets.parsing import (
    is_true,
    parse_image_size,
    parse_json,
    parse_number,
    read_entry_text,
)
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

_Id = Annotated[int | str, Field(union_mode="left_to_right")]  # So that 7 and "7" compare equal.
_ID_ADAPTER = TypeAdapter[int | str](_Id)


@dataclass(slots=True)
class _CocoImage:
    """An element of the `images` list."""

    id: _Id
    file_name: str
    width: Any = None
    height: Any = None


@dataclass(slots=True, config=ConfigDict(coerce_numbers_to_str=True))
class _CocoCategory:
    """An element of the `categories` list."""

    id: _Id
    name: str | None = None


@dataclass
class _CocoDocument:
    """The top-level object of a COCO file."""

    images: list[_CocoImage]
    annotations: list[Any]  # Validated one by one, so that an invalid one can be skipped.
    categories: list[_CocoCategory]


def read_coco(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes and splits of the COCO JSON files among `files` to `annotations`.

    If any file name starts with `instances`, only those files are read, because the official
    download also has captions and key points. Per-split files take precedence over a file for
    the whole dataset.
    """
    files = filter_by_suffix(files, ".json")
    files = [entry for entry in files if entry.parts[-1].startswith("instances")] or files
    split_images = set[FileEntry]()
    for entry in sorted(files, key=_covers_whole_dataset):
        if document := _parse_document(entry):
            images = _add_document(
                entry,
                document,
                annotations,
                split_images if _covers_whole_dataset(entry) else set(),
            )
            if not _covers_whole_dataset(entry):
                split_images.update(images)


def _covers_whole_dataset(entry: FileEntry) -> bool:
    """Return whether the file name mentions no split, or `trainval`."""
    return not find_file_split(entry) or "trainval" in entry.parts[-1].lower()


def _parse_document(entry: FileEntry) -> _CocoDocument | None:
    """Parse and validate `entry`. Return None if it is not a COCO detection file."""
    text = read_entry_text(entry)
    if not text.strip() and re.search("(?i)annotation|instances|coco", entry.parts[-1]):
        raise InputError(f"{entry.name}: the file is empty")
    has_lists = '"images"' in text or '"annotations"' in text
    if not has_lists or not any(f'"{key}"' in text for key in ("file_name", "bbox")):
        return None
    content = parse_json(text, entry.name, object_hook=_replace_segmentation)
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        return None
    if content["annotations"] and '"category_id"' not in text and '"bbox"' not in text:
        return None  # A captions file.
    try:
        return TypeAdapter(_CocoDocument).validate_python(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = "".join(
            f"[{key}]" if isinstance(key, int) else f".{key}" for key in first_error["loc"]
        )
        raise InputError(f"{entry.name}: {location[1:]}: {first_error['msg']}") from error


def _replace_segmentation(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop the segmentation, which takes most of the memory, and use it for a missing bbox."""
    segmentation, bbox = fields.pop("segmentation", None), fields.get("bbox")
    if segmentation and not (isinstance(bbox, list) and len(bbox) == 4 and all(bbox[2:])):
        with suppress(ValueError, TypeError, LookupError, OverflowError):
            fields["bbox"] = _compute_bbox(segmentation)
    return fields


def _compute_bbox(segmentation: Any) -> list[float]:
    """Return [x, y, width, height] of polygons or of an uncompressed run-length encoding (RLE)."""
    if isinstance(segmentation, dict):
        height = int(segmentation["size"][0]) or 1
        ends = np.cumsum(np.array(segmentation["counts"], int))
        # Runs alternate between background and foreground, in column-major order.
        (x0, y0), (x1, y1) = divmod(ends[:-1:2], height), divmod(ends[1::2] - 1, height)
        top, bottom = (0, height - 1) if (x0 < x1).any() else (y0.min(), y1.max())
        points = np.array([(x0.min(), top), (x1.max() + 1, bottom + 1)], float)
    else:
        points = np.concatenate([np.ravel(part) for part in segmentation]).astype(float)
        points = points.reshape(-1, 2)
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def _add_document(
    entry: FileEntry,
    document: _CocoDocument,
    annotations: AnnotationCollector,
    skipped_images: set[FileEntry],
) -> list[FileEntry]:
    """Add the boxes of `document`, except on `skipped_images`, and return the images added."""
    origin, split = entry.name, find_file_split(entry)
    shapes, images = _parse_shapes(document, origin), []
    annotations.invalid_shapes += [
        shape for shape in shapes[None] if isinstance(shape, InvalidShape)
    ]
    for image in document.images:
        image_entry = annotations.image_index.find_image(
            image.file_name, entry, [split] if split else []
        )
        if image_entry not in skipped_images:
            size = parse_image_size(image.width, image.height)
            annotations.add_shapes(image_entry, image.file_name, origin, shapes[image.id], size)
            images += [image_entry] if image_entry else []
    annotations.parsed_files.add(entry)
    if split:
        annotations.add_split(split, entry.parts[-1], images)
    return images


def _parse_shapes(
    document: _CocoDocument, origin: str
) -> dict[int | str | None, list[ParsedShape]]:
    """Return the shapes by image id. Those whose image is not listed have the key None."""
    image_id_counts = Counter(image.id for image in document.images)
    category_id_counts = Counter(category.id for category in document.categories)
    for kind, counts in (("images", image_id_counts), ("categories", category_id_counts)):
        if duplicate_ids := [key for key, count in counts.items() if count > 1]:
            raise InputError(f"{origin}: two {kind} have the id {duplicate_ids[0]}")
    category_names: dict[int | str | None, str | None] = {
        category.id: category.name for category in document.categories
    }
    shapes = defaultdict[int | str | None, list[ParsedShape]](list)
    for index, fields in enumerate(document.annotations):
        location = f"{origin}: annotations[{index}]"
        fields = fields if isinstance(fields, dict) else {}
        if (image_id := _parse_id(fields.get("image_id"))) in image_id_counts:
            shapes[image_id].append(
                parse_shape(location, _parse_box, fields, category_names, origin)
            )
        else:
            shapes[None].append(InvalidShape(location, f"the image_id {image_id} is not listed"))
    boxes = [shape for group in shapes.values() for shape in group if isinstance(shape, LabeledBox)]
    if 0 < max((max(b.x0, b.y0, b.x1 - b.x0, b.y1 - b.y0) for b in boxes), default=0) <= 1:
        raise InputError(f"{origin}: its boxes must be in pixels, not fractions of the image size")
    return shapes


def _parse_id(value: object) -> int | str | None:
    """Return `value` as a COCO id, or None if it is invalid."""
    try:
        return _ID_ADAPTER.validate_python(value)
    except ValidationError:
        return None


def _parse_box(
    fields: dict[str, Any], category_names: dict[int | str | None, str | None], origin: str
) -> LabeledBox:
    """Return the box of one element of `annotations`. Raises `ValueError` if it is invalid."""
    if (category_id := _parse_id(fields.get("category_id"))) not in category_names:
        raise ValueError(f"the category_id {json.dumps(category_id)} is not listed")
    if not isinstance(bbox := fields.get("bbox"), list) or len(bbox) != 4:
        raise ValueError("no bbox of 4 numbers, and no polygon")
    x, y, width, height = (parse_number(str(value)) for value in bbox)
    attributes = fields.get("attributes")  # CVAT stores the rotation about the center here.
    rotation = (attributes if isinstance(attributes, dict) else fields).get("rotation") or 0
    corners = x, y, x + width, y + height
    box = make_box(category_names[category_id], corners, origin, parse_number(str(rotation)))
    crowd, ignore = (is_true(str(fields.get(key))) for key in ("iscrowd", "ignore"))
    return box._replace(ignore=crowd or ignore, crowd=crowd)
