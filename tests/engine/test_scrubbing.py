"""Scrubbing a large field shows an interpolated state first, and then the exact one."""

from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.fields import render_convergence
from hnet_viewer.engine.pipeline import field_runner
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.selection import FieldCell
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Playback, Workspace

WORKSPACE = replace(
    Workspace.create_default(), uses_drawing=True, view_state=ViewState(tab="context")
)


@pytest.fixture(name="pipeline")
def create_pipeline(monkeypatch, pipeline_clock):
    """Return a pipeline at iteration 600, to which the drawing is a large field."""
    monkeypatch.setattr(field_runner, "_MIN_EXACT_SCRUB_ITERATIONS", 10**9)
    pipeline = Pipeline(use_preview=True)
    assert seek_to(pipeline, 600).is_final
    return pipeline


def seek_to(pipeline, iteration, workspace=WORKSPACE):
    playback = Playback(playing=False, target_iteration=iteration)
    return pipeline.compute_output(PipelineRequest(replace(workspace, playback=playback)))


def compute_state(output, iteration):
    field = field_runner.create_field(WORKSPACE.context, output.field_output.image, None)
    field.step(iteration)
    return field.state()


@pytest.mark.parametrize("target", [70, 500, 128, 590])
def test_a_pause_replaces_the_estimate_with_the_exact_state(pipeline, pipeline_clock, target):
    preview = seek_to(pipeline, target)
    expected = compute_state(preview, target)
    assert preview.field_output.state.iteration == target
    assert (
        np.abs(preview.field_output.state.r - expected.r).mean() < 0.1 * np.abs(expected.r).mean()
    )
    assert not preview.is_final

    assert 0 < pipeline.get_seconds_until_due() < 0.1
    pipeline_clock.now += pipeline.get_seconds_until_due() + 1e-6
    final = pipeline.compute_output(preview.request)
    assert final.is_final
    assert pipeline.get_seconds_until_due() is None
    np.testing.assert_array_equal(final.field_output.state.cells, expected.cells)


def test_the_snapshot_that_is_saved_is_never_an_estimate(pipeline):
    output = seek_to(pipeline, 70)
    state = output.canvas_field_output.snapshot.state
    np.testing.assert_array_equal(state.cells, compute_state(output, state.iteration).cells)


def test_an_edit_applies_at_the_estimated_iteration(pipeline):
    seek_to(pipeline, 70)
    output = seek_to(pipeline, 70, WORKSPACE.with_values(lam=1)).field_output
    assert (output.edit_iterations, output.latest_iteration) == ((70,), 70)


def test_playback_resumes_from_the_estimated_iteration(pipeline):
    seek_to(pipeline, 70)
    output = pipeline.compute_output(PipelineRequest(replace(WORKSPACE, playback=Playback())))
    assert output.field_output.snapshot.state.iteration == 70


def test_the_convergence_plot_marks_a_rewound_iteration(pipeline):
    def list_cursors(iteration):
        plot = render_convergence(seek_to(pipeline, iteration), Viewport(1, 1)).render()
        return [guide.start[0] for guide in plot.guides]

    assert (list_cursors(70), list_cursors(600)) == ([70], [])


def test_an_inspected_field_is_exact(pipeline):
    view_state = ViewState(tab="context", selection=FieldCell(9, 9))
    output = seek_to(pipeline, 70, replace(WORKSPACE, view_state=view_state))
    np.testing.assert_array_equal(output.field_output.state.cells, compute_state(output, 70).cells)
