import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.context.matching.library import draw_shape_images, get_class_images, read_patterns
from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.scene.items import Shape, Stroke
from tests.context.matching.helpers import assert_pose, compute_state, make_instance, render_scene

DUCK = load_builtin_class("duck").views[0]


@pytest.mark.parametrize(
    "image",
    [
        DUCK,
        DUCK / 255,
        DUCK[..., [0, 0, 0, 1]],
        Image.fromarray(DUCK),
        render_scene(make_instance("duck", 64, 64, 2)),
        render_scene(make_instance("duck", 80, 90, 2), shape=(180, 160), background=0.4),
    ],
    ids=["alpha", "floats", "RGBA", "Pillow", "on black", "on gray"],
)
def test_every_image_format_gives_the_same_pattern(image):
    (match,) = hv.Matcher({"duck": image}).find(
        render_scene(make_instance("duck", 60, 70, 1.2, 100), background=0.2)
    )
    assert_pose(match, 60, 70, 0.6, 100)


def test_position_is_the_image_center_for_an_off_center_foreground():
    matcher = hv.Matcher({"corner": hv.PATTERNS["Corner, moved"]().image})
    (match,) = matcher.find(render_scene(Shape("ell", 64, 64, 60, angle=90)))
    assert_pose(match, 64 - 1.5 * 20, 64 - 1.5 * 24, 1.5, 90)


def test_a_crop_is_detected_in_the_rotated_photograph():
    photograph = hv.sample_photograph("cat")
    rotation = cv2.getRotationMatrix2D((174.5, 119.5), -130, 0.8)
    matcher = hv.Matcher({"eye": photograph[80:160, 125:225]})
    (match,) = matcher.find(cv2.warpAffine(photograph, rotation, (350, 250)))
    assert_pose(match, 175, 120, 0.8, 130)


def test_a_taught_box_is_detected_although_its_border_has_no_edges():
    photograph = hv.sample_photograph("cat")
    taught = hv.teach(None, photograph, (125, 80, 225, 160), "eye")
    match, *_ = hv.Matcher(get_class_images(taught.objects)).find(photograph)
    assert_pose(match, 175, 120, 100 / 64, 0, tolerance=2)


@pytest.mark.parametrize("width", [2, 6])
def test_a_drawing_with_a_loop(width):
    def render_drawing(factor):
        z = np.array([30j, -25j, 22 - 12j, 0, 25 + 30j]) * factor + 64 + 64j
        return render_scene(Stroke(np.stack([z.real, z.imag], -1), width * abs(factor), "brush"))

    (match,) = hv.Matcher({"R": render_drawing(1)}).find(compute_state(render_drawing(1.3j)))
    assert_pose(match, 64, 64, 1.3, 90, tolerance=2)
    assert len(match.outline) == 2


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (np.zeros((64, 64)), "no edges"),
        (np.zeros((64, 64, 2), np.uint8), "transparent"),
        (render_scene(Shape("cross", 64, 64, 9)), "16 pixels"),
        (np.eye(1), "16 pixels"),
        (np.full((64, 64), np.nan), "NaN"),
        ("duck.png", "real numbers"),
    ],
)
def test_an_invalid_pattern_is_rejected_with_its_label(image, expected_message):
    with pytest.raises(hv.InputError, match=f"pattern invalid: .*{expected_message}"):
        hv.Matcher({"duck": DUCK, "invalid": image})


@pytest.mark.parametrize("patterns", [{}, [DUCK], None])
def test_patterns_must_be_a_nonempty_mapping(patterns):
    with pytest.raises(hv.InputError, match="dictionary"):
        hv.Matcher(patterns)


@pytest.mark.parametrize(
    "names",
    [
        ("a.png", "b.v2.png"),
        ("a__0.png", "b.v2__0.png", "a__10.png"),
        ("set/a/2.png", "set/b.v2/1.png", "set/a/10.png"),
    ],
)
def test_a_directory_or_zip_gives_the_first_image_of_each_label(tmp_path, names):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for side, name in zip((64, 70, 80), names, strict=False):
            (path := tmp_path / "directory" / name).parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(np.uint8(255 * draw_shape_images()["cross"]))
            image.resize((side, side)).save(path)
            archive.write(path, name)
    for source in ("directory", "all.zip"):
        shapes = {
            label: pattern.template.image_shape
            for label, pattern in read_patterns(tmp_path / source).items()
        }
        assert shapes == {"a": (64, 64), "b.v2": (70, 70)}
