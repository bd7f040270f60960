"""Tracking of unsaved changes, including those of documents that are no longer displayed.

Every state is passed to `DirtyTracker.record_state`, which retains the latest version of
each document ID while it differs from the saved file or sample. The tracker therefore does
not need to know why a document was replaced.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.state.comparison import describe_differences, is_deep_equal
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.storage import DocumentId

type TrackedDocument = Workspace | Lesson
type _Component = TrackedDocument | Scene


class DirtyTracker:
    """The workspaces, lessons, scenes and baselines that have unsaved changes."""

    def __init__(self) -> None:
        self._clean_versions: WeakKeyDictionary[DocumentId, _Component | None] = WeakKeyDictionary()
        self._dirty_owners: dict[DocumentId, TrackedDocument] = {}

    @property
    def dirty_documents(self) -> list[TrackedDocument]:
        """The workspaces and lessons that contain all unsaved changes, oldest first."""
        return list({id(document): document for document in self._dirty_owners.values()}.values())

    def is_dirty(self, document: TrackedDocument) -> bool:
        """Return whether any component of `document` has unsaved changes."""
        return any(
            component.document_id in self._dirty_owners for component in _list_components(document)
        )

    def record_state(self, document: TrackedDocument) -> None:
        """Record the current state of `document`, and update which components are dirty."""
        for component in _list_components(document):
            if isinstance(component, Scene):
                if component.document_id not in self._clean_versions:
                    self._clean_versions[component.document_id] = _copy_with_new_id(component)
            elif (
                component is document
                and isinstance(document, Workspace)
                and document.document_id not in self._clean_versions
            ):
                continue  # Parameter changes count only in a workspace that has a file.
            self._dirty_owners.pop(component.document_id, None)
            if not has_same_content(component, self._clean_versions.get(component.document_id)):
                self._dirty_owners[component.document_id] = document

    def mark_clean(self, document: TrackedDocument, has_file: bool = True) -> None:
        """Record that `document` was saved, or loaded from a file or a lesson step.

        If `has_file` is false, only its scenes and baseline are marked, not `document` itself.
        """
        for component in _list_components(document):
            if has_file or component is not document:
                self._clean_versions[component.document_id] = _copy_with_new_id(component)
        for document_id, owner in list(self._dirty_owners.items()):
            component = next(
                candidate
                for candidate in _list_components(owner)
                if candidate.document_id is document_id
            )
            if has_same_content(component, self._clean_versions.get(document_id)):
                del self._dirty_owners[document_id]

    def mark_dirty(self, document: TrackedDocument) -> None:
        """Mark every component of `document` as unsaved, regardless of its content."""
        self._clean_versions.update(
            (component.document_id, None) for component in _list_components(document)
        )
        self.record_state(document)

    def discard_changes(self, document: TrackedDocument) -> None:
        """Stop tracking the unsaved changes of `document`, which may be a baseline."""
        for document_id, owner in list(self._dirty_owners.items()):
            if owner is document or document_id is document.document_id:
                del self._dirty_owners[document_id]


def _list_components(document: TrackedDocument) -> list[_Component]:
    """Return `document` and those of its parts that have their own document ID."""
    if isinstance(document, Lesson):
        return [document]
    return [document, document.scene, document.context.drawing, *filter(None, [document.baseline])]


def _copy_with_new_id(component: _Component) -> _Component:
    """Return a copy that does not reference the original ID, which is a weak dictionary key."""
    return replace(component, document_id=DocumentId())


def has_same_content(a: _Component, b: _Component | None) -> bool:
    """Return whether `a` and `b` are equal in everything that counts as an unsaved change."""
    if isinstance(a, Scene) and isinstance(b, Scene):
        return is_deep_equal(a.items, b.items)
    if isinstance(a, Workspace) and isinstance(b, Workspace):
        return a.baseline is b.baseline and not describe_differences(a, b)
    return a == b
