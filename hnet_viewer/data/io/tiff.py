"""TIFF decoding: tifffile reads the samples, and this module converts them to gray or RGB."""

import math
from typing import IO, Any

import cv2
import imagecodecs
import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.pixels import (
    MAX_PIXELS,
    apply_exif_orientation,
    check_image_size,
    mask_with_nan,
)
from hnet_viewer.errors import InputError

_MAX_SAMPLES = 5 * MAX_PIXELS  # CMYK and alpha.
_LAB_PHOTOMETRICS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_CHANNEL_COUNTS: frozendict[int, int] = frozendict({
    PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.PALETTE: 1, PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3, PHOTOMETRIC.SEPARATED: 4,
})  # fmt: skip


def read_tiff(file: IO[bytes]) -> Array:
    """Decode the first full-resolution page to (H, W, C): gray or RGB, then optional alpha.

    The orientation tag is applied, and high-bit-depth samples keep their precision.
    """
    file.seek(0)
    with TiffFile(file) as tiff:
        if not tiff.pages:
            raise ValueError("the TIFF has no pages")
        page = _select_page(tiff)
        _validate_page(page, tiff.filehandle.size)
        orientation = page.tags.valueof("Orientation")
        if _needs_libtiff(page):  # libtiff applies the orientation's flips, but does not transpose.
            file.seek(0)
            rgb = imagecodecs.tiff_decode(file.read(), page.index, asrgb=True)
            if rgb.shape[:2] == (page.imagelength, page.imagewidth):
                return apply_exif_orientation(
                    rgb[..., :3], {5: 5, 6: 7, 7: 5, 8: 7}.get(orientation)
                )
            # Newer versions are planar.
            return apply_exif_orientation(np.dstack(list(rgb[:3])), orientation)
        planes = page.asarray(squeeze=False)[:, 0]  # The channel axis is first or last.
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        return apply_exif_orientation(_convert_samples(samples, page), orientation)


def _select_page(tiff: TiffFile) -> TiffPage:
    """Return the first page that is not a thumbnail. Raises `InputError` for camera raw files.

    Those are TIFFs whose first page is a preview, with the sensor data in a sub-directory.
    """
    first = tiff.pages.first
    tiff.filehandle.seek(8)
    is_raw = "DNGVersion" in first.tags or tiff.filehandle.read(3) == b"CR\x02"  # Canon's CR2.
    if is_raw or any(page.aspage().photometric in _RAW_PHOTOMETRICS for page in first.pages or ()):
        raise InputError("Camera raw files are not supported; export the image as PNG or JPEG")
    if not first.is_reduced:
        return first
    pages = (page.aspage() for page in tiff.pages)
    return next((page for page in pages if not page.is_reduced), first)


def _validate_page(page: TiffPage, file_size: int) -> None:
    """Raise if `page` is too large, unsupported, or extends beyond `file_size` bytes."""
    check_image_size(page.imagewidth, page.imagelength)
    if max(page.size, math.prod(page.chunks)) > _MAX_SAMPLES:
        raise InputError(f"has more than the limit of {_MAX_SAMPLES // 10**6} million samples")
    if page.photometric not in _CHANNEL_COUNTS:
        raise InputError(
            f"TIFFs with {_format_enum_name(page.photometric)} colors are not supported"
        )
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(
            f"TIFFs with {_format_enum_name(page.compression)} compression are not supported"
        )
    # Some codecs silently fill in truncated data.
    segment_ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if page.compression != COMPRESSION.NONE and max(segment_ends) > file_size:
        raise ValueError("the pixel data extends past the end of the file")


def _format_enum_name(code: Any) -> str:
    return str(getattr(code, "name", f"type {code}"))


def _needs_libtiff(page: TiffPage) -> bool:
    """Return whether `page` is planar RGB JPEG or non-JPEG YCbCr, which tifffile may misread."""
    if page.compression in TIFF.IMAGE_COMPRESSIONS:
        is_planar = page.shaped[0] > 1
        if is_planar and page.photometric == PHOTOMETRIC.YCBCR:
            raise InputError("TIFFs with YCbCr in separate JPEG planes are not supported")
        is_rgb_jpeg = (page.photometric, page.compression) == (PHOTOMETRIC.RGB, COMPRESSION.JPEG)
        return is_planar and is_rgb_jpeg
    return page.photometric == PHOTOMETRIC.YCBCR


