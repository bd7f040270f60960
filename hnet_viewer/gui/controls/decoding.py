"""Controls of the decoding page: the dataset, the displayed stage and the stimulus variation."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from PyQt6.QtWidgets import QWidget

from hnet_viewer.analysis.representations import STAGE_TITLES
from hnet_viewer.analysis.varied_stimuli import VARIATION_LIMITS, Variation
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.decoding import get_objects, list_class_groups
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.training_data import TrainingDataSelector
from hnet_viewer.gui.widgets.basic import ValueComboBox, create_label
from hnet_viewer.gui.widgets.layouts import create_column, create_row, wrap_layout
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.parameters import ParameterSpec

_SLIDER_TEXTS = frozendict(
    shift=("Shift (px)", "The maximum shift of an object along each axis."),
    lighting=("Lighting", "The maximum fraction by which an image is darkened."),
    rotation=("Rotation (°)", "The maximum in-plane rotation in either direction."),
    scale=("Scale", "The maximum relative change of an object's size."),
    clutter=("Clutter", "The contrast of the background. 0 is uniform gray."),
)


def create_decoding_controls(services: AppServices) -> QWidget:
    """Create the choices of dataset, stage and classes, and the clutter slider."""
    controller, get_dataset_name = (
        services.controller,
        attrgetter("view_state.decoding.dataset_name"),
    )
    stage_choice = ValueComboBox(
        "decoding_stage",
        "Stage to compare with the pixels",
        {name: title for name, title in STAGE_TITLES.items() if name != "pixels"},
        lambda stage: _update_settings(controller, stage=stage),
    )
    class_choice = ValueComboBox(
        "decoding_classes",
        "Displayed classes",
        {},
        lambda index: _update_settings(controller, class_group=index),
        "The classes in the matrix and the embedding. The decoder uses all classes.",
    ).limit_width(12)

    def get_class_groups(workspace: Workspace) -> list[tuple[str, ...]]:
        try:
            return list_class_groups(get_objects(workspace, controller.results))
        except InputError:  # The panels report it.
            return []

    def update_class_choice() -> None:
        workspace = controller.workspace
        groups, index = get_class_groups(workspace), workspace.view_state.decoding.class_group
        titles = (escape_controls(f"{group[0]} … {group[-1]}") for group in groups)
        class_choice.set_options(dict(enumerate(titles)))
        class_choice.select_value(min(index, len(groups) - 1))

    controller.observe_value(attrgetter("view_state.decoding.stage"), stage_choice.select_value)
    controller.observe_value(
        lambda w: (
            controller.results.dataset,
            get_dataset_name(w),
            w.view_state.decoding.class_group,
        ),
        lambda _: update_class_choice(),
    )
    return wrap_layout(
        create_column(
            TrainingDataSelector(services, "decoding", get_dataset_name),
            create_row(create_label("Stage"), stage_choice, (class_choice, 1), spacing=3),
            _create_slider(controller, "clutter"),
            spacing=2,
        )
    )


def create_variation_controls(controller: WorkspaceController) -> QWidget:
    """Create the sliders for the objects' pose and lighting."""
    sliders = (_create_slider(controller, name) for name in _SLIDER_TEXTS if name != "clutter")
    return wrap_layout(create_column(*sliders, spacing=1))


def _create_slider(controller: WorkspaceController, name: str) -> ParameterSlider:
    """Create the slider for the field `name` of `Variation`."""
    (title, help_text), limit = _SLIDER_TEXTS[name], VARIATION_LIMITS[name]
    decimals, default = 2 if limit <= 1 else 0, getattr(Variation, name)
    spec = ParameterSpec(f"decoding_{name}", "", title, 0, limit, default, decimals, help_text)
    slider = ParameterSlider(spec, partial(_set_variation, controller, name), caption_width=72)
    controller.observe_value(attrgetter(f"view_state.decoding.variation.{name}"), slider.set_value)
    return slider


def _set_variation(controller: WorkspaceController, name: str, value: float) -> None:
    variation = controller.workspace.view_state.decoding.variation
    _update_settings(controller, variation=replace(variation, **{name: value}))


def _update_settings(controller: WorkspaceController, **changes: Any) -> None:
    controller.update_view(decoding=replace(controller.workspace.view_state.decoding, **changes))
