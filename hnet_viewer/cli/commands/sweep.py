"""The `sweep` command."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from hnet_viewer.cli.common import figures, flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_status, print_table
from hnet_viewer.data.clutter_sources import MissingClutterError
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.sweeps import build_sweep_table
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.sweep import run_sweep
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.report import create_output_directory
from hnet_viewer.experiments.sweep import DEFAULT_SEED_COUNT, MAX_SEED_COUNT, SweepConfig
from hnet_viewer.experiments.sweep_result import SWEEP_FILE_NAMES, write_sweep_files
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import show_progress_bar

DESCRIPTION = "Measure a model over the values of one or two parameters."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `sweep` command to `parser`."""
    add = parser.add_argument
    add(
        "axes",
        nargs="+",
        metavar="NAME=VALUES",
        help="one or two parameters, as in gamma1=0.3,0.55,0.9 or sigma2=2:8:4 (FIRST:LAST:COUNT)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="directory for CSV files and figures",
    )
    add(
        "--dataset",
        default=BUILT_IN,
        metavar="DIR",
        help="test data: a directory, zip or annotation file (default: built-in scenes)",
    )
    add(
        "--seeds",
        type=int,
        metavar="N",
        help=f"number of seeds (default: {DEFAULT_SEED_COUNT}, or 1 for --dataset without a refit)",
    )
    add("--metric", metavar="NAME", help="the metric to plot and print; the CSV files have all")
    add = parser.add_argument_group("refitting").add_argument
    add("--refit", action="store_true", help="retrain layers 2 and 3 for each value")
    add(
        "--refit-both",
        action="store_const",
        const="both",
        dest="refit",
        help="measure both with and without refitting",
    )
    add("--backgrounds", metavar="DIR", help="the background images that --model was trained with")
    add("--training-dataset", metavar="DIR", help="the dataset that --model was trained on")
    figures.add_figure_flags(parser)
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, PARAMETER_SPECS)


def run_command(arguments: Namespace) -> None:
    """Run the sweep, write its tables and figure, and print its summary."""
    seed_count = arguments.seeds
    if seed_count is None:
        seed_count = DEFAULT_SEED_COUNT if arguments.refit or arguments.dataset == BUILT_IN else 1
    if not 1 <= seed_count <= MAX_SEED_COUNT:
        raise InputError(f"--seeds must be from 1 to {MAX_SEED_COUNT}, got {seed_count}")
    workspace = flags.apply_overrides(Workspace.create_default(), arguments)
    config = SweepConfig(
        workspace.model,
        tuple(map(flags.parse_axis, arguments.axes)),
        arguments.refit,
        tuple(range(seed_count)),
        arguments.backgrounds,
        arguments.training_dataset,
        arguments.metric,
    )
    if not config.refit:
        refit_flags = ["backgrounds", "training_dataset"]
        flags.warn_about_ignored_flags(arguments, refit_flags, "not used without --refit")
    output_directory = arguments.output
    figure_output = figures.parse_figure_output(arguments, output_directory, "sweep")
    create_output_directory(output_directory)
    check_outputs(
        [*figure_output.paths, *(output_directory / name for name in SWEEP_FILE_NAMES)],
        inputs=[arguments.dataset, arguments.model],
    )
    try:
        with show_progress_bar() as progress:
            for result in run_sweep(workspace, config, arguments.dataset, progress):
                write_sweep_files(result, output_directory)  # An error or Ctrl+C keeps these rows.
    except MissingClutterError as error:
        raise InputError(f"{error} (--training-dataset or --backgrounds)") from error
    view_state = ViewState("experiments", "sweep", sweep=result)
    figure_output.write_figure(replace(workspace, view_state=view_state))
    assert result.provenance
    print_status("\n".join(result.notes))
    print_status(escape_controls(f"Provenance: {result.provenance.format_caption()}."))
    table = build_sweep_table(result)
    print_table([table.header, *table.rows])