def _convert_samples(samples: Array, page: TiffPage) -> Array:
    """Convert `samples` to gray or RGB with straight alpha, as the tags of `page` specify."""
    channel_count = _CHANNEL_COUNTS[page.photometric]
    if page.photometric == PHOTOMETRIC.PALETTE:
        color = _read_palette(page)[samples[..., 0].astype(np.uint16)]
    else:
        samples = _expand_low_bit_samples(samples, page)
        color = _convert_color_space(samples[..., :channel_count], page.photometric)
    if "GDAL_NODATA" in page.tags and color.dtype != np.uint8:
        color = mask_with_nan(color, (samples[..., :channel_count] == page.nodata).all(axis=2))
    # By convention, a single undeclared extra sample is alpha.
    extra_sample_types = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (
        samples.shape[2] == channel_count + 1
    )
    for index, sample_type in enumerate(extra_sample_types, channel_count):
        if sample_type != EXTRASAMPLE.UNSPECIFIED:
            alpha = samples[..., index : index + 1]
            if color.dtype == np.uint8:
                alpha = _truncate_to_8_bit(alpha)
            if sample_type == EXTRASAMPLE.ASSOCALPHA:
                color = _unpremultiply_alpha(color, alpha)
            return np.dstack([color, alpha])
    return color


def _expand_low_bit_samples(samples: Array, page: TiffPage) -> Array:
    """Rescale 1- to 7-bit `samples` to 0..255. Others are returned unchanged."""
    bits = page.bitspersample
    if isinstance(bits, int) and bits < 8:
        return np.linspace(0, 255, 2**bits).round().astype(np.uint8)[samples.view(np.uint8)]
    return samples


def _read_palette(page: TiffPage) -> Array:
    """Return the colormap as uint8 RGB rows, reducing 16-bit entries to 8 bits."""
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # Some writers use 8 bits.


def _convert_color_space(samples: Array, photometric: int) -> Array:
    """Convert min-is-white, CMYK or L*a*b* `samples` to gray or RGB."""
    if photometric == PHOTOMETRIC.MINISWHITE:
        return -samples if samples.dtype.kind == "f" else ~samples
    if photometric == PHOTOMETRIC.SEPARATED:
        if samples.shape[2] < 4:
            raise InputError("TIFFs with inks other than CMYK are not supported")
        if samples.dtype == np.uint8:  # Same rounding as for a CMYK JPEG.
            cmyk_image = Image.frombytes("CMYK", samples.shape[1::-1], samples.tobytes())
            return np.asarray(cmyk_image.convert("RGB"))
        inverted = 1 - samples / np.float32(_get_full_scale_value(samples))
        return np.asarray(inverted[..., :3] * inverted[..., 3:])
    if photometric in _LAB_PHOTOMETRICS and samples.shape[2] == 3:
        if samples.dtype.kind == "f":
            return cv2.cvtColor(samples.astype(np.float32), cv2.COLOR_Lab2RGB)
        lab = _truncate_to_8_bit(samples.view(f"u{samples.itemsize}"))
        if photometric == PHOTOMETRIC.CIELAB:  # a* and b* are signed.
            lab = lab ^ np.array([0, 128, 128], np.uint8)
        return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
    return samples


def _unpremultiply_alpha(color: Array, alpha: Array) -> Array:
    opacity = alpha / np.float32(_get_full_scale_value(alpha))
    straight_color: Array = color / np.where(opacity > 0, opacity, 1)
    return (
        straight_color.clip(0, 255).astype(np.uint8) if color.dtype == np.uint8 else straight_color
    )


def _truncate_to_8_bit(samples: Array) -> Array:
    """Return the most significant byte of unsigned `samples`."""
    return np.asarray(samples >> 8 * (samples.itemsize - 1), np.uint8)


def _get_full_scale_value(samples: Array) -> int:
    """Return the maximum of the integer dtype of `samples`, or 1 for floats."""
    return 1 if samples.dtype.kind == "f" else int(np.iinfo(samples.dtype).max)
