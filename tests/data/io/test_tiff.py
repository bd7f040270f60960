import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.color import rgb2lab

from hnet_viewer.data.io.images import convert_to_image, read_image
from hnet_viewer.errors import InputError

GRAY = np.add.outer(np.linspace(0, 100, 32), np.linspace(0, 155, 48)).round().astype(np.uint8)
RGB = np.dstack([GRAY, GRAY[::-1], GRAY[:, ::-1]])
GRAY_16_BIT = GRAY.astype(np.uint16)
OPAQUE_MASK = np.where(np.arange(48) < 9, 0, 1) * np.ones_like(GRAY)
LAB = rgb2lab(RGB)


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(samples, **options):
        tifffile.imwrite(tmp_path / "a.tif", samples, **options)
        return read_image(tmp_path / "a.tif")

    return write_and_read


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (GRAY_16_BIT * 4, {"bigtiff": True, "byteorder": ">"}),
        (GRAY_16_BIT * 4, {"bitspersample": 10}),
        (GRAY_16_BIT * 16, {"bitspersample": 12}),
        (GRAY_16_BIT * 64, {"bitspersample": 14}),
        (GRAY_16_BIT, {"compression": "lzw", "predictor": True, "rowsperstrip": 5}),
        (GRAY_16_BIT, {"compression": "deflate", "tile": (16, 32)}),
        (GRAY_16_BIT, {"compression": "packbits"}),
        (GRAY_16_BIT, {"compression": "zstd"}),
        (GRAY_16_BIT, {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
        (np.float32(GRAY), {"compression": "lzw", "predictor": True}),
        (np.float16(GRAY) * 250, {}),
        (np.int8(GRAY ^ 128), {}),
        (np.int32((np.int64(GRAY) - 128) << 24), {}),
        (np.uint32(GRAY) << 24, {}),
        (np.uint64(GRAY) << 56, {}),
        (~GRAY, {"photometric": "miniswhite"}),
        (~GRAY_16_BIT, {"photometric": "miniswhite"}),
        (1 - GRAY / 255, {"photometric": "miniswhite"}),
        (np.dstack([GRAY_16_BIT, 0 * GRAY_16_BIT]), {"planarconfig": "contig"}),
        (np.dstack([GRAY_16_BIT, *[0 * GRAY_16_BIT] * 6]), {"planarconfig": "contig"}),
        (np.stack([GRAY_16_BIT, 0 * GRAY_16_BIT]), {"planarconfig": "separate"}),
        (np.stack([GRAY_16_BIT, 0 * GRAY_16_BIT]), {}),
        (~GRAY, {"colormap": np.tile(np.arange(255, -1, -1, np.uint16) * 257, (3, 1))}),
    ],
    ids=lambda value: str(getattr(value, "dtype", value))[:50],
)
def test_grayscale_encodings(round_trip, samples, options):
    np.testing.assert_allclose(round_trip(samples, **options), GRAY / 255, atol=1e-3)


@pytest.mark.parametrize(
    ("samples", "options", "tolerance"),
    [
        (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate"}, 0),
        (np.moveaxis(RGB * np.uint16(9), 2, 0), {"planarconfig": "separate"}, 0.003),
        (np.dstack([RGB, 0 * RGB]), {"extrasamples": [0, 0, 0]}, 0),
        (np.dstack([RGB, 0 * GRAY_16_BIT]), {"extrasamples": [0]}, 0.003),
        (RGB, {"compression": "jpeg"}, 0.01),
        (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate", "compression": "jpeg"}, 0.01),
        (np.dstack([~RGB * np.uint16(257), 0 * GRAY_16_BIT]), {"photometric": "separated"}, 0.003),
        (np.uint8(np.int16((LAB * (2.55, 1, 1)).round())), {"photometric": "cielab"}, 0.03),
        (np.uint16(np.int32(LAB * (655.35, 256, 256))), {"photometric": "cielab"}, 0.05),
        (np.uint8(LAB * (2.55, 1, 1) + (0.4, 128.5, 128.5)), {"photometric": "icclab"}, 0.03),
    ],
    ids=range(10),
)
def test_color_encodings(round_trip, samples, options, tolerance):
    image = round_trip(samples, **{"photometric": "rgb"} | options)
    np.testing.assert_allclose(image, convert_to_image(RGB), atol=tolerance)


@pytest.mark.parametrize("code", range(1, 9))
def test_orientation_applies_to_ycbcr_as_to_rgb(round_trip, code):
    tags = [(0x0112, "H", 1, code)]
    ycbcr = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    image = round_trip(ycbcr, photometric="ycbcr", extratags=tags)
    np.testing.assert_allclose(image, round_trip(RGB, extratags=tags), atol=0.01)


@pytest.mark.parametrize("compression", [None, "group3", "group4", "tiff_ccitt", "packbits"])
def test_bilevel_compressions(tmp_path, compression):
    Image.fromarray(GRAY > 99).save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), GRAY > 99)


def test_low_bit_depths(round_trip):
    np.testing.assert_array_equal(round_trip(GRAY < 99, photometric="miniswhite"), GRAY >= 99)
    np.testing.assert_allclose(round_trip(GRAY >> 4, bitspersample=4), (GRAY >> 4) / 15, atol=1e-6)


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)])
@pytest.mark.parametrize("alpha_type", ["assocalpha", "unassalpha"])
def test_premultiplied_and_straight_alpha(round_trip, white, alpha_type):
    alpha = np.where(GRAY % 255 == 0, 1, 0.6 * OPAQUE_MASK)
    gray = GRAY / 255 * (alpha if alpha_type == "assocalpha" else 1)
    samples = (np.dstack([gray, alpha]) * white).astype(white.dtype)
    image = round_trip(samples, photometric="minisblack", extrasamples=[alpha_type])
    np.testing.assert_allclose(image, GRAY / 255 * alpha + 0.5 * (1 - alpha), atol=0.01)


def test_a_declared_no_data_value_is_mid_gray(round_trip):
    samples = np.where(GRAY == 70, -1, np.int16(GRAY))
    image = round_trip(samples, extratags=[(42113, "s", 0, "-1")])
    np.testing.assert_allclose(image, np.where(GRAY == 70, 0.5, GRAY / 255), atol=1e-6)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (GRAY_16_BIT, {"photometric": "cfa"}, "CFA colors are not supported"),
        (GRAY * 1j, {}, "real numbers"),
        (GRAY * np.nan, {}, "only NaN"),
        (None, {"shape": (10_001, 10_000), "dtype": "u1"}, "100 megapixels"),
    ],
)
def test_errors_name_the_cause(round_trip, samples, options, cause):
    with pytest.raises(InputError, match=rf"a\.tif: .*{cause}"):
        round_trip(samples, **options)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_truncated_file_is_rejected(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, compression=compression)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)
