"""Inference of each image's class label from annotation files, its directory or its file name."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from hnet_viewer.data.datasets.annotations import FORMAT_CONFLICT_HINT, AnnotationCollector
from hnet_viewer.data.datasets.naming import (
    IMAGE_DIRECTORY_NAMES,
    parse_split_name,
    strip_suffix,
)
from hnet_viewer.data.datasets.summary import describe_skipped, format_names
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

type ImagePaths = dict[FileEntry, tuple[str, ...]]
"""For each image, the path components that can determine its class."""

_COIL_NAME = re.compile(r"(.*\S)\s*(?:__|-!-)[0-9]+")  # Teachable Machine writes `duck-!-0`.
_DOTTED_NAME = re.compile(r"([^.]*[^\W\d_][^.]*)\.[0-9]+")
_NUMBERED_NAME = re.compile(r"(.*[^\W\d_].*?)(?<![ ._-])[ ._-]+\(?[0-9]+\)?|([^\W\d_]+)[0-9]+")
_GENERIC_NAME = re.compile(  # Default file names of cameras and programs.
    r"(?i)(?:img|image|dsc[fn]?|pxl|gopr|dji|p|pic|picture|photo|frame|view|scan|capture|untitled"
    r"|screen ?shot|whatsapp image)(?:[ ._-]*[0-9].*)?"
)


class InferredLabels(NamedTuple):
    """The class label of each image, with summary notes on how the labels were obtained."""

    labels: dict[FileEntry, str]
    """Unlabeled images are omitted."""
    notes: tuple[str, ...] = ()


def _infer_labels(paths: ImagePaths, dataset_name: str) -> InferredLabels:
    """Infer labels from the class directories or the file name patterns in `paths`.

    Descends through directories that only wrap the dataset, such as one called `dataset_name`.
    Raises `InputError` if the layout is ambiguous.
    """
    wrapper_directories: list[str] = []
    while True:
        depth = len(wrapper_directories)
        directories, top_level_stems = defaultdict[str, ImagePaths](dict), {}
        for entry, path in paths.items():
            if len(path) > depth + 1:
                directories[path[depth]][entry] = path
            else:
                top_level_stems[entry] = strip_suffix(path[-1])
        if not (name_labels := _extract_labels(top_level_stems, _COIL_NAME)):
            name_labels = _label_by_file_name(
                top_level_stems, _NUMBERED_NAME if directories else _DOTTED_NAME
            )
            name_labels = name_labels if len(set(name_labels.values())) > 1 else {}
        if len(name_labels) > len(paths) - len(top_level_stems):
            return InferredLabels(name_labels)
        if len(directories) > 1:
            return _label_by_directory(directories, wrapper_directories)
        if not directories:
            return _label_single_directory(top_level_stems, wrapper_directories, dataset_name)
        ((wrapper, paths),) = directories.items()
        wrapper_directories.append(wrapper)


def _merge_labels(
    table_labels: dict[FileEntry, str],
    paths: ImagePaths,
    dataset_name: str,
    training_classes: Collection[str],
) -> InferredLabels:
    """Return `table_labels`, or the labels inferred from `paths` if the two are consistent.

    The inferred labels are preferred then, because a table may be partial or use numeric ids.
    """
    with suppress(InputError):
        path_labels = _infer_labels(paths, dataset_name)
        pairs = {(path_labels.labels.get(image), label) for image, label in table_labels.items()}
        is_consistent = len(dict(pairs)) == len(pairs) and all(
            label == path_label
            or (
                path_label
                and label.isdecimal()
                and (len(pairs) > 1 or path_label in training_classes)
            )
            for path_label, label in pairs
        )
        if is_consistent:
            return path_labels
    return InferredLabels(table_labels)


def _label_by_directory(
    directories: dict[str, ImagePaths], wrapper_directories: list[str]
) -> InferredLabels:
    """Label each image with its directory. Raises `InputError` if one is named like `images`."""
    for name in directories:
        if name.casefold() in IMAGE_DIRECTORY_NAMES:
            path = "/".join([*wrapper_directories, name])
            siblings = format_names(sorted(directories.keys() - {name}), 3)
            raise InputError(
                f"{path} could be a class, or the dataset, beside {siblings}: "
                "choose that directory if it is the dataset, or rename it if it is a class"
            )
    return InferredLabels({entry: name for name, paths in directories.items() for entry in paths})


def _label_single_directory(
    stems: dict[FileEntry, str], wrapper_directories: list[str], dataset_name: str
) -> InferredLabels:
    """Label the images of one directory by its name, or else by their file names.

    `mug/front_1.jpg` has the class mug, but `images/cat_1.jpg` has the class cat.
    """
    name_labels = _label_by_file_name(stems, _NUMBERED_NAME)
    name_classes = sorted(set(name_labels.values()))
    directory = next(
        (
            wrapper
            for wrapper in reversed(wrapper_directories)
            if wrapper.casefold() not in IMAGE_DIRECTORY_NAMES
        ),
        None,
    )
    if directory is None or (
        len(name_classes) > 1
        and (directory == dataset_name or directory != wrapper_directories[-1])
    ):
        return InferredLabels(name_labels)
    examples = format_names(name_classes, 3)
    hint = f"For the classes {examples} instead, choose the directory {directory} itself."
    return InferredLabels(dict.fromkeys(stems, directory), (hint,) if len(name_classes) > 1 else ())


def _extract_labels(stems: dict[FileEntry, str], pattern: re.Pattern[str]) -> dict[FileEntry, str]:
    """Return the label that `pattern` captures from each of the `stems` that it matches."""
    matches = {entry: pattern.fullmatch(name) for entry, name in stems.items()}
    return {entry: match[1] or match[2] for entry, match in matches.items() if match}


def _label_by_file_name(
    stems: dict[FileEntry, str], pattern: re.Pattern[str]
) -> dict[FileEntry, str]:
    """Return the labels that `pattern` captures, or none unless most `stems` give a class name."""
    name_labels = {
        entry: label
        for entry, label in _extract_labels(stems, pattern).items()
        if not _GENERIC_NAME.fullmatch(label)
    }
    is_informative = len(name_labels) > len(stems) / 2 and not all(
        map(parse_split_name, name_labels.values())
    )
    return name_labels if is_informative else {}


def label_images(
    paths: ImagePaths,
    dataset_name: str,
    annotations: AnnotationCollector,
    training_classes: tuple[str, ...],
) -> InferredLabels:
    """Label the images of one split by the annotation files, or else by their `paths`."""
    table_labels, origins, multilabel = {}, set[str](), []
    for image in filter(annotations.labels.__contains__, paths):
        (origin, labels), *other_sources = annotations.labels[image].items()
        for other_origin, other_labels in other_sources:
            if other_labels != labels:
                raise InputError(
                    f"{image.name} has different labels in {origin} and {other_origin}: "
                    f"{FORMAT_CONFLICT_HINT}"
                )
        origins.add(origin)
        if len(labels) == 1:
            (table_labels[image],) = labels
        else:
            multilabel.append(image.name)
    if not origins:
        return _infer_labels(paths, dataset_name)
    if len(multilabel) > len(table_labels):
        raise InputError(
            f"{format_names(sorted(origins), 3)}: assigns several labels to "
            f"{format_names(multilabel, 3)}: an image must have one label, or a box for each object"
        )
    labeling = _merge_labels(table_labels, paths, dataset_name, training_classes)
    if labeling.labels is not table_labels:
        return labeling
    notes = (
        f"Read the labels from {format_names(sorted(origins), 3)}.",
        *describe_skipped(multilabel, "image", "with several labels"),
    )
    return InferredLabels(table_labels, notes)
