"""Controls for the stimuli and the displayed stage of the page "manipulations"."""

from dataclasses import replace
from typing import Any

from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.state.manipulation_settings import FEATURE_STAGES, ManipulationSettings
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import ValueComboBox, create_label
from hnet_viewer.gui.widgets.layouts import create_column, create_row, wrap_layout


def create_manipulation_controls(controller: WorkspaceController) -> QWidget:
    """Create the lists of stimuli and stages."""

    def replace_settings(**changes: Any) -> ManipulationSettings:
        return replace(controller.workspace.view_state.manipulations, **changes)

    stimuli = ValueComboBox(
        "manipulation_stimuli",
        "Stimuli",
        {False: "Manipulated object", True: "Illusory contours"},
        lambda value: controller.update_view(manipulations=replace_settings(shows_illusions=value)),
    )
    stage = ValueComboBox(
        "manipulation_stage",
        "The displayed stage of the network",
        {name: format_stage_symbol(*value) for name, value in FEATURE_STAGES.items()},
        lambda name: controller.update_view(manipulations=replace_settings(stage=name)),
    )

    def update_widgets(settings: ManipulationSettings) -> None:
        stimuli.select_value(settings.shows_illusions)
        stage.select_value(settings.stage)

    controller.observe_value(lambda workspace: workspace.view_state.manipulations, update_widgets)
    return wrap_layout(
        create_column(stimuli, create_row(create_label("Stage"), (stage, 1), spacing=6), spacing=3)
    )
