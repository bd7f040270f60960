import cv2
import numpy as np
import pytest
import skimage.data
import tifffile

from hnet_viewer.data.io.images import convert_to_image, read_image, read_preview

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PHOTO = cv2.resize(skimage.data.camera(), (160, 120), interpolation=cv2.INTER_AREA) * 4.0 + 100
UNIFORM = np.random.default_rng(0).random(PHOTO.shape)
NOISE = np.random.default_rng(1).normal(1000, 10, PHOTO.shape)
ROWS, COLUMNS = np.indices(PHOTO.shape)
ONE_PIXEL = (ROWS == 50) & (COLUMNS == 70)
LINES = (ROWS == 30) & (COLUMNS > 90) | (ROWS == COLUMNS)
STARS = (UNIFORM < 0.001) * (2000 + 6e7 * UNIFORM)


def normalize_min_max(values):
    return (values - values.min()) / np.ptp(values)


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(values, dtype):
        tifffile.imwrite(tmp_path / "a.tif", values.astype(dtype))
        return read_image(tmp_path / "a.tif")

    return write_and_read


@pytest.mark.parametrize(
    ("outlier_mask", "value", "dtype"),
    [
        (ONE_PIXEL, 65535, "u2"),
        (ONE_PIXEL, 4095, "u2"),
        (ONE_PIXEL, 2**32 - 1, "u4"),
        (ONE_PIXEL, np.nan, "f2"),
        (ONE_PIXEL, np.inf, "f4"),
        (ONE_PIXEL, -1e20, "f4"),
        (UNIFORM < 0.01, 4000 + 6e6 * UNIFORM, "u2"),
        (COLUMNS == 9, 65535, "u2"),
        (COLUMNS < 100, -9999, "i2"),
        (COLUMNS < 100, np.nan, "f4"),
        (COLUMNS < 30, np.finfo("f4").min, "f4"),
        (COLUMNS < 30, np.finfo("f8").max, "f8"),
        (ONE_PIXEL | (COLUMNS < 30), np.where(ONE_PIXEL, 3e4, -9999), "i2"),
        (ONE_PIXEL | (COLUMNS < 30), np.where(ONE_PIXEL, 3e4, 9999), "i2"),
        (ONE_PIXEL | (COLUMNS < 30), np.where(ONE_PIXEL, 3e4, np.nan), "f4"),
        (abs(COLUMNS - 80) > 60, np.where(COLUMNS < 80, -32768, 32767), "i2"),
    ],
    ids=range(16),
)
def test_outliers_do_not_affect_other_pixels(round_trip, outlier_mask, value, dtype):
    image = round_trip(np.where(outlier_mask, value, PHOTO), dtype)
    np.testing.assert_allclose(
        image[~outlier_mask], normalize_min_max(PHOTO[~outlier_mask]), atol=1e-6
    )


@pytest.mark.parametrize(
    "values",
    [
        PHOTO,
        PHOTO**6,
        STARS,
        STARS + NOISE,
        cv2.GaussianBlur(STARS, (0, 0), 1.5) + NOISE,
        ONE_PIXEL * 900,
        LINES * -900,
        LINES * 50_000 + NOISE,
        np.where(LINES, 0, 50_000 + NOISE),
        np.where(LINES, 0, 50_000 + NOISE)[:8, :8],
        np.where(COLUMNS < 80, 0, np.where(ROWS < 60, 50_000, 60_000)),
        PHOTO + cv2.GaussianBlur(ONE_PIXEL * 2e6, (0, 0), 3),
    ],
    ids=range(12),
)
def test_clean_and_sparse_images_span_their_full_range(round_trip, values):
    np.testing.assert_allclose(round_trip(values, "f4"), normalize_min_max(values), atol=1e-5)


def test_thin_lines_are_preserved_beside_a_hot_pixel(round_trip):
    np.testing.assert_array_equal(
        round_trip(LINES * 900 + ONE_PIXEL * 65535, "u2"), LINES | ONE_PIXEL
    )


def test_a_hot_pixel_in_one_channel_of_an_array():
    rgb = np.dstack([np.where(ONE_PIXEL, 65535, PHOTO), PHOTO, PHOTO]).astype(np.uint16)
    np.testing.assert_allclose(
        convert_to_image(rgb)[~ONE_PIXEL], normalize_min_max(PHOTO[~ONE_PIXEL]), atol=1e-6
    )


def test_nan_is_mid_gray_and_a_constant_shape_is_visible_on_it(round_trip):
    np.testing.assert_array_equal(
        round_trip(np.where(LINES, 7, np.nan), "f4"), np.where(LINES, 1, 0.5)
    )


@pytest.mark.parametrize("value", [np.nan, 1e9])
def test_an_outlier_does_not_spread_in_a_preview(tmp_path, value):
    tifffile.imwrite(tmp_path / "a.tif", np.where(ONE_PIXEL, value, PHOTO))
    with (tmp_path / "a.tif").open("rb") as file:
        preview = read_preview(file, 40).to_image()
    expected = normalize_min_max(PHOTO).reshape(30, 4, 40, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(preview, expected, atol=1 / 16)
