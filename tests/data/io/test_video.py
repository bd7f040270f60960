import struct
from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from pillow_heif import from_pillow

from hnet_viewer.data.io.images import convert_to_image, downscale_to_working_size, is_image
from hnet_viewer.data.io.video import VideoReader, is_video
from hnet_viewer.data.io.video_stream import VideoStream
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.errors import InputError
from tests.data.clips import FPS, decode_frame_index, read_frames, write_clip


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        (".mp4", "libx264", {}),
        (".mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        (".3gp", "mpeg4", {}),
        (".mkv", "libx264", {}),
        (".webm", "libvpx", {"live": "1"}),
        (".avi", "mjpeg", {}),
        (".avi", "libx264", {}),
        (".ts", "libx264", {}),
        (".m2ts", "libx264", {}),
        (".mpg", "mpeg2video", {}),
        (".wmv", "wmv2", {}),
        (".flv", "flv", {}),
        (".h264", "libx264", {}),
        (".hevc", "libx265", {}),
    ],
)
def test_files_decode_loop_step_and_seek_regardless_of_extension(tmp_path, suffix, codec, options):
    path = write_clip(tmp_path / f"a{suffix}", codec, 40, **options).rename(tmp_path / "é 映像.png")
    assert is_video(path)
    assert [decode_frame_index(frame) for frame in read_frames(path)] == list(range(40))
    with closing(VideoReader(path)) as video:
        for index in (30, 7, 8, 39, 17, 0):
            video.seek_to_time((index + 0.5) / FPS)
            assert decode_frame_index(video.decode_working_image()) == video.frame_index == index
            assert video.position == pytest.approx(index / FPS, abs=0.002)
        for count, index in ((-1, 39), (-8, 31), (10, 1), (-1, 0)):
            video.step_frames(count)
            assert decode_frame_index(video.decode_working_image()) == video.frame_index == index
        video.seek_to_time(99)
        assert video.is_at_end and video.duration == pytest.approx(40 / FPS, abs=0.01)


def test_a_recording_without_a_duration_keeps_its_timestamps(tmp_path):
    path = write_clip(
        tmp_path / "a.webm", "libvpx", timestamps_ms=[0, 50, 400, 430, 20_000], live="1"
    )
    with closing(VideoReader(path)) as video:
        assert 20 < video.duration < 21.1
        video.seek_to_time(0.39)
        assert (
            decode_frame_index(video.decode_working_image()),
            video.position,
            video.frame_end_time,
        ) == (1, 0.05, 0.4)
        video.seek_to_time(20.01)
        assert video.frame_index == 4


