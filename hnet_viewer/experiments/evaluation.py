"""Evaluation of a model on a labeled dataset: classification or detection metrics."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.dataset import Dataset, collect_class_names, describe_samples
from hnet_viewer.data.datasets.loader import DatasetSource, read_dataset
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import describe_unreadable, format_count, format_names
from hnet_viewer.data.io.batch_reading import map_collecting_errors
from hnet_viewer.display.text import escape_controls
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.metrics.classification import ClassificationResults, classify_sample
from hnet_viewer.experiments.metrics.common import Metrics, Mistake
from hnet_viewer.experiments.metrics.detection import DetectionResults, match_candidates
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, compute_fingerprint
from hnet_viewer.experiments.report import EVALUATION_REPORT, Report
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import (
    Progress,
    ProgressCallback,
    accepts_progress,
    ignore_progress,
    scale_progress,
)

_REPR_METRICS = ("accuracy", "precision", "recall", "AP50")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`.

    It stores every prediction with its score, so `at` can change θ₃ without rerunning the
    model.

    Attributes
    ----------
    dataset : Dataset
        The dataset.
    split : str
        Name of the split that was scored.
    model : Model
        The model as it was passed.
    theta3 : float
        The threshold for all metrics. It overrides the model's θ₃.
    scores : ClassificationResults or DetectionResults
        The predictions for each image.
    dataset_fingerprint : str
        A hash of the pixels and annotations that were scored.
    failures : tuple of str
        The error message of each image that could not be read and was skipped.
    """

    dataset: Dataset
    split: str
    model: Model
    theta3: float
    scores: ClassificationResults | DetectionResults
    dataset_fingerprint: str
    failures: tuple[str, ...] = ()

    @override
    def __repr__(self) -> str:
        images = format_count(len(self.scores.image_results), "image")
        metrics = "".join(
            f", {key}={self.figures[key]:.3g}" for key in _REPR_METRICS if key in self.figures
        )
        return (
            f"<Evaluation on {self.dataset.name[:60]!r}: {images}, theta3={self.theta3:g}{metrics}>"
        )

    def at(self, theta3: float) -> Evaluation:
        """Return this evaluation at another threshold, without rerunning the model.

        Parameters
        ----------
        theta3 : float
            The new θ₃.

        Returns
        -------
        Evaluation
            A copy whose metrics and mistakes use `theta3`.

        Raises
        ------
        InputError
            If `theta3` is outside the parameter's range.
        """
        return replace(self, theta3=PARAMETER_SPECS["theta3"].validate_value(theta3))

    @property
    def labels(self) -> tuple[str, ...]:
        """The model's class names."""
        return self.model.labels

    @cached_property
    def provenance(self) -> Provenance:
        """The model, parameters and data that this result was computed from."""
        record = ModelRecord.from_model(self.model)
        record = replace(record, parameters=record.parameters | {"theta3": self.theta3})
        scored_count = len(self.scores.image_results)
        total_count = len(self.dataset.splits[self.split])
        size = format_count(total_count, "image")
        if scored_count < total_count:
            size = f"{scored_count:,} of {size}"
        dataset = f"{self.dataset.name} ({self.split} split, {size})"
        return Provenance((record,), dataset, self.dataset_fingerprint, self.model.recipe.seed)

    @cached_property
    def figures(self) -> Metrics:
        """The overall metrics at `theta3`, as a dict from name to value.

        Classification has "accuracy" (top-1, at any θ₃), "accepted" (the fraction that reaches
        θ₃), "right and accepted" and, with images of unknown classes, "others accepted".
        Detection has "precision", "recall", "recall = precision" (the break-even point),
        "AP50", "AP" and "false alarms per picture" (false positives per image).
        Without any detection, "precision" is undefined, which is NaN.
        """
        return self.scores.compute_metrics(self.theta3)

    @cached_property
    def by_class(self) -> dict[str, Metrics]:
        """The metrics of each class that has ground truth, as a dict from label to metrics."""
        return self.scores.compute_class_metrics(self.theta3)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """The errors at `theta3`, as a list of `Mistake` in the order of the images."""
        return self.scores.list_mistakes(self.theta3)

    @property
    def unknown(self) -> tuple[str, ...]:
        """The split's classes that the model lacks. Accuracy, precision and recall omit them."""
        classes = collect_class_names(self.dataset.splits[self.split])
        return tuple(label for label in classes if label not in self.labels)

    @cached_property
    def report(self) -> Report:
        """The metrics, curves and any confusion matrix, for charts and CSV files."""
        details = {
            f"{label}: {name}": value
            for label, metrics in self.by_class.items()
            for name, value in metrics.items()
        }
        metrics = {"θ₃": self.theta3, **self.figures, **details}
        return Report(
            EVALUATION_REPORT, self.scores.charts, metrics, self.scores.confusion, self.provenance
        )

    @cached_property
    def summary(self) -> str:
        """A few lines of text on what was scored, held out and skipped."""
        return self.format_summary(include_file_names=True)

    def format_summary(self, include_file_names: bool) -> str:
        """Return the text of `summary`.

        Without `include_file_names`, the dataset's notes are omitted, and duplicate and
        unreadable images are only counted.
        """
        classes = self.scores.classes
        description = describe_samples([result.sample for result in self.scores.image_results])
        lines = [f"{format_count(len(classes), 'class')}: {format_names(classes)}."]
        if self.split == "training":
            lines.append(
                f"Scored {description}. There is no test split, so the model may have been "
                "trained on them."
            )
        else:
            lines += [
                f"Scored the {self.split} split: {description}.",
                *self.dataset.describe_unused_splits(self.split),
            ]
        if isinstance(self.scores, ClassificationResults):
            lines.append("Accuracy ignores θ₃. An image is accepted if its top score reaches θ₃.")
        if self.unknown:
            lines.append(f"Not scored (not in the model): {format_names(self.unknown)}.")
        unlabeled = [label for label in self.labels if label not in classes]
        if unlabeled and isinstance(self.scores, DetectionResults):
            lines.append(f"Not scored (not in the dataset): {format_names(unlabeled)}.")
        if include_file_names:
            lines += [*self.dataset.notes, *describe_unreadable(self.failures)]
        else:
            lines += self.dataset.describe_duplicates(include_file_names=False)
            if self.failures:
                lines.append(f"Skipped {format_count(len(self.failures), 'unreadable image')}.")
        return "\n".join(map(escape_controls, lines))


