"""Controls that measure the robustness curves of the current model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QLineEdit, QWidget

from hnet_viewer.engine.experiment_runner import get_displayed_report, get_robustness_report
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.robustness import (
    MAX_CURVE_COUNT,
    SCENE_COUNT_RANGE,
    RobustnessOptions,
    run_robustness,
)
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_check_box,
    create_spin_box,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS


class RobustnessControls(QWidget):
    """Controls of the Robustness page. `save_results` exports the report to a directory."""

    def __init__(
        self, controller: WorkspaceController, save_results: Callable[[Path], object]
    ) -> None:
        super().__init__()
        self._controller, self._save_results = controller, save_results
        parameters = {name: f"Vary {PARAMETER_SPECS[name].caption}" for name in NETWORK_PARAMETERS}
        self._parameter_choice = ValueComboBox(
            "robustness_parameter",
            "Parameter to vary",
            {None: "Current parameters", **parameters},
            self._suggest_values,
            "Draw one curve per value of this parameter. The model is not refitted.",
        ).limit_width(16)
        self._values_edit = name_widget(
            QLineEdit(),
            "robustness_values",
            "Parameter values",
            f"Up to {MAX_CURVE_COUNT} values, separated by commas, or FIRST:LAST:COUNT",
        )
        self._values_edit.setPlaceholderText("One curve per value")
        self._values_edit.returnPressed.connect(self._start_experiment)
        self._suggest_values(None)
        self._class_choice = ValueComboBox("robustness_class", "Class to test", {None: ""})
        self._scene_count_box = create_spin_box(
            "robustness_scenes",
            "Scenes per point",
            *SCENE_COUNT_RANGE,
            "Scenes per point. Four times as many halve the error bars.",
        )
        self._scene_count_box.setValue(RobustnessOptions.scene_count)
        self._scene_count_box.setSuffix(" scenes")
        self._multiscale_box = create_check_box(
            "robustness_multiscale", "Multi-scale", tooltip="Search at all sizes, which is slower"
        )
        start_button = create_button("run_robustness", "Run", self._start_or_cancel)
        theme.highlight_button(start_button)
        save_button = create_button(
            "save_robustness", "Save results…", self._prompt_and_save, "As CSV files and figures"
        )
        self.setLayout(
            create_column(
                create_row((self._parameter_choice, 1), (self._values_edit, 1), spacing=3),
                create_row(
                    (self._class_choice.limit_width(9), 1),
                    self._scene_count_box,
                    self._multiscale_box,
                    spacing=3,
                ),
                create_row(start_button, save_button, spacing=3),
                spacing=3,
            )
        )
        controller.observe_value(lambda workspace: workspace.model.labels, self._set_classes)
        controller.observe_value(
            lambda w: get_displayed_report(w.view_state) is get_robustness_report(w.view_state),
            save_button.setEnabled,
        )
        controller.jobs.changed.connect(
            lambda: start_button.setText(
                "Cancel" if controller.jobs.is_busy(JobKind.ROBUSTNESS) else "Run"
            )
        )

    def _set_classes(self, labels: tuple[str, ...]) -> None:
        selected_label = self._class_choice.selected_value
        self._class_choice.set_options({None: "All classes", **{label: label for label in labels}})
        self._class_choice.select_value(selected_label)

    def _suggest_values(self, name: str | None) -> None:
        """Fill in the current value of parameter `name`, and one value on each side of it."""
        values = list[float]()
        if name:
            spec, value = PARAMETER_SPECS[name], self._controller.workspace.get_value(name)
            fraction = spec.value_to_fraction(value)
            neighbors = map(spec.fraction_to_value, (fraction / 2, (fraction + 1) / 2))
            values = sorted({value, *neighbors})
        self._values_edit.setText(", ".join(f"{value:g}" for value in values))
        self._values_edit.setEnabled(bool(name))

    def _start_or_cancel(self) -> None:
        if self._controller.jobs.is_busy(JobKind.ROBUSTNESS):
            self._controller.jobs.cancel_jobs(JobKind.ROBUSTNESS)
        else:
            self._start_experiment()

    def _start_experiment(self) -> None:
        controller, name = self._controller, self._parameter_choice.selected_value
        try:
            options = RobustnessOptions(
                SweepAxis.from_text(name, self._values_edit.text()) if name else None,
                self._class_choice.selected_value,
                self._scene_count_box.value(),
                self._multiscale_box.isChecked(),
                controller.workspace.ablated_planes,
            )
        except InputError as error:
            return controller.failed.emit(error)
        return controller.jobs.start_streaming_job(
            "Robustness",
            partial(run_robustness, controller.workspace.model, options, 0),
            lambda report: controller.update_view(robustness=report),
            JobKind.ROBUSTNESS,
        )

    def _prompt_and_save(self) -> None:
        if directory := dialogs.choose_directory(self, "Choose a folder for the results"):
            self._save_results(directory)
