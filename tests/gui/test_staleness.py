"""After each kind of edit, every incrementally updated panel equals a newly built one."""

import itertools
from dataclasses import replace

import numpy as np
from PyQt6.QtWidgets import QLabel, QWidget

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels import planes
from hnet_viewer.engine.panels.registry import SPECS_BY_ID
from hnet_viewer.engine.pipeline.cache_keys import create_cache_key
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.state.comparison import is_deep_equal
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.state.view_state import Probe, ViewState
from hnet_viewer.engine.sweep import run_sweep
from hnet_viewer.engine.workspace import (
    ContextConfig,
    Playback,
    TopDownTransform,
    Workspace,
    find_first_shape,
)
from hnet_viewer.experiments.sweep import SweepConfig
from hnet_viewer.experiments.sweep_result import SweepAxis
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels.factory import create_panel
from hnet_viewer.gui.panels.plot_panel import PlotPanel
from hnet_viewer.gui.panels.table_panel import TablePanel
from tests.engine.small_models import get_small_model
from tests.gui.driver import process_events_until, read_pixels

PANEL_IDS = [
    *(name for name in SPECS_BY_ID if ":" not in name and name != "overview"),
    "chart:0",
    "equation:metrics",
    "equation:rejection",
    "equation:translation",
    "run:1",
]
"""One member of each parameterized family. `overview` only arranges other panels."""


def create_workspace():
    duck = ObjectInstance(load_builtin_class("duck"), 0, 48, 48)
    scene = Scene(np.full((96, 112), 0.5, np.float32), (duck,), has_ground_truth=True)
    drawing = Scene(np.zeros((48, 48), np.float32), (Shape("ell", 24, 24, 24),))
    workspace = Workspace(
        get_small_model(),
        scene,
        ContextConfig(drawing),
        top_down=TopDownTransform(drawing.image, find_first_shape(drawing)),
        playback=Playback(playing=False, target_iteration=4),
    )
    *_, result = run_sweep(
        workspace, SweepConfig(workspace.model, (SweepAxis("theta3", (0.3, 0.5)),))
    )
    view_state = ViewState(
        selection=ObjectSelection("duck", 48, 48), sweep=result, probe=Probe(layer=2)
    )
    return replace(workspace, view_state=view_state, baseline=workspace)


def replace_view_state(workspace, **changes):
    return replace(workspace, view_state=replace(workspace.view_state, **changes))


def replace_views(workspace):
    objects = workspace.model.objects.select_test_views().subsample_views(1)
    flipped = tuple(
        replace(object_class, views=object_class.views[:, ::-1].copy())
        for object_class in objects.objects
    )
    return replace(
        workspace, model=replace(workspace.model, objects=replace(objects, objects=flipped))
    )


EDITS = {
    "layer 1": lambda w: w.with_values(gamma1=0.2, wavelength=7),
    "layer 2": lambda w: w.with_values(sigma2=2, theta2=0.1),
    "layer 3 and context": lambda w: w.with_values(sigma3=2, theta3=0.1, lam=2),
    "ablation": lambda w: replace(w, ablated_planes=frozenset({(0, 1)})),
    "class name": lambda w: replace(w, model=w.model.renamed("duck", "goose")),
    "training views": replace_views,
    "input": lambda w: w.with_input(replace(w.scene, items=(replace(w.scene.items[0], x=60),))),
    "view": lambda w: replace_view_state(
        w, experiment="rejection", sweep=None, replay_position=0.3, unit_index=1
    ),
    "model": lambda w: replace(w.with_model(get_small_model("paper")), baseline=None),
}


def capture_panel(panel):
    """Return a panel's pixels; for a plot or table, whose layout Qt defers, its data."""
    if isinstance(panel, PlotPanel):
        items = panel.lines if panel.view.isVisible() else ()
        return panel.title, panel.note, [np.array(item.getData()).tolist() for item in items]
    if isinstance(panel, TablePanel):
        return panel.title, panel.note, panel.table.summary, panel.table.rows
    return read_pixels(panel.grab().toImage()).tobytes()


def capture_panels(controller, host):
    process_events_until(lambda: controller.is_final)
    return {panel.objectName(): capture_panel(panel) for panel in host.children()}


def build_panels(controller):
    host = QWidget()
    for name in PANEL_IDS:
        panel = create_panel(controller, name)
        panel.setParent(host)
        panel.resize(300, 170)
    host.setEnabled(False)  # Keyboard focus would outline one panel.
    host.show()
    return host


def test_every_analysis_key_changes_with_its_result(monkeypatch):
    """A task whose key is not its arguments must give the same result while its key is equal."""
    monkeypatch.setattr("hnet_viewer.engine.panels.rejection.PATCH_COUNT", 2)
    analyses = {spec.analysis: name for name, spec in SPECS_BY_ID.items() if spec.analysis}
    workspaces = itertools.accumulate(
        EDITS.values(), lambda workspace, edit: edit(workspace), initial=create_workspace()
    )
    outputs = [run_network(workspace) for workspace in workspaces]
    for analysis, name in analyses.items():
        tasks = [analysis(output, JobResults()) for output in outputs]
        for edit_name, (before, after) in zip(EDITS, itertools.pairwise(tasks), strict=True):
            if before.key == after.key and not has_equal_arguments(before, after):
                assert is_deep_equal(run_task(before), run_task(after)), f"{edit_name}: {name}"


def has_equal_arguments(first_task, second_task):
    first, second = first_task.iter_steps, second_task.iter_steps
    return create_cache_key(*first.args) == create_cache_key(*second.args)


def run_task(task):
    return [value for _, value in task.iter_steps() if value is not None][-1]


def test_outdated_analysis_result_is_marked(driver):
    driver.open_tab("tuning", "manipulations")
    badge, states = driver.find_widget("manipulated_scores").findChild(QLabel), []
    driver.window.services.controller.output_ready.connect(
        lambda _: states.append(badge.isVisible())
    )
    driver.enter_text("gamma1_value", "0.8")
    assert any(states) and not states[-1]


def test_every_panel_updates_after_every_kind_of_edit(qtbot):
    controller = WorkspaceController(create_workspace())
    evaluation = hv.evaluate(get_small_model(), {"duck": load_builtin_class("duck").views[:2]})
    controller.set_results(JobResults(evaluation=evaluation))
    controller.update_view(report=evaluation.report, experiment="evaluation")
    hosts, stale = [build_panels(controller)], []
    try:
        previous = capture_panels(controller, hosts[0])
        for edit_name, edit in EDITS.items():
            controller.apply_edit(edit(controller.workspace))
            updated = capture_panels(controller, hosts[0])
            assert updated != previous, edit_name
            # The only cache whose key is not its arguments.
            planes._draw_profile_tiles.cache_clear()
            hosts.append(build_panels(controller))
            expected, previous = capture_panels(controller, hosts[-1]), updated
            hosts[-1].hide()
            stale += [f"{edit_name}: {n}" for n in PANEL_IDS if updated[n] != expected[n]]
    finally:
        hosts[0].hide()
        controller.close()
    assert not stale, ", ".join(stale)
