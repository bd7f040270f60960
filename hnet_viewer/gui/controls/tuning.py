"""Controls for recording from a cell: the cell and the curve, and the stimulus."""

from dataclasses import replace
from functools import partial
from typing import Any, override

from PyQt6.QtCore import QEvent, QObject
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QWidget

from hnet_viewer.analysis.cell_recording import get_stimulus_objects
from hnet_viewer.data.stimuli import (
    FULL_FIELD_SIZE,
    STIMULUS_TYPES,
    ObjectView,
    Stimulus,
    StimulusKind,
)
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.panels.tuning import present_stimulus
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state.selection import format_stage_symbol
from hnet_viewer.engine.tuning_setup import (
    TuningSetup,
    get_tuning_setup,
    select_cell,
)
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.cell_selection import record_from_cell
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_check_box,
    create_icon_button,
    create_label,
)
from hnet_viewer.gui.widgets.layouts import clear_layout, create_column, create_form, create_row
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.network.layers import OUTPUT_LAYER, STAGES, LayerStage
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.parameters import ParameterSpec

_STAGE_TITLES: frozendict[LayerStage, str] = frozendict(
    {"response": "filter response", "simple": "simple cell", "complex": "complex cell"}
)
_SLIDER_HELP = frozendict(
    orientation="In degrees, counterclockwise. 90 is vertical, or upright for an object.",
    position="The offset from the receptive field's center, across the orientation, in pixels.",
    size="The length of a bar, the side of an object, or the diameter of a pattern, in pixels.",
    contrast="A negative contrast exchanges bright and dark.",
    width="The width of the bar, in pixels.",
    period="The distance between bright stripes, in pixels: 1 / spatial frequency.",
    phase="In degrees. At 0 an edge lies on the center, and at 90 a bright stripe.",
    angle="The opening angle of the corner, in degrees.",
    view_angle="The object's rotation on a turntable, in degrees.",
    background="The gray level behind the object.",
)
"""The stimulus parameters that have a slider, in order. The others follow from these or a drag."""
_POSE_PARAMETERS = ("orientation", "position")
"""The stimulus panel sets these too, so a short window omits their sliders."""
_MIN_WINDOW_HEIGHT_FOR_POSE = 560
"""In unscaled pixels."""


