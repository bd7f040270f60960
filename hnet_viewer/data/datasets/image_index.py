"""Resolution of the image references in annotations, split lists and mask names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import unquote

from hnet_viewer.data.datasets.naming import (
    ANNOTATION_DIRECTORY_NAMES,
    CLUTTER_DIRECTORY_NAMES,
    IMAGE_DIRECTORY_NAMES,
    find_split_keyword,
    parse_split_name,
    split_normalized_path,
    strip_suffix,
)
from hnet_viewer.data.io.decoding import IMAGE_SUFFIXES
from hnet_viewer.data.io.file_listing import FileEntry, count_common_parts
from hnet_viewer.errors import InputError

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(?:-|__)")  # Label Studio adds it to file names.


class ImageIndex:
    """Case-insensitive index of a dataset's images by file name and by stem.

    References resolve only to indexed images, so path traversal out of the dataset is impossible.
    """

    def __init__(self, images: Iterable[FileEntry]) -> None:
        self._images_by_name: dict[str, list[FileEntry]] = defaultdict(list)
        self._directory_keys = {entry: _get_directory_keys(entry.parts[:-1]) for entry in images}
        self._all_directory_keys = set[str]().union(*self._directory_keys.values())
        for entry in self._directory_keys:
            name = entry.parts[-1].casefold()
            self._images_by_name[name].append(entry)
            self._images_by_name[strip_suffix(name)].append(entry)

    def __len__(self) -> int:
        return len(self._directory_keys)

    def __iter__(self) -> Iterator[FileEntry]:
        return iter(self._directory_keys)

    def has_image(self, path: str) -> bool:
        """Return whether an image in any directory has the file name in `path`."""
        return bool(self.get_candidates(path))

    def get_candidates(self, path: str) -> list[FileEntry]:
        """Return the images, in any directory, that have the file name in `path`."""
        return self._resolve_reference(path)[1]

    def has_class_directory(self, image: FileEntry) -> bool:
        """Return whether `image` lies in one of several directories that could name classes."""
        return image.parts[:-1] in self._class_directories

    def find_for_sidecar(self, sidecar: FileEntry, stated_path: str = "") -> FileEntry | None:
        """Return the image that is named like the file `sidecar`, or else like `stated_path`."""
        return self.find_image(strip_suffix(sidecar.parts[-1]), sidecar) or self.find_image(
            stated_path, sidecar
        )

    def find_image(
        self, path: str, referrer: FileEntry, directory_hints: Iterable[str] = ()
    ) -> FileEntry | None:
        """Return the image that the annotation or mask `referrer` means by `path`, or None.

        `path` may be out of date or lack its suffix. If the dataset has image directories that are
        named like those of `referrer`, the last one in `path` or `directory_hints`, the image must
        be in them: `test/1.png` never replaces a missing `train/1.png`.

        Raises `InputError` if two images match equally well.
        """
        directories, name_matches = self._resolve_reference(path)
        required_keys = (
            _get_directory_keys([*referrer.parts[:-1], *directories[-1:], *directory_hints])
            & self._all_directory_keys
        )
        candidates = [
            entry for entry in name_matches if required_keys <= self._directory_keys[entry]
        ]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def rank_candidate(entry: FileEntry) -> tuple[int, bool, bool]:
            """Return a sort key: extra directories, then another directory, then letter case."""
            return (
                len(self._directory_keys[entry] - required_keys - _get_directory_keys(directories)),
                entry.parts[:-1] != referrer.parts[:-1],
                not entry.parts[-1].startswith(re.split(r"[/\\]", path)[-1]),  # Case-sensitive.
            )

        best, second, *_ = sorted(candidates, key=rank_candidate)
        if rank_candidate(best) == rank_candidate(second):
            raise InputError(
                f"{referrer.name}: could mean {best.name} or {second.name}: "
                "rename one, or choose a directory that contains only one"
            )
        return best

    def find_images_under(self, directory: list[str]) -> list[FileEntry]:
        """Return the images below `directory`, which may start above the dataset root."""
        paths = {entry: f"/{entry.name.casefold()}" for entry in self._directory_keys}
        required_keys = _get_directory_keys(directory[-2:]) & self._all_directory_keys
        for start in range(len(directory)):
            path_suffix = f"/{'/'.join(directory[start:])}/"
            if _get_directory_keys(directory[start:]) >= required_keys and (
                images := [entry for entry, path in paths.items() if path_suffix in path]
            ):
                return images
        return []

    def _resolve_reference(self, path: str) -> tuple[list[str], list[FileEntry]]:
        """Return the directories in `path`, which may be a URL, and the images of its name."""
        for spelling in (path, unquote(path).rpartition("?d=")[2].partition("?")[0]):
            *directories, name = split_normalized_path(spelling) or [""]
            for key in (name, _UPLOAD_PREFIX.sub("", name)):
                if key not in self._images_by_name and key.endswith(IMAGE_SUFFIXES):
                    key = strip_suffix(key)  # The image may have been converted since.
                if key in self._images_by_name:
                    return directories, self._images_by_name[key]
        return [], []

    @cached_property
    def _class_directories(self) -> set[tuple[str, ...]]:
        """The directories that could name classes; empty unless there are at least two names."""
        directories = {entry.parts[:-1] for entry in self._directory_keys}
        depth = count_common_parts(directories)
        generic = IMAGE_DIRECTORY_NAMES | CLUTTER_DIRECTORY_NAMES
        names = {
            directory: tuple(
                part
                for part in directory[depth:]
                if not find_split_keyword(part) and part.casefold() not in generic
            )
            for directory in directories
        }
        has_several = len(set(names.values()) - {()}) > 1
        return {directory for directory in directories if has_several and names[directory]}


def _get_directory_keys(directories: Iterable[str]) -> set[str]:
    """Return the names of `directories`, with splits canonicalized and generic names dropped."""
    keys = {parse_split_name(directory) or directory.casefold() for directory in directories}
    return keys - IMAGE_DIRECTORY_NAMES - ANNOTATION_DIRECTORY_NAMES
