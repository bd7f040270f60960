"""Controller that refits the current model after its parameters have changed."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal

from hnet_viewer.data.backgrounds import BackgroundSource
from hnet_viewer.data.clutter_sources import MissingClutterError
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.engine.state.clutter_store import restore_clutter, save_clutter
from hnet_viewer.gui.controllers.learning_queue import create_step_callback
from hnet_viewer.gui.controllers.models import ModelListController
from hnet_viewer.gui.controllers.trainer import TrainingController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controllers.write_queue import WriteQueue
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.pipeline import refit


class RefitController(QObject):
    """Manual and automatic refits. A learning job takes priority and cancels a refit."""

    clutter_requested = pyqtSignal(str, object)
    """Emitted with the `SourceKind` of missing images, and a `refit_model` callback to retry."""

    def __init__(
        self,
        controller: WorkspaceController,
        models: ModelListController,
        write_queue: WriteQueue,
        trainer: TrainingController,
    ) -> None:
        super().__init__(controller)
        self._controller, self._models, self._write_queue = controller, models, write_queue
        self._trainer, self._queue = trainer, trainer.queue
        self.auto_refit = False
        self._refitting_model: Model | None = None
        controller.gesture_ended.connect(self._on_gesture_ended)

    def refit_model(
        self, *, backgrounds: BackgroundSource = None, dataset: Path | None = None
    ) -> None:
        """Refit the current model to its current parameters, in a job.

        `backgrounds` and `dataset` replace training images that are missing.
        """
        if self._queue.is_busy:
            return self._controller.message_posted.emit(
                "Cannot refit during training. Refit when the training ends."
            )
        model = self._refitting_model = self._controller.workspace.model
        selected = self._trainer.backgrounds

        def run_refit(job: Job) -> Model | MissingClutterError:
            restored = restore_clutter(model)
            missing_kinds = {
                source.kind for source in restored.clutter_sources if not source.images
            }
            if missing_kinds == {"scene"} and model.out_of_tune and backgrounds is None:
                return MissingClutterError("scene")
            # Backgrounds that were selected for another model must not replace missing ones.
            images = backgrounds if missing_kinds or backgrounds is not None else selected
            try:
                return refit(
                    restored, images, job.report_progress, create_step_callback(job), dataset
                )
            except MissingClutterError as error:
                return error

        def on_refitted(result: Model | MissingClutterError) -> None:
            if isinstance(result, MissingClutterError):
                retry = partial(self.refit_model, backgrounds=backgrounds, dataset=dataset)
                return self.clutter_requested.emit(result.kind, retry)
            if result.fingerprint == model.fingerprint:
                self._controller.message_posted.emit(
                    "The model is already fitted to these parameters."
                )
            else:
                self._models.add_refit(result, model)
            self._write_queue.submit_write(partial(save_clutter, result))
            return self._queue.apply_model(model, result)

        return self._controller.jobs.start_job(
            "Refitting", run_refit, on_refitted, JobKind.REFIT, self._queue.show_learning_steps
        )

    def _on_gesture_ended(self) -> None:
        """Start an automatic refit if it is enabled, needed and not already running."""
        model, jobs = self._controller.workspace.model, self._controller.jobs
        is_refit_running = (
            jobs.is_busy(JobKind.REFIT)
            and self._refitting_model
            and _get_refit_key(self._refitting_model) == _get_refit_key(model)
        )
        if (
            self.auto_refit
            and model.out_of_tune
            and not is_refit_running
            and not self._queue.is_busy
        ):
            self.refit_model()


def _get_refit_key(model: Model) -> tuple[object, ...]:
    """Return the fingerprint and the changed parameter values, which identify a refit."""
    return model.fingerprint, *(getattr(model.parameters, name) for name in model.out_of_tune)
