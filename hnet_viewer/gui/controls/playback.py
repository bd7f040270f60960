"""Play, pause and step controls for the context field, the probe, a stimulus and training."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import override

from PyQt6.QtCore import QSignalBlocker, QTimer
from PyQt6.QtGui import QHideEvent, QShowEvent
from PyQt6.QtWidgets import QToolButton, QWidget

from hnet_viewer.engine.displayed_panels import list_displayed_specs, list_probed_stages
from hnet_viewer.engine.panels.probe import (
    advance_probe,
    compute_probe_zoom,
    find_probed_cell,
)
from hnet_viewer.engine.panels.spec import WidgetType
from hnet_viewer.engine.panels.tuning import advance_stimulus
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.view_state import Probe
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.effect_strip import EFFECT_PROPERTY
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import (
    ValueComboBox,
    create_button,
    create_icon_button,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.gui.widgets.slider import TickSlider
from hnet_viewer.network.candidates import REJECTION_REASONS
from hnet_viewer.network.layers import LayerStage

ITERATION_SPEEDS = (2, 10, 30, 100, 300, 1000, 3000)
_MAX_SLIDER_VALUE = 2**31 - 1
_LEARNING_STEPS = 400


def _update_play_icon(play_button: QToolButton, playing: bool) -> None:
    play_button.setIcon(theme.get_icon("pause" if playing else "play"))


def _has_room_for_speed(workspace: Workspace) -> bool:
    """Return false for the overview, whose many controls fill the control bar."""
    specs = list_displayed_specs(workspace)
    return all(spec.widget_type is not WidgetType.OVERVIEW for spec in specs)


class FieldPlaybackControls(QWidget):
    """Playback buttons, timeline and speed of context compilation."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        self.setProperty(EFFECT_PROPERTY, True)  # λ acts only while the field iterates.
        replay = create_icon_button(
            "context_replay", "Replay (R)", "replay", controller.restart_field
        )
        back = create_icon_button(
            "context_back",
            "Step back (,)",
            "step-backward",
            lambda: controller.step_playback(-1),
        )
        play = create_icon_button(
            "context_play", "Play or pause (P)", "pause", controller.toggle_playing
        )
        step = create_icon_button(
            "context_step", "Step forward (.)", "step-forward", lambda: controller.step_playback(1)
        )
        controller.observe_value(
            lambda workspace: workspace.playback.playing,
            lambda is_active: _update_play_icon(play, is_active),
        )
        tip = "Drag to rewind. Ticks mark edits; the dotted part is no longer stored."
        self._timeline = name_widget(TickSlider(), "context_timeline", "Iteration", tip)
        self._timeline.valueChanged.connect(lambda t: controller.set_playback(False, t))
        speeds = {speed: f"{speed}/s" for speed in ITERATION_SPEEDS}
        speed = ValueComboBox(
            "context_speed",
            "Iterations per second",
            speeds,
            lambda s: controller.set_playback(True, speed=s),
        )
        controller.observe_value(lambda workspace: workspace.playback.speed, speed.select_value)
        controller.observe_value(_has_room_for_speed, speed.setVisible)
        controller.output_ready.connect(self._update_timeline)
        self.setLayout(create_row(replay, back, play, step, (self._timeline, 1), speed, spacing=0))

    def _update_timeline(self, output: PipelineOutput) -> None:
        if not self.isVisible():
            return
        field_output, timeline = output.field_output, self._timeline
        # Repainted when the slider changes.
        timeline.min_available = field_output.earliest_iteration
        timeline.set_ticks(field_output.edit_iterations)
        if not timeline.isSliderDown():
            with QSignalBlocker(timeline):
                timeline.setRange(0, min(field_output.latest_iteration, _MAX_SLIDER_VALUE))
                timeline.setValue(min(field_output.state.iteration, _MAX_SLIDER_VALUE))


