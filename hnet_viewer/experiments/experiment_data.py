"""The train/test split, models and test patches that the network experiments share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress, split_range
from hnet_viewer.data.backgrounds import (
    SAMPLE_PHOTOGRAPHS,
    BackgroundSource,
    crop_square,
    resolve_backgrounds,
    sample_photograph,
)
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.object_set import BUILTIN_LABELS, ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, compute_fingerprint
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import Recipe, get_recipe
from hnet_viewer.network.training.background_sampling import split_backgrounds
from hnet_viewer.network.training.pipeline import train
from hnet_viewer.parameters import NETWORK_PARAMETERS
from hnet_viewer.progress import ProgressCallback, ignore_progress, scale_progress
from hnet_viewer.storage import PathLike

SCALE_JITTER = 0.1
LOADING_FRACTION = 0.03
"""Fraction of an experiment's progress that `ExperimentData.from_sources` takes."""


@dataclass(frozen=True, eq=False)
class ExperimentData:
    """Odd views for training and even views for testing, with disjoint backgrounds."""

    training: ObjectSet
    test: ObjectSet
    backgrounds: tuple[Array, ...]
    test_backgrounds: tuple[Array, ...]
    recipes: tuple[Recipe, ...]
    seed: int
    provenance: Provenance
    """Provenance of the data only. `add_model` extends it with each model that is used."""
    parameters: Mapping[str, float] = frozendict()
    """Parameter values that override those of every recipe, and of context compilation."""

    @staticmethod
    def from_sources(
        objects: ObjectSet | PathLike = BUILT_IN,
        backgrounds: BackgroundSource = None,
        test_backgrounds: BackgroundSource = None,
        recipes: Sequence[str | Recipe] = ("robust",),
        seed: int = 0,
        progress: ProgressCallback = ignore_progress,
        parameters: Mapping[str, float] = frozendict(),
    ) -> ExperimentData:
        """Load and split the data. Raises `InputError` if a class has only one view.

        Without `test_backgrounds`, the sample photographs and a held-out quarter of
        `backgrounds` are used. `parameters` are recorded in the provenance's settings.
        """
        resolved_recipes = tuple(
            get_recipe(entry) if isinstance(entry, str) else entry for entry in recipes
        )
        if not isinstance(objects, ObjectSet):
            objects = load_objects(
                objects, scale_progress(progress, 0, 0.6 * LOADING_FRACTION)
            ).objects
        if single_view_labels := [entry.label for entry in objects.objects if len(entry.views) < 2]:
            raise InputError(
                f"{objects.name}: an experiment requires at least 2 images per class (for "
                f"training and testing), got 1 for {single_view_labels[0]}"
            )
        training_images = resolve_backgrounds(
            backgrounds, scale_progress(progress, 0.6 * LOADING_FRACTION, 0.8 * LOADING_FRACTION)
        )
        test_images = resolve_backgrounds(
            test_backgrounds, scale_progress(progress, 0.8 * LOADING_FRACTION, LOADING_FRACTION)
        )
        if not test_images:
            training_images, test_images = split_backgrounds(training_images)
            test_images += tuple(map(sample_photograph, SAMPLE_PHOTOGRAPHS))
        provenance = Provenance(
            (),
            objects.name,
            compute_objects_fingerprint(objects),
            seed,
            {
                "backgrounds": _describe_images(training_images),
                "test backgrounds": _describe_images(test_images),
                **parameters,
            },
        )
        halves = objects.select_training_views(), objects.select_test_views()
        return ExperimentData(
            *halves, training_images, test_images, resolved_recipes, seed, provenance, parameters
        )

    @property
    def network_parameters(self) -> dict[str, float]:
        """The entries of `parameters` that the models are trained with."""
        return {
            name: value for name, value in self.parameters.items() if name in NETWORK_PARAMETERS
        }

    @property
    def context_parameters(self) -> dict[str, float]:
        """The entries of `parameters` that configure context compilation."""
        return {
            name: value for name, value in self.parameters.items() if name not in NETWORK_PARAMETERS
        }

    @property
    def has_builtin_objects(self) -> bool:
        """Whether the objects are exactly the built-in ones, which the pretrained models know."""
        return self.test.labels == BUILTIN_LABELS and (
            self.provenance.dataset_fingerprint
            == compute_objects_fingerprint(load_builtin_objects())
        )

    @property
    def max_view_count(self) -> int:
        """The largest number of training views of any class."""
        return max(len(object_class.views) for object_class in self.training.objects)

    def select_view_counts(self, *requested: int) -> list[int]:
        """Return the `requested` counts below `max_view_count`, followed by that maximum."""
        return [*(count for count in requested if count < self.max_view_count), self.max_view_count]

    def train_models(
        self, view_counts: Sequence[int], progress: ProgressCallback
    ) -> Iterator[tuple[int, Model, ProgressCallback]]:
        """Train a model for each of `view_counts` and each recipe.

        Yields the view count, the model, and the progress callback for testing it.
        """
        runs = [(view_count, recipe) for view_count in view_counts for recipe in self.recipes]
        # Approximate relative durations, so that progress advances evenly.
        costs = [1 if r.name == "paper" else 2 + min(view_count, r.units) for view_count, r in runs]
        ends = LOADING_FRACTION + (1 - LOADING_FRACTION) * np.cumsum([0, *costs]) / sum(costs)
        for (view_count, recipe), start, end in zip(runs, ends[:-1], ends[1:], strict=True):
            run_progress = _label_progress(
                scale_progress(progress, float(start), float(end)),
                f"{recipe.name}, {format_count(view_count, 'view')}",
            )
            model = train(
                self.training,
                self.backgrounds,
                recipe,
                self.seed,
                view_count,
                self.network_parameters,
                progress=scale_progress(run_progress, 0, 0.85),
            )
            yield view_count, model, scale_progress(run_progress, 0.85, 1)

    def create_test_patches(self, progress: ProgressCallback) -> tuple[Array, Array]:
        """Paste each test view on clutter, scaled by up to ±10%. Return patches and classes."""
        rng = np.random.default_rng([self.seed, 1])
        patches, classes = [], []
        for class_index, object_class in enumerate(self.test.objects):
            progress(LOADING_FRACTION, "Creating test patches")
            for view in object_class.views:
                patch = self.sample_clutter_patch(rng)
                paste_view(
                    patch,
                    view,
                    PATCH_SIZE / 2,
                    PATCH_SIZE / 2,
                    PATCH_SIZE * rng.uniform(1 - SCALE_JITTER, 1 + SCALE_JITTER),
                )
                patches.append(patch)
                classes.append(class_index)
        return np.stack(patches), np.array(classes)

    def sample_clutter_patch(self, rng: Generator) -> Array:
        """Return a random 64×64 crop of a test background."""
        image = self.test_backgrounds[int(rng.integers(len(self.test_backgrounds)))]
        if min(image.shape) < PATCH_SIZE:
            return crop_square(image, PATCH_SIZE)
        top, left = rng.integers(np.array(image.shape) - PATCH_SIZE + 1)
        return image[top : top + PATCH_SIZE, left : left + PATCH_SIZE].copy()


def add_model(provenance: Provenance, model: Model) -> Provenance:
    """Return `provenance` with a record of `model` appended."""
    return replace(provenance, models=(*provenance.models, ModelRecord.from_model(model)))


@lru_cache(maxsize=1)
def compute_objects_fingerprint(objects: ObjectSet) -> str:
    """Hash the labels and views of `objects`."""
    return compute_fingerprint(
        *objects.labels, *(object_class.views for object_class in objects.objects)
    )


def _describe_images(images: Sequence[Array]) -> str:
    """Return the count and a short fingerprint of `images`, or 'built-in' if there are none."""
    return f"{len(images)} ({compute_fingerprint(*images):.8})" if images else BUILT_IN


def score_patches(model: Model, patches: Array, progress: ProgressCallback) -> Array:
    """Return the (patches, classes) scores of `model`, computed in batches."""
    batches = (patches[start:stop] for start, stop in split_range(len(patches), 32))
    return np.concatenate(map_with_progress(model.class_scores, batches, progress, "Classifying"))


def _label_progress(progress: ProgressCallback, title: str) -> ProgressCallback:
    """Return a callback that appends `title` to each activity that it passes to `progress`."""
    return lambda fraction, activity: progress(fraction, f"{activity} ({title})")
