"""Corrections, refits and class removal preserve the rest of a model's behavior."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng

import hnet_viewer as hv
from hnet_viewer.arrays import Box
from hnet_viewer.data.backgrounds import sample_photograph
from hnet_viewer.data.clutter_sources import (
    ClutterSource,
    MissingClutterError,
    create_clutter_sources,
    merge_sources,
)
from hnet_viewer.data.object_set import MAX_VIEWS, NEGATIVE_QUANTIZATION_SCALE, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.data.scene.scene import generate_random_scene
from hnet_viewer.network.training.calibration import (
    MIN_TAIL_SCALE,
    extrapolate_threshold,
    limit_threshold,
)
from tests.formats import FIXTURE_DIRECTORY
from tests.schedules import MINIMAL_SCHEDULE, SHORT_SCHEDULE, use_schedule

DUCK = load_builtin_objects().select_classes(["duck"])
BACKGROUNDS = [sample_photograph("coffee")[:240, :320], sample_photograph("cat")]
TRAINED, SIMILAR, REAR = BOXES = [Box.from_center(x, 60, 64, 64) for x in (50, 150, 250)]


def create_image():
    image = sample_photograph("rocket")[:120, :300].copy()
    for box, view in zip(BOXES, (0, 3, 36), strict=True):
        paste_view(image, DUCK.objects[0].views[view], box.x0 + 32, 60)
    return image


IMAGE = create_image()


def find_ducks(model):
    detections = model.detect(IMAGE)
    return [any(detection.box.compute_iou(box) > 0.4 for detection in detections) for box in BOXES]


def reload_model(model, directory):
    model.save(directory / "model.hmodel")
    return hv.Model.load(directory / "model.hmodel")


def read_archive(model, directory):
    """Return the JSON text and the arrays of the model's file."""
    model.save(directory / "model.hmodel")
    with zipfile.ZipFile(directory / "model.hmodel") as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in names]
        return archive.read("document.json").decode(), arrays


@pytest.fixture(scope="module")
def model():
    with use_schedule(SHORT_SCHEDULE):
        return hv.train(DUCK.subsample_views(1), BACKGROUNDS, replace(hv.RECIPES["robust"], tilt=0))


@pytest.fixture(scope="module")
def without_similar(model, tmp_path_factory):
    loaded = reload_model(model, tmp_path_factory.mktemp("model"))
    return hv.correct(loaded, IMAGE, SIMILAR, "duck", False)


@pytest.fixture(scope="module")
def with_rear(without_similar):
    with use_schedule(SHORT_SCHEDULE):
        return hv.correct(without_similar, IMAGE, REAR, "duck", True)


@pytest.fixture(scope="module")
def taught_model():
    with use_schedule(MINIMAL_SCHEDULE):
        return hv.teach(None, IMAGE, TRAINED, "alice")


def test_each_correction_fixes_its_error_and_keeps_the_earlier_one(
    model, without_similar, with_rear
):
    assert find_ducks(model) == [True, True, False]
    assert find_ducks(without_similar) == [True, False, False]
    assert find_ducks(with_rear) == [True, False, True]


def test_adding_a_missed_object_leaves_the_existing_units(without_similar, with_rear):
    before = without_similar.output_layer
    np.testing.assert_allclose(with_rear.output_layer.bias[: len(before.bias)], before.bias)
    scores = [
        next(d.score for d in corrected.detect(IMAGE) if d.box.compute_iou(TRAINED) > 0.5)
        for corrected in (without_similar, with_rear)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.05)


def test_corrections_survive_loading_and_a_refit(with_rear, tmp_path):
    modified = reload_model(with_rear, tmp_path).with_parameters(gamma1=0.65)
    with use_schedule(SHORT_SCHEDULE):
        refitted = hv.refit(modified, BACKGROUNDS)
    assert refitted.trained_parameters.gamma1 == 0.65
    assert find_ducks(refitted) == [True, False, True]


def test_the_later_of_two_contradictory_corrections_has_priority(without_similar, minimal_schedule):
    restored = hv.correct(without_similar, IMAGE, SIMILAR, "duck", True)
    assert find_ducks(restored)[1] and restored.training_set.objects[0].counterexamples is None
    assert not find_ducks(hv.correct(restored, IMAGE, SIMILAR, "duck", False))[1]


