"""The input region that is reconstructed or manipulated, and the panel that selects it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from hnet_viewer.analysis.adversarial import round_to_8_bits
from hnet_viewer.arrays import Array, Box, HashableRef
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.display.tiles import NO_ZOOM, Viewport
from hnet_viewer.engine.panels.planes import render_network_input
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, WidgetType
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask
from hnet_viewer.engine.state.reconstruction_settings import ImageRegion
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.network.detection import Detection
from hnet_viewer.network.layers import crop_with_padding
from hnet_viewer.network.model import Model


class RegionChoices(NamedTuple):
    """The `source` of the input panel's image."""

    selected: ImageRegion
    objects: tuple[ImageRegion, ...]
    """The regions that a click snaps to, in the order of the ground truth if there is any."""
    width_per_height: float
    """The aspect ratio of every region, in fractions of the input's width and height."""

    def get_box(self, region: ImageRegion) -> Box:
        """Return the box of `region`, in fractions of the input's width and height."""
        return Box.from_center(
            region.x, region.y, region.height * self.width_per_height, region.height
        )

    def get_selected_box(self, shape: tuple[int, ...]) -> Box:
        """Return the box of `selected`, in pixels of an input with `shape`."""
        return self.get_box(self.selected).scale_by(shape[1], shape[0])

    def find_clicked_region(self, x: float, y: float) -> ImageRegion:
        """Return the nearest object's region that contains (`x`, `y`), else one centered there."""
        boxes = ((region, self.get_box(region)) for region in self.objects)
        return min(
            (region for region, box in boxes if box.x0 <= x <= box.x1 and box.y0 <= y <= box.y1),
            key=lambda region: math.hypot(region.x - x, region.y - y),
            default=ImageRegion.from_clamped(x, y, self.selected.height),
        )


def find_regions(network_output: NetworkOutput) -> RegionChoices:
    """Return the selected region and those of the input's objects.

    Objects are the ground truth, or else the detections at the trained parameters, so that no
    region moves with a slider.
    """
    workspace, image = network_output.workspace, network_output.result.image
    model, view_state = workspace.model, workspace.view_state
    (height, width), (window_height, window_width) = image.shape, model.window_shape
    aspect = window_width / window_height * height / width
    if workspace.is_classification:
        whole = ImageRegion.from_clamped(0.5, 0.5, max(1, 1 / aspect))
        return RegionChoices(view_state.reconstruction.region or whole, (whole,), aspect)
    objects: Sequence[GroundTruthBox | Detection] = network_output.ground_truth or (
        _detect_at_trained_parameters(
            HashableRef(model, (model.fingerprint, model.labels)),
            HashableRef(image),
            workspace.pyramid,
        )
    )

    def get_region(item: GroundTruthBox | Detection) -> ImageRegion:
        rows = model.output_layer.window[0]
        box_side = max(model.output_layer.window)
        if item.label in model.labels:
            box_side = model.output_layer.resolved_box_sizes[model.labels.index(item.label)].max()
        region_height = float(item.size * rows / box_side)
        return ImageRegion.from_clamped(item.x / width, item.y / height, region_height / height)

    regions = tuple(map(get_region, objects))
    default = ImageRegion.from_clamped(0.5, 0.5, window_height / height)
    if regions:
        default = regions[view_state.manipulations.object_index % len(regions)]
    choices = RegionChoices(default, regions, aspect)
    if isinstance(selection := view_state.selection, ObjectSelection):
        default = choices.find_clicked_region(selection.x / width, selection.y / height)
    return choices._replace(selected=view_state.reconstruction.region or default)


@lru_cache(maxsize=1)
def _detect_at_trained_parameters(
    model: HashableRef[Model], image: HashableRef[Array], pyramid: bool
) -> tuple[Detection, ...]:
    """Return the detections in `image`, or its strongest peak if there are none."""
    trained_model = model.value.with_parameters(**vars(model.value.trained_parameters))
    result = trained_model.run(image.value, pyramid)
    return result.detections or tuple(result.peaks[:1])


def get_input_source(network_output: NetworkOutput) -> Hashable:
    """Return the `AnalysisTask.source` of the input, which changes with the image or frame."""
    return HashableRef(network_output.workspace.input_scene.background)


def get_region_image(network_output: NetworkOutput) -> Array:
    """Return the selected region at the window's size. Equal regions give the same array."""
    image = network_output.result.image
    box = find_regions(network_output).get_selected_box(image.shape)
    return _crop_region(HashableRef(image), box, network_output.workspace.model.window_shape)


@lru_cache(maxsize=4)
def _crop_region(image: HashableRef[Array], box: Box, shape: tuple[int, int]) -> Array:
    """Resize the pixels in `box` to `shape`, replicating the border of `image` outside it."""
    size = max(round(box.y1 - box.y0), 1), max(round(box.x1 - box.x0), 1)
    (crop,) = crop_with_padding(image.value[None], round(box.y0), round(box.x0), size, "edge")
    return round_to_8_bits(resize_image(crop, shape[1], shape[0]))  # As the attack does.


def render_region_input(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the input. The image's `source` is the `RegionChoices`."""
    choices = find_regions(output.network_output)
    task = render_network_input(output.network_output, viewport, NO_ZOOM)
    return RenderTask((task.key, choices), lambda: replace(task.render(), source=choices))


PANEL_SPECS = (
    PanelSpec(
        id="region_input",
        title="Selected region",
        group=PanelGroup.RECONSTRUCTION,
        controls=("input",),
        renderer=render_region_input,
        widget_type=WidgetType.REGION,
        hint="Click, drag or scroll. A click snaps to an object.",
    ),
)
