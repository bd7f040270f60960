"""Reader for the Open Images toolkit: `Label/NAME.txt`, with rows `class left top right bottom`."""

from hnet_viewer.data.datasets.annotations import AnnotationCollector, make_box, parse_shape
from hnet_viewer.data.datasets.naming import filter_by_suffix
from hnet_viewer.data.datasets.parsing import is_number, read_entry_text
from hnet_viewer.data.io.file_listing import FileEntry


def read_open_images(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the boxes of the toolkit's text files among `files` to `annotations`.

    Only `Label` directories are read: elsewhere, such rows may hold a width and a height.
    """
    for entry in filter_by_suffix(files, ".txt"):
        if entry.parts[-2:-1] != ("Label",):
            continue
        lines = enumerate(read_entry_text(entry).splitlines(), 1)
        rows = {line_number: line.rsplit(None, 4) for line_number, line in lines if line.strip()}
        if not any(map(_is_box_row, rows.values())):
            continue
        origin = entry.name
        shapes = [
            parse_shape(f"{origin}: line {line_number}", make_box, row[0], row[1:], origin)
            for line_number, row in rows.items()
        ]
        annotations.add_shapes(
            annotations.image_index.find_for_sidecar(entry), origin, origin, shapes
        )
        annotations.parsed_files.add(entry)


def _is_box_row(row: list[str]) -> bool:
    """Return whether `row` is a label that does not end in a number, followed by 4 numbers."""
    return len(row) == 5 and all(map(is_number, row[1:])) and not is_number(row[0].split()[-1])
