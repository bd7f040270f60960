import shutil

import numpy as np
import pytest

import hnet_viewer as hv


def test_a_trained_model_detects_its_objects(run_cli, objects_directory):
    result = run_cli("train objects -o own.hmodel --views 2")
    assert (result.status, result.out) == (0, [])
    assert "2 classes, 8 images" in "".join(result.err)
    assert run_cli("detect scene.png --model own.hmodel").out[1].split()[0] == "Ente"


def test_training_on_a_zip_equals_the_python_api_on_its_directory(
    run_cli, objects_directory, working_directory
):
    shutil.make_archive("objects", "zip", ".", "objects")
    (working_directory / "photos").mkdir()
    shutil.copy("corner.png", "photos")
    run_cli(
        "train objects.zip -o own --backgrounds photos --recipe paper --views 3 --seed 5 --sigma1 3"
    )
    expected = hv.train(
        objects_directory, "photos", "paper", seed=5, views=3, parameters={"sigma1": 3}
    )
    model = hv.Model.load("own")
    assert (model.labels, model.parameters) == (("Ente", "Würfel"), expected.parameters)
    np.testing.assert_array_equal(model.layers[2].profiles, expected.layers[2].profiles)


def test_tilt_and_mirror_flags_set_the_recipe(run_cli, run_failing_cli, objects_directory):
    run_cli("train objects -o own --recipe paper --tilt 0 --mirror")
    recipe = hv.Model.load("own").recipe
    assert (recipe.tilt, recipe.mirror) == (0, True)
    assert "tilt must be" in run_failing_cli("train objects -o other --tilt 90")


@pytest.mark.parametrize("output", ["objects/Ente/1.png", "scene.png"])
def test_a_model_never_overwrites_a_training_image(run_failing_cli, objects_directory, output):
    assert "is an input" in run_failing_cli(f"train objects --backgrounds . -o {output}")


def test_ctrl_c_preserves_the_existing_model(
    run_cli, objects_directory, working_directory, monkeypatch
):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("hnet_viewer.cli.commands.train.train", raise_interrupt)
    (objects_directory / "own.hmodel").write_text("old")
    result = run_cli("train objects -o objects/own.hmodel")
    assert (result.status, result.err) == (130, [])
    assert (objects_directory / "own.hmodel").read_text() == "old"
