"""The pipeline recomputes only invalidated stages, and the worker serves the newest request."""

import threading
from dataclasses import replace
from functools import partial
from queue import Queue

import numpy as np
import pytest

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels import planes
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.pipeline.worker import PipelineWorker
from hnet_viewer.engine.state.gestures import update_item
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.layers import STAGES
from tests.engine.pipeline_helpers import compute_final_output, pause_at

pytestmark = pytest.mark.multithreaded

STAGE_KEYS = [(layer, stage) for layer in range(3) for stage in STAGES]
SUBSCRIPTIONS = {
    partial(planes.render_planes, layer=n, stage=stage): Viewport(200, 100)
    for n, stage in STAGE_KEYS
}
REUSED_STAGE_COUNTS = {
    "theta1": 1, "sigma1": 2, "gamma2": 4, "sigma2": 5, "gamma3": 7, "sigma3": 8, "theta3": 9,
    "lam": 9,
}  # fmt: skip
TIMEOUT = 240


@pytest.mark.parametrize(("name", "reused_count"), REUSED_STAGE_COUNTS.items())
def test_only_stages_after_a_change_are_recomputed(name, reused_count):
    workspace, pipeline = pause_at(Workspace.create_default(), 0), Pipeline()
    before = pipeline.compute_output(PipelineRequest(workspace, SUBSCRIPTIONS))
    changed = PipelineRequest(
        workspace.with_values(**{name: workspace.get_value(name) * 0.8}), SUBSCRIPTIONS
    )
    after, fresh = pipeline.compute_output(changed), Pipeline().compute_output(changed)
    reused = [after.rendered[renderer] is before.rendered[renderer] for renderer in SUBSCRIPTIONS]
    assert reused == [True] * reused_count + [False] * (9 - reused_count)
    for renderer in SUBSCRIPTIONS:
        np.testing.assert_array_equal(
            after.rendered[renderer].pixels, fresh.rendered[renderer].pixels
        )


def create_multiscale_workspace(shift=0):
    workspace = pause_at(Workspace.create_default(), 0)
    return workspace.with_new_scene(Scene(np.roll(workspace.scene.image, shift, 1)))


def test_preview_computes_displayed_level_first(pipeline_clock):
    pipeline = Pipeline(use_preview=True)
    workspace = replace(create_multiscale_workspace(), view_state=ViewState(pyramid_scale=0.85))
    before = pipeline.compute_output(PipelineRequest(workspace)).network_output.result
    pipeline_clock.now += 1
    adjusted = workspace.with_values(gamma1=0.6)
    preview, exact = pipeline.compute_output(PipelineRequest(adjusted)), run_network(adjusted)
    assert not preview.network_output.is_complete and pipeline.get_seconds_until_due() is not None
    for stage_key in STAGE_KEYS:
        np.testing.assert_array_equal(
            preview.network_output.get_planes(*stage_key), exact.get_planes(*stage_key)
        )
    peaks = preview.network_output.result.peaks
    assert {preview.network_output.is_outdated(peak) for peak in peaks} == {True, False}
    assert all(
        preview.network_output.is_outdated(peak) == (peak in set(before.peaks)) for peak in peaks
    )
    pipeline_clock.now += 1
    final = compute_final_output(adjusted, pipeline=pipeline).network_output
    assert list(final.result.peaks) == list(exact.result.peaks)
    assert not any(map(final.is_outdated, final.result.peaks))


def test_video_preview_has_detections_and_defers_subthreshold_peaks(pipeline_clock):
    pipeline, workspace = Pipeline(use_preview=True), create_multiscale_workspace(shift=9)
    pipeline.compute_output(PipelineRequest(create_multiscale_workspace()))
    pipeline_clock.now += 1
    preview = pipeline.compute_output(PipelineRequest(workspace))
    exact = run_network(workspace).result
    detections = preview.network_output.result.detections
    assert (
        detections
        and not preview.network_output.is_complete
        and not any(map(preview.network_output.is_outdated, detections))
    )
    assert [detection.score for detection in detections] == pytest.approx(
        [d.score for d in exact.detections], 1e-4
    )
    pipeline_clock.now += 1
    assert list(
        compute_final_output(workspace, pipeline=pipeline).network_output.result.peaks
    ) == list(exact.peaks)


