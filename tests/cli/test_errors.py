import pytest

EXPECTED_MESSAGES = {
    "detcet": "detcet: no such file or command",
    "text.png": "text.png: not an image",
    "--gamma1 2": "gamma1 must be from 0 to 0.99",
    "detect": "required: FILE (see hnet-viewer detect --help)",
    "detect scene.png --gamma1 0,8": "--gamma1: invalid float value",
    "detect scene.png --phase up": "--phase: must be a number or one of",
    "detect scene.png --theta3 nan": "theta3 must be from",
    "detect scene.png --model gone": "gone: cannot be read",
    "detect scene.png --model scene.png": "scene.png: not an HNet Viewer model",
    "detect scene.png -o ./scene.png": "scene.png: is an input",
    "detect scene.png -o boxes.xyz": "boxes.xyz: the output must end in",
    "detect scene.png corner.png -o .": "the output must end in",
    "context text.png -o out.npz": "text.png: not an image",
    "context corner.png -o moved.png --then moved.png": "moved.png: is an input",
    "context corner.png -o out.npz --then scene.png": "scene.png: must be 64×64",
    "context corner.png -o out.npz --confidence scene.png": "scene.png: must be 64×64",
    "context corner.png -o out.npz --iterations -1": "--iterations must be 0 or more",
    "context corner.png -o out.npz --orders 3": "orders must be from 1 to 2",
    "context corner.png -o out.npz --lambda 0": "lam must be from",
    "context corner.png -o out.npz --plane C3:unicorn": "--plane must name a plane",
    "context corner.png -o out.npz --iterations 999999999 --scale 0": "scale must be from",
    "context corner.png -o gone/out.npz --iterations 999999999": "its directory does not exist",
    "train gone -o own.hmodel": "gone: cannot be read",
    "train text.png -o own.hmodel": "text.png: is neither a directory nor a valid zip",
    "train . -o own.hmodel": "no classes found",
    "train built-in -o own.hmodel --views 0": "views must be an integer",
    "train built-in -o own.hmodel --backgrounds gone": "gone: cannot be read",
    "train built-in -o gone/own.hmodel": "gone/own.hmodel: cannot be saved",
    "train built-in -o .": "it is a directory",
    "experiment detection -o scene.png": "scene.png: cannot be created",
    "experiment detection -o out --model paper": "trains its own models",
    "experiment rejection -o out --seed -1": "seed must be an integer",
    "experiment rejection -o out --objects gone": "gone: cannot be read",
    "experiment invariance -o out --subject unicorn": "subject must be one of",
    "render gone.hnet -o out.png": "gone.hnet: cannot be read",
    "render scene.png -o scene.png": "scene.png: is an input",
    "render -o out.png --panels verdicts": "detection_table",
    "render -o out.png --size big": "--size must be WIDTHxHEIGHT",
    "render -o out.png --size 10x10": "width and height must be from",
    "render -o out.png --view compare": "requires a workspace with a baseline",
}


@pytest.mark.parametrize("line", EXPECTED_MESSAGES)
def test_an_error_is_one_line_with_the_cause(run_failing_cli, qapp, line):
    assert EXPECTED_MESSAGES[line] in run_failing_cli(line).replace("\\", "/")


@pytest.mark.parametrize("name", ["clip.mp4", "own.hmodel", "work.hnet", "class.hlesson"])
def test_a_corrupt_file_is_rejected_before_the_window_opens(
    run_failing_cli, working_directory, name
):
    (working_directory / name).write_text("broken")
    assert run_failing_cli(name).startswith(f"hnet-viewer: {name}: not a")


def test_a_hard_link_to_an_input_is_not_overwritten(run_failing_cli, working_directory):
    (working_directory / "link.png").hardlink_to("scene.png")
    assert "is an input" in run_failing_cli("detect scene.png -o link.png")
