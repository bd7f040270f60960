"""The network's layers: their weights and geometry.

Pixel i covers [i, i + 1). A complex cell is centered on a block of `stride` × `stride`
simple cells. A profile (kernel) of side n at cell i starts at cell i − n // 2.
"""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import ClassVar, Literal, override
from weakref import WeakKeyDictionary

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.errors import InputError
from hnet_viewer.network.equations import Padding, validate_pooling
from hnet_viewer.network.fast import correlation, fourier

type LayerStage = Literal["input", "response", "simple", "complex"]
"""A layer's input, or its Ŝ, S or C."""

STAGES: tuple[LayerStage, ...] = ("response", "simple", "complex")
OUTPUT_LAYER = 2
"""The zero-based index of the layer of view-tuned units."""
MAX_PLANES = 64
MAX_PROFILE_SIZE = 15
MAX_WINDOW = 32
MAX_UNIT_PLANES = 200_000
"""Upper bound on units × P₂. The spectrum of each such plane takes 9.6 kB."""
MAX_WEIGHT = 1e6
SPECTRA_CACHE_SIZE = 3
"""Enough for the displayed model, the baseline model, and one in training."""

# Least recently used first.
_spectra_cache: WeakKeyDictionary[OutputLayer, Array] = WeakKeyDictionary()
_spectra_lock = threading.Lock()


@dataclass(frozen=True, eq=False, repr=False)
class _BaseLayer:
    """Base class of a layer with a bank of convolution kernels."""

    profiles: Array
    """float32 (planes, input planes, h, w)."""

    @cached_property
    def digest(self) -> bytes:
        """A hash of every field."""
        digest = blake2b(digest_size=16)
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
                value = value.shape
            digest.update(json.dumps(value).encode())
        return digest.digest()

    @property
    def window(self) -> tuple[int, int]:
        """The (rows, columns) of a profile."""
        return self.profiles.shape[2], self.profiles.shape[3]

    @override
    def __repr__(self) -> str:
        return f"<{type(self).__name__}: profiles {self.profiles.shape}>"


@dataclass(frozen=True, eq=False, repr=False)
class FeatureLayer(_BaseLayer):
    """A convolutional layer of binary simple cells, followed by pooling.

    `build_input_layer` gives `padding`, `rectified` and `angles` their values for layer 1.
    """

    stride: int = 2
    pooling: str = "gaussian"
    padding: Padding = "constant"
    """Zero padding, or border replication so that the image border is not an edge."""
    rectified: bool = False
    """Whether Ŝ is the absolute value, which makes it invariant to contrast polarity."""
    angles: tuple[float, ...] = ()
    """Each plane's preferred orientation, if any, in degrees counterclockwise from the x axis."""
    graded: ClassVar = False

    def __post_init__(self) -> None:
        _set_frozen_fields(self, profiles=_validate_weights(self.profiles, 4, "profiles"))
        if self.plane_count > MAX_PLANES:
            raise InputError(
                f"profiles must have at most {MAX_PLANES} planes, got {self.plane_count}"
            )
        if any(side > MAX_PROFILE_SIZE or side % 2 == 0 for side in self.window):
            raise InputError(
                f"profiles must have odd sides of at most {MAX_PROFILE_SIZE}, got {self.window}"
            )
        if self.stride not in (1, 2, 3, 4):
            raise InputError(f"stride must be an integer from 1 to 4, got {self.stride!r}")
        validate_pooling(self.pooling)
        if len(self.angles) not in (0, self.plane_count):
            raise InputError(
                f"angles must have 0 or {self.plane_count} entries, got {len(self.angles)}"
            )
        _set_frozen_fields(self, angles=tuple(map(float, self.angles)))

    @property
    def plane_count(self) -> int:
        """The number of output planes."""
        return len(self.profiles)

    @cached_property
    def plane_names(self) -> tuple[str, ...]:
        """Display names of the planes: their orientations, or else one-based numbers."""
        numbers = (str(index + 1) for index in range(len(self.profiles)))
        return tuple(f"{angle:.4g}°" for angle in self.angles) or tuple(numbers)

    def compute_response(self, inputs: Array) -> Array:
        """Return Ŝ (Eq. 1) for `inputs` of shape (..., input planes, h, w)."""
        replicate_border, rectify = self.padding == "edge", self.rectified
        return correlation.correlate_planes(inputs, self.profiles, replicate_border, rectify)


