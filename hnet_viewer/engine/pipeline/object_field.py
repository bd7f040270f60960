"""The Overview's context field, which compiles the focused object instead of the canvas."""

from dataclasses import replace

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.field_runner import FieldOutput, FieldRunner
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.workspace import ContextConfig
from hnet_viewer.network.detection import Detection

FIELD_SIDE = 64
"""The longer side of the field's input in pixels, which bounds its cost for any image."""
_CROP_FACTOR = 1.5
_MIN_FIELD_SIDE = 16
_MAX_INITIAL_ITERATIONS = 4 * FIELD_SIDE

type CropBounds = tuple[int, int, int, int]
"""Left, top, width and height in input pixels."""


def compute_crop_bounds(shape: tuple[int, ...], target: Detection | None) -> CropBounds:
    """Return a square around `target` inside an image of `shape`, or else the whole image."""
    height, width = shape
    if not target:
        return 0, 0, width, height
    crop_width, crop_height = (min(round(_CROP_FACTOR * target.size), n) for n in (width, height))
    left = min(max(round(target.x - crop_width / 2), 0), width - crop_width)
    top = min(max(round(target.y - crop_height / 2), 0), height - crop_height)
    return left, top, crop_width, crop_height


def _crop_image(image: Array, bounds: CropBounds) -> Array:
    left, top, width, height = bounds
    scale = FIELD_SIDE / max(width, height)
    size = (max(round(side * scale), _MIN_FIELD_SIDE) for side in (width, height))
    return resize_image(image[top : top + height, left : left + width], *size).clip(0, 1)


class ObjectFieldRunner:
    """A `FieldRunner` on a crop of the network's input. Only the compute thread may use it.

    It shares the workspace's context parameters and playback, and never changes its drawing.
    """

    def __init__(self) -> None:
        self._runner: FieldRunner | None = None
        self._crop_key: tuple[Scene, CropBounds] | None = None
        self._crop: Scene | None = None
        self._configs: tuple[ContextConfig, ContextConfig] | None = None
        """The workspace's config, and its copy with the crop as input."""
        self._label: str | None = None
        self._run_id: int | None = None

    def update_field(
        self, network_output: NetworkOutput, target: Detection | None, initial_iteration: int
    ) -> FieldOutput:
        """Run the iterations that are due on the crop around `target`, and return the result.

        A new run that is paused starts at `initial_iteration`, so that it is not empty.
        """
        workspace, previous_crop = network_output.workspace, self._crop
        playback, context, runner = workspace.playback, workspace.context, self._runner
        crop = self._update_crop(workspace.input_scene, target)
        if not self._configs or self._configs[0] is not context or crop is not previous_crop:
            self._configs = context, replace(context, drawing=crop, source="drawing")
        # The stored snapshot belongs to the canvas's field.
        crop_workspace = replace(
            workspace, context=self._configs[1], playback=replace(playback, start=None)
        )
        crop_output = replace(network_output, workspace=crop_workspace)
        label = target.label if target else None
        # A paused field would not respond to a new input, so it is recompiled.
        is_new_input = label != self._label or (crop is not previous_crop and not playback.playing)
        if not runner or is_new_input or not runner.can_continue(crop_output, None):
            is_same_run = playback.run_id == self._run_id
            iteration = (
                runner.timeline.field.iteration if runner and is_same_run else initial_iteration
            )
            runner = self._runner = FieldRunner(crop_output, None, None)
            if not playback.playing and playback.target_iteration is None:
                runner.update_field(crop_output, None)
                runner.run_iterations(min(iteration, _MAX_INITIAL_ITERATIONS))
        self._label, self._run_id = label, playback.run_id
        output = runner.update_field(crop_output, None)
        if recorded := output.recorded_config:  # A rewind restores only the parameters.
            recorded = replace(recorded, drawing=context.drawing, source=context.source)
        return replace(output, recorded_config=recorded)

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the next iteration, or None if paused or converged."""
        return self._runner.get_seconds_until_due() if self._runner else None

    def _update_crop(self, scene: Scene, target: Detection | None) -> Scene:
        """Return the crop of `scene`, which keeps its identity while its pixels are unchanged."""
        key = scene, compute_crop_bounds(scene.background.shape, target)
        if not self._crop or key != self._crop_key:
            self._crop_key, pixels = key, _crop_image(scene.image, key[1])
            if not self._crop or not np.array_equal(pixels, self._crop.background):
                self._crop = Scene(pixels)
        return self._crop
