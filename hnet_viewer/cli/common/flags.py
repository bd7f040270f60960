"""Flags and defaults that several commands share, such as `--model` and the parameters."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path

from hnet_viewer.cli.common.terminal import print_warning
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import PHASES, RECIPES
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS

_PARAMETER_ALIASES = frozendict({"lambda": "lam"})
_EXTRA_FLAGS = frozendict({"lam": ("--lambda",)})


def _parse_phase(text: str) -> float:
    """Convert `text`, a number or a key of `PHASES`, to degrees."""
    try:
        return float(PHASES.get(text, text))
    except ValueError:
        raise ArgumentTypeError(
            f"must be a number or one of {', '.join(map(str, PHASES))}, got {text!r}"
        ) from None


_VALUE_PARSERS = frozendict({"phase": _parse_phase})


def add_parameter_flags(parser: ArgumentParser, names: Iterable[str]) -> None:
    """Add to `parser` a flag for each parameter in `names`."""
    group = parser.add_argument_group("parameters")
    for name in names:
        spec = PARAMETER_SPECS[name]
        scope = "context" if spec.layer is None else f"layer {spec.layer + 1}"
        group.add_argument(
            *_EXTRA_FLAGS.get(name, ()),
            format_flag(name),
            dest=name,
            type=_VALUE_PARSERS.get(name, float),
            metavar="X",
            help=f"{scope}: {spec.title.lower()}, {spec.minimum:g} to {spec.maximum:g}",
        )


def format_flag(name: str) -> str:
    """Return the flag whose value is stored as `name`, such as "--gabor-size"."""
    return f"--{name.replace('_', '-')}"


def warn_about_ignored_flags(arguments: Namespace, names: Iterable[str], reason: str) -> None:
    """Print a warning that ends in `reason` if `arguments` sets any of the flags `names`.

    Each of these flags must default to None.
    """
    if ignored := [format_flag(name) for name in names if getattr(arguments, name) is not None]:
        print_warning(f"ignoring {', '.join(ignored)}: {reason}")


def get_parameters(
    arguments: Namespace, names: Iterable[str] = PARAMETER_SPECS
) -> dict[str, float]:
    """Return the validated values of those parameters in `names` that `arguments` sets."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {
        name: PARAMETER_SPECS[name].validate_value(value)
        for name, value in values.items()
        if value is not None
    }


def parse_axis(text: str) -> SweepAxis:
    """Parse `text` of the form NAME=VALUES, or raise `InputError`."""
    name, separator, values = text.partition("=")
    if not separator:
        raise InputError(f"a parameter must be NAME=VALUES, such as gamma1=0.3,0.9, got {text!r}")
    return SweepAxis.from_text(_PARAMETER_ALIASES.get(name, name.replace("-", "_")), values)


def add_model_flag(parser: ArgumentParser) -> None:
    """Add `--model` to `parser`."""
    parser.add_argument(
        "--model", help="a model file, or a pretrained model: robust (default) or paper"
    )


def load_model(arguments: Namespace) -> Model:
    """Load the model that `--model` names (default: robust), and apply the parameter flags."""
    name = arguments.model or "robust"
    is_pretrained = name in RECIPES and not Path(name).is_file()
    model = Model.default(name) if is_pretrained else Model.load(name)
    return model.with_parameters(**get_parameters(arguments, NETWORK_PARAMETERS))


def apply_overrides(workspace: Workspace, arguments: Namespace) -> Workspace:
    """Return `workspace` with the model and the parameters that `arguments` sets."""
    if arguments.model:
        workspace = switch_model(workspace, load_model(arguments))
    return workspace.with_values(**get_parameters(arguments))
