"""The pipeline matches `detect` on a large image, and the search does not block a drag."""

from dataclasses import replace
from queue import Queue
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from hnet_viewer.data.io.images import convert_video_frame, create_working_image
from hnet_viewer.data.scene.items import Effects, Shape
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene
from hnet_viewer.engine.panels.detections import format_detection_counts
from hnet_viewer.engine.panels.explanations.detections import explain_object
from hnet_viewer.engine.pipeline import fine_search
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.scenes import replace_background
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network import multiscale
from hnet_viewer.network.evidence import evidence
from hnet_viewer.network.multiscale import TiledLevels
from hnet_viewer.progress import Cancelled
from tests.engine.pipeline_helpers import pause_at
from tests.network import reference

pytestmark = pytest.mark.multithreaded

TIMEOUT_SECONDS = 240
PIXELS = np.uint8(255 * reference.make_scene((1, 1100, 60), shape=(200, 1600)))
CENTER = 1132 / 2.5, 92 / 2.5
MODEL = reference.build_matched_model().with_parameters(theta3=0.5)


@pytest.fixture(scope="module")
def workspace():
    default_workspace = pause_at(replace(Workspace.create_default(), model=MODEL), 0)
    return default_workspace.with_new_scene(
        Scene.from_working_image(create_working_image(PIXELS), "large")
    )


def get_labels(workspace, **changes):
    edited = workspace.with_input(replace(workspace.scene, **changes))
    return [detection.label for detection in run_network(edited).result.detections]


def test_detections_match_detect_before_and_after_saving(workspace, tmp_path):
    workspace.save(tmp_path / "large.hnet")
    (expected,) = MODEL.detect(PIXELS)
    for variant in (workspace, Workspace.load(tmp_path / "large.hnet")):
        (actual,) = run_network(variant).result.detections
        assert (actual.label, actual.score) == ("class 1", pytest.approx(expected.score, 1e-4))
        assert actual.box.scale_by(2.5, 2.5) == pytest.approx(expected.box, abs=0.01)


def test_an_edit_searches_only_the_tiles_that_it_changes(workspace, monkeypatch):
    monkeypatch.setattr(multiscale, "_TILE_SIDE", 400)
    monkeypatch.setattr(multiscale, "_search_tile", spy := Mock(wraps=multiscale._search_tile))
    before, tile_count = run_network(workspace), spy.call_count
    cover = Shape("rectangle", *CENTER, 40, value=0.5)
    edited = workspace.with_input(replace(workspace.scene, items=(cover,)))
    after = run_network(edited, before)
    assert 0 < spy.call_count - tile_count < 0.7 * tile_count
    for variant in (edited, edited.with_values(gamma1=0.6)):
        actual, expected = run_network(variant, after), run_network(variant)
        np.testing.assert_array_equal(actual.result.peaks.table, expected.result.peaks.table)


def test_edits_reach_the_fine_levels(workspace):
    assert get_labels(workspace, items=(Shape("rectangle", *CENTER, 40, value=0.5),)) == []
    assert get_labels(workspace, items=(Shape("line", 20, 20, 9),)) == ["class 1"]
    assert get_labels(workspace, effects=Effects(brightness=0.02)) == ["class 1"]
    assert get_labels(workspace, effects=Effects(contrast=0)) == []
    assert get_labels(workspace, effects=Effects(blur=20)) == []


def test_another_background_replaces_the_original(workspace):
    scene, frame = workspace.scene, np.zeros((200, 1600, 3), np.uint8)
    assert replace_background(scene, reference.make_texture(50, 50)).original is None
    assert not scene.with_background(convert_video_frame(frame, (1600, 200))).original.any()
    with pytest.raises(InputError, match="original"):
        replace(scene, original=PIXELS.T)


