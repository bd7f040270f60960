from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer import storage
from hnet_viewer.data.io.images import is_image
from hnet_viewer.data.object_set import ObjectClass, ObjectSet
from hnet_viewer.data.samples import PATTERNS, SAMPLES, opening_scene
from hnet_viewer.data.scene.items import (
    SHAPE_KINDS,
    Effects,
    ObjectInstance,
    Shape,
    Stroke,
    paste_view,
)
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene, generate_random_scene
from hnet_viewer.errors import InputError

RNG = np.random.default_rng(0)
VIEW = RNG.integers(256, size=(64, 64, 2), dtype=np.uint8)
OBJECT_CLASS = ObjectClass("noise", VIEW[None])
PHOTO = RNG.random((90, 131), np.float32)
BLACK = np.zeros((100, 100), np.float32)


def make_stroke(tool, *points, width=5):
    return Stroke(np.array(points, float), width, tool)


@given(left=st.integers(-70, 140), top=st.integers(-70, 100), quarter_turns=st.integers(0, 3))
def test_paste_composites_at_the_center_rotates_clockwise_and_clips(left, top, quarter_turns):
    gray, alpha = np.rot90(VIEW, -quarter_turns).transpose(2, 0, 1) / 255
    expected = np.pad(PHOTO, 80)
    window = expected[80 + top : 144 + top, 80 + left : 144 + left]
    window[:] = window * (1 - alpha) + gray * alpha
    canvas = PHOTO.copy()
    paste_view(canvas, VIEW, left + 32, top + 32, angle=90 * quarter_turns)
    np.testing.assert_allclose(canvas, expected[80:-80, 80:-80], atol=1e-4)


@given(size=st.floats(20, 190), angle=st.floats(0, 360), x=st.floats(140, 160))
def test_paste_has_the_expected_area_and_center(size, angle, x):
    canvas = np.zeros((300, 300), np.float32)
    paste_view(canvas, np.full((64, 64, 2), 255, np.uint8), x, 150, size, angle)
    assert canvas.sum() == pytest.approx(size**2, rel=0.02)
    assert np.average(np.arange(300) + 0.5, weights=canvas.sum(axis=0)) == pytest.approx(x, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "area_fraction"),
    [
        ("rectangle", 1),
        ("ellipse", np.pi / 4),
        ("triangle", 0.5),
        ("ell", 0.64),
        ("cross", 5 / 9),
        ("line", 0.1),
    ],
)
@pytest.mark.parametrize("angle", [0, 33])
def test_shapes_are_binary_with_the_expected_area(kind, area_fraction, angle):
    image = Scene(BLACK, (Shape(kind, 50, 50, 60, angle, aspect=0.5),)).image
    assert set(np.unique(image)) == {0, 1}
    assert image.sum() == pytest.approx(area_fraction * 60 * 30, rel=0.03)


def test_shapes_rotate_clockwise():
    unrotated, rotated = (Scene(BLACK, (Shape("ell", 50, 50, 40, a),)).image for a in (0, 90))
    np.testing.assert_array_equal(rotated, np.rot90(unrotated, -1))


def test_the_eraser_restores_the_background():
    painted = Scene(
        PHOTO, (ObjectInstance(OBJECT_CLASS, 0, 40, 40), make_stroke("brush", (10, 40), (120, 40)))
    )
    assert (painted.image[40, 10:120] == 1).all()
    erased = replace(painted, items=(*painted.items, make_stroke("eraser", (40, 40), width=9)))
    np.testing.assert_array_equal(erased.image[38:43, 38:43], PHOTO[38:43, 38:43])
    np.testing.assert_array_equal(erased.image[:, 50:], painted.image[:, 50:])


def test_confidence_strokes_do_not_change_the_image():
    scene = Scene(PHOTO, (make_stroke("suppress", (10, 10), (50, 10)),))
    assert scene.image is PHOTO and Scene(PHOTO).confidence is None
    assert set(np.unique(scene.confidence)) == {0, 1} and not scene.confidence[10, 10:50].any()
    restored = replace(
        scene, items=(*scene.items, make_stroke("restore", (10, 10), (50, 10), width=9))
    )
    assert restored.confidence is None


def test_effects():
    flat = np.full((100, 100), 0.6, np.float32)

    def apply_effects(image=flat, **effects):
        return Scene(image, effects=Effects(**effects)).image

    assert apply_effects(seed=3) is flat
    assert apply_effects(brightness=0.1, contrast=2).mean() == pytest.approx(0.8)
    assert apply_effects(side_light=0.5)[0, [0, -1]] == pytest.approx([0.9, 0.3])
    assert apply_effects(noise=0.05).std() == pytest.approx(0.05, rel=0.05)
    assert (apply_effects(noise=0.05) == apply_effects(noise=0.05)).all()
    assert (apply_effects(noise=0.05) != apply_effects(noise=0.05, seed=1)).any()
    assert apply_effects(PHOTO, blur=2).std() < PHOTO.std() / 5
    assert (flat == np.float32(0.6)).all()


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    kind=st.sampled_from(SHAPE_KINDS),
    pose=st.tuples(
        st.floats(-1e6, 1e6) | st.floats(0, 40),
        st.floats(0, 40),
        st.floats(1, 4096),
        st.floats(-720, 720),
    ),
    effects=st.builds(
        Effects,
        st.floats(0, 1),
        st.floats(0, 32),
        st.floats(-1, 1),
        st.floats(0, 10),
        st.floats(-1, 1),
    ),
)
def test_any_scene_renders_to_an_image(shape, kind, pose, effects):
    items = (
        Shape(kind, *pose),
        ObjectInstance(OBJECT_CLASS, 0, *pose),
        make_stroke("brush", (0, 0), pose[:2]),
    )
    image = Scene(np.zeros(shape, np.float32), items, effects).image
    assert is_image(image) and image.shape == shape