@dataclass(frozen=True, eq=False, repr=False)
class OutputLayer(_BaseLayer):
    """The layer of view-tuned units (linear templates over C²).

    The plane of a class is the maximum over its units, and is graded instead of binary.
    """

    bias: Array
    unit_classes: Array
    """The class index of each unit. It starts at 0 and rises in steps of 0 or 1."""
    box_sizes: Array | None = None
    """(classes, 2): each class's box width and height in cells. None means the window's."""
    reference_sizes: Array | None = None
    """Per class, the side in pixels of the square to whose area `classify` scales an image.

    0, the default, fits the image into the window instead.
    """
    classification_offsets: Array | None = None
    """Per class, the offset that `classify` adds to the score.

    Classification tests one window where detection tests thousands, so its threshold can be
    lower.
    """
    stride: ClassVar = 1
    pooling: ClassVar = "gaussian"
    padding: ClassVar[Padding] = "constant"
    rectified: ClassVar = False
    graded: ClassVar = True

    def __post_init__(self) -> None:
        _set_frozen_fields(self, profiles=_validate_weights(self.profiles, 4, "profiles"))
        _set_frozen_fields(self, bias=_validate_weights(self.bias, 1, "bias"))
        unit_count, plane_count = self.profiles.shape[:2]
        if max(self.window) > MAX_WINDOW:
            raise InputError(f"profiles must have sides of at most {MAX_WINDOW}, got {self.window}")
        if unit_count * plane_count > MAX_UNIT_PLANES:
            raise InputError(
                f"units × input planes must be at most {MAX_UNIT_PLANES:,}, "
                f"got {unit_count} × {plane_count}"
            )
        _validate_shape(self.bias, (unit_count,), "bias")
        _validate_shape(self.unit_classes, (unit_count,), "unit_classes")
        if self.unit_classes[0] != 0 or not np.isin(np.diff(self.unit_classes), (0, 1)).all():
            raise InputError(
                "unit_classes must start at 0 and increase in steps of 0 or 1, "
                f"got {np.array2string(np.asarray(self.unit_classes), threshold=20)}"
            )
        _set_frozen_fields(self, unit_classes=np.asarray(self.unit_classes, np.int64))
        _validate_shape(self.resolved_box_sizes, (self.plane_count, 2), "box_sizes")
        if not (smallest := self.resolved_box_sizes.min()) > 0:
            raise InputError(f"box_sizes must be greater than 0, got {smallest:g}")
        for name, values in (
            ("reference_sizes", self.resolved_reference_sizes),
            ("classification_offsets", self.resolved_classification_offsets),
        ):
            _validate_shape(values, (self.plane_count,), name)
            _validate_magnitude(values, 8 * MAX_WINDOW, name)

    @property
    def plane_count(self) -> int:
        """The number of output planes, which is the number of classes."""
        return int(self.unit_classes[-1]) + 1

    @cached_property
    def resolved_box_sizes(self) -> Array:
        """`box_sizes` as float64 (classes, 2), with the default applied."""
        window_sizes = np.tile(self.window[::-1], (self.plane_count, 1))
        return np.asarray(window_sizes if self.box_sizes is None else self.box_sizes, np.float64)

    @property
    def resolved_reference_sizes(self) -> Array:
        """`reference_sizes` as float64 (classes,), with the default applied."""
        return self._resolve_class_values(self.reference_sizes)

    @property
    def resolved_classification_offsets(self) -> Array:
        """`classification_offsets` as float64 (classes,), with the default applied."""
        return self._resolve_class_values(self.classification_offsets)

    def _resolve_class_values(self, values: Array | None) -> Array:
        """Return `values` as float64, or one zero per class if it is None."""
        return np.zeros(self.plane_count) if values is None else np.asarray(values, np.float64)

    @cached_property
    def class_offsets(self) -> Array:
        """Unit ranges: class k has units `class_offsets[k]` up to `class_offsets[k + 1]`."""
        return np.searchsorted(self.unit_classes, np.arange(self.plane_count + 1))

    @property
    def spectra(self) -> Array:
        """The DFT of the profiles. It is nine times their size, so it is kept in an LRU cache."""
        with _spectra_lock:
            spectra = _spectra_cache.get(self)
        if spectra is None:
            spectra = fourier.compute_unit_spectra(self.profiles)
        with _spectra_lock:
            _spectra_cache.pop(self, None)
            _spectra_cache[self] = spectra
            for stale in list(_spectra_cache)[:-SPECTRA_CACHE_SIZE]:
                del _spectra_cache[stale]
        return spectra

    def with_class(self, class_index: int, replacement: OutputLayer | None) -> OutputLayer:
        """Return a copy with class `class_index` replaced, appended or, for None, removed.

        The window grows if that of `replacement` is larger, and never shrinks.
        """
        parts = [self.select_class(index) for index in range(self.plane_count)]
        parts[class_index : class_index + 1] = [replacement] if replacement else []
        return concatenate_units(parts)

    def with_extra_units(self, index: int, extra: OutputLayer) -> OutputLayer:
        """Append the units of `extra` to class `index`, which keeps its box."""
        current = self.select_class(index)
        combined = concatenate_units([current, extra])
        merged = replace(
            current,
            profiles=combined.profiles,
            bias=combined.bias,
            unit_classes=0 * combined.unit_classes,
        )
        return self.with_class(index, merged)

    def select_class(self, index: int) -> OutputLayer:
        """Return the units of class `index` as a layer of one class."""
        rows = slice(*self.class_offsets[index : index + 2])
        return OutputLayer(
            self.profiles[rows],
            self.bias[rows],
            np.zeros_like(self.unit_classes[rows]),
            self.resolved_box_sizes[index, None],
            self.resolved_reference_sizes[index, None],
            self.resolved_classification_offsets[index, None],
        )

    def score_windows(self, index: int, windows: Array) -> Array:
        """Return (n, units): Ŝ³ of each unit of class `index` for (n, P₂, h, w) `windows` of C²."""
        rows = slice(*self.class_offsets[index : index + 2])
        profiles = pad_to_window(self.profiles[rows], windows.shape[2:])
        return np.asarray(np.tensordot(windows, profiles, ((1, 2, 3),) * 2) + self.bias[rows])

    def compute_responses(self, images: list[Array]) -> list[Array]:
        """Return Ŝ³ (Eq. 1, maximum over each class's units) for each (P₂, h, w) in `images`."""
        return fourier.compute_class_responses(
            images, self.spectra, self.window, self.bias, self.class_offsets
        )


