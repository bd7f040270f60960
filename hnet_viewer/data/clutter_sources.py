"""Provenance of the user's negative (clutter) images. A model file stores only their hash."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError

type SourceKind = Literal["backgrounds", "dataset", "scene", "unknown"]
"""How the images were supplied.

"scene" is the background of an image in which an object was taught or corrected. File
formats 1 and 2 do not record the kind.
"""
type UserImages = tuple[Sequence[Array], tuple[Array, ...]]
"""The user's backgrounds and surroundings, as float32."""


@dataclass(frozen=True, eq=False, repr=False)
class ClutterImages:
    """uint8 images: `backgrounds` show no object, and `surroundings` have their boxes blurred."""

    backgrounds: tuple[Array, ...]
    surroundings: tuple[Array, ...] = ()

    def compute_digest(self) -> str:
        """Return the BLAKE2b hash of the images as 32 hexadecimal digits."""
        digest = blake2b(str(len(self.backgrounds)).encode(), digest_size=16)
        for image in (*self.backgrounds, *self.surroundings):
            digest.update(str(image.shape).encode() + image.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class ClutterSource:
    """A group of negative training images, identified by its hash."""

    kind: SourceKind
    digest: str = ""
    """The hash of `images`; empty if `kind` is unknown."""
    label: str | None = None
    """The class that a scene belongs to. Other sources apply to every class."""
    images: ClutterImages | None = field(default=None, metadata={"exclude": True})
    """None in a model that was loaded from a file."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{32}|", self.digest):  # It becomes a file name.
            raise InputError(f"digest must be 32 hexadecimal digits, got {self.digest!r:.60}")


def create_clutter_sources(
    kind: SourceKind,
    backgrounds: Sequence[Array],
    surroundings: Sequence[Array] = (),
    label: str | None = None,
) -> tuple[ClutterSource, ...]:
    """Return a 1-tuple with a source of the float `backgrounds` and `surroundings`.

    The images are stored as uint8. Return () if both are empty.
    """
    if not (backgrounds or surroundings):
        return ()
    images = ClutterImages(_convert_to_uint8(backgrounds), _convert_to_uint8(surroundings))
    return (ClutterSource(kind, images.compute_digest(), label, images),)


def collect_images(sources: Sequence[ClutterSource], label: str | None = None) -> UserImages:
    """Return the images of those `sources` that are in memory and apply to class `label`."""
    loaded = [
        source.images for source in sources if source.images and source.label in (None, label)
    ]
    scale = np.float32(1 / 255)
    return (
        [image * scale for images in loaded for image in images.backgrounds],
        tuple(image * scale for images in loaded for image in images.surroundings),
    )


def merge_sources(
    sources: Sequence[ClutterSource], supplied: Sequence[ClutterSource]
) -> tuple[ClutterSource, ...]:
    """Add `supplied` to `sources`. It replaces those of its kind whose images are missing."""
    replaced_kinds = {source.kind for source in supplied} | ({"unknown"} if supplied else set())
    retained = [source for source in sources if source.images or source.kind not in replaced_kinds]
    return deduplicate_sources((*retained, *supplied))


def deduplicate_sources(sources: Sequence[ClutterSource]) -> tuple[ClutterSource, ...]:
    """Keep the last of the `sources` that have the same images and class."""
    return tuple({(source.digest, source.label): source for source in sources}.values())


class MissingClutterError(InputError):
    """A refit needs training images that are not in memory."""

    def __init__(self, kind: SourceKind) -> None:
        self.kind = kind
        argument = "backgrounds or dataset" if kind == "unknown" else kind
        super().__init__(
            "a refit needs the images that the model was trained against, which its file does not "
            f"contain: supply the same {argument} again"
        )


def _convert_to_uint8(images: Sequence[Array]) -> tuple[Array, ...]:
    """Scale float `images` from 0..1 to 0..255."""
    return tuple(cv2.convertScaleAbs(image, alpha=255) for image in images)
