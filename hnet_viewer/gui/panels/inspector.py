"""The inspector panel, which explains the selection and provides actions on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import override

from hnet_viewer.engine.panels.ablation import toggle_plane_ablation
from hnet_viewer.engine.panels.explanations.explanation import Explanation
from hnet_viewer.engine.panels.probe import STEP_PAGES, get_cell_center
from hnet_viewer.engine.panels.spec import PanelSpec
from hnet_viewer.engine.state.selection import ObjectSelection, PlaneCell
from hnet_viewer.engine.state.view_state import Probe
from hnet_viewer.gui.controllers.cell_selection import record_from_cell
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.context_source import set_context_source
from hnet_viewer.gui.panels.explanation_panel import ExplanationPanel
from hnet_viewer.gui.widgets.basic import create_button, create_icon_button
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable
from hnet_viewer.network.explain import Cell, explain_response
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.parameters import PARAMETER_SPECS

_BUTTON_ROW_COUNT = 3


class InspectorPanel(ExplanationPanel):
    """Explanation of the selected cell or object, with buttons for related actions."""

    can_omit_equations = True

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self._callbacks: list[Callable[[], object]] = []
        self._buttons = [
            make_shrinkable(
                create_button(f"inspector_offer{n}", "Action", partial(self._run_action, n))
            )
            for n in range(2 * _BUTTON_ROW_COUNT)
        ]
        close_button = create_icon_button(
            "close_inspector",
            "Close (Esc)",
            "close",
            lambda: controller.update_view(selection=None),
        )
        rows = (
            create_row(
                *((action_button, 1) for action_button in self._buttons[2 * n : 2 * n + 2]),
                spacing=3,
            )
            for n in range(_BUTTON_ROW_COUNT)
        )
        layout = create_column(create_row(None, close_button), None, *rows, spacing=2)
        layout.setContentsMargins(6, 1, 4, 6)
        self.setLayout(layout)
        close_button.setVisible(not controller.pixel_ratio)
        self.show_explanation(None)

    @property
    @override
    def footer_height(self) -> int:
        return -(-len(self._callbacks) // 2) * (self._buttons[0].sizeHint().height() + 2)

    @override
    def show_explanation(self, explanation: Explanation | None) -> None:
        actions = (
            self._list_actions(explanation)
            if explanation and not (self.controller.pixel_ratio or self.controller.hides_hints)
            else {}
        )
        self._callbacks, titles = list(actions.values()), list(actions)
        for index, action_button in enumerate(self._buttons):
            action_button.setVisible(index < len(titles))
            action_button.setText(titles[index] if index < len(titles) else "")
        super().show_explanation(explanation)

    def _list_actions(self, explanation: Explanation) -> dict[str, Callable[[], object]]:
        """Return the callbacks that apply to the current selection, by button title."""
        controller, selection = self.controller, self.controller.workspace.view_state.selection
        actions: dict[str, Callable[[], object]] = {
            f"Try {PARAMETER_SPECS[name].format_value(value)}": partial(
                self._set_parameter, name, value
            )
            for name, value in explanation.counterfactuals
        }
        if isinstance(selection, PlaneCell) and selection.plane.stage in STEP_PAGES:
            plane = selection.plane
            is_ablated = (plane.layer, plane.index) in controller.workspace.ablated_planes
            actions["Show step by step"] = partial(self._probe_cell, selection)
            actions["Restore plane" if is_ablated else "Ablate plane"] = partial(
                toggle_plane_ablation, controller, plane
            )
            actions["Record from this cell"] = partial(self._record_from_cell, selection)
            actions["Use as context input"] = partial(self._use_as_context_input, selection)
        if isinstance(selection, ObjectSelection) and explanation.attribution_overlay is not None:
            actions["Trace back"] = partial(
                controller.show_tab, "features", "trace", keep_selection=True
            )
            actions["Mark false positive"] = partial(
                controller.false_positive_marked.emit, selection
            )
        return actions

    def _run_action(self, index: int) -> None:
        if index < len(self._callbacks):
            self._callbacks[index]()

    def _set_parameter(self, name: str, value: float) -> None:
        self.controller.apply_edit(self.controller.workspace.with_values(**{name: value}))

    def _probe_cell(self, cell: PlaneCell) -> None:
        """Move the probe to `cell`, and open the step-by-step page for its stage."""
        if output := self.controller.output:
            plane = cell.plane
            point = get_cell_center(
                cell.row,
                cell.column,
                output.network_output.get_planes(plane.layer, plane.stage).shape,
            )
            probe: Probe = replace(
                output.workspace.view_state.probe, layer=plane.layer, plane=plane.index, point=point
            )
            self.controller.update_view(probe=probe, probe_zoom=None)
            self.controller.show_tab("features", STEP_PAGES[plane.stage])

    def _record_from_cell(self, cell: PlaneCell) -> None:
        """Open the tuning page on the plane of `cell` or, in Ŝ³, on its most active unit."""
        if not (output := self.controller.output):
            return
        plane, unit = cell.plane, None
        if plane.stage == "response":
            address = Cell(plane.layer, plane.stage, plane.index, cell.row, cell.column)
            unit = explain_response(output.network_output.level, address).unit
        if unit is not None:
            unit -= int(output.workspace.model.output_layer.class_offsets[plane.index])
        record_from_cell(self.controller, PlaneAddress(plane.layer, plane.stage, plane.index, unit))
        self.controller.show_tab("tuning", "cell")

    def _use_as_context_input(self, cell: PlaneCell) -> None:
        """Make the plane of `cell` the context field's input, and open the Context tab."""
        set_context_source(self.controller, cell.plane)
        self.controller.show_tab("context")
