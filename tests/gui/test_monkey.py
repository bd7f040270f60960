"""Monkey tests of the main window.

HNET_MONKEY_ACTIONS sets the run's length and HNET_MONKEY_SEED its seed. With `-s`, memory
usage is printed.
"""

import os
import traceback

import numpy as np
import psutil
import pytest
from PIL import Image
from PyQt6.QtCore import QObject
from PyQt6.QtWidgets import QApplication, QMenu

from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.engine.pipeline import worker
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.errors import InputError
from hnet_viewer.network.layers import STAGES
from tests.engine.pipeline_helpers import compute_final_output
from tests.gui.driver import reset_settings
from tests.gui.monkey import EXCLUDED_NAMES, Monkey, stub_camera_list

pytestmark = pytest.mark.multithreaded

ACTION_COUNT = int(os.environ.get("HNET_MONKEY_ACTIONS", 300))
SEED = int(os.environ.get("HNET_MONKEY_SEED", 0))


def write_inputs(directory):
    rng = np.random.default_rng(0)
    for name, shape in {"dot": (1, 1), "thin": (3, 900), "odd": (97, 131, 3)}.items():
        Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(
            directory / f"{name}.png"
        )
    (directory / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    for label in ("duck", "car"):
        (directory / "objects" / label).mkdir(parents=True)
        for index, view in enumerate(load_builtin_class(label).views[::18]):
            Image.fromarray(view).save(directory / "objects" / label / f"{index}.png")


def raise_unexpected_errors(errors):
    """Raise any of `errors` except an `InputError` from outside the compute thread."""
    while errors:
        error = errors.pop()
        files = [step.filename for step in traceback.extract_tb(error.__traceback__)]
        if not isinstance(error, InputError) or worker.__file__ in files:
            raise error


def test_excluded_names_exist(driver, monkeypatch):
    stub_camera_list(monkeypatch)
    driver.open_tab("learning", "training")
    for menu in driver.window.findChildren(QMenu):
        menu.aboutToShow.emit()
    assert {child.objectName() for child in driver.window.findChildren(QObject)} >= EXCLUDED_NAMES


def test_window_stays_consistent_under_random_actions(driver, tmp_path):
    write_inputs(tmp_path)
    monkey = Monkey(driver, tmp_path, SEED)
    controller, inputs = driver.controller, driver.window.services.inputs
    for count in range(1, ACTION_COUNT + 1):
        monkey.perform_random_action()
        raise_unexpected_errors(driver.errors)
        if count % 2500 == 0:
            print(f"{count} actions: {psutil.Process().memory_info().rss >> 20} MB", flush=True)

    while controller.jobs.is_busy() or driver.window.services.trainer.is_busy:
        controller.jobs.cancel_jobs()  # The next learning job may be queued.
        QApplication.processEvents()
    inputs.stop_video()
    raise_unexpected_errors(driver.errors)
    controller.restart_field(playing=False)
    controller.set_playback(False, 25)
    driver.wait_until_idle()
    actual = driver.output
    expected = compute_final_output(driver.workspace, pipeline=(pipeline := Pipeline()))
    np.testing.assert_array_equal(
        actual.field_output.state.cells, expected.field_output.state.cells
    )
    assert actual.network_output.result.detections == expected.network_output.result.detections
    for layer_and_stage in ((layer, stage) for layer in range(3) for stage in STAGES):
        np.testing.assert_array_equal(
            actual.network_output.get_planes(*layer_and_stage),
            expected.network_output.get_planes(*layer_and_stage),
        )
    redrawn = pipeline.compute_output(
        PipelineRequest(driver.workspace, actual.request.subscriptions, controller.results)
    )
    uses_matcher = expected.match_output.matcher  # Matches depend on the field's history.
    for renderer, rendered in actual.rendered.items():
        if hasattr(rendered, "pixels") and not uses_matcher:
            np.testing.assert_array_equal(rendered.pixels, redrawn.rendered[renderer].pixels)

    driver.window.services.refitter.refit_model()
    driver.stub_message_box("Discard")
    assert driver.window.close()


def test_a_seed_reproduces_a_run(launch_window, tmp_path, monkeypatch):
    traces = []
    for name in "ab":
        (directory := tmp_path / name).mkdir()
        write_inputs(directory)
        monkeypatch.setenv("HNET_DATA_DIR", str(directory / "data"))
        reset_settings(directory)
        driver = launch_window()
        monkey = Monkey(driver, directory, SEED + 1)
        for _ in range(ACTION_COUNT // 10):
            monkey.perform_random_action()
            raise_unexpected_errors(driver.errors)
            monkey.trace.append((driver.iteration, driver.workspace.model.parameters))
        traces.append(monkey.trace)
        driver.window.shut_down()
    assert traces[0] == traces[1]
