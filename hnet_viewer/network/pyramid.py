"""Image pyramid: the network's activations for an image at one or several scales."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.io.images import WORKING_SIZE, downscale_to_working_size
from hnet_viewer.data.io.pixels import fit_size
from hnet_viewer.errors import InputError
from hnet_viewer.network.fast.resampling import resample_image
from hnet_viewer.network.feature_cache import FeatureCache, update_features
from hnet_viewer.network.forward import (
    LayerActivations,
    LayerConfig,
    compute_total_stride,
    get_output_layer,
    run_forward_pass,
)
from hnet_viewer.network.layers import OutputLayer

SCALES = (1.0, 1.3, 1.14, *(4 ** (-step / 8) for step in range(1, 9)))
"""Scales for objects of 3/4 to 4 windows, each within 9% of a level. Scale 1 is first.

`iterate_scales` continues them with levels that add 1% to the area.
"""
COARSE_PENALTY = 0.02
"""Score penalty below `min(SCALES)`, where θ₃ is uncalibrated. It halves false positives."""
MIN_VISIBLE_FRACTION = 0.75
"""The fraction of a box, per axis, that must be inside the image for a detection."""
MAX_ACTIVATION_BYTES = 6 << 30


class LevelCrop(NamedTuple):
    """The position of a region in a level, in that level's pixels."""

    left: int
    top: int
    level_shape: tuple[int, ...]


