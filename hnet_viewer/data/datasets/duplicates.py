"""Near-duplicate image detection, used to report data leakage between splits."""

from collections.abc import Sequence

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.lazy_images import LazyImage
from hnet_viewer.data.io.batch_reading import map_collecting_errors
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

_DECODED_SIZE = 256
_THUMBNAIL_SIZE = 24
_MAX_GRAY_DIFFERENCE = 3  # Out of 255. JPEG compression changes a thumbnail by less.


def find_duplicates(
    images: Sequence[LazyImage],
    originals: Sequence[LazyImage],
    progress: ProgressCallback = ignore_progress,
) -> list[LazyImage]:
    """Return the `images` whose thumbnail matches that of one of `originals`.

    The comparison is independent of file format and resolution. Unreadable images are skipped.
    """
    if not (original_thumbnails := _load_thumbnails(originals, scale_progress(progress, 0, 0.5))):
        return []
    thumbnails = np.stack(list(original_thumbnails.values()))
    means = thumbnails.mean(axis=1)

    def is_duplicate(thumbnail: Array) -> bool:
        candidates = thumbnails[abs(means - thumbnail.mean()) <= 1]
        return bool((abs(candidates - thumbnail).max(axis=1) <= _MAX_GRAY_DIFFERENCE).any())

    image_thumbnails = _load_thumbnails(images, scale_progress(progress, 0.5, 1))
    return [image for image, thumbnail in image_thumbnails.items() if is_duplicate(thumbnail)]


def _load_thumbnails(
    images: Sequence[LazyImage], progress: ProgressCallback
) -> dict[LazyImage, Array]:
    """Return a flattened gray thumbnail, with values in 0..255, for each readable image."""

    def load_thumbnail(image: LazyImage) -> tuple[LazyImage, Array]:
        gray = resize_image(
            image.load_pixels(_DECODED_SIZE).to_image(), _THUMBNAIL_SIZE, _THUMBNAIL_SIZE
        )
        return image, np.rint(255 * gray).astype(np.int16).ravel()

    return dict(
        pair
        for pairs, _ in map_collecting_errors(load_thumbnail, images, progress)
        for pair in pairs
    )
