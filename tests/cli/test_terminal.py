"""Tests that control characters in names are escaped in terminal and CSV output."""

import json
from dataclasses import replace

from tests.engine.small_models import get_small_model

NAME, ESCAPED = "a\x1b[2J\x9b\r\nb\u202e", r"a\x1b[2J\x9b\r\nb\u202e"


def test_class_name_in_a_saved_model_is_escaped(run_cli, working_directory, objects_directory):
    replace(get_small_model(), labels=("mug", NAME), objects=None).save("a.hmodel")
    # So that NAME is the predicted class.
    (objects_directory / "Ente").rename(objects_directory / "mug")
    detected = run_cli("detect scene.png --model a.hmodel")
    assert len(detected.out) == 2 and ESCAPED in detected.out[1]
    assert run_cli("evaluate objects -o scores --model a.hmodel").status == 0
    confusion = (working_directory / "scores" / "evaluation-confusion.csv").read_text("utf-8")
    assert r"a\x1b[2J" in confusion and "\x1b" not in confusion
    result = json.loads((working_directory / "scores" / "evaluation.json").read_text())
    assert NAME in result["confusion"]["labels"]
    assert result["provenance"]["models"][0]["parameters"]["theta3"] == result["theta3"]


def test_file_name_in_an_error_is_escaped(run_failing_cli):
    assert r"\x1b[2Jgone.png" in run_failing_cli("detect \x1b[2Jgone.png")
