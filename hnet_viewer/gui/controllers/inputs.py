"""Controller for the network's input: samples, scenes, the drawing, video and cameras."""

from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from PyQt6.QtCore import QObject, Qt, QTimer, pyqtSignal

from hnet_viewer.arrays import Box
from hnet_viewer.data.io.images import WorkingImage
from hnet_viewer.data.samples import build_shared_scene
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.displayed_panels import get_requirements
from hnet_viewer.engine.panels.spec import Requirement
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.pipeline.latest_value_queue import LatestValueQueue
from hnet_viewer.engine.pipeline.video_player import VideoPlayer
from hnet_viewer.engine.state.recording_draft import RecordingDraft
from hnet_viewer.engine.state.scenes import generate_scene
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.network.recording import Recording
from hnet_viewer.storage import DocumentId

_SNAPSHOT_INTERVAL_MS = 3000
"""How much of an active recording a crash can lose. Each snapshot rewrites all of its frames."""

_FRAME_HOLD_MS = 300
"""How long a multi-scale video keeps its frame after a slider has moved."""


class InputController(QObject):
    """Selection of the network's input, and playback of video and camera sources."""

    changed = pyqtSignal()
    """Emitted when a video starts, stops or is paused, or the unlearned recordings change."""
    paused_for_analysis = pyqtSignal()
    _frame_ready = pyqtSignal()
    _video_failed = pyqtSignal(Exception)

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller)
        self._controller = controller
        self.video_player: VideoPlayer | None = None
        self._recording: Recording | None = None
        """The active object recording. It tracks every frame, on the video player's thread."""
        self._recording_source_name = ""
        self.recording_snapshot: RecordingDraft | None = None
        """A recent copy of the active recording, for the autosave."""
        self._snapshot_timer = QTimer(self)
        self._snapshot_timer.timeout.connect(self._update_snapshot)
        self.unlearned_recordings: list[RecordingDraft] = []
        """Stopped recordings that no model has learned yet, oldest first. They are autosaved."""
        self._video_scene: Scene | None = None
        self._has_frame = False
        self._video_paths: WeakKeyDictionary[DocumentId, Path] = WeakKeyDictionary()
        """The video file of each scene that began as one of its frames."""
        self._frame_queue: LatestValueQueue[tuple[WorkingImage, Box | None]] = LatestValueQueue(
            self._frame_ready.emit
        )
        self._frame_ready.connect(self._on_frame_ready, Qt.ConnectionType.QueuedConnection)
        self._video_failed.connect(self._on_video_failed)
        controller.changed.connect(self._stop_if_replaced)
        self._hold_timer = QTimer(self)
        """Active while new frames wait, because a slider of the network is moving."""
        self._hold_timer.setSingleShot(True)
        self._hold_timer.timeout.connect(self._on_frame_ready)
        controller.observe_value(lambda w: w.model.parameters, lambda _: self._hold_frame())
        controller.gesture_ended.connect(self._release_frame)

    @property
    def has_unlearned_views(self) -> bool:
        """Whether a recording is active, or has stopped and is not learned yet."""
        return bool(self._recording or self.unlearned_recordings)

    @property
    def is_holding_frame(self) -> bool:
        """Whether the displayed frame is behind the player's, because a slider is moving."""
        return self._hold_timer.isActive()

    def show_scene(self, scene: Scene) -> None:
        """Stop any video and make `scene` the input, as an undo step."""
        self.stop_video()
        self._controller.scene_tools.select_item()
        self._controller.apply_edit(self._controller.workspace.with_new_scene(scene))

    def resume_scene(self, scene: Scene) -> None:
        """Show an earlier input `scene`. If it was a frame of a video file, play that again."""
        self.show_scene(scene)
        if path := self._video_paths.get(scene.document_id):
            self.play_video(path)
            self._video_scene = scene

    def show_sample(self, name: str) -> None:
        """Load the built-in sample `name` in a job, and make it the input."""
        self._controller.jobs.start_job(
            "Loading sample",
            lambda job: build_shared_scene(name),
            self.show_scene,
            JobKind.LOAD_INPUT,
        )

    def show_new_scene(self) -> None:
        """Generate a random scene of the model's objects in a job, and make it the input."""
        model = self._controller.workspace.model
        self._controller.jobs.start_job(
            "Generating scene",
            lambda job: generate_scene(model),
            self.show_scene,
            JobKind.LOAD_INPUT,
        )

    def set_drawing_as_input(self, is_input: bool) -> None:
        """Use the drawing as the network's input if `is_input`, and otherwise the scene."""
        self._controller.scene_tools.select_item()
        self._controller.apply_edit(replace(self._controller.workspace, uses_drawing=is_input))

    def play_video(self, source: Path | int) -> None:
        """Play `source`, which is a video file or a camera index."""
        self.stop_video()
        self._has_frame = False
        self.video_player = VideoPlayer(source, self._enqueue_frame, self._video_failed.emit)
        self.changed.emit()

    def start_recording(self, recording: Recording) -> None:
        """Resume the video and pass each frame to `recording`."""
        self._recording = recording
        self._recording_source_name = self._controller.workspace.input_scene.name
        self._snapshot_timer.start(_SNAPSHOT_INTERVAL_MS)
        self.set_paused(False)

    def stop_recording(self) -> None:
        """End the active recording, if any, and append it to `unlearned_recordings`."""
        if recording := self._recording:
            self._snapshot_timer.stop()
            self._recording = self.recording_snapshot = None
            self._controller.scene_tools.tracked_box = None
            self.unlearned_recordings.append(
                RecordingDraft.from_recording(recording, self._recording_source_name)
            )
            self.changed.emit()

    def restore_recordings(self, recordings: list[RecordingDraft]) -> None:
        """Prepend `recordings`, which are from an earlier run, to `unlearned_recordings`."""
        self.unlearned_recordings[:0] = recordings
        self.changed.emit()

    def discard_recordings(self, *recordings: RecordingDraft) -> None:
        """Remove `recordings` from `unlearned_recordings`."""
        self.unlearned_recordings = [
            recording for recording in self.unlearned_recordings if recording not in recordings
        ]
        self.changed.emit()

    def toggle_paused(self) -> None:
        """Pause or resume the video."""
        self.set_paused(not (self.video_player and self.video_player.is_paused))

    def set_paused(self, paused: bool) -> None:
        """Pause or resume the video, if there is one."""
        if self.video_player:
            self.video_player.set_paused(paused)
            self.changed.emit()

    def step_video(self, frame_count: int) -> None:
        """Step the video by `frame_count` frames, backward if it is negative."""
        if self.video_player:
            self.video_player.step_frames(frame_count)
            self.changed.emit()

    def stop_video(self) -> None:
        """Close the video source, if any, and end the active recording."""
        if self.video_player:
            self.video_player.stop_playback()
            self._frame_queue.take()
            self.video_player = self._video_scene = None
            self.stop_recording()
            self._controller.scene_tools.tracked_box = None
            self.changed.emit()

    def _update_snapshot(self) -> None:
        """Copy the active recording, and announce the copy if its views have changed."""
        assert self._recording
        snapshot = RecordingDraft.from_recording(self._recording, self._recording_source_name)
        if not self.recording_snapshot or snapshot.boxes != self.recording_snapshot.boxes:
            self.recording_snapshot = snapshot
            self.changed.emit()

    def _enqueue_frame(self, frame: WorkingImage) -> None:
        """Queue `frame` with its tracked box. Called on the video player's thread."""
        recording = self._recording
        self._frame_queue.put((frame, recording.follow(frame.image) if recording else None))

    def _hold_frame(self) -> None:
        """Keep the current frame, since searching new ones at all scales would stall a drag."""
        if self._video_scene and self._controller.workspace.pyramid and not self._recording:
            self._hold_timer.start(_FRAME_HOLD_MS)

    def _release_frame(self) -> None:
        if self.is_holding_frame:
            self._hold_timer.start(0)

    def _on_frame_ready(self) -> None:
        """Make the newest video frame the input. Only the first frame is an undo step."""
        if self.is_holding_frame:
            return
        frame_and_box, workspace = self._frame_queue.take(), self._controller.workspace
        if frame_and_box is None or not self.video_player:
            return
        frame, tracked_box = frame_and_box
        scene = Scene.from_working_image(frame, self.video_player.name)
        is_first = self._video_scene is None
        self._video_scene = scene
        if self._recording:
            self._controller.scene_tools.tracked_box = tracked_box
        if is_first:
            if isinstance(source := self.video_player.source, Path):
                self._video_paths[scene.document_id] = source
            self._controller.apply_edit(workspace.with_new_scene(scene))
        else:  # Keep the items that were added on top of the video.
            scene = workspace.scene.with_background(frame)
            self._controller.set_workspace(replace(workspace, scene=scene))
        if not self._has_frame:  # The player now knows the duration.
            self._has_frame = True
            self.changed.emit()
        self._pause_for_analysis()

    @property
    def needs_still_frame(self) -> bool:
        """Whether a video is open whose frames would each restart a displayed panel's analysis."""
        workspace = self._controller.workspace
        return bool(self.video_player) and Requirement.STILL_INPUT in get_requirements(workspace)

    def _pause_for_analysis(self) -> None:
        is_playing = self.video_player and not (self.video_player.is_paused or self._recording)
        if is_playing and self.needs_still_frame:
            self.set_paused(True)
            self.paused_for_analysis.emit()

    def _stop_if_replaced(self) -> None:
        """Stop the video if the workspace's scene no longer has the name of the video's scene."""
        if self._video_scene and self._controller.workspace.scene.name != self._video_scene.name:
            self.stop_video()

    def _on_video_failed(self, error: Exception) -> None:
        self.stop_video()
        self._controller.failed.emit(error)
