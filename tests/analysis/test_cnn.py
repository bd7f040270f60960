from functools import partial

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.analysis.cnn import (
    Cnn,
    CnnLayer,
    compute_feature_maps,
    extract_cnn_stages,
    load_cnn,
)
from hnet_viewer.analysis.population_tuning import (
    BAR,
    align_curves,
    measure_plane_tuning,
    record_cnn_cell,
    record_model_cell,
)
from hnet_viewer.network.layers import build_gabor_profiles


def compute_layer_with_loops(planes, layer):
    _, height, width = planes.shape
    side = layer.kernels.shape[-1]
    pooled = np.zeros((len(layer.bias), height // 2, width // 2))
    for plane, y, x in np.ndindex(len(layer.bias), height // 2 * 2, width // 2 * 2):
        rows = (y + np.arange(side) - side // 2).clip(0, height - 1)
        columns = (x + np.arange(side) - side // 2).clip(0, width - 1)
        value = (planes[:, rows][:, :, columns] * layer.kernels[plane]).sum() + layer.bias[plane]
        pooled[plane, y // 2, x // 2] = max(pooled[plane, y // 2, x // 2], value)
    return pooled


def test_forward_pass_equals_a_naive_loop():
    cnn, inputs = load_cnn(), np.random.default_rng(0).standard_normal((2, 9, 14), np.float32)
    expected = inputs[1, None]
    for layer, activations in zip(cnn.layers[:2], compute_feature_maps(cnn, inputs), strict=True):
        expected = compute_layer_with_loops(expected, layer)
        assert expected.any()
        np.testing.assert_allclose(activations.pooled[1], expected, atol=1e-4)


def test_pretrained_cnn_classifies_unseen_views_on_unseen_backgrounds():
    cnn, stimuli = load_cnn(), hv.create_varied_stimuli(shift=2, images_per_class=3)
    predictions = extract_cnn_stages(cnn, stimuli.images)["units"].argmax(axis=1)
    assert np.mean(np.array(cnn.labels)[predictions] == stimuli.labels) > 0.95


def test_both_recorders_find_the_orientation_and_center_of_a_gabor_kernel():
    kernels = build_gabor_profiles((30.0,), 7, 6, 1.5, 1, 0)
    layer = CnnLayer(-kernels, np.full(1, 0.5, np.float32))  # It prefers a dark bar.
    cnn_tuning = measure_plane_tuning(partial(record_cnn_cell, Cnn((layer,) * 3, ())), 0)
    model_tuning = measure_plane_tuning(
        partial(record_model_cell, hv.Model.default(), frozenset()), 1
    )
    for orientation, position in (cnn_tuning, model_tuning):
        assert orientation.preferred_value == pytest.approx(30, abs=3)
        assert position.preferred_value == pytest.approx(0, abs=0.6)
        assert position.responses[0] == pytest.approx(0, abs=0.02)  # The bias is subtracted.


def test_curves_are_aligned_at_their_peaks_and_flat_ones_omitted():
    curves = [
        hv.TuningCurve(BAR, "orientation", [0, 45, 90, 135], responses)
        for responses in ([4, 2, 0, 2], [0, 1, 2, 1], [0, 0, 0, 0])
    ]
    np.testing.assert_allclose(align_curves(curves, np.array([-45, 0, 90])), [[0.5, 1, 0]] * 2)
