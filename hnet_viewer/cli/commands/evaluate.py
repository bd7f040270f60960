"""The `evaluate` command."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from hnet_viewer.cli.common import figures, flags
from hnet_viewer.cli.common.checks import check_outputs, check_qt
from hnet_viewer.cli.common.terminal import print_result, print_status, print_warning
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.evaluation import Evaluation, evaluate
from hnet_viewer.experiments.metrics.specs import get_metric_spec
from hnet_viewer.experiments.metrics.values import encode_metrics
from hnet_viewer.experiments.provenance import export_provenance
from hnet_viewer.experiments.report import EVALUATION_REPORT, write_csv
from hnet_viewer.parameters import NETWORK_PARAMETERS
from hnet_viewer.progress import show_progress_bar
from hnet_viewer.storage import atomic_write

DESCRIPTION = "Evaluate a model on labeled images."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `evaluate` command to `parser`."""
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a directory, zip or annotation file, or built-in")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="directory for CSV files, evaluation.json and figures",
    )
    add("--json", action="store_true", help="print the metrics and all errors as JSON")
    figures.add_figure_flags(parser)
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, NETWORK_PARAMETERS)


def run_command(arguments: Namespace) -> None:
    """Evaluate the model on `arguments.dataset`, print the metrics, and write them if requested."""
    model, output_directory = flags.load_model(arguments), arguments.output
    figure_output = None
    if output_directory:
        figure_output = _parse_figure_output(arguments)
        _check_output_directory(output_directory, arguments)
    else:
        flags.warn_about_ignored_flags(
            arguments, ("format", "size", "theme"), "not used without -o"
        )
    with show_progress_bar() as progress:
        evaluation = evaluate(model, arguments.dataset, progress)
    if output_directory:
        write_csv(evaluation.report, output_directory)
        with atomic_write(output_directory / "evaluation.json") as temporary_path:
            temporary_path.write_text(_format_json(evaluation))
    if figure_output:
        view_state = ViewState("experiments", "evaluate", report=evaluation.report)
        workspace = switch_model(Workspace.create_default(), model)
        figure_output.write_figure(replace(workspace, view_state=view_state))
    print_status(evaluation.summary)
    print_status(escape_controls(f"Provenance: {evaluation.provenance.format_caption()}."))
    print_result((_format_json if arguments.json else _format_text)(evaluation))


def _parse_figure_output(arguments: Namespace) -> figures.FigureOutput | None:
    """Return the figure's files, or None if Qt is missing and `--format` requests none."""
    try:
        check_qt()
    except InputError as error:
        if arguments.format:
            raise
        print_warning(f"writing no figure: {error}")
        return None
    figure_output = figures.parse_figure_output(arguments, arguments.output, EVALUATION_REPORT)
    if arguments.output.is_dir():
        check_outputs(figure_output.paths, inputs=[arguments.dataset])
    return figure_output


def _check_output_directory(output_directory: Path, arguments: Namespace) -> None:
    """Validate `output_directory` without creating it, so that a failed run leaves no files."""
    existing_ancestor = next(
        path for path in (output_directory, *output_directory.absolute().parents) if path.exists()
    )
    if not existing_ancestor.is_dir():
        raise InputError(f"{output_directory}: cannot be created: {existing_ancestor} is a file")
    check_outputs(
        [existing_ancestor / "evaluation.json"], inputs=[arguments.dataset, arguments.model]
    )


def _format_json(evaluation: Evaluation) -> str:
    confusion = evaluation.scores.confusion
    mistakes = [
        {"image": mistake.sample.name, "truth": mistake.sample.label}
        | {key: getattr(mistake, key) for key in ("kind", "label", "box", "score")}
        for mistake in evaluation.mistakes
    ]
    return json.dumps(
        {
            "split": evaluation.split,
            "pictures": len(evaluation.scores.image_results),
            "theta3": evaluation.theta3,
            "figures": encode_metrics(evaluation.figures),
            "classes": {label: encode_metrics(row) for label, row in evaluation.by_class.items()},
            "unknown": evaluation.unknown,
            "unreadable": evaluation.failures,
            "confusion": confusion
            and {"labels": confusion.labels, "counts": confusion.counts.tolist()},
            "mistakes": mistakes,
            "provenance": export_provenance(evaluation.provenance),
        }
    )


def _format_text(evaluation: Evaluation) -> str:
    metrics = {"θ₃": evaluation.theta3, **evaluation.figures}
    lines = [_format_metric(key, value, ": ") for key, value in metrics.items()]
    if len(evaluation.by_class) > 1:
        for label, class_metrics in evaluation.by_class.items():
            texts = (_format_metric(key, value, " ") for key, value in class_metrics.items())
            lines.append(f"  {label}: {', '.join(texts)}")
    return "\n".join(map(escape_controls, lines))


def _format_metric(key: str, value: float, separator: str) -> str:
    title, unit = get_metric_spec(key)
    return f"{title}{separator}{unit.format_value(value)}"
