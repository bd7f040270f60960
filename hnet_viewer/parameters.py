"""Parameter specifications, shared by sliders, validation, flags, files and sweeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real

from hnet_viewer.errors import InputError


@dataclass(frozen=True)
class ParameterSpec:
    """The name, labels, range and default of one numeric model parameter."""

    name: str
    symbol: str
    title: str
    minimum: float
    maximum: float
    default: float
    decimals: int
    help: str
    layer: int | None = None
    """The zero-based network layer, or None for a parameter of context compilation."""
    logarithmic: bool = False
    step: float = 0
    """If nonzero, valid values are `minimum` plus a multiple of `step`."""
    abbreviation: str = ""
    """The label of a narrow slider, for a parameter with a long title and no symbol."""

    def validate_value(self, value: object) -> float:
        """Return `value` as a float. Raise `InputError` if it is out of range or off-step."""
        received = value if isinstance(value, Real) else repr(value)
        if not isinstance(value, Real) or not self.minimum <= float(value) <= self.maximum:
            raise InputError(
                f"{self.name} must be from {self.minimum:g} to {self.maximum:g}, got {received}"
            )
        if self.step and (float(value) - self.minimum) % self.step:
            raise InputError(
                f"{self.name} must be {self.minimum:g} plus a multiple of {self.step:g}, "
                f"got {received}"
            )
        return float(value)

    def fraction_to_value(self, fraction: float) -> float:
        """Return the value at slider position `fraction` (0..1), rounded to `decimals`."""
        if self.logarithmic:
            value = self.minimum * math.pow(self.maximum / self.minimum, fraction)
        else:
            value = self.minimum + (self.maximum - self.minimum) * fraction
        if self.step:
            value = self.minimum + round((value - self.minimum) / self.step) * self.step
        return round(value, self.decimals)

    def value_to_fraction(self, value: float) -> float:
        """Return the slider position (0..1) of `value`."""
        if self.logarithmic:
            return math.log(value / self.minimum) / math.log(self.maximum / self.minimum)
        return (value - self.minimum) / (self.maximum - self.minimum)

    @property
    def caption(self) -> str:
        """The slider label: the symbol followed by the title."""
        return f"{self.symbol} {self.title}".strip()

    def format_value(self, value: float) -> str:
        """Return `value` as display text, such as "γ₁ = 0.70"."""
        return f"{self.symbol or self.title} = {value:.{self.decimals}f}"


_COMPETITION_HELP = (
    "A plane (feature map) stays active only where it reaches this fraction of the strongest plane."
)
_THRESHOLD_HELP = "A cell fires only if its response after competition reaches this value."
_DETECTION_HELP = "The minimum score for detecting an object or accepting a patch."
_POOLING_HELP = (
    "The side of a complex cell's pooling window, in cells. A larger window gives more "
    "translation invariance."
)
_LAMBDA_HELP = (
    "The weight of a cell's own gradient, relative to its neighbors' context. With a low weight, "
    "context spreads farther."
)
_CONTRAST_HELP = (
    "Gradient threshold: differences in v below this value are not edges, so context spreads only "
    "from strong edges."
)
_SURROUND_HELP = (
    "Local contrast normalization: normalizes brightness and contrast over this many pixels, "
    "before layer 1. 0 disables it."
)
_SIZE_HELP = "The side of a Gabor kernel, in pixels."
_WAVELENGTH_HELP = (
    "The period of a kernel's stripes, in pixels. A longer wavelength detects coarser edges."
)
_ENVELOPE_HELP = "The standard deviation of a kernel's Gaussian envelope, in pixels."
_ELONGATION_HELP = (
    "The ratio of a kernel's length to its width. A longer kernel is more selective for "
    "orientation."
)
_PHASE_HELP = "In degrees. An even kernel (0) detects lines, and an odd kernel (90) detects edges."

GABOR_PARAMETERS = ("gabor_size", "wavelength", "envelope", "elongation", "phase")
"""Names of the parameters that define the Gabor kernels of layer 1."""
PARAMETER_SPECS = frozendict(
    {
        parameter.name: parameter
        for parameter in (
            ParameterSpec("gamma1", "γ₁", "Competition", 0.0, 0.99, 0.7, 2, _COMPETITION_HELP, 0),
            ParameterSpec("theta1", "θ₁", "Threshold", 0.0, 0.3, 0.04, 3, _THRESHOLD_HELP, 0),
            ParameterSpec("sigma1", "σ₁", "Pooling", 1.0, 9.0, 4.0, 1, _POOLING_HELP, 0),
            ParameterSpec("gamma2", "γ₂", "Competition", 0.0, 0.99, 0.8, 2, _COMPETITION_HELP, 1),
            ParameterSpec("theta2", "θ₂", "Threshold", 0.0, 5.0, 0.3, 2, _THRESHOLD_HELP, 1),
            ParameterSpec("sigma2", "σ₂", "Pooling", 1.0, 9.0, 4.5, 1, _POOLING_HELP, 1),
            ParameterSpec("gamma3", "γ₃", "Competition", 0.0, 0.99, 0.8, 2, _COMPETITION_HELP, 2),
            ParameterSpec("theta3", "θ₃", "Threshold", 0.0, 1.2, 0.5, 3, _DETECTION_HELP, 2),
            ParameterSpec("sigma3", "σ₃", "Pooling", 1.0, 9.0, 3.0, 1, _POOLING_HELP, 2),
            ParameterSpec(
                "surround",
                "",
                "Local contrast normalization",
                0,
                32,
                0,
                0,
                _SURROUND_HELP,
                0,
                abbreviation="Contrast norm.",
            ),
            ParameterSpec("gabor_size", "", "Size", 3, 15, 5, 0, _SIZE_HELP, 0, step=2),
            ParameterSpec("wavelength", "", "Wavelength", 2.5, 16, 5, 1, _WAVELENGTH_HELP, 0),
            ParameterSpec("envelope", "", "Envelope", 0.8, 6, 1.5, 1, _ENVELOPE_HELP, 0),
            ParameterSpec("elongation", "", "Elongation", 0.5, 3, 1, 1, _ELONGATION_HELP, 0),
            ParameterSpec("phase", "", "Phase", 0, 90, 90, 0, _PHASE_HELP, 0),
            ParameterSpec(
                "lam", "λ", "Local weight", 0.003, 10.0, 0.1, 3, _LAMBDA_HELP, logarithmic=True
            ),
            ParameterSpec("contrast", "Δv", "Gradient threshold", 0.0, 0.5, 0.0, 3, _CONTRAST_HELP),
        )
    }
)
NETWORK_PARAMETERS = tuple(
    name for name, parameter in PARAMETER_SPECS.items() if parameter.layer is not None
)


@dataclass(frozen=True)
class Parameters:
    """The network hyperparameters that can change without retraining.

    `PARAMETER_SPECS` holds their ranges. A value out of range raises `InputError`.

    Attributes
    ----------
    gamma1, gamma2, gamma3 : float
        Competition strength γ of each layer (Eq. 2).
    theta1, theta2 : float
        Firing threshold θ of layers 1 and 2 (Eq. 2).
    theta3 : float
        Score threshold for detection and classification (Eq. 5).
    sigma1, sigma2, sigma3 : float
        Side σ of each layer's pooling window, in cells (Eq. 3).
    surround : float
        Gaussian standard deviation of local contrast normalization, in pixels. 0 disables it.
    gabor_size, wavelength, envelope : float
        Side, carrier wavelength and envelope standard deviation of the Gabor kernels, in
        pixels.
    elongation : float
        Length of the envelope along the edge, relative to its width.
    phase : float
        Gabor phase in degrees: 0 is even and 90 is odd.

    Examples
    --------
    >>> hv.Model.default().with_parameters(gamma1=0.8).parameters.gamma1
    0.8
    """

    gamma1: float = PARAMETER_SPECS["gamma1"].default
    theta1: float = PARAMETER_SPECS["theta1"].default
    sigma1: float = PARAMETER_SPECS["sigma1"].default
    gamma2: float = PARAMETER_SPECS["gamma2"].default
    theta2: float = PARAMETER_SPECS["theta2"].default
    sigma2: float = PARAMETER_SPECS["sigma2"].default
    gamma3: float = PARAMETER_SPECS["gamma3"].default
    theta3: float = PARAMETER_SPECS["theta3"].default
    sigma3: float = PARAMETER_SPECS["sigma3"].default
    surround: float = PARAMETER_SPECS["surround"].default
    gabor_size: float = PARAMETER_SPECS["gabor_size"].default
    wavelength: float = PARAMETER_SPECS["wavelength"].default
    envelope: float = PARAMETER_SPECS["envelope"].default
    elongation: float = PARAMETER_SPECS["elongation"].default
    phase: float = PARAMETER_SPECS["phase"].default

    def __post_init__(self) -> None:
        for field in fields(self):
            value = PARAMETER_SPECS[field.name].validate_value(getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    def with_values(self, values: Mapping[str, float]) -> Parameters:
        """Return a copy updated from `values`. Raise `InputError` for an invalid entry."""
        names = [field.name for field in fields(self)]
        if unknown := values.keys() - names:
            raise InputError(f"parameter must be one of {', '.join(names)}, got {min(unknown)!r}")
        return replace(self, **values)

    @property
    def gabor_values(self) -> tuple[float, ...]:
        """The values of `GABOR_PARAMETERS`, in that order."""
        return tuple(getattr(self, name) for name in GABOR_PARAMETERS)

    def get_layer_values(self, layer: int) -> tuple[float, float, float]:
        """Return (γ, θ, σ) of the zero-based `layer`."""
        gamma, theta, sigma = (
            getattr(self, f"{prefix}{layer + 1}") for prefix in ("gamma", "theta", "sigma")
        )
        return gamma, theta, sigma
