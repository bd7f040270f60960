"""Heuristics that reject a dataset whose annotations are in an unsupported format.

Without them, training would use whole images, labeled by their file or directory names.
"""

import re
from collections.abc import Iterable

from hnet_viewer.data.datasets.annotations import AnnotationCollector
from hnet_viewer.data.datasets.formats import SUPPORTED_FORMATS
from hnet_viewer.data.datasets.naming import (
    filter_by_suffix,
    is_annotation_directory,
    is_annotation_name,
    is_documentation_name,
    strip_suffix,
)
from hnet_viewer.data.datasets.parsing import read_entry_text
from hnet_viewer.data.datasets.summary import format_count, format_names
from hnet_viewer.data.datasets.table_columns import (
    get_label_candidates,
    has_geometry,
    has_unknown_coordinates,
)
from hnet_viewer.data.datasets.tables import TABLE_SUFFIXES, parse_table
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

_STRUCTURED_SUFFIXES = (
    ".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".manifest", ".xml", ".yaml", ".yml",
    ".toml",
)  # fmt: skip
_TEXT_SUFFIXES = (
    *_STRUCTURED_SUFFIXES, *TABLE_SUFFIXES, ".lst", ".list", ".dat", ".idl", ".ann", ".gt", ".pts",
)  # fmt: skip
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet")
_BINARY_SUFFIXES = (
    *_SPREADSHEET_SUFFIXES, ".mat", ".npy", ".npz", ".pkl", ".pickle", ".h5", ".tfrecord",
    ".record", ".db", ".sqlite",
)  # fmt: skip
_PREVIEW_CHARACTERS = 1 << 20

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_COORDINATES = re.compile(
    rf"(?<![\w.:/-]){_NUMBER}(?:(?:[ \t,;()\[\]]| - )+{_NUMBER}){{3}}(?![:/-])"
)
_NESTED_COORDINATES = re.compile(rf"\[\s*{_NUMBER}(?:[\s,\[\]]+{_NUMBER}){{3}}")
_YOLO_ROW = re.compile(r"(?m)^[0-9]+(?:[ \t]+[01]?\.[0-9]+){4}")
_KEY = r"""(?im)(?:["'<\s]|^)(?:{})(?:["']?\s*[:=]|>|\s+\w+=)"""
_SHAPE_KEY = re.compile(
    _KEY.format(r"\w*(?:box|boxes|box_?2d)|polygons?|points|vertices|segmentation|regions|x_?min")
)
_POSITION_KEY = re.compile(_KEY.format(r"rect\w*|x|x1|xtl|left|rle"))
_HELD_OUT_KEY = re.compile(r"""(?i)["'](?:test(?:ing)?|val(?:id(?:ation)?)?)["']""")
_LABEL_KEY = re.compile(_KEY.format(r"\w*labels?|class\w*|categor\w+|choices?|annotations?"))
_METADATA_NAME = re.compile(
    r"(?i)meta|info|exif|credit|source|attribution|author|url|manifest|caption|index|log"
)


def check_unparsed_boxes(files: Iterable[FileEntry], annotations: AnnotationCollector) -> None:
    """Raise `InputError` if the unparsed `files` have coordinates for an image with no boxes."""
    _reject_files([entry for entry in files if _has_object_coordinates(entry, annotations)])


def check_unparsed_labels(
    files: Iterable[FileEntry], annotations: AnnotationCollector, labels: dict[FileEntry, str]
) -> None:
    """Raise `InputError` if one of the unparsed `files` seems to label images that have no label.

    `labels` are those assigned so far. A label inferred from an image's path counts as none.
    """
    index, annotated = annotations.image_index, {*annotations.by_image, *annotations.labels}
    unlabeled = {image for image in index if image not in annotated}
    without_class_directory = {image for image in unlabeled if not index.has_class_directory(image)}
    classes, inferred_classes = (
        {labels[image] for image in images & labels.keys()}
        for images in (unlabeled, without_class_directory)
    )
    is_inferred = not any(map(index.has_class_directory, index)) and bool(
        inferred_classes or not labels
    )

    def is_label_file(entry: FileEntry) -> bool:
        # Only a file that is named like an annotation file can contradict class directories.
        has_annotation_name = is_annotation_name(entry.parts[-1]) and not index.has_image(
            strip_suffix(entry.name)
        )
        images, names = (
            (unlabeled, classes)
            if has_annotation_name
            else (without_class_directory, inferred_classes)
        )
        is_relevant = bool(names or (images and not annotations.by_image))
        return is_relevant and _has_image_labels(entry, annotations, images, names, is_inferred)

    _reject_files(list(filter(is_label_file, files)))


