"""Decoding of image files to pixel arrays, with the EXIF orientation applied.

The format is detected from the file's signature, never from its extension.
"""

import io
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
lazy from PIL.AvifImagePlugin import AvifImageFile
lazy from pillow_heif import HeifImageFile

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.pixels import (
    TOO_LARGE_MESSAGE,
    apply_exif_orientation,
    check_image_size,
    fit_size,
    mask_with_nan,
)
from hnet_viewer.errors import InputError
lazy from hnet_viewer.data.io.tiff import read_tiff

IMAGE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff",
    ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm", ".pnm",
)  # fmt: skip

# Allowlist. Pillow supports many more formats, and passes some (EPS) to external programs.
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_AVIF_BRANDS = {b"avif", b"avis"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
_UNSUPPORTED_SIGNATURES = frozendict({
    b"%PDF": "PDF", b"<svg": "SVG", b"%!PS": "PostScript", b"8BPS": "Photoshop",
    b"ftypcrx": "Camera raw", b"FUJIFILMCCD": "Camera raw", b"IIRO": "Camera raw",
    b"IIU\0": "Camera raw", b"JXL \r\n": "JPEG XL",
})  # fmt: skip
_EXIF_TRANSPOSITIONS = frozendict({
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM, 5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE, 8: Image.Transpose.ROTATE_90,
})  # fmt: skip

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_JPEG_END = b"\xff\xd9"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_PNG_EXIF_TEXT = b"Raw profile type exif\0"  # Written by ImageMagick and GIMP.
_PNG_END = b"\0\0\0\0IEND" + zlib.crc32(b"IEND").to_bytes(4)
_JPEG_SCAN, _JPEG_COMMENT, _JPEG_APPLICATION = 0xDA, 0xFE, range(0xE0, 0xF0)
# The first two determine the color space, and XMP may hold the orientation.
_JPEG_RETAINED_PREFIXES = (b"JFIF\0", b"Adobe", b"http://ns.adobe.com/xap/")


def silence_libraries() -> None:
    """Suppress the warnings and logs of Pillow, tifffile, imagecodecs and OpenCV.

    A read error then prints only the message of its `InputError`. The settings are
    process-wide, so only the application may call this, never library code.
    """
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).disabled = True
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@contextmanager
def translate_read_errors(name: object, media_type: str = "image") -> Iterator[None]:
    """Convert any exception in the block to an `InputError` whose message starts with `name`.

    `media_type` ("image" or "video") appears in the message for corrupt data.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: {TOO_LARGE_MESSAGE}") from error
    except Exception as error:  # Decoders raise almost any exception type for corrupt input.
        if isinstance(error, MemoryError) or getattr(error, "code", 0) == cv2.Error.StsNoMem:
            cause = "there is not enough memory to read it"
        elif isinstance(error, OSError) and error.strerror:
            cause = f"cannot be read: {error.strerror}"
        else:
            cause = (
                f"damaged or truncated {media_type}: {getattr(error, 'strerror', None) or error}"
            )
        raise InputError(f"{name}: {cause}") from error


def decode_image(file: IO[bytes], preview_size: int | None = None) -> Array:
    """Decode the first frame of `file` to (H, W) or (H, W, C): gray or RGB, optional alpha.

    High-bit-depth images keep their dtype. 8-bit images are converted to gray to save memory,
    unless `preview_size` is given: then they keep their color, and are downscaled so that the
    longer side is at most `preview_size` pixels.
    """
    return _convert_to_array(_open_image(file), preview_size)


def decode_with_preview(file: IO[bytes], preview_size: int) -> tuple[Array, Array]:
    """Return the results of `decode_image` without and with `preview_size`, sharing the work.

    For a high-bit-depth image, both results are the same array.
    """
    image = _open_image(file)
    full_pixels = _convert_to_array(image, None)
    if isinstance(image, Image.Image) and image.format == "JPEG":
        image = _open_image(file)  # The first decode was in grayscale draft mode.
    return full_pixels, _convert_to_array(image, preview_size)


def convert_pillow_image(image: Image.Image) -> Array:
    """Convert an open Pillow `image` as `decode_image` would, without modifying it."""
    image.load()  # After loading, `draft` cannot modify the image.
    return _convert_to_array(_decode_high_depth_gray(image), None)


def read_header(file: IO[bytes]) -> tuple[int, int, int] | None:
    """Return the stored width and height and the EXIF orientation, without decoding the pixels.

    Returns None for a TIFF, which has to be decoded.
    """
    file.seek(0)
    if (header := file.read(1024)).startswith(_TIFF_SIGNATURES):
        return None
    image = _open_with_pillow(file, header)
    return *image.size, _read_orientation(image)


def is_heif(header: bytes) -> bool:
    """Return whether `header` starts a HEIC or AVIF file. MP4 has the same `ftyp` box."""
    return bool(_parse_ftyp_brands(header) & (_HEIF_BRANDS | _AVIF_BRANDS))


def _parse_ftyp_brands(header: bytes) -> set[bytes]:
    """Return the 4-byte fields of the ISO base media `ftyp` box, or an empty set without one."""
    box = header[8 : int.from_bytes(header[:4])] if header[4:8] == b"ftyp" else b""
    return {box[start : start + 4] for start in range(0, len(box), 4)}


def _open_image(file: IO[bytes]) -> Image.Image | Array:
    """Return a lazily decoded 8-bit Pillow image, or an oriented high-bit-depth array."""
    file.seek(0)
    header = file.read(1024)
    if header.startswith(_TIFF_SIGNATURES):
        pixels = read_tiff(file)
        if pixels.dtype != np.uint8:
            return pixels
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image = _open_with_pillow(file, header)
    check_image_size(*image.size)
    if image.format == "PNG" and header[24] == 16 and image.mode.startswith("RGB"):
        stripped_file = cast(Any, image).fp
        image.load()  # Detect corruption here, or libpng prints its own error message.
        Image.open(stripped_file).verify()
        return apply_exif_orientation(
            _apply_transparency_key(_decode_high_depth_color(stripped_file), image),
            _read_orientation(image),
        )
    if header.startswith(b"P6") and _is_high_depth_ppm(image):
        return _decode_high_depth_color(file)
    return _decode_high_depth_gray(image)


def _open_with_pillow(file: IO[bytes], header: bytes) -> Image.Image:
    """Open `file` without decoding it. Raises `InputError` for an unsupported format."""
    if not header:
        raise InputError("the file is empty")
    if is_heif(header):  # Use the class directly, to avoid registering a global Pillow plugin.
        file.seek(0)
        return (AvifImageFile if _parse_ftyp_brands(header) & _AVIF_BRANDS else HeifImageFile)(file)
    try:
        if header.startswith((_PNG_SIGNATURE, _JPEG_SIGNATURE)):
            return _open_without_metadata(file)
        return Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        format_name = next(
            (
                format_name
                for signature, format_name in _UNSUPPORTED_SIGNATURES.items()
                if signature in header
            ),
            None,
        )
        raise InputError(
            f"{format_name} files are not supported; export the image as PNG or JPEG"
            if format_name
            else "not an image in a supported format "
            "(PNG, JPEG, HEIC, AVIF, TIFF, BMP, GIF, WebP or PNM)"
        ) from None


def _open_without_metadata(file: IO[bytes]) -> Image.Image:
    """Open a PNG or JPEG with its metadata stripped, except for the unparsed EXIF block.

    Pillow rejects a whole file if its metadata is malformed. The EXIF block is attached after
    opening, so that a failure to parse it is not fatal.
    """
    file.seek(0)
    if (data := file.read()).startswith(_PNG_SIGNATURE):
        data, exif = _strip_png_metadata(data)
    else:
        data, exif = _strip_jpeg_metadata(data)
        data = _append_jpeg_end_marker(data)
    image = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    if exif:
        image.info["exif"] = exif
    return image


def _append_jpeg_end_marker(data: bytes) -> bytes:
    """Return `data` with an end-of-image marker, if only that marker is missing.

    With the marker present, libjpeg silently fills in missing pixels. So `data` is complete
    only if padding inserted before the marker does not change the decoded pixels.
    """
    if data.rfind(_JPEG_END) > data.rfind(b"\xff\xda"):
        return data
    candidates = [data + padding + _JPEG_END for padding in (b"", b"\xaa" * 64)]
    first, second = (
        Image.open(io.BytesIO(candidate), formats=_PILLOW_FORMATS) for candidate in candidates
    )
    check_image_size(*first.size)
    return candidates[0] if first.tobytes() == second.tobytes() else data


def _read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, or 1 if it is missing or unreadable."""
    try:  # Call the base class method, because the PNG override decodes the pixels.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except Exception:  # Malformed EXIF raises nearly every type.
        return 1


