import json
import os

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.io.video_writer import write_video
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import paste_view
from tests.data.clips import read_frames


def convert_to_records(detections):
    keys = "label", "x", "y", "score", "size"
    return [{key: getattr(d, key) for key in keys} | {"box": list(d.box)} for d in detections]


def test_prints_label_and_position(run_cli):
    result = run_cli("detect scene.png")
    assert (result.status, result.out[0], result.err) == (0, "scene.png: 1 detected", [])
    label, _, x, _, y, *_ = result.out[1].split()
    assert (label, float(x), float(y)) == (
        "duck",
        pytest.approx(68, abs=3),
        pytest.approx(56, abs=3),
    )


def test_json_equals_the_python_api_with_the_same_model_and_parameters(run_cli):
    model = hv.Model.default("paper").with_parameters(gamma1=0.6, theta3=0.1)
    hv.Model.default("paper").save("own.hmodel")
    expected = convert_to_records(model.detect(hv.read_image("scene.png")))
    for name in ("paper", "own.hmodel"):
        (line,) = run_cli(f"detect --gamma1 0.6 scene.png --json --theta3 0.1 --model {name}").out
        assert expected and json.loads(line) == {"image": "scene.png", "detections": expected}


def test_pyramid_coordinates_are_in_exif_oriented_file_pixels(run_cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = Image.new("L", (2000, 1500), 60)
    photo.paste(Image.open("scene.png").resize((960, 768)), (600, 300))
    photo.rotate(90, expand=True).save("photo.jpg", exif=exif)
    detections = json.loads(run_cli("detect photo.jpg --pyramid --json").out[0])["detections"]
    assert detections == convert_to_records(
        hv.Model.default().run(hv.read_image("photo.jpg"), pyramid=True).detections
    )
    assert detections[0]["label"] == "duck"
    assert (detections[0]["x"], detections[0]["y"]) == pytest.approx(
        (600 + 6 * 68, 300 + 6 * 56), abs=24
    )


def test_a_batch_continues_after_an_invalid_file(run_cli, working_directory):
    result = run_cli("detect text.png scene.png gone.png . corner.png --json -o boxes.png")
    assert result.status == 1
    assert [json.loads(line)["image"] for line in result.out] == ["scene.png", "corner.png"]
    assert [line.split(": ")[1] for line in result.err] == ["text.png", "gone.png", "."]
    assert {path.name for path in working_directory.glob("boxes*")} == {
        "boxes-2.png",
        "boxes-5.png",
    }


@pytest.mark.parametrize("side", [1024, 1800])
def test_default_search_detects_large_and_small_objects(run_cli, side):
    image = resize_image(hv.opening_scene().image, side, side)
    position = min(side - 60, 900), 40  # At 1800 px, on a tile boundary.
    paste_view(image, load_builtin_class("house").views[64], *position)
    Image.fromarray(np.uint8(255 * image)).save("photo.png")
    detections = json.loads(run_cli("detect photo.png --json").out[0])["detections"]
    labels = [item["label"] for item in detections]
    assert {*(item.label for item in hv.opening_scene().ground_truth), "house"} == set(labels)
    assert labels.count("house") == 1
    (small,) = json.loads(run_cli("detect photo.png --one-scale --json").out[0])["detections"]
    assert (small["x"], small["y"]) == pytest.approx(position, abs=3)


def test_lists_the_best_candidates_when_none_exceeds_the_threshold(run_cli):
    assert "duck" in run_cli("detect scene.png --theta3 1.2 --gamma1 0.3").out[0]
    record = json.loads(run_cli("detect scene.png --theta3 1.2 --gamma1 0.3 --json").out[0])
    assert (record["detections"], record["candidates"][0]["label"]) == ([], "duck")


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_preserves_the_existing_output(run_cli, working_directory):
    import resource

    run_cli("detect scene.png")  # Compiles the kernels before the limit applies.
    (working_directory / "old.jpg").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = run_cli("detect scene.png -o old.jpg")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1
    assert (working_directory / "old.jpg").read_text() == "old"


@pytest.mark.parametrize("name", ["boxes.png", "boxes.JPG"])
def test_the_output_image_has_colored_boxes(run_cli, name):
    run_cli(f"detect scene.png -o {name}")
    image = Image.open(name)
    assert image.size == (160, 128) and image.convert("HSV").getextrema()[1][1] > 100


@pytest.mark.parametrize("size", [(1, 1), (900, 2), (3, 70), (100, 100)])
@pytest.mark.parametrize("flag", ["", "--pyramid"])
def test_tiny_thin_and_uniform_images_have_no_detections(run_cli, size, flag):
    Image.new("L", size, 90).save("flat.png")
    assert run_cli(f"detect flat.png -o boxes.png {flag}").out == ["flat.png: 0 detected"]


@pytest.fixture
def video_file(working_directory):
    """Write `clip.mp4`, in which the duck moves 8 px to the right in each of three frames."""
    rgb = np.asarray(Image.open("scene.png").convert("RGB"))
    write_video("clip.mp4", [np.roll(rgb, 8 * index, axis=1) for index in range(3)], 4)


def test_a_video_gives_the_number_time_and_detections_of_each_frame(run_cli, video_file):
    results = list(map(json.loads, run_cli("detect clip.mp4 --json").out))
    assert [(r["image"], r["frame"], r["time"]) for r in results] == [
        ("clip.mp4", index, index / 4) for index in range(3)
    ]
    assert [r["detections"][0]["x"] for r in results] == pytest.approx([68, 76, 84], abs=3)
    assert run_cli("detect clip.mp4").out[2] == "clip.mp4, frame 1 at 0.250 s: 1 detected"


@pytest.mark.parametrize("flag", ["", "--pyramid", "--one-scale"])
def test_a_frame_without_a_detection_lists_candidates(run_cli, working_directory, flag):
    rgb = np.asarray(Image.open("scene.png").convert("RGB"))
    write_video("clip.mp4", [rgb, rgb, rgb[::-1], rgb], 4)
    results = list(map(json.loads, run_cli(f"detect clip.mp4 --json {flag}").out))
    assert [len(result["detections"]) for result in results] == [1, 1, 0, 1]
    assert [bool(result.get("candidates")) for result in results] == [False, False, True, False]


def test_the_boxes_of_a_video_are_saved_as_a_video_or_as_images(
    run_cli, run_failing_cli, working_directory, video_file
):
    assert len(run_cli("detect clip.mp4 --json -o boxes.mp4").out) == 3
    assert [np.ptp(frame.color, axis=2).max() > 80 for frame in read_frames("boxes.mp4")] == [
        True
    ] * 3
    run_cli("detect scene.png clip.mp4 -o boxes.png")
    assert sorted(path.stem for path in working_directory.glob("boxes*.png")) == [
        "boxes-1",
        *(f"boxes-2-frame00000{index}" for index in range(3)),
    ]
    assert "would be overwritten" in run_failing_cli("detect clip.mp4 -o clip.mp4")
    assert "must end in .png" in run_failing_cli("detect scene.png -o scene.mp4")


def test_real_files(run_cli, shared_data, working_directory):
    for path in shared_data.glob("images/*/*"):
        (working_directory / "file").write_bytes(path.read_bytes())
        result = run_cli("detect file --pyramid")
        is_broken = path.parent.name == "broken"
        assert result.status == len(result.err) == is_broken, path