def concatenate_units(parts: Sequence[OutputLayer]) -> OutputLayer:
    """Join layers of one class each, in the smallest window that contains all of theirs."""
    rows, columns = np.max([part.window for part in parts], axis=0).tolist()
    return OutputLayer(
        np.concatenate([pad_to_window(part.profiles, (rows, columns)) for part in parts]),
        np.concatenate([part.bias for part in parts]),
        np.repeat(range(len(parts)), [len(part.bias) for part in parts]),
        np.concatenate([part.resolved_box_sizes for part in parts]),
        np.concatenate([part.resolved_reference_sizes for part in parts]),
        np.concatenate([part.resolved_classification_offsets for part in parts]),
    )


def build_input_layer(kernels: Array, stride: int = 2, pooling: str = "gaussian") -> FeatureLayer:
    """Return layer 1 for `kernels` (orientations, 1, h, w), evenly spaced over [0°, 180°).

    It replicates the image border and is rectified.
    """
    angles = compute_orientations(len(kernels))
    return FeatureLayer(kernels, stride, pooling, padding="edge", rectified=True, angles=angles)


def compute_orientations(count: int) -> tuple[float, ...]:
    """Return `count` orientations in degrees, evenly spaced over [0, 180)."""
    return tuple(180 * index / count for index in range(count))


