"""The Overview's relevant planes and its context branch."""

from dataclasses import replace

import cv2
import numpy as np

import hnet_viewer as hv
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.gestures import update_item
from hnet_viewer.engine.workspace import Playback, Workspace
from tests.gui.driver import make_small_workspace

DUCK_POSITION = (372 / 512, 88 / 512)


def list_displayed_planes(driver):
    return [driver.find_widget(f"layer{number}").plane_indices for number in (1, 2, 3)]


def test_planes_and_context_follow_the_selected_object(driver):
    labels, result = driver.workspace.model.labels, driver.output.network_output.result
    strongest = max(result.detections, key=lambda detection: detection.score)
    assert labels[list_displayed_planes(driver)[2][0]] == strongest.label != "duck"
    driver.click_widget("detections", DUCK_POSITION)
    planes = list_displayed_planes(driver)
    assert labels[planes[2][0]] == "duck"
    crop = cv2.resize(result.image[40:136, 324:420], (64, 64), interpolation=cv2.INTER_AREA)
    expected = hv.ContextField(np.round(crop, 4))
    expected.step(30)
    np.testing.assert_allclose(driver.find_widget("object_r").image.source.r, expected.state().r)

    driver.click_widget("layer2", (4, 0.5, 0.5))
    assert driver.workspace.view_state.selection.plane.index == planes[1][1]
    assert list_displayed_planes(driver) == planes


def test_an_export_has_the_displayed_iteration_of_the_object_field(driver, tmp_path):
    driver.press_keys(",")
    driver.stub_form_dialog()
    driver.stub_save_dialog(iter([path := tmp_path / "overview.svg"]))
    driver.window.exporter.export_figure()
    driver.wait_until(path.exists)
    assert driver.iteration == 29 and "t = 29" in path.read_text("utf-8")


def test_a_small_object_is_moved_at_its_center_and_not_scaled(driver):
    workspace = driver.workspace
    driver.controller.apply_edit(workspace.with_input(update_item(workspace.scene, 1, size=16)))
    driver.controller.scene_tools.select_item(1)
    driver.wait_until_idle()
    driver.drag_mouse("detections", DUCK_POSITION, (0.6, 0.4), (0.5, 0.5))
    duck = driver.workspace.scene.items[1]
    assert duck.size == 16 and abs(duck.x - 256) < 6


def test_layers_have_two_rows_beside_the_inspector(driver):
    driver.window.resize(1366, 768)
    driver.wait_until_idle()
    driver.click_widget("detections", DUCK_POSITION)
    assert [len(planes) for planes in list_displayed_planes(driver)] == [2, 2, 2]


def test_slider_drag_changes_neither_the_planes_nor_the_field(driver):
    planes, state = list_displayed_planes(driver), driver.output.field_output.state
    driver.drag_slider("gamma1", 0.6, 0.98)
    assert driver.output.field_output.state is state
    assert [rows[:2] for rows in list_displayed_planes(driver)] == [rows[:2] for rows in planes]
    driver.press_keys("Esc")
    assert list_displayed_planes(driver) == planes
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.97))
    driver.wait_until_idle()
    assert list_displayed_planes(driver) != planes


def test_context_branch_shows_in_presenter_mode_and_yields_to_the_effect_strip(driver):
    driver.press_keys("F5")
    assert driver.is_visible("object_r")
    driver.press_keys("F5")
    driver.window.resize(1900, 1050)
    driver.drag_slider("gamma1", 0.5, 0.6)
    assert driver.is_visible("effect_map") and not driver.is_visible("object_r")
    driver.press_keys("Esc")
    assert driver.is_visible("object_r")


def test_one_click_expands_a_layer_and_escape_returns(driver):
    planes = list_displayed_planes(driver)
    driver.click_widget("layer2_all")
    assert len(driver.find_widget("layer2").image.tiles.visible_indices) == 3 * 24
    driver.press_keys("Esc")
    assert list_displayed_planes(driver) == planes


def test_rewinding_on_the_overview_keeps_the_drawing(driver):
    driver.draw_ellipse()
    items = driver.workspace.context.drawing.items
    driver.open_tab("overview")
    driver.press_keys(",")
    assert driver.iteration == 29
    saved_state = driver.controller.create_snapshot().playback.start.state
    assert saved_state.image_shape == driver.workspace.context.drawing.background.shape
    driver.open_tab("context")
    assert driver.workspace.context.drawing.items == items
    assert driver.iteration == 30


def test_context_branch_follows_a_moved_object():
    workspace = replace(Workspace.create_default(), playback=Playback(False, target_iteration=2))
    pipeline = Pipeline()
    before = pipeline.compute_output(PipelineRequest(workspace)).focus
    index = [box.label for box in workspace.scene.ground_truth].index(before.target.label)
    x = workspace.scene.items[index].x + 12
    moved = workspace.with_input(update_item(workspace.scene, index, x=x))
    after = pipeline.compute_output(PipelineRequest(moved)).focus
    assert after.plane_rankings == before.plane_rankings
    assert abs(after.target.x - x) < 2


def test_context_branch_downsamples_an_image_without_objects():
    workspace = replace(
        make_small_workspace(),
        scene=Scene(np.zeros((200, 400), np.float32)),
        view_state=Workspace.create_default().view_state,
    )
    output = Pipeline().compute_output(PipelineRequest(workspace))
    assert output.focus.target is None
    assert output.field_output.image.shape == (32, 64)
