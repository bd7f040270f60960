"""Tests of process-level behavior: signals, standard streams and import order."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hnet_viewer.cli import main

MAIN_COMMAND = [sys.executable, Path(__file__).parents[2] / "main.py"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="concerns X11 and Linux's limits")


@linux_only
@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [({}, "there is no display"), ({"QT_QPA_PLATFORM": "absent"}, "cannot open a window")],
)
def test_a_missing_display_prints_one_line_and_does_not_abort(variables, expected_message):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    process = subprocess.run(
        MAIN_COMMAND, env=environment | variables, capture_output=True, text=True
    )
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1 and expected_message in line


@linux_only
def test_a_broken_pipe_exits_without_a_message():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*MAIN_COMMAND, "--version"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (1, b"")


@linux_only
def test_sigint_terminates_qt_rendering():
    script = """
import signal
from hnet_viewer.cli import main
from hnet_viewer.gui.export.offscreen import OffscreenRenderer
signal.signal(signal.SIGINT, signal.default_int_handler)
OffscreenRenderer.create_writer = lambda *_: signal.raise_signal(signal.SIGINT)
main(["render", "-o", "out.png"])
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert (process.returncode, process.stderr) == (-signal.SIGINT, b"")


def test_importing_the_cli_does_not_import_numpy():
    script = "import sys, hnet_viewer.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_commands_run_without_a_console(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert main(["context", "corner.png", "-o", "a.png"]) == 0
    assert main(["detect", "missing.png"]) == 1
    assert Path("a.png").exists()


def test_unencodable_characters_are_escaped():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    Path("scene.png").rename("größe.png")
    process = subprocess.run(
        [*MAIN_COMMAND, "detect", "größe.png"], env=environment, capture_output=True
    )
    assert process.stdout.startswith(rb"gr\xf6\xdfe.png: 1 detected")
