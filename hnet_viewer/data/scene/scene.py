"""The `Scene`, which represents every input: a photograph, composition, pattern or drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, override

import cv2
import numpy as np

from hnet_viewer import storage
from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import crop_square
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import WorkingImage, is_image, resize_image
from hnet_viewer.data.io.pixels import MAX_PIXELS, fit_size
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import (
    MAX_SIDE,
    Effects,
    ObjectInstance,
    Shape,
    Stroke,
)
from hnet_viewer.data.scene.manipulations import (
    SHAPE_MANIPULATIONS,
    apply_manipulation,
    estimate_foreground,
    get_box_view,
)
from hnet_viewer.errors import InputError

MAX_ITEMS = 5000
RANDOM_SCENE_NAME = "Random scene"
_MAX_DETAIL_BLUR = 2  # A stronger blur removes all detail finer than a background pixel.


@dataclass(frozen=True)
class GroundTruthBox:
    """The true location of an object: the center (`x`, `y`) and `size` of its window, in pixels."""

    label: str
    x: float
    y: float
    size: float = PATCH_SIZE
    aspect: float | None = None
    """Width / height of an annotated box. If set, detections are matched by overlap (IoU)."""

    def __post_init__(self) -> None:
        if not min(self.size, self.aspect or 1) > 0:
            raise InputError(
                f"size and aspect of a box of {self.label!r} must be positive, "
                f"got {self.size} and {self.aspect}"
            )

    @property
    def box(self) -> Box:
        """The bounding box in corner coordinates."""
        return Box.from_longer_side(self.x, self.y, self.size, self.aspect or 1)


@dataclass(frozen=True, eq=False)
class Scene:
    """An immutable background image with items drawn on it. Edit it with `dataclasses.replace`.

    Attributes
    ----------
    image : numpy.ndarray
        The rendered model input, float32 (H, W) in 0..1.
    background : numpy.ndarray
        float32 (H, W) in 0..1, at most `MAX_SIDE` pixels a side.
    items : tuple of ObjectInstance, Shape or Stroke
        The items in drawing order, bottom first.
    effects : Effects
        A manipulation, lighting, blur and noise, applied after the items are drawn.
    name : str
        The display name.
    has_ground_truth : bool
        Whether `ground_truth` lists every object in the scene.
    file_size : tuple of int or None
        The (width, height) of the file that `background` was downscaled from.

    Examples
    --------
    >>> hv.SAMPLES["Coffee table"]()
    <Scene 'Coffee table': 512×512 pixels, 5 items>
    """

    background: Array
    items: tuple[ObjectInstance | Shape | Stroke, ...] = ()
    effects: Effects = field(default_factory=Effects)
    name: str = ""
    has_ground_truth: bool = False
    file_size: tuple[int, int] | None = None
    annotations: tuple[GroundTruthBox, ...] = ()
    """The ground truth of objects that are part of `background`."""
    color: Array | None = None
    """The background as uint8 RGB, for display only."""
    is_single_object: bool = False
    """Whether the image shows one object, and is input to classification instead of detection."""
    document_id: storage.DocumentId = storage.create_document_id_field()
    original: Array | None = None
    """The full-resolution background as uint8 gray, in which small objects are detected."""

    def __post_init__(self) -> None:
        background = self.background
        if not is_image(background) or max(background.shape) > MAX_SIDE:
            raise InputError(
                "background must be a writable, C-contiguous float32 (H, W) array with values in "
                f"0..1 and sides of at most {MAX_SIDE} pixels, got {_describe_array(background)}"
            )
        color_shape = (*background.shape, 3)
        if self.color is not None and (
            self.color.dtype != np.uint8 or self.color.shape != color_shape
        ):
            raise InputError(
                f"color must be uint8 {color_shape}, got {_describe_array(self.color)}"
            )
        if len(self.items) > MAX_ITEMS:
            raise InputError(
                f"items must have at most {MAX_ITEMS:,} objects, shapes and strokes, "
                f"got {len(self.items):,}"
            )
        if self.file_size and not all(0 < side < 2**31 for side in self.file_size):
            raise InputError(
                f"file_size must have sides from 1 to 2**31 - 1 pixels, got {self.file_size}"
            )
        if self.original is not None and not _is_original_of(self.original, background):
            raise InputError(
                f"original must be a uint8 (H, W) enlargement of background {background.shape} "
                f"with the same aspect ratio, got {_describe_array(self.original)}"
            )

    @override
    def __repr__(self) -> str:
        height, width = self.background.shape
        items = format_count(len(self.items), "item")
        return f"<Scene {self.name!r:.80}: {width}×{height} pixels, {items}>"

    @staticmethod
    def from_working_image(working_image: WorkingImage, name: str) -> Scene:
        """Create a scene with `working_image` as its background and no items."""
        return Scene(
            working_image.image, name=name, file_size=working_image.file_size
        ).with_background(working_image)

    def with_background(self, working_image: WorkingImage) -> Scene:
        """Return a copy with `working_image` as the background, and the same items and effects."""
        return replace(
            self,
            background=working_image.image,
            color=working_image.color,
            original=working_image.original,
        )

    def with_effects(self, **changes: Any) -> Scene:
        """Return a copy in which the given fields of `effects` are replaced."""
        return replace(self, effects=replace(self.effects, **changes))

    @cached_property
    def color_image(self) -> Array | None:
        """uint8 RGB for display, gray where `image` is modified. None if `color` is None."""
        if self.color is None or self.image is self.background:
            return self.color
        gray = np.rint(255 * self.image).astype(np.uint8)[..., None]
        return np.where((self.image == self.background)[..., None], self.color, gray)

    @cached_property
    def image(self) -> Array:
        """The model input, float32 (H, W): `background` with the items and effects applied.

        If there are none, it is the same array as `background`.
        """
        return self.effects.apply_to(self._apply_manipulation(self._draw_items(self.background)))

    def render_full_image(self) -> Array:
        """Return `image` at the size of `original`, with its detail wherever nothing was drawn."""
        if self.original is None:
            return self.image
        height, width = self.original.shape
        if self.effects.blur > _MAX_DETAIL_BLUR or self.effects.manipulation in SHAPE_MANIPULATIONS:
            return resize_image(self.image, width, height).clip(0, 1)
        full_image = np.divide(self.original, 255, dtype=np.float32)
        if (canvas := self._draw_items(self.background)) is not self.background:
            mask = (canvas != self.background).view(np.uint8)
            mask = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            np.copyto(
                full_image, resize_image(canvas, width, height).clip(0, 1), where=mask.view(bool)
            )
        scale = width / self.background.shape[1]
        return self.effects.apply_to(self._apply_manipulation(full_image, scale), scale)

    def render_for_box(self, box: Box) -> tuple[Array, Box]:
        """Return `render_full_image()`, and `box` converted to its pixels."""
        full_image = self.render_full_image()
        scale_y, scale_x = np.divide(full_image.shape, self.background.shape).tolist()
        return full_image, box.scale_by(scale_x, scale_y)

    def compute_foreground(self) -> Array | None:
        """Return the opacity of the items, plus the estimated foreground of each annotation.

        Return None for a photograph without ground truth, whose foreground is unknown.
        """
        if not self.ground_truth and np.ptp(self.background):
            return None
        if not self.ground_truth:  # In a drawing, a shape in the background's gray is a hole.
            return np.asarray(self._draw_items(self.background) != self.background, np.float32)
        black = np.zeros_like(self.background)
        mask = 1 - (self._draw_items(black + 1) - self._draw_items(black))
        for annotation in self.annotations:
            if (region := get_box_view(mask, annotation.box)).size:
                foreground = estimate_foreground(get_box_view(self.background, annotation.box))
                np.maximum(region, foreground, out=region)
        return np.asarray(mask.clip(0, 1))

    def _apply_manipulation(self, image: Array, scale: float = 1) -> Array:
        """Manipulate `image`, which has `scale` pixels per pixel of `background`.

        Each object is scrambled within its own box, so that the ground truth remains valid.
        """
        effects = self.effects
        mask = self.compute_foreground() if effects.manipulation in SHAPE_MANIPULATIONS else None
        boxes = [ground_truth.box.scale_by(scale, scale) for ground_truth in self.ground_truth]
        return apply_manipulation(
            image, effects.manipulation, mask, boxes, effects.block_count, effects.seed
        )

    def _draw_items(self, background: Array) -> Array:
        """Return a copy of `background` with the visible items, or the same array if none."""
        visible_items = [item for item in self.items if not _edits_confidence(item)]
        canvas = background.copy() if visible_items else background
        for item in visible_items:
            if not isinstance(item, Stroke):
                item.draw_on(canvas)
            elif item.tool == "brush":
                item.draw_on(canvas, item.value)
            else:
                eraser_mask = np.zeros(canvas.shape, np.uint8)
                item.draw_on(eraser_mask, 1)
                np.copyto(canvas, background, where=eraser_mask.view(bool))
        return canvas

    @cached_property
    def confidence(self) -> Array | None:
        """The confidence (H, W): 0 where strokes suppress edges, else 1. None if it is all 1."""
        strokes = [s for s in self.items if isinstance(s, Stroke) and _edits_confidence(s)]
        if not strokes:
            return None
        confidence = np.ones_like(self.background)
        for stroke in strokes:
            stroke.draw_on(confidence, stroke.tool == "restore")
        return None if confidence.all() else confidence

    @property
    def ground_truth(self) -> tuple[GroundTruthBox, ...]:
        """`annotations`, followed by a box for each of `visible_instances`."""
        return self.annotations + tuple(
            GroundTruthBox(instance.object_class.label, instance.x, instance.y, instance.size)
            for instance in self.visible_instances
        )

    @property
    def visible_instances(self) -> tuple[ObjectInstance, ...]:
        """The object instances whose center is inside the image."""
        height, width = self.background.shape
        return tuple(
            item
            for item in self.items
            if isinstance(item, ObjectInstance) and 0 <= item.x <= width and 0 <= item.y <= height
        )

    def find_item_at(self, x: float, y: float) -> int | None:
        """Return the index of the topmost object instance or shape at (`x`, `y`), or None."""
        for index, item in reversed(list(enumerate(self.items))):
            if not isinstance(item, Stroke) and item.contains_point(x, y):
                return index
        return None


def _describe_array(array: Array) -> str:
    """Return the dtype, shape and value range of `array`, for an error message."""
    has_range = array.size and array.dtype.kind in "iuf"
    value_range = f" with values in {array.min():g}..{array.max():g}" if has_range else ""
    return f"{array.dtype} {array.shape}{value_range}"


def _is_original_of(original: Array, background: Array) -> bool:
    """Return whether the dtype and shape of `original` fit a larger version of `background`.

    Pixel values are not compared.
    """
    return (
        (original.dtype == np.uint8 and original.ndim == 2)
        and background.size < original.size <= MAX_PIXELS
        and fit_size(len(original), original.shape[1], max(background.shape)) == background.shape
    )


def _edits_confidence(item: ObjectInstance | Shape | Stroke) -> bool:
    return isinstance(item, Stroke) and item.tool in ("suppress", "restore")


def generate_random_scene(
    objects: ObjectSet,
    backgrounds: Sequence[Array],
    rng: np.random.Generator,
    object_count: int = 5,
    size: int = 512,
    view_sizes: Mapping[str, int] = frozendict(),
) -> Scene:
    """Place `object_count` random, non-overlapping views on a random `size` × `size` background.

    Positions are whole pixels, and a class repeats only if there are too few classes.
    `view_sizes` maps a label to the side of its views in pixels (default `PATCH_SIZE`).
    Raises `InputError` if the objects do not fit.
    """
    background = crop_square(backgrounds[int(rng.integers(len(backgrounds)))], size, rng.random())
    side = max(view_sizes.get(label, PATCH_SIZE) for label in objects.labels)
    is_free = np.ones((max(size - side + 1, 0),) * 2, bool)  # Valid top-left corners.
    instances = []
    for index in np.resize(rng.permutation(len(objects.objects)), object_count):
        if not is_free.any():
            raise InputError(
                f"object_count={object_count} non-overlapping objects of {side} pixels do not fit "
                f"in a scene of size={size}"
            )
        top, left = divmod(int(rng.choice(np.flatnonzero(is_free))), len(is_free))
        is_free[max(top - side + 1, 0) : top + side, max(left - side + 1, 0) : left + side] = False
        object_class = objects.objects[index]
        view_index = int(rng.integers(len(object_class.views)))
        view_size = view_sizes.get(object_class.label, PATCH_SIZE)
        instances.append(
            ObjectInstance(object_class, view_index, left + side / 2, top + side / 2, view_size)
        )
    return Scene(background, tuple(instances), name=RANDOM_SCENE_NAME, has_ground_truth=True)
