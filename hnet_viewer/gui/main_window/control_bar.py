"""The bar below the panels, which shows only the controls that affect visible panels."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, override

from PyQt6.QtCore import QEvent, QObject, QSize, Qt
from PyQt6.QtWidgets import QBoxLayout, QFrame, QScrollArea, QSizePolicy, QWidget

from hnet_viewer.gui.widgets.basic import create_label, name_widget
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable, wrap_layout
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS


class ControlGroup(NamedTuple):
    """A column of related controls."""

    id: str
    title: str
    """The heading, and the group's accessible name."""
    control_ids: tuple[str, ...]
    show_title: bool = True
    stretches: bool = True
    """Whether the group takes a part of the bar's spare width."""
    fills_height: bool = False


_CONTROL_GROUPS = (
    ControlGroup("objective", "Objective", ("objective",), stretches=False),
    ControlGroup("input", "Input image", ("input",), show_title=False, fills_height=True),
    ControlGroup("scene", "Scene", ("scene",), show_title=False, stretches=False),
    ControlGroup("probe", "Probe", ("probe",), stretches=False),
    ControlGroup("tuning", "Recording", ("tuning",), stretches=False),
    ControlGroup("tuning_playback", "Animate", ("tuning_playback",), stretches=False),
    ControlGroup("stimulus", "Stimulus", ("stimulus",), show_title=False),
    ControlGroup("compare", "Compare", ("compare",), stretches=False),
    ControlGroup("robustness", "Robustness", ("robustness",), show_title=False, stretches=False),
    ControlGroup("manipulations", "Stimuli", ("manipulations",), stretches=False),
    ControlGroup("ablation", "Ablation", ("ablation",), stretches=False),
    ControlGroup("decoding", "Data", ("decoding",)),
    ControlGroup("variation", "Stimulus variation", ("variation",)),
    ControlGroup("kernels", "Kernels", GABOR_PARAMETERS[:3]),
    ControlGroup("more_kernels", "Kernels, continued", GABOR_PARAMETERS[3:]),
    ControlGroup("layer1", "Layer 1, edges", ("surround", "gamma1", "theta1", "sigma1")),
    ControlGroup("layer2", "Layer 2, parts", ("gamma2", "theta2", "sigma2")),
    ControlGroup("experiment", "Experiment", ("experiment",), show_title=False),
    ControlGroup("layer3", "Layer 3, objects", ("gamma3", "theta3", "sigma3")),
    ControlGroup("parts", "V ≈ WH", ("parts",)),
    ControlGroup("tools", "Drawing tools", ("tools",)),
    ControlGroup("context", "Context, the second model", ("context", "lam", "contrast", "time")),
    ControlGroup("match", "Match", ("match",), stretches=False),
    ControlGroup("top_down", "Top-down", ("top_down",)),
    ControlGroup("recipe", "Recipe", ("recipe",), show_title=False),
    ControlGroup("learning", "Training replay", ("learning",)),
    ControlGroup("sweep", "Sweep", ("sweep",), show_title=False),
)
"""The groups from left to right."""
_CONTROL_ORDER = tuple(name for group in _CONTROL_GROUPS for name in group.control_ids)
_REORIENTABLE_CONTROLS = {"probe", "scene"}  # Vertical layouts that can become horizontal.
_PLAYBACK_CONTROLS = {"time", "learning", "tuning_playback"}
_SINGLE_ROW_CONTROLS = {*PARAMETER_SPECS, "context", *_PLAYBACK_CONTROLS, *_REORIENTABLE_CONTROLS}
_MAX_SINGLE_ROW_COUNT = 4


class _GroupWidget(QWidget):
    """The heading and the controls of one `ControlGroup`."""

    def __init__(self, group: ControlGroup) -> None:
        super().__init__()
        name_widget(self, f"{group.id}_group", group.title)
        self.heading = make_shrinkable(create_label(group.title, bold=True))
        self.control_layout = create_column(spacing=1)
        items = [(self.control_layout, 1)] if group.fills_height else [self.control_layout, None]
        self.setLayout(create_column(self.heading, *items, spacing=2))


class ControlBar(QScrollArea):
    """Horizontally scrolling groups of controls. Each control is created on first use."""

    def __init__(self, factories: Mapping[str, Callable[[], QWidget]]) -> None:
        super().__init__()
        name_widget(self, "dock", "Controls")
        self._factories = factories
        self._controls: dict[str, QWidget] = {}
        self._groups = {group: _GroupWidget(group) for group in _CONTROL_GROUPS}
        self._row = create_row(*((widget, 1) for widget in self._groups.values()), spacing=14)
        self._content = wrap_layout(self._row)
        self._content.setContentsMargins(4, 0, 4, 2)
        self.setWidget(self._content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def get_control(self, control_id: str) -> QWidget:
        """Return the widget for `control_id`, creating it (hidden) on first use."""
        if control_id not in self._controls:
            group = next(group for group in _CONTROL_GROUPS if control_id in group.control_ids)
            preceding_ids = group.control_ids[: group.control_ids.index(control_id)]
            index = sum(other in self._controls for other in preceding_ids)
            control = self._controls[control_id] = self._factories[control_id]()
            self._groups[group].control_layout.insertWidget(index, control)
            control.hide()
        return self._controls[control_id]

    def find_visible_control[Control: QWidget](self, control_type: type[Control]) -> Control | None:
        """Return the first visible control that is an instance of `control_type`, if any."""
        return next(
            (
                control
                for control in self._controls.values()
                if isinstance(control, control_type) and control.isVisible()
            ),
            None,
        )

    def set_visible_controls(self, requested_ids: Collection[str]) -> None:
        """Show the controls in `requested_ids` and hide all others.

        A small number of one-line controls share a single row, to leave more height for panels.
        """
        control_ids = {control_id for control_id in requested_ids if control_id in self._factories}
        is_single_row = (
            len(control_ids) <= _MAX_SINGLE_ROW_COUNT and control_ids <= _SINGLE_ROW_CONTROLS
        )
        direction = (
            QBoxLayout.Direction.LeftToRight if is_single_row else QBoxLayout.Direction.TopToBottom
        )
        # Controls are created in this order, which becomes their tab order.
        for control_id in sorted(control_ids | self._controls.keys(), key=_CONTROL_ORDER.index):
            self.get_control(control_id).setVisible(control_id in control_ids)
            if control_id in _REORIENTABLE_CONTROLS and isinstance(
                control_layout := self.get_control(control_id).layout(), QBoxLayout
            ):
                control_layout.setDirection(direction)
        for group, widget in self._groups.items():
            count = len(control_ids.intersection(group.control_ids))
            widget.setVisible(bool(count))
            widget.heading.setVisible(group.show_title and not is_single_row)
            widget.control_layout.setDirection(direction)
            widget.control_layout.setSpacing(14 if is_single_row else 1)
            self._row.setStretchFactor(widget, count if is_single_row else int(group.stretches))
        self.setVisible(bool(control_ids))
        self.updateGeometry()

    @override
    def sizeHint(self) -> QSize:
        scroll_bar = self.horizontalScrollBar()
        needs_scroll_bar = scroll_bar and self._content.minimumSizeHint().width() > self.width()
        return QSize(
            100,
            self._content.sizeHint().height()
            + (scroll_bar.sizeHint().height() if scroll_bar and needs_scroll_bar else 0),
        )

    @override
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    @override
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.updateGeometry()
        return super().eventFilter(watched, event)
