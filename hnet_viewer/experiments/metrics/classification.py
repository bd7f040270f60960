"""Accuracy, acceptance rate and confusion matrix, for images with one label each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.io.pixels import fit_size
from hnet_viewer.data.preparation.views import PATCH_SIZE, letterbox_view
from hnet_viewer.experiments.metrics.common import Metrics, Mistake
from hnet_viewer.experiments.metrics.curves import THRESHOLDS, create_threshold_chart
from hnet_viewer.experiments.metrics.specs import METRIC_SPECS
from hnet_viewer.experiments.report import Chart, ConfusionMatrix
from hnet_viewer.network.model import Model


class SamplePrediction(NamedTuple):
    """The top-1 prediction for one sample."""

    sample: Sample
    label: str
    score: float
    is_acceptable: bool
    """False for an image that is rejected at every θ₃, such as a blank one."""
    thumbnail: Array

    def is_accepted(self, theta3: float) -> bool:
        """Return whether the prediction passes the threshold `theta3`."""
        return self.is_acceptable and self.score >= theta3


def classify_sample(permissive_model: Model, sample: Sample, image: Array) -> SamplePrediction:
    """Classify `image`, the pixels of `sample`, and attach a thumbnail.

    `permissive_model` has the lowest θ₃, so it rejects only what every θ₃ rejects.
    """
    classification = permissive_model.classify(image)
    width, height = fit_size(image.shape[1], image.shape[0], PATCH_SIZE)
    resized_image = resize_image(image, width, height)
    view = letterbox_view(resized_image, np.ones_like(resized_image), (0, 0, width, height))
    thumbnail = view[..., 0].copy()
    return SamplePrediction(
        sample, classification.label, classification.score, not classification.rejected, thumbnail
    )


@dataclass(frozen=True, eq=False)
class ClassificationResults:
    """Predictions for a set of images, from which metrics at any θ₃ are computed."""

    classes: tuple[str, ...]
    """The classes that are scored. Images of other classes should be rejected."""
    image_results: tuple[SamplePrediction, ...]

    @override
    def __repr__(self) -> str:
        return f"<ClassificationResults: {format_count(len(self.image_results), 'image')}>"

    def compute_metrics(self, theta3: float) -> Metrics:
        """Return the overall accuracy and acceptance rates at `theta3`."""
        metrics = _compute_rates(self._scored_results, theta3)
        if others := [
            result for result in self.image_results if result.sample.label not in self.classes
        ]:
            metrics["others accepted"] = _compute_rates(others, theta3)["accepted"]
        return metrics

    def compute_class_metrics(self, theta3: float) -> dict[str, Metrics]:
        """Return the metrics at `theta3` of each class that has images."""
        groups: dict[str | None, list[SamplePrediction]] = {}
        for result in self._scored_results:
            groups.setdefault(result.sample.label, []).append(result)
        return {
            name: _compute_rates(groups[name], theta3) for name in self.classes if name in groups
        }

    def list_mistakes(self, theta3: float) -> list[Mistake]:
        """Return the misclassified, wrongly rejected and wrongly accepted images at `theta3`."""
        mistakes = []
        for result in self.image_results:
            true_label, details = result.sample.label, (result.label, None, result.score)
            if true_label not in self.classes:
                if result.is_accepted(theta3):
                    mistakes.append(Mistake(result.sample, "false alarm", *details))
            elif result.label != true_label:
                mistakes.append(Mistake(result.sample, "wrong class", *details))
            elif not result.is_accepted(theta3):
                mistakes.append(Mistake(result.sample, "rejected", *details))
        return mistakes

    @cached_property
    def charts(self) -> tuple[Chart, ...]:
        """The acceptance rates against θ₃; empty if no image has a scored class."""
        if not self._scored_results:
            return ()
        scores = np.array(
            [result.score if result.is_acceptable else -np.inf for result in self._scored_results]
        )
        is_correct = np.array(
            [result.label == result.sample.label for result in self._scored_results]
        )
        accepted = scores >= THRESHOLDS[:, None]
        masks = {"accepted": accepted, "right and accepted": accepted & is_correct}
        series = {METRIC_SPECS[key].title: mask.mean(axis=1) for key, mask in masks.items()}
        return (create_threshold_chart(series),)

    @cached_property
    def confusion(self) -> ConfusionMatrix:
        """The confusion matrix of the top-1 predictions, whether accepted or not."""
        labels = tuple(
            dict.fromkeys([*self.classes, *sorted(result.label for result in self._scored_results)])
        )
        predictions = (
            (labels.index(result.sample.label), labels.index(result.label), result.thumbnail)
            for result in self._scored_results
        )
        return ConfusionMatrix.from_predictions(labels, predictions)

    @cached_property
    def _scored_results(self) -> list[SamplePrediction]:
        """The results whose true label is one of `classes`."""
        return [result for result in self.image_results if result.sample.label in self.classes]


def _compute_rates(predictions: list[SamplePrediction], theta3: float) -> Metrics:
    """Return the fractions that are correct, accepted at `theta3`, and both; {} if empty."""
    if not predictions:
        return {}
    is_correct = np.array([item.label == item.sample.label for item in predictions])
    accepted = np.array([item.is_accepted(theta3) for item in predictions])
    masks = {
        "accuracy": is_correct,
        "accepted": accepted,
        "right and accepted": is_correct & accepted,
    }
    return {key: float(mask.mean()) for key, mask in masks.items()}
