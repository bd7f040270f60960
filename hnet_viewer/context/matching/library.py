"""Sources of patterns: built-in shapes and objects, a model's classes, and image files."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.matching.matcher import Matcher
from hnet_viewer.context.matching.patterns import Pattern
from hnet_viewer.data.io.decoding import decode_image, translate_read_errors
from hnet_viewer.data.io.file_listing import (
    FileEntry,
    check_name_encoding,
    count_common_parts,
    list_files,
)
from hnet_viewer.data.io.images import RawPixels
from hnet_viewer.data.object_set import BUILTIN_LABELS, MAX_CLASSES, ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike

_FRONT_VIEW_INDEX = 71  # The training view nearest to those in the sample scenes.
_CENTER = PATCH_SIZE / 2
_SHAPES = frozendict(
    {  # As in the sample patterns. A line is omitted, since it matches along any stripe.
        "corner": Shape("ell", _CENTER, _CENTER, 40),
        "rectangle": Shape("rectangle", _CENTER, _CENTER, 48, aspect=2 / 3),
        "square": Shape("rectangle", _CENTER, _CENTER, 40),
        "disc": Shape("ellipse", _CENTER, _CENTER, 36),
        "triangle": Shape("triangle", _CENTER, _CENTER, 44),
        "cross": Shape("cross", _CENTER, _CENTER, 42),
    }
)


def draw_shape_images() -> dict[str, Array]:
    """Return an image of each built-in shape by label, white on black."""
    images = {label: np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32) for label in _SHAPES}
    for label, shape in _SHAPES.items():
        shape.draw_on(images[label])
    return images


def get_class_images(objects: ObjectSet | None) -> dict[str, Array]:
    """Return one view with alpha of each class in `objects` (None: the built-in set), by label."""
    if objects is None:
        return {
            object_class.label: object_class.views[_FRONT_VIEW_INDEX]
            for object_class in load_builtin_objects().objects
        }
    # A taught model keeps the built-in training views, of which the front view is the last.
    return {
        object_class.label: object_class.views[-1 if object_class.label in BUILTIN_LABELS else 0]
        for object_class in objects.objects
    }


def build_matcher(images: Mapping[str, Array]) -> Matcher:
    """Return a matcher of `images` by label, without those that have no edges."""
    patterns = {}
    for label, image in images.items():
        with suppress(InputError):
            patterns[label] = Pattern.from_image(image, label)
    return Matcher(patterns)


def get_builtin_images() -> dict[str, Array]:
    """Return the images of the built-in shapes and objects, by label."""
    return draw_shape_images() | get_class_images(None)


def read_patterns(source: PathLike) -> dict[str, Pattern]:
    """Read one pattern per image in the directory or zip file `source`, labeled by file name.

    If a class has several images, in a subdirectory or named like `obj1__0.png`, the first
    is used.
    """
    images, _ = list_files(source)
    prefix_depth = count_common_parts(entry.parts[:-1] for entry in images)
    entries_by_label: dict[str, FileEntry] = {}
    for entry in images:
        name, *subpath = entry.parts[prefix_depth:]
        entries_by_label.setdefault(
            name if subpath else re.sub("(?<=.)__[0-9]+$", "", PurePath(name).stem), entry
        )
    with translate_read_errors(source):
        check_name_encoding(entries_by_label, images)
    if not 0 < len(entries_by_label) <= MAX_CLASSES:
        raise InputError(
            f"{source}: must contain 1 to {MAX_CLASSES} patterns, got {len(entries_by_label)}"
        )
    return {
        label: _read_pattern(entry, str(PurePath(source, *entry.parts)))
        for label, entry in entries_by_label.items()
    }


def _read_pattern(entry: FileEntry, name: str) -> Pattern:
    with translate_read_errors(name), entry.open() as file:
        pixels = RawPixels.from_array(decode_image(file))
    return Pattern.from_image(pixels, name)
