"""Controller that computes the score curves of the visible sliders while the window is idle."""

import threading
from typing import override

from PyQt6.QtCore import QEvent, QObject, Qt, QTimer, pyqtSignal
from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.displayed_panels import depends_on_input
from hnet_viewer.engine.pipeline.effect_runner import is_adjustable
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.score_curves import (
    ScoreCurve,
    compute_score_curve,
    find_score_targets,
    get_curve_keys,
)
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.gui.widgets.track_curve import TrackCurve
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import Cancelled

IDLE_DELAY_MILLISECONDS: int | None = 400
"""The time without a change after which the computation starts. None disables it."""


class ScoreCurveController(QObject):
    """Scheduler and cache of the score curves. Every change or job cancels the computation.

    It uses a plain thread, because a `Job` would appear in the status bar, and would empty the
    buffer pool when it is canceled at the start of a drag.
    """

    _curve_computed = pyqtSignal(str, object)

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._sliders: dict[str, ParameterSlider] = {}
        self._curves: dict[str, ScoreCurve] = {}
        self._fractions: dict[str, tuple[float, ...]] = {}
        """The slider positions of each curve's samples, from 0 to 1."""
        self._thread: threading.Thread | None = None
        self._cancel_event = threading.Event()
        self._is_pending = self._is_closed = False
        self._idle_timer = QTimer(self)
        self._idle_timer.setSingleShot(True)
        self._idle_timer.timeout.connect(self._start_if_idle)
        self._curve_computed.connect(self._store_curve, Qt.ConnectionType.QueuedConnection)
        controller.changed.connect(self._show_curves)
        controller.changed.connect(self._restart_delay)
        controller.jobs.changed.connect(self._restart_delay)
        controller.output_ready.connect(self._start_if_idle)
        controller.closing.connect(self._stop_thread)

    @property
    def is_busy(self) -> bool:
        """Whether a computation is scheduled or running."""
        return self._is_pending or bool(self._thread and self._thread.is_alive())

    def add_slider(self, name: str, slider: ParameterSlider) -> None:
        """Draw the curve of the network parameter `name` under `slider`, whenever it is visible."""
        self._sliders[name] = slider
        slider.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not (event and isinstance(watched, QWidget) and (window := watched.window())):
            return False
        is_shown = event.type() == QEvent.Type.Show
        if is_shown:
            window.installEventFilter(self)
            self._restart_delay()
        if is_shown or (event.type() == QEvent.Type.Resize and watched is window):
            for slider in self._sliders.values():
                if watched in (window, slider):
                    slider.reserve_curve_area(window.height())
        return False

    @property
    def _hides_curves(self) -> bool:
        """Whether the curves would be unexplained in a lesson, or describe an unused input."""
        controller = self._controller
        return bool(controller.lesson_progress) or not depends_on_input(controller.workspace)

    def _restart_delay(self) -> None:
        self._cancel_event.set()
        if IDLE_DELAY_MILLISECONDS is not None and not self._is_closed:
            self._is_pending = True
            self._idle_timer.start(IDLE_DELAY_MILLISECONDS)

    def _start_if_idle(self) -> None:
        controller, output = self._controller, self._controller.output
        if not self._is_pending or self._idle_timer.isActive() or controller.jobs.is_busy():
            return
        if not (output and controller.is_current and output.network_output.is_complete):
            return
        if output.is_deferred:
            return
        self._is_pending, self._cancel_event = False, threading.Event()
        if names := [
            name
            for name, slider in self._sliders.items()
            if slider.isVisible()
            and is_adjustable(output.workspace.model, name)
            and not self._hides_curves
        ]:
            curves = {name: self._curves.get(name) for name in names}
            arguments = output.network_output, curves, self._cancel_event, self._thread
            self._thread = threading.Thread(
                target=self._update_curves, args=arguments, name="curves"
            )
            self._thread.start()

    def _update_curves(
        self,
        network_output: NetworkOutput,
        curves: dict[str, ScoreCurve | None],
        cancel_event: threading.Event,
        previous_thread: threading.Thread | None,
    ) -> None:
        """Compute those of `curves` that are missing or outdated. Runs on the curves' thread."""

        def check_cancelled() -> None:
            if cancel_event.is_set():
                raise Cancelled

        if previous_thread:
            previous_thread.join()
        workspace = network_output.workspace
        try:
            targets = find_score_targets(network_output)
            for name, key in get_curve_keys(workspace, list(curves) if targets else ()).items():
                if not (curve := curves[name]) or (curve.key, curve.targets) != (
                    key,
                    tuple(targets),
                ):
                    curve = compute_score_curve(workspace, targets, name, check_cancelled)
                    self._curve_computed.emit(name, curve)
        except Cancelled:
            pass
        except Exception as error:
            self._controller.failed.emit(error)

    def _store_curve(self, name: str, curve: ScoreCurve) -> None:
        self._curves[name] = curve
        self._fractions[name] = tuple(map(PARAMETER_SPECS[name].value_to_fraction, curve.values))
        self._show_curves()

    def _show_curves(self) -> None:
        """Pass each curve to its slider. Discard it if curves are hidden or its context changed."""
        workspace, is_hidden = self._controller.workspace, self._hides_curves
        for name, key in get_curve_keys(workspace, list(self._curves)).items():
            curve, parameter = self._curves[name], PARAMETER_SPECS[name]
            if curve.key.context != key.context or is_hidden:
                del self._curves[name]
                self._sliders[name].set_curve(None)
            else:
                threshold = workspace.model.parameters.theta3
                thresholds = (
                    (parameter.minimum, parameter.maximum) if name == "theta3" else (threshold,) * 2
                )
                fractions = self._fractions[name]
                description = (
                    f"Curve: {curve.describe_objects()} over this slider's range, without "
                    "refitting. Dashed line: θ₃. Below it, the object is missed."
                )
                self._sliders[name].set_curve(
                    TrackCurve(fractions, curve.scores, thresholds, description, curve.key == key)
                )

    def _stop_thread(self) -> None:
        self._is_pending, self._is_closed = False, True
        self._cancel_event.set()
        if self._thread:
            self._thread.join()
