"""Serialization of models, workspaces and lessons as versioned files.

A document is a zip archive of `document.json` and the `.npy` arrays that it references.
Any tree of dataclasses can be serialized. Its field names are the file format, so
changing one needs a step in `migrations.py`. Nothing is unpickled or extracted, and a
document contains no paths, so loading one accesses no other file.
"""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError, UnregisteredNameError
from hnet_viewer.storage.files import PathLike, atomic_write, open_file
from hnet_viewer.storage.migrations import FORMAT_VERSION, migrate_content

MAX_UNPACKED_BYTES = 1 << 30
MAX_JSON_BYTES = 32 << 20
_SIZE_LIMIT = "the limit is 1 GB of arrays and 32 MB of JSON"
_NPY_HEADER_BYTES = 256
_JSON_MEMBER = "document.json"
SAFE_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""Other methods decompress without a limit, regardless of the declared size (zip bomb)."""


def save_document(path: PathLike, kind: str, document: object, compress: bool = True) -> None:
    """Atomically write the dataclass `document` to `path`, tagged as `kind`.

    An array that is referenced more than once is stored once.
    """
    try:
        text, arrays = encode_document(kind, document)
    except InputError as error:
        raise InputError(f"{path}: cannot be saved: {error}") from error
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with (
        atomic_write(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", method, compresslevel=1) as archive,
    ):
        archive.writestr(_JSON_MEMBER, text)
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array, allow_pickle=False)


def encode_document(kind: str, document: object) -> tuple[bytes, dict[str, Array]]:
    """Return the JSON text of `document` and its arrays by member name.

    Raise `InputError` if the result exceeds the size limits of `load_document`.
    """
    arrays: dict[int, tuple[str, Array]] = {}

    def encode_value(value: Any) -> Any:
        """Convert an array to a `$array` reference, a NumPy scalar or a set to a JSON type."""
        if isinstance(value, np.ndarray):
            name, _ = arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))
            return {"$array": name}
        return value.item() if isinstance(value, np.generic) else sorted(value)

    (content,) = _get_type_adapter(cast(Any, type(document))).dump_python(
        (document,), warnings=False
    )
    envelope = {"kind": kind, "version": FORMAT_VERSION, "content": content}
    text = json.dumps(envelope, default=encode_value, allow_nan=False).encode()
    size = sum(array.nbytes + _NPY_HEADER_BYTES for _, array in arrays.values())
    if len(text) > MAX_JSON_BYTES or size > MAX_UNPACKED_BYTES:
        raise InputError(f"the {kind} is too large: {_SIZE_LIMIT}")
    return text, dict(arrays.values())


def load_document[Document](path: PathLike, kind: str, schema: type[Document]) -> Document:
    """Read a document of the given `kind`, migrate it, and validate it against `schema`.

    Pydantic checks the field types, and `__post_init__` methods check the values. Every
    failure raises `InputError`.
    """
    with _open_archive(path, kind) as archive:
        actual_kind = _validate_archive(path, archive)
        if actual_kind != kind:
            raise InputError(f"{path}: is a {actual_kind}, not a {kind}")

        @cache
        def read_array(name: str) -> Array:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise ValueError("arrays must contain only finite numbers")
            return array

        envelope = json.loads(
            _read_json_bytes(archive),
            object_hook=lambda node: read_array(node["$array"]) if "$array" in node else node,
        )
        content = migrate_content(kind, envelope["version"], envelope["content"])
        return cast(Document, _get_type_adapter(cast(Any, schema)).validate_python((content,))[0])


def detect_document_kind(path: PathLike) -> str | None:
    """Return the kind of the document at `path` from its content, or None for other files."""
    if not (os.path.isfile(path) and zipfile.is_zipfile(path)):  # noqa: PTH113 (It never raises.)
        return None
    with _open_archive(path, "document") as archive:
        return _validate_archive(path, archive) if _JSON_MEMBER in archive.namelist() else None


@contextmanager
def _open_archive(path: PathLike, kind: str) -> Iterator[zipfile.ZipFile]:
    """Open the zip at `path`, and translate every exception in the block to `InputError`."""
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except ValidationError as error:
        for details in error.errors():
            if isinstance(missing := details.get("ctx", {}).get("error"), UnregisteredNameError):
                raise InputError(f"{path}: {missing.file_message}") from error
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"][1:])) or "content"
        cause = first_error["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: damaged {kind}: {location}: {cause}") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:  # Parsers raise almost any exception type on corrupt data.
        raise InputError(f"{path}: not an HNet Viewer {kind}, or a damaged one: {error}") from error


def _validate_archive(path: PathLike, archive: zipfile.ZipFile) -> str:
    """Check the size limits, compression and format version, and return the document kind."""
    unpacked_size = sum(member.file_size for member in archive.infolist())
    text_size = archive.getinfo(_JSON_MEMBER).file_size
    if unpacked_size - text_size > MAX_UNPACKED_BYTES or text_size > MAX_JSON_BYTES:
        raise InputError(f"{path}: is too large when decompressed: {_SIZE_LIMIT}")
    if any(member.compress_type not in SAFE_COMPRESSION_METHODS for member in archive.infolist()):
        raise ValueError("the compression method must be Deflate or none")
    envelope = json.loads(_read_json_bytes(archive))
    if envelope["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: saved by a newer HNet Viewer (format {envelope['version']}; this one reads "
            f"up to {FORMAT_VERSION}). Upgrade to open it"
        )
    return str(envelope["kind"])


def _read_json_bytes(archive: zipfile.ZipFile) -> bytes:
    """Read the archive's JSON member, truncated to `MAX_JSON_BYTES`."""
    with archive.open(_JSON_MEMBER) as member:
        return member.read(MAX_JSON_BYTES)  # The size argument bounds decompression.


@cache
def _get_type_adapter(schema: Any) -> TypeAdapter[Any]:
    """Return a cached validator of `tuple[schema]`, so values must be wrapped in a 1-tuple."""
    # Wrapped in a tuple, because pydantic takes no configuration for a bare dataclass.
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, extra="forbid")
    return TypeAdapter(tuple[schema], config=config)
