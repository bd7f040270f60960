"""Incremental inference: runs the network on a workspace's input and reuses unchanged stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.engine.state.ground_truth import resolve_ground_truth
from hnet_viewer.engine.state.selection import ObjectSelection, PlaneCell, PlaneRef
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.metrics.matching import DetectionOutcome, match_detections
from hnet_viewer.network.classification import Classification
from hnet_viewer.network.detection import (
    LEVEL,
    SCORE,
    Detection,
    Peaks,
    apply_nms,
    find_level_peaks,
    find_peaks,
    find_peaks_batched,
)
from hnet_viewer.network.fast import coarse_to_fine
from hnet_viewer.network.forward import LayerConfig, configure_layers
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.multiscale import TileCache, TiledLevels, build_fine_levels, merge_peaks
from hnet_viewer.network.pyramid import PyramidLevel, build_pyramid
from hnet_viewer.network.result import Result

_MAX_OUTDATED_PEAKS = 256  # More than the panels show. The rest would slow the suppression.


class FinePeaks(NamedTuple):
    """The result of searching the levels beyond the working size."""

    levels: TiledLevels
    table: Array


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """The network's activations, peaks and detections for one workspace."""

    workspace: Workspace
    result: Result
    working_result: Result
    """`result` without `fine_peaks`."""
    level: PyramidLevel
    """The displayed pyramid level."""
    classification: Classification | None = None
    """The result for a single-object input, which replaces detection; otherwise None."""
    last_complete_peaks: Peaks | None = None
    """While a preview has `skipped_levels`, the peaks of the last search of all levels."""
    skipped_levels: frozenset[int] = frozenset()
    """The indices of the levels whose peaks are taken from `last_complete_peaks`."""
    pending_levels: TiledLevels | None = None
    """The fine levels that are still to be searched. Until then, `fine_peaks` is outdated."""
    fine_peaks: FinePeaks | None = None

    def __post_init__(self) -> None:
        # Compute the lazy values here, not on the first thread that reads them.
        _ = self.level.layers, self.detection_matches

    @property
    def is_complete(self) -> bool:
        """Whether all pyramid levels, including the fine ones, have been fully searched."""
        return self.result.peaks.is_complete and not self.pending_levels

    @property
    def is_approximate(self) -> bool:
        """Whether Ŝ³ of the displayed level is exact only around its highest peaks."""
        return self.level.network[-1].is_approximate

    @cached_property
    def ground_truth(self) -> tuple[GroundTruthBox, ...]:
        """The input's objects, under the model's class names."""
        return resolve_ground_truth(self.workspace.input_scene, self.workspace.model)

    @cached_property
    def detection_matches(self) -> DetectionOutcome | None:
        """The detections matched to the ground truth, or None if the input has none."""
        scene, ground_truth = self.workspace.input_scene, self.ground_truth
        if self.classification:
            height, width = scene.image.shape
            ground_truth = tuple(replace(box, x=width / 2, y=height / 2) for box in ground_truth)
        return (
            match_detections(self.result.detections, ground_truth)
            if scene.has_ground_truth
            else None
        )

    def is_outdated(self, detection: Detection) -> bool:
        """Return whether `detection` comes from a level that is yet to be recomputed."""
        if detection.level >= len(self.result.levels):
            return self.pending_levels is not None
        return detection.level in self.skipped_levels

    def get_planes(self, layer: int, stage: LayerStage) -> Array:
        """Return the (plane_count, height, width) activations at the displayed level."""
        planes: Array = getattr(self.level.layers[layer], stage)
        return planes

    def with_fine_peaks(self, fine_peaks: FinePeaks) -> NetworkOutput:
        """Return a copy whose `result` includes `fine_peaks`."""
        working, pending = self.working_result, self.pending_levels
        table = fine_peaks.table
        # In a preview, non-maximum suppression of the weak peaks is too slow.
        if not working.peaks.is_complete:
            table = table[table[:, SCORE] > working.threshold]
        peaks = merge_peaks(working.peaks, table)
        detections = peaks.select_above(working.threshold)
        return replace(
            self,
            result=replace(
                working, peaks=peaks, detections=detections, fine_levels=fine_peaks.levels
            ),
            pending_levels=None if pending is fine_peaks.levels else pending,
            fine_peaks=fine_peaks,
        )


