import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pillow_heif import from_bytes, from_pillow

from hnet_viewer.context.field import ContextField
from hnet_viewer.data.io.images import (
    convert_to_image,
    downscale_to_working_size,
    is_image,
    read_image,
    read_working_image,
)
from hnet_viewer.errors import InputError
from tests.data.io.png_builders import make_png_chunk, make_truncated_png

GRAY = np.add.outer(np.linspace(0, 100, 24), np.linspace(0, 155, 40)).round().astype(np.uint8)
EXPECTED_IMAGE = GRAY / np.float32(255)
RGB = np.dstack([GRAY] * 3)
RGB_16_BIT = RGB.astype(np.uint16) * 16 + 100  # 12 bits in 16, above a black level.
PILLOW_IMAGE = Image.fromarray(GRAY)


def make_orientation_exif(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


ROTATED_TIFF_TAGS = [(0x0112, "H", 1, 6)]
WRITERS = {
    "color.png": lambda path: PILLOW_IMAGE.convert("RGB").save(path),
    "opaque.png": lambda path: PILLOW_IMAGE.convert("RGBA").save(path),
    "palette.png": lambda path: PILLOW_IMAGE.convert("P").save(path),
    "png inside.jpg": lambda path: PILLOW_IMAGE.save(path, "PNG"),
    "größe 写真.BMP": lambda path: PILLOW_IMAGE.save(path),
    "lossless.webp": lambda path: PILLOW_IMAGE.save(path, lossless=True),
    "animated.gif": lambda path: PILLOW_IMAGE.save(
        path, save_all=True, append_images=[PILLOW_IMAGE.rotate(180)]
    ),
    "phone.heic": lambda path: from_pillow(PILLOW_IMAGE.convert("RGB")).save(path, quality=-1),
    "rotated.heic": lambda path: from_pillow(Image.fromarray(np.rot90(RGB))).save(
        path, quality=-1, exif=make_orientation_exif(6).tobytes()
    ),
    "ten bits.heic": lambda path: from_bytes(
        "RGB;16", (40, 24), (RGB * np.uint16(257)).tobytes()
    ).save(path, quality=-1),
    "web.avif": lambda path: PILLOW_IMAGE.convert("RGBA").save(path, quality=100),
    "rotated.avif": lambda path: Image.fromarray(np.rot90(RGB)).save(
        path, quality=100, exif=make_orientation_exif(6)
    ),
    "color.ppm": lambda path: PILLOW_IMAGE.convert("RGB").save(path),
    "cmyk.jpg": lambda path: PILLOW_IMAGE.convert("CMYK").save(path, quality=98),
    "cmyk.tif": lambda path: PILLOW_IMAGE.convert("CMYK").save(path),
    "rotated.jpg": lambda path: Image.fromarray(np.rot90(RGB)).save(
        path, quality=98, exif=make_orientation_exif(6)
    ),
    "mirrored.png": lambda path: Image.fromarray(RGB[:, ::-1]).save(
        path, exif=make_orientation_exif(2)
    ),
    "rotated.tif": lambda path: tifffile.imwrite(path, np.rot90(RGB), extratags=ROTATED_TIFF_TAGS),
    "rotated gray.tif": lambda path: tifffile.imwrite(
        path, np.rot90(GRAY), extratags=ROTATED_TIFF_TAGS
    ),
    "rotated 16-bit.tif": lambda path: tifffile.imwrite(
        path, np.rot90(RGB_16_BIT), extratags=ROTATED_TIFF_TAGS
    ),
    "rotated 16-bit gray.tif": lambda path: tifffile.imwrite(
        path, np.rot90(RGB_16_BIT[..., 0]), extratags=ROTATED_TIFF_TAGS
    ),
    "16-bit gray.png": lambda path: cv2.imwrite(path, RGB_16_BIT[..., 0]),
    "16-bit color.png": lambda path: cv2.imwrite(path, RGB_16_BIT),
    "16-bit opaque.png": lambda path: cv2.imwrite(
        path, np.dstack([RGB_16_BIT, np.full_like(RGB_16_BIT[..., 0], 65535)])
    ),
    "16-bit color.tif": lambda path: cv2.imwrite(path, RGB_16_BIT),
    "16-bit color.ppm": lambda path: cv2.imwrite(path, RGB_16_BIT),
    "16-bit gray.pgm": lambda path: cv2.imwrite(path, RGB_16_BIT[..., 0]),
    "big-endian.tif": lambda path: tifffile.imwrite(path, RGB_16_BIT[..., 0], byteorder=">"),
    "signed.tif": lambda path: tifffile.imwrite(path, GRAY.astype(np.int16) - 1000),
    "float.tif": lambda path: tifffile.imwrite(path, 0.2 + EXPECTED_IMAGE / 2),
    "double.tif": lambda path: tifffile.imwrite(path, GRAY * 1e-9),
    "float color.tif": lambda path: tifffile.imwrite(path, RGB / np.float32(7), photometric="rgb"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_format_decodes_to_the_reference_image(tmp_path, name):
    WRITERS[name](tmp_path / name)
    image = read_image(tmp_path / name)
    assert is_image(image)
    is_lossy = name.endswith(("jpg", "heic", "avif"))
    np.testing.assert_allclose(image, EXPECTED_IMAGE, atol=0.01 if is_lossy else 1e-5)
    assert read_working_image(tmp_path / name).color is None


@pytest.mark.parametrize("code", range(1, 9))
def test_exif_orientation_applies_to_16_bit_color(tmp_path, code):
    PILLOW_IMAGE.save(tmp_path / "plain.png", exif=make_orientation_exif(code))
    data = cv2.imencode(".png", RGB_16_BIT)[1].tobytes()
    exif = make_png_chunk(b"eXIf", make_orientation_exif(code).tobytes().removeprefix(b"Exif\0\0"))
    (tmp_path / "16-bit.png").write_bytes(data[:33] + exif + data[33:])
    image_16_bit, image_8_bit = (
        read_image(tmp_path / name) for name in ("16-bit.png", "plain.png")
    )
    np.testing.assert_allclose(image_16_bit, image_8_bit, atol=1e-5)


@pytest.mark.parametrize("name", ["palette.png", "cmyk.tif", "mirrored.png", "16-bit gray.png"])
def test_pillow_images_convert_like_their_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with Image.open(tmp_path / name) as pillow_image:
        np.testing.assert_allclose(convert_to_image(pillow_image), EXPECTED_IMAGE, atol=1e-5)


def test_luma_weights_do_not_depend_on_bit_depth(tmp_path):
    swatches = np.array([[(255, 0, 0), (0, 255, 0), (0, 0, 255)]], np.uint8)
    cv2.imwrite(tmp_path / "16-bit.png", swatches[..., ::-1].astype(np.uint16) * 257)
    for image in (
        read_image(tmp_path / "16-bit.png"),
        convert_to_image(swatches),
        convert_to_image(swatches / 255),
    ):
        np.testing.assert_allclose(image, [[0.299, 0.587, 0.114]], atol=0.002)


def test_one_bit_files(tmp_path):
    Image.fromarray(GRAY > 99).save(tmp_path / "bits.png")
    np.testing.assert_array_equal(read_image(tmp_path / "bits.png"), GRAY > 99)


@pytest.mark.parametrize("name", ["palette.png", "palette.gif", "gray.png"])
def test_a_color_key_is_composited_over_mid_gray(tmp_path, name):
    pillow_image = PILLOW_IMAGE.convert("P") if name.startswith("palette") else PILLOW_IMAGE
    pillow_image.save(tmp_path / name, transparency=255)
    np.testing.assert_allclose(
        read_image(tmp_path / name), np.where(GRAY == 255, 0.5, EXPECTED_IMAGE)
    )


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_arrays_convert_exactly_as_files_do(tmp_path, channels):
    pixels = np.random.default_rng(0).integers(256, size=(9, 14, channels), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(convert_to_image(pixels), read_image(tmp_path / "a.png"))


@pytest.mark.parametrize(
    "array",
    [
        GRAY, RGB, RGB_16_BIT, GRAY[..., None], GRAY / 255, GRAY * 1.0, GRAY.tolist(),
        RGB_16_BIT.astype(">u2"), np.asfortranarray(EXPECTED_IMAGE), RGB[..., ::-1],
        np.repeat(EXPECTED_IMAGE, 2, axis=1)[:, ::2], np.dstack([RGB / 255, np.ones(GRAY.shape)]),
        np.broadcast_to(EXPECTED_IMAGE, EXPECTED_IMAGE.shape),
    ],
)  # fmt: skip
def test_arrays_of_any_type_and_layout(array):
    image = convert_to_image(array)
    assert is_image(image)
    np.testing.assert_allclose(image, EXPECTED_IMAGE, atol=1e-6)


def test_unit_floats_and_booleans_keep_their_values():
    low_contrast = 0.25 + EXPECTED_IMAGE / 2
    assert convert_to_image(low_contrast) is low_contrast
    np.testing.assert_allclose(convert_to_image(low_contrast.astype(float)), low_contrast)
    np.testing.assert_allclose(convert_to_image([[0.3, 1 + 1e-7]]), [[0.3, 1]], atol=2e-7)
    assert convert_to_image(np.ones((2, 2), bool)).min() == 1
    assert (convert_to_image(np.full((2, 2), 900)) == 0.5).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((0.2, 0.7), (0.2, 0.7)),
        ((0.7, 1.2), (0.5, 1)),
        ((-0.1, 0.4), (0, 0.5)),
        ((-3, 1, 5), (0, 0.5, 1)),
        ((1000, 1010), (0, 1)),
    ],
)
def test_both_models_map_floats_by_one_rule(values, expected):
    array = np.array([values], float)
    for converted in (convert_to_image(array), ContextField(array).v):
        np.testing.assert_allclose(converted, [expected], atol=1e-6)


@pytest.mark.parametrize("maximum", [1, 1.25, 16, 255])
def test_the_float_rule_is_continuous(maximum):
    below, above = ((0.2 + 0.8 * EXPECTED_IMAGE) * (maximum + step) for step in (-1e-3, 1e-3))
    for convert in (convert_to_image, lambda array: ContextField(array).v):
        np.testing.assert_allclose(convert(below), convert(above), atol=3e-3)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((4, 4), np.nan, np.float32), "NaN"),
        (np.array([[0, np.inf]]), "infinite"),
        (np.zeros(9), "shape"),
        (np.zeros((0, 4)), "shape"),
        (np.zeros((3, 20, 20)), "shape"),
        (np.zeros((4, 4), complex), "real numbers"),
        ("photo.png", "real numbers"),
        (np.broadcast_to(np.uint8(0), (10_001, 10_000)), "100 megapixels"),
    ],
)
def test_invalid_arrays_are_rejected(array, cause):
    with pytest.raises(InputError, match=f"^patch: .*{cause}"):
        convert_to_image(array, "patch")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not an image"),
        (b"%PDF-1.7\n", "PDF files are not supported"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "PostScript"),
        (b'<?xml version="1.0"?><svg xmlns="x"/>', "SVG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "damaged"),
        (make_truncated_png(300, 300), "truncated"),
        (make_truncated_png(10_001, 10_000), "100 megapixels"),
        (make_truncated_png(50_000, 50_000), "100 megapixels"),
    ],
    ids=range(9),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_invalid_files_are_rejected_with_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.png: .*{cause}"):
        read_image(tmp_path / "bad.png")


