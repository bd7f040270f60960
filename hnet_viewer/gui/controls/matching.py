"""Controls for pattern matching and for the top-down transformation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PyQt6.QtWidgets import QWidget

from hnet_viewer.arrays import Box
from hnet_viewer.context.matching.field_pyramid import SETTINGS
from hnet_viewer.context.matching.patterns import Pattern
from hnet_viewer.data.object_set import validate_box
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.engine.displayed_panels import get_requirements
from hnet_viewer.engine.panels.spec import Requirement
from hnet_viewer.engine.pipeline.output import PipelineOutput
from hnet_viewer.engine.state.scenes import explain_away, list_explaining_away_strokes
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.workspace import TopDownTransform, UserPattern, Workspace, find_first_shape
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.bound_sliders import create_bound_slider
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import create_button, create_check_box, create_menu_button
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.parameters import ParameterSpec

_SCALE = ParameterSpec(
    "top_down_scale",
    "",
    "Scale",
    0.25,
    4,
    1,
    2,
    "Scales the translation vector r.",
    logarithmic=True,
)
_ANGLE = ParameterSpec(
    "top_down_angle", "", "Angle", -180, 180, 0, 0, "Rotates r and g(p + r) clockwise, in degrees."
)
_AUTO_EXPLAIN_ITERATIONS = 45  # How long a match is shown before it is explained away.


def _compute_cells_per_pixel(output: PipelineOutput) -> float:
    """Return the width of the field's input image divided by that of the canvas."""
    return float(output.field_output.image.shape[1] / output.workspace.canvas.background.shape[1])


def _prompt_for_box(controller: WorkspaceController, message: str) -> None:
    """Select the box tool and post `message`, without waiting for a box."""
    controller.field_tools.set_tool("box")
    controller.message_posted.emit(message)


class MatchControls(QWidget):
    """Controls that explain away matches and create patterns."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller, self._match_start_iteration = controller, 0
        tip = "Set the confidence along the best match to zero, to reveal the shapes behind it"
        self._explain_button = create_button(
            "explain_away", "Explain away", self._explain_match, tip
        )
        self._automatic_box = create_check_box(
            "explain_automatically",
            "Automatic",
            tooltip="Explain away each match, one after another",
        )
        more = create_menu_button(
            "match_more",
            "More",
            {
                "Explain away the network's detections": self._explain_detections,
                "Restore everything that was explained away": self._restore_explained,
                "Create a pattern from the whole drawing…": lambda: self._add_pattern(None),
                "Create a pattern from a box on the field…": partial(
                    _prompt_for_box, controller, "Drag a box around the pattern."
                ),
                "Set λ and Δv for a photograph": lambda: controller.apply_edit(
                    controller.workspace.with_values(**SETTINGS)
                ),
            },
        )
        self.setLayout(
            create_column(create_row(self._explain_button, self._automatic_box), more, spacing=3)
        )
        controller.output_ready.connect(self._on_output_ready)
        controller.field_tools.box_drawn.connect(
            lambda box: self._add_pattern(box) if self.isVisible() else None
        )

    def _on_output_ready(self, output: PipelineOutput) -> None:
        """Update the button and, in automatic mode, explain away a match after a delay."""
        match_output, iteration = output.match_output, output.field_output.state.iteration
        self._explain_button.setEnabled(match_output.selected_match is not None)
        if (
            not (self._automatic_box.isChecked() and self.isVisible() and match_output.matches)
            or iteration < self._match_start_iteration
        ):
            self._match_start_iteration = iteration
        elif (
            iteration > self._match_start_iteration + _AUTO_EXPLAIN_ITERATIONS
            or output.field_output.converged
        ) and self._controller.is_current:
            self._match_start_iteration = iteration
            self._explain_match()

    def _explain_match(self) -> None:
        """Set the confidence along the selected match's outline to zero, and resume playback."""
        controller, output = self._controller, self._controller.output
        if output and (match := output.match_output.selected_match):
            outlines = (path / _compute_cells_per_pixel(output) for path in match.outline)
            controller.apply_edit(
                controller.workspace.with_canvas(
                    explain_away(controller.workspace.canvas, match.label, outlines)
                )
            )
            controller.update_view(placement=None)
            controller.set_playback(True)

    def _explain_detections(self) -> None:
        """Explain away the network's detections, or first make the drawing the network's input."""
        controller, output = self._controller, self._controller.output
        scene = controller.workspace.canvas
        if not output or scene is not controller.workspace.input_scene:
            updated = replace(controller.workspace, uses_drawing=True)
            controller.apply_edit(updated)
            return controller.message_posted.emit(
                "The drawing is now the network's input. Choose this command again."
            )
        for detection in output.network_output.result.detections:
            x0, y0, x1, y1 = detection.box
            scene = explain_away(
                scene, detection.label, [np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])]
            )
        return controller.apply_edit(controller.workspace.with_canvas(scene))

    def _restore_explained(self) -> None:
        """Remove the explaining-away strokes from the canvas, and uncheck the automatic mode."""
        self._automatic_box.setChecked(False)
        scene = self._controller.workspace.canvas
        remaining_items = tuple(
            item for item in scene.items if item not in list_explaining_away_strokes(scene)
        )
        self._controller.apply_edit(
            self._controller.workspace.with_canvas(replace(scene, items=remaining_items))
        )

    def _add_pattern(self, box: Box | None) -> None:
        """Ask for a name, and add the region `box` of the canvas, or all of it, as a pattern."""
        workspace = self._controller.workspace
        image = workspace.canvas.image
        try:
            if box:
                x0, y0, x1, y1 = map(int, validate_box(box, image.shape))
                image = image[y0:y1, x0:x1].copy()
            Pattern.from_image(image, "This pattern")
        except InputError as error:
            return self._controller.failed.emit(error)
        if name := dialogs.ask_name(self, "Create a pattern"):
            others = tuple(pattern for pattern in workspace.patterns if pattern.label != name)
            self._controller.apply_edit(
                replace(self._controller.workspace, patterns=(UserPattern(name, image), *others))
            )
        return None


