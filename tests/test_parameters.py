import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnet_viewer.errors import InputError
from hnet_viewer.parameters import PARAMETER_SPECS, Parameters


@given(st.floats(0, 1))
def test_slider_positions_are_valid_and_round_trip(fraction):
    for parameter in PARAMETER_SPECS.values():
        value = parameter.validate_value(parameter.fraction_to_value(fraction))
        assert parameter.fraction_to_value(parameter.value_to_fraction(value)) == value


@pytest.mark.parametrize("parameter", PARAMETER_SPECS.values(), ids=PARAMETER_SPECS)
def test_validation_accepts_default_and_rejects_out_of_range(parameter):
    assert parameter.validate_value(np.float64(parameter.default)) == parameter.default
    assert (parameter.fraction_to_value(0), parameter.fraction_to_value(1)) == (
        parameter.minimum,
        parameter.maximum,
    )
    for value in (parameter.minimum - 1e-9, parameter.maximum + 1e-9, math.nan, "1", None):
        with pytest.raises(InputError, match=f"^{parameter.name} must be from"):
            parameter.validate_value(value)


def test_updates_are_validated():
    parameters = Parameters().with_values({"gamma2": 0, "theta2": 1, "sigma2": 2})
    assert parameters.get_layer_values(1) == (0, 1, 2)
    with pytest.raises(InputError, match=r"must be one of gamma1, .*, got 'lam'"):
        Parameters().with_values({"lam": 1})
    with pytest.raises(InputError, match="sigma1 must be from 1 to 9, got 0"):
        Parameters(sigma1=0)
    with pytest.raises(InputError, match="sigma1 must be from 1 to 9, got '2'"):
        Parameters(sigma1="2")
    with pytest.raises(InputError, match="gabor_size must be 3 plus a multiple of 2, got 4"):
        Parameters(gabor_size=4)
