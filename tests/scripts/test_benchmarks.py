"""The helpers that the benchmarks share."""

import pytest

from scripts.benchmarks._assignment import assign_detections
from scripts.benchmarks._window_harness import call_periodically


def test_each_target_is_assigned_to_at_most_one_detection():
    assignment = assign_detections([11, 10, 50], [10, 30], lambda a, b: abs(a - b) <= 1)
    assert assignment.true_positives == [(11, 10)]
    assert assignment.false_positives == [10, 50]
    assert assignment.false_negatives == [30]


def test_periodic_calls_stop_after_an_exception(qtbot):
    calls = []
    timer_context = call_periodically(1, lambda: calls.append(None))
    with pytest.raises(ValueError) as error, timer_context:
        qtbot.waitUntil(lambda: bool(calls))
        raise ValueError
    calls.clear()
    qtbot.wait(20)
    assert error.traceback and not calls  # The traceback keeps the timer from being collected.
