"""Demuxing and decoding of video frames to RGB, with HDR tone mapping and deinterlacing.

All reading through PyAV is here.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, dropwhile, islice
from typing import IO, Any, NamedTuple

import av
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import THREAD_COUNT
from hnet_viewer.data.io.pixels import MAX_PIXELS, check_image_size
from hnet_viewer.errors import InputError

_RAW_STREAMS = ("h264", "hevc")  # Elementary streams have no timestamps to seek by.
_CONCATENABLE_FORMATS = ("mpeg", "mpegts", "mpegvideo")  # Files can be joined byte by byte.
_DEFAULT_FPS = 30
_PACKETS_SKIPPED_AFTER_SEEK = 8
_MAX_GAP_SECONDS = 10  # A longer or negative gap marks concatenated recordings.
_BT2020_MATRIX = 9
_SUPPORTED_MATRICES = (0, 1, 2, 4, 5, 6, 7, _BT2020_MATRIX)  # ITU-T H.273 codes that swscale takes.
_PQ, _HLG = 16, 18
"""The ITU-T H.273 codes of the two HDR transfer functions."""
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408.
_KNEE = 0.5  # The fraction of reference white above which highlights are compressed.
_SDR_GAMMA = 2.4


class VideoFrame(NamedTuple):
    """A decoded frame and its presentation time."""

    timestamp: float
    """Seconds on the file's clock, which need not start at 0."""
    pixels: av.VideoFrame

    @property
    def orientation(self) -> int:
        """The EXIF orientation that is nearest to the display matrix."""
        if (matrix := self.pixels.side_data.get("DISPLAYMATRIX")) is None:
            return 1
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(a) >= abs(b):
            return ((1, 4), (2, 3))[a < 0][d < 0]
        return ((5, 6), (8, 7))[b < 0][c < 0]


