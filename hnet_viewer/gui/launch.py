"""Entry points into Qt: opening the main window and rendering figures off screen."""

import atexit
import ctypes
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
from PyQt6.QtCore import Qt

from hnet_viewer.engine.figure_options import FigureOptions
from hnet_viewer.engine.figures import Figure
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.app import get_application
from hnet_viewer.gui.export.figure import create_figure_writer
from hnet_viewer.gui.export.handout import write_handout
from hnet_viewer.gui.main_window.frame_limiter import FrameLimiter
from hnet_viewer.gui.main_window.window import MainWindow
from hnet_viewer.network.fast import coarse_to_fine
from hnet_viewer.progress import ProgressCallback
lazy from hnet_viewer.engine.teaching.handouts import HandoutKind

_M_ARENA_MAX = -8  # A parameter of glibc's `mallopt`.


@contextmanager
def _use_default_sigint_handler() -> Iterator[None]:
    """Make Ctrl+C terminate the process; Qt's event loop would ignore `KeyboardInterrupt`."""
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def open_window(workspace: Workspace, path: Path | None = None, block: bool = True) -> MainWindow:
    """Show `workspace` in a new main window, and open the file at `path` if one is given.

    If `block` is true, run the event loop until the window closes.
    """
    app = get_application()
    # The GUI thread would otherwise wait up to 5 ms for the GIL, many times in each repaint.
    # Windows rounds the interval down to whole milliseconds, and at 0 waiting threads spin.
    sys.setswitchinterval(0.001 if sys.platform == "win32" else 0.0005)
    # `malloc_trim` cannot release the free end of a thread's arena. musl has no `mallopt`.
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_ARENA_MAX, 1)
    cv2.setNumThreads(1)  # Its idle threads spin, on cores that the kernels need.
    window = MainWindow(workspace)
    window.controller.output_ready.connect(FrameLimiter(window).end_interval)
    # The registration keeps the window alive, and stops its threads if the interpreter exits while
    # it is open.
    atexit.register(shut_down := window.shut_down)
    window.destroyed.connect(lambda: atexit.unregister(shut_down))
    for flush in (window.autosave.flush_drafts, window.services.write_queue.wait_until_empty):
        app.commitDataRequest.connect(flush)  # Emitted when the desktop session ends.
    window.show()
    if path:
        window.documents.open_path(path)
    if block:
        previous_hook = sys.excepthook
        sys.excepthook = lambda error_type, error, _: window.message_bar.show_error(error)
        # Startup allocates only long-lived objects, so garbage collection would only delay it.
        gc.disable()
        for callback in (_resume_garbage_collection, _compile_preview_kernels):
            window.controller.output_ready.connect(callback, Qt.ConnectionType.SingleShotConnection)
        try:
            with _use_default_sigint_handler():
                app.exec()
        finally:
            gc.enable()
            sys.excepthook = previous_hook
            window.shut_down()
    return window


@_use_default_sigint_handler()
def render_figure(
    figure: Figure, path: Path, options: FigureOptions, results: JobResults | None = None
) -> None:
    """Write `figure`, whose panels can show `results`, to `path` as PNG, SVG or PDF."""
    get_application(needs_display=False)
    create_figure_writer(figure, path, options, results)()


@_use_default_sigint_handler()
def render_lessons(
    lessons: list[Lesson], path: Path, kind: HandoutKind, progress: ProgressCallback
) -> None:
    """Write the version `kind` of `lessons` to `path` as one PDF."""
    get_application(needs_display=False)
    write_handout(lessons, path, kind, progress)


def _compile_preview_kernels(output: PipelineOutput) -> None:
    """Compile in the background what the first drag or video would otherwise wait for."""
    config = output.network_output.level.network[-1]
    threading.Thread(target=coarse_to_fine.compile_kernels, args=[config], name="compile").start()


def _resume_garbage_collection() -> None:
    """Enable garbage collection, excluding all existing objects from future collections."""
    gc.freeze()
    gc.enable()
