"""Comparison of two models, A and B, on the same test images."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple, override

from hnet_viewer.data.datasets.loader import DatasetSource
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.evaluation import Evaluation, select_scored_classes
from hnet_viewer.experiments.evaluation_set import is_built_in, load_evaluation_set
from hnet_viewer.experiments.intervals import Interval, compute_paired_intervals
from hnet_viewer.experiments.metrics.common import Mistake
from hnet_viewer.experiments.provenance import (
    ModelRecord,
    Provenance,
    export_provenance,
    format_refit_warning,
)
from hnet_viewer.experiments.report import create_output_directory, flatten_json
from hnet_viewer.network.model import Model
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress
from hnet_viewer.storage import PathLike

CSV_FILE_NAMES = ("comparison-metrics.csv", "comparison-images.csv", "comparison-provenance.csv")
_ERROR_RATE_METRICS = ("false alarms per picture", "others accepted")
_NEUTRAL_METRICS = ("accepted",)  # It counts wrong predictions too.


class Outcome(Enum):
    """How the result of B relates to that of A."""

    WORSE = "worse"
    BETTER = "better"
    DIFFERENT = "different"


class MetricDifference(NamedTuple):
    """One metric of A and of B. An undefined value is NaN, and so is its difference."""

    key: str
    a: float
    b: float
    difference: Interval
    """B − A, with its 95% interval from the paired bootstrap."""

    @property
    def outcome(self) -> Outcome | None:
        """The direction of the difference, or None if its interval includes 0."""
        if not self.difference.excludes_zero:
            return None
        if self.key in _NEUTRAL_METRICS:
            return Outcome.DIFFERENT
        is_better = (self.difference.mean > 0) != (self.key in _ERROR_RATE_METRICS)
        return Outcome.BETTER if is_better else Outcome.WORSE

    @property
    def verdict(self) -> str:
        """The value of `outcome`, else "not significant" or "undefined"."""
        if self.outcome:
            return self.outcome.value
        return "undefined" if math.isnan(self.difference.mean) else "not significant"


class ChangedImage(NamedTuple):
    """An image on which A and B make different errors."""

    number: int
    """The one-based position among the scored images."""
    sample: Sample
    fixed_errors: tuple[Mistake, ...]
    """The errors of A that B does not make."""
    new_errors: tuple[Mistake, ...]
    """The errors of B that A does not make."""

    @property
    def error_difference(self) -> int:
        """The number of errors of B minus that of A."""
        return len(self.new_errors) - len(self.fixed_errors)

    @property
    def outcome(self) -> Outcome:
        """Whether B makes more errors, fewer, or equally many different ones."""
        if self.error_difference == 0:
            return Outcome.DIFFERENT
        return Outcome.WORSE if self.error_difference > 0 else Outcome.BETTER


@dataclass(frozen=True, eq=False)
class PairedComparison:
    """The result of `compare_models`."""

    evaluations: tuple[Evaluation, Evaluation]
    """Those of A and B, each at its own θ₃."""
    metrics: tuple[MetricDifference, ...]
    changed_images: tuple[ChangedImage, ...]
    """By descending absolute `error_difference`."""
    warnings: tuple[str, ...]
    """Sentences on what limits the comparison. They contain no file names."""

    @property
    def image_count(self) -> int:
        """The number of images that were scored."""
        return len(self.evaluations[0].scores.image_results)

    @property
    def provenance(self) -> Provenance:
        """The models, A first, their differences, and the test images."""
        a, b = (evaluation.provenance for evaluation in self.evaluations)
        differences = ", ".join(a.list_changes(b)) or "no change"
        return replace(b, models=a.models + b.models, settings={"from A to B": differences})

    def list_changes(self, model_a: Model | None, model_b: Model) -> list[str]:
        """Describe how the current A and B differ from the tested ones. None is a cleared A."""
        changes = [] if model_a else ["A was cleared"]
        for name, evaluation, model in zip("AB", self.evaluations, (model_a, model_b), strict=True):
            if model:
                current = replace(evaluation.provenance, models=(ModelRecord.from_model(model),))
                changes += [
                    f"{name}: {text}" for text in evaluation.provenance.list_changes(current)
                ]
        return changes

    @override
    def __repr__(self) -> str:
        images = format_count(self.image_count, "image")
        return f"<PairedComparison: {len(self.changed_images)} of {images} changed>"


def compare_models(
    model_a: Model,
    model_b: Model,
    source: DatasetSource,
    progress: ProgressCallback = ignore_progress,
    previous: PairedComparison | None = None,
) -> PairedComparison:
    """Evaluate both models on `source`, which is as for `load_evaluation_set`.

    The built-in scenes show the classes of `model_b`. A is not run if it differs only in θ₃ from
    B, or from a side of a `previous` comparison on the same images. Raises `InputError` if a model
    has none of the classes of `source`.
    """
    test_set = load_evaluation_set(source, model_b, progress=scale_progress(progress, 0, 0.04))
    select_scored_classes(model_a, test_set.dataset)
    b = test_set.evaluate_model(model_b, scale_progress(progress, 0.04, 0.52))
    a = _find_equivalent_evaluation(model_a, b, previous.evaluations if previous else ())
    a = a or test_set.evaluate_model(model_a, scale_progress(progress, 0.52, 1))
    if a.dataset_fingerprint != b.dataset_fingerprint:
        raise InputError(f"{b.dataset.name}: its images changed during the comparison")
    metrics = tuple(
        MetricDifference(key, a.figures[key], b.figures[key], difference)
        for key, difference in compute_paired_intervals([a], [b]).items()
    )
    warnings = _list_warnings(a, b, is_built_in(source))
    return PairedComparison((a, b), metrics, _list_changed_images(a, b), warnings)


def format_errors(errors: Iterable[Mistake], titles: Mapping[str, str] = frozendict()) -> str:
    """Return text such as "false positive: car ×2, mug". `titles` overrides those of the kinds."""
    counts: dict[str, Counter[str]] = {}
    for error in errors:
        counts.setdefault(titles.get(error.kind, error.title), Counter())[error.label] += 1
    return "; ".join(
        f"{title}: " + ", ".join(label + f" ×{n}" * (n > 1) for label, n in labels.most_common())
        for title, labels in counts.items()
    )


def write_comparison_csv(
    comparison: PairedComparison, output_directory: PathLike, changes: Sequence[str] = ()
) -> None:
    """Write the files `CSV_FILE_NAMES`. `changes` are those that make `comparison` out of date."""
    metric_rows = [
        ("metric", "A", "B", "B - A", "B - A (low)", "B - A (high)", "verdict"),
        *(
            (metric.key, metric.a, metric.b, *metric.difference, metric.verdict)
            for metric in comparison.metrics
        ),
    ]
    image_rows = [
        ("image", "result of B", "errors of B - errors of A", "fixed errors", "new errors"),
        *(
            (
                image.sample.name,
                image.outcome.value,
                image.error_difference,
                format_errors(image.fixed_errors),
                format_errors(image.new_errors),
            )
            for image in comparison.changed_images
        ),
    ]
    record = export_provenance(comparison.provenance, changes) | {"warnings": comparison.warnings}
    metrics_path, images_path, provenance_path = (Path(output_directory, n) for n in CSV_FILE_NAMES)
    create_output_directory(output_directory)
    write_table(metrics_path, metric_rows)
    write_table(images_path, image_rows)
    write_table(provenance_path, [("key", "value"), *flatten_json(record)])


def _find_equivalent_evaluation(
    model: Model, reference: Evaluation, others: Sequence[Evaluation]
) -> Evaluation | None:
    """Return the result of `model` on the images of `reference`, if only θ₃ has to change."""
    record = ModelRecord.from_model(model, varied=["theta3"])
    for evaluation in (reference, *others):
        if (
            evaluation.dataset_fingerprint == reference.dataset_fingerprint
            and ModelRecord.from_model(evaluation.model, varied=["theta3"]) == record
        ):
            return replace(evaluation, model=model, theta3=model.parameters.theta3)
    return None


def _list_changed_images(a: Evaluation, b: Evaluation) -> tuple[ChangedImage, ...]:
    images = []
    for index, (errors_a, errors_b) in enumerate(
        zip(_group_errors(a), _group_errors(b), strict=True)
    ):
        fixed, new = _subtract_errors(errors_a, errors_b), _subtract_errors(errors_b, errors_a)
        if fixed or new:
            images.append(ChangedImage(index + 1, b.scores.image_results[index].sample, fixed, new))
    return tuple(sorted(images, key=lambda image: -abs(image.error_difference)))


def _group_errors(evaluation: Evaluation) -> list[list[Mistake]]:
    """Return the errors on each scored image."""
    errors = {result.sample: list[Mistake]() for result in evaluation.scores.image_results}
    for mistake in evaluation.mistakes:
        errors[mistake.sample].append(mistake)
    return list(errors.values())


def _subtract_errors(errors: Sequence[Mistake], others: Sequence[Mistake]) -> tuple[Mistake, ...]:
    """Return the `errors` without a counterpart of the same kind and class in `others`.

    False negatives must also be of the same object. False positives move with the parameters, so
    their boxes are not compared.
    """

    def get_key(error: Mistake) -> tuple[object, ...]:
        return error.kind, error.label, error.box if error.kind == "miss" else None

    unmatched_counts, remaining = Counter(map(get_key, others)), []
    for error in errors:
        unmatched_counts[get_key(error)] -= 1
        if unmatched_counts[get_key(error)] < 0:
            remaining.append(error)
    return tuple(remaining)


def _list_warnings(a: Evaluation, b: Evaluation, is_generated: bool) -> tuple[str, ...]:
    warnings = [
        format_refit_warning(name, model.out_of_tune)
        for name, model in (("A", a.model), ("B", b.model))
        if model.out_of_tune
    ]
    warnings += b.dataset.notes if is_generated else ()
    warnings += b.dataset.describe_duplicates(include_file_names=False)
    if b.split == "training":
        warnings.append("There is no test split, so A or B may have been trained on these images.")
    if a.scores.classes != b.scores.classes:
        warnings.append("A and B have different classes, and each is scored only on its own.")
    if is_generated and len({e.model.output_layer.box_sizes is None for e in (a, b)}) > 1:
        warnings.append("The true boxes have the shape that B predicts, which favors B.")
    if b.failures:
        warnings.append(f"Skipped {format_count(len(b.failures), 'unreadable image')}.")
    return tuple(warnings)