def check_unparsed_splits(files: Iterable[FileEntry], annotations: AnnotationCollector) -> None:
    """Raise `InputError` if one of the unparsed JSON `files` defines a validation or test split."""
    for entry in filter_by_suffix(files, ".json"):
        text = read_entry_text(entry)[:_PREVIEW_CHARACTERS]
        is_held_out = _HELD_OUT_KEY.search(f'"{strip_suffix(entry.parts[-1])}" {text}')
        if (
            is_held_out
            and _is_candidate_text(entry, False)
            and _find_referenced_images(text, annotations)
        ):
            raise InputError(
                f"cannot read the splits in {entry.name}: list the images in train.txt and "
                "test.txt, or move the file out of the dataset to ignore it"
            )


def _reject_files(files: list[FileEntry]) -> None:
    """Raise an `InputError` that lists `files`, if any, and the supported formats."""
    if not files:
        return
    excerpt = ""
    if filter_by_suffix(files[:1], *_TEXT_SUFFIXES):
        start = " ".join(read_entry_text(files[0])[:200].strip().splitlines()[:1])
        excerpt = f" The first starts with {start[:60]!r}." * (len(start) > 2)
    raise InputError(
        f"cannot read the annotations in {format_count(len(files), 'file')}: "
        f"{format_names([entry.name for entry in files], 3)}.{excerpt} Supported formats: "
        f"{SUPPORTED_FORMATS} (with columns such as filename, label, xmin, ymin, xmax, ymax). "
        "Convert the files, or move them out of the dataset to ignore them"
    )


def _has_object_coordinates(entry: FileEntry, annotations: AnnotationCollector) -> bool:
    """Return whether `entry` seems to hold boxes or polygons for images that have none."""
    index = annotations.image_index
    images = set(index.get_candidates(strip_suffix(entry.parts[-1])))
    is_sidecar, has_annotation_path = bool(images), _has_annotation_path(entry, bool(images))
    if filter_by_suffix([entry], *_BINARY_SUFFIXES):
        return (
            has_annotation_path
            and bool(re.search("(?i)annot|box", entry.name))
            and not annotations.by_image
        )
    if not _is_candidate_text(entry, is_sidecar):
        return False
    text = read_entry_text(entry)[:_PREVIEW_CHARACTERS]
    if filter_by_suffix([entry], *_STRUCTURED_SUFFIXES):
        has_numbers = _POSITION_KEY.search(text) or _NESTED_COORDINATES.search(text)
        is_metadata = _METADATA_NAME.search(entry.parts[-1])
        is_geometry = bool(_SHAPE_KEY.search(text) or (has_numbers and not is_metadata))
    elif not is_sidecar and (table := parse_table(entry, index)) and table.header:
        is_geometry = has_geometry(table) or (
            has_annotation_path and has_unknown_coordinates(table)
        )
    else:
        is_geometry = any(map(_could_be_coordinates, _COORDINATES.findall(text))) or (
            is_sidecar
            and has_annotation_path
            and bool(re.search(r"(?m)^[-\d.]+[ ,\t]+[-\d.]+\s*$", text))
        )
    if not is_geometry:
        return False
    images = images or _find_referenced_images(text, annotations)
    if annotations.by_image:
        return any(
            image not in annotations.by_image and image not in annotations.excluded_images
            for image in images
        )
    return bool(images or has_annotation_path or _YOLO_ROW.search(text))