def run_network(
    workspace: Workspace,
    previous: NetworkOutput | None = None,
    preview: bool = False,
    defer_fine_levels: bool = False,
    approximate: bool = False,
) -> NetworkOutput:
    """Run the network on `workspace`, reusing every stage of `previous` that is still valid.

    Parameters
    ----------
    workspace : Workspace
        Provides the model, the input and the displayed pyramid level.
    previous : NetworkOutput, optional
        An earlier output to reuse stages from.
    preview : bool
        Approximate the levels that are not displayed. After a parameter change they keep
        their old peaks; after an image change they yield only peaks above θ₃.
    defer_fine_levels : bool
        Leave the search of `pending_levels` to the caller.
    approximate : bool
        In a preview, unless the input is a new frame: approximate Ŝ³ if it is not inspected,
        and after an edit of the image search only the levels that had a detection.
    """
    network_output = _run_at_working_size(workspace, previous, preview, approximate)
    if (pending := network_output.pending_levels) and not defer_fine_levels:
        return network_output.with_fine_peaks(FinePeaks(pending, pending.find_peaks()))
    return network_output


def _run_at_working_size(
    workspace: Workspace, previous: NetworkOutput | None, preview: bool, approximate: bool
) -> NetworkOutput:
    """Run the network, reusing `previous` if its inputs are unchanged.

    With `preview`, the result may be incomplete.
    """
    if previous and _get_network_inputs(previous.workspace) == _get_network_inputs(workspace):
        level = previous.result.levels[_find_displayed_level(previous.result.levels, workspace)]
        is_valid_preview = level is previous.level and (approximate or not previous.is_approximate)
        if previous.result.peaks.is_complete or (preview and is_valid_preview):
            is_same = previous.workspace is workspace
            return previous if is_same else replace(previous, workspace=workspace, level=level)
    is_multiscale = workspace.pyramid and not workspace.is_classification
    has_preview = (workspace.pyramid or approximate) and not workspace.is_classification
    if previous and preview and has_preview:
        network_output = _compute_preview(workspace, previous, approximate)
    else:
        network_output = _compute_full_output(
            workspace, previous.working_result if previous else None
        )
    return _add_fine_levels(network_output, previous) if is_multiscale else network_output


def _add_fine_levels(
    network_output: NetworkOutput, previous: NetworkOutput | None
) -> NetworkOutput:
    """Set `pending_levels`, and carry over the fine peaks of `previous` on the same photograph."""
    scene, pyramid = network_output.workspace.input_scene, network_output.result.levels
    if scene.original is None:
        return network_output
    old_levels = old_peaks = None
    tile_cache: TileCache = {}
    if previous and previous.workspace.input_scene.original is scene.original:
        old_peaks = previous.fine_peaks
        levels = previous.pending_levels or previous.result.fine_levels
        if levels and levels.tile_cache:
            tile_cache = levels.tile_cache.copy()
        if previous.workspace.input_scene is scene:
            old_levels = levels
    pending = old_levels
    if not (old_levels and old_levels.network == pyramid[0].network):
        get_image = old_levels.get_image if old_levels else cache(scene.render_full_image)
        pending = build_fine_levels(pyramid, scene.original.shape, get_image, tile_cache)
    network_output = replace(network_output, pending_levels=pending)
    if old_peaks and old_peaks.levels.network[-1].layer is pyramid[0].output_layer:
        return network_output.with_fine_peaks(old_peaks)
    return network_output


