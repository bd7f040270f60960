"""Feature inversion: the reconstruction of an image from the activations of one layer."""

from collections.abc import Iterator, Sequence

import numpy as np

from hnet_viewer.analysis.optimizer import (
    DEFAULT_STEP_COUNT,
    ImageOptimizer,
    OptimizerSettings,
    check_image_shape,
    create_initial_image,
    run_to_completion,
)
from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import convert_to_image, resize_image
from hnet_viewer.errors import InputError
from hnet_viewer.network.forward import (
    AblatedPlanes,
    LayerConfig,
    compute_features,
    configure_layers,
)
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Progress, accepts_progress

_LAYER_NAMES = ("C1", "C2")
_LEARNING_RATE, _GRADIENT_BLUR = 0.04, 0.8
_ACTIVE_VARIATION_WEIGHT, _INACTIVE_VARIATION_WEIGHT = 0.15, 3.0
"""The total variation weight where the target is active, and its increase where it is not.

Without the increase, a plain background fills with a maze pattern.
"""
_ACTIVITY_SCALE = 0.3
"""The activity, relative to its mean, at which that increase has fallen to 1/e."""


@accepts_progress
def reconstruct_image(
    model: Model,
    image: Array,
    layer: str = "C1",
    seed: int = 0,
    *,
    step_count: int = DEFAULT_STEP_COUNT,
    muted: AblatedPlanes = frozenset(),
    progress: Progress = None,
) -> Array:
    """Reconstruct an image from its activations in one layer, by gradient descent from noise.

    Only the activations and the shape of `image` are used. They do not determine its brightness,
    its contrast or the polarity of its edges, so the result is near mid-gray, of low contrast, and
    has edges of either polarity.

    Parameters
    ----------
    model : Model
        A model with Gaussian or max pooling.
    image : array_like
        An image, as for `Model.detect`, with sides of at most 1024 px. It is not rescaled.
    layer : {"C1", "C2"}, default "C1"
        The complex cells whose activations are matched.
    seed : int, default 0
        The seed of the initial noise.
    step_count : int, default 250
        The number of gradient steps.
    muted : frozenset of (int, int), optional
        Planes to ablate, as for `Model.run`.
    progress : callable or bool, optional
        Called with (fraction, activity) after each step. True shows a progress bar.

    Returns
    -------
    ndarray
        float32 (H, W) in 0..1, with the height and width of `image`.

    Raises
    ------
    InputError
        If an argument is invalid, `image` is too large, or the model has a registered pooling
        function.

    Examples
    --------
    >>> image = hv.sample_photograph("cat")[:48, :64]
    >>> hv.reconstruct_image(hv.Model.default(), image, layer="C2", step_count=20).shape
    (48, 64)
    """
    assert callable(progress)
    if layer not in _LAYER_NAMES:
        raise InputError(f"layer must be one of {', '.join(_LAYER_NAMES)}, got {layer!r}")
    image = convert_to_image(image)
    check_image_shape(image.shape)
    layers = model.layers[: _LAYER_NAMES.index(layer) + 1]
    network = configure_layers(layers, model.parameters, muted)
    target = compute_features(image, network)
    iterates = iter_reconstructions(target, image.shape, network, seed, step_count)
    return run_to_completion(iterates, step_count, progress)


def iter_reconstructions(
    target: Array,
    shape: tuple[int, ...],
    network: Sequence[LayerConfig],
    seed: int,
    step_count: int,
) -> Iterator[Array]:
    """Yield an image of `shape` after each step of minimizing ½‖C − `target`‖² + total variation.

    C is the output of the feature layers `network`.
    """
    activity = target.sum(0)
    inactivity = np.exp(-activity / (_ACTIVITY_SCALE * activity.mean() or 1))
    weights = _ACTIVE_VARIATION_WEIGHT + _INACTIVE_VARIATION_WEIGHT * inactivity
    settings = OptimizerSettings(
        _LEARNING_RATE, _GRADIENT_BLUR, resize_image(weights, shape[1], shape[0])
    )
    optimizer = ImageOptimizer(create_initial_image(shape, seed), network, settings, step_count)
    for _ in range(step_count):
        optimizer.apply_gradient(optimizer.run_network() - target)
        yield optimizer.image


def compute_correlation(first: Array, second: Array) -> float | None:
    """Return the Pearson correlation of two arrays' elements, or None if either is constant."""
    if not (np.ptp(first) and np.ptp(second)):
        return None
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])
