import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hnet_viewer.compute import buffer_pool
from hnet_viewer.network import equations
from hnet_viewer.network.fast import fourier
from hnet_viewer.network.fast.competition import apply_competition
from hnet_viewer.network.layers import FeatureLayer, OutputLayer
from tests.network import reference

pytestmark = pytest.mark.multithreaded

side_lengths = st.integers(1, 70)
odd_sizes = st.sampled_from([1, 3, 5, 7, 9])


def make_planes(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def apply_pooling(simple, sigma, stride, name="gaussian"):
    pooling, graded = equations.POOLING_METHODS[name], stride == 1
    return pooling.pool_planes(
        simple, pooling.compute_weights(sigma, stride, graded), stride, graded
    )


@given(side_lengths, side_lengths, st.integers(1, 11), odd_sizes, odd_sizes, st.booleans())
def test_response_is_eq_1(height, width, count, rows, columns, is_first_layer):
    inputs = make_planes(2, 3, height, width)
    profiles = make_planes(count, 3, rows, columns) - 0.5
    layer = FeatureLayer(
        profiles, padding="edge" if is_first_layer else "constant", rectified=is_first_layer
    )
    for image, response in zip(inputs, layer.compute_response(inputs), strict=True):
        expected = reference.compute_response(
            image, profiles, "edge" if is_first_layer else "constant"
        )
        assert_allclose(response, abs(expected) if is_first_layer else expected, atol=2e-5)


@given(
    side_lengths,
    side_lengths,
    st.integers(1, 9),
    st.floats(0, 0.99),
    st.floats(0, 1),
    st.booleans(),
)
def test_competition_is_eq_2(height, width, count, gamma, theta, graded):
    responses = make_planes(2, count, height, width) - 0.3
    responses[:, :, 0] = 0
    for response, simple in zip(
        responses, apply_competition(responses, gamma, theta, graded), strict=True
    ):
        assert_array_equal(
            simple,
            reference.compute_firing_mask(response, gamma, theta) * (response if graded else 1),
        )


@given(side_lengths, side_lengths, st.floats(1, 9), st.sampled_from([1, 2]))
def test_pooling_is_eq_3(height, width, sigma, stride):
    simple = make_planes(2, 3, height, width) > 0.2
    for image, pooled in zip(simple, apply_pooling(simple, sigma, stride), strict=True):
        assert_allclose(pooled, reference.pool_planes(image, sigma, stride), atol=3e-6)


@pytest.mark.parametrize(("stride", "sigma"), [(2, 2), (2, 4), (2, 6), (1, 3), (1, 5)])
def test_pooling_is_continuous_where_the_window_grows(stride, sigma):
    simple = make_planes(1, 1, 20, 20)
    below, above = (apply_pooling(simple, sigma + step, stride) for step in (-1e-4, 1e-4))
    assert_allclose(below, above, atol=1e-3)


@pytest.mark.parametrize(
    ("count", "height", "width", "units"),
    [
        (1, 1, 1, [1]),
        (3, 33, 34, [7, 1, 3]),
        (2, 140, 101, [1, 2] * 6),
        (64, 5, 9, [2, 1]),
        (1, 9, 9, [1] * 300),
    ],
)
def test_layer_3_is_eq_1_and_the_best_unit_of_each_class(count, height, width, units):
    layer = reference.build_random_model(count, units=units).layers[2]
    c2 = make_planes(count, height, width)
    (response,) = layer.compute_responses([c2])
    assert_allclose(response, reference.compute_class_response(c2, layer), atol=2e-6)


@given(st.lists(st.tuples(side_lengths, side_lengths), min_size=2, max_size=7))
def test_images_that_share_a_vector_do_not_mix(shapes):
    layer = reference.build_random_model(2).layers[2]
    images = [make_planes(2, *shape) for shape in shapes]
    responses = layer.compute_responses(images)
    for c2, response in zip(images, responses, strict=True):
        assert_allclose(response, reference.compute_class_response(c2, layer), atol=2e-6)


@pytest.mark.parametrize("tile_shape", [(24, 24), (24, 32), (48, 48)])
def test_every_tile_shape_gives_the_same_response(tile_shape):
    units = OutputLayer((make_planes(7, 2, 9, 6) - 0.5) / 10, np.ones(7), np.arange(7) // 3)
    c2, spectra = make_planes(2, 70, 131), fourier.compute_unit_spectra(units.profiles, tile_shape)
    (response,) = fourier.compute_class_responses(
        [c2], spectra, units.window, units.bias, units.class_offsets
    )
    assert_allclose(response, reference.compute_class_response(c2, units), atol=1e-5)


@given(st.integers(1, 32), st.integers(1, 32), side_lengths, side_lengths)
def test_a_unit_may_have_any_window(rows, columns, height, width):
    units = OutputLayer((make_planes(2, 2, rows, columns) - 0.5) / 10, np.ones(2), np.zeros(2))
    c2 = make_planes(2, height, width)
    assert_allclose(
        units.compute_responses([c2])[0], reference.compute_class_response(c2, units), atol=1e-5
    )


def test_max_pooling_fires_if_any_cell_in_its_window_fires():
    simple = np.zeros((1, 12, 12))
    simple[0, 5, 6] = 1
    expected = np.zeros((1, 6, 6))
    expected[0, 2:4, 2:4] = 1
    assert_array_equal(apply_pooling(simple, 4, 2, "max"), expected)


@pytest.mark.parametrize(
    "convert", [np.float64, np.asfortranarray, lambda a: a[..., ::-1][..., ::-1]]
)
def test_results_are_independent_of_dtype_and_layout(convert):
    inputs, layer = make_planes(3, 21, 40), FeatureLayer(make_planes(2, 3, 3, 3))
    for step in (
        layer.compute_response,
        lambda a: apply_competition(a, 0.7, 0.1),
        lambda a: apply_pooling(a, 4, 2),
    ):
        assert_array_equal(step(convert(inputs)), step(inputs))


def test_normalization_reduces_brightness_and_contrast_differences():
    image = reference.make_texture(80, 90)
    normal, dim = (equations.normalize_contrast(array, 10) for array in (image, 0.1 + image / 3))
    assert np.corrcoef(normal.ravel(), dim.ravel())[0, 1] > 0.99
    assert dim.std() > 0.75 * normal.std()


@pytest.mark.parametrize("phase", ["even", "odd"])
def test_gabors_have_zero_mean_and_prefer_their_orientation(phase):
    profiles = reference.build_gabors(phase=0 if phase == "even" else 90)
    assert_allclose(profiles.sum((1, 2, 3)), 0, atol=1e-6)
    assert_allclose(abs(profiles).sum((1, 2, 3)), 2, atol=1e-6)
    assert_allclose(
        profiles[..., ::-1, ::-1], profiles if phase == "even" else -profiles, atol=1e-7
    )
    y, x = np.mgrid[:21, :21] - 10
    for plane, line in enumerate((y == 0, y == -x, x == 0, y == x)):
        assert abs(reference.compute_response(line[None], profiles)).max((1, 2)).argmax() == plane


def test_batches_equal_single_runs():
    model = reference.build_random_model()
    images = np.array([reference.make_texture(63, 70, seed) for seed in range(70)])
    c2 = model.features(images)
    for n in (0, 35, 69):
        assert_array_equal(c2[n], model.run(images[n]).layers[1].complex)


def test_buffer_is_reused_only_after_its_last_view_is_released():
    view = buffer_pool.allocate_empty(3, 1237)[1:][0, None]
    address = view.ctypes.data - 4 * 1237
    other = buffer_pool.allocate_empty(3, 1237)
    assert other.ctypes.data != address
    del view
    assert buffer_pool.allocate_empty(3, 1237).ctypes.data == address
