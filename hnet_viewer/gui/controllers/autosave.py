"""Autosave and crash recovery.

Each window has a directory of workspace, lesson and recording files, and holds a lock file
beside it. A directory whose lock can be acquired belongs to no running window.
"""

import shutil
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QLockFile, QObject, QTimer

from hnet_viewer import storage
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state.dirty_tracker import TrackedDocument, has_same_content
from hnet_viewer.engine.state.file_loading import SUFFIXES
from hnet_viewer.engine.state.model_library import create_private_directory, get_data_directory
from hnet_viewer.engine.state.recording_draft import RecordingDraft
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.services import AppServices

type _Draft = TrackedDocument | RecordingDraft
_AUTOSAVE_DELAY_MS = 1000
_DRAFT_KINDS = frozendict({Workspace: "workspace", Lesson: "lesson", RecordingDraft: "recording"})
_DRAFT_SUFFIXES = SUFFIXES | {"recording": ".hrecording"}


class Autosave(QObject):
    """Writes unsaved drafts in the background, and recovers those of earlier runs."""

    def __init__(self, services: AppServices) -> None:
        super().__init__(services.controller)
        self._controller, self._inputs = services.controller, services.inputs
        self._write_queue = services.write_queue
        self._directory = get_data_directory() / "unsaved" / uuid.uuid4().hex
        self._lock: QLockFile | None = None
        self._written_drafts: dict[Path, _Draft] = {}
        self._abandoned_locks = {
            directory: lock
            for directory in self._directory.parent.glob("*/")
            if _list_autosaves(directory) and (lock := _acquire_lock(directory))
        }
        self._recoverable_paths = sorted(
            (*_list_autosaves(directory) for directory in self._abandoned_locks),
            key=lambda path: path.name,
        )
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.flush_drafts)
        self._controller.changed.connect(self._schedule_flush)
        self._inputs.changed.connect(self._schedule_flush)

    @property
    def has_recoverable_files(self) -> bool:
        """Whether an earlier run left autosave files that are neither restored nor discarded."""
        return bool(self._recoverable_paths)

    def flush_drafts(self) -> None:
        """Queue a write of all current drafts without waiting for the autosave delay."""
        self._timer.stop()
        self._write_queue.submit_write(partial(self._write_drafts, self._list_drafts()))

    def find_unwritten_drafts(self) -> list[TrackedDocument]:
        """Autosave now, and return the workspaces and lessons for which that failed."""
        self.flush_drafts()
        self._write_queue.wait_until_empty()
        return [
            draft
            for draft in self._controller.dirty_tracker.dirty_documents
            if not self._find_path(draft)
        ]

    def restore_drafts(
        self,
        open_document: Callable[[TrackedDocument], object],
        offer_recording: Callable[[RecordingDraft], object],
    ) -> None:
        """Load the recoverable files as drafts in a job.

        The newest workspace or lesson is passed to `open_document`, and the newest recording to
        `offer_recording`. Unreadable files are reported and stay on disk.
        """

        def on_loaded(results: dict[Path, _Draft | InputError]) -> None:
            drafts = {
                path: result
                for path, result in results.items()
                if not isinstance(result, InputError)
            }
            errors = [result for result in results.values() if isinstance(result, InputError)]
            recordings = [draft for draft in drafts.values() if isinstance(draft, RecordingDraft)]
            documents = [
                draft for draft in drafts.values() if not isinstance(draft, RecordingDraft)
            ]
            for document in documents:
                self._controller.dirty_tracker.mark_dirty(document)
            self._inputs.restore_recordings(recordings)
            self._delete_recoverable_files(list(drafts))
            if documents:
                open_document(documents[-1])
            if recordings:
                offer_recording(recordings[-1])
            if errors:
                summary = f"Restored {len(drafts)} of {len(results)} autosave files"
                self._controller.failed.emit(InputError(f"{summary}. {errors[0]}"))

        paths = self._recoverable_paths
        self._controller.jobs.start_job(
            "Restoring unsaved work",
            lambda job: {path: _read_draft(path) for path in paths},
            on_loaded,
            JobKind.RESTORE_DRAFTS,
        )

    def discard_recoverable_files(self) -> None:
        """Delete the autosave files of earlier runs."""
        self._delete_recoverable_files(self._recoverable_paths)

    def close(self) -> None:
        """Write the drafts and release the locks. The next run offers to restore the drafts."""
        self._controller.changed.disconnect(self._schedule_flush)
        self._inputs.changed.disconnect(self._schedule_flush)
        self.flush_drafts()
        self._write_queue.wait_until_empty()
        for directory, lock in (self._abandoned_locks | {self._directory: self._lock}).items():
            if not _list_autosaves(directory):
                shutil.rmtree(directory, ignore_errors=True)
            if lock:
                lock.unlock()

    def _list_drafts(self) -> list[_Draft]:
        documents, inputs = self._controller.dirty_tracker.dirty_documents, self._inputs
        return [
            *documents,
            *filter(None, [*inputs.unlearned_recordings, inputs.recording_snapshot]),
        ]

    def _delete_recoverable_files(self, paths: list[Path]) -> None:
        """Queue a write of the current drafts, followed by the deletion of `paths`."""
        drafts = self._list_drafts()
        self._recoverable_paths = [path for path in self._recoverable_paths if path not in paths]

        def delete_files() -> None:
            self._write_drafts(drafts)  # First, since `paths` may be their only copies.
            for path in paths:
                path.unlink(missing_ok=True)

        self._write_queue.submit_write(delete_files)

    def _schedule_flush(self) -> None:
        """Start the timer if there are drafts to write or delete. A running timer is not reset."""
        if not self._timer.isActive() and (self._written_drafts or self._list_drafts()):
            self._timer.start(_AUTOSAVE_DELAY_MS)

    def _find_path(self, draft: _Draft) -> Path | None:
        """Return the written file with the same content as `draft`, or None."""
        return next(
            (path for path, old in self._written_drafts.items() if _is_same_draft(old, draft)),
            None,
        )

    def _write_drafts(self, drafts: list[_Draft]) -> None:
        """Write `drafts`, then delete obsolete files if all succeeded. Runs in the write queue."""
        current_paths, errors = set(), []
        for index, draft in enumerate(drafts):
            try:
                current_paths.add(self._find_path(draft) or self._write_draft(draft, index))
            except (InputError, OSError) as error:  # The other drafts may still fit.
                errors.append(error)
        if errors:
            raise errors[0]
        for path in self._written_drafts.keys() - current_paths:
            path.unlink(missing_ok=True)
            del self._written_drafts[path]

    def _write_draft(self, draft: _Draft, index: int) -> Path:
        """Write `draft` to a new file, first acquiring the session's lock if necessary.

        `index` only makes the file name unique.
        """
        create_private_directory("unsaved")
        self._lock = self._lock or _acquire_lock(self._directory)
        if not self._lock:
            raise OSError(
                f"{self._directory.parent}: cannot create a lock file; the disk may be full"
            )
        self._directory.mkdir(exist_ok=True)
        kind = _DRAFT_KINDS[type(draft)]
        path = self._directory / f"{time.time_ns()}-{index}{_DRAFT_SUFFIXES[kind]}"
        storage.save_document(path, kind, draft, compress=False)
        self._written_drafts[path] = draft
        return path


