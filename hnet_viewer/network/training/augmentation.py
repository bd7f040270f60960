"""Data augmentation: mosaics of randomly distorted views, composited onto clutter.

One mosaic needs a few calls instead of a few per view. It also shows each view as in
detection: with clutter around its window, and at any offset from the cell grid.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.preparation.views import PATCH_SIZE

CELL_SIZE = 4
"""Pixels per C² cell in the networks that training creates."""
WINDOW_CELLS = PATCH_SIZE // CELL_SIZE
MOSAIC_SIZE = 528
"""Side of a mosaic in pixels, which the tiles of layer 3 cover exactly."""
_MARGIN = 8
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

# Maximum change of log scale, and of stretch and shear for segmented views and photographs.
SCALE_JITTER, STRETCH_JITTER, PHOTO_STRETCH_JITTER = 0.12, 0.04, 0.12
GAIN_JITTER = 0.25
"""Standard deviation of a view's log₂ gain."""
# Per mosaic: a uniform background, Gaussian blur, and additive noise.
UNIFORM_PROBABILITY, BLUR_PROBABILITY, NOISE_PROBABILITY = 0.08, 0.15, 0.15
# Per view: no resampling, the original surroundings, and partial occlusion.
UNWARPED_PROBABILITY, CONTEXT_PROBABILITY, OCCLUSION_PROBABILITY = 0.25, 0.4, 0.35
MASK_HOLE_PROBABILITY = 0.15
"""Probability that a segmented view's dark pixels are transparent, as after thresholding."""


@dataclass(frozen=True, eq=False)
class ViewStack:
    """All views of an object set as one uint8 array (n, h, w, 2), with their class indices."""

    pixels: Array
    classes: Array

    @staticmethod
    def from_objects(objects: ObjectSet) -> ViewStack:
        """Concatenate the views of all classes of `objects`."""
        views = [object_class.views for object_class in objects.objects]
        return ViewStack(np.concatenate(views), np.repeat(range(len(views)), list(map(len, views))))

    def composite_on_gray(self, indices: Array | slice, gray_level: float = 0) -> Array:
        """Alpha-blend the views at `indices` onto a uniform `gray_level`, as float32 (n, h, w)."""
        planes = np.moveaxis(self.pixels[indices], -1, 0)
        gray, alpha = np.multiply(planes, np.float32(1 / 255), order="C")
        return np.asarray((gray - gray_level) * alpha + gray_level)


class AugmentationSpec(NamedTuple):
    """A pose: a view or crop, with the settings that it is rendered with."""

    pixels: Array
    box_size: tuple[float, float]
    """Width and height of the object in pixels."""
    has_context: bool = False
    """Whether the pixels around the object are its original surroundings."""
    mirrored: bool = False
    angle: float = 0
    """Base in-plane rotation in degrees."""
    rotation_jitter: float = 0
    """Maximum random rotation in degrees, in either direction from `angle`."""
    zoom: float = 1


