"""Detection from C³: local maxima, sub-pixel refinement and non-maximum suppression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload, override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.compute.peaks import compute_peak_mask, interpolate_peak
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.network.fast import coarse_to_fine
from hnet_viewer.network.pyramid import MIN_VISIBLE_FRACTION, PyramidLevel

PEAK_RADIUS = 3
"""The paper's h: a peak is the maximum over all planes within this many cells."""
MAX_OVERLAP = 0.55
"""Maximum intersection of two detections, as a fraction of the smaller box's area."""
MAX_SIZE_RATIO, MIN_SCORE_RATIO = 3, 0.5
"""Boxes that overlap more are both kept if they have at least these size and score ratios.

A weaker, smaller box of the same class is always suppressed.
"""
POSITION_TOLERANCE = 3 / 64
"""Maximum x and y error of a true positive, relative to object size: the paper's ±3 px."""
SHOWN_CANDIDATE_COUNT = 3
"""The number of top peaks to display when none exceeds θ₃."""
CLASS, X, Y, SCORE, WIDTH, HEIGHT, LEVEL = range(7)
"""Column indices of a peak table."""

_EMPTY_TABLE = np.empty((0, LEVEL + 1))
PEAK_FOOTPRINT = (
    np.hypot(*np.mgrid[-PEAK_RADIUS : PEAK_RADIUS + 1, -PEAK_RADIUS : PEAK_RADIUS + 1])
    <= PEAK_RADIUS
).astype(np.uint8)
"""The disk of `PEAK_RADIUS`."""


@dataclass(frozen=True)
class Detection:
    """A detected object, in the pixel coordinates of the searched image.

    Attributes
    ----------
    label : str
        The class name.
    x, y : float
        The center of the box. y points down.
    score : float
        The peak value of C³, minus any penalty of its level. It is compared with θ₃.
    size : float
        The longer side of the box.
    level : int
        The index of the pyramid level that contains the peak.
    aspect : float
        The width of the box divided by its height.

    Examples
    --------
    >>> detection = hv.Detection("duck", x=100.0, y=50.0, score=0.9)
    >>> detection.box
    Box(x0=68.0, y0=18.0, x1=132.0, y1=82.0)
    """

    label: str
    x: float
    y: float
    score: float
    size: float = 64.0
    level: int = 0
    aspect: float = 1.0

    @property
    def box(self) -> Box:
        """The bounding box (x0, y0, x1, y1). It may extend beyond the image."""
        return Box.from_longer_side(self.x, self.y, self.size, self.aspect)

    def compute_distance(self, ground_truth: GroundTruthBox) -> float:
        """Return the Chebyshev distance to the center of `ground_truth`, in pixels."""
        return max(abs(self.x - ground_truth.x), abs(self.y - ground_truth.y))

    def is_true_positive(self, ground_truth: GroundTruthBox) -> bool:
        """Return whether this detection matches `ground_truth`.

        The labels must be equal. An annotated box requires an IoU of at least 0.5. Otherwise the
        center must be within `POSITION_TOLERANCE`, as in section 3.2 of the paper.
        """
        if self.label != ground_truth.label:
            return False
        if ground_truth.aspect:
            return self.box.compute_iou(ground_truth.box) >= 0.5
        return self.compute_distance(ground_truth) <= POSITION_TOLERANCE * ground_truth.size


@dataclass(frozen=True, eq=False, repr=False)
class Peaks(Sequence[Detection]):
    """A sequence of `Detection`s by descending score, created lazily from a table.

    Examples
    --------
    >>> peaks = hv.Model.default().search(hv.opening_scene().image)
    >>> all(peak.score > 0.5 for peak in peaks.select_above(0.5))
    True
    """

    labels: tuple[str, ...]
    table: Array
    """One row per peak, with the columns `CLASS` to `LEVEL`."""
    is_complete: bool = True
    """Whether every level was searched for every peak."""

    @override
    def __repr__(self) -> str:
        return f"<Peaks: {len(self)} candidates, top score {self.scores.max(initial=0):.3g}>"

    @property
    def scores(self) -> Array:
        """The scores, in descending order."""
        return self.table[:, SCORE]

    def select_above(self, threshold: float) -> tuple[Detection, ...]:
        """Return the detections whose score exceeds `threshold`."""
        return tuple(self[: np.count_nonzero(self.scores > threshold)])

    @override
    def __len__(self) -> int:
        return len(self.table)

    @override
    def __iter__(self) -> Iterator[Detection]:
        for label, x, y, score, width, height, level in self.table.tolist():
            size = max(width, height)
            yield Detection(self.labels[int(label)], x, y, score, size, int(level), width / height)

    @overload
    def __getitem__(self, index: int) -> Detection: ...
    @overload
    def __getitem__(self, index: slice) -> Peaks: ...
    @override
    def __getitem__(self, index: int | slice) -> Detection | Peaks:
        if isinstance(index, slice):
            return Peaks(self.labels, self.table[index])
        return next(iter(Peaks(self.labels, self.table[index, None])))