def test_a_fine_detection_is_explained_by_its_own_level(workspace):
    network_output = run_network(workspace)
    (detection,) = network_output.result.detections
    level = network_output.result.get_level(detection.level, *CENTER)
    terms = evidence(network_output.result, detection)
    c3 = level.layers[-1].complex[terms.cell[2:]]
    assert c3 - level.get_penalty(1) == pytest.approx(detection.score, abs=1e-4)
    assert terms.box.compute_iou(detection.box) > 0.9
    x0, y0, x1, y1 = explain_object(network_output, ObjectSelection("class 1", *CENTER)).input_box
    assert (320 * (x0 + x1), 40 * (y0 + y1)) == pytest.approx(CENTER, abs=2)


def test_small_false_negative_is_explained_by_a_fine_level(workspace):
    ground_truth = GroundTruthBox("class 1", *CENTER, 64 / 2.5)
    scene = replace(workspace.scene, has_ground_truth=True, annotations=(ground_truth,))
    network_output = run_network(workspace.with_input(scene).with_values(theta3=1.1))
    ((name, value),) = explain_object(
        network_output, ObjectSelection("class 1", *CENTER)
    ).counterfactuals
    assert run_network(
        network_output.workspace.with_values(**{name: value}), network_output
    ).detection_matches.true_positives


def test_search_runs_in_background_and_parameter_change_cancels_it(workspace, monkeypatch):
    callbacks, permits, find_peaks = Queue(), Queue(), TiledLevels.find_peaks

    def find_peaks_when_permitted(levels, min_score, progress):
        callbacks.put(progress)
        permits.get(timeout=TIMEOUT_SECONDS)
        return find_peaks(levels, min_score, progress)

    def run_until_final(request):
        while not (output := pipeline.compute_output(request)).is_final:
            if pipeline.get_seconds_until_due() is None:
                wakeups.get(timeout=TIMEOUT_SECONDS)
        return output.network_output

    monkeypatch.setattr(fine_search, "START_DELAY", 0)
    monkeypatch.setattr(TiledLevels, "find_peaks", find_peaks_when_permitted)
    wakeups = Queue()
    pipeline = Pipeline(lambda: wakeups.put(None), use_preview=True)
    for _ in range(2):
        output = pipeline.compute_output(PipelineRequest(workspace))
    first_progress = callbacks.get(timeout=TIMEOUT_SECONDS)
    assert not output.is_final and not output.network_output.result.detections

    adjusted = workspace.with_values(gamma3=0.7)
    pipeline.compute_output(PipelineRequest(adjusted))
    with pytest.raises(Cancelled):
        first_progress(0, "")
    for _ in range(2):
        permits.put(None)
    assert len(run_until_final(PipelineRequest(adjusted)).result.detections) == 1

    assert pipeline.compute_output(PipelineRequest(adjusted.with_values(theta3=0.4))).is_final
    network_output = pipeline.compute_output(
        PipelineRequest(adjusted.with_values(gamma3=0.6))
    ).network_output
    assert [
        network_output.is_outdated(detection) for detection in network_output.result.detections
    ] == [True]
    pipeline.stop_searches()


def test_the_search_of_a_baseline_waits_for_a_pause_in_a_drag(workspace, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(fine_search, "time", clock)
    monkeypatch.setattr(fine_search, "Job", job_class := Mock())
    pipeline, workspace = Pipeline(use_preview=True), replace(workspace, baseline=workspace)
    for gamma in (0.5, 0.6, 0.7):
        request = PipelineRequest(workspace.with_values(gamma1=gamma))
        pipeline.compute_output(request)
        clock.now += fine_search.START_DELAY
    assert not job_class.called
    pipeline.compute_output(request)
    assert job_class.called


def test_detection_count_is_marked_as_partial_until_the_fine_search_ends(workspace):
    partial_output = run_network(workspace, defer_fine_levels=True)
    assert format_detection_counts(partial_output) == "0 so far, searching…"
    assert format_detection_counts(run_network(workspace, partial_output)) == "1 detected"
