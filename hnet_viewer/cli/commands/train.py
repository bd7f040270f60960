"""The `train` command."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path

from hnet_viewer.cli.common import flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_status
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.recipe import INTEGER_RANGES, MAX_TILT, RECIPES
from hnet_viewer.network.training.factorization import RULES
from hnet_viewer.network.training.pipeline import train
from hnet_viewer.parameters import NETWORK_PARAMETERS
from hnet_viewer.progress import scale_progress, show_progress_bar

DESCRIPTION = "Train a model on images of objects."
_ARCHITECTURE_FLAG_HELP = frozendict(
    {
        "orientations": "number of Gabor orientations",
        "planes": "number of layer-2 planes (feature maps)",
        "profile_size": "odd side length of layer-2 profiles (kernels)",
        "units": "view-tuned units per object",
    }
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `train` command to `parser`."""
    add = parser.add_argument
    add("objects", metavar="OBJECTS", help="a directory or zip of images, built-in, or coil-20")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="usually NAME.hmodel")
    add("--backgrounds", metavar="DIR", help="background images without the objects")
    add("--recipe", choices=RECIPES, default="robust", help="default: %(default)s")
    add("--views", type=int, metavar="N", help="training views per object (default: all)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same model")
    add(
        "--tilt",
        type=float,
        metavar="DEGREES",
        help=f"in-plane rotation augmentation, 0 to {MAX_TILT}",
    )
    add(
        "--mirror",
        action=BooleanOptionalAction,
        help="horizontal flip augmentation (default: for classes of many photographs)",
    )
    add = parser.add_argument_group("architecture").add_argument
    for name, help_text in _ARCHITECTURE_FLAG_HELP.items():
        low, high = INTEGER_RANGES[name]
        add(
            flags.format_flag(name),
            type=int,
            metavar="N",
            help=f"{help_text}, {low} to {high}",
        )
    add("--pooling", choices=POOLING_METHODS, help="pooling function of layers 1 and 2")
    add("--rule", choices=RULES, help="learning rule of layer 2")
    flags.add_parameter_flags(parser, NETWORK_PARAMETERS)


def run_command(arguments: Namespace) -> None:
    """Train a model on `arguments.objects`, and save it to `arguments.output`."""
    check_outputs([arguments.output], inputs=[arguments.objects, arguments.backgrounds])
    parameters = flags.get_parameters(arguments)
    names = "views", "seed", "tilt", "mirror", "pooling", "rule", *_ARCHITECTURE_FLAG_HELP
    overrides = {name: getattr(arguments, name) for name in names}
    recipe = replace(
        RECIPES[arguments.recipe], **{k: v for k, v in overrides.items() if v is not None}
    )
    with show_progress_bar() as progress:
        loaded = load_objects(arguments.objects, scale_progress(progress, 0, 0.1))
        model = train(
            loaded.objects,
            arguments.backgrounds,
            recipe,
            parameters=parameters,
            progress=scale_progress(progress, 0.1, 1),
        )
    model.save(arguments.output)
    print_status(f"{loaded.summary}\nSaved {arguments.output}.")