def test_missing_files_and_directories_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: cannot be read"):
        read_image(tmp_path / "gone.png")
    with pytest.raises(InputError, match="cannot be read: it is a "):
        read_working_image(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    [
        "rotated.jpg",
        "16-bit color.png",
        "16-bit color.tif",
        "animated.gif",
        "phone.heic",
        "web.avif",
    ],
)
@given(position=st.floats(0, 0.99), byte=st.integers(0, 255), is_truncated=st.booleans())
def test_a_corrupt_file_decodes_or_raises_a_one_line_error(
    tmp_path_factory, name, position, byte, is_truncated
):
    path = tmp_path_factory.mktemp("damaged") / name
    WRITERS[name](path)
    data = path.read_bytes()
    offset = int(position * len(data))
    path.write_bytes(data[:offset] + (b"" if is_truncated else bytes([byte]) + data[offset + 1 :]))
    try:
        assert is_image(read_working_image(path)[0])
    except InputError as error:
        assert name in str(error) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("size", "shape"), [((1501, 903), (640, 385)), ((2000, 1), (640, 1)), ((30, 20), (30, 20))]
)
def test_the_working_image_equals_the_downscaled_full_image(tmp_path, size, shape):
    pixels = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=make_orientation_exif(6))
    image, file_size, color, _ = read_working_image(tmp_path / "a.jpg")
    full_image = read_image(tmp_path / "a.jpg")
    assert (image.shape, color.shape, file_size) == (shape, (*shape, 3), size[::-1])
    np.testing.assert_array_equal(image, downscale_to_working_size(full_image))
    expected = cv2.resize(full_image, shape[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(image, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.heic", "a.avif", "a.tif", "16-bit.tif"])
def test_color_is_oriented_and_downscaled(tmp_path, name):
    swatches = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (90, 90, 90)]], np.uint8)
    rotated, path = np.rot90(swatches.repeat(350, axis=0).repeat(70, axis=1)), tmp_path / name
    if name.endswith("tif"):
        gain = np.uint16(4) if name == "16-bit.tif" else 1
        tifffile.imwrite(path, rotated * gain, extratags=ROTATED_TIFF_TAGS)
    elif name.endswith("heic"):
        from_pillow(Image.fromarray(rotated)).save(path, exif=make_orientation_exif(6).tobytes())
    else:
        Image.fromarray(rotated).save(path, exif=make_orientation_exif(6))
    image, file_size, color, _ = read_working_image(path)
    assert (color.shape, color.dtype, file_size) == ((640, 128, 3), np.uint8, (140, 700))
    np.testing.assert_allclose(color[160::320, 32::64], swatches, atol=6)
    np.testing.assert_array_equal(image, downscale_to_working_size(read_image(path)))


