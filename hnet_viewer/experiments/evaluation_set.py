"""Test sets that are loaded once and scored with many models."""

from collections import deque
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.data.datasets.dataset import Dataset
from hnet_viewer.data.datasets.lazy_images import ArrayImage
from hnet_viewer.data.datasets.loader import BUILT_IN, DatasetSource, read_dataset
from hnet_viewer.data.datasets.sample import ImageAnnotation, LabeledBox, Sample
from hnet_viewer.data.datasets.summary import format_count, format_names
from hnet_viewer.data.io.images import RawPixels
from hnet_viewer.data.object_set import ObjectClass, ObjectSet, hash_label, load_builtin_objects
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.scene import Scene, generate_random_scene
from hnet_viewer.experiments.evaluation import Evaluation, score_dataset, select_scored_classes
from hnet_viewer.network.model import Model
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress

SCENE_COUNT = 20
"""The number of built-in scenes per seed."""
OBJECTS_PER_SCENE = 5
MAX_CACHE_BYTES = 512 << 20
"""The memory limit of one test set's decoded images."""


class ImageCache:
    """Decoded images, up to `max_bytes` in total. It is thread-safe.

    Nothing is evicted: every pass reads the images in the same order, so an LRU cache that is
    too small would never hit.
    """

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._images: dict[Sample, Array] = {}
        self._free_bytes = max_bytes
        self._lock = Lock()

    def load_image(self, sample: Sample) -> Array:
        """Return `sample.image()`, which the caller must not modify."""
        if (image := self._images.get(sample)) is None:
            image = sample.image()
            with self._lock:
                if image.nbytes <= self._free_bytes:
                    self._free_bytes -= image.nbytes
                    self._images[sample] = image
        return image


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """A dataset that is ready to be scored repeatedly. Create it with `load_evaluation_set`."""

    dataset: Dataset
    seed: int | None = None
    """The seed of the built-in scenes. None for a fixed dataset, on which no seed has effect."""
    cache: ImageCache = field(default_factory=ImageCache)

    @override
    def __repr__(self) -> str:
        images = format_count(len(self.samples), "image")
        return f"<EvaluationSet {self.dataset.name!r:.80}: {images}>"

    @property
    def samples(self) -> tuple[Sample, ...]:
        """The samples of the split that is scored."""
        return list(self.dataset.splits.values())[-1]

    def evaluate_model(
        self, model: Model, progress: ProgressCallback = ignore_progress
    ) -> Evaluation:
        """Return the same result as ``evaluate(model, self.dataset)``."""
        evaluations = score_dataset(model, self.dataset, progress, self.cache.load_image)
        return deque(evaluations, maxlen=1).pop()


def is_built_in(source: DatasetSource) -> bool:
    """Return whether `source` names the built-in scenes, whose images depend on a seed."""
    return isinstance(source, str) and source == BUILT_IN


def load_evaluation_set(
    source: DatasetSource,
    model: Model,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    scene_count: int | None = None,
) -> EvaluationSet:
    """Load `source` as a test set for the classes of `model`.

    "built-in" generates `scene_count` (default `SCENE_COUNT`) scenes from `seed`. Any other
    source is read as by `evaluate`. Raises `InputError` if it is unreadable, or has none of the
    classes of `model`.
    """
    if is_built_in(source):
        return EvaluationSet(_generate_dataset(model, seed, scene_count or SCENE_COUNT), seed)
    dataset = read_dataset(source, scale_progress(progress, 0, 0.4))
    dataset = dataset.prepare_evaluation(scale_progress(progress, 0.4, 1))
    select_scored_classes(model, dataset)
    return EvaluationSet(dataset)


def select_test_objects(model: Model) -> tuple[ObjectSet, tuple[str, ...]]:
    """Return test views of each class of `model`, and the labels that have no held-out views.

    A built-in object has held-out views. Of any other class, the model stores only the training
    views, so those are returned.
    """
    builtin = {hash_label(entry.label): entry for entry in load_builtin_objects().objects}
    classes, reused_labels = list[ObjectClass](), list[str]()
    for entry in model.training_set.objects:
        original = builtin.get(entry.class_id)
        trained_views = {view.tobytes() for view in entry.views}
        is_trained = (
            [view.tobytes() in trained_views for view in original.views] if original else []
        )
        # As in `ObjectSet.select_test_views`, the even-indexed views are the test split.
        if original and any(is_trained) and not any(is_trained[::2]):
            classes.append(replace(original, label=entry.label, views=original.views[::2]))
        else:
            classes.append(entry)
            reused_labels.append(entry.label)
    return ObjectSet(BUILT_IN, tuple(classes)), tuple(reused_labels)


def convert_scene_to_sample(scene: Scene, name: str, model: Model) -> Sample:
    """Return `scene` as a sample, with a box of the kind that `model` predicts on each object.

    That is the class's box, or the square view if the model predicts whole windows.
    """
    has_class_boxes = model.output_layer.box_sizes is not None
    boxes = []
    for instance in scene.visible_instances:
        entry = instance.object_class
        width, height = entry.box_size if has_class_boxes else (entry.training_side,) * 2
        side = max(width, height) * instance.size / entry.training_side
        box = Box.from_longer_side(instance.x, instance.y, side, width / height)
        boxes.append(LabeledBox(entry.label, *box))
    image = ArrayImage(name, RawPixels(scene.image[..., None], 0, 1, 1))
    return Sample(image, annotation=ImageAnnotation(name, tuple(boxes)))


def _generate_dataset(model: Model, seed: int, scene_count: int) -> Dataset:
    objects, reused_labels = select_test_objects(model)
    backgrounds = [sample_photograph(name) for name in SAMPLE_PHOTOGRAPHS]
    rng, view_sizes = np.random.default_rng([seed, 4]), model.view_sizes
    size = OBJECTS_PER_SCENE * max([PATCH_SIZE, *view_sizes.values()])  # They always fit.
    samples = tuple(
        convert_scene_to_sample(
            generate_random_scene(objects, backgrounds, rng, OBJECTS_PER_SCENE, size, view_sizes),
            f"seed {seed}, scene {index + 1}",
            model,
        )
        for index in range(scene_count)
    )
    note = (
        f"The scenes show training views of {format_names(reused_labels, 5)} on new backgrounds, "
        "so the metrics are optimistic. Use a dataset for held-out images."
    )
    return Dataset("built-in scenes", (), test=samples, notes=(note,) if reused_labels else ())
