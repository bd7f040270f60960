from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import hnet_viewer as hv
from hnet_viewer.data.datasets.sample import ImageAnnotation, LabeledBox, Sample
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.experiments.evaluation import iterate_evaluations
from hnet_viewer.experiments.metrics.detection import DetectionResults, match_candidates
from hnet_viewer.progress import Cancelled
from tests.data.datasets.builders import encode_image, make_coco_json, write_directory

(BLANK,) = hv.read_dataset({"blank": [np.zeros((400, 400), np.uint8)]}).training
CLASSES = ("a", "b", "c")


def create_sample(*boxes):
    return Sample(BLANK.lazy_image, annotation=ImageAnnotation("", boxes))


def generate_random_images(rng):
    """Yield samples and candidates with edge cases.

    These are crowds, tied scores and IoUs, a class without boxes, and over 100 candidates of
    one class.
    """
    for count in [260, 0, *rng.integers(0, 30, 25)]:
        starts, sides = 10 * rng.integers(0, 8, (2, rng.integers(0, 7), 2))
        ground_truth = [
            LabeledBox(rng.choice(CLASSES[:2]), *start, *(start + 30 + side), crowd, crowd)
            for start, side, crowd in zip(starts, sides, rng.random(7) < 0.2, strict=False)
        ]
        candidates = []
        for _ in range(count):
            target = (
                ground_truth[rng.integers(len(ground_truth))]
                if ground_truth
                else LabeledBox("a", 0, 0, 50, 50)
            )
            label = target.label if rng.random() < 0.8 else rng.choice(CLASSES)
            corners = target.corners + rng.integers(-2, 3, 4) * rng.choice([0.7, 5])
            candidates.append((label, round(rng.random(), 2), tuple(corners)))
        yield create_sample(*ground_truth), candidates


def evaluate_with_pycocotools(images):
    def create_record(image, label, corners, **extra_fields):
        x0, y0, x1, y1 = map(float, corners)
        bbox = [x0, y0, x1 - x0, y1 - y0]
        return {
            "image_id": image,
            "category_id": CLASSES.index(label),
            "bbox": bbox,
            **extra_fields,
        }

    boxes = [(n, box) for n, (sample, _) in enumerate(images) for box in sample.boxes]
    ground_truth = COCO()
    ground_truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(images))],
        "categories": [{"id": n} for n in range(len(CLASSES))],
        "annotations": [
            create_record(n, box.label, box.corners, id=key, iscrowd=int(box.crowd), area=1)
            for key, (n, box) in enumerate(boxes, 1)
        ],
    }
    ground_truth.createIndex()
    results = [
        create_record(n, label, corners, score=score)
        for n, (_, candidates) in enumerate(images)
        for label, score, corners in candidates
    ]
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_matches_pycocotools(seed):
    images = list(generate_random_images(np.random.default_rng(seed)))
    scores = DetectionResults(CLASSES, tuple(match_candidates(*pair, CLASSES) for pair in images))
    reference, metrics = evaluate_with_pycocotools(images), scores.compute_metrics(0.5)
    assert 0 < metrics["AP"] < metrics["AP50"] < 1
    assert (metrics["AP"], metrics["AP50"]) == pytest.approx(reference.stats[:2], abs=1e-12)
    assert list(scores.compute_class_metrics(0.5)) == ["a", "b"]
    for index, class_metrics in enumerate(scores.compute_class_metrics(0.5).values()):
        precisions = reference.eval["precision"][:, :, index, 0, -1]
        assert (class_metrics["AP"], class_metrics["AP50"]) == pytest.approx(
            (precisions.mean(), precisions[0].mean())
        )


def test_metrics_curves_and_mistakes_depend_on_the_threshold():
    first, second, third, ignored, unmatched = ((x, 0, x + 20, 20) for x in range(0, 200, 40))
    sample = create_sample(
        *(LabeledBox("a", *box) for box in (first, second, third)), LabeledBox("a", *ignored, True)
    )
    candidates = [
        ("a", 0.9, first),
        ("a", 0.8, first),
        ("a", 0.7, ignored),
        ("b", 0.6, third),
        ("a", 0.4, second),
        ("unlabeled", 0.9, unmatched),
    ]
    scores = DetectionResults(CLASSES, (match_candidates(sample, candidates, CLASSES),))
    for theta3, precision, recall in [(0.85, 1, 1 / 3), (0.5, 1 / 3, 1 / 3), (0.3, 0.5, 2 / 3)]:
        metrics = scores.compute_metrics(theta3)
        assert (metrics["precision"], metrics["recall"]) == pytest.approx((precision, recall))
        plotted = [np.interp(theta3, curve.x, curve.y) for curve in scores.charts[0].curves]
        assert plotted == pytest.approx([recall, precision])
    assert [(m.kind, m.label, m.box, m.score) for m in scores.list_mistakes(0.5)] == [
        ("false alarm", "a", first, 0.8),
        ("false alarm", "b", third, 0.6),
        ("miss", "a", second, 0.4),
        ("miss", "a", third, None),
    ]


