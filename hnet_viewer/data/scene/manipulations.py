"""Classic stimulus manipulations of vision research, applied to an image."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.data.preparation.segmentation import segment_reliable_foreground
from hnet_viewer.errors import InputError, check_integer

type Manipulation = Literal["none", "negative", "scramble", "silhouette", "outline", "gratings"]

MANIPULATION_TITLES: frozendict[Manipulation, str] = frozendict(
    {
        "none": "None",
        "negative": "Contrast reversal",
        "scramble": "Block scrambling",
        "silhouette": "Silhouette",
        "outline": "Outline",
        "gratings": "Abutting gratings",
    }
)
SHAPE_MANIPULATIONS: tuple[Manipulation, ...] = ("silhouette", "outline", "gratings")
"""The manipulations that depend only on the foreground mask."""
BLOCK_COUNT_RANGE = (2, 16)
DEFAULT_BLOCK_COUNT = 4
_LINE_WIDTH = 2
_GRATING_PERIOD = 6


def manipulate_image(
    image: Array,
    manipulation: Manipulation,
    *,
    mask: Array | None = None,
    block_count: int = DEFAULT_BLOCK_COUNT,
    seed: int = 0,
) -> Array:
    """Apply a classic stimulus manipulation to an image.

    Parameters
    ----------
    image : array_like
        An image, as for `Model.run`.
    manipulation : {"negative", "scramble", "silhouette", "outline", "gratings", "none"}
        "negative" reverses the contrast, and "scramble" moves every block of a grid. The next
        three draw the foreground in black on white: filled, as a contour line, or as an illusory
        contour between abutting gratings.
    mask : array_like, shape (height, width), optional
        The foreground, from 0 to 1. The default is a segmentation against a plain background,
        or else Otsu's threshold.
    block_count : int, default 4
        The number of blocks per side for "scramble", from 2 to 16.
    seed : int, default 0
        Determines the permutation of the blocks.

    Returns
    -------
    ndarray
        A new float32 (height, width) image in 0..1.

    Raises
    ------
    InputError
        If an argument is invalid.

    Examples
    --------
    >>> image = hv.SAMPLES["Single patch"]().image
    >>> model = hv.Model.default()
    >>> model.classify(hv.manipulate_image(image, "negative")).label
    'duck'
    >>> model.classify(hv.manipulate_image(image, "scramble", block_count=4)).rejected
    True
    """
    validate_manipulation(manipulation, block_count, seed)
    image = convert_to_image(image).copy()
    if mask is not None:
        mask = np.asarray(mask)
        if mask.shape != image.shape or mask.dtype.kind not in "biuf":
            raise InputError(
                f"mask must be a numeric array of shape {image.shape}, "
                f"got {mask.dtype} {mask.shape}"
            )
        if not 0 <= mask.min() <= mask.max() <= 1:
            raise InputError(
                f"mask must have values from 0 to 1, got {mask.min():g} to {mask.max():g}"
            )
    return apply_manipulation(image, manipulation, mask, (), block_count, seed)


def validate_manipulation(manipulation: str, block_count: int, seed: int) -> None:
    """Raise `InputError` unless the arguments are valid for `manipulate_image`."""
    if manipulation not in tuple(MANIPULATION_TITLES):
        raise InputError(
            f"manipulation must be one of {', '.join(MANIPULATION_TITLES)}, "
            f"got {manipulation!r:.60}"
        )
    check_integer("block_count", block_count, *BLOCK_COUNT_RANGE)
    check_integer("seed", seed, 0, 2**64)


def apply_manipulation(
    image: Array,
    manipulation: Manipulation,
    mask: Array | None,
    boxes: Sequence[Box],
    block_count: int,
    seed: int,
) -> Array:
    """Return the manipulated `image`, which is `image` itself for "none".

    "scramble" permutes the blocks within each of `boxes`, or within the whole image if there are
    none. A `mask` of None is estimated from `image`.
    """
    if manipulation == "none":
        return image
    if manipulation == "negative":
        return 1 - image
    if manipulation == "scramble":
        result = image.copy()
        for region in [get_box_view(result, box) for box in boxes] or [result]:
            _scramble_blocks(region, block_count, seed)
        return result
    mask = estimate_foreground(image) if mask is None else mask.astype(np.float32)
    if manipulation == "outline":
        kernel = np.ones((_LINE_WIDTH + 1, _LINE_WIDTH + 1), np.uint8)
        mask = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, kernel)
    elif manipulation == "gratings":
        phases = np.arange(len(mask))[:, None] + _GRATING_PERIOD // 2 * (mask > 0.5)
        mask = (phases % _GRATING_PERIOD < _LINE_WIDTH).astype(np.float32)
    return np.asarray(1 - mask)


def estimate_foreground(image: Array) -> Array:
    """Return a float32 foreground mask of `image`.

    Without a plain background, it is the side of Otsu's threshold that is rarer on the border.
    """
    if (mask := segment_reliable_foreground(image[..., None])) is not None:
        return mask
    smoothed = cv2.GaussianBlur(image, (0, 0), max(max(image.shape) / 256, 1))
    gray = np.rint(255 * smoothed).astype(np.uint8)
    _, mask = cv2.threshold(gray, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return np.asarray(mask != (border.mean() > 0.5), np.float32)


def get_box_view(image: Array, box: Box) -> Array:
    """Return the writable view of the part of `box` that is inside `image`. It may be empty."""
    x0, y0, x1, y1 = (max(round(coordinate), 0) for coordinate in box)
    return image[y0:y1, x0:x1]


def _scramble_blocks(region: Array, block_count: int, seed: int) -> None:
    """Permute the blocks of `region` in place. Leftover rows and columns are unchanged."""
    height, width = (side // block_count for side in region.shape)
    grid = region[: block_count * height, : block_count * width]
    blocks = grid.reshape(block_count, height, block_count, width).swapaxes(1, 2).copy()
    cycle = np.random.default_rng(seed).permutation(block_count**2)  # One cycle has no fixed point.
    targets, sources = (np.divmod(indices, block_count) for indices in (cycle, np.roll(cycle, 1)))
    blocks[targets] = blocks[sources]
    grid[:] = blocks.swapaxes(1, 2).reshape(grid.shape)
