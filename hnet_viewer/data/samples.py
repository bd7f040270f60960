"""Built-in sample inputs: scenes and photographs, and patterns for context compilation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, crop_square, sample_photograph
from hnet_viewer.data.illusions import ILLUSIONS
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.manipulations import MANIPULATION_TITLES
from hnet_viewer.data.scene.scene import Scene

SCENE_SIZE = 512
PATTERN_SIZE = 128

# Name: (photograph, [(label, view index, x, y)]). All view indices are even, because the pretrained
# models are trained on the odd ones.
_SCENE_LAYOUTS = frozendict({
    "Launch pad": ("rocket", [
        ("teapot", 68, 120, 104), ("duck", 70, 372, 88), ("die", 8, 168, 252),
        ("robot", 68, 408, 232), ("car", 66, 88, 372), ("mug", 2, 344, 364),
    ]),
    "Coffee table": ("coffee", [
        ("house", 64, 64, 72), ("clock", 70, 448, 64), ("football", 10, 456, 300),
        ("snowman", 70, 76, 300), ("pawn", 4, 360, 456),
    ]),
    "Cat's toys": ("cat", [
        ("mushroom", 6, 88, 84), ("gift", 10, 276, 108), ("penguin", 2, 440, 92),
        ("train", 68, 84, 400), ("lamp", 12, 212, 444), ("spaceship", 4, 452, 436),
    ]),
})  # fmt: skip
OPENING_SCENE_NAME = next(iter(_SCENE_LAYOUTS))

_PATTERN_SHAPES = frozendict(
    {
        "Corner": (Shape("ell", 64, 64, 40),),
        "Corner, moved": (Shape("ell", 88, 44, 40),),
        "Corner, scaled": (Shape("ell", 64, 64, 70),),
        "Corner, turned": (Shape("ell", 64, 64, 40, angle=30),),
        "Rectangle": (Shape("rectangle", 64, 64, 48, aspect=2 / 3),),
        "Two shapes": (Shape("ellipse", 38, 42, 36), Shape("triangle", 88, 84, 44)),
        "Rectangle and line": (
            Shape("rectangle", 64, 56, 40, aspect=0.6, value=0.5),
            Shape("rectangle", 64, 82.5, 40, aspect=1 / 40, value=0.5),
        ),
        "Blank page": (),
    }
)
_MATCHING_SCENE_SIZE = 192
_MATCHING_LAYOUTS = frozendict(
    {  # (label, x, y, size, angle)
        "Tilted duck": [("duck", 96, 96, 84, 55)],
        "Three toys": [
            ("robot", 50, 54, 72, -35),
            ("teapot", 138, 66, 70, 120),
            ("car", 92, 142, 80, 20),
        ],
        "One behind another": [("robot", 118, 92, 110, 20), ("football", 88, 104, 84, 0)],
    }
)


def opening_scene() -> Scene:
    """Return the scene that the app shows at startup: six built-in objects on a photograph.

    The pretrained models were trained on neither these views nor the photograph.

    Returns
    -------
    Scene
        Its `image` is float32 (512, 512) in 0..1, and its `ground_truth` has the label and
        position of each object.

    Examples
    --------
    >>> scene = hv.opening_scene()
    >>> scene.image.shape
    (512, 512)
    >>> [box.label for box in scene.ground_truth]
    ['teapot', 'duck', 'die', 'robot', 'car', 'mug']
    """
    return SAMPLES[OPENING_SCENE_NAME]()


def build_shared_scene(name: str) -> Scene:
    """Return the scene `name` of `SAMPLES` or `MATCHING_SCENES`, which must not be modified.

    Its objects share the cached views, 2.4 MB each, so the undo history does not accumulate them.
    """
    return (_SAMPLE_BUILDERS | _DRAWING_BUILDERS)[name]()


def is_user_scene(scene: Scene) -> bool:
    """Return whether `scene` is neither a built-in sample nor a built-in drawing."""
    return scene.name not in SAMPLES and scene.name not in MATCHING_SCENES


def _build_scene_copy(name: str) -> Scene:
    """Return the scene `name` with its own views, which a user may modify in place."""
    scene = build_shared_scene(name)
    items = (
        replace(item, object_class=replace(item.object_class, views=item.object_class.views.copy()))
        if isinstance(item, ObjectInstance)
        else item
        for item in scene.items
    )
    return replace(scene, items=tuple(items))


def _build_object_scene(name: str) -> Scene:
    photograph, placements = _SCENE_LAYOUTS[name]
    instances = parallel_map(
        lambda placement: ObjectInstance(load_builtin_class(placement[0]), *placement[1:]),
        placements,
    )
    background = crop_square(sample_photograph(photograph), SCENE_SIZE)
    return Scene(background, tuple(instances), name=name, has_ground_truth=True)


def _build_single_patch_scene() -> Scene:
    background = sample_photograph("coffee")[300 : 300 + PATCH_SIZE, 500 : 500 + PATCH_SIZE].copy()
    duck = ObjectInstance(load_builtin_class("duck"), 68, PATCH_SIZE / 2, PATCH_SIZE / 2)
    return Scene(background, (duck,), name="Single patch", has_ground_truth=True)


def _build_photograph_scene(name: str) -> Scene:
    return Scene(sample_photograph(name), name=name.capitalize())


def _build_manipulation_scene() -> Scene:
    """Return a grid of one duck under each manipulation, with its box as the ground truth."""
    side, column_count = 2 * PATCH_SIZE, 3
    duck = ObjectInstance(load_builtin_class("duck"), 70, side / 2, side / 2)
    scene = Scene(np.full((side, side), 0.3, np.float32), (duck,))
    tiles = [scene.with_effects(manipulation=name).image for name in MANIPULATION_TITLES]
    boxes = (
        replace(scene.ground_truth[0], x=duck.x + side * column, y=duck.y + side * row)
        for row, column in np.ndindex(len(tiles) // column_count, column_count)
    )
    image = np.block([tiles[:column_count], tiles[column_count:]])
    return Scene(image, name="Manipulated ducks", has_ground_truth=True, annotations=tuple(boxes))


def _build_illusion_scene() -> Scene:
    """Return a grid with each illusory figure above its control."""
    # Without the margins and gray borders, adjacent controls would form Kanizsa figures too.
    _, *tiles = (
        np.pad(np.pad(build_scene().image, 14), 2, constant_values=0.5)
        for build_scene in ILLUSIONS.values()
    )
    return Scene(np.block([tiles[::2], tiles[1::2]]), name="Illusory contours")


def _build_matching_scene(name: str) -> Scene:
    instances = (
        ObjectInstance(load_builtin_class(label), 70, *pose)
        for label, *pose in _MATCHING_LAYOUTS[name]
    )
    return Scene(
        np.zeros((_MATCHING_SCENE_SIZE, _MATCHING_SCENE_SIZE), np.float32),
        tuple(instances),
        name=name,
    )


def _build_pattern_scene(name: str) -> Scene:
    return Scene(
        np.zeros((PATTERN_SIZE, PATTERN_SIZE), np.float32), _PATTERN_SHAPES[name], name=name
    )


_SAMPLE_BUILDERS: frozendict[str, Callable[[], Scene]] = frozendict(
    {
        **{name: partial(_build_object_scene, name) for name in _SCENE_LAYOUTS},
        "Single patch": _build_single_patch_scene,
        **{
            name.capitalize(): partial(_build_photograph_scene, name) for name in SAMPLE_PHOTOGRAPHS
        },
        "Manipulated ducks": _build_manipulation_scene,
        "Illusory contours": _build_illusion_scene,
    }
)
SAMPLES: frozendict[str, Callable[[], Scene]] = frozendict(
    {name: partial(_build_scene_copy, name) for name in _SAMPLE_BUILDERS}
)
"""The network's sample inputs: a mapping from name to a function that returns a `Scene`.

`hv.SAMPLES["Coffee table"]().image` is float32 (H, W) in 0..1.
"""
PATTERNS: frozendict[str, Callable[[], Scene]] = frozendict(
    {name: partial(_build_pattern_scene, name) for name in _PATTERN_SHAPES}
)
"""Inputs for context compilation: a mapping from name to a function that returns a `Scene`.

`hv.PATTERNS["Corner"]().image` is float32 (128, 128), with bright shapes on black.
"""
_DRAWING_BUILDERS = (
    PATTERNS
    | {name: partial(_build_matching_scene, name) for name in _MATCHING_LAYOUTS}
    | ILLUSIONS
)
MATCHING_SCENES: frozendict[str, Callable[[], Scene]] = frozendict(
    {name: partial(_build_scene_copy, name) for name in _DRAWING_BUILDERS}
)
"""All built-in drawings: `PATTERNS`, objects on black for template matching, and `ILLUSIONS`."""
