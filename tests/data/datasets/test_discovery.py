import gc

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.errors import InputError
from tests.data.datasets.builders import (
    IMAGE_BYTES,
    MASK_BYTES,
    encode_image,
    make_box_image,
    make_image_files,
    write_directory,
)


def describe_labels(dataset):
    return {
        name: " ".join(sample.label or "-" for sample in samples)
        for name, samples in dataset.splits.items()
    }


@pytest.mark.parametrize("wrapper", ["", "download/pets/"])
@pytest.mark.parametrize(
    "layout",
    [
        "{split}/{label}/1.png",
        "{label}/{split}/1.png",
        "images/{split}2017/{label}/1.png",
        "{split}/{split}/{label}/1.png",
        "pets_{split}/{label}/1.png",
        "{split}/{label}.0.jpg",
        "{split}/images/{label}_001.jpg",
    ],
)
def test_splits_from_directories(read_files, layout, wrapper):
    names = [
        wrapper + layout.format(split=split, label=label)
        for split in ("Train", "valid", "TEST")
        for label in ("cat", "dog")
    ]
    dataset = read_files(dict.fromkeys(names, IMAGE_BYTES))
    actual = [
        (sample.name, sample.label) for samples in dataset.splits.values() for sample in samples
    ]
    assert actual == list(zip(names, ["cat", "dog"] * 3, strict=True))
    assert (len(dataset.splits), dataset.notes) == (3, ())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("mug/1.png train/1.png", "mug train"),
        ("train/1.png", "train"),
        ("test_tube/1.png toy_train/1.png", "test_tube toy_train"),
        ("background/1.png mug/1.png", "background mug"),
        ("face/1.png face_mask/1.png mask/1.png", "face face_mask mask"),
        ("mug/front_1.jpg mug/side_1.jpg", "mug mug"),
        ("mug/shot.1.png mug/shot.2.png", "mug mug"),
        ("cat_1.jpg dog_1.jpg plots/loss.png", "cat dog"),
        ("mug/images/1.png pen/images/1.png", "mug pen"),
        ("cat.0.jpg cat.1.jpg dog.0.jpg preview.png", "cat cat dog"),
        ("pets/cat.0.jpg pets/dog.0.jpg", "cat dog"),
        ("set/big_cat_01.jpg set/dog-2.jpg set/pig3.jpg", "big_cat dog pig"),
        ("class_1_001.jpg class_2_001.jpg", "class_1 class_2"),
    ],
)
def test_classes_with_no_splits(read_files, names, expected):
    assert describe_labels(read_files(make_image_files(names))) == {"training": expected}


def test_a_class_called_train_within_splits(read_files):
    dataset = read_files(
        make_image_files("train/mug/1.png train/train/1.png test/mug/1.png test/train/1.png")
    )
    assert describe_labels(dataset) == {"training": "mug train", "test": "mug train"}


def test_splits_from_lists(read_files):
    lists = {"meta/train.txt": "cat/1\r\ndog/1\r\n", "meta/test.txt": "cat/2.jpg 0\n\ncat/1\n"}
    dataset = read_files(
        make_image_files("images/cat/1.jpg images/cat/2.jpg images/dog/1.jpg") | lists
    )
    assert describe_labels(dataset) == {"training": "cat dog", "test": "cat"}
    assert dataset.test[0].name == "images/cat/2.jpg"


