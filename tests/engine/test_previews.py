"""Rapid changes get an approximate Ŝ³, and a pause gets the exact one."""

from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Playback, Workspace
from hnet_viewer.network.model import Model

WORKSPACE = replace(Workspace.create_default(), playback=Playback(playing=False))


def compute_outputs(*workspaces):
    pipeline = Pipeline(use_preview=True)
    return pipeline, [pipeline.compute_output(PipelineRequest(entry)) for entry in workspaces]


def list_scores(network_output):
    return sorted((entry.label, entry.score) for entry in network_output.result.detections)


def assert_is_exact(output):
    assert output.network_output.is_complete
    for stage in ("response", "simple", "complex"):
        np.testing.assert_array_equal(
            output.network_output.get_planes(2, stage),
            run_network(output.workspace).get_planes(2, stage),
        )


@pytest.mark.parametrize("pyramid", [False, True])
def test_a_pause_of_under_100_ms_replaces_the_approximation(pipeline_clock, pyramid):
    workspace = replace(WORKSPACE, pyramid=pyramid)
    pipeline, (_, during) = compute_outputs(workspace, workspace.with_values(gamma1=0.6))
    assert during.network_output.is_approximate
    assert not during.is_final
    assert pipeline.get_seconds_until_due() < 0.1

    pipeline_clock.now += pipeline.get_seconds_until_due() + 1e-6
    after = pipeline.compute_output(during.request)
    assert not after.network_output.is_approximate
    if pyramid:  # The other levels take longer, so they follow in another output.
        pipeline_clock.now += pipeline.get_seconds_until_due() + 1e-6
        after = pipeline.compute_output(during.request)
    assert_is_exact(after)


@pytest.mark.parametrize("gamma1", [0.4, 0.6, 0.7])
def test_the_approximation_keeps_the_detections(pipeline_clock, gamma1):
    _, (_, output) = compute_outputs(WORKSPACE, WORKSPACE.with_values(gamma1=gamma1))
    actual, expected = output.network_output, run_network(output.workspace)
    assert len(expected.result.detections) >= 5
    assert list_scores(actual) == [
        (label, pytest.approx(score, abs=0.01)) for label, score in list_scores(expected)
    ]
    errors = actual.get_planes(2, "response") - expected.get_planes(2, "response")
    assert 0 < errors.std() < 0.03
    np.testing.assert_array_equal(actual.get_planes(1, "simple"), expected.get_planes(1, "simple"))


def test_a_page_that_defers_the_network_never_keeps_an_approximation(pipeline_clock):
    tuning = replace(WORKSPACE, view_state=ViewState("tuning", "cell"))
    _, outputs = compute_outputs(
        WORKSPACE,
        WORKSPACE.with_values(gamma1=0.6),
        *(tuning.with_values(gamma1=value) for value in (0.61, 0.62)),
    )
    assert [(o.network_output.is_approximate, o.is_deferred) for o in outputs[1:]] == [
        (True, False),
        (False, False),
        (False, True),
    ]


def test_a_slow_drag_is_exact(pipeline_clock):
    pipeline, _ = compute_outputs(WORKSPACE)
    pipeline_clock.now += 0.1
    assert_is_exact(pipeline.compute_output(PipelineRequest(WORKSPACE.with_values(gamma1=0.6))))


@pytest.mark.parametrize(
    ("workspace", "values"),
    [
        (WORKSPACE, {"gamma3": 0.5}),
        (WORKSPACE.with_model(Model.default("paper")), {"gamma1": 0.6}),
        (
            replace(
                WORKSPACE,
                view_state=ViewState(selection=PlaneCell(PlaneRef(2, "response", 0), 9, 9)),
            ),
            {"gamma1": 0.6},
        ),
    ],
    ids=["reusable response", "rough units", "inspected"],
)
def test_a_rapid_change_stays_exact(pipeline_clock, workspace, values):
    assert_is_exact(compute_outputs(workspace, workspace.with_values(**values))[1][-1])


@pytest.mark.parametrize("pyramid", [False, True])
def test_every_frame_of_a_video_has_the_exact_detections(pipeline_clock, pyramid):
    workspace, image = replace(WORKSPACE, pyramid=pyramid), WORKSPACE.input_scene.image
    enlarged = np.kron(image[32:288, 32:288], np.ones((2, 2), np.float32))
    frames = np.zeros_like(image), enlarged, image, np.roll(enlarged, 4, 1)
    _, outputs = compute_outputs(*(workspace.with_input(Scene(frame)) for frame in frames))
    assert sum(len(output.network_output.result.detections) for output in outputs) >= 6
    for output in outputs:
        assert not output.network_output.is_approximate
        assert list_scores(output.network_output) == [
            (label, pytest.approx(score, abs=1e-4))
            for label, score in list_scores(run_network(output.workspace))
        ]
