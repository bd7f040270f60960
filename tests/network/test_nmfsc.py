from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from hnet_viewer.compute.blas import multiply_matrices
from hnet_viewer.errors import InputError
from hnet_viewer.network.training.factorization.nmfsc import (
    _project_to_sparseness,
    compute_sparseness,
    iterate_nmfsc,
    nmfsc,
)
from tests.network.nmfsc_reference import project_to_norms

CONSTRAINTS = [(None, None), (0.6, None), (None, 0.4), (0.3, 0.7)]


def create_low_rank_matrix(rows=40, columns=300, rank=4):
    rng = np.random.default_rng(0)
    return rng.random((rows, rank)) ** 4 @ rng.random((rank, columns)) ** 3


def compute_error(V, W, H):
    return np.linalg.norm(V - W @ H) / np.linalg.norm(V)


@given(st.integers(2, 200), st.floats(0.02, 0.98), st.integers(0, 999))
def test_the_projection_matches_the_reference(size, target_sparseness, seed):
    x = np.random.default_rng(seed).normal(size=size).astype(np.float32)
    l1_norm = float(np.sqrt(size) - target_sparseness * (np.sqrt(size) - 1))
    actual = np.empty_like(x)
    _project_to_sparseness(x, l1_norm, actual)
    np.testing.assert_allclose(actual, project_to_norms(x.astype(float), l1_norm, 1), atol=1e-3)


@pytest.mark.parametrize(("w_sparseness", "h_sparseness"), CONSTRAINTS)
def test_the_error_decreases_and_the_constraints_hold(w_sparseness, h_sparseness):
    V = create_low_rank_matrix()
    steps = list(iterate_nmfsc(V, 4, w_sparseness, h_sparseness))
    W, H = steps[-1].w, steps[-1].h
    assert np.diff([step.error**2 for step in steps]).max() < 1e-5
    assert steps[-1].error == pytest.approx(compute_error(V, W, H), abs=2e-3)
    assert W.min() >= 0 and H.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(W, axis=0), 1, atol=1e-5)
    for rows, target_sparseness in ((W.T, w_sparseness), (H, h_sparseness)):
        if target_sparseness:
            np.testing.assert_allclose(compute_sparseness(rows), target_sparseness, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_a_low_rank_matrix_is_reconstructed_at_any_scale(scale):
    V = create_low_rank_matrix() * scale
    assert compute_error(V, *nmfsc(V, 4)) < 0.01


def test_a_warm_start_keeps_the_order_of_the_columns():
    W, _ = nmfsc(create_low_rank_matrix(), 4, 0.5)
    *_, resumed = islice(
        iterate_nmfsc(create_low_rank_matrix(), 4, 0.5, seed=7, initial_w=W[:, ::-1]), 20
    )
    np.testing.assert_allclose(resumed.w, W[:, ::-1], atol=0.05)


@pytest.mark.parametrize(("w_sparseness", "h_sparseness"), CONSTRAINTS)
@pytest.mark.parametrize("V", [np.ones((9, 30)), np.eye(9, 30)[:, ::10], np.ones((1, 5), int)])
def test_degenerate_data_gives_finite_factors(V, w_sparseness, h_sparseness):
    W, H = nmfsc(V, 5, w_sparseness, h_sparseness)
    assert np.isfinite(W).all() and compute_error(V, W, H) < 1


def test_the_result_depends_on_the_seed_and_not_the_thread_count():
    V = create_low_rank_matrix(100, 6000)
    with threadpool_limits(1):
        serial = nmfsc(V, 10, 0.5)[0]
    assert np.array_equal(serial, nmfsc(V, 10, 0.5)[0])
    assert not np.array_equal(serial, nmfsc(V, 10, 0.5, seed=1)[0])


@pytest.mark.parametrize("shape", [(900, 90, 80), (90, 901, 80), (90, 80, 901), (3, 4, 5)])
def test_the_matrix_product_is_correct_and_restores_blas_threads(shape):
    rng = np.random.default_rng(0)
    a, b = rng.random(shape[:2]), rng.random(shape[1:])
    before = threadpool_info()
    np.testing.assert_allclose(multiply_matrices(a, b), a @ b)
    assert threadpool_info() == before


@pytest.mark.parametrize(
    ("V", "options", "message"),
    [
        (-np.ones((3, 3)), {}, "non-negative"),
        (np.full((3, 3), np.nan), {}, "finite"),
        (np.zeros((3, 3)), {}, "zero"),
        (np.ones(3), {}, "matrix"),
        (np.ones((3, 3)), {"rank": 0}, "rank"),
        (np.ones((3, 3)), {"rank": 2, "h_sparseness": 1.5}, "h_sparseness"),
    ],
)
def test_invalid_input_raises_input_error(V, options, message):
    with pytest.raises(InputError, match=message):
        nmfsc(V, **options)
