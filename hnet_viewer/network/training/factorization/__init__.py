"""The learning rules of layer 2: matrix factorization methods, built in or registered."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError, UnregisteredNameError
from hnet_viewer.network.training.factorization import nmfsc, standard_methods
from hnet_viewer.network.training.factorization.factors import FactorizationProblem, Factors

type BasisFunction = Callable[[Array, Array], Array | Iterator[Array]]
"""A user's learning rule. It maps V and the initial W to W, or to the W of each iteration."""


class FactorizationMethod(NamedTuple):
    """A learning rule for layer 2, with its display title."""

    title: str
    factorize: Callable[[FactorizationProblem], Iterator[Factors]]
    """Yields the factors after each iteration."""
    takes_sparseness: bool = False


RULES = {
    "nmfsc": FactorizationMethod("NMFSC", nmfsc.factorize_constrained, takes_sparseness=True),
    "nmf": FactorizationMethod("Plain NMF", nmfsc.factorize_unconstrained),
    "pca": FactorizationMethod("PCA", standard_methods.factorize_pca),
    "ica": FactorizationMethod("ICA", standard_methods.factorize_ica),
    "kmeans": FactorizationMethod("k-means", standard_methods.factorize_kmeans),
    "random": FactorizationMethod("Random", standard_methods.factorize_random),
}
"""The learning rules by name. `register_learning_rule` adds to them."""
_BUILTIN_NAMES = tuple(RULES)


def register_learning_rule(name: str, function: BasisFunction) -> None:
    """Add a learning rule for layer 2, for use as `Recipe.rule`.

    A learning rule finds the basis W of a matrix factorization V ≈ WH. Each column of V is
    a flattened C¹ patch, and each column of W becomes a layer-2 profile (kernel). The rule
    is listed in the windows that `view` opens afterward.

    A file stores only `name`, so register the rule in every process that loads such a file.

    Parameters
    ----------
    name : str
        1 to 32 letters, digits, hyphens or underscores. Registering a name again replaces
        its function. The built-in rules cannot be replaced.
    function : callable
        Called as ``function(V, initial_W)`` with copies, which it may modify. `V` is
        non-negative, with shape (m, patch count), where m = orientations × profile_size².
        `initial_W` has shape (m, planes). It is random, from the recipe's seed, or in a
        refit it holds the current profiles.

        It returns W, with the shape of `initial_W`. A generator may instead yield W after
        each iteration, which the window animates; training stops it after 100 iterations,
        and a refit after 25. The columns of W are then scaled to unit L2 norm, and H is the
        least-squares solution.

    Raises
    ------
    InputError
        If `name` is invalid or built in, or `function` is not callable. Training raises it
        if W has another shape, is not finite, or is all zero.

    Examples
    --------
    >>> from dataclasses import replace
    >>> def learn_svd(V, initial_W):
    ...     U, _, _ = np.linalg.svd(V, full_matrices=False)
    ...     return np.abs(U[:, : initial_W.shape[1]])
    >>> hv.register_learning_rule("svd", learn_svd)
    >>> recipe = replace(hv.RECIPES["paper"], rule="svd", views=1)
    >>> hv.train("built-in", recipe=recipe).layers[1].profiles.shape
    (10, 4, 5, 5)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,32}", name):
        raise InputError(
            f"name must be 1 to 32 letters, digits, hyphens or underscores, got {name!r}"
        )
    if name in _BUILTIN_NAMES:
        raise InputError(
            f"name must not be a built-in rule ({', '.join(_BUILTIN_NAMES)}), got {name!r}"
        )
    if not callable(function):
        raise InputError(f"function must be callable, got {type(function).__name__}")
    RULES[name] = FactorizationMethod(name, partial(_factorize_with_function, name, function))


def validate_learning_rule(name: str) -> None:
    """Raise `UnregisteredNameError` unless `name` is a built-in or registered rule."""
    if not isinstance(name, str) or name not in RULES:
        raise UnregisteredNameError("rule", name, RULES, "register_learning_rule")


def _factorize_with_function(
    name: str, function: BasisFunction, problem: FactorizationProblem
) -> Iterator[Factors]:
    """Yield the factors of each W that the registered `function` returns or yields."""
    result, w = function(problem.v.copy(), problem.initial_w.copy()), None
    for basis in result if isinstance(result, Iterator) else [result]:
        w = _validate_basis(name, basis, problem.initial_w.shape)
        yield Factors.from_basis(problem.v, w)
    if w is None:
        raise InputError(f"learning rule {name!r} must yield W at least once, got no iteration")


def _validate_basis(name: str, basis: object, shape: tuple[int, ...]) -> Array:
    """Return `basis` as a float64 matrix of `shape`, or raise `InputError` for rule `name`."""
    requirement = f"learning rule {name!r} must return W as"
    if not hasattr(basis, "__array__"):  # Such as None, or the tuple (W, H).
        raise InputError(f"{requirement} an array of shape {shape}, got {type(basis).__name__}")
    w = np.asarray(basis)
    if w.shape != shape or w.dtype.kind not in "biuf":
        raise InputError(
            f"{requirement} a real array of shape {shape}, got {w.dtype} of shape {w.shape}"
        )
    if not (np.isfinite(w).all() and w.any()):
        raise InputError(
            f"{requirement} finite values that are not all zero, got {w.min()} to {w.max()}"
        )
    return w.astype(np.float64)
