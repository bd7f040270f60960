from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hnet_viewer.data.scene.items import Shape
from hnet_viewer.engine.state.gestures import add_item
from hnet_viewer.engine.state.scenes import (
    build_error_scene,
    create_instance,
    generate_scene,
    switch_model,
)
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model
from tests.engine.test_documents import WORKSPACE_PATH
from tests.formats import FIXTURE_DIRECTORY


def test_a_new_model_replaces_a_sample_scene_but_never_a_painted_one():
    model, sample = Workspace.load(WORKSPACE_PATH).model, Workspace.create_default()
    assert {box.label for box in switch_model(sample, model).scene.ground_truth} == set(
        model.labels
    )
    painted = replace(sample, scene=add_item(sample.scene, Shape("ellipse", 50, 50, 20)))
    assert switch_model(painted, model).scene is painted.scene


def test_photographed_class_is_placed_at_its_trained_size():
    model = Model.load(FIXTURE_DIRECTORY / "every-field-2.hmodel")
    expected = {
        "duck": 64,
        "car": 64,
        "eye": pytest.approx(4 * model.output_layer.resolved_box_sizes[2].max(), abs=1),
    }
    assert expected["eye"] != 64
    instances = [*generate_scene(model, seed=0).items, create_instance(model, 2, 100, 100)]
    assert [instance.size for instance in instances] == [
        expected[instance.object_class.label] for instance in instances
    ]


def test_error_box_of_zero_height_is_selected_at_its_center():
    image = np.zeros((40, 60), np.float32)
    sample = SimpleNamespace(name="a.png", image=lambda: image, boxes=())
    error = SimpleNamespace(sample=sample, label="duck", box=(10, 20, 30, 20))
    assert build_error_scene(error)[1] == ObjectSelection("duck", 20, 20)