def _has_image_labels(
    entry: FileEntry,
    annotations: AnnotationCollector,
    unlabeled: set[FileEntry],
    classes: set[str],
    is_inferred: bool,
) -> bool:
    """Return whether `entry` seems to label the `unlabeled` images, whose paths give `classes`.

    A file that names no image counts only if `is_inferred`, which means that the classes have
    no source other than the image names.
    """
    index, name = annotations.image_index, entry.parts[-1]
    sidecar_images = set(index.get_candidates(strip_suffix(name)))
    has_annotation_path = _has_annotation_path(entry, bool(sidecar_images))
    is_metadata = bool(_METADATA_NAME.search(name)) or is_documentation_name(name)
    if filter_by_suffix([entry], *_BINARY_SUFFIXES):
        is_table = filter_by_suffix([entry], *_SPREADSHEET_SUFFIXES) and not is_metadata
        return is_inferred and bool(
            has_annotation_path or is_table or (sidecar_images and ".mat" in name)
        )
    if not _is_candidate_text(entry, bool(sidecar_images)):
        return False
    text = read_entry_text(entry)[:_PREVIEW_CHARACTERS]
    has_label_key = bool(_LABEL_KEY.search(text))
    if sidecar_images:  # A caption is longer than a label.
        is_label = has_label_key or has_annotation_path or re.fullmatch(r"\s*[\w-]+\s*", text)
        return bool(is_label and sidecar_images & unlabeled)
    # A file that contains each inferred class as a separate word confirms the classes.
    confirms_classes = bool(classes) and all(
        re.search(rf"(?i)(?<![\w/\\-]){re.escape(label)}(?![\w/\\-]|\.\w| \(?\d)", text)
        for label in classes
    )
    if not (images := _find_referenced_images(text, annotations) & unlabeled):
        return is_inferred and has_annotation_path and not confirms_classes
    directories = {image.parts[:-1] for image in images}
    is_partial = 2 * len(images) < sum(image.parts[:-1] in directories for image in unlabeled)
    if confirms_classes or (is_partial and not has_annotation_path):
        return False
    if filter_by_suffix([entry], *_STRUCTURED_SUFFIXES):
        return has_label_key or has_annotation_path or not is_metadata
    table = parse_table(entry, index)
    has_header = bool(table and table.header)
    if len(classes) > 1 and (is_metadata or (entry in annotations.split_files and not has_header)):
        return False  # The extra columns of a split list are ids, as in Oxford-IIIT Pet.
    if is_inferred and is_annotation_name(name):
        return True
    if table:
        return bool(get_label_candidates(table)) and (has_header or not is_metadata)
    is_plain_list = all(map(index.has_image, filter(str.strip, text.splitlines()[1:])))
    return not is_metadata and not is_plain_list


def _has_annotation_path(entry: FileEntry, is_sidecar: bool) -> bool:
    """Return whether the path of `entry` suggests annotations.

    The file name of a sidecar is ignored, since it is that of its image.
    """
    in_directory = any(map(is_annotation_directory, entry.parts[-3:-1]))
    return in_directory or (not is_sidecar and is_annotation_name(entry.parts[-1]))


def _could_be_coordinates(numbers: str) -> bool:
    """Return whether four `numbers` can be coordinates. Ids and flags mostly have one digit."""
    return len(re.findall("[0-9.]{2,}", numbers)) >= 2


def _is_candidate_text(entry: FileEntry, is_sidecar: bool) -> bool:
    """Return whether `entry` is a text file, and either a sidecar or not documentation."""
    is_text = bool(filter_by_suffix([entry], *_TEXT_SUFFIXES))
    return is_text and (is_sidecar or not is_documentation_name(entry.parts[-1]))


def _find_referenced_images(text: str, annotations: AnnotationCollector) -> set[FileEntry]:
    """Return the images that `text` names. Numbers of up to four digits do not count as names."""
    tokens = {*re.findall(r"[^\"',;|<>\t\r\n]+", text), *re.findall(r"[^\"',;:|<>=\s]+", text)}
    return {
        image
        for token in tokens
        if not re.fullmatch(r"\s*[1-9]?[0-9]{1,3}\s*", token)
        for image in annotations.image_index.get_candidates(token)
    }
