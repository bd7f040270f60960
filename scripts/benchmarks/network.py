"""`model.run` and `model.detect` compared with PyTorch, and each kernel with hardware limits."""

import ctypes
import math
import platform
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
import skimage.data
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import THREAD_COUNT, parallel_map
from hnet_viewer.compute.simd import WIDE_LANES, broadcast_wide, store_vector
from hnet_viewer.data.io.images import convert_to_image, resize_image
from hnet_viewer.data.samples import opening_scene
from hnet_viewer.network import equations
from hnet_viewer.network.detection import find_peaks
from hnet_viewer.network.fast import fourier
from hnet_viewer.network.fast.competition import apply_competition
from hnet_viewer.network.forward import configure_layers
from hnet_viewer.network.model import Model
from hnet_viewer.network.result import Result
from scripts.benchmarks.timing import (
    INSTRUCTION_SET,
    benchmark_call,
    measure_medians,
    print_timing,
    time_call,
)

type Shapes = Sequence[Sequence[int]]
type Correlator = Callable[[list[Tensor]], list[Tensor]]
type CorrelatorFactory = Callable[[Tensor, Shapes], Correlator]
type LayerPlanes = tuple[Tensor, Tensor, Tensor]
"""Ŝ, S and C of one layer."""
type BaselineOutput = tuple[tuple[LayerPlanes, ...], Tensor]


def compute_padding(weights: Tensor) -> tuple[int, int, int, int]:
    """Return the (left, right, top, bottom) padding for a same-size correlation with `weights`."""
    height, width = weights.shape[2:]
    return width // 2, (width - 1) // 2, height // 2, (height - 1) // 2


def make_conv2d_correlator(weights: Tensor, shapes: Shapes) -> Correlator:
    """Return a function that correlates each C² level with `weights` by `conv2d`."""
    weights = weights.contiguous(memory_format=torch.channels_last)
    return lambda c2_levels: [
        functional.conv2d(functional.pad(c2, compute_padding(weights)), weights)[0]
        for c2 in c2_levels
    ]


def make_fft_correlator(weights: Tensor, shapes: Shapes) -> Correlator:
    """Return a function that correlates whole planes by FFT, with precomputed unit spectra."""
    left, _, top, _ = compute_padding(weights)
    sizes = [(next_fast_len(h + top, True), next_fast_len(w + left, True)) for h, w in shapes]
    spectra = [
        torch.fft.rfft2(weights, size).conj().resolve_conj().permute(2, 3, 1, 0).contiguous()
        for size in sizes
    ]

    def correlate_level(c2: Tensor, size: tuple[int, int], spectrum: Tensor) -> Tensor:
        planes = torch.fft.rfft2(functional.pad(c2[0], (left, 0, top, 0)), size)
        products = planes.permute(1, 2, 0)[:, :, None].contiguous() @ spectrum
        correlation = torch.fft.irfft2(products[:, :, 0].permute(2, 0, 1), size)
        return correlation[:, : c2.shape[2], : c2.shape[3]]

    return lambda c2_levels: list(map(correlate_level, c2_levels, sizes, spectra, strict=False))


def make_tiled_fft_correlator(weights: Tensor, shapes: Shapes, tile_size: int) -> Correlator:
    """Return an overlap-save FFT correlator with a matrix product per frequency, as in the app."""
    left, right, top, bottom = compute_padding(weights)
    step_y, step_x = tile_size - top - bottom, tile_size - left - right
    spectra = torch.fft.rfft2(weights, (tile_size, tile_size)).conj().resolve_conj()
    spectra = spectra.flatten(2).permute(2, 1, 0).contiguous()

    def correlate_level(c2: Tensor) -> Tensor:
        height, width = c2.shape[2:]
        rows, columns = math.ceil(height / step_y), math.ceil(width / step_x)
        padded = functional.pad(
            c2[0], (left, right + -width % step_x, top, bottom + -height % step_y)
        )
        tiles = torch.fft.rfft2(padded.unfold(1, tile_size, step_y).unfold(2, tile_size, step_x))
        products = tiles.flatten(3).flatten(1, 2).permute(2, 1, 0).contiguous() @ spectra
        correlation = torch.fft.irfft2(products.permute(2, 1, 0).unflatten(2, (tile_size, -1)))
        correlation = (
            correlation[..., :step_y, :step_x].unflatten(1, (rows, columns)).transpose(2, 3)
        )
        return correlation.reshape(len(weights), rows * step_y, -1)[:, :height, :width]

    return lambda c2_levels: list(map(correlate_level, c2_levels))


CORRELATOR_FACTORIES: dict[str, CorrelatorFactory] = {
    "conv2d": make_conv2d_correlator,
    "FFT": make_fft_correlator,
    **{
        f"FFT in tiles of {n}": partial(make_tiled_fft_correlator, tile_size=n)
        for n in (32, 48, 64)
    },
}


