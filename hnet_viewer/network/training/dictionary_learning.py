"""Dictionary learning for layer 2 (Appendix A).

The columns of V are random patches of C¹, and the profiles are the columns of W in V ≈ WH.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import FeatureLayer
from hnet_viewer.network.recipe import Recipe
from hnet_viewer.network.training.factorization import RULES
from hnet_viewer.network.training.factorization.factors import FactorizationProblem, Factors
from hnet_viewer.network.training.factorization.nmfsc import compute_sparseness
from hnet_viewer.network.training.history import LearningStep

PATCH_COUNT = 10_000
MAX_ITERATIONS = 100
_PREVIEW_COUNT = 8


type StepCallback = Callable[[LearningStep], None]


def learn_profiles(
    patches: Array,
    recipe: Recipe,
    rng: np.random.Generator,
    initial_layer: FeatureLayer | None = None,
) -> Iterator[LearningStep]:
    """Factorize C¹ `patches` of shape (n, P₁, h, w), and yield the state after each iteration.

    A warm start from `initial_layer` keeps the order of its profiles, and runs at most a
    quarter of `MAX_ITERATIONS`.
    """
    v = patches.reshape(len(patches), -1).T
    initial_w = (
        initial_layer.profiles.reshape(-1, len(v)).T
        if initial_layer
        else rng.random((len(v), recipe.planes))
    )
    steps = RULES[recipe.rule].factorize(
        FactorizationProblem(v, initial_w, recipe.w_sparseness, recipe.h_sparseness)
    )
    errors: list[float] = []
    for step in islice(steps, MAX_ITERATIONS // 4 if initial_layer else MAX_ITERATIONS):
        errors.append(step.error)
        yield _create_step(step, tuple(errors), patches)


def _create_step(factors: Factors, errors: tuple[float, ...], patches: Array) -> LearningStep:
    """Snapshot `factors` after `len(errors)` iterations, with a few reconstructed `patches`."""
    shape = (-1, *patches.shape[1:])
    return LearningStep(
        iteration=len(errors),
        profiles=factors.w.T.reshape(shape),
        errors=errors,
        w_sparseness=float(compute_sparseness(factors.w.T).mean()),
        h_sparseness=float(compute_sparseness(factors.h).mean()),
        samples=patches[:_PREVIEW_COUNT].copy(),
        reconstructions=(factors.w @ factors.h[:, :_PREVIEW_COUNT]).T.reshape(shape),
    )


def sample_active_patches(c1: Array, size: int, rng: np.random.Generator) -> Array:
    """Sample `PATCH_COUNT` patches (P₁, size, size) of `c1`, centered on active cells.

    Empty patches would contribute nothing to the factorization.
    """
    margin = size // 2
    active = np.argwhere(c1[:, :, margin:-margin, margin:-margin].any(axis=1))
    if not len(active):
        raise InputError("no cell of layer 1 responds to these objects: lower theta1")
    image_index, top, left = active[rng.integers(len(active), size=PATCH_COUNT)].T
    return sliding_window_view(c1, (size, size), axis=(2, 3))[image_index, :, top, left]
