"""Opening and saving documents, and the list of recent files."""

from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from PyQt6.QtCore import QMimeData
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QWidget

from hnet_viewer.data.io.images import create_working_image
from hnet_viewer.data.io.video import is_video
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state.dirty_tracker import TrackedDocument
from hnet_viewer.engine.state.file_loading import SUFFIXES, is_dataset, load_file
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.panels.base import to_rgba_array
from hnet_viewer.gui.settings import open_settings
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.dialogs import StandardButton
from hnet_viewer.network.model import Model
from hnet_viewer.storage import DocumentId

MAX_RECENT_FILES = 8
Savable = TrackedDocument | Model


class _FileVersion(NamedTuple):
    """A path with the file's inode, size and modification time when it was last accessed."""

    path: Path
    signature: tuple[int, ...]

    @staticmethod
    def from_path(path: Path) -> _FileVersion:
        """Return the current version of `path`. Its signature is empty if `stat` fails."""
        try:
            status = path.stat()
        except OSError:
            return _FileVersion(path, ())
        return _FileVersion(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))


class DocumentController:
    """Opens and saves documents, tracks their files, and updates the window title."""

    def __init__(self, window: QWidget, services: AppServices) -> None:
        self._window, self._services, self._controller = window, services, services.controller
        services.inputs.changed.connect(self._update_title)
        self._file_versions: WeakKeyDictionary[DocumentId, _FileVersion] = WeakKeyDictionary()
        self._controller.changed.connect(self._update_title)
        self._update_title()

    def prompt_open(self, name_filter: str = dialogs.SUPPORTED_FILES_FILTER) -> None:
        """Show a file dialog with `name_filter`, and open the selected file."""
        if path := dialogs.choose_file(self._window, "Open", name_filter):
            self.open_path(path)

    def open_path(self, path: Path) -> None:
        """Open the dataset, video, image, model, workspace or lesson at `path` asynchronously."""
        if is_dataset(path):
            self._services.trainer.load_training_objects(path)
        elif is_video(path):
            self._services.inputs.play_video(path)
            _add_recent_file(path)
        else:
            on_loaded = partial(self._open_loaded_document, _FileVersion.from_path(path))
            self._controller.jobs.start_job(
                "Opening", lambda job: load_file(path), on_loaded, JobKind.LOAD_INPUT
            )

    @staticmethod
    def can_open_mime_data(data: QMimeData | None) -> bool:
        """Return whether dropped or pasted `data` contains an image or a local file."""
        return bool(data and (data.hasImage() or any(url.isLocalFile() for url in data.urls())))

    def open_mime_data(self, data: QMimeData | None) -> None:
        """Open the first local file in dropped or pasted `data`, or else its image."""
        urls = [url for url in (data.urls() if data else ()) if url.isLocalFile()]
        if urls:
            self.open_path(Path(urls[0].toLocalFile()))
        elif data and data.hasImage() and not (image := QImage(data.imageData())).isNull():
            self._controller.jobs.start_job(
                "Pasting",
                lambda job: _create_pasted_scene(image),
                self._services.inputs.show_scene,
                JobKind.LOAD_INPUT,
            )
        else:
            self._controller.failed.emit(InputError("The clipboard contains no image or file."))

    def save_document(self, reuse_path: bool = True) -> None:
        """Save the open lesson with its answers, or else the workspace.

        A workspace file that was opened while editing a lesson is saved too. If `reuse_path` is
        false, always ask for a file name ("Save as").
        """
        controller = self._controller
        self.save_lesson(reuse_path)
        if not controller.lesson_progress or (
            reuse_path and controller.workspace.document_id in self._file_versions
        ):
            self.save_workspace(reuse_path)

    def save_workspace(self, reuse_path: bool = True) -> None:
        """Save a snapshot of the workspace. See `save_to_file` for `reuse_path`."""
        self.save_to_file(self._controller.create_snapshot(), reuse_path)

    def save_lesson(self, reuse_path: bool = True) -> None:
        """Save the open lesson, if any. See `save_to_file` for `reuse_path`."""
        if lesson := self._services.lessons.create_snapshot():
            self.save_to_file(lesson, reuse_path)

    def save_model(self, model: Model | None = None) -> None:
        """Ask for a file name and save `model`, by default the current one."""
        if path := self._prompt_save_path("model"):
            self._start_save(model or self._controller.workspace.model, path)

    def resume_draft(self, draft: TrackedDocument) -> None:
        """Open the unsaved workspace or lesson `draft`, which remains marked as unsaved."""
        dirty_tracker = self._controller.dirty_tracker
        if isinstance(draft, Lesson):
            return self._services.lessons.open_lesson(draft, is_saved=False)
        self._services.inputs.stop_video()
        dirty_tracker.discard_changes(draft)
        self._controller.open_workspace(draft, self._controller.lesson_progress)
        dirty_tracker.mark_dirty(self._controller.workspace)
        return self._controller.changed.emit()

    def save_to_file(self, document: TrackedDocument, reuse_path: bool = True) -> None:
        """Save the workspace or lesson `document`, asking for a file name if necessary.

        With `reuse_path`, it goes to the file that it came from. The user must confirm that if
        the file has changed since this window last read or wrote it.
        """
        self._controller.jobs.wait_for_saves()
        version = self._file_versions.get(document.document_id) if reuse_path else None
        if version and version != _FileVersion.from_path(version.path):
            question = (
                f"{version.path.name} was modified or moved since you opened or saved it. "
                "Overwrite it? Choose No to save under another name."
            )
            answer = dialogs.ask_question(
                self._window, question, StandardButton.No, StandardButton.Yes, StandardButton.Cancel
            )
            if answer not in (StandardButton.Yes, StandardButton.No):
                return
            version = version if answer == StandardButton.Yes else None
        kind = "lesson" if isinstance(document, Lesson) else "workspace"
        if path := version.path if version else self._prompt_save_path(kind):
            self._start_save(document, path)

    def _start_save(self, document: Savable, path: Path) -> None:
        """Write `document` in a background job, then mark it as saved and post a message."""

        def write_file(job: object) -> _FileVersion:
            document.save(path)
            return _FileVersion.from_path(path)

        def on_saved(version: _FileVersion) -> None:
            if isinstance(document, Model):
                self._services.models.saved_keys.add(self._services.models.find_key(document))
            self._mark_saved(document, version)
            reminder = " Other work is not saved: see File ▸ Unsaved work."
            has_drafts = bool(self._controller.dirty_tracker.dirty_documents)
            self._controller.message_posted.emit(f"Saved {path.name}.{reminder * has_drafts}")

        self._controller.jobs.start_job("Saving", write_file, on_saved, JobKind.SAVE)

    def _prompt_save_path(self, kind: str) -> Path | None:
        return dialogs.choose_save_path(
            self._window, f"Save {kind}", kind, {SUFFIXES[kind]: kind.capitalize()}
        )

    def _open_loaded_document(self, version: _FileVersion, content: Scene | Savable) -> None:
        """Open the scene, model, workspace or lesson `content`; mark it as saved at `version`."""
        controller, services = self._controller, self._services
        if isinstance(content, Scene):
            services.inputs.show_scene(content)
        elif isinstance(content, Model):
            services.models.add_model(content, version.path.stem)
            controller.apply_edit(switch_model(controller.workspace, content))
        elif isinstance(content, Workspace):
            services.inputs.stop_video()
            # A listed model with other parameters gets no new entry.
            if not services.models.find_key(content.model):
                services.models.add_model(content.model, version.path.stem)
            # While a lesson is being edited, a workspace may be opened to become one of its steps.
            controller.open_workspace(
                content, controller.lesson_progress if services.lessons.is_editing else None
            )
            content = controller.workspace
        else:
            services.lessons.open_lesson(content)
        self._mark_saved(content, version)

    def _mark_saved(self, content: Scene | Savable, version: _FileVersion) -> None:
        """Record that `content` is stored in the file `version`, and add that to recent files."""
        _add_recent_file(version.path)
        if isinstance(content, Workspace | Lesson):
            self._file_versions[content.document_id] = version
            for step in content.steps if isinstance(content, Lesson) else ():
                self._controller.dirty_tracker.mark_clean(step.workspace, has_file=False)
            self._controller.dirty_tracker.mark_clean(content)
            self._controller.update_dirty_state()

    def _update_title(self) -> None:
        """Show the workspace's or else the lesson's file name, and flag any unsaved work."""
        controller = self._controller
        version = self._file_versions.get(controller.workspace.document_id)
        if not version and controller.lesson_progress:
            version = self._file_versions.get(controller.lesson_progress.lesson.document_id)
        name = version.path.name.replace("[*]", "[*][*]") if version else ""
        title = f"{name}[*] – HNet Viewer" if name else "HNet Viewer[*]"
        is_modified = bool(
            controller.dirty_tracker.dirty_documents or self._services.inputs.has_unlearned_views
        )
        if (title, is_modified) != (self._window.windowTitle(), self._window.isWindowModified()):
            self._window.setWindowTitle(title)  # Each call goes to the window manager.
            self._window.setWindowModified(is_modified)


def _create_pasted_scene(image: QImage) -> Scene:
    return Scene.from_working_image(create_working_image(to_rgba_array(image)), "Pasted image")


def describe_draft(draft: TrackedDocument) -> str:
    """Return a short noun phrase that identifies `draft` in menus and dialogs."""
    if isinstance(draft, Lesson):
        return f"the lesson “{draft.title}”"
    names = dict.fromkeys(
        [draft.input_scene.name, draft.canvas.name, "a baseline" if draft.baseline else ""]
    )
    return " and ".join(filter(None, names)) or "a workspace"


def get_recent_files() -> list[Path]:
    """Return the recently opened or saved paths, newest first."""
    return [Path(name) for name in open_settings().value("recent", [], list)]


def _add_recent_file(path: Path) -> None:
    paths = dict.fromkeys([path.resolve(), *get_recent_files()])
    open_settings().setValue(
        "recent", [str(recent_path) for recent_path in paths][:MAX_RECENT_FILES]
    )
