import numpy as np
import pytest

import hnet_viewer as hv


@pytest.fixture(autouse=True)
def open_context_tab(driver, field_clock):
    field_clock.step = 0.02
    driver.open_tab("context")


def play_until_converged(driver):
    driver.select_option("context_speed", "3000")
    if not driver.workspace.playback.playing:
        driver.click_widget("context_play")
    driver.wait_until(lambda: driver.controller.is_current and driver.output.field_output.converged)


def test_step_clicks_accumulate(driver):
    for _ in range(5):
        driver.click_widget("context_step", wait=False)
    driver.wait_until_idle()
    assert driver.iteration == 35
    driver.drag_slider("context_timeline", 0.5, 0)
    assert driver.iteration == 0
    assert not driver.output.field_output.state.g.any()


def test_converged_field_resumes_after_an_edit(driver):
    play_until_converged(driver)
    converged_iteration = driver.iteration
    driver.trigger_menu("context_source", "Rectangle")
    play_until_converged(driver)
    assert driver.iteration > converged_iteration
    assert driver.output.field_output.edit_iterations[-1] == converged_iteration


def test_drawing_is_the_input_of_both_models(driver):
    driver.click_widget("tool_brush")
    driver.drag_mouse("v", (0.1, 0.1), (0.5, 0.1), (0.9, 0.1))
    assert driver.output.field_output.state.v[12, 20:110].all()
    assert driver.output.network_output.get_planes(0, "simple")[0, 6:20, 64].any()


def test_suppressing_an_edge_redirects_r_to_the_next_edge(driver):
    play_until_converged(driver)
    assert driver.output.field_output.state.r[64, 20, 0] == pytest.approx(23.5, abs=1)
    driver.click_widget("tool_suppress")
    driver.drag_mouse("v", (44 / 128, 0.25), (44 / 128, 0.75))
    play_until_converged(driver)
    assert driver.output.field_output.state.r[64, 20, 0] > 27


def test_rewinding_across_an_edit_restores_state_and_controls(driver):
    expected = driver.output.field_output.state
    driver.press_keys(".")
    driver.drag_slider("lam", 0.5, 0.9)
    driver.trigger_menu("context_source", "Two shapes")
    play_until_converged(driver)
    driver.drag_slider("context_timeline", 0.5, 0)
    for _ in range(30):
        driver.press_keys(".", wait=False)
    driver.wait_until_idle()
    np.testing.assert_array_equal(driver.output.field_output.state.cells, expected.cells)
    assert driver.find_widget("lam_value").value() == 0.1
    assert driver.window.statusBar().currentMessage().startswith("λ is 0.1, as it was")


def test_an_unrelated_change_during_a_replay_keeps_the_timeline(driver):
    controller = driver.controller
    driver.drag_slider("lam", 0.5, 0.9)
    lam = driver.workspace.context.lam
    controller.set_playback(False, 60)
    driver.wait_until_idle()
    expected = driver.output.field_output.state.cells
    controller.set_playback(False, 10)
    driver.wait_until_idle()
    controller.set_playback(False, 40)
    # As a video frame does: the controls still show iteration 10 when the field is at 40.
    rewound = driver.workspace
    driver.wait_until_idle()
    controller.workspace = rewound
    controller.set_workspace(rewound.with_values(gamma1=0.6))
    driver.wait_until_idle()
    controller.set_playback(False, 60)
    driver.wait_until_idle()
    assert driver.workspace.context.lam == lam
    np.testing.assert_array_equal(driver.output.field_output.state.cells, expected)


@pytest.mark.parametrize("grid", ["Hexagon", "Triangle"])
def test_another_grid_fills_the_layer(driver, grid):
    driver.trigger_menu("grid", grid)
    play_until_converged(driver)
    assert driver.output.field_output.state.grid == grid.lower()
    assert driver.output.field_output.state.filled_fraction > 0.99


def test_a_plane_as_input_follows_the_sliders(driver):
    driver.trigger_menu("context_source", "C¹", "90°")
    before = driver.output.field_output.state.v
    driver.drag_slider("theta1", 0.2, 0.8)
    assert 0 < driver.output.field_output.state.v.sum() < before.sum()
    assert driver.iteration == 30


def test_sobel_panel_reports_its_coverage(driver):
    driver.open_tab("context", "sobel")
    assert driver.find_widget("sobel").note == "fills 2% of the cells"


def test_top_down_transform_aligns_a_rotated_pattern(driver):
    driver.open_tab("context", "top-down")
    driver.trigger_menu("context_source", "Corner, turned")
    play_until_converged(driver)
    driver.click_widget("top_down_match")
    before, after = (
        int(driver.find_widget(name).note.split("%")[0]) for name in ("current", "transformed")
    )
    assert before < 70 < 90 < after


def get_matched_labels(driver):
    return [match.label for match in driver.output.match_output.matches]


def match_sample(driver, sample_name):
    driver.open_tab("context", "match")
    driver.trigger_menu("context_source", sample_name)
    play_until_converged(driver)
    driver.wait_until_idle()


def test_dropped_pattern_converges_to_its_pose(driver):
    match_sample(driver, "Corner, turned")
    driver.drag_and_drop("patterns", (0, 0.5, 0.5), "match", (0.42, 0.55))
    driver.wait_until(lambda: driver.output.match_output.icp_step.settled)
    match = driver.output.match_output.icp_step.match
    assert driver.workspace.view_state.placement.iteration_count > 2
    assert (match.label, match.angle) == ("corner", pytest.approx(30, abs=3))


def test_a_taught_model_still_matches_the_built_in_objects(driver):
    taught = hv.teach(
        driver.workspace.model, hv.sample_photograph("cat"), (215, 205, 310, 285), "nose"
    )
    driver.controller.apply_edit(driver.workspace.with_model(taught))
    match_sample(driver, "One behind another")
    assert driver.output.match_output.selected_match.label == "football"


def test_a_match_follows_a_dragged_shape(driver):
    match_sample(driver, "Corner")
    before = driver.output.match_output.selected_match.x
    driver.drag_mouse("match", (0.38, 0.6), (0.45, 0.6), (0.38 + 20 / 128, 0.6))
    play_until_converged(driver)
    driver.wait_until_idle()
    assert driver.output.match_output.selected_match.x == pytest.approx(before + 20, abs=2)


def test_network_classifies_a_rotated_duck_after_alignment(driver):
    match_sample(driver, "Tilted duck")
    rotated, aligned = driver.find_widget("upright").image.source
    assert "duck" not in rotated and "duck" in aligned


def test_explaining_away_finds_the_occluded_object(driver):
    match_sample(driver, "One behind another")
    assert get_matched_labels(driver)[0] == "football"
    driver.click_widget("explain_away")
    play_until_converged(driver)
    driver.wait_until_idle()
    assert get_matched_labels(driver) == ["robot"]


def test_a_drawing_becomes_a_pattern(driver):
    match_sample(driver, "Two shapes")
    driver.stub_name_dialog("pair")
    driver.trigger_menu("match_more", "whole drawing")
    assert "pair" in get_matched_labels(driver)
