"""Offscreen rendering of a panel layout, without controls, to PNG, SVG or PDF."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import (
    QBuffer,
    QEventLoop,
    QMarginsF,
    QPoint,
    QRect,
    QSize,
    QSizeF,
    Qt,
    QTimer,
    pyqtSignal,
)
from PyQt6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter, QPicture
from PyQt6.QtSvg import QSvgGenerator
from PyQt6.QtWidgets import QApplication, QWidget

from hnet_viewer import storage
from hnet_viewer.display.text import escape_lines
from hnet_viewer.engine.captions import (
    Caption,
    encode_captions,
    list_live_captions,
    list_result_captions,
)
from hnet_viewer.engine.figures import VIEW_LAYOUT_SIZE
from hnet_viewer.engine.panels.layouts import PanelLayout
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.jobs import wait_until
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.main_window.panel_area import PanelArea
from hnet_viewer.gui.panels.base import PADDING, Panel
from hnet_viewer.gui.widgets.basic import create_label
from hnet_viewer.gui.widgets.layouts import create_column

_CAPTION_FONT_PIXELS = 9
_VECTOR_PIXEL_RATIO = 2  # Minimum pixels per point of the images embedded in SVG and PDF.
_SVG_FONT_FAMILY = """font-family="'DejaVu Sans', 'Segoe UI', Helvetica, Arial, sans-serif\""""


def attach_provenance(document: QPdfWriter, provenance: str) -> None:
    """Embed the JSON text `provenance` in `document`."""
    document.addFileAttachment("provenance.json", provenance.encode(), "application/json")


def _postprocess_svg(content: bytes) -> bytes:
    """Add fallback fonts, and escape any control character, which Qt would write as invalid XML."""
    return escape_lines(re.sub(r'font-family="[^"]*"', _SVG_FONT_FAMILY, content.decode())).encode()


def _render_widget(
    widget: QWidget, painter: QPainter, corner: QPoint, flags: QWidget.RenderFlag
) -> None:
    """Paint `widget` with `painter`, with its top left at `corner`."""
    if not isinstance(painter.device(), QSvgGenerator):
        widget.render(painter, corner, flags=flags)
        return
    # The generator omits a child widget's offset from its clip paths. Replaying a recording
    # makes that offset part of the painter's transform.
    with QPainter(recording := QPicture()) as recorder:
        recorder.setRenderHints(painter.renderHints())
        widget.render(recorder, corner, flags=flags)
    painter.drawPicture(0, 0, recording)


