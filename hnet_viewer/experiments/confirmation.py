"""Verification of context matches by the network, on regions aligned to the matched pose."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import override

from hnet_viewer.arrays import Array
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD
from hnet_viewer.context.matching.matches import Match
from hnet_viewer.network.classification import Classification
from hnet_viewer.network.model import Model

HINT = 0.3
"""Minimum match score that is worth passing to `confirmations`."""
_NETWORK_WEIGHT = 0.4  # The network's scores vary more than the matcher's.


@dataclass(frozen=True, eq=False)
class Confirmation:
    """A match, with the network's classification of its region.

    Attributes
    ----------
    match : Match
        The match that was verified.
    classification : Classification
        The network's result on the aligned region.
    score : float
        Weighted sum of both models' margins above their thresholds, for the match's label.
    """

    match: Match
    classification: Classification
    score: float

    @property
    def is_confirmed(self) -> bool:
        """Whether the combined `score` is positive."""
        return self.score > 0

    @override
    def __repr__(self) -> str:
        status = "confirmed" if self.is_confirmed else "not confirmed"
        return f"<Confirmation {self.match.label[:60]!r}: {status}, score {self.score:.2f}>"


def confirmations(model: Model, image: Array, matches: Iterable[Match]) -> list[Confirmation]:
    """Classify the aligned region of each match, and combine the scores of both models.

    A match is confirmed if (its score − 0.45) + 0.4 · (the network's score for its label −
    θ₃) is positive.

    Parameters
    ----------
    model : Model
        The network that classifies the regions.
    image : ndarray, shape (height, width)
        The image in which the matches were found.
    matches : iterable of Match
        Candidates, usefully those with a score of at least `HINT`. Their patterns must be
        cropped like the model's training views.

    Returns
    -------
    list of Confirmation
        One for each match whose label is a class of `model`, by descending score.

    Examples
    --------
    >>> from hnet_viewer.experiments.confirmation import confirmations
    >>> image = hv.opening_scene().image
    >>> matcher = hv.Matcher({"duck": hv.read_image("duck.png")})  # doctest: +SKIP
    >>> results = confirmations(hv.Model.default(), image, matcher.find(image))  # doctest: +SKIP
    """
    results = []
    for match in matches:
        if match.label in model.labels:
            classification = model.classify(match.upright(image))
            network_score = classification.scores[model.labels.index(match.label)]
            network_margin = float(network_score - model.parameters.theta3)
            score = match.score - DEFAULT_THRESHOLD + _NETWORK_WEIGHT * network_margin
            results.append(Confirmation(match, classification, score))
    return sorted(results, key=lambda result: -result.score)
