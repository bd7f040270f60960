"""One sample of a dataset: an image with its class label and masks, or its bounding boxes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.lazy_images import ImageGeometry, LazyImage
from hnet_viewer.data.datasets.masks import binarize_mask
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import RawPixels, resize_image
from hnet_viewer.data.io.pixels import TRANSPOSED_ORIENTATIONS
from hnet_viewer.errors import InputError


class LabeledBox(NamedTuple):
    """A ground-truth bounding box with its class. It may extend past the image border.

    Attributes
    ----------
    label : str
        The class name.
    x0, y0 : float
        The left and top edges in pixels, inclusive.
    x1, y1 : float
        The right and bottom edges in pixels, exclusive.
    ignore : bool
        Whether the box is a crowd or marked as difficult, and so is neither trained on nor scored.
    crowd : bool
        Whether the box covers a group of objects, as with COCO's `iscrowd`.
    """

    label: str
    x0: float
    y0: float
    x1: float
    y1: float
    ignore: bool = False
    crowd: bool = False

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """The coordinates (x0, y0, x1, y1)."""
        return self.x0, self.y0, self.x1, self.y1


class ImageAnnotation(NamedTuple):
    """The boxes of one image, in the coordinates of the annotation file `origin`."""

    origin: str
    boxes: tuple[LabeledBox, ...] = ()
    size: tuple[float, float] = (0, 0)
    """The (width, height) of the image when it was annotated; (0, 0) if not stated."""
    relative: bool = False
    """Whether the coordinates are fractions of the image width and height."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One image of a dataset, with a class label or with bounding boxes.

    A sample with neither is a negative (clutter). Members that read the image file raise
    `InputError` if it is unreadable.

    Attributes
    ----------
    name : str
        The path within the dataset.
    label : str or None
        The class of the whole image.
    boxes : tuple of LabeledBox
        The bounding boxes, in pixels after EXIF orientation.
    size : tuple of int
        The (width, height) in pixels after EXIF orientation.

    Examples
    --------
    >>> sample = hv.read_dataset({"duck": [np.zeros((48, 64))]}).training[0]
    >>> sample
    <Sample 'duck[0]': label 'duck'>
    >>> sample.label, sample.size, sample.boxes
    ('duck', (64, 48), ())
    """

    lazy_image: LazyImage
    label: str | None = None
    masks: tuple[LazyImage, ...] = ()
    annotation: ImageAnnotation = ImageAnnotation("")  # noqa: RUF009

    @override
    def __repr__(self) -> str:
        content = "no object"
        if self.label:
            content = f"label {self.label!r:.60}"
        elif self.annotation.boxes:
            content = format_count(len(self.annotation.boxes), "box")
        return f"<Sample {self.name!r:.100}: {content}>"

    @property
    def name(self) -> str:
        """The path within the dataset."""
        return self.lazy_image.name

    @property
    def labels(self) -> tuple[str, ...]:
        """The image's label, or the label of each box. Does not read the image."""
        return (self.label,) if self.label else tuple(box.label for box in self.annotation.boxes)

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels after EXIF orientation."""
        return self.lazy_image.geometry.size

    def load_pixels(self, max_size: int) -> RawPixels:
        """Decode the image with color and alpha, downscaled to at most `max_size` pixels a side."""
        return self.lazy_image.load_pixels(max_size)

    def image(self) -> Array:
        """Decode the image as `read_image` does: grayscale, full size, EXIF orientation applied.

        Returns
        -------
        numpy.ndarray
            float32 values in 0..1, of shape (height, width).

        Raises
        ------
        InputError
            If the file cannot be read or decoded.

        Examples
        --------
        >>> sample = hv.read_dataset({"duck": [np.zeros((48, 64))]}).training[0]
        >>> sample.image().shape
        (48, 64)
        """
        return self.lazy_image.load_gray()

    def load_mask(self, width: int, height: int) -> Array | None:
        """Return the union of the masks, of shape (height, width), or None if there are no masks.

        The foreground is 1 and the background 0. Raises `InputError` if a mask has another aspect
        ratio, or if the union is empty.
        """
        if not self.masks:
            return None
        for mask in self.masks:
            if not _have_same_aspect_ratio(mask.geometry.size, (width, height)):
                raise InputError(
                    f"{self.name}: its mask {mask.name} must have the image's aspect ratio "
                    f"({width}:{height}), got {mask.geometry.width}×{mask.geometry.height}"
                )
        # Binarize at full size, since downscaling would blend class ids.
        foregrounds = [
            binarize_mask(mask.load_pixels(max(mask.geometry.size))) for mask in self.masks
        ]
        union: Array = np.max(
            [resize_image(foreground, width, height) for foreground in foregrounds], axis=0
        )
        if not union.any():
            raise InputError(f"{self.name}: its mask {self.masks[0].name} is empty")
        return union

    @cached_property
    def boxes(self) -> tuple[LabeledBox, ...]:
        """The bounding boxes, in pixels after EXIF orientation."""
        boxes, annotated_size = self.annotation.boxes, self.annotation.size
        if not boxes:
            return ()
        geometry = self.lazy_image.geometry
        corners = np.array([box.corners for box in boxes], float).reshape(-1, 2, 2)
        if self.annotation.relative:
            corners *= self.size
        elif min(annotated_size) > 0:
            corners = self._transform_corners(corners, annotated_size, geometry)
        return tuple(
            box._replace(x0=x0, y0=y0, x1=x1, y1=y1)
            for box, (x0, y0, x1, y1) in zip(boxes, corners.reshape(-1, 4).tolist(), strict=True)
        )

    def _transform_corners(
        self, corners: Array, annotated_size: tuple[float, float], geometry: ImageGeometry
    ) -> Array:
        """Map `corners` (box_count, 2, 2) from an image of `annotated_size` to this image.

        The image may have been resized since, or annotated without its EXIF orientation.
        Raises `InputError` if neither explains `annotated_size`.
        """
        if not _have_same_aspect_ratio(annotated_size, self.size):
            is_transposed = geometry.orientation in TRANSPOSED_ORIENTATIONS
            if not (is_transposed and _have_same_aspect_ratio(annotated_size[::-1], self.size)):
                raise InputError(
                    f"{self.name}: is {geometry.width}×{geometry.height}, but its boxes in "
                    f"{self.annotation.origin} are for {annotated_size[0]:g}×{annotated_size[1]:g}"
                )
            corners, annotated_size = corners[..., ::-1], annotated_size[::-1]
            mirrored = geometry.orientation in (6, 7), geometry.orientation in (7, 8)
            corners = np.sort(np.where(mirrored, annotated_size - corners, corners), axis=1)
        return np.asarray(corners * np.divide(self.size, annotated_size))


def _have_same_aspect_ratio(size: tuple[float, float], other_size: tuple[float, float]) -> bool:
    """Return whether two sizes have the same aspect ratio, to within 1 pixel on each side."""
    return abs(size[0] * other_size[1] - size[1] * other_size[0]) <= max(sum(size), sum(other_size))
