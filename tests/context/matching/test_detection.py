from dataclasses import replace

import cv2
import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.matching.field_pyramid import SETTINGS, compile_field
from hnet_viewer.data.scene.items import Effects, Shape
from hnet_viewer.data.scene.scene import Scene
from tests.context.matching.helpers import (
    assert_pose,
    compute_state,
    get_labels,
    make_instance,
    render_scene,
)

POSES = {"duck": (60, 70, 0.7, 135), "robot": (180, 120, 1.5, -100), "mug": (310, 90, 1, 45)}
INSTANCES = tuple(make_instance(label, *pose) for label, pose in POSES.items())


def assert_all_detected(matches):
    assert sorted(get_labels(matches)) == sorted(POSES)
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    for match in matches:
        assert_pose(match, *POSES[match.label], tolerance=2)


@pytest.mark.parametrize("grid", GRIDS)
def test_objects_are_detected_at_any_size_and_angle_on_every_grid(matcher, grid):
    image = Effects(noise=0.01).apply_to(render_scene(*INSTANCES, shape=(200, 384)))
    assert_all_detected(matcher.find(compute_state(image, 40, grid=grid, **SETTINGS)))


@pytest.mark.parametrize("contrast", [1, 0.3])
def test_objects_are_detected_on_a_photograph(matcher, contrast):
    background = hv.sample_photograph("coffee")[:200, :384].copy()
    assert_all_detected(
        matcher.find(Scene(background, INSTANCES, Effects(contrast=contrast)).image)
    )


def test_image_field_and_state_without_input_give_equal_matches(matcher):
    image = render_scene(make_instance("car", 64, 64, 1.2, 200))
    field = hv.ContextField(image)
    field.restore_state(state := compile_field(image))
    state_without_input = replace(
        state, v=np.zeros_like(state.v), confidence=np.zeros_like(state.v)
    )
    assert matcher.find(image) == matcher.find(field) == matcher.find(state_without_input) != []


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Corner, moved", {"corner": (88, 44, 1, 0)}),
        ("Corner, scaled", {"corner": (64, 64, 1.75, 0)}),
        ("Corner, turned", {"corner": (64, 64, 1, 30)}),
        ("Rectangle", {"rectangle": (64, 64, 1, 0)}),
        ("Two shapes", {"disc": (38, 42, 1, 0), "triangle": (88, 84, 1, 0)}),
        ("Blank page", {}),
    ],
)
def test_the_sample_patterns_with_the_default_field(matcher, grid, name, expected):
    matches = matcher.find(compute_state(hv.PATTERNS[name]().image, grid=grid))
    assert sorted(get_labels(matches)) == sorted(expected)
    for match in matches:
        assert_pose(match, *expected[match.label], tolerance=0.5)


@pytest.mark.parametrize(
    ("shape", "angle"),
    [(Shape("rectangle", 64, 64, 60, 160, 2 / 3), -20), (Shape("cross", 64, 64, 60, 200), 20)],
)
def test_a_symmetric_shape_is_detected_once_at_its_smallest_angle(matcher, shape, angle):
    (match,) = matcher.find(render_scene(replace(shape, value=0.2), background=0.9))
    assert match.angle == pytest.approx(angle, abs=1)


def test_each_of_many_copies_is_detected(matcher):
    ducks = [
        make_instance("duck", 40 + 80 * (n % 4), 40 + 80 * (n // 4), 1, 30 * n) for n in range(12)
    ]
    assert get_labels(matcher.find(render_scene(*ducks, shape=(240, 320)))) == ["duck"] * 12


def test_a_partly_occluded_object_is_detected_with_a_lower_score(matcher):
    teapot = make_instance("teapot", 64, 64, 1.3)
    occluder = Shape("rectangle", 98, 64, 36, 0, 3, 0.5)
    (unoccluded,) = matcher.find(render_scene(teapot))
    occluded = matcher.find(render_scene(teapot, occluder))[0]
    assert occluded.label == "teapot" and occluded.score < unoccluded.score - 0.05


def test_unknown_objects_are_rejected(matcher):
    image = render_scene(Shape("ellipse", 50, 60, 80, 20, 0.5), shape=(128, 300))
    cv2.fillPoly(image, [np.array([(120, 40), (160, 20), (190, 55), (170, 100), (128, 90)])], 1)
    make_instance("football", 245, 64).draw_on(image)  # Round, but must not match the disc.
    reduced_matcher = hv.Matcher({k: v for k, v in matcher.patterns.items() if k != "football"})
    assert reduced_matcher.find(image) == reduced_matcher.find(hv.sample_photograph("cat")) == []
    assert reduced_matcher.find(image, threshold=0.1)


def test_parallel_edges_alone_do_not_match():
    wedge = Shape("rectangle", 64, 64, 60, 0, 0.15), Shape("triangle", 64, 66, 30, value=0.3)
    matcher = hv.Matcher({"wedge": render_scene(*wedge[::-1])})
    assert matcher.find(render_scene(*wedge[::-1]))
    assert not matcher.find(render_scene(Shape("rectangle", 64, 64, 200, 30, 0.045)), 0.3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (70, 3), (100, 100), (1, 21000)])
def test_blank_tiny_and_noisy_images_have_no_matches(matcher, shape):
    noise = np.random.default_rng(0).random(shape)
    assert matcher.find(np.full(shape, 0.3), 0) == matcher.find(noise) == []


def test_matches_in_a_downsampled_image_use_original_coordinates(matcher, monkeypatch):
    monkeypatch.setattr("hnet_viewer.context.matching.matcher.MAX_SCENE_PIXELS", 300 * 200)
    (match,) = matcher.find(
        render_scene(make_instance("duck", 600, 250, 6, 70, view=71), shape=(600, 900))
    )
    assert_pose(match, 600, 250, 6, 70)


def test_invalid_input_is_rejected(matcher):
    with pytest.raises(hv.InputError, match="NaN"):
        matcher.find(np.full((70, 70), np.nan))
    with pytest.raises(hv.InputError, match="threshold"):
        matcher.find(render_scene(), float("nan"))
    with pytest.raises(hv.InputError, match=r"label must be one of .*, got 'goose'"):
        matcher.drop("goose", 1, 1)
    with pytest.raises(hv.InputError, match="scale"):
        matcher.drop("duck", 1, 1, scale=0)
