"""Thumbnail list of the inputs, with multi-scale options and video controls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import override
from weakref import WeakKeyDictionary

from PyQt6.QtCore import QEvent, QSignalBlocker, QSize, Qt
from PyQt6.QtGui import QIcon, QPixmap
from PyQt6.QtWidgets import (
    QFrame,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.cameras import list_cameras
from hnet_viewer.data.samples import SAMPLES, is_user_scene
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels import thumbnails
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.comparison import has_same_image
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.inputs import InputController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.base import to_qimage
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    add_action,
    create_check_box,
    create_icon_button,
    create_label,
    elide_menu_text,
    escape_rich_text,
    name_widget,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable, wrap_layout
from hnet_viewer.gui.widgets.slider import TickSlider
from hnet_viewer.storage import DocumentId

_DRAWING_KEY = "drawing"
_MAX_USER_SCENES = 24
_SEEK_STEPS = 1000


def populate_camera_menu(inputs: InputController, menu: QMenu) -> None:
    """Add an action to `menu` for each camera, or for camera 0 if none can be listed."""
    for camera_index, name in (list_cameras() or {0: "Default camera"}).items():
        play_camera = partial(inputs.play_video, camera_index)
        add_action(menu, elide_menu_text(name, 50), play_camera, name="play_camera")


class _ThumbnailList(QListWidget):
    """Grid of icons that displays and scrolls by whole rows, so that no icon is clipped."""

    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    @override
    def updateGeometries(self) -> None:
        row_height = max(self.gridSize().height(), 1)
        if (remainder := self.height() % row_height) != self.viewportMargins().bottom():
            self.setViewportMargins(0, 0, 0, remainder)
        super().updateGeometries()
        if scroll_bar := self.verticalScrollBar():
            scroll_bar.setSingleStep(row_height)

    @override
    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        if scroll_bar := self.verticalScrollBar():
            row_height = max(self.gridSize().height(), 1)
            scroll_bar.setValue(round(scroll_bar.value() / row_height) * row_height)


class InputGallery(QWidget):
    """Thumbnails of the samples, the drawing and the user's images, for selecting the input."""

    def __init__(
        self,
        controller: WorkspaceController,
        inputs: InputController,
        open_file: Callable[[], object],
    ) -> None:
        super().__init__()
        self._controller, self._inputs = controller, inputs
        self._user_scenes: dict[DocumentId, Scene] = {}
        self._scene_keys: WeakKeyDictionary[DocumentId, DocumentId] = WeakKeyDictionary()
        """The item key by scene ID. Each visit to a lesson step or file creates a new scene ID."""
        self._items: dict[str | DocumentId, QListWidgetItem] = {}
        self._thumbnails_requested = False
        self._scales: list[float] = []
        thumbnail_list = self._thumbnail_list = name_widget(
            _ThumbnailList(), "inputs", "Input images"
        )
        thumbnail_list.itemClicked.connect(self._on_item_selected)
        thumbnail_list.itemActivated.connect(self._on_item_selected)
        for name in SAMPLES:
            self._add_item(name, name)
        self._add_item(_DRAWING_KEY, "The drawing")
        camera = create_icon_button("camera", "Use a camera", "webcam", lambda: None)
        camera.setMenu(populate_on_show(QMenu(camera), partial(populate_camera_menu, inputs)))
        camera.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._color_button = create_icon_button(
            "show_color",
            "Show in color, or in grayscale as the network receives it",
            "palette-outline",
            lambda: controller.update_view(
                show_color=not controller.workspace.view_state.show_color
            ),
        )
        self._color_button.setCheckable(True)
        heading = create_row(
            create_label("Image", bold=True),
            None,
            self._color_button,
            create_icon_button(
                "new_scene", "New random scene (Ctrl+N)", "dice-5-outline", inputs.show_new_scene
            ),
            camera,
            create_icon_button(
                "open", "Open an image or video (Ctrl+O)", "folder-open-outline", open_file
            ),
            spacing=0,
        )
        pyramid = create_check_box(
            "pyramid",
            "Multi-scale",
            lambda checked: controller.apply_edit(replace(controller.workspace, pyramid=checked)),
            "Run the network on an image pyramid, to detect smaller and larger objects too",
        )
        self._level_choice = ValueComboBox(
            "level",
            "The object size (pyramid level) whose planes are shown",
            {},
            lambda scale: controller.update_view(pyramid_scale=scale),
        )
        self._pause_button = create_icon_button(
            "freeze", "Pause or resume (F)", "pause", inputs.toggle_paused
        )
        self._seek_slider = name_widget(TickSlider(), "seek", "Position in the video")
        self._seek_slider.setRange(0, _SEEK_STEPS)
        self._seek_slider.valueChanged.connect(self._seek_video)
        self._seek_slider.sliderPressed.connect(self._pause_for_seeking)
        self._frame_label = name_widget(
            create_label(muted=True), "frame_number", "Frame number, from 0"
        )
        self._frame_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._video_controls = wrap_layout(
            create_row(
                create_icon_button(
                    "frame_back", "Previous frame", "step-backward", partial(inputs.step_video, -1)
                ),
                self._pause_button,
                create_icon_button(
                    "frame_on", "Next frame", "step-forward", partial(inputs.step_video, 1)
                ),
                (self._seek_slider, 1),
                self._frame_label,
                spacing=0,
            )
        )
        self.setLayout(
            create_column(
                heading,
                (thumbnail_list, 1),
                self._video_controls,
                create_row(pyramid, (make_shrinkable(self._level_choice), 1), spacing=3),
                spacing=1,
            )
        )
        controller.observe_value(lambda workspace: workspace.pyramid, pyramid.setChecked)
        controller.observe_value(
            lambda workspace: workspace.view_state.show_color, self._color_button.setChecked
        )
        controller.observe_value(
            lambda workspace: workspace.input_scene.color is not None, self._color_button.setVisible
        )
        controller.observe_value(lambda workspace: workspace.scene, self._store_user_scene)
        controller.observe_value(
            self._get_input_key, lambda key: thumbnail_list.setCurrentItem(self._items.get(key))
        )
        controller.output_ready.connect(self._on_output_ready)
        RendererSubscription(
            controller,
            self,
            thumbnails.render_drawing_thumbnail,
            partial(self._set_thumbnail, _DRAWING_KEY),
        )
        inputs.changed.connect(self._update_video_controls)
        self._update_video_controls()
        self._update_sizes()

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self._update_sizes()

    def _update_sizes(self) -> None:
        side = round(27 * theme.get_ui_scale(self))
        self._thumbnail_list.setIconSize(QSize(side - 4, side - 4) + QSize(side // 4, 0))
        self._thumbnail_list.setGridSize(QSize(side + side // 4, side))
        for item in self._items.values():
            item.setSizeHint(self._thumbnail_list.gridSize())
        self._thumbnail_list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        # Wide enough that the slider keeps its length while the number grows.
        self._frame_label.setMinimumWidth(self.fontMetrics().horizontalAdvance(" Frame 0000"))
        self._thumbnail_list.setMinimumSize(5 * (side + side // 4) + 20, side + 2)

    def _add_item(self, key: str | DocumentId, title: str) -> None:
        """Append an empty item under `key`, with `title` as its tooltip and accessible text."""
        item = self._items[key] = QListWidgetItem(self._thumbnail_list)
        item.setSizeHint(self._thumbnail_list.gridSize())
        item.setToolTip(escape_rich_text(title))
        item.setData(Qt.ItemDataRole.AccessibleTextRole, title)

    def _set_thumbnail(self, key: str | DocumentId, pixels: Array) -> None:
        """Set the icon of item `key` to `pixels`, cropped by 1/8 at the top and the bottom."""
        margin = len(pixels) // 8
        pixmap = QPixmap.fromImage(to_qimage(pixels[margin:-margin]).copy())
        self._items[key].setIcon(QIcon(pixmap))

    def _store_user_scene(self, scene: Scene) -> None:
        """Keep the latest version of a user's `scene`, evicting the oldest beyond the limit."""
        if not is_user_scene(scene):
            return
        if (key := self._scene_keys.get(scene.document_id)) not in self._user_scenes:
            matching_keys = (
                key for key, other in self._user_scenes.items() if has_same_image(scene, other)
            )
            key = self._scene_keys[scene.document_id] = next(matching_keys, DocumentId())
        if key not in self._user_scenes:
            for evicted_id in list(self._user_scenes)[: 1 - _MAX_USER_SCENES]:
                del self._user_scenes[evicted_id]
                self._thumbnail_list.takeItem(self._thumbnail_list.row(self._items.pop(evicted_id)))
            self._add_item(key, scene.name)
            self._set_thumbnail(key, thumbnails.draw_scene_thumbnail(scene))
        self._user_scenes[key] = replace(scene)  # The copy omits the cached image.

    def _on_item_selected(self, item: QListWidgetItem) -> None:
        key = next(key for key, candidate in self._items.items() if candidate is item)
        workspace = self._controller.workspace
        if key == _DRAWING_KEY or (
            workspace.uses_drawing
            and key == self._get_input_key(replace(workspace, uses_drawing=False))
        ):
            self._inputs.set_drawing_as_input(key == _DRAWING_KEY)  # The scene keeps its edits.
        elif isinstance(key, str):
            self._inputs.show_sample(key)
        elif key != self._get_input_key(workspace):
            self._inputs.resume_scene(self._user_scenes[key])

    def _pause_for_seeking(self) -> None:
        """Pause a playing video until the seek slider is released."""
        if (video_player := self._inputs.video_player) and not video_player.is_paused:
            self._inputs.set_paused(True)
            self._seek_slider.sliderReleased.connect(
                partial(self._inputs.set_paused, False), Qt.ConnectionType.SingleShotConnection
            )

    def _seek_video(self, step: int) -> None:
        """Seek to the absolute slider position `step`, from 0 to `_SEEK_STEPS`."""
        if (video_player := self._inputs.video_player) and video_player.duration:
            video_player.seek_to(video_player.duration * step / _SEEK_STEPS)

    def _update_video_controls(self) -> None:
        video_player = self._inputs.video_player
        self._video_controls.setVisible(video_player is not None)
        self._seek_slider.setEnabled(bool(video_player and video_player.duration))
        self._frame_label.setVisible(self._seek_slider.isEnabled())
        self._pause_button.setIcon(
            theme.get_icon("play" if video_player and video_player.is_paused else "pause")
        )

    def _on_output_ready(self, output: PipelineOutput) -> None:
        """Update the level list and video position. The first call starts the thumbnail job."""
        if not self._thumbnails_requested:  # Deferred, so that they do not delay the first output.
            self._thumbnails_requested = True
            self._controller.jobs.start_job(
                "Loading",
                lambda job: thumbnails.draw_sample_thumbnails(),
                self._set_sample_thumbnails,
                JobKind.THUMBNAILS,
            )
        scales = sorted(level.scale for level in output.network_output.result.levels)[::-1]
        if scales != self._scales:
            self._scales, side = scales, max(output.workspace.model.window_shape)
            self._level_choice.set_options(
                {scale: f"Show {side / scale:.0f} px" for scale in scales}
            )
            self._level_choice.setVisible(len(scales) > 1)
        self._level_choice.select_value(output.network_output.level.scale)
        if self._inputs.is_holding_frame:
            return
        if video_player := self._inputs.video_player:
            self._frame_label.setText(f"Frame {video_player.frame_index}")
        if video_player and video_player.duration and not self._seek_slider.isSliderDown():
            with QSignalBlocker(self._seek_slider):
                self._seek_slider.setValue(
                    round(_SEEK_STEPS * video_player.position / video_player.duration)
                )

    def _set_sample_thumbnails(self, images: dict[str, Array]) -> None:
        for name, pixels in images.items():
            self._set_thumbnail(name, pixels)

    def _get_input_key(self, workspace: Workspace) -> str | DocumentId:
        """Return the gallery key of the current input of `workspace`."""
        if workspace.uses_drawing:
            return _DRAWING_KEY
        scene = workspace.scene
        return self._scene_keys[scene.document_id] if is_user_scene(scene) else scene.name
