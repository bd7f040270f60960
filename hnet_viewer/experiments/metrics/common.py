"""Types that classification and detection metrics share."""

from dataclasses import dataclass
from typing import Literal, override

from hnet_viewer.arrays import Corners
from hnet_viewer.data.datasets.sample import Sample

type Metrics = dict[str, float]

_MISTAKE_TITLES = frozendict({"false alarm": "false positive", "miss": "false negative"})


@dataclass(frozen=True)
class Mistake:
    """One error of a model on a dataset.

    Attributes
    ----------
    sample : Sample
        The image on which the error occurred.
    kind : {"wrong class", "rejected", "false alarm", "miss"}
        "rejected" is a correct class below θ₃, "false alarm" a false positive, and "miss"
        a false negative.
    label : str
        The predicted class; for a miss, the true class.
    box : tuple of float or None
        (x0, y0, x1, y1) in the file's pixels after EXIF orientation. None if the whole
        image was classified.
    score : float or None
        The prediction's score. For a miss, the score of the candidate that would match at
        a lower θ₃, or None if there is none.
    """

    sample: Sample
    kind: Literal["wrong class", "rejected", "false alarm", "miss"]
    label: str
    box: Corners | None
    score: float | None

    @property
    def title(self) -> str:
        """The standard term for `kind`, for display."""
        return _MISTAKE_TITLES.get(self.kind, self.kind)

    @override
    def __repr__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.2f}"
        return f"<Mistake in {self.sample.name[-80:]!r}: {self.title} {self.label[:40]!r}{score}>"