def find_peaks(
    levels: Sequence[PyramidLevel],
    labels: tuple[str, ...],
    displayed_level: int | None = 0,
    min_score: float = 0,
) -> Peaks:
    """Return the local maxima of C³ on all `levels`, after non-maximum suppression.

    Only `displayed_level` keeps its activations. The other levels yield only their peaks
    above `min_score`, which is several times faster for a high `min_score`.
    """

    def process_level(index: int) -> Array:
        if index == displayed_level:
            return find_level_peaks(levels[index], index)
        _ = levels[index].features
        return _EMPTY_TABLE

    tables = parallel_map(process_level, range(len(levels)))
    other_levels = {index: level for index, level in enumerate(levels) if index != displayed_level}
    tables += find_peaks_batched(other_levels, min_score)
    is_complete = not ((min_score and other_levels) or levels[0].network[-1].is_approximate)
    return Peaks(labels, apply_nms(np.concatenate(tables)), is_complete)


def find_level_peaks(level: PyramidLevel, index: int) -> Array:
    """Return the table of all local maxima of `level`, number `index`, before suppression."""
    c3 = level.layers[-1].complex
    return _extract_peak_table(level, index, c3, np.arange(len(c3)), 0)


def apply_nms(table: Array) -> Array:
    """Apply greedy non-maximum suppression to a peak `table`, and sort it by score."""
    table = table[np.argsort(-table[:, SCORE], kind="stable")]
    by_y = np.argsort(table[:, Y])
    max_distance = (table[:, HEIGHT] + table[:, HEIGHT].max(initial=0)) / 2
    first, last = (
        np.searchsorted(table[by_y, Y], table[:, Y] + end) for end in (-max_distance, max_distance)
    )
    keep_mask = np.ones(len(table), np.bool_)
    _suppress_overlaps(table, by_y, first, last, keep_mask)
    return np.asarray(table[keep_mask])


def is_inside_image(level: PyramidLevel, classes: Array, rows: Array, columns: Array) -> Array:
    """Return whether `MIN_VISIBLE_FRACTION` of each class's box at its cell is in the image."""
    sizes = level.output_layer.resolved_box_sizes[classes] * level.get_cell_stride()
    centers = level.get_window_centers(np.stack([columns, rows], -1)) / level.pixel_size
    sides, margin = level.shape[::-1], (MIN_VISIBLE_FRACTION - 0.5) * sizes - 1e-6
    inside = (
        (centers >= margin) & (centers <= sides - margin) & (MIN_VISIBLE_FRACTION * sizes <= sides)
    )
    return np.asarray(inside.all(axis=-1))


def build_peak_table(
    level: PyramidLevel, index: int, classes: Array, rows: Array, columns: Array
) -> Array:
    """Return the peak table of the given cells of C³, with sub-pixel positions."""
    return _build_table(level, index, level.layers[-1].complex, classes, classes, rows, columns)


def _build_table(
    level: PyramidLevel,
    index: int,
    c3: Array,
    planes: Array,
    classes: Array,
    rows: Array,
    columns: Array,
) -> Array:
    """Build a peak table. `planes` index into `c3`, and `classes` are their class indices."""
    steps, (_, height, width) = np.arange(-1, 2)[:, None], c3.shape
    left, score, right = c3[planes, rows, np.minimum(np.maximum(columns + steps, 0), width - 1)]
    above, _, below = c3[planes, np.minimum(np.maximum(rows + steps, 0), height - 1), columns]
    x = columns + interpolate_peak(left, score, right)
    y = rows + interpolate_peak(above, score, below)
    centers, sizes = level.get_window_centers(np.stack([x, y], -1)), level.box_sizes[classes]
    score = score - level.get_penalty(classes)
    return np.column_stack([classes, centers, score, sizes, np.full(len(score), index)])


