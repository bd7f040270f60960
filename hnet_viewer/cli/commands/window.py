"""The default command, which opens the window, and its Python form, `view`."""

import sys
from argparse import ArgumentParser, Namespace
from importlib import metadata
from pathlib import Path

from hnet_viewer.arrays import Array
from hnet_viewer.cli.common import flags
from hnet_viewer.cli.common.checks import check_qt
from hnet_viewer.cli.common.terminal import print_result
from hnet_viewer.data.io.images import WorkingImage, convert_to_image, downscale_to_working_size
from hnet_viewer.data.io.video import VideoReader, is_video
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.state.file_loading import is_dataset, load_file
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
lazy from hnet_viewer.gui import launch
lazy from hnet_viewer.gui.main_window.window import MainWindow

DESCRIPTION = "Open the application window."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the default command, which opens the window, to `parser`."""
    help_text = "an image, video, model, workspace or lesson, or a directory or zip of objects"
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=help_text)
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, PARAMETER_SPECS)


def run_command(arguments: Namespace) -> None:
    """Print the version, or open the window on `arguments.file`."""
    if arguments.version:
        return print_result(metadata.version("hnet-viewer"))
    workspace, path = Workspace.create_default(), arguments.file
    # Without a console, only the window can show an error.
    content = _preload_file(path) if path and sys.__stderr__ else None
    if isinstance(content, Model | Workspace) and (
        arguments.model or flags.get_parameters(arguments)
    ):
        # If the window opened the file, its values would override the flags.
        workspace = switch_model(workspace, content) if isinstance(content, Model) else content
        path = None
    workspace = flags.apply_overrides(workspace, arguments)
    check_qt()
    launch.open_window(workspace, path)
    return None


def _preload_file(path: Path) -> object:
    """Open `path` before the window exists, so that an error is printed in the terminal.

    Returns the file's content, or None for a video or a dataset.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or command")
    if is_video(path):
        VideoReader(path).close()
    elif not is_dataset(path):
        return load_file(path)
    return None


def view(image: Array | None = None, model: Model | None = None, block: bool = True) -> MainWindow:
    """Open the application window.

    Parameters
    ----------
    image : ndarray, shape (height, width) or (height, width, channels), optional
        The image to show. The default is `opening_scene()`.
    model : Model, optional
        The model to use. The default is `Model.default()`.
    block : bool, default True
        Whether to return only when the window closes. If false, return at once; the window
        then runs in the caller's Qt event loop (`%gui qt` in IPython).

    Returns
    -------
    QMainWindow
        The main window.

    Raises
    ------
    InputError
        If `image` is invalid or Qt cannot be loaded.

    Examples
    --------
    >>> window = hv.view(hv.sample_photograph("cat"), block=False)  # doctest: +SKIP
    """
    workspace = Workspace.create_default()
    if model is not None:
        workspace = switch_model(workspace, model)
    if image is not None:
        full_image = convert_to_image(image)
        scene_image = WorkingImage.from_arrays(
            downscale_to_working_size(full_image).copy(), full_image.shape[::-1], None, full_image
        )
        workspace = workspace.with_new_scene(Scene.from_working_image(scene_image, "Image"))
    check_qt()
    return launch.open_window(workspace, block=block)
