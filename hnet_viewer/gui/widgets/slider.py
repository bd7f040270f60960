"""A slider with tick marks, and the labeled parameter slider built on it."""

from collections.abc import Callable, Iterable
from typing import override

from PyQt6.QtCore import QEvent, QObject, QPointF, QRectF, QSignalBlocker, QSize, Qt, pyqtSignal
from PyQt6.QtGui import (
    QFocusEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PyQt6.QtWidgets import QAbstractSpinBox, QSlider, QWidget

from hnet_viewer.gui import theme
from hnet_viewer.gui.widgets.basic import (
    DecimalSpinBox,
    FocusedWheelMixin,
    create_icon_button,
    create_label,
    escape_rich_text,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.gui.widgets.track_curve import TrackCurve, paint_track_curve
from hnet_viewer.parameters import ParameterSpec

_LOGARITHMIC_STEPS = 200
_TRACK_HEIGHT, _CURVE_HEIGHT = 20, 11
_MIN_WINDOW_HEIGHT_FOR_CURVES = 560
"""In unscaled pixels. A shorter window needs the room for its panels."""
_MIN_PRESENTER_SPARE_WIDTH = 135
"""In unscaled pixels beside the label. With less, presenter mode puts the value below the label."""
_STACKED_HEIGHT = 33
_CURVE_OVERLAP = 5
"""The curve starts this far above the bottom of the track's area, in unscaled pixels."""
_OUTDATED_CURVE_TEXT = "The gray curve is out of date. It is recomputed when the window is idle."
_FOCUS_REASONS = (
    Qt.FocusReason.MouseFocusReason,
    Qt.FocusReason.TabFocusReason,
    Qt.FocusReason.BacktabFocusReason,
)
"""The reasons for which the user moves the focus, unlike closing a menu or confirming a value."""


class TickSlider(FocusedWheelMixin, QSlider):
    """Horizontal slider that jumps to the clicked position and draws ticks at given values.

    `on_release` is called at the end of a drag, a key press or a wheel gesture.
    """

    def __init__(self, on_release: Callable[[], object] = lambda: None) -> None:
        super().__init__()
        self.setOrientation(Qt.Orientation.Horizontal)
        self._on_release = on_release
        self._ticks: tuple[float, ...] = ()
        self._drag_offset = 0.0
        self.min_available = 0.0
        """Values below this are unavailable, and their part of the groove is dotted."""
        self.curve_height = 0
        """The height added below the track for `curve`, in unscaled pixels."""
        self.curve: TrackCurve | None = None
        self.sliderReleased.connect(on_release)

    def set_ticks(self, values: Iterable[float]) -> None:
        """Draw tick marks at `values`, in slider units."""
        if (ticks := tuple(values)) != self._ticks:
            self._ticks = ticks
            self.update()

    @override
    def sizeHint(self) -> QSize:
        return QSize(60, round((_TRACK_HEIGHT + self.curve_height) * theme.get_ui_scale(self)))

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(32, self.sizeHint().height())

    @override
    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self.setSliderDown(True)
            # A press on the handle must not change the value.
            self._drag_offset = event.position().x() - self._value_to_x(self.value())
            if abs(self._drag_offset) > self._handle_radius:
                self._drag_offset = 0
                self.mouseMoveEvent(event)

    @override
    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self.isSliderDown():
            x = event.position().x() - self._drag_offset
            fraction = (x - self._handle_radius) / max(self.width() - 2 * self._handle_radius, 1)
            self.setValue(round(self.minimum() + fraction * (self.maximum() - self.minimum())))

    @override
    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self.setSliderDown(False)

    @override
    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        if event and not event.isAutoRepeat():
            self._on_release()

    @override
    def leaveEvent(self, event: QEvent | None) -> None:
        if not self.isSliderDown():
            self._on_release()  # Ends a wheel gesture.

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        unit = theme.get_ui_scale(self)
        center_y = (self.height() - self.curve_height * unit) / 2
        accent = theme.get_color(
            self, theme.ColorRole.Highlight if self.isEnabled() else theme.ColorRole.Mid
        )
        muted = theme.get_color(self, theme.ColorRole.PlaceholderText)
        groove = theme.get_color(self, theme.ColorRole.Mid)
        start = self._value_to_x(self.minimum())
        available_x = self._value_to_x(max(self.min_available, self.minimum()))
        handle = QPointF(self._value_to_x(self.value()), center_y)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.curve and self.curve_height:
                top_left = QPointF(start, 2 * center_y - _CURVE_OVERLAP * unit)
                bottom_right = QPointF(self._value_to_x(self.maximum()), self.height() - unit)
                paint_track_curve(painter, QRectF(top_left, bottom_right), self.curve, muted, unit)
            painter.setPen(QPen(muted, unit, Qt.PenStyle.DotLine))
            painter.drawLine(QPointF(start, center_y), QPointF(available_x, center_y))
            for color, end in ((groove, self._value_to_x(self.maximum())), (accent, handle.x())):
                painter.setPen(QPen(color, 4 * unit, cap=Qt.PenCapStyle.RoundCap))
                painter.drawLine(QPointF(available_x, center_y), QPointF(end, center_y))
            painter.setPen(QPen(muted, 1.5 * unit))
            tick_unit = -unit if self.curve_height else unit  # The curve is below the track.
            for x in {round(self._value_to_x(value)) for value in self._ticks}:
                painter.drawLine(
                    QPointF(x, center_y + 4 * tick_unit), QPointF(x, center_y + 8 * tick_unit)
                )
            outline_color = (
                theme.get_color(self, theme.ColorRole.Text) if self.hasFocus() else accent
            )
            painter.setPen(QPen(outline_color, 2 * unit))
            painter.setBrush(accent)
            painter.drawEllipse(handle, 5 * unit, 5 * unit)

    @property
    def _handle_radius(self) -> float:
        return 7 * theme.get_ui_scale(self)

    def _value_to_x(self, value: float) -> float:
        fraction = (value - self.minimum()) / max(self.maximum() - self.minimum(), 1)
        return self._handle_radius + fraction * (self.width() - 2 * self._handle_radius)


class ParameterSlider(QWidget):
    """Label, slider, spin box and reset button for one `ParameterSpec`.

    `on_change` receives each value that the user sets, and `on_release` is called at the end
    of each gesture. The slider's object name is the parameter's name.
    """

    activated = pyqtSignal()
    """Emitted when the user grabs the handle or moves the focus here, before any change."""
    about_to_change = pyqtSignal()
    """Emitted before each call of `on_change`."""

    def __init__(
        self,
        parameter: ParameterSpec,
        on_change: Callable[[float], object],
        on_release: Callable[[], object] = lambda: None,
        caption_width: int = 96,
    ) -> None:
        super().__init__()
        self._parameter, self._on_change, self._on_release = parameter, on_change, on_release
        self._caption_width = caption_width
        name, title = parameter.name, parameter.caption
        linear_steps = round((parameter.maximum - parameter.minimum) * 10**parameter.decimals)
        self._step_count = (
            _LOGARITHMIC_STEPS
            if parameter.logarithmic
            else round(linear_steps / (parameter.step or 1))
        )
        self.setToolTip(escape_rich_text(parameter.help))
        self._caption = create_label(title)
        self.slider = name_widget(TickSlider(on_release), name, title)
        self.slider.setRange(0, self._step_count)
        self.slider.setSingleStep(max(self._step_count // 100, 1))
        self.slider.valueChanged.connect(self._on_slider_moved)
        self._spin_box = name_widget(DecimalSpinBox(), f"{name}_value", f"{title}, value")
        self._spin_box.setDecimals(parameter.decimals)
        self._spin_box.setRange(parameter.minimum, parameter.maximum)
        self._spin_box.setSingleStep(parameter.step or 10**-parameter.decimals)
        self._spin_box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self._spin_box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self._spin_box.setKeyboardTracking(False)
        self._spin_box.valueChanged.connect(self._commit_value)
        self._spin_box.editingFinished.connect(self._on_editing_finished)
        self._reset_button = create_icon_button(
            f"{name}_reset", f"Reset {title}", "restore", self._on_reset_clicked
        )
        self.slider.sliderPressed.connect(self.activated)
        for widget in (self.slider, self._spin_box):
            widget.installEventFilter(self)
        self._label_column, self._is_stacked = create_column(self._caption, spacing=0), False
        self._row = create_row(
            self._label_column, (self.slider, 1), self._spin_box, self._reset_button, spacing=2
        )
        self.setLayout(self._row)
        self._value = self._reset_value = parameter.default
        self.set_reset_value(parameter.default)
        self._update_sizes()

    def set_value(self, value: float) -> None:
        """Display `value` without calling `on_change`."""
        self._value = value
        with QSignalBlocker(self.slider), QSignalBlocker(self._spin_box):
            # Several positions of a logarithmic slider may round to one value.
            if self._parameter.fraction_to_value(self.slider.value() / self._step_count) != value:
                self.slider.setValue(
                    round(self._parameter.value_to_fraction(value) * self._step_count)
                )
            self._spin_box.setValue(value)
        self._reset_button.setEnabled(value != self._reset_value)

    def set_minimum_text(self, text: str) -> None:
        """Display `text` instead of the number while the value is the parameter's minimum."""
        self._spin_box.setSpecialValueText(text)

    def set_reset_value(self, value: float, ticks: Iterable[float] | None = None) -> None:
        """Set the value that the reset button restores. By default, `ticks` marks only `value`."""
        self._reset_value = value
        fractions = map(self._parameter.value_to_fraction, [value] if ticks is None else ticks)
        self.slider.set_ticks(fraction * self._step_count for fraction in fractions)
        self.set_value(self._value)

    def reserve_curve_area(self, window_height: int) -> None:
        """Add room for a curve below the track, unless `window_height` is too small for it.

        The room is reserved in advance, so that the curve's arrival does not move any control.
        """
        has_room = window_height >= _MIN_WINDOW_HEIGHT_FOR_CURVES * theme.get_ui_scale(self)
        self.slider.curve_height = _CURVE_HEIGHT if has_room else 0
        self.slider.updateGeometry()
        self.updateGeometry()
        self._label_column.setAlignment(self._caption, Qt.AlignmentFlag.AlignTop)
        for widget in (self._spin_box, self._reset_button):
            self._row.setAlignment(widget, Qt.AlignmentFlag.AlignTop)
        self._update_sizes()

    def set_curve(self, curve: TrackCurve | None) -> None:
        """Draw `curve` below the track, and describe it in the tooltip. None removes it."""
        if curve != self.slider.curve:
            self.slider.curve = curve
            description = curve and (
                curve.description if curve.is_current else _OUTDATED_CURVE_TEXT
            )
            text = f"{self._parameter.help} {description}"
            self.slider.setToolTip(escape_rich_text(text) if curve else "")
            self.slider.update()

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if isinstance(event, QFocusEvent) and event.gotFocus() and event.reason() in _FOCUS_REASONS:
            self.activated.emit()
        return False

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self._update_sizes()

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._update_sizes()

    @override
    def sizeHint(self) -> QSize:
        return QSize(
            round((self._caption_width + 170) * theme.get_ui_scale(self)),
            self._row_height,
        )

    @override
    def minimumSizeHint(self) -> QSize:
        min_width = 125 if self._parameter.symbol else self._caption_width + 84
        return QSize(round(min_width * theme.get_ui_scale(self)), self._row_height)

    @property
    def _row_height(self) -> int:
        min_height = _STACKED_HEIGHT if self._is_stacked else 21
        height = max(min_height, _TRACK_HEIGHT + self.slider.curve_height)
        return round(height * theme.get_ui_scale(self))

    def _update_sizes(self) -> None:
        """Fit the width: hide the reset button first, then abbreviate the label."""
        unit, parameter = theme.get_ui_scale(self), self._parameter
        full_width = self.fontMetrics().horizontalAdvance(parameter.caption) / unit
        spare_width = self.width() / unit - max(self._caption_width, full_width)
        text, min_width = parameter.caption, self._caption_width
        is_presenting = (self.window() or self).isFullScreen()
        track_room = self.width() / unit - self._caption_width
        self._set_stacked(is_presenting and 75 <= track_room < _MIN_PRESENTER_SPARE_WIDTH)
        if spare_width < 95 and parameter.symbol and not self._is_stacked:
            text, min_width = parameter.symbol, 20
        elif spare_width < 150 and parameter.abbreviation:
            text, spare_width = parameter.abbreviation, self.width() / unit - min_width
        self._caption.setText(text)
        self._caption.setMinimumHeight(0 if self._is_stacked else round(_TRACK_HEIGHT * unit))
        # The advance is rounded, and a label that is a fraction of a pixel too narrow is elided.
        text_width = self.fontMetrics().horizontalAdvance(text) + 1
        self._caption.setFixedWidth(max(round(min_width * unit), text_width))
        max_text_width = self.fontMetrics().horizontalAdvance(
            f"{parameter.maximum:.{parameter.decimals}f}"
        )
        self._spin_box.setFixedWidth(max(round(46 * unit), max_text_width + 10))
        # Changing its visibility would re-enter the parents' layout pass.
        has_reset = spare_width > 125 and not self._is_stacked
        self._reset_button.setFixedWidth(self._reset_button.sizeHint().width() * has_reset)
        self._reset_button.setFocusPolicy(
            Qt.FocusPolicy.StrongFocus if has_reset else Qt.FocusPolicy.NoFocus
        )

    def _set_stacked(self, is_stacked: bool) -> None:
        """Move the spin box below the label, which lengthens the track, or back beside it."""
        if is_stacked != self._is_stacked:
            self._is_stacked = is_stacked
            self._spin_box.setFrame(not is_stacked)
            if is_stacked:
                self._label_column.addWidget(self._spin_box, 0, Qt.AlignmentFlag.AlignRight)
            else:
                self._row.insertWidget(2, self._spin_box, 0, Qt.AlignmentFlag.AlignTop)
            self.updateGeometry()

    def _on_editing_finished(self) -> None:
        """Move the focus to the slider, since the spin box would consume Ctrl+Z and letter keys."""
        if self._spin_box.hasFocus():
            self.slider.setFocus()

    def _on_reset_clicked(self) -> None:
        self.slider.setFocus()  # Disabling the button would pass the focus to the next control.
        self.activated.emit()
        self._commit_value(self._reset_value)

    def _on_slider_moved(self, position: int) -> None:
        """Convert the step index `position` to a parameter value, then report and display it."""
        value = self._parameter.fraction_to_value(position / self._step_count)
        self.about_to_change.emit()
        self._on_change(value)
        self.set_value(value)

    def _commit_value(self, value: float) -> None:
        """Apply `value`, rounded to the parameter's step, as a complete gesture."""
        if self._parameter.step:
            value = self._parameter.fraction_to_value(self._parameter.value_to_fraction(value))
        self.about_to_change.emit()
        self._on_change(value)
        self.set_value(value)
        self._on_release()
