"""Each annotation format as its tools write it, and unsupported or unrelated files."""

import json

import numpy as np
import pytest

from hnet_viewer.data.datasets.loader import read_dataset
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ignore_progress
from tests.data.datasets.builders import (
    BOX,
    IMAGE_BYTES,
    describe_splits,
    encode_image,
    make_box_image,
    make_coco_json,
    make_image_files,
    make_voc_xml,
    make_yolo_row,
    write_directory,
    write_zip,
)

FLAT_IMAGES = make_image_files("shot_1.jpg shot_2.jpg shot_3.jpg shot_4.jpg")
CLASS_DIRECTORIES = make_image_files("cat/a.jpg cat/b.jpg dog/c.jpg dog/d.jpg")
CLASS_NAMED_IMAGES = make_image_files("cat_1.jpg cat_2.jpg dog_1.jpg dog_2.jpg")
POLYGON = [10, 18, 30, 8, 50, 18, 30, 28]
CLASSES_FILE = {"classes.txt": "cat\n"}


@pytest.fixture
def read_files(tmp_path):
    return lambda files: read_dataset(write_zip(tmp_path, files))


def make_labelme(*shapes, **fields):
    shapes = [{"label": "cat", "shape_type": "polygon"} | shape for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "..\\stale.jpg"} | fields)


def make_cvat(shapes, attributes='name="1.jpg" width="80" height="40"'):
    return f"<annotations><image {attributes}>{shapes}</image></annotations>"


def make_voc_with_geometry(geometry):
    return f"<annotation><object><name>cat</name>{geometry}</object></annotation>"


def make_rows(template, header=""):
    """Return a table that labels `FLAT_IMAGES` alternately as cat and dog."""
    rows = (
        template.format(
            name=f"shot_{n}", label=("dog", "cat")[n % 2], n=n, cat=n % 2, dog=1 - n % 2
        )
        for n in range(1, 5)
    )
    return header + "\n".join(rows)


