"""Accuracy of the pretrained models on held-out views and photographs."""

import numpy as np
import pytest
from PIL import Image

from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, load_backgrounds, sample_photograph
from hnet_viewer.data.object_set import load_builtin_class, load_builtin_objects
from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.data.scene.items import ObjectInstance, paste_view
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.display.printable import printable_sheet, write_sheet
from hnet_viewer.experiments.detection import compute_default_metrics, score_random_scenes
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES
from scripts.benchmarks.accuracy import (
    CONDITIONS,
    compute_printed_sheet_metrics,
    compute_scene_metrics,
)


@pytest.mark.parametrize("name", RECIPES)
def test_pretrained_model_has_the_current_recipe(name):
    assert Model.default(name).recipe == RECIPES[name]


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "Manipulated ducks"])
def test_samples_have_no_false_negatives_or_positives(name, pyramid):
    scene = SAMPLES[name]()
    assert all(item.view % 2 == 0 for item in scene.items if isinstance(item, ObjectInstance))
    outcome = match_detections(
        Model.default().run(scene.image, pyramid).detections, scene.ground_truth
    )
    assert (outcome.false_negatives, outcome.false_positives) == ((), ())


@pytest.mark.parametrize("size", [48, 60, 83, 117, 166, 256])
def test_pyramid_detects_an_object_of_any_size_once(size):
    image = sample_photograph("rocket").copy()
    paste_view(image, load_builtin_class("teapot").views[10], 301, 199, size)
    detections = Model.default().run(image, pyramid=True).detections
    assert match_detections(detections, [GroundTruthBox("teapot", 301, 199, size)]).ppv == 1
    assert abs(np.log(detections[0].size / size)) < 0.2


def test_the_default_threshold_holds_on_real_photographs(shared_data):
    photographs, model = load_backgrounds(shared_data / "backgrounds" / "test"), Model.default()
    metrics = compute_default_metrics(
        model,
        score_random_scenes(model, load_builtin_objects().select_test_views(), photographs),
        photographs,
    )
    assert metrics["sensitivity at the default"] >= 0.9 and metrics["PPV at the default"] >= 0.9
    assert metrics["false detections per photograph"] <= 0.2


@pytest.mark.parametrize(
    ("condition", "min_recall"),
    list(zip(CONDITIONS.values(), (0.97, 0.95, 0.85, 0.75), strict=True)),
    ids=CONDITIONS,
)
def test_unseen_views_are_detected_in_hard_conditions(condition, min_recall):
    photographs = tuple(map(sample_photograph, SAMPLE_PHOTOGRAPHS))
    objects = load_builtin_objects().select_test_views()
    metrics = compute_scene_metrics(
        Model.default(), objects, photographs, condition, scene_count=20
    )
    assert metrics["recall"] >= min_recall and metrics["false positives per image"] <= 0.3


@pytest.mark.parametrize("light", [1, 0.2])
def test_printed_sheet_is_detected_with_skew_low_light_and_noise(light):
    metrics = compute_printed_sheet_metrics(Model.default(), light, image_count=5)
    assert metrics["recall"] >= 0.9 and metrics["false positives per image"] <= 0.4


def test_the_sheet_is_saved_as_a_page(tmp_path):
    for name in ("a.png", "a.pdf"):
        write_sheet(tmp_path / name)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), printable_sheet())
    assert b"/MediaBox [ 0 0 792.0 576.0 ]" in (tmp_path / "a.pdf").read_bytes()
