"""Background video encoding, and real-time screen recording of a widget."""

import time
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

import cv2
from PyQt6.QtCore import QObject, QPointF, QSize, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QColor, QCursor, QImage, QPainter, QPen
from PyQt6.QtWidgets import QWidget

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.export.reporting import report_export
from hnet_viewer.gui.panels.base import to_rgba_array

FPS = 30
_MAX_QUEUED_FRAMES = 12


class VideoEncoderJob(QObject):
    """Queue of frames that a background job letterboxes to `size` and encodes to `path`."""

    _job_updated = pyqtSignal()

    def __init__(
        self, controller: WorkspaceController, path: Path, size: QSize, fps: float
    ) -> None:
        super().__init__(controller)
        self._controller, self._path, self._size = controller, path, size
        self._frame_queue: SimpleQueue[tuple[QImage, int] | None] = SimpleQueue()
        self._job_updated.connect(self._on_job_updated, Qt.ConnectionType.QueuedConnection)
        self.job = Job(
            "Encoding video",
            JobKind.SAVE,
            lambda job: write_video(path, self._iterate_frames(job), fps),
            self._job_updated.emit,
        )

    @property
    def is_queue_full(self) -> bool:
        """Whether the producer should wait for the encoder (backpressure)."""
        return self._frame_queue.qsize() >= _MAX_QUEUED_FRAMES and not self.job.is_finished

    def add_frame(self, image: QImage, repeat_count: int = 1) -> None:
        """Queue `image` as `repeat_count` consecutive frames, unless the job has ended."""
        if not self.job.is_finished:
            self._frame_queue.put((image, repeat_count))

    def end_stream(self) -> None:
        """Mark the end of the frames, so that the job completes the file."""
        self._frame_queue.put(None)

    def _iterate_frames(self, job: Job) -> Iterator[Array]:
        """Yield the queued frames, letterboxed and repeated, blocking until the end sentinel."""
        while entry := self._frame_queue.get():
            image, repeat_count = entry
            yield from [_letterbox_image(image, self._size)] * repeat_count
            self._job_updated.emit()  # Wake a producer that waits for queue space.
        job.report_progress(1, "")  # Raises if canceled, so that no file is left.

    def _on_job_updated(self) -> None:
        """Once the job has finished, detach from the parent and report the result, only once."""
        if self.job.is_finished and self.parent():
            self.setParent(None)
            if self.job.error:
                self._controller.failed.emit(self.job.error)
            elif not self.job.is_cancelled:
                report_export(self._controller, self._path)


class ScreenRecorder(QObject):
    """Records a widget and the pointer in real time. Dropped frames are filled by repeats."""

    encoder_stopped = pyqtSignal()
    """Emitted if the encoder job ends during the recording."""

    def __init__(self, widget: QWidget, encoder: VideoEncoderJob) -> None:
        super().__init__(widget)
        self._widget, self._encoder = widget, encoder
        self._start_time, self.frame_count = time.monotonic(), 0
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._capture_frame)
        self._timer.start(1000 // FPS)
        self._capture_frame()

    def stop_recording(self) -> None:
        """Stop capturing, end the video stream and schedule this object's deletion."""
        self._timer.stop()
        self._encoder.end_stream()
        self.deleteLater()

    def _capture_frame(self) -> None:
        """Queue a screenshot with the pointer drawn in, repeated for every frame that is due."""
        due_count = int((time.monotonic() - self._start_time) * FPS) + 1 - self.frame_count
        if self._encoder.job.is_finished:
            self.encoder_stopped.emit()
        elif due_count > 0 and not self._encoder.is_queue_full:
            image, ui_scale = self._widget.grab().toImage(), theme.get_ui_scale(self._widget)
            with QPainter(image) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(theme.NEAR_BLACK, ui_scale))
                painter.setBrush(QColor(255, 255, 255, 190))
                painter.drawEllipse(
                    QPointF(self._widget.mapFromGlobal(QCursor.pos())), 5 * ui_scale, 5 * ui_scale
                )
            self._encoder.add_frame(image, due_count)
            self.frame_count += due_count


def _letterbox_image(image: QImage, size: QSize) -> Array:
    """Return `image` as an RGB array of `size`, padded with the color of its top-left pixel."""
    scaled_size = (
        image.size().scaled(size, Qt.AspectRatioMode.KeepAspectRatio).expandedTo(QSize(1, 1))
    )
    method = cv2.INTER_AREA if scaled_size.width() < image.width() else cv2.INTER_CUBIC
    rgb = cv2.resize(
        cv2.cvtColor(to_rgba_array(image), cv2.COLOR_RGBA2RGB),
        (scaled_size.width(), scaled_size.height()),
        interpolation=method,
    )
    pad_y, pad_x = size.height() - scaled_size.height(), size.width() - scaled_size.width()
    borders = pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2
    return cv2.copyMakeBorder(rgb, *borders, cv2.BORDER_CONSTANT, value=rgb[0, 0].tolist())
