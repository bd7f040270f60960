"""The library of user-trained models on disk: KEY.hmodel, with its metadata in KEY.json."""

import json
import os
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from hnet_viewer import storage
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES


@dataclass(frozen=True)
class LibraryEntry:
    """The metadata of one model in the library."""

    name: str
    refit_of: str = ""
    """The fingerprint of the model that this is a refit of. Empty once the user renames it."""


_ENTRY_ADAPTER = TypeAdapter(LibraryEntry)


def get_data_directory() -> Path:
    """Return the directory for models and autosaves: `HNET_DATA_DIR` or the platform's default."""
    override = os.environ.get("HNET_DATA_DIR")
    return (
        Path(override) if override else platformdirs.user_data_path("hnet-viewer", appauthor=False)
    )


def create_private_directory(name: str) -> Path:
    """Create the subdirectory `name` of the data directory with mode 0o700, and return it."""
    directory = get_data_directory() / name
    directory.mkdir(0o700, parents=True, exist_ok=True)
    return directory


def find_builtin_recipe(model: Model) -> str | None:
    """Return the recipe name if `model` is a pretrained model with any parameters, else None."""
    return next(
        (name for name in RECIPES if Model.default(name).fingerprint == model.fingerprint), None
    )


def compute_key(model: Model) -> str:
    """Return FINGERPRINT-HASH, where HASH covers the parameters that the model is stored with."""
    parameters = json.dumps(list(map(float, astuple(model.parameters))))
    return f"{model.fingerprint}-{zlib.crc32(parameters.encode()):08x}"


def get_fingerprint(key: str) -> str:
    """Return the model fingerprint that `key` starts with."""
    return key.partition("-")[0]


def get_model_path(key: str) -> Path:
    """Return the path of the model file of `key`."""
    return get_data_directory() / "models" / f"{key}.hmodel"


def read_entries() -> dict[str, LibraryEntry]:
    """Return the metadata of every model in the library, by key."""
    entries = {}
    for path in sorted(get_model_path("*").parent.glob("[!.]*.hmodel")):
        entries[path.stem] = LibraryEntry(path.stem)
        # A model with unreadable metadata is listed under its key.
        with suppress(OSError, ValueError):
            entries[path.stem] = _ENTRY_ADAPTER.validate_json(
                path.with_suffix(".json").read_bytes()
            )
    return entries


def migrate_keys() -> None:
    """Rename the entries of format 2, whose keys hashed only a part of the model."""
    for old_key, entry in read_entries().items():
        if "-" not in old_key:
            with suppress(OSError, InputError):  # Then it stays listed under `old_key`.
                key = compute_key(Model.load(get_model_path(old_key)))
                if not get_model_path(key).exists():
                    write_entry(key, entry, None)
                    get_model_path(old_key).rename(get_model_path(key))
                    delete_entry(old_key)


def write_entry(key: str, entry: LibraryEntry, model: Model | None) -> None:
    """Write the metadata `entry` under `key`, and the file of `model` unless it is None."""
    create_private_directory("models")
    with storage.atomic_write(get_model_path(key).with_suffix(".json")) as temporary_path:
        temporary_path.write_bytes(_ENTRY_ADAPTER.dump_json(entry))
    if model:
        model.save(get_model_path(key))


def delete_entry(key: str) -> None:
    """Delete the model file and metadata of `key`, if they exist."""
    for suffix in (".hmodel", ".json"):
        get_model_path(key).with_suffix(suffix).unlink(missing_ok=True)
