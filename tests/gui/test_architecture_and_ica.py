from dataclasses import replace

import numpy as np

from hnet_viewer.engine.state.view_state import ViewState
from tests.gui.driver import make_small_workspace


def test_receptive_fields_follow_the_pooling_slider(launch_window):
    view_state = ViewState("custom", panels=("architecture",))
    driver = launch_window(replace(make_small_workspace(), view_state=view_state))
    panel = driver.find_widget("architecture")
    before, pixels = panel.diagram.stages, driver.grab_pixels("architecture")
    driver.drag_slider("sigma2", 0.9)
    has_grown = [
        new.field_size > old.field_size
        for old, new in zip(before, panel.diagram.stages, strict=True)
    ]
    assert has_grown == [False] * 4 + [True] * 2
    assert not np.array_equal(pixels, driver.grab_pixels("architecture"))


def test_timeline_replays_ica_from_noise(launch_window):
    driver = launch_window(make_small_workspace())
    driver.open_tab("learning", "edges")
    panel, pixels = driver.find_widget("ica_bases"), driver.grab_pixels("ica_bases")
    assert panel.note == "iteration 1"
    driver.drag_slider("learning_timeline", 0)
    assert panel.note == "iteration 0: noise"
    assert not np.array_equal(pixels, driver.grab_pixels("ica_bases"))
    assert driver.find_widget("photograph_patches").image.tiles.count == panel.image.tiles.count
