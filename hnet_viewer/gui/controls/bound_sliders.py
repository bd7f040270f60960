"""Sliders with two-way binding to a value of the workspace."""

from collections.abc import Callable
from dataclasses import replace

from hnet_viewer.engine.panels.effect_numbers import CUSTOM_KERNELS_MESSAGE
from hnet_viewer.engine.pipeline.effect_runner import is_adjustable
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui.controllers.effect_strip import EFFECT_PROPERTY, EffectStripController
from hnet_viewer.gui.controllers.score_curves import ScoreCurveController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import escape_rich_text
from hnet_viewer.gui.widgets.slider import ParameterSlider
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS, ParameterSpec


def create_bound_slider(
    controller: WorkspaceController,
    parameter: ParameterSpec,
    get_value: Callable[[Workspace], float],
    replace_value: Callable[[Workspace, float], Workspace],
    caption_width: int = 96,
) -> ParameterSlider:
    """Create a slider with two-way binding to a workspace value. A drag is one undo step.

    `get_value` reads the value from a workspace, and `replace_value` returns an edited copy.
    """

    def apply_value(value: float) -> None:
        controller.apply_edit(replace_value(controller.workspace, value), gesture=parameter.name)

    slider = ParameterSlider(parameter, apply_value, controller.end_gesture, caption_width)
    controller.observe_value(get_value, slider.set_value)
    return slider


def create_parameter_slider(
    controller: WorkspaceController, name: str, prefix: str = ""
) -> ParameterSlider:
    """Create a slider for the model parameter `name`, with a tick at its trained value.

    `prefix` is prepended to the object names of its widgets.
    """
    slider = create_bound_slider(
        controller,
        replace(PARAMETER_SPECS[name], name=prefix + name),
        lambda workspace: workspace.get_value(name),
        lambda workspace, value: workspace.with_values(**{name: value}),
        72 if name in GABOR_PARAMETERS else 96,
    )
    controller.observe_value(
        lambda workspace: (
            controller.get_reset_value(name),
            () if controller.hides_hints else (workspace.get_trained_value(name),),
        ),
        lambda values: slider.set_reset_value(*values),
    )

    def set_adjustable(is_enabled: bool) -> None:
        slider.setEnabled(is_enabled)
        help_text = PARAMETER_SPECS[name].help if is_enabled else CUSTOM_KERNELS_MESSAGE
        slider.setToolTip(escape_rich_text(help_text))

    controller.observe_value(lambda workspace: is_adjustable(workspace.model, name), set_adjustable)
    return slider


def create_effect_slider(
    controller: WorkspaceController,
    effect_strip: EffectStripController,
    score_curves: ScoreCurveController,
    name: str,
) -> ParameterSlider:
    """Create the control bar's slider for the parameter `name`, which shows its effect."""
    slider = create_parameter_slider(controller, name)
    if PARAMETER_SPECS[name].layer is not None:
        score_curves.add_slider(name, slider)
    slider.setProperty(EFFECT_PROPERTY, True)
    slider.activated.connect(lambda: effect_strip.open_effect(slider, name, is_new_gesture=True))
    slider.about_to_change.connect(
        lambda: effect_strip.open_effect(slider, name, is_new_gesture=False)
    )
    return slider
