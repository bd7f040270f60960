"""Annotation collection, validation and bounding-box parsing, shared by all format readers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, override

from hnet_viewer.data.datasets.image_index import ImageIndex
from hnet_viewer.data.datasets.lazy_images import FileImage
from hnet_viewer.data.datasets.naming import Split
from hnet_viewer.data.datasets.parsing import normalize_class_name, parse_number
from hnet_viewer.data.datasets.sample import ImageAnnotation, LabeledBox, Sample
from hnet_viewer.data.datasets.summary import describe_skipped, format_count
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback

FORMAT_CONFLICT_HINT = "choose one annotation file, or the directory of one format, as the dataset"
_CONVERSION_TOLERANCE = 4
"""Maximum Euclidean distance in pixels between the four coordinates of equal boxes.

Format converters round coordinates, and some use 1-based indices.
"""


class InvalidShape(NamedTuple):
    """An annotation that yields no bounding box, with its location in the file and the cause."""

    location: str
    cause: str

    @override
    def __str__(self) -> str:
        return f"{self.location} ({self.cause})"


type ParsedShape = LabeledBox | InvalidShape


class SplitAssignment(NamedTuple):
    """The `images` that the file or key `list_name` assigns to `split`."""

    split: Split
    list_name: str
    images: list[FileEntry]


@dataclass
class AnnotationCollector:
    """Mutable accumulator to which the format readers add boxes, labels, splits and warnings."""

    image_index: ImageIndex
    files: list[FileEntry]
    """All files of the dataset that are not images."""
    progress: ProgressCallback
    by_image: dict[FileEntry, ImageAnnotation] = field(default_factory=dict)
    """The box annotation of each image. One without boxes marks a negative image."""
    labels: dict[FileEntry, dict[str, set[str]]] = field(default_factory=lambda: defaultdict(dict))
    """The image-level labels of each image, keyed by the name of the annotation file."""
    excluded_images: set[FileEntry] = field(default_factory=set)
    """Images whose annotations were all skipped. They contain objects, so are not negatives."""
    parsed_files: set[FileEntry] = field(default_factory=set)
    """The files that a reader recognized. They are not reported as unrecognized."""
    split_files: set[FileEntry] = field(default_factory=set)
    """The files that assign images to splits. Their other columns may be unparsed."""
    split_assignments: list[SplitAssignment] = field(default_factory=list)
    unannotated_are_negatives: bool = False
    """Set by formats with one file per image, which often omit it if there are no objects."""
    format_notes: list[str] = field(default_factory=list)
    invalid_shapes: list[InvalidShape] = field(default_factory=list)
    _missing_image_names: list[str] = field(default_factory=list)
    _zero_area_box_images: list[str] = field(default_factory=list)
    _duplicate_box_images: list[str] = field(default_factory=list)

    def add_shapes(
        self,
        image: FileEntry | None,
        name: str,
        origin: str,
        shapes: Sequence[ParsedShape],
        size: tuple[float, float] = (0, 0),
        relative: bool = False,
    ) -> None:
        """Record the `shapes` that the annotation file `origin` gives for one image.

        Parameters
        ----------
        image : FileEntry or None
            The image, or None if the dataset does not contain it.
        name : str
            The name under which a missing image is reported.
        origin : str
            The name of the annotation file.
        shapes : sequence of ParsedShape
            The parsed boxes and parse failures. Empty for a negative image.
        size : tuple of float
            The (width, height) that the file states, or (0, 0).
        relative : bool
            Whether the coordinates are fractions of the image size.

        Raises
        ------
        InputError
            If `image` already has different boxes.
        """
        self.progress(len(self.by_image) / len(self.image_index), f"Reading {origin}")
        if image is None:
            self._missing_image_names.append(name)
            return
        boxes = self._select_boxes(image, origin, shapes, (1, 1) if relative else size)
        annotation = ImageAnnotation(origin, boxes, size, relative)
        if shapes and not boxes:
            self.excluded_images.add(image)
        elif not _have_same_boxes(image, self.by_image.setdefault(image, annotation), annotation):
            previous_origin = self.by_image[image].origin
            advice = "list it once" if previous_origin == origin else FORMAT_CONFLICT_HINT
            raise InputError(
                f"{image.name} has different boxes in both {previous_origin} and {origin}: {advice}"
            )

    def add_labels(
        self, image: FileEntry | None, name: str, origin: str, labels: Iterable[str]
    ) -> None:
        """Record image-level `labels`. The other parameters are as for `add_shapes`."""
        if image is None:
            self._missing_image_names.append(name)
        elif names := {normalize_class_name(label, origin) for label in labels if label.strip()}:
            self.labels[image].setdefault(origin, set()).update(names)

    def add_split(self, split: Split, list_name: str, images: list[FileEntry]) -> None:
        """Record that the file or key `list_name` assigns `images` to `split`."""
        self.split_assignments.append(SplitAssignment(split, list_name, images))

    def check_boxes(self) -> None:
        """Raise `InputError` if most annotations are invalid, or if none of them is usable."""
        box_count = sum(len(annotation.boxes) for annotation in self.by_image.values())
        if len(self.invalid_shapes) > box_count:
            total = format_count(len(self.invalid_shapes) + box_count, "annotation")
            location, cause = self.invalid_shapes[0]
            raise InputError(
                f"{location}: {cause} ({len(self.invalid_shapes):,} of {total} invalid)"
            )
        if not (box_count or self.labels) and (
            self.by_image or self.excluded_images or self._missing_image_names
        ):
            raise InputError(f"its annotations have no box on any image. {' '.join(self.notes)}")

    @property
    def notes(self) -> list[str]:
        """Summary lines on the readers' assumptions and on the skipped annotations."""
        return [
            *self.format_notes,
            *describe_skipped(self._missing_image_names, "annotation", "whose image is missing"),
            *describe_skipped(list(map(str, self.invalid_shapes)), "invalid annotation"),
            *describe_skipped(self._zero_area_box_images, "box", "with no area"),
            *describe_skipped(self._duplicate_box_images, "duplicate box"),
        ]

    def _select_boxes(
        self,
        image: FileEntry,
        origin: str,
        shapes: Sequence[ParsedShape],
        size: tuple[float, float],
    ) -> tuple[LabeledBox, ...]:
        """Return the usable boxes among `shapes`, and record why each other shape is skipped."""
        if shapes and min(size) <= 0:
            size = math.inf, math.inf
            with suppress(InputError):  # Unreadable images are reported on decoding.
                size = FileImage(image).geometry.size
        boxes: dict[LabeledBox, None] = {}
        for shape in shapes:
            if isinstance(shape, InvalidShape):
                self.invalid_shapes.append(shape)
            elif shape.x0 >= shape.x1 or shape.y0 >= shape.y1:
                self._zero_area_box_images.append(image.name)
            elif shape.x0 >= size[0] or shape.y0 >= size[1] or min(shape.x1, shape.y1) <= 0:
                cause = f"a box of class {shape.label} lies outside the image {image.name}"
                self.invalid_shapes.append(InvalidShape(origin, cause))
            elif shape in boxes:
                self._duplicate_box_images.append(image.name)
            else:
                boxes[shape] = None
        return tuple(boxes)


