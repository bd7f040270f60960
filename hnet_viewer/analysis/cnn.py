"""The comparison CNN: a network of the same depth, trained by backpropagation.

`scripts/cnn_training.py` trains it. Inference needs only NumPy.
"""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import MID_GRAY
from hnet_viewer.network.equations import TARGET_CONTRAST, extract_windows, normalize_contrast
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.recipe import RECIPE_PARAMETERS
from hnet_viewer.storage import RESOURCE_DIRECTORY, load_document

CNN_PATH = RESOURCE_DIRECTORY / "models" / "comparison.hcnn"
CNN_STRIDE = 2
"""Side and stride of the max pooling after each convolution."""
CNN_SURROUND = RECIPE_PARAMETERS["robust"].surround
"""The CNN has the robust model's contrast normalization, so that this is no confound."""
CONTEXT_PIXELS = round(3 * CNN_SURROUND)
"""The distance over which contrast normalization reads pixels."""


@dataclass(frozen=True, eq=False)
class CnnLayer:
    """The float32 `kernels` (outputs, inputs, h, w) and `bias` (outputs,) of one layer."""

    kernels: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Cnn:
    """Two layers of convolution, ReLU and max pooling, and a dense layer with one unit a label."""

    layers: tuple[CnnLayer, CnnLayer, CnnLayer]
    labels: tuple[str, ...]

    @cached_property
    def output_layer(self) -> OutputLayer:
        """The dense layer as a convolution, which slides like the units of a `Model`."""
        dense = self.layers[2]
        return OutputLayer(dense.kernels, dense.bias, np.arange(len(dense.bias)))


class CnnActivations(NamedTuple):
    """The feature maps (n, planes, h, w) of one layer: after ReLU, and after max pooling."""

    rectified: Array
    pooled: Array


def standardize_images(images: Array) -> Array:
    """Return the CNN's input for `images` (n, H, W): locally of zero mean and unit contrast."""
    normalized = normalize_contrast(images, CNN_SURROUND)
    return np.asarray((normalized - MID_GRAY) / TARGET_CONTRAST, np.float32)


def standardize_interior(images: Array) -> Array:
    """Return `standardize_images(images)` without the outer `CONTEXT_PIXELS` on each side."""
    interior = slice(CONTEXT_PIXELS, -CONTEXT_PIXELS)
    return standardize_images(images)[:, interior, interior]


@cache
def load_cnn() -> Cnn:
    """Return the pretrained CNN, whose classes are the built-in objects."""
    return load_document(CNN_PATH, "cnn", Cnn)


def compute_feature_maps(cnn: Cnn, inputs: Array, layer_count: int = 2) -> list[CnnActivations]:
    """Return the activations of the first `layer_count` layers for `inputs` (n, H, W).

    `inputs` come from `standardize_images`.
    """
    planes, activations = inputs[:, None], []
    for layer in cnn.layers[:layer_count]:
        rectified = _correlate_planes(planes, layer).clip(0)
        planes = _pool_max(rectified)
        activations.append(CnnActivations(rectified, planes))
    return activations


def extract_cnn_stages(cnn: Cnn, images: Array) -> dict[str, Array]:
    """Return the activations (n, ...) of `images` (n, 64, 64) at each stage after the input.

    The keys are those of the corresponding stages of `extract_stages`. As there, "units" is
    each class's highest score, here its logit, at any position of the window.
    """
    first, second = compute_feature_maps(cnn, standardize_images(images))
    logits = np.array(cnn.output_layer.compute_responses(list(second.pooled)))
    return {
        "S1": first.rectified,
        "C1": first.pooled,
        "S2": second.rectified,
        "C2": second.pooled,
        "units": logits.max(axis=(2, 3)),
    }


def _correlate_planes(planes: Array, layer: CnnLayer) -> Array:
    """Apply the kernels and bias of `layer` to `planes` (n, P, h, w), replicating the border."""
    count, _, height, width = planes.shape
    windows = extract_windows(planes.reshape(-1, height, width), layer.kernels.shape[2:], "edge")
    columns = np.moveaxis(windows, (1, 2), (3, 4)).reshape(count, -1, height * width)  # im2col
    responses = layer.kernels.reshape(len(layer.bias), -1) @ columns + layer.bias[:, None]
    return np.asarray(responses.reshape(count, -1, height, width))


def _pool_max(planes: Array) -> Array:
    """Return the maximum of each block of `planes` (..., h, w). Partial blocks are dropped."""
    height, width = (side - side % CNN_STRIDE for side in planes.shape[-2:])
    offsets = np.ndindex(CNN_STRIDE, CNN_STRIDE)
    samples = (planes[..., y:height:CNN_STRIDE, x:width:CNN_STRIDE] for y, x in offsets)
    return reduce(np.maximum, samples)