def test_the_summary_accounts_for_every_file(read_files):
    names = "train/cat/1.png train/dog/1.png val/cat/1.png test1/1.png backgrounds/1.png docs/1.png"
    assert read_files(
        make_image_files(names) | {"train/cat/1.txt": "A cat."}
    ).summary.splitlines() == [
        "2 classes: cat, dog.",
        "Training: 3 images (1 with no object).",
        "Validation: 1 image.",
        "Skipped 1 image with no label: test1/1.png.",
        "Skipped 1 image in no split: docs/1.png.",
        "Skipped 1 unrecognized file: train/cat/1.txt.",
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train/1.png test/1.png", "no classes found"),
        ("all/train/1.png all/test/1.png", "no classes found"),
        ("IMG_0001.jpg DSC_0002.jpg", "no classes found"),
        ("images/1.png labels.csv", "cannot read the annotations in 1 file: labels.csv"),
        ("mug/1.png train/1.png test/1.png", "train could be a split, or a class beside mug"),
        ("train/cat/1.png more/cat/1.png", "train could be a split, or a class beside more"),
        ("images/cat/1.png docs/1.png", "images could be a class, .* choose that directory"),
        ("a/train/cat/1.png b/train/mug/1.png", "contains several datasets: choose one of a, b"),
    ],
)
def test_ambiguous_layouts_are_rejected(read_files, names, message):
    with pytest.raises(InputError, match=rf"set(\.zip)?: {message}"):
        read_files(make_image_files(names))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/1.jpg", "{}/1_mask.png"),
        ("{}/1.jpg", "{}/mask_1.png"),
        ("{}/img_1.jpg", "{}/mask_1.png"),
        ("{}/1.jpg", "{}_masks/1.png"),
        ("{}/1.jpg", "masks/{}/1.png"),
        ("{}/images/1.jpg", "{}/Masks/1.png"),
        ("images/train/{}/1.jpg", "masks/train/{}/1-seg.png"),
        ("images/{}_1.jpg", "annotations/trimaps/{}_1.png"),
    ],
)
def test_masks_are_paired(read_files, image, mask):
    pairs = [(image.format(label), mask.format(label)) for label in ("cat", "dog")]
    unpaired_mask = mask.format("cat").replace("1", "2")
    files = (
        {name: IMAGE_BYTES for name, _ in pairs}
        | {name: MASK_BYTES for _, name in pairs}
        | {unpaired_mask: MASK_BYTES}
    )
    dataset = read_files(files)
    assert [(sample.name, sample.masks[0].name) for sample in dataset.training] == pairs
    assert dataset.classes == ("cat", "dog")
    assert dataset.notes == (f"Skipped 1 mask with no image: {unpaired_mask}.",)


@pytest.mark.parametrize(
    "mask",
    [
        encode_image(make_box_image(1)),
        encode_image(make_box_image(0, 255)),
        encode_image(make_box_image(1, 2)),
        encode_image(make_box_image(), "JPEG"),
        encode_image(make_box_image()[..., None] * [0, 0.5, 0]),
        encode_image(make_box_image()[..., None] * [0, 0, 0, 1]),
        encode_image(make_box_image().repeat(2, 0).repeat(2, 1)),
    ],
    ids=["0 and 1", "inverted", "trimap", "JPEG", "green", "alpha", "larger"],
)
def test_mask_encodings(tmp_path, mask):
    source = write_directory(tmp_path, {"cat/1.png": IMAGE_BYTES, "cat/1_mask.png": mask})
    (sample,) = hv.read_dataset(source).training
    np.testing.assert_array_equal(sample.load_mask(80, 40), make_box_image(1))


def test_masks_segment_views_and_invalid_masks_are_reported(tmp_path):
    masks = {
        "1": MASK_BYTES,
        "2": encode_image(make_box_image(0)),
        "3": encode_image(make_box_image().T),
    }
    files = make_image_files("a/1.png a/2.png a/3.png") | {
        f"a/{n}_mask.png": m for n, m in masks.items()
    }
    objects, summary = load_objects(write_directory(tmp_path, files))
    (view,) = objects.objects[0].views
    assert view[16:48, :, 1].all() and view[..., 1].sum() == 255 * 64 * 32
    assert "1 segmented by a mask" in summary and "a/2_mask.png is empty" in summary
    assert "a/3_mask.png must have the image's aspect ratio" in summary


def test_only_the_training_split_is_loaded(tmp_path):
    source = write_directory(
        tmp_path, make_image_files("train/a/1.png val/a/1.png test/a/1.png test/b/1.png")
    )
    objects, summary = load_objects(source)
    assert [(object_class.label, len(object_class.views)) for object_class in objects.objects] == [
        ("a", 1)
    ]
    assert "Held out: 1 validation image and 2 test images." in summary
    assert "no usable training image: b" in summary


