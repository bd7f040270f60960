"""Top-activating patches: the training image regions that drive each profile most."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, override

import cv2
import numpy as np

from hnet_viewer.analysis.cell_recording import CellGeometry, compute_cell_geometry
from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.caches import transient_cache
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.compute.parallel import split_range
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.errors import InputError, check_integer
from hnet_viewer.network.equations import normalize_contrast
from hnet_viewer.network.forward import (
    AblatedPlanes,
    LayerActivations,
    configure_layers,
    run_forward_pass,
)
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.network.training.augmentation import AugmentationSpec
from hnet_viewer.network.training.sampling import TrainingSampler
from hnet_viewer.parameters import NETWORK_PARAMETERS, PARAMETER_SPECS

MAX_PATCH_COUNT = 16
MAX_IMAGE_COUNT = 600
"""The number of training poses that are searched, or one per class if that is more."""
_IMAGES_PER_BATCH = 40
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_FEATURE_PARAMETERS = tuple(
    name for name in NETWORK_PARAMETERS if PARAMETER_SPECS[name].layer in (0, 1)
)


@dataclass(frozen=True, eq=False)
class TopPatches:
    """The image patches that activate each profile of one layer most, by descending activation.

    Attributes
    ----------
    names : tuple of str
        The name of each layer-2 plane or view-tuned unit, such as "7" or "duck#2".
    images : ndarray
        float32 (profiles, count, h, w) in 0..1.
    activations : ndarray
        (profiles, count). In layer 2 it is (Ŝ − γM) / (1 − γ), which Eq. 2 compares with θ₂. It
        equals Ŝ² where the plane wins the competition. For a unit it is the score Ŝ³.
    labels : ndarray of str
        (profiles, count): the class of the view from which each patch is taken.

    Examples
    --------
    >>> patches = hv.find_top_patches(hv.Model.default(), layer=3, count=1)
    >>> patches.images[patches.names.index("duck#1"), 0].shape
    (64, 64)
    """

    names: tuple[str, ...]
    images: Array
    activations: Array
    labels: Array

    @override
    def __repr__(self) -> str:
        profile_count, count, height, width = self.images.shape
        return f"<TopPatches: {profile_count} profiles × {count} patches of {width}×{height} px>"


class RankedPatches(NamedTuple):
    """The patches of one layer, as references into the images that were searched."""

    sources: Array
    """(images, H, W)."""
    source_labels: Array
    shape: tuple[int, int]
    origins: Array
    """(profiles, count, 3): each patch's image index, top row and left column."""
    activations: Array

    def extract_images(self, profile: int, count: int) -> Array:
        """Return the first `count` patches of `profile`, or all if it has fewer."""
        (height, width), origins = self.shape, self.origins[profile, :count]
        return np.stack([self.sources[n, y : y + height, x : x + width] for n, y, x in origins])

    def get_labels(self, profile: int) -> Array:
        """Return the class of each patch of `profile`."""
        return np.asarray(self.source_labels[self.origins[profile, :, 0]])


@dataclass(frozen=True, eq=False)
class ModelPatches:
    """The ranked patches of a model's layer-2 planes and of its view-tuned units."""

    planes: RankedPatches
    units: RankedPatches
    class_offsets: Array

    def extract_profile_images(self, address: PlaneAddress, count: int) -> Array:
        """Return up to `count` patches for the unit of `address`, or else for its plane."""
        if address.unit is None:
            return self.extract_plane_images(address.layer, address.plane, count)
        return self.units.extract_images(self.class_offsets[address.plane] + address.unit, count)

    def extract_plane_images(self, layer: int, plane: int, count: int) -> Array:
        """Return up to `count` patches for a plane of the zero-based `layer`, which is 1 or 2.

        A class has the top patches of evenly spaced units, which prefer different views.
        """
        if layer == 1:
            return self.planes.extract_images(plane, count)
        start, stop = self.class_offsets[plane : plane + 2].tolist()
        unit_count = min(stop - start, count)
        units = start + np.arange(unit_count) * (stop - start) // unit_count
        images = np.stack([self.units.extract_images(unit, count) for unit in units], axis=1)
        return images.reshape(-1, *self.units.shape)[:count]


