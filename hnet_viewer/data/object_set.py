"""Object classes with multiple views each, sets of classes, and the built-in objects."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property
from hashlib import blake2b
from pathlib import Path
from typing import override

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box, Corners
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.preparation.crops import (
    CONTEXT_MARGIN,
    MAX_TEMPLATE_SIDE,
    MIN_TEMPLATE_SIDE,
    Size,
    compute_crop_shape,
)
from hnet_viewer.data.preparation.views import PATCH_SIZE, premultiply_alpha, unpremultiply_alpha
from hnet_viewer.errors import InputError
from hnet_viewer.storage import RESOURCE_DIRECTORY

SPRITE_SIZE = 2 * PATCH_SIZE
"""Side in pixels of the stored built-in views."""
MAX_CLASSES = 500
MAX_LABEL_LENGTH = 255
MIN_BOX_SIDE = 8
MAX_VIEWS = 360
"""Maximum number of training views per class. Larger classes are subsampled evenly."""
MIN_CATEGORY_VIEWS = 6
NEGATIVE_QUANTIZATION_SCALE = 15
"""A stored negative is C² times this, rounded. 16 levels suffice, and compress well."""
DEFAULT_SET_NAME = "custom"
"""Name of an unnamed object set. A class name would become stale if the class is removed."""
BUILTIN_LABELS = (
    "mug", "teapot", "vase", "bottle", "pawn", "die", "duck", "car", "house", "mushroom",
    "spaceship", "snowman", "cactus", "robot", "football", "clock", "gift", "train", "penguin",
    "lamp",
)  # fmt: skip


class ClassKind(Enum):
    """The type of a class, which determines how it is augmented, fitted and calibrated."""

    SEGMENTED = auto()
    """Square views of one object without its background, such as a built-in object."""
    PHOTOGRAPHED = auto()
    """Fewer than `MIN_CATEGORY_VIEWS` photographs from a dataset."""
    CATEGORY = auto()
    """Enough independent photographs from a dataset for cross-validation."""
    TAUGHT = auto()
    """Photographs of one object that the user selected. It is fitted apart from other classes."""


@dataclass(frozen=True, eq=False)
class ObjectClass:
    """The training data of one class.

    `views` is uint8 (view_count, side, side, 2), gray and alpha, in order of view angle where
    that is known.
    """

    label: str
    views: Array
    crops: Array | None = None
    """A context crop for each view (see `preparation.crops`), if any view is a photograph."""
    template_size: Size | None = None
    """The (width, height) that boxes are scaled to. None for square, segmented views."""
    is_taught: bool = False
    """Whether the user selected the object, rather than a dataset. Read it through `kind`."""
    counterexamples: Array | None = None
    """Crops of false positives that the user marked."""
    first_label_hash: str = ""
    """The `class_id` before the first rename. It is a hash, so that no file stores the old name."""
    is_correction: Array | None = None
    """For each view, whether it was added as a missed object. None if no view was."""
    negatives: Array | None = None
    """uint8 (n, P₂, rows, columns): hard-negative C² windows from the user's background images."""

    def __post_init__(self) -> None:
        validate_label(self.label)
        view_count, side = len(self.views), PATCH_SIZE
        if self.views.shape[1:] == (SPRITE_SIZE, SPRITE_SIZE, 2):
            side = SPRITE_SIZE
        self._validate_array("views", np.uint8, (None, side, side, 2))
        if not view_count:
            raise InputError(f"{self.label}: views must have at least 1 entry, got 0")
        if not all(MIN_TEMPLATE_SIDE <= n <= MAX_TEMPLATE_SIDE for n in self.template_size or ()):
            raise InputError(
                f"{self.label}: template_size must have sides of {MIN_TEMPLATE_SIDE} to "
                f"{MAX_TEMPLATE_SIDE} pixels, got {self.template_size}"
            )
        if self.template_size and self.crops is None:
            raise InputError(f"{self.label}: template_size requires crops, got None")
        crop_shape = (*compute_crop_shape(self.template_size), 2)
        self._validate_array("crops", np.uint8, (view_count, *crop_shape))
        self._validate_array("counterexamples", np.uint8, (None, *crop_shape))
        self._validate_array("is_correction", bool, (view_count,))
        self._validate_array("negatives", np.uint8, (None,) * 4)

    @override
    def __repr__(self) -> str:
        return (
            f"<ObjectClass {self.label!r:.80}, {self.kind.name.lower()}: views={len(self.views)}>"
        )

    @property
    def class_id(self) -> str:
        """An identifier that does not change when the class is renamed."""
        return self.first_label_hash or hash_label(self.label)

    @property
    def kind(self) -> ClassKind:
        """The type of the class. It is not stored, since it depends on the number of views."""
        if self.template_size is None:
            return ClassKind.SEGMENTED
        if self.is_taught:
            return ClassKind.TAUGHT
        is_small = len(self.views) < MIN_CATEGORY_VIEWS
        return ClassKind.PHOTOGRAPHED if is_small else ClassKind.CATEGORY

    @property
    def training_side(self) -> float:
        """The longer side, in pixels, at which the network is trained on the views."""
        return max(self.template_size or (PATCH_SIZE,))

    @cached_property
    def box_size(self) -> Size:
        """The object's (width, height): the median for photographs, otherwise the maximum."""
        foreground = (self.views if self.crops is None else self.crops)[..., 1] > 127
        sizes = np.column_stack(
            [_compute_centered_extent(foreground.max(axis=axis)) for axis in (1, 2)]
        )
        size = (
            np.median(sizes, axis=0)
            if self.template_size
            else sizes.max(axis=0) * PATCH_SIZE / sizes.max()
        )
        width, height = size.clip(MIN_TEMPLATE_SIDE).tolist()
        return width, height

    def select_views(self, indices: Array) -> ObjectClass:
        """Return a copy with only the views at `indices`."""
        crops = None if self.crops is None else self.crops[indices]
        correction_flags = None if self.is_correction is None else self.is_correction[indices]
        return replace(self, views=self.views[indices], crops=crops, is_correction=correction_flags)

    def append_views(self, other: ObjectClass) -> ObjectClass:
        """Return a copy with the views and crops of `other` appended.

        Existing views are subsampled to stay within `MAX_VIEWS`, but corrections are always kept.
        """
        assert other.crops is not None
        correction_flags = self._get_correction_flags()
        regular_indices = np.flatnonzero(~correction_flags)
        max_count = max(MAX_VIEWS - len(other.views) - int(correction_flags.sum()), 1)
        indices = regular_indices[select_evenly(len(regular_indices), max_count)]
        retained = self.select_views(np.union1d(indices, np.flatnonzero(correction_flags)))
        padded_views = (
            np.pad(view, [(CONTEXT_MARGIN,) * 2] * 2 + [(0, 0)]) for view in retained.views
        )
        correction_flags = np.concatenate(
            [retained._get_correction_flags(), other._get_correction_flags()]
        )
        return replace(
            self,
            views=np.concatenate([retained.views, other.views]),
            crops=np.stack(
                [*(padded_views if retained.crops is None else retained.crops), *other.crops]
            ),
            is_correction=correction_flags if correction_flags.any() else None,
        )

    def _validate_array(self, name: str, dtype: type, shape: tuple[int | None, ...]) -> None:
        """Check field `name`, unless it is None. A None in `shape` accepts any length."""
        array = getattr(self, name)
        if array is not None and not (
            array.dtype == dtype
            and array.ndim == len(shape)
            and all(n in (None, actual) for n, actual in zip(shape, array.shape, strict=True))
        ):
            raise InputError(
                f"{self.label}: {name} must be {np.dtype(dtype)} of shape "
                f"{str(shape).replace('None', 'any')}, got {array.dtype} of shape {array.shape}"
            )

    def _get_correction_flags(self) -> Array:
        return np.zeros(len(self.views), bool) if self.is_correction is None else self.is_correction