def test_display_color_is_composited_over_mid_gray(tmp_path):
    Image.fromarray(np.uint8([[(255, 0, 0, 255), (255, 0, 0, 0)]])).save(tmp_path / "a.png")
    assert read_working_image(tmp_path / "a.png").color.tolist() == [[[255, 0, 0], [128] * 3]]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_16_bit_color_key_is_composited_over_mid_gray(tmp_path, channels):
    pixels = np.pad(RGB_16_BIT[..., :channels], ((0, 0), (3, 0), (0, 0)), constant_values=5000)
    data = cv2.imencode(".png", pixels)[1].tobytes()
    key = make_png_chunk(b"tRNS", struct.pack(">H", 5000) * channels)
    (tmp_path / "a.png").write_bytes(data[:33] + key + data[33:])
    expected = np.pad(EXPECTED_IMAGE, ((0, 0), (3, 0)), constant_values=0.5)
    np.testing.assert_allclose(read_image(tmp_path / "a.png"), expected, atol=1e-5)


def test_a_large_photograph_needs_no_full_size_float_copy(tmp_path):
    Image.new("RGB", (6000, 4000), "teal").save(tmp_path / "large.jpg")
    tracemalloc.start()
    read_working_image(tmp_path / "large.jpg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 6000 * 4000


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_errors_are_one_line_under_a_memory_limit(tmp_path):
    (tmp_path / "huge.png").write_bytes(make_truncated_png(12_000, 12_000))
    (tmp_path / "big.png").write_bytes(make_truncated_png(9_900, 9_900))
    script = """
import resource, sys, psutil
from hnet_viewer.data.io.decoding import silence_libraries
from hnet_viewer.data.io.images import InputError, read_image
silence_libraries()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (64 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        read_image(path)
    except InputError as error:
        print(error, file=sys.stderr)
"""
    command = [sys.executable, "-c", script, tmp_path / "huge.png", tmp_path / "big.png"]
    size_error, memory_error = subprocess.run(
        command, capture_output=True, text=True
    ).stderr.splitlines()
    assert "100 megapixels" in size_error and "not enough memory" in memory_error


def test_the_host_program_keeps_its_warnings_and_logs(tmp_path):
    for name in ("phone.heic", "float.tif"):
        WRITERS[name](tmp_path / name)
    script = """
import logging, pathlib, warnings, cv2
from PIL import Image
log = cv2.utils.logging
before = log.getLogLevel()
from hnet_viewer import *
read_image("phone.heic"), read_image("float.tif")
assert log.getLogLevel() == before and "HEIF" not in Image.OPEN
assert not logging.getLogger("tifffile").disabled
Image.MAX_IMAGE_PIXELS = 500
Image.open("float.tif")
"""
    root = str(Path(__file__).parents[3])
    process = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"],
        cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert process.returncode == 0 and "DecompressionBombWarning" in process.stderr


def test_a_read_error_on_the_command_line_is_one_line(tmp_path):
    """Pillow, tifffile and OpenCV would each print a warning for one of these files."""
    contents = {
        "a.png": make_truncated_png(9_900, 9_900),
        "a.tif": b"II*\0\xff\xff\0\0",
        "a.ppm": cv2.imencode(".ppm", RGB_16_BIT)[1].tobytes()[:-99],
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-m", "hnet_viewer", "detect", *(tmp_path / n for n in contents)]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert len(lines) == 3 and all(line.startswith("hnet-viewer: ") for line in lines)


def test_unusual_image_files(shared_data):
    directory = shared_data / "awkward"
    reference = read_image(directory / "reference.png")
    for path in (*directory.glob("*.tif"), directory / "phone.heic", directory / "web.avif"):
        assert np.abs(read_image(path) - reference).mean() < 0.03, path.name
    assert (read_image(directory / "grey16_transparent_key.png")[:, :16] == 0.5).all()


def test_real_files(shared_data):
    directory = shared_data / "images"
    clean = read_image(directory / "clean.png")
    for path in (directory / "same").iterdir():
        np.testing.assert_allclose(read_image(path), clean, atol=0.025, err_msg=path.name)
    for path in (directory / "other").iterdir():
        assert (np.ptp(read_image(path)) > 0.4) == ("ring" in path.name)
    for path in (directory / "broken").iterdir():
        with pytest.raises(InputError, match=path.name):
            read_image(path)
