"""Parsing that the annotation readers share: text, JSON, XML, class names and numbers."""

import json
import math
import unicodedata
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from hnet_viewer.data.io.decoding import translate_read_errors
from hnet_viewer.data.io.file_listing import FileEntry
from hnet_viewer.errors import InputError

MAX_ANNOTATION_BYTES = 512 << 20


def read_entry_bytes(entry: FileEntry) -> bytes:
    """Read `entry`. Raises `InputError` if it is unreadable or exceeds `MAX_ANNOTATION_BYTES`."""
    with translate_read_errors(entry.name, "file"), entry.open() as file:
        if file.seek(0, 2) > MAX_ANNOTATION_BYTES:
            raise InputError(f"is larger than the limit of {MAX_ANNOTATION_BYTES >> 20} MB")
        file.seek(0)
        return file.read()


def read_entry_text(entry: FileEntry) -> str:
    """Decode `entry` as UTF-8, UTF-16 or UTF-32.

    Invalid bytes become U+FFFD instead of raising, because the file may not be an annotation.
    """
    data = read_entry_bytes(entry)
    return data.decode(json.detect_encoding(data), "replace")


def parse_json(text: str, origin: str, **options: Any) -> Any:
    """Return `json.loads(text, **options)`. Raises an `InputError` that names `origin`."""
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: is not valid JSON: {error}") from error


def parse_xml(text: str, origin: str) -> Element:
    """Return the root of decoded `text`, whatever encoding it declares. Raises `InputError`."""
    try:
        return fromstring(text.lstrip())
    except (ParseError, ValueError) as error:
        raise InputError(f"{origin}: is not valid XML: {error}") from error


def normalize_class_name(text: str, origin: str) -> str:
    """Return `text` in Unicode NFC with its whitespace collapsed.

    Raises an `InputError` that names the file `origin` if `text` is empty, was not decoded
    correctly, or contains a control character.
    """
    if "\ufffd" in text:
        raise InputError(f"{origin}: cannot read the class name {text!r:.60}: save it as UTF-8")
    if not (name := " ".join(text.replace("\0", "").split())):
        raise InputError(f"{origin}: a class has no name")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"{origin}: the class name {name!r:.60} has a control character")
    return unicodedata.normalize("NFC", name)


def parse_image_size(width: object, height: object) -> tuple[float, float]:
    """Return the stated image size, or (0, 0) if it is missing or not numeric."""
    try:
        return parse_number(str(width)), parse_number(str(height))
    except ValueError:
        return 0, 0


def parse_number(text: str) -> float:
    """Parse a finite number with a decimal point or decimal comma. Raises `ValueError`."""
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{text.strip()!r:.40} is not a number")


def is_number(text: str) -> bool:
    """Return whether `parse_number` accepts `text`."""
    try:
        parse_number(text)
    except ValueError:
        return False
    return True


def is_true(flag: str) -> bool:
    """Return whether `flag` is "true" or "yes" in any letter case, or the number 1."""
    return flag.casefold() in ("true", "yes") or (is_number(flag) and parse_number(flag) == 1)
