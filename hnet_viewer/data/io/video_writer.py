"""Video encoding to MP4 (H.264), WebM (VP9) and animated GIF."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import GifImagePlugin, Image
lazy import av

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike, atomic_write

VIDEO_EXPORT_SUFFIXES = (".mp4", ".gif", ".webm")
_MIN_GIF_DELAY = 2  # Centiseconds. Browsers replace a shorter delay with 10.
_ENCODERS = frozendict(
    {  # Suffix: (codec, codec options, container options).
        ".mp4": ("libx264", {"crf": "18", "preset": "veryfast"}, {"movflags": "+faststart"}),
        ".webm": (
            "libvpx-vp9",
            {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "8"},
            {},
        ),
    }
)
# Without color tags, players guess the color space from the frame size, inconsistently.
_SRGB_TAGS = frozendict({
    "colorspace": "bt709", "color_range": "tv", "color_primaries": "bt709",
    "color_trc": "iec61966-2-1",
})  # fmt: skip


def write_video(path: PathLike, frames: Iterable[Array], fps: float) -> None:
    """Encode equally sized uint8 RGB `frames` to `path`, in the format of its suffix.

    Frames are streamed, and the file is replaced atomically. MP4 and WebM require even
    dimensions, so the last row or column is repeated if necessary. Raises `InputError` for an
    unsupported suffix or empty `frames`.
    """
    if (suffix := Path(path).suffix.lower()) not in VIDEO_EXPORT_SUFFIXES:
        raise InputError(
            f"{path}: the extension of a video must be one of {', '.join(VIDEO_EXPORT_SUFFIXES)}, "
            f"got {suffix!r}"
        )
    if (first_frame := next(frames := iter(frames), None)) is None:
        raise InputError(f"{path}: there are no frames to write")
    write_frames = _write_gif if suffix == ".gif" else _encode_with_ffmpeg
    with atomic_write(path) as temporary_path:
        write_frames(temporary_path, chain([first_frame], frames), fps)


def _encode_with_ffmpeg(path: Path, frames: Iterable[Array], fps: float) -> None:
    """Encode RGB `frames` with the codec for the suffix of `path`, padded to even sides."""
    codec, options, container_options = _ENCODERS[path.suffix.lower()]
    with av.open(str(path), "w", container_options=container_options) as container:
        frame_rate = Fraction(fps).limit_denominator(1001)
        stream: Any = container.add_stream(codec, frame_rate, options | _SRGB_TAGS)
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        for rgb in frames:
            padded: Array = np.pad(rgb, ((0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
            if not encoder.is_open:
                encoder.height, encoder.width = padded.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(padded), "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _write_gif(path: Path, frames: Iterable[Array], fps: float) -> None:
    """Write only each frame's changed region. Pillow's `save` would keep all frames in memory."""
    previous_frame = None
    with path.open("wb") as file:
        for rgb, delay in _schedule_gif_frames(frames, fps):
            x, y, width, height = (
                (0, 0, *rgb.shape[1::-1])
                if previous_frame is None
                else _find_changed_region(previous_frame, rgb)
            )
            patch = Image.fromarray(rgb[y : y + height, x : x + width])
            patch = patch.quantize(method=Image.Quantize.FASTOCTREE)
            if previous_frame is None:
                file.writelines(GifImagePlugin.getheader(patch, info={"loop": 0})[0])
            options = {"duration": 10 * delay, "disposal": 1, "include_color_table": True}
            file.writelines(GifImagePlugin.getdata(patch, (x, y), **options))
            previous_frame = rgb.copy()
        file.write(b";")


def _schedule_gif_frames(frames: Iterable[Array], fps: float) -> Iterator[tuple[Array, int]]:
    """Yield frames with their delays in centiseconds, dropping those that would be too short."""
    elapsed, dropped = 0, None
    for count, rgb in enumerate(frames, 1):
        delay = round(100 * count / fps) - elapsed
        dropped = rgb if delay < _MIN_GIF_DELAY else None
        if dropped is None:
            elapsed += delay
            yield rgb, delay
    if dropped is not None:  # Always write the last frame, which shows the final state.
        yield dropped, _MIN_GIF_DELAY


def _find_changed_region(before: Array, after: Array) -> tuple[int, int, int, int]:
    """Return the bounding (x, y, width, height) of the differing pixels, at least 1×1."""
    x, y, width, height = cv2.boundingRect(cv2.bitwise_not(cv2.inRange(after, before, before)))
    return x, y, max(width, 1), max(height, 1)
