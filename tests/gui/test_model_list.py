"""The list of the user's models, across undo, restarts and windows."""

import itertools
import shutil
from dataclasses import replace

import pytest

from hnet_viewer.arrays import Box
from hnet_viewer.engine.state import model_library
from hnet_viewer.gui.controllers import refitter, trainer
from hnet_viewer.network.model import Model
from tests.formats import FIXTURE_DIRECTORY
from tests.gui.driver import make_small_workspace
from tests.gui.timing import JobGate

SMALL_MODEL_PATH = FIXTURE_DIRECTORY / "model-1.hmodel"


@pytest.fixture(autouse=True)
def instant_learning(monkeypatch):
    """Stub the learning functions with one that changes only the model's biases."""
    offsets = itertools.count(0.001, 0.001)

    def learn_instantly(model, *_, **__):
        units = replace(model.output_layer, bias=model.output_layer.bias + next(offsets))
        return replace(
            model, layers=(*model.layers[:2], units), trained_parameters=model.parameters
        )

    for module, name in ((trainer, "teach_views"), (trainer, "correct"), (refitter, "refit")):
        monkeypatch.setattr(module, name, learn_instantly)


@pytest.fixture
def launch_small_window(launch_window):
    return lambda: launch_window(replace(make_small_workspace(), model=Model.default("paper")))


@pytest.fixture
def driver(launch_small_window):
    return launch_small_window()


def list_names(driver):
    choice = driver.find_widget("models")
    return [choice.itemText(index) for index in range(2, choice.count())]


def list_stored_names(driver):
    driver.window.services.write_queue.wait_until_empty()
    return sorted(listing.name for listing in model_library.read_entries().values())


def teach_class(driver, label):
    driver.stub_form_dialog(lambda: driver.find_widget("class_name").setCurrentText(label))
    driver.controller.scene_tools.box_drawn.emit(Box(10, 10, 60, 60))


def refit_model(driver, gamma1):
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=gamma1))
    driver.window.commands["refit"].trigger()
    driver.wait_until_idle()


def rename_model(driver, name):
    driver.stub_name_dialog(name)
    driver.trigger_menu("manage_model", "Rename…")
    driver.window.services.write_queue.wait_until_empty()


def test_models_are_listed_renamed_and_deleted_across_a_restart(launch_small_window):
    driver = launch_small_window()
    for label in ("stapler", "<b>pen"):
        teach_class(driver, label)
        driver.wait_until_idle()
        driver.select_option("models", "Paper: ")
    driver.open_file(SMALL_MODEL_PATH)
    rename_model(driver, "Küche & co")
    assert driver.window.close()

    driver = launch_small_window()
    assert list_names(driver) == ["Küche & co", "Paper + <b>pen", "Paper + stapler"]
    driver.select_option("models", "Küche")
    assert driver.workspace.model.labels == ("mug", "duck")
    driver.stub_message_box("Yes")
    driver.trigger_menu("manage_model", "Delete")
    assert "Küche & co" not in list_stored_names(driver)
    driver.press_keys("Ctrl+Z")
    assert "Küche & co" in list_stored_names(driver)


def test_refit_replaces_the_previous_refit_and_undo_restores_it(driver):
    for gamma1 in (0.5, 0.6, 0.65):
        refit_model(driver, gamma1)
    assert list_names(driver) == list_stored_names(driver) == ["Paper, refitted"]
    driver.press_keys("Ctrl+Z")
    assert driver.workspace.get_trained_value("gamma1") == 0.6
    assert driver.find_widget("models").currentText() == "Paper, refitted (2)"
    assert list_stored_names(driver) == ["Paper, refitted", "Paper, refitted (2)"]


def test_a_correction_and_a_class_rename_keep_the_original(driver):
    driver.open_file(SMALL_MODEL_PATH)
    driver.window.services.trainer.correct_detection(
        driver.workspace.input_scene.image, Box(0, 0, 64, 64), "mug", False
    )
    driver.wait_until_idle()
    driver.stub_name_dialog("cup")
    driver.trigger_menu("manage_model", "Rename a class", "mug")
    names = ["model-1", "model-1, corrected", "model-1, corrected with cup"]
    assert list_stored_names(driver) == names
    for name in reversed(names[:2]):
        driver.press_keys("Ctrl+Z")
        assert driver.find_widget("models").currentText() == name


