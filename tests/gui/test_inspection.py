from itertools import pairwise

import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest

from hnet_viewer.gui.panels.image_panel import TilePosition
from hnet_viewer.network.candidates import REJECTION_REASONS

DUCK_POSITION = (372 / 512, 88 / 512)


def get_selected_value(driver):
    cell = driver.workspace.view_state.selection
    planes = driver.output.network_output.get_planes(cell.plane.layer, cell.plane.stage)
    return planes[cell.plane.index, cell.row, cell.column]


def test_tile_is_maximized_and_a_click_shows_the_cell_calculation(driver):
    driver.open_tab("features", "planes")
    driver.double_click("complex1", (2, 0.5, 0.62))
    panel = driver.find_widget("complex1#2")
    assert (panel.size(), list(panel.image.tiles.visible_indices)) == (
        driver.window.panel_area.size(),
        [2],
    )
    driver.click_widget("complex1#2", (2, 0.5, 0.62))
    assert f"= {get_selected_value(driver):.2f}" in " ".join(
        map(str, driver.output.explanation.formulas)
    )
    assert driver.is_visible("inspector")
    driver.press_keys("Esc")
    driver.press_keys("Esc")
    assert driver.is_visible("complex1")
    assert not driver.is_visible("inspector")


def test_side_by_side_layout_is_saved_and_restored(driver, tmp_path):
    driver.window.panel_area.menu_requested.emit("layer2", QPoint())
    driver.trigger_entry(menu := driver.find_widget("panel_menu"), "Side by side")
    menu.close()
    driver.trigger_menu("panels", "Overview", "Inspector")
    driver.trigger_menu("panels", "Context", "Sobel")
    driver.stub_file_dialog(tmp_path / "three.hnet")
    driver.trigger_menu("File", "Save workspace")
    driver.open_tab("overview")
    driver.window.documents.open_path(tmp_path / "three.hnet")
    driver.wait_until_idle()
    assert [driver.find_widget(name).x() > 0 for name in ("layer2", "inspector", "sobel")] == [
        False,
        True,
        True,
    ]


def test_hovering_highlights_plane_inputs_and_links_the_cursor(driver):
    layer_panel, scene_panel = driver.find_widget("layer2"), driver.find_widget("scene")
    QTest.mouseMove(layer_panel, layer_panel.map_to_widget(TilePosition(3 + 1, 0.5, 0.5)).toPoint())
    weights = driver.workspace.model.layers[1].profiles[layer_panel.plane_indices[1]].sum((1, 2))
    assert [strength for *_, strength in driver.find_widget("links").lines] == pytest.approx(
        (weights / weights.max())[list(driver.find_widget("layer1").plane_indices)]
    )
    before = driver.grab_pixels("layer3")
    QTest.mouseMove(
        scene_panel, scene_panel.map_to_widget(TilePosition(0, *DUCK_POSITION)).toPoint()
    )
    assert (driver.grab_pixels("layer3") != before).any()


@pytest.mark.parametrize("page", ["filter", "compete", "pool"])
@pytest.mark.parametrize("layer", "123")
def test_probe_is_moved_stepped_and_played(driver, page, layer):
    driver.open_tab("features", page)
    driver.select_option("probe_layer", layer)
    screenshots = [driver.grab_pixels(f"{page}_calculation")]
    panel = driver.find_widget(f"{page}_output")
    QTest.mouseClick(
        panel, Qt.MouseButton.LeftButton, pos=panel.content_rect.center() + QPoint(0, 40)
    )
    driver.wait_until_idle()
    screenshots.append(driver.grab_pixels(f"{page}_calculation"))
    driver.press_keys(".")
    screenshots.append(driver.grab_pixels(f"{page}_calculation"))
    assert all((a != b).any() for a, b in pairwise(screenshots))
    row = driver.workspace.view_state.probe.point[1]
    driver.press_keys("P", wait=False)
    driver.wait_until(lambda: driver.workspace.view_state.probe.point[1] != row)


def test_peaks_that_pass_all_rules_are_the_detections(driver):
    driver.open_tab("features", "detect")
    for _ in REJECTION_REASONS:
        driver.click_widget("probe_step")
    peaks, passed_counts = driver.find_widget("nms_result").image.source
    remaining = [
        peak
        for peak, count in zip(peaks, passed_counts, strict=True)
        if count == len(REJECTION_REASONS)
    ]
    assert remaining == list(driver.output.network_output.result.detections)
    assert len(peaks) > 3 * len(remaining)


