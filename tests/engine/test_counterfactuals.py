"""The causes and counterfactual values in explanations really determine the outcome."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hnet_viewer.data.backgrounds import sample_photograph
from hnet_viewer.data.object_set import BUILTIN_LABELS, load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels.explanations.detections import explain_object
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model

DEFAULT_WORKSPACE = Workspace.create_default()
BACKGROUND = sample_photograph("coffee")[100:260, 100:300].copy()
INSTANCES = st.builds(
    ObjectInstance,
    st.sampled_from(BUILTIN_LABELS[:4]).map(load_builtin_class),
    st.integers(0, 71),
    st.integers(10, 190),
    st.integers(30, 130),
    st.sampled_from([64, 64, 64, 30, 100]),
    st.sampled_from([0, 0, 35]),
)
PARAMETERS = st.fixed_dictionaries(
    {"theta3": st.floats(0, 1.2)},
    optional={name: st.floats(0, 0.99) for name in ("gamma1", "gamma2", "gamma3")}
    | {"sigma3": st.floats(1, 9)},
)


def explain_target(network_output, target):
    return explain_object(network_output, ObjectSelection(target.label, target.x, target.y))


def count_false_negatives(network_output, ground_truth, **values):
    matches = run_network(
        network_output.workspace.with_values(**values), network_output
    ).detection_matches
    return matches.false_negatives.count(ground_truth)


def check_false_negative(network_output, ground_truth):
    explanation, workspace = explain_target(network_output, ground_truth), network_output.workspace
    initial_count = network_output.detection_matches.false_negatives.count(ground_truth)
    reason = explanation.sentences[0]
    is_recoverable = count_false_negatives(network_output, ground_truth, theta3=0) < initial_count
    assert reason.startswith("Below the threshold") == is_recoverable
    assert bool(explanation.counterfactuals) == is_recoverable
    for name, value in explanation.counterfactuals:
        assert count_false_negatives(network_output, ground_truth, **{name: value}) < initial_count
        assert (
            count_false_negatives(network_output, ground_truth, **{name: value + 0.001})
            == initial_count
        )
    if "Multi-scale" in reason:
        assert not workspace.pyramid
        assert (
            ground_truth
            not in run_network(replace(workspace, pyramid=True)).detection_matches.false_negatives
        )


@settings(max_examples=30)
@given(
    st.lists(
        INSTANCES, min_size=1, max_size=3, unique_by=lambda instance: (instance.x, instance.y)
    ),
    PARAMETERS,
    st.sampled_from(["robust", "paper"]),
    st.booleans(),
)
def test_every_counterfactual_reverses_the_outcome(instances, parameters, recipe, pyramid):
    scene = Scene(BACKGROUND, tuple(instances), has_ground_truth=True)
    model = Model.default(recipe).with_parameters(**parameters)
    network_output = run_network(
        replace(DEFAULT_WORKSPACE, scene=scene, model=model, pyramid=pyramid)
    )
    for ground_truth in network_output.detection_matches.false_negatives:
        check_false_negative(network_output, ground_truth)
    for detection in network_output.result.detections[:2]:
        for name, value in explain_target(network_output, detection).counterfactuals:
            changed = run_network(
                network_output.workspace.with_values(**{name: value}), network_output
            )
            assert detection not in changed.result.detections


def test_class_confusion_is_not_attributed_to_the_threshold():
    network_output = run_network(DEFAULT_WORKSPACE.with_values(gamma1=0))
    (mug,) = (box for box in network_output.detection_matches.false_negatives if box.label == "mug")
    assert explain_target(network_output, mug).sentences[0].startswith("Misclassified")
    for ground_truth in network_output.detection_matches.false_negatives:
        check_false_negative(network_output, ground_truth)


@pytest.mark.parametrize(("size", "is_suggested"), [(100, True), (30, False)])
def test_multiscale_is_suggested_only_if_it_detects_the_object(size, is_suggested):
    duck = ObjectInstance(load_builtin_class("duck"), 70, 100, 80, size)
    network_output = run_network(
        replace(DEFAULT_WORKSPACE, scene=Scene(BACKGROUND, (duck,), has_ground_truth=True))
    )
    (ground_truth,) = network_output.detection_matches.false_negatives
    reason = explain_target(network_output, ground_truth).sentences[0]
    assert ("Multi-scale" in reason) == is_suggested
