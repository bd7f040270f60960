"""`read_dataset`, the entry point that accepts every kind of dataset source."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hnet_viewer.data.datasets.arrays import convert_arrays_to_samples
from hnet_viewer.data.datasets.coil import fetch_coil
from hnet_viewer.data.datasets.dataset import Dataset
from hnet_viewer.data.datasets.discovery import discover_dataset
from hnet_viewer.data.datasets.naming import ANNOTATION_DIRECTORY_NAMES, Split, parse_split_name
from hnet_viewer.data.datasets.tables import TABLE_SUFFIXES
from hnet_viewer.data.datasets.yolo import CLASS_FILE_SUFFIXES
from hnet_viewer.data.io.file_listing import check_name_encoding, list_files, split_relative_path
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.errors import InputError
from hnet_viewer.progress import Progress, accepts_progress
from hnet_viewer.storage import PathLike

BUILT_IN = "built-in"
"""The source that names the built-in objects."""

type DatasetSource = PathLike | tuple[Any, Any] | Mapping[Any, Any] | Dataset
"""A path, a built-in name, `(images, labels)`, `{label: images}` or a `Dataset`."""

_ANNOTATION_SUFFIXES = (".json", ".xml", *TABLE_SUFFIXES, *CLASS_FILE_SUFFIXES)


@accepts_progress
def read_dataset(source: DatasetSource, progress: Progress = None) -> Dataset:
    """Read the labels, bounding boxes and splits of a dataset. Images are decoded on demand.

    Parameters
    ----------
    source : str, path-like, tuple, mapping or Dataset
        One of:

        - A directory or ZIP archive. Classes come from subdirectories, from file names, or from
          annotations in COCO, Pascal VOC, YOLO, LabelMe, CVAT, Open Images or CSV format.
        - An annotation file or directory, to read only the images that it covers.
        - `(images, labels)` or `{label: images}`. `images` is a list of arrays or PIL images,
          or an array of shape (count, height, width) or (count, height, width, channels).
          Labels are strings or integers.
        - "built-in", or "coil-20", which is downloaded on first use.
        - A `Dataset`, which is returned unchanged.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    Dataset
        The samples of each split. A ZIP archive stays open while the dataset is referenced.

    Raises
    ------
    InputError
        If `source` is unreadable or has no images or classes, or if its layout or annotations
        are ambiguous, invalid or in an unsupported format.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((4, 64, 64))
    >>> dataset = hv.read_dataset((images, ["duck", "duck", "mug", "mug"]))
    >>> dataset.classes
    ('duck', 'mug')
    >>> dataset = hv.read_dataset("pets/annotations.json")  # doctest: +SKIP
    """
    assert callable(progress)
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        return Dataset("arrays", convert_arrays_to_samples(source))
    if source == BUILT_IN:
        training, test = (
            convert_arrays_to_samples(
                {object_class.label: object_class.views for object_class in object_set.objects}
            )
            for object_set in (
                load_builtin_objects().select_training_views(),
                load_builtin_objects().select_test_views(),
            )
        )
        return Dataset(BUILT_IN, training, test=test)
    if source == "coil-20":
        return replace(read_dataset(fetch_coil(progress)), name="coil-20")
    progress(0, "Listing the files")
    root, selected_path = _find_dataset_root(Path(source))
    name = root.resolve().name.removesuffix(".zip")
    images, other_files = list_files(root)
    try:
        dataset = discover_dataset(images, other_files, selected_path, name, progress)
        notes = check_name_encoding(dataset.classes, images)
        if parse_split_name(name) is Split.TRAINING:  # cars/train is named "cars".
            name = root.resolve().parent.name or name
        return replace(dataset, name=name, notes=(*dataset.notes, *notes))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _find_dataset_root(source: Path) -> tuple[Path, tuple[str, ...]]:
    """Return the dataset root, and the path components of `source` below it.

    The components are empty unless `source` is an annotation file or directory.
    """
    path = Path(os.path.abspath(source))  # noqa: PTH100 (symlinks must not be resolved)
    is_file = os.path.isfile(path) and path.name.lower().endswith(_ANNOTATION_SUFFIXES)  # noqa: PTH113
    directory = path.parent if is_file else path
    for candidate in (directory, directory.parent):  # As in labels/train.
        if candidate.name.casefold() in ANNOTATION_DIRECTORY_NAMES and (
            is_file or _has_only_annotations(path)
        ):
            root = candidate.parent
            if parse_split_name(root.name) and (root.parent / "data.yaml").is_file():
                root = root.parent
            return root, split_relative_path(path.relative_to(root))
    return (directory, split_relative_path(Path(path.name))) if is_file else (source, ())


def _has_only_annotations(directory: Path) -> bool:
    """Return whether `directory` has files but no images, unlike a dataset of wine labels."""
    if not directory.is_dir():
        return False
    images, other_files = list_files(directory)
    return bool(other_files) and not images
