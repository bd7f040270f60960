"""In-memory datasets, given as `(images, labels)` or `{label: images}`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from hnet_viewer.data.datasets.lazy_images import ArrayImage
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.io.decoding import convert_pillow_image
from hnet_viewer.data.io.images import RawPixels, convert_to_image
from hnet_viewer.errors import InputError


def convert_arrays_to_samples(source: Any) -> tuple[Sample, ...]:
    """Return one sample per image of `source`, which is `(images, labels)` or `{label: images}`.

    Raises `InputError` if the structure, an image or a label is invalid.
    """
    if isinstance(source, Mapping) and source:
        return tuple(
            Sample(image_source, _parse_label(label))
            for label, images in source.items()
            for image_source in _wrap_images(images, _parse_label(label))
        )
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(
            "a dataset must be a path, (images, labels) or a non-empty {label: images}, "
            f"got {type(source).__name__}"
        )
    image_sources, labels = _wrap_images(source[0], "images"), _to_list(source[1], "labels")
    if len(image_sources) != len(labels):
        raise InputError(
            f"labels must have one entry per image ({len(image_sources):,}), got {len(labels):,}"
        )
    return tuple(map(Sample, image_sources, map(_parse_label, labels), strict=False))


def _to_list(items: Any, name: str) -> list[Any]:
    """Return `items` as a list. Raises an `InputError` that mentions `name` if it is a scalar."""
    is_scalar = isinstance(items, str | bytes | Mapping) or getattr(items, "ndim", 1) == 0
    if is_scalar or not isinstance(items, Iterable):
        raise InputError(f"{name}: must be a list or an array, got {type(items).__name__}")
    return list(items)


def _wrap_images(images: Any, name: str) -> list[ArrayImage]:
    """Validate and wrap a non-empty batch of `images`, which error messages call `name`."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        raise InputError(
            f"{name}: must be a list of images, or an array of shape (count, height, width) or "
            f"(count, height, width, channels), got shape {tuple(shape)}"
        )
    if not (items := _to_list(images, name)):
        raise InputError(f"{name}: must contain at least one image, got 0")
    return [_wrap_image(image, f"{name}[{index}]") for index, image in enumerate(items)]


def _wrap_image(image: Any, name: str) -> ArrayImage:
    """Validate one array or PIL `image`, and wrap it under `name`."""
    convert_to_image(image, name)  # Validate now, rather than when the network runs.
    values = convert_pillow_image(image) if isinstance(image, Image.Image) else np.asarray(image)
    return ArrayImage(name, RawPixels.from_array(values, keep_unit_floats=True))


def _parse_label(label: Any) -> str:
    """Return a string or integer-valued `label` as a class name. Raises `InputError`."""
    values = np.asarray(label, object).ravel().tolist()  # Some loaders return shape (n, 1).
    value = values[0] if len(values) == 1 else None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int) or not str(value).strip():
        raise InputError(f"a label must be a non-empty string or an integer, got {label!r:.60}")
    return str(value).strip()
