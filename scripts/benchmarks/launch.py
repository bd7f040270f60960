"""Startup time to a complete Overview, compared with an empty window and the same imports."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from scripts.benchmarks.timing import print_timing

_BASELINE_PROGRAM = """
for name in {libraries}:
    __import__(name)
from PyQt6.QtWidgets import QApplication, QMainWindow
app = QApplication([])
window = QMainWindow()
window.resize(1366, 740)
window.show()
while not window.windowHandle().isExposed():
    app.processEvents()
app.processEvents()
print(flush=True)
print([], flush=True)
"""
_APP_PROGRAM = """
import os, sys
from PyQt6.QtCore import QEventLoop
from PyQt6.QtWidgets import QApplication
from hnet_viewer.cli import main

def wait_until(condition):
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    QApplication.processEvents()
    print([name for name, module in list(sys.modules.items()) if is_library(module)], flush=True)

def is_library(module):
    return "site-packages" in str(getattr(module, "__dict__", {}).get("__file__"))

def time_launch(app):
    window = next(widget for widget in app.topLevelWidgets() if widget.objectName() == "window")
    wait_until(window.windowHandle().isExposed)
    wait_until(lambda: window.controller.is_current and window.controller.output.rendered)
    os._exit(0)

QApplication.exec = time_launch
main([])
"""


def measure_launch(program: str, **environment: str) -> tuple[float, float, str]:
    """Return the seconds to a visible and to a complete window, and the library modules loaded."""
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # A warm start uses cached bytecode.
    start = time.perf_counter()
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as child:
        assert child.stdout is not None
        (shown_time, _), (complete_time, module_names) = (
            (time.perf_counter() - start, line) for line in child.stdout
        )
    return shown_time, complete_time, module_names.decode().strip()


def main() -> None:
    """Time a warm start, and a cold start with an empty Numba cache."""
    baseline_program = _BASELINE_PROGRAM.format(libraries=measure_launch(_APP_PROGRAM)[2])
    rounds = [
        [measure_launch(program)[1] for program in (_APP_PROGRAM, baseline_program)]
        for _ in range(7)
    ]
    app_time, baseline_time = map(statistics.median, zip(*rounds, strict=True))
    print_timing(
        "warm launch to a complete Overview",
        app_time,
        baseline_time,
        f"takes {app_time / baseline_time:.2f}× as long",
    )
    with tempfile.TemporaryDirectory() as empty_cache:
        shown_time, complete_time, _ = measure_launch(_APP_PROGRAM, NUMBA_CACHE_DIR=empty_cache)
    print_timing("first launch, to a window", shown_time)
    print_timing("first launch, to a complete Overview", complete_time)
