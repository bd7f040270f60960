"""Reader for CSV tables with one row per bounding box or per labeled image."""

from collections import defaultdict

from hnet_viewer.data.datasets.annotations import (
    AnnotationCollector,
    ParsedShape,
    make_box,
    parse_shape,
)
from hnet_viewer.data.datasets.naming import (
    filter_by_suffix,
    find_file_split,
    is_annotation_name,
    is_documentation_name,
    parse_split_name,
    split_normalized_path,
)
from hnet_viewer.data.datasets.parsing import is_number, is_true, parse_image_size, parse_number
from hnet_viewer.data.datasets.sample import LabeledBox
from hnet_viewer.data.datasets.table_columns import (
    LABEL_KEY,
    LABEL_SYNONYM_KEY,
    SPLIT_KEY,
    CornerParser,
    add_known_header,
    check_separators,
    find_label_column,
    find_size_columns,
    get_label_candidates,
    has_geometry,
    has_unknown_coordinates,
    is_binary_column,
    make_corner_parser,
)
from hnet_viewer.data.datasets.tables import TABLE_SUFFIXES, AnnotationTable, parse_table
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError


def read_csv_annotations(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes, labels and splits of the tables among `files` to `annotations`."""
    for entry in filter_by_suffix(files, *TABLE_SUFFIXES):
        # Pascal VOC's lists of `name 1` say whether one class is present.
        is_voc_list = "imagesets" in split_normalized_path(entry.name)
        if is_voc_list or is_documentation_name(entry.parts[-1]):
            continue
        if not (table := parse_table(entry, annotations.image_index)):
            continue
        table = add_known_header(table, entry)
        try:
            if parse_corners := make_corner_parser(table):
                _add_boxes(table, parse_corners, entry, annotations)
            elif not has_geometry(table) and not has_unknown_coordinates(table):
                _add_labels(table, entry, annotations)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{entry.name}: {error}") from error


def _add_boxes(
    table: AnnotationTable,
    parse_corners: CornerParser,
    entry: FileEntry,
    annotations: AnnotationCollector,
) -> None:
    """Add the boxes and splits of `table`. Raises `ValueError` if its columns are ambiguous.

    A row with only an image name marks a negative image.
    """
    origin = entry.name
    label_column = find_label_column(table, f"{LABEL_SYNONYM_KEY}|name|type|tag|object")
    if label_column is None:
        raise ValueError("has boxes but no class column: add a column named class")
    for column in table.find_columns("angle|rotation|theta"):
        if any(is_number(value) and parse_number(value) for value in table.get_column(column)):
            raise ValueError(
                f"the unit and pivot of column {table.header[column]} are unknown: "
                "give rotated boxes by their corners, in columns x1, y1, …, x4, y4"
            )
    check_separators(table)
    crowd_columns = table.find_columns("iscrowd|isgroupof")
    ignore_columns = [*crowd_columns, *table.find_columns("difficult|ignore")]

    def parse_box(row: list[str]) -> LabeledBox:
        ignore, crowd = (
            any(is_true(row[column]) for column in columns)
            for columns in (ignore_columns, crowd_columns)
        )
        box = make_box(row[label_column], parse_corners(row), origin)
        return box._replace(ignore=ignore, crowd=crowd)

    shapes: dict[FileEntry | str, list[ParsedShape]] = defaultdict(list)
    first_rows: dict[FileEntry | str, list[str]] = {}
    value_columns = get_label_candidates(table)
    images = _find_images(table, label_column, entry, annotations)
    for image, row, line_number in zip(images, table.rows, table.line_numbers, strict=True):
        key = image or row[table.image_column]
        first_rows.setdefault(key, row)
        is_negative = not any(row[column] for column in value_columns)
        location = f"{origin}: line {line_number}"
        shapes[key] += [] if is_negative else [parse_shape(location, parse_box, row)]
    boxes = [shape for group in shapes.values() for shape in group if isinstance(shape, LabeledBox)]
    relative = 2 * sum(max(box.corners) <= 1.5 for box in boxes) > len(boxes)
    size_columns = find_size_columns(table)
    for key, row in first_rows.items():
        size = (
            parse_image_size(*(row[column] for column in size_columns)) if size_columns else (0, 0)
        )
        if any(_has_size(shape, size) for shape in shapes[key]):
            size = 0, 0  # The columns give the size of the box.
        image = key if isinstance(key, FileEntry) else None
        annotations.add_shapes(image, row[table.image_column], origin, shapes[key], size, relative)
    _add_splits(table, images, entry, annotations)
    annotations.parsed_files.add(entry)


def _has_size(shape: ParsedShape, size: tuple[float, float]) -> bool:
    """Return whether `shape` is a box of `size` (width, height), to within 1 pixel."""
    return (
        isinstance(shape, LabeledBox)
        and max(abs(shape.x1 - shape.x0 - size[0]), abs(shape.y1 - shape.y0 - size[1])) <= 1
    )


def _add_labels(table: AnnotationTable, entry: FileEntry, annotations: AnnotationCollector) -> None:
    """Add the image-level labels and splits of `table`. A table with neither stays unparsed."""
    name, columns = entry.parts[-1], get_label_candidates(table)
    has_splits = bool(table.find_columns(SPLIT_KEY) or find_file_split(entry))
    # Columns without a known title count only if the file name or its format suggests labels.
    expects_labels = is_annotation_name(name) or bool(find_file_split(entry))
    label_column = find_label_column(table, LABEL_SYNONYM_KEY)
    if label_column is None and len(columns) == 1:
        values = table.get_column(columns[0])
        is_plain_csv = filter_by_suffix([entry], ".csv") and not table.header
        if expects_labels or (is_plain_csv and len(set(values)) < len(values)):
            label_column = columns[0]
    labels = []
    if label_column is not None:
        labels = [[label] if label else [] for label in table.get_column(label_column)]
    elif (
        expects_labels
        and table.header
        and all(is_binary_column(table, column) for column in columns)
    ):
        labels = [
            [table.header[column] for column in columns if is_true(row[column])]
            for row in table.rows
        ]
    if not (any(labels) or has_splits):
        return
    images = _find_images(table, label_column, entry, annotations)
    _add_splits(table, images, entry, annotations)
    if not any(labels):
        return
    # Only a table that is explicitly named as labels overrides the class directories.
    is_explicit = is_annotation_name(name) or bool(table.find_columns(LABEL_KEY))
    directory_labels = defaultdict(set)
    for image, row, row_labels in zip(images, table.rows, labels, strict=True):
        if is_explicit or (image and not annotations.image_index.has_class_directory(image)):
            annotations.add_labels(image, row[table.image_column], entry.name, row_labels)
            annotations.parsed_files.add(entry)
        elif image:
            directory_labels[image.parts[:-1]].update(row_labels)
    synonyms = table.find_columns(LABEL_SYNONYM_KEY)
    if synonyms and any(len(values) > 1 for values in directory_labels.values()):
        raise ValueError(
            f"the classes could be the directories or the column {table.header[synonyms[0]]}: "
            "rename the column to label to use it, or move the table out of the dataset"
        )


def _find_images(
    table: AnnotationTable,
    label_column: int | None,
    entry: FileEntry,
    annotations: AnnotationCollector,
) -> list[FileEntry | None]:
    """Return each row's image, or None. Split and label disambiguate images of the same name."""
    file_split = find_file_split(entry)
    file_hints: list[str] = [file_split] if file_split else []
    hint_columns = table.find_columns(SPLIT_KEY) + ([] if label_column is None else [label_column])
    images = []
    for row in table.rows:
        name = row[table.image_column]
        try:
            images.append(annotations.image_index.find_image(name, entry, file_hints))
        except InputError:
            row_hints = file_hints + [row[column] for column in hint_columns]
            images.append(annotations.image_index.find_image(name, entry, row_hints))
    return images


def _add_splits(
    table: AnnotationTable,
    images: list[FileEntry | None],
    entry: FileEntry,
    annotations: AnnotationCollector,
) -> None:
    """Assign `images` to splits by a split column, or else by the table's file name."""
    file_split, columns = find_file_split(entry), table.find_columns(SPLIT_KEY)
    images_by_split = defaultdict(list)
    for image, row in zip(images, table.rows, strict=True):
        row_splits = (parse_split_name(row[column]) for column in columns)
        if image and (split := next(filter(None, row_splits), file_split)):
            images_by_split[split].append(image)
    for split, group in images_by_split.items():
        annotations.add_split(split, entry.parts[-1], group)
    if images_by_split:
        annotations.split_files.add(entry)
