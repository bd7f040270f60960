"""The optimized paths of `detect` must give the same results as the exhaustive search."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

import hnet_viewer as hv
from hnet_viewer.data.io.images import convert_to_image, downscale_to_working_size, resize_image
from hnet_viewer.data.samples import opening_scene
from hnet_viewer.network.fast import coarse_to_fine
from hnet_viewer.network.fast.coarse_units import approximate_response
from hnet_viewer.network.fast.resampling import resample_image
from hnet_viewer.network.forward import compute_features, configure_layers, run_forward_pass
from hnet_viewer.network.layers import OutputLayer
from tests.network import reference
from tests.schedules import SHORT_SCHEDULE, use_schedule

PHOTOGRAPH_NAMES = "astronaut", "camera", "chelsea", "coffee", "coins", "rocket"
PHOTOGRAPHS = [
    convert_to_image(getattr(skimage.data, name)())[:320, :400].copy() for name in PHOTOGRAPH_NAMES
]
ASTRONAUT = convert_to_image(skimage.data.astronaut())
PRETRAINED = hv.Model.default()


def reshape_windows(model):
    """Return `model` with 13×21 windows: odd, non-square, and wider than a SIMD vector."""
    units = model.output_layer
    wide = np.pad(units.profiles, ((0, 0), (0, 0), (0, 0), (2, 3)))[:, :, 2:15, :21]
    return replace(
        model, layers=(*model.layers[:2], OutputLayer(wide, units.bias, units.unit_classes))
    )


def assert_matches_exhaustive(model, images, min_count):
    """Compare `detect` with `search` at θ₃ and below, on at least `min_count` detections."""
    assert coarse_to_fine.is_applicable(configure_layers(model.layers, model.parameters))
    expected_count = match_count = actual_count = 0
    for image in images:
        peaks = model.search(image)
        for theta in np.multiply(model.parameters.theta3, (1, 0.7, 0.4)):
            actual = model.with_parameters(theta3=theta).detect(image)
            expected = peaks.select_above(theta)
            expected_count += len(expected)
            actual_count += len(actual)
            match_count += sum(
                any(is_same_detection(detection, other) for other in actual)
                for detection in expected
            )
    assert expected_count >= min_count
    assert match_count >= 0.995 * max(expected_count, actual_count)


def make_resized_copies(image, step):
    return [resize_image(image, side, side)[side % 7 :] for side in range(400, 640, step)]


def is_same_detection(a, b):
    is_same_box = np.allclose(a.box, b.box, rtol=0, atol=0.05)
    return (
        (a.label, a.level) == (b.label, b.level) and is_same_box and abs(a.score - b.score) < 1e-4
    )


@pytest.mark.parametrize(
    "model",
    [
        PRETRAINED,
        reshape_windows(PRETRAINED),
        PRETRAINED.with_parameters(sigma3=6, gamma3=0.3, gamma1=0.9),
    ],
    ids=["pretrained", "non-square", "other parameters"],
)
def test_detect_matches_exhaustive_search(model):
    assert_matches_exhaustive(
        model, make_resized_copies(opening_scene().image, 127) + PHOTOGRAPHS, 30
    )


def test_detect_matches_exhaustive_search_for_a_taught_class():
    with use_schedule(SHORT_SCHEDULE):
        model = hv.teach(None, ASTRONAUT, (170, 60, 280, 220), "head")
    assert_matches_exhaustive(model, make_resized_copies(ASTRONAUT, 37) + PHOTOGRAPHS, 30)


def test_detect_matches_exhaustive_search_on_caltech(shared_data):
    caltech = shared_data / "real" / "caltech"
    with use_schedule(SHORT_SCHEDULE):
        model = hv.train(caltech / "train")
    paths = sorted((caltech / "test").glob("*/*.jpg"))[::10]
    assert_matches_exhaustive(
        model, [downscale_to_working_size(hv.read_image(path)) for path in paths], 50
    )


def test_sparse_response_is_exact_where_nonzero():
    network = configure_layers(PRETRAINED.layers, PRETRAINED.parameters)
    scene = ASTRONAUT.copy()
    scene[:256, :256] = opening_scene().image[:256, :256]
    c2 = compute_features(scene, network[:-1])
    (sparse,) = coarse_to_fine.compute_sparse_responses(
        [c2], PRETRAINED.output_layer, network[-1], PRETRAINED.parameters.theta3
    )
    (dense,) = PRETRAINED.output_layer.compute_responses([c2])
    assert 0 < np.count_nonzero(sparse) < 0.03 * sparse.size
    np.testing.assert_allclose(sparse[sparse != 0], dense[sparse != 0], atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        reference.build_random_model().with_parameters(sigma3=3),
        hv.Model.default("paper"),
        PRETRAINED.with_parameters(sigma3=1),
        PRETRAINED.with_parameters(sigma2=2),
    ],
    ids=["rough units", "paper", "sharp peaks", "sharp features"],
)
def test_non_smooth_models_fall_back_to_exhaustive_search(model):
    image = opening_scene().image[:300, :400].copy()
    model = model.with_parameters(theta3=float(model.search(image).scores[3:5].mean()))
    assert len(model.detect(image)) == 4
    assert model.detect(image) == model.search(image).select_above(model.parameters.theta3)


@given(st.integers(1, 150), st.integers(1, 150), st.floats(1, 9), st.integers(1, 4), st.booleans())
def test_fused_layer_is_bit_identical_to_separate_stages(height, width, sigma, stride, use_max):
    model = reference.build_random_model(planes=11).with_parameters(
        sigma1=sigma, sigma2=sigma, surround=8
    )
    pooling = "max" if use_max else "gaussian"
    layers = [replace(layer, stride=stride, pooling=pooling) for layer in model.layers[:2]]
    network = configure_layers(
        layers, model.parameters.with_values({"theta2": 0.1}), frozenset({(1, 3)})
    )
    batch = np.stack([reference.make_texture(height, width, seed) for seed in range(2)])
    (stored,) = run_forward_pass([batch], network)
    np.testing.assert_array_equal(compute_features(batch, network), stored[-1].complex)
    for planes in stored:
        config = planes.config
        response = config.apply_ablation(config.layer.compute_response(planes.input))
        np.testing.assert_array_equal(planes.response, response)
        np.testing.assert_array_equal(planes.simple, config.apply_competition(response))
        np.testing.assert_array_equal(planes.complex, config.apply_pooling(planes.simple))


@given(st.integers(1, 200), st.integers(1, 200), st.floats(0.2, 4))
def test_resampling_matches_opencv(height, width, scale):
    image = reference.make_texture(height, width)
    shape = max(round(height * scale), 1), max(round(width * scale), 1)
    np.testing.assert_allclose(
        resample_image(image, shape), resize_image(image, *shape[::-1]), atol=2e-5
    )


def test_compile_kernels_calls_the_exact_scoring(monkeypatch):
    calls, refine = [], coarse_to_fine._refine_candidates
    monkeypatch.setattr(
        coarse_to_fine, "_refine_candidates", lambda *a: calls.append(a) or refine(*a)
    )
    coarse_to_fine.compile_kernels(configure_layers(PRETRAINED.layers, PRETRAINED.parameters)[-1])
    assert calls


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (37, 70)])
@pytest.mark.parametrize("model", [PRETRAINED, reshape_windows(PRETRAINED)], ids=["16×16", "13×21"])
def test_approximate_response_is_exact_at_its_peak_and_close_elsewhere(model, shape):
    c2 = PRETRAINED.features([opening_scene().image])[0, :, 12:, 40:][
        :, : shape[0], : shape[1]
    ].copy()
    (expected,) = model.output_layer.compute_responses([c2])
    actual = approximate_response(c2, model.output_layer)
    assert actual.max() == pytest.approx(expected.max(), abs=1e-5)
    assert np.abs(actual - expected).mean() < 0.03


def test_approximate_response_scores_a_lone_object_on_a_blank_image():
    c2 = np.zeros((24, 128, 128), np.float32)
    result = PRETRAINED.run(opening_scene().image)
    row, column = result.levels[0].find_nearest_cell(result.detections[0].x, result.detections[0].y)
    c2[:, 100:116, 100:116] = result.layers[2].input[:, row - 8 : row + 8, column - 8 : column + 8]
    (expected,) = PRETRAINED.output_layer.compute_responses([c2])
    assert expected.max() > 0.5
    assert approximate_response(c2, PRETRAINED.output_layer).max() == pytest.approx(
        expected.max(), abs=1e-5
    )
