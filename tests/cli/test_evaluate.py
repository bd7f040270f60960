import json
import sys

import pytest

from tests.data.datasets.builders import make_coco_json


@pytest.fixture
def annotation_file(working_directory):
    """Write COCO annotations for `scene.png`: its duck, and a mug that is not in the image."""
    text = make_coco_json({"scene.png": ["duck", "mug"]}, (160, 128), (36, 24, 100, 88))
    (working_directory / "boxes.json").write_text(text)


def test_detection_metrics_as_json_and_files(qapp, run_cli, working_directory, annotation_file):
    cli_result = run_cli("evaluate boxes.json --json -o new/scores --format svg")
    result = json.loads(*cli_result.out)
    assert cli_result.status == 0 and cli_result.err[0] == "2 classes: duck, mug."
    assert (result["figures"]["recall"], result["classes"]["duck"]["AP50"]) == (0.5, 1)
    assert [(m["image"], m["kind"], m["label"], m["box"]) for m in result["mistakes"]] == [
        ("scene.png", "miss", "mug", [36, 24, 100, 88])
    ]
    assert json.loads((working_directory / "new/scores/evaluation.json").read_text()) == result
    assert "Precision-recall curve" in (working_directory / "new/scores/evaluation.svg").read_text(
        "utf-8"
    )
    assert not (working_directory / "new/scores/evaluation.png").exists()
    assert "duck: AP50,1" in (working_directory / "new/scores/evaluation-figures.csv").read_text(
        "utf-8"
    )


def test_classification_metrics_as_text(run_cli, objects_directory):
    (objects_directory / "Ente").rename(objects_directory / "duck")
    cli_result = run_cli("evaluate objects --theta3 0.1")
    assert cli_result.out[:3] == ["θ₃: 0.1", "accuracy: 100.0%", "acceptance rate: 100.0%"]
    assert "Not scored (not in the model): Würfel." in cli_result.err


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("evaluate objects -o scores", "has none of the classes"),
        ("evaluate gone", "gone: cannot be read"),
        ("evaluate boxes.json -o scene.png/scores", "cannot be created"),
    ],
)
def test_invalid_arguments_are_rejected(
    run_failing_cli, objects_directory, annotation_file, line, expected_message
):
    assert expected_message in run_failing_cli(line)


def test_without_qt_only_a_requested_figure_is_an_error(
    run_cli, run_failing_cli, working_directory, annotation_file, monkeypatch
):
    monkeypatch.setitem(sys.modules, "PyQt6.QtWidgets", None)
    assert "Qt cannot start" in run_failing_cli("evaluate boxes.json -o scores --format pdf")
    result = run_cli("evaluate boxes.json -o scores")
    assert result.status == 0 and "writing no figure" in result.err[0]
    assert {path.suffix for path in (working_directory / "scores").iterdir()} == {".csv", ".json"}
