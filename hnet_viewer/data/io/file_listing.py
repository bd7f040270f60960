"""Listing of the files in a directory or zip archive, in natural sort order.

Archives are read in memory and never extracted to disk.
"""

import io
import os
import re
import sys
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO

from hnet_viewer.data.io.decoding import IMAGE_SUFFIXES
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike, open_file
from hnet_viewer.storage.serialization import SAFE_COMPRESSION_METHODS

MAX_FILES = 200_000
MAX_MEMBER_BYTES = 256 << 20
MAX_ARCHIVE_BYTES = 16 << 30
# For a zip whose names are not UTF-8. Windows writes its OEM code page, and does not record which.
_LEGACY_ENCODING = "oem" if sys.platform == "win32" else "cp850"
_UTF8_FLAG = 0x800


@dataclass(frozen=True)
class FileEntry:
    """A file in a directory or archive: its relative path `parts`, and a function to open it."""

    parts: tuple[str, ...]
    open: Callable[[], IO[bytes]] = field(repr=False)
    has_legacy_name: bool = False
    """Whether the name comes from a zip archive that does not declare its encoding."""

    @property
    def name(self) -> str:
        """The relative path, joined with forward slashes."""
        return "/".join(self.parts)


def list_files(source: PathLike) -> tuple[list[FileEntry], list[FileEntry]]:
    """Return the image files and the other files in the directory or zip `source`.

    Hidden files are omitted. A zip stays open while any of its entries is referenced.
    Raises `InputError` if `source` is unreadable or exceeds a size limit.
    """
    try:
        if Path(source).is_dir():
            entries = _list_directory(Path(source))
        else:
            open_file(source).close()  # Rejects anything that is not a regular file.
            entries = _list_archive(source)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except OSError as error:
        failed_path = error.filename or source
        raise InputError(f"{failed_path}: cannot be read: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: its file names are in an unknown encoding: {error}") from error
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"{source}: is neither a directory nor a valid zip file") from error
    image_entries, other_entries = list[FileEntry](), list[FileEntry]()
    for entry in sorted(
        entries, key=lambda entry: [get_natural_sort_key(part) for part in entry.parts]
    ):
        if not any(map(_is_hidden, entry.parts)):
            has_image_suffix = entry.name.lower().endswith(IMAGE_SUFFIXES)
            (image_entries if has_image_suffix else other_entries).append(entry)
    return image_entries, other_entries


def check_name_encoding(labels: Iterable[str], entries: Iterable[FileEntry]) -> list[str]:
    """Return a note on the `labels` that come from names in an undeclared encoding.

    Raises `InputError` if they were decoded to box-drawing characters, which no name contains.
    """
    names = "/".join(entry.name for entry in entries if entry.has_legacy_name)
    if not (ambiguous := [label for label in labels if not label.isascii() and label in names]):
        return []
    cause = "does not declare the encoding of its names"
    advice = "extract it on the computer that created it, or zip it again with UTF-8 names"
    if re.search("[\u2500-\u259f]", "".join(ambiguous)):
        raise InputError(f"the zip {cause}, which is not UTF-8 or {_LEGACY_ENCODING}: {advice}")
    examples = ", ".join(ambiguous[:3])
    return [f"The zip {cause}; read as {_LEGACY_ENCODING}: {examples}. If wrong, {advice}."]


def split_relative_path(path: Path) -> tuple[str, ...]:
    """Convert the relative `path` to the form of `FileEntry.parts`."""
    return tuple(map(_sanitize_name, path.parts))


def count_common_parts(paths: Iterable[tuple[str, ...]]) -> int:
    """Return the length of the common prefix of `paths`."""
    columns = zip(*set(paths), strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def get_natural_sort_key(name: str) -> tuple[list[int | str], str]:
    """Return the case-insensitive sort key that orders `view2` before `view10`."""
    tokens = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def _is_hidden(part: str) -> bool:
    """Return whether the path component `part` is a dotfile or a macOS or Synology directory."""
    return part.startswith(".") or part in ("__MACOSX", "@eaDir")


def _sanitize_name(part: str) -> str:
    """Normalize `part` to NFC, and replace control characters and surrogates with U+FFFD.

    macOS decomposes accented characters, and Linux allows arbitrary bytes in names.
    """
    composed = unicodedata.normalize("NFC", part)
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") else c for c in composed)


def _check_file_count(count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"contains more than the limit of {MAX_FILES:,} files")


def _raise_walk_error(error: OSError) -> None:
    raise error  # By default, `os.walk` treats an unreadable directory as empty.


def _list_directory(root: Path) -> list[FileEntry]:
    """List `root` recursively, following symbolic links but skipping visited directories."""
    entries: list[FileEntry] = []
    visited = set()
    for directory_name, subdirectories, names in os.walk(
        root, onerror=_raise_walk_error, followlinks=True
    ):
        directory = Path(directory_name)
        visited.add(directory.resolve())
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not _is_hidden(name) and (directory / name).resolve() not in visited
        )
        _check_file_count(len(entries) + len(names) + len(visited))
        parent_parts = split_relative_path(directory.relative_to(root))
        entries += [
            FileEntry((*parent_parts, _sanitize_name(n)), partial(open_file, directory / n))
            for n in names
        ]
    return entries


def _list_archive(source: PathLike) -> list[FileEntry]:
    """List the files of a ZIP archive, which stays open so that the entries can be read."""
    try:  # macOS and Info-ZIP write UTF-8 without setting the flag for it.
        return _list_members(zipfile.ZipFile(source, metadata_encoding="utf-8"), is_legacy=False)
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(source, metadata_encoding=_LEGACY_ENCODING)
        return _list_members(archive, is_legacy=True)


def _list_members(archive: zipfile.ZipFile, is_legacy: bool) -> list[FileEntry]:
    """Check the file count and size limits, and list the files with sanitized names.

    `is_legacy` says that `archive` was opened with `_LEGACY_ENCODING`.
    """
    members = archive.infolist()
    _check_file_count(len(members))
    if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        raise InputError(f"the uncompressed size exceeds the limit of {MAX_ARCHIVE_BYTES >> 30} GB")
    return [
        FileEntry(
            tuple(_sanitize_name(part) for part in parts),
            partial(_read_member, archive, member),
            # zipfile replaces `filename` with any UTF-8 copy in the extra field.
            is_legacy
            and not member.flag_bits & _UTF8_FLAG
            and member.filename == member.orig_filename.replace(os.sep, "/"),
        )
        for member in members
        if not member.filename.endswith(("/", "\\"))
        and (parts := [p for p in re.split(r"[/\\]", member.filename) if p not in ("", ".")])
    ]


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Decompress `member` into memory, reading at most its declared size."""
    if member.flag_bits & 1:
        raise InputError("is protected by a password")
    if member.compress_type not in SAFE_COMPRESSION_METHODS:
        raise InputError("is not compressed with Deflate; extract the zip and choose the directory")
    if member.file_size > MAX_MEMBER_BYTES:
        raise InputError(f"the uncompressed size exceeds the limit of {MAX_MEMBER_BYTES >> 20} MB")
    with archive.open(member) as file:
        return io.BytesIO(file.read(member.file_size))
