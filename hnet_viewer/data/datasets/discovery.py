"""Discovery of the structure of a directory or ZIP archive: masks, boxes, splits and classes."""

import re
import unicodedata
from collections import defaultdict

from hnet_viewer.data.datasets.annotations import AnnotationCollector
from hnet_viewer.data.datasets.dataset import Dataset, collect_class_names
from hnet_viewer.data.datasets.formats import SUPPORTED_FORMATS, read_annotations
from hnet_viewer.data.datasets.image_index import ImageIndex
from hnet_viewer.data.datasets.labels import ImagePaths, label_images
from hnet_viewer.data.datasets.lazy_images import FileImage
from hnet_viewer.data.datasets.masks import pair_masks
from hnet_viewer.data.datasets.naming import (
    CLUTTER_DIRECTORY_NAMES,
    Split,
    filter_by_suffix,
)
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.splits import assign_splits, find_split_files, read_image_list
from hnet_viewer.data.datasets.summary import describe_skipped, format_count, format_names
from hnet_viewer.data.datasets.unparsed_files import (
    check_unparsed_boxes,
    check_unparsed_labels,
    check_unparsed_splits,
)
from hnet_viewer.data.datasets.yolo import CLASS_FILE_SUFFIXES
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback

type _SamplesBySplit = dict[Split, dict[FileEntry, Sample]]
type _MasksByImage = dict[FileEntry, list[FileEntry]]

_LAYOUT_HINT = (
    "put each class's images in a subdirectory, name them like cat_1.jpg, or choose a directory "
    f"that also contains their annotations ({SUPPORTED_FORMATS})"
)
_RUN_DIRECTORY = re.compile(
    r"((?:.*/)?runs)/(?:train|val|test|predict|detect|segment|classify|pose|obb|track)[\w-]*/[^/]+/"
    r"|((?:.*/)?wandb)/(?:offline-|latest-)?run"
    r"|(.+)/(?:train|val|test)_batch[0-9]+(?:_labels|_pred)?\.jpg$"
)


def discover_dataset(
    image_files: list[FileEntry],
    other_files: list[FileEntry],
    selected_path: tuple[str, ...],
    name: str,
    progress: ProgressCallback,
) -> Dataset:
    """Build a `Dataset` from the files of a directory or ZIP archive.

    Parameters
    ----------
    image_files : list of FileEntry
        The images, including any masks.
    other_files : list of FileEntry
        All other files.
    selected_path : tuple of str
        The path components of the annotation file or directory that the user selected, or ().
        If given, only its annotations are read.
    name : str
        The name of the dataset.
    progress : ProgressCallback
        The progress callback.

    Raises
    ------
    InputError
        If there are no images or classes, or the layout or annotations are ambiguous or invalid.
    """
    if not image_files:
        raise InputError(f"no images found: {_LAYOUT_HINT}")
    image_files, other_files, run_notes = _exclude_training_runs(image_files, other_files)
    masks, unpaired_masks = pair_masks(image_files)
    annotations = _collect_annotations(list(masks), other_files, selected_path, progress)
    unparsed_files = [
        entry
        for entry in other_files
        if not selected_path and entry not in annotations.parsed_files
    ]
    check_unparsed_boxes(unparsed_files, annotations)

    images = _select_images(list(masks), annotations, selected_path)
    splits, images_without_split = assign_splits(images, annotations)
    if len(splits) == 1:
        check_unparsed_splits(unparsed_files, annotations)
        if selected_path:  # An explicitly selected split is not held out.
            splits = {Split.TRAINING: splits.popitem()[1]}

    samples, sample_notes = _build_samples(splits, masks, annotations, name)
    by_image = {image: sample for group in samples.values() for image, sample in group.items()}
    labels = {image: sample.label for image, sample in by_image.items() if sample.label}
    check_unparsed_labels(unparsed_files, annotations, labels)
    if not any(sample.labels for sample in by_image.values()):
        label = _get_single_class(image_files, annotations)
        for split, paths in splits.items():
            samples[split] = _build_labeled_samples(dict.fromkeys(paths, label), masks)

    unlabeled = [
        image for split in splits for image in splits[split] if image not in samples[split]
    ]
    unassigned = []
    for image in images_without_split:
        if _is_in_clutter_directory(image):
            samples[Split.TRAINING][image] = Sample(FileImage(image))
        else:
            unassigned.append(image)
    unrecognized = [entry for entry in unparsed_files if entry not in annotations.split_files]

    training, validation, test = (tuple(samples[split].values()) for split in Split)
    notes = [*annotations.notes, *run_notes, *sample_notes]
    for entries, noun, reason in (
        (unlabeled, "image", "with no label"),
        (unassigned, "image", "in no split"),
        (unpaired_masks, "mask", "with no image"),
        (unrecognized, "unrecognized file", ""),
    ):
        notes += describe_skipped([entry.name for entry in entries], noun, reason)
    notes += _describe_similar_classes(training + validation + test)
    unscorable_groups = _describe_unscorable_groups(splits, samples, unassigned, annotations)
    return Dataset(name, training, validation, test, tuple(dict.fromkeys(notes)), unscorable_groups)


