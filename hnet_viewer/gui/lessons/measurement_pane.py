"""The pane in which students record a step's measurement into a table and a plot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from PyQt6.QtCore import QEvent, Qt
from PyQt6.QtGui import QKeySequence, QShortcut
from PyQt6.QtWidgets import QWidget

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.displayed_panels import list_displayed_specs
from hnet_viewer.engine.panels.registry import get_panel_spec
from hnet_viewer.engine.panels.spec import PanelSpec, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.teaching.measurements import (
    MAX_ROWS,
    MEASUREMENTS,
    MeasurementRow,
    MeasurementSpec,
)
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.plot_panel import PlotPanel
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.panels.table_panel import TablePanel
from hnet_viewer.gui.widgets.basic import (
    create_button,
    create_icon_button,
    create_label,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable

_PRESENTER_FONT_SCALE = 1.3
_PLOT_SPEC = PanelSpec(
    id="measurement_plot",
    title="Plot of your measurements",
    group=None,
    controls=(),
    renderer=lambda output, viewport: None,  # The rows are in the lesson, not in the output.
    widget_type=WidgetType.PLOT,
)
_TABLE_SPEC = replace(
    _PLOT_SPEC, id="measurements", title="Your measurements", widget_type=WidgetType.TABLE
)


class MeasurementPlot(PlotPanel):
    """The plot of recorded rows, on screen and in a report."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller, _PLOT_SPEC)

    def show_rows(
        self,
        spec: MeasurementSpec,
        rows: Sequence[MeasurementRow],
        current_row: MeasurementRow | None = None,
    ) -> None:
        """Plot `rows`, and mark `current_row`."""
        self._show_content(spec.build_plot(rows, current_row))


class _MeasurementTable(TablePanel):
    """The table of recorded rows."""

    def show_rows(
        self, spec: MeasurementSpec, rows: Sequence[MeasurementRow], min_row_count: int
    ) -> None:
        """List `rows`, and state how many of `min_row_count` are missing."""
        missing_count = min_row_count - len(rows)
        note = f"{missing_count} more needed" if missing_count > 0 else f"✓ {len(rows)} recorded"
        is_full = len(rows) >= MAX_ROWS
        self._show_table(spec.build_table(rows)._replace(note=note + ", the limit" * is_full))