def test_box_follows_a_dragged_object_on_another_level(pipeline_clock):
    pipeline, workspace = Pipeline(use_preview=True), pause_at(Workspace.create_default(), 0)
    scene = replace(workspace.scene, items=(replace(workspace.scene.items[0], size=128, y=250),))
    for x in (150, 200, 250, 300):
        workspace = replace(workspace.with_input(update_item(scene, 0, x=x)), pyramid=True)
        preview = pipeline.compute_output(PipelineRequest(workspace)).network_output
    exact = run_network(workspace).result
    (actual,), (expected,) = preview.result.detections, exact.detections
    assert actual.level > 0 and not preview.is_outdated(actual)
    assert (actual.x, actual.score) == pytest.approx((expected.x, expected.score), 0.02)
    assert preview.skipped_levels == set(range(1, len(exact.levels))) - {actual.level}
    pipeline_clock.now += 1
    paused = pipeline.compute_output(PipelineRequest(workspace)).network_output
    assert not paused.is_approximate and paused.result.detections == (actual,)
    pipeline_clock.now += 1
    final = compute_final_output(workspace, pipeline=pipeline).network_output
    assert list(final.result.peaks) == list(exact.peaks) and not final.skipped_levels


def test_threshold_change_needs_no_preview():
    pipeline, workspace = Pipeline(use_preview=True), create_multiscale_workspace()
    pipeline.compute_output(PipelineRequest(workspace))
    assert pipeline.compute_output(
        PipelineRequest(workspace.with_values(theta3=0.1))
    ).network_output.is_complete


def test_nothing_is_scheduled_after_convergence():
    pipeline, workspace = Pipeline(), Workspace.create_default()
    pipeline.compute_output(PipelineRequest(workspace))
    assert pipeline.get_seconds_until_due() is not None
    compute_final_output(workspace, 2000, pipeline)
    assert pipeline.compute_output(PipelineRequest(workspace)).field_output.converged
    assert pipeline.get_seconds_until_due() is None
    pipeline.compute_output(PipelineRequest(workspace.with_values(lam=1)))
    assert pipeline.get_seconds_until_due() is not None


def test_edit_after_rewind_truncates_timeline():
    pipeline, workspace = Pipeline(), Workspace.create_default()
    first = compute_final_output(workspace, 100, pipeline).field_output
    assert compute_final_output(workspace, 40, pipeline).field_output.latest_iteration == 100
    edited = workspace.with_values(lam=2)
    assert compute_final_output(edited, 40, pipeline).field_output.latest_iteration == 40
    assert (compute_final_output(edited, 100, pipeline).field_output.state.c != first.state.c).any()


def test_resuming_from_snapshot_matches_uninterrupted_run():
    workspace = Workspace.create_default()
    stored = workspace.with_snapshot(compute_final_output(workspace, 40).field_output.snapshot)
    np.testing.assert_array_equal(
        compute_final_output(stored, 90).field_output.state.cells,
        compute_final_output(workspace, 90).field_output.state.cells,
    )


def test_worker_skips_superseded_requests():
    outputs, gate = Queue(), threading.Event()

    def on_result(output):
        outputs.put(output)
        gate.wait(TIMEOUT)

    worker = PipelineWorker(on_result, outputs.put)
    workspace = pause_at(
        replace(Workspace.create_default(), view_state=ViewState("features", "planes")), 0
    )
    worker.submit_request(PipelineRequest(workspace))
    outputs.get(timeout=TIMEOUT)
    for gamma in (0.1, 0.2, 0.3):
        worker.submit_request(PipelineRequest(workspace.with_values(gamma1=gamma)))
    gate.set()
    assert outputs.get(timeout=TIMEOUT).workspace.get_value("gamma1") == 0.3
    worker.stop_thread()
    assert outputs.empty()


def test_ablation_of_missing_plane_is_removed():
    workspace = replace(Workspace.create_default(), ablated_planes=frozenset({(1, 11), (0, 1)}))
    assert replace(workspace, model=workspace.model.default("paper")).ablated_planes == {(0, 1)}
