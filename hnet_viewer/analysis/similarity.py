"""Representational similarity: which images each stage of the network treats as alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import override

import numpy as np

from hnet_viewer.analysis.embedding import compute_embedding
from hnet_viewer.analysis.representations import (
    compute_gram_matrices,
    extract_stages,
    prepare_images,
)
from hnet_viewer.arrays import Array
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Progress, accepts_progress

_MIN_RELATIVE_VARIANCE = 1e-6  # Below this, the rounding error of a float32 Gram matrix dominates.


@dataclass(frozen=True, eq=False)
class StageSimilarity:
    """The similarities among a set of images at one stage.

    Attributes
    ----------
    matrix : ndarray
        Shape (n, n): the cosine similarity of the activations, after subtracting their mean over
        the images. It is NaN for an image whose activations equal that mean.
    """

    matrix: Array

    @staticmethod
    def from_gram(gram: Array) -> StageSimilarity:
        """Return the similarities of the samples whose inner products are `gram` (n, n)."""
        means = gram.mean(axis=0, dtype=float)
        centered = gram - means - means[:, None] + means.mean()
        variances = centered.diagonal()
        is_defined = variances > _MIN_RELATIVE_VARIANCE * gram.diagonal().max()
        norms = np.sqrt(np.where(is_defined, variances, np.nan))
        return StageSimilarity((centered / np.outer(norms, norms)).clip(-1, 1))

    @cached_property
    def embedding(self) -> Array:
        """The t-SNE of `matrix`, shape (n, 2). It is computed on first use, in O(n²) per step."""
        return compute_embedding(self.matrix)

    @override
    def __repr__(self) -> str:
        return f"<StageSimilarity of {len(self.matrix)} images>"


@accepts_progress
def measure_similarity(
    model: Model, images: Iterable[Array], progress: Progress = None
) -> dict[str, StageSimilarity]:
    """Compute the similarity matrix and 2-D embedding of images at each stage of the network.

    Parameters
    ----------
    model : Model
        The network, with its current parameters.
    images : iterable of array_like
        From 2 to 5,000 images, as for `decode_layers`.
    progress : callable or bool, optional
        Called with the completed fraction and the current activity. True shows a progress bar.

    Returns
    -------
    dict of str to StageSimilarity
        For "pixels", "S1", "C1", "S2", "C2" and "units". Each has a `matrix` (n, n) and an
        `embedding` (n, 2), in the order of `images`.

    Raises
    ------
    InputError
        If an image is invalid, or there are too few or too many.

    Examples
    --------
    >>> images = hv.create_varied_stimuli(images_per_class=2).images
    >>> c2 = hv.measure_similarity(hv.Model.default(), images)["C2"]
    >>> c2.matrix.shape, c2.embedding.shape
    ((40, 40), (40, 2))
    """
    assert callable(progress)
    grams = compute_gram_matrices(
        partial(extract_stages, model),
        prepare_images(model, images),
        lambda fraction: progress(fraction, "Computing activations"),
    )
    return {stage: StageSimilarity.from_gram(gram) for stage, gram in grams.items()}