def test_a_false_positive_of_the_pretrained_model_is_removed_and_the_objects_keep_their_scores():
    model, image = hv.Model.default().with_parameters(theta3=0.2), BACKGROUNDS[0]
    marked = model.detect(image)[0]
    corrected = hv.correct(model, image, marked.box, marked.label, False)
    assert not any(
        detection.label == marked.label and detection.box.compute_iou(marked.box) > 0.3
        for detection in corrected.detect(image)
    )
    scene = generate_random_scene(
        load_builtin_objects().select_classes([marked.label]), BACKGROUNDS, default_rng(0)
    )
    before, after = (m.run(scene.image).peaks[:5] for m in (model, corrected))
    assert [peak.label for peak in after] == 5 * [marked.label]
    assert np.abs(after.scores - before.scores).mean() < 0.05  # The marked score fell by over 0.12.


def test_a_missed_object_too_small_to_detect_is_an_error(model, minimal_schedule):
    with pytest.raises(hv.InputError, match="cannot be detected in this box"):
        hv.correct(model, IMAGE, Box.from_center(250, 60, 16, 16), "duck", True)


def test_subsampling_the_views_keeps_the_corrections(with_rear):
    object_class = with_rear.training_set.objects[0]
    joined = object_class.append_views(
        object_class.select_views(np.zeros(MAX_VIEWS - 2, int))
    ).append_views(object_class.select_views([0, 0]))
    assert len(joined.views) == MAX_VIEWS
    np.testing.assert_array_equal(joined.crops[joined.is_correction], object_class.crops[1:])


def test_an_unchanged_refit_of_a_loaded_model_is_the_original(model, tmp_path):
    refitted = hv.refit(reload_model(model, tmp_path).with_parameters(theta3=0.9))
    assert refitted.detect(IMAGE) == model.detect(IMAGE)


def test_a_refit_uses_the_backgrounds_in_memory_and_requires_them_after_loading(
    model, tmp_path, minimal_schedule
):
    modified = model.with_parameters(gamma1=0.6)
    loaded = reload_model(modified, tmp_path)
    with pytest.raises(MissingClutterError, match="same backgrounds"):
        hv.refit(loaded)
    assert hv.refit(modified).fingerprint == hv.refit(loaded, BACKGROUNDS).fingerprint
    assert hv.refit(loaded, backgrounds=()).clutter_sources == ()


def test_a_refit_of_a_loaded_taught_model_warns_of_its_missing_scene(
    taught_model, tmp_path, minimal_schedule
):
    modified = taught_model.with_parameters(gamma1=0.6)
    assert hv.refit(modified).clutter_sources == taught_model.clutter_sources != ()
    with pytest.warns(UserWarning, match="in which classes were taught"):
        assert find_ducks(hv.refit(reload_model(modified, tmp_path)))[0]


def test_a_correction_survives_teaching_another_view(taught_model, minimal_schedule):
    corrected = hv.correct(taught_model, IMAGE, SIMILAR, "alice", False)
    assert find_ducks(hv.teach(corrected, IMAGE, REAR, "alice")) == [True, False, True]


def test_backgrounds_do_not_replace_a_missing_dataset():
    (backgrounds,) = supplied = create_clutter_sources("backgrounds", BACKGROUNDS)
    dataset = ClutterSource("dataset", 32 * "a")
    missing = [dataset, ClutterSource("backgrounds", 32 * "b"), ClutterSource("unknown")]
    assert merge_sources(missing, supplied) == (dataset, backgrounds)
    with pytest.raises(hv.InputError, match="hexadecimal"):
        ClutterSource("dataset", "../models/other")


def test_a_released_file_that_was_trained_on_backgrounds_requires_them(tmp_path):
    """Format 2 marks such a model only by omitting its hard negatives."""
    with (
        zipfile.ZipFile(FIXTURE_DIRECTORY / "every-field-2.hmodel") as fixture,
        zipfile.ZipFile(tmp_path / "old.hmodel", "w") as archive,
    ):
        content = json.loads(fixture.read("document.json"))["content"]
        hard_negatives = content["history"]["rounds"][0]["alarms"]["$array"]
        for name in set(fixture.namelist()) - {hard_negatives}:
            archive.writestr(name, fixture.read(name))
        with archive.open(hard_negatives, "w") as member:
            np.save(member, np.zeros((0, 64, 64), np.uint8))
    loaded = hv.Model.load(tmp_path / "old.hmodel")
    with pytest.raises(MissingClutterError, match="backgrounds or dataset"):
        hv.refit(loaded.with_parameters(gamma1=0.5))


