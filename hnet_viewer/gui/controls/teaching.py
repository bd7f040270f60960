"""Interactive learning: teach a class from a box or a video, and correct detections."""

from collections.abc import Callable, Sequence
from functools import partial

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QIcon, QPixmap
from PyQt6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.object_set import MAX_LABEL_LENGTH, validate_box
from hnet_viewer.display.profiles import render_thumbnail
from hnet_viewer.engine.displayed_panels import list_displayed_specs
from hnet_viewer.engine.state.recording_draft import RecordingDraft
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.errors import InputError
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controls.scene_editor import SceneEditor
from hnet_viewer.gui.main_window.message_bar import ButtonCallbacks, MessageBar
from hnet_viewer.gui.panels.base import to_qimage
from hnet_viewer.gui.panels.scene import ScenePanel
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_check_box,
    create_label,
    create_popup_button,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_form
from hnet_viewer.network.recording import Recording

type BoxedViews = Sequence[tuple[Array, Box]]


class TeachingControls(QWidget):
    """Buttons and dialogs that teach a new class and mark missed or false detections."""

    def __init__(self, services: AppServices, messages: MessageBar) -> None:
        super().__init__()
        controller = self._controller = services.controller
        self._services, self._messages = services, messages
        self._last_label = ""
        self._is_correction = self._is_hint_shown = False
        teach_button = create_button(
            "teach",
            "Teach an object…",
            self.start_box_selection,
            "Draw a box around an object, and name its class (Ctrl+T)",
        )
        theme.highlight_button(teach_button)
        missed_button = create_button(
            "this_too",
            "Add missed object…",
            partial(self.start_box_selection, True),
            "Draw a box around an undetected object of a known class",
        )
        false_positive_button = create_button(
            "not_this",
            "Mark false positive",
            self._reject_selected_detection,
            "Retrain with the selected detection as a negative example",
        )
        self.setLayout(
            create_column(
                teach_button,
                missed_button,
                false_positive_button,
                create_popup_button(
                    "edit_scene", "Edit the scene", SceneEditor(controller), self._get_scene_right_x
                ),
                spacing=3,
            )
        )
        controller.scene_tools.box_drawn.connect(self._on_box_drawn)
        controller.false_positive_marked.connect(self._reject_detection)

    def _get_scene_right_x(self) -> int | None:
        """Return the global x of the right edge of the displayed scene panels, if there are any."""
        panels = window.findChildren(ScenePanel) if (window := self.window()) else []
        edges = (p.mapToGlobal(p.rect().topRight()).x() for p in panels if p.isVisible())
        return max(edges, default=None)

    def start_box_selection(self, is_correction: bool = False) -> None:
        """Pause any video and ask for a box: of a missed object if `is_correction`, or to teach."""
        self._is_correction = is_correction
        self._services.inputs.set_paused(True)
        controller = self._controller
        shows_scene = any(s.id == "detections" for s in list_displayed_specs(controller.workspace))
        if not (controller.lesson_progress and shows_scene):  # A step keeps its layout.
            controller.show_tab("detection")
        controller.scene_tools.set_tool("box")
        self._messages.show_message("Drag a box tightly around the object.")

    def _on_box_drawn(self, drawn_box: Box) -> None:
        """Validate the box and teach it, or offer to record if it is a new object in a video."""
        scene, inputs = self._controller.workspace.input_scene, self._services.inputs
        # Tracking uses the working size.
        can_record = inputs.video_player and not self._is_correction
        image, drawn_box = (
            (scene.image, drawn_box) if can_record else scene.render_for_box(drawn_box)
        )
        try:
            box = validate_box(drawn_box, image.shape)
        except InputError as error:
            return self._controller.failed.emit(error)
        self._messages.hide()
        if not can_record:
            self._prompt_and_teach([(image, box)])
            return None
        self._controller.scene_tools.tracked_box = box
        actions: ButtonCallbacks = {
            "Record": partial(self._start_recording, image, box),
            "Learn this frame only": partial(self._prompt_and_teach, [(image, box)]),
        }
        return self._messages.show_message(
            "Press Record, then rotate and move the object slowly.", actions
        )

    def teach_recording(self, recording: RecordingDraft) -> None:
        """Ask for the class of `recording` and teach it. Until then it counts as unsaved work."""
        self._messages.dismiss_message()  # The message may refer to this recording.
        discard = partial(self._services.inputs.discard_recordings, recording)
        if not self._prompt_and_teach(recording.get_views(), discard):
            self.offer_recording(recording)

    def offer_recording(self, recording: RecordingDraft) -> None:
        """Show a message with buttons that teach or discard `recording`."""
        self._messages.show_message(
            "The recording is not learned yet. It is under File ▸ Unsaved work.",
            {
                "Name it…": partial(self.teach_recording, recording),
                "Discard": partial(self._services.inputs.discard_recordings, recording),
            },
        )

    def _start_recording(self, image: Array, box: Box) -> None:
        inputs = self._services.inputs
        inputs.start_recording(Recording(image, box))

        def finish_recording() -> None:
            inputs.set_paused(True)
            inputs.stop_recording()  # A no-op if closing the video has already stopped it.
            self.teach_recording(inputs.unlearned_recordings[-1])

        def interrupt_recording() -> None:
            inputs.stop_recording()
            self._controller.message_posted.emit(
                "The recording has stopped. It is under File ▸ Unsaved work."
            )

        self._messages.show_message(
            "Recording. The pink box tracks the object. If the box disappears, move the object "
            "back into view.",
            {"Stop": finish_recording},
            on_dismiss=interrupt_recording,
        )

    def _prompt_and_teach(
        self, views: BoxedViews, on_learned: Callable[[], object] | None = None
    ) -> bool:
        """Ask for the class of `views`, queue the learning job, and return whether it was queued.

        `on_learned` is given only for recordings, which are never corrections.
        """
        is_correction = self._is_correction and not on_learned
        model, trainer = self._controller.workspace.model, self._services.trainer
        self._controller.scene_tools.tracked_box = None
        label_choice = ValueComboBox(
            "class_name", "Class", {class_name: class_name for class_name in model.labels}
        )
        label_choice.setEditable(not is_correction)
        if not is_correction:
            label_choice.setCompleter(None)  # It would complete "tea" to "teapot".
        label_choice.setCurrentText(self._last_label if is_correction else "")
        from_scratch_box = create_check_box("teach_alone", "Start a new model with only this class")
        hint = create_label(
            "Uncheck any view that does not show the object well." if len(views) > 1 else "",
            muted=True,
        )
        view_list = _ViewChecklist(views)
        from_scratch_box.setEnabled(not is_correction)
        items = create_form(label_choice), (view_list, 1), hint, from_scratch_box

        def validate_fields() -> str:
            if not label_choice.currentText().strip():
                return "Enter a class name."
            return "" if view_list.checked_views else "Check at least one view."

        is_accepted = dialogs.run_form_dialog(
            self, "naming", "Teach an object", *items, validate=validate_fields
        )
        if is_accepted:
            self._last_label = label_choice.currentText().strip()[:MAX_LABEL_LENGTH]
            if is_correction:
                trainer.correct_detection(*view_list.checked_views[0], self._last_label, True)
            else:
                trainer.teach_class(
                    view_list.checked_views,
                    self._last_label,
                    from_scratch_box.isChecked(),
                    on_learned,
                )
        self._services.inputs.set_paused(False)
        return is_accepted

    def _reject_selected_detection(self) -> None:
        selection = self._controller.workspace.view_state.selection
        if isinstance(selection, ObjectSelection):
            self._reject_detection(selection)
        else:
            self._messages.show_message(
                "Click the false positive first.", on_dismiss=self._on_hint_dismissed
            )
            self._is_hint_shown = True

    def _on_hint_dismissed(self) -> None:
        self._is_hint_shown = False

    def _reject_detection(self, selection: ObjectSelection) -> None:
        """Learn the peak of the same class that is nearest to `selection` as a false positive."""
        if self._is_hint_shown:
            self._messages.dismiss_message()
        if output := self._controller.output:
            class_peaks = (
                peak for peak in output.network_output.result.peaks if peak.label == selection.label
            )
            if nearest := min(
                class_peaks,
                key=lambda peak: abs(peak.x - selection.x) + abs(peak.y - selection.y),
                default=None,
            ):
                image, box = output.workspace.input_scene.render_for_box(nearest.box)
                self._services.trainer.correct_detection(image, box, nearest.label, False)
                self._controller.update_view(selection=None)


class _ViewChecklist(QListWidget):
    """Checkable thumbnails of the views to learn."""

    def __init__(self, views: BoxedViews) -> None:
        super().__init__()
        name_widget(self, "views", "Views")
        self._views = views
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setIconSize(QSize(72, 72))
        self.setMinimumSize(*((660, 330) if len(views) > 1 else (300, 96)))
        for image, box in views:
            x0, y0, x1, y1 = map(int, validate_box(box, image.shape))
            pixels = render_thumbnail(image[y0:y1, x0:x1], 72)
            item = QListWidgetItem(QIcon(QPixmap.fromImage(to_qimage(pixels).copy())), "", self)
            item.setCheckState(Qt.CheckState.Checked)

    @property
    def checked_views(self) -> BoxedViews:
        """The views whose thumbnails are checked."""
        items = map(self.item, range(len(self._views)))
        return [
            view
            for view, item in zip(self._views, items, strict=True)
            if item and item.checkState() == Qt.CheckState.Checked
        ]
