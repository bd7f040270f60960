import numpy as np

import hnet_viewer as hv
from hnet_viewer.engine.workspace import Workspace


def test_a_manipulation_is_undoable_and_saved(driver, tmp_path):
    driver.open_tab("detection")
    original = driver.workspace.scene.image
    editor = driver.find_widget("edit_scene").menu()
    editor.show()
    assert not driver.find_widget("shuffle_blocks").isEnabled()
    driver.select_option("effect_manipulation", "Block scrambling")
    scrambled = driver.workspace.scene.image
    driver.click_widget("shuffle_blocks")
    editor.hide()
    shuffled = driver.output.network_output.result.image
    assert (original != scrambled).any() and (scrambled != shuffled).any()
    driver.workspace.save(tmp_path / "scrambled.hnet")
    np.testing.assert_array_equal(Workspace.load(tmp_path / "scrambled.hnet").scene.image, shuffled)
    for expected in (scrambled, original):
        driver.press_keys("Ctrl+Z")
        np.testing.assert_array_equal(driver.workspace.scene.image, expected)
    editor.show()
    assert driver.find_widget("effect_manipulation").currentText() == "None"
    editor.hide()


def test_the_context_field_takes_an_illusion_and_a_manipulation(driver):
    driver.open_tab("context")
    driver.trigger_menu("context_source", "Illusory contours", "Kanizsa square")
    driver.trigger_menu("context_source", "Manipulation", "Contrast reversal")
    expected = 1 - hv.ILLUSIONS["Kanizsa square"]().image
    np.testing.assert_array_equal(driver.output.field_output.state.v, expected)
