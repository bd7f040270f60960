import numpy as np
import pytest
from PIL import Image

from hnet_viewer.data.datasets.loader import read_dataset
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.preparation.segmentation import compute_bounding_box
from hnet_viewer.errors import InputError
from hnet_viewer.progress import Cancelled
from tests.data.datasets.builders import (
    BOX,
    IMAGE_BYTES,
    MASK_BYTES,
    describe_splits,
    encode_image,
    make_box_image,
    make_coco_json,
    make_image_files,
    make_voc_xml,
    make_yolo_row,
    write_directory,
)

CAT_JSON, DOG_JSON = (
    make_coco_json({"1.jpg": ["cat"], "2.jpg": []}),
    make_coco_json({"1.jpg": ["dog"]}),
)
LAYOUTS = {
    "COCO": make_image_files("train2017/1.jpg train2017/2.jpg val2017/1.jpg")
    | {
        "annotations/instances_train2017.json": CAT_JSON,
        "annotations/instances_val2017.json": DOG_JSON,
        "annotations/person_keypoints_val2017.json": DOG_JSON,
    },
    "COCO in one directory": make_image_files("images/1.jpg images/2.jpg images/3.jpg")
    | {
        "all.json": make_coco_json({"1.jpg": ["cat"], "3.jpg": ["dog"]}),
        "train.json": CAT_JSON,
        "val.json": make_coco_json({"C:\\data\\3.PNG": ["dog"]}),
    },
    "Roboflow COCO": make_image_files("train/1.jpg train/2.jpg valid/1.jpg")
    | {"train/_annotations.coco.json": CAT_JSON, "valid/_annotations.coco.json": DOG_JSON},
    "VOC": make_image_files("VOC/JPEGImages/1.jpg VOC/JPEGImages/2.jpg VOC/JPEGImages/3.jpg")
    | {
        "VOC/Annotations/1.xml": make_voc_xml("cat"),
        "VOC/Annotations/3.xml": make_voc_xml("dog"),
        "VOC/SegmentationClass/1.png": MASK_BYTES,
        "VOC/ImageSets/Main/train.txt": "1\n2\n",
        "VOC/ImageSets/Main/trainval.txt": "1\n2\n3\n",
        "VOC/ImageSets/Main/val.txt": "3\n",
        "VOC/ImageSets/Layout/train.txt": "3 1\n",
    },
    "Roboflow VOC": make_image_files("train/1.jpg train/2.jpg valid/1.jpg")
    | {"train/1.xml": make_voc_xml("cat"), "valid/other.xml": make_voc_xml("dog", "1.jpg")},
    "YOLO": make_image_files(
        "images/train/1.jpg images/train/2.jpg images/val/1.jpg runs/train/plot.jpg"
    )
    | {
        "labels/train/1.txt": make_yolo_row(0),
        "labels/val/1.txt": make_yolo_row(1),
        "data.yaml": "train: images/train\nval: images/val\ntest:\nnames: {0: cat, 1: dog}",
        "runs/train/args.yaml": "epochs: 3",
    },
    "Roboflow YOLO": make_image_files("train/images/1.jpg train/images/2.jpg valid/images/1.jpg")
    | {
        "train/labels/1.txt": make_yolo_row(0),
        "train/labels/2.txt": "",
        "valid/labels/1.txt": "1 0.125 0.2 0.625 0.3 0.3 0.7",
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['cat', 'dog']",
    },
    "YOLO with its own directories": make_image_files(
        "day/images/1.jpg day/images/2.jpg night/images/1.jpg"
    )
    | {
        "day/labels/1.txt": make_yolo_row(0),
        "night/labels/1.txt": make_yolo_row(1),
        "fold.txt": "./night/images/1.jpg",
        "data.yaml": "train: [/home/me/day/images]\nval: fold.txt\nnames: [cat, dog]",
    },
    "Darknet": make_image_files("obj/1.jpg obj/2.jpg obj/3.jpg")
    | {
        "obj/1.txt": make_yolo_row(0),
        "obj/3.txt": make_yolo_row(1),
        "obj.names": "cat\ndog\n",
        "train.txt": "data/obj/1.jpg\ndata/obj/2.jpg",
        "valid.txt": "data/obj/3.jpg",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_detection_dataset_layouts(read_files, layout):
    dataset = read_files(LAYOUTS[layout])
    assert [sample.labels for sample in dataset.training] == [("cat",), ()]
    assert [sample.labels for sample in dataset.validation] == [("dog",)]
    assert dataset.clutter == dataset.training[1:] and not dataset.test
    for sample in (dataset.training[0], *dataset.validation):
        assert sample.boxes[0].corners == pytest.approx(BOX)


@pytest.mark.parametrize(
    ("layout", "selected_path", "expected"),
    [
        ("COCO", "annotations/instances_val2017.json", "val2017/1.jpg:dog"),
        ("Roboflow COCO", "train/_annotations.coco.json", "1.jpg:cat 2.jpg:"),
        ("VOC", "VOC/Annotations/3.xml", "JPEGImages/3.jpg:dog"),
        ("YOLO", "labels/train/1.txt", "images/train/1.jpg:cat"),
        ("YOLO", "labels/train", "images/train/1.jpg:cat images/train/2.jpg:"),
        ("Roboflow YOLO", "valid/labels/1.txt", "valid/images/1.jpg:dog"),
    ],
)
def test_an_annotation_file_as_the_source(tmp_path, layout, selected_path, expected):
    dataset = read_dataset(write_directory(tmp_path, LAYOUTS[layout]) / selected_path)
    assert describe_splits(dataset) == {"training": expected}


def test_conflicting_formats_require_a_selection(tmp_path):
    files = LAYOUTS["YOLO"] | {"annotations/val/1.xml": make_voc_xml("pig")}
    directory = write_directory(tmp_path, files)
    with pytest.raises(InputError, match=r"both annotations/val/1\.xml and labels/val.*choose"):
        read_dataset(directory)
    assert read_dataset(directory / "annotations").classes == ("pig",)
    assert (
        describe_splits(read_dataset(directory / "data.yaml"))["validation"]
        == "images/val/1.jpg:dog"
    )


def test_reprs_summarize_the_samples(read_files):
    dataset = read_files(LAYOUTS["COCO"])
    assert list(map(repr, (dataset, *dataset.training))) == [
        "<Dataset 'set': 2 classes, 2 training images, 1 validation image>",
        "<Sample 'train2017/1.jpg': 1 box>",
        "<Sample 'train2017/2.jpg': no object>",
    ]


FORMATS = {
    "COCO": {"boxes.json": make_coco_json({"1.jpg": ["Käse"]})},
    "VOC": {"1.xml": make_voc_xml("Käse")},
    "YOLO": {"1.txt": make_yolo_row(1), "classes.txt": "no\nKäse\n"},
    "YOLO with YAML": {"1.txt": make_yolo_row(1), "data.yaml": "names:\n  - no\n  - Käse\n"},
}


def read_single_sample(tmp_path, files, image_bytes=IMAGE_BYTES):
    (sample,) = read_dataset(write_directory(tmp_path, {"1.jpg": image_bytes} | files)).training
    return sample


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings(tmp_path, format_name, encoding):
    files = {
        name: text.replace("\n", "\r\n").encode(encoding)
        for name, text in FORMATS[format_name].items()
    }
    (box,) = read_single_sample(tmp_path, files).boxes
    assert (box.label, box.corners) == ("Käse", pytest.approx(BOX))


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_legacy_encoding_is_not_guessed(tmp_path, format_name):
    with pytest.raises(InputError, match="UTF-8"):
        read_single_sample(
            tmp_path, {name: text.encode("cp1252") for name, text in FORMATS[format_name].items()}
        )


@pytest.mark.parametrize(
    "files",
    [
        {"1.txt": "0 0,375 0,45 0,5 0,5"},
        {"1.txt": "0;0,375;0,45;0,5;0,5"},
        {"1.txt": "0,0.375,0.45,0.5,0.5"},
        {"1.txt": "# boxes\n\n 0.0\t3.75e-1\u00a0.45 .5 .5 0.93 "},
        {"1.txt": make_yolo_row(0)[:-1] + " .1 .1 2", "data.yaml": "kpt_shape: [1, 3]\nnames: [a]"},
        {"1.xml": make_voc_xml("a").replace("11.0", " 11,0 ")},
        {"1.xml": make_voc_xml("a").replace("<annotation>", '<annotation xmlns="urn:voc">')},
        {"1.xml": make_voc_xml("a").replace(">80<", ">0<")},
        {"a.json": make_coco_json({"1.jpg": ["a"]}, image_id="0", bbox=["10,0", "8", 40, 20])},
        {"a.json": make_coco_json({"1.jpg": ["a"]}, size=(None, None))},
        {"a.json": make_coco_json({"1.jpg": ["a"]}, size=(160, 80), box=2 * np.array(BOX, float))},
    ],
)
def test_number_and_syntax_variants(tmp_path, files):
    assert read_single_sample(tmp_path, files).boxes[0].corners == pytest.approx(BOX)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_oriented", [True, False])
def test_boxes_follow_exif_orientation(tmp_path, orientation, is_oriented):
    exif = Image.Exif()
    exif[274] = orientation
    image_bytes = encode_image(make_box_image(), "JPEG", exif=exif)
    sample = read_single_sample(tmp_path, {"a.json": make_coco_json({"1.jpg": ["a"]})}, image_bytes)
    expected = compute_bounding_box(sample.image() > 0.5)
    if is_oriented:
        oriented_json = make_coco_json({"1.jpg": ["a"]}, (40, 80), expected)
        sample = read_single_sample(tmp_path, {"a.json": oriented_json}, image_bytes)
    assert sample.boxes[0].corners == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (40, 80)}, "1.jpg: is 80×40, but its boxes in a.json are for 40×80"),
        ({"box": (90, 0, 99, 9)}, "a.json: a box of class a lies outside the image 1.jpg"),
    ],
)
def test_boxes_that_do_not_fit_the_image_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        load_objects(
            write_directory(
                tmp_path,
                {"1.jpg": IMAGE_BYTES, "a.json": make_coco_json({"1.jpg": "a"}, **options)},
            )
        )


