"""The flags and the output of every command that writes a figure."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hnet_viewer.cli.common.checks import check_qt
from hnet_viewer.engine.figure_options import DEFAULT_FIGURE_SIZE, FIGURE_FORMATS, FigureOptions
from hnet_viewer.engine.figures import Figure, create_view_figure
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
lazy from hnet_viewer.gui import launch

_DEFAULT_FORMATS = ("png", "svg")


class FigureOutput(NamedTuple):
    """The files that a command writes one figure to, and the figure's options."""

    paths: Sequence[Path]
    options: FigureOptions

    def write_figure(self, workspace: Workspace, results: JobResults | None = None) -> None:
        """Write the layout of `workspace` to each of `paths`. Its panels can show `results`."""
        self.write_content(create_view_figure(workspace), results)

    def write_content(self, figure: Figure, results: JobResults | None = None) -> None:
        """Write `figure` to each of `paths`."""
        for path in self.paths:
            launch.render_figure(figure, path, self.options, results)


def add_figure_flags(parser: ArgumentParser, has_format_flag: bool = True) -> None:
    """Add `--size` and `--theme` to `parser`, and `--format` if `has_format_flag`."""
    add = parser.add_argument_group("figure").add_argument
    if has_format_flag:
        add(
            "--format",
            action="append",
            type=str.lower,
            choices=[suffix.removeprefix(".") for suffix in FIGURE_FORMATS],
            help=f"can be repeated; default: {' and '.join(_DEFAULT_FORMATS)}",
        )
    add("--size", metavar="WxH", help="in pixels; default: {}x{}".format(*DEFAULT_FIGURE_SIZE))
    add("--theme", type=str.lower, choices=("light", "dark"), help="default: light")


def parse_figure_options(
    arguments: Namespace,
    has_caption: bool = True,
    default_size: tuple[int, int] = DEFAULT_FIGURE_SIZE,
) -> FigureOptions:
    """Return the options that `--size` and `--theme` set, or raise `InputError`."""
    size = default_size if arguments.size is None else _parse_size(arguments.size)
    return FigureOptions(size, has_caption, is_dark=arguments.theme == "dark")


def parse_figure_output(arguments: Namespace, output_directory: Path, stem: str) -> FigureOutput:
    """Return the file `stem` in `output_directory` in each `--format`, with the other flags.

    Raises `InputError` if a flag is invalid or Qt is missing, so call it before the computation.
    """
    formats = dict.fromkeys(arguments.format or _DEFAULT_FORMATS)
    options = parse_figure_options(arguments)
    check_qt()
    return FigureOutput([output_directory / f"{stem}.{name}" for name in formats], options)


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,6})[x×](\d{1,6})", text.lower())):
        raise InputError(f"--size must be WIDTHxHEIGHT in pixels, such as 1600x900, got {text!r}")
    return int(match[1]), int(match[2])
