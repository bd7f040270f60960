"""Training hyperparameters, and the two built-in sets of them."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Literal, override

from hnet_viewer.errors import InputError, check_integer
from hnet_viewer.network.equations import validate_pooling
from hnet_viewer.network.training.factorization import validate_learning_rule
from hnet_viewer.network.training.factorization.nmfsc import validate_sparseness
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS, Parameters

INTEGER_RANGES = frozendict(
    {
        "views": (1, 10_000),
        "units": (1, 16),
        "planes": (2, 32),
        "profile_size": (3, 9),
        "orientations": (2, 12),
        "seed": (0, 2**31 - 1),
    }
)
"""Inclusive (minimum, maximum) of each integer field of `Recipe`."""
MAX_TILT = 45
_REPR_FIELDS = "units", "planes", "orientations", "pooling", "rule", "seed"
PHASES: frozendict[str | float, float] = frozendict({"even": 0, "odd": 90})
RECIPE_PARAMETERS = frozendict(
    {
        "robust": Parameters(
            surround=16, gamma1=0.55, theta1=0.035, gamma2=0.9, theta2=0.5, sigma2=6
        ),
        "paper": Parameters(gamma2=0.9, theta2=1.0, sigma2=2.0, sigma3=1.2),
    }
)
"""The γ, θ and σ that each recipe trains with."""


@dataclass(frozen=True)
class Recipe:
    """Immutable training hyperparameters.

    Derive one from an entry of `RECIPES` with `dataclasses.replace`.

    Attributes
    ----------
    name : {"robust", "paper"}
        How layer 3 is fitted. "paper" uses ridge regression on the clean views (Eq. 6).
        "robust" uses linear SVMs, data augmentation and hard-negative mining.
    views : int or None
        Evenly spaced training views per object, 1 to 10,000. None uses all.
    units : int
        Mean number of view-tuned units per object, 1 to 16. No object gets more clusters
        than it has poses.
    planes : int
        P₂, the number of layer-2 profiles (kernels), 2 to 32.
    profile_size : int
        Side of a layer-2 profile in C¹ cells: odd, from 3 to 9.
    w_sparseness, h_sparseness : float or None
        Hoyer's sparseness of each profile and of its coefficients over the patches,
        strictly between 0 and 1. None means no constraint.
    phase : {"even", "odd"} or float
        Phase of the Gabor kernels in degrees. Even (0°) kernels prefer lines, and odd
        (90°) ones edges.
    seed : int
        Seed of all random choices, 0 to 2³¹ − 1.
    orientations : int, default 4
        P₁, the number of Gabor kernels, 2 to 12.
    gabor_size : int, default 5
        Side of the Gabor kernels in pixels.
    wavelength : float, default 5
        Wavelength of the Gabor kernels in pixels.
    envelope : float, default 1.5
        Width of their Gaussian envelope in pixels.
    elongation : float, default 1
        Aspect ratio of that envelope.
    pooling : str, default "gaussian"
        Pooling function of layers 1 and 2: "gaussian", "max" or a name given to `register_pooling`.
    rule : {"nmfsc", "nmf", "pca", "ica", "kmeans", "random"}, default "nmfsc"
        Factorization method that learns layer 2. `register_learning_rule` adds others.
    tilt : float, default 6
        Maximum in-plane rotation in the robust recipe's augmentation, 0 to 45 degrees.
    mirror : bool or None, default False
        Whether the augmentation includes horizontal flips. None flips only classes of six
        or more photographs.

    Raises
    ------
    InputError
        If a value is out of range.

    Examples
    --------
    >>> from dataclasses import replace
    >>> recipe = replace(hv.RECIPES["robust"], rule="pca", planes=12)
    >>> recipe.name, recipe.planes
    ('robust', 12)
    """

    name: Literal["robust", "paper"]
    views: int | None
    units: int
    planes: int
    profile_size: int
    w_sparseness: float | None
    h_sparseness: float | None
    phase: Literal["even", "odd"] | float
    seed: int
    orientations: int = 4
    gabor_size: int = 5
    wavelength: float = PARAMETER_SPECS["wavelength"].default
    envelope: float = PARAMETER_SPECS["envelope"].default
    elongation: float = PARAMETER_SPECS["elongation"].default
    pooling: str = "gaussian"
    rule: str = "nmfsc"
    tilt: float = 6
    mirror: bool | None = False

    def __post_init__(self) -> None:
        for name, (low, high) in INTEGER_RANGES.items():
            value = getattr(self, name)
            if name == "views" and value is None:
                continue
            check_integer(name, value, low, high)
        if self.profile_size % 2 == 0:
            raise InputError(f"profile_size must be odd, got {self.profile_size}")
        if self.name not in (names := [*RECIPE_PARAMETERS]):
            raise InputError(f"name must be one of {', '.join(names)}, got {self.name!r}")
        validate_pooling(self.pooling)
        validate_learning_rule(self.rule)
        if not isinstance(self.tilt, Real) or not 0 <= self.tilt <= MAX_TILT:
            raise InputError(f"tilt must be from 0 to {MAX_TILT} degrees, got {self.tilt!r}")
        if self.mirror not in (True, False, None):
            raise InputError(f"mirror must be True, False or None, got {self.mirror!r}")
        validate_sparseness(self.w_sparseness, self.h_sparseness)
        self.build_parameters()

    @override
    def __repr__(self) -> str:
        """Show the main fields, and any other that differs from the built-in recipe."""
        settings = ", ".join(
            f"{name}={getattr(self, name)!r}"
            for name in (field.name for field in fields(self))
            if name in _REPR_FIELDS or getattr(self, name) != getattr(RECIPES[self.name], name)
        )
        return f"<Recipe, {self.name}: {settings}>"

    def build_parameters(self) -> Parameters:
        """Return the network parameters that training starts from, before it calibrates θ₃."""
        values = {name: getattr(self, name) for name in GABOR_PARAMETERS}
        values["phase"] = PHASES.get(self.phase, self.phase)
        return RECIPE_PARAMETERS[self.name].with_values(values)

    def with_gabor_parameters(self, parameters: Parameters) -> Recipe:
        """Return this recipe with the Gabor settings of `parameters`."""
        if parameters.gabor_values == self.build_parameters().gabor_values:
            return self
        size, wavelength, envelope, elongation, phase = parameters.gabor_values
        return replace(
            self, gabor_size=int(size), wavelength=wavelength, envelope=envelope,
            elongation=elongation, phase=phase,
        )  # fmt: skip

    @property
    def title(self) -> str:
        """The legend label: `name`, prefixed with "your" if the recipe is modified.

        Changes of `seed` and `views` do not count.
        """
        is_builtin = replace(self, seed=0, views=None) == RECIPES[self.name]
        return self.name if is_builtin else f"your {self.name}"

    @property
    def background_gray(self) -> float:
        """The gray level, in 0..1, behind a view that is shown without clutter."""
        return 0 if self.name == "paper" else 0.5


RECIPES = frozendict(
    {
        "robust": Recipe(
            "robust",
            views=None,
            units=6,
            planes=24,
            profile_size=3,
            w_sparseness=0.35,
            h_sparseness=None,
            phase="odd",
            seed=0,
            orientations=6,
            tilt=24,
            mirror=None,
        ),
        "paper": Recipe(
            "paper",
            views=None,
            units=1,
            planes=10,
            profile_size=5,
            w_sparseness=0.35,
            h_sparseness=None,
            phase="even",
            seed=0,
        ),
    }
)
"""The built-in recipes by name: "robust" (the default) and "paper"."""


def get_recipe(name: str) -> Recipe:
    """Return `RECIPES[name]`, or raise `InputError` if there is no such recipe."""
    if name not in RECIPES:
        raise InputError(f"recipe must be {' or '.join(RECIPES)}, got {name!r}")
    return RECIPES[name]
