"""Naming conventions for the files and directories of datasets."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from hnet_viewer.data.io.decoding import IMAGE_SUFFIXES
from hnet_viewer.data.io.file_listing import FileEntry

IMAGE_DIRECTORY_NAMES = frozenset({"images", "image", "imgs", "img", "jpegimages", "pngimages"})
ANNOTATION_DIRECTORY_NAMES = frozenset(
    {"annotations", "annotation", "anns", "ann", "labels", "label", "xml", "xmls"}
)
CLUTTER_DIRECTORY_NAMES = frozenset({"backgrounds", "background", "negatives", "negative", "neg"})
IMAGE_SUFFIX_PATTERN = re.compile(rf"(?i)\S(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})$")

_ANNOTATION_NAME = re.compile(
    r"(?i)annot|label|truth"
    r"|(?<![a-z])(?:b?box(?:es)?|class(?:es)?|gt|anns?|annos?|targets?|answers?)(?![a-z])"
)
_ANNOTATION_DIRECTORY = re.compile(
    r"(?i)(?:annot.*|anns?|annos?|labels?|gt|bbox(?:es)?)(?:[\W_].*)?"
)
_DOCUMENTATION_NAME = re.compile(
    r"(?i)readme|licen[cs]e|copying|changelog|citation|checksum|md5|sha[0-9]|submission|predict"
    r"|detections|^evaluation\.json|(?<![a-z])notes?(?![a-z])"
)
_SPLIT = re.compile(
    r"(?P<before>.*[\W_])?"
    r"(?:(?P<training>train(?:ing|val)?)|(?P<validation>val(?:id(?:ation)?)?)"
    r"|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|images|imgs|[0-9]+))?(?P<after>[\W_].*)?"
)


class Split(StrEnum):
    """A subset of a dataset. An image that is listed in several belongs to the first."""

    TRAINING = auto()
    VALIDATION = auto()
    TEST = auto()


class SplitMatch(NamedTuple):
    """The split that a name mentions, and the rest of that name."""

    split: Split
    remainder: str


@lru_cache(maxsize=4096)
def find_split_keyword(name: str) -> SplitMatch | None:
    """Return the split that `name` mentions and the remainder of `name`, or None.

    The remainder is "" for `Train2017`, and "toy_" for `toy_train`.
    """
    if not (match := _SPLIT.fullmatch(name.casefold())):
        return None
    split = next(split for split in Split if match[split])
    return SplitMatch(split, (match["before"] or "") + (match["after"] or ""))


def find_file_split(entry: FileEntry) -> Split | None:
    """Return the split that the file name of `entry` mentions, as in `instances_val.json`."""
    split_match = find_split_keyword(strip_suffix(entry.parts[-1]))
    return split_match.split if split_match else None


def parse_split_name(name: str) -> Split | None:
    """Return the split if `name` is a split name with no other word in it, or else None."""
    split_match = find_split_keyword(name)
    return split_match.split if split_match and not split_match.remainder else None


def is_annotation_name(name: str) -> bool:
    """Return whether a file `name` suggests labels or boxes."""
    return bool(_ANNOTATION_NAME.search(name))


def is_annotation_directory(name: str) -> bool:
    """Return whether a directory `name` suggests labels or boxes."""
    return bool(_ANNOTATION_DIRECTORY.fullmatch(name))


def is_documentation_name(name: str) -> bool:
    """Return whether a file `name` suggests documentation, checksums or model predictions."""
    return bool(_DOCUMENTATION_NAME.search(name))


def strip_suffix(name: str) -> str:
    """Return the file `name` without its last extension."""
    return name.rpartition(".")[0] or name


def filter_by_suffix(entries: Iterable[FileEntry], *suffixes: str) -> list[FileEntry]:
    """Return the `entries` whose case-folded file name ends in one of the lowercase `suffixes`."""
    return [entry for entry in entries if entry.parts[-1].casefold().endswith(suffixes)]


def split_normalized_path(path: str) -> list[str]:
    """Split a POSIX or Windows `path` into case-folded components, dropping `.` and `..`."""
    folded = unicodedata.normalize("NFC", path.strip()).casefold()
    return [part for part in re.split(r"[/\\]", folded) if part not in ("", ".", "..")]