@pytest.mark.parametrize("part", ["bias", "kernels", "box sizes", "parameters"])
def test_a_model_that_differs_in_any_part_has_its_own_entry(driver, tmp_path, part):
    model = Model.default("paper")
    first, second, units = model.layers
    changed = {
        "bias": replace(model, layers=(first, second, replace(units, bias=units.bias + 0.1))),
        "kernels": replace(model, layers=(replace(first, profiles=-first.profiles), second, units)),
        "box sizes": replace(
            model, layers=(first, second, replace(units, box_sizes=units.resolved_box_sizes / 2))
        ),
        "parameters": model.with_parameters(gamma1=0.33),
    }[part]
    changed.save(tmp_path / "mine.hmodel")
    driver.open_file(tmp_path / "mine.hmodel")
    driver.controller.apply_edit(driver.workspace.with_values(theta3=0.123))
    assert driver.find_widget("models").currentText() == "mine"
    for name, expected in (("Paper: ", model), ("mine", changed)):
        driver.select_option("models", name)
        assert model_library.compute_key(driver.workspace.model) == model_library.compute_key(
            expected
        )


def test_a_second_window_keeps_a_refit_that_the_first_has_renamed(launch_small_window):
    first = launch_small_window()
    refit_model(first, 0.5)
    first.window.services.write_queue.wait_until_empty()
    second = launch_small_window()
    second.select_option("models", "refitted")
    rename_model(second, "Mine")
    refit_model(first, 0.6)
    first.window.services.write_queue.wait_until_empty()
    refit_model(second, 0.4)
    assert list_stored_names(second) == ["Mine", "Mine, refitted", "Mine, refitted (2)"]


def test_closing_prompts_for_a_model_deleted_by_another_window(launch_small_window):
    first, second = launch_small_window(), launch_small_window()
    second.window.documents.open_path(SMALL_MODEL_PATH)
    second.wait_until_idle()
    second.window.services.write_queue.wait_until_empty()
    first.window.activateWindow()
    first.wait_until(lambda: list_names(first) == ["model-1"])
    first.select_option("models", "model-1")
    first.stub_message_box("Yes")
    first.trigger_menu("manage_model", "Delete")
    assert not list_stored_names(first)
    questions = second.stub_message_box("Cancel")
    assert not second.window.close()
    assert "model-1" in questions[0]


def test_teaching_jobs_are_queued_and_closing_prompts(driver, monkeypatch):
    gate = JobGate(monkeypatch)
    teach_class(driver, "one")
    teach_class(driver, "two")
    questions = driver.stub_message_box("No")
    assert not driver.window.close()
    assert "learning" in questions[0]
    gate.release_jobs()
    driver.wait_until(lambda: not driver.window.services.trainer.is_busy)
    assert list_names(driver) == ["Paper + one", "Paper + one + two"]


def test_closing_prompts_for_a_model_that_cannot_be_stored(driver, tmp_path):
    (model_library.get_data_directory() / "models").write_text("not a directory")
    teach_class(driver, "one")
    assert "Autosave failed" in driver.expect_error()
    questions = driver.stub_message_box("Cancel", "Save")
    assert not driver.window.close()
    assert "Paper + one" in questions[0]
    driver.stub_file_dialog(tmp_path / "one.hmodel")
    assert driver.window.close()
    assert Model.load(tmp_path / "one.hmodel").fingerprint == driver.workspace.model.fingerprint
    driver.errors.clear()  # Errors from the retried writes.


def test_format_2_data_directory_loads_completely(launch_small_window):
    shutil.copytree(
        FIXTURE_DIRECTORY / "data-directory-2",
        model_library.get_data_directory(),
        dirs_exist_ok=True,
    )
    driver = launch_small_window()
    driver.click_widget("offer0")
    workspace, lesson = driver.controller.dirty_tracker.dirty_documents
    assert workspace.context.drawing.items[0].kind == "ellipse"
    assert lesson.steps[0].caption == "Unfinished"
    assert driver.find_widget("models").currentText() == "Küche & co"
    driver.select_option("models", "refitted")
    assert driver.workspace.get_trained_value("gamma1") == 0.5
    assert list_names(driver) == list_stored_names(driver) == ["Küche & co", "Küche & co, refitted"]


def test_closing_retries_a_failed_write(driver):
    (blocking_file := model_library.get_data_directory() / "models").write_text("not a directory")
    teach_class(driver, "one")
    driver.expect_error()
    blocking_file.unlink()
    assert driver.window.close()
    assert list_stored_names(driver) == ["Paper + one"]
