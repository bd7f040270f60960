"""Attribution maps for detections, and the diagnosis of false negatives."""

from dataclasses import dataclass
from typing import Literal, override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.network.detection import (
    POSITION_TOLERANCE,
    Detection,
    is_inside_image,
    suppresses_peak,
)
from hnet_viewer.network.explain import Cell, explain_response
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.network.result import Result

type MissCause = Literal[
    "found",
    "threshold",
    "stronger neighbour",
    "other class",
    "misplaced",
    "no peak",
    "unknown class",
    "off the image",
    "wrong size",
]

MAX_ASSOCIATION_DISTANCE = 0.25
"""A peak within this fraction of an object's size is attributed to that object."""
MAX_SIZE_MISMATCH = 1.2
"""The ratio of object size to box size, either way, above which the size explains a miss."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The attribution map of a detection's winning unit.

    Attributes
    ----------
    map : ndarray
        The unit's weights times C², summed over planes, with the shape of its window.
        Negative values are evidence against the class.
    box : Box
        The region that `map` covers, in input pixels. It may extend beyond the image.
    cell : Cell
        The cell of Ŝ³ nearest to the detection.
    unit : int
        The index of the winning unit among all units.
    bias : float
        The bias of that unit.
    response : float
        Its Ŝ³, which equals `map.sum() + bias` and is pooled into C³.
    """

    map: Array
    box: Box
    cell: Cell
    unit: int
    bias: float
    response: float

    @override
    def __repr__(self) -> str:
        return f"<Evidence: unit {self.unit}, response {self.response:.3g}, map {self.map.shape}>"


@dataclass(frozen=True)
class MissDiagnosis:
    """The reason why an object was not detected.

    Attributes
    ----------
    cause : str
        One of the values of `MissCause`. "found" means that it was detected.
    score : float
        The maximum C³ of the object's class within one cell of it, minus any penalty.
    threshold : float
        θ₃.
    peak : Detection or None
        The responsible peak: the object's own, if too low or misplaced, or the one that
        suppressed it.
    distance : float or None
        The Chebyshev distance from the object to `peak`, in pixels.
    tolerance : float
        The maximum distance of a true positive, in pixels.
    level : int
        The index of the level whose box is nearest to the object's size.
    """

    cause: MissCause
    score: float
    threshold: float
    peak: Detection | None
    distance: float | None
    tolerance: float
    level: int

    @override
    def __repr__(self) -> str:
        return (
            f"<MissDiagnosis: cause {self.cause!r}, score {self.score:.3g}, "
            f"threshold {self.threshold:.3g}>"
        )


def evidence(result: Result, detection: Detection) -> Evidence:
    """Return the attribution map of a detection.

    Parameters
    ----------
    result : Result
        The output of `Model.run`.
    detection : Detection
        One of `result.peaks`.

    Returns
    -------
    Evidence
        The contribution of each C² position to the winning unit's response.

    Examples
    --------
    >>> from hnet_viewer.network.evidence import evidence
    >>> result = hv.Model.default().run(hv.opening_scene().image)
    >>> attribution = evidence(result, result.detections[0])
    >>> attribution.map.shape
    (16, 16)
    """
    level = result.get_level(detection.level, detection.x, detection.y)
    cell = _find_output_cell(
        level, result.peaks.labels.index(detection.label), detection.x, detection.y
    )
    terms = explain_response(level, cell)
    assert terms.unit is not None
    x, y = level.get_window_centers(np.array([cell.column, cell.row]))
    width, height = (
        np.multiply(level.output_layer.window[::-1], level.pixel_size) * level.get_cell_stride()
    )
    contributions = (terms.window * terms.profile).sum(axis=0)
    box = Box.from_center(x, y, width, height)
    return Evidence(contributions, box, cell, terms.unit, terms.bias, terms.value)


