import pytest

from hnet_viewer.engine.pipeline import executor, field_runner, match_tracker
from tests.gui.driver import WindowDriver, reset_settings
from tests.gui.timing import VirtualClock


@pytest.fixture(autouse=True)
def isolate_settings(qapp, tmp_path):
    reset_settings(tmp_path)


@pytest.fixture(autouse=True)
def disable_search_throttle(monkeypatch):
    """Remove the pause between pattern searches, which would only slow the tests."""
    monkeypatch.setattr(match_tracker, "_MIN_COOLDOWN_SECONDS", 0)
    monkeypatch.setattr(match_tracker, "_COOLDOWN_FACTOR", 0)


@pytest.fixture(autouse=True)
def disable_hidden_debounce(monkeypatch):
    """Compute hidden activations and the tuning curves at once, instead of after a pause."""
    monkeypatch.setattr(executor, "_HIDDEN_DEBOUNCE_SECONDS", 0)


@pytest.fixture(autouse=True)
def disable_memory_release(monkeypatch):
    """Keep freed memory mapped, so that the next test avoids the page faults."""
    monkeypatch.setattr("hnet_viewer.engine.pipeline.jobs.release_memory", lambda: None)


@pytest.fixture(autouse=True)
def field_clock(monkeypatch):
    """Return the virtual clock that drives a playing context field."""
    monkeypatch.setattr(field_runner, "time", clock := VirtualClock())
    return clock


@pytest.fixture
def launch_window(qtbot, monkeypatch):
    """Yield a function that opens a real window and returns its driver.

    Context compilation is paused, so that only the test's actions change pixels.
    """
    drivers = []

    def open_window(workspace=None):
        drivers.append(WindowDriver(qtbot, monkeypatch, workspace))
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.destroy_window()


@pytest.fixture
def driver(launch_window):
    return launch_window()
