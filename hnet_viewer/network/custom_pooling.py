"""Registration of user-defined pooling functions."""

import math
import re
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import split_range
from hnet_viewer.errors import InputError
from hnet_viewer.network.equations import POOLING_METHODS, PoolingMethod, compute_box_weights
from hnet_viewer.network.fast.pooling import LazyPlanes, compute_window_start, pool_separable

type PoolingFunction = Callable[[Array, Array], Array]

_BUILTIN_NAMES = tuple(POOLING_METHODS)
_VALUES_PER_CALL = (
    1 << 20
)  # Limits the copy of the overlapping windows, unless one plane is larger.
_RANGE_TOLERANCE = 1e-4


def register_pooling(name: str, function: PoolingFunction) -> None:
    """Register a pooling function for layers 1 and 2, as an alternative to Eq. 3.

    Select it with `Recipe.pooling`, or in the Learning tab of a window that `view` opens
    afterward. A saved model stores only `name`, so register the function in every Python
    process that loads the model.

    Parameters
    ----------
    name : str
        1 to 32 letters, digits, hyphens or underscores, other than the built-in "gaussian"
        and "max". Registering a name again replaces its function, also in existing models.
    function : callable
        `function(cells, weights)` returns the complex cell of each pooling window, as an
        array of shape (windows,) with values from 0 to 1.

        `cells` is float32 (windows, n). Each row is a flattened square window of simple
        cells, which are 0 or 1, and 0 outside the plane. `weights` is float32 (n,) and sums
        to 1. It is proportional to each cell's overlap with the σ×σ pooling square.

        Several threads may call `function` at the same time.

    Raises
    ------
    InputError
        If `name` is invalid or built in, or `function` returns an invalid shape or value for
        a test input.

    Examples
    --------
    Average pooling is `cells @ weights`. This is L2 pooling:

    >>> def pool_l2(cells, weights):
    ...     return np.sqrt(cells**2 @ weights)
    >>> hv.register_pooling("l2", pool_l2)
    >>> from dataclasses import replace
    >>> recipe = replace(hv.RECIPES["paper"], pooling="l2", views=1)
    >>> hv.train(hv.Model.default().training_set, recipe=recipe).layers[0].pooling
    'l2'
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,32}", name):
        raise InputError(
            f"name must be 1 to 32 letters, digits, hyphens or underscores, got {name!r}"
        )
    if name in _BUILTIN_NAMES:
        raise InputError(
            f"name must differ from the built-in {', '.join(_BUILTIN_NAMES)}, got {name!r}"
        )
    if not callable(function):
        raise InputError(f"function must be callable, got {type(function).__name__}")
    # Test windows with 0 to 16 firing cells.
    _apply_function(name, function, np.tri(17, 16, -1, np.float32), np.full(16, 1 / 16, np.float32))
    POOLING_METHODS[name] = PoolingMethod(
        _compute_weights,
        partial(_pool_planes, name, function),
        f"{name}(S, G)",
        f"the result of the registered function {name}",
    )


def _compute_weights(sigma: float, stride: int, graded: bool) -> Array:
    """Return 1-D box weights over `sigma` cells, with a sum of 1."""
    weights = compute_box_weights(sigma, stride, graded)
    return np.asarray(weights / weights.sum())


def _pool_planes(
    name: str,
    function: PoolingFunction,
    simple: Array | LazyPlanes,
    weights: Array,
    stride: int,
    graded: bool,
) -> Array:
    """Pool `simple` (..., h, w) with `function`, over the windows that `pool_separable` uses."""
    planes = pool_separable(simple, np.ones(1), 1)  # The identity, which evaluates `LazyPlanes`.
    *batch_shape, height, width = planes.shape
    planes, side = planes.reshape(-1, height, width), len(weights)
    margin = -compute_window_start(0, side, stride)
    margins = [(0, 0), *((margin, margin + -length % stride) for length in (height, width))]
    shape = math.ceil(height / stride), math.ceil(width / stride)
    pooled = np.empty((len(planes), *shape), np.float32)
    batch_size = max(_VALUES_PER_CALL // (math.prod(shape) * side**2), 1)
    for start, stop in split_range(len(planes), batch_size):
        windows = sliding_window_view(np.pad(planes[start:stop], margins), (side, side), (1, 2))
        cells = windows[:, ::stride, ::stride].copy().reshape(-1, side**2)
        cell_weights = np.outer(weights, weights).ravel().astype(np.float32)
        pooled[start:stop] = _apply_function(name, function, cells, cell_weights).reshape(
            -1, *shape
        )
    return pooled.reshape(*batch_shape, *shape)


def _apply_function(name: str, function: PoolingFunction, cells: Array, weights: Array) -> Array:
    """Return `function(cells, weights)`. Raise `InputError` for an invalid shape or value."""
    values = np.asarray(function(cells, weights))
    if values.shape != (len(cells),):
        raise InputError(
            f"pooling function {name!r} must return shape ({len(cells)},) for cells of shape "
            f"{cells.shape}, got {values.shape}"
        )
    low, high = values.min(), values.max()
    if not (low >= -_RANGE_TOLERANCE and high <= 1 + _RANGE_TOLERANCE):
        raise InputError(
            f"pooling function {name!r} must return values from 0 to 1, got {low:g} to {high:g}"
        )
    return np.asarray(values.clip(0, 1))
