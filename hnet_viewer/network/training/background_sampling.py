"""Selection of background images, their held-out split, and random clutter mosaics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.backgrounds import pack_small_images
from hnet_viewer.data.default_clutter import generate_default_clutter
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.network.training.augmentation import MOSAIC_SIZE, sample_systematic
from hnet_viewer.progress import ProgressCallback

MIN_BACKGROUND_COUNT = 25
"""With fewer backgrounds than this, the default clutter is added for variety."""
SURROUNDINGS_FRACTION = 0.3
"""Fraction of the mosaics made from the regions around annotated boxes."""
DOWNSCALED_FRACTION = 0.15
"""Fraction of the mosaics with strongly downscaled backgrounds.

They resemble the input of the coarsest pyramid levels and of `classify`.
"""
ROTATION_PROBABILITY = 0.3
_ACTIVITY = "Rendering clutter mosaics"


@dataclass(frozen=True, eq=False)
class BackgroundSampler:
    """Generator of random clutter mosaics from images without objects."""

    backgrounds: tuple[Array, ...]
    surroundings: tuple[Array, ...] = ()

    def sample_mosaics(self, count: int, rng: Generator, progress: ProgressCallback) -> list[Array]:
        """Return `count` random float32 mosaics with `MOSAIC_SIZE` pixels per side."""
        surroundings_count = round(SURROUNDINGS_FRACTION * count) if self.surroundings else 0
        downscaled_count = round(DOWNSCALED_FRACTION * count)

        def sample_mosaic(job: tuple[int, Generator]) -> Array:
            index, rng = job
            if index < surroundings_count:
                return _compose_background(self.surroundings, 2, 0, rng)
            if index < surroundings_count + downscaled_count:
                return _compose_background(self.backgrounds, 4, 0, rng)
            return _compose_background(self.backgrounds, 2, ROTATION_PROBABILITY, rng)

        return map_with_progress(sample_mosaic, enumerate(rng.spawn(count)), progress, _ACTIVITY)


def prepare_backgrounds(backgrounds: Sequence[Array]) -> tuple[Array, ...]:
    """Return the textured `backgrounds`, with the default clutter if they are too few.

    Small images are tiled into larger ones.
    """
    user_images = pack_small_images([*filter(_has_texture, backgrounds)])
    if len(user_images) >= MIN_BACKGROUND_COUNT:
        return user_images
    # Oversample the user's images, so that the default clutter does not dominate.
    repeat_count = 2 * MIN_BACKGROUND_COUNT // max(len(user_images), 2)
    return user_images * repeat_count + generate_default_clutter()


def mix_with_default_clutter(backgrounds: Sequence[Array]) -> tuple[Array, ...]:
    """Return `prepare_backgrounds(backgrounds)`, extended to at least half default clutter.

    The false-positive budgets assume that proportion.
    """
    images, default = prepare_backgrounds(backgrounds), generate_default_clutter()
    if images[-1] is default[-1]:
        return images
    return images + default * math.ceil(len(images) / len(default))


def _has_texture(image: Array) -> bool:
    """Return whether `image` has enough edges to supply useful negatives."""
    gradients = np.abs(np.diff(cv2.blur(image, (3, 3)), prepend=image[:, :1]))
    return bool(np.mean(gradients > 0.01) > 0.02)


def split_backgrounds(images: tuple[Array, ...]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Split `images` 3:1 into training and held-out images. Repeats stay on one side."""
    held_out_ids = set(list(dict.fromkeys(map(id, images)))[3::4])
    return (
        tuple(image for image in images if id(image) not in held_out_ids),
        tuple(image for image in images if id(image) in held_out_ids),
    )


def _compose_background(
    images: Sequence[Array], tiles_per_side: int, rotation_probability: float, rng: Generator
) -> Array:
    """Tile a mosaic with crops of `images` at random scale, rotation, flip and contrast.

    More `tiles_per_side` also reduce the scale.
    """
    side, mosaic = MOSAIC_SIZE // tiles_per_side, np.empty((MOSAIC_SIZE, MOSAIC_SIZE), np.float32)
    for tile_index, index in enumerate(
        sample_systematic(np.ones(len(images)), tiles_per_side**2, rng)
    ):
        image, scale = images[index], 2 ** rng.uniform(-0.7, 0.4) * (2 / tiles_per_side) ** 1.5
        while scale < 0.6:  # Downsample first, since the warp alone would alias.
            height, width = (max(n // 2, 1) for n in image.shape)
            image, scale = resize_image(image[: 2 * height, : 2 * width], width, height), 2 * scale
        angle = rng.choice([90, rng.uniform(0, 360)]) if rng.random() < rotation_probability else 0
        warp = cv2.getRotationMatrix2D((0, 0), float(angle), scale)
        warp[:, 0] *= rng.choice([-1, 1, 1])
        size = np.array(image.shape[::-1])
        center = size / 2 + rng.uniform(-0.6, 0.6, 2) * np.abs(size - side / scale)
        warp[:, 2] = side / 2 - warp[:, :2] @ center
        tile = cv2.warpAffine(image, warp, (side, side), borderMode=cv2.BORDER_REFLECT)
        top, left = (side * n for n in divmod(tile_index, tiles_per_side))
        gain = 2 ** rng.uniform(-0.4, 0.3)
        mosaic[top : top + side, left : left + side] = gain * tile + (1 - gain) / 2
    return mosaic.clip(0, 1, out=mosaic)
