"""Multi-scale sliding-window detection on images of any size, in bounded memory."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.buffer_pool import round_up
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.data.io.images import WORKING_SIZE
from hnet_viewer.network.detection import LEVEL, Peaks, X, Y, apply_nms, find_peaks
from hnet_viewer.network.fast.resampling import resample_image
from hnet_viewer.network.forward import LayerConfig, compute_total_stride
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.pyramid import LevelCrop, PyramidLevel, build_pyramid, compute_level_shapes
from hnet_viewer.progress import ProgressCallback, ignore_progress

_PENALTY_AREA = 60_000  # Pixels.
_SLOPE_PER_NORM, _MIN_SLOPE = 0.13, 0.045
_MIN_SCALE_RATIO = 1.02  # A fine level closer than this to a pyramid level is redundant.
_TILE_SIDE = 1344
_MARGIN_CELLS = 12  # Support of the profiles, pooling and peak test beyond a window.
_MAX_CACHED_CROPS = 4

type TileCache = dict[tuple[int, range, range], tuple[object, Array]]
"""For a level index, rows and columns: a key of the tile's inputs, and its table of peaks."""


def search_all_scales(
    image: Array, network: Sequence[LayerConfig], labels: tuple[str, ...], min_score: float = 0
) -> Peaks:
    """Find peaks above `min_score` at all sizes, from 3/4 of a window to the whole `image`."""
    pyramid = build_pyramid(image, network, pyramid=True)
    peaks = find_peaks(pyramid, labels, None, min_score)
    fine_levels = build_fine_levels(pyramid, image.shape, lambda: image)
    return merge_peaks(peaks, fine_levels.find_peaks(min_score)) if fine_levels else peaks


def search_native_scale(
    image: Array, network: Sequence[LayerConfig], labels: tuple[str, ...], min_score: float = 0
) -> Peaks:
    """Find the peaks above `min_score` in `image` without resampling or a penalty."""
    spec = LevelSpec(1, image.shape)
    table = TiledLevels({0: spec}, tuple(network), image.shape, lambda: image).find_peaks(min_score)
    return Peaks(labels, apply_nms(table), not min_score)


def build_fine_levels(
    pyramid: Sequence[PyramidLevel],
    shape: tuple[int, ...],
    get_image: Callable[[], Array],
    tile_cache: TileCache | None = None,
) -> TiledLevels | None:
    """Continue `pyramid` upward to an original image of this `shape`; None if it adds no level.

    Positions are in the pixels of the pyramid's input, and level indices follow the pyramid's.
    """
    if max(shape) <= WORKING_SIZE:
        return None
    network, input_shape = pyramid[0].network, pyramid[0].input_shape
    ratio = max(shape) / max(input_shape)
    min_scale = _MIN_SCALE_RATIO * max(level.scale for level in pyramid)
    specs = [
        LevelSpec(
            ratio * scale, level_shape, compute_penalties(pyramid[0].output_layer, level_shape)
        )
        for scale, level_shape in compute_level_shapes(shape, network).items()
        if ratio * scale > min_scale
    ]
    if not specs:
        return None
    specs_by_index = dict(enumerate(specs, len(pyramid)))
    return TiledLevels(specs_by_index, network, input_shape, get_image, tile_cache)


def merge_peaks(peaks: Peaks, fine_table: Array) -> Peaks:
    """Apply non-maximum suppression to the pyramid's `peaks` together with the fine levels'."""
    return Peaks(peaks.labels, apply_nms(np.vstack([peaks.table, fine_table])), peaks.is_complete)


def compute_penalties(units: OutputLayer, shape: tuple[int, ...]) -> Array:
    """Return for each class what is subtracted from its scores on a fine level of this `shape`.

    This corrects for multiple comparisons. False peaks grow in proportion to a level's area, and
    decay exponentially with their score, the slower the larger the norm of the class's weights.
    For the robust recipe the slope exceeds that decay length, so the sum over levels converges.
    """
    slopes = np.maximum(_SLOPE_PER_NORM * _compute_class_norms(units), _MIN_SLOPE)
    return np.asarray(slopes * math.log1p(math.prod(shape) / _PENALTY_AREA))


@lru_cache(maxsize=2)
def _compute_class_norms(units: OutputLayer) -> Array:
    """Return for each class the mean Euclidean norm of its units' profiles."""
    norms = np.linalg.norm(units.profiles.reshape(len(units.profiles), -1), axis=1)
    return np.asarray(np.bincount(units.unit_classes, norms) / np.bincount(units.unit_classes))


