from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer import storage
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.state import FieldState
from hnet_viewer.errors import InputError
from tests.context.helpers import make_disc, make_noise, make_rectangle, run_to_convergence

pytestmark = pytest.mark.multithreaded


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("lam", [0.02, 3])
def test_change_matches_the_convergence_criterion(grid, lam):
    field = ContextField(make_noise((15, 18)), make_noise((15, 18), 1), lam, grid)
    converged_values = set()
    for n in (0, 1, 5, 40, 3000):
        field.step(n)
        old = field.state()
        field.step()
        magnitudes = np.maximum(np.hypot(*old.g.T), np.hypot(*field.g.T))
        c = abs(field.c - old.c).max()
        g = (np.hypot(*(field.g - old.g).T) / magnitudes).max()
        r = np.hypot(*(field.r - old.r).T).max()
        assert field.change == pytest.approx(max(r, max(c, g) / min(lam, 1)), abs=1e-9)
        assert field.converged == (r < 1e-3 and max(c, g) < 1e-3 * min(lam, 1))
        converged_values.add(field.converged)
    assert converged_values == {False, True}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("lam", [0.003, 0.1, 10])
@pytest.mark.parametrize("side", [48, 49])
def test_converges_where_symmetric_gradients_cancel(grid, lam, side):
    square = make_rectangle(14, 14, side - 28, side - 28, side)
    for image in (square, make_disc(side / 2, side / 2, 12, side)):
        field = run_to_convergence(ContextField(image, lam=lam, grid=grid))
        r = field.r
        field.step(2001)
        assert np.quantile(abs(field.r - r), 0.99) < 0.5
        assert field.converged


def test_only_a_changed_setting_resets_convergence():
    field = run_to_convergence(ContextField(make_rectangle()))
    field.lam, field.rule, field.contrast = 0.1, "anchored", 0
    assert field.converged
    r = field.r
    field.lam = 0.5
    assert not field.converged
    assert np.array_equal(field.r, r)


def test_input_and_output_arrays_do_not_alias_internal_state():
    image = make_rectangle()
    field, reference_field = ContextField(image), ContextField(image.copy())
    image[:] = 0
    field.step(3)
    reference_field.step(3)
    returned_arrays = field.c, field.g, field.r, field.referenced
    field.step(4)
    field.reset_state()
    for array, expected in zip(
        returned_arrays,
        (reference_field.c, reference_field.g, reference_field.r, reference_field.referenced),
        strict=True,
    ):
        assert np.array_equal(array, expected)


def test_referenced_is_g_where_r_points():
    field = ContextField(make_noise((20, 30)), lam=0.003)
    field.step(50)
    x, y = np.floor(field.positions + field.r).astype(int).T
    assert np.array_equal(field.referenced, field.g[y.T, x.T])


def test_a_new_input_size_resets_the_field():
    field, fresh = ContextField(make_rectangle()), ContextField(make_noise((9, 7)))
    field.step(5)
    field.set_input(make_noise((9, 7)))
    field.step(5)
    fresh.step(5)
    assert field.iteration == 5
    assert np.array_equal(field.r, fresh.r)


def test_float64_keeps_its_precision():
    field = ContextField(0.5 + 1e-12 * make_rectangle().astype(float))
    field.step(100)
    assert field.state().filled_fraction == 1


def test_color_and_strided_images_are_converted():
    color = np.repeat(make_rectangle()[..., None] * 255, 3, -1).astype(np.uint8)
    assert ContextField(color).v == pytest.approx(make_rectangle(), abs=1e-6)
    assert np.array_equal(ContextField(make_rectangle().T[::2]).v, make_rectangle().T[::2])


@pytest.mark.parametrize("grid", GRIDS)
def test_a_saved_state_resumes_exactly(grid, tmp_path):
    field = ContextField(make_noise((21, 30)), None, 0.3, grid, "printed", contrast=0.1)
    field.step(9)
    storage.save_document(tmp_path / "state", "state", field.state())
    restored = ContextField(make_rectangle())
    restored.restore_state(storage.load_document(tmp_path / "state", "state", FieldState))
    field.step(9)
    restored.step(9)
    assert restored.iteration == 18
    assert np.array_equal(restored.state().cells, field.state().cells)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"lam": 0}, "lam"),
        ({"lam": float("nan")}, "lam"),
        ({"grid": "round"}, "grid"),
        ({"rule": "other"}, "rule"),
        ({"orders": 3}, "orders"),
        ({"contrast": -1}, "contrast"),
        ({"confidence": np.ones((3, 3))}, "shape"),
        ({"confidence": np.full((64, 64), 1.5)}, "from 0 to 1"),
        ({"confidence": np.full((64, 64), np.nan)}, "NaN"),
        ({"image": np.full((4, 4), np.nan)}, "NaN"),
        ({"image": np.zeros(5)}, "image"),
        ({"image": np.zeros((0, 5))}, "image"),
        ({"image": np.broadcast_to(0.0, (9000, 9000))}, "megapixels"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ContextField(**{"image": make_rectangle(), **arguments})


def test_a_rejected_change_leaves_the_field_unchanged():
    field = ContextField(make_rectangle())
    field.step(5)
    state = field.state()
    for change in (
        lambda: field.set_input(make_noise((9, 9)), np.ones((3, 3))),
        lambda: field.step(-1),
        lambda: field.step(1.5),
        lambda: field.restore_state(replace(state, cells=state.cells[:, 1:])),
        lambda: field.restore_state(replace(state, cells=state.cells * 1e200)),
        lambda: field.restore_state(replace(state, confidence=-state.confidence)),
    ):
        with pytest.raises(InputError):
            change()
        assert field.state() is state