BOX_FILES = {
    "LabelMe rectangle": {"1.json": make_labelme({"points": [[50, 8], [10, 28]]})},
    "LabelMe group": {
        "ann/1.json": make_labelme(
            {"points": [[10, 8], [20, 9], [12, 20]], "group_id": 0},
            {"points": [[40, 28], [50, 20], [45, 15]], "group_id": 0},
            {"points": [[0, 0], [5, 5]], "label": "__ignore__"},
        )
    },
    "LabelMe on a resized image": {
        "1.json": make_labelme({"points": [[20, 16], [100, 56]]}, imageWidth=160, imageHeight=80)
    },
    "LabelMe XML": {
        "1.xml": make_voc_with_geometry(
            "<polygon><pt><x>10</x><y>8</y></pt><pt><x>50</x><y>28</y></pt></polygon>"
        )
    },
    "CVAT rotated box": {
        "a.xml": make_cvat('<box label="cat" xtl="20" ytl="-2" xbr="40" ybr="38" rotation="90"/>')
    },
    "CVAT polygon": {"a.xml": make_cvat('<polygon label="cat" points="10,18;30,8;50,18;30,28"/>')},
    "CVAT ellipse": {
        "a.xml": make_cvat('<ellipse label="cat" cx="30" cy="18" rx="10" ry="20" rotation="270"/>')
    },
    "CVAT mask": {
        "a.xml": make_cvat(
            '<tag label="day"/>'
            '<mask label="cat" rle="0, 800" left="10" top="8" width="40" height="20"/>'
        )
    },
    "VOC rotated box": {
        "1.xml": make_voc_with_geometry(
            "<robndbox><cx>30</cx><cy>18</cy><w>20</w><h>40</h><angle>1.570796327</angle></robndbox>"
        )
    },
    "VOC with a wrong encoding declaration": {
        "1.xml": '<?xml version="1.0" encoding="gb2312"?>' + make_voc_xml("cat")
    },
    "COCO polygon": {"a.json": make_coco_json({"1.jpg": ["cat"]}, bbox=[], segmentation=[POLYGON])},
    "COCO run lengths": {
        "a.json": make_coco_json(
            {"1.jpg": ["cat"]},
            bbox=None,
            segmentation={"size": [40, 80], "counts": [408, *[20] * 79, 1212]},
        )
    },
    "COCO rotated box": {
        "a.json": make_coco_json(
            {"1.jpg": ["cat"]}, bbox=[20, -2, 20, 40], attributes={"rotation": 90}
        )
    },
    "COCO with a URL": {"a.json": make_coco_json({"/data/local-files/?d=set%5C%31.jpg": ["cat"]})},
    "COCO with a signed URL": {"a.json": make_coco_json({"s3://bucket/1.jpg?token=a/b": ["cat"]})},
    "Label Studio YOLO": {"labels/0a1b2c3d-1.txt": make_yolo_row(0)} | CLASSES_FILE,
    "YOLO track id": {"1.txt": "0 .375 .45 .5 .5 17"} | CLASSES_FILE,
    "YOLO track id first": {"1.txt": "0 17 .375 .45 .5 .5"} | CLASSES_FILE,
    "YOLO confidence and track id": {"1.txt": "0 .375 .45 .5 .5 .9 1"} | CLASSES_FILE,
    "YOLO key points": {"1.txt": "0 .375 .45 .5 .5 .3 .3 2 0 0 0"} | CLASSES_FILE,
    "YOLO polygon and track id": {"1.txt": "0 .125 .2 .625 .3 .3 .7 4"} | CLASSES_FILE,
    "Open Images toolkit": {"Label/1.txt": "cat 10.0 8.0 50.0 28.0\n"},
    "TensorFlow CSV": {
        "a.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n1.jpg,160,80,cat,20,16,100,56"
    },
    "CSV with the size of the box": {
        "a.csv": "file,label,x0,y0,x1,y1,width,height\n1.jpg,cat,10,8,50,28,40,20"
    },
    "RetinaNet CSV": {"a.csv": "/home/me/1.jpg,10,8,50,28,cat", "classes.csv": "cat,0"},
    "makesense CSV": {
        "a.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,"
        "image_height\ncat,10,8,40,20,1.jpg,80,40"
    },
    "Open Images CSV": {
        "a.csv": "ImageID,Source,LabelName,XMin,XMax,YMin,YMax\n1,xclick,cat,.125,.625,.2,.7"
    },
    "CSV of centers": {"a.tsv": "image\tname\tcx\tcy\tw\th\n1.jpg\tcat\t.375\t.45\t.5\t.5"},
    "CSV from a spreadsheet": {
        "a.csv": "Boxes, June;;;;;\n;;;;;\nFile name;Class;Left;Top;Right;Bottom\n\n"
        "-;-;px;px;px;px\n1.jpg;cat;10,0;8;50;28\n;;;;;\n"
    },
    "one box in two formats": {"1.xml": make_voc_xml("cat"), "1.txt": make_yolo_row(0)}
    | CLASSES_FILE,
    "an unsupported copy": {"1.xml": make_voc_xml("cat"), "via.json": '{"1.jpg": {"regions": []}}'},
}


@pytest.mark.parametrize("name", BOX_FILES)
def test_box_formats(read_files, name):
    (sample,) = read_files(make_image_files("1.jpg") | BOX_FILES[name]).training
    assert [(box.label, box.corners) for box in sample.boxes] == [("cat", pytest.approx(BOX))]


def test_a_labelme_circle_gives_its_bounds(read_files):
    circle = {"shape_type": "circle", "points": [[30, 18], [36, 26]]}
    (sample,) = read_files({"1.jpg": IMAGE_BYTES, "1.json": make_labelme(circle)}).training
    assert sample.boxes[0].corners == (20, 8, 40, 28)


def test_cvat_tracks_and_subsets(read_files):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="8" xbr="50" ybr="28"/>'
    tracks = (
        f'<track label="cat" subset="Train">{box.format(0, 0)}{box.format(1, 1)}</track>'
        f'<track label="dog" subset="Test">{box.format(1, 0)}</track>'
    )
    files = make_image_files("frame_000000.PNG frame_000001.PNG")
    assert describe_splits(
        read_files(files | {"a.xml": f"<annotations>{tracks}</annotations>"})
    ) == {
        "training": "frame_000000.PNG:cat",
        "test": "frame_000001.PNG:dog",
    }


def test_tables_assign_splits_and_negatives(tmp_path):
    tables = {
        "train_labels.csv": "1.jpg,10,8,50,28,cat\n2.jpg,,,,,\n",
        "test_labels.csv": "3.jpg,10,8,50,28,dog\n",
    }
    source = write_directory(
        tmp_path, make_image_files("images/1.jpg images/2.jpg images/3.jpg") | tables
    )
    assert describe_splits(read_dataset(source)) == {
        "training": "images/1.jpg:cat images/2.jpg:",
        "test": "images/3.jpg:dog",
    }
    assert describe_splits(read_dataset(source / "test_labels.csv")) == {
        "training": "images/3.jpg:dog"
    }


