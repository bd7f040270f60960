"""Controls for the selected scene item, the background, and the image effects."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PyQt6.QtWidgets import QWidget

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.data.io.images import read_working_image
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.manipulations import (
    BLOCK_COUNT_RANGE,
    DEFAULT_BLOCK_COUNT,
    MANIPULATION_TITLES,
    Manipulation,
)
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state import gestures
from hnet_viewer.engine.state.ground_truth import resolve_class_label
from hnet_viewer.engine.state.scenes import replace_background
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.bound_sliders import create_bound_slider
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_label,
    create_menu_button,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable, wrap_layout
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.parameters import ParameterSpec

_SIZE = ParameterSpec(
    "item_size", "", "Size", 16, 320, 64, 0, "The side of the object's window, in pixels."
)
_ROTATION = ParameterSpec(
    "item_angle", "", "Rotation", -180, 180, 0, 0, "In-plane rotation, in degrees clockwise."
)
_VIEW_ANGLE = ParameterSpec(
    "item_turn", "", "View angle", 0, 359, 0, 0, "Rotation about the vertical axis, in degrees."
)
_EFFECT_PARAMETERS = (
    ParameterSpec("noise", "", "Noise", 0, 0.3, 0, 3, "The standard deviation of the noise."),
    ParameterSpec("blur", "", "Blur", 0, 5, 0, 1, "The standard deviation of the blur, in pixels."),
    ParameterSpec("brightness", "", "Brightness", -0.5, 0.5, 0, 2, "Added to every gray level."),
    ParameterSpec(
        "contrast", "", "Contrast", 0.1, 2, 1, 2, "Scales the gray levels around middle gray."
    ),
    ParameterSpec(
        "side_light", "", "Side light", -1, 1, 0, 2, "Brightens one side and dims the other."
    ),
)
_BLOCK_COUNT = ParameterSpec(
    "effect_block_count", "", "Blocks", *BLOCK_COUNT_RANGE, DEFAULT_BLOCK_COUNT, 0,
    "The number of scrambled blocks per side.",
)  # fmt: skip
_CAPTION_WIDTH = 72


def _get_effect(name: str, workspace: Workspace) -> float:
    return float(getattr(workspace.input_scene.effects, name))


def _replace_effect(name: str, workspace: Workspace, value: float) -> Workspace:
    return workspace.with_input(workspace.input_scene.with_effects(**{name: value}))


def _create_manipulation_controls(controller: WorkspaceController) -> list[QWidget]:
    """Create the manipulation list with its Shuffle button, and the block count slider."""

    def apply_effects(**changes: object) -> None:
        workspace = controller.workspace
        controller.apply_edit(workspace.with_input(workspace.input_scene.with_effects(**changes)))

    choice = ValueComboBox(
        "effect_manipulation",
        "Manipulation",
        MANIPULATION_TITLES,
        lambda manipulation: apply_effects(manipulation=manipulation),
        "A classic stimulus manipulation of the objects, or of the whole image if it has none",
    )
    shuffle_button = create_button(
        "shuffle_blocks",
        "Shuffle",
        lambda: apply_effects(seed=(controller.workspace.input_scene.effects.seed + 1) % 2**64),
        "Scramble with the next random seed",
    )
    block_count = create_bound_slider(
        controller,
        _BLOCK_COUNT,
        partial(_get_effect, "block_count"),
        lambda workspace, value: _replace_effect("block_count", workspace, round(value)),
        _CAPTION_WIDTH,
    )

    def update_widgets(manipulation: Manipulation) -> None:
        choice.select_value(manipulation)
        for widget in (shuffle_button, block_count):
            widget.setEnabled(manipulation == "scramble")

    controller.observe_value(
        lambda workspace: workspace.input_scene.effects.manipulation, update_widgets
    )
    row = create_row(create_label("Manipulation"), (choice, 1), shuffle_button)
    return [wrap_layout(row), block_count]


class SceneEditor(QWidget):
    """Editor for the input scene's selected item, occluders, background and image effects."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        self._heading = make_shrinkable(create_label(bold=True))
        self._item_sliders = [
            ParameterSlider(spec, on_change, controller.end_gesture, _CAPTION_WIDTH)
            for spec, on_change in (
                (_SIZE, partial(self._set_item_property, "size")),
                (_ROTATION, partial(self._set_item_property, "angle")),
                (_VIEW_ANGLE, self._set_view_angle),
            )
        ]
        effects = [
            create_bound_slider(
                controller,
                replace(spec, name=f"effect_{spec.name}"),
                partial(_get_effect, spec.name),
                partial(_replace_effect, spec.name),
                _CAPTION_WIDTH,
            )
            for spec in _EFFECT_PARAMETERS
        ]
        self._remove_button = create_button("remove_item", "Remove", self._remove_selected_item)
        occluder_button = create_button(
            "add_occluder",
            "Occluder",
            self._add_occluder,
            "Add a gray rectangle that you can drag over objects",
        )
        background = create_menu_button(
            "background",
            "Background",
            {
                **{
                    name.capitalize(): partial(
                        self._load_background, partial(sample_photograph, name)
                    )
                    for name in SAMPLE_PHOTOGRAPHS
                },
                "Uniform gray": lambda: self._set_background(np.full((1, 1), 0.5, np.float32)),
                "From a file…": self._choose_background,
            },
        )
        content = create_column(
            self._heading,
            *self._item_sliders,
            create_row(background, occluder_button, self._remove_button),
            *effects,
            *_create_manipulation_controls(controller),
            None,
            spacing=4,
        )
        content.setContentsMargins(8, 8, 8, 8)
        self.setLayout(content)
        self.setMinimumWidth(320)
        controller.changed.connect(self._update_widgets)
        controller.scene_tools.changed.connect(self._update_widgets)
        self._update_widgets()

    @property
    def _scene(self) -> Scene:
        return self._controller.workspace.input_scene

    def _apply_scene(self, scene: Scene, gesture: object = None) -> None:
        """Make `scene` the input. Consecutive edits with one `gesture` share an undo step."""
        self._controller.apply_edit(self._controller.workspace.with_input(scene), gesture)

    def _update_widgets(self) -> None:
        item = gestures.get_movable_item(self._scene, self._controller.scene_tools.selected_index)
        size, angle, view_angle = self._item_sliders
        for widget in (size, angle, self._remove_button):
            widget.setEnabled(item is not None)
        view_angle.setEnabled(isinstance(item, ObjectInstance) and len(item.object_class.views) > 1)
        if item is None:
            return self._heading.setText("No object is selected: click one in the image")
        size.set_value(item.size)
        angle.set_value(item.angle)
        if not isinstance(item, ObjectInstance):
            return self._heading.setText(item.kind)
        view_angle.set_value(360 * item.view // len(item.object_class.views))
        model = self._controller.workspace.model
        return self._heading.setText(resolve_class_label(item.object_class, model))

    def _set_item_property(self, name: str, value: float) -> None:
        index = self._controller.scene_tools.selected_index
        if index is not None and gestures.get_movable_item(self._scene, index):
            self._apply_scene(
                gestures.update_item(self._scene, index, **{name: value}), gesture=name
            )

    def _set_view_angle(self, degrees: float) -> None:
        """Show the selected object's first view whose angle is at least `degrees`."""
        item = gestures.get_movable_item(self._scene, self._controller.scene_tools.selected_index)
        if isinstance(item, ObjectInstance):
            view_count = len(item.object_class.views)
            self._set_item_property("view", math.ceil(degrees * view_count / 360) % view_count)

    def _remove_selected_item(self) -> None:
        if (index := self._controller.scene_tools.selected_index) is not None:
            self._apply_scene(gestures.remove_item(self._scene, index))
            self._controller.scene_tools.select_item()

    def _add_occluder(self) -> None:
        scene, (height, width) = self._scene, self._scene.background.shape
        occluder = Shape(
            "rectangle",
            width / 2,
            height / 2,
            max(min(width, height) / 26, 8),
            aspect=4,
            value=0.5,
        )
        self._apply_scene(gestures.add_item(scene, occluder))
        self._controller.scene_tools.select_item(len(scene.items))

    def _choose_background(self) -> None:
        if path := dialogs.choose_file(self, "Choose a background", dialogs.IMAGE_FILTER):
            self._load_background(lambda: read_working_image(path)[0])

    def _load_background(self, read_image: Callable[[], Array]) -> None:
        """Call `read_image` in a background job, and use its result as the scene's background."""
        self._controller.jobs.start_job(
            "Reading", lambda job: read_image(), self._set_background, JobKind.LOAD_SCENE_BACKGROUND
        )

    def _set_background(self, image: Array) -> None:
        self._apply_scene(replace_background(self._scene, image))
