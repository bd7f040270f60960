"""Registry of the annotation format readers, and the check for conflicts between formats."""

from collections.abc import Callable
from itertools import combinations

from hnet_viewer.data.datasets.annotations import FORMAT_CONFLICT_HINT, AnnotationCollector
from hnet_viewer.data.datasets.coco import read_coco
from hnet_viewer.data.datasets.csv_annotations import read_csv_annotations
from hnet_viewer.data.datasets.cvat import read_cvat
from hnet_viewer.data.datasets.duplicates import find_duplicates
from hnet_viewer.data.datasets.labelme import read_labelme
from hnet_viewer.data.datasets.lazy_images import FileImage
from hnet_viewer.data.datasets.open_images import read_open_images
from hnet_viewer.data.datasets.summary import format_names
from hnet_viewer.data.datasets.voc import read_voc
from hnet_viewer.data.datasets.yolo import read_yolo
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

FORMAT_READERS: frozendict[str, Callable[[list[FileEntry], AnnotationCollector], None]] = (
    frozendict(
        {
            "COCO JSON": read_coco,
            "LabelMe JSON": read_labelme,
            "Pascal VOC XML": read_voc,
            "CVAT XML": read_cvat,
            "YOLO text": read_yolo,
            "Open Images toolkit text": read_open_images,
            "CSV tables of boxes or labels": read_csv_annotations,
        }
    )
)
"""Readers by format name. Each adds the files it recognizes to `parsed_files`, and skips others."""

SUPPORTED_FORMATS = ", ".join(FORMAT_READERS)


def read_annotations(files: list[FileEntry], annotations: AnnotationCollector) -> None:
    """Add the contents of `files` to `annotations`. Raises `InputError` if formats conflict."""
    images_by_format = {}
    for name, read_format in FORMAT_READERS.items():
        start = len(annotations.by_image)
        read_format(
            [entry for entry in files if entry not in annotations.parsed_files], annotations
        )
        if images := [
            entry
            for entry in list(annotations.by_image)[start:]
            if annotations.by_image[entry].boxes
        ]:
            images_by_format[name] = images
    annotations.check_boxes()
    for pair in combinations(images_by_format.items(), 2):
        _check_compatible(dict(pair), annotations)


def _check_compatible(
    images_by_format: dict[str, list[FileEntry]], annotations: AnnotationCollector
) -> None:
    """Reject two formats that share no class name, or that annotate duplicates of one image."""
    classes, descriptions = [], []
    for name, images in images_by_format.items():
        classes.append({box.label for image in images for box in annotations.by_image[image].boxes})
        origin = annotations.by_image[images[0]].origin
        descriptions.append(f"{name} ({origin}; classes {format_names(sorted(classes[-1]), 3)})")
    first, second = (list(map(FileImage, images)) for images in images_by_format.values())
    if classes[0].isdisjoint(classes[1]) or find_duplicates(first, second):
        raise InputError(
            f"is annotated in both {' and '.join(descriptions)}: {FORMAT_CONFLICT_HINT}"
        )