def _find_first_shape(workspace: Workspace) -> Shape | None:
    """Return the canvas's first shape, or None if it has none or the source is a plane."""
    return (
        None
        if isinstance(workspace.context.source, PlaneRef)
        else find_first_shape(workspace.canvas)
    )


def _update_top_down(workspace: Workspace, **changes: Any) -> Workspace:
    return replace(workspace, top_down=replace(workspace.top_down, **changes))


def _replace_original(workspace: Workspace, output: PipelineOutput) -> Workspace:
    """Return `workspace` with the context input of `output` as the untransformed original."""
    top_down = TopDownTransform(output.field_output.image, _find_first_shape(workspace))
    return replace(workspace, top_down=top_down)


class TopDownControls(QWidget):
    """Controls for the scale, angle, region and reference of the top-down transformation."""

    def __init__(self, controller: WorkspaceController) -> None:
        super().__init__()
        self._controller = controller
        scale = create_bound_slider(
            controller,
            _SCALE,
            lambda workspace: workspace.top_down.scale,
            lambda workspace, value: _update_top_down(workspace, scale=value),
            40,
        )
        angle = create_bound_slider(
            controller,
            _ANGLE,
            lambda workspace: workspace.top_down.angle,
            lambda workspace, value: _update_top_down(workspace, angle=value),
            40,
        )
        align_button = create_button(
            "top_down_match",
            "Align to the original",
            self._align_to_original,
            "Set the transformation that maps the first shape onto the original",
        )
        more = create_menu_button(
            "top_down_more",
            "More",
            {
                "Use the current input as the original": self._capture_original,
                "Transform only a region…": partial(
                    _prompt_for_box, controller, "Drag a box on the field in the middle column."
                ),
                "Transform the whole layer": partial(self._set_region, None),
            },
        )
        controller.observe_value(
            lambda workspace: bool(
                _find_first_shape(workspace) and workspace.top_down.original_shape
            ),
            align_button.setEnabled,
        )
        controller.field_tools.box_drawn.connect(
            lambda box: self._set_region(box) if self.isVisible() else None
        )
        controller.output_ready.connect(self._initialize_original)
        self.setLayout(create_column(scale, angle, create_row(align_button, more), spacing=2))

    def _initialize_original(self, output: PipelineOutput) -> None:
        """Use the current context input as the reference if one is displayed but none is set."""
        workspace = self._controller.workspace
        if workspace.top_down.original is None and Requirement.ORIGINAL_FIELD in get_requirements(
            workspace
        ):
            self._controller.set_workspace(_replace_original(workspace, output))

    def _capture_original(self) -> None:
        if output := self._controller.output:
            self._controller.apply_edit(_replace_original(self._controller.workspace, output))

    def _align_to_original(self) -> None:
        """Set the similarity transform that maps the first shape onto the original shape."""
        workspace = self._controller.workspace
        current, original = _find_first_shape(workspace), workspace.top_down.original_shape
        if current and original:
            aligned = _update_top_down(
                workspace,
                scale=min(
                    max(original.size / max(current.size, 1), _SCALE.minimum), _SCALE.maximum
                ),
                angle=(original.angle - current.angle + 180) % 360 - 180,
                center=(current.x, current.y),
                shift=(original.x - current.x, original.y - current.y),
            )
            self._controller.apply_edit(aligned)

    def _set_region(self, box: Box | None) -> None:
        """Set the region to `box` (canvas pixels) or clear it, resetting the center and shift."""
        if output := self._controller.output:
            workspace, scale = self._controller.workspace, _compute_cells_per_pixel(output)
            region = box and box.scale_by(scale, scale)
            self._controller.apply_edit(
                _update_top_down(workspace, region=region, center=None, shift=(0, 0))
            )
