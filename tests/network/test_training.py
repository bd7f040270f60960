from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.arrays import Box
from hnet_viewer.compute import parallel
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, sample_photograph
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.samples import opening_scene
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.data.scene.scene import GroundTruthBox, generate_random_scene
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network import teaching
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.network.recording import Recording
from hnet_viewer.network.training.factorization.nmfsc import compute_sparseness
from hnet_viewer.progress import Cancelled
from tests.schedules import MINIMAL_SCHEDULE, SHORT_SCHEDULE, use_schedule

OBJECTS = load_builtin_objects().select_classes(["mug", "duck", "robot"])
DUCK = OBJECTS.select_classes(["duck"]).subsample_views(1)
PHOTOGRAPHS = tuple(map(sample_photograph, SAMPLE_PHOTOGRAPHS))
EYE = (140, 80, 210, 150)  # On the photograph of the cat.


@cache
def train_model(recipe):
    """Train with the default schedule, which no other model in this module uses."""
    return hv.train(OBJECTS.select_training_views(), recipe=recipe)


@cache
def train_duck(tilt, mirror):
    with use_schedule(SHORT_SCHEDULE):
        return hv.train(DUCK, recipe=replace(RECIPES["robust"], tilt=tilt, mirror=mirror))


def count_errors(model, objects, scene_count=10):
    """Return the numbers of false negatives and false positives in random scenes."""
    rng = np.random.default_rng(0)
    scenes = [generate_random_scene(objects, PHOTOGRAPHS, rng) for _ in range(scene_count)]
    results = [
        match_detections(model.run(scene.image).detections, scene.ground_truth) for scene in scenes
    ]
    return sum(len(result.false_negatives) for result in results), sum(
        len(result.false_positives) for result in results
    )


def get_model_state(model):
    return [*(layer.profiles.tobytes() for layer in model.layers), model.parameters]


def test_a_robust_model_detects_held_out_views_at_its_calibrated_threshold():
    """Check the error counts against the calibration budget.

    Three classes may give 3 × 0.25 / 8 false positives per multi-scale search of 480×320.
    These 13 single-scale searches cover the windows of 3.4 of those, so 0.32 are expected, and
    a Poisson count exceeds 2 once in 200 runs. At a recall of 99%, more than 3 misses of 50
    objects are about as rare.
    """
    false_negatives, false_positives = count_errors(
        train_model("robust"), OBJECTS.select_test_views()
    )
    false_positives += sum(
        len(train_model("robust").run(image).detections) for image in PHOTOGRAPHS
    )
    assert false_negatives / 50 <= 0.06 and false_positives / 13 <= 2 / 13


@pytest.mark.parametrize("corner", [(0, 0), (0, 236), (387, 0), (387, 236)])
def test_an_object_in_a_corner_is_detected(corner):
    image, (x, y) = sample_photograph("cat").copy(), np.add(corner, 32)
    paste_view(image, OBJECTS.objects[1].views[4], x, y)
    assert (
        match_detections(
            train_model("robust").run(image).detections, [GroundTruthBox("duck", x, y)]
        ).sensitivity
        == 1
    )


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("gray_level", [0, 0.5])
def test_unseen_views_are_classified(recipe, gray_level):
    for object_class in OBJECTS.select_test_views().objects:
        for view in object_class.views[::6]:
            patch = np.full((64, 64), gray_level, np.float32)
            paste_view(patch, view, 32, 32)
            assert train_model(recipe).classify(patch).label == object_class.label


@pytest.mark.parametrize("name", RECIPES)
def test_the_model_follows_its_recipe(name):
    model, recipe = train_model(name), RECIPES[name]
    profiles = model.layers[1].profiles
    assert profiles.shape == (recipe.planes, recipe.orientations, *[recipe.profile_size] * 2)
    rows = profiles.reshape(recipe.planes, -1)
    assert rows.min() >= 0 and np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)
    assert compute_sparseness(rows) == pytest.approx(recipe.w_sparseness, abs=1e-3)
    assert len(model.layers[2].bias) == 3 * recipe.units
    assert (model.labels, model.out_of_tune) == (OBJECTS.labels, ())


@pytest.mark.parametrize(("tilt", "mirror"), [(40, False), (0, True)])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_rotated_and_mirrored_views_need_that_augmentation(tilt, mirror, is_mirrored):
    """Test a view that is either mirrored or rotated."""
    view, image = DUCK.objects[0].views[0], sample_photograph("rocket").copy()
    paste_view(
        image, view[:, ::-1].copy() if is_mirrored else view, 150, 150, angle=35 * (not is_mirrored)
    )
    detections = train_duck(tilt, mirror).run(image).detections
    assert any(abs(detection.x - 150) < 8 for detection in detections) == (is_mirrored == mirror)


@pytest.mark.parametrize("values", [{"tilt": 46}, {"tilt": np.nan}, {"mirror": "yes"}])
def test_a_recipe_rejects_invalid_tilt_and_mirror_values(values):
    with pytest.raises(InputError, match="must be"):
        replace(RECIPES["robust"], **values)


