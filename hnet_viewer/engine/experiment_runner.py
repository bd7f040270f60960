"""Running experiments by name and selecting their reports, for both the GUI and the CLI."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.classification import run_classification
from hnet_viewer.experiments.detection import run_detection
from hnet_viewer.experiments.evaluation import Evaluation
from hnet_viewer.experiments.experiment_data import ExperimentData
from hnet_viewer.experiments.invariance import SUBJECTS, run_invariance
from hnet_viewer.experiments.recognition import run_recognition
from hnet_viewer.experiments.rejection import run_rejection
from hnet_viewer.experiments.report import EVALUATION_REPORT, Report
from hnet_viewer.experiments.robustness import ROBUSTNESS_REPORT, RobustnessOptions, run_robustness
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES, Recipe
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback
from hnet_viewer.storage import PathLike


@dataclass(frozen=True, eq=False)
class ExperimentConfig:
    """The inputs of an experiment.

    The invariance experiment uses `model`, `subject` and `grid`. The robustness experiment uses
    `model`, `seed` and `robustness`. The others train their own models.
    """

    model: Model
    objects: ObjectSet | PathLike = BUILT_IN
    backgrounds: Sequence[Array] | PathLike | None = None
    test_backgrounds: PathLike | None = None
    recipes: tuple[str | Recipe, ...] = tuple(RECIPES)
    seed: int = 0
    subject: str = SUBJECTS[0]
    grid: str = "square"
    parameters: Mapping[str, float] = frozendict()
    """Values that override the defaults, for the names in `ExperimentSpec.parameter_names`."""
    robustness: RobustnessOptions = field(default_factory=RobustnessOptions)


@dataclass(frozen=True)
class ExperimentSpec:
    """An experiment's description, and the function that yields its cumulative reports."""

    description: str
    run: Callable[[ExperimentConfig, ProgressCallback], Iterator[Report]]
    trains_models: bool
    """Whether it trains its own models. Otherwise it analyzes `ExperimentConfig.model`."""
    parameter_names: tuple[str, ...] = ()
    """The parameters that it reads from `ExperimentConfig.parameters`."""


def _create_training_spec(
    description: str,
    run: Callable[[ExperimentData, ProgressCallback], Iterator[Report]],
    parameter_names: tuple[str, ...] = NETWORK_PARAMETERS,
) -> ExperimentSpec:
    """Return the specification of an experiment that loads a dataset and trains on it."""

    def load_and_run(config: ExperimentConfig, progress: ProgressCallback) -> Iterator[Report]:
        sources = config.objects, config.backgrounds, config.test_backgrounds
        data = ExperimentData.from_sources(
            *sources, config.recipes, config.seed, progress, config.parameters
        )
        yield from run(data, progress)

    return ExperimentSpec(
        description, load_and_run, trains_models=True, parameter_names=parameter_names
    )


def _run_invariance(config: ExperimentConfig, progress: ProgressCallback) -> Iterator[Report]:
    lam = config.parameters.get("lam", PARAMETER_SPECS["lam"].default)
    return run_invariance(config.model, config.subject, config.grid, lam, progress)


def _run_robustness(config: ExperimentConfig, progress: ProgressCallback) -> Iterator[Report]:
    return run_robustness(config.model, config.robustness, config.seed, progress)


EXPERIMENTS = frozendict(
    {
        "classification": _create_training_spec(
            "Accuracy on held-out views in clutter, by the number of training views.",
            run_classification,
        ),
        "rejection": _create_training_spec(
            "ROC curves for separating objects from clutter with θ₃.", run_rejection
        ),
        "detection": _create_training_spec(
            "Sensitivity (recall) and PPV (precision) against θ₃, for 1, 5 and 10 views.",
            run_detection,
        ),
        "invariance": ExperimentSpec(
            "Similarity of each layer's response after a transform. 0 is that of other objects.",
            _run_invariance,
            trains_models=False,
            parameter_names=("lam",),
        ),
        "recognition": _create_training_spec(
            "Accuracy of the network, context and both under rotation, scaling, occlusion "
            "and clutter.",
            run_recognition,
            tuple(PARAMETER_SPECS),
        ),
        ROBUSTNESS_REPORT: ExperimentSpec(
            "Detection rate of the model's classes under six perturbations.",
            _run_robustness,
            trains_models=False,
        ),
    }
)
PAPER_EXPERIMENTS = tuple(name for name in EXPERIMENTS if name != ROBUSTNESS_REPORT)
"""The experiments that share the papers' page."""