def build_torch_baseline(
    model: Model, image: Array, shapes: Shapes, make_correlator: CorrelatorFactory
) -> Callable[[], BaselineOutput]:
    """Return a PyTorch forward pass that gives the first level's planes and all maxima above θ₃.

    The maxima have no subpixel refinement or non-maximum suppression. Resizing and local contrast
    normalization use OpenCV, which is faster at them than PyTorch.
    """
    profiles1, profiles2, weights = (torch.from_numpy(layer.profiles) for layer in model.layers)
    bias = torch.from_numpy(model.layers[2].bias)[:, None, None]
    correlate = make_correlator(
        weights, [[math.ceil(side / 4) for side in shape] for shape in shapes]
    )
    counts = np.bincount(model.layers[2].unit_classes).tolist()
    configs = configure_layers(model.layers, model.parameters)
    surround = model.parameters.surround
    kernels = []
    for config, count in zip(configs, (len(profiles1), len(profiles2), len(counts)), strict=True):
        weights_1d = torch.from_numpy(config.pooling_weights).float()
        kernels.append(torch.outer(weights_1d, weights_1d).repeat(count, 1, 1, 1))

    def compete_and_pool(response: Tensor, index: int) -> LayerPlanes:
        gamma, theta, _ = model.parameters.get_layer_values(index)
        max_response = response.amax(1, keepdim=True)
        cutoff = gamma * max_response + (theta * (1 - gamma) if index < 2 else 0)
        cutoff.masked_fill_(max_response < equations.MIN_RESPONSE, 1)
        simple = torch.ge(response, cutoff, out=torch.empty_like(response))
        if index == 2:
            simple *= response
        weights, stride = kernels[index], configs[index].layer.stride
        pooled = functional.conv2d(
            simple, weights, None, stride, (weights.shape[-1] - stride) // 2, 1, len(weights)
        )
        return response, simple, pooled.tanh_() if index < 2 else pooled

    def run_feature_layers(shape: Sequence[int]) -> tuple[LayerPlanes, LayerPlanes]:
        level = image if shape == image.shape else resize_image(image, *shape[::-1])
        level = normalize_local_contrast(level, surround) if surround else level
        pixels = torch.from_numpy(level)[None, None]
        padded = functional.pad(pixels, compute_padding(profiles1), "replicate")
        layer1 = compete_and_pool(functional.conv2d(padded, profiles1).abs_(), 0)
        return layer1, compete_and_pool(functional.conv2d(layer1[2], profiles2, padding="same"), 1)

    def run_output_layer(response: Tensor) -> tuple[LayerPlanes, Tensor]:
        class_responses = (response + bias).split(counts)
        layer3 = compete_and_pool(
            torch.stack([units.amax(0) for units in class_responses])[None], 2
        )
        best = layer3[2].amax(1)
        peaks = (best == functional.max_pool2d(best, 5, 1, 2)) & (best > model.parameters.theta3)
        return layer3, best[peaks]

    def run_forward_pass() -> BaselineOutput:
        with torch.inference_mode():
            layer1, layer2 = run_feature_layers(shapes[0])
            c2_levels = [layer2[2], *(run_feature_layers(shape)[1][2] for shape in shapes[1:])]
            layer3_levels, scores = zip(*map(run_output_layer, correlate(c2_levels)), strict=True)
            return (layer1, layer2, layer3_levels[0]), torch.cat(scores)

    return run_forward_pass


def normalize_local_contrast(image: Array, surround: float) -> Array:
    """Apply local contrast normalization with a Gaussian of `surround` pixels, using OpenCV."""
    reduced_size = [math.ceil(side / 4) for side in image.shape[::-1]]
    mean, mean_square = (
        cv2.GaussianBlur(resize_image(moment, *reduced_size), (0, 0), surround / 4)
        for moment in (image, image**2)
    )
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    gain = equations.TARGET_CONTRAST / (deviation + equations.CONTRAST_EPSILON)
    size = image.shape[::-1]
    return np.asarray(cv2.resize(gain, size) * (image - cv2.resize(mean, size)) + 0.5)


def benchmark_against_torch(
    name: str, model: Model, image: Array, pyramid: bool, function: Callable[[], object]
) -> None:
    """Time `function` against the fastest of the PyTorch baselines."""
    result = model.run(image, pyramid)
    baselines_by_time = {}
    shapes = [level.image.shape for level in result.levels]
    for method, make_correlator in CORRELATOR_FACTORIES.items():
        # The untiled FFT of a larger image would need 2 GB of spectra.
        if make_correlator is not make_fft_correlator or sum(map(math.prod, shapes)) <= 1 << 20:
            run = build_torch_baseline(model, image, shapes, make_correlator)
            assert_outputs_match(result, run())
            baselines_by_time[min(time_call(run) for _ in range(1 if pyramid else 3))] = method, run
    method, fastest = baselines_by_time[min(baselines_by_time)]
    seconds, baseline_seconds = measure_medians(function, fastest, rounds=3, repeats=5)
    print_timing(f"{name}, PyTorch {method}", seconds, baseline_seconds)