@pytest.mark.parametrize("offset", ["0", "3600"])
def test_concatenated_recordings_have_continuous_timestamps(tmp_path, offset):
    parts = write_clip(tmp_path / "a.ts"), write_clip(tmp_path / "b.ts", output_ts_offset=offset)
    (tmp_path / "c.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with closing(VideoReader(tmp_path / "c.ts")) as video:
        video.step_frames(12)
        assert (decode_frame_index(video.decode_working_image()), video.position) == (
            2,
            pytest.approx(1),
        )


def test_large_frames_are_downscaled_like_images(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
    write_video(tmp_path / "a.mp4", [cv2.resize(noise, (1280, 720))], FPS)
    with av.open(str(tmp_path / "a.mp4")) as container:
        rgb = next(container.decode(video=0)).to_ndarray(format="rgb24", dst_colorspace="DEFAULT")
    ((image, file_size, color, original),) = read_frames(tmp_path / "a.mp4")
    np.testing.assert_array_equal(original, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    assert is_image(image) and (color.shape, file_size) == ((360, 640, 3), (1280, 720))
    np.testing.assert_allclose(image, downscale_to_working_size(convert_to_image(rgb)), atol=0.004)
    assert np.abs(color - cv2.resize(noise, (640, 360)).astype(int)).mean() < 3


def test_the_pixel_aspect_ratio_is_applied(tmp_path):
    def set_pixel_aspect(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    frame, *_ = read_frames(write_clip(tmp_path / "a.mp4", configure_stream=set_pixel_aspect))
    assert (frame.image.shape, frame.file_size, frame.color) == ((48, 96), (96, 48), None)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize(
    ("cos", "sin", "quarter_turns"), [(1, 0, 0), (0, 1, -1), (-1, 0, 2), (0, -1, 1)]
)
def test_the_display_matrix_is_applied(tmp_path, cos, sin, quarter_turns, mirror):
    def pack_matrix(cos, sin, mirror=1):
        values = mirror * cos, sin, 0, -mirror * sin, cos, 0, 0, 0, 1 << 14
        return struct.pack(">9i", *(value << 16 for value in values))

    rgb = np.zeros((32, 64, 3), np.uint8)
    rgb[:16, :16, 0] = 255
    write_video(path := tmp_path / "a.mp4", [rgb], FPS)
    path.write_bytes(
        pack_matrix(cos, sin, mirror).join(path.read_bytes().rsplit(pack_matrix(1, 0), 1))
    )
    (frame,), expected = read_frames(path), np.rot90(rgb, quarter_turns)[:, ::mirror]
    with closing(VideoReader(path)) as video:
        np.testing.assert_allclose(video.decode_image(), frame.image, atol=0.005)
    assert is_image(frame.image) and frame.file_size == expected.shape[1::-1]
    np.testing.assert_array_equal(frame.color > 128, expected > 0)
    np.testing.assert_array_equal(frame.image > 0.15, expected[..., 0] > 0)


@pytest.mark.parametrize(
    "tags",
    [{"colorspace": code} for code in (3, 8, 10, 12, 13, 14)]
    + [{"color_trc": 9}, {"color_primaries": 3}],
)
def test_any_color_tags_decode(tmp_path, tags):
    def set_tags(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    path = write_clip(tmp_path / "a.mp4", frame_count=3, configure_stream=set_tags)
    assert [decode_frame_index(frame) for frame in read_frames(path)] == [0, 1, 2]


def test_metadata_in_a_legacy_encoding_is_ignored(tmp_path):
    path = write_clip(tmp_path / "a.avi", "mjpeg")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"K\xe4se"))
    assert len(list(read_frames(path))) == 10


def test_corrupt_frames_are_skipped(tmp_path):
    path = write_clip(tmp_path / "a.avi", "mjpeg")
    segments = path.read_bytes().split(b"\xff\xd8")
    segments[4] = bytes(len(segments[4]) - 8) + segments[4][-8:]
    path.write_bytes(b"\xff\xd8".join(segments[:8]))
    assert [decode_frame_index(frame) for frame in read_frames(path)] == [0, 1, 2, 4, 5, 6]


def test_images_and_text_are_not_videos(tmp_path):
    pillow_image = Image.new("L", (64, 64), ord("G"))
    for suffix in ("gif", "avif", "webp", "bmp", "tif"):
        pillow_image.save(tmp_path / f"a.{suffix}")
    pillow_image.save(tmp_path / "moving.avif", save_all=True, append_images=[pillow_image])
    from_pillow(pillow_image).save(tmp_path / "a.heic")
    for name, text in {"a.ts": "Go 1" * 999, "a.mp4": "The free text", "empty.mp4": ""}.items():
        (tmp_path / name).write_text(text)
    for path in (*tmp_path.iterdir(), tmp_path, tmp_path / "gone.mp4"):
        assert not is_video(path), path.name
        with pytest.raises(InputError, match=r"not a video|cannot be read"):
            VideoReader(path)


def test_truncated_and_audio_only_files_are_rejected(tmp_path):
    path = write_clip(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(InputError, match=r"a\.mp4: damaged or truncated video"):
        VideoReader(path)
    with av.open(str(tmp_path / "a.m4a"), "w") as container:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(container.add_stream("aac", 8000).encode(silence))
    with pytest.raises(InputError, match=r"a\.m4a: has no video stream"):
        VideoReader(tmp_path / "a.m4a")


def test_playlists_and_urls_are_not_followed(tmp_path, http_server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "private.ts")
    write_clip(http_server.directory / "remote.ts")
    url = f"{http_server.url}/remote.ts"
    hls_template = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    playlists = {
        "joined.mp4": ("concat", "ffconcat version 1.0\nfile private.ts\n"),
        "local.m3u8": ("hls", hls_template.format("private.ts")),
        "remote.m3u8": ("hls", hls_template.format(url)),
    }
    for name, (container_format, text) in playlists.items():
        (tmp_path / name).write_text(text)
        with (tmp_path / name).open("rb") as file, pytest.raises(av.FFmpegError):
            VideoStream(file, container_format)  # Even with the matching demuxer.
    for source in (*playlists, url, "concat:private.ts"):
        with pytest.raises(InputError):
            VideoReader(source)
    assert not http_server.requests
    with av.open("joined.mp4") as unguarded:
        assert len(list(unguarded.decode(video=0))) == 10


def test_unusual_video_files(shared_data):
    names = "anamorphic.mp4", "browser_recording_no_duration.webm", "camcorder.MTS"
    for name in (*names, "transport_stream.ts"):
        path = shared_data / "awkward" / name
        assert [frame.image.shape for frame in read_frames(path)] == [(288, 192)] * 45
        with closing(VideoReader(path)) as video:
            assert video.duration == pytest.approx(3, abs=0.05)


def round_trip_frame(path, rgb, options, **attributes):
    """Encode `rgb` as one frame of H.264 with these encoder `attributes`, and read it back."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "1", **options})
        stream.codec_context.height, stream.codec_context.width = rgb.shape[:2]
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
            format="yuv420p",
            dst_colorspace={1: "ITU709"}.get(attributes.get("colorspace")),
            dst_color_range=attributes.get("color_range"),
        )
        container.mux([*stream.encode(frame), *stream.encode()])
    with closing(VideoReader(path)) as video:
        return video.decode_image()


@pytest.mark.parametrize("attributes", [{}, {"color_range": 2}, {"colorspace": 1}], ids=str)
def test_the_range_and_the_matrix_are_applied(tmp_path, attributes):
    rgb = np.full((32, 32, 3), (20, 220, 60), np.uint8)
    image = round_trip_frame(tmp_path / "a.mp4", rgb, {}, **attributes)
    np.testing.assert_allclose(image, convert_to_image(rgb), atol=0.012)


@pytest.mark.parametrize(("transfer", "white_signal"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_is_tone_mapped(tmp_path, transfer, white_signal):
    """ITU-R BT.2408 puts 26 nits at 38% of either signal, and reference white at 58% and 75%."""
    signals = [0, 0.38, white_signal]
    rgb = np.rint(255 * np.repeat(signals, 32))[None, :, None].repeat(32, 0).repeat(3, 2)
    image = round_trip_frame(tmp_path / "a.mp4", rgb.astype(np.uint8), {}, color_trc=transfer)
    black, gray, white = image[16, 16::32]
    assert (black, gray) == pytest.approx((0, (26 / 203) ** (1 / 2.4)), abs=0.015)
    assert white > 0.92


@pytest.mark.parametrize(("options", "comb_amplitude"), [({}, 1), ({"flags": "+ildct"}, 0)])
def test_only_interlaced_video_is_deinterlaced(tmp_path, options, comb_amplitude):
    rgb = np.zeros((64, 64, 3), np.uint8)
    rgb[::2, :24] = rgb[1::2, :40] = 255  # An edge that has moved between the fields.
    image = round_trip_frame(tmp_path / "a.mp4", rgb, options)
    assert np.ptp(image[:, 32]) == pytest.approx(comb_amplitude, abs=0.05)
    assert image[:, :20].min() > 0.95
