"""The interface between a sweep and its test data, and its implementation for the network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.loader import DatasetSource
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.experiments.evaluation import Evaluation
from hnet_viewer.experiments.evaluation_set import is_built_in, load_evaluation_set
from hnet_viewer.experiments.intervals import Interval, compute_intervals
from hnet_viewer.experiments.metrics.common import Metrics
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, compute_fingerprint
from hnet_viewer.network.model import Model
from hnet_viewer.progress import ProgressCallback, scale_progress

_DETECTION_METRICS = (
    "AP50", "recall", "precision", "recall = precision", "AP", "false alarms per picture",
)  # fmt: skip
_CLASSIFICATION_METRICS = ("accuracy", "right and accepted", "accepted")


class PointScores(NamedTuple):
    """The measurements at one point of a sweep."""

    metrics_by_seed: dict[int, Metrics]
    intervals: dict[str, Interval]
    provenance: Provenance
    """The inputs that all points share."""
    notes: tuple[str, ...] = ()
    image: Array | None = None
    image_title: str = ""


class SweepScorer(Protocol):
    """Test data, and the measurement of a model on it."""

    has_random_images: bool
    """Whether the images depend on the seed."""
    metric_names: tuple[str, ...]
    """The keys of the metrics, with the default first."""

    def score_point(
        self, values: Mapping[str, float], models: Mapping[int, Model], progress: ProgressCallback
    ) -> PointScores:
        """Measure `models`, by seed. They already have the network parameters in `values`."""


class EvaluationScorer:
    """Scores the network with `evaluate`, on the built-in scenes or on a dataset."""

    def __init__(
        self,
        model: Model,
        parameter_names: Sequence[str],
        source: DatasetSource,
        seeds: Sequence[int],
        progress: ProgressCallback,
    ) -> None:
        self.has_random_images = is_built_in(source)
        self._model_record = ModelRecord.from_model(model, parameter_names)
        self._first_set = load_evaluation_set(source, model, seeds[0], progress)
        self._other_sets = {
            seed: load_evaluation_set(source, model, seed)
            for seed in (seeds[1:] if self.has_random_images else ())
        }
        self._last_evaluations: dict[int, Evaluation] = {}
        labels = {sample.label for sample in self._first_set.samples}
        names: tuple[str, ...] = _DETECTION_METRICS
        if any(labels):
            names = _CLASSIFICATION_METRICS + ("others accepted",) * bool(labels - {*model.labels})
        if "theta3" in parameter_names:  # The first metric does not depend on θ₃.
            names = (names[1], names[0], *names[2:])
        self.metric_names = names

    def score_point(
        self, values: Mapping[str, float], models: Mapping[int, Model], progress: ProgressCallback
    ) -> PointScores:
        """Evaluate each of `models`, unless only θ₃ differs from the last call for its seed."""
        evaluations = {
            seed: self._evaluate_model(models[seed], seed, seed_progress)
            for seed, seed_progress in split_progress(list(models), progress)
        }
        first = next(iter(evaluations.values()))
        provenance = replace(first.provenance, models=(self._model_record,))
        notes = first.format_summary(include_file_names=False).splitlines()[1:]
        if self.has_random_images:
            scenes = format_count(len(self._first_set.samples), "scene")
            fingerprints = (evaluation.dataset_fingerprint for evaluation in evaluations.values())
            provenance = replace(
                provenance,
                dataset=f"built-in ({scenes} per seed)",
                dataset_fingerprint=compute_fingerprint(*fingerprints),
            )
            notes = [f"Scored {scenes} per seed.", *first.dataset.notes]
        return PointScores(
            {seed: evaluation.figures for seed, evaluation in evaluations.items()},
            compute_intervals(list(evaluations.values())),
            provenance,
            tuple(notes),
        )

    def _evaluate_model(self, model: Model, seed: int, progress: ProgressCallback) -> Evaluation:
        last = self._last_evaluations.get(seed)
        if not last or _record_without_theta3(last.model) != _record_without_theta3(model):
            evaluation_set = self._other_sets.get(seed, self._first_set)
            last = self._last_evaluations[seed] = evaluation_set.evaluate_model(model, progress)
        return last.at(model.parameters.theta3)


def split_progress[Item](
    items: Sequence[Item], progress: ProgressCallback
) -> Iterator[tuple[Item, ProgressCallback]]:
    """Yield each of `items` with a callback for its equal part of `progress`."""
    for index, item in enumerate(items):
        yield item, scale_progress(progress, index / len(items), (index + 1) / len(items))


def _record_without_theta3(model: Model) -> ModelRecord:
    return ModelRecord.from_model(model, varied=["theta3"])
