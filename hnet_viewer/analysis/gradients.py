"""Backpropagation through layers 1 and 2, with a surrogate gradient for Eq. 2.

The forward pass is the network's own. Eq. 2 is a step function, whose derivative is 0 almost
everywhere, so the backward pass uses that of sigmoid((Ŝ − γM − θ(1 − γ)) / width) instead. All
other derivatives are exact. A `gradient` is that of a scalar loss, with respect to the output of
the operation in a parameter and to its input in a return value.
"""

import inspect
import itertools
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.buffer_pool import allocate_empty
from hnet_viewer.compute.parallel import parallel_map, split_range
from hnet_viewer.errors import InputError
from hnet_viewer.network.equations import CONTRAST_EPSILON, TARGET_CONTRAST, compute_cutoff
from hnet_viewer.network.fast.correlation import correlate_planes
from hnet_viewer.network.fast.pooling import compute_window_start
from hnet_viewer.network.fast.resampling import resample_image
from hnet_viewer.network.forward import LayerActivations, LayerConfig

DIFFERENTIABLE_POOLING = ("gaussian", "max")
_MIN_DEVIATION = 1e-3
"""Lower bound of the local standard deviation as a divisor. Below it, rounding errors dominate."""
_TIE_TOLERANCE = 1e-6
_BLOCK_CELLS = 100_000
"""The size of a block of rows whose temporary arrays stay in the CPU cache."""
_MAX_DENSE_SIDE = 64
_compute_cutoffs = inspect.unwrap(compute_cutoff)  # Uncompiled, it broadcasts over arrays.


def check_differentiable(network: Sequence[LayerConfig]) -> None:
    """Raise `InputError` if a layer of `network` has a registered pooling function."""
    for config in network:
        if config.layer.pooling not in DIFFERENTIABLE_POOLING:
            raise InputError(
                f"the model's pooling must be {' or '.join(DIFFERENTIABLE_POOLING)} to compute "
                f"gradients, got {config.layer.pooling!r}"
            )


def backpropagate_to_image(
    gradient: Array, image: Array, layers: Sequence[LayerActivations], widths: Sequence[float]
) -> Array:
    """Return the gradient with respect to `image` (H, W), given that for the last C of `layers`.

    `layers` are the activations of feature layers for `image`, and `widths` has the width of
    each layer's sigmoid, in units of Ŝ.
    """
    for layer, width in zip(layers[::-1], widths[::-1], strict=True):
        gradient = _backpropagate_pooling(gradient, layer)
        gradient = _backpropagate_competition(gradient, layer, width)
        gradient = _backpropagate_response(layer.config.apply_ablation(gradient), layer)
    surround = layers[0].config.surround
    return _backpropagate_normalization(gradient[0], image, surround) if surround else gradient[0]


def _backpropagate_pooling(gradient: Array, layer: LayerActivations) -> Array:
    """Backpropagate from C to S (Eq. 3)."""
    config = layer.config
    if config.layer.pooling == "max":
        return _backpropagate_max_pooling(gradient, layer)
    rows, columns = (_get_pooling_matrix(config, length) for length in layer.simple.shape[1:])
    return _transform_planes(rows.T, gradient * (1 - layer.complex**2), columns.T)


@lru_cache(maxsize=8)
def _get_pooling_matrix(config: LayerConfig, length: int) -> Array:
    """Return the matrix that applies the 1-D pooling weights of `config` to `length` cells."""
    weights, stride = config.pooling_weights, config.layer.stride
    starts = np.arange(0, length, stride) + compute_window_start(0, len(weights), stride)
    taps = np.arange(length) - starts[:, None]
    is_inside = (taps >= 0) & (taps < len(weights))
    return np.where(is_inside, weights.take(taps, mode="clip"), 0).astype(np.float32)


def _backpropagate_max_pooling(gradient: Array, layer: LayerActivations) -> Array:
    """Divide the `gradient` of each complex cell equally among the cells that attain its value."""
    weights, stride = layer.config.pooling_weights.astype(np.float32), layer.config.layer.stride
    (_, height, width), (_, rows, columns) = layer.simple.shape, gradient.shape
    margin = -compute_window_start(0, len(weights), stride)
    simple = np.pad(layer.simple, [(0, 0), *[(margin, margin + stride)] * 2])
    windows = [
        np.s_[:, y : y + rows * stride : stride, x : x + columns * stride : stride]
        for y, x in itertools.product(range(len(weights)), repeat=2)
    ]
    taps = list(zip(windows, np.outer(weights, weights).flat, strict=True))
    minimum, total = layer.complex - _TIE_TOLERANCE, np.zeros_like(simple)
    tie_counts = np.zeros_like(gradient)
    for window, weight in taps:
        tie_counts += weight * simple[window] >= minimum
    gradient = gradient / tie_counts
    for window, weight in taps:
        total[window] += (weight * simple[window] >= minimum) * (weight * gradient)
    return total[:, margin : margin + height, margin : margin + width]