@lru_cache(maxsize=8)
def build_gabor_profiles(
    angles: tuple[float, ...],
    size: float,
    wavelength: float,
    envelope: float,
    elongation: float,
    phase: float,
) -> Array:
    """Return a Gabor filter bank of shape (len(angles), 1, size, size).

    Each kernel has zero mean and an L1 norm of 2. `angles` and `phase` are in degrees.
    `wavelength` and the standard deviation `envelope` are in pixels. `elongation` stretches
    the envelope along the edge.
    """
    y, x = np.mgrid[: int(size), : int(size)] - size // 2
    radians = np.radians(angles)[:, None, None, None]
    across = x * np.sin(radians) + y * np.cos(radians)
    along = x * np.cos(radians) - y * np.sin(radians)
    gaussian = np.exp(-(across**2 + (along / elongation) ** 2) / (2 * envelope**2))
    kernels = gaussian * np.cos(2 * np.pi * across / wavelength - np.radians(phase))
    kernels -= gaussian * kernels.sum((2, 3), keepdims=True) / gaussian.sum((2, 3), keepdims=True)
    return np.asarray(2 * kernels / np.abs(kernels).sum((2, 3), keepdims=True), np.float32)


def pad_to_window(planes: Array, window: tuple[int, int]) -> Array:
    """Center-crop or zero-pad `planes` (..., h, w) to the shape `window`."""
    top, left = (
        source_side // 2 - target_side // 2
        for source_side, target_side in zip(planes.shape[-2:], window, strict=True)
    )
    flat = crop_with_padding(planes.reshape(-1, *planes.shape[-2:]), top, left, window, "constant")
    return flat.reshape(*planes.shape[:-2], *window)


def crop_with_padding(
    planes: Array, top: int, left: int, shape: tuple[int, int], padding: Padding
) -> Array:
    """Return a copy of the region of `planes` (P, h, w) at (`top`, `left`) with `shape`.

    Cells outside the planes are filled according to `padding`.
    """
    bottom, right = top + shape[0], left + shape[1]
    if min(top, left) >= 0 and bottom <= planes.shape[1] and right <= planes.shape[2]:
        return planes[:, top:bottom, left:right].copy()
    rows, columns = np.arange(top, bottom), np.arange(left, right)
    clamped_rows = np.minimum(np.maximum(rows, 0), planes.shape[1] - 1)
    clamped_columns = np.minimum(np.maximum(columns, 0), planes.shape[2] - 1)
    crop: Array = np.ascontiguousarray(planes[:, clamped_rows[:, None], clamped_columns])
    if padding == "constant":
        crop[:, rows != clamped_rows] = 0
        crop[:, :, columns != clamped_columns] = 0
    return crop


def _set_frozen_fields(layer: _BaseLayer, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(layer, name, value)


def _validate_weights(array: Array, dimensions: int, name: str) -> Array:
    """Return `array` as contiguous float32. Raise `InputError` for a bad shape or value."""
    if np.ndim(array) != dimensions or np.size(array) == 0:
        raise InputError(
            f"{name} must be a non-empty {dimensions}-D array, got shape {np.shape(array)}"
        )
    _validate_magnitude(array, MAX_WEIGHT, name)
    return np.require(array, np.float32, ["C", "W"])


def _validate_shape(array: Array, shape: tuple[int, ...], name: str) -> None:
    if np.shape(array) != shape:
        raise InputError(f"{name} must have shape {shape}, got {np.shape(array)}")


def _validate_magnitude(array: Array, limit: float, name: str) -> None:
    """Raise InputError if `array` has NaN or an absolute value above `limit`."""
    if not (largest := np.abs(array).max()) <= limit:
        raise InputError(f"{name} must be within ±{limit:,.0f}, got a magnitude of {largest:g}")
