"""The `tuning` command."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from hnet_viewer.analysis.tuning import MAX_VALUE_COUNT, create_default_stimulus
from hnet_viewer.cli.common import figures, flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_status, print_table, print_warning
from hnet_viewer.data.stimuli import (
    STIMULUS_PARAMETERS,
    STIMULUS_TYPES,
    ObjectView,
    Stimulus,
    StimulusKind,
)
from hnet_viewer.engine.captions import Caption
from hnet_viewer.engine.figures import create_chart_figure
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.report import create_output_directory
from hnet_viewer.experiments.tuning_report import TUNING_FILE_NAMES, TuningReport
from hnet_viewer.network.plane_names import parse_plane_name
from hnet_viewer.parameters import NETWORK_PARAMETERS

DESCRIPTION = "Measure the tuning curve of a cell or a unit."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `tuning` command to `parser`."""
    add = parser.add_argument
    add(
        "planes",
        nargs="+",
        metavar="PLANE",
        help="the cells to record, each as a stage (R for Ŝ, S or C), a layer and a plane: S1:90 "
        "is the orientation 90°, C2:7 is plane 7, R3:duck is a class, and R3:duck#2 is that "
        "class's second view-tuned unit",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="directory for CSV files and figures",
    )
    add("--stimulus", choices=STIMULUS_TYPES, help="default: grating, or object for layer 3")
    add(
        "--vary",
        type=lambda text: text.replace("-", "_"),
        metavar="NAME",
        help=f"the stimulus parameter to vary: {', '.join(STIMULUS_PARAMETERS)}; "
        "default: orientation, or view_angle for an object",
    )
    add(
        "--values",
        metavar="VALUES",
        help="its values, as in 0,45,90 or 0:180:37 (FIRST:LAST:COUNT)",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="another stimulus parameter, as in period=8 or label=mug; can be repeated",
    )
    add(
        "--compare",
        metavar="NAME=VALUES",
        help="one curve for each value of a network parameter, as in gamma1=0.2,0.55,0.9",
    )
    figures.add_figure_flags(parser)
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, NETWORK_PARAMETERS)


def run_command(arguments: Namespace) -> None:
    """Measure the curves, write their tables and figure, and print their statistics."""
    model, output_directory = flags.load_model(arguments), arguments.output
    planes = [parse_plane_name(model, text, "PLANE") for text in arguments.planes]
    default_kind: StimulusKind = "object" if model.layers[planes[0].layer].graded else "grating"
    kind: StimulusKind = arguments.stimulus or default_kind
    stimulus = create_default_stimulus(model, planes[0], kind)
    for text in arguments.set:
        stimulus = _apply_setting(stimulus, text)
    report = TuningReport.measure_curves(
        model,
        planes,
        stimulus,
        arguments.vary or ("view_angle" if kind == "object" else "orientation"),
        None if arguments.values is None else _parse_values(arguments.values),
        None if arguments.compare is None else flags.parse_axis(arguments.compare),
    )
    figure_output = figures.parse_figure_output(arguments, output_directory, "tuning")
    create_output_directory(output_directory)
    check_outputs(
        [*figure_output.paths, *(output_directory / name for name in TUNING_FILE_NAMES)],
        inputs=[arguments.model],
    )
    report.write_files(output_directory)
    caption = Caption("Tuning", report.provenance)
    figure_output.write_content(create_chart_figure(report.build_chart(), caption))
    if all(curve.selectivity_index is None for curve in report.curves.values()):
        print_warning(
            "the cell responds to none of these stimuli: change --stimulus, or --set a parameter"
        )
    print_status(caption.format_text())
    print_table(report.format_summary())


def _apply_setting(stimulus: Stimulus, text: str) -> Stimulus:
    """Return `stimulus` with the parameter that `text`, of the form NAME=VALUE, sets."""
    name, _, value = text.partition("=")
    if name == "label" and isinstance(stimulus, ObjectView):
        return replace(stimulus, label=value)
    try:
        number = float(value)
    except ValueError:
        raise InputError(
            f"--set must be NAME=NUMBER, such as period=8, or label=CLASS for an object, "
            f"got {text!r:.60}"
        ) from None
    return stimulus.with_value(name.replace("-", "_"), number)


def _parse_values(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(value) for value in text.split(",")]
        first, last, count = text.split(":")
        if 1 <= int(count) <= MAX_VALUE_COUNT and np.isfinite([float(first), float(last)]).all():
            return list(np.linspace(float(first), float(last), int(count)))
    except ValueError:
        pass
    raise InputError(
        "--values must be numbers separated by commas, or FIRST:LAST:COUNT with a COUNT from 1 to "
        f"{MAX_VALUE_COUNT}, got {text!r:.60}"
    )
