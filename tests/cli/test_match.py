import json

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.context.matching.library import get_builtin_images
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.data.scene.scene import Scene
from tests.cli.manual import read_code_blocks


def test_prints_label_and_pose_of_builtin_objects_and_shapes(run_cli):
    Image.open("scene.png").rotate(-90, expand=True).save("rotated.png")
    result = run_cli("match rotated.png corner.png")
    assert (result.status, result.err) == (0, [])
    assert result.out[::2] == ["rotated.png: 1 matched", "corner.png: 1 matched"]
    label, *tokens = result.out[1].split()
    assert label == "duck" and tokens[::2] == ["x", "y", "scale", "angle", "score"]
    assert [float(token) for token in tokens[1:8:2]] == pytest.approx([72, 68, 1, 90], abs=3)
    assert result.out[3].startswith("  corner  x 32.0  y 32.0  scale 1.00  angle 0.0")


def test_json_equals_the_python_api(run_cli):
    matches = hv.Matcher(get_builtin_images()).find(hv.read_image("scene.png"), 0.3)
    keys = ("label", "x", "y", "scale", "angle", "score")
    rows = [{key: getattr(match, key) for key in keys} for match in matches]
    (line,) = run_cli("match scene.png --json --threshold 0.3").out
    assert rows and json.loads(line) == {"image": "scene.png", "matches": rows}


def test_patterns_from_a_directory_or_a_model(run_cli, objects_directory):
    hv.train(objects_directory, recipe="paper").save("own.hmodel")
    for flag in ("--patterns objects", "--model own.hmodel"):
        assert run_cli(f"match scene.png {flag}").out[1].split()[0] == "Ente"
    assert run_cli("match corner.png --model robust").out == ["corner.png: 0 matched"]


def test_behind_flag_finds_an_occluded_shape(run_cli):
    shapes = Shape("rectangle", 55, 60, 60, 0, 2 / 3, 0.5), Shape("ellipse", 80, 72, 44)
    image = Scene(np.zeros((128, 128), np.float32), shapes).image
    Image.fromarray(np.uint8(255 * image)).save("two.png")
    assert [len(run_cli(f"match two.png {flag}").out) - 1 for flag in ("", "--behind")] == [1, 2]


def test_a_batch_continues_after_an_invalid_file_and_draws_each_result(run_cli, working_directory):
    Image.new("L", (1, 1)).save("dot.png")
    result = run_cli("match text.png scene.png dot.png --json -o matches.png")
    assert result.status == 1 and "text.png: " in result.err[0]
    assert [len(json.loads(line)["matches"]) for line in result.out] == [1, 0]
    assert {path.name for path in working_directory.glob("matches*")} == {
        "matches-2.png",
        "matches-3.png",
    }
    image = Image.open("matches-2.png")
    assert image.size == (160, 128) and image.convert("HSV").getextrema()[1][1] > 100


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--patterns nowhere", "nowhere: "),
        ("--patterns empty", "empty: must contain"),
        ("--patterns .", "text.png: not an image"),
        ("--patterns blank", "page.png: has no edges"),
        ("--patterns blank -o blank/page.png", "would be overwritten"),
        ("--patterns blank --model paper", "not allowed"),
        ("--threshold 2", "from 0 to 1"),
        ("-o matches.gif", "must end in"),
    ],
)
def test_invalid_arguments_are_rejected(
    run_failing_cli, working_directory, flags, expected_message
):
    for name in ("empty", "blank"):
        (working_directory / name).mkdir()
    if "blank" in flags:
        Image.new("L", (64, 64)).save("blank/page.png")
    assert expected_message in run_failing_cli(f"match scene.png {flags}")


def test_manual_examples(run_cli, objects_directory):
    for name in ("photo.jpg", "drawing.png"):
        Image.open("scene.png").save(name)
    for line in "".join(read_code_blocks("matching.md", "sh")).splitlines():
        assert run_cli(line.removeprefix("hnet-viewer")).status == 0, line
    exec("".join(read_code_blocks("matching.md", "python")), namespace := {})
    assert namespace["match"].angle == pytest.approx(30, abs=1)
    assert [match.label for match in namespace["all_matches"]] == ["corner"]
