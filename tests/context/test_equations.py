"""Tests of the optimized iteration against the paper's equations and claims, on each grid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hnet_viewer.context.fast import solver
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS, ORDERS
from hnet_viewer.context.state import RULES
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.context import reference
from tests.context.helpers import (
    compute_edge_distances,
    make_disc,
    make_noise,
    make_rectangle,
    run_to_convergence,
)

pytestmark = pytest.mark.multithreaded

parametrize_grids = pytest.mark.parametrize("grid", GRIDS)


@pytest.mark.parametrize(("grid", "orders"), [(g, n) for g in GRIDS for n in ORDERS[g]])
@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 13)),
    lam=st.floats(0.003, 10),
    rule=st.sampled_from(RULES),
    contrast=st.sampled_from([0, 0.3]),
    seed=st.integers(0, 99),
)
def test_iteration_equals_the_reference_implementation(
    grid, orders, shape, lam, rule, contrast, seed
):
    confidence = np.maximum(2 * make_noise(shape, seed + 100) - 1, 0)
    field = ContextField(make_noise(shape, seed), confidence, lam, grid, rule, orders, contrast)
    c, g, r = reference.run_iterations(field.state(), 5)
    field.step(5)
    np.testing.assert_allclose(field.c, c, atol=1e-13)
    np.testing.assert_allclose(field.g, g, atol=1e-13)
    np.testing.assert_allclose(field.r, r, atol=1e-9)


@parametrize_grids
def test_iteration_equals_the_reference_after_an_edit(grid):
    field = ContextField(make_noise((17, 22)), grid=grid)
    field.step(30)
    field.set_input(make_noise((17, 22), 1), make_noise((17, 22), 2))
    field.lam = 0.7
    expected = reference.run_iterations(field.state(), 7)
    field.step(7)
    for actual, expected_values in zip((field.c, field.g, field.r), expected, strict=True):
        np.testing.assert_allclose(actual, expected_values, atol=1e-9)


@pytest.mark.parametrize(("grid", "orders"), [*((grid, None) for grid in GRIDS), ("triangle", 3)])
@pytest.mark.parametrize("shape", [(150, 131), (37, 700), (403, 9), (3, 5)])
def test_results_are_bit_identical_across_threads_and_batches(grid, orders, shape, monkeypatch):
    monkeypatch.setattr(solver, "_MIN_UPDATES_PER_THREAD", 1)
    results = []
    for thread_count, batch_sizes in [
        (1, [1] * 75),
        (1, [75]),
        (2, [75]),
        (3, [2, 40, 0, 33]),
        (8, [74, 1]),
    ]:
        monkeypatch.setattr(solver, "THREAD_COUNT", thread_count)
        field = ContextField(make_noise(shape), grid=grid, orders=orders)
        for n in batch_sizes:
            field.step(n)
        results.append((field.state().cells.tobytes(), field.change, field.iteration))
    assert len(set(results)) == 1


@parametrize_grids
@pytest.mark.parametrize(
    "image", [make_rectangle(), make_disc(40, 28, 13)], ids=["rectangle", "disc"]
)
def test_r_converges_to_the_edge_and_is_stable(grid, image):
    field = ContextField(image, grid=grid)
    for n in (200, 4800):
        field.step(n)
        assert np.median(compute_edge_distances(field, image)) <= 1


@parametrize_grids
def test_the_printed_rule_drifts_off_the_edge(grid):
    field = ContextField(make_rectangle(), grid=grid, rule="printed")
    field.step(2000)
    assert np.median(compute_edge_distances(field, make_rectangle())) > 4


@parametrize_grids
def test_converged_state_is_independent_of_earlier_input(grid):
    other = make_disc(14, 45, 8)
    changed = run_to_convergence(ContextField(make_rectangle(), grid=grid))
    changed.set_input(other)
    assert not changed.converged
    fresh = run_to_convergence(ContextField(other, grid=grid))
    run_to_convergence(changed)
    np.testing.assert_allclose(changed.c, fresh.c, atol=0.01)
    assert np.abs(changed.r - fresh.r).max() < 0.1
    error, magnitude = np.hypot(*(changed.g - fresh.g).T), np.hypot(*fresh.g.T)
    assert np.quantile(error / np.maximum(magnitude, 1e-30), 0.99) < 0.01


@pytest.mark.parametrize(
    ("grid", "symmetry_order"), [("square", 4), ("hexagon", 6), ("triangle", 3)]
)
def test_field_is_equivariant_under_the_grid_symmetry(grid, symmetry_order):
    blank = ContextField(np.zeros((72, 72)), grid=grid)
    lattice, rotation = blank.lattice, np.exp(2j * np.pi / symmetry_order)
    p = lattice.positions @ (1, 1j)
    center = p.flat[lattice.find_cells(36, 36)]
    near = abs(p - center) < 12
    rotated = center + (p[near] - center) * rotation
    rotated_indices = np.unravel_index(lattice.find_cells(rotated.real, rotated.imag), p.shape)
    v, rotated_v = np.zeros((2, *p.shape))
    v[near] = rotated_v[rotated_indices] = make_noise(near.sum())

    states = []
    for values in (v, rotated_v):
        field = ContextField(np.zeros((1, 1)))
        field.restore_state(replace(blank.state(), v=values))
        field.step(12)  # Too few for the asymmetric border to affect these cells.
        states.append(field.state())
    for name in ("g", "r"):
        before, after = (getattr(state, name) @ (1, 1j) for state in states)
        assert abs(before[near]).min() > 0
        np.testing.assert_allclose(after[rotated_indices], before[near] * rotation, atol=1e-9)


@parametrize_grids
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("lam", [PARAMETER_SPECS["lam"].minimum, PARAMETER_SPECS["lam"].maximum])
def test_all_values_stay_finite(grid, rule, lam):
    sparse_image = np.zeros((5, 700))
    sparse_image[2, 2] = 1
    for image, confidence in [
        (np.full((20, 20), 0.5), None),
        (make_rectangle(), np.zeros((64, 64))),
        (make_rectangle(), make_disc(20, 24, 2)),
        (make_rectangle(), np.full((64, 64), 1e-299)),
        (sparse_image, None),
        (sparse_image, sparse_image),
        (np.ones((1, 1)), None),
        (make_noise((1, 9)), None),
        (make_noise((9, 1)), None),
    ]:
        field = ContextField(image, confidence, lam, grid, rule)
        field.step(800)
        for values in (field.c, field.g, field.r, field.referenced, field.change):
            assert np.isfinite(values).all()
        assert not field.r[~field.g.any(-1)].any()


@pytest.mark.parametrize(
    ("grid", "height", "width"),
    [("square", 32, 2048), ("hexagon", 512, 512), ("triangle", 512, 512)],
)
def test_one_small_shape_in_a_corner_fills_a_large_layer(grid, height, width):
    """Check that the gradient, which decays with distance, does not underflow."""
    field = ContextField(make_disc(12, 12, 6, width)[:height], grid=grid)
    while field.state().filled_fraction < 1:
        assert field.iteration < 3 * width
        field.step(width // 8)
    ends = field.positions + field.r
    assert np.hypot(*(ends - 12).T).max() < 8


@parametrize_grids
def test_suppressing_an_edge_redirects_r_to_the_next_edge(grid):
    near, far = make_rectangle(8, 24, 10, 16), make_rectangle(46, 24, 10, 16)
    field = run_to_convergence(ContextField(near + far, grid=grid))
    assert (field.positions + field.r)[:, :5, 0].max() < 20
    field.set_input(near + far, 1 - make_rectangle(4, 20, 18, 24))
    assert (run_to_convergence(field).positions + field.r)[..., 0].min() > 44


@parametrize_grids
def test_contrast_threshold_suppresses_noise(grid):
    noisy = make_rectangle() + make_noise((64, 64)) / 100
    field = run_to_convergence(ContextField(noisy, grid=grid))
    assert np.median(compute_edge_distances(field, make_rectangle())) > 5
    field.contrast = 0.02
    assert np.median(compute_edge_distances(run_to_convergence(field), make_rectangle())) <= 1


@parametrize_grids
def test_a_uniform_input_clears_stale_context(grid):
    field = run_to_convergence(ContextField(make_rectangle(), grid=grid))
    field.set_input(np.full((64, 64), 0.3))
    field.step()
    assert not field.g.any()
    assert not field.r.any()
    assert field.converged
