"""Conversion of files and arrays to the models' image format.

An image is a C-contiguous float32 array (H, W) with gray levels in 0..1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, override

import cv2
import numpy as np
from PIL import Image

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.data.io.contrast_limits import NO_DATA_MAGNITUDE, compute_contrast_limits
from hnet_viewer.data.io.decoding import (
    convert_pillow_image,
    decode_image,
    decode_with_preview,
    translate_read_errors,
)
from hnet_viewer.data.io.pixels import (
    MAX_PIXELS,
    TRANSPOSED_ORIENTATIONS,
    apply_exif_orientation,
    check_image_size,
    fit_size,
)
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike, open_file

WORKING_SIZE = 640
"""Maximum length, in pixels, of the longer side of an input that the app processes."""
MID_GRAY = 0.5
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_PIXELS_PER_CHUNK = 1 << 19


class WorkingImage(NamedTuple):
    """An image or video frame, oriented and downscaled to at most `WORKING_SIZE`."""

    image: Array
    file_size: tuple[int, int]
    """The (width, height) after orientation and before downscaling."""
    color: Array | None
    """uint8 RGB (H, W, 3) for display. None if the image is grayscale."""
    original: Array | None = None
    """uint8 gray at `file_size`. None if the image was not downscaled."""

    @staticmethod
    def from_arrays(
        image: Array, file_size: tuple[int, int], rgb: Array | None, gray: Array | None = None
    ) -> WorkingImage:
        """Create an instance, dropping `rgb` if its channels are equal.

        `gray` is the full-resolution image. It is kept only if `file_size` exceeds
        `WORKING_SIZE`.
        """
        is_gray = rgb is None or all(np.array_equal(rgb[..., 0], rgb[..., i]) for i in (1, 2))
        original = None
        if gray is not None and max(file_size) > WORKING_SIZE:
            gray = gray if gray.dtype == np.uint8 else cv2.convertScaleAbs(gray, alpha=255)
            original = resize_image(gray, *file_size)
        return WorkingImage(image, file_size, None if is_gray else rgb, original)


def read_image(path: PathLike) -> Array:
    """Read an image file as a grayscale array at full resolution.

    The EXIF orientation is applied, and transparent pixels are composited over mid-gray.
    8-bit values are divided by 255. High-bit-depth images are contrast-stretched to their
    value range, ignoring hot pixels and no-data values.

    Parameters
    ----------
    path : str or os.PathLike
        A PNG, JPEG, HEIC, AVIF, TIFF, BMP, GIF, WebP or PNM file of at most 100 megapixels.
        The format is detected from the content. Only the first frame or page is read.

    Returns
    -------
    numpy.ndarray
        C-contiguous float32 (H, W) with values in 0..1.

    Raises
    ------
    InputError
        If the file is missing, corrupt, too large or in an unsupported format.

    Examples
    --------
    >>> image = hv.read_image("photo.jpg")  # doctest: +SKIP
    >>> detections = hv.Model.default().detect(image)  # doctest: +SKIP
    """
    with translate_read_errors(path), open_file(path) as file:
        return RawPixels.from_array(decode_image(file)).to_image()


def read_working_image(path: PathLike) -> WorkingImage:
    """Read an image file at the working size, with its color and full-resolution versions.

    The result's `image` equals `downscale_to_working_size(read_image(path))` exactly.
    """
    with translate_read_errors(path), open_file(path) as file:
        return create_working_image(*decode_with_preview(file, WORKING_SIZE))


def create_working_image(full_pixels: Array, preview_pixels: Array | None = None) -> WorkingImage:
    """Convert decoded `full_pixels`. Color comes from the smaller `preview_pixels` if given."""
    pixels = RawPixels.from_array(full_pixels)
    image = pixels.to_image(WORKING_SIZE)
    color_pixels = pixels
    if preview_pixels is not None and preview_pixels is not full_pixels:
        color_pixels = RawPixels.from_array(preview_pixels)
    rgb = color_pixels.to_rgb(*image.shape[::-1])
    is_8_bit_gray = full_pixels.ndim == 2 and full_pixels.dtype == np.uint8
    gray = full_pixels if is_8_bit_gray else pixels.to_image()
    return WorkingImage.from_arrays(image, (full_pixels.shape[1], full_pixels.shape[0]), rgb, gray)


def convert_video_frame(rgb: Array, size: tuple[int, int], orientation: int = 1) -> WorkingImage:
    """Convert a uint8 `rgb` frame to a `WorkingImage`.

    `size` is the display (width, height) before orientation, and `orientation` is an EXIF
    code.
    """
    width, height = fit_size(*size, WORKING_SIZE)
    full_gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    gray = resize_image(full_gray.astype(np.float32), width, height) / 255
    # Bilinear downscaling first is faster, and sufficient for display.
    if rgb.shape[0] > 2 * height:
        rgb = cv2.resize(rgb, (2 * width, 2 * height))
    image, color = (
        np.ascontiguousarray(apply_exif_orientation(array, orientation))
        for array in (gray, resize_image(rgb, width, height))
    )
    file_size = size[::-1] if orientation in TRANSPOSED_ORIENTATIONS else size
    return WorkingImage.from_arrays(
        image.clip(0, 1), file_size, color, apply_exif_orientation(full_gray, orientation)
    )


def read_preview(file: IO[bytes], max_side: int) -> RawPixels:
    """Decode `file` with color and alpha, with the longer side at most `max_side` pixels.

    Call it inside `translate_read_errors`.
    """
    return RawPixels.from_array(decode_image(file, preview_size=max_side)).limit_size(max_side)


def convert_to_image(array: Any, name: str = "image") -> Array:
    """Convert an array-like or a Pillow image to float32 (H, W) in 0..1, as `read_image` does.

    Float arrays are scaled by `compute_float_limits`. An array that satisfies `is_image` is
    returned without a copy. Invalid input raises an `InputError` that starts with `name`.
    """
    try:
        values = (
            convert_pillow_image(array) if isinstance(array, Image.Image) else np.asarray(array)
        )
        # In a file, NaN usually marks missing data. In an array, it usually indicates a bug.
        is_float_array = values.dtype.kind == "f" and not isinstance(array, Image.Image)
        if is_float_array and values.size and not np.isfinite([values.min(), values.max()]).all():
            raise InputError("must be finite, got NaN or infinite values")
        pixels = RawPixels.from_array(values, keep_unit_floats=True)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    return values if is_image(values) else pixels.to_image()


def compute_float_limits(low: float, high: float) -> tuple[float, float]:
    """Return (black, white) for a float array whose values range from `low` to `high`.

    This is the interval nearest to 0..1 that holds the values and is at least 1 wide. So values
    in 0..1 are kept, a wider range is stretched, and the result is continuous in the values.
    """
    black = min(low, max(0, high - 1))
    return black, max(high, black + 1)


def is_image(array: Array) -> bool:
    """Return whether `array` is in the format that the compiled kernels require.

    That is a non-empty, C-contiguous, aligned, writable float32 (H, W) with values in 0..1.
    """
    flags = array.flags
    return bool(
        (array.dtype == np.float32 and array.ndim == 2)
        and (flags.c_contiguous and flags.aligned and flags.writeable)
        and (array.size and array.min() >= 0 and array.max() <= 1)
    )


def downscale_to_working_size(image: Array) -> Array:
    """Downscale `image` so that its longer side is at most `WORKING_SIZE`. Never upscales."""
    if max(image.shape) <= WORKING_SIZE:
        return image
    return RawPixels(image[..., None], 0, 1, 1).to_image(WORKING_SIZE)


def resize_image(image: Array, width: int, height: int) -> Array:
    """Resize `image`: by area averaging when downscaling (anti-aliasing), otherwise bilinearly."""
    is_downscaling = width <= image.shape[1] and height <= image.shape[0]
    interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def compute_luminance(color: Array) -> Array:
    """Return the ITU-R BT.601 luma (H, W) of float32 `color`, (H, W, 1) or RGB (H, W, 3)."""
    return color[..., 0] if color.shape[2] == 1 else cv2.transform(color, _LUMA_WEIGHTS[None])


@dataclass(frozen=True, eq=False)
class RawPixels:
    """Pixel `values` (H, W, C) of any dtype, and the values that map to black, white and opaque."""

    values: Array
    black: float
    white: float
    opaque: float

    @override
    def __repr__(self) -> str:
        values = f"{self.values.dtype} {self.values.shape}"
        return f"<RawPixels: {values}, black {self.black:g}, white {self.white:g}>"

    @staticmethod
    def from_array(values: Array, keep_unit_floats: bool = False) -> RawPixels:
        """Validate `values`, (H, W) or (H, W, 1 to 4), and determine their contrast limits.

        uint8 spans 0..255, and bool 0..1. Other dtypes use `compute_contrast_limits`, except that
        floats use `compute_float_limits` if `keep_unit_floats` is true.
        """
        dtype_kind = values.dtype.kind
        if dtype_kind not in "biuf":
            raise InputError(f"must be an array of real numbers, got dtype {values.dtype}")
        if values.ndim not in (2, 3) or not values.size or np.atleast_3d(values).shape[2] > 4:
            raise InputError(
                "must have shape (height, width) or (height, width, 1 to 4 channels) and at "
                f"least one pixel, got {values.shape}"
            )
        check_image_size(values.shape[1], values.shape[0])
        values = np.atleast_3d(values)
        if values.dtype == np.uint8:
            return RawPixels(values, 0, 255, 255)
        color, alpha = _split_alpha(values)
        is_float_array = keep_unit_floats and dtype_kind == "f"
        low, high = (float(color.min()), float(color.max())) if is_float_array else (0, 1)
        skips_outlier_rejection = dtype_kind == "b" or (
            is_float_array and -float(NO_DATA_MAGNITUDE) < low <= high < float(NO_DATA_MAGNITUDE)
        )
        black, white = (
            compute_float_limits(low, high)
            if skips_outlier_rejection
            else compute_contrast_limits(color)
        )
        opaque = 1 if alpha is None else float(alpha.max(initial=1, where=np.isfinite(alpha)))
        return RawPixels(values, black, white, opaque)

    def normalize_channels(self, rows: slice = slice(None)) -> tuple[Array, Array | None]:
        """Return the color (h, W, 1 or 3) and optional alpha of `rows`, as float32 in 0..1."""
        color, alpha = _split_alpha(self.values[rows])
        return (
            _normalize_range(color, self.black, self.white),
            None if alpha is None else _normalize_range(alpha, 0, self.opaque),
        )

    def to_image(self, max_side: int = MAX_PIXELS) -> Array:
        """Return gray float32 (H, W) in 0..1, with the longer side at most `max_side` pixels."""
        return self._resample_rows(self._convert_to_gray, *self._fit_size(max_side))

    def to_rgb(self, width: int, height: int) -> Array | None:
        """Return uint8 RGB (height, width, 3) composited over mid-gray, or None if grayscale."""
        if self.values.shape[2] < 3:
            return None
        if self.values.dtype == np.uint8 and self.values.shape[2] == 3:
            return resize_image(self.values, width, height)
        color = self._resample_rows(
            lambda rows: _composite_over_gray(*self.normalize_channels(rows)), width, height, 3
        )
        return cv2.convertScaleAbs(color, alpha=255)

    def limit_size(self, max_side: int) -> RawPixels:
        """Downscale all channels so that the longer side is at most `max_side` pixels."""
        if max(self.values.shape[:2]) <= max_side:
            return self

        def stack_channels(rows: slice) -> Array:
            return np.dstack(
                [array for array in self.normalize_channels(rows) if array is not None]
            )

        downscaled = self._resample_rows(
            stack_channels, *self._fit_size(max_side), self.values.shape[2]
        )
        return RawPixels(np.atleast_3d(downscaled), 0, 1, 1)

    def _fit_size(self, max_side: int) -> tuple[int, int]:
        """Return the (width, height) of the image when fitted to `max_side`."""
        return fit_size(self.values.shape[1], self.values.shape[0], max_side)

    def _resample_rows(
        self,
        convert_rows: Callable[[slice], Array],
        width: int,
        height: int,
        channel_count: int = 1,
    ) -> Array:
        """Resize the float32 output of `convert_rows` to `width` × `height`, clipped to 0..1.

        Rows are processed in parallel chunks, so no full-resolution float copy is allocated.
        """
        row_count, column_count = self.values.shape[:2]
        resized_rows = np.empty(
            (row_count, width, channel_count) if channel_count > 1 else (row_count, width),
            np.float32,
        )

        def resize_chunk(row_range: tuple[int, int]) -> None:
            resized_rows[slice(*row_range)] = resize_image(
                convert_rows(slice(*row_range)), width, row_range[1] - row_range[0]
            )

        parallel_map(
            resize_chunk, split_range(row_count, max(1, _PIXELS_PER_CHUNK // column_count))
        )
        result = resized_rows if height == row_count else resize_image(resized_rows, width, height)
        result.clip(0, 1, out=result)
        return result

    def _convert_to_gray(self, rows: slice) -> Array:
        """Return the normalized luminance of `rows`, composited over `MID_GRAY`."""
        values = self.values[rows]
        if values.dtype == np.uint8 and values.shape[2] > 2:  # Same rounding as for a color file.
            gray = Image.fromarray(values).convert("L" if values.shape[2] == 3 else "LA")
            return RawPixels.from_array(np.asarray(gray))._convert_to_gray(slice(None))
        color, alpha = self.normalize_channels(rows)
        return _composite_over_gray(compute_luminance(color), alpha)


def _composite_over_gray(intensities: Array, alpha: Array | None) -> Array:
    if alpha is None:
        return intensities
    alpha = alpha[..., None] if intensities.ndim == 3 else alpha
    return np.asarray(intensities * alpha + MID_GRAY * (1 - alpha))


def _split_alpha(values: Array) -> tuple[Array, Array | None]:
    """Return (color, alpha). Alpha is the last of an even number of channels, else None."""
    return (values, None) if values.shape[2] % 2 else (values[..., :-1], values[..., -1])


def _normalize_range(values: Array, low: float, high: float) -> Array:
    """Map `low`..`high` to float32 0..1 with clipping. NaN and no-data values become mid-gray."""
    scaled = values.astype(np.result_type(values, np.float32))
    if values.dtype.kind == "f":
        scaled[~(np.abs(scaled) < NO_DATA_MAGNITUDE)] = low + MID_GRAY * (high - low)
    scaled.clip(low, high, out=scaled)  # Clip first, or an extreme outlier could overflow.
    scaled -= low
    scaled /= high - low
    return np.asarray(scaled.clip(0, 1, out=scaled), np.float32)