class CellControls(QWidget):
    """Controls for the recorded cell and its tuning curve."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        stage_titles = {
            (layer, stage): f"{format_stage_symbol(layer, stage)} {_STAGE_TITLES[stage]}"
            for layer in range(OUTPUT_LAYER + 1)
            for stage in STAGES
        } | {(OUTPUT_LAYER, "response"): "Ŝ³ view-tuned unit"}
        self._stage_box = ValueComboBox("tuning_stage", "Cell", stage_titles, self._select_stage)
        self._plane_box = ValueComboBox(
            "tuning_plane", "Plane", {}, lambda value: self._select_plane(*value)
        ).limit_width(12)
        self._parameter_box = ValueComboBox(
            "tuning_parameter",
            "Vary",
            {},
            lambda name: self._update_settings(parameter=name),
            "The stimulus parameter on the tuning curve's horizontal axis",
        ).limit_width(12)
        self._pooling_box = create_check_box(
            "tuning_pooling",
            "Gaussian and max pooling",
            lambda is_checked: self._update_settings(compare_pooling=is_checked),
            "Plot the complex cell of layer 1 or 2 with both pooling methods",
        )
        form = create_form(self._stage_box, self._plane_box, self._parameter_box)
        self.setLayout(create_column(form, self._pooling_box, spacing=4))
        controller.observe_value(
            lambda w: _list_planes(get_tuning_setup(w)), self._plane_box.set_options
        )
        controller.observe_value(
            lambda w: _list_parameters(w.view_state.tuning.stimulus),
            self._parameter_box.set_options,
        )
        controller.jobs.changed.connect(self._show_setup_if_idle)
        controller.observe_value(get_tuning_setup, self._show_setup)

    @property
    def _setup(self) -> TuningSetup:
        return get_tuning_setup(self._controller.workspace)

    def _show_setup(self, setup: TuningSetup) -> None:
        address = setup.address
        self._stage_box.select_value((address.layer, address.stage))
        self._plane_box.select_value((address.plane, address.unit))
        self._parameter_box.select_value(setup.settings.parameter)
        self._pooling_box.setChecked(setup.settings.compare_pooling and setup.can_compare_pooling)
        self._pooling_box.setEnabled(setup.can_compare_pooling)

    def _update_settings(self, **changes: Any) -> None:
        self._controller.update_view(tuning=replace(self._setup.settings, **changes))

    def _show_setup_if_idle(self) -> None:
        """Restore the lists after a canceled search, which has not changed the cell."""
        if not self._controller.jobs.is_busy(JobKind.STIMULUS_SEARCH):
            self._show_setup(self._setup)

    def _select_stage(self, value: tuple[int, LayerStage]) -> None:
        """Select a (layer, stage). Within a layer, the plane is kept."""
        (layer, stage), controller, current = value, self._controller, self._setup.address
        address = PlaneAddress(layer, stage, current.plane if layer == current.layer else 0)
        is_unit = value == (OUTPUT_LAYER, "response")
        if value == (current.layer, current.stage):
            controller.jobs.cancel_jobs(JobKind.STIMULUS_SEARCH)
        elif layer == current.layer and not is_unit:
            controller.jobs.cancel_jobs(JobKind.STIMULUS_SEARCH)
            controller.update_view(**select_cell(controller.workspace, address))
        else:
            record_from_cell(controller, address, use_strongest_unit=is_unit)

    def _select_plane(self, plane: int, unit: int | None) -> None:
        record_from_cell(self._controller, replace(self._setup.address, plane=plane, unit=unit))


class StimulusControls(QWidget):
    """Controls for the type of the stimulus, with a slider for each of its parameters."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        titles = {kind: stimulus_type.title for kind, stimulus_type in STIMULUS_TYPES.items()}
        self._kind_box = ValueComboBox("stimulus_kind", "Stimulus", titles, self._select_kind)
        self._label_box = ValueComboBox(
            "stimulus_label", "Object", {}, lambda label: self._replace_fields(label=label)
        ).limit_width(7)
        self._reset_button = create_icon_button(
            "stimulus_reset", "Reset the stimulus to suit the cell", "restore", self._reset_stimulus
        )
        self._sliders: dict[str, ParameterSlider] = {}
        self._slider_layout = create_column(spacing=0)
        header = create_row(
            create_label("Stimulus"),
            (self._kind_box, 1),
            (self._label_box, 1),
            self._reset_button,
            spacing=3,
        )
        self.setLayout(create_column(header, self._slider_layout, spacing=1))
        controller.observe_value(
            lambda w: _list_object_labels(get_tuning_setup(w)), self._label_box.set_options
        )
        controller.observe_value(
            lambda w: (w.view_state.tuning.stimulus.kind, get_tuning_setup(w).reference_size),
            lambda _: self._rebuild_sliders(),
        )
        controller.observe_value(get_tuning_setup, self._show_setup)

    @property
    def _setup(self) -> TuningSetup:
        return get_tuning_setup(self._controller.workspace)

    @override
    def showEvent(self, event: QShowEvent | None) -> None:
        if window := self.window():
            window.installEventFilter(self)
        self._fit_to_window()

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() in (QEvent.Type.Resize, QEvent.Type.FontChange):
            self._fit_to_window()
        return False

    def _fit_to_window(self) -> None:
        min_height = _MIN_WINDOW_HEIGHT_FOR_POSE * theme.get_ui_scale(self)
        for name in _POSE_PARAMETERS:
            self._sliders[name].setVisible((self.window() or self).height() >= min_height)

    def _rebuild_sliders(self) -> None:
        clear_layout(self._slider_layout)
        setup = self._setup
        self._sliders = {
            name: ParameterSlider(
                _create_slider_spec(setup, name), partial(self._set_value, name), caption_width=88
            )
            for name in _SLIDER_HELP
            if name in setup.settings.stimulus.get_parameter_names()
        }
        for slider in self._sliders.values():
            self._slider_layout.addWidget(slider)
        self._fit_to_window()

    def _show_setup(self, setup: TuningSetup) -> None:
        stimulus = setup.settings.stimulus
        self._kind_box.select_value(stimulus.kind)
        self._label_box.setVisible(isinstance(stimulus, ObjectView))
        if isinstance(stimulus, ObjectView):
            self._label_box.select_value(stimulus.label)
        default = setup.get_default_stimulus()
        self._reset_button.setEnabled(stimulus != default)
        for name, slider in self._sliders.items():
            slider.set_reset_value(default.get_value(name))
            slider.set_value(stimulus.get_value(name))

    def _select_kind(self, kind: StimulusKind) -> None:
        present_stimulus(self._controller, self._setup.get_default_stimulus(kind))

    def _reset_stimulus(self) -> None:
        self._kind_box.setFocus()  # Disabling the button would pass the focus to the next control.
        present_stimulus(self._controller, self._setup.get_default_stimulus())

    def _set_value(self, name: str, value: float) -> None:
        present_stimulus(self._controller, self._setup.settings.stimulus.with_value(name, value))

    def _replace_fields(self, **changes: Any) -> None:
        present_stimulus(self._controller, replace(self._setup.settings.stimulus, **changes))


def _list_planes(setup: TuningSetup) -> dict[tuple[int, int | None], str]:
    """Return the text of each (plane, unit) at the cell's stage."""
    address, offsets = setup.address, setup.model.output_layer.class_offsets
    options: dict[tuple[int, int | None], str] = {}
    for plane, name in enumerate(map(escape_controls, setup.model.get_plane_names(address.layer))):
        if (address.layer, address.stage) == (OUTPUT_LAYER, "response"):
            unit_count = offsets[plane + 1] - offsets[plane]
            options[plane, None] = f"{name}, all units"
            options |= {(plane, unit): f"{name} {unit + 1}" for unit in range(unit_count)}
        else:
            options[plane, None] = name
    return options


def _list_parameters(stimulus: Stimulus) -> dict[str, str]:
    return {name: stimulus.get_parameter(name).title for name in stimulus.get_parameter_names()}


def _list_object_labels(setup: TuningSetup) -> dict[str, str]:
    if not isinstance(setup.settings.stimulus, ObjectView):
        return {}
    return {label: escape_controls(label) for label in get_stimulus_objects(setup.model).labels}


def _create_slider_spec(setup: TuningSetup, name: str) -> ParameterSpec:
    """Return the slider of the stimulus parameter `name`, with a range that suits the cell."""
    stimulus = setup.settings.stimulus
    parameter = stimulus.get_parameter(name)
    low, high = setup.get_range(parameter)
    low, high = {
        "orientation": (0, 360),
        "contrast": parameter.limits,
        "size": (low, max(high, FULL_FIELD_SIZE)),
    }.get(name, (low, high))
    return ParameterSpec(
        f"stimulus_{name}",
        "",
        parameter.axis_label,
        low,
        high,
        setup.get_default_stimulus().get_value(name),
        {"°": 0, "px": 1}.get(parameter.unit, 2),
        _SLIDER_HELP[name],
    )
