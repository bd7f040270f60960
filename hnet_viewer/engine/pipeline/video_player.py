"""Playback of video files and cameras on a background thread."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from hnet_viewer.data.io.cameras import Camera
from hnet_viewer.data.io.images import WorkingImage
from hnet_viewer.data.io.video import VideoReader

_MAX_SKIP_SECONDS = 0.25
"""The longest skip that compensates for lag. With more lag, playback slows down."""


class VideoPlayer:
    """A thread that loops a video file in real time, dropping late frames, or reads a camera.

    Call the methods from any other thread. After `set_paused` has paused it, only the very
    first frame and the frames requested by `seek_to` or `step_frames` are delivered.

    Parameters
    ----------
    source : Path or int
        A video file, or the index of a camera.
    on_frame, on_error : callable
        Called on the player's thread. They must not block on another thread.
    """

    def __init__(
        self,
        source: Path | int,
        on_frame: Callable[[WorkingImage], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.name = source.name if isinstance(source, Path) else "Camera"
        self.position = 0.0
        """The timestamp of the last delivered frame, in seconds."""
        self.frame_index = 0
        """The zero-based index of the last delivered frame."""
        self.duration: float | None = None
        """The length of the file in seconds; None before the first frame, and for a camera."""
        self.source, self._on_frame, self._on_error = source, on_frame, on_error
        self._condition = threading.Condition()  # Guards the next three attributes.
        self._is_paused = False
        self._seek_target: float | None = None
        self._pending_steps = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_playback, name="video", daemon=True)
        self._thread.start()

    @property
    def is_paused(self) -> bool:
        """Whether playback is paused."""
        return self._is_paused

    def set_paused(self, paused: bool = True) -> None:
        """Pause playback, or resume it if `paused` is false."""
        with self._condition:
            self._is_paused = paused
            self._condition.notify()

    def step_frames(self, frame_count: int = 1) -> None:
        """Pause, and move by `frame_count` frames, backward if negative.

        A camera delivers its next frame instead.
        """
        with self._condition:
            self._pending_steps += frame_count
            self.set_paused()

    def seek_to(self, seconds: float) -> None:
        """Request the frame at `seconds`, replacing any pending seek. Does not pause or resume."""
        with self._condition:
            self._seek_target, self._pending_steps = seconds, 0
            self._condition.notify()

    def stop_playback(self) -> None:
        """Stop the thread, and block until the file or camera is released."""
        self._stop_event.set()
        self.set_paused()
        self._thread.join()

    def _run_playback(self) -> None:
        """Play the source until stopped. Pass errors to `_on_error`, unless already stopped."""
        try:
            if isinstance(self.source, Path):
                with closing(VideoReader(self.source)) as video:
                    self._play_file(video)
            else:
                with closing(Camera(self.source, self._stop_event)) as camera:
                    self._stream_camera(camera)
        except Exception as error:
            if not self._stop_event.is_set():
                self._on_error(error)

    def _stream_camera(self, camera: Camera) -> None:
        """Deliver camera frames. Keep reading while paused, to avoid buffering stale frames."""
        self._on_frame(camera.read_frame())
        while not self._stop_event.is_set():
            frame = camera.read_frame()
            with self._condition:
                if not self._is_paused or self._pending_steps:
                    self._on_frame(frame)
                self._pending_steps = 0

    def _play_file(self, video: VideoReader) -> None:
        """Deliver frames in real time until stopped, looping at the end and skipping if late."""
        self._deliver_frame(video, is_requested=True)
        start_time = time.monotonic()  # The clock time that corresponds to timestamp 0.
        while True:
            with self._condition:
                was_paused = self._is_paused
                if not self._has_pending_command():
                    self._condition.wait(
                        None if was_paused else start_time + video.frame_end_time - time.monotonic()
                    )
                paused, target, step_count = self._is_paused, self._seek_target, self._pending_steps
                self._seek_target, self._pending_steps = None, 0
            if self._stop_event.is_set():
                return
            lag = time.monotonic() - (start_time + video.frame_end_time)
            if target is not None or step_count:
                # After a pause, the decoder may be ahead of the last delivered frame.
                video.seek_to_time(
                    self.position if target is None else target, self._stop_event.is_set
                )
                video.step_frames(step_count, self._stop_event.is_set)
                self._deliver_frame(video, is_requested=True)
                start_time = time.monotonic() - video.position
            elif was_paused:
                start_time = time.monotonic() - video.position
            elif not paused and lag >= 0:
                if video.is_at_end:
                    start_time += video.frame_end_time + lag
                    video.step_frames(1)
                else:
                    start_time += max(lag - _MAX_SKIP_SECONDS, 0)
                    video.seek_to_time(video.frame_end_time + min(lag, _MAX_SKIP_SECONDS))
                self._deliver_frame(video, is_requested=False)

    def _has_pending_command(self) -> bool:
        return (
            self._stop_event.is_set() or self._seek_target is not None or self._pending_steps != 0
        )

    def _deliver_frame(self, video: VideoReader, is_requested: bool) -> None:
        """Deliver the current frame of `video`, unless paused and not `is_requested`."""
        frame = video.decode_working_image()
        with self._condition:
            if is_requested or not self._is_paused:
                self.position, self.duration = video.position, video.duration
                self.frame_index = video.frame_index
                self._on_frame(frame)