def assert_outputs_match(result: Result, torch_output: BaselineOutput) -> None:
    """Compare mean differences, since rounding can flip binary cells at their threshold."""
    layers, scores = torch_output
    for planes, torch_planes in zip(result.layers, layers, strict=True):
        for actual, expected in zip(
            (planes.response, planes.simple, planes.complex), torch_planes, strict=True
        ):
            assert np.abs(actual - expected[0].numpy()).mean() < 1e-4
    assert all((scores - detection.score).abs().min() < 1e-2 for detection in result.detections)


@jit_kernel()
def _multiply_in_registers(rounds: int, out: Array) -> None:
    a, b, c = broadcast_wide(out, out[0]), broadcast_wide(out, out[1]), broadcast_wide(out, out[2])
    d, e, f = broadcast_wide(out, out[3]), broadcast_wide(out, out[4]), broadcast_wide(out, out[5])
    x = broadcast_wide(out, out[6])
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
    store_vector(out, (0,), a + b + c + d + e + f)


def benchmark_kernel_efficiency(model: Model, image: Array) -> None:
    """Time each stage against as many multiply-adds in registers, or a copy of as many bytes."""
    result = model.run(image)
    first, second, third = result.layers
    layer1, layer2, units = model.layers

    def report_compute_bound(name: str, function: Callable[[], object], product_count: int) -> None:
        rounds = product_count // (6 * WIDE_LANES * THREAD_COUNT)
        elapsed, min_time = measure_medians(
            function,
            lambda: parallel_map(
                lambda out: _multiply_in_registers(rounds, out),
                np.zeros((THREAD_COUNT, WIDE_LANES), np.float32),
            ),
        )
        print_timing(
            name,
            elapsed,
            note=f"{min_time / elapsed:.0%} of {2e-9 * product_count / min_time:.0f} GFLOP/s",
        )

    def report_memory_bound(name: str, function: Callable[[], object], *arrays: Array) -> None:
        byte_count = sum(array.nbytes for array in arrays)
        pairs = np.ones((THREAD_COUNT, 2, byte_count // (2 * THREAD_COUNT)), np.uint8)
        elapsed, min_time = measure_medians(
            function, lambda: parallel_map(lambda pair: np.copyto(*pair), pairs)
        )
        print_timing(
            name,
            elapsed,
            note=f"{min_time / elapsed:.0%} of a copy's {1e-9 * byte_count / min_time:.0f} GB/s",
        )

    for number, (layer, inputs) in enumerate(((layer1, first.input), (layer2, second.input)), 1):
        report_compute_bound(
            f"  Ŝ of layer {number}",
            partial(layer.compute_response, inputs),
            inputs[0].size * layer.profiles.size,
        )
    tile_shape = fourier.LARGE_TILE_SHAPE
    valid_shape = np.subtract(tile_shape, units.window) + 1
    tile_count = int(np.ceil(np.divide(third.response.shape[1:], valid_shape)).prod())
    product_count = 2 * math.prod(tile_shape) * tile_count * math.prod(units.profiles.shape[:2])
    report_compute_bound(
        "  Ŝ of layer 3 (counting its products alone)",
        partial(units.compute_responses, [second.complex]),
        product_count,
    )
    for index, planes in enumerate(result.layers):
        config = planes.config
        report_memory_bound(
            f"  S of layer {index + 1}",
            partial(apply_competition, planes.response, config.gamma, config.theta, index == 2),
            planes.response,
            planes.simple,
        )
        report_memory_bound(
            f"  C of layer {index + 1}",
            partial(
                equations.pool_gaussian,
                planes.simple,
                config.pooling_weights,
                config.layer.stride,
                index == 2,
            ),
            planes.simple,
            planes.complex,
        )
    benchmark_call("  peaks", partial(find_peaks, result.levels, model.labels))


def retain_freed_memory() -> None:
    """Make glibc reuse freed memory, so that PyTorch's times include no page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX of malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> None:
    """Run the network benchmarks."""
    retain_freed_memory()
    torch.set_num_threads(THREAD_COUNT)
    model, scene = Model.default(), opening_scene().image
    photograph = resize_image(convert_to_image(skimage.data.coffee()), 640, 480)
    print(model, f"with {INSTRUCTION_SET}; PyTorch with {torch.backends.cpu.get_cpu_capability()}")
    benchmark_against_torch("run 512×512", model, scene, False, partial(model.run, scene))
    np.testing.assert_allclose(
        [detection.score for detection in model.detect(photograph)],
        [detection.score for detection in model.run(photograph, True).detections],
        rtol=1e-4,
    )
    benchmark_against_torch(
        "detect 640×480", model, photograph, True, partial(model.detect, photograph)
    )
    benchmark_call("  exhaustive search", partial(model.search, photograph), rounds=1)
    benchmark_kernel_efficiency(model, scene)
    large = np.tile(scene, (2, 2))
    benchmark_against_torch("run 1024×1024", model, large, False, partial(model.run, large))
    benchmark_call("classify", partial(model.classify, scene[:64, :64].copy()))
