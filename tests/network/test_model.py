from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hnet_viewer.compute import parallel
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import FeatureLayer, OutputLayer
from hnet_viewer.network.model import Model
from tests.network import reference

pytestmark = pytest.mark.multithreaded

MODEL = reference.build_random_model()
IMAGE = reference.make_texture(101, 150)


def collect_arrays(result):
    return [
        array
        for level in result.levels
        for activations in level.layers
        for array in (activations.response, activations.simple, activations.complex)
    ]


def assert_results_equal(result, expected):
    for array, other in zip(collect_arrays(result), collect_arrays(expected), strict=True):
        assert_array_equal(array, other)
    assert list(result.peaks) == list(expected.peaks)
    assert result.detections == expected.detections


@pytest.mark.parametrize(("planes", "size"), [(1, 3), (6, 5), (13, 9)])
def test_run_matches_the_reference_equations(planes, size):
    model = reference.build_random_model(planes, size).with_parameters(
        sigma1=3.3, sigma2=5.1, sigma3=2.4
    )
    layers = first, second, third = model.run(IMAGE).layers
    assert [p.complex.shape for p in layers] == [(4, 51, 75), (planes, 26, 38), (3, 26, 38)]
    assert_allclose(
        first.response,
        abs(reference.compute_response(IMAGE[None], model.layers[0].profiles, "edge")),
        atol=1e-5,
    )
    assert_allclose(
        second.response,
        reference.compute_response(first.complex, model.layers[1].profiles),
        atol=1e-5,
    )
    assert_allclose(
        third.response, reference.compute_class_response(second.complex, model.layers[2]), atol=1e-5
    )
    for index, layer in enumerate(layers):
        gamma, theta, sigma = model.parameters.get_layer_values(index)
        firing_mask = reference.compute_firing_mask(
            layer.response, gamma, theta if index < 2 else 0
        )
        assert firing_mask.any()
        assert_array_equal(layer.simple, firing_mask * (1 if index < 2 else layer.response))
        assert_allclose(
            layer.complex,
            reference.pool_planes(layer.simple, sigma, 2 if index < 2 else 1),
            atol=1e-5,
        )


def test_classify_is_eq_4_and_5():
    patch, units = reference.make_texture(64, 64), MODEL.layers[2]
    c2 = MODEL.run(patch).layers[1].complex
    unit_scores = (units.profiles * c2).sum((1, 2, 3)) + units.bias
    scores = [unit_scores[units.unit_classes == k].max() for k in range(3)]
    prediction = MODEL.classify(patch)
    assert_allclose(prediction.scores, scores, atol=1e-5)
    assert (prediction.label, prediction.score) == (
        MODEL.labels[np.argmax(scores)],
        prediction.scores.max(),
    )
    assert MODEL.with_parameters(theta3=prediction.score + 0.01).classify(patch).rejected
    assert not MODEL.with_parameters(theta3=prediction.score - 0.01).classify(patch).rejected
    assert MODEL.classify(patch, frozenset({(2, int(np.argmax(scores)))})).label != prediction.label


def test_classify_rescales_other_sizes():
    model, patch = reference.build_matched_model(), reference.make_object(1)
    for other in (patch.repeat(3, 0).repeat(3, 1), patch[:, 2:-2]):
        assert_allclose(model.classify(other).scores, model.classify(patch).scores, atol=1e-5)
    assert model.classify(np.zeros((1, 500), np.uint8)).rejected


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "reused_count"),
    [
        ("gamma1", 0.5, 1),
        ("theta1", 0.1, 1),
        ("sigma1", 3, 2),
        ("gamma2", 0.9, 4),
        ("theta2", 2, 4),
        ("sigma2", 3, 5),
        ("gamma3", 0.3, 7),
        ("sigma3", 3, 8),
        ("theta3", 0.1, 9),
    ],
)
def test_only_stages_after_a_change_rerun(name, value, reused_count, pyramid):
    previous = MODEL.run(IMAGE, pyramid)
    copies = [array.copy() for array in collect_arrays(previous)]
    model = MODEL.with_parameters(**{name: value})
    result = model.run(IMAGE, pyramid, previous=previous)
    is_reused = [
        new is old
        for new, old in zip(collect_arrays(result), collect_arrays(previous), strict=True)
    ]
    assert is_reused == [n < reused_count for n in range(9)] * len(result.levels)
    assert (result.peaks is previous.peaks) == (name == "theta3")
    assert_results_equal(result, model.run(IMAGE, pyramid))
    assert all(map(np.array_equal, collect_arrays(previous), copies, strict=False))


def test_nothing_stale_is_reused():
    previous = MODEL.run(IMAGE)
    for model, arguments in [
        (MODEL, (reference.make_texture(101, 150, seed=1),)),
        (MODEL, (IMAGE, True)),
        (MODEL, (IMAGE, False, frozenset({(1, 2)}))),
        (replace(MODEL, labels=("a", "b", "c")), (IMAGE,)),
        (
            replace(
                MODEL, layers=(MODEL.layers[0], *reference.build_random_model(seed=1).layers[1:])
            ),
            (IMAGE,),
        ),
    ]:
        assert_results_equal(model.run(*arguments, previous=previous), model.run(*arguments))


