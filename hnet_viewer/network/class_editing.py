"""Renaming and removal of a class in a model's training data, leaving no trace of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.data.object_set import (
    DEFAULT_SET_NAME,
    NEGATIVE_QUANTIZATION_SCALE,
    ObjectClass,
    ObjectSet,
)
from hnet_viewer.network.forward import LayerConfig, get_output_layer
from hnet_viewer.network.multiscale import search_all_scales


def rename_class(objects: ObjectSet, index: int, label: str) -> ObjectSet:
    """Return `objects` with `label` for class `index`, which keeps its `class_id`."""
    entries = list(objects.objects)
    old = entries[index]
    entries[index] = replace(old, label=label, first_label_hash=old.class_id)
    return ObjectSet(_anonymize_name(objects.name, old.label), tuple(entries))


def remove_class(
    objects: ObjectSet, label: str, detector: Sequence[LayerConfig], threshold: float
) -> ObjectSet:
    """Return `objects` without class `label`, and without the negatives that show it.

    Those are the negatives that the one-class network `detector` scores above `threshold`.
    """
    entries = (
        _filter_negatives(entry, detector, threshold)
        for entry in objects.objects
        if entry.label != label
    )
    return ObjectSet(_anonymize_name(objects.name, label), tuple(entries))


def _filter_negatives(
    entry: ObjectClass, detector: Sequence[LayerConfig], threshold: float
) -> ObjectClass:
    """Keep the counterexamples and negatives of `entry` that score at most `threshold`."""
    crops, negatives = entry.counterexamples, entry.negatives
    if crops is not None:
        peaks = (search_all_scales(convert_to_image(crop[..., 0]), detector, ()) for crop in crops)
        crops = crops[np.array([p.scores.max(initial=0) <= threshold for p in peaks], bool)]
    if negatives is not None:
        windows = negatives / np.float32(NEGATIVE_QUANTIZATION_SCALE)
        scores = get_output_layer(detector).score_windows(0, windows)
        negatives = negatives[scores.max(axis=1) <= threshold]
    crops, negatives = (a if a is not None and len(a) else None for a in (crops, negatives))
    return replace(entry, counterexamples=crops, negatives=negatives)


def _anonymize_name(name: str, label: str) -> str:
    """Return an object set's `name`, or the default name if it contains `label`."""
    return DEFAULT_SET_NAME if label.casefold() in name.casefold() else name
