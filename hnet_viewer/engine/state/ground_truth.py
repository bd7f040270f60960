"""A scene's ground truth under the class names of a model, which may have been renamed.

The scene itself is never edited, so undo and a switch of models need no further step.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hnet_viewer.data.object_set import ObjectClass, ObjectSet, hash_label
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene
from hnet_viewer.network.model import Model


def resolve_ground_truth(scene: Scene, model: Model) -> tuple[GroundTruthBox, ...]:
    """Return the ground truth of `scene` with the labels that `model` has for those classes."""
    labels = [resolve_label(ground_truth.label, model) for ground_truth in scene.annotations]
    labels += [
        resolve_class_label(instance.object_class, model) for instance in scene.visible_instances
    ]
    return tuple(
        ground_truth if label == ground_truth.label else replace(ground_truth, label=label)
        for ground_truth, label in zip(scene.ground_truth, labels, strict=True)
    )


def resolve_label(label: str, model: Model) -> str:
    """Return the current label of the class originally named `label`, if `model` lacks `label`."""
    if label in model.labels:
        return label
    return _index_labels(model.labels, model.objects).get(hash_label(label), [label])[0]


def resolve_class_label(object_class: ObjectClass, model: Model) -> str:
    """Return the label that `model` has for `object_class`, or else `object_class.label`."""
    labels = _index_labels(model.labels, model.objects).get(
        object_class.class_id, [object_class.label]
    )
    if len(labels) > 1:  # A new class reuses the original label of a renamed one.
        for candidate in model.training_set.select_classes(labels).objects:
            if np.array_equal(candidate.views[0], object_class.views[0]):
                return candidate.label
    return labels[0]


@lru_cache(maxsize=2)
def _index_labels(labels: tuple[str, ...], objects: ObjectSet | None) -> dict[str, list[str]]:
    """Return a model's `labels` by `class_id`."""
    class_ids = (
        {object_class.label: object_class.class_id for object_class in objects.objects}
        if objects
        else {}
    )
    index: dict[str, list[str]] = {}
    for label in labels:
        index.setdefault(class_ids.get(label) or hash_label(label), []).append(label)
    return index
