"""Classification accuracy against the number of ablated planes, without a refit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError, check_integer
from hnet_viewer.experiments.robustness import Perturbation, create_trials, render_trials
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.layers import crop_with_padding
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Progress, accepts_progress

IMAGE_COUNT = 60
ORDER_COUNT = 5
MAX_POINT_COUNT = 7
_MAX_ORDER_COUNT = 1000


class LabeledPatches(NamedTuple):
    """Window-sized images of a model's own classes on clutter."""

    images: Array
    class_indices: Array
    has_training_views: bool


@dataclass(frozen=True, eq=False)
class AblationCurve:
    """The result of `measure_ablation`.

    Attributes
    ----------
    layer : int
        1 or 2.
    counts : ndarray
        The numbers of ablated planes, from 0 to all.
    orders : ndarray
        Shape (orders, planes): the zero-based planes, in the order of their ablation.
    accuracies : ndarray
        Shape (orders, counts): the fraction of images whose own class has the highest score
        (Eq. 4). It is NaN for a model of one class.
    accepted_accuracies : ndarray
        Likewise, but that score must also reach θ₃ (Eq. 5).
    """

    layer: int
    counts: Array
    orders: Array
    accuracies: Array
    accepted_accuracies: Array

    @override
    def __repr__(self) -> str:
        return (
            f"<AblationCurve of layer {self.layer}: {len(self.orders)} orders, "
            f"0 to {self.counts[-1]} planes>"
        )


@accepts_progress
def measure_ablation(
    model: Model,
    layer: int,
    order_count: int = ORDER_COUNT,
    seed: int = 0,
    progress: Progress = None,
) -> AblationCurve:
    """Ablate the planes of a layer in random orders, and measure classification accuracy.

    An ablated plane's Ŝ is set to 0, so the other planes compete without it. Nothing is refitted.
    The images show the model's classes on clutter: built-in objects in held-out views, and other
    classes in their training views, which is optimistic.

    Parameters
    ----------
    model : Model
        The network, with its current parameters.
    layer : {1, 2}
        The layer whose planes are ablated.
    order_count : int, default 5
        The number of random orders, from 1 to 1,000.
    seed : int, default 0
        Determines the images and the orders.
    progress : callable or bool, optional
        Called with the completed fraction and the current activity. True shows a progress bar.

    Returns
    -------
    AblationCurve

    Raises
    ------
    InputError
        If an argument is out of range, or the model does not contain its training views.

    Examples
    --------
    >>> curve = hv.measure_ablation(hv.Model.default(), layer=1, order_count=1)
    >>> int(curve.counts[-1]), round(float(curve.accuracies[0, -1]), 2)
    (6, 0.05)
    """
    assert callable(progress)
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, got {type(model).__name__}")
    check_integer("layer", layer, 1, 2)
    check_integer("order_count", order_count, 1, _MAX_ORDER_COUNT)
    check_integer("seed", seed, 0, 2**32)
    patches, curves = create_patches(model, seed), list[AblationCurve]()
    for fraction, curve in iter_ablation_curves(model, patches, layer, order_count, seed):
        progress(fraction, "Ablating planes")
        curves += [curve] if curve else []
    return curves[-1]


def iter_ablation_curves(
    model: Model, patches: LabeledPatches, layer: int, order_count: int, seed: int = 0
) -> Iterator[tuple[float, AblationCurve | None]]:
    """Yield the completed fraction after each measurement, with the curve after each order."""
    plane_count = model.layers[layer - 1].plane_count
    counts = np.unique(np.linspace(0, plane_count, MAX_POINT_COUNT).round().astype(int))
    rng = np.random.default_rng([seed, layer])
    orders = np.array([rng.permutation(plane_count) for _ in range(order_count)])
    measured: dict[AblatedPlanes, tuple[float, float]] = {}
    rows: list[list[tuple[float, float]]] = []
    for order in orders.tolist():
        rows.append(row := list[tuple[float, float]]())
        for count in counts:
            yield (len(rows) - 1 + len(row) / len(counts)) / order_count, None
            planes = frozenset((layer - 1, plane) for plane in order[:count])
            if planes not in measured:
                measured[planes] = measure_accuracies(model, patches, planes)
            row.append(measured[planes])
        curve = AblationCurve(layer, counts, orders[: len(rows)], *np.transpose(rows, (2, 0, 1)))
        yield len(rows) / order_count, curve


def create_patches(model: Model, seed: int = 0) -> LabeledPatches:
    """Render about `IMAGE_COUNT` objects, equally many per class, at their trained size."""
    count = max(IMAGE_COUNT // len(model.labels), 1) * len(model.labels)
    trials, (height, width) = create_trials(model, None, count, seed), model.window_shape
    images = []
    for trial in trials:
        scene = render_trials([trial], Perturbation())[0][None]
        top, left = (len(trial.background) - height) // 2, (len(trial.background) - width) // 2
        images.append(crop_with_padding(scene, top, left, (height, width), "edge")[0])
    classes = [model.get_class_index(trial.instance.object_class.label) for trial in trials]
    has_training_views = not all(trial.is_held_out for trial in trials)
    return LabeledPatches(np.stack(images), np.array(classes), has_training_views)


def measure_accuracies(
    model: Model, patches: LabeledPatches, planes: AblatedPlanes
) -> tuple[float, float]:
    """Return the top-1 accuracy with `planes` ablated, without and with rejection below θ₃."""
    scores = model.class_scores(patches.images, planes)
    is_correct = scores.argmax(axis=1) == patches.class_indices
    is_accepted = scores.max(axis=1) >= model.parameters.theta3
    accuracy = is_correct.mean() if len(model.labels) > 1 else np.nan
    return float(accuracy), float(np.mean(is_correct & is_accepted))
