"""Cancelable background jobs, and the results of theirs that panels display."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from hnet_viewer.compute.buffer_pool import release_memory
from hnet_viewer.data.preparation.object_loading import LoadedObjects
from hnet_viewer.engine.pipeline.latest_value_queue import LatestValueQueue
from hnet_viewer.experiments.evaluation import Evaluation
from hnet_viewer.experiments.paired_comparison import PairedComparison
from hnet_viewer.network.model import Model
from hnet_viewer.network.training.history import LearningStep
from hnet_viewer.progress import Cancelled


class JobKind(Enum):
    """The purpose of a job. A cancelable job supersedes the running job of the same kind."""

    LOAD_INPUT = auto()
    LOAD_MODEL = auto()
    LOAD_TRAINING_OBJECTS = auto()
    LOAD_TRAINING_BACKGROUNDS = auto()
    LOAD_SCENE_BACKGROUND = auto()
    RESTORE_DRAFTS = auto()
    LEARN = auto()
    """Train a model, or add, correct, rename or remove one of its classes."""
    REFIT = auto()
    EXPERIMENT = auto()
    ROBUSTNESS = auto()
    PAIRED_COMPARISON = auto()
    SWEEP = auto()
    FINE_SEARCH = auto()
    STIMULUS_SEARCH = auto()
    ANALYSIS = auto()
    THUMBNAILS = auto()
    SAVE = auto()
    """Write a document or an export."""

    @property
    def is_cancelable(self) -> bool:
        """Whether the Cancel button or a newer job may stop a job of this kind."""
        return self not in (JobKind.SAVE, JobKind.THUMBNAILS)

    @property
    def is_pausable(self) -> bool:
        """Whether a job of this kind occupies every core for seconds, and so yields to a drag."""
        return self in (
            JobKind.LEARN,
            JobKind.REFIT,
            JobKind.EXPERIMENT,
            JobKind.ROBUSTNESS,
            JobKind.PAIRED_COMPARISON,
            JobKind.SWEEP,
        )


class Job:
    """A thread that runs `target(job)` and stores its `result` or `error`.

    `on_update` is called on that thread when progress or a partial result becomes
    available, and when the job finishes.
    """

    def __init__(
        self, title: str, kind: JobKind, target: Callable[[Job], Any], on_update: Callable[[], None]
    ) -> None:
        self.title, self.kind = title, kind
        self.progress_updates: LatestValueQueue[tuple[float, str]] = LatestValueQueue(on_update)
        self.partial_results: LatestValueQueue[Any] = LatestValueQueue(on_update)
        self.is_cancelled = False
        self.is_finished = False
        self.result: Any = None
        self.error: Exception | None = None
        self._resume_time, self._pause_changed = 0.0, threading.Condition()
        self._thread = threading.Thread(
            target=self._run_target, args=(target, on_update), name=title
        )
        self._thread.start()

    def report_progress(self, fraction: float, activity: str) -> None:
        """Publish progress as a `ProgressCallback`, or raise if the job was canceled.

        It blocks while the job is paused.
        """
        with self._pause_changed:
            while not self.is_cancelled and (timeout := self._resume_time - time.monotonic()) > 0:
                self._pause_changed.wait(timeout)
        if self.is_cancelled:
            raise Cancelled
        self.progress_updates.put((fraction, activity))

    def request_cancel(self) -> None:
        """Make the job stop at its next progress report."""
        self.is_cancelled = True
        self.request_pause(0)

    def request_pause(self, seconds: float) -> None:
        """Block the job's progress reports for the next `seconds`. 0 ends an earlier pause."""
        with self._pause_changed:
            self._resume_time = time.monotonic() + seconds
            self._pause_changed.notify_all()

    def wait_until_finished(self) -> None:
        """Block until the job's thread has exited."""
        self._thread.join()

    def _run_target(self, target: Callable[[Job], Any], on_update: Callable[[], None]) -> None:
        """Store the result or error of `target`, then call `on_update`, also after cancellation."""
        try:
            self.result = target(self)
        except Cancelled:
            pass
        except Exception as error:
            self.error = error
        if self.kind is not JobKind.ANALYSIS:  # A drag restarts those, and needs the buffers.
            release_memory()
        self.is_finished = True
        on_update()


@dataclass(frozen=True, eq=False)
class JobResults:
    """Job results for renderers, which are too large or too short-lived for a workspace."""

    dataset: LoadedObjects | None = None
    """The dataset selected for training and experiments."""
    training_steps: tuple[LearningStep, ...] = ()
    """The dictionary learning steps of the training in progress."""
    trained_models: tuple[Model, ...] = ()
    """The last two models that were trained."""
    evaluation: Evaluation | None = None
    """The latest evaluation. `get_evaluation` returns it if it belongs to a workspace's report."""
    comparison: PairedComparison | None = None
    """The latest comparison of A and B on a test set."""
    hides_file_names: bool = False
    """Set while the panels are exported or recorded."""

    def get_last_runs(self) -> tuple[Model, ...]:
        """Return the last two trained models, padded at the front with the pretrained ones."""
        return (Model.default("paper"), Model.default(), *self.trained_models)[-2:]