LABEL_FILES = {
    "Kaggle": {"labels.csv": make_rows("{name},{label}", "id,breed\n")},
    "pandas index": {"a.csv": make_rows("{n},{name}.jpg,{cat},{label}", ",path,class_id,class\n")},
    "unknown title": {"train.csv": make_rows("{name}.jpg,{label}", "Bild,Tier\n")},
    "Roboflow": {"_classes.csv": make_rows("{name}.jpg, {cat}, {dog}", "filename, cat, dog\n")},
    "AutoML": {"data.csv": make_rows("gs://bucket/{name}.jpg,{label}")},
    "Caffe": {"train.txt": make_rows("{name}.jpg {label}")},
    "no header": {"labels.txt": make_rows("{name}\t{label}")},
    "Label Studio": {
        "export.csv": make_rows(
            "{n},1,{label},2024-05-01,{n},/data/upload/3/0a1b2c3d-{name}.jpg,2.5",
            "annotation_id,annotator,choice,created_at,id,image,lead_time\n",
        )
    },
    "LabelMe flags": {
        f"shot_{n}.json": make_labelme(flags={"cat": n % 2 == 1, "dog": n % 2 == 0})
        for n in range(1, 5)
    },
    "CVAT tags": {
        "a.xml": make_rows(
            '<image name="{name}.jpg"><tag label="{label}"/></image>', "<annotations>"
        )
        + "</annotations>"
    },
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_label_formats(read_files, name):
    assert [sample.label for sample in read_files(FLAT_IMAGES | LABEL_FILES[name]).training] == [
        "cat",
        "dog",
    ] * 2


def test_a_kaggle_competition(read_files):
    files = make_image_files("train/1.jpg train/2.jpg train/3.jpg test/4.jpg") | {
        "train.csv": "id,label,split\n1,cat,train\n2,dog,train\n3,dog,val",
        "test.csv": "id\n4",
        "sample_submission.csv": "id,label\n4,cat",
    }
    assert describe_splits(read_files(files)) == {
        "training": "train/1.jpg:cat train/2.jpg:dog",
        "validation": "train/3.jpg:dog",
    }


def test_a_table_overrides_directories_that_are_not_classes(read_files):
    table = "file,label\na.jpg,x\nb.jpg,y\nc.jpg,y\nd.jpg,x\nd.jpg,y"
    dataset = read_files(CLASS_DIRECTORIES | {"a.csv": table})
    assert describe_splits(dataset) == {"training": "cat/a.jpg:x cat/b.jpg:y dog/c.jpg:y"}
    assert "Skipped 1 image with several labels: dog/d.jpg." in dataset.notes


@pytest.mark.parametrize("template", ["{} 1 1 1", "{}.jpg 0", "{}.jpg,640,480", '"{}.jpg"\t3\t7'])
@pytest.mark.parametrize("names", [("cat/a 1", "dog/b", "cat/c"), ("cat_1", "dog_1", "cat_2")])
def test_split_lists_with_extra_columns(read_files, template, names):
    *training, test = map(template.format, names)
    lists = {"train.txt": "\n".join(training), "test_list.txt": test}
    dataset = read_files({f"{name}.jpg": IMAGE_BYTES for name in names} | lists)
    assert [[sample.label for sample in split] for split in dataset.splits.values()] == [
        ["cat", "dog"],
        ["cat"],
    ]


UNSUPPORTED_BOXES = {
    "label_2/{stem}.txt": "Car 0.00 0 -1.57 10.0 8.0 50.0 28.0 1.5 1.6 3.9 1 1 9 0",
    "{stem}.txt": "10,8,50,8,50,28,10,28,word",
    "ann/{stem}.jpg.json": '{"objects": [{"classTitle": "a", "points": {"exterior": []}}]}',
    "Annotations/annotation_0001.mat": "MATLAB",
    "export.json": '[{"image": "{stem}.jpg", "annotations": [{"coordinates": {"x": 1}}]}]',
    "metadata.jsonl": '{"file_name": "{stem}.jpg", "objects": {"bbox": [[1, 2, 3, 4]]}}',
    "imglab.xml": "<dataset><image file='{stem}.jpg'><box top='1' left='2'/></image></dataset>",
    "train.txt": "{stem}.jpg 10,8,50,28,0 20,8,60,28,1",
    "_annotations.txt": "{stem}.jpg 10,8,50,28,0",
    "export.csv": 'image,label\nother.jpg,\n{stem}.jpg,"[{""x"": 1.5}]"',
    "wheat.csv": 'image_id,bbox,label\n{stem}.jpg,"[10, 8, 40, 20]",a',
    "gt/gt.txt": "1,1,10,8,40,20,1,-1,-1,-1",
    "labels/other.txt": make_yolo_row(0),
}


@pytest.mark.parametrize("name", UNSUPPORTED_BOXES)
@pytest.mark.parametrize(("images", "stem"), [(FLAT_IMAGES, "shot_1"), (CLASS_DIRECTORIES, "a")])
def test_unsupported_box_files_are_reported(read_files, name, images, stem):
    name, text = (template.replace("{stem}", stem) for template in (name, UNSUPPORTED_BOXES[name]))
    with pytest.raises(InputError, match=f"annotations in 1 file: {name}.*COCO JSON, LabelMe"):
        read_files(images | {name: text})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.json", json.dumps(dict.fromkeys(FLAT_IMAGES, "cat"))),
        ("metadata.jsonl", make_rows('{{"file_name": "{name}.jpg", "label": "{label}"}}')),
        ("data.csv", make_rows("{name}.jpg,{label},brown", "Bild,Tier,Farbe\n")),
        ("data.csv", make_rows("{name}.jpg,{label},10,8,50,28", "file,label,l,o,r,u\n")),
        ("labels.csv", make_rows("{n},{label}", "id,label\n")),
        ("labels.txt", make_rows("{label}")),
        ("shot_1.txt", "cat"),
        ("data.xlsx", "PK"),
        ("labels.csv", make_rows("{name}.jpg,", "file,label\n")),
        ("annotations.xml", ""),
    ],
)
def test_unsupported_label_files_are_reported(read_files, name, text):
    with pytest.raises(InputError, match=f"annotations in 1 file: {name}"):
        read_files(FLAT_IMAGES | {name: text})