@dataclass(frozen=True)
class MosaicGrid:
    """Tile layout of a mosaic for windows of (rows, columns) C² cells."""

    window: tuple[int, int]

    @property
    def tile_size(self) -> Array:
        """Width and height of a tile in pixels."""
        return np.asarray(CELL_SIZE * np.array(self.window[::-1]) + 2 * _MARGIN)

    @property
    def tile_corners(self) -> Array:
        """Top-left (x, y) of each tile, in row-major order."""
        column_count, row_count = MOSAIC_SIZE // self.tile_size
        return np.asarray(
            np.column_stack(np.divmod(range(column_count * row_count), column_count)[::-1])
            * self.tile_size
        )

    def __len__(self) -> int:
        return int((MOSAIC_SIZE // self.tile_size).prod())


class MosaicImage(NamedTuple):
    """A training image with one view per tile."""

    image: Array
    centers: Array
    """Center (x, y) of each view, in pixels."""


def sample_systematic(weights: Array, count: int, rng: Generator) -> Array:
    """Draw `count` shuffled indices in proportion to `weights`, by systematic sampling."""
    order = rng.permutation(len(weights))
    offsets = (np.arange(count) + rng.random()) / count * weights.sum()
    positions = np.searchsorted(np.cumsum(weights[order]), offsets).clip(0, len(weights) - 1)
    return np.asarray(rng.permutation(order[positions]))


def render_plain_mosaic(poses: Sequence[AugmentationSpec], grid: MosaicGrid) -> MosaicImage:
    """Render `poses` without random distortion, in their original surroundings or on gray."""
    count = len(poses)
    appearances = np.tile(np.eye(1, 8, dtype=np.float32), (count, 1))
    appearances[:, 2] = [-pose.has_context for pose in poses]
    background = np.full((MOSAIC_SIZE, MOSAIC_SIZE), 0.5, np.float32)
    return _render_mosaic(poses, grid, np.zeros((count, 6)), appearances, background, background)


def render_augmented_mosaic(
    poses: Sequence[AugmentationSpec],
    grid: MosaicGrid,
    clutter: Sequence[Array],
    rng: Generator,
    occlusion_probability: float = OCCLUSION_PROBABILITY,
) -> MosaicImage:
    """Render `poses` with random affine warps, lighting, occlusion, blur and noise.

    The background is one of the `clutter` mosaics, or occasionally a uniform gray.
    """
    count = len(poses)
    has_context, rotation_jitter, angle = np.array(
        [(p.has_context, p.rotation_jitter, p.angle) for p in poses], float
    ).T

    def sample_mask(probability: float) -> Array:
        return np.asarray(rng.random(count) < probability)

    amplitudes = SCALE_JITTER, 1, 1, 1, CELL_SIZE / 2, CELL_SIZE / 2
    transforms = rng.uniform(-1, 1, (count, 6)) * amplitudes
    transforms[:, 1:3] *= np.where(has_context, PHOTO_STRETCH_JITTER, STRETCH_JITTER)[:, None]
    transforms[:, 3] *= rotation_jitter
    is_unwarped = sample_mask(UNWARPED_PROBABILITY) & (angle == 0)
    transforms[is_unwarped] = np.rint(transforms[is_unwarped]) * (0, 0, 0, 0, 1, 1)

    gain, brightness = GAIN_JITTER * rng.standard_normal((2, count))
    cutoffs = sample_mask(MASK_HOLE_PROBABILITY) * rng.uniform(0.03, 0.2, count)
    cutoffs = np.where(has_context, -1.0 * sample_mask(CONTEXT_PROBABILITY), cutoffs)
    occluders = (
        _sample_occluders(np.array([pose.box_size for pose in poses]), rng)
        * sample_mask(occlusion_probability)[:, None]
    )
    occluder_grays = np.where(sample_mask(0.5), rng.random(count), -1)
    appearances = np.column_stack(
        [2**gain, brightness / 6, cutoffs, occluders, occluder_grays]
    ).astype(np.float32)

    background, occluder_image = (clutter[index] for index in rng.integers(len(clutter), size=2))
    background = np.roll(background, rng.integers(MOSAIC_SIZE, size=2), (0, 1))
    if rng.random() < UNIFORM_PROBABILITY:
        background[:] = max(rng.uniform(-0.5, 1), 0)
    image, centers = _render_mosaic(
        poses, grid, transforms, appearances, background, occluder_image
    )
    if rng.random() < BLUR_PROBABILITY:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1))
    if rng.random() < NOISE_PROBABILITY:
        image += rng.uniform(0, 0.1) * (rng.random(image.shape, np.float32) - 0.5)
    return MosaicImage(image, centers)


def _sample_occluders(box_sizes: Array, rng: Generator) -> Array:
    """Return a random occluder (x0, y0, x1, y1) per object, relative to its center."""
    area_fraction = rng.uniform(0.15, 0.4, (len(box_sizes), 1))
    # A horizontal band, a patch, or a vertical band.
    exponent = rng.choice([0, 0.5, 1], (len(box_sizes), 1))
    sides = area_fraction ** np.hstack([exponent, 1 - exponent])
    start = (1.6 * rng.random(sides.shape) - 0.3).clip(0, 1) * (1 - sides) - 0.5
    edges = np.hstack([start, start + sides])
    return np.asarray(np.where(np.abs(edges) > 0.499, 1.2, 1) * edges * np.tile(box_sizes, 2))


