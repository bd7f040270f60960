"""Captions: the provenance of each result and live view that a layout shows."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.display.text import escape_controls
from hnet_viewer.engine.displayed_panels import (
    get_requirements,
    list_displayed_specs,
    plays_object_field,
)
from hnet_viewer.engine.experiment_runner import (
    collect_changed_parameters,
    get_displayed_report,
    get_evaluation,
    get_robustness_report,
    trains_own_models,
)
from hnet_viewer.engine.panels.runs import RUN_TITLES
from hnet_viewer.engine.panels.spec import Requirement
from hnet_viewer.engine.pipeline.effect_runner import get_effect
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.sweep import list_sweep_changes
from hnet_viewer.engine.workspace import TopDownTransform, Workspace
from hnet_viewer.engine.workspace_provenance import (
    record_object_field,
    record_tuning,
    record_workspace,
)
from hnet_viewer.experiments.experiment_data import compute_objects_fingerprint
from hnet_viewer.experiments.paired_comparison import PairedComparison
from hnet_viewer.experiments.provenance import (
    ModelRecord,
    Provenance,
    Settings,
    compute_fingerprint,
    export_provenance,
    format_ablated_planes,
)
from hnet_viewer.experiments.report import Report
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS


class Caption(NamedTuple):
    """The provenance of one result or live view, and whether it is out of date."""

    subject: str
    provenance: Provenance | None
    """None for a result from a file of format 1 or 2."""
    changes: Sequence[str] = ()
    """The inputs that have changed since the result was computed."""

    def format_text(self, include_parameters: bool = True) -> str:
        """Return the caption as one sentence, or the warning if there is no provenance."""
        if self.provenance is None:
            return self.format_warning()
        return escape_controls(
            f"{self.subject}: {self.provenance.format_caption(include_parameters)}."
        )

    def export_record(self) -> dict[str, object]:
        """Return the JSON object that exports embed."""
        return {"subject": self.subject} | export_provenance(self.provenance, self.changes)

    def format_warning(self) -> str:
        """Return the out-of-date mark, or an empty string if the result is up to date."""
        if self.provenance is None:
            return (
                f"⚠ {self.subject} may be out of date: "
                "an earlier version saved it without its model and parameters."
            )
        warning = f"⚠ {self.subject} is out of date: {', '.join(self.changes)}."
        return escape_controls(warning) if self.changes else ""


def encode_captions(captions: Sequence[Caption]) -> str:
    """Return the JSON that figures embed as metadata."""
    return json.dumps([caption.export_record() for caption in captions])


def list_result_captions(workspace: Workspace, results: JobResults) -> list[Caption]:
    """Return a caption for each sweep, evaluation and experiment that `workspace` displays."""
    view_state, requirements = workspace.view_state, get_requirements(workspace)
    reports = []
    if Requirement.REPORT in requirements and (report := get_displayed_report(view_state)):
        reports.append(report)
    if (
        Requirement.EVALUATION in requirements
        and (report := view_state.report)
        and report.is_evaluation
    ):
        reports.append(report)
    if Requirement.ROBUSTNESS in requirements and (report := get_robustness_report(view_state)):
        reports.append(report)
    captions = [
        build_report_caption(report, workspace, results) for report in dict.fromkeys(reports)
    ]
    if Requirement.PAIRED_COMPARISON in requirements and results.comparison:
        captions.append(build_comparison_caption(results.comparison, workspace))
    if Requirement.SWEEP in requirements and view_state.sweep:
        captions.append(build_sweep_caption(workspace))
    return captions


def list_live_captions(workspace: Workspace, results: JobResults, iteration: int) -> list[Caption]:
    """Return captions for all other displayed panels, with the context field at `iteration`."""
    requirements, baseline = get_requirements(workspace), workspace.baseline
    captions = (
        list(_build_run_captions(results)) if Requirement.TRAINING_RUNS in requirements else []
    )
    if Requirement.STIMULUS in requirements:
        captions.append(Caption("Tuning", record_tuning(workspace)))
    if baseline and Requirement.BASELINE in requirements:
        start = baseline.playback.start
        captions.append(build_view_caption("A", baseline, start.state.iteration if start else 0))
        if Requirement.WORKSPACE in requirements:
            captions.append(build_view_caption("B", workspace, iteration))
    elif requirements & (Requirement.WORKSPACE | Requirement.BASELINE):
        shows_training = results.training_steps and Requirement.TRAINING_STEPS in requirements
        subject = "View, except the training in progress" if shows_training else "View"
        captions.append(build_view_caption(subject, workspace, iteration))
    recorders = dict.fromkeys(spec.record_provenance for spec in list_displayed_specs(workspace))
    captions += [Caption("Analysis", record(workspace, results)) for record in recorders if record]
    return captions


def build_view_caption(subject: str, workspace: Workspace, iteration: int) -> Caption:
    """Return the caption of a live view of both models, with the context field at `iteration`."""
    provenance = (
        record_object_field(workspace)
        if plays_object_field(workspace)
        else record_workspace(workspace, uses_network=True, uses_context=True)
    )
    settings = provenance.settings | {"iteration": iteration}
    if Requirement.EFFECT in get_requirements(workspace):
        effect = get_effect(workspace)
        settings |= {"before": PARAMETER_SPECS[effect.name].format_value(effect.before)}
    settings |= {
        f"top-down {name}": str(value)
        for name in ("scale", "angle", "center", "shift", "region")
        if (value := getattr(workspace.top_down, name)) != getattr(TopDownTransform, name)
    }
    return Caption(subject, replace(provenance, settings=settings))


def build_sweep_caption(workspace: Workspace) -> Caption:
    """Return the caption of the sweep in `workspace`, with the inputs changed since it ran."""
    sweep = workspace.view_state.sweep
    if not (sweep and sweep.provenance):
        return Caption("Sweep", None)
    return Caption("Sweep", sweep.provenance, list_sweep_changes(workspace, sweep))


def build_report_caption(report: Report, workspace: Workspace, results: JobResults) -> Caption:
    """Return the caption of `report`, with the inputs that a rerun in `workspace` would change."""
    view_state, provenance = workspace.view_state, report.provenance
    is_stored = report not in (view_state.report, view_state.robustness)
    subject = f"{'stored ' * is_stored}{report.name}{' experiment' * (not report.is_evaluation)}"
    if not is_stored and (evaluation := get_evaluation(workspace, results)):
        provenance = evaluation.provenance
    if provenance is None:
        return Caption(subject.capitalize(), None)
    if not trains_own_models(report.name):
        settings: Settings = {
            "grid": workspace.context.grid,
            "lam": workspace.context.lam,
            "ablated planes": format_ablated_planes(workspace.ablated_planes),
        }
        models = (ModelRecord.from_model(workspace.model),)
        current = replace(provenance, models=models, settings=settings)
    elif results.dataset and not is_stored:  # It trains its own models.
        fingerprint = compute_objects_fingerprint(results.dataset.objects)
        current = replace(provenance, models=(), dataset_fingerprint=fingerprint)
    else:
        current = replace(provenance, models=())
    changes = provenance.list_changes(current)
    if trains_own_models(report.name):
        changes += _list_changed_overrides(report.name, provenance, workspace)
    return Caption(subject.capitalize(), provenance, changes)


def build_comparison_caption(comparison: PairedComparison, workspace: Workspace) -> Caption:
    """Return the caption of `comparison`, with the changes of A and B since it ran."""
    model_a = workspace.baseline.model if workspace.baseline else None
    changes = comparison.list_changes(model_a, workspace.model)
    return Caption("A/B test", comparison.provenance, changes)


def _list_changed_overrides(name: str, provenance: Provenance, workspace: Workspace) -> list[str]:
    """Describe the sliders that differ from those that experiment `name` used, if it used any."""
    recorded = {key: value for key, value in provenance.settings.items() if key in PARAMETER_SPECS}
    if not recorded:
        return []
    current: Settings = {key: workspace.get_value(key) for key in recorded}
    current |= collect_changed_parameters(workspace, name)
    before = replace(provenance, settings=dict.fromkeys(current, "default") | recorded)
    return before.list_changes(replace(provenance, models=(), settings=current))


def _build_run_captions(results: JobResults) -> Iterator[Caption]:
    for title, model in zip(RUN_TITLES, results.get_last_runs(), strict=True):
        yield Caption(f"{title} run", _record_training(model))


def _record_training(model: Model) -> Provenance:
    """Return the provenance of `model`: its record, training objects and seed."""
    objects = model.objects
    return Provenance(
        (ModelRecord.from_model(model),),
        objects.name if objects else BUILT_IN,
        compute_objects_fingerprint(objects) if objects else compute_fingerprint(BUILT_IN),
        model.recipe.seed,
    )
