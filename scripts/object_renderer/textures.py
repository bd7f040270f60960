"""Procedural textures. The `mask_*` functions map surface coordinates to boolean masks."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import map_coordinates

from hnet_viewer.arrays import Array

WHITE, LIGHT, GRAY, DARK, BLACK = 0.95, 0.75, 0.5, 0.22, 0.07


def stack_layers(base: float | Array, *layers: tuple[Array, float | Array]) -> Array:
    """Return the albedo `base`, overwritten by each (mask, gray) of `layers` in order."""
    for mask, gray in layers:
        base = np.where(mask, gray, base)
    return np.asarray(base)


def get_azimuth(x: Array, z: Array, sector_count: float = 1) -> Array:
    """Return the position, -0.5..0.5, in each of `sector_count` sectors about y. 0 faces +z."""
    return np.asarray((np.arctan2(x, z) / (2 * np.pi) * sector_count + 0.5) % 1 - 0.5)


def mask_band(u: Array, center: float, half_width: float | Array) -> Array:
    """Return where `u` is within `half_width` of `center`."""
    return np.asarray(abs(u - center) < half_width)


def mask_stripes(u: Array, period: float, duty_cycle: float = 0.5) -> Array:
    """Return periodic stripes along `u`, each covering `duty_cycle` of a `period`."""
    return np.asarray((u / period + duty_cycle / 2) % 1 < duty_cycle)


def mask_disk(u: Array, v: Array, radius: float | Array) -> Array:
    """Return a disk centered at u = v = 0."""
    return np.asarray(np.hypot(u, v) < radius)


def mask_rectangle(u: Array, v: Array, half_width: float, half_height: float) -> Array:
    """Return a rectangle centered at u = v = 0."""
    return mask_band(u, 0, half_width) & mask_band(v, 0, half_height)


def mask_brick_joints(u: Array, v: Array, width: float, height: float) -> Array:
    """Return the joints of a running bond of `width` × `height` bricks or roof tiles."""
    return mask_stripes(v, height, 0.2) | mask_stripes(
        u + np.floor(v / height) * width / 2, width, 0.12
    )


def mask_text(text: str, u: Array, v: Array, height: float) -> Array:
    """Return bold `text` of font size `height`, centered at u = v = 0."""
    bitmap = Image.new("L", (512, 128))
    font = ImageFont.load_default(80)
    ImageDraw.Draw(bitmap).text((256, 64), text, 255, font, "mm", stroke_width=3)
    coordinates = [64 - v * 80 / height, 256 + u * 80 / height]
    return np.asarray(map_coordinates(np.asarray(bitmap), coordinates, order=1) > 127)


def sample_noise(x: Array, y: Array, z: Array, frequency: float) -> Array:
    """Return 3D value noise in -1..1, with `frequency` lattice cells per unit."""
    lattice = np.random.default_rng(0).uniform(-1, 1, (16, 16, 16))
    coordinates = [frequency * x, frequency * y, frequency * z]
    return np.asarray(map_coordinates(lattice, coordinates, order=1, mode="grid-wrap"))