def _build_samples(
    splits: dict[Split, ImagePaths],
    masks: _MasksByImage,
    annotations: AnnotationCollector,
    dataset_name: str,
) -> tuple[_SamplesBySplit, list[str]]:
    """Return the samples of every `Split`, and the notes on how they were labeled."""
    samples: _SamplesBySplit = {split: {} for split in Split}
    notes: list[str] = []
    for split in sorted(splits, key=lambda split: split != Split.TRAINING):
        if any(entry in annotations.by_image for entry in splits[split]):
            samples[split] = _build_detection_samples(splits[split], annotations, notes)
            continue
        training_classes = collect_class_names(list(samples[Split.TRAINING].values()))
        labels, hints = label_images(splits[split], dataset_name, annotations, training_classes)
        classes = set(labels.values())
        # The single directory or file name prefix of an unlabeled test split is not a class.
        if (
            not training_classes
            or classes.intersection(training_classes)
            or (len(classes) > 1 and not annotations.by_image)
        ):
            samples[split] = _build_labeled_samples(labels, masks)
            notes += hints
    return samples, notes


def _describe_unscorable_groups(
    splits: dict[Split, ImagePaths],
    samples: _SamplesBySplit,
    unassigned: list[FileEntry],
    annotations: AnnotationCollector,
) -> tuple[str, ...]:
    """Describe the held-out splits without labels, and the labeled images among `unassigned`."""
    descriptions = [
        f"the {split} split ({format_count(len(paths), 'image')} with no label)"
        for split, paths in splits.items()
        if split != Split.TRAINING and not samples[split]
    ]
    class_directories = {
        image.parts[:-1]
        for image in samples[Split.TRAINING]
        if annotations.image_index.has_class_directory(image)
    }
    labeled_names = [
        image.name
        for image in unassigned
        if image in annotations.by_image
        or image in annotations.labels
        or image.parts[:-1] in class_directories
    ]
    if labeled_names:
        count = format_count(len(labeled_names), "labeled image")
        descriptions.append(f"{count} in no split ({format_names(labeled_names, 3)})")
    return tuple(descriptions)


def _collect_annotations(
    images: list[FileEntry],
    other_files: list[FileEntry],
    selected_path: tuple[str, ...],
    progress: ProgressCallback,
) -> AnnotationCollector:
    """Read the annotation files under `selected_path`, and the split lists in `other_files`."""
    annotations = AnnotationCollector(ImageIndex(images), other_files, progress)
    files = [entry for entry in other_files if entry.parts[: len(selected_path)] == selected_path]
    if selected_path and selected_path[-1].lower().endswith(CLASS_FILE_SUFFIXES):
        class_name_files = set(filter_by_suffix(other_files, *CLASS_FILE_SUFFIXES))
        files += [
            entry
            for entry in filter_by_suffix(other_files, ".txt")
            if entry not in class_name_files
        ]
    read_annotations(files, annotations)
    if selected_path and not (annotations.by_image or annotations.labels):
        raise InputError(
            f"has no annotations for any image. Supported formats: {SUPPORTED_FORMATS}"
        )
    if not any(annotation.boxes for annotation in annotations.by_image.values()):
        # In a classification dataset, images without boxes are not negatives.
        annotations.by_image.clear()
    parsed = annotations.parsed_files | annotations.split_files
    for split, entry in find_split_files([entry for entry in other_files if entry not in parsed]):
        if listed_images := read_image_list(entry, annotations.image_index):
            annotations.add_split(split, entry.parts[-1], listed_images)
            annotations.split_files.add(entry)
    return annotations


