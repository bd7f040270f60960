"""The schema of the saved files. `python -m tests.formats` records the current format."""

import dataclasses
import json
import typing
import zlib
from pathlib import Path

import numpy as np

from hnet_viewer.engine.state.recording_draft import RecordingDraft
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.storage.migrations import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
SNAPSHOT_PATH = FIXTURE_DIRECTORY / f"schema-{FORMAT_VERSION}.json"


def get_stored_fields(cls):
    return [field for field in dataclasses.fields(cls) if not field.metadata.get("exclude")]


def describe_type(annotation, schema):
    """Format a type independently of Python's `repr`, and add its dataclasses to `schema`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return describe_type(annotation.__value__, schema)
    if annotation is Ellipsis:
        return "..."
    if annotation is type(None):
        return "None"
    if origin is np.ndarray:
        return "Array"
    if origin is typing.Annotated:
        return describe_type(arguments[0], schema)
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is typing.Union:
        return " | ".join(describe_type(member, schema) for member in arguments)
    if origin:
        return f"{origin.__name__}[{', '.join(describe_type(a, schema) for a in arguments)}]"
    if dataclasses.is_dataclass(annotation) and annotation.__name__ not in schema:
        hints = typing.get_type_hints(annotation)
        fields = schema[annotation.__name__] = {}
        for field in get_stored_fields(annotation):
            default = "" if field.default is dataclasses.MISSING else f" = {field.default!r}"
            fields[field.name] = describe_type(hints[field.name], schema) + default
    return annotation.__name__


def build_schema():
    """Return the type and default of every stored field. A lesson nests most other kinds."""
    describe_type(Lesson, schema := {})
    describe_type(RecordingDraft, schema)
    return schema


def flatten_values(node, path=""):
    """Return every stored value by its path, with an array as dtype, shape and checksum."""
    if dataclasses.is_dataclass(node):
        children = {field.name: getattr(node, field.name) for field in get_stored_fields(node)}
    elif isinstance(node, tuple | frozenset):
        children = dict(enumerate(node if isinstance(node, tuple) else sorted(node)))
    elif isinstance(node, np.ndarray):
        return {path: f"{node.dtype} {node.shape} {zlib.crc32(node.tobytes()):x}"}
    else:
        return {path: node}
    leaves = (flatten_values(child, f"{path}.{key}".lstrip(".")) for key, child in children.items())
    return {**leaf for leaf in leaves} or {path: []}


if __name__ == "__main__":
    SNAPSHOT_PATH.write_text(json.dumps(build_schema(), indent=1) + "\n")
