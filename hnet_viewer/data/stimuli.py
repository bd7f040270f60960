"""Parametric stimuli for tuning curves: bars, edges, gratings, corners and object views.

Lengths are in pixels. `x` and `y` are offsets from the center of the image, rightward and
downward. `orientation` is in degrees counterclockwise from the x axis, like the plane names of
layer 1, so 90 is vertical. The background is mid-gray, and a negative `contrast` reverses the
polarity.

Examples
--------
>>> grating = hv.stimuli.Grating(orientation=90, period=6, phase=0, contrast=0.6)
>>> grating.render_image().shape
(64, 64)
>>> grating.with_value("frequency", 0.25).period
4.0
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import ClassVar, Literal, Self, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.io.images import MID_GRAY
from hnet_viewer.data.object_set import ObjectSet, load_builtin_objects, validate_label
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import MAX_SIDE, paste_view
from hnet_viewer.errors import InputError

type StimulusKind = Literal["bar", "edge", "grating", "corner", "object"]
type Stimulus = Bar | Edge | Grating | Corner | ObjectView

FULL_FIELD_SIZE = 128
"""A diameter that covers the receptive field of any cell of the pretrained models."""
_MAX_LENGTH = 1024


@dataclass(frozen=True)
class StimulusParameter:
    """The labels and ranges of one stimulus parameter."""

    name: str
    title: str
    unit: str
    limits: tuple[float, float]
    """The smallest and the largest valid value."""
    default_range: tuple[float, float]
    """The range of a tuning curve. For a circular parameter it is one period."""
    is_circular: bool = False
    is_relative: bool = False
    """Whether `default_range` is in multiples of the side of the cell's receptive field."""
    is_symmetric: bool = False
    """Whether tuning is expected to be symmetric, so that its center is the preferred value."""

    @property
    def period(self) -> float | None:
        """The period of a circular parameter, or None."""
        return self.default_range[1] - self.default_range[0] if self.is_circular else None

    @property
    def axis_label(self) -> str:
        """The title followed by the unit, such as "Period (px)"."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def ticks(self) -> tuple[float, ...]:
        """Axis ticks at each sixth of the period of a circular parameter, or none."""
        return tuple(self.period * index / 6 for index in range(7)) if self.period else ()

    def format_value(self, value: float) -> str:
        """Return `value` with its unit, such as "90°" or "6 px"."""
        separator = "" if self.unit in ("", "°") else " "
        return f"{round(value, 6) + 0:.3g}{separator}{self.unit}"

    def validate_value(self, value: object) -> float:
        """Return `value` as a float. Raise `InputError` if it is not within `limits`."""
        low, high = self.limits
        if not isinstance(value, Real) or not low <= float(value) <= high:
            received = value if isinstance(value, Real) else repr(value)
            raise InputError(f"{self.name} must be from {low:g} to {high:g}, got {received}")
        return float(value)

    def get_range(self, receptive_field_size: float) -> tuple[float, float]:
        """Return `default_range` in `unit`, for a receptive field of this side in pixels."""
        scale = receptive_field_size if self.is_relative else 1
        low, high = (
            min(max(end * scale, self.limits[0]), self.limits[1]) for end in self.default_range
        )
        return low, high

    def create_default_values(self, receptive_field_size: float) -> Array:
        """Return evenly spaced values over `get_range`: 36 if circular, otherwise 37."""
        values = np.linspace(*self.get_range(receptive_field_size), 37).round(9)
        return values[:-1] if self.is_circular else values


def _define_angle(
    name: str, title: str, period: float, is_symmetric: bool = False
) -> StimulusParameter:
    return StimulusParameter(
        name, title, "°", (-720, 720), (0, period), is_circular=True, is_symmetric=is_symmetric
    )


def _define_offset(name: str, title: str) -> StimulusParameter:
    limits = -_MAX_LENGTH, _MAX_LENGTH
    return StimulusParameter(
        name, title, "px", limits, (-1, 1), is_relative=True, is_symmetric=True
    )


STIMULUS_PARAMETERS = frozendict(
    {
        parameter.name: parameter
        for parameter in (
            _define_angle("orientation", "Orientation", 180, is_symmetric=True),
            _define_offset("position", "Position"),
            _define_offset("x", "Horizontal position"),
            _define_offset("y", "Vertical position"),
            StimulusParameter("size", "Size", "px", (1, _MAX_LENGTH), (0, 1.5), is_relative=True),
            StimulusParameter("contrast", "Contrast", "", (-1, 1), (0, 1)),
            StimulusParameter("width", "Width", "px", (0, _MAX_LENGTH), (0, 1), is_relative=True),
            StimulusParameter("period", "Period", "px", (2, _MAX_LENGTH), (2, 38)),
            StimulusParameter(
                "frequency", "Spatial frequency", "cycles/px", (1 / _MAX_LENGTH, 0.5), (0.014, 0.5)
            ),
            _define_angle("phase", "Phase", 360),
            StimulusParameter("angle", "Corner angle", "°", (18, 180), (18, 180)),
            _define_angle("view_angle", "View angle", 360),
            StimulusParameter("background", "Background", "", (0, 1), (0, 1)),
        )
    }
)
"""The parameters of all stimuli, by name.