def test_a_detection_is_traced_back_through_one_cell(driver):
    driver.click_widget("detections", DUCK_POSITION)
    driver.click_button_with_text("Trace back")
    assert driver.find_widget("trace_edges").note == "duck"
    before = driver.grab_pixels("trace_edges")
    driver.click_widget("trace_complex2", (0, 0.5, 0.5))
    assert (driver.grab_pixels("trace_edges") != before).any()


def test_sparseness_is_live_on_the_parts_page(driver):
    driver.open_tab("learning", "parts")
    driver.enter_text("parts_w_value", "0.8")
    assert "W 0.80" in driver.find_widget("basis").footnote
    assert "Unconstrained NMF" in driver.find_widget("parts_free").text()


def test_zoom_is_linked_and_one_key_resets_it(driver):
    driver.find_widget("layer1").setFocus()
    driver.press_keys("+")
    assert driver.find_widget("layer3").image.zoom == driver.find_widget("detections").image.zoom
    assert driver.find_widget("detections").image.zoom.span < 1
    driver.press_keys("0")
    assert driver.find_widget("layer3").image.zoom.span == 1


def test_suggested_value_flips_a_simple_cell(driver):
    driver.click_widget("layer1_all")
    driver.click_widget("layer1", (3 * 3 + 1, *DUCK_POSITION))
    before = get_selected_value(driver)
    driver.click_button_with_text("Try")
    assert get_selected_value(driver) == 1 - before


def test_ablating_a_plane_lowers_the_scores(driver):
    best_score = driver.output.network_output.result.detections[0].score
    driver.click_widget("layer1", (1, 0.5, 0.5))
    driver.click_button_with_text("Ablate plane")
    assert not driver.output.network_output.get_planes(0, "complex")[0].any()
    assert driver.output.network_output.result.peaks.scores.max() < best_score


def test_inspector_explains_a_false_negative(driver):
    driver.click_widget("detections", DUCK_POSITION)
    assert driver.find_widget("inspector").title == "Detected: duck"
    driver.drag_slider("theta1", 0.5, 0.3)
    driver.drag_slider("theta3", 0.5, 1)
    assert driver.find_widget("inspector").title == "False negative: duck"
    assert "Below the threshold" in " ".join(driver.output.explanation.sentences)


def test_the_detection_follows_a_dragged_object(driver):
    driver.open_tab("detection")
    driver.drag_mouse("detections", DUCK_POSITION, (0.6, 0.15), (0.5, 0.12))
    duck = next(
        detection
        for detection in driver.output.network_output.result.detections
        if detection.label == "duck"
    )
    assert (duck.x, duck.y) == pytest.approx((256, 61), abs=4)


def test_an_object_is_edited_by_keyboard(driver):
    scene = driver.find_widget("detections")
    scene.setFocus()
    first = driver.workspace.scene.items[0]
    for key in (Qt.Key.Key_N, Qt.Key.Key_Right, Qt.Key.Key_E, Qt.Key.Key_W, Qt.Key.Key_D):
        QTest.keyClick(scene, key)
    item = driver.workspace.scene.items[0]
    assert (item.x, item.angle, item.size, item.view) == (first.x + 1, 5, 68, first.view + 1)


def test_a_single_patch_shows_class_scores(driver):
    driver.select_input("Single patch")
    driver.open_tab("detection")
    assert driver.find_widget("class_scores").title == "Classified as duck"


def test_baseline_is_constant_while_the_live_side_updates(driver):
    driver.press_keys("Ctrl+P")
    baseline, live = driver.grab_pixels("a_planes"), driver.grab_pixels("b_planes")
    driver.drag_slider("sigma1", 0.5, 1)
    assert (driver.grab_pixels("a_planes") == baseline).all()
    assert (driver.grab_pixels("b_planes") != live).any()
    assert "σ₁" in driver.find_widget("about").get_document().toPlainText()
    driver.click_widget("difference")
    assert driver.find_widget("difference_planes").image.pixels.std() > 0


def test_a_model_without_the_maximized_plane_shows_its_last(driver):
    driver.open_tab("features", "planes")
    driver.double_click("simple2", (12, 0.5, 0.5))
    driver.select_option("models", "Paper")
    assert list(driver.find_widget("simple2#12").image.tiles.visible_indices) == [9]