class VideoStream:
    """The first video stream of an open file, read by the FFmpeg demuxer `container_format`."""

    def __init__(self, file: IO[bytes], container_format: str) -> None:
        # FFmpeg would follow a playlist named clip.mp4 to other files and URLs. To prevent that,
        # pass an open file instead of a path, fix the demuxer, and allow no protocols.
        sandbox_options = {"format_whitelist": container_format, "protocol_whitelist": "none"}
        self._container_format = container_format
        file.seek(0)
        self._container = av.open(file, "r", container_format, container_options=sandbox_options)
        streams = self._container.streams.video
        video_streams = [
            candidate
            for candidate in streams
            if not candidate.disposition & Disposition.attached_pic
        ]
        if not video_streams:
            raise InputError("has no video stream")
        self._stream = stream = video_streams[0]
        if stream.codec_context is None:
            raise InputError("its codec is not supported; convert it to H.264")
        check_image_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}  # The size may change.
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = THREAD_COUNT
        self._time_base = float(stream.time_base or 1)
        # Reused, because creating one costs more than a conversion.
        self._converter = VideoReformatter()
        # For a raw stream, `guessed_rate` may be the field rate, which is twice the frame rate.
        frame_rate = (
            stream.codec_context.framerate
            if container_format in _RAW_STREAMS
            else stream.guessed_rate
        )
        self.frame_period = 1 / min(max(float(frame_rate or _DEFAULT_FPS), 1), 240)
        """The duration in seconds assumed for a frame without a timestamp."""
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)

    def get_declared_duration(self) -> float:
        """Return the duration in seconds from the file's metadata, or 0 if it has none."""
        if self._stream.duration:
            return float(self._stream.duration * self._time_base)
        return float((self._container.duration or 0) / av.time_base)

    def read_timestamps(self) -> list[float]:
        """Return the sorted timestamps of all frames. Demuxes the whole file without decoding."""
        timestamps: list[float] = []
        for packet in self._demux_packets():
            ticks = packet.dts if self._container_format == "avi" else packet.pts
            extrapolated = timestamps[-1] + self.frame_period if timestamps else 0
            timestamps.append(extrapolated if ticks is None else ticks * self._time_base)
        return sorted(timestamps)

    def decode_frames(self, seek_timestamp: float | None = None) -> Iterator[VideoFrame]:
        """Yield frames with increasing timestamps, from a keyframe near `seek_timestamp`.

        Without `seek_timestamp`, a newly opened stream is decoded from its start. Yields nothing
        if the seek fails.
        """
        packets = self._demux_packets()
        if seek_timestamp is not None:
            if self._container_format in _RAW_STREAMS:
                return
            try:
                self._container.seek(round(seek_timestamp / self._time_base), stream=self._stream)
            except av.FFmpegError:
                return
            if self._container_format == "mpeg":  # A mid-frame seek corrupts the next timestamps.
                packets = islice(packets, _PACKETS_SKIPPED_AFTER_SEEK, None)
            packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
        is_avi = self._container_format == "avi"  # AVI stores only decoding timestamps.
        # In other containers a long gap is intentional, as in a recording of a static screen.
        max_gap = _MAX_GAP_SECONDS if self._container_format in _CONCATENABLE_FORMATS else math.inf
        timestamp, timestamp_offset = None, 0.0
        for pixels in self._decode_packets(packets):
            ticks = pixels.dts if is_avi else pixels.pts
            if timestamp is None:
                if ticks is None and seek_timestamp is not None:
                    continue
                timestamp = (ticks or 0) * self._time_base
            elif ticks is None:
                timestamp += self.frame_period
            else:
                if not 0 < ticks * self._time_base + timestamp_offset - timestamp < max_gap:
                    timestamp_offset = timestamp + self.frame_period - ticks * self._time_base
                timestamp = ticks * self._time_base + timestamp_offset
            yield VideoFrame(timestamp, pixels)

    def convert_to_rgb(self, frame: VideoFrame) -> Array:
        """Return `frame` as uint8 RGB (H, W, 3), tone-mapped and deinterlaced if necessary."""
        if frame.pixels.colorspace not in _SUPPORTED_MATRICES:
            # Gray, which is all that the models use, hardly depends on the matrix.
            frame.pixels.colorspace = _BT2020_MATRIX
        rgb = self._converter.reformat(
            frame.pixels, format="rgb24", interpolation="BICUBIC"
        ).to_ndarray()
        if (transfer := frame.pixels.color_trc) in (_PQ, _HLG):
            rgb = _apply_tone_mapping(rgb, transfer)
        return _deinterlace_frame(rgb) if frame.pixels.interlaced_frame else rgb

    def close(self) -> None:
        """Close the container. The caller closes the file."""
        self._container.close()

    def _demux_packets(self) -> Iterator[Any]:
        """Yield the non-empty packets, stopping silently at corrupt or truncated data."""
        with suppress(av.InvalidDataError, av.EOFError):  # Truncation ends the stream.
            yield from (packet for packet in self._container.demux(self._stream) if packet.size)

    def _decode_packets(self, packets: Iterator[Any]) -> Iterator[av.VideoFrame]:
        """Yield the frames of `packets`, skipping undecodable ones, then flush the decoder."""
        for packet in chain(packets, [None]):  # None flushes the decoder.
            try:
                yield from self._stream.codec_context.decode(packet)
            except MemoryError:
                raise
            except av.FFmpegError:
                continue  # Skip a corrupt frame.


def _apply_tone_mapping(rgb: Array, transfer: int) -> Array:
    """Convert `rgb` from the `transfer` function `_PQ` or `_HLG` to standard dynamic range."""
    return cv2.LUT(rgb, _build_tone_curve(transfer))


def _deinterlace_frame(rgb: Array) -> Array:
    """Keep the top field of `rgb`, and replace the bottom field by linear interpolation."""
    top_field = rgb[::2]
    rows_below = np.concatenate([top_field[1:], top_field[-1:]])
    result = rgb.copy()
    result[1::2] = cv2.addWeighted(top_field, 0.5, rows_below, 0.5, 0)[: len(rgb) // 2]
    return result


@cache
def _build_tone_curve(transfer: int) -> Array:
    """Return a uint8 lookup table: ITU-R BT.2100 EOTF, highlight compression, then SDR gamma."""
    signal = np.linspace(0, 1, 256)
    if transfer == _PQ:
        power = signal ** (32 / 2523)
        ratio = (power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)
        nits = 10_000 * ratio ** (8192 / 1305)
    else:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2
    light = nits / _REFERENCE_WHITE_NITS
    light = light.clip(max=_KNEE) + (1 - _KNEE) * np.tanh((light - _KNEE).clip(0) / (1 - _KNEE))
    return np.asarray(np.rint(255 * light ** (1 / _SDR_GAMMA)), np.uint8)