def test_photograph_classes_keep_their_aspect_ratio_and_are_calibrated():
    """Train on wide images of two cars each, like crops from photographs."""
    rng = np.random.default_rng(0)
    cars = load_builtin_objects().select_classes(["car"]).objects[0].views

    def render_pair(background):
        top, left = rng.integers(200, size=2)
        image = background[top : top + 48, left : left + 120].copy()
        for x in (32, 88):
            paste_view(image, cars[rng.integers(-3, 4)], x, 24, rng.uniform(52, 60))
        return image

    images = [render_pair(PHOTOGRAPHS[n % 2]) for n in range(24)]
    with use_schedule(SHORT_SCHEDULE):
        model = hv.train({"pair": images})
    image = PHOTOGRAPHS[2].copy()
    image[100:148, 200:320] = held_out = render_pair(PHOTOGRAPHS[2])
    assert model.detect(image)[0].box.compute_iou(Box(200, 100, 320, 148)) > 0.7
    assert not model.classify(held_out).rejected and model.classify(PHOTOGRAPHS[2]).rejected


def test_masked_images_with_small_objects_are_classified(tmp_path):
    for object_class in OBJECTS.objects[:2]:
        (tmp_path / object_class.label).mkdir()
        for name, channel, gray_level in (("a.png", 0, 0.45), ("a_mask.png", 1, 0)):
            image = np.full((150, 200), gray_level, np.float32)
            paste_view(image, object_class.views[0][..., [channel, 1]], 60, 80, 70)
            Image.fromarray(np.uint8(255 * image)).save(tmp_path / object_class.label / name)
    with use_schedule(SHORT_SCHEDULE):
        model = hv.train(tmp_path)
    assert hv.evaluate(model, tmp_path).figures["right and accepted"] == 1


def test_one_view_of_one_class_is_enough():
    """Allow one error among 15 objects, which is within any calibrated class's budget."""
    assert sum(count_errors(train_duck(0, True), DUCK, scene_count=3)) / 15 < 0.1


def test_training_reads_a_directory_of_user_images(tmp_path, minimal_schedule):
    for object_class in OBJECTS.objects:
        (tmp_path / object_class.label).mkdir()
        image = np.full((150, 200), 0.45, np.float32)
        paste_view(image, object_class.views[0], 70, 80, 110)
        Image.fromarray(np.uint8(255 * image)).save(tmp_path / object_class.label / "a.png")
    model = hv.train(tmp_path, recipe="paper")
    for object_class in OBJECTS.objects:
        patch = np.zeros((64, 64), np.float32)
        paste_view(patch, object_class.views[0], 32, 32)
        assert model.classify(patch).label == object_class.label


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.multithreaded
def test_the_model_depends_on_the_seed_and_not_the_thread_count(
    recipe, minimal_schedule, monkeypatch
):
    first = hv.train(OBJECTS, recipe=recipe, views=3, seed=1)
    assert get_model_state(hv.train(OBJECTS, recipe=recipe, views=3, seed=2)) != get_model_state(
        first
    )
    monkeypatch.setattr(parallel, "THREAD_COUNT", 1 if parallel.THREAD_COUNT > 1 else 3)
    assert get_model_state(hv.train(OBJECTS, recipe=recipe, views=3, seed=1)) == get_model_state(
        first
    )


def test_progress_increases_and_the_watch_callback_gets_each_iteration(minimal_schedule):
    fractions, steps = [], []
    model = hv.train(
        OBJECTS,
        views=2,
        progress=lambda fraction, _: fractions.append(fraction),
        watch=steps.append,
    )
    assert np.diff(fractions).min() > -1e-9 and 0 <= fractions[0] < 0.1 < 0.9 < fractions[-1] <= 1
    assert [step.iteration for step in steps] == list(range(1, len(steps) + 1))
    assert steps[-1].errors[-1] < steps[0].errors[0]
    np.testing.assert_array_equal(steps[-1].profiles, model.layers[1].profiles)


@pytest.mark.parametrize("cancel_fraction", [0.05, 0.5, 0.95])
def test_cancellation_stops_training_immediately(cancel_fraction, minimal_schedule):
    cancelled_at = []

    def cancel_at_fraction(fraction, _):
        if fraction >= cancel_fraction:
            cancelled_at.append(fraction)
            raise Cancelled

    with pytest.raises(Cancelled):
        hv.train(OBJECTS, views=2, progress=cancel_at_fraction)
    assert len(cancelled_at) == 1 and cancelled_at[0] < cancel_fraction + 0.1


def test_given_parameters_are_trained_with_and_kept(minimal_schedule):
    model = hv.train(OBJECTS, recipe="paper", parameters={"gamma1": 0.5, "theta3": 0.123})
    assert (model.trained_parameters.gamma1, model.parameters.theta3) == (0.5, 0.123)
    assert model.trained_parameters.theta3 != 0.123


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "other"}, "robust or paper"),
        ({"views": 0}, "views must be"),
        ({"seed": -1}, "seed must be"),
        ({"parameters": {"lam": 1}}, "parameter must be one of"),
        ({"parameters": {"theta2": 5, "theta1": 0.3}}, "no cell of layer"),
        ({"backgrounds": [np.zeros((0, 0))]}, "background"),
    ],
)
def test_invalid_training_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        hv.train(OBJECTS.subsample_views(1), **options)


