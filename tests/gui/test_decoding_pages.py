"""The decoding and ablation pages, through the window."""

from PIL import Image
from PyQt6.QtCore import QPointF, Qt

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.engine.captions import list_live_captions
from hnet_viewer.engine.panels.decoding import analyze_decoding
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments import ablation


def test_decoding_page_follows_its_controls(driver, qtbot):
    driver.open_tab("tuning", "decoding")
    driver.drag_slider("decoding_shift", 0.4, 0.9)
    driver.drag_slider("gamma1", 0.5, 0.2)
    workspace = driver.workspace
    shift = workspace.view_state.decoding.variation.shift
    assert shift > 10
    objects = load_builtin_objects().select_test_views().select_classes(["mug", "spaceship"])
    stimuli = hv.create_varied_stimuli(objects, shift=shift, images_per_class=4)
    result = driver.output.analyses[analyze_decoding].value
    expected = hv.measure_similarity(workspace.model, stimuli.images)["C1"].matrix
    assert (result.similarities["C1"].matrix == expected).all()
    assert result.has_trained_classes
    plot = driver.find_widget("decoding_accuracy")
    accuracies = hv.decode_layers(workspace.model, stimuli.images, stimuli.labels)
    assert plot.lines[-1].getData()[1].tolist() == list(accuracies.values())
    (caption,) = list_live_captions(workspace, driver.output.request.results, 0)
    assert f"shift {shift}" in caption.format_text()

    before, view = driver.grab_pixels("decoding_similarity"), plot.view
    position = view.mapFromScene(view.view_box.mapViewToScene(QPointF(1, 0.5)))
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    driver.wait_until_idle()
    assert driver.find_widget("decoding_stage").currentText() == "S¹"
    assert (driver.grab_pixels("decoding_similarity") != before).any()


def test_a_loaded_dataset_is_decoded_on_the_same_page(driver, launch_window, tmp_path):
    for entry in load_builtin_objects().subsample_views(3).objects[6:8]:
        (directory := tmp_path / "toys" / entry.label).mkdir(parents=True)
        for index, view in enumerate(entry.views):
            Image.fromarray(view[::-1]).save(directory / f"{index}.png")
    driver.open_tab("tuning", "decoding")
    driver.window.services.trainer.load_training_objects(tmp_path / "toys")
    driver.wait_until_idle()
    assert driver.find_widget("decoding_embedding").note == "car / duck"
    # The labels are those of built-in objects, but the images are not.
    assert not driver.output.analyses[analyze_decoding].value.has_trained_classes
    assert "toys" in driver.find_widget("decoding_accuracy").title

    driver.workspace.save(tmp_path / "toys.hnet")
    reopened = launch_window(Workspace.load(tmp_path / "toys.hnet"))
    panel = reopened.find_widget("decoding_embedding")
    assert panel.image is None and "'toys' is not loaded" in panel.placeholder
    assert reopened.find_widget("decoding_objects").text() == "Objects: toys"
    (caption,) = list_live_captions(reopened.workspace, reopened.output.request.results, 0)
    assert "toys (not loaded)" in caption.format_text()


def test_clicking_a_plane_ablates_it_and_marks_the_curve(driver):
    driver.open_tab("tuning", "ablation")
    driver.click_widget("ablation_planes1", (3, 0.5, 0.5))
    model, planes = driver.workspace.model, driver.workspace.ablated_planes
    assert planes == {(0, 3)}
    expected = ablation.measure_accuracies(model, ablation.create_patches(model), planes)
    assert driver.find_widget("ablation_curve1")._content.diamonds == [(1, y) for y in expected]
    assert not driver.find_widget("ablation_curve2")._content.diamonds
    driver.click_widget("ablation_planes2", (6, 0.5, 0.5))
    expected = ablation.measure_accuracies(model, ablation.create_patches(model), planes | {(1, 6)})
    row = driver.find_widget("ablation_result").table.rows[-1]
    assert row == ("2 planes", *(f"{value:.0%}" for value in expected))
    driver.click_widget("restore_planes")
    assert not driver.workspace.ablated_planes
    assert not driver.find_widget("ablation_curve1")._content.diamonds


def test_ablation_page_renders_no_images_for_a_parameter_change(driver, monkeypatch):
    monkeypatch.setattr("hnet_viewer.engine.pipeline.worker.clear_transient_caches", lambda: None)
    driver.open_tab("tuning", "ablation")
    monkeypatch.delattr(ablation, "create_patches")  # A call would raise.
    driver.controller.apply_edit(driver.workspace.with_values(gamma1=0.2))
    driver.wait_until_idle()
    assert len(driver.output.analyses) == 3
    assert all(output.value for output in driver.output.analyses.values())
