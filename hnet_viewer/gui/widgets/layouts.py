"""Factory functions for row, column and form layouts without margins."""

from collections.abc import Sequence

from PyQt6.QtWidgets import (
    QBoxLayout,
    QFormLayout,
    QHBoxLayout,
    QLayout,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

type LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""An element of a row or column, optionally with a stretch factor. None is a spacer."""

DEFAULT_SPACING = 6


def make_shrinkable[Widget: QWidget](widget: Widget) -> Widget:
    """Make layouts ignore the width hint of `widget`, so long text is clipped. Return it."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
    return widget


def create_row(*items: LayoutItem, spacing: int = DEFAULT_SPACING) -> QBoxLayout:
    """Create a horizontal layout of `items`, `spacing` pixels apart."""
    return _populate_layout(QHBoxLayout(), items, spacing)


def create_column(*items: LayoutItem, spacing: int = DEFAULT_SPACING) -> QBoxLayout:
    """Create a vertical layout of `items`, `spacing` pixels apart."""
    return _populate_layout(QVBoxLayout(), items, spacing)


def create_form(*fields: QWidget) -> QFormLayout:
    """Create a form layout that labels each of `fields` with its accessible name."""
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setHorizontalSpacing(DEFAULT_SPACING)
    layout.setVerticalSpacing(2)
    for field in fields:
        layout.addRow(field.accessibleName(), field)
    return layout


def wrap_layout(layout: QLayout) -> QWidget:
    """Return a new widget that has `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def clear_layout(layout: QLayout) -> None:
    """Remove all items from `layout` and delete their widgets."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def create_form_columns(fields: Sequence[QWidget], max_rows: int = 4) -> QBoxLayout:
    """Create side-by-side forms of up to `max_rows` fields, to fit the control bar's height."""
    return create_row(
        *(
            create_form(*fields[start : start + max_rows])
            for start in range(0, len(fields), max_rows)
        ),
        spacing=12,
    )


def _populate_layout(layout: QBoxLayout, items: tuple[LayoutItem, ...], spacing: int) -> QBoxLayout:
    """Add `items` to `layout`, without margins. None is a stretch; a tuple is (item, stretch)."""
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        child, stretch = item if isinstance(item, tuple) else (item, 0)
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch)
        else:
            layout.addWidget(child, stretch)
    return layout
