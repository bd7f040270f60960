"""Assignment of views to view-tuned units by agglomerative clustering (Ward linkage)."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.spatial.distance import squareform

from hnet_viewer.arrays import Array
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.progress import ProgressCallback


def cluster_views(
    descriptors: Sequence[Array], units_per_class: int, progress: ProgressCallback
) -> list[Array]:
    """Return, for each class, the zero-based cluster index of each of its views.

    `descriptors` holds one (views, features) array per class. Classes get `units_per_class`
    clusters on average, allocated where they reduce the within-cluster variance most: a cup
    needs one or two, a car about a dozen.
    """
    if units_per_class == 1:
        return [np.zeros(len(class_descriptors), int) for class_descriptors in descriptors]

    trees = map_with_progress(_compute_linkage, descriptors, progress, "Clustering the views")
    heights = np.concatenate([tree[:, 2] for tree in trees])
    merge_classes = np.repeat(range(len(trees)), [len(tree) for tree in trees])
    cuts = np.argsort(-heights, kind="stable")[: (units_per_class - 1) * len(trees)]
    counts = 1 + np.bincount(merge_classes[cuts], minlength=len(trees))
    return [
        fcluster(tree, count, "maxclust") - 1 if len(tree) else np.zeros(1, int)
        for tree, count in zip(trees, counts, strict=True)
    ]


def _compute_linkage(descriptors: Array) -> Array:
    """Return SciPy's Ward linkage matrix of the L2-normalized rows of `descriptors`."""
    if len(descriptors) == 1:
        return np.empty((0, 4))
    rows = descriptors.astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    cosines = squareform(rows @ rows.T, checks=False)
    return np.asarray(linkage(np.sqrt(np.maximum(2 - 2 * cosines, 0)), "ward"))