def test_unreadable_backgrounds_raise_input_error(tmp_path):
    (tmp_path / "holiday.jpg").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"none of its images can be used: holiday\.jpg"):
        hv.train(OBJECTS, backgrounds=tmp_path)


def test_a_refit_of_a_saved_model_restores_detection_and_keeps_the_planes_in_order(tmp_path):
    train_model("robust").with_parameters(gamma2=0.7).save(tmp_path / "a.hmodel")
    modified = hv.Model.load(tmp_path / "a.hmodel")
    with use_schedule(SHORT_SCHEDULE):
        refitted = hv.refit(modified)
    errors = [
        sum(count_errors(model, OBJECTS.select_test_views())) for model in (modified, refitted)
    ]
    assert errors[1] < errors[0] / 3
    assert refitted.out_of_tune == ()
    assert replace(refitted.parameters, theta3=0) == replace(modified.parameters, theta3=0)
    old, new = (model.layers[1].profiles.reshape(24, -1) for model in (modified, refitted))
    assert np.mean((new @ old.T).argmax(axis=1) == np.arange(24)) >= 0.75


def test_a_pretrained_model_refits_on_the_builtin_views(minimal_schedule):
    refitted = hv.refit(hv.Model.default("paper").with_parameters(sigma1=6))
    assert (refitted.trained_parameters.sigma1, refitted.objects) == (6, None)


def test_refitting_without_training_views_raises_input_error():
    with pytest.raises(InputError, match="does not contain the training views"):
        hv.refit(replace(train_model("paper"), objects=None))


def test_a_taught_object_is_detected_and_other_responses_are_unchanged():
    cat, scene = sample_photograph("cat"), opening_scene().image
    base = train_model("robust")
    with use_schedule(SHORT_SCHEDULE):
        model = hv.teach(base, cat, EYE, " eye ")
    assert model.labels == (*OBJECTS.labels, "eye")
    best = model.run(cat, pyramid=True).detections[:1]
    assert match_detections(best, [GroundTruthBox("eye", 175, 115, 70)]).sensitivity == 1
    after = model.run(scene)
    assert "eye" not in {detection.label for detection in after.detections}
    before = train_model("robust").run(scene).layers[2].response
    np.testing.assert_allclose(after.layers[2].response[:3], before, atol=1e-5)


def test_a_recording_tracks_a_rotating_object_and_collects_its_views():
    def render_frame(view):
        image = sample_photograph("rocket")[:300, :400].copy()
        paste_view(image, OBJECTS.objects[1].views[view], 100 + 6 * view, 150, 90)
        return image, Box.from_center(100 + 6 * view, 150, 90, 90)

    recording = Recording(*render_frame(0))
    for image, box in map(render_frame, range(1, 24)):
        assert recording.follow(image).compute_iou(box) > 0.5
    image, box = render_frame(22)
    with use_schedule(SHORT_SCHEDULE):
        single_view, all_views = (
            teaching.teach_views(None, views, "duck").search(image)[0]
            for views in (recording.views()[:1], recording.views())
        )
    assert all_views.box.compute_iou(box) > 0.5 and all_views.score > single_view.score + 0.2


def test_a_recording_is_lost_in_a_frame_of_another_size_and_recovers():
    image = sample_photograph("cat")
    recording = Recording(image, EYE)
    assert recording.follow(image[:200]) is None and recording.is_lost
    assert recording.follow(image).compute_iou(Box(*EYE)) > 0.8 and not recording.is_lost


def test_reprs_are_one_short_line():
    model, recording = train_model("robust"), Recording(sample_photograph("cat"), EYE)
    history, objects = model.history, model.objects
    for value in (model.recipe, history, history.steps[0], objects, objects.objects[0], recording):
        assert repr(value).isprintable() and len(repr(value)) < 200 and "0x" not in repr(value)


def test_teaching_a_known_class_adds_a_view_and_leaves_the_other_classes():
    before = train_model("paper")
    with use_schedule(MINIMAL_SCHEDULE):
        model = hv.teach(before, sample_photograph("cat"), EYE, "duck")
    assert model.labels == OBJECTS.labels
    np.testing.assert_array_equal(
        model.output_layer.profiles[[0, -1]], before.output_layer.profiles[[0, -1]]
    )
    assert [len(object_class.views) for object_class in model.objects.objects] == [36, 37, 36]


@pytest.mark.parametrize(
    ("box", "label", "message"),
    [
        ((10, 10, 12, 90), "a", "at least 8×8"),
        ((10, 10, np.nan, 90), "a", "finite"),
        ((10, 10, 80, 80), "a", "uniform intensity"),
        ((10, 10, 80, 80), " ", "class name"),
    ],
)
def test_an_invalid_box_or_label_raises_input_error(box, label, message):
    with pytest.raises(InputError, match=message):
        hv.teach(train_model("paper"), np.full((100, 100), 0.5), box, label)
