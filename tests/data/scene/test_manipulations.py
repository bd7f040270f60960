from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.illusions import TEST_EDGE
from hnet_viewer.data.io.images import is_image, resize_image
from hnet_viewer.data.scene.manipulations import MANIPULATION_TITLES, get_box_view
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene

NOISE = np.random.default_rng(0).random((26, 38), np.float32)


@pytest.mark.parametrize("block_count", [2, 3, 4])
def test_scrambling_moves_every_block_intact(block_count):
    height, width = (side // block_count for side in NOISE.shape)

    def list_blocks(image):
        return [
            image[row * height :, column * width :][:height, :width].tobytes()
            for row, column in np.ndindex(block_count, block_count)
        ]

    results = [
        list_blocks(hv.manipulate_image(NOISE, "scramble", block_count=block_count, seed=seed))
        for seed in (0, 0, 1, 2, 3)
    ]
    assert results[0] == results[1] and len(set(map(tuple, results))) > 1
    for blocks in results:
        assert sorted(blocks) == sorted(list_blocks(NOISE))
        assert all(a != b for a, b in zip(blocks, list_blocks(NOISE), strict=True))


def test_shape_manipulations_draw_the_segmented_foreground():
    image = np.full((64, 64), 0.2, np.float32)
    image[16:48, 16:48] = 0.9
    silhouette, outline, gratings = (
        hv.manipulate_image(image, name) for name in ("silhouette", "outline", "gratings")
    )
    assert np.flatnonzero(silhouette[32] == 0).tolist() == list(range(16, 48))
    assert np.flatnonzero(outline[32] == 0).tolist() == [15, 16, 47, 48]
    np.testing.assert_array_equal(gratings[20:44, 32], gratings[23:47, 4])
    assert gratings[20:44, 32].mean() == gratings[20:44, 4].mean() == pytest.approx(2 / 3)


@pytest.mark.parametrize("manipulation", MANIPULATION_TITLES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (26, 38)])
def test_any_scene_can_be_manipulated(manipulation, shape):
    background = np.resize(NOISE, shape)
    boxes = GroundTruthBox("duck", 2, 2, 20, 2), GroundTruthBox("duck", -90, 900)
    for annotations in ((), boxes):
        scene = Scene(background, annotations=annotations).with_effects(manipulation=manipulation)
        assert is_image(scene.image) and scene.image.shape == shape
    np.testing.assert_array_equal(background, np.resize(NOISE, shape))


def test_a_scene_manipulates_each_object_within_its_ground_truth_box():
    scene = hv.opening_scene()
    scrambled, silhouettes = (
        scene.with_effects(manipulation=name) for name in ("scramble", "silhouette")
    )
    is_outside = np.ones(scene.image.shape, bool)
    for ground_truth in scrambled.ground_truth:
        before, after = (get_box_view(s.image, ground_truth.box) for s in (scene, scrambled))
        assert (before != after).mean() > 0.9
        np.testing.assert_array_equal(np.sort(before, None), np.sort(after, None))
        get_box_view(is_outside, ground_truth.box)[:] = False
    np.testing.assert_array_equal(scrambled.image[is_outside], scene.image[is_outside])
    assert silhouettes.image[is_outside].min() > 0.99
    duck = scene.items[1]
    alpha = resize_image(duck.object_class.views[duck.view, ..., 1] / np.float32(255), 64, 64)
    actual = get_box_view(silhouettes.image, scene.ground_truth[1].box)
    np.testing.assert_allclose(actual, 1 - alpha, atol=0.01)


@pytest.mark.parametrize("manipulation", MANIPULATION_TITLES)
def test_the_full_resolution_image_has_the_same_manipulation(manipulation):
    gray = np.rint(255 * NOISE).astype(np.uint8)
    scene = Scene(gray / np.float32(255), annotations=(GroundTruthBox("duck", 12, 12, 16),))
    scene = replace(scene, original=gray.repeat(2, 0).repeat(2, 1))
    scene = scene.with_effects(manipulation=manipulation)
    assert abs(resize_image(scene.render_full_image(), 38, 26) - scene.image).mean() < 0.1


@pytest.mark.parametrize("figure", ["square", "triangle"])
def test_a_kanizsa_figure_has_collinear_edges_and_an_empty_gap(figure):
    illusion = hv.ILLUSIONS[f"Kanizsa {figure}"]().image
    control = hv.ILLUSIONS[f"{figure.capitalize()} control"]().image
    assert illusion.sum() == pytest.approx(control.sum(), rel=0.01)
    assert not get_box_view(illusion + control, TEST_EDGE).any()
    rows = [*range(34, 48), *range(80, 94)]
    assert (illusion[rows, 31] - illusion[rows, 32] == 1).all()
    assert control[rows, 32].all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"manipulation": "blur"}, "manipulation must be one of none, negative, .* got 'blur'"),
        ({"block_count": 2.5}, "block_count must be an integer from 2 to 16, got 2.5"),
        ({"seed": -1}, "seed must be an integer from 0 to .*, got -1"),
        ({"mask": np.ones((2, 2))}, r"mask must be .* shape \(26, 38\), got float64 \(2, 2\)"),
        ({"mask": NOISE * np.nan}, "mask must have values from 0 to 1, got nan"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(hv.InputError, match=message):
        hv.manipulate_image(NOISE, **{"manipulation": "outline"} | arguments)
