"""The default negative (clutter) images for training: photographs and synthetic textures."""

from functools import cache

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import load_skimage_photograph
from hnet_viewer.data.io.images import (
    resize_image,
)

_CLUTTER_SIZE = 384
# The keys are names in `skimage.data`, with the same licenses as `SAMPLE_PHOTOGRAPHS`.
_VARIANT_COUNTS = frozendict(  # Photographs with more varied content get more variants.
    astronaut=12, camera=10, coins=3, brick=3, grass=3, gravel=3, immunohistochemistry=3, text=2,
    hubble_deep_field=1, retina=1, clock=1,
)  # fmt: skip


@cache
def generate_default_clutter() -> tuple[Array, ...]:
    """Return the default negative images, which are deterministic and cached.

    They are augmented scikit-image photographs, dead leaves images, fractal noise and nested
    ellipses. Training recognizes the shared arrays by identity, so callers must neither modify
    them nor return them to users.
    """
    rng = np.random.default_rng(0)
    photographs = zip(
        map(load_skimage_photograph, _VARIANT_COUNTS), _VARIANT_COUNTS.values(), strict=True
    )
    variants = [
        _augment_photograph(image, rng) for image, count in photographs for _ in range(count)
    ]
    dead_leaves_images = [_generate_dead_leaves(variants, rng) for _ in range(24)]
    noise_images = [_generate_fractal_noise(rng) for _ in range(6)]
    return (
        *variants,
        *dead_leaves_images,
        *noise_images,
        *(_draw_nested_ellipses(variant, rng) for variant in variants[::5]),
    )


def _augment_photograph(image: Array, rng: np.random.Generator) -> Array:
    """Apply a random rotation, scale, flip and gamma to `image`.

    Half of the rotations are multiples of 90°, because real scenes are mostly axis-aligned.
    """
    height, width = image.shape
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else 90 * rng.integers(4)
    x, y = rng.uniform(0.3, 0.7, 2) * (width, height)
    warp = cv2.getRotationMatrix2D((x, y), float(angle), 2 ** rng.uniform(-1, 0.7))
    warp[:, 2] += (_CLUTTER_SIZE / 2 - x, _CLUTTER_SIZE / 2 - y)
    warped = cv2.warpAffine(image, warp, (_CLUTTER_SIZE,) * 2, borderMode=cv2.BORDER_REFLECT)
    gamma_adjusted = warped[:, :: rng.choice([-1, 1])].clip(0, 1) ** (2 ** rng.uniform(-0.7, 0.7))
    return np.ascontiguousarray(gamma_adjusted, np.float32)


def _generate_dead_leaves(textures: list[Array], rng: np.random.Generator) -> Array:
    """Render the dead leaves model of natural images: occluding textured ellipses and bars."""
    size = _CLUTTER_SIZE
    canvas = textures[rng.integers(len(textures))].copy()
    is_axis_aligned = rng.random() < 0.4
    for length in np.sort(10 / rng.uniform(0.04, 1, rng.integers(60, 300)))[::-1]:
        side = int(length) + 2
        angle = 90.0 * rng.integers(2) if is_axis_aligned else rng.uniform(0, 180)
        leaf = ((side / 2, side / 2), (0.9 * length, 0.9 * length * rng.uniform(0.05, 1)), angle)
        mask = np.zeros((side, side), np.uint8)
        if is_axis_aligned or rng.random() < 0.4:
            cv2.fillConvexPoly(mask, cv2.boxPoints(leaf).astype(np.int32), 255)
        else:
            cv2.ellipse(mask, leaf, 255, cv2.FILLED)
        x, y, u, v = rng.integers(size - side + 1, size=4)
        texture = textures[rng.integers(len(textures))][v : v + side, u : u + side]
        texture_weight = rng.random()
        fill = texture_weight * texture + (1 - texture_weight) * rng.random()
        np.copyto(canvas[y : y + side, x : x + side], fill, where=mask > 0)
    return cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.5, 1)).clip(0, 1)


def _draw_nested_ellipses(background: Array, rng: np.random.Generator) -> Array:
    """Draw shapes like plates and wheels on `background`, as negatives for round objects."""
    canvas = background.copy()
    for _ in range(24):
        center, width = rng.uniform(0, _CLUTTER_SIZE, 2), rng.uniform(45, 120)
        sides, angle = width * np.array([1, rng.uniform(0.75, 1)]), rng.uniform(0, 180)
        for scale in (1, *np.sort(rng.uniform(0.2, 0.95, rng.integers(4)))[::-1]):
            ellipse_center = center + (1 - scale) * width * rng.uniform(-0.2, 0.2, 2)
            cv2.ellipse(
                canvas, (ellipse_center.tolist(), (scale * sides).tolist(), angle), rng.random(), -1
            )
    return np.asarray(cv2.GaussianBlur(0.8 * canvas + 0.2 * background, (0, 0), 0.7).clip(0, 1))


def _generate_fractal_noise(rng: np.random.Generator) -> Array:
    """Return anisotropic multi-octave value noise, which resembles water, bark or fur."""
    spectral_exponent, anisotropy = rng.uniform(0, 0.6), rng.integers(1, 5)
    octaves = [
        resize_image(
            rng.standard_normal((cell_count, cell_count // anisotropy), np.float32),
            *(_CLUTTER_SIZE,) * 2,
        )
        / cell_count**spectral_exponent
        for cell_count in (6, 12, 24, 48, 96, 192)
    ]
    noise = np.rot90(np.sum(octaves, axis=0), int(rng.integers(2)))
    return np.ascontiguousarray((0.5 + 0.2 * noise / noise.std()).clip(0, 1), np.float32)
