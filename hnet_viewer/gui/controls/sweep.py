"""Controls for parameter sweeps."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import override

from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QLineEdit, QWidget

from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.sweep import list_sweep_changes, run_sweep
from hnet_viewer.experiments.metrics.specs import get_metric_spec
from hnet_viewer.experiments.sweep import DEFAULT_SEED_COUNT, MAX_SEED_COUNT, SweepConfig
from hnet_viewer.experiments.sweep_result import (
    SWEEP_FILE_NAMES,
    SweepAxis,
    SweepResult,
    has_context_parameter,
    write_sweep_files,
)
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.export.reporting import report_input_errors, start_export_job
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_label,
    create_menu_button,
    create_spin_box,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS

_REFIT_OPTIONS = frozendict({False: "No refit", True: "Refit", "both": "With and without"})
_MAX_AUTOMATIC_PIXELS = 1_000_000


class _DatasetPrompt(Enum):
    """The entries of the test data list that open a file dialog. The value is the text."""

    DIRECTORY = "Choose a folder…"
    ARCHIVE = "Choose a zip…"


class _SweepAxisEditor:
    """The widgets that select one swept parameter and its values."""

    def __init__(self, name: str, title: str, is_optional: bool, value_count: int) -> None:
        options: dict[str | None, str] = {None: "no other parameter"} if is_optional else {}
        options |= {
            key: f"Gabor {spec.caption.lower()}" if key in GABOR_PARAMETERS else spec.caption
            for key, spec in PARAMETER_SPECS.items()
        }
        self._value_count = value_count
        self.choice = ValueComboBox(name, f"{title} parameter", options, self._reset_values)
        self.choice.limit_width(14)
        self.values_edit = name_widget(
            QLineEdit(),
            f"{name}_values",
            f"Values of the {title.lower()} parameter",
            "Values such as 0.3, 0.55, 0.9, or a range FIRST:LAST:COUNT such as 0.1:0.9:5",
        )
        self._reset_values(self.choice.selected_value)

    def parse_axis(self) -> SweepAxis | None:
        """Return the axis, or None without a parameter. Raise `InputError` for invalid values."""
        name = self.choice.selected_value
        return SweepAxis.from_text(name, self.values_edit.text()) if name else None

    def _reset_values(self, name: str | None) -> None:
        self.values_edit.setEnabled(name is not None)
        self.values_edit.clear()
        if name:
            limits = PARAMETER_SPECS[name].minimum, PARAMETER_SPECS[name].maximum
            axis = SweepAxis.from_range(name, *limits, self._value_count)
            self.values_edit.setText(axis.format_values())


class SweepControls(QWidget):
    """Controls for a sweep over one or two parameters. Showing them starts the first sweep."""

    def __init__(self, services: AppServices, export_figure: Callable[[], object]) -> None:
        super().__init__()
        controller = self._controller = services.controller
        self._trainer = services.trainer
        self._dataset: Path | str | None = None  # None is the current image.
        self._metric_names: tuple[str, ...] = ()
        self._axis_editors = first, second = (
            _SweepAxisEditor("sweep_first", "First", is_optional=False, value_count=8),
            _SweepAxisEditor("sweep_second", "Second", is_optional=True, value_count=3),
        )
        self._dataset_choice = ValueComboBox(
            "sweep_data", "Test data", self._list_datasets(), self._select_dataset
        ).limit_width(14)
        self._refit_choice = ValueComboBox(
            "sweep_refits",
            "Refit",
            _REFIT_OPTIONS,
            tooltip="Retrain layers 2 and 3 for each value of a parameter of layer 1 or 2 (slow)",
        )
        self._seed_count_box = create_spin_box(
            "sweep_seeds",
            "Number of seeds",
            1,
            MAX_SEED_COUNT,
            "Repetitions. A seed draws the built-in images, and is the training seed of a refit.",
        )
        self._seed_count_box.setPrefix("Seeds: ")
        self._seed_count_box.setValue(DEFAULT_SEED_COUNT)
        self._metric_choice = ValueComboBox(
            "sweep_measure", "Metric", {}, self._select_metric, "Metric (needs no rerun)"
        ).limit_width(17)
        self._start_button = create_button("run_sweep", "Sweep", self._start_or_cancel)
        theme.highlight_button(self._start_button)
        self._export_button = create_menu_button(
            "sweep_export", "Export", {"Tables (CSV)…": self._export_csv, "Figure…": export_figure}
        )
        labels = [create_label(text) for text in ("Vary", "and", "on", "Show")]
        for label in labels:
            label.setMinimumWidth(max(label.sizeHint().width() for label in labels))
        options = self._dataset_choice, self._refit_choice, self._seed_count_box
        self.setLayout(
            create_column(
                create_row(labels[0], first.choice, (first.values_edit, 1)),
                create_row(labels[1], second.choice, (second.values_edit, 1)),
                create_row(labels[2], *options, (self._start_button, 1)),
                create_row(labels[3], self._metric_choice, self._export_button, None),
                spacing=3,
            )
        )
        for editor in self._axis_editors:
            editor.values_edit.returnPressed.connect(self._start_sweep)
        for choice in (first.choice, second.choice, self._dataset_choice, self._refit_choice):
            choice.activated.connect(self._update_widgets)
        self._trainer.changed.connect(self._update_datasets)
        controller.jobs.changed.connect(self._update_widgets)
        controller.changed.connect(self._update_result_widgets)
        self._update_widgets()
        self._update_result_widgets()

    @override
    def showEvent(self, event: QShowEvent | None) -> None:
        # Only a sweep of a small current image without refits is fast enough to start unasked.
        original = self._controller.workspace.input_scene.original
        is_small = original is None or original.size <= _MAX_AUTOMATIC_PIXELS
        is_fast = is_small and self._dataset is None and not self._refit_choice.selected_value
        if is_fast and not (self._sweep or self._controller.jobs.is_busy(JobKind.SWEEP)):
            self._start_sweep()

    @property
    def _sweep(self) -> SweepResult | None:
        return self._controller.workspace.view_state.sweep

    def _update_widgets(self) -> None:
        """Enable the options that affect the next sweep, and label the start button."""
        names = filter(None, (editor.choice.selected_value for editor in self._axis_editors))
        can_refit = not all(has_context_parameter([name]) for name in names)
        self._refit_choice.setEnabled(can_refit)
        self._seed_count_box.setEnabled(
            self._dataset == BUILT_IN or (can_refit and bool(self._refit_choice.selected_value))
        )
        is_busy = self._controller.jobs.is_busy(JobKind.SWEEP)
        self._start_button.setText("Cancel" if is_busy else "Sweep")

    def _update_result_widgets(self) -> None:
        sweep = self._sweep
        if (names := sweep.metric_names if sweep else ()) != self._metric_names:
            self._metric_names = names
            self._metric_choice.set_options({name: get_metric_spec(name).title for name in names})
        self._metric_choice.select_value(sweep and sweep.metric)
        self._metric_choice.setEnabled(bool(names))
        self._export_button.setEnabled(bool(names))

    def _list_datasets(self) -> dict[object, str]:
        options: dict[object, str] = {None: "the current image", BUILT_IN: "the built-in test set"}
        if isinstance(self._dataset, Path):
            options[self._dataset] = self._dataset.name
        if test_source := self._trainer.test_source:
            options[test_source] = f"{test_source.name} (held out)"
        return options | {prompt: prompt.value for prompt in _DatasetPrompt}

    def _update_datasets(self) -> None:
        self._dataset_choice.set_options(self._list_datasets())
        self._dataset_choice.select_value(self._dataset)

    def _select_dataset(self, option: _DatasetPrompt | Path | str | None) -> None:
        if isinstance(option, _DatasetPrompt):
            option = dialogs.choose_dataset(self, option is _DatasetPrompt.ARCHIVE) or self._dataset
        self._dataset = option
        self._update_datasets()

    def _select_metric(self, metric: str) -> None:
        if sweep := self._sweep:
            self._controller.update_view(sweep=replace(sweep, metric=metric))

    def _start_or_cancel(self) -> None:
        if self._controller.jobs.is_busy(JobKind.SWEEP):
            self._controller.jobs.cancel_jobs(JobKind.SWEEP)
        else:
            self._start_sweep()

    def _start_sweep(self) -> None:
        controller, workspace = self._controller, self._controller.workspace
        with report_input_errors(controller):
            config = SweepConfig(
                workspace.model,
                tuple(filter(None, (editor.parse_axis() for editor in self._axis_editors))),
                self._refit_choice.selected_value,
                tuple(
                    range(self._seed_count_box.value() if self._seed_count_box.isEnabled() else 1)
                ),
                self._trainer.backgrounds,
            )
            results = partial(run_sweep, workspace, config, self._dataset)
            controller.jobs.start_streaming_job("Sweep", results, self._show_result, JobKind.SWEEP)

    def _show_result(self, result: SweepResult) -> None:
        """Display `result`, keeping the selected metric if the same parameters were swept."""
        shown = self._sweep
        is_comparable = shown and shown.parameter_names == result.parameter_names
        if shown and is_comparable and shown.metric in result.metric_names:
            result = replace(result, metric=shown.metric)
        self._controller.update_view(sweep=result)

    def _export_csv(self) -> None:
        controller, sweep = self._controller, self._sweep
        if not (
            sweep
            and (directory := dialogs.choose_directory(self, "Choose a folder for the CSV files"))
        ):
            return
        if dialogs.confirm_overwrite(self, [directory / name for name in SWEEP_FILE_NAMES]):
            changes = list_sweep_changes(controller.workspace, sweep)
            values_name, summary_name, provenance_name = SWEEP_FILE_NAMES
            start_export_job(
                controller,
                directory,
                lambda progress: write_sweep_files(sweep, directory, changes),
                f"Exported {summary_name} (with the confidence intervals), {values_name} and "
                f"{provenance_name} to {directory.name}.",
            )
