"""Labeled images of objects on clutter, with a chosen amount of nuisance variation."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import override

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, crop_square, sample_photograph
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.io.images import MID_GRAY
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike

VARIATION_LIMITS = frozendict(shift=16, lighting=0.9, rotation=180, scale=0.5, clutter=1)
"""The maximum of each field of `Variation`. The minimum is 0."""
BACKGROUND_LABEL = "(background)"


@dataclass(frozen=True)
class Variation:
    """How much the images of one class differ, as documented in `create_varied_stimuli`."""

    shift: float = 6
    lighting: float = 0.75
    rotation: float = 0
    scale: float = 0
    clutter: float = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            value, limit = getattr(self, field.name), VARIATION_LIMITS[field.name]
            if not (isinstance(value, Real) and 0 <= float(value) <= limit):
                raise InputError(f"{field.name} must be from 0 to {limit}, got {value!r}")


@dataclass(frozen=True, eq=False)
class LabeledImages:
    """Images with their classes. The images of a class are consecutive.

    Attributes
    ----------
    images : ndarray
        float32 (n, 64, 64) in 0..1.
    labels : tuple of str
        The class of each image.
    """

    images: Array
    labels: tuple[str, ...]

    @override
    def __repr__(self) -> str:
        return f"<LabeledImages: {len(self.images)} images of {len(set(self.labels))} classes>"


def create_varied_stimuli(
    objects: ObjectSet | PathLike | None = None,
    *,
    shift: float = Variation.shift,
    lighting: float = Variation.lighting,
    rotation: float = Variation.rotation,
    scale: float = Variation.scale,
    clutter: float = Variation.clutter,
    images_per_class: int = 20,
    seed: int = 0,
) -> LabeledImages:
    """Render objects on crops of photographs, each with a random pose and brightness.

    Every image shows a different view of its object. For one `seed`, the views, backgrounds and
    random directions are the same at any amount of variation.

    Parameters
    ----------
    objects : str or path-like, optional
        A dataset, as for `train`. By default, the built-in objects, in the views that the
        pretrained models were not trained on. A dataset of one class gets a second,
        "(background)", whose images have a background crop inside the object's outline.
    shift : float, default 6
        The maximum shift along each axis, from 0 to 16 pixels.
    lighting : float, default 0.75
        The maximum fraction by which an image is darkened, from 0 to 0.9.
    rotation : float, default 0
        The maximum in-plane rotation in either direction, from 0 to 180 degrees.
    scale : float, default 0
        The maximum relative change of size in either direction, from 0 to 0.5.
    clutter : float, default 1
        The contrast of the background, from 0 (uniform gray) to 1.
    images_per_class : int, default 20
        A class with fewer views has one image per view.
    seed : int, default 0
        Determines all random choices.

    Returns
    -------
    LabeledImages
        Its `images` and `labels` are the arguments of `decode_layers`.

    Raises
    ------
    InputError
        If a value is out of range, or the dataset is unreadable.

    Examples
    --------
    >>> hv.create_varied_stimuli(rotation=30, images_per_class=2)
    <LabeledImages: 40 images of 20 classes>
    """
    variation = Variation(shift, lighting, rotation, scale, clutter)
    for name, value, minimum in (("images_per_class", images_per_class, 1), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    if objects is None or objects == BUILT_IN:
        objects = load_builtin_objects().select_test_views()
    elif not isinstance(objects, ObjectSet):
        objects = load_objects(objects).objects
    return render_varied_stimuli(objects, variation, images_per_class, seed)


def render_varied_stimuli(
    objects: ObjectSet, variation: Variation, images_per_class: int, seed: int = 0
) -> LabeledImages:
    """Render up to `images_per_class` evenly spaced views of each class of `objects`."""
    rng = np.random.default_rng(seed)
    photographs = tuple(map(sample_photograph, SAMPLE_PHOTOGRAPHS))
    classes = {c.label: c.views for c in objects.subsample_views(images_per_class).objects}
    if len(classes) == 1:
        views = next(iter(classes.values())).copy()
        for view in views:
            view[..., 0] = np.rint(255 * _sample_crop(objects.backgrounds or photographs, rng))
        classes.setdefault(BACKGROUND_LABEL, views)
    images = []
    for view in np.concatenate(list(classes.values())):
        image = MID_GRAY + variation.clutter * (_sample_crop(photographs, rng) - MID_GRAY)
        image = image.astype(np.float32)
        dx, dy, size, angle = rng.uniform(-1, 1, 4).tolist()
        paste_view(
            image,
            view,
            PATCH_SIZE / 2 + round(variation.shift * dx),
            PATCH_SIZE / 2 + round(variation.shift * dy),
            PATCH_SIZE * (1 + variation.scale * size),
            variation.rotation * angle,
        )
        image *= 1 - variation.lighting * rng.random()
        images.append(image)
    labels = tuple(label for label, views in classes.items() for _ in views)
    return LabeledImages(np.stack(images), labels)


def _sample_crop(images: tuple[Array, ...], rng: Generator) -> Array:
    """Return a random window-sized crop of one of `images`, upscaled if that is smaller."""
    image = images[int(rng.integers(len(images)))]
    side = min(*image.shape, PATCH_SIZE)
    top, left = rng.integers(np.array(image.shape) - side + 1)
    return crop_square(image[top : top + side, left : left + side], PATCH_SIZE)