@pytest.mark.parametrize("images", [CLASS_DIRECTORIES, CLASS_NAMED_IMAGES])
def test_unrelated_files_are_ignored(read_files, images):
    def make_lines(template):
        return "\n".join(template.replace("*", name) for name in images)

    first, second, *_ = images
    extras = {
        "README.txt": f"Boxes such as 10 8 50 28 are planned for {first}.",
        "LICENSE": "CC0",
        "notes.txt": make_lines("* blurry"),
        "todo.txt": f"Retake {first} in daylight.",
        "SHA256SUMS.txt": make_lines("9f86d081  *"),
        "files.txt": make_lines("*"),
        "classes.txt": "cat\ndog",
        "labels.txt": "0 cat\n1 dog",
        "class_names.json": '["cat", "dog"]',
        "credits.csv": "file,author,license\n" + make_lines("*,Ann,CC0"),
        "photos.csv": "file,width,height,iso,exposure,f-number\n" + make_lines("*,8,4,100,1,2"),
        "metadata.csv": "file,weather,room\n" + make_lines("*,sun,hall"),
        "info.json": json.dumps({"classes": ["cat", "dog"], "files": list(images), "x": 72}),
        "captions.txt": make_lines("*\tAn animal."),
        "metadata.json": json.dumps({name: {"camera": "X100"} for name in images}),
        "dataset-metadata.json": '{"title": "Pets", "licenses": [{"name": "CC0"}]}',
        "calibration.txt": "700 0 320 0 700 240",
        "predictions.csv": "file,label\n" + make_lines("*,pig"),
        "scores/evaluation.json": json.dumps({"image": first, "box": BOX}),
        f"{first}.json": '{"title": "a", "geoData": {"latitude": 1.5}}',
        second.replace(".jpg", ".txt"): "A cat, taken 2024-05-01 12:30:11.",
        second.replace(".jpg", ".xml"): "<exif><iso>100</iso></exif>",
    }
    assert describe_splits(read_files(images | extras)) == describe_splits(read_files(images))


@pytest.mark.parametrize(
    "table",
    [
        "file,label\na.jpg,0\nc.jpg,1",
        "file,label\na.jpg,cat",
        "file,category\na.jpg,pet\nc.jpg,pet",
    ],
)
def test_redundant_tables_keep_the_class_directories(read_files, table):
    assert describe_splits(read_files(CLASS_DIRECTORIES | {"a.csv": table})) == describe_splits(
        read_files(CLASS_DIRECTORIES)
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("metadata.csv", "file,dx\na.jpg,x\nb.jpg,y", "the directories or the column dx"),
        ("labels.json", '{"a.jpg": "x", "b.jpg": "y"}', "annotations in 1 file: labels.json"),
        ("splits.json", '{"train": ["a.jpg"], "test": ["b.jpg"]}', "the splits in splits.json"),
    ],
)
def test_files_that_contradict_the_class_directories_are_rejected(read_files, name, text, message):
    with pytest.raises(InputError, match=message):
        read_files(CLASS_DIRECTORIES | {name: text})


