"""Segmentation masks: detecting mask files, pairing them with images, and binarizing them."""

import re
from collections import defaultdict

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.image_index import ImageIndex
from hnet_viewer.data.datasets.lazy_images import FileImage
from hnet_viewer.data.datasets.naming import strip_suffix
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.data.io.images import RawPixels
from hnet_viewer.errors import InputError

_MASK_DIRECTORY_PATTERN = re.compile(
    r"(?i)(?:^|[ _-])(?:masks?|segmentation(?:s|class|object)?|mattes|trimaps|silhouettes"
    r"|labels|annotations|gt|ground[ _-]?truth)$"
)
_MASK_KEYWORD = "(?:masks?|seg|segmentation|matte|alpha|gt|label)"
_MASK_NAME_PATTERN = re.compile(
    rf"(?i)[ ._-]{_MASK_KEYWORD}(?=$|[ ._-])|(?<=[0-9]){_MASK_KEYWORD}$"
    rf"|^{_MASK_KEYWORD}(?![a-z])[ ._-]?"
)
_MAX_MASK_SIZE = 1024
_MAX_CLASS_IDS = 24
_VOID_ID = 255  # Pascal VOC's id for the unlabeled outline of an object.


def pair_masks(files: list[FileEntry]) -> tuple[dict[FileEntry, list[FileEntry]], list[FileEntry]]:
    """Return each image in `files` with its masks, and the masks that have no image.

    A keyword in the path is not sufficient, since `face_mask/` may be a class. Files with the
    same keywords are masks only if their histograms fit and at least one matches an image.
    """
    files_by_keywords = defaultdict(list)
    for entry in files:
        files_by_keywords[_find_mask_keywords(entry)].append(entry)
    min_keyword_count = min(map(len, files_by_keywords), default=0)
    groups = [
        group
        for keywords, group in files_by_keywords.items()
        if len(keywords) > min_keyword_count and any(map(_has_mask_histogram, group[:3]))
    ]
    masks = {entry for group in groups for entry in group}
    index = ImageIndex([entry for entry in files if entry not in masks] if masks else [])
    image_by_mask: dict[FileEntry, FileEntry | None] = {}
    for group in groups:
        if any((matches := {mask: _find_masked_image(mask, index) for mask in group}).values()):
            image_by_mask |= matches
    masks_by_image: dict[FileEntry, list[FileEntry]] = {
        entry: [] for entry in files if entry not in image_by_mask
    }
    for mask, image in image_by_mask.items():
        if image:
            masks_by_image[image].append(mask)
    return masks_by_image, [mask for mask, image in image_by_mask.items() if not image]


def binarize_mask(mask: RawPixels) -> Array:
    """Return a float32 array that is 1 on the foreground of `mask` and 0 on its background.

    The background value is 0, unless the border is uniform or the mask is a trimap; then it is
    the median of the border. A mask larger than `_MAX_MASK_SIZE` is subsampled.
    """
    step = max(mask.values.shape[:2]) // _MAX_MASK_SIZE + 1
    channels = np.moveaxis(mask.values[::step, ::step], 2, 0).astype(np.float32)
    color, alpha = (channels, None) if len(channels) % 2 else (channels[:-1], channels[-1])
    has_alpha = alpha is not None and alpha.min() < alpha.max()
    values = np.nan_to_num(channels[-1] if has_alpha else color.max(axis=0))
    levels = np.unique(values)
    # Lossy compression and antialiasing add levels. Without them, every class id counts.
    is_exact = len(levels) <= _MAX_CLASS_IDS and not ((levels > 240) & (levels < _VOID_ID)).any()
    tolerance = 0 if is_exact else 0.2
    border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    background, value_range = np.percentile(border, 50, method="nearest"), np.ptp(levels)
    has_uniform_border = np.mean(abs(border - background) <= tolerance * value_range) > 0.95
    is_trimap = is_exact and levels[0] > 0
    difference = (
        abs(values - background) if value_range and (has_uniform_border or is_trimap) else values
    )
    foreground = difference > tolerance * difference.max()
    is_void = values == _VOID_ID
    if is_exact and levels[levels < _VOID_ID].max(initial=0) < 100:
        labeled = foreground & ~is_void
        foreground = labeled if labeled.sum() > is_void.sum() else foreground
    return np.asarray(foreground, np.float32)


def _find_mask_keywords(entry: FileEntry) -> tuple[str, ...]:
    """Return the mask keywords in the directories and the file name of `entry`."""
    *directories, name = entry.parts
    directory_keywords = (
        f"{word}/"
        for directory in directories
        for word in _MASK_DIRECTORY_PATTERN.findall(directory)
    )
    return (*directory_keywords, *_MASK_NAME_PATTERN.findall(strip_suffix(name)))


def _has_mask_histogram(entry: FileEntry) -> bool:
    """Return whether 3 of 16 histogram bins hold over 90% of the pixels."""
    try:
        counts, _ = np.histogram(FileImage(entry).load_pixels(256).to_image(), 16)
    except InputError:
        return True  # Unreadable, so rely on the file name.
    return bool(np.sort(counts)[-3:].sum() > 0.9 * counts.sum())


def _find_masked_image(mask: FileEntry, index: ImageIndex) -> FileEntry | None:
    """Return the image in `index` that `mask` belongs to by its name, or None."""
    *directories, name = mask.parts
    base_name = _MASK_NAME_PATTERN.sub("", strip_suffix(name))
    names = [
        base_name,
        *(
            re.sub(f"(?i){_MASK_KEYWORD}", word, strip_suffix(name))
            for word in ("img", "image", "rgb")
        ),
    ]
    directory_hints = [_MASK_DIRECTORY_PATTERN.sub("", directory) for directory in directories]
    return next(
        filter(None, (index.find_image(name, mask, directory_hints) for name in names)), None
    )
