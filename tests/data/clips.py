"""Small test videos in which each frame's gray level encodes its index."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np

from hnet_viewer.data.io.video import VideoReader

FPS = 12
_CODEC_OPTIONS = {
    "libx264": {"bf": "2", "crf": "5"},
    "libx265": {"crf": "5", "preset": "ultrafast", "x265-params": "log-level=none"},
    "mpeg4": {"bf": "2", "qmax": "2"},
    # Constant bit rate, because an MPEG program stream has only one timestamp per 2 KB.
    "mpeg2video": {"bf": "2", "b": "600k", "minrate": "600k", "maxrate": "600k", "bufsize": "60k"},
}


def write_clip(
    path,
    codec="libx264",
    frame_count=10,
    size=(64, 48),
    timestamps_ms=None,
    configure_stream=None,
    **options,
):
    """Write a video whose frame n has gray level 20 + 5n. `options` go to the container."""
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, FPS, {"g": "8", **_CODEC_OPTIONS.get(codec, {})})
        encoder = stream.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if timestamps_ms:
            encoder.time_base = Fraction(1, 1000)
        if configure_stream:
            configure_stream(stream)
        for index in range(len(timestamps_ms) if timestamps_ms else frame_count):
            pixels = np.full((*size[::-1], 3), 20 + 5 * index, np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = timestamps_ms[index] if timestamps_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode_frame_index(working_image):
    return round((255 * working_image.image.mean() - 19.5) / 5)


def read_frames(path):
    """Yield every frame of the video at `path` once, in order."""
    with closing(VideoReader(path)) as video:
        for _ in video.iterate_frames():
            yield video.decode_working_image()
