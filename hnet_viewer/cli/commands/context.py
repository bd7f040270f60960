"""The `context` command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from hnet_viewer.arrays import Array
from hnet_viewer.cli.common import flags
from hnet_viewer.cli.common.checks import check_outputs
from hnet_viewer.cli.common.terminal import print_warning
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.state import RULES, FieldState
from hnet_viewer.context.topdown import check_transformation, sobel, transformed
from hnet_viewer.data.io.images import read_image
from hnet_viewer.data.io.video_writer import VIDEO_EXPORT_SUFFIXES, write_video
from hnet_viewer.display.annotation import write_image
from hnet_viewer.display.field import render_field_figure
from hnet_viewer.engine import exports
from hnet_viewer.engine.pipeline.field_runner import remove_rounding_noise
from hnet_viewer.errors import InputError
from hnet_viewer.network.plane_names import parse_plane_name
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback, scale_progress, show_progress_bar

DESCRIPTION = "Compute the context field of an image."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `context` command to `parser`."""
    add = parser.add_argument
    add("image", type=Path, metavar="IMAGE", help="the input image")
    add("-o", "--output", type=Path, required=True, help=".npz, .png, .mp4, .gif or .webm")
    add("--iterations", type=int, metavar="N", help="default: until convergence")
    add("--grid", choices=GRIDS, default="square", help="default: %(default)s")
    add("--orders", type=int, metavar="N", help="highest neighbor order")
    add("--rule", choices=RULES, default="anchored", help="update rule for r; default: %(default)s")
    add("--confidence", type=Path, metavar="IMAGE", help="confidence map; black suppresses edges")
    add("--then", type=Path, metavar="IMAGE", help="second input, used without a reset")
    add("--plane", metavar="NAME", help="use a plane (feature map) as input: C1:45, S3:mug")
    flags.add_model_flag(parser)
    add("--scale", type=float, default=1, metavar="X", help="top-down scale factor")
    add("--turn", type=float, default=0, metavar="DEGREES", help="top-down rotation, clockwise")
    add("--region", type=float, nargs=4, metavar="N", help="transform only the box x0 y0 x1 y1")
    add("--sobel", action="store_true", help="add the Sobel operator's response")
    flags.add_parameter_flags(parser, PARAMETER_SPECS)


def run_command(arguments: Namespace) -> None:
    """Compile the context of `arguments.image`, and write it as arrays, an image or a video."""
    output, suffix = arguments.output, arguments.output.suffix.lower()
    inputs = arguments.image, arguments.then, arguments.confidence, arguments.model
    check_outputs([output], (".npz", ".png", *VIDEO_EXPORT_SUFFIXES), inputs)
    if (arguments.iterations or 0) < 0:
        raise InputError(f"--iterations must be 0 or more, got {arguments.iterations}")
    if not arguments.plane:
        network_flags = "model", *NETWORK_PARAMETERS
        flags.warn_about_ignored_flags(arguments, network_flags, "requires --plane")
    is_transformed = (arguments.scale, arguments.turn) != (1, 0)
    if not is_transformed:
        flags.warn_about_ignored_flags(arguments, ["region"], "requires --scale or --turn")
    layers = [
        _read_input_plane(path, arguments) for path in (arguments.image, arguments.then) if path
    ]
    confidence = arguments.confidence and read_image(arguments.confidence)
    for path, array in ((arguments.then, layers[-1]), (arguments.confidence, confidence)):
        if path and array.shape != layers[0].shape:
            raise InputError(
                f"{path}: must be {layers[0].shape[1]}×{layers[0].shape[0]} like the input, "
                f"got {array.shape[1]}×{array.shape[0]}"
            )
    field = _create_field(layers[0], confidence, arguments)

    def iterate_inputs(progress: ProgressCallback) -> Iterator[ProgressCallback]:
        """Set each input on the field in sequence, and yield its part of `progress`."""
        for index, layer in enumerate(layers):
            field.set_input(layer, confidence)
            yield scale_progress(progress, index / len(layers), (index + 1) / len(layers))

    def get_transformed_state() -> FieldState:
        if not is_transformed:
            return field.state()
        return transformed(field.state(), arguments.scale, arguments.turn, region=arguments.region)

    with show_progress_bar() as progress:
        batches = (
            batch
            for input_progress in iterate_inputs(progress)
            for batch in field.iterate_in_batches(input_progress, arguments.iterations)
        )
        if suffix in VIDEO_EXPORT_SUFFIXES:
            frames = (
                render_field_figure(get_transformed_state(), arguments.sobel) for _ in batches
            )
            write_video(output, frames, exports.CONTEXT_FPS)
        else:
            list(batches)
    if suffix == ".png":
        write_image(output, render_field_figure(get_transformed_state(), arguments.sobel))
    elif suffix == ".npz":
        arrays = exports.collect_field_arrays(get_transformed_state(), field.converged)
        exports.write_arrays(
            output, arrays | ({"sobel": sobel(get_transformed_state())} if arguments.sobel else {})
        )
    if not field.converged:
        print_warning(
            f"the field has not converged after {field.iteration} iterations, "
            f"with context in {field.state().filled_fraction:.0%} of its cells"
        )


def _create_field(layer: Array, confidence: Array | None, arguments: Namespace) -> ContextField:
    """Validate the transformation flags, and create the field of `layer` at iteration 0."""
    check_transformation(arguments.scale, arguments.turn, *arguments.region or ())
    settings = {name: getattr(arguments, name) for name in ("grid", "rule", "orders")}
    settings |= flags.get_parameters(arguments, ("lam", "contrast"))
    try:
        return ContextField(layer, confidence, **settings)
    except InputError as error:
        raise InputError(f"{arguments.image}: {error}") from error


def _read_input_plane(path: Path, arguments: Namespace) -> Array:
    """Return the image at `path` or, with `--plane`, that plane of the network's response."""
    image = read_image(path)
    if not arguments.plane:
        return image
    model = flags.load_model(arguments)
    address = parse_plane_name(model, arguments.plane, "--plane", allow_units=False)
    planes = getattr(model.run(image).layers[address.layer], address.stage)
    return remove_rounding_noise(planes[address.plane])
