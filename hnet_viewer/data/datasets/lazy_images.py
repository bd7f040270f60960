"""Lazily decoded images, backed by a file or by an array."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.decoding import decode_image, read_header, translate_read_errors
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.data.io.images import RawPixels, read_preview, resize_image
from hnet_viewer.data.io.pixels import TRANSPOSED_ORIENTATIONS, fit_size


class ImageGeometry(NamedTuple):
    """An image's size in pixels after EXIF orientation, and that orientation (1 to 8)."""

    width: int
    height: int
    orientation: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels."""
        return self.width, self.height


@dataclass(frozen=True, eq=False)
class FileImage:
    """An image file in a directory or ZIP archive, decoded on each access."""

    entry: FileEntry

    @property
    def name(self) -> str:
        """The path within the dataset."""
        return self.entry.name

    @cached_property
    def geometry(self) -> ImageGeometry:
        """The size and EXIF orientation, read from the file header where possible."""
        with self._open_file() as file:
            header = read_header(file)
        if header:
            width, height, orientation = header
            if orientation in TRANSPOSED_ORIENTATIONS:
                width, height = height, width
            return ImageGeometry(width, height, orientation)
        height, width = self.load_gray().shape
        return ImageGeometry(width, height)

    def load_pixels(self, max_size: int) -> RawPixels:
        """Decode the image with color and alpha, downscaled to at most `max_size` pixels a side."""
        with self._open_file() as file:
            return read_preview(file, max_size)

    def load_gray(self) -> Array:
        """Decode the full image as float32 gray values in 0..1 of shape (height, width)."""
        with self._open_file() as file:
            return RawPixels.from_array(decode_image(file)).to_image()

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        """Open the file, and translate read errors into `InputError`."""
        with translate_read_errors(self.name), self.entry.open() as file:
            yield file


@dataclass(frozen=True, eq=False)
class ArrayImage:
    """An in-memory image with the same interface as `FileImage`."""

    name: str
    pixels: RawPixels

    @property
    def geometry(self) -> ImageGeometry:
        """The size of the array, with the default orientation."""
        return ImageGeometry(self.pixels.values.shape[1], self.pixels.values.shape[0])

    def load_pixels(self, max_size: int) -> RawPixels:
        """Return the pixels, downscaled to at most `max_size` pixels a side."""
        if max(self.geometry.size) <= max_size:
            return self.pixels
        size = fit_size(*self.geometry.size, max_size)
        downscaled = resize_image(self.pixels.values.astype(np.float32), *size)
        return replace(self.pixels, values=np.atleast_3d(downscaled))

    def load_gray(self) -> Array:
        """Return the image as float32 gray values in 0..1 of shape (height, width)."""
        return self.pixels.to_image()


type LazyImage = FileImage | ArrayImage
