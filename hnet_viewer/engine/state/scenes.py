"""Scenes derived from a model's classes, an evaluation error or a matched pattern."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, crop_square, sample_photograph
from hnet_viewer.data.io.images import WorkingImage, downscale_to_working_size
from hnet_viewer.data.object_set import ObjectSet, load_builtin_class, load_builtin_objects
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.data.scene.items import ObjectInstance, Stroke
from hnet_viewer.data.scene.scene import (
    RANDOM_SCENE_NAME,
    GroundTruthBox,
    Scene,
    generate_random_scene,
)
from hnet_viewer.engine.state.gestures import add_item
from hnet_viewer.engine.state.ground_truth import resolve_ground_truth
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.metrics.common import Mistake
from hnet_viewer.network.model import Model

_EXPLAINING_AWAY_WIDTH = 7
"""Stroke width in pixels. It covers both sides of an edge that is slightly off the pattern."""


def create_instance(model: Model, class_index: int, x: float, y: float) -> ObjectInstance:
    """Return an instance of the first view of class `class_index`, centered at (`x`, `y`).

    A built-in class comes with all its views at full resolution.
    """
    label = model.labels[class_index]
    if model.objects is None:
        return ObjectInstance(load_builtin_class(label), 0, x, y)
    object_class = model.objects.objects[model.objects.labels.index(label)]
    return ObjectInstance(object_class, 0, x, y, model.view_sizes.get(label, PATCH_SIZE))


def generate_scene(
    model: Model, objects: ObjectSet | None = None, seed: int | None = None
) -> Scene:
    """Return a random scene of `objects`, which defaults to the classes of `model`."""
    objects = objects or model.objects or load_builtin_objects().select_test_views()
    photographs = [sample_photograph(name) for name in SAMPLE_PHOTOGRAPHS]
    rng = np.random.default_rng(seed)
    return generate_random_scene(objects, photographs, rng, view_sizes=model.view_sizes)


def switch_model(workspace: Workspace, model: Model, objects: ObjectSet | None = None) -> Workspace:
    """Return `workspace` with `model`.

    A sample scene without shapes or strokes is replaced by a random scene of `objects` if it
    contains a class that `model` lacks.
    """
    workspace, scene = workspace.with_model(model), workspace.input_scene
    is_sample = scene.name in (*SAMPLES, RANDOM_SCENE_NAME) and scene.has_ground_truth
    is_painted = not all(isinstance(item, ObjectInstance) for item in scene.items)
    labels = {ground_truth.label for ground_truth in resolve_ground_truth(scene, model)}
    if is_sample and not is_painted and not labels <= set(model.labels):
        return workspace.with_new_scene(generate_scene(model, objects, seed=0))
    return workspace


def replace_background(scene: Scene, image: Array) -> Scene:
    """Return `scene` with `image`, resized and center-cropped to fit, as its background."""
    height, width = scene.background.shape
    square = crop_square(image, max(height, width))
    top, left = (len(square) - height) // 2, (len(square) - width) // 2
    background = square[top : top + height, left : left + width].copy()
    return replace(scene, background=background, file_size=None, color=None, original=None)


def build_error_scene(error: Mistake) -> tuple[Scene, ObjectSelection]:
    """Return the image of `error` as a scene with ground truth, and a selection of the error."""
    sample, full_image = error.sample, error.sample.image()
    image = downscale_to_working_size(full_image)
    if error.box is None:
        height, width = image.shape
        ground_truth = GroundTruthBox(sample.label or "", width / 2, height / 2, max(image.shape))
        scene = Scene(
            image,
            name=sample.name,
            has_ground_truth=True,
            annotations=(ground_truth,),
            is_single_object=True,
        )
        return scene, ObjectSelection(error.label, ground_truth.x, ground_truth.y)
    scale = image.shape[1] / full_image.shape[1]

    def scale_box(label: str, x0: float, y0: float, x1: float, y1: float) -> GroundTruthBox:
        width, height = scale * (x1 - x0), scale * (y1 - y0)
        return GroundTruthBox(
            label, scale * (x0 + x1) / 2, scale * (y0 + y1) / 2, max(width, height), width / height
        )

    annotations = tuple(
        scale_box(box.label, *box.corners)
        for box in sample.boxes
        if box.x1 > box.x0 and box.y1 > box.y0
    )
    size = full_image.shape[1], len(full_image)
    scene = Scene.from_working_image(
        WorkingImage.from_arrays(image, size, None, full_image), sample.name
    )
    scene = replace(scene, has_ground_truth=True, annotations=annotations)
    x0, y0, x1, y1 = error.box
    return scene, ObjectSelection(error.label, scale * (x0 + x1) / 2, scale * (y0 + y1) / 2)


def explain_away(scene: Scene, label: str, outlines: Iterable[Array]) -> Scene:
    """Return `scene` with a confidence-suppressing stroke along each of the (n, 2) `outlines`.

    This is explaining away, as in Fig. 5 of Teichert and Malaka.
    """
    for outline in outlines:
        points = np.vstack([outline, outline[:1]])
        stroke = Stroke(points, _EXPLAINING_AWAY_WIDTH, "suppress", enclosed_label=label)
        scene = add_item(scene, stroke)
    return scene


def list_explaining_away_strokes(scene: Scene) -> list[Stroke]:
    """Return the strokes that `explain_away` has added to `scene`."""
    return [
        item for item in scene.items if isinstance(item, Stroke) and item.enclosed_label is not None
    ]