@accepts_progress
def evaluate(model: Model, source: DatasetSource, progress: Progress = None) -> Evaluation:
    """Evaluate a model on a labeled dataset.

    The test split is scored; without one, the validation split; without either, all images.
    Images with a class label are classified. Images with boxes get a multi-scale search,
    scored by COCO-style average precision. Classes are matched by their exact names.

    Parameters
    ----------
    model : Model
        The model to evaluate, at its current parameters.
    source : path or dataset
        Anything that `read_dataset` accepts or returns.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    Evaluation
        The metrics (`figures`, `by_class`) and errors (`mistakes`) at the model's θ₃.

    Raises
    ------
    InputError
        If the dataset cannot be read, none of its images can be read, or the model has
        none of the split's classes.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((2, 64, 64))
    >>> evaluation = hv.evaluate(hv.Model.default(), (images, ["duck", "mug"]))
    >>> sorted(evaluation.figures)
    ['accepted', 'accuracy', 'right and accepted']
    >>> evaluation.at(0.8).theta3
    0.8
    """
    assert callable(progress)
    return deque(iterate_evaluations(model, source, progress), maxlen=1).pop()


def iterate_evaluations(
    model: Model, source: DatasetSource, progress: ProgressCallback = ignore_progress
) -> Iterator[Evaluation]:
    """Yield a cumulative `Evaluation` after each batch of images. Metrics are computed lazily."""
    dataset = read_dataset(source, scale_progress(progress, 0, 0.02))
    dataset = dataset.prepare_evaluation(scale_progress(progress, 0.02, 0.05))
    yield from score_dataset(model, dataset, scale_progress(progress, 0.05, 1))


def select_scored_classes(model: Model, dataset: Dataset) -> tuple[str, ...]:
    """Return the common classes. Raise `InputError` if the scored split has none of them."""
    split, samples = list(dataset.splits.items())[-1]
    classes = tuple(label for label in dataset.classes if label in model.labels)
    if not set(classes).intersection(present := collect_class_names(samples)):
        raise InputError(
            f"{dataset.name}: the model has none of the classes in the {split} split "
            f"({format_names(present, 5) or 'none'}); its classes are "
            f"{format_names(model.labels, 5)}"
        )
    return classes


def score_dataset(
    model: Model,
    dataset: Dataset,
    progress: ProgressCallback = ignore_progress,
    load_image: Callable[[Sample], Array] = Sample.image,
) -> Iterator[Evaluation]:
    """Score the last split of `dataset`, and yield a cumulative `Evaluation` after each batch."""
    split, samples = list(dataset.splits.items())[-1]
    classes = select_scored_classes(model, dataset)
    permissive_model = model.with_parameters(theta3=PARAMETER_SPECS["theta3"].minimum)
    results_type = (
        ClassificationResults if any(sample.label for sample in samples) else DetectionResults
    )

    def evaluate_sample(sample: Sample) -> tuple[Any, str]:
        image = load_image(sample)
        checksum = f"{zlib.crc32(np.ascontiguousarray(image).data)} {sample.label} {sample.boxes}"
        if results_type is ClassificationResults:
            return classify_sample(permissive_model, sample, image), checksum
        candidates = ((p.label, p.score, p.box) for p in model.search(image))
        return match_candidates(sample, candidates, classes), checksum

    results, failures, fingerprint = tuple[Any, ...](), tuple[str, ...](), ""
    for completed, failed in map_collecting_errors(evaluate_sample, samples, progress):
        results, failures = (*results, *(result for result, _ in completed)), (*failures, *failed)
        for _, checksum in completed:
            fingerprint = compute_fingerprint(fingerprint, checksum)
        if results:
            scores = results_type(classes, results)
            yield Evaluation(
                dataset, split, model, model.parameters.theta3, scores, fingerprint, failures
            )
    if not results:
        raise InputError(f"{dataset.name}: none of its images can be read: {failures[0]}")