def parse_shape(location: str, parse: Callable[..., LabeledBox], *arguments: Any) -> ParsedShape:
    """Return `parse(*arguments)`, or an `InvalidShape` at `location` on a `ValueError`.

    An `InputError` propagates.
    """
    try:
        return parse(*arguments)
    except InputError:
        raise
    except ValueError as error:
        return InvalidShape(location, str(error))


def make_box(
    label: object, coordinates: Iterable[object], origin: str, degrees: float = 0
) -> LabeledBox:
    """Return the bounding box of `coordinates` (x, y, x, y, …), rotated by `degrees`.

    Raises `ValueError` if the label or the coordinates are missing or invalid.
    """
    if label is None or not str(label).strip():
        raise ValueError("no class name")
    values = [parse_number(str(value)) for value in coordinates]
    if not values or len(values) % 2:
        raise ValueError("the coordinates must be one or more (x, y) pairs")
    xs, ys = values[::2], values[1::2]
    x0, y0, x1, y1 = min(xs), min(ys), max(xs), max(ys)
    if degrees:
        cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
        width, height = x1 - x0, y1 - y0
        size = width * cos + height * sin, width * sin + height * cos
        x0, y0, x1, y1 = compute_corners((x0 + x1) / 2, (y0 + y1) / 2, *size)
    return LabeledBox(normalize_class_name(str(label), origin), x0, y0, x1, y1)


def compute_corners(x: float, y: float, width: float, height: float) -> list[float]:
    """Return [x0, y0, x1, y1] of the box that is centered on (x, y)."""
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _have_same_boxes(image: FileEntry, first: ImageAnnotation, second: ImageAnnotation) -> bool:
    """Return whether two annotations of `image` agree within `_CONVERSION_TOLERANCE`."""
    if first is second:
        return True
    boxes, other_boxes = (
        Sample(FileImage(image), annotation=annotation).boxes for annotation in (first, second)
    )
    return len(boxes) == len(other_boxes) and all(
        any(
            box.label == other.label
            and math.dist(box.corners, other.corners) <= _CONVERSION_TOLERANCE
            for other in other_boxes
        )
        for box in boxes
    )
