"""The `detect` command."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from hnet_viewer.arrays import Array
from hnet_viewer.cli.common import batch, flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_result
from hnet_viewer.data.io.images import read_image
from hnet_viewer.data.io.video import VideoReader, is_video
from hnet_viewer.data.io.video_writer import VIDEO_EXPORT_SUFFIXES, write_video
from hnet_viewer.display.annotation import write_image
from hnet_viewer.display.text import escape_controls
from hnet_viewer.errors import InputError
from hnet_viewer.network.detection import SHOWN_CANDIDATE_COUNT, Detection, Peaks, find_peaks
from hnet_viewer.network.forward import configure_layers
from hnet_viewer.network.multiscale import search_all_scales, search_native_scale
from hnet_viewer.network.pyramid import build_pyramid
from hnet_viewer.parameters import NETWORK_PARAMETERS

DESCRIPTION = "Detect objects in images and videos."
_JSON_KEYS = ("label", "x", "y", "score", "size", "box")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `detect` command to `parser`."""
    add = parser.add_argument
    add("images", nargs="+", metavar="FILE", help="an image or a video")
    add(
        "-o",
        "--output",
        type=Path,
        help="draw the boxes, as .png or .jpg; for a video, also as .mp4, .webm or .gif",
    )
    add_scale_option = parser.add_mutually_exclusive_group().add_argument
    add_scale_option(
        "--pyramid", action="store_true", help="search only the image pyramid at the working size"
    )
    add_scale_option(
        "--one-scale",
        action="store_true",
        help="search only at full size, for objects of about 64 px",
    )
    add("--json", action="store_true", help="print one JSON object for each image or frame")
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, NETWORK_PARAMETERS)


def run_command(arguments: Namespace) -> int:
    """Print the detections in each image or video frame, and return the exit status."""
    suffixes = *batch.IMAGE_OUTPUT_SUFFIXES, *VIDEO_EXPORT_SUFFIXES
    plan = batch.plan_batch(arguments.images, arguments.output, [arguments.model], suffixes)
    model = flags.load_model(arguments)
    threshold, network = model.parameters.theta3, configure_layers(model.layers, model.parameters)

    def search_image(image: Array, min_score: float = 0) -> Peaks:
        """Return the peaks above `min_score`. A high one takes about half the time."""
        if arguments.pyramid:
            return find_peaks(build_pyramid(image, network, True), model.labels, None, min_score)
        search = search_native_scale if arguments.one_scale else search_all_scales
        return search(image, network, model.labels, min_score)

    def draw_detections(image: Array, peaks: Peaks) -> Array:
        boxes = [(f"{d.label} {d.score:.2f}", d.box) for d in peaks.select_above(threshold)]
        return batch.draw_boxes(image, boxes)

    def format_result(name: str, peaks: Peaks, video: VideoReader | None = None) -> str:
        if arguments.json:
            position = (
                {"frame": video.frame_index, "time": round(video.position, 6)} if video else {}
            )
            return _format_json({"image": name, **position}, peaks, threshold)
        title = f"{name}, frame {video.frame_index} at {video.position:.3f} s" if video else name
        return _format_text(title, peaks, threshold)

    def search_frames(name: str, video: VideoReader) -> Iterator[tuple[Array, Peaks]]:
        """Print each frame's result as soon as it is known, and yield the frame and its peaks."""
        has_detection = False
        for _ in video.iterate_frames():
            # A detection usually persists, and then no candidates below θ₃ are needed.
            peaks = search_image(image := video.decode_image(), threshold if has_detection else 0)
            if has_detection and not peaks.select_above(threshold):
                peaks = search_image(image)
            has_detection = bool(peaks.select_above(threshold))
            print_result(format_result(name, peaks, video))
            yield image, peaks

    def process_video(name: str, output: Path | None) -> None:
        with closing(VideoReader(name)) as video:
            results = search_frames(name, video)
            if output and output.suffix.lower() in VIDEO_EXPORT_SUFFIXES:
                frames = (draw_detections(*result) for result in results)
                write_video(output, frames, video.compute_frame_rate())
                return
            for result in results:
                if output:
                    path = output.with_stem(f"{output.stem}-frame{video.frame_index:06}")
                    check_outputs([path], inputs=[source for source, _ in plan])
                    write_image(path, draw_detections(*result))

    def process_file(name: str, output: Path | None) -> str | None:
        if is_video(name):
            process_video(name, output)
            return None
        image = read_image(name)
        if output and output.suffix.lower() in VIDEO_EXPORT_SUFFIXES:
            expected = ", ".join(batch.IMAGE_OUTPUT_SUFFIXES)
            raise InputError(f"{output}: the output for the image {name} must end in {expected}")
        peaks = search_image(image)
        if output:
            write_image(output, draw_detections(image, peaks))
        return format_result(name, peaks)

    return batch.process_batch(plan, process_file)


def _format_json(source: dict[str, object], peaks: Peaks, threshold: float) -> str:
    """Format the detections as one JSON line, with the best candidates if there are none."""

    def convert_to_records(detections: Iterable[Detection]) -> list[dict[str, object]]:
        return [{key: getattr(d, key) for key in _JSON_KEYS} for d in detections]

    record = source | {
        "detections": convert_to_records(detections := peaks.select_above(threshold))
    }
    return json.dumps(
        record
        if detections
        else record | {"candidates": convert_to_records(peaks[:SHOWN_CANDIDATE_COUNT])}
    )


def _format_text(name: str, peaks: Peaks, threshold: float) -> str:
    """List the `peaks` above `threshold`, or the top candidates if there are none."""
    lines = [f"{name}: {len(detections := peaks.select_above(threshold))} detected"]
    if peaks and not detections:
        best = ", ".join(
            f"{d.label} {d.score:.2f} at ({d.x:.0f}, {d.y:.0f})"
            for d in peaks[:SHOWN_CANDIDATE_COUNT]
        )
        lines[0] += f" (top candidates, below θ₃ = {threshold:g}: {best})"
    rows = (f"  {d.label}  x {d.x:.1f}  y {d.y:.1f}  score {d.score:.2f}" for d in detections)
    return "\n".join(map(escape_controls, [*lines, *rows]))