def explain_miss(result: Result, truth: GroundTruthBox) -> MissDiagnosis:
    """Diagnose why a ground-truth object was not detected.

    Parameters
    ----------
    result : Result
        The output of `Model.run`.
    truth : GroundTruthBox
        The object's label, center and size, in input pixels.

    Returns
    -------
    MissDiagnosis
        Its `cause` is "threshold" only if a lower θ₃ gives a true positive, and "found" if
        the current θ₃ does. Any other cause holds at every θ₃.

    Examples
    --------
    >>> from hnet_viewer.network.evidence import explain_miss
    >>> scene = hv.opening_scene()
    >>> result = hv.Model.default().with_parameters(theta3=1.2).run(scene.image)
    >>> explain_miss(result, scene.ground_truth[4]).cause
    'threshold'
    """
    labels = result.peaks.labels
    is_known = truth.label in labels
    plane = labels.index(truth.label) if is_known else 0
    index, size_ratio = find_nearest_level(result, plane, truth.size)
    level = result.get_level(index, truth.x, truth.y)
    cell = _find_output_cell(level, plane, truth.x, truth.y)
    is_searched = is_inside_image(level, *np.array(cell[2:]))
    score = _compute_local_score(level, cell) if is_known and is_searched else 0.0

    def build_diagnosis(cause: MissCause, peak: Detection | None = None) -> MissDiagnosis:
        distance = peak.compute_distance(truth) if peak else None
        return MissDiagnosis(
            cause, score, result.threshold, peak, distance, POSITION_TOLERANCE * truth.size, index
        )

    if true_positive := next((peak for peak in result.peaks if peak.is_true_positive(truth)), None):
        return build_diagnosis(
            "found" if true_positive.score > result.threshold else "threshold", true_positive
        )
    if not is_known:
        return build_diagnosis("unknown class")
    if not is_searched:
        return build_diagnosis("off the image")
    if size_ratio > MAX_SIZE_MISMATCH:
        return build_diagnosis("wrong size")
    expected_row = np.array([plane, truth.x, truth.y, score, *level.box_sizes[plane], index])
    suppressors = [
        peak
        for peak, row in zip(result.peaks, result.peaks.table, strict=True)
        if suppresses_peak(row, expected_row) and (peak.score >= score or peak.label == truth.label)
    ]
    if peak := next((peak for peak in suppressors if is_near_object(peak, truth)), None):
        return build_diagnosis("misplaced" if peak.label == truth.label else "other class", peak)
    if suppressors and 0 < score <= suppressors[0].score:
        return build_diagnosis("stronger neighbour", suppressors[0])
    return build_diagnosis("no peak")


def is_near_object(peak: Detection, ground_truth: GroundTruthBox) -> bool:
    """Return whether `peak` is attributable to `ground_truth`, even if not a true positive."""
    return peak.compute_distance(ground_truth) <= MAX_ASSOCIATION_DISTANCE * ground_truth.size


def find_nearest_level(result: Result, plane: int, size: float) -> tuple[int, float]:
    """Return the index of the level whose box is nearest to `size`, and their ratio (≥ 1)."""
    first = result.levels[0]
    fine_specs = result.fine_levels.specs.values() if result.fine_levels else ()
    scales = [level.scale for level in result.levels] + [spec.scale for spec in fine_specs]
    ratios = size * np.array(scales) / (first.box_sizes[plane].max() * first.scale)
    ratios = np.maximum(ratios, 1 / ratios)
    return int(ratios.argmin()), float(ratios.min())


def _find_output_cell(level: PyramidLevel, plane: int, x: float, y: float) -> Cell:
    """Return the last layer's response cell in `plane` that is nearest to (`x`, `y`)."""
    return Cell(len(level.layers) - 1, "response", plane, *level.find_nearest_cell(x, y))


def _compute_local_score(level: PyramidLevel, cell: Cell) -> float:
    """Return the maximum C³ in the 3×3 neighborhood of `cell`, minus the level's penalty."""
    rows, columns = (slice(max(index - 1, 0), index + 2) for index in (cell.row, cell.column))
    best = level.layers[-1].complex[cell.plane, rows, columns].max()
    return max(float(best - level.get_penalty(cell.plane)), 0)
