"""The File ▸ Export commands that write videos, including the screen recording."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QSize
from PyQt6.QtWidgets import QWidget

from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.engine import exports
from hnet_viewer.engine.captions import build_sweep_caption
from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.workspace import MAX_SPEED, Workspace
from hnet_viewer.gui.controllers.jobs import wait_until
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
from hnet_viewer.gui.export.reporting import show_progress_dialog, start_export_job
from hnet_viewer.gui.export.video import FPS, ScreenRecorder, VideoEncoderJob
from hnet_viewer.gui.main_window.message_bar import MessageBar
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import ValueComboBox, create_label, create_spin_box
from hnet_viewer.gui.widgets.layouts import create_form
from hnet_viewer.progress import Cancelled

_VIDEO_FORMATS = frozendict({".mp4": "MP4 video", ".gif": "GIF animation", ".webm": "WebM video"})
_VIDEO_SIZES = frozendict(
    {
        (1920, 1080): "1920 × 1080",
        (1280, 720): "1280 × 720",
        (1080, 1080): "1080 × 1080",
        (854, 480): "854 × 480",
    }
)
_PLAYBACK_RATES = frozendict({1: "1× (real time)", 0.5: "0.5×", 2: "2×", 4: "4×"})
_VIDEO_HINT = "The video shows the visible panels, without the controls."
_LEARNING_FPS, _SWEEP_FPS = 10, 2


class VideoExportController:
    """Asks for video options and paths, and records or renders the videos."""

    def __init__(
        self,
        window: QWidget,
        controller: WorkspaceController,
        panel_area: QWidget,
        messages: MessageBar,
    ) -> None:
        self._window, self._controller = window, controller
        self._panel_area, self._messages = panel_area, messages
        self.recorder: ScreenRecorder | None = None

    def toggle_recording(self) -> None:
        """Stop the screen recording, or ask for options and start recording the panel area."""
        if self.recorder:
            self._stop_recording()
        else:
            self._start_recording()

    def export_context_video(self) -> None:
        """Export a range of context iterations as a video, with the edits made during it."""
        controller, playback = self._controller, self._controller.workspace.playback
        if not controller.output:
            return
        field_output = controller.output.field_output
        first, last = (
            create_spin_box(
                f"video_{bound}",
                f"{bound.capitalize()} iteration",
                field_output.earliest_iteration,
                field_output.latest_iteration,
            )
            for bound in ("first", "last")
        )
        last.setValue(field_output.latest_iteration)
        speed = create_spin_box("video_speed", "Iterations per second", 1, MAX_SPEED)
        speed.setValue(10)

        def capture_iteration(iteration: int) -> Workspace:
            controller.set_playback(False, iteration)
            if not controller.wait_for_output(lambda _: controller.is_final):
                raise Cancelled  # The compute thread has reported its error.
            return controller.create_snapshot()

        controller.set_playback(False, field_output.state.iteration)
        if size := self._prompt_video_size(first, last, speed):
            start, stop = sorted((first.value(), last.value()))
            stride = math.ceil(speed.value() / FPS)
            self._render_video(
                "context",
                size,
                speed.value() / stride,
                [*range(start, stop, stride), stop],
                capture_iteration,
            )
        controller.set_playback(playback.playing, field_output.state.iteration)

    def export_learning_video(self) -> None:
        """Export the replay of the model's training as a video."""
        workspace = self._controller.create_snapshot()
        seconds = create_spin_box("video_seconds", "Duration (s)", 1, 120)
        seconds.setValue(8)
        view_state = (
            workspace.view_state
            if "learning" in get_relevant_controls(workspace)
            else replace(
                workspace.view_state, tab="learning", page="training", maximized_panel=None
            )
        )
        if size := self._prompt_video_size(seconds):
            frame_count = _LEARNING_FPS * seconds.value()
            self._render_video(
                "learning",
                size,
                _LEARNING_FPS,
                range(frame_count + 1),
                lambda frame_index: replace(
                    workspace,
                    view_state=replace(view_state, replay_position=frame_index / frame_count),
                ),
            )

    def export_sweep_video(self) -> None:
        """Export the points of the current parameter sweep as a video."""
        workspace = self._controller.workspace
        if (result := workspace.view_state.sweep) and (path := self._prompt_video_path("sweep")):
            frames = partial(
                exports.render_sweep_frames, result, build_sweep_caption(workspace).format_text()
            )
            start_export_job(
                self._controller,
                path,
                lambda progress: write_video(path, frames(progress), _SWEEP_FPS),
            )

    def close(self) -> None:
        """Stop any screen recording, and wait until all videos are completely written."""
        self._stop_recording()
        for encoder in self._controller.findChildren(VideoEncoderJob):
            encoder.job.wait_until_finished()

    def _start_recording(self) -> None:
        """Prompt for the options and the path, then record the panels with file names hidden."""
        size = ValueComboBox("video_size", "Size", _VIDEO_SIZES)
        rate = ValueComboBox("video_speed", "Playback speed", _PLAYBACK_RATES)
        pixel_width = self._panel_area.width() * self._panel_area.devicePixelRatioF()
        size.select_value((1920, 1080) if pixel_width > 1500 else (1280, 720))
        contents = create_label(_VIDEO_HINT), create_form(size, rate)
        if not dialogs.run_form_dialog(self._window, "video_options", "Record video", *contents):
            return
        dimensions, fps = QSize(*size.selected_value), FPS * rate.selected_value
        if (path := self._prompt_video_path("recording")) and self._hide_file_names():
            self._messages.show_message("● Recording the panels.", {"Stop": self._stop_recording})
            encoder = VideoEncoderJob(self._controller, path, dimensions, fps)
            self.recorder = ScreenRecorder(self._panel_area, encoder)
            self.recorder.encoder_stopped.connect(self._stop_recording)

    def _stop_recording(self) -> None:
        if self.recorder:
            self.recorder.stop_recording()
            self.recorder = None
            self._set_file_names_hidden(False)
            self._messages.hide()

    def _hide_file_names(self) -> bool:
        """Hide file names in the panels. Return false if the panels could not be updated."""
        controller = self._controller
        self._set_file_names_hidden(True)
        if not controller.results.evaluation or controller.wait_for_output(
            lambda output: output.request.results.hides_file_names
        ):
            return True
        self._set_file_names_hidden(False)
        return False

    def _set_file_names_hidden(self, is_hidden: bool) -> None:
        self._controller.set_results(replace(self._controller.results, hides_file_names=is_hidden))

    def _prompt_video_size(self, *fields: QWidget) -> QSize | None:
        """Show the video options with the extra `fields`. Return the size, or None if canceled."""
        size = ValueComboBox("video_size", "Size", _VIDEO_SIZES)
        accepted = dialogs.run_form_dialog(
            self._window,
            "video_options",
            "Export video",
            create_label(_VIDEO_HINT),
            create_form(*fields, size),
        )
        return QSize(*size.selected_value) if accepted else None

    def _prompt_video_path(self, stem: str) -> Path | None:
        return dialogs.choose_save_path(self._window, "Save video", stem, _VIDEO_FORMATS)

    def _render_video(
        self,
        stem: str,
        size: QSize,
        fps: float,
        positions: Sequence[int],
        get_workspace: Callable[[int], Workspace],
    ) -> None:
        """Ask for a path, and encode one frame of `get_workspace(position)` for each position."""
        if not (path := self._prompt_video_path(stem)):
            return
        with (
            show_progress_dialog(self._controller, self._window) as progress,
            OffscreenRenderer(size, results=self._controller.results) as renderer,
        ):
            encoder = VideoEncoderJob(self._controller, path, size, fps)
            try:
                for index, position in enumerate(positions):
                    progress(index / len(positions), f"Frame {index + 1} of {len(positions)}")
                    encoder.add_frame(renderer.render_workspace(get_workspace(position)).to_image())
                    wait_until(lambda: not encoder.is_queue_full)
            except Exception:
                encoder.job.request_cancel()
                raise
            finally:
                encoder.end_stream()
                wait_until(lambda: encoder.job.is_finished)
