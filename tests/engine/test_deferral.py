"""During a drag, the network runs on the input only if its activations are displayed."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.registry import list_panel_specs
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.gestures import create_paint_gesture
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Playback, Workspace


def create_workspace(**view):
    return replace(
        Workspace.create_default(),
        uses_drawing=True,
        playback=Playback(playing=False),
        view_state=ViewState(**view),
    )


def paint_stroke(workspace):
    return workspace.with_canvas(create_paint_gesture(workspace.canvas, "brush", 9, 1)(20 + 9j))


def change_gamma(workspace):
    return workspace.with_values(gamma1=0.3)


def compute_edit(workspace, edit):
    pipeline = Pipeline(use_preview=True)
    before = pipeline.compute_output(PipelineRequest(workspace))
    return pipeline, before, pipeline.compute_output(PipelineRequest(edit(workspace)))


@pytest.mark.parametrize(
    ("tab", "page", "edit"),
    [
        ("context", "fields", paint_stroke),
        ("tuning", "cell", change_gamma),
        ("experiments", "robustness", change_gamma),
    ],
)
def test_hidden_activations_are_computed_after_a_pause(pipeline_clock, tab, page, edit):
    pipeline, before, during = compute_edit(create_workspace(tab=tab, page=page), edit)
    assert during.network_output.result is before.network_output.result
    assert not during.is_final
    np.testing.assert_allclose(during.field_output.state.v, during.workspace.canvas.image, 0, 1e-4)

    pipeline_clock.now += pipeline.get_seconds_until_due() + 1e-6
    after = pipeline.compute_output(during.request)
    assert after.is_final
    np.testing.assert_array_equal(
        after.network_output.get_planes(1, "complex"),
        run_network(during.workspace).get_planes(1, "complex"),
    )


@pytest.mark.parametrize(
    "view",
    [
        {"tab": "detection"},
        {"tab": "context", "selection": PlaneCell(PlaneRef(0, "simple", 0), 1, 1)},
    ],
)
def test_displayed_activations_are_computed_at_once(pipeline_clock, view):
    _, before, during = compute_edit(create_workspace(**view), paint_stroke)
    assert during.network_output.result is not before.network_output.result


def test_field_of_a_plane_follows_the_network_at_once(pipeline_clock):
    workspace = create_workspace(tab="context")
    context = replace(workspace.context, source=PlaneRef(0, "complex", 0))
    _, before, during = compute_edit(replace(workspace, context=context), change_gamma)
    assert not np.array_equal(during.field_output.state.v, before.field_output.state.v)


def test_panels_without_reads_activations_use_only_the_workspace():
    output = Pipeline().compute_output(PipelineRequest(create_workspace(tab="context")))
    output = replace(output, network_output=SimpleNamespace(workspace=output.workspace))
    specs = [spec for spec in list_panel_specs() if not spec.reads_activations]
    assert specs
    for spec in specs:
        spec.renderer(output, Viewport(64, 64))
        if spec.analysis:
            spec.analysis(output.network_output, output.request.results)
