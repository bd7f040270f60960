"""The Tuning tab: the frame rate of a tuning curve, and the time that each analysis takes."""

from dataclasses import replace
from functools import partial

from hnet_viewer.data.stimuli import Edge, ObjectView
from hnet_viewer.engine.panels.layouts import TABS
from hnet_viewer.engine.state.tuning import TuningSettings
from hnet_viewer.engine.workspace import Playback, Workspace
from scripts.benchmarks.window import create_slider_drag, report_frame_rate
from scripts.benchmarks.window_features import FeatureBenchmarks

RECORDINGS = (
    TuningSettings(),
    TuningSettings("C2:7", Edge(orientation=0)),
    TuningSettings("R3:duck#2", ObjectView("duck"), "view_angle"),
    TuningSettings("C3:duck", ObjectView("duck"), "view_angle"),
)


def main() -> None:
    """Open each page and change γ₁ on it, and then drag γ₁ for a cell of each layer."""
    benchmarks = FeatureBenchmarks()
    controller = benchmarks.controller
    paused = replace(Workspace.create_default(), playback=Playback(playing=False))
    for page in TABS["tuning"]:
        controller.open_workspace(paused)
        benchmarks.wait_until_idle()
        benchmarks.report_duration(f"open {page}", partial(controller.show_tab, "tuning", page))
        changed = controller.workspace.with_values(gamma1=0.6)
        benchmarks.report_duration("  change γ₁", partial(controller.apply_edit, changed))
    for recording in RECORDINGS:
        controller.update_view(page="cell", tuning=recording)
        benchmarks.wait_until_idle()
        move = create_slider_drag(benchmarks, "gamma1")
        report_frame_rate(benchmarks, f"drag γ₁: {recording.cell}", move)
    benchmarks.window.shut_down()
