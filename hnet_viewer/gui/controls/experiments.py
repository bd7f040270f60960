"""Controls that run the papers' experiments and save their results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.engine.experiment_runner import (
    PAPER_EXPERIMENTS,
    ExperimentConfig,
    collect_changed_parameters,
    get_displayed_report,
    run_experiment,
    trains_own_models,
)
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.invariance import SUBJECTS
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controls.evaluation import EvaluationControls
from hnet_viewer.gui.controls.training_data import TrainingDataSelector
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_check_box,
    create_label,
    create_menu_button,
    create_spin_box,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import (
    create_column,
    create_form_columns,
    create_row,
    make_shrinkable,
    wrap_layout,
)
from hnet_viewer.network.recipe import INTEGER_RANGES
from hnet_viewer.parameters import PARAMETER_SPECS

_MAX_LISTED_PARAMETERS = 4
_CUSTOM_RECIPE = "custom"
_RECIPE_CHOICES = frozendict(
    {
        ("robust", "paper"): "Robust and Paper",
        ("robust",): "Robust",
        ("paper",): "Paper",
        (_CUSTOM_RECIPE, "robust"): "Custom (Learning tab) and Robust",
        (_CUSTOM_RECIPE, "paper"): "Custom (Learning tab) and Paper",
    }
)


def _format_changed_parameters(workspace: Workspace) -> str:
    values = collect_changed_parameters(workspace, workspace.view_state.experiment)
    texts = [PARAMETER_SPECS[name].format_value(value) for name, value in values.items()]
    if len(texts) > _MAX_LISTED_PARAMETERS:
        return f"{len(texts)} differ from their defaults"
    return ", ".join(texts) or "All are at their defaults"


class ExperimentControls(QWidget):
    """Controls of the Experiments tab. `save_results` exports the report to a directory."""

    def __init__(self, services: AppServices, save_results: Callable[[Path], object]) -> None:
        super().__init__()
        controller = self._controller = services.controller
        self._services, self._save_results = services, save_results
        self._test_backgrounds: Path | None = None
        titles = {name: name.capitalize() for name in PAPER_EXPERIMENTS}
        experiment_choice = ValueComboBox(
            "experiment", "Experiment", titles, lambda name: controller.update_view(experiment=name)
        )
        self._recipes = ValueComboBox("experiment_recipes", "Recipes", _RECIPE_CHOICES)
        self._seed = create_spin_box("experiment_seed", "Seed", *INTEGER_RANGES["seed"])
        self._test_backgrounds_button = create_menu_button(
            "test_backgrounds",
            "Test backgrounds: held out",
            {
                "Held out from the training backgrounds": partial(
                    self._set_test_backgrounds, False
                ),
                "A folder of photographs…": partial(self._set_test_backgrounds, True),
            },
        )
        self._subject = ValueComboBox(
            "experiment_subject", "Subject", {name: name for name in SUBJECTS}
        )
        self._sliders_box = create_check_box(
            "experiment_uses_sliders",
            "Use current sliders",
            tooltip="Train and test with each slider that differs from its default",
        )
        self._sliders_label = name_widget(
            make_shrinkable(create_label(muted=True, wrap=True)),
            "experiment_sliders",
            "Sliders that differ from their defaults",
        )
        self._sliders_label.setMinimumWidth(150)
        training_options = wrap_layout(
            create_row(
                TrainingDataSelector(services, "experiment"),
                create_column(
                    create_form_columns([self._recipes, self._seed]),
                    self._test_backgrounds_button,
                    spacing=3,
                ),
                create_column(self._sliders_box, self._sliders_label, None, spacing=3),
                spacing=12,
            )
        )
        invariance_options = wrap_layout(create_form_columns([self._subject.limit_width(10)]))
        self._start_button = create_button("run_experiment", "Run", self._start_or_cancel)
        theme.highlight_button(self._start_button)
        evaluation_controls = EvaluationControls(services)
        save_button = create_button(
            "save_results", "Save results…", self._prompt_and_save, "As CSV files and figures"
        )
        experiment_controls = wrap_layout(
            create_row(
                create_column(experiment_choice, self._start_button, None, spacing=3),
                training_options,
                invariance_options,
                spacing=12,
            )
        )
        self.setLayout(
            create_row(
                experiment_controls,
                create_column(evaluation_controls, save_button, None, spacing=3),
                None,
                spacing=12,
            )
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.experiment, experiment_choice.select_value
        )
        controller.observe_value(
            lambda workspace: not trains_own_models(workspace.view_state.experiment),
            invariance_options.setVisible,
        )
        controller.observe_value(
            lambda workspace: trains_own_models(workspace.view_state.experiment),
            training_options.setVisible,
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.page != "evaluate",
            experiment_controls.setVisible,
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.page == "evaluate",
            evaluation_controls.setVisible,
        )
        controller.observe_value(
            lambda workspace: get_displayed_report(workspace.view_state) is not None,
            save_button.setEnabled,
        )
        controller.observe_value(_format_changed_parameters, self._sliders_label.setText)
        controller.jobs.changed.connect(
            lambda: self._start_button.setText(
                "Cancel" if controller.jobs.is_busy(JobKind.EXPERIMENT) else "Run"
            )
        )

    def _set_test_backgrounds(self, prompt_user: bool) -> None:
        """Prompt for a directory if `prompt_user`. Otherwise, or on cancel, use held-out images."""
        self._test_backgrounds = (
            dialogs.choose_directory(self, "Choose test photographs") if prompt_user else None
        )
        self._test_backgrounds_button.setText(
            f"Test backgrounds: {'custom' if self._test_backgrounds else 'held out'}"
        )

    def _start_or_cancel(self) -> None:
        controller, trainer = self._controller, self._services.trainer
        if controller.jobs.is_busy(JobKind.EXPERIMENT):
            return controller.jobs.cancel_jobs(JobKind.EXPERIMENT)
        loaded, workspace = controller.results.dataset, controller.workspace
        name = workspace.view_state.experiment
        uses_sliders = self._sliders_box.isChecked() or not trains_own_models(name)
        config = ExperimentConfig(
            workspace.model,
            loaded.objects if loaded else BUILT_IN,
            trainer.backgrounds,
            self._test_backgrounds,
            tuple(
                trainer.recipe if recipe == _CUSTOM_RECIPE else recipe
                for recipe in self._recipes.selected_value
            ),
            self._seed.value(),
            self._subject.selected_value,
            workspace.context.grid,
            collect_changed_parameters(workspace, name) if uses_sliders else {},
        )
        reports = partial(run_experiment, name, config)
        return controller.jobs.start_streaming_job(
            "Experiment",
            reports,
            lambda report: controller.update_view(report=report),
            JobKind.EXPERIMENT,
        )

    def _prompt_and_save(self) -> None:
        if get_displayed_report(self._controller.workspace.view_state) and (
            directory := dialogs.choose_directory(self, "Choose a folder for the results")
        ):
            self._save_results(directory)
