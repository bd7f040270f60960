"""Independent component analysis (ICA) of natural image patches, which yields edge filters.

This repeats the experiment of Bell and Sejnowski (1997) on the sample photographs.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.network.training.factorization.factors import FactorizationProblem
from hnet_viewer.network.training.factorization.standard_methods import factorize_ica

PATCH_SIDE = 12
PATCHES_PER_PHOTOGRAPH = 5000
COMPONENT_COUNT = 48
MAX_ITERATIONS = 40


@transient_cache(maxsize=1)
def sample_photograph_patches() -> Array:
    """Return random zero-mean patches (n, side, side) of the sample photographs, shuffled."""
    rng, groups = np.random.default_rng(0), []
    for name in SAMPLE_PHOTOGRAPHS:
        windows = sliding_window_view(sample_photograph(name), (PATCH_SIDE, PATCH_SIDE))
        rows, columns = rng.integers(windows.shape[:2], size=(PATCHES_PER_PHOTOGRAPH, 2)).T
        groups.append(windows[rows, columns])
    patches = rng.permutation(np.concatenate(groups))
    return np.asarray(patches - patches.mean(axis=(1, 2), keepdims=True))


def iter_ica_bases(patches: Array) -> Iterator[Array]:
    """Yield the bases (components, side, side): white noise, then one set per ICA iteration.

    `patches` has the shape (n, side, side). It stops at convergence or `MAX_ITERATIONS`.
    """
    shape = COMPONENT_COUNT, *patches.shape[1:]
    bases = np.random.default_rng(0).standard_normal(shape, np.float32)
    yield bases
    v, initial_w = (array.reshape(len(array), -1).T for array in (patches, bases))
    steps = factorize_ica(FactorizationProblem(v, initial_w, None, None))
    for factors in islice(steps, MAX_ITERATIONS):
        previous, bases = bases, factors.w.T.reshape(shape)
        # The sign of a basis is arbitrary. Keeping it prevents flicker in a replay.
        bases = bases * np.where((bases * previous).sum(axis=(1, 2), keepdims=True) < 0, -1, 1)
        yield bases