def add_coco_annotation(**fields):
    document = json.loads(make_coco_json({"1.jpg": ["cat"], "2.jpg": []}))
    document["annotations"].append(document["annotations"][0] | {"image_id": 1} | fields)
    return {"a.json": json.dumps(document)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (add_coco_annotation(bbox=[]), "annotations[1] (no bbox"),
        (add_coco_annotation(category_id=None), "category_id null is not listed"),
        (add_coco_annotation(bbox=[90, 0, 9, 9]), "outside the image 2.jpg"),
        (
            {"1.xml": make_voc_xml("cat"), "2.xml": make_voc_with_geometry("")},
            "2.xml: object 1 (no <xmin>",
        ),
        ({"1.xml": make_voc_xml("cat"), "2.xml": make_voc_xml("")}, "no class"),
        (
            {"1.txt": make_yolo_row(0), "2.txt": "0 1.4 .5 .1 .1"} | CLASSES_FILE,
            "outside the image",
        ),
        (
            {"1.txt": make_yolo_row(0), "2.txt": "0 .5 .5"} | CLASSES_FILE,
            "2.txt: line 1 (a row must have at least 5 columns",
        ),
        (
            {"1.txt": make_yolo_row(0), "2.txt": make_yolo_row(7)} | CLASSES_FILE,
            "has no name for class 7",
        ),
        ({"a.csv": "1.jpg,10,8,50,28,cat\n2.jpg,10,8,50,28,"}, "a.csv: line 2 (no class"),
    ],
)
def test_invalid_annotation_is_skipped_and_its_image_excluded(read_files, files, message):
    dataset = read_files(make_image_files("1.jpg 2.jpg") | files)
    assert describe_splits(dataset) == {"training": "1.jpg:cat"}
    assert "Skipped 1 invalid annotation" in dataset.summary and message in dataset.summary


def test_class_names_that_differ_in_case_are_noted(read_files):
    dataset = read_files(
        make_image_files("1.jpg 2.jpg") | {"a.csv": "file,label\n1.jpg,Cat\n2.jpg,cat"}
    )
    assert dataset.notes[-1].endswith("almost equal: Cat, cat.")


def test_duplicate_boxes_count_once(read_files):
    dataset = read_files({"1.jpg": IMAGE_BYTES, "1.txt": 2 * make_yolo_row(0) + make_yolo_row(1)})
    assert describe_splits(dataset) == {"training": "1.jpg:0+1"}
    assert "Skipped 1 duplicate box: 1.jpg." in dataset.notes


KEY_POINTS = {"1.txt": "0 .375 .45 .5 .5 .2 .3 .5 .6"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (KEY_POINTS, "9 columns could be a box with key points, or a polygon"),
        ({"1.txt": "0 .375 .45 .5 .5 1.57"}, "column 6 .* angle"),
        (
            {"1.txt": make_yolo_row(1), "2.txt": make_yolo_row(2), "classes.txt": "a\nb"},
            "must start at 0",
        ),
        (
            {"1.xml": make_voc_xml("cat"), "2.txt": make_yolo_row(0)},
            "both Pascal VOC XML .* and YOLO text",
        ),
        (
            {"1.xml": make_voc_xml("cat"), "2.txt": make_yolo_row(0)} | CLASSES_FILE,
            "both Pascal VOC XML .* and YOLO text",
        ),
        ({"a.csv": "image,xmin,ymin,xmax,ymax\n1.jpg,1,1,9,9"}, "no class column"),
        ({"a.csv": "image,class,x,y,w,h\n1.jpg,a,.5,.5,.2,.2"}, "center or its corner"),
        ({"a.csv": "image,class,cx,cy,w,h,angle\n1.jpg,a,9,9,8,8,30"}, "column angle"),
        ({"a.csv": "image;class;x0;y0;x1;y1\n1.jpg;a;9;9;1.024;30"}, "thousands separators"),
        ({"a.csv": "image,label\n1.jpg,a", "b.csv": "image,label\n1.jpg,b"}, "different labels"),
    ],
)
def test_ambiguous_annotations_are_rejected(read_files, files, message):
    with pytest.raises(InputError, match=message):
        read_files(make_image_files("1.jpg 2.jpg") | files)