def _render_mosaic(
    poses: Sequence[AugmentationSpec],
    grid: MosaicGrid,
    transforms: Array,
    appearances: Array,
    background: Array,
    occluder_image: Array,
) -> MosaicImage:
    """Composite `poses` onto `background`, one per tile of `grid`.

    A row of `transforms` holds log scale, stretch, shear, rotation in degrees, and x and y
    shift. A row of `appearances` holds the gain; the brightness offset; the gray level below
    which the view is transparent, or −1 to paste its surroundings too; the occluder
    (x0, y0, x1, y1); and the occluder's gray level, or −1 to copy from `occluder_image`.
    """
    (width, height), corners = grid.tile_size.tolist(), grid.tile_corners[: len(poses)]
    right, bottom = (corners.max(axis=0) + grid.tile_size).tolist()
    image = background[:bottom, :right].copy()
    centers = corners + grid.tile_size / 2 + transforms[:, 4:]
    tiles = np.empty((len(poses), 2, height, width), np.float32)
    for pose, tile, transform, cutoff in zip(
        poses, tiles, transforms.tolist(), appearances[:, 2], strict=True
    ):
        scale, stretch, shear, rotation, x, y = transform
        angle, inverse_scale = math.radians(pose.angle + rotation), math.exp(-scale) / pose.zoom
        cos, sin = inverse_scale * math.cos(angle), inverse_scale * math.sin(angle)
        x_scale, y_scale = math.exp(stretch) * (-1 if pose.mirrored else 1), math.exp(-stretch)
        a, b = x_scale * cos, x_scale * (sin + shear * cos)
        c, d = -y_scale * sin, y_scale * (cos - shear * sin)
        # The inverse warp maps the shifted center of the tile to the center of the view.
        x, y = x + (width - 1) / 2, y + (height - 1) / 2
        v, u = ((side - 1) / 2 for side in pose.pixels.shape[:2])
        warp = np.array([[a, b, u - a * x - b * y], [c, d, v - c * x - d * y]])
        border = cv2.BORDER_REPLICATE if cutoff < 0 else cv2.BORDER_CONSTANT
        # One plane at a time, since OpenCV does not vectorize two channels.
        for source, target in zip(_premultiply_view(pose.pixels, cutoff), tile, strict=True):
            cv2.warpAffine(source, warp, (width, height), target, _WARP_FLAGS, border)
    _blend_tiles(image, tiles, corners, centers, appearances, occluder_image)
    return MosaicImage(image, centers)


@jit_kernel(fastmath=True)
def _premultiply_view(pixels: Array, cutoff: np.float32) -> Array:
    """Return the planes (gray × alpha, alpha) in 0..1 of the uint8 `pixels` (h, w, 2).

    Gray levels below `cutoff` are transparent. A negative `cutoff` makes every pixel opaque.
    """
    planes, values = np.empty((2, *pixels.shape[:2]), np.float32), pixels.ravel()
    grays, alphas, byte_scale = planes[0].ravel(), planes[1].ravel(), np.float32(1 / 255)
    for n in range(len(grays)):
        gray, alpha = byte_scale * values[2 * n], byte_scale * values[2 * n + 1]
        alphas[n] = alpha = np.float32(1) if cutoff < 0 else alpha * (gray >= cutoff)
        grays[n] = gray * alpha
    return planes


@jit_kernel(fastmath=True)
def _blend_tiles(
    image: Array,
    tiles: Array,
    corners: Array,
    centers: Array,
    appearances: Array,
    occluder_image: Array,
) -> None:
    """Alpha-blend the premultiplied `tiles` (n, 2, h, w) into `image`, and draw the occluders."""
    height, width = tiles.shape[2:]
    for n in range(len(tiles)):
        gain, brightness, _, x0, y0, x1, y1, occluder_gray = appearances[n]
        left, top = corners[n]
        for y in range(top, top + height):
            row = image[y, left : left + width]
            grays, alphas = tiles[n, 0, y - top], tiles[n, 1, y - top]
            for x in range(width):
                gray = min(max(gain * grays[x] + brightness * alphas[x], np.float32(0)), alphas[x])
                row[x] = gray + (np.float32(1) - alphas[x]) * row[x]
            if y0 < y + 0.5 - centers[n, 1] < y1:
                for x in range(left, left + width):
                    if x0 < x + 0.5 - centers[n, 0] < x1:
                        image[y, x] = occluder_image[y, x] if occluder_gray < 0 else occluder_gray
