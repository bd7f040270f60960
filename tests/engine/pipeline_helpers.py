"""Helpers that run the pipeline synchronously, without the worker thread or playback."""

from dataclasses import replace

import numpy as np

from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state import gestures


def pause_at(workspace, iteration):
    return replace(
        workspace, playback=replace(workspace.playback, playing=False, target_iteration=iteration)
    )


def compute_final_output(workspace, iteration=None, pipeline=None):
    """Return the final output at `iteration`, which defaults to the workspace's target."""
    pipeline = pipeline or Pipeline()
    request = PipelineRequest(pause_at(workspace, iteration or workspace.playback.target_iteration))
    output = pipeline.compute_output(request)
    while pipeline.get_seconds_until_due() is not None or not output.is_final:
        pipeline.match_tracker.wait_for_search()
        pipeline.analysis_runner.wait_for_jobs()
        output = pipeline.compute_output(request)
    return output


def compute_planes(workspace, layer, stage, **values):
    return run_network(workspace.with_values(**values)).get_planes(layer, stage)


def compute_object_scores(workspace, **values):
    """Return the best peak score of each ground-truth object at θ₃ = 0, or 0 if it has none."""
    matches = run_network(workspace.with_values(**values, theta3=0)).detection_matches
    scores_by_label = {
        ground_truth.label: detection.score for detection, ground_truth in matches.true_positives
    }
    return np.array(
        [
            scores_by_label.get(ground_truth.label, 0)
            for ground_truth in workspace.input_scene.ground_truth
        ]
    )


def update_object(workspace, label, **changes):
    index = [ground_truth.label for ground_truth in workspace.scene.ground_truth].index(label)
    return workspace.with_input(gestures.update_item(workspace.scene, index, **changes))


def compute_norms(vectors):
    return np.linalg.norm(vectors, axis=-1)