def test_test_split_does_not_replace_a_missing_training_split(tmp_path):
    with pytest.raises(InputError, match="no labeled training images"):
        load_objects(write_directory(tmp_path, make_image_files("test/a/1.png test/b/1.png")))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_lazy_image_keeps_exif_orientation_and_color(read_files, image_format):
    exif = Image.Exif()
    exif[274] = 6
    image_bytes = encode_image(np.full((40, 80, 3), (250, 0, 0)), image_format, exif=exif)
    (sample,) = read_files({"cat/1.jpg": image_bytes}).training
    gc.collect()
    color, _ = sample.load_pixels(20).normalize_channels()
    assert (sample.size, color.shape, sample.image().shape) == ((40, 80), (20, 10, 3), (80, 40))
    assert color[5, 5] == pytest.approx((1, 0, 0), abs=0.05)


IMAGES = np.random.default_rng(0).random((3, 12, 16))


@pytest.mark.parametrize(
    "source",
    [
        (IMAGES, ["1", "1", "2"]),
        (list(IMAGES), np.array([[1], [1], [2]])),
        [np.uint8(255 * IMAGES)[..., None].repeat(3, 3), np.array([1.0, 1, 2])],
        {1: IMAGES[:2], "2": [Image.fromarray(np.uint8(255 * IMAGES[2]))]},
    ],
)
def test_array_sources(source):
    samples = hv.read_dataset(source).training
    assert [sample.label for sample in samples] == ["1", "1", "2"]
    np.testing.assert_allclose([sample.image() for sample in samples], IMAGES, atol=1 / 250)
    assert (samples[0].size, samples[0].load_pixels(8).values.shape[:2]) == ((16, 12), (6, 8))
    assert [len(object_class.views) for object_class in load_objects(source).objects.objects] == [
        2,
        1,
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (IMAGES, "a dataset must be a path"),
        (None, "a dataset must be a path"),
        ({}, "a dataset must be a path"),
        ((IMAGES, ["a"]), r"one entry per image \(3\), got 1"),
        ((IMAGES, "abc"), "labels: must be a list"),
        ((IMAGES, np.eye(3)), "a label must be"),
        ((IMAGES, [0.5, 1, 2]), "a label must be"),
        ((IMAGES, ["a", None, "b"]), "a label must be"),
        (([], []), "images: must contain at least one"),
        ((IMAGES.reshape(3, -1), [1, 2, 3]), r"got shape \(3, 192\)"),
        ({"a": np.zeros((9, 9, 3))}, "a: must be a list of images"),
        ({"a": [np.full((9, 9), np.nan)]}, r"a\[0\]: .*NaN"),
        ({"a": ["1.png"]}, r"a\[0\]: must be an array"),
    ],
)
def test_invalid_arrays_are_rejected(source, message):
    with pytest.raises(InputError, match=message):
        load_objects(source)


@pytest.mark.parametrize(
    ("name", "class_count", "split_sizes"),
    [
        ("real/cars", 1, [1050, 170]),
        ("real/caltech", 7, [105, 140]),
        ("awkward/split_train_val_test", 2, [6, 6, 6]),
        ("awkward/flat_dotted_names", 2, [6]),
        ("awkward/masks_beside_images", 2, [6]),
    ],
)
def test_real_datasets_load_unmodified(shared_data, name, class_count, split_sizes):
    dataset = hv.read_dataset(shared_data / name)
    assert (len(dataset.classes), list(map(len, dataset.splits.values()))) == (
        class_count,
        split_sizes,
    )
    assert not dataset.notes


@pytest.mark.parametrize(("directory", "expected_name"), [("train", "cars"), ("trains", "trains")])
def test_a_training_directory_is_named_after_its_parent(tmp_path, directory, expected_name):
    for label in ("sedan", "van"):
        (path := tmp_path / "cars" / directory / label).mkdir(parents=True)
        (path / "1.png").write_bytes(IMAGE_BYTES)
    assert hv.read_dataset(tmp_path / "cars" / directory).name == expected_name
