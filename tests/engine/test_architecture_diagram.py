from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels.architecture import Supervision, build_diagram
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.pipeline.object_window import find_object_window
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.explain import Cell, receptive_field
from tests.engine.small_models import get_small_model


def find_duck_window(model):
    duck = ObjectInstance(load_builtin_class("duck"), 0, 120, 100)
    scene = Scene(np.full((224, 256), 0.5, np.float32), (duck,), has_ground_truth=True)
    workspace = replace(Workspace.create_default(), model=model).with_new_scene(scene)
    return find_object_window(run_network(workspace))


def create_irregular_model():
    """Return a model with a stride of 3, max pooling and a rectangular window."""
    model = get_small_model().with_parameters(sigma1=7)
    layer1, layer2, units = model.layers
    units = replace(units, profiles=units.profiles[..., :9, :12])
    return replace(model, layers=(replace(layer1, stride=3, pooling="max"), layer2, units))


@pytest.mark.parametrize("create_model", [get_small_model, create_irregular_model])
def test_diagram_matches_the_activations_and_receptive_fields(create_model):
    window = find_duck_window(model := create_model())
    diagram, level = build_diagram(model, window), window.level
    stages = (0, "simple"), (0, "complex"), (1, "simple"), (1, "complex"), (2, "response")
    for column, (layer, stage) in zip(diagram.stages[1:], stages, strict=True):
        _, height, width = getattr(level.layers[layer], stage).shape
        cell = Cell(layer, stage, 0, height // 2, width // 2)
        x0, y0, x1, y1 = receptive_field(level, cell).pixels
        assert column.field_size == pytest.approx(
            (level.scale * (x1 - x0), level.scale * (y1 - y0)), abs=0.5
        )
    assert min(np.subtract(diagram.image.shape[::-1], diagram.stages[-1].field_size)) > 0
    assert diagram.stages[0].planes[0].shape == model.window_shape
    c2 = window.crop_planes(level.layers[1].complex, level.get_cell_stride())
    assert diagram.stages[4].size_text == f"24 planes, {c2.shape[2]}×{c2.shape[1]}"
    for label, score in diagram.class_scores:
        unit_scores = model.output_layer.score_windows(model.labels.index(label), c2[None])
        assert score == pytest.approx(unit_scores.max(), abs=1e-3)


@pytest.mark.parametrize(
    ("rule", "expected"), [("nmfsc", Supervision.UNSUPERVISED), ("random", Supervision.FIXED)]
)
def test_layer_2_counts_as_learned_unless_its_kernels_are_random(rule, expected):
    model = replace(get_small_model(), recipe=replace(get_small_model().recipe, rule=rule))
    diagram = build_diagram(model, find_duck_window(model))
    assert diagram.stages[3].supervision is expected
    assert diagram.class_scores[0][0] == "duck"
