"""Controller that trains models, and adds, corrects, renames and removes their classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import load_backgrounds
from hnet_viewer.data.datasets.loader import BUILT_IN, read_dataset
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.preparation.object_loading import LoadedObjects, load_objects
from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.engine.state import model_names
from hnet_viewer.engine.state.clutter_store import (
    delete_unused_clutter,
    restore_clutter,
    save_clutter,
)
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.gui.controllers.learning_queue import LearningQueue, create_step_callback
from hnet_viewer.gui.controllers.models import ModelListController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controllers.write_queue import WriteQueue
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.network.teaching import correct, teach_views
from hnet_viewer.network.training.pipeline import train
from hnet_viewer.progress import ProgressCallback, scale_progress

_SOURCES_WITH_TEST_SPLIT = (BUILT_IN, "coil-20")


class TrainingController(QObject):
    """The selected training data and recipe, and the commands that queue learning jobs."""

    changed = pyqtSignal()
    dataset_loaded = pyqtSignal(str)
    """Emitted with a summary of what was read from a dataset and what was skipped."""
    training_queued = pyqtSignal()

    def __init__(
        self, controller: WorkspaceController, models: ModelListController, write_queue: WriteQueue
    ) -> None:
        super().__init__(controller)
        self._controller, self._models, self._write_queue = controller, models, write_queue
        self.backgrounds: Sequence[Array] | None = None
        """Background images for training. None selects the default clutter."""
        self.recipe = RECIPES["robust"]
        self.queue = LearningQueue(controller, models)
        self.source: str | Path = BUILT_IN
        self.test_source: Path | None = None
        """`source` if it is a dataset with held-out images, otherwise None."""
        models.changed.connect(lambda: write_queue.submit_write(delete_unused_clutter))

    @property
    def is_busy(self) -> bool:
        """Whether a learning job is running or queued. Refits do not count."""
        return self.queue.is_busy

    def load_training_objects(self, source: str | Path) -> None:
        """Load the training objects from `source`, a dataset name or path, in a job."""

        def read_objects(job: Job) -> tuple[LoadedObjects, Path | None]:
            if not isinstance(source, Path):
                return load_objects(source, job.report_progress), None
            dataset = read_dataset(source, scale_progress(job.report_progress, 0, 0.3))
            loaded = load_objects(dataset, scale_progress(job.report_progress, 0.3, 1))
            return loaded, source if dataset.test or dataset.validation else None

        def on_loaded(objects_and_test_source: tuple[LoadedObjects, Path | None]) -> None:
            loaded, self.test_source = objects_and_test_source
            self.source = source
            controller = self._controller
            controller.set_results(replace(controller.results, dataset=loaded))
            settings = controller.workspace.view_state.decoding
            controller.update_view(decoding=replace(settings, dataset_name=loaded.objects.name))
            self.changed.emit()
            self.dataset_loaded.emit(loaded.summary)
            uses_dataset = {"recipe", "decoding"} & get_relevant_controls(controller.workspace)
            if not uses_dataset and controller.workspace.view_state.tab != "experiments":
                controller.show_tab("learning", "training")

        self._controller.jobs.start_job(
            "Loading objects", read_objects, on_loaded, JobKind.LOAD_TRAINING_OBJECTS
        )

    def find_test_source(self, model: Model) -> Path | None:
        """Return `test_source` if the training set of `model` has its name and labels."""
        loaded = self._controller.results.dataset
        if not (loaded and model.objects and model.objects.name == loaded.objects.name):
            return None
        return self.test_source if set(model.labels) == set(loaded.objects.labels) else None

    def load_training_backgrounds(self, directory: Path | None) -> None:
        """Load background images from `directory` in a job. None selects the default clutter."""

        def read_backgrounds(job: Job) -> Sequence[Array] | None:
            return load_backgrounds(directory, job.report_progress) if directory else None

        def on_loaded(backgrounds: Sequence[Array] | None) -> None:
            self.backgrounds = backgrounds
            self.changed.emit()

        self._controller.jobs.start_job(
            "Loading backgrounds", read_backgrounds, on_loaded, JobKind.LOAD_TRAINING_BACKGROUNDS
        )

    def train_model(self) -> None:
        """Queue the training of a new model with the selected objects, backgrounds and recipe."""
        controller, loaded, recipe = self._controller, self._controller.results.dataset, self.recipe
        backgrounds, has_test_split = self.backgrounds, self.source in _SOURCES_WITH_TEST_SPLIT
        objects = loaded.objects if loaded else load_builtin_objects()

        def run_training(job: Job) -> Model:
            views = objects.select_training_views() if has_test_split else objects
            return train(
                views,
                backgrounds,
                recipe,
                progress=job.report_progress,
                watch=create_step_callback(job),
            )

        def on_trained(model: Model) -> None:
            scene_objects = objects.select_test_views() if has_test_split else objects
            self._models.add_model(model, objects.name)
            self._write_queue.submit_write(partial(save_clutter, model))
            controller.set_results(
                replace(
                    controller.results,
                    trained_models=(*controller.results.trained_models[-1:], model),
                )
            )
            self._controller.apply_edit(
                switch_model(self._controller.workspace, model, scene_objects)
            )
            self._controller.message_posted.emit(
                f"“{self._models.get_display_name(model)}” was added to the model list."
            )

        self.training_queued.emit()
        jobs = self._controller.jobs
        self.queue.enqueue_start(
            partial(
                jobs.start_job,
                "Training",
                run_training,
                on_trained,
                JobKind.LEARN,
                self.queue.show_learning_steps,
            )
        )

    def teach_class(
        self,
        views: Sequence[tuple[Array, Box]],
        label: str,
        from_scratch: bool = False,
        on_learned: Callable[[], object] | None = None,
    ) -> None:
        """Queue learning the class `label` from `views`, which are (image, box) pairs.

        `from_scratch` creates a model with no other class. `on_learned` is called on success.
        """

        def run_teaching(model: Model, progress: ProgressCallback) -> Model:
            base = None if from_scratch else restore_clutter(model)
            return teach_views(base, views, label, self.backgrounds, progress)

        self._enqueue_revision(
            "Teaching",
            run_teaching,
            lambda name: label if from_scratch else f"{name} + {label}",
            enables_pyramid=True,
            on_learned=on_learned,
        )

    def correct_detection(self, image: Array, box: Box, label: str, is_positive: bool) -> None:
        """Queue learning `box` in `image` as a missed object or a false positive of `label`."""

        def run_correction(model: Model, progress: ProgressCallback) -> Model:
            base = restore_clutter(model)
            return correct(base, image, box, label, is_positive, self.backgrounds, progress)

        self._enqueue_revision(
            "Correcting",
            run_correction,
            lambda name: model_names.append_suffix(name, "corrected"),
            enables_pyramid=is_positive,
        )

    def rename_class(self, old_label: str, new_label: str) -> None:
        """Queue the creation of a model in which `old_label` is renamed to `new_label`."""
        self._enqueue_revision(
            "Renaming class",
            lambda model, _: model.renamed(old_label, new_label),
            lambda name: model_names.rename_label(name, old_label, new_label),
        )

    def remove_class(self, label: str) -> None:
        """Queue the creation of a model without the class `label`."""
        self._enqueue_revision(
            "Removing class",
            lambda model, _: model.without(label),
            lambda name: model_names.remove_label(name, label),
        )

    def _enqueue_revision(
        self,
        title: str,
        revise: Callable[[Model, ProgressCallback], Model],
        derive_name: Callable[[str], str],
        *,
        enables_pyramid: bool = False,
        on_learned: Callable[[], object] | None = None,
    ) -> None:
        """Queue a job that applies `revise` to the current model, and list the result.

        The original stays listed, so that undo can return to it. `derive_name` maps its name to
        the new one. `enables_pyramid` turns on multi-scale search, which a box of any size needs.
        """

        def start_revision() -> None:
            model, models = self._controller.workspace.model, self._models

            def on_revised(revised: Model) -> None:
                models.add_model(revised, derive_name(models.get_display_name(model)))
                self._write_queue.submit_write(partial(save_clutter, revised))
                self.queue.apply_model(model, revised, enables_pyramid)
                if on_learned:
                    on_learned()

            self._controller.jobs.start_job(
                title, lambda job: revise(model, job.report_progress), on_revised, JobKind.LEARN
            )

        self.queue.enqueue_start(start_revision)
