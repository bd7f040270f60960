import os
import tracemalloc
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

from hnet_viewer.data.io import file_listing
from hnet_viewer.data.preparation import object_loading
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.errors import InputError
from hnet_viewer.progress import Cancelled
from tests.data.datasets.builders import encode_image, write_directory, write_zip


def encode_square(gray_level=200, side=32):
    """Return a PNG of a bright square on black that nearly fills the image."""
    return encode_image(np.pad(np.full((side - 8, side - 8), gray_level), 4))


@pytest.fixture(params=[write_directory, write_zip])
def load_files(request, tmp_path):
    return lambda files, **options: load_objects(request.param(tmp_path, files), **options)


def load_single_view(tmp_path, content):
    objects, summary = load_objects(write_directory(tmp_path, {"object/1.png": content}))
    return objects.objects[0].views[0], summary


@pytest.mark.parametrize("prefix", ["", "export/my objects/"])
@pytest.mark.parametrize("layout", ["obj{}/view {}.PNG", "obj{}__{}.png"])
def test_layouts_load_in_natural_order_among_unrelated_files(load_files, prefix, layout):
    names = {(10, 1): 90, (2, 10): 200, (2, 9): 150, (2, 0): 100}
    files = {
        prefix + layout.format(*key): encode_square(gray_level) for key, gray_level in names.items()
    }
    unrelated_names = [
        "Thumbs.db",
        ".DS_Store",
        "notes.txt",
        "__MACOSX/obj2/._view 0.png",
        "._obj2__0.png",
    ]
    objects, summary = load_files(
        files | dict.fromkeys(unrelated_names, b"x") | {"preview.png": encode_square()}
    )
    assert (objects.name, objects.labels) == ("set", ("obj2", "obj10"))
    assert objects.objects[0].views[:, 32, 32, 0].tolist() == [100, 150, 200]
    assert "2 classes, 4 images (1 to 3 per class)" in summary
    assert "Skipped 2 unrecognized files" in summary and "unreadable" not in summary
    assert "Skipped 1 image with no label: preview.png" in summary


def test_names_outside_ascii(load_files):
    objects, _ = load_files({"Ka\u0308se/1.png": encode_square(), "杯子/一.png": encode_square()})
    assert objects.labels == ("Käse", "杯子")


def test_zip_names_from_macos_and_windows(tmp_path):
    path = write_zip(tmp_path, {"K??se/1.png": encode_square(), "mug\\1.png": encode_square()})
    path.write_bytes(path.read_bytes().replace(b"K??se", "Käse".encode()))  # With no UTF-8 flag.
    assert load_objects(path).objects.labels == ("Käse", "mug")


def test_a_zip_is_not_extracted_to_disk(tmp_path):
    (tmp_path / "inner").mkdir()
    path = write_zip(
        tmp_path / "inner", {"../escaped/1.png": encode_square(), "mug/1.png": encode_square()}
    )
    assert load_objects(path).objects.labels == ("mug",)
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_corrupt_images_are_reported_and_the_others_load(load_files):
    heic = b"\0\0\0\x18ftypheic"
    objects, summary = load_files(
        {"a/1.png": encode_square(), "a/2.png": encode_square()[:60], "b/1.heic": heic}
    )
    assert objects.labels == ("a",) and len(objects.objects[0].views) == 1
    assert "a/2.png: damaged" in summary and "b/1.heic: damaged" in summary
    assert "no usable training image: b" in summary


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": b"x"}, "no images found"),
        ({"a.png": encode_square(), "b.png": encode_square()}, "no classes found: put each"),
        ({"a/1.png": b""}, "none of its images can be read: a/1.png: the file is empty"),
        ({"a/1.png": encode_image(np.zeros((9, 9, 4)))}, "none.*fully transparent"),
        ({f"c{n}__0.png": b"" for n in range(501)}, "501 classes .* limit of 500"),
    ],
)
def test_unusable_datasets_are_rejected(load_files, files, cause):
    with pytest.raises(InputError, match=rf"set(\.zip)?: {cause}"):
        load_files(files)


