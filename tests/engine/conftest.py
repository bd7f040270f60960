from types import SimpleNamespace

import pytest

from hnet_viewer.engine.pipeline import executor


@pytest.fixture
def pipeline_clock(monkeypatch):
    """Replace the pipeline's clock with one that advances only when a test sets its `now`."""
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(executor, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock
