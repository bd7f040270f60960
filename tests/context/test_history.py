import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.history import MAX_PLOT_POINTS, Timeline
from hnet_viewer.context.state import RULES
from hnet_viewer.errors import InputError
from tests.context.helpers import make_noise, make_rectangle

SIDE = 12
IMAGES = [
    np.zeros((SIDE, SIDE)),
    make_noise((SIDE, SIDE)),
    *(make_rectangle(n, 3, 4, 5, SIDE) for n in (1, 2)),
]
ACTIONS = st.one_of(
    st.tuples(st.just("step"), st.sampled_from([1, 2, 30, 512, 700])),
    st.tuples(st.just("seek"), st.floats(0, 1)),
    st.tuples(st.sampled_from(["image", "confidence"]), st.sampled_from(range(len(IMAGES)))),
    st.tuples(st.just("lam"), st.sampled_from([0.003, 0.01])),
    st.tuples(st.just("rule"), st.sampled_from(RULES)),
    st.tuples(st.just("contrast"), st.sampled_from([0, 0.4])),
)


def get_comparable_state(field):
    state = field.state()
    planes = [np.asarray(a, float).tobytes() for a in (state.cells, state.v, state.confidence)]
    return state.iteration, state.lam, state.rule, state.contrast, planes


@given(grid=st.sampled_from(GRIDS), actions=st.lists(ACTIONS, min_size=10, max_size=40))
def test_seek_restores_every_iteration_exactly(grid, actions):
    timeline = Timeline(ContextField(IMAGES[2], lam=0.003, grid=grid))
    field, expected_states = timeline.field, {0: get_comparable_state(timeline.field)}
    for action, value in actions:
        before = get_comparable_state(field)
        if action == "step":
            timeline.step(value)
            assert field.iteration == before[0] + value
        elif action == "seek":
            timeline.seek(round(value * timeline.latest))
        else:
            timeline.edit(**{action: IMAGES[value] if action in ("image", "confidence") else value})
            if get_comparable_state(field) != before:
                expected_states = {
                    t: state for t, state in expected_states.items() if t < field.iteration
                }
                assert timeline.latest == timeline.edit_iterations[-1] == field.iteration
        assert expected_states.setdefault(
            field.iteration, get_comparable_state(field)
        ) == get_comparable_state(field)
    for t in [*sorted(expected_states), *sorted(expected_states, reverse=True)]:
        timeline.seek(t)
        assert get_comparable_state(field) == expected_states[t]


def test_timeline_equals_a_field_without_history():
    timeline, reference_field = Timeline(ContextField(IMAGES[2])), ContextField(IMAGES[2])
    for image, confidence in [
        (IMAGES[1], IMAGES[3]),
        (IMAGES[3], None),
        (make_noise((5, 6)), None),
    ]:
        timeline.edit(image, confidence)
        reference_field.set_input(image, confidence)
        timeline.step(600)
        reference_field.step(600)
        assert get_comparable_state(timeline.field) == get_comparable_state(reference_field)
    assert (timeline.earliest, timeline.latest, timeline.edit_iterations) == (0, 600, ())


def test_only_an_effective_edit_truncates_the_history():
    timeline = Timeline(ContextField(make_rectangle()))
    timeline.step(10)
    timeline.edit(lam=0.5)
    timeline.step(10)
    timeline.seek(4)
    timeline.edit(image=make_rectangle(), confidence=None, lam=0.1)
    with pytest.raises(InputError):
        timeline.edit(image=make_rectangle(3), lam=-1)
    timeline.step(8)
    assert (timeline.latest, timeline.edit_iterations, timeline.field.lam) == (20, (10,), 0.5)
    timeline.seek(4)
    timeline.edit(image=make_rectangle(3))
    assert (timeline.latest, timeline.edit_iterations, timeline.field.lam) == (4, (4,), 0.1)
    assert not timeline.convergence_curve[0].size


@pytest.mark.parametrize("n", [-3, 1.5])
def test_step_rejects_an_invalid_iteration_count(n):
    timeline = Timeline(ContextField(make_rectangle()))
    timeline.step(10)
    with pytest.raises(InputError, match=f"non-negative integer, got {n}"):
        timeline.step(n)
    assert timeline.field.iteration == 10


@pytest.mark.parametrize("steps", [0, 1], ids=["paused", "playing"])
@pytest.mark.parametrize("budget", [100_000, 400_000, 6_000_000])
def test_memory_stays_within_the_budget_during_continuous_edits(budget, steps):
    field = ContextField(make_rectangle())
    field.step(1)
    assert field.change
    tracemalloc.start()
    timeline = Timeline(field, budget)
    for frame in range(400):
        timeline.edit(image=make_noise((64, 64), frame))
        timeline.step(steps)
        assert field.referenced.any()
        assert timeline.nbytes <= budget
    if steps:
        assert 1 < timeline.earliest <= timeline.latest == 401
    timeline.seek(0)
    assert field.iteration == timeline.earliest
    field.reset_state()
    gc.collect()
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    del timeline
    gc.collect()
    assert allocated_bytes - tracemalloc.get_traced_memory()[0] <= budget
    tracemalloc.stop()


def test_convergence_curve_is_bounded_and_ends_at_the_latest_iteration():
    timeline = Timeline(ContextField(IMAGES[2]))
    for _ in range(MAX_PLOT_POINTS + 500):
        timeline.step()
    iterations, changes = timeline.convergence_curve
    assert MAX_PLOT_POINTS / 2 < len(iterations) <= MAX_PLOT_POINTS
    assert (iterations[-1], changes[-1]) == (timeline.latest, timeline.field.change)
