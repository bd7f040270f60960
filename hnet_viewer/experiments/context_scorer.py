"""Metrics of context compilation: convergence, the accuracy of p + r, and the match score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy from scipy.ndimage import distance_transform_edt

from hnet_viewer.arrays import Array
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.matching.library import (
    build_matcher,
    draw_shape_images,
    get_class_images,
)
from hnet_viewer.context.matching.matcher import Matcher
from hnet_viewer.context.state import FieldState
from hnet_viewer.data.datasets.loader import DatasetSource, read_dataset
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import format_count
from hnet_viewer.data.io.batch_reading import map_collecting_errors
from hnet_viewer.data.object_set import select_evenly
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.evaluation_set import is_built_in
from hnet_viewer.experiments.intervals import compute_mean_intervals
from hnet_viewer.experiments.metrics.common import Metrics
from hnet_viewer.experiments.provenance import Provenance, Settings, compute_fingerprint
from hnet_viewer.experiments.sweep_scorers import PointScores, split_progress
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback

CONTEXT_METRICS = ("iterations", "edge error", "match score", "converged")
IMAGE_COUNT = 8
"""The number of built-in images per seed."""
MAX_DATASET_IMAGES = 40
MAX_IMAGE_SIDE = 192
EDGE_FRACTION = 0.25
"""Adjacent pixels form a true edge if they differ by this fraction of the largest difference."""
DEFAULT_FIELD_OPTIONS: Mapping[str, Any] = frozendict(
    grid="square",
    rule="anchored",
    orders=None,
    lam=PARAMETER_SPECS["lam"].default,
    contrast=PARAMETER_SPECS["contrast"].default,
)
_BUILTIN_SIDE = 128
_MAX_PATTERNS = 40


def measure_field(
    field: ContextField, image: Array, matcher: Matcher, progress: ProgressCallback
) -> Metrics:
    """Iterate `field`, a new field of `image`, to convergence, and return `CONTEXT_METRICS`.

    "edge error" is omitted if `image` is uniform.
    """
    while not field.converged and field.iteration < field.max_iterations:
        if not field.iteration % 32:
            progress(0, "Compiling the context")
        field.step()  # `settle` runs batches, which would overcount.
    error = compute_edge_error(field.state(), image)
    return {
        "iterations": float(field.iteration),
        **({} if error is None else {"edge error": error}),
        "match score": max((match.score for match in matcher.find(field, 0)), default=0.0),
        "converged": float(field.converged),
    }


def compute_edge_error(state: FieldState, image: Array) -> float | None:
    """Return the mean distance in pixels from p + r to the edge point of `image` nearest to p.

    An edge point is the midpoint of two adjacent pixels. Returns None if there is none.
    """
    # On a grid of half pixels, pixel centers have odd indices.
    differences = np.zeros((2 * image.shape[0] + 1, 2 * image.shape[1] + 1), np.float32)
    differences[1::2, 2:-1:2] = abs(np.diff(image, axis=1))
    differences[2:-1:2, 1::2] = abs(np.diff(image, axis=0))
    if not differences.any():
        return None
    nearest_indices = distance_transform_edt(
        differences < EDGE_FRACTION * differences.max(), return_distances=False, return_indices=True
    )
    positions = state.lattice.positions
    indices = np.rint(2 * positions).astype(int).clip(0, np.array(differences.shape[::-1]) - 1)
    y, x = nearest_indices[:, indices[..., 1], indices[..., 0]] / 2
    return float(np.linalg.norm(positions + state.r - np.dstack([x, y]), axis=-1).mean())


def record_field_options(options: Mapping[str, Any], varied: Sequence[str]) -> Settings:
    """Return the provenance settings of the `ContextField` arguments that are not `varied`."""
    return {
        name: "" if value is None else value
        for name, value in options.items()
        if name not in varied
    }


class ContextScorer:
    """Scores context compilation on built-in images or on those of a dataset.

    A built-in image shows one class of `model` at a random pose on a black background.
    `field_options` are the keyword arguments of `ContextField`.
    """

    metric_names: tuple[str, ...] = CONTEXT_METRICS

    def __init__(
        self,
        model: Model,
        source: DatasetSource,
        seeds: Sequence[int],
        field_options: Mapping[str, Any],
        progress: ProgressCallback,
    ) -> None:
        self.has_random_images = is_built_in(source)
        self._field_options = field_options
        views = {
            label: view
            for label, view in get_class_images(model.objects).items()
            if label in model.labels
        }
        views = dict(list(views.items())[:_MAX_PATTERNS])
        if self.has_random_images:
            self._images = {seed: _generate_images([*views.values()], seed) for seed in seeds}
            self._description = f"built-in ({format_count(IMAGE_COUNT, 'image')} per seed)"
        else:
            images, self._description = _load_images(source, progress)
            self._images = {model.recipe.seed: images}
        self._fingerprint = compute_fingerprint(
            *(image for images in self._images.values() for image in images)
        )
        self._matcher = build_matcher(draw_shape_images() | views)

    def score_point(
        self, values: Mapping[str, float], models: Mapping[int, Model], progress: ProgressCallback
    ) -> PointScores:
        """Compile each image with `values`. Of `models`, only the seeds are used."""
        options = {**self._field_options, **values}
        measurements = {
            seed: [
                measure_field(ContextField(image, **options), image, self._matcher, image_progress)
                for image, image_progress in split_progress(self._images[seed], seed_progress)
            ]
            for seed, seed_progress in split_progress(list(models), progress)
        }
        settings = record_field_options(options, list(values))
        return PointScores(
            {
                seed: {
                    name: interval.mean for name, interval in compute_mean_intervals(rows).items()
                }
                for seed, rows in measurements.items()
            },
            compute_mean_intervals([row for rows in measurements.values() for row in rows]),
            Provenance((), self._description, self._fingerprint, next(iter(models)), settings),
            (f"Test data: {self._description}.",),
        )


def _generate_images(views: Sequence[Array], seed: int) -> list[Array]:
    rng, images = np.random.default_rng([seed, 5]), []
    for index in np.resize(rng.permutation(len(views)), IMAGE_COUNT).tolist():
        image = np.zeros((_BUILTIN_SIDE, _BUILTIN_SIDE), np.float32)
        x, y, size = (_BUILTIN_SIDE * rng.uniform((0.4, 0.4, 0.5), (0.6, 0.6, 0.65))).tolist()
        paste_view(image, views[index], x, y, size, rng.uniform(-180, 180))
        images.append(image.round(4))  # The field would treat rounding errors as edges.
    return images


def _load_images(source: DatasetSource, progress: ProgressCallback) -> tuple[list[Array], str]:
    """Return evenly spaced, downscaled images of the last split, and their description."""

    def load_image(sample: Sample) -> Array:
        image = sample.load_pixels(MAX_IMAGE_SIDE).to_image().round(4)
        if not np.ptp(image):
            raise InputError(f"{sample.name}: has no edges")
        return image

    dataset = read_dataset(source, progress)
    split, samples = list(dataset.splits.items())[-1]
    selected = [samples[index] for index in select_evenly(len(samples), MAX_DATASET_IMAGES)]
    batches = list(map_collecting_errors(load_image, selected, progress))
    if not (images := [image for batch, _ in batches for image in batch]):
        raise InputError(f"{dataset.name}: none of its images can be used: {batches[0][1][0]}")
    size = f"{len(images)} of {format_count(len(samples), 'image')}, at most {MAX_IMAGE_SIDE} px"
    return images, f"{dataset.name} ({split} split, {size})"