def find_top_patches(
    model: Model, layer: int = 2, count: int = 9, muted: AblatedPlanes = frozenset()
) -> TopPatches:
    """Find the training image patches that activate each layer-2 plane or each unit most.

    The search runs at the model's current parameters. It covers up to 600 of the training views,
    with the rotations and mirroring of training, or built-in views if the model has none. A patch
    is the receptive field of a cell of Ŝ², or a unit's window. Each view gives a profile at most
    one patch. In layer 2, the 16 candidates are drawn evenly from the classes, since adjacent
    views are nearly identical.

    Parameters
    ----------
    model : Model
        The network.
    layer : {2, 3}, default 2
        2 for the planes of layer 2, or 3 for the view-tuned units.
    count : int, default 9
        The number of patches per profile, from 1 to 16. There are fewer if there are fewer views.
    muted : frozenset of (int, int), optional
        Planes of layers 1 and 2 to ablate, as for `Model.run`.

    Returns
    -------
    TopPatches

    Raises
    ------
    InputError
        If `layer` or `count` is invalid.

    Examples
    --------
    >>> hv.find_top_patches(hv.Model.default(), layer=2, count=4).images.shape
    (24, 4, 12, 12)
    """
    if layer not in (2, 3):
        raise InputError(f"layer must be 2 or 3, got {layer!r:.60}")
    check_integer("count", count, 1, MAX_PATCH_COUNT)
    patches = rank_patches(PatchQuery.from_model(model, muted))
    ranked, names = patches.planes, model.get_plane_names(1)
    if layer == 3:
        ranked, offsets = patches.units, patches.class_offsets
        names = tuple(
            f"{model.labels[plane]}#{unit - offsets[plane] + 1}"
            for unit, plane in enumerate(model.output_layer.unit_classes)
        )
    profiles = range(len(names))
    return TopPatches(
        names,
        np.stack([ranked.extract_images(profile, count) for profile in profiles]),
        ranked.activations[:, :count].copy(),
        np.stack([ranked.get_labels(profile)[:count] for profile in profiles]),
    )


class PatchQuery(NamedTuple):
    """All inputs of `rank_patches`."""

    model: HashableRef[Model]
    """Compared by its weights and its training views."""
    values: tuple[float, ...]
    """The values of the parameters of layers 1 and 2."""
    muted: AblatedPlanes

    @staticmethod
    def from_model(model: Model, muted: AblatedPlanes = frozenset()) -> PatchQuery:
        """Return the query for the current parameters of `model`."""
        values = tuple(getattr(model.parameters, name) for name in _FEATURE_PARAMETERS)
        key = model.fingerprint, model.objects
        return PatchQuery(HashableRef(model, key), values, frozenset(p for p in muted if p[0] < 2))

    @staticmethod
    def from_trained_model(model: Model) -> PatchQuery:
        """Return the query for the parameters of training, which no slider changes."""
        values = tuple(getattr(model.trained_parameters, name) for name in _FEATURE_PARAMETERS)
        return PatchQuery.from_model(model)._replace(values=values)


@lru_cache(maxsize=4)
def rank_patches(query: PatchQuery) -> ModelPatches:
    """Run layers 1 and 2 on the training views, and rank the patches of every profile."""
    values = dict(zip(_FEATURE_PARAMETERS, query.values, strict=True))
    model = query.model.value.with_parameters(**values)
    network = configure_layers(model.layers[:2], replace(model.parameters, surround=0), query.muted)
    images, labels = _render_training_images(query.model)
    inputs = _normalize_images(HashableRef(images), model.parameters.surround)
    geometry, units = (
        compute_cell_geometry(model, PlaneAddress(1, "response", 0)),
        model.output_layer,
    )
    padding = np.subtract(geometry.image_shape, images.shape[1:]).clip(0)
    if padding.any():  # The window is smaller than a receptive field of layer 2.
        widths = (0, 0), (0, padding[0]), (0, padding[1])
        images, inputs = (np.pad(array, widths, "edge") for array in (images, inputs))
    batches = []
    for start, stop in split_range(len(images), _IMAGES_PER_BATCH):
        layer2 = run_forward_pass([inputs[start:stop]], network)[0][1]
        windows = layer2.complex[..., : units.window[0], : units.window[1]]
        with limit_blas_threads():
            scores = np.tensordot(windows, units.profiles, ((1, 2, 3),) * 2) + units.bias
        peaks = _find_plane_peaks(layer2, geometry, images.shape[1:], model.layers[0].stride)
        batches.append((*peaks, scores))
    peak_values, corners, scores = (
        np.concatenate(arrays).swapaxes(0, 1) for arrays in zip(*batches, strict=True)
    )

    def select_patches(
        order: Array, activations: Array, corners: Array, shape: tuple[int, int]
    ) -> RankedPatches:
        profiles = np.arange(len(order))[:, None]
        origins = np.concatenate([order[..., None], corners[profiles, order]], axis=-1)
        return RankedPatches(images, labels, shape, origins, activations[profiles, order])

    classes = np.unique(labels, return_inverse=True)[1]
    plane_order = np.array([_rank_across_classes(row, classes) for row in peak_values])
    unit_order = np.argsort(-scores, axis=1, kind="stable")[:, :MAX_PATCH_COUNT]
    unit_corners = np.broadcast_to(0, (*scores.shape, 2))
    return ModelPatches(
        select_patches(plane_order, peak_values, corners, geometry.receptive_field_shape),
        select_patches(unit_order, scores, unit_corners, model.window_shape),
        units.class_offsets,
    )