def _backpropagate_competition(gradient: Array, layer: LayerActivations, width: float) -> Array:
    """Backpropagate from S to Ŝ (Eq. 2) through a sigmoid of the given `width`."""
    gamma, theta = layer.config.gamma, layer.config.theta
    result = allocate_empty(*gradient.shape)

    def process_rows(bounds: tuple[int, int]) -> None:
        rows = np.s_[:, slice(*bounds)]
        response = layer.response[rows]
        max_response = response.max(0)
        # sigmoid′(x) = (1 − tanh²(x / 2)) / 4, which cannot overflow.
        tanh = np.tanh((response - _compute_cutoffs(max_response, gamma, theta)) * (0.5 / width))
        block = np.multiply(gradient[rows], (1 - tanh * tanh) * (0.25 / width), out=result[rows])
        is_maximum = (response == max_response).astype(np.float32)
        block -= is_maximum * (gamma * block.sum(0) / is_maximum.sum(0))

    parallel_map(process_rows, split_range(len(result[0]), _BLOCK_CELLS // result[:, 0].size + 1))
    return result


def _backpropagate_response(gradient: Array, layer: LayerActivations) -> Array:
    """Backpropagate from Ŝ to the layer's input (Eq. 1), by a transposed correlation."""
    profiles, is_replicated = layer.config.layer.profiles, layer.config.layer.padding == "edge"
    if layer.config.layer.rectified:
        signed = correlate_planes(layer.input, profiles, is_replicated, False)
        signs = np.subtract(signed > 0, signed < 0, dtype=np.int8)  # np.sign is slower.
        gradient = np.multiply(gradient, signs, out=signed)
    transposed = profiles.swapaxes(0, 1)[..., ::-1, ::-1]
    if not is_replicated:
        return correlate_planes(gradient, transposed, False, False)
    (plane_count, height, width), (top, left) = gradient.shape, np.array(profiles.shape[2:]) // 2
    padded = allocate_empty(plane_count, height + 2 * top, width + 2 * left)
    padded.fill(0)
    padded[:, top : top + height, left : left + width] = gradient
    total = correlate_planes(padded, transposed, False, False)
    # The padding consists of copies of the border cells, which receive its gradient.
    total[:, top] += total[:, :top].sum(1)
    total[:, top + height - 1] += total[:, top + height :].sum(1)
    total[:, :, left] += total[:, :, :left].sum(2)
    total[:, :, left + width - 1] += total[:, :, left + width :].sum(2)
    return total[:, top : top + height, left : left + width]


def _backpropagate_normalization(gradient: Array, image: Array, surround: float) -> Array:
    """Backpropagate through `equations.normalize_contrast`, including its local moments."""
    (row_blur, row_zoom), (column_blur, column_zoom) = (
        _get_normalization_matrices(length, surround) for length in image.shape
    )
    mean, mean_square = _transform_planes(row_blur, np.stack([image, image**2]), column_blur)
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    gain = TARGET_CONTRAST / (deviation + CONTRAST_EPSILON)
    full_mean, full_gain = _transform_planes(row_zoom, np.stack([mean, gain]), column_zoom)
    direct_gradient = gradient * full_gain
    mean_gradient, gain_gradient = _transform_planes(
        row_zoom.T, np.stack([-direct_gradient, gradient * (image - full_mean)]), column_zoom.T
    )
    variance_gradient = (
        -gain_gradient * gain**2 / (2 * TARGET_CONTRAST * np.maximum(deviation, _MIN_DEVIATION))
    )
    moment_gradients = np.stack([mean_gradient - 2 * mean * variance_gradient, variance_gradient])
    linear_gradient, square_gradient = _transform_planes(
        row_blur.T, moment_gradients, column_blur.T
    )
    return np.asarray(direct_gradient + linear_gradient + 2 * image * square_gradient)


@lru_cache(maxsize=8)
def _get_normalization_matrices(length: int, surround: float) -> tuple[Array, Array]:
    """Return the 1-D operators of `normalize_contrast`: shrink and blur, and enlarge again."""
    small_length = -(-length // 4)
    shrink = resample_image(np.eye(length, dtype=np.float32), (small_length, length))
    blur = cv2.GaussianBlur(shrink, (1, 0), surround / 4)
    zoom = resample_image(np.eye(small_length, dtype=np.float32), (length, small_length))
    return blur, zoom.copy()


def _transform_planes(rows: Array, planes: Array, columns: Array) -> Array:
    """Return `rows @ planes @ columns.T` for band matrices `rows` and `columns`."""
    return _multiply_banded(rows, _multiply_banded(columns, planes.mT).mT)


def _multiply_banded(matrix: Array, planes: Array) -> Array:
    """Return `matrix @ planes`, skipping the zero columns of each block of rows of `matrix`."""
    if max(matrix.shape) <= _MAX_DENSE_SIDE:
        return np.asarray(matrix @ planes)
    result = allocate_empty(len(planes), len(matrix), planes.shape[2])
    for start, stop in split_range(len(matrix), _MAX_DENSE_SIDE // 2):
        is_used = matrix[start:stop].any(0)
        band = slice(is_used.argmax(), len(is_used) - is_used[::-1].argmax())
        np.matmul(matrix[start:stop, band], planes[:, band], out=result[:, start:stop])
    return result