@pytest.mark.parametrize(
    ("setting", "expected"), [("kpt_shape: [2, 2]", BOX), ("task: segment", (16, 12, 40, 24))]
)
def test_data_yaml_resolves_ambiguous_columns(read_files, setting, expected):
    (sample,) = read_files(
        make_image_files("1.jpg") | KEY_POINTS | {"data.yaml": f"names: [a]\n{setting}"}
    ).training
    assert sample.boxes[0].corners == pytest.approx(expected)


@pytest.mark.parametrize(
    "run", ["runs/train/exp/plot.jpg", "out/train/train_batch0.jpg", "logs/train/exp/plot.jpg"]
)
def test_a_training_run_is_not_the_training_split(read_files, run):
    files = (
        make_image_files(f"images/1.jpg {run}") | {"labels/1.txt": make_yolo_row(0)} | CLASSES_FILE
    )
    assert describe_splits(read_files(files)) == {"training": "images/1.jpg:cat"}


def test_teachable_machine_names(read_files):
    assert read_files({"Class 1-!-0.jpg": IMAGE_BYTES, "mug-!-0.jpg": IMAGE_BYTES}).classes == (
        "Class 1",
        "mug",
    )


@pytest.mark.parametrize("ids", [(1, 1), (1, 20)])
def test_masks_of_class_ids_with_a_void_outline(read_files, ids):
    mask = np.zeros((40, 80))
    mask[7:29, 9:51] = 255
    mask[8:28, 10:30], mask[8:28, 30:50] = ids
    (sample,) = read_files(
        {"cat/1.png": IMAGE_BYTES, "cat/1_mask.png": encode_image(mask)}
    ).training
    np.testing.assert_array_equal(sample.load_mask(80, 40), make_box_image(1))
    np.testing.assert_array_equal(sample.load_mask(40, 20), make_box_image(1)[::2, ::2])


def test_evaluation_reports_duplicates_of_training_images(read_files):
    files = {
        "train/cat/1.png": encode_image(make_box_image(200, 50)),
        "test/cat/2.jpg": encode_image(make_box_image(200, 50), "JPEG", quality=90),
        "test/cat/3.png": encode_image(np.roll(make_box_image(200, 50), 1, axis=1)),
    }
    (note,) = (
        read_files(files)
        .prepare_evaluation(ignore_progress)
        .prepare_evaluation(ignore_progress)
        .notes
    )
    assert "Copies of training images" in note and "1 of 2 scored images (test/cat/2.jpg)" in note


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (make_image_files("train/cat/1.jpg train/dog/1.jpg val/1.jpg"), "the validation split"),
        (
            make_image_files("train/1.jpg holdout/2.jpg")
            | {"train/1.xml": make_voc_xml("a"), "holdout/2.xml": make_voc_xml("a")},
            "1 labeled image in no split",
        ),
        (CLASS_DIRECTORIES | {"train.txt": "a\nc", "dev.txt": "b\nd"}, "2 labeled images in no"),
    ],
)
def test_evaluation_rejects_unscorable_held_out_images(read_files, files, message):
    with pytest.raises(InputError, match=f"cannot score {message}"):
        read_files(files).prepare_evaluation(ignore_progress)


def test_reported_datasets(shared_data):
    rejected = {"converted_copies": "choose one", "yolo_extra_columns": "9 columns"}
    for path in sorted(shared_data.glob("reported/*/expected.json")):
        (source,) = (*path.parent.glob("dataset"), *path.parent.glob("*.tm"))
        if message := rejected.get(path.parent.name):
            with pytest.raises(InputError, match=message):
                read_dataset(source)
            continue
        splits, expected = read_dataset(source).splits, json.loads(path.read_text())
        assert sum(map(len, splits.values())) == len(expected), source
        for split, sample in (
            (split, sample) for split, samples in splits.items() for sample in samples
        ):
            fields = expected[sample.name]
            assert (split, sample.label) == (fields["split"], fields.get("label")), source
            for box, (label, *corners) in zip(sample.boxes, fields.get("boxes", ()), strict=True):
                assert (box.label, box.corners) == (label, pytest.approx(corners, abs=0.1)), source
            if "mask_pixels" in fields:
                assert sample.load_mask(*sample.size).sum() == fields["mask_pixels"]
