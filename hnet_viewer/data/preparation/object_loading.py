"""Conversion of a dataset's training split to an `ObjectSet`."""

import os
from collections import Counter, defaultdict
from typing import NamedTuple

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import load_image_subset, pack_small_images, validate_background
from hnet_viewer.data.datasets.dataset import Dataset, collect_class_names
from hnet_viewer.data.datasets.loader import BUILT_IN, DatasetSource, read_dataset
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import (
    describe_skipped,
    describe_unreadable,
    format_count,
    format_names,
)
from hnet_viewer.data.io.batch_reading import map_collecting_errors
from hnet_viewer.data.io.images import WORKING_SIZE
from hnet_viewer.data.object_set import MAX_CLASSES, MIN_BOX_SIDE, ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.crops import blur_boxes
from hnet_viewer.data.preparation.view_extraction import (
    ExtractedView,
    build_object_classes,
    extract_boxed_view,
    extract_labeled_view,
)
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

MAX_TRAINING_VIEWS = 30_000


class LoadedObjects(NamedTuple):
    """An object set, and a text summary of the images that were used, held out and skipped."""

    objects: ObjectSet
    summary: str


def load_objects(
    source: DatasetSource, progress: ProgressCallback = ignore_progress
) -> LoadedObjects:
    """Load the training split of `source`, which is anything that `read_dataset` accepts.

    `"built-in"` loads all views of the built-in objects. Raises `InputError` if `source` has
    no usable training image or exceeds a limit.
    """
    if isinstance(source, str) and source == BUILT_IN:
        return LoadedObjects(
            load_builtin_objects(), _summarize_class_counts(load_builtin_objects(), "image")
        )
    dataset = read_dataset(source, scale_progress(progress, 0, 0.3))
    try:
        return _build_object_set(dataset, scale_progress(progress, 0.3, 1))
    except InputError as error:
        name = source if isinstance(source, str | os.PathLike) else dataset.name
        raise InputError(f"{name}: {error}") from error


def _build_object_set(dataset: Dataset, progress: ProgressCallback) -> LoadedObjects:
    """Extract the views and negative images of `dataset`, and write the summary."""
    samples = [sample for sample in dataset.training if sample.labels]
    classes = collect_class_names(samples)
    item_noun = "image" if all(sample.label for sample in samples) else "box"
    view_count = sum(len(sample.labels) for sample in samples)
    if not samples:
        raise InputError(
            "has no labeled training images: to train on its held-out images, "
            "choose their own directory or annotation file"
        )
    if len(classes) > MAX_CLASSES or view_count > MAX_TRAINING_VIEWS:
        raise InputError(
            f"{len(classes):,} classes with {format_count(view_count, item_noun)} exceed the "
            f"limit of {MAX_CLASSES} classes and {format_count(MAX_TRAINING_VIEWS, item_noun)}"
        )
    views_by_label, undersized_names, failures = defaultdict(list), [], []
    for results, errors in map_collecting_errors(
        lambda sample: (sample, _extract_views(sample)), samples, scale_progress(progress, 0, 0.8)
    ):
        failures += errors
        for sample, labeled_views in results:
            undersized_names += [sample.name for _, view in labeled_views if not view]
            for label, view in labeled_views:
                if view:
                    views_by_label[label].append(view)
    if not views_by_label and failures:
        raise InputError(f"none of its images can be read: {failures[0]}")
    if not views_by_label:
        raise InputError(f"all of its boxes are crowds, difficult, or under {MIN_BOX_SIDE} px")
    backgrounds, errors = load_image_subset(
        dataset.clutter, _load_negative_image, scale_progress(progress, 0.8, 0.9)
    )
    boxed_samples = [sample for sample in samples if not sample.label]
    surroundings, _ = load_image_subset(
        boxed_samples, _load_negative_image, scale_progress(progress, 0.9, 1)
    )
    object_classes, selected_views = zip(
        *build_object_classes(
            {label: views_by_label[label] for label in classes if label in views_by_label}
        ),
        strict=True,
    )
    method_counts = Counter(
        view.method_description for class_views in selected_views for view in class_views
    )
    objects = ObjectSet(
        dataset.name, object_classes, tuple(backgrounds), pack_small_images(surroundings)
    )
    lines = [
        _summarize_class_counts(objects, item_noun),
        ", ".join(f"{n:,} {method}" for method, n in method_counts.items()) + ".",
    ]
    lines += dataset.describe_unused_splits("training")
    clutter_phrases = []
    if backgrounds:
        clutter_phrases.append(f"{format_count(len(backgrounds), 'image')} with no object")
    if surroundings:
        clutter_phrases.append(f"the background of {format_count(len(surroundings), 'image')}")
    if clutter_phrases:
        lines.append(f"Clutter: {' and '.join(clutter_phrases)}.")
    failures += errors
    ignored_names = [s.name for s in samples for box in s.annotation.boxes if box.ignore]
    lines += describe_skipped(ignored_names, "box", "marked as a crowd or difficult")
    lines += describe_skipped(undersized_names, "box", f"under {MIN_BOX_SIDE} px")
    lines += [*dataset.notes, *describe_unreadable(failures)]
    if unusable_labels := [label for label in dataset.classes if label not in views_by_label]:
        names = format_names(unusable_labels)
        lines.append(f"Skipped classes with no usable training image: {names}.")
    return LoadedObjects(objects, "\n".join(lines))


def _extract_views(sample: Sample) -> list[tuple[str, ExtractedView | None]]:
    """Return (label, view) per object in `sample`. The view is None for a too small box."""
    if sample.label:
        return [(sample.label, extract_labeled_view(sample))]
    image = sample.image()
    return [
        (box.label, extract_boxed_view(image, Box(*box.corners)))
        for box in sample.boxes
        if not box.ignore
    ]


def _load_negative_image(sample: Sample) -> Array:
    """Return the image of `sample` at the working size, with its annotated boxes blurred."""
    image = validate_background(sample.load_pixels(WORKING_SIZE).to_image())
    scale = image.shape[1] / sample.size[0] if sample.boxes else 1
    return blur_boxes(image, (Box(*box.corners).scale_by(scale, scale) for box in sample.boxes))


def _summarize_class_counts(objects: ObjectSet, item_noun: str) -> str:
    counts = [len(object_class.views) for object_class in objects.objects]
    per_class = f"{min(counts)} to {max(counts)}" if len(set(counts)) > 1 else counts[0]
    totals = f"{format_count(len(counts), 'class')}, {format_count(sum(counts), item_noun)}"
    return f"{totals} ({per_class} per class): {format_names(objects.labels)}."
