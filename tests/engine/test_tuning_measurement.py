"""The tuning page's results during a drag, its captions, and its settings."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.captions import list_live_captions
from hnet_viewer.engine.panels.tuning import render_curves
from hnet_viewer.engine.pipeline import executor
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.tuning import TuningSettings
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.tuning_measurement import measure_curves, measure_trace
from hnet_viewer.engine.workspace import ContextConfig, Playback, Workspace
from hnet_viewer.errors import InputError

DUCK = hv.stimuli.ObjectView("duck")


def create_workspace(**settings):
    scene = Scene(np.zeros((24, 24), np.float32))
    view_state = ViewState("tuning", tuning=TuningSettings(**settings))
    return Workspace(
        hv.Model.default(),
        scene,
        ContextConfig(scene),
        playback=Playback(False),
        view_state=view_state,
    )


def test_a_drag_is_previewed_and_completed_after_a_pause(monkeypatch):
    clock = SimpleNamespace(now=1)
    monkeypatch.setattr(executor, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    pipeline, subscriptions = executor.Pipeline(use_preview=True), {render_curves: Viewport(1, 1)}
    workspace = create_workspace(cell="R3:duck#2", stimulus=DUCK, parameter="view_angle")
    settled = pipeline.compute_output(PipelineRequest(workspace, subscriptions))
    request = PipelineRequest(workspace.with_values(gamma1=0.9), subscriptions)
    preview = pipeline.compute_output(request)
    assert preview.network_output.result is settled.network_output.result
    assert not preview.is_final
    clock.now += pipeline.get_seconds_until_due()
    final = pipeline.compute_output(request)
    assert final.is_final
    assert final.network_output.workspace is request.workspace
    for output, value_count in ((preview, 13), (final, 37)):
        previous, current, _ = output.rendered[render_curves].chart.curves
        assert (len(previous.x), len(current.x)) == (37, value_count)
        model = request.workspace.model
        expected = hv.measure_tuning(model, "R3:duck#2", DUCK, "view_angle", current.x)
        np.testing.assert_allclose(current.y, expected.responses, atol=1e-4)


def test_distractors_do_not_take_the_value_of_the_varied_parameter():
    workspace = create_workspace(cell="R3:duck#2", stimulus=replace(DUCK, size=5), parameter="size")
    expected = hv.measure_tuning(workspace.model, "R3:duck#2", DUCK, "size", [64])
    baseline = measure_curves(workspace).curves["response"].baseline
    assert baseline == pytest.approx(expected.baseline, abs=1e-4)


def test_the_trace_replays_its_stimuli_for_the_current_model():
    history = hv.stimuli.Grating(orientation=0), hv.stimuli.Grating(orientation=50)
    workspace = create_workspace(history=history)
    assert measure_trace(workspace)[0].tolist() == [0, 1, 1]
    assert measure_trace(workspace.with_values(gamma1=0.9))[0].tolist() == [0, 0, 1]
    assert not measure_trace(replace(workspace, ablated_planes=frozenset({(0, 3)}))).any()


def test_settings_are_saved_and_captioned(tmp_path):
    workspace = create_workspace(cell="S2:7", stimulus=hv.stimuli.Edge(x=2), history=(DUCK,))
    workspace.save(path := tmp_path / "tuning.hnet")
    assert Workspace.load(path).view_state == workspace.view_state
    (caption,) = list_live_captions(workspace, JobResults(), 0)
    assert "S2:7" in caption.format_text()
    assert "edge stimulus orientation = 90, x = 2" in caption.format_text()


@pytest.mark.parametrize("settings", [{"cell": "V1"}, {"parameter": "view_angle"}])
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        TuningSettings(**settings)
