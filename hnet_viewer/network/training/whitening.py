"""Separable PCA whitening and int8 quantization of C² windows, to speed up SVM training.

Pooling correlates neighboring cells, and competition correlates the planes. The transform
drops the low-variance components along rows and columns, which distinguish views rather
than objects, and partly whitens the rest. It is linear, so it is folded into the profiles
and costs nothing at inference.
"""

from dataclasses import dataclass

import numpy as np

from hnet_viewer.arrays import Array

CODE_STD = 12.0
"""Standard deviation of the int8 values of a code."""
RETAINED_FRACTION = 0.5
"""Fraction of the principal components that is retained along each spatial axis."""
SPATIAL_FLOOR, PLANE_FLOOR = 1.0, 0.3
"""Added to each variance, relative to the mean variance. Full whitening generalizes worse."""


@dataclass(frozen=True, eq=False)
class WhiteningTransform:
    """A mean, and one whitening matrix each for the plane, row and column axes."""

    mean: Array
    """Mean of each plane, with shape (P₂, 1, 1)."""
    planes: Array
    rows: Array
    columns: Array

    @staticmethod
    def from_windows(windows: Array) -> WhiteningTransform:
        """Fit the transform to `windows` of shape (n, P₂, rows, columns)."""
        mean = windows.mean(axis=(0, 2, 3), dtype=np.float64).astype(np.float32)[:, None, None]
        centered = windows - mean
        planes = _fit_whitening_matrix(centered, 1, PLANE_FLOOR)
        rows, columns = (
            _fit_whitening_matrix(centered, axis, SPATIAL_FLOOR)[
                -round(RETAINED_FRACTION * windows.shape[axis]) :
            ]
            for axis in (2, 3)
        )
        deviation = max(float(_apply_separable(centered, planes, rows, columns).std()), 1e-3)
        return WhiteningTransform(mean, planes * (CODE_STD / deviation), rows, columns)

    def encode_windows(self, windows: Array) -> Array:
        """Whiten and quantize `windows` (n, P₂, rows, columns) to one int8 row each."""
        transformed = _apply_separable(windows - self.mean, self.planes, self.rows, self.columns)
        return np.asarray(np.rint(transformed).clip(-127, 127), np.int8)

    def fold_into_profiles(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """Convert `weights` and `bias` on codes to equivalent profiles and biases on windows."""
        reshaped = weights.reshape(len(weights), -1, len(self.rows), len(self.columns))
        transformed = _apply_separable(reshaped, self.planes.T, self.rows.T, self.columns.T)
        profiles = transformed.reshape(len(weights), -1, self.rows.shape[1], self.columns.shape[1])
        return profiles, bias - (profiles * self.mean).sum(axis=(1, 2, 3))


def _apply_separable(windows: Array, planes: Array, rows: Array, columns: Array) -> Array:
    """Apply each matrix along its axis of `windows`, and flatten each window to a row."""
    count, depth, height, width = windows.shape
    area = len(rows) * len(columns)
    by_columns = (windows.reshape(-1, width) @ columns.T).reshape(-1, height, len(columns))
    by_rows = (rows @ by_columns).reshape(count, depth, area)
    return np.asarray(planes @ by_rows).reshape(count, depth * area)


def _fit_whitening_matrix(centered: Array, axis: int, floor: float) -> Array:
    """Return the principal axes along `axis` as rows, in ascending order of variance.

    Each is divided by its standard deviation, regularized by `floor`.
    """
    unfolded = np.moveaxis(centered, axis, 0).reshape(centered.shape[axis], -1)
    variances, directions = np.linalg.eigh(unfolded @ unfolded.T)
    gains = (variances / (variances.mean() + 1e-9) + floor) ** -0.5
    return np.asarray((directions * gains).T, np.float32)