class MeasurementPane(QWidget):
    """The current value with a Record button, and the recorded rows. Most steps hide it."""

    def __init__(
        self, controller: WorkspaceController, lessons: LessonController, parent: QWidget
    ) -> None:
        super().__init__(parent)  # Without a parent, it would open as a window and take the focus.
        name_widget(make_shrinkable(self), "measurement_pane", "Measurements")
        self._controller, self._lessons = controller, lessons
        self._spec: MeasurementSpec | None = None
        self._current_row: MeasurementRow | None = None
        self._is_record_pending = False
        """Whether Record was clicked, and the result for those settings has not yet arrived."""
        self._plot, self._table = (
            MeasurementPlot(controller),
            _MeasurementTable(controller, _TABLE_SPEC),
        )
        self._value_label = name_widget(
            make_shrinkable(create_label()), "measurement_value", "Current measurement"
        )
        self._record_button = create_button(
            "measurement_record", "Record", self._request_record, "Add the current value as a row"
        )
        theme.highlight_button(self._record_button)
        self._delete_button = create_icon_button(
            "measurement_delete", "Delete the selected rows", "delete-outline", self._delete_rows
        )
        if selection := self._table.view.selectionModel():
            selection.selectionChanged.connect(self._update_buttons)
        delete_shortcut = QShortcut(QKeySequence.StandardKey.Delete, self._table.view)
        delete_shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        delete_shortcut.activated.connect(self._delete_button.click)
        buttons = create_row(self._record_button, (self._value_label, 1), self._delete_button)
        self.setLayout(create_column((self._plot, 1), (self._table, 1), buttons, spacing=4))
        controller.observe_value(lambda workspace: workspace, lambda _: self._cancel_record())
        RendererSubscription(controller, self, self._render_row, self._set_current_row)
        controller.output_ready.connect(self._record_if_current)
        lessons.changed.connect(self._update_step)
        self._update_fonts()
        self._update_step()

    @override
    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.FontChange:
            self._update_fonts()

    def _update_fonts(self) -> None:
        font = theme.get_font(self, _PRESENTER_FONT_SCALE if theme.is_presenting() else 1)
        for widget in (self._table, self._value_label):
            theme.set_font_size(widget, font.pixelSize())

    @property
    def _rows(self) -> tuple[MeasurementRow, ...]:
        return step.recorded_rows if (step := self._lessons.measured_step) else ()

    @property
    def _is_read_only(self) -> bool:
        """Whether the rows are those of the previous step."""
        return self._lessons.measured_step is not self._lessons.current_step

    def _update_step(self) -> None:
        step = self._lessons.measured_step
        spec = MEASUREMENTS.get(step.measurement) if step else None
        if spec is not self._spec:
            self._spec, self._current_row = spec, None
            self.hide()  # Showing it again requests a new output.
        self.setVisible(bool(spec) and not self._lessons.is_awaiting_prediction)
        for button in (self._record_button, self._delete_button):
            button.setVisible(not self._is_read_only)
        if step and spec:
            self._table.show_rows(spec, self._rows, step.min_row_count)
            self._set_current_row(self._current_row)

    def _render_row(self, output: PipelineOutput, viewport: Viewport) -> RenderTask | None:
        """Measure `output`, on the compute thread."""
        spec = self._spec
        row = (
            spec.measure_output(output) if spec and _is_displayed(spec, output.workspace) else None
        )
        return RenderTask((spec, row), lambda: row)

    def _set_current_row(self, row: MeasurementRow | None) -> None:
        if not (spec := self._spec):
            return
        self._current_row = row
        if self._is_read_only:
            row, text = None, "Recorded in the previous step."
        elif self._is_record_pending:
            text = "Recording: keep the settings until the result arrives…"
        elif row:
            table = spec.build_table([row])
            pairs = zip(table.header[:-1], table.rows[0][:-1], strict=True)
            text = ", ".join(map(" = ".join, pairs)) + f" ({row.note})" * (row.y is None)
        elif _is_displayed(spec, self._controller.workspace):
            text = "Waiting for the result…"
        else:
            text = f"Needs the panel “{get_panel_spec(spec.panel_id).title}”."
        self._value_label.setText(text)
        self._plot.show_rows(spec, self._rows, row)
        self._update_buttons()

    def _record_if_current(self) -> None:
        if self._is_record_pending and self._current_row and self._controller.is_final:
            self._is_record_pending = False
            self._lessons.record_row(self._current_row)
            self._set_current_row(self._current_row)

    def _update_buttons(self) -> None:
        has_panel = bool(self._spec and _is_displayed(self._spec, self._controller.workspace))
        has_selection = bool(self._table.view.selectedIndexes())
        self._record_button.setEnabled(has_panel and len(self._rows) < MAX_ROWS)
        self._delete_button.setEnabled(has_selection and not self._is_read_only)

    def _request_record(self) -> None:
        self._is_record_pending = True
        self._set_current_row(self._current_row)
        self._record_if_current()

    def _cancel_record(self) -> None:
        """Report a pending row as not recorded, since its result will not arrive."""
        if self._is_record_pending:
            self._is_record_pending = False
            self._set_current_row(self._current_row)
            self._controller.failed.emit(
                InputError(
                    "The last measurement was not recorded: the step or its settings changed "
                    "before the result arrived."
                )
            )

    def _delete_rows(self) -> None:
        self._lessons.delete_rows({index.row() for index in self._table.view.selectedIndexes()})


def _is_displayed(spec: MeasurementSpec, workspace: Workspace) -> bool:
    """Return whether `workspace` displays the panel that the measurement `spec` requires."""
    return any(panel.id == spec.panel_id for panel in list_displayed_specs(workspace))
