"""Score curves, which are computed on crops, against `Model.run` on the whole image."""

from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.score_curves import compute_score_curve, find_score_targets
from hnet_viewer.engine.state.selection import ObjectSelection
from tests.engine.test_effects import create_workspace


def create_cluttered_workspace(**changes):
    """Return two objects, one of them at the border, on a photograph with odd sides."""
    items = (
        ObjectInstance(load_builtin_class("duck"), 0, 125, 90),
        ObjectInstance(load_builtin_class("mug"), 0, 36, 140),
    )
    background = np.ascontiguousarray(hv.sample_photograph("cat")[:179, :233])
    return replace(
        create_workspace(), scene=Scene(background, items, has_ground_truth=True), **changes
    )


def compute_curve(workspace, name):
    return compute_score_curve(workspace, find_score_targets(run_network(workspace)), name)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *(
            (name, {})
            for name in ("surround", "gabor_size", "gamma1", "sigma1", "theta2", "sigma3")
        ),
        ("sigma2", {"ablated_planes": frozenset({(0, 1)})}),
        ("gamma2", {"pyramid": True}),
    ],
)
def test_samples_equal_a_run_on_the_whole_image(name, changes):
    workspace = create_cluttered_workspace(**changes)
    curve = compute_curve(workspace, name)
    assert [target.label for target in curve.targets] == ["duck", "mug"]
    assert np.ptp(curve.scores) > 0.01
    for index in (0, len(curve.values) // 2, -1):
        model = workspace.model.with_parameters(**{name: curve.values[index]})
        result = model.run(workspace.scene.image, workspace.pyramid, workspace.ablated_planes)
        expected = min(
            result.levels[level]
            .layers[2]
            .complex[model.labels.index(label), row - 2 : row + 3, column - 2 : column + 3]
            .max()
            for label, level, _, row, column in curve.targets
        )
        assert curve.scores[index] == pytest.approx(expected, abs=1e-4)


def test_curve_of_the_selected_object_passes_through_its_detection_score():
    workspace = create_cluttered_workspace()
    view_state = replace(workspace.view_state, selection=ObjectSelection("duck", 120, 92))
    curve = compute_curve(replace(workspace, view_state=view_state), "gamma3")
    duck = next(
        d for d in workspace.model.run(workspace.scene.image).detections if d.label == "duck"
    )
    assert curve.describe_objects() == "the score of duck"
    assert curve.scores[curve.values.index(0.8)] == pytest.approx(duck.score, abs=1e-4)


def test_curve_of_a_single_object_has_its_classification_score():
    workspace = create_workspace(side=64)
    curve = compute_curve(workspace, "gamma1")
    model = workspace.model.with_parameters(gamma1=curve.values[3])
    expected = model.classify(workspace.scene.image).scores[model.labels.index("duck")]
    assert curve.scores[3] == pytest.approx(expected)
