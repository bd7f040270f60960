"""Images optimized for the output layer: activation maximization and adversarial examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import override

import numpy as np

from hnet_viewer.analysis.optimizer import (
    DEFAULT_STEP_COUNT,
    ImageOptimizer,
    OptimizerSettings,
    create_initial_image,
    run_to_completion,
)
from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.errors import InputError, check_integer
from hnet_viewer.network.classification import (
    Classification,
    get_patch_shape,
    letterbox_image,
    score_features,
)
from hnet_viewer.network.equations import classify_scores
from hnet_viewer.network.forward import (
    AblatedPlanes,
    LayerConfig,
    compute_features,
    compute_window_shape,
    configure_layers,
    get_output_layer,
)
from hnet_viewer.network.layers import OutputLayer, pad_to_window
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Progress, accepts_progress

_MAXIMIZATION_SETTINGS = OptimizerSettings(learning_rate=0.02, gradient_blur=0.8)
_ATTACK_SETTINGS = OptimizerSettings(learning_rate=0.01)
_INITIAL_RADIUS = 3 / 255
_RADIUS_GROWTH, _RADIUS_DECAY = 1.04, 0.94
"""The factors on the largest allowed RMS change after a failed and a successful step."""
_SCORE_MARGIN = 0.01
"""The minimum lead of the new class over the original one, so that it shows in two decimals."""


@dataclass(frozen=True, eq=False)
class AdversarialExample:
    """The result of `find_adversarial_image`.

    Attributes
    ----------
    original, image : ndarray
        The input fitted to the model's window, and the changed image. Both are float32 (h, w)
        in multiples of 1/255, so an 8-bit file stores them exactly.
    before, after : Classification
        The classifications of `original` and `image`.
    is_flipped : bool
        Whether `image` is accepted as another class. If not, it is the last attempt.

    Examples
    --------
    >>> image = hv.sample_photograph("cat")
    >>> example = hv.find_adversarial_image(hv.Model.default(), image, step_count=5)
    >>> (example.image - example.original).shape
    (64, 64)
    """

    original: Array
    image: Array
    before: Classification
    after: Classification
    is_flipped: bool

    @property
    def rms_change(self) -> float:
        """The root mean square of `image` − `original`, on the scale 0..1."""
        return _compute_rms(self.image - self.original)

    @override
    def __repr__(self) -> str:
        before, after = ("rejected" if c.rejected else c.label for c in (self.before, self.after))
        return (
            f"<AdversarialExample: {before!r} -> {after!r}, flipped {self.is_flipped}, "
            f"RMS change {255 * self.rms_change:.1f}/255>"
        )


@accepts_progress
def maximize_unit(
    model: Model,
    unit: int | str,
    seed: int = 0,
    *,
    step_count: int = DEFAULT_STEP_COUNT,
    muted: AblatedPlanes = frozenset(),
    progress: Progress = None,
) -> Array:
    """Find an image that maximizes the response of a view-tuned unit, by gradient ascent.

    The result scores far higher than any real object. It is an adversarial example, not a
    picture of what the unit represents.

    Parameters
    ----------
    model : Model
        A model with Gaussian or max pooling.
    unit : int or str
        The zero-based index of a unit in `model.output_layer`, or a label, which selects the
        first unit of that class.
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
        float32 in 0..1, of shape `model.window_shape`.

    Raises
    ------
    InputError
        If an argument is invalid, or the model has a registered pooling function.

    Examples
    --------
    >>> model = hv.Model.default()
    >>> model.classify(hv.maximize_unit(model, "duck", step_count=30)).label
    'duck'
    """
    assert callable(progress)
    if isinstance(unit, str):
        unit = int(model.output_layer.class_offsets[model.get_class_index(unit)])
    check_integer("unit", unit, 0, len(model.output_layer.profiles) - 1)
    network = configure_layers(model.layers, model.parameters, muted)
    iterates = iter_maximized_images(network, unit, seed, step_count)
    return run_to_completion(iterates, step_count, progress)


def iter_maximized_images(
    network: Sequence[LayerConfig], unit: int, seed: int, step_count: int
) -> Iterator[Array]:
    """Yield the image after each step of maximizing Ŝ³ of the output `unit` of `network`."""
    image = create_initial_image(compute_window_shape(network), seed)
    optimizer = ImageOptimizer(image, network[:-1], _MAXIMIZATION_SETTINGS, step_count)
    gradient = -get_output_layer(network).profiles[unit]
    for _ in range(step_count):
        optimizer.run_network()
        optimizer.apply_gradient(gradient)
        yield optimizer.image


@accepts_progress
def find_adversarial_image(
    model: Model,
    image: Array,
    target: str | None = None,
    *,
    step_count: int = DEFAULT_STEP_COUNT,
    muted: AblatedPlanes = frozenset(),
    progress: Progress = None,
) -> AdversarialExample:
    """Search for the least change of an image that makes the model accept it as another class.

    Projected gradient descent limits the RMS change to a radius that shrinks after each success
    and grows after each failure. Each candidate is rounded to 8 bits and checked with
    `Model.classify`. The result is the smallest change found, an upper bound on the least one.

    Parameters
    ----------
    model : Model
        A model with Gaussian or max pooling.
    image : array_like
        An image of one object, as for `Model.classify`. It is first fitted to the window.
    target : str, optional
        The label to obtain. By default, any other than that of `image`.
    step_count : int, default 250
        The number of gradient steps.
    muted : frozenset of (int, int), optional
        Planes to ablate, as for `Model.run`.
    progress : callable or bool, optional
        Called with (fraction, activity) after each step. True shows a progress bar.

    Returns
    -------
    AdversarialExample
        Its `is_flipped` is False if the search failed.

    Raises
    ------
    InputError
        If an argument is invalid, there is no other class to obtain, or the model has a
        registered pooling function.

    Examples
    --------
    >>> model = hv.Model.default()
    >>> image = hv.sample_photograph("cat")
    >>> hv.find_adversarial_image(model, image, "duck", step_count=60).after.label
    'duck'
    """
    assert callable(progress)
    network = configure_layers(model.layers, model.parameters, muted)
    target_index = None if target is None else model.get_class_index(target)
    patch = letterbox_image(convert_to_image(image), get_patch_shape(network))
    classify = partial(model.classify, muted=muted)
    iterates = iter_adversarial_examples(patch, network, classify, target_index, step_count)
    return run_to_completion(iterates, step_count, progress)


def iter_adversarial_examples(
    image: Array,
    network: Sequence[LayerConfig],
    classify: Callable[[Array], Classification],
    target: int | None,
    step_count: int,
) -> Iterator[AdversarialExample]:
    """Yield after each step the smallest change of `image` that flips `classify`, if there is one.

    Until then, yield the current attempt. `target` is the index of the class to obtain, or None
    for any other class.
    """
    units, original = get_output_layer(network), round_to_8_bits(image)
    # The rectification has no gradient on a uniform region, so the search starts with noise.
    start = (original + (create_initial_image(original.shape, 0) - 0.5) / 4).clip(0, 1)
    optimizer = ImageOptimizer(start, network[:-1], _ATTACK_SETTINGS, step_count)
    before = classify(original)
    source = None if before.rejected else int(before.scores.argmax())
    candidates = range(units.plane_count) if target is None else [target]
    if not (targets := [index for index in candidates if index != source]):
        raise InputError(
            f"target must be a class of the model other than {before.label!r}, the class of image"
        )
    best, radius = AdversarialExample(original, original, before, before, False), _INITIAL_RADIUS
    for _ in range(step_count):
        rounded = round_to_8_bits(optimizer.image)
        after = classify(rounded)
        winner = int(after.scores.argmax())
        has_margin = source is None or after.score - after.scores[source] >= _SCORE_MARGIN
        is_flipped = bool(winner in targets and has_margin and not after.rejected)
        attempt = replace(best, image=rounded, after=after, is_flipped=is_flipped)
        if not best.is_flipped or (is_flipped and attempt.rms_change < best.rms_change):
            best = attempt
        yield best
        c2 = optimizer.run_network(rounded)
        gradient = -_get_score_gradient(units, max(targets, key=after.scores.__getitem__), c2)
        if not after.rejected and not is_flipped:
            rival = source if winner in targets and source is not None else winner
            gradient += _get_score_gradient(units, rival, c2)
        optimizer.apply_gradient(gradient)
        radius = min(radius * (_RADIUS_DECAY if is_flipped else _RADIUS_GROWTH), 1)
        change = optimizer.image - original
        optimizer.image = original + change * (radius / max(_compute_rms(change), radius))


def classify_window(
    image: Array, network: Sequence[LayerConfig], labels: Sequence[str], threshold: float
) -> Classification:
    """Classify the window-sized `image` (Eq. 4 and 5) without rescaling or segmenting it."""
    c2 = compute_features(image, network[:-1])
    scores = score_features(c2, network)
    winner, rejected = classify_scores(scores, threshold)
    return Classification(labels[winner], float(scores[winner]), rejected or not c2.any(), scores)


def _get_score_gradient(units: OutputLayer, class_index: int, c2: Array) -> Array:
    """Return the gradient of a class's score with respect to `c2`: its best unit's weights."""
    unit = units.score_windows(class_index, pad_to_window(c2, units.window)[None]).argmax()
    return pad_to_window(units.profiles[units.class_offsets[class_index] + unit], c2.shape[1:])


def round_to_8_bits(image: Array) -> Array:
    """Return `image` rounded to multiples of 1/255."""
    return np.asarray(np.rint(image * 255) / 255)


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
