"""Reader for YOLO text files: one per image, with class names in `data.yaml` or `classes.txt`."""

import re
from functools import cache
from typing import Any, NamedTuple

import yaml

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    InvalidShape,
    ParsedShape,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import (
    filter_by_suffix,
    parse_split_name,
    split_normalized_path,
)
from hnet_viewer.data.datasets.parsing import normalize_class_name, read_entry_text
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.datasets.splits import read_image_list
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.datasets.yolo_rows import (
    YoloRow,
    YoloRowLayout,
    get_coordinates,
    infer_row_layout,
    parse_yolo_row,
)
from hnet_viewer.data.io.file_listing import FileEntry, count_common_parts
from hnet_viewer.errors import InputError

CLASS_FILE_SUFFIXES = (".yaml", ".yml", ".names", ".labels", "classes.txt", "labels.txt")

type _ParsedRow = tuple[int, YoloRow] | InvalidShape


class _ClassMap(NamedTuple):
    """The class names by index from the file `entry`, with all its settings if it is YAML."""

    entry: FileEntry
    names: dict[int, str]
    settings: dict[str, Any]


def read_yolo(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes of the YOLO label files among `files` to `annotations`.

    The class names and splits may be anywhere in the dataset.
    """
    text_files = [
        entry
        for entry in filter_by_suffix(files, ".txt")
        if not filter_by_suffix([entry], *CLASS_FILE_SUFFIXES)
    ]
    images = {entry: annotations.image_index.find_for_sidecar(entry) for entry in text_files}
    class_files = filter_by_suffix(files, *CLASS_FILE_SUFFIXES) or filter_by_suffix(
        annotations.files, *CLASS_FILE_SUFFIXES
    )
    rows = {entry: _parse_rows(entry) for entry in text_files if images[entry]}
    if not any(_has_box_rows(entry, rows[entry], bool(class_files)) for entry in rows):
        return
    class_maps = list(filter(None, map(_read_class_map, class_files)))
    get_class_map = cache(lambda directory: _find_nearest_class_map(class_maps, directory))
    layout = _infer_dataset_layout(rows, class_maps, annotations)
    _check_zero_based(rows, class_maps)
    directories = {entry.parts[:-1] for entry in rows}
    for entry in text_files:
        origin, class_map = entry.name, get_class_map(entry.parts[:-1]) if entry in rows else None
        if entry in rows:
            shapes: list[ParsedShape] = [
                row
                if isinstance(row, InvalidShape)
                else parse_shape(location, _parse_box, *row, layout, class_map)
                for location, row in rows[entry].items()
            ]
            annotations.add_shapes(images[entry], origin, origin, shapes, relative=True)
            annotations.parsed_files.add(entry)
        elif entry.parts[:-1] in directories and _has_box_rows(entry, _parse_rows(entry), True):
            annotations.add_shapes(None, origin, origin, [])
            annotations.parsed_files.add(entry)
    annotations.unannotated_are_negatives = True
    for class_map in class_maps:
        annotations.parsed_files.add(class_map.entry)
        _add_splits(class_map, annotations.files, annotations)
    if not class_maps:
        annotations.format_notes.append(
            "The classes are numbered, because no data.yaml or classes.txt names them."
        )


def _parse_rows(entry: FileEntry) -> dict[str, _ParsedRow]:
    """Return the rows of a label file by their location, without comments and empty lines."""
    rows: dict[str, _ParsedRow] = {}
    for line_number, line in enumerate(read_entry_text(entry).splitlines(), 1):
        if line := line.partition("#")[0].strip():
            location = f"{entry.name}: line {line_number}"
            try:
                rows[location] = parse_yolo_row(line)
            except ValueError as error:
                rows[location] = InvalidShape(location, str(error))
    return rows


def _select_valid_rows(rows: dict[str, _ParsedRow]) -> dict[str, tuple[int, YoloRow]]:
    return {location: row for location, row in rows.items() if not isinstance(row, InvalidShape)}


def _has_box_rows(entry: FileEntry, rows: dict[str, _ParsedRow], expects_boxes: bool) -> bool:
    """Return whether `rows` are boxes, as opposed to a caption next to the image.

    Pixel coordinates count only if `expects_boxes`, or if `entry` is in a `labels` directory.
    """
    expects_boxes |= "labels" in map(str.casefold, entry.parts[:-1])
    return any(
        expects_boxes or all(0 <= value <= 1 for value in values[1:4])
        for _, values in _select_valid_rows(rows).values()
    )


def _infer_dataset_layout(
    files: dict[FileEntry, dict[str, _ParsedRow]],
    class_maps: list[_ClassMap],
    annotations: AnnotationCollector,
) -> YoloRowLayout:
    """Return the layout of the rows with more than five columns, and add a note on it."""
    long_rows = {
        location: values
        for rows in files.values()
        for location, (_, values) in _select_valid_rows(rows).items()
        if len(values) > 4
    }
    if not long_rows:
        return YoloRowLayout.BOX_FIRST
    settings = {key: value for class_map in class_maps for key, value in class_map.settings.items()}
    try:
        layout = infer_row_layout(list(long_rows.values()), settings)
    except ValueError as error:
        raise InputError(f"{next(iter(long_rows))}: {error}") from error
    count = format_count(len(long_rows), "YOLO row")
    annotations.format_notes.append(f"Read {count} of more than 5 columns as {layout.value}.")
    return layout


def _check_zero_based(
    files: dict[FileEntry, dict[str, _ParsedRow]], class_maps: list[_ClassMap]
) -> None:
    """Reject class indices from 1 to the class count, which would shift every name by one."""
    indices = {index for rows in files.values() for index, _ in _select_valid_rows(rows).values()}
    for class_map in class_maps[:1]:
        if 0 in class_map.names and 0 not in indices and max(indices) == max(class_map.names) + 1:
            raise InputError(
                f"{class_map.entry.name} has no name for class {max(indices)}: "
                "class indices must start at 0"
            )


def _parse_box(
    class_index: int, row: YoloRow, layout: YoloRowLayout, class_map: _ClassMap | None
) -> LabeledBox:
    """Return the box of one `row` in relative coordinates. Raises `ValueError` if it is invalid."""
    coordinates = get_coordinates(row, layout)
    if class_map and class_index not in class_map.names:
        raise ValueError(f"{class_map.entry.name} has no name for class {class_index}")
    return make_box(class_map.names[class_index] if class_map else class_index, coordinates, "")


def _read_class_map(entry: FileEntry) -> _ClassMap | None:
    """Parse a YAML or plain text file of class names. Return None for YAML without `names`."""
    origin, text = entry.name, read_entry_text(entry)
    settings: Any = {}
    if not filter_by_suffix([entry], ".yaml", ".yml"):
        names: Any = [line.strip() for line in text.splitlines() if line.strip()]
        numbered = [re.fullmatch(rf"{index}[:\s]\s*(.+)", name) for index, name in enumerate(names)]
        names = [match[1] for match in numbered if match] if all(numbered) else names
    elif not re.search(r"\bnames\W*:", text):
        return None
    else:
        try:
            settings = yaml.load(text, yaml.BaseLoader)  # All strings, so `no` is not a boolean.
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{origin}: is not valid YAML: {error}") from error
        names = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        key.isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise InputError(f"{origin}: names must be a list of class names, or map indices to names")
    return _ClassMap(
        entry,
        {int(key): normalize_class_name(name, origin) for key, name in names.items()},
        settings,
    )


def _find_nearest_class_map(
    class_maps: list[_ClassMap], directory: tuple[str, ...]
) -> _ClassMap | None:
    """Return the class map whose path shares the longest prefix with `directory`, or None.

    Raises `InputError` if equally near files have different class names.
    """
    depths = [
        count_common_parts([directory, class_map.entry.parts[:-1]]) for class_map in class_maps
    ]
    nearest = [
        candidate
        for candidate, depth in zip(class_maps, depths, strict=True)
        if depth == max(depths)
    ]
    for other in nearest[1:]:
        if other.names != nearest[0].names:
            raise InputError(
                f"{nearest[0].entry.name} and {other.entry.name} list different classes: "
                "choose one of them as the dataset"
            )
    return max(nearest, key=lambda class_map: len(class_map.settings), default=None)


def _add_splits(
    class_map: _ClassMap, files: list[FileEntry], annotations: AnnotationCollector
) -> None:
    """Add the splits of `data.yaml`, whose `train`, `val` and `test` name directories or lists."""
    for key, paths in class_map.settings.items():
        if not (split := parse_split_name(key)):
            continue
        for path in paths if isinstance(paths, list) else [paths]:
            parts = split_normalized_path(path) if isinstance(path, str) else []
            images = annotations.image_index.find_images_under(parts)
            for entry in files if parts and parts[-1].endswith(".txt") else ():
                if entry.parts[-1].casefold() == parts[-1]:
                    images += read_image_list(entry, annotations.image_index)
                    annotations.parsed_files.add(entry)
            annotations.add_split(split, key, images)
