"""Candidate peaks of C³, with the detection rule that rejects each one."""

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.peaks import compute_peak_mask
from hnet_viewer.network import detection
from hnet_viewer.network.detection import LEVEL, SCORE, Peaks, X, Y
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.network.result import Result

REJECTION_REASONS = (
    f"a higher peak is within {detection.PEAK_RADIUS} cells",
    "its box is outside the image (our addition)",
    f"a higher-scoring box overlaps it by more than {detection.MAX_OVERLAP:.0%} (our addition)",
    "its score is below θ₃",
)
"""The reasons for which a candidate peak is rejected, in the order of testing."""
_FOOTPRINT_3X3 = np.ones((3, 3), np.uint8)


def find_candidates(result: Result, level: PyramidLevel, count: int) -> tuple[Peaks, Array]:
    """Return the `count` highest per-class local maxima of C³, and why each is rejected.

    The reasons index `REJECTION_REASONS`. An index past its end means a detection.
    """
    c3, index = level.layers[-1].complex, result.levels.index(level)
    is_maximum = np.stack([compute_peak_mask(plane, _FOOTPRINT_3X3) for plane in c3])
    maxima = np.argwhere(is_maximum & (c3 > 0))
    classes, rows, columns = maxima[np.argsort(-c3[*maxima.T], kind="stable")[:count]].T
    table = detection.build_peak_table(level, index, classes, rows, columns)
    best = c3.max(axis=0)
    is_peak = compute_peak_mask(best, detection.PEAK_FOOTPRINT)
    kept_positions = result.peaks.table[result.peaks.table[:, LEVEL] == index][:, [X, Y]]
    passes = [
        is_peak[rows, columns] & (c3[classes, rows, columns] == best[rows, columns]),
        detection.is_inside_image(level, classes, rows, columns),
        (np.abs(table[:, None, [X, Y]] - kept_positions).max(2) < 1e-3).any(1),
        table[:, SCORE] > result.threshold,
    ]
    return Peaks(result.peaks.labels, table), np.cumprod(passes, axis=0).sum(axis=0)