def _acquire_lock(directory: Path) -> QLockFile | None:
    """Lock `directory` without waiting, replacing a stale lock. Return None on failure."""
    lock = QLockFile(f"{directory}.lock")
    lock.setStaleLockTime(0)  # Age does not make it stale.
    # Qt judges staleness by the file's content, which a crash can leave empty. Removal fails
    # while a running process holds the file.
    return lock if lock.tryLock(0) or (lock.removeStaleLockFile() and lock.tryLock(0)) else None


def _list_autosaves(directory: Path) -> list[Path]:
    """List the autosaves in `directory`, skipping hidden (incomplete) and foreign files."""
    return [path for path in directory.glob("[!.]*") if path.suffix in _DRAFT_SUFFIXES.values()]


def _is_same_draft(first: _Draft, second: _Draft) -> bool:
    if isinstance(first, RecordingDraft) or isinstance(second, RecordingDraft):
        return first is second
    return has_same_content(first, second)


def _read_draft(path: Path) -> _Draft | InputError:
    """Load the draft at `path`. An InputError is returned, not raised."""
    try:
        if path.suffix == _DRAFT_SUFFIXES["recording"]:
            return storage.load_document(path, "recording", RecordingDraft)
        return (Lesson if path.suffix == SUFFIXES["lesson"] else Workspace).load(path)
    except InputError as error:
        return error
