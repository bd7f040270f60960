import pytest
from scipy.stats import binomtest

from hnet_viewer.analysis.proportions import compute_wilson_interval


@pytest.mark.parametrize("trial_count", [1, 7, 40])
def test_wilson_interval_equals_scipys_and_contains_the_proportion(trial_count):
    for success_count in range(trial_count + 1):
        proportion = success_count / trial_count
        low, high = compute_wilson_interval(proportion, trial_count)
        expected = binomtest(success_count, trial_count).proportion_ci(method="wilson")
        assert (low, high) == pytest.approx(tuple(expected))
        assert 0 <= low <= proportion <= high <= 1
