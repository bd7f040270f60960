"""The public API of `import hnet_viewer as hv`."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.scene.items import paste_view


@pytest.fixture(scope="module")
def image():
    """Return an image with a duck whose 64×64 window starts at column 100 and row 20."""
    image = np.full((120, 200), 0.3, np.float32)
    paste_view(image, load_builtin_objects().select_classes(["duck"]).objects[0].views[69], 132, 52)
    return image


def test_import_does_not_load_qt():
    script = "from hnet_viewer import *; import sys; print([n for n in sys.modules if 'Qt' in n])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_model_detects_and_classifies(image):
    model = hv.Model.default()
    result = model.run(image)
    best, prediction = result.detections[0], model.classify(image[20:84, 100:164])
    assert (best.label, prediction.label, prediction.rejected) == ("duck", "duck", False)
    assert (best.x, best.y) == pytest.approx((132, 52), abs=3)
    assert result.layers[0].response.shape == result.layers[0].simple.shape == (6, 120, 200)
    assert len(result.layers[1].complex) == len(model.layers[1].profiles)
    assert len(result.layers[2].complex) == len(model.labels)
    assert model.with_parameters(gamma1=0.1).parameters.gamma1 == 0.1 != model.parameters.gamma1


@pytest.mark.parametrize(
    "convert",
    [
        np.float64,
        np.asfortranarray,
        lambda image: np.uint8((255 * image).round()),
        lambda image: np.dstack([image] * 3)[..., ::-1],
        lambda image: np.broadcast_to(image, image.shape),
    ],
)
def test_both_models_accept_any_dtype_and_layout(image, convert):
    image = (255 * image).round() / 255
    actual, expected = (hv.Model.default().run(a).detections[0] for a in (convert(image), image))
    assert (actual.x, actual.score) == pytest.approx((expected.x, expected.score), abs=0.05)
    fields = [hv.ContextField(a) for a in (convert(image), image)]
    for field in fields:
        field.step(3)
    np.testing.assert_allclose(fields[0].g, fields[1].g, atol=1e-6)


@pytest.mark.parametrize(
    ("array", "cause"), [(np.full((70, 70), np.nan), "NaN"), (np.zeros((3, 70, 70)), "shape")]
)
def test_entry_points_reject_invalid_arrays(array, cause):
    model = hv.Model.default()
    for entry_point in (model.run, model.classify, hv.ContextField, hv.view):
        with pytest.raises(hv.InputError, match=cause):
            entry_point(array)


MATRIX = np.random.default_rng(0).random((8, 12))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (hv.train, ["built-in"]),
        (hv.refit, [None]),
        (hv.teach, [None, MATRIX, (0, 0, 8, 8), "a"]),
        (hv.teach_views, [None, [], "a"]),
        (hv.correct, [None, MATRIX, (0, 0, 8, 8), "a", True]),
        (hv.evaluate, [None, "built-in"]),
        (hv.read_dataset, ["built-in"]),
        (hv.nmfsc, [MATRIX]),
        (hv.ContextField.settle, [None]),
    ],
)
def test_progress_defaults_to_none_and_is_validated(function, arguments):
    assert inspect.signature(function).parameters["progress"].default is None
    with pytest.raises(hv.InputError, match=r"progress must be True, False, None or .* got 'bar'"):
        function(*arguments, progress="bar")


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress_bar_is_shown_only_for_true(image, capsys, progress):
    hv.nmfsc(MATRIX, 2, progress=progress)
    hv.ContextField(image[20:84, 100:164]).settle(progress)
    hv.evaluate(hv.Model.default(), {"duck": [image]}, progress)
    stdout, stderr = capsys.readouterr()
    assert not stdout
    assert stderr.count("  0% |") >= 3 if progress else not stderr


def test_progress_callback_can_cancel():
    def cancel_training(fraction, activity):
        raise hv.Cancelled(activity)

    with pytest.raises(hv.Cancelled, match="Iteration 1,"):
        hv.nmfsc(MATRIX, 2, None, None, 0, cancel_training)


def test_progress_bar_is_erased_after_an_error(capsys):
    with pytest.raises(hv.InputError):
        hv.nmfsc(-MATRIX, progress=True)
    assert capsys.readouterr().err.endswith(" \r")