def test_crowds_and_difficult_boxes_are_ignored(tmp_path):
    files = make_image_files("2.jpg 3.jpg") | {
        "1.jpg": MASK_BYTES,
        "a.json": make_coco_json({"1.jpg": ["a"]}, iscrowd=1),
        "2.xml": make_voc_xml("a", extra="<difficult>1</difficult>"),
        "3.xml": make_voc_xml("a", extra="<difficult>0</difficult>"),
    }
    dataset = read_dataset(write_directory(tmp_path, files))
    flags = [(box.ignore, box.crowd) for sample in dataset.training for box in sample.boxes]
    assert flags == [(True, True), (True, False), (False, False)]
    assert "Skipped 2 boxes marked as a crowd or difficult" in load_objects(dataset).summary


def test_boxes_are_cropped_to_views(tmp_path):
    files = {
        "1.png": encode_image(make_box_image(200, 50)),
        "1.txt": make_yolo_row(0) + "0 .5 .5 .05 .05\n0 .5 .5 0 0",
    }
    objects, summary = load_objects(write_directory(tmp_path, files))
    (view,) = objects.objects[0].views
    assert (view[16:48] == (200, 255)).all() and not view[:16].any()
    assert "1 box under 8 px" in summary and "1 box with no area" in summary
    assert "classes are numbered" in summary


