"""Selection and management of the pretrained models and the user's models."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import QUrl
from PyQt6.QtGui import QDesktopServices
from PyQt6.QtWidgets import QMenu, QToolButton, QWidget

from hnet_viewer.engine.state.model_library import get_data_directory
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.gui.controllers.models import UNLISTED_MODEL_NAME
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    add_action,
    add_submenu,
    create_button,
    create_icon_button,
    elide_menu_text,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_row
from hnet_viewer.network.model import Model

_PRETRAINED_TITLES = frozendict(
    {
        "robust": "Robust: trained in clutter",
        "paper": "Paper: trained as published",
    }
)
_ABOUT_TEXT = (
    "Both pretrained models have the same three layers and the same 20 object classes. Paper was "
    "trained as in the paper: on a black background, with one template per class. Robust was "
    "trained in clutter, with several templates per class, and has more planes. Your own models "
    "contain your images, and are stored on this computer, in "
)


class ModelSelector(QWidget):
    """Model drop-down list, management menu, and a refit button that appears when needed."""

    def __init__(self, services: AppServices, save_model: Callable[[], object]) -> None:
        super().__init__()
        self._controller, self._models = services.controller, services.models
        self._trainer, self._refitter = services.trainer, services.refitter
        self._save_model = save_model
        self._choice = ValueComboBox(
            "models", "Model", {}, self._on_model_selected, f"{_ABOUT_TEXT}{get_data_directory()}"
        ).limit_width(19)
        menu_tool_button = create_icon_button(
            "manage_model",
            "Rename, save or delete the model and its classes",
            "dots-horizontal",
            lambda: None,
        )
        menu_tool_button.setMenu(populate_on_show(QMenu(menu_tool_button), self._populate_menu))
        menu_tool_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        tip = (
            "Click to refit (Ctrl+R). A refit retrains the layers above a changed parameter for\n"
            "its new value. Until then, a worse result may come from the mismatch, not the value."
        )
        self._refit_button = create_button(
            "refit", "⚠ Parameters changed: refit", self._refitter.refit_model, tip
        )
        self.setLayout(create_row(self._refit_button, self._choice, menu_tool_button, spacing=2))
        self._models.changed.connect(self._update_widgets)
        self._controller.observe_value(
            lambda w: (self._models.find_key(w.model), bool(w.model.out_of_tune)),
            lambda _: self._update_widgets(),
        )

    @property
    def _model(self) -> Model:
        return self._controller.workspace.model

    def _on_model_selected(self, key: str | None) -> None:
        """Load and apply the model `key`. None, the unlisted current model, does nothing."""
        if key is None or key == self._models.find_key(self._model):
            return
        if key in _PRETRAINED_TITLES:
            self._apply_model(Model.default(key))
        else:
            self._models.load_model(key, self._apply_model)
        self._update_widgets()

    def _apply_model(self, model: Model) -> None:
        self._controller.apply_edit(switch_model(self._controller.workspace, model))

    def _populate_menu(self, menu: QMenu) -> None:
        key = self._models.find_key(self._model)
        add_action(menu, "Rename…", self._rename_model).setEnabled(key not in _PRETRAINED_TITLES)
        add_action(menu, "Save a copy…", self._save_model)
        add_action(menu, "Delete…", self._delete_model).setEnabled(key in self._models.listings)
        menu.addSeparator()
        for title, callback in (
            ("Rename a class", self._rename_class),
            ("Remove a class", self._trainer.remove_class),
        ):
            classes = add_submenu(menu, title)
            for name in self._model.labels:
                add_action(classes, elide_menu_text(name, 40), partial(callback, name))
        menu.addSeparator()
        automatic = add_action(
            menu, "Refit automatically when a slider is released", self._toggle_auto_refit
        )
        automatic.setCheckable(True)
        automatic.setChecked(self._refitter.auto_refit)
        add_action(
            menu,
            "About the models and their storage…",
            self._show_about_dialog,
            name="about_models",
        )

    def _toggle_auto_refit(self) -> None:
        self._refitter.auto_refit = not self._refitter.auto_refit

    def _rename_model(self) -> None:
        model, models = self._model, self._models
        if name := dialogs.ask_name(self, "Rename the model", models.get_display_name(model)):
            models.rename_model(model, name)

    def _rename_class(self, old_label: str) -> None:
        if new_label := dialogs.ask_name(self, "Rename the class", old_label):
            self._trainer.rename_class(old_label, new_label)

    def _delete_model(self) -> None:
        """Delete the current model after confirmation, and switch to the default model."""
        key, name = self._models.find_key(self._model), self._models.get_display_name(self._model)
        if key and dialogs.ask_confirmation(self, f"Delete “{name}” from this computer?"):
            self._models.delete_model(key)
            self._apply_model(Model.default())

    def _show_about_dialog(self) -> None:
        if dialogs.ask_confirmation(
            self,
            f"{_ABOUT_TEXT}{get_data_directory()}, along with any unsaved work. Open that folder?",
        ):
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(get_data_directory())))

    def _update_widgets(self) -> None:
        model, current_key = self._model, self._models.find_key(self._model)
        entries = sorted(self._models.listings.items(), key=lambda item: item[1].name.casefold())
        names = _PRETRAINED_TITLES | {key: listing.name for key, listing in entries}
        self._choice.set_options(names if current_key else {**names, None: UNLISTED_MODEL_NAME})
        self._choice.select_value(current_key)
        self._refit_button.setVisible(bool(model.out_of_tune))
