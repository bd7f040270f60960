"""Subscription of a widget to a renderer whose result is not an image."""

from collections.abc import Callable
from functools import partial
from typing import Any, override

from PyQt6.QtCore import QEvent, QObject
from PyQt6.QtWidgets import QWidget

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.pipeline.output import PipelineOutput, Renderer
from hnet_viewer.gui.controllers.workspace import WorkspaceController


class RendererSubscription(QObject):
    """Subscription that is active while `widget` is visible, and is owned by it.

    `renderer` runs on the render thread; `on_result` receives each new result on the GUI
    thread.
    """

    def __init__(
        self,
        controller: WorkspaceController,
        widget: QWidget,
        renderer: Renderer,
        on_result: Callable[[Any], object],
    ) -> None:
        super().__init__(widget)
        self._controller, self._renderer, self._on_result = controller, partial(renderer), on_result
        self._last_result: object = None
        widget.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Show:
            self._controller.subscribe_renderer(
                self._renderer, Viewport(1, 1), self._on_output_ready
            )
        elif event and event.type() == QEvent.Type.Hide:
            self._controller.unsubscribe_renderer(self._renderer)
        return False

    def _on_output_ready(self, output: PipelineOutput) -> None:
        """Call `_on_result` only if `output` has a new result object for this renderer."""
        value = output.rendered[self._renderer]
        if value is not self._last_result:
            self._last_result = value
            self._on_result(value)
