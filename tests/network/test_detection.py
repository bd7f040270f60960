from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.data.io.images import downscale_to_working_size
from hnet_viewer.network.detection import MAX_OVERLAP
from tests.network import reference

pytestmark = pytest.mark.multithreaded

MODEL = reference.build_matched_model()


def detect_positions(image, model=MODEL, **options):
    return [(d.label, d.x, d.y) for d in model.run(image, **options).detections]


def approx_detection(k, x, y, tolerance=1.0):
    return f"class {k}", pytest.approx(x, abs=tolerance), pytest.approx(y, abs=tolerance)


@given(st.integers(0, 2), st.integers(0, 196), st.integers(0, 136))
def test_object_center_is_detected_at_any_position(k, left, top):
    assert detect_positions(reference.make_scene((k, left, top))) == [
        approx_detection(k, left + 32, top + 32)
    ]


@pytest.mark.parametrize(("left", "top"), [(100, 100), (0, 0), (196, 136)])
def test_positions_are_unbiased(left, top):
    assert detect_positions(reference.make_scene((0, left, top))) == [
        approx_detection(0, left + 32, top + 32, 0.2)
    ]


@pytest.mark.parametrize("sigma", [1, 1.5, 3, 5, 9])
def test_peaks_and_classification_share_a_scale_at_any_sigma3(sigma):
    model = MODEL.with_parameters(sigma3=sigma)
    best = model.run(reference.make_scene((1, 100, 60))).detections[0]
    assert best.label == "class 1"
    assert best.score == pytest.approx(model.classify(reference.make_object(1)).score, rel=0.3)


def test_partly_overlapping_objects_are_both_detected():
    image = reference.make_scene((0, 60, 60), (1, 96, 64))
    assert sorted(detect_positions(image, MODEL.with_parameters(theta3=0.45))) == [
        approx_detection(0, 92, 92, 2),
        approx_detection(1, 128, 96, 2),
    ]


def test_peaks_equal_reference_local_maxima_after_nms():
    model, image = reference.build_random_model(bias=0), reference.make_texture(333, 290)
    theta = float(np.median(model.run(image).peaks.scores))
    result = model.with_parameters(theta3=theta).run(image)
    c3 = result.layers[2].complex
    y, x = np.indices(c3.shape[1:])
    maxima = [
        (
            float(c3[:, row, column].max()),
            f"class {c3[:, row, column].argmax()}",
            4 * column,
            4 * row,
        )
        for row in range(4, 80)
        for column in range(4, 69)
        if c3[:, row, column].max() == c3.max(0)[np.hypot(y - row, x - column) <= 3].max() > 0
    ]

    def compute_overlap(a, x, y):
        return max(64 - abs(a.x - x), 0) * max(64 - abs(a.y - y), 0) / 64**2

    peaks = {peak.score: peak for peak in result.peaks}
    assert list(peaks) == sorted(peaks, reverse=True)
    assert peaks.keys() < {score for score, *_ in maxima}
    for score, label, x, y in maxima:
        if peak := peaks.get(score):
            assert (peak.label, peak.x, peak.y) == approx_detection(label[-1], x, y, 2)
        else:
            assert any(
                p.score > score and compute_overlap(p, x, y) > MAX_OVERLAP - 0.05
                for p in peaks.values()
            )
    assert all(
        compute_overlap(a, b.x, b.y) <= MAX_OVERLAP for a, b in combinations(result.peaks, 2)
    )
    assert 0 < len(result.detections) < len(peaks)
    assert result.detections == tuple(
        peak for peak in result.peaks if peak.score > result.threshold
    )
    assert result.peaks[-1] == list(result.peaks)[-1]


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize(
    "image",
    [reference.make_texture(*shape) for shape in ((1, 1), (2, 3), (1, 2000), (600, 3), (47, 300))]
    + [np.full((150, 170), gray, np.float32) for gray in (0, 0.37, 1)],
)
def test_tiny_thin_and_flat_images_have_no_peaks_at_any_bias(image, pyramid):
    model = reference.build_random_model(bias=0.9).with_parameters(theta1=0, theta2=0, theta3=0)
    assert not model.run(image, pyramid).peaks
    assert image.std() > 1e-6 or model.classify(image).rejected


@pytest.mark.parametrize("size", [48, 56, 64, 90, 150, 256])
def test_pyramid_detects_each_size_once(size):
    image = np.full((330, 401), 0.5, np.float32)
    image[50 : 50 + size, 111 : 111 + size] = cv2.resize(reference.make_object(2), (size, size))
    result = MODEL.run(image, pyramid=True)
    (best,) = result.detections
    assert (best.label, best.x, best.y) == approx_detection(
        2, 111 + size / 2, 50 + size / 2, 3 * size / 64
    )
    assert best.size == pytest.approx(size, rel=0.1)
    assert best.size == pytest.approx(64 / result.levels[best.level].scale)
    np.testing.assert_allclose(
        result.layers[2].response, MODEL.run(image).layers[2].response, atol=1e-5
    )


def test_pyramid_searches_working_size_and_reports_input_pixels():
    small = reference.make_scene((0, 400, 300), shape=(480, 640))
    large = small.repeat(3, 0).repeat(3, 1)
    (working,) = MODEL.run(downscale_to_working_size(large), pyramid=True).detections
    (best,) = MODEL.run(large, pyramid=True).detections
    assert (best.label, best.x, best.y) == approx_detection(0, 3 * working.x, 3 * working.y, 1e-6)
    assert (best.score, best.size) == (working.score, pytest.approx(192))
