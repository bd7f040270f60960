"""Video file reading with sequential and random access to frames."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import IO

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.decoding import is_heif, translate_read_errors
from hnet_viewer.data.io.images import (
    WorkingImage,
    convert_to_image,
    convert_video_frame,
    resize_image,
)
from hnet_viewer.data.io.pixels import apply_exif_orientation
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike, open_file
lazy from hnet_viewer.data.io.video_stream import VideoFrame, VideoStream

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts",
    ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".ogv", ".flv", ".mxf", ".dv", ".h264", ".264",
    ".h265", ".265", ".hevc",
)  # fmt: skip
"""Extensions for file dialogs. `is_video` detects videos by content instead."""

_TS_PACKET_HEADER = rb"G..[\x10-\x3f]"  # MPEG-TS packets have 188 bytes, or 192 in M2TS.
_CONTAINER_SIGNATURES = frozendict(
    {  # FFmpeg demuxer name: regular expression for the file header.
        "mov": rb"....(ftyp(?!crx)|moov|mdat|free|wide|skip|pnot)",
        "avi": rb"RIFF....AVI",
        "matroska": rb"\x1aE\xdf\xa3",
        "mpegts": rb"(%b.{184}){4}|(....%b.{184}){4}" % (_TS_PACKET_HEADER, _TS_PACKET_HEADER),
        "mpeg": rb"\0\0\x01\xba",
        "mpegvideo": rb"\0\0\x01\xb3",
        "asf": rb"0&\xb2u",
        "ogg": rb"OggS",
        "flv": rb"FLV\x01",
        "mxf": rb"\x06\x0e\+4",
        "dv": rb"\x1f\x07\0",
        # A start code, then a parameter set, an access unit delimiter or an SEI message.
        "h264": rb"\0?\0\0\x01[\x06\x09\x27\x47\x67]",
        "hevc": rb"\0?\0\0\x01[\x40\x46\x4e]\x01",
    }
)
_MIN_SEEK_SECONDS = 1.0  # For shorter distances, decoding forward is faster than seeking.
_TIME_EPSILON = 1e-6  # Seconds. Shorter than any frame, longer than any rounding error.


def is_video(path: PathLike) -> bool:
    """Return whether the file has a video container signature. False if it is unreadable."""
    with suppress(OSError), open_file(path) as file:
        return _detect_container(file) is not None
    return False


def _detect_container(file: IO[bytes]) -> str | None:
    """Return the FFmpeg demuxer name that matches the header of `file`, or None."""
    header = file.read(1024)
    # Text such as "The free" would match the MOV pattern.
    if b"\0" not in header or is_heif(header):
        return None
    matching_formats = (
        container_format
        for container_format, signature in _CONTAINER_SIGNATURES.items()
        if re.match(signature, header, re.DOTALL)
    )
    return next(matching_formats, None)


class VideoReader:
    """A seekable video file reader with a current frame. Not thread-safe.

    Times are in seconds from the first frame. Read errors raise `InputError`.
    """

    frame_index: int
    """Zero-based index of the current frame."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        self._stream_stack = ExitStack()
        with translate_read_errors(path, "video"), ExitStack() as cleanup_on_error:
            self._file = cleanup_on_error.enter_context(open_file(path))
            cleanup_on_error.callback(self._stream_stack.close)
            if not (container_format := _detect_container(self._file)):
                raise InputError("not a video in a supported format")
            self._container_format = container_format
            self._reopen_stream()
            self._first_timestamp, first_frame = self._frame
            self._display_size = (
                max(1, round(first_frame.width * self._stream.pixel_aspect)),
                first_frame.height,
            )
            self._orientation = self._frame.orientation
            self._duration = self._stream.get_declared_duration() or self._measure_duration()
            cleanup_on_error.pop_all()

    @property
    def position(self) -> float:
        """The start time of the current frame."""
        return self._frame.timestamp - self._first_timestamp

    @property
    def frame_end_time(self) -> float:
        """The start time of the next frame, or the end of the video."""
        if self._next_frame:
            return self._next_frame.timestamp - self._first_timestamp
        return self.position + self._stream.frame_period

    @property
    def is_at_end(self) -> bool:
        """Whether the current frame is the last."""
        return self._next_frame is None

    @property
    def duration(self) -> float:
        """The duration in seconds: as declared by the file, until the last frame is reached."""
        self._duration = (
            self.frame_end_time if self.is_at_end else max(self._duration, self.frame_end_time)
        )
        return self._duration

    def compute_frame_rate(self) -> float:
        """Return the mean number of frames per second."""
        with translate_read_errors(self._path, "video"):
            return max(self._count_frames_before(math.inf), 1) / self.duration

    def decode_working_image(self) -> WorkingImage:
        """Return the current frame, oriented and at the working size."""
        with translate_read_errors(self._path, "video"):
            return convert_video_frame(
                self._stream.convert_to_rgb(self._frame), self._display_size, self._orientation
            )

    def decode_image(self) -> Array:
        """Return the current frame at full size, as `read_image` would return a file of it."""
        with translate_read_errors(self._path, "video"):
            rgb = resize_image(self._stream.convert_to_rgb(self._frame), *self._display_size)
            return convert_to_image(apply_exif_orientation(rgb, self._orientation))

    def iterate_frames(self) -> Iterator[int]:
        """Make each frame current in turn, from this one to the last, and yield its index."""
        yield self.frame_index
        while not self.is_at_end:
            self.step_frames(1)
            yield self.frame_index

    def step_frames(self, count: int, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Move `count` frames forward, or backward if negative, wrapping around at both ends."""
        for _ in range(count):
            with translate_read_errors(self._path, "video"):
                self._reopen_stream() if self.is_at_end else self._advance_frame()
        for _ in range(-count):
            self.seek_to_time(
                self.position - 2 * _TIME_EPSILON if self.position else math.inf, is_cancelled
            )

    def seek_to_time(self, time: float, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Move to the frame at `time`, or the nearest. Stops early if `is_cancelled()`."""
        time = max(time, 0) + _TIME_EPSILON
        with translate_read_errors(self._path, "video"):
            if not self.position <= time < self.frame_end_time + _MIN_SEEK_SECONDS:
                self._seek_to_keyframe(min(time, self.duration))
            while not self.is_at_end and self.frame_end_time <= time and not is_cancelled():
                self._advance_frame()

    def close(self) -> None:
        """Close the decoder and the file."""
        self._stream_stack.close()
        self._file.close()

    @cached_property
    def _timestamps(self) -> list[float]:
        """The sorted timestamps of all frames, read lazily through a second file handle."""
        with (
            open_file(self._path) as file,
            closing(VideoStream(file, self._container_format)) as stream,
        ):
            return stream.read_timestamps()

    def _measure_duration(self) -> float:
        """Compute the duration from the timestamps, for browser recordings and raw streams."""
        return self._timestamps[-1] - self._first_timestamp + self._stream.frame_period

    def _count_frames_before(self, timestamp: float) -> int:
        start, end = (
            bisect_left(self._timestamps, t - _TIME_EPSILON)
            for t in (self._first_timestamp, timestamp)
        )
        return end - start

    def _seek_to_keyframe(self, time: float) -> None:
        """Move to a keyframe at or before `time`.

        Without an index, a seek may end too late or after the last keyframe. It is then retried
        with exponential backoff toward the start of the file.
        """
        backoff_seconds = 0.0
        while backoff_seconds < time - _TIME_EPSILON:
            frames = self._stream.decode_frames(
                seek_timestamp=self._first_timestamp + time - backoff_seconds
            )
            if self._start_iteration(frames) and 0 <= self.position <= time:
                self.frame_index = self._count_frames_before(self._frame.timestamp)
                return
            backoff_seconds = 2 * backoff_seconds + _MIN_SEEK_SECONDS / 2
        self._reopen_stream()

    def _reopen_stream(self) -> None:
        """Move to the first frame by reopening the stream, which also works without an index."""
        self._stream_stack.close()
        self._stream = self._stream_stack.enter_context(
            closing(VideoStream(self._file, self._container_format))
        )
        if not self._start_iteration(self._stream.decode_frames()):
            raise InputError("has no frame that can be decoded")

    def _start_iteration(self, frames: Iterator[VideoFrame]) -> bool:
        """Make the first of `frames` current, and return whether there is one."""
        self._frames, self._next_frame = frames, next(frames, None)
        has_frame, self.frame_index = self._next_frame is not None, -1
        self._advance_frame()
        return has_frame

    def _advance_frame(self) -> None:
        """Make the prefetched frame current and decode the next. Do nothing at the last frame."""
        if self._next_frame:
            self._frame: VideoFrame = self._next_frame
            self.frame_index += 1
            self._next_frame = next(self._frames, None)
