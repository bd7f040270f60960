from dataclasses import replace

import cv2
import numpy as np
import pytest

from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.topdown import TransformedField, similarity, sobel, transformed
from hnet_viewer.errors import InputError
from tests.context.helpers import make_noise, make_rectangle, run_to_convergence

parametrize_grids = pytest.mark.parametrize("grid", GRIDS)


def make_bar(scale=1.0, angle=0.0, side=96):
    """Return an image of a bar, scaled and rotated clockwise about the image center."""
    rows, columns = np.mgrid[:side, :side] + 0.5 - side / 2
    z = (columns + 1j * rows) / (scale * np.exp(1j * np.radians(angle)))
    return ((abs(z.real - 4) < 18) & (abs(z.imag + 6) < 6)).astype(np.float32)


@parametrize_grids
def test_inverse_transform_restores_the_original_context(grid):
    original = run_to_convergence(ContextField(make_bar(), grid=grid)).state()
    changed = run_to_convergence(ContextField(make_bar(1.4, 60), grid=grid)).state()
    restored, wrong = transformed(changed, 1 / 1.4, -60), transformed(changed, 1 / 1.4, 60)
    is_valid = restored.c > 0
    assert np.median(np.hypot(*(restored.r - original.r)[is_valid].T)) < 1.5
    for name in ("r", "referenced"):
        scores = [
            similarity(getattr(state, name)[is_valid], getattr(original, name)[is_valid])
            for state in (restored, changed, wrong)
        ]
        assert scores[0] > 0.9
        assert max(scores[1:]) < scores[0] - 0.05


def test_a_90_degree_rotation_is_exact():
    state = run_to_convergence(ContextField(make_noise((30, 30)))).state()
    expected = run_to_convergence(ContextField(np.rot90(make_noise((30, 30)), -1))).state()
    rotated = transformed(state, 1, 90)
    for name in ("v", "c", "g", "r", "referenced"):
        np.testing.assert_allclose(getattr(rotated, name), getattr(expected, name), atol=1e-9)


@parametrize_grids
def test_only_the_region_changes(grid):
    state = run_to_convergence(ContextField(make_rectangle(), grid=grid)).state()
    region_result = transformed(state, 2, 90, region=(0, 0, 30, 40))
    full_result = transformed(state, 2, 90, centre=(15, 20))
    inside = (state.lattice.positions < (30, 40)).all(-1, keepdims=True)
    for name in ("g", "r", "referenced"):
        expected = np.where(inside, getattr(full_result, name), getattr(state, name))
        np.testing.assert_allclose(getattr(region_result, name), expected, atol=1e-12)


def test_an_edge_moved_outside_the_layer_is_still_referenced():
    state = run_to_convergence(ContextField(make_rectangle(2, 2, 6, 6))).state()
    enlarged = transformed(state, 3, 0)
    assert (enlarged.lattice.positions + enlarged.r).max() < 0
    assert np.hypot(*enlarged.referenced.T).min() > 1e-3


@pytest.mark.parametrize(("scale", "angle"), [(0, 0), (np.nan, 0), (1, np.inf)])
def test_invalid_transformations_are_rejected(scale, angle):
    with pytest.raises(InputError):
        transformed(ContextField(make_rectangle()).state(), scale, angle)


def test_similarity_is_the_cosine_at_any_magnitude():
    a, b = np.array([1.0, 0]), np.array([-1.0, 1])
    assert similarity(a * 1e-250, b * 1e-250) == pytest.approx(-(0.5**0.5))
    assert similarity(a, 0 * b) == 0


def test_mask_gradient_equals_sobel_on_the_square_grid():
    image = make_noise((9, 12))
    masks = [cv2.Sobel(image, -1, *d, borderType=cv2.BORDER_REPLICATE) for d in ((1, 0), (0, 1))]
    np.testing.assert_allclose(sobel(ContextField(image).state()), np.dstack(masks) / 8, atol=1e-12)


@parametrize_grids
def test_mask_gradient_is_exact_on_a_ramp_and_sparse_on_a_shape(grid):
    state = run_to_convergence(ContextField(make_rectangle(), grid=grid)).state()
    slope = sobel(replace(state, v=state.lattice.positions @ (0.3, -0.2)))[2:-2, 2:-2]
    assert abs(slope - (0.3, -0.2)).max() < 1e-9
    assert 0 < sobel(state).any(-1).mean() < 0.12
    assert state.filled_fraction > 0.99


@pytest.mark.parametrize("grid", ["square", "hexagon"])
@pytest.mark.parametrize("quantity", ["v", "c", "g", "r", "referenced", "has_context"])
def test_sampled_cells_equal_those_of_the_whole_field(grid, quantity):
    field = ContextField(make_rectangle(), grid=grid)
    field.step(8)
    state, indices = field.state(), np.arange(0, field.v.size, 7)
    arguments = state, 0.8, 25, None, (5, 5, 50, 40), (3, -2)
    for lazy_field, whole in (
        (state, state),
        (TransformedField(*arguments), transformed(*arguments)),
    ):
        expected = getattr(whole, quantity)[np.unravel_index(indices, field.v.shape)]
        np.testing.assert_allclose(lazy_field.sample_cells(quantity, indices), expected, atol=1e-12)
