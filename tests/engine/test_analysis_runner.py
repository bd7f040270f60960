"""Background analyses start, restart and stop with the panels that need them."""

import threading
from functools import cache
from queue import Queue
from types import SimpleNamespace

import pytest

from hnet_viewer.engine.pipeline.analysis_runner import AnalysisRunner, create_analysis_task
from hnet_viewer.errors import InputError


class SquareAnalysis:
    """Yields its input, and after `gate` opens, the square."""

    def __init__(self):
        self.started_inputs, self.gate, self._wakeups = [], threading.Event(), Queue()
        self.runner = AnalysisRunner(lambda: self._wakeups.put(None))
        self.source, self.model = "image", SimpleNamespace(fingerprint="robust")

    def __call__(self, network_output, number):
        return create_analysis_task(self.iter_steps, number, source=self.source)

    def iter_steps(self, number):
        self.started_inputs.append(number)
        if isinstance(number, Exception):
            raise number
        yield 0.5, number
        self.gate.wait()
        yield 0.9, number**2
        yield 1, None

    def poll_output(self, number):
        network_output = SimpleNamespace(workspace=SimpleNamespace(model=self.model))
        return self.runner.poll_analyses([self], network_output, number)[self]

    def wait_for_output(self, number, predicate=lambda output: output.is_final):
        while not predicate(output := self.poll_output(number)):
            self._wakeups.get()
        return output


@pytest.fixture
def analysis():
    analysis = SquareAnalysis()
    yield analysis
    analysis.gate.set()
    analysis.runner.stop_jobs()


def test_partial_result_precedes_the_final_one_which_is_kept_while_hidden(analysis):
    partial = analysis.wait_for_output(3, lambda output: output.value)
    assert (partial.value, partial.is_final) == (3, False)
    analysis.gate.set()
    assert analysis.wait_for_output(3).value == 9
    assert analysis.runner.poll_analyses([], 3, None) == {}
    assert analysis.poll_output(3).is_final
    assert analysis.started_inputs == [3]


def test_drag_skips_superseded_inputs_and_marks_the_old_value(analysis):
    analysis.wait_for_output(3, lambda output: output.value)
    for number in (4, 5, 6):
        output = analysis.poll_output(number)
        assert (output.value, output.is_outdated, output.is_final) == (3, True, False)
    analysis.gate.set()
    output = analysis.wait_for_output(6)
    assert (output.value, output.is_outdated) == (36, False)
    assert analysis.started_inputs == [3, 6]


@pytest.mark.parametrize(
    ("name", "value"), [("source", "other image"), ("model", SimpleNamespace(fingerprint="paper"))]
)
def test_result_for_another_source_or_model_is_discarded(analysis, name, value):
    analysis.wait_for_output(3, lambda output: output.value)
    setattr(analysis, name, value)
    assert analysis.poll_output(4).value is None


def test_analysis_that_was_hidden_before_its_end_restarts(analysis):
    analysis.wait_for_output(3, lambda output: output.value)
    analysis.runner.poll_analyses([], 3, None)
    analysis.gate.set()
    assert analysis.wait_for_output(3).value == 9
    assert analysis.started_inputs == [3, 3]


def test_input_error_replaces_the_value_and_other_errors_propagate(analysis):
    analysis.gate.set()
    analysis.wait_for_output(3)
    output = analysis.wait_for_output(InputError("too few classes"))
    assert (output.value, output.error) == (None, "too few classes")
    with pytest.raises(ZeroDivisionError):
        analysis.wait_for_output(ZeroDivisionError())


def test_analyses_share_a_cache_entry_instead_of_computing_it_concurrently():
    started_counts, second_started = [], threading.Event()

    @cache
    def create_stimuli():
        started_counts.append(1)
        second_started.wait()
        return "stimuli"

    def iter_steps():
        yield 1, create_stimuli()

    def start_steps(is_second):
        if is_second:
            second_started.set()
        return iter_steps()

    analyses = [
        lambda *_, flag=flag: create_analysis_task(start_steps, flag) for flag in (False, True)
    ]
    runner, workspace = AnalysisRunner(lambda: None), SimpleNamespace(model=SquareAnalysis().model)
    runner.poll_analyses(analyses, SimpleNamespace(workspace=workspace), None)
    runner.wait_for_jobs()
    assert started_counts == [1]
