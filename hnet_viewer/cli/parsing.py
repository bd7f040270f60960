"""Selection of the subcommand, and parsing of its arguments."""

import argparse
from collections.abc import Sequence
from typing import NoReturn, override

from hnet_viewer.cli.commands import (
    context,
    detect,
    evaluate,
    experiment,
    match,
    render,
    sweep,
    train,
    tuning,
    window,
)
from hnet_viewer.cli.common.terminal import print_error

_COMMANDS = frozendict(
    {
        "train": train,
        "detect": detect,
        "evaluate": evaluate,
        "sweep": sweep,
        "tuning": tuning,
        "context": context,
        "match": match,
        "experiment": experiment,
        "render": render,
    }
)


class _OneLineErrorParser(argparse.ArgumentParser):
    """Argument parser that reports a usage error in one line."""

    @override
    def error(self, message: str) -> NoReturn:
        print_error(f"{message} (see {self.prog} --help)")
        self.exit(2)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv`, and store the command's function in the result's `run` attribute.

    If `argv` does not start with a command name, the command is `window`.
    """
    name = argv[0] if argv and argv[0] in _COMMANDS else ""
    command = _COMMANDS.get(name, window)
    listing = "\n".join(f"  {key:<12}{module.DESCRIPTION}" for key, module in _COMMANDS.items())
    parser = _OneLineErrorParser(
        prog=f"hnet-viewer {name}".strip(),
        description=command.DESCRIPTION,
        epilog=None if name else f"commands (each has its own --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    parser.set_defaults(run=command.run_command)
    return parser.parse_intermixed_args(argv[1:] if name else argv)
