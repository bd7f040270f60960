"""Training state of the output layer in the robust recipe.

Classes with the same window shape share a whitening transform and one set of SVMs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress, split_range
from hnet_viewer.data.object_set import NEGATIVE_QUANTIZATION_SCALE, ClassKind
from hnet_viewer.network.layers import OutputLayer, pad_to_window
from hnet_viewer.network.training.augmentation import CELL_SIZE, MOSAIC_SIZE, render_plain_mosaic
from hnet_viewer.network.training.features import FeatureExtractor, extract_windows
from hnet_viewer.network.training.sampling import NEGATIVE_LABEL, TrainingSampler
from hnet_viewer.network.training.svm import EncodedSamples, SquaredHingeSvm
from hnet_viewer.network.training.view_clustering import cluster_views
from hnet_viewer.network.training.whitening import WhiteningTransform
from hnet_viewer.progress import ProgressCallback, scale_progress

FOLD_COUNT = 4
"""Number of cross-validation folds."""
_RANDOM_WINDOW_COUNT = 600
MIN_IMAGES_PER_UNIT = 5
"""With fewer photographs than this, a unit overfits."""


@dataclass(frozen=True, eq=False)
class WindowGroup:
    """The classes that share a window shape, and their whitening transform."""

    window: tuple[int, int]
    class_indices: Array
    whitening: WhiteningTransform

    def extract_samples(
        self, c2: Array, centers: Array, poses: Sequence[int] | Array = ()
    ) -> EncodedSamples:
        """Encode the windows of `c2` at the (x, y) `centers`, as `encode_windows` does."""
        return self.encode_windows(extract_windows(c2, centers, self.window), poses)

    def encode_windows(self, windows: Array, poses: Sequence[int] | Array = ()) -> EncodedSamples:
        """Whiten `windows`. The first ones show `poses`, and the rest are negatives."""
        pose_indices = np.full(len(windows), NEGATIVE_LABEL)
        pose_indices[: len(poses)] = poses
        return EncodedSamples(self.whitening.encode_windows(windows), pose_indices)


class OutputLayerTrainer:
    """Incremental trainer of the view-tuned units, with one linear SVM per unit.

    The constructor fits a whitening transform per window shape on the `clutter` mosaics, and
    clusters each class's poses into `units_per_class` units on average.
    """

    def __init__(
        self,
        features: FeatureExtractor,
        sampler: TrainingSampler,
        clutter: Sequence[Array],
        units_per_class: int,
        rng: Generator,
        progress: ProgressCallback,
    ) -> None:
        self.features, self.sampler = features, sampler
        planes = map_with_progress(
            features.extract_image,
            clutter,
            scale_progress(progress, 0, 0.2),
            "Extracting features of the clutter",
        )
        positions = rng.uniform(
            32, MOSAIC_SIZE - 32, (len(planes), _RANDOM_WINDOW_COUNT // len(planes), 2)
        )
        self.window_groups, initial_negatives = list[WindowGroup](), []
        for window in dict.fromkeys(sampler.window_shapes):
            windows = np.concatenate(
                [
                    extract_windows(c2, centers, window)
                    for c2, centers in zip(planes, positions, strict=True)
                ]
            )
            class_indices = np.flatnonzero([shape == window for shape in sampler.window_shapes])
            self.window_groups.append(
                WindowGroup(window, class_indices, WhiteningTransform.from_windows(windows))
            )
            initial_negatives.append(self.window_groups[-1].encode_windows(windows))
        self._pose_codes = self._encode_poses(scale_progress(progress, 0.2, 0.8))
        self.unit_of_pose, self.unit_classes, positive_indices = self._assign_units(
            units_per_class, scale_progress(progress, 0.8, 1)
        )
        self._svms = []
        self._stored_negatives = [self._encode_negatives(group) for group in self.window_groups]
        for group, negatives in zip(self.window_groups, initial_negatives, strict=True):
            unit_indices = np.flatnonzero(np.isin(self.unit_classes, group.class_indices))
            self._svms.append(
                SquaredHingeSvm(
                    self.unit_classes[unit_indices],
                    [positive_indices[n] for n in unit_indices],
                    sampler.pose_classes,
                    negatives,
                )
            )

    def fit_samples(
        self,
        samples: Sequence[Sequence[EncodedSamples]],
        rng: Generator,
        progress: ProgressCallback,
    ) -> None:
        """Add `samples`, indexed by mosaic and then by window group, and update all SVMs."""
        for index, svm in enumerate(self._svms):
            step = scale_progress(
                progress, index / len(self.window_groups), (index + 1) / len(self.window_groups)
            )
            svm.fit_samples(
                [*(by_group[index] for by_group in samples), *self._stored_negatives[index]],
                rng,
                step,
            )

    def build_output_layer(self) -> OutputLayer:
        """Return the current units, zero-padded to the window that holds every group's."""
        shape = (
            len(self.unit_classes),
            len(self.features.layer2.profiles),
            *self.sampler.mosaic_grid.window,
        )
        profiles, bias = np.empty(shape, np.float32), np.empty(len(self.unit_classes))
        for group, svm in zip(self.window_groups, self._svms, strict=True):
            in_group = np.isin(self.unit_classes, group.class_indices)
            group_profiles, bias[in_group] = group.whitening.fold_into_profiles(
                svm.weights, svm.bias
            )
            profiles[in_group] = pad_to_window(group_profiles, self.sampler.mosaic_grid.window)
        box_sizes = (
            np.array([object_class.box_size for object_class in self.sampler.target_classes])
            / CELL_SIZE
        )
        return OutputLayer(profiles, bias, self.unit_classes, box_sizes)

    def score_samples(self, samples: Sequence[Sequence[EncodedSamples]]) -> list[Array]:
        """Return the top unit's scores on a subset of `samples`: [positives, negatives]."""
        scores = (
            svm.score_samples([parts[n] for parts in samples]) for n, svm in enumerate(self._svms)
        )
        return [np.concatenate(parts) for parts in zip(*scores, strict=True)]

    def cross_validate_class(self, class_index: int, rng: Generator) -> Array:
        """Return the k-fold cross-validated score of each upright pose of class `class_index`."""
        sampler, in_class = self.sampler, self.sampler.pose_classes == class_index
        (svm,) = (svm for svm in self._svms if class_index in svm.unit_classes)
        # Folds are contiguous, since consecutive images in a directory are often near-duplicates.
        folds = FOLD_COUNT * sampler.view_indices // (sampler.view_indices[in_class].max() + 1)
        scores = []
        for fold in range(FOLD_COUNT):
            is_held_out = in_class & (folds == fold)
            codes = self._pose_codes[class_index][(is_held_out & sampler.is_upright)[in_class]]
            weights, bias = svm.refit_without_poses(class_index, is_held_out, rng)
            scores.append((codes @ weights.T + bias).max(axis=1))
        return np.concatenate(scores)

    def _encode_negatives(self, group: WindowGroup) -> list[EncodedSamples]:
        """Encode the stored negatives of the classes in `group`, for use in every round."""
        stored = (self.sampler.target_classes[index].negatives for index in group.class_indices)
        return [
            group.encode_windows(
                pad_to_window(windows / np.float32(NEGATIVE_QUANTIZATION_SCALE), group.window)
            )
            for windows in stored
            if windows is not None
        ]

    def _encode_poses(self, progress: ProgressCallback) -> list[Array]:
        """Return, for each class, the whitened codes of its poses without augmentation."""
        sampler = self.sampler
        groups = {
            int(class_index): group
            for group in self.window_groups
            for class_index in group.class_indices
        }

        def encode_batch(span: tuple[int, int]) -> list[tuple[int, Array]]:
            mosaic = render_plain_mosaic(sampler.poses[slice(*span)], sampler.mosaic_grid)
            c2 = self.features.extract_image(mosaic.image)
            classes = sampler.pose_classes[slice(*span)]
            has_activity.append(bool(c2.any()))
            return [
                (n, groups[n].extract_samples(c2, mosaic.centers[classes == n]).codes)
                for n in np.unique(classes)
            ]

        has_activity, pose_codes = list[bool](), [list[Array]() for _ in sampler.target_classes]
        spans = split_range(
            int(np.count_nonzero(sampler.pose_classes != NEGATIVE_LABEL)), len(sampler.mosaic_grid)
        )
        for by_class in map_with_progress(
            encode_batch, spans, progress, "Extracting features of the views"
        ):
            for class_index, codes in by_class:
                pose_codes[class_index].append(codes)
        if not any(has_activity):
            raise self.features.create_inactive_error()
        return list(map(np.concatenate, pose_codes))

    def _assign_units(
        self, units_per_class: int, progress: ProgressCallback
    ) -> tuple[Array, Array, list[Array]]:
        """Return each pose's unit, each unit's class, and each unit's positive pose indices.

        A class of photographs gets one more unit for all of its upright poses. That unit learns
        what they have in common, and so generalizes best to new images.
        """
        sampler = self.sampler
        unit_of_pose = np.full(len(sampler.poses), NEGATIVE_LABEL)
        classes, positive_indices = list[int](), list[Array]()
        for class_index, clusters in enumerate(self._cluster_poses(units_per_class, progress)):
            poses = np.flatnonzero(sampler.pose_classes == class_index)
            unit_of_pose[poses] = len(positive_indices) + clusters
            positive_indices += [
                poses[clusters == cluster] for cluster in range(clusters.max() + 1)
            ]
            if (
                sampler.target_classes[class_index].kind is not ClassKind.SEGMENTED
                and clusters.any()
                and sampler.view_indices[poses].any()
            ):
                positive_indices.append(poses[sampler.is_upright[poses]])
            classes += [class_index] * (len(positive_indices) - len(classes))
        return unit_of_pose, np.array(classes), positive_indices

    def _cluster_poses(self, units_per_class: int, progress: ProgressCallback) -> list[Array]:
        """Return, for each class, the cluster index of each of its poses."""
        descriptors, target_classes = dict[int, Array](), self.sampler.target_classes
        for group in self.window_groups:
            # With an empty window's code left in, all objects on a plain background look similar.
            empty = np.zeros((1, len(self.features.layer2.profiles), *group.window), np.float32)
            origin = group.encode_windows(empty).codes.astype(np.int16)
            descriptors |= {
                class_index: self._pose_codes[class_index] - origin
                for class_index in group.class_indices.tolist()
            }
        clusters = dict[int, Array]()
        categories = [n for n, c in enumerate(target_classes) if c.kind is ClassKind.CATEGORY]
        others = [n for n in range(len(target_classes)) if n not in categories]
        mean_image_count = int(np.mean([len(target_classes[n].views) for n in categories] or 0))
        units_per_category = min(units_per_class, max(mean_image_count // MIN_IMAGES_PER_UNIT, 2))
        for class_indices, unit_count, step in (
            (others, units_per_class, scale_progress(progress, 0, 0.5)),
            (categories, units_per_category, scale_progress(progress, 0.5, 1)),
        ):
            if class_indices:
                assignments = cluster_views(
                    [descriptors[n] for n in class_indices], unit_count, step
                )
                clusters |= zip(class_indices, assignments, strict=True)
        return [clusters[class_index] for class_index in range(len(target_classes))]