def test_image_paths_cannot_leave_the_dataset(tmp_path):
    (outside := tmp_path / "outside.jpg").write_bytes(IMAGE_BYTES)
    names = {"1.jpg": "a", "../outside.jpg": "b", str(outside): "c"}
    dataset = read_dataset(
        write_directory(tmp_path, {"1.jpg": IMAGE_BYTES, "a.json": make_coco_json(names)})
        / "a.json"
    )
    assert describe_splits(dataset) == {"training": "1.jpg:a"}
    assert "Skipped 2 annotations whose image is missing" in dataset.summary


def test_missing_image_is_not_taken_from_another_split(read_files):
    files = make_image_files("train/2.jpg test/1.jpg") | {
        "train.json": make_coco_json({"1.jpg": "a", "2.jpg": "b"})
    }
    assert describe_splits(read_files(files)) == {"training": "train/2.jpg:b"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"annotations.json": ""}, "annotations.json: the file is empty"),
        ({"a.json": make_coco_json({"1.jpg": ["\x1b[32ma"]})}, "has a control character"),
        (
            {"a.json": make_coco_json({"1.jpg": "a"}, bbox=[0.1, 0.1, 0.5, 0.5])},
            "must be in pixels",
        ),
        ({"a.json": CAT_JSON[:-20]}, "a.json: is not valid JSON"),
        ({"a.json": make_coco_json({"1.jpg": "a"}, bbox=[1, 2, 3])}, r"annotations\[0\]: no bbox"),
        (
            {"a.json": make_coco_json({"1.jpg": "a"}, bbox=[1, 2, 3, np.nan])},
            "'nan' is not a number",
        ),
        ({"a.json": make_coco_json({"1.jpg": "a"}, category_id=1)}, "category_id 1 is not listed"),
        ({"a.json": CAT_JSON.replace('"id": 1', '"id": 0')}, "two images have the id 0"),
        ({"a.json": make_coco_json({"9.jpg": "a"})}, "no box on any image.*missing: 9.jpg"),
        (
            {"a.json": make_coco_json({"3.jpg": "a"})} | make_image_files("a/3.jpg b/3.jpg"),
            "could mean a/3.jpg or b/",
        ),
        ({"1.xml": make_voc_xml("a")[:-20]}, "1.xml: is not valid"),
        ({"1.xml": make_voc_xml("a"), "2.xml": ""}, "2.xml: is not valid"),
        ({"1.xml": make_voc_xml("a").replace("<ymin>9</ymin>", "")}, "no <ymin>"),
        (
            {"1.txt": make_yolo_row(0) + "0 .5 .5\n0 .5"},
            "1.txt: line 2: a row must have at least 5 columns",
        ),
        ({"labels/1.txt": "0 30 18 40 20"}, "line 1: .* not pixels"),
        ({"1.txt": "0 30 18 40 20", "classes.txt": "a"}, "line 1: .* not pixels"),
        ({"1.txt": make_yolo_row(2), "classes.txt": "a\nb"}, "classes.txt has no name for class 2"),
        ({"1.txt": make_yolo_row(0), "data.yaml": "names: [a"}, "data.yaml: is not valid YAML"),
        (
            {"1.txt": make_yolo_row(0), "a.yaml": "names: [a]", "classes.txt": "b"},
            "different classes",
        ),
    ],
)
def test_invalid_annotations_are_rejected(tmp_path, files, message):
    with pytest.raises(InputError, match=f"set: .*{message}"):
        read_dataset(write_directory(tmp_path, make_image_files("1.jpg 2.jpg") | files))


def test_reading_can_be_cancelled(tmp_path):
    def cancel_after_start(fraction, activity):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        read_dataset(write_directory(tmp_path, LAYOUTS["VOC"]), cancel_after_start)
