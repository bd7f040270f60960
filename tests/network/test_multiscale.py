"""Objects are detected at every size, and false positives do not grow with the image."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hnet_viewer as hv
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.network import multiscale
from hnet_viewer.network.detection import SCORE, X, Y, apply_nms
from hnet_viewer.network.fast.resampling import resample_image
from hnet_viewer.network.forward import configure_layers
from hnet_viewer.network.pyramid import build_pyramid
from hnet_viewer.network.teaching import _BoxedView
from tests.network import reference

pytestmark = pytest.mark.multithreaded

MATCHED_MODEL = reference.build_matched_model()


def build_levels(model, image):
    pyramid = build_pyramid(image, configure_layers(model.layers, model.parameters), True)
    return pyramid, multiscale.build_fine_levels(pyramid, image.shape, lambda: image)


@pytest.mark.parametrize(
    "shape", [(64, 64), (480, 640), (641, 300), (700, 660), (720, 1280), (1920, 2560), (440, 6000)]
)
def test_every_size_is_within_a_tenth_of_a_window(shape):
    pyramid, fine_levels = build_levels(MATCHED_MODEL, np.zeros(shape, np.float32))
    specs = [*pyramid, *(fine_levels.specs.values() if fine_levels else ())]
    windows = sorted(64 / spec.scale for spec in specs)
    assert windows[0] < 51 and windows[-1] >= min(shape)
    assert all(1.019 < larger / smaller < 1.1**2 + 0.005 for smaller, larger in pairwise(windows))


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((480, 640), 330),
        ((480, 640), 470),
        ((400, 1600), 50),
        ((400, 1600), 100),
        ((900, 700), 690),
    ],
)
def test_pretrained_model_detects_an_object_once(shape, size):
    image, x, y = reference.make_texture(*shape) / 4 + 0.3, shape[1] / 2 + 3, shape[0] / 2
    paste_view(image, load_builtin_class("duck").views[70], x, y, size)
    (detection,) = hv.Model.default().detect(image)
    assert detection.label == "duck" and detection.size == pytest.approx(size, rel=0.2)
    assert (detection.x, detection.y) == pytest.approx((x, y), abs=0.07 * size)


def test_large_objects_are_evaluated(shared_data):
    evaluation = hv.evaluate(hv.Model.default(), shared_data / "reported/large_objects/dataset")
    assert evaluation.figures["recall"] == evaluation.figures["precision"] == 1


@given(st.floats(0.3, 1.3), st.integers(0, 20), st.integers(1, 16), st.integers(0, 25))
def test_a_region_is_resampled_like_the_whole_image(scale, top, height, left):
    image, shape = reference.make_texture(120, 97), (round(120 * scale), round(97 * scale))
    region = resample_image(image, shape, (range(top, top + height), range(left, shape[1])))
    np.testing.assert_allclose(
        region, resample_image(image, shape)[top : top + height, left:], atol=1e-5
    )


def test_tiles_give_the_peaks_of_the_whole_image(monkeypatch):
    monkeypatch.setattr(multiscale, "_TILE_SIDE", 200)
    image = reference.make_scene((0, 168, 168), (1, 40, 170), (2, 290, 20), shape=(400, 400))
    tiled, untiled = (
        MATCHED_MODEL.search(image, one_scale=True).table,
        MATCHED_MODEL.run(image).peaks.table,
    )
    assert (200, 200) in [pytest.approx(row[[X, Y]], abs=0.2) for row in untiled[:3]]
    np.testing.assert_allclose(*(sorted(map(tuple, t[:3])) for t in (tiled, untiled)), atol=1e-3)


def test_false_positives_do_not_grow_with_the_pixel_count():
    """The texture is scale-invariant, so 6 times the area has 6 times the false peaks."""

    def build_clutter(side):
        octaves = [reference.make_texture(side // 2**k, side // 2**k, seed=k) for k in range(6)]
        return np.mean([resize_image(octave, side, side) for octave in octaves], axis=0).clip(0, 1)

    model = hv.Model.default()
    for label in model.labels[2:]:
        model = model.without(label)
    threshold = model.search(build_clutter(640)).scores[20]
    assert len(model.search(build_clutter(1600)).select_above(threshold)) < 40


@pytest.mark.parametrize(
    ("label", "score", "size", "is_kept"),
    [
        pytest.param(0, 0.9, 50, False, id="a part"),
        pytest.param(1, 0.9, 50, True, id="a small object of another class"),
        pytest.param(1, 0.4, 50, False, id="a weak response of another class"),
        pytest.param(1, 0.9, 200, False, id="a duplicate"),
        pytest.param(0, 0.9, 1500, True, id="a large object around it"),
    ],
)
def test_nms_keeps_or_suppresses_an_overlapping_weaker_peak(label, score, size, is_kept):
    table = np.array([[label, 550, 450, score, size, size, 1], [0, 500, 500, 1, 400, 400, 0]])
    assert apply_nms(table)[:, SCORE].tolist() == [1, score][: 1 + is_kept]


@pytest.mark.parametrize(
    ("shape", "box", "expected_size"),
    [((300, 2000), (1900, 100, 1964, 164), (64, 64)), ((480, 640), (20, 9, 620, 469), (600, 460))],
)
def test_taught_box_is_neither_enlarged_nor_cropped(shape, box, expected_size):
    image = reference.make_texture(*shape)
    example = _BoxedView.from_image(image, box)
    (x0, y0, x1, y1), (left, top, right, bottom) = example.box, box
    assert example.box_size == expected_size
    np.testing.assert_array_equal(example.image[y0:y1, x0:x1], image[top:bottom, left:right])
