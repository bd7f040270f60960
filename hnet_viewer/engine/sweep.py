"""Parameter sweeps of a workspace, on a test set or on its current image."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2

from hnet_viewer.arrays import Array
from hnet_viewer.context.matching.library import build_matcher
from hnet_viewer.data.datasets.loader import DatasetSource
from hnet_viewer.display.colormaps import GRAY, Colormap, view_as_bgra
from hnet_viewer.display.field import render_field
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.pipeline.field_runner import create_field, get_field_input
from hnet_viewer.engine.pipeline.inference import NetworkOutput, run_network
from hnet_viewer.engine.pipeline.match_tracker import get_pattern_images
from hnet_viewer.engine.state.clutter_store import restore_clutter
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.engine.workspace_provenance import record_workspace
from hnet_viewer.experiments.context_scorer import (
    CONTEXT_METRICS,
    DEFAULT_FIELD_OPTIONS,
    measure_field,
    record_field_options,
)
from hnet_viewer.experiments.intervals import compute_mean_intervals
from hnet_viewer.experiments.metrics.common import Metrics
from hnet_viewer.experiments.provenance import ModelRecord, Provenance
from hnet_viewer.experiments.sweep import SweepConfig, iterate_dataset_sweep, iterate_sweep
from hnet_viewer.experiments.sweep_result import SweepPoint, SweepResult, has_context_parameter
from hnet_viewer.experiments.sweep_scorers import PointScores
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback, ignore_progress

_POINT_VIEWPORT = Viewport(320, 320, line_width=2)


def run_sweep(
    workspace: Workspace,
    config: SweepConfig,
    dataset: DatasetSource | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[SweepResult]:
    """Yield the cumulative results of `config` on `dataset`, or on the workspace's image."""
    if config.refit:
        config = replace(config, model=restore_clutter(config.model))
    if dataset is None:
        return iterate_sweep(config, _ImageScorer(workspace, config.parameter_names), progress)
    return iterate_dataset_sweep(config, dataset, progress, _get_field_options(workspace))


def apply_sweep_point(point: SweepPoint, workspace: Workspace) -> Workspace:
    """Return `workspace` with the parameter values of `point`, and its model if it has one."""
    return replace(workspace, model=point.model or workspace.model).with_values(**point.values)


def list_sweep_changes(workspace: Workspace, sweep: SweepResult) -> list[str]:
    """Describe each input of `sweep` that differs in `workspace`; none without a provenance."""
    if not sweep.provenance:
        return []
    names = sweep.parameter_names
    if sweep.has_images:
        return sweep.provenance.list_changes(_record_image_inputs(workspace, names))
    current = replace(
        sweep.provenance,
        models=(ModelRecord.from_model(workspace.model, names),),
        settings=record_field_options(_get_field_options(workspace), names),
    )
    return sweep.provenance.list_changes(current)


class _ImageScorer:
    """Scores the workspace's image as the window displays it, and draws a thumbnail."""

    has_random_images = False

    def __init__(self, workspace: Workspace, parameter_names: Sequence[str]) -> None:
        self._workspace = workspace
        self._provenance = _record_image_inputs(workspace, parameter_names)
        self._layer = max(PARAMETER_SPECS[name].layer or 0 for name in parameter_names)
        self._network_output: NetworkOutput | None = None
        self._matcher = None
        self.metric_names: tuple[str, ...] = ("highest score", "detection count")
        if has_context_parameter(parameter_names):
            self._matcher = build_matcher(get_pattern_images(workspace))
            self.metric_names = CONTEXT_METRICS
        elif workspace.input_scene.has_ground_truth:
            self.metric_names = ("F1", *self.metric_names)

    def score_point(
        self, values: Mapping[str, float], models: Mapping[int, Model], progress: ProgressCallback
    ) -> PointScores:
        """Measure each of `models`. The thumbnail is that of the first."""
        metrics, images, titles = zip(
            *(self._measure_model(model, values, progress) for model in models.values()),
            strict=True,
        )
        subject = "the input of the Context tab" if self._matcher else "the current image"
        return PointScores(
            dict(zip(models, metrics, strict=True)),
            compute_mean_intervals(metrics),
            self._provenance,
            (f"Scored only {subject}.",),
            images[0],
            titles[0],
        )

    def _measure_model(
        self, model: Model, values: Mapping[str, float], progress: ProgressCallback
    ) -> tuple[Metrics, Array, str]:
        """Return the metrics, the thumbnail and its title."""
        workspace = replace(self._workspace, model=model).with_values(**values)
        output = self._network_output = run_network(workspace, self._network_output)
        if not self._matcher:
            return _compute_network_metrics(output), *_draw_thumbnail(output, self._layer)
        image, confidence = get_field_input(output)
        field = create_field(workspace.context, image, confidence)
        metrics = measure_field(field, image, self._matcher, progress)
        return metrics, render_field(field.state(), "r", _POINT_VIEWPORT).pixels, "r"


def _get_field_options(workspace: Workspace) -> dict[str, Any]:
    return {name: getattr(workspace.context, name) for name in DEFAULT_FIELD_OPTIONS}


def _record_image_inputs(workspace: Workspace, names: Sequence[str]) -> Provenance:
    uses_context = has_context_parameter(names)
    return record_workspace(workspace, not uses_context, uses_context, varied=names)


def _compute_network_metrics(output: NetworkOutput) -> Metrics:
    metrics = {}
    if matches := output.detection_matches:
        true_count = len(matches.true_positives)
        error_count = len(matches.false_negatives) + len(matches.false_positives)
        metrics["F1"] = 2 * true_count / (2 * true_count + error_count or math.nan)
    return metrics | {
        "highest score": float(output.result.peaks.scores.max(initial=0)),
        "detection count": float(len(output.result.detections)),
    }


def _draw_thumbnail(output: NetworkOutput, layer: int) -> tuple[Array, str]:
    """Draw and name the first four C planes of `layer`, or the output layer's detections."""
    if not output.level.layers[layer].config.layer.graded:
        planes = output.get_planes(layer, "complex")[:4]
        pixels = render_mosaic(planes, Colormap("viridis"), _POINT_VIEWPORT).pixels
        return pixels, format_stage_symbol(layer, "complex")
    image = output.workspace.input_scene.image
    pixels = render_mosaic(image, GRAY, _POINT_VIEWPORT).pixels
    scale = pixels.shape[1] / image.shape[1]
    for detection in output.result.detections:
        x0, y0, x1, y1 = map(round, detection.box.scale_by(scale, scale))
        cv2.rectangle(view_as_bgra(pixels), (x0, y0), (x1, y1), (66, 228, 240, 255), 3)
    return pixels, "Detections"