Two are derived from fields. `position` is the component of (`x`, `y`) perpendicular to the
orientation, and `frequency` is 1 / `period`.
"""
_FULL_TURN_ORIENTATION = _define_angle("orientation", "Orientation", 360, is_symmetric=True)


@dataclass(frozen=True, kw_only=True)
class _BaseStimulus(ABC):
    """The position, orientation and parameter access that all stimuli share."""

    orientation: float = 90
    x: float = 0
    y: float = 0
    size: float = FULL_FIELD_SIZE
    contrast: float = 0.6
    title: ClassVar[str]
    _orientation_parameter: ClassVar = STIMULUS_PARAMETERS["orientation"]
    _derived_parameters: ClassVar[tuple[str, ...]] = ("position",)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if parameter := STIMULUS_PARAMETERS.get(name):
                object.__setattr__(self, name, parameter.validate_value(value))

    @classmethod
    def get_parameter_names(cls) -> tuple[str, ...]:
        """Return the names of the numeric parameters, including the derived ones."""
        names = {*(entry.name for entry in fields(cls)), *cls._derived_parameters}
        return tuple(name for name in STIMULUS_PARAMETERS if name in names)

    @classmethod
    def get_parameter(cls, name: str) -> StimulusParameter:
        """Return the specification of the parameter `name`, or raise `InputError`."""
        if name not in (names := cls.get_parameter_names()):
            raise InputError(
                f"parameter of {cls.__name__} must be one of {', '.join(names)}, got {name!r:.60}"
            )
        return cls._orientation_parameter if name == "orientation" else STIMULUS_PARAMETERS[name]

    def get_value(self, name: str) -> float:
        """Return the value of the parameter `name`."""
        return float(getattr(self, self.get_parameter(name).name))

    def with_value(self, name: str, value: float) -> Self:
        """Return a copy with the parameter `name` set to `value`, or raise `InputError`."""
        value = self.get_parameter(name).validate_value(value)
        changes = {name: value}
        if name == "frequency":
            changes = {"period": 1 / value}
        elif name == "position":
            shift, (cos, sin) = value - self.position, self._direction
            changes = {"x": round(self.x + shift * sin, 9), "y": round(self.y + shift * cos, 9)}
        return replace(self, **changes)

    def format_description(self, varied: str = "") -> str:
        """Return the title and the fields, except those that the parameter `varied` replaces."""
        omitted = {"position": ("x", "y"), "frequency": ("period",)}.get(varied, (varied,))
        settings = (
            f"{name} {STIMULUS_PARAMETERS[name].format_value(value)}"
            if name in STIMULUS_PARAMETERS
            else value
            for name, value in vars(self).items()
            if name not in (*omitted, "kind")
        )
        return f"{self.title.lower()} ({', '.join(settings)})"

    @property
    def position(self) -> float:
        """The offset perpendicular to the orientation. It equals `x` at an orientation of 90°."""
        cos, sin = self._direction
        return self.x * sin + self.y * cos

    def render_image(
        self,
        shape: tuple[int, int] = (PATCH_SIZE, PATCH_SIZE),
        center: tuple[float, float] | None = None,
        objects: ObjectSet | None = None,
    ) -> Array:
        """Render the stimulus with anti-aliasing.

        Parameters
        ----------
        shape : (int, int), default (64, 64)
            The height and the width in pixels.
        center : (float, float), optional
            The point (x, y) from which the offsets `x` and `y` are measured, where pixel i covers
            [i, i + 1). The default is the center of the image.
        objects : ObjectSet, optional
            The classes in which an `ObjectView` finds its label. The default is the built-in set.

        Returns
        -------
        ndarray
            float32 of `shape`, in 0..1.

        Raises
        ------
        InputError
            If `shape` is invalid, or `objects` lacks the label of an `ObjectView`.

        Examples
        --------
        >>> image = hv.stimuli.Bar(width=2, contrast=1).render_image((1, 4))
        >>> image.round(2).tolist()
        [[0.5, 1.0, 1.0, 0.5]]
        """
        if np.shape(shape) != (2,) or not all(
            isinstance(side, Integral) and 1 <= side <= MAX_SIDE for side in shape
        ):
            raise InputError(f"shape must be two integers from 1 to {MAX_SIDE}, got {shape!r:.60}")
        center_x, center_y = center or (shape[1] / 2, shape[0] / 2)
        return self._render_at(shape, center_x + self.x, center_y + self.y, objects)

    @property
    def _direction(self) -> tuple[float, float]:
        """The cosine and the sine of the orientation."""
        radians = math.radians(self.orientation)
        return math.cos(radians), math.sin(radians)

    @abstractmethod
    def _render_at(
        self, shape: tuple[int, int], x: float, y: float, objects: ObjectSet | None
    ) -> Array:
        """Return the image with the stimulus centered at the point (`x`, `y`)."""


class _Pattern(_BaseStimulus):
    """A stimulus whose gray level is a function of the position in its own axes."""

    @override
    def _render_at(
        self, shape: tuple[int, int], x: float, y: float, objects: ObjectSet | None
    ) -> Array:
        dx = np.arange(shape[1], dtype=np.float32) + np.float32(0.5 - x)
        dy = np.arange(shape[0], dtype=np.float32)[:, None] + np.float32(0.5 - y)
        cos, sin = self._direction
        profile = self._compute_profile(dx * cos - dy * sin, dx * sin + dy * cos)
        return np.asarray(MID_GRAY + self.contrast / 2 * profile, np.float32)

    @abstractmethod
    def _compute_profile(self, along: Array, across: Array) -> Array:
        """Return the pattern, from −1 to 1, at coordinates along and across the orientation."""

    def _compute_aperture(self, along: Array, across: Array) -> Array:
        """Return the coverage of a disk of diameter `size`."""
        return _compute_step(self.size / 2 - np.sqrt(along**2 + across**2))


@dataclass(frozen=True, kw_only=True)
class Bar(_Pattern):
    """A bright bar, `size` pixels long and `width` pixels wide."""

    size: float = 32
    width: float = 3
    kind: Literal["bar"] = field(default="bar", repr=False)
    title: ClassVar = "Bar"

    @override
    def _compute_profile(self, along: Array, across: Array) -> Array:
        return np.asarray(_compute_band(along, self.size) * _compute_band(across, self.width))


@dataclass(frozen=True, kw_only=True)
class Edge(_Pattern):
    """A step edge in a disk of diameter `size`. At 90°, its right side is bright."""

    kind: Literal["edge"] = field(default="edge", repr=False)
    title: ClassVar = "Edge"

    @override
    def _compute_profile(self, along: Array, across: Array) -> Array:
        return np.asarray((2 * _compute_step(across) - 1) * self._compute_aperture(along, across))


@dataclass(frozen=True, kw_only=True)
class Grating(_Pattern):
    """A sine grating of `period` pixels and Michelson `contrast`, in a disk of diameter `size`.

    At a `phase` of 0° an edge lies on its center, and at 90° a bright stripe.
    """

    period: float = 6
    phase: float = 0
    kind: Literal["grating"] = field(default="grating", repr=False)
    title: ClassVar = "Grating"
    _derived_parameters: ClassVar = ("position", "frequency")

    @property
    def frequency(self) -> float:
        """The spatial frequency, in cycles per pixel."""
        return 1 / self.period

    @override
    def _compute_profile(self, along: Array, across: Array) -> Array:
        wave = np.sin(math.tau / self.period * across + math.radians(self.phase))
        return np.asarray(wave * self._compute_aperture(along, across))


@dataclass(frozen=True, kw_only=True)
class Corner(_Pattern):
    """A bright sector of `angle` degrees in a dark disk of diameter `size`.

    Its tip lies on the center, and it opens toward `orientation`: upward at 90°.
    """

    angle: float = 90
    kind: Literal["corner"] = field(default="corner", repr=False)
    title: ClassVar = "Corner"
    _orientation_parameter: ClassVar = _FULL_TURN_ORIENTATION

    @override
    def _compute_profile(self, along: Array, across: Array) -> Array:
        half_angle = math.radians(self.angle / 2)
        coverage = _compute_step(along * math.sin(half_angle) - abs(across) * math.cos(half_angle))
        return np.asarray((2 * coverage - 1) * self._compute_aperture(along, across))


@dataclass(frozen=True)
class ObjectView(_BaseStimulus):
    """The object `label` on a turntable at `view_angle`, in a square of side `size`.

    It is upright at an `orientation` of 90°, on the gray level `background`. The views of a class
    are spread evenly over 360° in their stored order, and the nearest one is shown.
    """

    label: str = "duck"
    view_angle: float = field(default=0, kw_only=True)
    size: float = field(default=PATCH_SIZE, kw_only=True)
    contrast: float = field(default=1, kw_only=True)
    background: float = field(default=MID_GRAY, kw_only=True)
    kind: Literal["object"] = field(default="object", repr=False, kw_only=True)
    title: ClassVar = "Object"
    _orientation_parameter: ClassVar = _FULL_TURN_ORIENTATION

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.label, str):
            raise InputError(f"label must be a string, got {self.label!r:.60}")
        validate_label(self.label)

    @override
    def _render_at(
        self, shape: tuple[int, int], x: float, y: float, objects: ObjectSet | None
    ) -> Array:
        objects = objects or load_builtin_objects()
        if self.label not in (labels := objects.labels):
            raise InputError(f"label must be one of {', '.join(labels):.300}, got {self.label!r}")
        views = objects.objects[labels.index(self.label)].views
        view = views[round(self.view_angle / 360 * len(views)) % len(views)]
        image = np.full(shape, self.background, np.float32)
        paste_view(image, view, x, y, self.size, 90 - self.orientation)
        if self.contrast != 1:
            image = (self.background + self.contrast * (image - self.background)).clip(0, 1)
        return image


STIMULUS_TYPES: frozendict[StimulusKind, type[Stimulus]] = frozendict(
    {"bar": Bar, "edge": Edge, "grating": Grating, "corner": Corner, "object": ObjectView}
)
"""The stimulus classes by `kind`."""


def _compute_step(distance: Array) -> Array:
    """Return the coverage of pixels whose centers are `distance` inside a half-plane."""
    return np.asarray(np.minimum(np.maximum(distance + 0.5, 0), 1))


def _compute_band(distance: Array, width: float) -> Array:
    """Return the coverage of pixels whose centers are `distance` from the axis of a band."""
    return np.asarray(_compute_step(distance + width / 2) - _compute_step(distance - width / 2))
