"""A window offers the pooling functions that were registered before it opened."""

from unittest.mock import patch

import hnet_viewer as hv
from hnet_viewer.network.equations import POOLING_METHODS


@patch.dict(POOLING_METHODS)
def test_window_trains_with_a_registered_pooling_function(launch_window):
    hv.register_pooling("average", lambda cells, weights: cells @ weights)
    driver = launch_window()
    driver.open_tab("learning", "training")
    driver.select_option("recipe", "Paper")
    driver.select_option("pooling", "Average")
    driver.click_widget("run_training")
    assert driver.workspace.model.layers[1].pooling == "average"