rank_trained_patches = lru_cache(maxsize=2)(rank_patches)
"""`rank_patches` for `PatchQuery.from_trained_model`, in a cache that a drag does not evict."""


def _find_plane_peaks(
    layer2: LayerActivations, geometry: CellGeometry, image_shape: tuple[int, ...], stride: int
) -> tuple[Array, Array]:
    """Return each plane's largest activation (n, planes), and its patch's (top, left) in pixels.

    Only cells whose receptive field is inside the image count. `stride` is that of layer 1.
    """
    (top, left), gamma = geometry.index, layer2.config.gamma
    row_count, column_count = np.subtract(image_shape, geometry.image_shape) // stride + 1
    response = layer2.response[..., top : top + row_count, left : left + column_count]
    surplus = response - gamma * response.max(axis=1, keepdims=True)
    surplus = surplus.reshape(*surplus.shape[:2], -1)
    cells = np.stack(np.divmod(surplus.argmax(axis=2), column_count), axis=-1)
    first_corner = np.subtract(geometry.image_shape, geometry.receptive_field_shape)
    return surplus.max(axis=2) / (1 - gamma), first_corner + stride * cells


def _rank_across_classes(activations: Array, classes: Array) -> Array:
    """Return the indices of the highest `activations`, taken from their `classes` in turn."""
    order = np.argsort(-activations, kind="stable")
    by_class = np.argsort(classes[order], kind="stable")
    grouped, rank_in_class = classes[order][by_class], np.empty_like(order)
    rank_in_class[by_class] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return np.asarray(order[np.sort(np.argsort(rank_in_class, kind="stable")[:MAX_PATCH_COUNT])])


@lru_cache(maxsize=1)
def _render_training_images(keyed_model: HashableRef[Model]) -> tuple[Array, Array]:
    """Return window-sized images (n, H, W) of a sample of the training poses, and their labels."""
    model = keyed_model.value
    objects = model.objects or load_builtin_objects().select_training_views()
    sampler = TrainingSampler.from_objects(objects, objects.labels, model.recipe)
    count = max(MAX_IMAGE_COUNT // len(objects.labels), 1)
    # A constant step could alias with the rotations of each view, so use a golden-ratio sequence.
    fractions = np.arange(count) * _GOLDEN_RATIO % 1
    indices = []
    for class_index in range(len(objects.labels)):
        poses = np.flatnonzero(sampler.pose_classes == class_index)
        if len(poses) > count:
            poses = np.unique(poses[(fractions * len(poses)).astype(int)])
        indices += poses.tolist()
    window, gray_level = model.window_shape, model.recipe.background_gray
    images = np.stack([_render_pose(sampler.poses[index], window, gray_level) for index in indices])
    return images, np.array(objects.labels)[sampler.pose_classes[indices]]


@transient_cache(maxsize=1)
def _normalize_images(images: HashableRef[Array], surround: float) -> Array:
    """Apply local contrast normalization, which most parameters do not affect, to each image."""
    return normalize_contrast(images.value, surround)


def _render_pose(pose: AugmentationSpec, window: tuple[int, int], gray_level: float) -> Array:
    """Return `pose` centered in `window`, in its own surroundings or else on `gray_level`."""
    pixels = pose.pixels[:, ::-1] if pose.mirrored else pose.pixels
    gray, alpha = np.moveaxis(pixels, -1, 0) / np.float32(255)
    image = gray if pose.has_context else gray_level + alpha * (gray - gray_level)
    center = (np.array(image.shape[::-1]) - 1) / 2
    warp = cv2.getRotationMatrix2D(center.tolist(), -pose.angle, 1)
    warp[:, 2] += (np.array(window[::-1]) - 1) / 2 - center
    border = cv2.BORDER_REPLICATE if pose.has_context else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, warp, window[::-1], borderMode=border, borderValue=gray_level)