def _compute_preview(
    workspace: Workspace, previous: NetworkOutput, approximate: bool
) -> NetworkOutput:
    """Compute the planes of the displayed level, and approximate the peaks of the other levels."""
    model, image = workspace.model, workspace.input_scene.image
    previous_result = previous.working_result
    previous_levels = previous_result.levels if previous_result.pyramid == workspace.pyramid else ()
    is_new_image = previous_result.image is not image
    network = configure_layers(model.layers, model.parameters, workspace.ablated_planes)
    # A video need not pause, so the exact result might never follow.
    approximate &= workspace.input_scene.background is previous.workspace.input_scene.background
    reusable_levels = () if is_new_image else previous_levels
    if approximate and _can_approximate(workspace, network, reusable_levels):
        network = (*network[:-1], replace(network[-1], is_approximate=True))
    pyramid = build_pyramid(image, network, workspace.pyramid, previous_levels, is_new_image)
    # Only θ₃ has changed.
    if pyramid[0] is previous_result.levels[0] and previous_result.peaks.is_complete:
        return _compute_full_output(workspace, previous_result)
    displayed_index = _find_displayed_level(pyramid, workspace)
    threshold, last_peaks, skipped_levels = model.parameters.theta3, None, frozenset[int]()
    if (
        workspace.pyramid
        and previous_levels
        and (approximate or not is_new_image)
        and pyramid[0].output_layer is previous_levels[0].output_layer
    ):
        last_peaks = previous.last_complete_peaks
        last_peaks = previous_result.peaks if last_peaks is None else last_peaks
        skipped_levels = frozenset(previous.skipped_levels or range(len(pyramid)))
        skipped_levels -= {displayed_index}
        if is_new_image:  # A box must follow the object that is dragged, on any level.
            skipped_levels -= {detection.level for detection in last_peaks.select_above(threshold)}
        searched = {
            index: level
            for index, level in enumerate(pyramid)
            if index not in skipped_levels and index != displayed_index
        }
        old_table = last_peaks.table[:_MAX_OUTDATED_PEAKS]
        tables = (
            find_level_peaks(pyramid[displayed_index], displayed_index),
            *find_peaks_batched(searched, threshold),
            old_table[np.isin(old_table[:, LEVEL], list(skipped_levels))],
        )
        peaks = Peaks(model.labels, apply_nms(np.vstack(tables)), is_complete=False)
    else:
        peaks = find_peaks(pyramid, model.labels, displayed_index, threshold)
    detections = peaks.select_above(threshold)
    result = Result(image, workspace.pyramid, pyramid, peaks, threshold, detections)
    return NetworkOutput(
        workspace,
        result,
        result,
        pyramid[displayed_index],
        last_complete_peaks=last_peaks,
        skipped_levels=skipped_levels,
    )


def _can_approximate(
    workspace: Workspace, network: tuple[LayerConfig, ...], previous_levels: Sequence[PyramidLevel]
) -> bool:
    """Return whether Ŝ³ is smooth, not inspected, and not reusable from `previous_levels`.

    A selection, a context field on a plane and a comparison all count as inspection.
    """
    if previous_levels:
        old = previous_levels[0].network
        if old[:-1] == network[:-1] and old[-1].response_key == network[-1].response_key:
            return False
    is_inspected = (
        isinstance(workspace.view_state.selection, PlaneCell | ObjectSelection)
        or isinstance(workspace.context.source, PlaneRef)
        or workspace.baseline
    )
    return not is_inspected and coarse_to_fine.is_applicable(network)


def _compute_full_output(workspace: Workspace, previous_result: Result | None) -> NetworkOutput:
    """Compute all levels up to the working size, and classify a single-object input."""
    model, scene = workspace.model, workspace.input_scene
    is_multiscale = workspace.pyramid and not workspace.is_classification
    result = model.run(scene.image, is_multiscale, workspace.ablated_planes, previous_result)
    classification = None
    if workspace.is_classification:
        classification = model.classify(scene.image, workspace.ablated_planes)
        height, width = scene.image.shape
        full_image_detection = Detection(
            classification.label,
            width / 2,
            height / 2,
            classification.score,
            max(height, width),
            0,
            width / height,
        )
        result = replace(
            result, detections=() if classification.rejected else (full_image_detection,)
        )
    level = result.levels[_find_displayed_level(result.levels, workspace)]
    return NetworkOutput(workspace, result, result, level, classification)


def _find_displayed_level(pyramid: tuple[PyramidLevel, ...], workspace: Workspace) -> int:
    """Return the index of the level in `pyramid` whose scale is nearest to the requested one."""
    return min(
        range(len(pyramid)),
        key=lambda n: abs(pyramid[n].scale - workspace.view_state.pyramid_scale),
    )


def _get_network_inputs(workspace: Workspace) -> tuple[object, ...]:
    """Return the fields of `workspace` whose change requires running the network again."""
    return workspace.model, workspace.input_scene, workspace.pyramid, workspace.ablated_planes
