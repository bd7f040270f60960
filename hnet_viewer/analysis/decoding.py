"""How well the classes of a set of images separate at each stage of a network."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial

from hnet_viewer.analysis.linear_decoder import (
    Accuracy,
    assign_folds,
    cross_validate,
    validate_labels,
)
from hnet_viewer.analysis.representations import (
    StageExtractor,
    extract_stages,
    iter_gram_matrices,
    prepare_images,
)
from hnet_viewer.arrays import Array
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Progress, accepts_progress


@accepts_progress
def decode_layers(
    model: Model,
    images: Iterable[Array],
    labels: Iterable[Hashable],
    seed: int = 0,
    progress: Progress = None,
) -> dict[str, float]:
    """Measure how well a linear decoder reads the class from each stage of the network.

    The decoder is one-vs-rest ridge regression, tested by stratified 5-fold cross-validation.
    Its centering and penalty come from the training folds only. Identical images share a fold
    and count once.

    Parameters
    ----------
    model : Model
        The network, with its current parameters.
    images : iterable of array_like
        Up to 5,000 images of one object each, gray or color and of any sizes. Each is converted
        to gray and scaled to fit the detection window.
    labels : iterable of hashable
        The class of each image. They need not be classes of `model`. There must be at least two
        classes, each with at least two distinct images.
    seed : int, default 0
        Determines the folds.
    progress : callable or bool, optional
        Called with the completed fraction and the current activity. True shows a progress bar.

    Returns
    -------
    dict of str to float
        The balanced accuracy for "pixels", "S1", "C1", "S2", "C2" and "units". It is the mean
        recall of the classes, so chance is 1 / (number of classes) for any class sizes.

    Raises
    ------
    InputError
        If an image or the labels are invalid, or their numbers differ.

    Notes
    -----
    The features of "units" are each class's highest score at any position.
    The view-tuned units were trained with the labels of the model's classes, and the other
    stages without labels. So on those classes, the accuracy of "units" is not a fair comparison.

    Examples
    --------
    >>> stimuli = hv.create_varied_stimuli(shift=4, images_per_class=3)
    >>> accuracy = hv.decode_layers(hv.Model.default(), stimuli.images, stimuli.labels)
    >>> accuracy["C2"] > accuracy["pixels"]
    True
    """
    assert callable(progress)
    labels = validate_labels(labels)
    images = prepare_images(model, images)
    accuracies: dict[str, Accuracy] = {}
    for fraction in iter_stage_decoding(
        partial(extract_stages, model), images, labels, accuracies, seed
    ):
        progress(fraction, "Decoding the stages")
    return {stage: accuracy.value for stage, accuracy in accuracies.items()}


def iter_stage_decoding(
    extract: StageExtractor,
    images: Array,
    labels: Iterable[Hashable],
    accuracies: dict[str, Accuracy],
    seed: int = 0,
) -> Iterator[float]:
    """Store each stage's decoding accuracy in `accuracies`, and yield the progress.

    `extract` computes the stages for `images` (n, H, W).
    """
    folds = assign_folds(images, labels, seed)
    grams: dict[str, Array] = {}
    for fraction in iter_gram_matrices(extract, images, grams):
        yield fraction / 2
    for index, (stage, gram) in enumerate(grams.items()):
        yield 0.5 + index / len(grams) / 2
        accuracies[stage] = cross_validate(gram, folds)
