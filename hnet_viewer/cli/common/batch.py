"""Batch processing of input files, each with an optional annotated output."""

import os
from collections.abc import Callable, Iterable, Sequence
from glob import glob
from pathlib import Path

from hnet_viewer.arrays import Array, Box
from hnet_viewer.cli.common.checks import check_outputs, check_qt
from hnet_viewer.cli.common.terminal import print_error, print_result
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike
lazy from hnet_viewer.gui.export.boxes import draw_labeled_boxes

IMAGE_OUTPUT_SUFFIXES = (".png", ".jpg", ".jpeg")


def plan_batch(
    images: Sequence[str],
    output: Path | None,
    other_inputs: Iterable[PathLike | None],
    suffixes: Sequence[str] = IMAGE_OUTPUT_SUFFIXES,
) -> list[tuple[str, Path | None]]:
    """Expand the glob patterns in `images`, and pair each file with its output path.

    With several files, `output` gets the suffixes -1, -2 and so on. Raises `InputError` if an
    output has none of `suffixes`, is not writable, or would overwrite an input.
    """
    images = [name for pattern in images for name in _expand_glob(pattern)]
    output_paths = [
        output.parent / f"{output.stem}-{n}{output.suffix}" if output and images[1:] else output
        for n in range(1, len(images) + 1)
    ]
    check_outputs(filter(None, output_paths), suffixes, [*images, *other_inputs])
    return list(zip(images, output_paths, strict=True))


def draw_boxes(image: Array, boxes: Sequence[tuple[str, Box]]) -> Array:
    """Return the gray `image` as RGB with the (text, box) pairs of `boxes`, drawn by Qt."""
    check_qt()
    return draw_labeled_boxes(image, boxes)


def process_batch(
    plan: Iterable[tuple[str, Path | None]], process_file: Callable[[str, Path | None], str | None]
) -> int:
    """Call `process_file(name, output_path)` for each entry of `plan`; return the exit status.

    `process_file` returns the text to print, or None if it has printed its results itself.
    An invalid file is reported and gives status 1, and the others are still processed.
    """
    status = 0
    for name, output_path in plan:
        try:
            if (text := process_file(name, output_path)) is not None:
                print_result(text)
        except (InputError, MemoryError) as error:
            is_input_error = isinstance(error, InputError)
            print_error(error if is_input_error else f"{name}: out of memory. Use a smaller image")
            status = 1
    return status


def _expand_glob(pattern: str) -> list[str]:
    """Return the files that match `pattern`, or `[pattern]` if there are none.

    Windows shells do not expand wildcards. Brackets are literal, as they are common in names.
    """
    paths = [] if os.path.lexists(pattern) else sorted(glob(pattern.replace("[", "[[]")))  # noqa: PTH207
    return paths or [pattern]
