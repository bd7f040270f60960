"""Training, refitting, teaching, sweeps and the classification experiment, in the main window."""

from functools import partial

import numpy as np

import hnet_viewer as hv
from hnet_viewer.arrays import Box
from scripts.benchmarks.timing import print_timing, time_call
from scripts.benchmarks.window_features import FeatureBenchmarks


def benchmark_training(benchmarks: FeatureBenchmarks) -> None:
    """Time teaching, training and a refit, and measure the frame rate during training."""
    controller, services = benchmarks.controller, benchmarks.window.services
    view = controller.workspace.input_scene.image, Box(220, 100, 300, 180)
    teach = partial(services.trainer.teach_class, [view], "tip")
    benchmarks.report_duration("teach, the first time", teach)  # It loads the kernels and clutter.
    benchmarks.reset_workspace()
    benchmarks.report_duration("teach", teach)

    benchmarks.reset_workspace("learning", "training")
    benchmarks.report_duration(
        "train on the built-in objects", partial(benchmarks.click_button, "run_training")
    )
    controller.update_view(tab="overview")
    controller.apply_edit(controller.workspace.with_values(gamma1=0.5))
    benchmarks.report_duration("refit", services.refitter.refit_model)

    benchmarks.reset_workspace()
    benchmarks.report_slider_fps("drag γ₁")
    services.trainer.train_model()
    benchmarks.run_event_loop(2)  # Skips layer 2, which needs only one core.
    fps = benchmarks.measure_drag_fps(benchmarks.create_slider_move("gamma1"))
    print(f"{'drag γ₁ while training':<48}{fps:7.0f} fps", flush=True)
    controller.jobs.cancel_jobs()


def benchmark_experiments(benchmarks: FeatureBenchmarks) -> None:
    """Time the classification experiment, the default sweep, and a sweep on the built-in scenes."""
    benchmarks.reset_workspace("experiments", "papers")
    benchmarks.select_option("experiment", "classification")
    benchmarks.report_duration(
        "experiment: classification, both recipes",
        partial(benchmarks.click_button, "run_experiment"),
    )
    benchmarks.reset_workspace("experiments", "sweep")
    benchmarks.report_duration("the default sweep", partial(benchmarks.click_button, "run_sweep"))
    values = {"gamma1": np.linspace(0.3, 0.8, 6)}
    sweep = partial(hv.sweep_parameters, hv.Model.default(), values, seeds=(0, 1))
    print_timing("sweep_parameters, 6 points and 2 seeds", time_call(sweep))


def main() -> None:
    """Run the benchmarks in one window."""
    benchmarks = FeatureBenchmarks()
    benchmark_training(benchmarks)
    benchmark_experiments(benchmarks)
    benchmarks.window.shut_down()
