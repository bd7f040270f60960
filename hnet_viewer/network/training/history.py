"""The intermediate states of training, which a model stores for playback."""

from dataclasses import dataclass, field
from typing import override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError

SCORE_BINS = np.linspace(-0.6, 1.8, 49)
"""Bin edges of the score histograms."""


@dataclass(frozen=True, eq=False, repr=False)
class LearningStep:
    """The state of layer 2 after one iteration of dictionary learning.

    Attributes
    ----------
    iteration : int
        Number of iterations so far, from 1.
    profiles : ndarray, shape (P₂, P₁, h, w)
        The columns of W.
    errors : tuple of float
        ‖V − WH‖ / ‖V‖ after each iteration so far.
    w_sparseness, h_sparseness : float
        Mean Hoyer sparseness of the columns of W and of the rows of H.
    samples, reconstructions : ndarray, shape (n, P₁, h, w)
        A few training patches of C¹, and their approximations by WH.
    """

    iteration: int
    profiles: Array
    errors: tuple[float, ...]
    w_sparseness: float
    h_sparseness: float
    samples: Array
    reconstructions: Array

    @override
    def __repr__(self) -> str:
        return f"<LearningStep {self.iteration}: relative error {self.errors[-1]:.3f}>"


@dataclass(frozen=True, eq=False, repr=False)
class MiningRound:
    """The state of layer 3 in one round of hard-negative mining."""

    templates: Array
    """(classes, P₁, h, w): one unit of each of the first classes, back-projected to C¹."""
    score_histograms: Array
    """(2, bins): counts of positive and of negative samples in each of `SCORE_BINS`."""
    hard_negatives: Array
    """uint8 (n, h, w): the highest-scoring patches of the default clutter."""
    user_hard_negatives: Array | None = field(default=None, metadata={"exclude": True})
    """The same for the user's backgrounds. These are never saved."""

    @override
    def __repr__(self) -> str:
        return f"<MiningRound: {len(self.hard_negatives)} hard negatives>"

    def __post_init__(self) -> None:
        shapes = self.templates.ndim, self.score_histograms.shape, self.hard_negatives.ndim
        if shapes != (4, (2, len(SCORE_BINS) - 1), 3) or not self.templates.size:
            raise InputError(
                "templates, score_histograms and hard_negatives must have shapes "
                f"(n ≥ 1, P₁, h, w), (2, {len(SCORE_BINS) - 1}) and (m, h, w), got "
                f"{self.templates.shape}, {self.score_histograms.shape} and "
                f"{self.hard_negatives.shape}"
            )


@dataclass(frozen=True, eq=False, repr=False)
class TrainingHistory:
    """All dictionary-learning iterations and mining rounds of one training run."""

    profiles: Array
    """Layer-2 profiles, with shape (iterations, P₂, P₁, h, w)."""
    metrics: Array
    """(iterations, 3): the relative error, and the sparseness of W and of H."""
    samples: Array
    reconstructions: Array
    rounds: tuple[MiningRound, ...] = ()

    def __post_init__(self) -> None:
        count, shape = len(self.profiles), self.profiles.shape[2:]
        if not (
            (self.profiles.ndim, self.metrics.shape) == (5, (count, 3))
            and self.samples.shape[1:] == shape
            and self.reconstructions.shape == (count, *self.samples.shape)
            and self.reconstructions.size
        ):
            raise InputError(
                "profiles, metrics, samples and reconstructions must have non-empty shapes "
                "(T, P₂, P₁, h, w), (T, 3), (n, P₁, h, w) and (T, n, P₁, h, w), got "
                f"{self.profiles.shape}, {self.metrics.shape}, {self.samples.shape} and "
                f"{self.reconstructions.shape}"
            )

    @override
    def __repr__(self) -> str:
        return f"<TrainingHistory: iterations={len(self.profiles)}, rounds={len(self.rounds)}>"

    @staticmethod
    def from_steps(steps: list[LearningStep], rounds: list[MiningRound]) -> TrainingHistory:
        """Stack the arrays of `steps`, which must not be empty, and attach `rounds`."""
        return TrainingHistory(
            np.stack([step.profiles for step in steps], dtype=np.float32),
            np.array([(s.errors[-1], s.w_sparseness, s.h_sparseness) for s in steps]),
            steps[0].samples,
            np.stack([step.reconstructions for step in steps], dtype=np.float32),
            tuple(rounds),
        )

    @property
    def steps(self) -> tuple[LearningStep, ...]:
        """One `LearningStep` per iteration."""
        errors = tuple(self.metrics[:, 0].tolist())
        return tuple(
            LearningStep(
                n + 1, self.profiles[n], errors[: n + 1], w, h, self.samples, reconstructions
            )
            for n, ((_, w, h), reconstructions) in enumerate(
                zip(self.metrics, self.reconstructions, strict=True)
            )
        )