def _convert_to_array(image: Image.Image | Array, preview_size: int | None) -> Array:
    """Decode a Pillow `image` and apply its EXIF orientation. An array is returned unchanged."""
    if not isinstance(image, Image.Image):
        return image
    transposition = _EXIF_TRANSPOSITIONS.get(_read_orientation(image))
    image = _convert_to_8_bit(image, preview_size)
    return np.asarray(image if transposition is None else image.transpose(transposition))


def _decode_high_depth_gray(image: Image.Image) -> Image.Image | Array:
    """Return the oriented pixels of a high-bit-depth gray `image`, or any other unchanged."""
    if image.mode[0] not in "IF":
        return image
    return apply_exif_orientation(
        _apply_transparency_key(np.asarray(image), image), _read_orientation(image)
    )


def _apply_transparency_key(pixels: Array, image: Image.Image) -> Array:
    """Add an alpha channel to `pixels` if the PNG `image` has a color key (tRNS chunk)."""
    if (key := image.info.get("transparency")) is None:
        return pixels
    color = np.atleast_3d(pixels)[..., :3]
    is_transparent = (color == key).all(axis=2)
    return np.dstack([mask_with_nan(color, is_transparent), ~is_transparent])


def _is_high_depth_ppm(image: Image.Image) -> bool:
    """Return whether the PPM `image`, not yet loaded, declares a maximum value above 255."""
    arguments = cast(Any, image).tile[0].args  # A tuple (mode, maxval), unless maxval is 255.
    return isinstance(arguments, tuple) and bool(arguments[1] > 255)