def _compute_centered_extent(masks: Array) -> Array:
    """Return, per row of `masks`, the length of the centered interval with all true entries."""
    distances = np.abs(np.arange(masks.shape[1]) - (masks.shape[1] - 1) / 2)
    return np.asarray(2 * (masks * distances).max(axis=1) + 1)


def select_evenly(count: int, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced indices in `range(count)`."""
    return np.arange(min(max_count, count)) * count // min(max_count, count)


@dataclass(frozen=True, eq=False)
class ObjectSet:
    """The classes of a recognition task. All views are `PATCH_SIZE` pixels square."""

    name: str
    objects: tuple[ObjectClass, ...]
    backgrounds: tuple[Array, ...] = field(default=(), metadata={"exclude": True})
    """The dataset's negative images. Neither these nor `surroundings` are serialized."""
    surroundings: tuple[Array, ...] = field(default=(), metadata={"exclude": True})
    """The dataset's annotated images, with their boxes blurred."""

    def __post_init__(self) -> None:
        if not 1 <= len(self.objects) <= MAX_CLASSES:
            raise InputError(
                f"{self.name}: must have 1 to {MAX_CLASSES} classes, got {len(self.objects)}"
            )
        ((label, count),) = Counter(self.labels).most_common(1)
        if count > 1:
            raise InputError(f"{self.name}: labels must be unique, got {label!r} {count} times")
        for object_class in self.objects:
            if (side := object_class.views.shape[1]) != PATCH_SIZE:
                raise InputError(
                    f"{self.name}: views must be {PATCH_SIZE}×{PATCH_SIZE} pixels, "
                    f"got {side}×{side} for {object_class.label}"
                )

    @override
    def __repr__(self) -> str:
        view_count = sum(len(object_class.views) for object_class in self.objects)
        return f"<ObjectSet {self.name!r:.80}: classes={len(self.objects)}, views={view_count}>"

    @property
    def labels(self) -> tuple[str, ...]:
        """The class names, in the order of `objects`."""
        return tuple(object_class.label for object_class in self.objects)

    def select_training_views(self) -> ObjectSet:
        """Return the odd-indexed views. A class's only view is also its test view."""
        return self._select_views(lambda count: np.arange(min(1, count - 1), count, 2))

    def select_test_views(self) -> ObjectSet:
        """Return the even-indexed views."""
        return self._select_views(lambda count: np.arange(0, count, 2))

    def subsample_views(self, view_count: int) -> ObjectSet:
        """Return at most `view_count` evenly spaced views of each class."""
        if view_count < 1:
            raise InputError(f"{self.name}: view_count must be at least 1, got {view_count}")
        return self._select_views(lambda count: select_evenly(count, view_count))

    def select_classes(self, labels: Iterable[str]) -> ObjectSet:
        """Return the classes with these `labels`, in the order of this set."""
        requested = set(labels)
        return replace(
            self,
            objects=tuple(
                object_class for object_class in self.objects if object_class.label in requested
            ),
        )

    def with_classes(self, object_classes: Iterable[ObjectClass]) -> ObjectSet:
        """Return a copy with `object_classes` added, replacing classes of the same label."""
        by_label = {
            object_class.label: object_class for object_class in (*self.objects, *object_classes)
        }
        return replace(self, objects=tuple(by_label.values()))

    def _select_views(self, get_indices: Callable[[int], Array]) -> ObjectSet:
        """Keep the views at `get_indices(view_count)` in each class."""
        return replace(
            self, objects=tuple(c.select_views(get_indices(len(c.views))) for c in self.objects)
        )


@cache
def load_builtin_objects() -> ObjectSet:
    """Return the 20 built-in objects, with 72 views each at `PATCH_SIZE`. The result is cached."""

    def load_downscaled_class(label: str) -> ObjectClass:
        strip = premultiply_alpha(_read_builtin_views(label).reshape(-1, SPRITE_SIZE, 2))
        views = unpremultiply_alpha(resize_image(strip, PATCH_SIZE, len(strip) // 2))
        return ObjectClass(label, views.reshape(-1, PATCH_SIZE, PATCH_SIZE, 2))

    return ObjectSet("built-in", tuple(parallel_map(load_downscaled_class, BUILTIN_LABELS)))


@cache
def load_builtin_class(label: str) -> ObjectClass:
    """Return one built-in object at `SPRITE_SIZE`, so that it stays sharp when enlarged."""
    if label not in BUILTIN_LABELS:
        raise InputError(f"label must be one of {', '.join(BUILTIN_LABELS)}, got {label!r}")
    return ObjectClass(label, _read_builtin_views(label))


def get_sprite_sheet_paths(directory: Path, label: str) -> tuple[Path, Path]:
    """Return the paths of an object's gray and alpha sprite sheets (one column of views each)."""
    return directory / f"{label}.jpg", directory / f"{label}-mask.png"


def _read_builtin_views(label: str) -> Array:
    """Read the sprite sheets of `label` as uint8 (views, side, side, 2): gray and alpha."""
    gray, alpha = (
        np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE))
        for path in get_sprite_sheet_paths(RESOURCE_DIRECTORY / "objects", label)
    )
    return cv2.merge([cv2.copyTo(gray, alpha), alpha]).reshape(-1, SPRITE_SIZE, SPRITE_SIZE, 2)


def hash_label(label: str) -> str:
    """Return the `class_id` of a class that was created with this `label`."""
    return blake2b(label.encode(errors="surrogatepass"), digest_size=4).hexdigest()


def validate_label(label: str) -> str:
    """Return `label`, or raise `InputError` if it is blank or exceeds `MAX_LABEL_LENGTH`."""
    if not label.strip() or len(label) > MAX_LABEL_LENGTH:
        raise InputError(
            f"a class name must have 1 to {MAX_LABEL_LENGTH} characters and not be blank, "
            f"got {label!r:.40}"
        )
    return label


def validate_box(box: Corners, shape: tuple[int, ...]) -> Box:
    """Return `box` with sorted corners, rounded and clipped to an image of `shape` (H, W).

    Raises `InputError` if it is not finite, or if a side is shorter than `MIN_BOX_SIDE`.
    """
    if np.shape(box) != (4,) or not np.isfinite(box).all():
        raise InputError(f"box must be four finite numbers, got {box}")
    x0, x1 = sorted(min(max(round(x), 0), shape[1]) for x in box[0::2])
    y0, y1 = sorted(min(max(round(y), 0), shape[0]) for y in box[1::2])
    if min(x1 - x0, y1 - y0) < MIN_BOX_SIDE:
        raise InputError(
            f"box must cover at least {MIN_BOX_SIDE}×{MIN_BOX_SIDE} pixels of the image, "
            f"got {x1 - x0}×{y1 - y0}"
        )
    return Box(x0, y0, x1, y1)
