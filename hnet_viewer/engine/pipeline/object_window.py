"""The output layer's window around one object of the input."""

from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.tracked_objects import list_tracked_objects
from hnet_viewer.network.equations import Padding
from hnet_viewer.network.layers import crop_with_padding
from hnet_viewer.network.pyramid import PyramidLevel


class ObjectWindow(NamedTuple):
    """The window of the output cell at (`row`, `column`) of `level`."""

    level: PyramidLevel
    row: int
    column: int

    def crop_planes(
        self, planes: Array, stride: int, margin: int = 0, padding: Padding = "constant"
    ) -> Array:
        """Return the cells of `planes` (P, h, w) in the window and `margin` cells around it.

        `stride` is the distance between adjacent cells of `planes`, in pixels.
        """
        factor = self.level.get_cell_stride() // stride
        rows, columns = self.level.output_layer.window
        top, left = factor * (self.row - rows // 2), factor * (self.column - columns // 2)
        shape = factor * rows + 2 * margin, factor * columns + 2 * margin
        return crop_with_padding(planes, top - margin, left - margin, shape, padding)

    def crop_image(self, margin: int = 0) -> Array:
        """Return the pixels (h, w) in the window and `margin` pixels around it."""
        return np.asarray(self.crop_planes(self.level.image[None], 1, margin, "edge")[0])


def find_object_window(network_output: NetworkOutput) -> ObjectWindow:
    """Return the window of the selected or else the first object, or of the image's center."""
    if objects := list_tracked_objects(network_output):
        x, y = objects[0].x, objects[0].y
        level = network_output.result.get_level(objects[0].level, x, y)
    else:
        level = network_output.level
        y, x = (side / 2 for side in level.input_shape)
    return ObjectWindow(level, *level.find_nearest_cell(x, y))
