"""Controls that evaluate the current model on a labeled dataset."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.experiment_runner import (
    get_evaluation,
)
from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.engine.state.scenes import build_error_scene
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.experiments.evaluation import Evaluation, iterate_evaluations
from hnet_viewer.experiments.metrics.common import Mistake
from hnet_viewer.experiments.provenance import ModelRecord
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import (
    create_button,
    create_menu_button,
)
from hnet_viewer.gui.widgets.layouts import (
    create_row,
)
from hnet_viewer.progress import ProgressCallback


class EvaluationControls(QWidget):
    """Buttons that start an evaluation job. Also opens its mistakes."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services, self._controller = services, services.controller
        self._evaluated_path: Path | None = None
        evaluate_button = create_menu_button(
            "evaluate",
            "Evaluate the model on",
            {
                "The dataset selected for training": self._evaluate_training_source,
                "A folder of labeled images…": partial(self._prompt_and_evaluate, is_archive=False),
                "A zip of labeled images…": partial(self._prompt_and_evaluate, is_archive=True),
            },
        )
        theme.highlight_button(evaluate_button)
        self._repeat_button = create_button(
            "evaluate_again",
            "Evaluate again",
            self._repeat_evaluation,
            "Evaluate the current model and parameters on the same dataset",
        )
        self._repeat_button.setEnabled(False)
        self.setLayout(create_row(evaluate_button, self._repeat_button, spacing=3))
        self._controller.mistake_requested.connect(self._open_mistake)

    def _evaluate_training_source(self) -> None:
        """Evaluate on the training dataset, or prompt for a directory if it has no path."""
        source = self._services.trainer.source
        if isinstance(source, Path):
            self._evaluate_dataset(source)
        else:
            self._prompt_and_evaluate(is_archive=False)

    def _prompt_and_evaluate(self, is_archive: bool) -> None:
        if path := dialogs.choose_dataset(self, is_archive):
            self._evaluate_dataset(path)

    def _repeat_evaluation(self) -> None:
        if self._evaluated_path:
            self._evaluate_dataset(self._evaluated_path)

    def _evaluate_dataset(self, path: Path) -> None:
        """Evaluate the current model on `path` in a job, showing partial results every second."""
        controller, model = self._controller, self._controller.workspace.model

        def generate_evaluations(progress: ProgressCallback) -> Iterator[Evaluation]:
            next_update_time = 0.0
            for evaluation in iterate_evaluations(model, path, progress):
                if time.monotonic() > next_update_time:  # Compute the metrics off the GUI thread.
                    _ = evaluation.report
                    yield evaluation
                    next_update_time = time.monotonic() + 1
            _ = evaluation.report
            yield evaluation

        def show_evaluation(evaluation: Evaluation) -> None:
            controller.set_results(replace(controller.results, evaluation=evaluation))
            controller.update_view(report=evaluation.report)
            self._evaluated_path = path
            self._repeat_button.setEnabled(True)

        controller.jobs.start_streaming_job(
            "Evaluating", generate_evaluations, show_evaluation, JobKind.EXPERIMENT
        )

    def _open_mistake(self, mistake: Mistake) -> None:
        """Inspect `mistake` with the model and parameters that made it, as one undo step."""
        controller = self._controller
        if not (evaluation := get_evaluation(controller.workspace, controller.results)):
            return
        model = evaluation.model.with_parameters(theta3=evaluation.theta3)

        def on_loaded(scene_and_selection: tuple[Scene, ObjectSelection]) -> None:
            scene, selection = scene_and_selection
            # A saved workspace keeps the scene's name, which must not be a path.
            self._services.inputs.show_scene(replace(scene, name=Path(scene.name).name))
            workspace = controller.workspace
            if (
                ModelRecord.from_model(workspace.model) != ModelRecord.from_model(model)
                or workspace.ablated_planes
            ):
                controller.set_workspace(workspace.with_model(model))
                controller.message_posted.emit(
                    "Restored the evaluated model and parameters. Undo reverts this."
                )
            controller.update_view(selection=selection)
            controller.show_tab("detection", keep_selection=True)

        controller.jobs.start_job(
            "Opening", lambda job: build_error_scene(mistake), on_loaded, JobKind.LOAD_INPUT
        )
