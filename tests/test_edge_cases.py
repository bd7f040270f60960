"""Edge cases that would otherwise fail silently."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.cli import main
from hnet_viewer.data.object_set import load_builtin_class, load_builtin_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.engine.workspace import TopDownTransform
from hnet_viewer.experiments.experiment_data import ExperimentData
from hnet_viewer.network.layers import build_input_layer
from tests.formats import FIXTURE_DIRECTORY


def run_python(script, directory=None, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], cwd=directory, env=os.environ | environment, check=True,
        capture_output=True, text=True, timeout=200,
    ).stdout.strip()  # fmt: skip


def test_experiment_requires_a_test_image():
    with pytest.raises(hv.InputError, match="at least 2 images per class"):
        ExperimentData.from_sources(load_builtin_objects().subsample_views(1))


@pytest.mark.parametrize("recipe", hv.RECIPES)
def test_training_images_with_small_objects_are_classified(tmp_path, recipe):
    for label in ("duck", "robot", "house"):
        (tmp_path / label).mkdir()
        for view in (64, 68):
            canvas = np.ones((300, 400), np.float32)
            paste_view(
                canvas, load_builtin_class(label).views[view] // np.uint8([2, 1]), 130, 170, 100
            )
            Image.fromarray(np.uint8(255 * canvas)).save(tmp_path / label / f"{view}.png")
    model = hv.train(tmp_path, recipe=recipe)
    for path in tmp_path.glob("*/*"):
        prediction = model.classify(hv.read_image(path))
        assert (prediction.label, prediction.rejected) == (path.parent.name, False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uint8_and_float_images_give_the_same_field(dtype):
    image = np.uint8(255 * hv.sample_photograph("cat")[:40, :50])
    image[0, :2] = 0, 255  # Floats are normalized to their own range.
    fields = [hv.ContextField(array, contrast=0.05) for array in (image, image.astype(dtype))]
    np.testing.assert_allclose(*(field.v for field in fields), atol=1e-7)


def test_refit_keeps_a_custom_first_layer():
    model = hv.Model.load(FIXTURE_DIRECTORY / "model-1.hmodel")
    custom_layer = build_input_layer(model.layers[0].profiles[::-1] * 1.1)
    model = replace(model, layers=(custom_layer, *model.layers[1:]))
    assert hv.refit(model).layers[0] is custom_layer
    with pytest.raises(hv.InputError, match="custom kernels"):
        model.with_parameters(wavelength=7)


@pytest.mark.parametrize("objects", [np.zeros((3, 8, 8)), {"a": 1}, 7, None])
def test_training_rejects_invalid_objects(objects):
    with pytest.raises(hv.InputError):
        hv.train(objects)


@pytest.mark.parametrize("values", [{"scale": 0}, {"angle": 1e300}, {"shift": (1e300, 0)}])
def test_out_of_range_top_down_transform_is_rejected(values):
    with pytest.raises(hv.InputError):
        TopDownTransform(**values)


def test_render_context_view_uses_the_input_image(tmp_path, monkeypatch):
    Image.fromarray(np.eye(30, 50, dtype=np.uint8) * 255).save(path := tmp_path / "line.png")
    rendered_workspaces = []
    monkeypatch.setattr(
        "hnet_viewer.gui.launch.render_figure",
        lambda figure, *_: rendered_workspaces.append(figure.workspace),
    )
    assert main(["render", str(path), "--view", "context", "-o", str(tmp_path / "a.png")]) == 0
    np.testing.assert_array_equal(rendered_workspaces[0].playback.start.state.v, np.eye(30, 50))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_process_restarts_the_thread_pool():
    script = """
import multiprocessing, threading
from hnet_viewer.compute.parallel import parallel_map
def wait_at_barrier(_):
    barrier = threading.Barrier(2)
    return sorted(parallel_map(lambda _: barrier.wait(20), range(2)))
wait_at_barrier(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(wait_at_barrier, [0]))
"""
    assert run_python(script, HNET_THREADS="2") == "[[0, 1]]"


def test_non_integer_thread_count_error_names_the_variable():
    script = """
import hnet_viewer as hv
try:
    import hnet_viewer.compute.parallel
except hv.InputError as error:
    print(error)
"""
    assert "HNET_THREADS must be an integer, got 'all'" in run_python(script, HNET_THREADS="all")


def test_package_imports_with_jit_disabled():
    script = "from hnet_viewer import *; import hnet_viewer.cli.parsing; print(Model.default())"
    assert run_python(script, NUMBA_DISABLE_JIT="1").startswith("<Model")
