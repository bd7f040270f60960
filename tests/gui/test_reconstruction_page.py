"""The Reconstruction page in the real window."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels import maximization, optimization, reconstruction
from hnet_viewer.engine.panels.selected_region import find_regions, get_region_image
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.network.forward import compute_features
from tests.engine.small_models import get_small_model
from tests.gui.driver import make_small_workspace


@pytest.fixture
def workspace():
    items = tuple(
        ObjectInstance(load_builtin_class(label), 0, x, 40)
        for label, x in (("duck", 40), ("mug", 120))
    )
    return replace(
        make_small_workspace(),
        model=get_small_model(),
        scene=Scene(np.full((80, 160), 0.4, np.float32), items, has_ground_truth=True),
        view_state=ViewState("tuning", "reconstruction"),
    )


def assert_reconstructions_match(driver, left, seed=0):
    crop = np.rint(255 * driver.workspace.scene.image[8:72, left : left + 64]) / 255
    for analysis, layer in zip(reconstruction.RECONSTRUCTION_ANALYSES, ("C1", "C2"), strict=True):
        expected = hv.reconstruct_image(
            driver.workspace.model, crop, layer, seed, step_count=optimization.STEP_COUNT
        )
        np.testing.assert_array_equal(driver.output.analyses[analysis].value.image, expected)


def test_reconstructions_follow_the_region_sliders_and_seed(launch_window, workspace):
    driver = launch_window(workspace)
    assert driver.find_widget("region_original").note.startswith("duck")
    assert_reconstructions_match(driver, 8)
    driver.click_widget("region_input", (0.8, 0.6))
    assert driver.find_widget("region_original").note.startswith("mug")
    driver.enter_text("gamma1_value", "0.8")
    driver.click_widget("objective_restart")
    assert_reconstructions_match(driver, 88, seed=1)
    driver.drag_mouse("region_input", (0.75, 0.5), (0.6, 0.5), (0.5, 0.5))
    region = driver.workspace.view_state.reconstruction.region
    assert (region.x, region.y, region.height) == pytest.approx((0.5, 0.5, 0.8), abs=0.02)
    assert driver.workspace.with_new_scene(workspace.scene).view_state.reconstruction.region is None


def test_objective_switches_to_maximization_and_attack(launch_window, workspace, monkeypatch):
    driver = launch_window(workspace)
    driver.select_option("objective_choice", "Maximize")
    driver.select_option("objective_unit", "duck 1")
    expected = hv.maximize_unit(workspace.model, "duck", step_count=optimization.STEP_COUNT)
    np.testing.assert_array_equal(
        driver.output.analyses[maximization.analyze_maximization].value.image, expected
    )
    patches = hv.find_top_patches(workspace.model, layer=3, count=1)  # As in the gallery.
    preferred = patches.images[patches.names.index("duck#1")]
    unit_scores = workspace.model.output_layer.score_windows(1, workspace.model.features(preferred))
    assert driver.find_widget("preferred_view").note == f"response {unit_scores[0, 0]:.2f}"
    assert "adversarial example" in driver.find_widget("maximized_image").footnote
    monkeypatch.setattr(optimization, "STEP_COUNT", 60)
    driver.select_option("objective_choice", "Flip")
    assert driver.find_widget("adversarial_image").note.startswith("mug")
    assert driver.find_widget("adversarial_scores").table.summary.startswith("“duck” becomes “mug”")
    driver.select_option("objective_target", "To duck")
    assert "other than 'duck'" in driver.find_widget("adversarial_scores").table.summary


def test_default_region_without_ground_truth_is_independent_of_the_sliders(workspace):
    workspace = workspace.with_input(Scene(workspace.scene.image))
    first, second = (
        find_regions(run_network(workspace.with_values(theta1=theta))).selected
        for theta in (0.3, 0.035)
    )
    assert first == second
    assert min(abs(160 * first.x - x) for x in (40, 120)) < 3


def test_video_pauses_so_that_its_frame_is_reconstructed(launch_window, workspace, tmp_path):
    path, frame = tmp_path / "clip.mp4", np.uint8(255 * workspace.scene.image)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (160, 80), False)
    for shift in range(4):
        writer.write(np.roll(frame, shift, 1))
    writer.release()
    driver = launch_window(workspace)
    inputs = driver.window.services.inputs
    driver.window.documents.open_path(path)
    driver.wait_until(lambda: inputs.video_player and inputs.video_player.is_paused)
    driver.wait_until_idle()
    network_output = driver.output.network_output
    expected = compute_features(get_region_image(network_output), network_output.level.network[:1])
    result = driver.output.analyses[reconstruction.RECONSTRUCTION_ANALYSES[0]].value
    assert driver.workspace.scene.name == "clip.mp4"
    np.testing.assert_array_equal(result.target, expected)
    assert "The video is paused" in driver.find_widget("message").text()
    driver.open_tab("tuning", "cell")
    assert not driver.is_visible("message_bar")
