"""A learning rule that the user registers is available in windows opened afterward."""

from unittest.mock import patch

import hnet_viewer as hv
from hnet_viewer.network.training.factorization import RULES


@patch.dict(RULES)
def test_a_registered_rule_is_listed_and_previewed(launch_window):
    initial_shapes = []

    def select_first_patches(v, initial_w):
        initial_shapes.append(initial_w.shape)
        return v[:, : initial_w.shape[1]]

    hv.register_learning_rule("custom", select_first_patches)
    driver = launch_window()
    driver.open_tab("learning", "training")
    assert driver.find_widget("rule").findText("custom") >= 0
    driver.open_tab("learning", "parts")
    driver.select_option("parts_rule", "custom")
    assert initial_shapes == [(54, 24)]
    hv.register_learning_rule("custom", select_first_patches)  # This invalidates the preview.
    launch_window(driver.workspace).wait_until_idle()
    assert len(initial_shapes) == 2
