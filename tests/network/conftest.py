import pytest

from tests.schedules import MINIMAL_SCHEDULE, use_schedule


@pytest.fixture
def training_schedule():
    """Disable the global schedule fixture: these tests select their own schedule."""


@pytest.fixture
def minimal_schedule():
    """Use the minimal schedule, for tests that do not measure accuracy."""
    with use_schedule(MINIMAL_SCHEDULE):
        yield
