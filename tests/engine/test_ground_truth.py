"""Ground-truth labels resolve correctly for both the renamed and the original model."""

from dataclasses import replace

import pytest

from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.ground_truth import resolve_class_label, resolve_ground_truth
from hnet_viewer.engine.state.scenes import generate_scene, switch_model
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model

DEFAULT_WORKSPACE = Workspace.create_default()


@pytest.fixture(scope="module")
def renamed_model():
    return DEFAULT_WORKSPACE.model.renamed("mug", "beaker").renamed("beaker", "cup")


def get_true_positive_labels(model, scene):
    matches = run_network(replace(DEFAULT_WORKSPACE, model=model, scene=scene)).detection_matches
    assert not matches.false_negatives and not matches.false_positives
    return {
        (round(ground_truth.x), ground_truth.label) for _, ground_truth in matches.true_positives
    }


def test_true_positive_is_preserved_by_rename(renamed_model, tmp_path):
    renamed_model.save(tmp_path / "renamed.hmodel")
    assert (344, "cup") in get_true_positive_labels(
        Model.load(tmp_path / "renamed.hmodel"), DEFAULT_WORKSPACE.scene
    )
    assert switch_model(DEFAULT_WORKSPACE, renamed_model).scene is DEFAULT_WORKSPACE.scene


def test_two_classes_can_swap_their_names(renamed_model):
    swapped = renamed_model.renamed("duck", "mug").renamed("cup", "duck")
    assert {(344, "duck"), (372, "mug")} <= get_true_positive_labels(
        swapped, DEFAULT_WORKSPACE.scene
    )


def test_a_scene_of_the_renamed_model_fits_the_original(renamed_model):
    scene = generate_scene(renamed_model, renamed_model.objects.select_classes(["cup"]), seed=0)
    assert {box.label for box in resolve_ground_truth(scene, DEFAULT_WORKSPACE.model)} == {"mug"}


def test_dataset_annotations_are_resolved(renamed_model):
    boxes = tuple(GroundTruthBox(label, 50, 50, 30, 1) for label in ("mug", "cup", "duck", "sofa"))
    resolved = resolve_ground_truth(
        Scene(DEFAULT_WORKSPACE.scene.background, annotations=boxes), renamed_model
    )
    assert [box.label for box in resolved] == ["cup", "cup", "duck", "sofa"]


def test_a_new_class_may_take_the_old_name(renamed_model):
    *entries, last = renamed_model.objects.objects
    objects = ObjectSet("test", (*entries, new_mug := replace(last, label="mug")))
    model = replace(renamed_model, labels=objects.labels, objects=objects)
    assert resolve_class_label(new_mug, model) == "mug"
    assert resolve_class_label(DEFAULT_WORKSPACE.scene.items[-1].object_class, model) == "cup"
