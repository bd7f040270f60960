"""In-memory identity that distinguishes an edited document from a different document."""

from dataclasses import field
from typing import Any


class DocumentId:
    """Identity shared by all copies that `dataclasses.replace` derives. It is not saved."""


def create_document_id_field() -> Any:
    """Return a dataclass field that defaults to a new `DocumentId` and is not serialized."""
    return field(default_factory=DocumentId, compare=False, repr=False, metadata={"exclude": True})
