"""Time to read images, object sets and video, and to render scenes."""

import tempfile
import tracemalloc
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.data import coffee

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import sample_photograph
from hnet_viewer.data.default_clutter import generate_default_clutter
from hnet_viewer.data.io.images import read_working_image
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.object_set import load_builtin_class, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.samples import opening_scene
from hnet_viewer.data.scene.items import Effects, Stroke
from scripts.benchmarks.timing import benchmark_call, measure_medians, print_timing, time_call
from tests.data.clips import read_frames


def make_rgb_image(width: int, height: int) -> Array:
    """Return a sample photograph as uint8 RGB of shape (height, width, 3)."""
    gray = cv2.resize(sample_photograph("coffee"), (width, height))
    return cv2.cvtColor((255 * gray).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def benchmark_image_reading(directory: Path) -> None:
    """Time reading a 24-megapixel JPEG at working size, compared with OpenCV."""
    path = directory / "large.jpg"
    Image.fromarray(make_rgb_image(6000, 4000)).save(path, quality=92)

    def read_with_opencv() -> Array:
        gray = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        assert gray is not None
        return cv2.resize(gray, (640, 427), interpolation=cv2.INTER_AREA) / 255

    assert abs(read_working_image(path)[0] - read_with_opencv()).max() < 0.01
    seconds, baseline_seconds = measure_medians(
        lambda: read_working_image(path), read_with_opencv, rounds=2, repeats=2
    )
    print_timing("24 MP JPEG to working size (baseline: OpenCV)", seconds, baseline_seconds)


def benchmark_object_sets(directory: Path) -> None:
    """Time loading 10 and 100 classes of 72 views, and print the peak memory for 10."""
    encoded = [cv2.imencode(".png", view[..., 0])[1] for view in load_builtin_class("duck").views]
    for class_count in (10, 100):
        root = directory / str(class_count)
        root.mkdir()
        for index in range(class_count * 72):
            encoded[index % 72].tofile(root / f"obj{index // 72}__{index % 72}.png")
        seconds = time_call(partial(load_objects, root))
        print_timing(f"load {class_count} classes × 72 views", seconds)
    tracemalloc.start()
    load_objects(directory / "10")
    print(f"peak memory for 10 classes: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def decode_all_frames(path: Path) -> None:
    """Decode and discard every frame of the video at `path`."""
    deque(read_frames(path), maxlen=0)


def benchmark_video_decoding(directory: Path) -> None:
    """Time decoding one H.264 frame at 720p and 1080p."""
    for width, height in ((1280, 720), (1920, 1080)):
        path = directory / f"{height}.mp4"
        frame = cv2.resize(coffee(), (width, height))
        write_video(path, (np.roll(frame, 4 * shift, axis=1) for shift in range(90)), 30)
        (total_time,) = measure_medians(partial(decode_all_frames, path), rounds=2, repeats=2)
        print_timing(f"{height}p H.264 frame, to gray and color", total_time / 90)


def benchmark_scene_rendering() -> None:
    """Time rendering a scene with objects, with effects and with brush strokes."""
    scene = opening_scene()
    effects = Effects(noise=0.05, blur=2, brightness=0.1, contrast=0.8, side_light=0.3)
    paths = np.random.default_rng(0).normal(0, 4, (100, 30, 2)).cumsum(axis=1) + 256
    strokes = tuple(Stroke(p, 6, "brush" if i % 4 else "eraser") for i, p in enumerate(paths))
    benchmark_call("render 512×512, six objects", lambda: replace(scene).image)
    benchmark_call("  with every effect", lambda: replace(scene, effects=effects).image)
    benchmark_call("  with 100 strokes instead", lambda: replace(scene, items=strokes).image)


def main() -> None:
    """Run the input benchmarks."""
    print_timing("opening scene, first time", time_call(lambda: opening_scene().image))
    print_timing("built-in objects, first time", time_call(load_builtin_objects))
    print_timing("default clutter, first time", time_call(generate_default_clutter))
    benchmark_scene_rendering()
    with tempfile.TemporaryDirectory() as directory:
        for benchmark in (benchmark_image_reading, benchmark_video_decoding, benchmark_object_sets):
            benchmark(Path(directory))
