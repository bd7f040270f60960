"""A panel with a scrollable, read-only table whose rows can be copied."""

from collections.abc import Sequence
from typing import override

from PyQt6.QtCore import (
    QAbstractTableModel,
    QEvent,
    QModelIndex,
    QRect,
    QRectF,
    QSignalBlocker,
    Qt,
    pyqtSignal,
)
from PyQt6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PyQt6.QtWidgets import QApplication, QFrame, QHeaderView, QTableView

from hnet_viewer.display.csv_tables import escape_csv_formula
from hnet_viewer.display.text import escape_controls, escape_lines
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.base import PADDING, Panel
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.widgets.basic import create_label, name_widget
from hnet_viewer.gui.widgets.layouts import create_column, make_shrinkable
from hnet_viewer.gui.widgets.text_fitting import draw_text

_MEASURED_ROW_COUNT = 24  # Column widths are fitted to this many rows.
_MAX_LINE_COUNT = 3


class _TableModel(QAbstractTableModel):
    """Qt item model over a `TableContent`."""

    table = TableContent("")

    @override
    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.table.rows)

    @override
    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.table.header)

    @override
    def data(self, index: QModelIndex, role: int = 0) -> str | None:
        return escape_controls(self.table.rows[index.row()][index.column()]) if role == 0 else None

    @override
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        header = self.table.header
        return header[section] if role == 0 and section < len(header) else None


class _FlatHeaderView(QHeaderView):
    """Header without the style's gradients, which PDF export does not support."""

    @override
    def paintSection(self, painter: QPainter | None, rect: QRect, index: int) -> None:
        if painter and (model := self.model()):
            painter.setPen(theme.get_color(self, theme.ColorRole.PlaceholderText))
            text = model.headerData(index, self.orientation(), 0) or ""
            draw_text(painter, QRectF(rect).adjusted(3, 0, 0, 0), text, self.font())


class _CopyableTableView(QTableView):
    """Table view that copies the selection as tab-separated text, with formulas escaped."""

    current_row_pressed = pyqtSignal(QModelIndex)
    """Qt's `currentRowChanged` omits a press on the row that is already current."""

    @override
    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        previous_row = self.currentIndex().row()
        super().mousePressEvent(event)
        if event and (index := self.indexAt(event.pos())).row() == previous_row:
            self.current_row_pressed.emit(index)

    @override
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.matches(QKeySequence.StandardKey.Copy):
            rows: dict[int, list[str]] = {}
            for index in sorted(self.selectedIndexes()):
                rows.setdefault(index.row(), []).append(str(escape_csv_formula(index.data())))
            if clipboard := QApplication.clipboard():
                clipboard.setText("".join("\t".join(cells) + "\n" for cells in rows.values()))
        else:
            super().keyPressEvent(event)


