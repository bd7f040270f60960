"""The inputs that produced a result: models, parameters, dataset, seed and version.

Captions and export metadata derive from this value. A result is out of date if its provenance
differs from the one that a rerun would record.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from hashlib import blake2b
from typing import override
lazy from importlib import metadata

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES, Recipe
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS

type Settings = dict[str, float | str]

_CAPTION_DIGIT_COUNT = 8
"""The length of a fingerprint in a caption."""


@cache
def get_version() -> str:
    """Return the installed version of HNet Viewer."""
    return metadata.version("hnet-viewer")


def compute_fingerprint(*parts: Array | str) -> str:
    """Hash arrays and strings to 20 hexadecimal digits, like `Model.fingerprint`."""
    digest = blake2b(digest_size=10)
    for part in parts:
        digest.update(ascii(part if isinstance(part, str) else part.shape).encode())
        if not isinstance(part, str):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class ModelRecord:
    """A model's identity and parameter values, without its weights."""

    fingerprint: str
    recipe: Recipe
    parameters: dict[str, float]

    @staticmethod
    def from_model(model: Model, varied: Collection[str] = ()) -> ModelRecord:
        """Record `model`, without the parameters named in `varied`."""
        return ModelRecord(
            model.fingerprint,
            model.recipe,
            {name: value for name, value in vars(model.parameters).items() if name not in varied},
        )

    @override
    def __repr__(self) -> str:
        return f"<ModelRecord {self.fingerprint}: {self.recipe.name} recipe>"


@dataclass(frozen=True)
class Provenance:
    """The inputs that a result depends on. It contains no path or image file name."""

    models: tuple[ModelRecord, ...]
    """The model that was given, if any, and then each one that the run trained."""
    dataset: str
    """A description of the dataset or input image."""
    dataset_fingerprint: str
    seed: int
    settings: Settings = field(default_factory=dict)
    """Parameters and options that belong to no model, such as `lam` and `grid`."""
    version: str = field(default_factory=get_version)
    other_seeds: tuple[int, ...] = ()
    """The seeds of any repetitions after the first."""

    @override
    def __repr__(self) -> str:
        models = format_count(len(self.models), "model")
        return f"<Provenance: {models}, data {self.dataset[:100]!r}, seed {self.seed}>"

    def list_changes(self, current: Provenance) -> list[str]:
        """Describe each input that differs in `current`. An empty list means up to date.

        A model of `current` may match any recorded one. Versions are not compared.
        """
        recorded, changes = {model.fingerprint: model for model in self.models}, list[str]()
        for model in current.models if recorded else ():
            if match := recorded.get(model.fingerprint):
                changes += _list_changed_values(match.parameters, model.parameters)
            else:
                changes.append("the model has changed")
        if self.dataset_fingerprint != current.dataset_fingerprint:
            changes.append("the input data has changed")
        return changes + _list_changed_values(self.settings, current.settings)

    def format_caption(self, include_parameters: bool = True) -> str:
        """Return a one-line description of the models, data, seed and version.

        `include_parameters` adds the parameter values and `settings`.
        """
        groups: dict[str, list[ModelRecord]] = {}
        for model in self.models:
            groups.setdefault(_format_recipe(model.recipe), []).append(model)
        clauses = []
        for recipe, models in groups.items():
            fingerprint = models[0].fingerprint[:_CAPTION_DIGIT_COUNT]
            model_count = len({model.fingerprint for model in models})
            identity = f"{model_count} models" if model_count > 1 else f"model {fingerprint}"
            values = _format_common_parameters(models) if include_parameters else []
            clauses.append(", ".join([recipe, identity, *values]))
        if include_parameters and self.settings:
            values = [_format_setting(*item) for item in self.settings.items() if item[1] != ""]
            clauses.append(", ".join(values))
        seeds = ", ".join(map(str, (self.seed, *self.other_seeds)))
        seeds = f"seeds {seeds}" if self.other_seeds else f"seed {seeds}"
        clauses += [f"data: {self.dataset}", seeds, f"HNet Viewer {self.version}"]
        return "; ".join(clauses)


def export_provenance(
    provenance: Provenance | None, changes: Sequence[str] = ()
) -> dict[str, object]:
    """Return the JSON object that exports embed. `changes` are those of `list_changes`."""
    if provenance is None:
        return {"recorded": False}
    return {"recorded": True, **asdict(provenance), "out_of_date": list(changes)}


def format_ablated_planes(planes: AblatedPlanes) -> str:
    """Return the setting that records the zero-based (layer, plane) pairs, such as "Ŝ¹:3"."""
    return " ".join(f"Ŝ{'¹²³'[layer]}:{index + 1}" for layer, index in sorted(planes))


def format_refit_warning(subject: str, parameter_names: Sequence[str]) -> str:
    """Return the warning that `subject` has `parameter_names` at other than the trained values."""
    symbols = ", ".join(map(_get_symbol, parameter_names))
    return (
        f"{subject} is without refit: the weights were trained for other values of {symbols}. "
        "A refit may change the conclusion."
    )


def _list_changed_values(
    recorded: Mapping[str, float | str], current: Mapping[str, float | str]
) -> list[str]:
    """Return 'symbol old → new' for each changed value, ignoring names missing from either."""
    return [
        f"{_get_symbol(name)} {_format_value(value)} → {_format_value(current[name])}"
        for name, value in recorded.items()
        if current.get(name, value) != value
    ]


def _format_recipe(recipe: Recipe) -> str:
    """Name `recipe`, with each training option in which it differs from the built-in one."""
    defaults = vars(RECIPES[recipe.name])
    options = ", ".join(
        f"{name} {_format_value(value)}"
        for name, value in vars(recipe).items()
        if value != defaults[name] and name not in ("seed", "views", *GABOR_PARAMETERS)
    )
    return f"{recipe.name} recipe" + f" ({options})" * bool(options)


def _format_common_parameters(models: Sequence[ModelRecord]) -> list[str]:
    """Format the values that all `models` share: γ, θ, σ, and any non-default others."""
    return [
        _format_setting(name, value)
        for name, parameter in PARAMETER_SPECS.items()
        if (value := models[0].parameters.get(name)) is not None
        and all(model.parameters.get(name) == value for model in models)
        and (parameter.symbol or value != parameter.default)
    ]


def _format_setting(name: str, value: float | str) -> str:
    if name in PARAMETER_SPECS:  # No-break spaces keep the equation on one line.
        return f"{_get_symbol(name)}\u00a0=\u00a0{_format_value(value)}"
    return f"{name}: {value}" if isinstance(value, str) else f"{name} {value}"


def _get_symbol(name: str) -> str:
    """Return the parameter's symbol, else its title, or `name` if it is not a parameter."""
    parameter = PARAMETER_SPECS.get(name)
    return (parameter.symbol or parameter.title) if parameter else name


def _format_value(value: object) -> str:
    """Format a float with `:g` and any other `value` with `str`; '' becomes 'none'."""
    return f"{value:g}" if isinstance(value, float) else str(value) or "none"
