"""`TuningCurve`: responses over one stimulus parameter, with their summary statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.data.stimuli import Stimulus, StimulusParameter
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.display.line_chart import render_line_chart_svg
from hnet_viewer.errors import InputError
from hnet_viewer.storage import PathLike

_RESPONSE_TOLERANCE = 1e-5
"""Responses that differ by less are equal. It exceeds the float32 error of a forward pass."""
_MIN_MODULATION = 0.1
"""A curve whose range is less than this fraction of its peak has no preferred value."""


class _Samples(NamedTuple):
    """A curve in ascending order of its distinct values."""

    values: Array
    responses: Array
    period: float | None
    """The parameter's period if `values` cover all of it, so that the curve wraps around."""


@dataclass(frozen=True, eq=False)
class TuningCurve:
    """The responses of one cell as a function of one stimulus parameter.

    `measure_tuning` returns one. It can also be built from the responses of any other network. A
    statistic that is undefined for the curve is None.

    Attributes
    ----------
    stimulus : Stimulus
        The stimulus, which gives the values of the other parameters.
    parameter : str
        The name of the parameter that varies.
    values, responses : ndarray
        float64 (n,).
    cell : str
        The name of the recorded plane or unit.
    receptive_field_size : int or None
        The longer side of the cell's receptive field, in pixels.
    distractors : mapping of str to float
        For an object shown to layer 3, the responses to other classes in the same pose.

    Examples
    --------
    >>> curve = hv.TuningCurve(hv.stimuli.Bar(), "orientation", [0, 45, 90, 135], [1, 0.5, 0, 0.5])
    >>> curve.preferred_value, curve.fwhm
    (0.0, 90.0)
    """

    stimulus: Stimulus
    parameter: str
    values: Array
    responses: Array
    cell: str = ""
    receptive_field_size: int | None = None
    distractors: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.stimulus.get_parameter(self.parameter)
        values, responses = (np.array(array, np.float64) for array in (self.values, self.responses))
        if values.ndim != 1 or not values.size or values.shape != responses.shape:
            raise InputError(
                "values and responses must be non-empty 1-D arrays of one length, "
                f"got shapes {values.shape} and {responses.shape}"
            )
        if not np.isfinite([values, responses]).all():
            raise InputError("values and responses must be finite, got NaN or infinite values")
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "responses", responses)

    @property
    def parameter_spec(self) -> StimulusParameter:
        """The title, unit and period of `parameter`."""
        return self.stimulus.get_parameter(self.parameter)

    @property
    def peak_response(self) -> float:
        """The largest response."""
        return float(self.responses.max())

    @property
    def baseline(self) -> float | None:
        """The largest response to a distractor, or None without distractors."""
        return max(self.distractors.values(), default=None)

    @property
    def preferred_value(self) -> float | None:
        """The value of the largest response, or the center of the widest plateau that has it.

        For orientation and position it is the midpoint of the interval that `fwhm` measures, since
        the pixel grid adds a ripple to the flat top of a complex cell's curve. None if the curve
        varies by less than 10% of its peak, or has no positive response.
        """
        is_flat = np.ptp(self.responses) < _MIN_MODULATION * self.peak_response
        if is_flat or not (plateau := self._peak_plateau):
            return None
        interval = self.half_maximum_interval if self.parameter_spec.is_symmetric else None
        center = round(sum(interval or map(self._get_unwrapped_value, plateau)) / 2, 3) + 0
        return center % period if (period := self._samples.period) else center

    @property
    def fwhm(self) -> float | None:
        """The full width at half maximum: the length of `half_maximum_interval`, or None.

        If `lobe_count` exceeds 1, it covers only the lobe with the peak. See `span`.
        """
        interval = self.half_maximum_interval
        return interval[1] - interval[0] if interval else None

    @property
    def lobe_count(self) -> int:
        """The number of separate ranges above half maximum. 0 if no response is positive."""
        _, responses, period = self._samples
        if responses.max() < _RESPONSE_TOLERANCE:
            return 0
        is_above = responses > responses.max() / 2
        was_above = np.append(is_above[-1] and bool(period), is_above[:-1])
        return max(int((is_above & ~was_above).sum()), 1)

    @property
    def span(self) -> float | None:
        """The distance between the outermost half-maximum points, across all lobes.

        None if the curve wraps around, or if one of those points is not within `values`.
        """
        _, responses, period = self._samples
        if period or not self.lobe_count:
            return None
        first, last = np.flatnonzero(responses > responses.max() / 2)[[0, -1]]
        left, right = self._find_half_maximum(first, -1), self._find_half_maximum(last, 1)
        return None if left is None or right is None else right - left

    @cached_property
    def half_maximum_interval(self) -> tuple[float, float] | None:
        """The values on both sides of the peak at which the response falls to half of it.

        They are interpolated linearly, and those of a circular parameter can lie outside its first
        period. None unless both are within `values`.
        """
        if not (plateau := self._peak_plateau):
            return None
        left, right = map(self._find_half_maximum, plateau, (-1, 1), strict=True)
        return None if left is None or right is None else (left, right)

    @property
    def selectivity_index(self) -> float | None:
        """The depth of selectivity (n − Σ r / max r) / (n − 1), with negative responses as 0.

        It is 0 for equal responses, and 1 for a response to only one of the n values. None if
        there is no positive response or only one value.
        """
        responses = self._samples.responses.clip(0)
        if responses.max() < _RESPONSE_TOLERANCE or (count := len(responses)) < 2:
            return None
        return float((count - responses.sum() / responses.max()) / (count - 1))

    @property
    def circular_variance(self) -> float | None:
        """1 − |Σ r·exp(2πi·value / period)| / Σ r: 0 for the sharpest tuning, and 1 for none.

        None unless `values` cover one period of a circular parameter and a response is positive.
        """
        magnitude = self._compute_harmonic(1)
        return None if magnitude is None else 1 - magnitude

    @property
    def f1_f0(self) -> float | None:
        """For a phase curve over 360°, the amplitude of the first harmonic over the mean.

        It exceeds 1 in a real simple cell. It is 0 in this network, as layer 1 ignores polarity.
        """
        return self._compute_modulation_ratio(1)

    @property
    def f2_f0(self) -> float | None:
        """For a phase curve over 360°, the amplitude of the second harmonic over the mean."""
        return self._compute_modulation_ratio(2)

    def format_width(self) -> str:
        """Return `fwhm` with its unit and any other lobes: "3 px (1 of 2 lobes, span 6.5 px)"."""
        format_value = self.parameter_spec.format_value
        width = "undefined" if self.fwhm is None else format_value(self.fwhm)
        if self.lobe_count < 2:
            return width
        span = "" if self.span is None else f", span {format_value(self.span)}"
        return f"{width} (1 of {self.lobe_count} lobes{span})"

    def save_csv(self, path: PathLike) -> None:
        """Write the values and the responses as a CSV file in UTF-8, with six significant digits.

        Parameters
        ----------
        path : str or path-like
            The target. An existing file is replaced.

        Raises
        ------
        InputError
            If `path` is not writable.

        Examples
        --------
        >>> curve.save_csv("tuning.csv")  # doctest: +SKIP
        """
        rows = zip(self.values.tolist(), self.responses.tolist(), strict=True)
        write_table(Path(path), [(self.parameter, "response"), *rows])

    @override
    def __repr__(self) -> str:
        value = self.preferred_value
        preferred = "undefined" if value is None else self.parameter_spec.format_value(value)
        subject = f"{self.cell!r:.60} " if self.cell else ""
        return (
            f"<TuningCurve {subject}over {self.parameter}: n={len(self.values)}, "
            f"preferred {preferred}, FWHM {self.format_width()}>"
        )

    def _repr_svg_(self) -> str:
        """Return the line chart that a notebook displays."""
        order, title = np.argsort(self.values), repr(self)[1:-1]
        label = self.parameter_spec.axis_label
        return render_line_chart_svg(self.values[order], self.responses[order], label, title)

    @cached_property
    def _samples(self) -> _Samples:
        """The sorted curve. Responses to equal values, modulo any period, are averaged."""
        values, period = self.values, self.parameter_spec.period
        distinct_values = np.unique(values)
        largest_step = np.diff(distinct_values).max(initial=0)
        if period and len(distinct_values) > 2 and period - np.ptp(values) <= 1.5 * largest_step:
            values = values.round(9) % period
        else:
            period = None
        values, groups = np.unique(values.round(9), return_inverse=True)
        return _Samples(values, np.bincount(groups, self.responses) / np.bincount(groups), period)

    @cached_property
    def _peak_plateau(self) -> tuple[int, int] | None:
        """The first and last index of the widest run of maximal samples, which can wrap around."""
        _, responses, period = self._samples
        is_maximal = responses > responses.max() - _RESPONSE_TOLERANCE
        if is_maximal.all() or responses.max() < _RESPONSE_TOLERANCE:
            return None
        offset = int(is_maximal.argmin()) if period else 0
        steps = np.diff(np.roll(is_maximal, -offset), prepend=False, append=False)
        starts, stops = np.flatnonzero(steps).reshape(-1, 2).T + offset
        # Of equally wide runs, the one that ends first in ascending order of value.
        widest = np.lexsort(((stops - 1) % len(responses), starts - stops))[0]
        return int(starts[widest]), int(stops[widest]) - 1

    def _get_unwrapped_value(self, index: int) -> float:
        """Return the value of sample `index`, which continues periodically beyond the samples."""
        values, _, period = self._samples
        turn_count, index = divmod(index, len(values))
        return float(values[index] + turn_count * (period or 0))

    def _find_half_maximum(self, start: int, step: int) -> float | None:
        """Return the first value from sample `start`, in the direction `step`, at half maximum."""
        _, responses, period = self._samples
        count, half = len(responses), responses.max() / 2
        stop = start + step * count if period else count if step > 0 else -1
        for index in range(start + step, stop, step):
            if (outer := responses[index % count]) <= half:
                inner = responses[(index - step) % count]
                ends = self._get_unwrapped_value(index), self._get_unwrapped_value(index - step)
                return float(np.interp(half, (outer, inner), ends))
        return None

    def _compute_harmonic(self, order: int) -> float | None:
        """Return |Fourier coefficient `order`| over the mean, by the trapezoid rule."""
        values, responses, period = self._samples
        if not period or len(values) <= 2 * order or responses.max() < _RESPONSE_TOLERANCE:
            return None
        gaps = np.diff(values, append=values[0] + period)
        weights = responses.clip(0) * (gaps + np.roll(gaps, 1))
        return float(abs(weights @ np.exp(2j * np.pi * order * values / period)) / weights.sum())

    def _compute_modulation_ratio(self, order: int) -> float | None:
        magnitude = self._compute_harmonic(order) if self.parameter == "phase" else None
        return None if magnitude is None else 2 * magnitude