@dataclass(eq=False, repr=False)
class PyramidLevel:
    """One level of an image pyramid, with lazily computed activations.

    Attributes
    ----------
    scale : float
        Pixels of this level per pixel of the input.
    network : tuple of LayerConfig
        The layers and their hyperparameters.
    input_shape : tuple of int
        The height and width of the input.

    Examples
    --------
    >>> result = hv.Model.default().run(hv.opening_scene().image, pyramid=True)
    >>> level = result.levels[-1]
    >>> level.scale < 1, len(level.layers)
    (True, 3)
    """

    scale: float
    _image: Array | partial[Array]
    """The image, or until its first use the call that resamples it."""
    network: tuple[LayerConfig, ...]
    input_shape: tuple[int, ...]
    crop: LevelCrop | None = None
    """Set if `image` is only a region of the level."""
    penalties: Array | float = 0
    """Subtracted from C³ to give a peak's score: one value per class, or a scalar."""
    _layers: tuple[LayerActivations, ...] = ()
    """Until `_is_computed`, the activations of a previous network, kept for reuse."""
    _feature_cache: FeatureCache | None = None
    """Until `features` is read, it may be for a previous network or image."""
    _is_computed: bool = field(default=False, init=False)

    @override
    def __repr__(self) -> str:
        return f"<PyramidLevel: {self.shape[1]}×{self.shape[0]} at scale {self.scale:.3g}>"

    @property
    def image(self) -> Array:
        """The resampled image, float32 (h, w)."""
        if callable(image := self._image):
            self._image = image = image()
        return image

    @property
    def layers(self) -> tuple[LayerActivations, ...]:
        """The `LayerActivations` of each layer, computed on first access."""
        if not self._is_computed:
            (self._layers,) = run_forward_pass([self.image], self.network, [self._layers])
            self._is_computed = True
        return self._layers

    @property
    def features(self) -> Array:
        """C², the input of the output layer. It takes a twentieth of the memory of `layers`."""
        if self._is_computed:
            return self._layers[-1].input
        cache = update_features(self.image, self.network[:-1], self._feature_cache)
        self._feature_cache = cache
        return cache.features

    def with_network(self, network: tuple[LayerConfig, ...]) -> PyramidLevel:
        """Return this level for another `network`, reusing the stages that remain valid."""
        return self if network == self.network else replace(self, network=network)

    def with_cache_of(self, earlier: PyramidLevel) -> PyramidLevel:
        """Return this level, reusing the `features` of `earlier` where their images agree."""
        return replace(self, _feature_cache=earlier._feature_cache)

    def get_penalty(self, classes: Array | int) -> Array:
        """Return the penalties of the classes with the indices `classes`."""
        return np.asarray(np.broadcast_to(self.penalties, self.output_layer.plane_count)[classes])

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of the whole level."""
        return self.crop.level_shape if self.crop else self.image.shape

    @property
    def origin(self) -> tuple[int, int]:
        """The (x, y) in the whole level at which `image` starts."""
        return (self.crop.left, self.crop.top) if self.crop else (0, 0)

    @property
    def pixel_size(self) -> tuple[float, float]:
        """The (width, height) of one pixel in input pixels: 1 / `scale`, up to rounding."""
        return self.input_shape[1] / self.shape[1], self.input_shape[0] / self.shape[0]

    def map_to_input(self, box: Box) -> Box:
        """Convert `box` from the pixels of `image` to those of the input."""
        return Box(*((np.reshape(box, (2, 2)) + self.origin) * self.pixel_size).ravel().tolist())

    @property
    def output_layer(self) -> OutputLayer:
        """The layer of view-tuned units."""
        return get_output_layer(self.network)

    def get_cell_stride(self, layer: int = -1) -> int:
        """Return the distance between adjacent simple cells of `layer`, in this level's pixels."""
        return compute_total_stride(self.network[:layer])

    def get_window_centers(self, cells: Array) -> Array:
        """Return the (x, y) input pixels of the window centers at (column, row) `cells`."""
        return np.asarray(
            ((cells + self._center_offset) * self.get_cell_stride() + self.origin) * self.pixel_size
        )

    def find_nearest_cell(self, x: float, y: float) -> tuple[int, int]:
        """Return the (row, column) of the output cell nearest to input pixel (`x`, `y`)."""
        position = np.divide((x, y), self.pixel_size) - self.origin
        cell = np.rint(position / self.get_cell_stride() - self._center_offset)
        column, row = cell.clip(0, (np.array(self.image.shape[::-1]) - 1) // self.get_cell_stride())
        return int(row), int(column)

    @property
    def box_sizes(self) -> Array:
        """(classes, 2): the width and height of each class's box, in input pixels."""
        return np.asarray(
            self.output_layer.resolved_box_sizes * self.get_cell_stride() / self.scale
        )

    @property
    def _center_offset(self) -> Array:
        """The (x, y) offset in cells: 0.5 along an odd side of the window, 0 along an even one."""
        return np.asarray(np.mod(self.output_layer.window[::-1], 2) / 2)


def build_pyramid(
    image: Array,
    network: Sequence[LayerConfig],
    pyramid: bool,
    previous: Sequence[PyramidLevel] = (),
    is_new_image: bool = False,
) -> tuple[PyramidLevel, ...]:
    """Return the levels of `image`: all scales if `pyramid`, otherwise only its own.

    `previous` are levels with the same `pyramid` setting, to be reused. They are of the same
    image unless `is_new_image`.
    """
    shapes = _compute_pyramid_shapes(image, network) if pyramid else {1.0: image.shape}
    has_same_scales = [level.scale for level in previous] == list(shapes)
    if has_same_scales and not is_new_image:
        return tuple(level.with_network(tuple(network)) for level in previous)
    base_image = downscale_to_working_size(image) if pyramid else image
    images: list[Array | partial[Array]] = [base_image]
    images += [partial(resample_image, base_image, shape) for shape in list(shapes.values())[1:]]
    min_calibrated_scale = next(iter(shapes)) * min(SCALES)
    penalties = [COARSE_PENALTY * (scale < min_calibrated_scale) for scale in shapes]
    levels = tuple(
        PyramidLevel(scale, pixels, tuple(network), image.shape, penalties=penalty)
        for scale, pixels, penalty in zip(shapes, images, penalties, strict=True)
    )
    if has_same_scales:
        return tuple(map(PyramidLevel.with_cache_of, levels, previous, strict=True))
    return levels


def iterate_scales() -> Iterator[float]:
    """Yield `SCALES` in descending order, and then ever smaller ones at the same ratio."""
    yield from sorted(SCALES, reverse=True)
    yield from (min(SCALES) * 4 ** (-step / 8) for step in itertools.count(1))


def compute_level_shapes(
    shape: tuple[int, ...], network: Sequence[LayerConfig]
) -> dict[float, tuple[int, ...]]:
    """Return by descending scale the shapes of all levels of an image on which some box fits."""
    min_shapes = (
        MIN_VISIBLE_FRACTION
        * get_output_layer(network).resolved_box_sizes[:, ::-1]
        * compute_total_stride(network[:-1])
    )
    if min(shape) < min_shapes.min():
        return {}
    shapes = ((scale, tuple(round(side * scale) for side in shape)) for scale in iterate_scales())
    return dict(itertools.takewhile(lambda pair: (min_shapes <= pair[1]).all(1).any(), shapes))


def _compute_pyramid_shapes(
    image: Array, network: Sequence[LayerConfig]
) -> dict[float, tuple[int, ...]]:
    """Return the pyramid's shapes by their scale relative to `image`, the working size first."""
    working_shape = fit_size(image.shape[1], len(image), WORKING_SIZE)[::-1]
    shapes = {1.0: working_shape} | compute_level_shapes(working_shape, network)
    return {max(working_shape) / max(image.shape) * scale: shape for scale, shape in shapes.items()}


def check_activation_size(image: Array, network: Sequence[LayerConfig]) -> None:
    """Raise `InputError` if the activations of `image` would exceed `MAX_ACTIVATION_BYTES`."""
    required_bytes, plane_bytes = 0.0, float(image.nbytes)
    for layer in (config.layer for config in network):
        required_bytes += layer.plane_count * plane_bytes * (2 + layer.stride**-2)
        plane_bytes /= layer.stride**2
    if required_bytes > MAX_ACTIVATION_BYTES:
        raise InputError(
            f"the activations of a {image.shape[1]}×{image.shape[0]} image would take "
            f"{required_bytes / 2**30:.1f} GB, over the limit of {MAX_ACTIVATION_BYTES >> 30} GB. "
            "Downscale the image, or use detect or pyramid=True"
        )
