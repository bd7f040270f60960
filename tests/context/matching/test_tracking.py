"""Tests of ICP steps, tracking, explaining away and pose inversion."""

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.context.explain import neighbour_weights
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD
from hnet_viewer.context.matching.matches import explained_away
from hnet_viewer.context.topdown import similarity, transformed
from hnet_viewer.data.scene.items import Shape
from tests.context.matching.helpers import (
    assert_pose,
    compute_state,
    get_labels,
    make_instance,
    render_scene,
)

CORNER = Shape("ell", 70, 60, 56, angle=25)
OVERLAPPING = render_scene(
    Shape("rectangle", 55, 60, 60, 0, 2 / 3, 0.5), Shape("ellipse", 80, 72, 44)
)


@pytest.mark.parametrize("grid", GRIDS)
def test_icp_converges_in_position_angle_and_scale(matcher, grid):
    state, steps = compute_state(render_scene(CORNER), grid=grid), []
    match = matcher.drop("corner", 45, 85)
    while len(steps) < 60 and not (steps and steps[-1].settled):
        steps.append(matcher.pull(state, match))
        match = steps[-1].match
    assert 3 < len(steps) < 60 and steps[0].match.score < DEFAULT_THRESHOLD < match.score
    assert_pose(match, 70, 60, 1.4, 25, tolerance=0.5)


def test_reprs_are_one_short_line(matcher):
    state = compute_state(render_scene(CORNER))
    step = matcher.pull(state, matcher.drop("corner", 45, 85))
    update = neighbour_weights(state, 40, 40)
    for value in (matcher, step, step.match, step.match.pattern, state, update, update.local[0]):
        assert len(repr(value)) <= 200 and "\n" not in repr(value)


def test_correspondences_connect_pattern_edges_to_scene_edges(matcher):
    step = matcher.pull(
        compute_state(render_scene(Shape("ellipse", 64, 64, 60))), matcher.drop("disc", 60, 64)
    )
    assert np.hypot(*(step.starts - (60, 64)).T) == pytest.approx(18, abs=0.7)
    assert np.hypot(*(step.ends - (64, 64)).T) == pytest.approx(30, abs=1)
    assert step.weights.min() > 0.5


@pytest.mark.parametrize("iterations", [0, 20])
@pytest.mark.parametrize("x", [64, -500])
def test_an_empty_field_does_not_change_the_pose(matcher, iterations, x):
    state = compute_state(render_scene(), iterations)
    initial_match = matcher.drop("duck", x, 64, 1.2, 30)
    step = matcher.pull(state, initial_match)
    for match in (step.match, *matcher.follow(state, [initial_match])):
        assert_pose(match, x, 64, 1.2, 30, tolerance=1e-6)
        assert match.score == 0
    assert step.settled and matcher.rivals(state, initial_match) == []


def test_rivals_are_the_other_patterns_at_the_same_position(matcher):
    state = compute_state(
        render_scene(
            make_instance("football", 64, 64), make_instance("duck", 190, 64), shape=(128, 256)
        )
    )
    best, *others = matcher.rivals(state, matcher.drop("disc", 60, 66, 1.6))
    assert best.label == "football" and best.score > DEFAULT_THRESHOLD > others[0].score > 0
    assert len(set(get_labels(others))) == len(others) > 10
    assert max(match.x for match in others) < 100


@pytest.mark.parametrize("stride", [2, 25])
def test_matches_track_a_moving_shape_while_the_field_iterates(matcher, stride):
    def render_frame(frame):
        moving = Shape("cross", 40 + stride * frame, 40, 42, angle=12 * frame)
        return render_scene(moving, Shape("triangle", 60, 100, 44), shape=(128, 256))

    field = hv.ContextField(render_frame(0))
    field.step(30)
    matches = sorted(matcher.find(field), key=lambda match: match.label)
    for frame in range(1, 7):
        field.set_input(render_frame(frame))
        field.step(40)
        cross, triangle = matches = matcher.follow(field.state(), matches)
        assert not field.converged and min(cross.score, triangle.score) > DEFAULT_THRESHOLD
        assert_pose(cross, 40 + stride * frame, 40, 1, 12 * frame)  # Does not wrap at 45°.
        assert_pose(triangle, 60, 100, 1, 0)


def test_outline_edges_and_box_agree_with_the_pose(matcher):
    match = matcher.drop("rectangle", 100, 50, 2, 90)
    assert match.box == pytest.approx((68, 2, 132, 98), abs=1)
    for points in (*match.outline, match.edges):
        assert (abs(points - (100, 50)) / (32, 48)).max(axis=1) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("grid", GRIDS)
def test_explaining_away_reveals_an_occluded_shape(matcher, grid):
    field = hv.ContextField(OVERLAPPING, grid=grid)
    field.step(200)
    before, front = field.state(), matcher.find(field)
    assert get_labels(front) == ["disc"]
    assert (
        get_labels(matcher.find_behind(field)) == ["disc", "rectangle"] and field.state() is before
    )
    field.set_input(OVERLAPPING, explained_away(front, OVERLAPPING.shape))
    field.step(200)
    (behind,) = matcher.find(field)
    assert_pose(behind, 55, 60, 1.25, 0)


def test_no_cell_refers_to_an_object_that_is_explained_away(matcher):
    image = render_scene(
        make_instance("robot", 50, 64, 1, 40), Shape("ellipse", 150, 64, 36), shape=(128, 192)
    )
    robot = next(match for match in matcher.find(image) if match.label == "robot")
    state = compute_state(image, 400, confidence=explained_away([robot], image.shape))
    assert (state.lattice.positions + state.r)[..., 0].min() > 125


@pytest.mark.parametrize("scale", [0.8, 3])
def test_the_upright_region_resembles_the_pattern_image(matcher, scale):
    image = render_scene(make_instance("duck", 130, 120, scale, 230, view=71), shape=(256, 256))
    upright = matcher.find(image)[0].upright(image)
    expected = render_scene(make_instance("duck", 32, 32, view=71))
    assert upright.shape == (64, 64) and similarity(upright, expected[:64, :64]) > 0.99


def test_inverting_the_pose_gives_the_untransformed_field(matcher):
    state = compute_state(render_scene(CORNER))
    expected = compute_state(render_scene(Shape("ell", 70, 60, 40)))
    restored, region = transformed(state, **matcher.find(state)[0].undoing), np.s_[35:85, 45:95]
    assert (
        similarity(restored.r[region], expected.r[region])
        > 0.95
        > similarity(state.r[region], expected.r[region])
    )
