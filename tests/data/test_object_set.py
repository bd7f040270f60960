from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.object_set import (
    BUILTIN_LABELS,
    ClassKind,
    ObjectClass,
    ObjectSet,
    load_builtin_class,
    load_builtin_objects,
    validate_box,
)
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.errors import InputError


def make_indexed_class(label, view_count, side=64):
    indices = np.arange(view_count, dtype=np.uint8).reshape(-1, 1, 1, 1)
    return ObjectClass(label, np.tile(indices, (1, side, side, 2)))


def get_view_indices(objects):
    return [object_class.views[:, 0, 0, 0].tolist() for object_class in objects.objects]


def test_selecting_views_and_classes():
    objects = ObjectSet(
        "set", (make_indexed_class("a", 8), make_indexed_class("b", 3), make_indexed_class("c", 1))
    )
    assert get_view_indices(objects.select_training_views()) == [[1, 3, 5, 7], [1], [0]]
    assert get_view_indices(objects.select_test_views()) == [[0, 2, 4, 6], [0, 2], [0]]
    assert get_view_indices(objects.subsample_views(4)) == [[0, 2, 4, 6], [0, 1, 2], [0]]
    assert objects.select_classes(["c", "a"]).labels == ("a", "c")


def test_class_kind_depends_on_the_source_and_the_view_count():
    segmented = make_indexed_class("a", 6)
    category = replace(segmented, crops=np.zeros((6, 96, 96, 2), np.uint8), template_size=(64, 64))
    assert segmented.kind is ClassKind.SEGMENTED
    assert category.kind is ClassKind.CATEGORY
    assert category.select_views(np.arange(5)).kind is ClassKind.PHOTOGRAPHED
    assert replace(category, is_taught=True).kind is ClassKind.TAUGHT


@pytest.mark.parametrize(
    "construct",
    [
        lambda: make_indexed_class("a", 0),
        lambda: make_indexed_class(" ", 1),
        lambda: make_indexed_class("a", 1, side=63),
        lambda: ObjectClass("a", np.zeros((1, 64, 64, 2))),
        lambda: ObjectSet("set", ()),
        lambda: ObjectSet("set", (make_indexed_class("a", 1), make_indexed_class("a", 2))),
        lambda: ObjectSet("set", (make_indexed_class("a", 1, side=128),)),
        lambda: load_builtin_class("../mug"),
    ],
)
def test_malformed_objects_are_rejected(construct):
    with pytest.raises(InputError):
        construct()


def test_builtin_views_fill_the_window_and_vary_with_angle():
    objects = load_builtin_objects()
    assert objects.labels == BUILTIN_LABELS and len(BUILTIN_LABELS) == 20
    for object_class in objects.objects:
        assert object_class.views.shape == (72, 64, 64, 2)
        mask = object_class.views[..., 1] > 0
        assert np.maximum(mask.any(axis=1).sum(axis=1), mask.any(axis=2).sum(axis=1)).min() >= 60
        assert not object_class.views[~mask].any() and object_class.views[..., 0][mask].std() > 30
        assert len(np.unique(object_class.views.reshape(72, -1).sum(axis=1))) > 8


def test_sprites_and_training_views_render_equally():
    small = load_builtin_objects().select_classes(["duck"]).objects[0]
    background = np.full((80, 80), 0.4, np.float32)
    a, b = (
        Scene(background, (ObjectInstance(t, 5, 41, 37),)).image
        for t in (small, load_builtin_class("duck"))
    )
    np.testing.assert_allclose(a, b, atol=0.01)


@pytest.mark.parametrize("box", [(5, 5, 7, 50), (200, 0, 300, 50), (0, 0, np.nan, 50), (0, 0, 50)])
def test_invalid_boxes_are_rejected(box):
    with pytest.raises(InputError, match="box"):
        validate_box(box, (100, 100))
