"""The status bar: input size, frame rate and job progress."""

import time
from collections import deque
from statistics import median

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QProgressBar, QStatusBar

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.main_window.presenter import PresenterMode
from hnet_viewer.gui.widgets.basic import create_button, create_label, name_widget
from hnet_viewer.gui.widgets.layouts import create_row, make_shrinkable, wrap_layout

_COMPILING_MESSAGE = (
    "Compiling for this computer. This takes a few seconds, on the first launch only…"
)


def format_scene_size(scene: Scene) -> str:
    """Return the image size of `scene`, with the working size if that differs from the file's."""
    height, width = scene.background.shape
    if scene.file_size in (None, (width, height)):
        return f"{width}×{height}"
    return "{}×{}, shown at a working size of {}×{}".format(*scene.file_size or (), width, height)


class StatusBar(QStatusBar):
    """Status bar with the input's name and size, timings, and a cancelable progress bar.

    In presenter mode it is visible only during a message, or a job that reports progress.
    """

    def __init__(self, controller: WorkspaceController, presenter: PresenterMode) -> None:
        super().__init__()
        self._controller, self._presenter = controller, presenter
        self._timings: deque[tuple[float, float]] = deque(maxlen=30)
        self._status_label = name_widget(
            make_shrinkable(create_label(_COMPILING_MESSAGE, muted=True)), "status", "Status"
        )
        self._activity_label = create_label(muted=True)
        self._progress_bar = name_widget(QProgressBar(), "progress", "Progress")
        self._progress_bar.setFixedSize(140, 12)
        self._progress_bar.setTextVisible(False)
        cancel_button = create_button("cancel", "Cancel", controller.jobs.cancel_jobs)
        self._job_widget = wrap_layout(
            create_row(self._activity_label, self._progress_bar, cancel_button)
        )
        self._job_widget.hide()
        # Keep the height constant when the job widget appears, so that no panel is resized.
        self._status_label.setMinimumHeight(cancel_button.sizeHint().height())
        self.setSizeGripEnabled(False)
        self.setContentsMargins(6, 0, 4, 0)
        self.addWidget(self._status_label, 1)
        self.addPermanentWidget(self._job_widget)
        self._refresh_timer = QTimer(self)
        self._refresh_timer.setSingleShot(True)
        self._refresh_timer.timeout.connect(self._update_status_text)
        controller.output_ready.connect(self._record_timing)
        controller.jobs.progressed.connect(self._show_progress)
        for signal in (controller.jobs.changed, presenter.changed, self.messageChanged):
            signal.connect(self._update_visibility)

    def _update_visibility(self) -> None:
        is_busy = self._controller.jobs.is_busy()
        has_activity = bool(self.currentMessage()) or (is_busy and self._progress_bar.value() > 0)
        self._job_widget.setVisible(is_busy)
        self.setVisible(has_activity or not self._presenter.is_enabled)

    def _record_timing(self, output: PipelineOutput) -> None:
        """Record the computation time of `output`, and refresh the text at most every 250 ms."""
        self._timings.append((time.monotonic(), output.elapsed_seconds))
        if len(self._timings) == 1:
            self._update_status_text()
        elif not self._refresh_timer.isActive():
            self._refresh_timer.start(250)

    def _update_status_text(self) -> None:
        workspace, now = self._controller.workspace, time.monotonic()
        control_ids = get_relevant_controls(workspace)
        has_input, parts = "input" in control_ids, list[str]()
        if has_input or "context" in control_ids:
            scene = workspace.input_scene if has_input else workspace.canvas
            parts += [scene.name, format_scene_size(scene)]
        output = self._controller.output
        sides = (output.network_output, output.baseline_output) if output and has_input else ()
        if any(side and side.pending_levels and side.result.peaks.is_complete for side in sides):
            parts.append("searching for small objects…")
        recent = [
            (timestamp, seconds) for timestamp, seconds in self._timings if timestamp > now - 1
        ]
        if len(recent) > 3 and now - recent[-1][0] < 0.2 and not self._presenter.is_enabled:
            milliseconds = 1000 * median(seconds for _, seconds in recent)
            rate = (len(recent) - 1) / max(recent[-1][0] - recent[0][0], 1e-3)
            parts += [f"{milliseconds:.0f} ms per frame", f"{rate:.0f} fps"]
            self._refresh_timer.start(500)
        self._status_label.setText(" · ".join(filter(None, parts)))

    def _show_progress(self, activity: str, fraction: float) -> None:
        self._activity_label.setText(activity[:70])
        self._progress_bar.setValue(round(100 * fraction))
        self._update_visibility()
