"""Versioned document files, atomic writes, and the location of built-in resources."""

from hnet_viewer.storage.document_id import DocumentId, create_document_id_field
from hnet_viewer.storage.files import (
    RESOURCE_DIRECTORY,
    PathLike,
    atomic_write,
    check_savable,
    open_file,
)
from hnet_viewer.storage.serialization import (
    detect_document_kind,
    encode_document,
    load_document,
    save_document,
)

__all__ = [
    "RESOURCE_DIRECTORY",
    "DocumentId",
    "PathLike",
    "atomic_write",
    "check_savable",
    "create_document_id_field",
    "detect_document_kind",
    "encode_document",
    "load_document",
    "open_file",
    "save_document",
]
