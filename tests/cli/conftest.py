from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from hnet_viewer.cli import main
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.samples import PATTERNS, opening_scene


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Change to a directory with `scene.png`, `corner.png`, `moved.png` and `text.png`."""
    monkeypatch.chdir(tmp_path)
    images = {
        "scene.png": opening_scene().image[32:160, 304:464],  # The duck, at (68, 56).
        "corner.png": PATTERNS["Corner"]().image[32:96, 32:96],
        "moved.png": PATTERNS["Corner"]().image[24:88, 40:104],
    }
    for name, image in images.items():
        Image.fromarray(np.uint8((255 * image).round())).save(name)
    (tmp_path / "text.png").write_text("not an image")
    return tmp_path


@pytest.fixture
def objects_directory(working_directory):
    """Create the directory `objects`: two classes of four views, and an unrelated file."""
    for name, label in (("Ente", "duck"), ("Würfel", "die")):
        (working_directory / "objects" / name).mkdir(parents=True)
        for index, view in enumerate(load_builtin_class(label).views[[68, 69, 70, 71]]):
            Image.fromarray(view).save(working_directory / "objects" / name / f"{index}.png")
    (working_directory / "objects" / "Thumbs.db").write_text("stray")
    return working_directory / "objects"


@pytest.fixture
def run_cli(capfd):
    """Return a function that runs a command line and returns `.status`, `.out` and `.err` lines."""

    def run_command_line(command_line):
        try:
            status = main(command_line.split())
        except SystemExit as exit_request:
            status = exit_request.code
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out.splitlines(), err=err.splitlines())

    return run_command_line


@pytest.fixture
def run_failing_cli(run_cli, working_directory):
    """Return a function that runs a command line and returns its one-line error message.

    It asserts that the command fails and changes no file.
    """

    def read_all_files():
        return {path: path.read_bytes() for path in working_directory.rglob("*") if path.is_file()}

    def get_error_message(command_line):
        files_before, result = read_all_files(), run_cli(command_line)
        assert result.status and not result.out and read_all_files() == files_before
        (message,) = result.err
        return message

    return get_error_message
