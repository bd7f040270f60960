import os
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import settings

lazy from tests.schedules import (
    MINIMAL_SCHEDULE,
    use_schedule,  # NumPy must load after the settings.
)

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As in the CLI: idle threads spin.
if windows := os.environ.get("WINDIR"):  # Offscreen Qt finds no fonts on Windows.
    os.environ.setdefault("QT_QPA_FONTDIR", str(Path(windows, "Fonts")))

# No deadline: the first example of a property may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def qapp_args():
    return ["tests", "-platform", "offscreen:configfile=screen.json"]


@pytest.fixture(scope="session", autouse=True)
def virtual_screen(request):
    """Start Qt on a 1920×1080 screen. Its config path is relative: Qt splits it at colons."""
    with chdir(Path(__file__).parent / "gui"):
        request.getfixturevalue("qapp")


@pytest.fixture(autouse=True)
def isolated_data_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HNET_DATA_DIR", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(autouse=True)
def thread_count(request, monkeypatch):
    """Disable the thread pool for unmarked tests, since the test processes use all cores."""
    if not request.node.get_closest_marker("multithreaded"):
        monkeypatch.setattr("hnet_viewer.compute.parallel.THREAD_COUNT", 1)


@pytest.fixture(autouse=True)
def disable_score_curves(monkeypatch):
    """Disable the sliders' score curves, which every idle window would otherwise compute."""
    monkeypatch.setattr("hnet_viewer.gui.controllers.score_curves.IDLE_DELAY_MILLISECONDS", None)


@pytest.fixture(autouse=True)
def shrink_analyses(monkeypatch):
    """Reduce the background analyses, which every walk over the pages and lessons runs."""
    limits = {
        "analysis.edge_filters.MAX_ITERATIONS": 1,
        "analysis.top_patches.MAX_IMAGE_COUNT": 20,
        "engine.panels.cnn_curves.IMAGES_PER_CLASS": 2,
        "engine.panels.decoding.IMAGE_COUNT": 8,
        "engine.panels.decoding.MAX_CLASS_COUNT": 2,
        "engine.panels.manipulations.TRIAL_COUNT": 2,
        "engine.panels.optimization.STEP_COUNT": 3,
        "engine.panels.rejection.PATCH_COUNT": 16,
        "experiments.ablation.IMAGE_COUNT": 1,
        "experiments.ablation.MAX_POINT_COUNT": 2,
        "experiments.ablation.ORDER_COUNT": 1,
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"hnet_viewer.{name}", value)


@pytest.fixture(autouse=True)
def training_schedule():
    """Use the minimal schedule. tests/network measures accuracy and overrides this fixture."""
    with use_schedule(MINIMAL_SCHEDULE):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Return the directory with COIL-20, BSDS500 and samples, which cannot be distributed."""
    directory = Path(
        os.environ.get("HNET_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    )
    if not directory.is_dir():
        pytest.skip("needs the real datasets: set HNET_TEST_DATA to their folder")
    return directory
