"""Wall-clock time and peak memory of CLI commands, each in its own process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from scripts.benchmarks.timing import print_timing

MAIN_SCRIPT = Path(__file__).parents[2] / "main.py"
IMAGE_SIZES = {
    "64": (64, 64),
    "odd": (517, 333),
    "512": (512, 512),
    "2.4MP": (1897, 1265),
    "24MP": (6000, 4000),
}
WARM_UP_COMMAND_LINES = (  # These compile the kernels, if the cache is empty.
    "detect 512.jpg",
    "match 64.jpg",
    "context 64.jpg -o out.png",
    "render -o out.png",
)
COMMAND_LINES = (
    "--version",
    *(f"detect {name}.jpg" for name in IMAGE_SIZES),
    "detect 24MP.jpg --pyramid",
    "detect 24MP.jpg --pyramid -o out.jpg",
    "detect 200×512.jpg",
    "detect 720p.mp4",
    "detect 720p.mp4 --pyramid",
    "match 512.jpg",
    *(f"context {name}.jpg -o out.npz" for name in ("odd", "512", "2.4MP")),
    *(f"context 512.jpg -o out.{suffix}" for suffix in ("png", "mp4", "gif")),
    *(f"render -o out.{suffix}" for suffix in ("png", "svg", "pdf")),
    "render -o out.png --size 6700x4050",
    "render tour -o out.pdf",
)


def write_test_images(directory: Path) -> None:
    """Write the opening scene to `directory` as a JPEG of each of `IMAGE_SIZES`, and a video."""
    # Render in a subprocess: a child's peak memory includes its parent's memory at the fork.
    script = (
        "import sys, numpy, PIL.Image, hnet_viewer.data.samples as samples;"
        "PIL.Image.fromarray(numpy.uint8(255 * samples.opening_scene().image)).save('scene.png');"
        "import pathlib, hnet_viewer.data.io.video_writer as writer;"
        "frame = numpy.array(PIL.Image.open('scene.png').convert('RGB').resize((1280, 720)));"
        "frames = (numpy.roll(frame, shift, 1) for shift in range(60));"
        "writer.write_video(pathlib.Path('720p.mp4'), frames, 30)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=directory, check=True)
    for name, size in IMAGE_SIZES.items():
        Image.open(directory / "scene.png").resize(size).save(directory / f"{name}.jpg", quality=92)


def measure_command(command_line: str, directory: Path) -> tuple[float, float]:
    """Return the seconds and peak megabytes of a command. `20×name` repeats `name` 20 times."""
    arguments = []
    for argument in command_line.split():
        count, _, name = argument.rpartition("×")
        arguments += [name] * int(count or 1)
    start, devnull = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, MAIN_SCRIPT, *arguments], cwd=directory, stdout=devnull, stderr=devnull
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command_line
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    """Time each of `COMMAND_LINES`."""
    with tempfile.TemporaryDirectory() as name:
        write_test_images(directory := Path(name))
        for command_line in WARM_UP_COMMAND_LINES:
            measure_command(command_line, directory)
        for command_line in COMMAND_LINES:
            elapsed, peak_megabytes = measure_command(command_line, directory)
            print_timing(command_line, elapsed, note=f"{peak_megabytes:5.0f} MB")
