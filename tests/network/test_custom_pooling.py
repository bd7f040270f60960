"""A registered pooling function works wherever a built-in one does."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hnet_viewer as hv
from hnet_viewer import storage
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.pipeline.executor import Pipeline, PipelineRequest
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.explain import Cell, explain_cell
from tests.network import reference

IMAGE = reference.make_texture(70, 90)


@pytest.fixture(scope="module", autouse=True)
def registered_functions():
    hv.register_pooling("average", lambda cells, weights: cells @ weights)
    hv.register_pooling(
        "numpy-max", lambda cells, weights: (cells * weights).max(1) / weights.max()
    )
    yield
    del POOLING_METHODS["average"], POOLING_METHODS["numpy-max"]


def build_model(pooling, stride=2):
    model = reference.build_random_model().with_parameters(theta2=0.1)
    layers = (replace(layer, pooling=pooling, stride=stride) for layer in model.layers[:2])
    return replace(model, layers=(*layers, model.output_layer))


@given(st.integers(1, 60), st.integers(1, 60), st.floats(1, 9), st.integers(1, 4))
def test_numpy_max_pooling_equals_the_builtin(height, width, sigma, stride):
    images = [reference.make_texture(height, width, seed) for seed in range(2)]
    actual, expected = (
        build_model(name, stride).with_parameters(sigma1=sigma) for name in ("numpy-max", "max")
    )
    np.testing.assert_allclose(
        *(model.run(images[1]).layers[0].complex for model in (actual, expected)), atol=1e-6
    )
    np.testing.assert_allclose(
        actual.features(images)[1], actual.run(images[1]).layers[1].complex, atol=1e-6
    )


@pytest.mark.parametrize("recipe", hv.RECIPES)
def test_model_trains_saves_and_detects(recipe, minimal_schedule, tmp_path):
    objects = load_builtin_objects().select_classes(["duck", "robot"]).subsample_views(3)
    hv.train(objects, recipe=replace(hv.RECIPES[recipe], pooling="average")).save(tmp_path / "m")
    model, image = hv.Model.load(tmp_path / "m"), np.zeros((128, 160), np.float32)
    assert [layer.pooling for layer in model.layers[:2]] == ["average"] * 2
    image += model.recipe.background_gray
    paste_view(image, objects.objects[0].views[0], 80, 64)
    best = model.with_parameters(theta3=0.1).detect(image)[0]
    assert best.label == objects.labels[0]
    assert (best.x, best.y) == pytest.approx((80, 64), abs=8)


def test_complex_cell_is_explained():
    model = build_model("average")
    terms = explain_cell(model.run(IMAGE).levels[0], Cell(0, "complex", 1, 9, 8))
    assert 0 < terms.value == pytest.approx(terms.total)
    view_state = ViewState(selection=PlaneCell(PlaneRef(0, "complex", 1), 9, 8))
    workspace = replace(
        Workspace.create_default(), model=model, scene=Scene(IMAGE), view_state=view_state
    )
    explanation = Pipeline().compute_output(PipelineRequest(workspace, {})).explanation
    assert "average(S, G)" in str(explanation.formulas) and explanation.tanh_input is None


def test_loading_in_a_new_process_names_the_unregistered_function(tmp_path):
    model = build_model("average")
    model.save(tmp_path / "a.hmodel")
    workspace = replace(Workspace.create_default(), model=model)
    storage.save_document(tmp_path / "a.hnet", "workspace", workspace)
    script = """
import hnet_viewer as hv
from hnet_viewer.engine.state.file_loading import load_file
from pathlib import Path
import sys
for load, path in zip((hv.Model.load, load_file), sys.argv[1:]):
    try:
        load(Path(path))
    except hv.InputError as error:
        print(error)
"""
    paths = [tmp_path / "a.hmodel", tmp_path / "a.hnet"]
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    for path, line in zip(paths, output.splitlines(), strict=True):
        assert line.startswith(f"{path}: requires pooling='average', which is not registered")
        assert "hv.register_pooling" in line


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("max", np.dot, "must differ from the built-in"),
        ("<b>", np.dot, "letters, digits"),
        ("invalid", 3, "must be callable"),
        ("invalid", lambda cells, _: cells.mean(), r"must return shape \(17,\)"),
        ("invalid", lambda cells, _: cells.sum(1), "from 0 to 1, got 0 to 16"),
        ("invalid", lambda cells, _: np.full(len(cells), np.nan), "from 0 to 1, got nan"),
    ],
)
def test_invalid_registration_is_rejected(name, function, message):
    previous = dict(POOLING_METHODS)
    with pytest.raises(hv.InputError, match=message):
        hv.register_pooling(name, function)
    assert previous == POOLING_METHODS
