"""The ablation curve, compared with the classification of single images."""

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.experiments import ablation


@pytest.mark.parametrize("layer", [1, 2])
def test_each_point_is_the_accuracy_with_a_prefix_of_the_order_ablated(layer, monkeypatch):
    monkeypatch.setattr(ablation, "MAX_POINT_COUNT", 3)
    model = hv.Model.default()
    curve, patches = hv.measure_ablation(model, layer, 2), ablation.create_patches(model)
    planes = frozenset((layer - 1, int(plane)) for plane in curve.orders[1, : curve.counts[1]])
    scores = np.array(
        [model.run(image, muted=planes).layers[2].response[:, 8, 8] for image in patches.images]
    )
    is_correct = scores.argmax(axis=1) == patches.class_indices
    is_accepted = scores.max(axis=1) >= model.parameters.theta3
    assert curve.accuracies[1].tolist() == [1, is_correct.mean(), 1 / 20]
    assert curve.accepted_accuracies[1].tolist() == [1, np.mean(is_correct & is_accepted), 0]
    assert curve.orders[0].tolist() != curve.orders[1].tolist()


def test_accuracy_among_one_class_is_undefined():
    model = hv.Model.default("paper")
    for label in model.labels[1:]:
        model = model.without(label)
    assert np.isnan(hv.measure_ablation(model, 1, 1).accuracies).all()


def test_an_invalid_layer_is_named():
    with pytest.raises(hv.InputError, match="layer must be an integer from 1 to 2, got 3"):
        hv.measure_ablation(hv.Model.default(), 3)
