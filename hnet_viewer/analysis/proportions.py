"""The confidence interval of a proportion."""

import math

_NORMAL_QUANTILE = 1.959964  # For a two-sided 95% interval.


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval. `sample_size` may be a fractional, effective size."""
    ratio = _NORMAL_QUANTILE**2 / sample_size
    radius = math.sqrt(ratio * proportion * (1 - proportion) + ratio**2 / 4)
    low, high = ((proportion + ratio / 2 + offset) / (1 + ratio) for offset in (-radius, radius))
    # Rounding must not exclude a `proportion` of 0 or 1.
    return min(max(low, 0.0), proportion), max(min(high, 1.0), proportion)
