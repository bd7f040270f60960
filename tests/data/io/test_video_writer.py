import subprocess
import sys
import weakref

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from hnet_viewer.data.io.video_writer import VIDEO_EXPORT_SUFFIXES, write_video
from hnet_viewer.errors import InputError
from tests.data.clips import read_frames

COLORS = [(220, 30, 30), (30, 200, 60), (220, 30, 30), (0, 0, 0), (255, 255, 255), (40, 60, 230)]
FRAMES = [np.full((31, 45, 3), color, np.uint8) for color in COLORS]


@pytest.mark.parametrize(("name", "codec"), [("é 映.MP4", "h264"), ("a.webm", "vp9")])
def test_videos_preserve_frames_timing_and_colors(tmp_path, name, codec):
    write_video(path := tmp_path / name, iter(FRAMES), 12.5)
    with av.open(str(path)) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt) == (codec, "yuv420p")
        assert (decoder.colorspace, decoder.color_range, decoder.color_primaries) == (1, 1, 1)
        assert container.duration == 480_000
    for frame, color in zip(read_frames(path), COLORS, strict=True):
        rgb = 255 * np.dstack([frame.image] * 3) if frame.color is None else frame.color
        np.testing.assert_allclose(rgb, np.full((32, 46, 3), color), atol=6)


def test_an_mp4_has_the_faststart_layout(tmp_path):
    write_video(tmp_path / "a.mp4", FRAMES, 10)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_a_gif_preserves_frames_timing_and_colors_and_loops(tmp_path):
    marked = FRAMES[-1].copy()
    marked[5:9, 20:23, 1] = 200
    frames = [*FRAMES, marked, marked]
    write_video(tmp_path / "a.gif", iter(frames), 20)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.info["loop"] == 0
        for frame, expected in zip(ImageSequence.Iterator(gif), frames, strict=True):
            assert frame.info["duration"] == 50
            np.testing.assert_array_equal(frame.convert("RGB"), expected)


@pytest.mark.parametrize("fps", [60, 120, 480])
def test_a_fast_gif_drops_frames_and_keeps_its_duration(tmp_path, fps):
    write_video(tmp_path / "a.gif", FRAMES * 20, fps)
    with Image.open(tmp_path / "a.gif") as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
        np.testing.assert_array_equal(gif.convert("RGB"), FRAMES[-1])
    assert min(delays) >= 20  # Browsers play a shorter delay as 100 ms.
    assert sum(delays) == pytest.approx(120_000 / fps, abs=20)


@pytest.mark.parametrize("suffix", VIDEO_EXPORT_SUFFIXES)
def test_frames_are_streamed_and_a_failure_keeps_the_old_file(tmp_path, suffix):
    def generate_frames():
        references = []
        for _ in range(20):
            references.append(weakref.ref(frame := FRAMES[0].copy()))
            yield frame
        raise KeyError(sum(item() is not None for item in references))

    (path := tmp_path / f"a{suffix}").write_text("old")
    with pytest.raises(KeyError, match=r"^[123]$"):
        write_video(path, generate_frames(), 10)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "frames", "cause"),
    [("a.avi", FRAMES, "must be one of .*, got '.avi'"), ("a.mp4", [], "no frames")],
)
def test_invalid_arguments_are_rejected(tmp_path, name, frames, cause):
    with pytest.raises(InputError, match=cause):
        write_video(tmp_path / name, frames, 10)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the size of files")
def test_a_full_disk_is_reported_at_any_write_offset(tmp_path):
    script = """
import pathlib, resource, sys, numpy as np
from hnet_viewer.data.io.video_writer import VIDEO_EXPORT_SUFFIXES, InputError, write_video
frames = np.random.default_rng(0).integers(256, size=(12, 200, 200, 3), dtype=np.uint8)
for suffix in VIDEO_EXPORT_SUFFIXES:
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    write_video(path := pathlib.Path(sys.argv[1], "a" + suffix), frames, 10)
    size = path.stat().st_size
    path.unlink()
    for limit in (0, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            write_video(path, frames, 10)
        except InputError as error:
            print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert lines.count("cannot be saved: File too large") == 9 and not any(tmp_path.iterdir())
