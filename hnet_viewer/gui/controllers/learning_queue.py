"""Queue that serializes the jobs that train or edit a model, and applies their results."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from PyQt6.QtCore import QObject, Qt

from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.engine.state.comparison import merge_parameter_changes
from hnet_viewer.gui.controllers.models import ModelListController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.history import LearningStep


class LearningQueue(QObject):
    """FIFO queue of `JobKind.LEARN` jobs, each of which starts from the previous one's model."""

    def __init__(self, controller: WorkspaceController, models: ModelListController) -> None:
        super().__init__(controller)
        self._controller, self._models = controller, models
        self._pending_starts: deque[Callable[[], None]] = deque()
        # A queued connection, so that a job's result is applied before the next job starts.
        controller.jobs.changed.connect(self._start_next_job, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        """Whether a learning job is running or queued. Refits do not count."""
        return bool(self._pending_starts) or self._controller.jobs.is_busy(JobKind.LEARN)

    def enqueue_start(self, start: Callable[[], None]) -> None:
        """Call `start` once the earlier learning jobs have ended."""
        if self.is_busy:
            self._controller.message_posted.emit(
                "Queued. It starts when the current training ends."
            )
        self._pending_starts.append(start)
        self._start_next_job()

    def apply_model(self, original: Model, learned: Model, enables_pyramid: bool = False) -> None:
        """Replace `original` by `learned` in the workspace, keeping parameters edited meanwhile.

        If the user has switched to another model, only post a message.
        """
        workspace = self._controller.workspace
        if workspace.model.fingerprint != original.fingerprint:
            name = self._models.get_display_name(learned)
            self._controller.message_posted.emit(f"“{name}” is ready in the model list.")
            return
        if learned.layers[1] is not original.layers[1] and learned.labels != original.labels:
            workspace = workspace.with_model(learned)  # It was trained from scratch.
        model = merge_parameter_changes(original, learned, self._controller.workspace.model)
        self._controller.apply_edit(
            replace(workspace, model=model, pyramid=workspace.pyramid or enables_pyramid)
        )

    def show_learning_steps(self, steps: tuple[LearningStep, ...]) -> None:
        """Publish the dictionary learning `steps` of the running job to the panels."""
        self._controller.set_results(replace(self._controller.results, training_steps=steps))

    def _start_next_job(self) -> None:
        """Clear finished learning steps, and start the next queued job, canceling any refit."""
        jobs = self._controller.jobs
        if self._controller.results.training_steps and not (
            jobs.is_busy(JobKind.LEARN) or jobs.is_busy(JobKind.REFIT)
        ):
            self.show_learning_steps(())
        if self._pending_starts and not jobs.is_busy(JobKind.LEARN):
            start = self._pending_starts.popleft()
            jobs.cancel_jobs(JobKind.REFIT)
            start()


def create_step_callback(job: Job) -> Callable[[LearningStep], None]:
    """Return a callback that publishes all learning steps so far as results of `job`."""
    steps: list[LearningStep] = []

    def record_step(step: LearningStep) -> None:
        steps.append(step)
        job.partial_results.put(tuple(steps))

    return record_step
