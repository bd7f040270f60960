"""Metadata that the models do not need must not affect reading."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from hnet_viewer.data.datasets.loader import read_dataset
from hnet_viewer.data.io.images import convert_to_image, read_image, read_working_image
from hnet_viewer.errors import InputError
from tests.data.io.png_builders import make_png_chunk

PIXELS = np.random.default_rng(0).integers(256, size=(24, 40, 3), dtype=np.uint8)


def encode_image(file_format, **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, file_format, **options)
    return file.getvalue()


def make_exif(*tags):
    """Return EXIF with orientation 6, and `tags` as (tag, type, count, 4 bytes of value)."""
    tags = sorted([(0x112, 3, 1, b"\6"), *tags])
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.fixture
def read_encoded_image(tmp_path):
    """Return a function that reads bytes as an image file, through every entry point."""

    def read_bytes(data):
        (path := tmp_path / "cat__1.png").write_bytes(data)
        image = read_image(path)
        np.testing.assert_array_equal(read_working_image(path).image, image)
        assert read_dataset(tmp_path).training[0].size == image.shape[::-1]
        return image

    return read_bytes


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "tags",
    [[(0x11A, 2, 3, b"72"), (0x128, 3, 1, b"\2")], [(0x11A, 7, 1, b"H"), (0x128, 3, 1, b"\2")],
     [(0x8825, 4, 1, b"\xff\xff")]],
)  # fmt: skip
def test_a_mistyped_exif_tag_keeps_the_orientation(read_encoded_image, file_format, tags):
    data = encode_image(file_format, exif=make_exif(*tags))
    expected = np.rot90(read_encoded_image(encode_image(file_format)), -1)
    np.testing.assert_array_equal(read_encoded_image(data), expected)
    if file_format != "JPEG":
        np.testing.assert_array_equal(convert_to_image(Image.open(io.BytesIO(data))), expected)


@pytest.mark.parametrize(
    "extra",
    [
        make_png_chunk(b"eXIf", b"not EXIF"),
        make_png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2 << 20))),
        make_png_chunk(b"iCCP", b"profile\0\x07"),
        make_png_chunk(b"pHYs", b"\1"),
        make_png_chunk(b"tEXt", b"a\0b")[:-4] + bytes(4),
    ],
    ids=["EXIF", "large text", "profile", "resolution", "checksum"],
)
def test_invalid_png_chunks_are_ignored(read_encoded_image, extra):
    data = encode_image("PNG")
    for offset in (33, -12):
        np.testing.assert_array_equal(
            read_encoded_image(data[:offset] + extra + data[offset:]), read_encoded_image(data)
        )


@pytest.mark.parametrize(
    ("marker", "payload"),
    [(0xE0, b"JFIF\0"), (0xE2, b"ICC_PROFILE\0"), (0xE2, b"MPF\0"), (0xED, b"Photoshop 3.0\08BIM")],
)
def test_invalid_jpeg_segments_are_ignored(read_encoded_image, marker, payload):
    data, segment = encode_image("JPEG"), struct.pack(">BBH", 255, marker, len(payload) + 2)
    np.testing.assert_array_equal(
        read_encoded_image(data[:2] + segment + payload + data[2:]), read_encoded_image(data)
    )


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(read_encoded_image, progressive):
    data = encode_image("JPEG", progressive=progressive)
    np.testing.assert_array_equal(read_encoded_image(data[:-2]), read_encoded_image(data))
    with pytest.raises(InputError, match="truncated"):
        read_encoded_image(data[:-40])


@pytest.mark.parametrize("is_dng", [True, False])
def test_a_camera_raw_file_does_not_open_as_its_thumbnail(read_encoded_image, is_dng):
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tags = [(50706, "B", 4, (1, 4, 0, 0))] if is_dng else []
        tiff.write(PIXELS[:8, :8], subfiletype=1, subifds=1, extratags=tags)
        tiff.write(PIXELS[..., 0], photometric="minisblack" if is_dng else "cfa")
    with pytest.raises(InputError, match="Camera raw"):
        read_encoded_image(file.getvalue())


def test_a_leading_thumbnail_page_is_skipped(read_encoded_image):
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(PIXELS[:8, :8], subfiletype=1)
        tiff.write(PIXELS)
    np.testing.assert_array_equal(read_encoded_image(file.getvalue()), convert_to_image(PIXELS))
