"""Loading, cropping and packing of background images: the user's and the sample photographs."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby

import cv2
import numpy as np
lazy import skimage.data

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.batch_reading import NamedItem, map_collecting_errors
from hnet_viewer.data.io.decoding import translate_read_errors
from hnet_viewer.data.io.file_listing import FileEntry, list_files
from hnet_viewer.data.io.images import (
    WORKING_SIZE,
    convert_to_image,
    downscale_to_working_size,
    read_preview,
    resize_image,
)
from hnet_viewer.data.object_set import select_evenly
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback, ignore_progress
from hnet_viewer.storage import PathLike

type BackgroundSource = PathLike | Sequence[Array] | None
"""A directory or zip archive of images, the images themselves, or None for the default."""

MAX_BACKGROUNDS = 250
MIN_BACKGROUND_SIDE = 24
_SMALL_IMAGE_SIDE = 320  # Below this side, more images are loaded and packed into mosaics.
_MOSAIC_SIZE = 384
_REFLECT = cv2.BORDER_REFLECT

# Names in `skimage.data`. All are in scikit-image's wheel, and CC0 or in the public domain.
SAMPLE_PHOTOGRAPHS = ("coffee", "rocket", "cat")


def load_backgrounds(
    source: PathLike, progress: ProgressCallback = ignore_progress
) -> tuple[Array, ...]:
    """Load the images in the directory or zip `source`, at the working size.

    Large collections are subsampled evenly, and unusable files are skipped. Raises
    `InputError` if no image is usable.
    """

    def read_background(entry: FileEntry) -> Array:
        with translate_read_errors(entry.name), entry.open() as file:
            return validate_background(read_preview(file, WORKING_SIZE).to_image())

    images, failures = load_image_subset(list_files(source)[0], read_background, progress)
    if not images:
        cause = f"none of its images can be used: {failures[0]}" if failures else "no images found"
        raise InputError(f"{source}: {cause}")
    return tuple(images)


def resolve_backgrounds(
    backgrounds: BackgroundSource, progress: ProgressCallback
) -> tuple[Array, ...]:
    """Load or convert `backgrounds` to grayscale images at the working size; () for None."""
    if backgrounds is None:
        return ()
    if isinstance(backgrounds, str | os.PathLike):
        return load_backgrounds(backgrounds, progress)
    return tuple(
        downscale_to_working_size(convert_to_image(image, "background")) for image in backgrounds
    )


def validate_background(image: Array) -> Array:
    """Return `image`, or raise `InputError` if a side is shorter than `MIN_BACKGROUND_SIDE`."""
    if min(image.shape) < MIN_BACKGROUND_SIDE:
        raise InputError(
            f"a background must be at least {MIN_BACKGROUND_SIDE}×{MIN_BACKGROUND_SIDE} pixels "
            f"at the working size, got {image.shape[1]}×{image.shape[0]}"
        )
    return image


def load_image_subset[Item: NamedItem](
    items: Sequence[Item], read_item: Callable[[Item], Array], progress: ProgressCallback
) -> tuple[list[Array], list[str]]:
    """Return evenly spaced images of `items`, and the error messages of unreadable ones.

    At most `MAX_BACKGROUNDS` are read, or up to 20 times as many if the images are small.
    """

    def read_evenly_spaced(
        max_count: int, progress: ProgressCallback
    ) -> tuple[list[Array], list[str]]:
        selected = [items[index] for index in select_evenly(len(items), max_count)]
        images, failures = [], []
        for results, errors in map_collecting_errors(read_item, selected, progress):
            images += results
            failures += errors
        return images, failures

    max_pixel_count = max(
        (image.size for image in read_evenly_spaced(8, ignore_progress)[0]),
        default=_SMALL_IMAGE_SIDE**2,
    )
    return read_evenly_spaced(
        MAX_BACKGROUNDS * min(max(_SMALL_IMAGE_SIDE**2 // max_pixel_count, 1), 20), progress
    )


def pack_small_images(images: Sequence[Array]) -> tuple[Array, ...]:
    """Return the large `images` unchanged, followed by mosaics of the small ones."""
    small_images = sorted(
        (image for image in images if image.size < _SMALL_IMAGE_SIDE**2 / 2), key=len
    )
    rows = [
        np.hstack(
            [
                cv2.copyMakeBorder(image, 0, len(group[-1]) - len(image), 0, 0, _REFLECT)
                for image in group
            ]
        )
        for group in _group_by_extent(small_images, axis=1)
    ]
    mosaics = []
    for group in _group_by_extent(rows, axis=0):
        width = max(row.shape[1] for row in group)
        mosaics.append(
            np.vstack([cv2.copyMakeBorder(r, 0, 0, 0, width - r.shape[1], _REFLECT) for r in group])
        )
    return (*(image for image in images if image.size >= _SMALL_IMAGE_SIDE**2 / 2), *mosaics)


def _group_by_extent(images: list[Array], axis: int) -> list[list[Array]]:
    """Split `images` into consecutive groups that span about `_MOSAIC_SIZE` along `axis`."""
    group_indices = np.cumsum([0, *(image.shape[axis] for image in images)])[:-1] // _MOSAIC_SIZE
    groups = groupby(zip(group_indices, images, strict=True), key=lambda pair: pair[0])
    return [[image for _, image in group] for _, group in groups]


def crop_square(image: Array, size: int, offset_fraction: float = 0.5) -> Array:
    """Return a `size` × `size` crop of `image`, upscaled if `image` is smaller.

    `offset_fraction` moves the crop from the top left (0) to the bottom right (1).
    """
    height, width = image.shape
    side = min(height, width, size)
    top, left = round(offset_fraction * (height - side)), round(offset_fraction * (width - side))
    return resize_image(image[top : top + side, left : left + side], size, size).clip(0, 1)


def sample_photograph(name: str) -> Array:
    """Return a sample photograph from scikit-image. No built-in model is trained on them.

    Parameters
    ----------
    name : {"coffee", "rocket", "cat"}
        The photograph to load.

    Returns
    -------
    numpy.ndarray
        Gray float32 (H, W) in 0..1, with the longer side at most 640 pixels. Each call returns a
        new array, which may be modified in place.

    Raises
    ------
    InputError
        If `name` is unknown.

    Examples
    --------
    >>> hv.sample_photograph("coffee").shape
    (400, 600)
    """
    if name not in SAMPLE_PHOTOGRAPHS:
        raise InputError(f"name must be one of {', '.join(SAMPLE_PHOTOGRAPHS)}, got {name!r}")
    return _load_cached_photograph(name).copy()


@cache
def _load_cached_photograph(name: str) -> Array:
    return load_skimage_photograph(name)


def load_skimage_photograph(name: str) -> Array:
    """Return the photograph `skimage.data.<name>` as a gray image at the working size."""
    return downscale_to_working_size(convert_to_image(getattr(skimage.data, name)()))