class AnimationPlayer(QWidget):
    """Base class of the controls that animate the view state with a timer.

    While it is playing and visible, it calls `advance` with the number of elapsed steps.
    """

    def __init__(
        self, controller: WorkspaceController, name: str, advance: Callable[[int], object]
    ) -> None:
        super().__init__()
        self._controller, self._advance, self._last_step_time = controller, advance, 0.0
        self.play_button = create_button(
            f"{name}_play", "Play", self.toggle_playing, "Play or pause (P)"
        )
        theme.highlight_button(self.play_button)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._on_timeout)
        controller.observe_value(
            lambda workspace: workspace.view_state.is_animating, lambda _: self._sync_timer()
        )

    @property
    def steps_per_second(self) -> float:
        """The animation speed, which subclasses define."""
        raise NotImplementedError

    def toggle_playing(self) -> None:
        """Play or pause the animation."""
        self._controller.update_view(
            is_animating=not self._controller.workspace.view_state.is_animating
        )

    def step_playback(self, count: int) -> None:
        """Pause the animation and move by `count` steps, backward if negative."""
        self._controller.update_view(is_animating=False)
        self._advance(count)

    @override
    def showEvent(self, event: QShowEvent | None) -> None:
        self._sync_timer()

    @override
    def hideEvent(self, event: QHideEvent | None) -> None:
        self._timer.stop()

    def _sync_timer(self) -> None:
        """Run the timer only while animating and visible, and update the play button."""
        playing = self._controller.workspace.view_state.is_animating
        self._last_step_time = time.monotonic()
        if playing and self.isVisible():
            self._timer.start(15)
        else:
            self._timer.stop()
        self.play_button.setText("Pause" if playing else "Play")

    def _on_timeout(self) -> None:
        """Advance by the whole steps that are due, carrying the remaining time over."""
        if step_count := int((time.monotonic() - self._last_step_time) * self.steps_per_second):
            self._last_step_time += step_count / self.steps_per_second
            self._advance(step_count)


class ProbePlayer(AnimationPlayer):
    """Moves the probe across a plane, or steps through the detection rules."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller, "probe", self._advance_probe)
        layers = {n: f"Layer {n + 1}" for n in range(len(controller.workspace.model.layers))}
        layer = ValueComboBox("probe_layer", "Layer", layers, self._select_layer)
        self._plane_choice = ValueComboBox(
            "probe_plane",
            "Plane",
            {},
            lambda n: controller.update_view(probe=replace(self._probe, plane=n)),
        )
        self._speed_choice = ValueComboBox(
            "probe_pace", "Speed", {4: "Slow", 40: "Medium", 400: "Fast"}
        )
        self._speed_choice.select_value(40)
        back = create_icon_button(
            "probe_back", "Step back (,)", "step-backward", lambda: self.step_playback(-1)
        )
        step = create_icon_button(
            "probe_step", "Step forward (.)", "step-forward", lambda: self.step_playback(1)
        )
        self.setLayout(
            create_column(
                create_row(back, self.play_button, step, None, spacing=2),
                create_row(layer, self._plane_choice.limit_width(7), self._speed_choice, spacing=3),
                spacing=3,
            )
        )
        self._plane_names: tuple[str, ...] = ()
        controller.observe_value(
            lambda workspace: workspace.view_state.probe.layer, layer.select_value
        )
        for choice in (layer, self._plane_choice, self._speed_choice):
            controller.observe_value(
                lambda workspace: _get_probed_stage(workspace) is not None, choice.setVisible
            )
        controller.output_ready.connect(self._update_plane_choice)

    @property
    @override
    def steps_per_second(self) -> float:
        """The selected probe speed, or a fixed slow speed for the detection rules."""
        return (
            float(self._speed_choice.selected_value)
            if _get_probed_stage(self._controller.workspace)
            else 0.6
        )

    def _advance_probe(self, count: int) -> None:
        """Move the probe by `count` steps or, with no probed stage, cycle the applied rules."""
        controller, stage = self._controller, _get_probed_stage(self._controller.workspace)
        if not stage:
            controller.update_view(
                probe=replace(
                    self._probe,
                    applied_rule_count=(self._probe.applied_rule_count + count)
                    % (len(REJECTION_REASONS) + 1),
                )
            )
        elif controller.output:
            network_output = replace(
                controller.output.network_output,
                workspace=replace(
                    controller.output.workspace, view_state=controller.workspace.view_state
                ),
            )
            probe = replace(self._probe, point=advance_probe(network_output, stage, count))
            controller.update_view(probe=probe, probe_zoom=compute_probe_zoom(network_output))

    @property
    def _probe(self) -> Probe:
        return self._controller.workspace.view_state.probe

    def _select_layer(self, layer: int) -> None:
        """Probe `layer`, resetting the probe's plane, position and zoom."""
        self._controller.update_view(
            probe=replace(self._probe, layer=layer, plane=None, point=None), probe_zoom=None
        )

    def _update_plane_choice(self, output: PipelineOutput) -> None:
        if self._plane_choice.isVisible():
            plane = find_probed_cell(output.network_output, "response").plane
            if (names := output.workspace.model.get_plane_names(plane.layer)) != self._plane_names:
                self._plane_names = names
                self._plane_choice.set_options(dict(enumerate(names)))
            self._plane_choice.select_value(plane.index)


