import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hnet_viewer.data import backgrounds, default_clutter
from hnet_viewer.data.backgrounds import load_backgrounds
from hnet_viewer.data.default_clutter import generate_default_clutter
from hnet_viewer.data.io.images import is_image
from hnet_viewer.errors import InputError


def test_unusable_files_are_skipped_and_large_ones_downscaled(tmp_path):
    Image.new("RGB", (1280, 960), "red").save(tmp_path / "1.jpg")
    Image.new("L", (100, 80)).save(tmp_path / "2.png")
    Image.new("L", (16, 16)).save(tmp_path / "icon.png")
    (tmp_path / "broken.jpg").write_bytes(b"x")
    images = load_backgrounds(tmp_path)
    assert [image.shape for image in images] == [(480, 640), (80, 100)]
    assert all(map(is_image, images)) and images[0].mean() == pytest.approx(0.299, abs=0.01)


def test_large_collections_are_subsampled_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(backgrounds, "MAX_BACKGROUNDS", 3)
    for gray_level in range(12):
        Image.new("L", (320, 320), gray_level).save(tmp_path / f"{gray_level}.png")
    assert [round(255 * image[0, 0]) for image in load_backgrounds(tmp_path)] == [0, 4, 8]


def test_the_count_limit_is_higher_for_small_images(tmp_path, monkeypatch):
    monkeypatch.setattr(backgrounds, "MAX_BACKGROUNDS", 3)
    for gray_level in range(12):
        Image.new("L", (100, 40), gray_level).save(tmp_path / f"{gray_level}.png")
    assert len(load_backgrounds(tmp_path)) == 12


def test_a_directory_without_usable_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no images"):
        load_backgrounds(tmp_path)
    Image.new("L", (16, 16)).save(tmp_path / "icon.png")
    with pytest.raises(InputError, match=r"icon\.png: a background must be at least 24×24"):
        load_backgrounds(tmp_path)


def test_default_clutter_is_deterministic_and_excludes_the_samples():
    for image, regenerated in zip(
        generate_default_clutter(), generate_default_clutter.__wrapped__(), strict=True
    ):
        assert is_image(image) and image.std() > 0.01
        np.testing.assert_array_equal(image, regenerated)
    assert not set(backgrounds.SAMPLE_PHOTOGRAPHS) & set(default_clutter._VARIANT_COUNTS)


def test_the_photographs_need_no_network_or_download_cache(tmp_path):
    script = """
import sys
def reject_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(event)
sys.addaudithook(reject_network)
from hnet_viewer.data import backgrounds, default_clutter
photographs = [*map(backgrounds.sample_photograph, backgrounds.SAMPLE_PHOTOGRAPHS)]
images = (*photographs, *default_clutter.generate_default_clutter())
assert min(image.std() for image in images) > 0.01
"""
    environment = os.environ | {"SKIMAGE_DATADIR": str(tmp_path)}
    environment.pop("PYTEST_CURRENT_TEST")  # With it, scikit-image skips instead of failing.
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not any(tmp_path.iterdir())