def render_view(label, side=64):
    image = np.full((side, side), 0.3, np.float32)
    paste_view(
        image,
        load_builtin_objects().select_classes([label]).objects[0].views[68],
        side / 2,
        side / 2,
    )
    return image


@pytest.fixture(scope="module")
def model():
    return hv.Model.default()


def test_classification_metrics_confusion_matrix_and_mistakes(model):
    duck, mug, blank = render_view("duck"), render_view("mug"), np.zeros((64, 64))
    evaluation = hv.evaluate(model, {"duck": [duck, duck, mug], "mug": [mug], "yak": [duck, blank]})
    assert evaluation.figures == {
        "accuracy": 0.75,
        "accepted": 1,
        "right and accepted": 0.75,
        "others accepted": 0.5,
    }
    assert evaluation.by_class["duck"]["accuracy"] == pytest.approx(2 / 3)
    confusion = evaluation.report.confusion
    assert (confusion.labels, confusion.counts.tolist()) == (("duck", "mug"), [[2, 1], [0, 1]])
    np.testing.assert_allclose(confusion.examples[0, 1][0], 255 * mug, atol=1)
    assert [(m.sample.name, m.kind, m.label) for m in evaluation.mistakes] == [
        ("duck[2]", "wrong class", "mug"),
        ("yak[0]", "false alarm", "duck"),
    ]
    assert evaluation.unknown == ("yak",) and "(not in the model): yak" in evaluation.summary
    assert "no test split" in evaluation.summary
    assert evaluation.at(0).figures["others accepted"] == 0.5


def test_changing_the_threshold_equals_a_rerun(model):
    dataset = hv.read_dataset("built-in")
    dataset = replace(dataset, test=dataset.test[::20])
    rethresholded = hv.evaluate(model, dataset).at(1.1)
    rerun = hv.evaluate(model.with_parameters(theta3=1.1), dataset)
    assert (rethresholded.figures, rethresholded.mistakes) == (rerun.figures, rerun.mistakes)
    rejected = [
        model.with_parameters(theta3=1.1).classify(s.image()).rejected for s in dataset.test
    ]
    assert 0 < rethresholded.figures["accepted"] == pytest.approx(1 - np.mean(rejected)) and any(
        rejected
    )


def test_test_split_boxes_are_scored_at_the_original_resolution(model, tmp_path):
    large = encode_image(255 * render_view("duck", 400).repeat(2, 0).repeat(2, 1))
    boxes = make_coco_json(
        {"1.png": ["duck", "yak"], "2.png": ["duck"]}, (800, 800), (336, 336, 464, 464)
    )
    files = {"train/duck/1.png": b"", "test/1.png": large, "test/2.png": b"", "test/a.json": boxes}
    evaluation = hv.evaluate(model, write_directory(tmp_path, files))
    assert [evaluation.figures[name] for name in ("precision", "recall", "AP50")] == [1, 1, 1]
    assert (evaluation.split, evaluation.unknown, evaluation.mistakes) == ("test", ("yak",), [])
    assert "test/2.png: the file is empty" in evaluation.summary
    assert "Not scored: 1 training" in evaluation.summary


def test_unknown_classes_or_unreadable_images_raise_input_error(model, tmp_path):
    with pytest.raises(
        hv.InputError, match=r"has none of the classes .*\(yak\); its classes are mug"
    ):
        hv.evaluate(model, {"yak": [render_view("duck")]})
    with pytest.raises(hv.InputError, match="none of its images can be read"):
        hv.evaluate(model, write_directory(tmp_path, {"duck/1.png": b""}))


def test_results_stream_until_cancelled(model):
    def cancel_at_half(fraction, activity):
        if fraction > 0.5:
            raise Cancelled

    results = []
    with pytest.raises(Cancelled):
        results.extend(
            iterate_evaluations(model, {"duck": [render_view("duck")] * 32}, cancel_at_half)
        )
    assert [result.report.confusion.counts.sum() for result in results] == [8, 16]


def test_reprs_are_one_short_line(model):
    evaluation = hv.evaluate(model, {"duck": [render_view("duck"), render_view("mug")]})
    report, provenance = evaluation.report, evaluation.provenance
    parts = report.confusion, *report.charts, *report.charts[0].curves, *provenance.models
    for value in (evaluation, evaluation.scores, *evaluation.mistakes, report, provenance, *parts):
        assert len(repr(value)) < 200 and "\n" not in repr(value)
    assert "2 images" in repr(evaluation) and "accuracy=0.5" in repr(evaluation)
