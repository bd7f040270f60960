"""The objects whose scores are followed while a parameter changes."""

import math
from collections.abc import Iterable

from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.evidence import find_nearest_level, is_near_object


def find_same_object(peaks: Iterable[Detection], target: Detection) -> Detection | None:
    """Return the first of `peaks` that has the class of `target` and is near it, or None."""
    box = GroundTruthBox(target.label, target.x, target.y, target.size)
    return next((p for p in peaks if p.label == box.label and is_near_object(p, box)), None)


def list_tracked_objects(network_output: NetworkOutput) -> list[Detection]:
    """Return the selected object, or else the ground truth, the detections or the top peak.

    A ground-truth object is represented by its detection, or has a score of 0 if it has none.
    """
    result, workspace = network_output.result, network_output.workspace
    labels, objects = workspace.model.labels, []
    for box in network_output.ground_truth:
        if box.label in labels:
            level, _ = find_nearest_level(result, labels.index(box.label), box.size)
            expected = Detection(box.label, box.x, box.y, 0, box.size, level)
            objects.append(find_same_object(result.detections, expected) or expected)
    if isinstance(selection := workspace.view_state.selection, ObjectSelection):
        point = selection.x, selection.y
        candidates = [c for c in (*objects, *result.detections) if c.label == selection.label]
        nearest = min(candidates, key=lambda c: math.dist((c.x, c.y), point), default=None)
        if nearest and math.dist((nearest.x, nearest.y), point) <= nearest.size:
            return [nearest]
    return objects or list(result.detections or result.peaks[:1])
