import queue
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from hnet_viewer.data.io import cameras
from hnet_viewer.engine.pipeline import video_player
from hnet_viewer.engine.pipeline.video_player import VideoPlayer
from tests.data.clips import FPS, decode_frame_index, write_clip


@pytest.fixture
def start_player():
    """Yield a factory of (player, function that returns its next frame index or error)."""
    players = []

    def create_player(source, paused=False):
        received = queue.Queue()
        players.append(
            VideoPlayer(source, lambda frame: received.put(decode_frame_index(frame)), received.put)
        )
        if paused:
            received.get(timeout=60)
            players[-1].set_paused()
            received.queue.clear()
        return players[-1], lambda: received.get(timeout=60)

    yield create_player
    for player in players:
        player.stop_playback()


@pytest.fixture
def fake_clock(monkeypatch):
    """Return a clock that advances only while the player waits, and by `frame_seconds`."""
    clock = SimpleNamespace(now=0.0, frame_seconds=0.0, delivered=[])

    class FakeCondition(threading.Condition):
        def wait(self, timeout=None):
            clock.now += max(timeout, 0) + 1e-9

    def play_frames(path, count):
        done = threading.Event()

        def on_frame(frame):
            clock.delivered.append((decode_frame_index(frame), round(clock.now, 3)))
            clock.now += clock.frame_seconds
            if len(clock.delivered) == count:
                raise EOFError

        player = VideoPlayer(path, on_frame, lambda error: done.set())
        assert done.wait(60)
        player.stop_playback()
        return clock.delivered

    fakes = {"Condition": FakeCondition, "Event": threading.Event, "Thread": threading.Thread}
    monkeypatch.setattr(video_player, "threading", SimpleNamespace(**fakes))
    monkeypatch.setattr(video_player, "time", SimpleNamespace(monotonic=lambda: clock.now))
    clock.play_frames = play_frames
    return clock


def test_variable_frame_rate_video_plays_in_real_time_and_loops(tmp_path, fake_clock):
    path = write_clip(tmp_path / "a.webm", "libvpx", timestamps_ms=[0, 100, 700], live="1")
    indices, times = zip(*fake_clock.play_frames(path, 6), strict=True)
    assert indices == (0, 1, 2, 0, 1, 2) and 0.7 < times[3] <= 1.7
    assert times == pytest.approx([start + t for start in (0, times[3]) for t in (0, 0.1, 0.7)])


def test_late_frames_are_dropped(tmp_path, fake_clock):
    fake_clock.frame_seconds = 3 / FPS
    delivered = fake_clock.play_frames(write_clip(tmp_path / "a.mp4", frame_count=20), 6)
    assert [index for index, _ in delivered] == [0, 1, 4, 7, 10, 13]


def test_a_seek_or_a_step_delivers_its_frame_while_paused(tmp_path, start_player):
    player, get_next_frame = start_player(
        write_clip(tmp_path / "a.mp4", frame_count=40), paused=True
    )
    assert player.duration == pytest.approx(40 / FPS, abs=0.01)
    player.seek_to(30 / FPS)
    assert (get_next_frame(), player.position) == (30, pytest.approx(30 / FPS))
    for frame_count, expected in ((1, 31), (-1, 30), (-7, 23)):
        player.step_frames(frame_count)
        assert (get_next_frame(), player.is_paused) == (expected, True)
        assert player.frame_index == expected
    player.set_paused(False)
    assert get_next_frame() != 23


def test_a_file_that_cannot_be_played_is_reported(tmp_path, start_player):
    assert "gone.mp4: cannot be read" in str(start_player(tmp_path / "gone.mp4")[1]())


@pytest.fixture
def camera(monkeypatch):
    """Return a mock camera that sends the indices queued in `frames`; None is a dropped frame."""
    camera = SimpleNamespace(frames=queue.Queue(), is_connected=True, is_open=False)

    def read_frame():
        try:
            index = camera.frames.get_nowait()
        except queue.Empty:
            index = None
        return index is not None, np.full((6, 8, 3), 20 + 5 * (index or 0), np.uint8)

    def open_capture(*_):
        camera.is_open = camera.is_connected
        return SimpleNamespace(
            isOpened=lambda: camera.is_connected,
            read=read_frame,
            release=lambda: setattr(camera, "is_open", False),
        )

    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    monkeypatch.setattr(cameras, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(cameras, "_FRAME_TIMEOUT_SECONDS", 60)
    return camera


def test_camera_tolerates_dropped_frames_and_reports_timeout(camera, start_player, monkeypatch):
    for index in (None, None, 1, None, None, None, 2):
        camera.frames.put(index)
    player, get_next_frame = start_player(0)
    assert (get_next_frame(), get_next_frame(), player.duration) == (1, 2, None)
    monkeypatch.setattr(cameras, "_FRAME_TIMEOUT_SECONDS", 0)
    camera.frames.put(3)
    assert any("camera 0: sends no frames" in str(get_next_frame()) for _ in range(2))
    assert not camera.is_open


def test_a_paused_camera_steps_to_a_fresh_frame(camera, start_player):
    camera.frames.put(1)
    player, get_next_frame = start_player(0, paused=True)
    player.step_frames()
    camera.frames.put(2)
    assert get_next_frame() == 2
    player.stop_playback()
    assert not camera.is_open


def test_a_missing_camera_is_reported(camera, start_player):
    camera.is_connected = False
    assert "camera 3: not found" in str(start_player(3)[1]())


@pytest.mark.parametrize("is_granted", [True, False, None])
def test_macos_camera_permission_is_awaited(camera, start_player, monkeypatch, is_granted):
    requests = queue.Queue()
    device = SimpleNamespace(
        requestAccessForMediaType_completionHandler_=lambda kind, callback: requests.put(callback)
    )
    system = SimpleNamespace(AVCaptureDevice=device, AVMediaTypeVideo="vide")
    monkeypatch.setitem(vars(cameras), "AVFoundation", system)  # getattr would import it.
    cameras.sys.platform = "darwin"
    camera.frames.put(1)
    player, get_next_frame = start_player(0)
    callback = requests.get(timeout=60)
    if is_granted is None:
        player.stop_playback()  # Must return while the permission request is pending.
    assert not camera.is_open
    if is_granted is not None:
        callback(is_granted)
        assert (
            get_next_frame() == 1 if is_granted else "Privacy & Security" in str(get_next_frame())
        )


def test_cameras_are_listed_by_index(monkeypatch):
    devices = [
        SimpleNamespace(index=2, name="Document camera"),
        SimpleNamespace(index=0, name="Lid"),
    ]
    monkeypatch.setattr(cameras, "enumerate_cameras", lambda backend: devices)
    assert list(cameras.list_cameras().items()) == [(0, "Lid"), (2, "Document camera")]
