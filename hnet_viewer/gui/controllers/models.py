"""The list of the user's models, which all windows share through the data directory."""

from collections.abc import Callable
from itertools import count

from PyQt6.QtCore import QObject, pyqtSignal

from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state import model_library, model_names
from hnet_viewer.engine.state.model_library import LibraryEntry, compute_key, find_builtin_recipe
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controllers.write_queue import WriteQueue
from hnet_viewer.network.model import Model

UNLISTED_MODEL_NAME = "Unlisted model"


class ModelListController(QObject):
    """The user's model list. Changes apply at once and are written in the background."""

    changed = pyqtSignal()

    def __init__(self, controller: WorkspaceController, write_queue: WriteQueue) -> None:
        super().__init__(controller)
        self._controller, self._write_queue = controller, write_queue
        model_library.migrate_keys()
        self.listings = model_library.read_entries()
        self.unwritten_models: dict[str, Model] = {}
        """Listed models that are not on disk, by key."""
        self.saved_keys: set[str | None] = set()
        """Keys of the models that the user has saved to separate files."""
        self._pending_writes: dict[str, LibraryEntry | None] = {}  # By key. None is a deletion.
        # By fingerprint, so that undo can restore them.
        self._removed_listings: dict[str, LibraryEntry] = {}
        self._last_used_keys: dict[str, str] = {}  # By fingerprint.
        self._own_refit_keys: set[str] = set()
        self._foreign_deletions: set[str] = set()  # Keys that another window has deleted.
        controller.observe_value(lambda workspace: workspace.model, self._track_current_model)

    def find_key(self, model: Model) -> str | None:
        """Return the key or pretrained recipe name that has the weights of `model`, or None.

        Of entries that differ only in their parameters, an exact match wins, then the last used.
        """
        if key := self._find_exact_key(model):
            return key
        if (key := self._last_used_keys.get(model.fingerprint, "")) in self.listings:
            return key
        keys = (
            key for key in self.listings if model_library.get_fingerprint(key) == model.fingerprint
        )
        return find_builtin_recipe(model) or next(keys, None)

    def get_display_name(self, model: Model) -> str:
        """Return the name under which `model` appears in the model list."""
        key = self.find_key(model) or UNLISTED_MODEL_NAME
        return self.listings[key].name if key in self.listings else key.capitalize()

    def refresh_listings(self) -> None:
        """Reload the list from disk, to pick up changes by other windows."""
        # Copy before reading the disk, so that a write that completes in between is not missed.
        pending, model = self._pending_writes.copy(), self._controller.workspace.model
        merged = model_library.read_entries() | pending
        listings = {key: listing for key, listing in merged.items() if listing}
        current_key = self.find_key(model)
        for key in self.listings.keys() - listings.keys():
            if key == current_key:  # It is in use here, so closing must offer to save it.
                listings[key] = self._pending_writes[key] = self.listings[key]
                self.unwritten_models[key] = model
                self._foreign_deletions.add(key)
            else:
                self._removed_listings[model_library.get_fingerprint(key)] = self.listings[key]
        if listings != self.listings:
            self.listings = listings
            self.changed.emit()

    def add_model(self, model: Model, name: str) -> None:
        """Add `model` as `name`, unless an entry has both its weights and its parameters."""
        self.refresh_listings()
        if not self._find_exact_key(model):
            self._store_entry(compute_key(model), LibraryEntry(self._make_unique_name(name)), model)

    def add_refit(self, model: Model, original: Model) -> None:
        """Add `model`, replacing this window's earlier refits of `original` unless renamed."""
        self.refresh_listings()
        if self.find_key(model):
            return
        parent = self.listings.get(self.find_key(original) or "")
        base = (parent and parent.refit_of) or original.fingerprint
        replaced = tuple(
            key
            for key, listing in self.listings.items()
            if key in self._own_refit_keys and listing.refit_of == base
        )
        name = model_names.append_suffix(self.get_display_name(original), "refitted")
        self._own_refit_keys.add(key := compute_key(model))
        self._store_entry(
            key, LibraryEntry(self._make_unique_name(name, *replaced), base), model, replaced
        )

    def rename_model(self, model: Model, name: str) -> None:
        """Rename the entry of `model`, or add it as `name` if it has none."""
        self.refresh_listings()
        if (key := self.find_key(model)) and key in self.listings:
            self._store_entry(
                key, LibraryEntry(self._make_unique_name(name, key)), self.unwritten_models.get(key)
            )
        else:
            self.add_model(model, name)

    def delete_model(self, key: str) -> None:
        """Remove the entry `key` and queue the deletion of its files."""
        self._remove_entry(key)
        self._write_queue.submit_write(lambda: self._delete_files(key))
        self.changed.emit()

    def finish_writes(self) -> None:
        """Wait for the queued writes, and retry any that failed, in case there is space now."""
        self._write_queue.wait_until_empty()
        for key, listing in self._pending_writes.copy().items():
            if listing and key not in self._foreign_deletions:
                self._store_entry(key, listing, self.unwritten_models.get(key))
        self._write_queue.wait_until_empty()

    def load_model(self, key: str, on_loaded: Callable[[Model], object]) -> None:
        """Load the model `key` in a job, and pass it to `on_loaded`."""
        unwritten_model = self.unwritten_models.get(key)
        self._controller.jobs.start_job(
            "Loading model",
            lambda job: unwritten_model or Model.load(model_library.get_model_path(key)),
            on_loaded,
            JobKind.LOAD_MODEL,
        )

    def _find_exact_key(self, model: Model) -> str | None:
        """Return the key or pretrained recipe that has the weights and parameters of `model`."""
        if (key := compute_key(model)) in self.listings:
            return key
        recipe = find_builtin_recipe(model)
        return recipe if recipe and model.parameters == Model.default(recipe).parameters else None

    def _track_current_model(self, model: Model) -> None:
        """Record the key of `model`, or restore its removed entry, as after an undo."""
        if key := self.find_key(model):
            self._last_used_keys[model.fingerprint] = key
        elif listing := self._removed_listings.pop(model.fingerprint, None):
            self.add_model(model, listing.name)

    def _store_entry(
        self, key: str, listing: LibraryEntry, model: Model | None, replaced: tuple[str, ...] = ()
    ) -> None:
        """Update the list and queue the write. The `replaced` files are deleted if it succeeds."""
        for old_key in replaced:
            self._remove_entry(old_key)
        self.listings[key] = self._pending_writes[key] = listing
        if model:
            self.unwritten_models[key] = model

        def write_entry() -> None:
            model_library.write_entry(key, listing, model)
            if self._pending_writes.get(key) is listing:
                self.unwritten_models.pop(key, None)
                del self._pending_writes[key]
            for old_key in replaced:
                self._delete_files(old_key)

        self._write_queue.submit_write(write_entry)
        self.changed.emit()

    def _remove_entry(self, key: str) -> None:
        """Remove `key` from the list and mark it for deletion, without deleting its files."""
        if listing := self.listings.pop(key, None):
            self._removed_listings[model_library.get_fingerprint(key)] = listing
        self._pending_writes[key] = None
        self.unwritten_models.pop(key, None)

    def _delete_files(self, key: str) -> None:
        """Delete the files of `key`, and clear its pending entry unless a new write is queued."""
        model_library.delete_entry(key)
        if self._pending_writes.get(key) is None:
            self._pending_writes.pop(key, None)

    def _make_unique_name(self, name: str, *ignored_keys: str) -> str:
        """Return `name`, numbered if an entry outside `ignored_keys` already has it."""
        used_names = {
            candidate.name for key, candidate in self.listings.items() if key not in ignored_keys
        }
        names = (f"{name} ({number})" if number > 1 else name for number in count(1))
        return next(candidate for candidate in names if candidate not in used_names)
