"""Controls for the objective of the image optimizer on the Reconstruction page."""

from dataclasses import replace
from typing import Any

from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.displayed_panels import list_analyses, list_displayed_specs
from hnet_viewer.engine.panels.adversarial import analyze_attack
from hnet_viewer.engine.panels.layouts import get_displayed_page
from hnet_viewer.engine.panels.maximization import (
    analyze_maximization,
    render_maximized_image,
    render_preferred_view,
)
from hnet_viewer.engine.panels.profiles import get_selected_unit, list_unit_names
from hnet_viewer.engine.panels.reconstruction import RECONSTRUCTION_ANALYSES
from hnet_viewer.engine.state.reconstruction_settings import MAX_SEED
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import ValueComboBox, create_button
from hnet_viewer.gui.widgets.layouts import create_column

_OBJECTIVE_TITLES = frozendict(
    {
        "reconstruct": "Reconstruct the region",
        "maximize": "Maximize a unit",
        "flip": "Flip the classification",
    }
)


class ObjectiveControls(QWidget):
    """The objective, and the settings of those optimizations that are displayed."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        self._objective = ValueComboBox(
            "objective_choice",
            "Objective",
            _OBJECTIVE_TITLES,
            lambda objective: self._update_settings(objective=objective),
            "What gradient descent on the pixels optimizes",
        )
        self._unit = ValueComboBox(
            "objective_unit",
            "Unit to maximize",
            {},
            lambda unit: controller.update_view(unit_index=unit),
        ).limit_width(16)
        self._target = ValueComboBox(
            "objective_target",
            "Target class",
            {},
            lambda label: self._update_settings(target_label=label),
        ).limit_width(16)
        self._restart = create_button(
            "objective_restart",
            "New noise",
            self._advance_seed,
            "Start again from other random noise. What changes is not determined by the objective.",
        )
        self.setLayout(
            create_column(self._objective, self._unit, self._target, self._restart, spacing=2)
        )
        controller.observe_value(
            lambda workspace: (workspace.model.output_layer, workspace.model.labels),
            lambda _: self._update_options(),
        )
        controller.changed.connect(self._show_settings)
        self._show_settings()

    def _update_settings(self, **changes: Any) -> None:
        settings = self._controller.workspace.view_state.reconstruction
        self._controller.update_view(reconstruction=replace(settings, **changes))

    def _advance_seed(self) -> None:
        seed = self._controller.workspace.view_state.reconstruction.seed
        self._update_settings(seed=(seed + 1) % (MAX_SEED + 1))

    def _update_options(self) -> None:
        model = self._controller.workspace.model
        self._unit.set_options(dict(enumerate(list_unit_names(model))))
        self._target.set_options(
            {None: "To any other class"} | {label: f"To {label}" for label in model.labels}
        )

    def _show_settings(self) -> None:
        workspace = self._controller.workspace
        settings, analyses = workspace.view_state.reconstruction, set(list_analyses(workspace))
        self._objective.select_value(settings.objective)
        self._unit.select_value(get_selected_unit(workspace))
        is_known = settings.target_label in workspace.model.labels
        self._target.select_value(settings.target_label if is_known else None)
        is_page = get_displayed_page(workspace) == ("tuning", "reconstruction")
        self._objective.setVisible(is_page and not workspace.view_state.maximized_panel)
        renderers = {spec.renderer for spec in list_displayed_specs(workspace)}
        self._unit.setVisible(bool(renderers & {render_maximized_image, render_preferred_view}))
        self._target.setVisible(analyze_attack in analyses)
        self._restart.setVisible(bool(analyses & {analyze_maximization, *RECONSTRUCTION_ANALYSES}))
