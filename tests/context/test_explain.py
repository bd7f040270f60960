import numpy as np
import pytest

from hnet_viewer.context.explain import neighbour_weights
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.state import RULES
from hnet_viewer.errors import InputError
from tests.context.helpers import make_noise


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("shape", "iterations"), [((7, 9), 0), ((7, 9), 6), ((1, 1), 2)])
def test_the_terms_sum_to_the_next_iteration(grid, rule, shape, iterations):
    field = ContextField(make_noise(shape), make_noise(shape, 1), 0.4, grid, rule, contrast=0.1)
    field.step(iterations)
    state = field.state()
    field.step()
    for cell in np.ndindex(state.c.shape):
        update = neighbour_weights(state, *cell)
        terms = update.exchanged + update.local
        assert update.c == pytest.approx(field.c[cell])
        assert sum(t.factor * t.c for t in terms) == pytest.approx(update.mu * update.c)
        for total in (update.g, sum((t.g_weight * t.g for t in terms), np.zeros(2))):
            assert total == pytest.approx(field.g[cell])
        for total in (update.r, sum((t.r_weight * t.r for t in terms), np.zeros(2))):
            assert total == pytest.approx(field.r[cell])


def test_a_cell_outside_the_layer_is_rejected():
    with pytest.raises(InputError):
        neighbour_weights(ContextField(make_noise((4, 4))).state(), -1, 0)
