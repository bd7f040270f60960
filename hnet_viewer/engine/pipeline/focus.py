"""The object that the Overview follows, and the planes ranked by their relevance to it."""

from dataclasses import dataclass, replace
from weakref import ReferenceType, ref

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.engine.pipeline.effect_runner import get_weights_key
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.tracked_objects import find_same_object, list_tracked_objects
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.explain import Cell
from hnet_viewer.network.relevance import propagate_relevance
from hnet_viewer.network.result import Result


@dataclass(frozen=True)
class Focus:
    """The selected object or else the strongest detection, and the planes that matter to it."""

    target: Detection | None
    """None if the input has no detection and no ground truth."""
    plane_rankings: tuple[tuple[int, ...], ...]
    """For each layer, all plane indices, the most relevant first."""


def compute_focus(network_output: NetworkOutput) -> Focus:
    """Choose the target, and rank the planes of each layer.

    Layers 1 and 2 are ranked by the relevance (LRP) of their S planes, and layer 3 by each
    class's response at the target. Without a target, planes are ranked by their total activity.
    """
    result, labels = network_output.result, network_output.workspace.model.labels
    candidates = list_tracked_objects(network_output) if _has_objects(network_output) else []
    if not (target := max(candidates, key=lambda candidate: candidate.score, default=None)):
        layers = network_output.level.layers
        return Focus(None, tuple(_rank_planes(layer.complex.sum((1, 2))) for layer in layers))
    level = result.get_level(target.level, target.x, target.y)
    output_layer, class_index = len(level.layers) - 1, labels.index(target.label)
    row, column = level.find_nearest_cell(target.x, target.y)
    maps = propagate_relevance(level, Cell(output_layer, "response", class_index, row, column))
    class_scores = level.layers[output_layer].response[:, row, column].copy()
    class_scores[class_index] = np.inf
    plane_scores = [maps.relevance[layer, "simple"].sum((1, 2)) for layer in range(output_layer)]
    return Focus(target, tuple(map(_rank_planes, (*plane_scores, class_scores))))


def _has_objects(network_output: NetworkOutput) -> bool:
    return bool(network_output.result.detections or network_output.ground_truth)


def _rank_planes(scores: Array) -> tuple[int, ...]:
    return tuple(np.argsort(-scores, kind="stable").tolist())


class FocusTracker:
    """Keeps the `Focus` constant during an interaction. Only the compute thread may use it."""

    def __init__(self) -> None:
        self._last: tuple[Focus, Workspace, ReferenceType[Result], bool] | None = None
        """The focus, and the workspace, result and `is_complete` of the output that it is from.

        The reference is weak, so that the planes are freed while another page is displayed.
        """
        self._selection: ObjectSelection | None = None

    def update_focus(self, network_output: NetworkOutput) -> Focus:
        """Return the focus for `network_output`.

        It ignores changes made while a slider is active or a cell is selected. While the scene is
        edited, the target follows its object and the rankings are unchanged.
        """
        workspace, selection = network_output.workspace, self._selection
        current_selection = workspace.view_state.selection
        is_cell_selected = not isinstance(current_selection, ObjectSelection | None)
        if isinstance(current_selection, ObjectSelection | None):
            self._selection = current_selection
        focus = None
        if self._last and selection == self._selection:
            focus, previous, get_previous_result, was_complete = self._last
            old_scene, scene = previous.input_scene, workspace.input_scene
            if (
                get_weights_key(previous.model) != get_weights_key(workspace.model)
                or old_scene.document_id is not scene.document_id
            ):
                focus = None
            elif old_scene is not scene:
                focus = _follow_target(focus, network_output)
            elif workspace.view_state.is_effect_open or is_cell_selected:
                pass  # Recording this output keeps the planes still when the strip closes, too.
            elif get_previous_result() is not network_output.result:
                if not network_output.result.peaks.is_complete:
                    return focus
                is_same_model = previous.model is workspace.model
                is_refinement = is_same_model and not was_complete
                focus = _follow_target(focus, network_output) if is_refinement else None
        focus = focus or compute_focus(network_output)
        self._last = focus, workspace, ref(network_output.result), network_output.is_complete
        return focus


def _follow_target(focus: Focus, network_output: NetworkOutput) -> Focus | None:
    """Return `focus` at its target's position in `network_output`, or None if it is lost."""
    if not focus.target:
        return None if _has_objects(network_output) else focus
    objects = (*list_tracked_objects(network_output), *network_output.result.detections)
    target = find_same_object(objects, focus.target)
    return replace(focus, target=target) if target else None