class OffscreenRenderer(QWidget):
    """Hidden widget that renders workspaces with a `WorkspaceController` of its own.

    Use it as a context manager, or call `release_resources`.

    Parameters
    ----------
    size
        Output size in pixels.
    is_vector
        Whether the output is SVG or PDF, whose embedded images have a minimum pixel ratio.
    show_captions
        Whether to print the provenance captions below the panels.
    results
        Job results for the panels that show them. File names in them are hidden.
    layout
        The panels to show instead of the workspace's layout.
    layout_size
        The minimum (width, height) in logical pixels. The layout is scaled to `size`.
    vector_pixel_ratio
        The minimum pixel ratio of the embedded images, if `is_vector`.
    """

    finished = pyqtSignal()
    """Emitted when the workspace is ready to be painted, or its computation has failed."""

    def __init__(
        self,
        size: QSize,
        is_vector: bool = False,
        show_captions: bool = False,
        results: JobResults | None = None,
        parent: QWidget | None = None,
        *,
        layout: PanelLayout | None = None,
        layout_size: tuple[int, int] = VIEW_LAYOUT_SIZE,
        vector_pixel_ratio: float = _VECTOR_PIXEL_RATIO,
    ) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        theme.set_font_size(self, theme.BASE_FONT_PIXELS)
        self.show_captions = show_captions
        """Whether the next rendering prints its captions. The file's metadata always has them."""
        self.hides_hints = False
        """`WorkspaceController.hides_hints` for the next rendering."""
        self.captions: list[Caption] = []
        self._size, self._results = size, replace(results or JobResults(), hides_file_names=True)
        self._scale = min(size.width() / layout_size[0], size.height() / layout_size[1])
        self._panel_layout = layout
        self._is_vector = is_vector
        self._pixel_ratio = max(self._scale, vector_pixel_ratio * is_vector)
        self._controller: WorkspaceController | None = None
        self._panel_area: PanelArea | None = None
        self._is_pending = False
        self._error: Exception | None = None
        self._caption_label = create_label(muted=True, wrap=True)
        theme.set_font_size(self._caption_label, _CAPTION_FONT_PIXELS)
        self._caption_label.setIndent(PADDING)
        self._layout = create_column(self._caption_label)
        self._layout.setContentsMargins(6, 6, 6, 6)
        self.setLayout(self._layout)
        self.setFixedSize(size / self._scale)
        self._completion_timer = QTimer(self)
        self._completion_timer.setSingleShot(True)
        self._completion_timer.timeout.connect(self._finish_if_complete)

    def __enter__(self) -> OffscreenRenderer:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.release_resources()

    def start_rendering(self, workspace: Workspace) -> None:
        """Start computing `workspace` with playback paused. `finished` is emitted at the end."""
        paused = replace(workspace, playback=replace(workspace.playback, playing=False))
        self._is_pending, self._error = True, None
        self._update_captions(workspace, paused.playback.target_iteration or 0)
        if self._controller:
            self._controller.restore_workspace(paused)
        self.get_controller(paused).set_hints_hidden(self.hides_hints)

    def get_controller(self, initial_workspace: Workspace) -> WorkspaceController:
        """Return the controller, which is created for `initial_workspace` on first use."""
        if not self._controller:
            controller = self._controller = WorkspaceController(
                initial_workspace, self._pixel_ratio
            )
            controller.setParent(self)
            controller.results = self._results
            controller.output_ready.connect(lambda output: self._completion_timer.start(0))
            controller.failed.connect(self._finish_rendering)
            self._panel_area = PanelArea(controller, self._panel_layout)
            self._layout.insertWidget(0, self._panel_area, 1)
            self.show()
        return self._controller

    def render_workspace(self, workspace: Workspace) -> OffscreenRenderer:
        """Process events until `workspace` is ready to be painted, and return `self`.

        An error of the compute thread is raised here.
        """
        self.start_rendering(workspace)
        wait_until(lambda: not self._is_pending)
        if self._error:
            raise self._error
        return self

    def to_image(self) -> QImage:
        """Return the rendered workspace as an image of the output size."""
        image = QImage(self._size, QImage.Format.Format_RGB32)
        image.fill(self.palette().window().color())
        self._paint_on_device(image, self._scale)
        return image

    def create_writer(self, path: Path) -> Callable[[], None]:
        """Paint the figure in the format of `path`, and return a function that writes the file.

        Painting needs the GUI thread. The returned function, which also does the slow PNG
        encoding, may run on any thread.
        """
        suffix, buffer = path.suffix.lower(), QBuffer()
        image = self.to_image() if suffix == ".png" else None
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        provenance = encode_captions(self.captions)
        if suffix == ".svg":
            generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
            generator.setOutputDevice(buffer)
            generator.setResolution(self.logicalDpiY())
            generator.setSize(self._size)
            generator.setViewBox(QRect(QPoint(), self.size()))
            generator.setTitle("HNet Viewer")
            generator.setDescription(provenance)
            self._paint_on_device(generator, 1)
        elif suffix == ".pdf":
            document = QPdfWriter(buffer)
            attach_provenance(document, provenance)
            document.setResolution(96)
            points, exact = QSizeF(self._size) * (72 / 96), QPageSize.SizeMatchPolicy.ExactMatch
            document.setPageSize(QPageSize(points, QPageSize.Unit.Point, "", exact))
            document.setPageMargins(QMarginsF())
            self._paint_on_device(document, self._scale)

        def write_file() -> None:
            if image:
                image.setText("Provenance", provenance)
                image.save(buffer, "PNG", 80)
            content = buffer.data().data()
            with storage.atomic_write(path) as temporary_path:
                temporary_path.write_bytes(
                    _postprocess_svg(content) if suffix == ".svg" else content
                )

        return write_file

    def paint_scaled(self, painter: QPainter, scale: float) -> None:
        """Paint the figure with `painter`, scaled by `scale`."""
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)
        painter.scale(scale, scale)
        self._paint_widget(self, painter)
        painter.restore()

    def release_resources(self) -> None:
        """Stop the compute thread and schedule the widget's deletion."""
        self._completion_timer.stop()
        if self._controller:
            self._controller.close()
        self.hide()
        self.deleteLater()

    def _paint_on_device(self, device: QPaintDevice, scale: float) -> None:
        with QPainter(device) as painter:
            self.paint_scaled(painter, scale)

    def _paint_widget(self, widget: QWidget, painter: QPainter) -> None:
        """Paint `widget` recursively, processing events between the panels of vector output.

        A vector file encodes each image as it is painted, which would block the GUI.
        """
        corner = widget.mapTo(self, QPoint())
        if isinstance(widget, Panel):
            _render_widget(widget, painter, corner, QWidget.RenderFlag.DrawChildren)
            if self._is_vector:
                QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            return
        background = QWidget.RenderFlag.DrawWindowBackground
        flags = background if widget is self else QWidget.RenderFlag(0)
        _render_widget(widget, painter, corner, flags)
        for child in widget.children():
            if isinstance(child, QWidget) and child.isVisible() and not child.isWindow():
                self._paint_widget(child, painter)

    def _finish_if_complete(self) -> None:
        """Add the captions once the output is final, and finish unless they invalidate it."""
        self._layout.activate()
        if self._panel_area and self._panel_area.is_layout_pending:
            self._completion_timer.start(0)
            return
        controller = self._controller
        if controller and controller.output and controller.is_final and self._is_pending:
            self._update_captions(
                controller.workspace, controller.output.field_output.state.iteration
            )
            self._layout.activate()
            if controller.is_final:  # A caption with another line count resizes the panels.
                self._finish_rendering()

    def _update_captions(self, workspace: Workspace, iteration: int) -> None:
        captions = [
            *list_result_captions(workspace, self._results),
            *list_live_captions(workspace, self._results, iteration),
        ]
        lines = (caption.format_text() for caption in captions if caption.provenance)
        self._set_captions(captions, "\n".join(lines))

    def _set_captions(self, captions: Sequence[Caption], text: str) -> None:
        self.captions = list(captions)
        self._caption_label.setText(text)
        self._caption_label.setVisible(self.show_captions and bool(text))

    def _finish_rendering(self, error: Exception | None = None) -> None:
        self._is_pending, self._error = False, error
        self.finished.emit()