def _get_probed_stage(workspace: Workspace) -> LayerStage | None:
    """Return the first stage that a displayed panel probes, or None."""
    return next(iter(list_probed_stages(workspace)), None)


class StimulusPlayer(AnimationPlayer):
    """Cycles the stimulus through the values of the tuning curve."""

    steps_per_second = 6

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller, "tuning", partial(advance_stimulus, controller))
        self.setLayout(create_row(self.play_button, None))


class LearningPlayer(AnimationPlayer):
    """Replays the recorded training steps, which are computed too fast to watch live."""

    steps_per_second = _LEARNING_STEPS / 7

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__(controller, "learning", self._advance_replay)
        slider = self._slider = name_widget(
            TickSlider(), "learning_timeline", "Training replay position"
        )
        slider.setRange(0, _LEARNING_STEPS)
        slider.setMinimumWidth(120)
        slider.valueChanged.connect(
            lambda step: controller.update_view(
                replay_position=step / _LEARNING_STEPS, is_animating=False
            )
        )
        controller.observe_value(
            lambda workspace: workspace.view_state.replay_position, self._update_slider
        )
        controller.observe_value(
            lambda _: bool(controller.results.training_steps),
            lambda is_active: self._restart_replay() if is_active and self.isVisible() else None,
        )
        self.setLayout(create_row(self.play_button, (slider, 1)))

    @override
    def toggle_playing(self) -> None:
        """Play or pause the replay, or restart it if it is at the end."""
        if self._controller.workspace.view_state.replay_position == 1:
            self._restart_replay()
        else:
            super().toggle_playing()

    @override
    def step_playback(self, count: int) -> None:
        """Pause the replay and move by `count` twentieths of its length."""
        super().step_playback(count * _LEARNING_STEPS // 20)

    def _advance_replay(self, count: int) -> None:
        """Move the replay by `count` of `_LEARNING_STEPS`, and stop animating at the end."""
        view_state = self._controller.workspace.view_state
        fraction = min(max(view_state.replay_position + count / _LEARNING_STEPS, 0), 1)
        self._controller.update_view(
            replay_position=fraction, is_animating=view_state.is_animating and fraction < 1
        )

    def _update_slider(self, fraction: float) -> None:
        with QSignalBlocker(self._slider):
            self._slider.setValue(round(fraction * _LEARNING_STEPS))

    def _restart_replay(self) -> None:
        self._controller.update_view(replay_position=0, is_animating=True)
