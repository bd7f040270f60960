"""Assignment of images to the training, validation and test splits, by directory or by list."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice

from hnet_viewer.data.datasets.annotations import AnnotationCollector, SplitAssignment
from hnet_viewer.data.datasets.image_index import ImageIndex
from hnet_viewer.data.datasets.labels import ImagePaths
from hnet_viewer.data.datasets.naming import (
    CLUTTER_DIRECTORY_NAMES,
    IMAGE_DIRECTORY_NAMES,
    Split,
    filter_by_suffix,
    find_split_keyword,
    split_normalized_path,
    strip_suffix,
)
from hnet_viewer.data.datasets.parsing import read_entry_text
from hnet_viewer.data.datasets.summary import format_names
from hnet_viewer.data.io.file_listing import FileEntry, count_common_parts
from hnet_viewer.errors import InputError

type DirectoryParts = tuple[str, ...]

_MAX_NAME_WORDS = 16


def _find_split_directories(
    images: Iterable[FileEntry], annotated_images: Collection[FileEntry]
) -> dict[DirectoryParts, Split]:
    """Return the split of each directory of `images` that is a split directory.

    A `train` directory next to other names is a class, such as railway trains. A directory that
    contains `annotated_images` is never a class. Raises `InputError` if a directory could be
    either, or if there are several datasets.
    """
    subdirectories: dict[DirectoryParts, set[str]] = defaultdict(set)
    image_directories = {entry.parts[:-1] for entry in images}
    for directory in image_directories:
        for depth, name in enumerate(directory):
            subdirectories[directory[:depth]].add(name)
    annotated_directories = {
        entry.parts[:depth] for entry in annotated_images for depth in range(len(entry.parts))
    }
    split_directories: dict[DirectoryParts, Split] = {}
    for parent, names in sorted(subdirectories.items()):
        splits = {(*parent, name): split for name, split in _match_split_names(names).items()}
        other_names = [
            name
            for name in sorted(names)
            if (*parent, name) not in splits and name.casefold() not in CLUTTER_DIRECTORY_NAMES
        ]
        is_nested = any(directory in subdirectories for directory in splits)
        has_several_splits = len(set(splits.values())) > 1
        if (
            not other_names
            or (is_nested and has_several_splits)
            or annotated_directories.intersection(splits)
        ):
            split_directories |= splits
        elif (
            (is_nested or has_several_splits)
            and not annotated_images
            and not any(parent[: len(ancestor)] == ancestor for ancestor in split_directories)
        ):
            first = "/".join(
                min(splits, key=lambda directory: (splits[directory] != Split.TRAINING, directory))
            )
            raise InputError(
                f"{first} could be a split, or a class beside {format_names(other_names, 3)}: "
                "choose that directory if it is a split, or rename it if it is a class"
            )
    # Split directories inside class directories contain no further classes.
    dataset_roots = {
        "/".join(directory[:-1]) or "."
        for directory in split_directories.keys() - annotated_directories
        if any(
            child.casefold() not in IMAGE_DIRECTORY_NAMES
            for child in subdirectories.get(directory, ())
        )
        and directory[:-1] not in split_directories
    }
    if len(dataset_roots) > 1:
        raise InputError(
            f"contains several datasets: choose one of {format_names(sorted(dataset_roots), 5)}"
        )
    return split_directories


def _locate_in_split(
    entry: FileEntry, split_directories: dict[DirectoryParts, Split]
) -> tuple[Split | None, tuple[str, ...]]:
    """Return the split of `entry` or None, and its path without the split directories."""
    splits = [split_directories.get(entry.parts[: depth + 1]) for depth in range(len(entry.parts))]
    class_path = tuple(part for part, split in zip(entry.parts, splits, strict=True) if not split)
    return next(filter(None, reversed(splits)), None), class_path


def find_split_files(files: list[FileEntry]) -> list[tuple[Split, FileEntry]]:
    """Return (split, file) for `files` named like `train.txt`.

    Pascal VOC's `Main` directory takes precedence, since only its lists are for detection.
    """
    split_files, main_files = [], []
    for entry in filter_by_suffix(files, ".txt", ".lst", ".list", ".csv"):
        match = find_split_keyword(strip_suffix(entry.parts[-1]).casefold().replace("list", ""))
        if match and not re.search(r"[^\W_]", match.remainder):
            split_files.append((match.split, entry))
            if "main" in split_normalized_path("/".join(entry.parts[-2:-1])):
                main_files.append((match.split, entry))
    return main_files or split_files


def read_image_list(entry: FileEntry, index: ImageIndex) -> list[FileEntry]:
    """Return the images in `index` that the lines of `entry` start with, ignoring other columns."""
    images = []
    for line in filter(str.strip, read_entry_text(entry).splitlines()):
        # A name may contain the delimiter, so the longest prefix that names an image counts.
        ends = [match.start() for match in islice(re.finditer(r"[\s,;]+", line), _MAX_NAME_WORDS)]
        prefixes = (line[:end].strip('" ') for end in (len(line), *reversed(ends)))
        if name := next(filter(index.has_image, prefixes), None):
            images.append(index.find_image(name, entry))
    return list(filter(None, images))


def _resolve_split_assignments(assignments: Iterable[SplitAssignment]) -> dict[FileEntry, Split]:
    """Return the split of each image in `assignments`.

    Training takes precedence over validation, and validation over test, so a training image is
    never scored. A `trainval` list applies only to images that no other list contains.
    """

    def rank_assignment(assignment: SplitAssignment) -> tuple[bool, int]:
        return "trainval" in assignment.list_name.lower(), list(Split).index(assignment.split)

    ranked = sorted(assignments, key=rank_assignment)
    return {image: split for split, _, images in reversed(ranked) for image in images}


def _match_split_names(names: set[str]) -> dict[str, Split]:
    """Return the split of each split name. `cars_train` needs a counterpart like `cars_test`."""
    split_matches = {
        name: split_match for name in names if (split_match := find_split_keyword(name))
    }
    return {
        name: split
        for name, (split, remainder) in split_matches.items()
        if not remainder
        or any(
            split_match.split != split and split_match.remainder == remainder
            for split_match in split_matches.values()
        )
    }


def assign_splits(
    images: list[FileEntry], annotations: AnnotationCollector
) -> tuple[dict[Split, ImagePaths], list[FileEntry]]:
    """Return the `images` of each split with their class paths, and the images in no split."""
    # A directory named like its images' label, such as `train` for railway trains, is a class.
    annotated = set(annotations.by_image) | {
        image
        for image, labels in annotations.labels.items()
        if not set(image.parts).intersection(*labels.values())
    }
    directories = _find_split_directories(images, annotated)
    listed_splits = _resolve_split_assignments(annotations.split_assignments)
    # Directories above every split and image are not classes.
    root_depth = count_common_parts(entry.parts[:-1] for entry in images)
    root_depth = min([root_depth, *(len(directory) - 1 for directory in directories)])
    splits, unassigned = defaultdict[Split, ImagePaths](dict), {}
    for entry in images:
        split, path = _locate_in_split(entry, directories)
        if split := listed_splits.get(entry, split):
            splits[split][entry] = path[root_depth:] if directories else path
        else:
            unassigned[entry] = path
    training, images_with_boxes = splits.get(Split.TRAINING, {}), annotations.by_image.keys()
    if images_with_boxes & unassigned and not images_with_boxes & training:
        # The annotated images are the training data, and not an unannotated `train` directory.
        return {**splits, Split.TRAINING: unassigned}, list(training)
    if Split.TRAINING in splits or not unassigned:
        return dict(splits), list(unassigned)
    return {Split.TRAINING: unassigned, **splits}, []
