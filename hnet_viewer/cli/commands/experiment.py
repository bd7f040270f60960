"""The `experiment` command."""

from argparse import ArgumentParser, Namespace
from collections import deque
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hnet_viewer.cli.common import figures, flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_result
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.engine.experiment_runner import (
    EXPERIMENTS,
    ExperimentConfig,
    create_report_view,
    run_experiment,
)
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.invariance import SUBJECTS
from hnet_viewer.experiments.report import create_output_directory, write_csv
from hnet_viewer.experiments.robustness import ROBUSTNESS_REPORT, RobustnessOptions
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS
from hnet_viewer.progress import show_progress_bar

DESCRIPTION = "Run one of the papers' experiments, or measure a model's robustness."
_TRAINING_FLAGS = ("objects", "backgrounds", "test_backgrounds", "recipe", "seed")
_FLAGS_BY_EXPERIMENT = frozendict(
    {
        "invariance": ("subject", "grid"),
        ROBUSTNESS_REPORT: ("vary", "class", "scenes", "multi_scale", "seed"),
    }
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `experiment` command to `parser`."""
    add = parser.add_argument
    add("name", choices=EXPERIMENTS, help="the experiment")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="directory for CSV files and figures",
    )
    add("--seed", type=int, metavar="N", help="random seed (default: 0)")
    add = parser.add_argument_group(
        "experiments that train models (all except invariance and robustness)",
        "The parameter flags set the values that the models are trained with.",
    ).add_argument
    add("--objects", help="a directory or zip, coil-20, or built-in (the default)")
    add("--backgrounds", metavar="DIR", help="background images for training")
    add("--test-backgrounds", metavar="DIR", help="default: a held-out part of --backgrounds")
    add("--recipe", choices=(*RECIPES, "both"), help="default: both")
    add = parser.add_argument_group("invariance").add_argument
    add("--subject", help=f"a built-in pattern or object (default: {SUBJECTS[0]})")
    add("--grid", choices=GRIDS, help="default: square")
    add = parser.add_argument_group("robustness").add_argument
    add("--vary", metavar="NAME=VALUES", help="one curve per value, such as sigma2=2,6,9")
    add("--class", metavar="LABEL", help="test only this class (default: all)")
    add(
        "--scenes",
        type=int,
        metavar="N",
        help=f"scenes per point (default: {RobustnessOptions.scene_count})",
    )
    add("--multi-scale", action="store_true", default=None, help="search at all sizes (slower)")
    figures.add_figure_flags(parser)
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, PARAMETER_SPECS)


def run_command(arguments: Namespace) -> None:
    """Run the experiment `arguments.name`, write its results, and print its metrics."""
    output_directory, config = arguments.output, _build_experiment_config(arguments)
    figure_output = figures.parse_figure_output(arguments, output_directory, arguments.name)
    create_output_directory(output_directory)
    check_outputs(figure_output.paths)
    with show_progress_bar() as progress:
        (report,) = deque(run_experiment(arguments.name, config, progress), maxlen=1)
    write_csv(report, output_directory)
    # Use the experiment's inputs, or the report is marked as out of date.
    workspace = replace(Workspace.create_default(), model=config.model)
    workspace = replace(
        workspace,
        context=replace(workspace.context, grid=config.grid),
        view_state=create_report_view(report),
    ).with_values(**config.parameters)
    figure_output.write_figure(workspace)
    if report.name == ROBUSTNESS_REPORT and report.provenance:
        print_result(report.provenance.dataset)
    for row in report.list_metric_rows():
        print_result(f"{row.condition}: {row.title}: {row.value_text}")


def _build_experiment_config(arguments: Namespace) -> ExperimentConfig:
    name, spec = arguments.name, EXPERIMENTS[arguments.name]
    if spec.trains_models and arguments.model:
        raise InputError(f"{name} trains its own models, so it does not accept --model")
    used_flags = {*spec.parameter_names, *NETWORK_PARAMETERS}
    used_flags.update(_TRAINING_FLAGS if spec.trains_models else _FLAGS_BY_EXPERIMENT[name])
    all_flags = dict.fromkeys(
        chain(_TRAINING_FLAGS, *_FLAGS_BY_EXPERIMENT.values(), PARAMETER_SPECS)
    )
    ignored_flags = [flag for flag in all_flags if flag not in used_flags]
    flags.warn_about_ignored_flags(arguments, ignored_flags, f"not used by {name}")
    seed = arguments.seed or 0
    replace(RECIPES["robust"], seed=seed)  # Validates the seed.
    return ExperimentConfig(
        flags.load_model(arguments),
        arguments.objects or BUILT_IN,
        arguments.backgrounds,
        arguments.test_backgrounds,
        tuple(RECIPES) if arguments.recipe in (None, "both") else (arguments.recipe,),
        seed,
        SUBJECTS[0] if arguments.subject is None else arguments.subject,
        arguments.grid or "square",
        flags.get_parameters(arguments, spec.parameter_names),
        _parse_robustness_options(arguments) if name == ROBUSTNESS_REPORT else RobustnessOptions(),
    )


def _parse_robustness_options(arguments: Namespace) -> RobustnessOptions:
    return RobustnessOptions(
        None if arguments.vary is None else flags.parse_axis(arguments.vary),
        getattr(arguments, "class"),
        RobustnessOptions.scene_count if arguments.scenes is None else arguments.scenes,
        bool(arguments.multi_scale),
    )
