"""The `match` command."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.cli.common import batch, flags
from hnet_viewer.context.matching.library import get_builtin_images, get_class_images, read_patterns
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD, Matcher
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.data.io.images import read_image
from hnet_viewer.display.annotation import write_image
from hnet_viewer.display.text import escape_controls
from hnet_viewer.errors import InputError

DESCRIPTION = "Match patterns by their context, at any scale and rotation."
_JSON_KEYS = ("label", "x", "y", "scale", "angle", "score")
_OUTLINE_COLOR = (230, 159, 0)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `match` command to `parser`."""
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="an image to search")
    add("-o", "--output", type=Path, metavar="IMAGE", help="draw the matches, as .png or .jpg")
    add_source_option = parser.add_mutually_exclusive_group().add_argument
    add_source_option(
        "--patterns", metavar="DIR", help="pattern images; default: the built-in shapes and objects"
    )
    add_source_option("--model", help="match the classes of a model file, or of robust or paper")
    add(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        metavar="X",
        help="minimum match score, 0 to 1; default: %(default)s",
    )
    add("--behind", action="store_true", help="also match occluded patterns (explaining away)")
    add("--json", action="store_true", help="print one JSON object for each image")


def run_command(arguments: Namespace) -> int:
    """Print the matches in each image, and return the exit status."""
    plan = batch.plan_batch(
        arguments.images, arguments.output, [arguments.patterns, arguments.model]
    )
    if not 0 <= arguments.threshold <= 1:
        raise InputError(f"--threshold must be from 0 to 1, got {arguments.threshold}")
    matcher = _create_matcher(arguments)
    find_matches = matcher.find_behind if arguments.behind else matcher.find

    def process_file(name: str, output_path: Path | None) -> str:
        matches = find_matches(image := read_image(name), arguments.threshold)
        if output_path:
            write_image(output_path, _draw_matches(image, matches))
        return (_format_json if arguments.json else _format_text)(name, matches)

    return batch.process_batch(plan, process_file)


def _create_matcher(arguments: Namespace) -> Matcher:
    """Create a matcher for `--patterns`, else the classes of `--model`, else the built-in set."""
    if arguments.patterns is not None:
        return Matcher(read_patterns(arguments.patterns))
    if arguments.model:
        return Matcher(get_class_images(flags.load_model(arguments).objects))
    return Matcher(get_builtin_images())


def _draw_matches(image: Array, matches: list[Match]) -> Array:
    canvas = batch.draw_boxes(image, [(f"{m.label} {m.score:.2f}", m.box) for m in matches])
    paths = [np.floor(path).astype(np.int32) for match in matches for path in match.outline]
    return cv2.polylines(
        canvas, paths, True, _OUTLINE_COLOR, 1 + max(image.shape) // 640, cv2.LINE_AA
    )


def _format_json(name: str, matches: list[Match]) -> str:
    rows = [{key: getattr(match, key) for key in _JSON_KEYS} for match in matches]
    return json.dumps({"image": name, "matches": rows})


def _format_text(name: str, matches: list[Match]) -> str:
    rows = (
        f"  {m.label}  x {m.x:.1f}  y {m.y:.1f}  scale {m.scale:.2f}  angle {m.angle:z.1f}"
        f"  score {m.score:.2f}"
        for m in matches
    )
    return "\n".join(map(escape_controls, [f"{name}: {len(matches)} matched", *rows]))
