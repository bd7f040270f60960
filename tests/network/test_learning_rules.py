"""Learning rules that the user registers."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.network.training.dictionary_learning import MAX_ITERATIONS
from hnet_viewer.network.training.factorization import RULES

OBJECTS = load_builtin_objects().select_classes(["mug", "duck"]).subsample_views(2)
LOAD_SCRIPT = """
import sys
import hnet_viewer as hv
try:
    hv.Model.load(sys.argv[1])
except hv.InputError as error:
    print(error)
hv.register_learning_rule("custom", lambda V, initial_W: initial_W)
print(hv.Model.load(sys.argv[1]).fingerprint)
"""

pytestmark = pytest.mark.usefixtures("minimal_schedule")


@pytest.fixture(autouse=True)
def unregister_custom_rule():
    yield
    RULES.pop("custom", None)


def select_first_patches(v, initial_w):
    return v[:, : initial_w.shape[1]]


def train_with_rule(function, **options):
    hv.register_learning_rule("custom", function)
    return hv.train(OBJECTS, recipe=replace(hv.RECIPES["paper"], rule="custom"), **options)


def test_the_normalized_columns_of_w_become_the_profiles():
    steps = []
    model = train_with_rule(select_first_patches, watch=steps.append)
    patches = steps[0].samples.reshape(8, -1)
    expected = patches / np.linalg.norm(patches, axis=1, keepdims=True)
    np.testing.assert_allclose(model.layers[1].profiles[:8].reshape(8, -1), expected, atol=1e-6)
    assert len(steps) == 1 and "rule='custom'" in repr(model.recipe)


def test_an_endless_generator_is_stopped_and_each_iteration_is_recorded():
    def iterate_in_place(v, w):
        while True:
            w += select_first_patches(v, w)
            yield w

    profiles = train_with_rule(iterate_in_place).history.profiles
    assert len(profiles) == MAX_ITERATIONS and not np.allclose(profiles[0], profiles[-1])


def test_a_refit_passes_a_copy_of_the_current_profiles_to_the_latest_function():
    def overwrite_arguments(v, w):
        reversed_w = w[:, ::-1].copy()
        v[:], w[:] = 0, 0
        return reversed_w

    model = train_with_rule(select_first_patches)
    profiles = model.layers[1].profiles.copy()
    hv.register_learning_rule("custom", overwrite_arguments)
    refitted = hv.refit(model.with_parameters(gamma1=0.6))
    np.testing.assert_allclose(refitted.layers[1].profiles, profiles[::-1], atol=1e-6)
    np.testing.assert_array_equal(model.layers[1].profiles, profiles)


def test_a_file_loads_in_another_process_only_after_registration(tmp_path):
    model, path = train_with_rule(select_first_patches), tmp_path / "custom.hmodel"
    model.save(path)
    output = subprocess.check_output([sys.executable, "-c", LOAD_SCRIPT, path], text=True)
    message, fingerprint = output.splitlines()
    assert "rule='custom'" in message and "hv.register_learning_rule" in message
    assert "damaged" not in message and fingerprint == model.fingerprint


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v, w: None, r"shape \(100, 10\), got NoneType"),
        (lambda v, w: (w, w.T @ v), "got tuple"),
        (lambda v, w: w.T, r"got float64 of shape \(10, 100\)"),
        (lambda v, w: 1j * w, "got complex128"),
        (lambda v, w: np.nan * w, "finite .* got nan"),
        (lambda v, w: 0 * w, "not all zero"),
        (lambda v, w: iter(()), "at least once"),
    ],
)
def test_an_invalid_result_raises_input_error(function, message):
    with pytest.raises(hv.InputError, match=f"learning rule 'custom' must .*{message}"):
        train_with_rule(function)


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("pca", select_first_patches, "built-in rule"),
        ("", select_first_patches, "name must be"),
        ("a,b", select_first_patches, "name must be"),
        ("custom", None, "function must be callable"),
    ],
)
def test_an_invalid_registration_leaves_the_rules_unchanged(name, function, message):
    rules = dict(RULES)
    with pytest.raises(hv.InputError, match=message):
        hv.register_learning_rule(name, function)
    assert rules == RULES


def test_a_recipe_rejects_an_unregistered_rule():
    with pytest.raises(hv.InputError, match=r"hv\.register_learning_rule, got 'custom'"):
        replace(hv.RECIPES["paper"], rule="custom")