def trains_own_models(name: str) -> bool:
    """Return whether `name` is an experiment whose result is independent of the current model."""
    return name in EXPERIMENTS and EXPERIMENTS[name].trains_models


def collect_changed_parameters(workspace: Workspace, name: str) -> dict[str, float]:
    """Return the sliders of `workspace` that experiment `name` reads, unless at their default.

    The defaults are those of the model's recipe, so a refit does not hide a change. That of θ₃
    is the calibrated value.
    """
    defaults = vars(RECIPES[workspace.model.recipe.name].build_parameters()) | {
        parameter: workspace.get_trained_value(parameter)
        for parameter in ("theta3", "lam", "contrast")
    }
    return {
        parameter: workspace.get_value(parameter)
        for parameter in (EXPERIMENTS[name].parameter_names if name in EXPERIMENTS else ())
        if workspace.get_value(parameter) != defaults[parameter]
    }


def get_report_page(report: Report) -> str:
    """Return the page of the Experiments tab that displays `report`."""
    if report.is_evaluation:
        return "evaluate"
    return "robustness" if report.name == ROBUSTNESS_REPORT else "papers"


def create_report_view(report: Report) -> ViewState:
    """Return the view state that displays the experiment's `report`."""
    view_state = ViewState("experiments", get_report_page(report))
    if report.name == ROBUSTNESS_REPORT:
        return replace(view_state, robustness=report)
    return replace(view_state, experiment=report.name, report=report)


def get_builtin_report_path(name: str) -> Path:
    """Return the path of the precomputed report of experiment `name`."""
    return storage.RESOURCE_DIRECTORY / "results" / f"{name}.hreport"


@cache
def load_builtin_report(name: str) -> Report | None:
    """Return the precomputed report of experiment `name` on the built-in objects, or None."""
    path = get_builtin_report_path(name)
    if name not in EXPERIMENTS or not path.exists():
        return None
    return storage.load_document(path, "report", Report)


def get_robustness_report(view_state: ViewState) -> Report | None:
    """Return the user's robustness report, or else the precomputed one."""
    return view_state.robustness or load_builtin_report(ROBUSTNESS_REPORT)


def get_displayed_report(view_state: ViewState) -> Report | None:
    """Return the user's report for the selected experiment, or else the precomputed one."""
    if (view_state.tab, view_state.page) == ("experiments", "robustness"):
        return get_robustness_report(view_state)
    shows_evaluation = (view_state.tab, view_state.page) == ("experiments", "evaluate")
    name = EVALUATION_REPORT if shows_evaluation else view_state.experiment
    if view_state.report and view_state.report.name == name:
        return view_state.report
    return load_builtin_report(name)


def get_evaluation(workspace: Workspace, results: JobResults) -> Evaluation | None:
    """Return the evaluation that produced the workspace's report, if it is still in memory.

    It uses the workspace's θ₃ if the workspace has the evaluated model.
    """
    evaluation, report = results.evaluation, workspace.view_state.report
    if not (evaluation and report and report.is_evaluation and report.theta3 is not None):
        return None
    reported = _apply_threshold(evaluation, report.theta3)
    if reported.provenance != report.provenance:
        return None
    if workspace.model.fingerprint != evaluation.model.fingerprint:
        return reported
    return _apply_threshold(evaluation, workspace.get_value("theta3"))


def update_report(workspace: Workspace, results: JobResults) -> Workspace:
    """Return `workspace` with its evaluation report recomputed at the current θ₃."""
    if evaluation := get_evaluation(workspace, results):
        return replace(
            workspace, view_state=replace(workspace.view_state, report=evaluation.report)
        )
    return workspace


@lru_cache(maxsize=4)
def _apply_threshold(evaluation: Evaluation, theta3: float) -> Evaluation:
    """Return `evaluation` at `theta3`, cached so that all panels share its metrics and errors."""
    return evaluation if theta3 == evaluation.theta3 else evaluation.at(theta3)


def run_experiment(
    name: str, config: ExperimentConfig, progress: ProgressCallback
) -> Iterator[Report]:
    """Run experiment `name`, and yield its report each time it has new results."""
    return EXPERIMENTS[name].run(config, progress)