def test_ground_truth_and_hit_testing():
    items = (
        ObjectInstance(OBJECT_CLASS, 0, 40, 40, 48),
        Shape("ellipse", 60, 40, 20),
        ObjectInstance(OBJECT_CLASS, 0, -90, 0),
    )
    scene = Scene(PHOTO, (*items, make_stroke("brush", (60, 40))))
    assert scene.ground_truth == (GroundTruthBox("noise", 40, 40, 48),)
    assert [scene.find_item_at(x, 40) for x in (10, 20, 60, 90)] == [None, 0, 1, None]


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: Scene(PHOTO.astype(float)), "background must .* got float64"),
        (lambda: Scene(BLACK + 2), "background must .* with values in 2..2"),
        (lambda: Scene(PHOTO, color=VIEW), r"color must be uint8 \(90, 131, 3\), got"),
        (lambda: Scene(PHOTO, file_size=(0, 5)), r"file_size must .* got \(0, 5\)"),
        (lambda: ObjectInstance(OBJECT_CLASS, 1, 0, 0), "view must be from 0 to 0, got 1"),
        (lambda: ObjectInstance(OBJECT_CLASS, 0, np.nan, 0), "x must .* got nan"),
        (lambda: Shape("blob", 0, 0, 5), "kind must be one of rectangle, .* got 'blob'"),
        (lambda: make_stroke("brush"), r"points must have shape .* got \(0,\)"),
        (lambda: make_stroke("brush", (1e30, 0)), r"points must .* got 1e\+30"),
        (lambda: make_stroke("pen", (0, 0)), "tool must be one of brush, .* got 'pen'"),
        (lambda: Effects(blur=33), "blur must be from 0 to 32, got 33"),
    ],
)
def test_errors_name_the_parameter_and_its_value(construct, message):
    with pytest.raises(InputError, match=f"^{message}"):
        construct()


def test_reprs_summarize_arrays():
    items = ObjectInstance(OBJECT_CLASS, 0, 40, 30), make_stroke("brush", (0, 0), (5, 5))
    assert list(map(repr, (Scene(PHOTO, items, name="a\nb"), *items))) == [
        r"<Scene 'a\nb': 131×90 pixels, 2 items>",
        "<ObjectInstance 'noise': view 0 at (40, 30), size 64, angle 0>",
        "<Stroke 'brush': 2 points, width 5>",
    ]


def test_a_scene_round_trips_through_a_file(tmp_path):
    items = (
        ObjectInstance(OBJECT_CLASS, 0, 40, 40),
        Shape("cross", 90, 40, 30),
        make_stroke("suppress", (5, 5)),
    )
    scene = Scene(PHOTO, items, Effects(noise=0.1), "name", True, (262, 180))
    image, confidence = scene.image, scene.confidence
    storage.save_document(tmp_path / "scene", "scene", scene)
    loaded = storage.load_document(tmp_path / "scene", "scene", Scene)
    np.testing.assert_array_equal(loaded.image, image)
    np.testing.assert_array_equal(loaded.confidence, confidence)
    assert (loaded.ground_truth, loaded.file_size) == (scene.ground_truth, scene.file_size)


def test_random_scenes_do_not_overlap_and_reach_the_border():
    objects = ObjectSet("set", tuple(ObjectClass(label, VIEW[None]) for label in "abc"))
    rng = np.random.default_rng(0)
    scenes = [
        generate_random_scene(objects, [PHOTO], rng, object_count=3, size=200) for _ in range(150)
    ]
    for scene in scenes:
        assert {box.label for box in scene.ground_truth} == set("abc")
        assert all(
            max(abs(a.x - b.x), abs(a.y - b.y)) >= 64
            for a, b in combinations(scene.ground_truth, 2)
        )
    coordinates = [box.x for scene in scenes for box in scene.ground_truth]
    coordinates += [box.y for scene in scenes for box in scene.ground_truth]
    assert (min(coordinates), max(coordinates)) == (32, 168)
    with pytest.raises(InputError, match=r"object_count=2 .* do not fit"):
        generate_random_scene(objects, [PHOTO], rng, object_count=2, size=100)


@pytest.mark.parametrize("name", [*SAMPLES, *PATTERNS])
def test_samples_render_and_show_only_untrained_views(name):
    scene = (SAMPLES | PATTERNS)[name]()
    assert scene.name == name and is_image(scene.image)
    assert scene.has_ground_truth == bool(scene.ground_truth)
    assert all(item.view % 2 == 0 for item in scene.items if isinstance(item, ObjectInstance))


def test_the_samples_start_with_the_opening_scene():
    scene = opening_scene()
    assert scene.name == next(iter(SAMPLES))
    assert scene.image.shape == (512, 512) and len(scene.ground_truth) == 6
