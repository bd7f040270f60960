"""Feature extraction for training layer 3: the C² planes and windows of them."""

from dataclasses import dataclass

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import split_range
from hnet_viewer.compute.peaks import compute_peak_mask
from hnet_viewer.errors import InputError
from hnet_viewer.network.forward import (
    LayerConfig,
    compute_batch_features,
    compute_features,
    configure_layers,
)
from hnet_viewer.network.layers import FeatureLayer, OutputLayer
from hnet_viewer.network.training.augmentation import CELL_SIZE, WINDOW_CELLS, ViewStack
from hnet_viewer.parameters import Parameters
from hnet_viewer.progress import ProgressCallback

_PEAK_FOOTPRINT = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """Layers 1 and 2 with fixed parameters."""

    layer1: FeatureLayer
    layer2: FeatureLayer
    parameters: Parameters

    @property
    def layer_configs(self) -> tuple[LayerConfig, ...]:
        """The configurations of both layers for the forward pass."""
        return configure_layers((self.layer1, self.layer2), self.parameters)

    def configure_network(self, units: OutputLayer) -> tuple[LayerConfig, ...]:
        """Return the configurations of both layers and of `units` as layer 3."""
        return configure_layers((self.layer1, self.layer2, units), self.parameters)

    def extract_batch(self, images: Array) -> Array:
        """Return C² (n, P₂, rows, columns) of `images` (n, H, W)."""
        return compute_batch_features(images, self.layer_configs)

    def backproject_profiles(self, profiles: Array) -> Array:
        """Project unit `profiles` (n, P₂, h, w) through layer 2 onto its P₁ input planes."""
        return np.asarray(np.einsum("upyx,poij->uoyx", profiles, self.layer2.profiles))

    def extract_views(
        self, views: ViewStack, gray_level: float, progress: ProgressCallback
    ) -> Array:
        """Return the C² window of each of `views` on a uniform `gray_level`.

        Raises `InputError` if all features are zero.
        """
        windows = np.empty(
            (len(views.classes), len(self.layer2.profiles), WINDOW_CELLS, WINDOW_CELLS), np.float32
        )
        for start, stop in split_range(len(windows), 256):
            progress(start / len(windows), "Extracting features of the views")
            windows[start:stop] = self.extract_batch(
                views.composite_on_gray(slice(start, stop), gray_level)
            )
        if not windows.any():
            raise self.create_inactive_error()
        return windows

    def create_inactive_error(self) -> InputError:
        """Return the error for training views on which all C² features are zero."""
        return InputError(
            "no cell of layer 2 responds to these objects: lower theta2 or theta1, "
            f"got {self.parameters.theta2:g} and {self.parameters.theta1:g}"
        )

    def extract_image(self, image: Array) -> Array:
        """Return C² (P₂, rows, columns) of one `image`."""
        return compute_features(image, self.layer_configs)


def extract_windows(c2: Array, centers: Array, window: tuple[int, int]) -> Array:
    """Return the (n, P₂, rows, columns) windows of `c2` nearest to `centers`, zero-padded.

    `centers` are (x, y) in pixels, and `window` is (rows, columns) in cells.
    """
    windows = np.zeros((len(centers), len(c2), *window), np.float32)
    corners = np.rint(centers[:, ::-1] / CELL_SIZE).astype(np.int64) - np.array(window) // 2
    _copy_windows(c2, np.ascontiguousarray(corners), windows)
    return windows


@jit_kernel()
def _copy_windows(c2: Array, corners: Array, windows: Array) -> None:
    """Copy into `windows` the parts within `c2`. `corners` holds each (top, left) in cells."""
    count, planes, rows, columns = windows.shape
    for n in range(count):
        top, left = corners[n]
        for plane in range(planes):
            for y in range(max(-top, 0), min(rows, c2.shape[1] - top)):
                source, target = c2[plane, top + y], windows[n, plane, y]
                for x in range(max(-left, 0), min(columns, len(source) - left)):
                    target[np.uintp(x)] = source[np.uintp(left + x)]


def find_local_maxima(plane: Array) -> tuple[Array, Array]:
    """Return the scores and (column, row) of the local maxima of `plane`, highest first.

    Maxima with equal scores, such as those of a plateau, count once.
    """
    plane = np.ascontiguousarray(plane)
    rows, columns = np.nonzero(compute_peak_mask(plane, _PEAK_FOOTPRINT))
    scores, first_indices = np.unique(plane[rows, columns].round(4), return_index=True)
    return scores[::-1], np.column_stack([columns, rows])[first_indices[::-1]]
