from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels import illusions, manipulations
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.state.reconstruction_settings import ImageRegion, ReconstructionSettings
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.robustness import create_trials


def run_analysis(analysis, workspace):
    *_, (_, value) = analysis(run_network(workspace), JobResults()).iter_steps()
    return value


def test_scores_equal_those_of_detection_in_the_manipulated_scene():
    workspace = Workspace.create_default()
    workspace = replace(workspace, view_state=ViewState(selection=ObjectSelection("duck", 370, 90)))
    response = run_analysis(manipulations.analyze_object, workspace)
    assert workspace.model.labels[response.class_index] == "duck"
    for index, name in ((0, "none"), (1, "negative"), (4, "silhouette"), (5, "outline")):
        image = workspace.scene.with_effects(manipulation=name).image[8:168, 292:452]
        c3 = workspace.model.run(image).layers[2].complex[response.class_index]
        assert response.scores[index] == pytest.approx(c3.max(), abs=0.02)
    assert response.scores[2:4].max() < workspace.model.parameters.theta3 < response.scores[0]


def test_trial_scores_equal_those_of_separate_forward_passes():
    workspace = Workspace.create_default()
    results = run_analysis(manipulations.analyze_trials, workspace)
    trials = create_trials(workspace.model, None, manipulations.TRIAL_COUNT, 0)
    for trial, scores in zip(trials, results.scores, strict=True):
        image = Scene(trial.background.copy(), (trial.instance,)).image
        (detection,) = workspace.model.run(image).detections
        assert scores[:2] == pytest.approx([detection.score] * 2, abs=0.02)
    assert results.is_correct[:, :2].all()


def test_the_selected_region_of_a_photograph_is_manipulated():
    image = hv.sample_photograph("cat")[:256, :256].copy()
    view_state = ViewState(
        reconstruction=ReconstructionSettings(region=ImageRegion(0.375, 0.625, 0.25))
    )
    workspace = replace(Workspace.create_default(), scene=Scene(image), view_state=view_state)
    response = run_analysis(manipulations.analyze_object, workspace)
    stimuli = response.stimuli
    assert not response.is_class_known
    np.testing.assert_array_equal(stimuli[0, 16:80, 16:80], image[128:192, 64:128])
    assert 0.05 < stimuli[4, 16:80, 16:80].mean() < 0.95


def test_edge_activities_equal_those_of_a_forward_pass():
    workspace = Workspace.create_default()
    activities = run_analysis(illusions.analyze_network, workspace).edge_activities
    plane = workspace.model.get_plane_names(0).index("90°")
    for actual, build_scene in zip(activities, hv.ILLUSIONS.values(), strict=True):
        simple = workspace.model.run(build_scene().image).layers[0].simple
        assert actual[0] == pytest.approx(simple[plane, 56:72, 31:33].mean())
    real, kanizsa, control, *_ = activities
    assert real[0] == 1 and kanizsa == pytest.approx(control, abs=0.02)


def test_the_page_follows_its_controls_and_the_sliders(driver):
    def get_response():
        return driver.output.analyses[manipulations.analyze_object].value

    driver.open_tab("tuning", "manipulations")
    before, pixels = get_response(), driver.grab_pixels("manipulated_features")
    driver.drag_slider("gamma1", 0.5, 0.95)
    assert get_response().stimuli is before.stimuli
    assert get_response().scores[0] < before.scores[0]
    driver.select_option("manipulation_stage", "C²")
    assert "C²" in driver.find_widget("manipulated_features").title
    assert not np.array_equal(driver.grab_pixels("manipulated_features"), pixels)
    driver.click_widget("region_input", (0.73, 0.17))
    assert driver.find_widget("manipulated_scores").title == "Score of “duck”"
    driver.click_widget("region_input", (0.5, 0.5))
    assert driver.find_widget("manipulated_scores").title == "Unlabeled region"
    assert np.ptp(get_response().stimuli[4]) > 0.5  # The silhouette is not empty.
    assert len(driver.find_widget("manipulated_accuracy").table.rows) == 7
    driver.select_option("manipulation_stimuli", "Illusory")
    real, kanizsa, *_ = (row[1] for row in driver.find_widget("illusion_distances").table.rows)
    assert float(real) < 1 < 8 < float(kanizsa)
    assert "is not completed" in driver.find_widget("illusion_distances").table.summary


def test_scene_editor_opens_beside_the_scene(driver):
    driver.open_tab("detection")
    button, panel = driver.find_widget("edit_scene"), driver.find_widget("detections")
    button.menu().popup(button.mapToGlobal(button.rect().bottomLeft()))
    left = button.menu().x()
    button.menu().close()
    assert left >= panel.mapToGlobal(panel.content_rect.topRight()).x()
