"""On-disk copies of the clutter images that library models were trained on, as DIGEST.hclutter."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from hnet_viewer import storage
from hnet_viewer.data.clutter_sources import ClutterImages, ClutterSource
from hnet_viewer.engine.state import model_library
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model

_DIRECTORY = "clutter"


def save_clutter(model: Model) -> None:
    """Write the images of `model` that are in memory and not yet on disk."""
    for source in model.clutter_sources:
        if source.images and not _get_path(source.digest).exists():
            model_library.create_private_directory(_DIRECTORY)
            storage.save_document(
                _get_path(source.digest), "clutter", source.images, compress=False
            )


def restore_clutter(model: Model) -> Model:
    """Return `model` with those of its missing images that are on disk."""
    return replace(model, clutter_sources=tuple(map(_load_source, model.clutter_sources)))


def delete_unused_clutter() -> None:
    """Delete the clutter files that no model in the library references."""
    if paths := set((model_library.get_data_directory() / _DIRECTORY).glob("[!.]*.hclutter")):
        for key in model_library.read_entries():
            with suppress(InputError):  # A model that cannot be loaded cannot be refitted either.
                paths -= set(map(_get_path, _read_digests(model_library.get_model_path(key))))
        for path in paths:
            path.unlink(missing_ok=True)


def _load_source(source: ClutterSource) -> ClutterSource:
    """Return `source` with its stored images, or unchanged if it has some or loading fails."""
    if not source.images:
        with suppress(InputError):  # A missing or damaged copy makes the refit ask for the images.
            images = storage.load_document(_get_path(source.digest), "clutter", ClutterImages)
            return replace(source, images=images)
    return source


@cache
def _read_digests(model_path: Path) -> tuple[str, ...]:
    """Load the model at `model_path` and return its clutter digests, cached by path."""
    return tuple(source.digest for source in Model.load(model_path).clutter_sources)


def _get_path(digest: str) -> Path:
    return model_library.get_data_directory() / _DIRECTORY / f"{digest}.hclutter"
