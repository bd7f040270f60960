"""Controls for the non-negative matrix factorization (NMF) V ≈ WH."""

from dataclasses import replace
from functools import partial

from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.panels import factorization
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.subscription import RendererSubscription
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_label,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.network.training.factorization import RULES
from hnet_viewer.parameters import ParameterSpec

_W_SPARSENESS = ParameterSpec(
    "parts_w",
    "",
    "Sparseness of W",
    0,
    0.95,
    0.35,
    2,
    "High: each basis vector has few nonzero entries. 0 is unconstrained.",
)
_H_SPARSENESS = ParameterSpec(
    "parts_h",
    "",
    "Sparseness of H",
    0,
    0.95,
    0,
    2,
    "High: each basis vector is used by few patches. 0 is unconstrained.",
)


class FactorizationControls(QWidget):
    """Controls for the learning rule and the sparseness constraints of the NMF demonstration."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        titles = {name: rule.title for name, rule in RULES.items()}
        rule = ValueComboBox(
            "parts_rule",
            "Rule",
            titles,
            lambda name: controller.update_view(
                factorization=replace(controller.workspace.view_state.factorization, rule=name)
            ),
        )
        self._w_slider, self._h_slider = (
            ParameterSlider(p, partial(self._set_sparseness, p is _W_SPARSENESS), caption_width=104)
            for p in (_W_SPARSENESS, _H_SPARSENESS)
        )
        for slider in (self._w_slider, self._h_slider):
            slider.set_minimum_text("off")
        self._unconstrained_label = name_widget(
            make_shrinkable(create_label(muted=True)), "parts_free", "Unconstrained sparseness"
        )
        self.setLayout(
            create_column(
                create_row(rule, (self._unconstrained_label, 1)),
                self._w_slider,
                self._h_slider,
                spacing=2,
            )
        )
        self.setMinimumWidth(380)
        controller.observe_value(
            lambda workspace: workspace.view_state.factorization.rule, rule.select_value
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.factorization.w_sparseness or 0,
            self._w_slider.set_value,
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.factorization.h_sparseness or 0,
            self._h_slider.set_value,
        )
        RendererSubscription(
            controller, self, factorization.render_unconstrained_basis, self._show_unconstrained
        )

    def _set_sparseness(self, is_w: bool, value: float) -> None:
        """Switch to NMFSC and set the sparseness of W or H. A `value` of 0 is unconstrained."""
        current = replace(self._controller.workspace.view_state.factorization, rule="nmfsc")
        changed = (
            replace(current, w_sparseness=value or None)
            if is_w
            else replace(current, h_sparseness=value or None)
        )
        self._controller.update_view(factorization=changed)

    def _show_unconstrained(self, basis: factorization.LearnedBasis) -> None:
        """Mark on the sliders the sparseness that unconstrained NMF reaches in `basis`."""
        self._w_slider.set_reset_value(round(basis.w_sparseness, 2))
        self._h_slider.set_reset_value(round(basis.h_sparseness, 2))
        self._unconstrained_label.setText(
            f"Unconstrained NMF: {basis.w_sparseness:.2f} (tick mark)"
        )
