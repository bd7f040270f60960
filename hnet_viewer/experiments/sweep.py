"""Parameter sweeps: a grid search over one or two parameters, with refits and seeds."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

from hnet_viewer.data.backgrounds import BackgroundSource, resolve_backgrounds
from hnet_viewer.data.datasets.loader import BUILT_IN, DatasetSource, read_dataset
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.context_scorer import DEFAULT_FIELD_OPTIONS, ContextScorer
from hnet_viewer.experiments.metrics.specs import get_metric_spec
from hnet_viewer.experiments.provenance import ModelRecord, format_refit_warning
from hnet_viewer.experiments.sweep_result import (
    SweepAxis,
    SweepPoint,
    SweepResult,
    SweepRun,
    has_context_parameter,
)
from hnet_viewer.experiments.sweep_scorers import EvaluationScorer, SweepScorer, split_progress
from hnet_viewer.network.layers import OUTPUT_LAYER
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import INTEGER_RANGES
from hnet_viewer.network.training import pipeline
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import (
    Progress,
    ProgressCallback,
    accepts_progress,
    ignore_progress,
    scale_progress,
)

type RefitOption = bool | Literal["both"]

DEFAULT_SEED_COUNT = 3
"""For the window and the command, where the test images or a refit depend on the seed."""
MAX_SEED_COUNT = 100


@dataclass(frozen=True, eq=False)
class SweepConfig:
    """What a sweep varies, as for `sweep_parameters`. Invalid values raise `InputError`."""

    model: Model
    axes: tuple[SweepAxis, ...]
    refit: RefitOption = False
    seeds: tuple[int, ...] = (0,)
    backgrounds: BackgroundSource = None
    training_dataset: DatasetSource | None = None
    metric: str | None = None
    """The key or title of the metric to display. None selects the scorer's default."""

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"model must be a Model, got {self.model!r:.60}")
        if self.refit not in (False, True, "both"):
            raise InputError(f'refit must be False, True or "both", got {self.refit!r:.60}')
        seeds, (low, high) = self.seeds, INTEGER_RANGES["seed"]
        if not (
            all(isinstance(seed, Integral) and low <= int(seed) <= high for seed in seeds)
            and 1 <= len(set(seeds)) == len(seeds) <= MAX_SEED_COUNT
        ):
            raise InputError(
                f"seeds must be 1 to {MAX_SEED_COUNT} distinct integers from {low} to {high}, "
                f"got {list(seeds)!r:.60}"
            )
        object.__setattr__(self, "seeds", tuple(map(int, seeds)))
        SweepResult(self.axes, "", self.refit_modes)  # Validates the axes.
        for axis in self.axes:  # Custom kernels accept no Gabor parameter.
            for value in axis.values:
                _apply_network_values(self.model, {axis.name: value})

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the swept parameters."""
        return tuple(axis.name for axis in self.axes)

    @property
    def has_network_parameter(self) -> bool:
        """Whether any swept parameter belongs to the network."""
        return any(axis.parameter.layer is not None for axis in self.axes)

    @property
    def refit_modes(self) -> tuple[bool, ...]:
        """Whether each series is refitted. Context parameters alone need no refit."""
        if not self.has_network_parameter:
            return (False,)
        return (False, True) if self.refit == "both" else (bool(self.refit),)


@accepts_progress
def sweep_parameters(
    model: Model,
    parameters: Mapping[str, Iterable[float]],
    dataset: DatasetSource = BUILT_IN,
    refit: RefitOption = False,
    seeds: Iterable[int] = (0,),
    progress: Progress = None,
    *,
    backgrounds: BackgroundSource = None,
    training_dataset: DatasetSource | None = None,
) -> SweepResult:
    """Measure a model at every combination of the values of one or two parameters.

    Network parameters are scored with the metrics of `evaluate`. The context parameters `lam`
    and `contrast` are scored by "iterations" to convergence, the "edge error" of p + r in
    pixels, the highest "match score", and the fraction of the images that "converged".

    Parameters
    ----------
    model : Model
        Supplies the weights, and the values of all other parameters.
    parameters : mapping of str to sequence of float
        The values of one or two parameters, both of the network or both of the context.
    dataset : "built-in", path or dataset, default "built-in"
        "built-in" is 20 random scenes per seed, of five of the model's objects each. Anything
        else is scored as by `evaluate`.
    refit : bool or "both", default False
        Whether to retrain layers 2 and 3 for each value of a parameter of layer 1 or 2. This
        also recalibrates θ₃. Swept parameters of layer 3 are applied after the refit.
    seeds : sequence of int, default (0,)
        A seed draws the built-in scenes, and is the training seed of a refit. On another
        dataset without a refit nothing is random, so every seed gives the same row.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.
    backgrounds : path or sequence of ndarray, optional
        The `backgrounds` of `refit`, for a model that was loaded from a file.
    training_dataset : path or dataset, optional
        The `dataset` of `refit`, for a model that was loaded from a file.

    Returns
    -------
    SweepResult
        The metrics per point and seed (`rows`), and their means with 95% bootstrap confidence
        intervals (`summary`).

    Raises
    ------
    InputError
        If an argument is invalid, or as for `evaluate` and `refit`.

    Examples
    --------
    >>> views = (np.random.default_rng(0).random((2, 64, 64)), ["duck", "mug"])
    >>> result = hv.sweep_parameters(hv.Model.default(), {"gamma1": [0.3, 0.9]}, dataset=views)
    >>> result
    <SweepResult of gamma1: 2 points, 2 rows>
    >>> list(result.rows[0])
    ['gamma1', 'refit', 'seed', 'accuracy', 'accepted', 'right and accepted']
    """
    assert callable(progress)
    if not isinstance(parameters, Mapping):
        raise InputError(
            f"parameters must be a mapping from name to values, got {parameters!r:.60}"
        )
    axes = tuple(SweepAxis(name, _to_tuple(name, values)) for name, values in parameters.items())
    config = SweepConfig(
        model, axes, refit, _to_tuple("seeds", seeds), backgrounds, training_dataset
    )
    return deque(iterate_dataset_sweep(config, dataset, progress), maxlen=1).pop()


def iterate_dataset_sweep(
    config: SweepConfig,
    dataset: DatasetSource,
    progress: ProgressCallback = ignore_progress,
    field_options: Mapping[str, Any] = DEFAULT_FIELD_OPTIONS,
) -> Iterator[SweepResult]:
    """Load `dataset`, and run `iterate_sweep` on it. `field_options` configure a `ContextField`."""
    names, loading_progress = config.parameter_names, scale_progress(progress, 0, 0.02)
    scorer: SweepScorer
    if not has_context_parameter(names):
        scorer = EvaluationScorer(config.model, names, dataset, config.seeds, loading_progress)
    elif not config.has_network_parameter:
        scorer = ContextScorer(config.model, dataset, config.seeds, field_options, loading_progress)
    else:
        raise InputError(
            "the parameters must both belong to the network or both to context compilation, "
            f"got {' and '.join(names)}"
        )
    yield from iterate_sweep(config, scorer, scale_progress(progress, 0.02, 1))


def iterate_sweep(
    config: SweepConfig, scorer: SweepScorer, progress: ProgressCallback = ignore_progress
) -> Iterator[SweepResult]:
    """Score each point of `config`, and yield the cumulative result after each."""
    result = SweepResult(config.axes, _select_metric(config.metric, scorer), config.refit_modes)
    refitter = (
        _Refitter(config, scale_progress(progress, 0, 0)) if True in config.refit_modes else None
    )
    refitted_records: list[ModelRecord] = []
    for (values, is_refitted), step_progress in split_progress(_list_points(config), progress):
        point_progress = _label_progress(step_progress, result)
        point_progress(0, "Scoring")
        # Fixed images are scored once, and the runs of the other seeds repeat that result.
        seeds = config.seeds if scorer.has_random_images else (config.model.recipe.seed,)
        models = dict.fromkeys(seeds, config.model)
        if refitter and is_refitted:
            models = refitter.refit_models(values, scale_progress(point_progress, 0, 0.6))
            point_progress = scale_progress(point_progress, 0.6, 1)
        models = {seed: _apply_network_values(model, values) for seed, model in models.items()}
        scores = scorer.score_point(values, models, point_progress)
        point = SweepPoint(
            values,
            is_refitted,
            scores.intervals,
            tuple(map(SweepRun, config.seeds, itertools.cycle(scores.metrics_by_seed.values()))),
            scores.image,
            next(iter(models.values())) if refitter else None,
        )
        provenance = scores.provenance
        for model in models.values() if is_refitted and provenance.models else ():
            record = ModelRecord.from_model(model, config.parameter_names)
            if record not in (*provenance.models, *refitted_records):
                refitted_records.append(record)
        provenance = replace(provenance, models=(*provenance.models, *refitted_records))
        if scorer.has_random_images or refitter:
            provenance = replace(provenance, seed=config.seeds[0], other_seeds=config.seeds[1:])
        result = replace(
            result,
            image_title=scores.image_title,
            points=tuple(sorted([*result.points, point], key=result.get_grid_index)),
            provenance=provenance,
            notes=(*_list_refit_warnings(config), *scores.notes, _describe_seeds(config, scorer)),
        )
        yield result


class _Refitter:
    """Refits the model of a sweep once per seed, and caches the last result."""

    def __init__(self, config: SweepConfig, progress: ProgressCallback) -> None:
        self._config = config
        backgrounds, dataset = config.backgrounds, config.training_dataset
        self._backgrounds = (
            None if backgrounds is None else resolve_backgrounds(backgrounds, progress)
        )
        self._dataset = None if dataset is None else read_dataset(dataset, progress)
        self._values: dict[str, float] | None = None
        self._models: dict[int, Model] = {}

    def refit_models(
        self, values: Mapping[str, float], progress: ProgressCallback
    ) -> dict[int, Model]:
        """Return by seed the model refitted for those `values` that belong to layers 1 and 2."""
        values = {name: value for name, value in values.items() if _requires_refit(name)}
        if values != self._values:
            model = self._config.model.with_parameters(**values)
            self._values, self._models = values, {}
            for seed, seed_progress in split_progress(self._config.seeds, progress):
                # `refit` keeps the layers of an unchanged model, so mark another seed as a change.
                seeded = replace(
                    model,
                    recipe=replace(model.recipe, seed=seed),
                    has_mixed_parameters=model.has_mixed_parameters or seed != model.recipe.seed,
                )
                self._models[seed] = pipeline.refit(
                    seeded, self._backgrounds, seed_progress, dataset=self._dataset
                )
        return self._models


def _list_points(config: SweepConfig) -> list[tuple[dict[str, float], bool]]:
    """Return each point's values and refit mode, with points that share work adjacent.

    θ₃ varies fastest, and then the other parameters that need no refit. A refit comes first, so
    that missing training images are reported at once.
    """
    axes = sorted(config.axes, key=lambda axis: (axis.name == "theta3", axis is config.axes[0]))
    outer_axes = [axis for axis in axes if _requires_refit(axis.name)]
    inner_axes = [axis for axis in axes if axis not in outer_axes]
    return [
        ({name: (outer | inner)[name] for name in config.parameter_names}, is_refitted)
        for outer in _list_combinations(outer_axes)
        for is_refitted in reversed(config.refit_modes)
        for inner in _list_combinations(inner_axes)
    ]


def _list_combinations(axes: Sequence[SweepAxis]) -> list[dict[str, float]]:
    pairs = ([(axis.name, value) for value in axis.values] for axis in axes)
    return list(map(dict, itertools.product(*pairs)))


def _requires_refit(name: str) -> bool:
    return PARAMETER_SPECS[name].layer not in (None, OUTPUT_LAYER)


def _apply_network_values(model: Model, values: Mapping[str, float]) -> Model:
    return model.with_parameters(
        **{name: value for name, value in values.items() if not has_context_parameter([name])}
    )


def _select_metric(requested: str | None, scorer: SweepScorer) -> str:
    """Return the key of the metric whose key or title is `requested`, ignoring case."""
    titles = {name: get_metric_spec(name).title for name in scorer.metric_names}
    for name, title in titles.items():
        if requested is None or requested.casefold() in (name.casefold(), title.casefold()):
            return name
    raise InputError(
        f"metric must be one of {', '.join(map(repr, titles.values()))} for these parameters and "
        f"this data, got {requested!r:.60}"
    )


def _list_refit_warnings(config: SweepConfig) -> list[str]:
    """Return a warning if `config` varies a parameter of layer 1 or 2 and never refits."""
    names = list(filter(_requires_refit, config.parameter_names))
    return [format_refit_warning("This sweep", names)] if names and not config.refit else []


def _describe_seeds(config: SweepConfig, scorer: SweepScorer) -> str:
    effects = ["the test images"] * scorer.has_random_images
    effects += ["the training of each refit"] * (True in config.refit_modes)
    if not effects:
        return "Each point is measured once, as the seed changes neither the images nor the model."
    subject = "Seeds {} determine" if config.seeds[1:] else "Seed {} determines"
    return f"{subject.format(', '.join(map(str, config.seeds)))} {' and '.join(effects)}."


def _label_progress(progress: ProgressCallback, result: SweepResult) -> ProgressCallback:
    label = f"Point {len(result.points) + 1} of {result.point_count}"
    return lambda fraction, activity: progress(fraction, f"{label}: {activity}")


def _to_tuple[Item](name: str, values: Iterable[Item]) -> tuple[Item, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a sequence of numbers, got {values!r:.60}")
    return tuple(values)