def test_a_correction_at_other_parameters_forces_the_next_refit(model, minimal_schedule):
    corrected = hv.correct(model.with_parameters(gamma1=0.6), IMAGE, REAR, "duck", False)
    refitted = hv.refit(corrected.with_parameters(gamma1=model.trained_parameters.gamma1))
    assert refitted.layers[1] is not model.layers[1] and not refitted.has_mixed_parameters


def test_a_file_contains_negatives_as_features_and_no_background_pixels(model, tmp_path):
    _, arrays = read_archive(model, tmp_path)
    object_class = model.training_set.objects[0]
    pixel_shapes = {array.shape for array in arrays if array.dtype == np.uint8 and array.size}
    assert pixel_shapes == {object_class.views.shape, object_class.negatives.shape}
    assert object_class.negatives.shape[1:] == model.output_layer.profiles.shape[1:]


def test_a_removed_class_leaves_nothing_in_the_file(tmp_path):
    """Give the mug a counterexample and a negative that show the duck, then remove the duck."""
    pretrained = hv.Model.default()
    model = replace(pretrained, objects=replace(pretrained.training_set, name="Ducks and more"))
    model = hv.correct(model, IMAGE, TRAINED, "mug", False)
    model = hv.correct(model, BACKGROUNDS[1], TRAINED, "mug", False)
    windows = model.features([IMAGE[28:92, 18:82], BACKGROUNDS[1][:64, :64]])
    negatives = np.uint8(np.rint(NEGATIVE_QUANTIZATION_SCALE * windows))
    model = model.with_object_class(replace(model.training_set.objects[0], negatives=negatives))
    reduced = model.without("duck")
    np.testing.assert_array_equal(reduced.training_set.objects[0].negatives, negatives[1:])
    text, _ = read_archive(reduced, tmp_path)
    assert "duck" not in text.lower() and reduced.history is None
    before, after = (m.training_set.objects[0].counterexamples for m in (model, reduced))
    np.testing.assert_array_equal(after, before[-1:])


def test_a_taught_class_leaves_no_name_or_negatives_after_renaming_or_removal(
    taught_model, tmp_path
):
    with use_schedule(MINIMAL_SCHEDULE):
        both = hv.teach(taught_model, BACKGROUNDS[1], (140, 80, 210, 150), "eye")
    assert "alice" not in read_archive(both.renamed("alice", "bob"), tmp_path)[0]
    text, arrays = read_archive(both.without("alice"), tmp_path)
    object_class = taught_model.training_set.objects[0]
    content = b"".join(array.tobytes() for array in arrays)
    assert "alice" not in text
    assert not any(
        a[0].tobytes() in content
        for a in (object_class.views, object_class.crops, object_class.negatives)
    )


@pytest.mark.parametrize("scale", [MIN_TAIL_SCALE / 2, MIN_TAIL_SCALE, 2 * MIN_TAIL_SCALE])
def test_the_extrapolated_threshold_meets_the_budget(scale):
    """Extrapolate the 40 highest of 2,000 exponential scores to an expected count of 0.5."""
    tails = np.sort(default_rng(0).exponential(scale, (200, 2000)))[:, -40:]
    counts = [2000 * np.exp(-extrapolate_threshold(tail, 0.5) / scale) for tail in tails]
    assert np.median(counts) < 0.6 and (np.median(counts) > 0.3 or scale < MIN_TAIL_SCALE)


def test_the_paper_threshold_is_lowered_only_if_it_rejects_the_training_views():
    scores = np.linspace(0.8, 0.9, 100)
    assert limit_threshold(0.802, scores) == 0.802
    assert 0.7 < limit_threshold(1.2, scores) < 0.8


def test_the_paper_recipe_accepts_its_coil_training_images(shared_data):
    paths = {
        f"obj{n}": sorted(shared_data.glob(f"coil-20-proc/obj{n}__*"))[::3] for n in range(1, 6)
    }
    images = {label: list(map(hv.read_image, files)) for label, files in paths.items()}
    with use_schedule(SHORT_SCHEDULE):
        model = hv.train(load_objects(images).objects, recipe="paper")
    results = [(label, model.classify(image)) for label in images for image in images[label]]
    assert np.mean([r.label == label and not r.rejected for label, r in results]) >= 0.95
