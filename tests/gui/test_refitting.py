"""A refit in the window finds the model's backgrounds, or asks for them."""

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.engine.state import model_library


@pytest.fixture
def backgrounds(tmp_path):
    (directory := tmp_path / "backgrounds").mkdir()
    Image.fromarray(np.uint8(255 * hv.sample_photograph("cat"))).save(directory / "cat.png")
    objects = load_builtin_objects().select_classes(["duck", "mug"]).subsample_views(1)
    hv.train(objects, directory, "paper").save(tmp_path / "ducks.hmodel")
    return directory


def test_missing_backgrounds_are_requested_once_and_deleted_with_the_model(
    driver, backgrounds, tmp_path
):
    def get_stored_files():
        driver.window.services.write_queue.wait_until_empty()
        return list((model_library.get_data_directory() / "clutter").glob("*"))

    driver.open_file(tmp_path / "ducks.hmodel")
    driver.press_keys("Ctrl+R")
    assert not driver.is_visible("message")
    driver.enter_text("gamma1_value", "0.6")
    driver.press_keys("Ctrl+R")
    assert (
        "trained against" in driver.find_widget("message").text()
        and driver.workspace.model.out_of_tune
    )
    driver.stub_file_dialog(backgrounds)
    driver.click_button_with_text("Choose the backgrounds")
    assert driver.workspace.model.trained_parameters.gamma1 == 0.6 and len(get_stored_files()) == 1

    driver.open_file(tmp_path / "ducks.hmodel")
    driver.enter_text("gamma1_value", "0.5")
    driver.press_keys("Ctrl+R")
    assert driver.workspace.model.trained_parameters.gamma1 == 0.5

    driver.trigger_menu("manage_model", "Remove a class", "mug")
    models = driver.window.services.models
    assert "mug" not in models.get_display_name(driver.workspace.model)
    for key in list(models.listings):
        assert get_stored_files()
        models.delete_model(key)
    assert not get_stored_files()