@pytest.mark.parametrize("layer", range(3))
def test_ablated_plane_does_not_compete(layer):
    intact = MODEL.run(IMAGE)
    most_active = int(intact.layers[layer].simple.sum((1, 2)).argmax())
    ablated = MODEL.run(
        IMAGE, muted=frozenset({(layer, most_active), (layer, 99)}), previous=intact
    )
    activations = ablated.layers[layer]
    assert (
        not activations.response[most_active].any() and not activations.complex[most_active].any()
    )
    assert (activations.simple > intact.layers[layer].simple).any()
    assert_results_equal(MODEL.run(IMAGE, previous=ablated), intact)


def test_results_do_not_depend_on_the_threads(monkeypatch):
    image = reference.make_texture(601, 555)
    expected, pyramid = MODEL.run(image), MODEL.search(image)
    for threads in (1, 7):
        monkeypatch.setattr(parallel, "THREAD_COUNT", threads)
        assert_results_equal(MODEL.run(image), expected)
        assert list(MODEL.search(image)) == list(pyramid)


def test_run_is_independent_of_array_layout():
    read_only = IMAGE.copy()
    read_only.flags.writeable = False
    for image in (read_only, np.asfortranarray(IMAGE), IMAGE.astype(float)):
        assert_results_equal(MODEL.run(image), MODEL.run(IMAGE))


def test_run_rejects_images_over_the_memory_limit():
    model = reference.build_random_model(planes=1, units=[1] * 5000)
    with pytest.raises(InputError, match=r"2000×1000 .* pyramid"):
        model.run(np.zeros((1000, 2000), np.float32))


def test_parameters_are_checked_and_tracked():
    modified = MODEL.with_parameters(gamma1=0.5, sigma2=3, theta3=0.2)
    assert (MODEL.out_of_tune, modified.out_of_tune) == ((), ("gamma1", "sigma2"))
    for values in ({"gamma1": 1.5}, {"lam": 1.0}):
        with pytest.raises(InputError, match=next(iter(values))):
            MODEL.with_parameters(**values)


def test_saved_model_gives_the_same_result(tmp_path):
    model = replace(
        MODEL.with_parameters(gamma2=0.6), objects=load_builtin_objects().subsample_views(1)
    )
    expected = model.run(IMAGE)
    model.save(tmp_path / "a.hmodel")
    assert (tmp_path / "a.hmodel").stat().st_size < model.layers[2].spectra.nbytes
    loaded = Model.load(tmp_path / "a.hmodel")
    assert_results_equal(loaded.run(IMAGE), expected)
    assert (loaded.out_of_tune, loaded.recipe) == (("gamma2",), model.recipe)
    assert loaded.objects.labels == model.objects.labels


@pytest.mark.parametrize(
    "build",
    [
        lambda: FeatureLayer(np.ones((4, 1, 4, 4))),
        lambda: FeatureLayer(np.ones((4, 5, 5))),
        lambda: FeatureLayer(np.ones((0, 1, 5, 5))),
        lambda: FeatureLayer(np.ones((65, 1, 5, 5))),
        lambda: FeatureLayer(np.full((4, 1, 5, 5), np.nan)),
        lambda: FeatureLayer(np.full((4, 1, 5, 5), 1e30)),
        lambda: OutputLayer(np.ones((2, 6, 8, 33)), np.ones(2), np.arange(2)),
        lambda: OutputLayer(np.ones((2, 6, 16, 16)), np.ones(1), np.arange(2)),
        lambda: OutputLayer(np.ones((2, 6, 16, 16)), np.ones(2), np.array([0, 2])),
        lambda: OutputLayer(np.ones((2, 6, 16, 16)), np.ones(2), np.array([1, 1])),
        lambda: FeatureLayer(np.ones((4, 1, 5, 5)), angles=(0, 90)),
        lambda: replace(MODEL, layers=MODEL.layers[::2]),
        lambda: replace(
            MODEL, layers=(MODEL.layers[0], FeatureLayer(np.ones((4, 4, 3, 3))), *MODEL.layers[1:])
        ),
        lambda: replace(MODEL, labels=("a", "b")),
        lambda: replace(MODEL, labels=("a", "b", "b")),
        lambda: replace(
            MODEL, layers=(*MODEL.layers[:2], reference.build_random_model(5).layers[2])
        ),
        lambda: Model.default("other"),
    ],
)
def test_inconsistent_models_are_rejected(build):
    with pytest.raises(InputError):
        build()


@pytest.mark.parametrize("values", [{"gamma1": 0.3}, {"wavelength": 7, "sigma2": 2}])
def test_cached_properties_after_a_parameter_change_equal_fresh_ones(values):
    get_properties = attrgetter("fingerprint", "has_gabor_kernels", "window_shape")
    original = Model.default()
    get_properties(original)
    model = original.with_parameters(**values)
    assert get_properties(model) == get_properties(replace(model))
