"""The top-activating patches in the window."""

import numpy as np

import hnet_viewer as hv
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef


def format_expected_labels(model, layer, profile):
    patches = hv.find_top_patches(model, layer)
    pairs = zip(patches.activations[profile], patches.labels[profile], strict=True)
    return [f"{activation:.2f} {label}" for activation, label in pairs]


def test_selected_patches_follow_a_click_and_a_slider(driver):
    driver.open_tab("learning", "learned")
    panel = driver.find_widget("selected_patches")
    driver.click_widget("top_patches", (4, 0.5, 0.5))
    before = panel.image.source
    assert before == format_expected_labels(driver.workspace.model, 2, 4)
    assert driver.find_widget("unit_weights").title == "Weights of F² profile 5"
    driver.drag_slider("gamma1", 0.55, 0.9)
    assert before != panel.image.source == format_expected_labels(driver.workspace.model, 2, 4)
    driver.click_widget("units", (2, 0.5, 0.5))
    assert panel.title == "Top patches of mug 3"
    assert panel.image.source == format_expected_labels(driver.workspace.model, 3, 2)

    driver.controller.update_view(selection=PlaneCell(PlaneRef(1, "simple", 7), 5, 5))
    driver.wait_until_idle()
    trained_patches = hv.find_top_patches(hv.Model.default(), 2, count=5)
    explanation = driver.find_widget("inspector").explanation
    np.testing.assert_array_equal(explanation.top_patches, trained_patches.images[7])
