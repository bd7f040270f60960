"""The base class of all panels, and helpers for `QImage` conversion."""

from collections.abc import Sequence
from typing import cast, override

import numpy as np
from PyQt6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFontMetrics,
    QHelpEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
)
from PyQt6.QtWidgets import QLabel, QToolTip, QWidget

from hnet_viewer.arrays import Array
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.teaching.glossary import find_terms
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.basic import escape_rich_text, name_widget
from hnet_viewer.gui.widgets.markup_label import format_definitions
from hnet_viewer.gui.widgets.text_fitting import (
    ALIGN_RIGHT,
    Overflow,
    draw_text,
)

PADDING = 6
RESULT_FONT_SCALE = 1.35
"""The size of notes and tile labels in presenter mode, where there is room."""


def to_qimage(pixels: Array) -> QImage:
    """Wrap `pixels` (height, width; premultiplied ARGB32) in a `QImage` without copying.

    The caller must keep `pixels` alive while the image is in use.
    """
    height, width = pixels.shape
    image_format = QImage.Format.Format_ARGB32_Premultiplied
    return QImage(cast(bytes, pixels.data), width, height, 4 * width, image_format)


def to_rgba_array(image: QImage) -> Array:
    """Copy `image` into a uint8 RGBA array of shape (height, width, 4)."""
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    bits = image.constBits()
    assert bits
    return np.array(bits.asarray(image.sizeInBytes()), np.uint8).reshape(image.height(), -1, 4)


class Panel(QWidget):
    """Rounded frame with a title and a right-aligned note. Its object name is the panel id."""

    maximize_requested = pyqtSignal(str)
    menu_requested = pyqtSignal(str, QPoint)

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__()
        name_widget(self, spec.id, spec.title)
        self.controller, self.spec = controller, spec
        self.title, self.note = spec.title, ""
        self.hint = "" if controller.pixel_ratio else spec.hint
        self.footnote = spec.footnote or self.hint
        self.placeholder = spec.placeholder
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        if spec.analysis:
            self._outdated_badge = name_widget(
                QLabel(" updating… ", self), f"{spec.id}_outdated", "Outdated result"
            )
            self._outdated_badge.setAutoFillBackground(True)
            self._outdated_badge.setBackgroundRole(theme.ColorRole.Highlight)
            self._outdated_badge.setForegroundRole(theme.ColorRole.HighlightedText)
            self._outdated_badge.hide()
            controller.output_ready.connect(self._show_analysis_state)

    def _show_analysis_state(self, output: PipelineOutput) -> None:
        """Mark an outdated result of the spec's analysis, and make its error the placeholder."""
        assert self.spec.analysis
        state, badge = output.get_analysis(self.spec.analysis), self._outdated_badge
        if state.is_outdated:
            badge.adjustSize()
            badge.move(self.width() - PADDING - badge.width(), PADDING // 2)
        badge.setVisible(state.is_outdated)
        placeholder = self.spec.placeholder or "Computing…"
        if state.error:
            placeholder = f"No result: {state.error}."
        if placeholder != self.placeholder:
            self.placeholder = placeholder
            self.update()

    @property
    def content_rect(self) -> QRect:
        """The rectangle that the displayed content occupies."""
        return self.body_rect

    def list_csv_rows(self) -> list[Sequence[object]]:
        """Return the header and rows of the displayed chart or table, or an empty list."""
        return []

    def get_panel_id_at(self, point: QPointF | None) -> str:
        """Return the id of the panel that would show the content at `point` on its own.

        If `point` is None, use the position of the keyboard cursor.
        """
        return self.objectName()

    @override
    def event(self, event: QEvent | None) -> bool:
        """Show the whole heading and footnote, and the title's glossary terms, in a tooltip."""
        if (
            isinstance(event, QHelpEvent)
            and event.type() == QEvent.Type.ToolTip
            and event.y() < self.body_rect.top()
        ):
            lines = filter(None, (self.title, self.note, self.footnote))
            text = "".join(map(escape_rich_text, lines))
            text += format_definitions(find_terms(self.title))
            QToolTip.showText(event.globalPos(), text, self)
            return True
        return super().event(event)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event:
            self.maximize_requested.emit(self.get_panel_id_at(event.position()))

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.maximize_requested.emit(self.get_panel_id_at(None))
        else:
            super().keyPressEvent(event)

    @override
    def contextMenuEvent(self, event: QContextMenuEvent | None) -> None:
        if event:
            self.menu_requested.emit(self.get_panel_id_at(QPointF(event.pos())), event.globalPos())

    @property
    def line_height(self) -> int:
        """The height of one line in the small font, in pixels."""
        return round(1.3 * theme.get_font(self, SMALL_FONT_SCALE).pixelSize())

    @property
    def result_color(self) -> QColor:
        """The color of the note and of tile labels: muted, except in presenter mode."""
        role = theme.ColorRole.Text if theme.is_presenting() else theme.ColorRole.PlaceholderText
        return theme.get_color(self, role)

    @property
    def body_rect(self) -> QRect:
        """The rectangle below the heading, inside the padding."""
        return self.rect().adjusted(
            PADDING, PADDING + round(18 * theme.get_ui_scale(self)), -PADDING, -PADDING
        )

    def set_heading(self, title: str, note: str = "") -> None:
        """Set `title` and `note`, and repaint the heading if either has changed."""
        if (title, note) != (self.title, self.note):
            self.title, self.note = title, note
            self.update(0, 0, self.width(), self.body_rect.top())

    def notify_click(self, target: object) -> None:
        """Pass the clicked `target` to the spec's `on_click`, if it has one."""
        if self.spec.on_click:
            self.spec.on_click(self.controller, target)

    def paint_background(self, painter: QPainter) -> None:
        """Paint the rounded background, with a highlighted border if the panel has focus."""
        painter.fillRect(self.rect(), theme.get_color(self, theme.ColorRole.Window))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        border_role = theme.ColorRole.Highlight if self.hasFocus() else theme.ColorRole.Base
        painter.setPen(QPen(theme.get_color(self, border_role), 1))
        painter.setBrush(theme.get_color(self, theme.ColorRole.Base))
        painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        painter.restore()

    def paint_heading(self, painter: QPainter) -> None:
        """Paint the title at the left and the note at the right."""
        rect = QRectF(PADDING + 1, 3, self.width() - 2 * PADDING - 2, self.body_rect.top() - 5)
        painter.setPen(theme.get_color(self, theme.ColorRole.Text))
        title_width = draw_text(
            painter, rect, self.title, theme.get_font(self, bold=True), overflow=Overflow.SHORTEN
        )
        rect.setLeft(rect.left() + title_width + PADDING)
        font = theme.get_font(self, RESULT_FONT_SCALE)
        is_large = theme.is_presenting() and self.note != self.hint
        if not is_large or QFontMetrics(font).horizontalAdvance(self.note) > rect.width():
            font = theme.get_font(self, SMALL_FONT_SCALE)
        painter.setPen(self.result_color)
        draw_text(painter, rect, self.note, font, ALIGN_RIGHT, Overflow.OMIT)

    def paint_placeholder(self, painter: QPainter) -> None:
        """Paint `placeholder`, centered in the body."""
        painter.setPen(theme.get_color(self, theme.ColorRole.PlaceholderText))
        painter.setFont(theme.get_font(self))
        painter.drawText(
            self.body_rect,
            Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap,
            self.placeholder,
        )
