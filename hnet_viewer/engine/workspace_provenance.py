"""The provenance of what is computed from a workspace: a live view or a sweep."""

from collections.abc import Collection
from dataclasses import replace

import cv2

from hnet_viewer.caches import transient_cache
from hnet_viewer.data.samples import is_user_scene
from hnet_viewer.data.scene.manipulations import MANIPULATION_TITLES
from hnet_viewer.data.scene.scene import RANDOM_SCENE_NAME, Scene
from hnet_viewer.engine.state.selection import PlaneRef, format_stage_symbol
from hnet_viewer.engine.tuning_setup import get_tuning_setup
from hnet_viewer.engine.workspace import ContextConfig, Workspace
from hnet_viewer.experiments.provenance import (
    ModelRecord,
    Provenance,
    Settings,
    compute_fingerprint,
    format_ablated_planes,
)


def record_workspace(
    workspace: Workspace, uses_network: bool, uses_context: bool, varied: Collection[str] = ()
) -> Provenance:
    """Record the inputs of the network, of the context field, or of both.

    The parameters named in `varied` are omitted. A field that compiles a plane uses the network.
    """
    uses_network |= uses_context and isinstance(workspace.context.source, PlaneRef)
    scenes = dict.fromkeys(
        [workspace.input_scene] * uses_network + [workspace.canvas] * uses_context
    )
    settings: Settings = {}
    if uses_network:
        settings |= _get_network_settings(workspace)
    if uses_context:
        settings |= _get_context_settings(workspace.context)
    return Provenance(
        (ModelRecord.from_model(workspace.model, varied),) * uses_network,
        " and ".join(map(_describe_scene, scenes)),
        compute_fingerprint(*map(_compute_scene_fingerprint, scenes)),
        workspace.model.recipe.seed,
        {name: value for name, value in settings.items() if name not in varied},
    )


def record_object_field(workspace: Workspace) -> Provenance:
    """Record the network's inputs, and the context field of the focused object's crop."""
    context = replace(workspace.context, source="image")
    provenance = record_workspace(replace(workspace, context=context), True, True)
    return replace(provenance, settings=provenance.settings | {"context input": "object crop"})


def record_tuning(workspace: Workspace) -> Provenance:
    """Record the model, the cell and the stimulus of the tuning page."""
    setup = get_tuning_setup(workspace)
    stimulus = setup.settings.stimulus
    description = f"{stimulus.title.lower()} stimulus " + ", ".join(
        f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in vars(stimulus).items()
        if name != "kind"
    )
    settings: Settings = {
        "cell": setup.address.format_name(setup.model),
        "varied": setup.settings.parameter,
        "ablated planes": format_ablated_planes(workspace.ablated_planes),
    }
    models = (ModelRecord.from_model(setup.model),)
    fingerprint = compute_fingerprint(description)
    return Provenance(models, description, fingerprint, setup.model.recipe.seed, settings)


def _get_network_settings(workspace: Workspace) -> Settings:
    return {
        "search": "multi-scale" if workspace.pyramid else "single-scale",
        "ablated planes": format_ablated_planes(workspace.ablated_planes),
    }


def _get_context_settings(config: ContextConfig) -> Settings:
    source = config.source
    return {
        "context input": f"{format_stage_symbol(source.layer, source.stage)}:{source.index + 1}"
        if isinstance(source, PlaneRef)
        else source,
        "grid": config.grid,
        "orders": config.orders or "",
        "r rule": config.rule,
        "lam": config.lam,
        "contrast": config.contrast,
    }


def _describe_scene(scene: Scene) -> str:
    """Return a built-in scene's name, or else the size, since the name may be a file name."""
    (height, width), manipulation = scene.background.shape, scene.effects.manipulation
    is_builtin = scene.name == RANDOM_SCENE_NAME or not is_user_scene(scene)
    name = scene.name if is_builtin else f"own {width}×{height} image"
    return name + f" ({MANIPULATION_TITLES[manipulation].lower()})" * (manipulation != "none")


@transient_cache(maxsize=2)
def _compute_scene_fingerprint(scene: Scene) -> str:
    """Hash the ground truth and the pixels, at 8 bits to ignore floating-point differences."""
    planes = [scene.image] if scene.confidence is None else [scene.image, scene.confidence]
    return compute_fingerprint(
        str((scene.has_ground_truth, scene.is_single_object)),
        *(f"{box.label} {box.x:g} {box.y:g} {box.size:g}" for box in scene.ground_truth),
        *(cv2.convertScaleAbs(plane, alpha=255) for plane in planes),
    )
