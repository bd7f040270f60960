"""The workspace: all user-editable state as one immutable value.

Undo steps, saved files, lesson steps and comparison baselines are all workspaces.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.context.grids import get_lattice
from hnet_viewer.context.state import FieldState, validate_rule
from hnet_viewer.context.topdown import check_transformation
from hnet_viewer.data.io.images import is_image
from hnet_viewer.data.samples import OPENING_SCENE_NAME, PATTERNS, build_shared_scene
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import NO_ZOOM
from hnet_viewer.engine.state.selection import PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS

MAX_SPEED = 3000


@dataclass(frozen=True)
class ContextConfig:
    """The input and parameters of iterative context compilation."""

    drawing: Scene
    source: Literal["drawing", "image"] | PlaneRef = "drawing"
    grid: str = "square"
    orders: int | None = None
    rule: str = "anchored"
    lam: float = PARAMETER_SPECS["lam"].default
    contrast: float = PARAMETER_SPECS["contrast"].default

    def __post_init__(self) -> None:
        PARAMETER_SPECS["lam"].validate_value(self.lam)
        PARAMETER_SPECS["contrast"].validate_value(self.contrast)
        validate_rule(self.rule)
        get_lattice(self.grid, self.orders, self.drawing.background.shape)


@dataclass(frozen=True, eq=False)
class FieldSnapshot:
    """The context field at one iteration, with enough state to draw it and to resume from it."""

    state: FieldState
    reference_state: FieldState | None
    """The field at the same iteration with the other r rule, or on the top-down original."""
    convergence_history: Array
    """Shape (2, n): iteration numbers, and the largest change at each."""

    def __post_init__(self) -> None:
        if self.convergence_history.ndim != 2 or len(self.convergence_history) != 2:
            raise InputError(
                f"convergence_history must have shape (2, n), got {self.convergence_history.shape}"
            )


@dataclass(frozen=True)
class Playback:
    """The requested playback state of the context field. The compute thread owns the field."""

    playing: bool = True
    speed: float = 30
    """Iterations per second."""
    run_id: int = 0
    """Changing it restarts the field, from `start` or else from iteration 0."""
    start: FieldSnapshot | None = None
    target_iteration: int | None = None
    """The iteration to seek to. It is absolute, so that repeated steps accumulate."""

    def __post_init__(self) -> None:
        if not 1 <= self.speed <= MAX_SPEED:
            raise InputError(
                f"speed must be from 1 to {MAX_SPEED} iterations per second, got {self.speed}"
            )


@dataclass(frozen=True, eq=False)
class TopDownTransform:
    """A similarity transform of the compiled field, and the original image to align it with."""

    original: Array | None = None
    original_shape: Shape | None = None
    scale: float = 1
    angle: float = 0
    center: tuple[float, float] | None = None
    shift: tuple[float, float] = (0, 0)
    region: tuple[float, float, float, float] | None = None

    def __post_init__(self) -> None:
        if self.original is not None and self.original.ndim != 2:
            raise InputError(
                f"top-down original must be a 2-D array, got shape {self.original.shape}"
            )
        coordinates = (*(self.center or ()), *self.shift, *(self.region or ()))
        check_transformation(self.scale, self.angle, *coordinates)


def find_first_shape(scene: Scene) -> Shape | None:
    """Return the first geometric shape among the items of `scene`, or None."""
    return next((item for item in scene.items if isinstance(item, Shape)), None)


@dataclass(frozen=True, eq=False)
class UserPattern:
    """A user-supplied image to match in the context field."""

    label: str
    image: Array

    def __post_init__(self) -> None:
        if not is_image(self.image):
            raise InputError(
                f"image of pattern {self.label!r} must be a contiguous 2-D float32 array "
                f"with values from 0 to 1, got {self.image.dtype} of shape {self.image.shape}"
            )


@dataclass(frozen=True)
class Workspace:
    """All user-editable state, as an immutable value that is stored as an `.hnet` file.

    Ablations and a context source that refer to planes that `model` lacks are removed.

    Attributes
    ----------
    model : Model
        The hierarchical network and its parameters.
    scene : Scene
        The network's input, unless `uses_drawing` is set.
    context : ContextConfig
        The drawing and the parameters of context compilation.
    uses_drawing : bool
        Whether the network's input is `context.drawing`.
    pyramid : bool
        Whether detection is multi-scale.
    ablated_planes : frozenset of (int, int)
        The zero-based (layer, plane) pairs whose responses are set to 0.
    top_down : TopDownTransform
        The transformation applied to the compiled field.
    playback : Playback
        The requested iteration and speed of the context field.
    view_state : ViewState
        The display settings.
    baseline : Workspace or None
        State A of an A/B comparison.
    patterns : tuple of UserPattern
        Patterns to match in addition to the built-in shapes and the model's classes.
    document_id : DocumentId
        The identity that is preserved across edits. It is not saved.

    Examples
    --------
    >>> from hnet_viewer.engine.workspace import Workspace
    >>> workspace = Workspace.create_default().with_values(gamma1=0.6)
    >>> workspace.get_value("gamma1")
    0.6
    """

    model: Model
    scene: Scene
    context: ContextConfig
    uses_drawing: bool = False
    pyramid: bool = False
    ablated_planes: frozenset[tuple[int, int]] = frozenset()
    top_down: TopDownTransform = field(default_factory=TopDownTransform)
    playback: Playback = field(default_factory=Playback)
    view_state: ViewState = field(default_factory=ViewState)
    baseline: Workspace | None = None
    patterns: tuple[UserPattern, ...] = ()
    document_id: storage.DocumentId = storage.create_document_id_field()

    def __post_init__(self) -> None:
        # Remove references to planes that this model lacks.
        def has_plane(plane: PlaneRef) -> bool:
            layers = range(len(self.model.layers))
            return plane.layer in layers and plane.index < len(
                self.model.get_plane_names(plane.layer)
            )

        if self.ablated_planes:
            ablated_planes = {
                (layer, index)
                for layer, index in self.ablated_planes
                if has_plane(PlaneRef(layer, "simple", index))
            }
            object.__setattr__(self, "ablated_planes", frozenset(ablated_planes))
        if isinstance(self.context.source, PlaneRef) and not has_plane(self.context.source):
            object.__setattr__(self, "context", replace(self.context, source="image"))

    @staticmethod
    def create_default() -> Workspace:
        """Return the startup workspace: the default model, scene and drawing."""
        drawing = next(iter(PATTERNS.values()))()
        scene = build_shared_scene(OPENING_SCENE_NAME)
        return Workspace(Model.default(), scene, ContextConfig(drawing))

    @staticmethod
    def load(path: storage.PathLike) -> Workspace:
        """Load a workspace, migrating an earlier file format.

        Parameters
        ----------
        path : str or path-like
            An `.hnet` file.

        Returns
        -------
        Workspace
            The saved workspace.

        Raises
        ------
        InputError
            If the file is unreadable, invalid or of a newer format.
        """
        return storage.load_document(path, "workspace", Workspace)

    def save(self, path: storage.PathLike) -> None:
        """Write the workspace atomically.

        Parameters
        ----------
        path : str or path-like
            The destination, conventionally with the suffix `.hnet`.
        """
        storage.save_document(path, "workspace", self)

    @property
    def input_scene(self) -> Scene:
        """The network's input: the drawing or the scene."""
        return self.context.drawing if self.uses_drawing else self.scene

    @property
    def is_classification(self) -> bool:
        """Whether the input is classified as a single object instead of searched for objects."""
        return (
            self.input_scene.is_single_object
            or self.input_scene.background.shape == self.model.window_shape
        )

    def with_input(self, scene: Scene) -> Workspace:
        """Return a copy with `scene` as the edited version of `input_scene`."""
        if self.uses_drawing:
            return replace(self, context=replace(self.context, drawing=scene))
        return replace(self, scene=scene)

    def with_new_scene(self, scene: Scene) -> Workspace:
        """Return a copy with the unrelated `scene` as input, and the zoom and selection reset.

        Multi-scale search is enabled for a scene that is from a file or has no ground truth.
        """
        view_state = replace(
            self.view_state, zoom=NO_ZOOM, selection=None, pyramid_scale=1, probe_zoom=None
        )
        view_state = replace(
            view_state,
            probe=replace(view_state.probe, point=None, traced_cell=None),
            reconstruction=replace(view_state.reconstruction, region=None),
        )
        pyramid = not scene.has_ground_truth or scene.file_size is not None
        return replace(
            self, scene=scene, uses_drawing=False, pyramid=pyramid, view_state=view_state
        )

    @property
    def canvas(self) -> Scene:
        """The scene that provides the context field's input, and that the paint tools edit."""
        return self.context.drawing if self.context.source == "drawing" else self.input_scene

    def with_canvas(self, scene: Scene) -> Workspace:
        """Return a copy with `scene` as the canvas. A drawing also becomes the network input."""
        if self.context.source == "drawing":
            return replace(self, uses_drawing=True).with_input(scene)
        return self.with_input(scene)

    def with_model(self, model: Model) -> Workspace:
        """Return a copy with the unrelated `model`, without selection, effect or ablations."""
        tuning = replace(self.view_state.tuning, preferred_stimulus=None)
        view_state = replace(self.view_state, selection=None, effect=None, tuning=tuning)
        view_state = replace(
            view_state, probe=replace(view_state.probe, plane=None, traced_cell=None)
        )
        return replace(self, model=model, ablated_planes=frozenset(), view_state=view_state)

    def get_value(self, name: str) -> float:
        """Return the current value of the network or context parameter `name`."""
        owner = self.context if PARAMETER_SPECS[name].layer is None else self.model.parameters
        return float(getattr(owner, name))

    def get_trained_value(self, name: str) -> float:
        """Return the value of `name` at training time, or its default for a context parameter."""
        parameter = PARAMETER_SPECS[name]
        return (
            parameter.default
            if parameter.layer is None
            else getattr(self.model.trained_parameters, name)
        )

    def with_values(self, **values: float) -> Workspace:
        """Return a copy with the network and context parameters in `values` set."""
        network_values = {
            name: value for name, value in values.items() if PARAMETER_SPECS[name].layer is not None
        }
        model = self.model.with_parameters(**network_values) if network_values else self.model
        context = self.context
        if len(network_values) < len(values):
            lam, contrast = (values.get(name, self.get_value(name)) for name in ("lam", "contrast"))
            context = replace(context, lam=lam, contrast=contrast)
        return replace(self, model=model, context=context)

    def with_new_ids(self) -> Workspace:
        """Return a copy with new document IDs, so that its edits are tracked separately."""
        scene, drawing = (
            replace(original, document_id=storage.DocumentId())
            for original in (self.scene, self.context.drawing)
        )
        context = replace(self.context, drawing=drawing)
        return replace(self, scene=scene, context=context, document_id=storage.DocumentId())

    def with_snapshot(self, snapshot: FieldSnapshot | None) -> Workspace:
        """Return a copy whose context field resumes from `snapshot` when it is opened."""
        return replace(self, playback=replace(self.playback, start=snapshot, target_iteration=None))
