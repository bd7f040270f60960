"""Thumbnail list of a lesson's steps, for reordering, duplicating and deleting them."""

from functools import lru_cache, partial
from textwrap import shorten
from typing import override

from PyQt6.QtCore import QSignalBlocker, QSize, Qt
from PyQt6.QtGui import QDropEvent, QIcon, QPixmap
from PyQt6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from hnet_viewer.engine.pipeline.field_runner import prepare_still_image
from hnet_viewer.engine.teaching.lessons import LessonStep
from hnet_viewer.engine.teaching.markup import strip_markup
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.widgets.basic import create_icon_button, name_widget
from hnet_viewer.gui.widgets.layouts import create_column, create_row

_THUMBNAIL_SIZE = QSize(112, 64)
_RENDER_SIZE = QSize(448, 256)


@lru_cache(maxsize=512)
def _shorten_caption(caption: str) -> str:
    return shorten(strip_markup(caption, "[formula]"), 36, placeholder="…")


class _StepListWidget(QListWidget):
    """List that reports a drag and drop to the lesson controller instead of moving its items."""

    def __init__(self, lessons: LessonController) -> None:
        super().__init__()
        name_widget(self, "lesson_steps", "Steps")
        self._lessons = lessons
        self.setIconSize(_THUMBNAIL_SIZE)
        self.setWordWrap(True)
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        self.currentRowChanged.connect(lessons.go_to_step)

    @override
    def dropEvent(self, event: QDropEvent | None) -> None:
        if event:
            target_row = self.indexAt(event.position().toPoint()).row()
            self._lessons.move_step(target_row % self.count())
            event.setDropAction(Qt.DropAction.IgnoreAction)


class StepList(QWidget):
    """Sidebar with a thumbnail for each step, visible while the lesson is being edited."""

    def __init__(self, lessons: LessonController) -> None:
        super().__init__()
        self._lessons, self._list = lessons, _StepListWidget(lessons)
        self._renderer: OffscreenRenderer | None = None
        self._pending_workspace: Workspace | None = None
        self._thumbnails: dict[int, tuple[Workspace, QIcon]] = {}
        button_row = create_row(
            create_icon_button(
                "lesson_up", "Move the step up", "arrow-up", partial(self._move_step, -1)
            ),
            create_icon_button(
                "lesson_down", "Move the step down", "arrow-down", partial(self._move_step, 1)
            ),
            create_icon_button(
                "lesson_duplicate",
                "Duplicate the step",
                "content-duplicate",
                lessons.duplicate_step,
            ),
            None,
            create_icon_button(
                "lesson_delete", "Delete the step", "delete-outline", lessons.delete_step
            ),
        )
        self.setLayout(create_column((self._list, 1), button_row, spacing=2))
        self.setFixedWidth(2 * _THUMBNAIL_SIZE.width() + 10)
        if scroll_bar := self._list.verticalScrollBar():
            scroll_bar.valueChanged.connect(self._render_next_thumbnail)
        lessons.changed.connect(self._update_items)
        self.hide()

    def _move_step(self, offset: int) -> None:
        """Reorder the lesson by moving the current step by `offset` positions."""
        self._lessons.move_step(self._lessons.step_index + offset)

    def _get_edited_steps(self) -> tuple[LessonStep, ...]:
        """Return all steps of the lesson in edit mode, and () otherwise."""
        lesson = self._lessons.lesson
        return lesson.steps if lesson and self._lessons.is_editing else ()

    def _update_items(self) -> None:
        """Synchronize the list with the steps, and start rendering the next missing thumbnail."""
        steps = self._get_edited_steps()
        self.setVisible(bool(steps))
        self._thumbnails = {
            id(s.workspace): self._thumbnails[id(s.workspace)]
            for s in steps
            if id(s.workspace) in self._thumbnails
        }
        placeholder = QPixmap(_THUMBNAIL_SIZE)
        placeholder.fill(Qt.GlobalColor.gray)
        with QSignalBlocker(self._list):
            while self._list.count() > len(steps):
                self._list.takeItem(len(steps))
            for index, step in enumerate(steps):
                item = self._list.item(index) or QListWidgetItem(self._list)
                item.setText(f"{index + 1}  {_shorten_caption(step.caption)}")
                item.setIcon(
                    self._thumbnails.get(id(step.workspace), (None, QIcon(placeholder)))[1]
                )
                item.setSizeHint(_THUMBNAIL_SIZE + QSize(0, 6))
            self._list.setCurrentRow(self._lessons.step_index)
        self._render_next_thumbnail()

    def _render_next_thumbnail(self) -> None:
        """Start rendering the first missing thumbnail in the visible rows, one at a time."""
        if self._pending_workspace:
            return
        first_row = max(self._list.indexAt(self._list.rect().topLeft()).row(), 0)
        row_count = (self.window() or self).height() // _THUMBNAIL_SIZE.height()
        visible_steps = self._get_edited_steps()[first_row : first_row + row_count]
        self._pending_workspace = next(
            (s.workspace for s in visible_steps if id(s.workspace) not in self._thumbnails), None
        )
        if self._pending_workspace:
            if not self._renderer:
                self._renderer = OffscreenRenderer(_RENDER_SIZE, parent=self)
                self._renderer.finished.connect(self._on_thumbnail_rendered)
            self._renderer.start_rendering(prepare_still_image(self._pending_workspace))
        elif self._renderer:
            self._renderer.release_resources()
            self._renderer = None

    def _on_thumbnail_rendered(self) -> None:
        if self._renderer and self._pending_workspace:
            smooth = Qt.TransformationMode.SmoothTransformation
            thumbnail = self._renderer.to_image().scaledToWidth(2 * _THUMBNAIL_SIZE.width(), smooth)
            self._thumbnails[id(self._pending_workspace)] = (
                self._pending_workspace,
                QIcon(QPixmap.fromImage(thumbnail)),
            )
            self._pending_workspace = None
            self._update_items()
