"""Selection of the objects and backgrounds for training and experiments."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtWidgets import QMenu, QPushButton, QWidget

from hnet_viewer.data.clutter_sources import SourceKind
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.main_window.message_bar import MessageBar
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    add_action,
    create_menu_button,
    elide_menu_text,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column


def prompt_training_dataset(parent: QWidget, services: AppServices, is_archive: bool) -> None:
    """Ask for a dataset directory, or a zip if `is_archive`, and load it for training."""
    if path := dialogs.choose_dataset(parent, is_archive):
        services.trainer.load_training_objects(path)


def offer_training(messages: MessageBar, services: AppServices, summary: str) -> None:
    """Show the `summary` of a loaded dataset, with a Train button until training is queued."""
    trainer = services.trainer
    connection = trainer.training_queued.connect(lambda: messages.show_message(summary))
    disconnect_signal = partial(trainer.training_queued.disconnect, connection)

    def start_training() -> None:
        disconnect_signal()
        services.controller.show_tab("learning", "training")
        trainer.train_model()

    text = (
        "This page decodes the loaded images with the current model. Training is optional."
        if "decoding" in get_relevant_controls(services.controller.workspace)
        else "The images are loaded. Press Train to train a model on them, or first change the "
        "recipe in Learning ▸ Train layer 2."
    )
    messages.show_message(
        f"{text}\n{summary}",
        {"Train": start_training},
        on_dismiss=disconnect_signal,
    )


def request_clutter(messages: MessageBar, kind: SourceKind, refit: Callable[..., None]) -> None:
    """Ask for the training images of this `kind`, which `refit` needs and the model lacks."""

    def choose_directory(argument: str, title: str) -> None:
        if path := dialogs.choose_directory(messages, title):
            refit(**{argument: path})

    def choose_archive() -> None:
        if path := dialogs.choose_file(
            messages, "Choose the model's images", dialogs.ARCHIVE_FILTER
        ):
            refit(**{"dataset" if kind == "dataset" else "backgrounds": path})

    actions: dict[str, Callable[[], None]] = {
        f"Choose the {noun}…": partial(choose_directory, argument, f"Choose the model's {noun}")
        for argument, noun in (("backgrounds", "backgrounds"), ("dataset", "dataset"))
        if kind in (argument, "unknown") or (kind, argument) == ("scene", "backgrounds")
    }
    actions["Choose a zip…"] = choose_archive
    actions["Refit without them"] = partial(refit, backgrounds=())
    messages.show_message(
        "A refit needs the images that this model was trained against, which model files do not "
        "contain. Without them, expect more false positives.",
        actions,
    )


class TrainingDataSelector(QWidget):
    """Menu buttons for the training objects and backgrounds, named with `prefix`.

    With `get_dataset_name`, it shows that name instead of the loaded one, and no backgrounds.
    """

    def __init__(
        self,
        services: AppServices,
        prefix: str,
        get_dataset_name: Callable[[Workspace], str] | None = None,
    ) -> None:
        super().__init__()
        self._get_dataset_name = get_dataset_name
        controller = self._controller = services.controller
        trainer = self._trainer = services.trainer
        load_objects = trainer.load_training_objects
        prompt_dataset = partial(prompt_training_dataset, self, services)
        menu = QMenu(self)
        add_action(menu, "The built-in objects", partial(load_objects, BUILT_IN))
        add_action(
            menu,
            "COIL-20 (downloads 12 MB once)",
            partial(load_objects, "coil-20"),
            name="load_coil",
        )
        add_action(menu, "A folder of images…", partial(prompt_dataset, is_archive=False))
        add_action(menu, "A zip of images…", partial(prompt_dataset, is_archive=True))
        self._objects_button = name_widget(QPushButton(), f"{prefix}_objects", "Objects")
        self._objects_button.setMenu(menu)
        self._backgrounds_button = create_menu_button(
            f"{prefix}_backgrounds",
            "Backgrounds",
            {
                "The default clutter": partial(trainer.load_training_backgrounds, None),
                "A folder of photographs…": self._choose_backgrounds,
            },
        )
        self.setLayout(
            create_column(self._objects_button, self._backgrounds_button, None, spacing=3)
        )
        self._backgrounds_button.setVisible(not get_dataset_name)
        controller.observe_value(
            lambda w: (controller.results.dataset, get_dataset_name and get_dataset_name(w)),
            lambda _: self._update_labels(),
        )
        trainer.changed.connect(self._update_labels)

    def _choose_backgrounds(self) -> None:
        if directory := dialogs.choose_directory(
            self, "Choose photographs that contain none of the objects"
        ):
            self._trainer.load_training_backgrounds(directory)

    def _update_labels(self) -> None:
        loaded, backgrounds = self._controller.results.dataset, self._trainer.backgrounds
        name = loaded.objects.name if loaded else BUILT_IN
        if self._get_dataset_name:
            name = self._get_dataset_name(self._controller.workspace)
        self._objects_button.setText(f"Objects: {elide_menu_text(name, 18)}")
        sources = [str(len(backgrounds))] if backgrounds else []
        if loaded and loaded.objects.backgrounds:
            sources.append("dataset")
        elif loaded and loaded.objects.surroundings:  # These do not replace the default clutter.
            sources = [*(sources or ["default"]), "dataset"]
        self._backgrounds_button.setText(f"Backgrounds: {' + '.join(sources) or 'default'}")
