"""The positive and negative training poses of layer 3, and their sampling weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import ClassKind, ObjectClass, ObjectSet
from hnet_viewer.network.recipe import Recipe
from hnet_viewer.network.training.augmentation import (
    CELL_SIZE,
    WINDOW_CELLS,
    AugmentationSpec,
    MosaicGrid,
    sample_systematic,
)

NEGATIVE_LABEL = -1
"""Class index or pose index of a sample that shows no target class."""
ROTATION_JITTER = 6.0
"""Rotation in degrees, in either direction, that one pose covers by random jitter."""
ROTATED_WEIGHT = 0.5
"""Sampling weight of a rotated pose, relative to the upright one."""
OTHER_CLASS_WEIGHT, WRONG_SCALE_WEIGHT = 0.15, 0.05
"""Sampling weights of other classes and of wrongly scaled views, relative to positives."""


def compute_window_shape(object_class: ObjectClass) -> tuple[int, int]:
    """Return the (rows, columns) of C² that the units of `object_class` cover. Both are even."""
    if not object_class.template_size:
        return WINDOW_CELLS, WINDOW_CELLS
    columns, rows = (2 * int(side / (2 * CELL_SIZE) + 0.5) for side in object_class.template_size)
    return rows, columns


@dataclass(frozen=True, eq=False)
class TrainingSampler:
    """The poses (views with augmentation settings) to train on, with sampling weights."""

    target_classes: tuple[ObjectClass, ...]
    """The classes whose units are fitted."""
    poses: tuple[AugmentationSpec, ...]
    pose_classes: Array
    """Each pose's index in `target_classes`, or `NEGATIVE_LABEL`. Negatives come last."""
    view_indices: Array
    """Each pose's index among the views of its class."""
    weights: Array
    """Sampling weights: within its class for a positive, relative to all positives otherwise."""

    @staticmethod
    def from_objects(objects: ObjectSet, labels: Sequence[str], recipe: Recipe) -> TrainingSampler:
        """Create a sampler for the classes in `labels`. Other classes supply negatives."""
        target_classes = objects.select_classes(labels).objects
        rows = [
            (pose, class_index, view, ROTATED_WEIGHT if pose.angle else 1)
            for class_index, object_class in enumerate(target_classes)
            for view, pose in _create_augmentation_specs(object_class, recipe)
        ]
        upright = [pose for pose, *_ in rows if not pose.angle]
        photographed = [pose for pose in upright if pose.has_context]
        other_class_poses = [
            pose
            for object_class in objects.objects
            if object_class.label not in labels
            for pose in _create_upright_poses(object_class, ROTATION_JITTER)
        ]
        wrong_scale_poses = [
            pose._replace(zoom=zoom) for pose in photographed for zoom in (0.55, 1.7)
        ]
        for poses, weight in (
            (other_class_poses, OTHER_CLASS_WEIGHT),
            (wrong_scale_poses, WRONG_SCALE_WEIGHT * len(photographed) / len(upright)),
        ):
            rows += [(pose, NEGATIVE_LABEL, 0, weight / len(poses)) for pose in poses]
        all_poses, classes, views, weights = zip(*rows, strict=True)
        return TrainingSampler(
            target_classes, all_poses, np.array(classes), np.array(views), np.array(weights, float)
        )

    @cached_property
    def window_shapes(self) -> list[tuple[int, int]]:
        """The (rows, columns) of each target class's window, in C² cells."""
        return list(map(compute_window_shape, self.target_classes))

    @cached_property
    def mosaic_grid(self) -> MosaicGrid:
        """The mosaic layout whose tiles hold the window of any target class."""
        rows, columns = np.max(self.window_shapes, axis=0).tolist()
        return MosaicGrid((rows, columns))

    @cached_property
    def is_upright(self) -> Array:
        """Boolean mask of the poses without a base rotation."""
        return np.array([not pose.angle for pose in self.poses])

    def sample_batches(
        self, unit_of_pose: Array, positive_count: int, rng: Generator
    ) -> list[Array]:
        """Sample pose indices in batches that each fill one mosaic.

        About `positive_count` are positives, balanced over the units in `unit_of_pose`.
        """
        is_positive, weights = self.pose_classes != NEGATIVE_LABEL, self.weights.copy()
        units = unit_of_pose[is_positive]
        weights[is_positive] /= np.bincount(units)[units]
        weights[is_positive] /= weights[is_positive].sum()
        batch_count = max(round(positive_count * weights.sum() / len(self.mosaic_grid)), 1)
        return np.split(
            sample_systematic(weights, batch_count * len(self.mosaic_grid), rng), batch_count
        )


def _create_upright_poses(
    object_class: ObjectClass, rotation_jitter: float
) -> list[AugmentationSpec]:
    """Return one unrotated pose for each view of `object_class`."""
    if object_class.crops is None:
        return [
            AugmentationSpec(view, object_class.box_size, rotation_jitter=rotation_jitter)
            for view in object_class.views
        ]
    has_context = (object_class.crops[..., 0] * (object_class.crops[..., 1] == 0)).any(axis=(1, 2))
    return [
        AugmentationSpec(
            crop, object_class.box_size, bool(is_photograph), rotation_jitter=rotation_jitter
        )
        for crop, is_photograph in zip(object_class.crops, has_context, strict=True)
    ]


def _create_augmentation_specs(
    object_class: ObjectClass, recipe: Recipe
) -> list[tuple[int, AugmentationSpec]]:
    """Return (view index, pose) for each combination of view, rotation and mirroring."""
    rotation_jitter = (
        recipe.tilt if recipe.tilt <= ROTATION_JITTER else max(recipe.tilt / 3, ROTATION_JITTER)
    )
    angles = {0.0, recipe.tilt - rotation_jitter, rotation_jitter - recipe.tilt}
    is_category = object_class.kind is ClassKind.CATEGORY
    is_mirror_enabled = is_category if recipe.mirror is None else recipe.mirror
    return [
        (view, pose._replace(angle=angle, mirrored=mirrored))
        for view, pose in enumerate(_create_upright_poses(object_class, rotation_jitter))
        for angle, mirrored in product(sorted(angles), sorted({False, is_mirror_enabled}))
    ]