@dataclass(frozen=True, eq=False)
class LevelSpec:
    """The description of a `PyramidLevel` that is never held in memory as a whole."""

    scale: float
    shape: tuple[int, ...]
    penalties: Array | float = 0


@dataclass(frozen=True, eq=False, repr=False)
class TiledLevels:
    """Levels that are resampled one region at a time, which bounds the memory."""

    specs: dict[int, LevelSpec]
    """By level index."""
    network: tuple[LayerConfig, ...]
    input_shape: tuple[int, ...]
    get_image: Callable[[], Array]
    """Returns the image that the levels are resampled from."""
    tile_cache: TileCache | None = None
    """The peaks of an earlier version of the image: only tiles that differ are searched again."""
    _crops: dict[tuple[int, range, range], PyramidLevel] = field(default_factory=dict, init=False)

    @override
    def __repr__(self) -> str:
        return f"<TiledLevels: {len(self.specs)} levels>"

    def find_peaks(
        self, min_score: float = 0, progress: ProgressCallback = ignore_progress
    ) -> Array:
        """Return the table of peaks above `min_score`, without suppression across tiles."""
        tiles = [
            (index, rows, columns)
            for index, spec in self.specs.items()
            for rows, columns in itertools.product(*map(self._split_side, spec.shape))
        ]

        def get_tile_peaks(tile_index: int) -> Array:
            progress(tile_index / len(tiles), "Searching for small objects")
            level = self._build_crop(*(tile := tiles[tile_index]))
            if self.tile_cache is None:
                return _search_tile(level, *tile, min_score)
            key = hashlib.sha256(level.image.data).digest(), self.network, min_score
            if not (entry := self.tile_cache.get(tile)) or entry[0] != key:
                entry = self.tile_cache[tile] = key, _search_tile(level, *tile, min_score)
            return entry[1]

        self.get_image()  # Fill its cache before the threads start.
        return np.vstack(parallel_map(get_tile_peaks, range(len(tiles))))

    def get_crop(self, index: int, x: float, y: float) -> PyramidLevel:
        """Return the region of level `index` around the point (`x`, `y`) of the input."""
        shape, step = self.specs[index].shape, self._alignment
        position = np.multiply((y, x), shape) / self.input_shape
        top, left = (position.clip(0, np.subtract(shape, 1)) // step * step).astype(int).tolist()
        key = index, range(top, top + step), range(left, left + step)
        if not (level := self._crops.get(key)):
            if len(self._crops) >= _MAX_CACHED_CROPS:
                self._crops.clear()
            level = self._crops[key] = self._build_crop(*key)
        return level

    @property
    def _alignment(self) -> int:
        """Regions start at multiples of this, so that their cell grid matches the level's."""
        return math.lcm(4, compute_total_stride(self.network))

    def _split_side(self, side: int) -> Iterator[range]:
        """Yield equal, aligned tile ranges that cover `side`. The last may extend beyond it."""
        length = round_up(math.ceil(side / math.ceil(side / _TILE_SIDE)), self._alignment)
        return (range(start, start + length) for start in range(0, side, length))

    def _build_crop(self, index: int, rows: range, columns: range) -> PyramidLevel:
        """Resample these `rows` and `columns`, with the margin that their peaks depend on."""
        spec, network = self.specs[index], self.network
        cell_stride = compute_total_stride(network)
        support = cell_stride * (max(network[-1].layer.window) // 2 + _MARGIN_CELLS)
        margin = round_up(support + int(2 * network[0].surround), self._alignment)
        rows, columns = (
            range(max(span.start - margin, 0), min(span.stop + margin, side))
            for span, side in zip((rows, columns), spec.shape, strict=True)
        )
        image = resample_image(self.get_image(), spec.shape, (rows, columns))
        crop = LevelCrop(columns.start, rows.start, spec.shape)
        return PyramidLevel(spec.scale, image, network, self.input_shape, crop, spec.penalties)


def _search_tile(
    level: PyramidLevel, index: int, rows: range, columns: range, min_score: float
) -> Array:
    """Return the peaks above `min_score` in `rows` and `columns` of `level`, number `index`."""
    table = find_peaks([level], (), None, min_score).table
    table[:, LEVEL] = index
    # Tiles overlap by a cell, so that rounding cannot lose a peak on their border.
    position, overlap = table[:, [X, Y]] / level.pixel_size, level.get_cell_stride()
    is_inside = (position >= (columns.start - overlap, rows.start - overlap)) & (
        position <= (columns.stop + overlap, rows.stop + overlap)
    )
    return np.asarray(table[is_inside.all(axis=1)])