def find_peaks_batched(levels: dict[int, PyramidLevel], min_score: float) -> list[Array]:
    """Return the peak tables of `levels`, batched so that small ones share SIMD vectors.

    The keys are the level indices. Only the peaks above `min_score` are found.
    """
    if not levels:
        return []
    inputs = parallel_map(lambda level: level.features, levels.values())
    first_level = next(iter(levels.values()))
    units, config = first_level.output_layer, first_level.network[-1]
    min_c3 = min_score + float(min(np.min(level.penalties) for level in levels.values()))
    responses: Sequence[Array | None]
    if min_score and coarse_to_fine.is_applicable(first_level.network):
        responses = coarse_to_fine.compute_sparse_responses(inputs, units, config, min_c3)
    else:
        responses = units.compute_responses(inputs)

    def find_response_peaks(index: int, response: Array | None) -> Array:
        if response is None:
            return _EMPTY_TABLE
        simple = config.apply_competition(config.apply_ablation(response))
        classes = np.flatnonzero(
            simple.max(axis=(1, 2)) * config.pooling_weights.sum() ** 2 > 0.99 * min_c3
        )
        if not len(classes):
            return _EMPTY_TABLE
        return _extract_peak_table(
            levels[index], index, config.apply_pooling(simple[classes]), classes, min_score
        )

    return parallel_map(
        lambda pair: find_response_peaks(*pair), zip(levels, responses, strict=True)
    )


def _extract_peak_table(
    level: PyramidLevel, index: int, c3: Array, classes: Array, min_score: float
) -> Array:
    """Return the peak table above `min_score` of `c3`, which has the planes of `classes`."""
    best = c3.max(axis=0)
    min_c3 = np.float64(min_score + np.min(level.penalties))
    rows, columns = np.nonzero(compute_peak_mask(best, PEAK_FOOTPRINT) & (best > min_c3))
    planes = c3[:, rows, columns].argmax(axis=0)
    cells = np.stack([planes, classes[planes], rows, columns])
    keep_mask = is_inside_image(level, *cells[1:]) & _has_features(
        level.features, level.output_layer.window, cells[2:]
    )
    table = _build_table(level, index, c3, *cells[:, keep_mask])
    return np.asarray(table[table[:, SCORE] > min_score])


@jit_kernel()
def _has_features(c2: Array, window: tuple[int, int], cells: Array) -> Array:
    """Return whether the window of `c2` at each (row, column) in `cells` is nonzero.

    An all-zero window scores only the bias, which is not evidence of an object.
    """
    is_nonzero = np.empty(cells.shape[1], np.bool_)
    for n in range(len(is_nonzero)):
        top, left = cells[0, n] - window[0] // 2, cells[1, n] - window[1] // 2
        is_nonzero[n] = c2[:, max(top, 0) : top + window[0], max(left, 0) : left + window[1]].any()
    return is_nonzero


@jit_kernel()
def suppresses_peak(stronger: Array, weaker: Array) -> bool:
    """Return whether the peak in row `weaker` is a duplicate or a part of that in `stronger`."""
    a, b = stronger, weaker
    width = min((a[WIDTH] + b[WIDTH]) / 2 - abs(a[X] - b[X]), a[WIDTH], b[WIDTH])
    height = min((a[HEIGHT] + b[HEIGHT]) / 2 - abs(a[Y] - b[Y]), a[HEIGHT], b[HEIGHT])
    area_a, area_b = a[WIDTH] * a[HEIGHT], b[WIDTH] * b[HEIGHT]
    if max(width, 0) * max(height, 0) <= MAX_OVERLAP * min(area_a, area_b):
        return False
    is_duplicate = max(area_a, area_b) < MAX_SIZE_RATIO**2 * min(area_a, area_b)
    is_part = a[CLASS] == b[CLASS] and area_b < area_a
    return bool(is_duplicate or is_part or b[SCORE] < MIN_SCORE_RATIO * a[SCORE])


@jit_kernel()
def _suppress_overlaps(
    table: Array, by_y: Array, first: Array, last: Array, keep_mask: Array
) -> None:
    """Clear `keep_mask` for suppressed peaks of a `table` sorted by descending score.

    `by_y[first[n]:last[n]]` are the peaks that can overlap peak n vertically.
    """
    for n in range(len(table)):
        if keep_mask[n]:
            for index in range(first[n], last[n]):
                m = by_y[index]
                if m > n and keep_mask[m]:
                    keep_mask[m] = not suppresses_peak(table[n], table[m])
