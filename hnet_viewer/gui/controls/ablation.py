"""The control that restores all ablated planes."""

from dataclasses import replace

from PyQt6.QtWidgets import QWidget

from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import create_button


def create_restore_button(controller: WorkspaceController) -> QWidget:
    """Create the button, which is enabled while any plane is ablated."""
    button = create_button(
        "restore_planes",
        "Restore all planes",
        lambda: controller.apply_edit(replace(controller.workspace, ablated_planes=frozenset())),
    )
    controller.observe_value(lambda workspace: bool(workspace.ablated_planes), button.setEnabled)
    return button
