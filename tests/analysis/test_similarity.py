"""Similarity matrices, embeddings and the varied stimuli."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import hnet_viewer as hv
from hnet_viewer.analysis.embedding import compute_embedding
from hnet_viewer.data.object_set import load_builtin_objects


@pytest.fixture(scope="module")
def duck():
    return load_builtin_objects().select_classes(["duck"])


def test_similarity_is_the_centered_cosine(duck):
    model, images = hv.Model.default(), hv.create_varied_stimuli(duck, images_per_class=4).images
    similarities = hv.measure_similarity(model, images)
    for stage, values in (("pixels", images), ("C2", model.features(images))):
        rows = (values - values.mean(axis=0)).reshape(len(images), -1)
        expected = 1 - cdist(rows, rows, "cosine")
        np.testing.assert_allclose(similarities[stage].matrix, expected, atol=1e-3)


def test_similarity_of_constant_activations_is_undefined():
    images = [np.full((64, 64), gray, np.float32) for gray in (0.2, 0.9)]
    similarities = hv.measure_similarity(hv.Model.default(), images)
    assert np.isnan(similarities["C1"].matrix).all()
    assert all(np.isfinite(item.embedding).all() for item in similarities.values())


def test_embedding_separates_more_clusters_than_it_has_dimensions():
    classes = np.repeat(range(6), 10)
    rows = np.eye(30)[classes] + 0.1 * np.random.default_rng(0).normal(size=(60, 30))
    points = compute_embedding(1 - cdist(rows, rows, "cosine"))
    neighbors = cdist(points, points).argsort(axis=1)[:, :10]
    assert (classes[neighbors] == classes[:, None]).all()


def test_shift_and_lighting_change_nothing_else(duck):
    def render_images(**variation):
        options = {"shift": 0, "lighting": 0, "clutter": 0, "images_per_class": 5} | variation
        return hv.create_varied_stimuli(duck, **options).images[:5]

    plain = render_images()
    gains = (render_images(lighting=0.5) + 1e-9) / (plain + 1e-9)
    gains = [
        np.unique(gain[image > 0.1].round(3)) for gain, image in zip(gains, plain, strict=True)
    ]
    assert all(len(gain) == 1 and 0.5 <= gain[0] < 1 for gain in gains)
    for image, shifted in zip(plain, render_images(shift=3), strict=True):
        errors = [
            abs(np.roll(image, np.subtract(offset, 3), (0, 1)) - shifted)[3:-3, 3:-3].max()
            for offset in np.ndindex(7, 7)
        ]
        assert min(errors) < 1e-5
    assert abs(render_images(shift=3) - plain).max() > 0.1


@pytest.mark.parametrize("arguments", [{"shift": 17}, {"scale": "1"}, {"images_per_class": 0}])
def test_an_invalid_variation_is_named(arguments):
    with pytest.raises(hv.InputError, match=next(iter(arguments))):
        hv.create_varied_stimuli(**arguments)