class TablePanel(Panel):
    """Panel that displays a `TableContent`. The arrow keys select a row as a click does."""

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self._table_model = _TableModel(self)
        self._summary_label = name_widget(
            make_shrinkable(create_label(wrap=True)), f"{spec.id}_summary", f"{spec.title}: summary"
        )
        view = self.view = name_widget(_CopyableTableView(), f"{spec.id}_table", spec.title)
        view.setModel(self._table_model)
        view.setFrameShape(QFrame.Shape.NoFrame)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.setShowGrid(False)
        view.setAlternatingRowColors(True)
        view.setTabKeyNavigation(False)
        self._column_header = _FlatHeaderView(Qt.Orientation.Horizontal)
        self._row_header = QHeaderView(Qt.Orientation.Vertical)
        self._is_export = bool(controller.pixel_ratio)
        if self._is_export:
            view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setHorizontalHeader(self._column_header)
        view.setVerticalHeader(self._row_header)
        self._row_header.hide()
        self._column_header.setResizeContentsPrecision(_MEASURED_ROW_COUNT)
        self._column_header.setStretchLastSection(True)
        if selection := view.selectionModel():
            selection.currentRowChanged.connect(self._on_current_row_changed)
        view.current_row_pressed.connect(self._on_current_row_changed)
        self._layout = create_column(self._summary_label, (view, 1))
        self.setLayout(self._layout)
        self._fit_to_size()
        RendererSubscription(controller, self, spec.renderer, self._show_table)

    @property
    def table(self) -> TableContent:
        """The displayed content."""
        return self._table_model.table

    @override
    def list_csv_rows(self) -> list[Sequence[object]]:
        return self.table.list_csv_rows()

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.paint_background(painter)
            self.paint_heading(painter)

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self._fit_to_size()

    @override
    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._fit_to_size()

    def _fit_to_size(self) -> None:
        """Scale the font (by up to 1.5) and the rows with the panel's size."""
        self.setContentsMargins(PADDING, self.body_rect.top(), PADDING, PADDING)
        min_size = theme.get_font(self).pixelSize()
        font_size = round(
            min(max(min(self.width() / 34, self.height() / 30), min_size), 1.5 * min_size)
        )
        for widget in (self._summary_label, self.view, self._column_header):
            theme.set_font_size(widget, font_size)
        self._row_header.setMinimumSectionSize(1)
        self._fit_columns()

    def _show_table(self, table: TableContent | None) -> None:
        """Show `table` (None: empty), keeping the selection if the header and row count match."""
        previous, table = self.table, table or TableContent("")
        self._summary_label.setText(escape_lines(table.summary))
        self._summary_label.setVisible(bool(table.summary))
        self._layout.activate()  # An export is painted before Qt's deferred layout pass.
        self.set_heading(self.title, table.note or (self.hint if table.items else ""))
        if (previous.header, len(previous.rows)) == (table.header, len(table.rows)):
            self._table_model.table = table  # No reset: keeps the selection and scroll position.
            if _measure_column_lengths(previous) != _measure_column_lengths(table):
                self._fit_columns()
            self._repaint_changed_cells(previous)
            return
        with QSignalBlocker(self.view.selectionModel()):
            self._table_model.beginResetModel()
            self._table_model.table = table
            self._table_model.endResetModel()
        self._fit_columns()

    def _repaint_changed_cells(self, previous: TableContent) -> None:
        """Repaint the visible cells whose text differs from that in `previous`."""
        rows = self.table.rows
        first_row = max(self.view.rowAt(0), 0)
        row_count = self.view.height() // self._row_header.defaultSectionSize() + 2
        for row in range(first_row, min(first_row + row_count, len(rows))):
            for column, (old, new) in enumerate(zip(previous.rows[row], rows[row], strict=True)):
                if old != new:
                    self.view.update(self._table_model.index(row, column))

    def _fit_columns(self) -> None:
        """Fit all but the last column to their contents. In an export, also crop to whole rows."""
        last_column, font_size = len(self.table.header) - 1, self.view.font().pixelSize()
        for index in range(last_column):
            self.view.resizeColumnToContents(index)
            self.view.setColumnWidth(index, self.view.columnWidth(index) + font_size)
        self.view.setColumnWidth(last_column, 6 * font_size)  # It stretches from this minimum.
        self._fit_rows()
        if self._is_export:
            self._crop_to_whole_rows()

    def _fit_rows(self) -> None:
        """Make the rows high enough to wrap the last column, if it is too narrow."""
        last_column, font_size = len(self.table.header) - 1, self.view.font().pixelSize()
        used_width = sum(map(self.view.columnWidth, range(last_column)))
        available_width = self.body_rect.width() - used_width - 2 * font_size  # For a scroll bar.
        metrics, bounds = self.view.fontMetrics(), QRect(0, 0, max(available_width, 1), 0)
        text_heights = (
            metrics.boundingRect(bounds, Qt.TextFlag.TextWordWrap, row[-1]).height()
            for row in self.table.rows[:_MEASURED_ROW_COUNT]
        )
        height = min(max(text_heights, default=0), _MAX_LINE_COUNT * metrics.lineSpacing())
        self._row_header.setDefaultSectionSize(max(round(5 / 3 * font_size), height + 4))

    def _crop_to_whole_rows(self) -> None:
        """Hide a partial last row in an export, and state in the note how many rows are shown."""
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.activate()
        height = max(self.view.height() - self._column_header.sizeHint().height(), 0)
        row_count, remainder = divmod(height, self._row_header.defaultSectionSize())
        self._layout.setContentsMargins(0, 0, 0, remainder)
        self._layout.activate()
        total = len(self.table.rows)
        note = f"first {row_count} of {total} rows" if row_count < total else self.table.note
        self.set_heading(self.title, note)

    def _on_current_row_changed(self, index: QModelIndex) -> None:
        """Report the row's item as clicked, but only if the table has the keyboard focus."""
        if self.view.hasFocus() and 0 <= index.row() < len(self.table.items):
            self.notify_click(self.table.items[index.row()])


def _measure_column_lengths(table: TableContent) -> list[int]:
    """Return each column's maximum character count in the first `_MEASURED_ROW_COUNT` rows."""
    return [max(map(len, cells)) for cells in zip(*table.rows[:_MEASURED_ROW_COUNT], strict=True)]