def _select_images(
    images: list[FileEntry], annotations: AnnotationCollector, selected_path: tuple[str, ...]
) -> list[FileEntry]:
    """Return the `images` that `selected_path` covers.

    A single annotation file covers the images that it annotates. Several files cover all images
    in the directories of the annotated ones.
    """
    if not selected_path:
        return images
    annotated = {*annotations.by_image, *annotations.labels, *annotations.excluded_images}
    directories = {entry.parts[:-1] for entry in annotated}
    origins = {annotation.origin for annotation in annotations.by_image.values()}
    is_parsed_file = any(entry.parts == selected_path for entry in annotations.parsed_files)
    is_one_file = is_parsed_file and origins <= {"/".join(selected_path)}
    return [
        entry
        for entry in images
        if entry in annotated or (not is_one_file and entry.parts[:-1] in directories)
    ]


def _build_detection_samples(
    paths: ImagePaths, annotations: AnnotationCollector, notes: list[str]
) -> dict[FileEntry, Sample]:
    """Return the annotated and negative samples of one split, and append to `notes`."""
    directories = {entry.parts[:-1] for entry in paths if entry in annotations.by_image}
    samples, assumed_count = {}, 0
    for entry in paths:
        if entry in annotations.by_image:
            samples[entry] = Sample(FileImage(entry), annotation=annotations.by_image[entry])
        elif entry in annotations.excluded_images:
            continue
        elif _is_in_clutter_directory(entry) or (
            annotations.unannotated_are_negatives and entry.parts[:-1] in directories
        ):
            samples[entry] = Sample(FileImage(entry))
            assumed_count += not _is_in_clutter_directory(entry)
    if assumed_count:
        directory_name = "/".join(min(directories)) or "the dataset"
        images = format_count(assumed_count, "image")
        notes.append(f"Assumed no objects in {images} with no annotation in {directory_name}.")
    return samples


def _build_labeled_samples(
    labels: dict[FileEntry, str], masks: _MasksByImage
) -> dict[FileEntry, Sample]:
    return {
        image: Sample(FileImage(image), label, tuple(map(FileImage, masks[image])))
        for image, label in labels.items()
    }


def _is_in_clutter_directory(entry: FileEntry) -> bool:
    return any(directory.casefold() in CLUTTER_DIRECTORY_NAMES for directory in entry.parts[:-1])


def _describe_similar_classes(samples: tuple[Sample, ...]) -> list[str]:
    """Return a line for each group of class names that differ only in case or Unicode form."""
    spellings = defaultdict(list)
    for label in collect_class_names(samples):
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    return [
        f"These are separate classes, though their names are almost equal: {format_names(group)}."
        for key, group in spellings.items()
        if len(group) > 1 and len(key) > 1
    ]


def _get_single_class(image_files: list[FileEntry], annotations: AnnotationCollector) -> str:
    """Return the name of the only image directory, even if it is `train` or `images`.

    Raises `InputError` unless there is exactly one directory and no parsed annotation file.
    """
    directory, *other_directories = {entry.parts[:-1] for entry in image_files}
    if other_directories or not directory or annotations.parsed_files or annotations.split_files:
        raise InputError(f"no classes found: {_LAYOUT_HINT}")
    return directory[-1]


def _exclude_training_runs(
    images: list[FileEntry], other_files: list[FileEntry]
) -> tuple[list[FileEntry], list[FileEntry], list[str]]:
    """Return `images` and `other_files` without the output of training runs, and a note on it."""
    matches = filter(None, (_RUN_DIRECTORY.match(entry.name) for entry in (*images, *other_files)))
    directories = tuple(sorted({f"{match[1] or match[2] or match[3]}/" for match in matches}))
    remaining_images, remaining_files = (
        [entry for entry in entries if not entry.name.startswith(directories)]
        for entries in (images, other_files)
    )
    if not directories or not remaining_images:
        return images, other_files, []
    return (
        remaining_images,
        remaining_files,
        [f"Skipped the output of training runs: {format_names(directories, 3)}."],
    )