def _convert_to_8_bit(image: Image.Image, preview_size: int | None) -> Image.Image:
    """Convert `image` to mode L or LA. With `preview_size`, keep its color and downscale it."""
    mode = "RGB" if preview_size and Image.getmodebase(image.mode) != "L" else "L"
    size = fit_size(*image.size, preview_size) if preview_size else image.size
    # In draft mode, JPEG decodes only the required channels and resolution.
    image.draft(mode, (preview_size, preview_size) if preview_size else None)
    if image.has_transparency_data:
        image, mode = image if "A" in image.mode else image.convert("RGBA"), mode + "A"
    if image.mode != mode:
        image = image.convert(mode)
    if preview_size:
        image = image.resize(size, Image.Resampling.BOX, reducing_gap=2)
    return image


def _decode_high_depth_color(file: IO[bytes]) -> Array:
    """Decode `file` with OpenCV, because Pillow truncates 16-bit color to 8 bits."""
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("the pixel data cannot be decoded")
    if pixels.ndim == 3:
        pixels[..., [0, 2]] = pixels[..., [2, 0]]
    return pixels


def _strip_png_metadata(data: bytes) -> tuple[bytes, bytes]:
    """Return the PNG `data` without metadata chunks, and its EXIF block (empty if none)."""
    start, exif = len(_PNG_SIGNATURE), b""
    chunks: list[bytes | memoryview] = [_PNG_SIGNATURE]
    while (chunk_type := data[start + 4 : start + 8]) not in (b"", b"IEND"):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if chunk_type == b"eXIf":
            exif = data[start + 8 : end - 4]
        elif chunk_type in _PNG_PIXEL_CHUNKS or data.startswith(_PNG_EXIF_TEXT, start + 8):
            chunks.append(memoryview(data)[start:end])
        start = end
    # A truncated chunk must not be completed with the bytes of the end chunk.
    return b"".join([*chunks, _PNG_END if start <= len(data) else b""]), exif


def _strip_jpeg_metadata(data: bytes) -> tuple[bytes, bytes]:
    """Return the JPEG `data` without metadata segments, and its EXIF block (empty if none)."""
    start, exif, segments = 2, b"", [data[:2]]
    while start + 4 <= len(data) and data[start] == 0xFF:
        if (marker := data[start + 1]) in (_JPEG_SCAN, 0xFF):
            break
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        payload, is_metadata = data[start + 4 : end], marker in (*_JPEG_APPLICATION, _JPEG_COMMENT)
        if is_metadata and payload.startswith(b"Exif\0\0"):
            exif = exif or payload
        elif not is_metadata or (
            payload.startswith(_JPEG_RETAINED_PREFIXES) and len(payload) >= 12
        ):
            segments.append(data[start:end])
        start = end
    return b"".join([*segments, memoryview(data)[start:]]), exif