def test_missing_and_corrupt_sources_are_rejected(tmp_path):
    with pytest.raises(InputError, match="nowhere: cannot be read"):
        load_objects(tmp_path / "nowhere")
    path = write_zip(tmp_path, {"a/1.png": encode_square()})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"set\.zip: is neither a directory nor a valid zip"):
        load_objects(path)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (file_listing, "MAX_FILES"),
        (file_listing, "MAX_MEMBER_BYTES"),
        (file_listing, "MAX_ARCHIVE_BYTES"),
        (object_loading, "MAX_TRAINING_VIEWS"),
    ],
)
def test_size_limits_are_enforced(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match="limit"):
        load_objects(write_zip(tmp_path, {"a/1.png": encode_square(), "a/2.png": encode_square()}))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_with_a_false_member_size_is_not_decompressed(tmp_path, method):
    size = 20 << 20
    path = write_zip(tmp_path, {"a/1.png": bytes(size)}, method)
    path.write_bytes(path.read_bytes().replace(size.to_bytes(4, "little"), b"\x10\0\0\0"))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"a/1\.png"):
        load_objects(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


def test_a_symlink_cycle_is_read_once(tmp_path):
    directory = write_directory(tmp_path, {"a/1.png": encode_square()})
    (directory / "a" / "again").symlink_to(directory)
    assert len(load_objects(directory).objects.objects[0].views) == 1


def test_loading_can_be_cancelled(load_files):
    def raise_cancelled(fraction, activity):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        load_files(
            {"a/1.png": encode_square(), "b/1.png": encode_square()}, progress=raise_cancelled
        )


def assert_mask_matches_ellipse(view):
    """Assert that the alpha of `view` is a 2:1 ellipse that spans the window's width."""
    y, x = np.mgrid[:64, :64] - 31.5
    expected, actual = np.hypot(x / 32, y / 16) < 1, view[..., 1] > 127
    assert (expected & actual).sum() / (expected | actual).sum() > 0.92


ELLIPSE = cv2.ellipse(np.zeros((450, 700), np.uint8), ((260, 180), (300, 150), 0), 1, -1)[..., None]


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("background", "foreground"),
    [(18, 200), (235, 40), (128, 165), ((40, 160, 60), (230, 60, 70))],
    ids=["dark", "white", "faint", "equally bright"],
)
def test_segmentation_of_noisy_unevenly_lit_images(tmp_path, background, foreground, file_format):
    y, x = np.mgrid[-1:1:450j, -1:1:700j][..., None]
    illumination = 12 * x - 8 * y - 8 * (x * x + y * y)
    noise = np.random.default_rng(0).normal(0, 5, (450, 700, 3))
    pixels = np.where(ELLIPSE, foreground, background) + illumination + noise
    pixels[170:190, 240:280] = background  # A hole to fill.
    pixels[400:404, 600:604] = foreground  # A small component to discard.
    view, summary = load_single_view(tmp_path, encode_image(pixels, file_format))
    assert_mask_matches_ellipse(view)
    assert view[32, 32, 1] == 255 and "plain background" in summary


def test_segmentation_by_alpha(tmp_path):
    transparent_pixels = np.random.default_rng(0).integers(256, size=(450, 700, 3))
    view, summary = load_single_view(
        tmp_path,
        encode_image(np.dstack([np.where(ELLIPSE, 80, transparent_pixels), 255 * ELLIPSE])),
    )
    assert_mask_matches_ellipse(view)
    assert abs(view[view[..., 1] > 100, 0] - 80.0).max() <= 2 and "transparency" in summary


def test_segmentation_of_16_bit_images(tmp_path):
    view, _ = load_single_view(
        tmp_path, cv2.imencode(".png", 500 + ELLIPSE * np.uint16(3000))[1].tobytes()
    )
    assert_mask_matches_ellipse(view)


@pytest.mark.parametrize("contrast", [0, 255])
def test_cluttered_and_blank_images_are_letterboxed(tmp_path, contrast):
    cluttered = np.kron(np.random.default_rng(0).random((20, 10)), np.full((8, 8), contrast))
    view, summary = load_single_view(tmp_path, encode_image(cluttered))
    assert view[:, 16:48, 1].all() and view[..., 1].sum() == 255 * 64 * 32
    assert "used unsegmented" in summary


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (9, 9)])
def test_tiny_and_thin_images(tmp_path, shape):
    assert load_single_view(tmp_path, encode_image(np.full(shape, 90)))[0][..., 1].any()


def test_tightly_framed_images_keep_their_framing_and_others_are_cropped(load_files):
    loose = encode_image(np.pad(np.full((30, 30), 200), 49))
    objects, _ = load_files({"framed/1.png": encode_square(), "loose/1.png": loose})
    assert [(object_class.views[0, 32, :, 1] > 127).sum() for object_class in objects.objects] == [
        48,
        64,
    ]


def test_full_images_are_not_retained_in_memory(tmp_path):
    png_data = encode_square(side=384)
    directory = write_directory(tmp_path, {f"a/{n}.png": png_data for n in range(100)})
    tracemalloc.start()
    load_objects(directory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 384 * 384 * 4


def test_coil_keeps_its_framing_and_its_dark_parts(shared_data, tmp_path):
    paths = [
        shared_data / "coil-20-proc" / f"obj{n}__{view}.png"
        for n in range(1, 21)
        for view in (0, 25)
    ]
    objects, _ = load_objects(
        write_directory(tmp_path, {path.name: path.read_bytes() for path in paths})
    )
    views = np.concatenate([object_class.views for object_class in objects.objects]).astype(float)
    for path, view in zip(paths, views, strict=True):
        original = np.asarray(Image.open(path).reduce(2))
        assert abs(view[..., 0] * view[..., 1] / 255 - original).mean() < 8
        assert view[32, 32, 1] == 255 and view[0, 0, 1] == 0


def test_an_unreadable_class_directory_raises(tmp_path):
    (tmp_path / "mug").mkdir(mode=0)
    if os.access(tmp_path / "mug", os.R_OK):
        pytest.skip("this user may read any directory")
    with pytest.raises(InputError, match="mug: cannot be read: Permission denied"):
        load_objects(tmp_path)
