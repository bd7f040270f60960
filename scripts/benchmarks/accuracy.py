"""Accuracy on real photographs and videos, and on degraded COIL-20 scenes, at default settings.

HNET_TEST_DATA names the directory that docs/results.md describes.
"""

import json
import math
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np

import hnet_viewer as hv
from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import load_backgrounds, sample_photograph
from hnet_viewer.data.datasets.loader import read_dataset
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.preparation.segmentation import compute_bounding_box
from hnet_viewer.data.scene.items import ObjectInstance
from hnet_viewer.data.scene.scene import GroundTruthBox, Scene, generate_random_scene
from hnet_viewer.display.printable import build_sheet_scene
from hnet_viewer.experiments.metrics.curves import DetectionScores
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network.recording import Recording
from hnet_viewer.network.teaching import teach_views
from scripts.benchmarks._assignment import assign_detections
from scripts.benchmarks._data import DATA_DIRECTORY, check_data_directory, iterate_annotated_videos
from tests.data.clips import read_frames

type Metrics = dict[str, float]
type AnnotatedImage = tuple[Array, list[Box]]
type ImageBox = tuple[Array, Box]
type Degradation = Callable[[Scene, np.random.Generator], Array]

TAUGHT_LABEL = "target"


def print_metrics(name: str, metrics: Metrics) -> None:
    """Print `metrics` on one line, after `name`."""
    print(
        f"{name}: " + ", ".join(f"{key} {value:.3f}" for key, value in metrics.items()), flush=True
    )


def count_false_positives(model: hv.Model, photographs: Sequence[Array]) -> float:
    """Return the mean number of detections of the taught class per object-free photograph."""
    labels = [detection.label for image in photographs for detection in model.detect(image)]
    return labels.count(TAUGHT_LABEL) / len(photographs)


def is_near_car(peak: hv.Detection, box: Box) -> bool:
    """Test the UIUC criterion: `peak` is in an ellipse with radii of 25% of the box's sides."""
    x0, y0, x1, y1 = box
    offsets = (peak.x - (x0 + x1) / 2) / (x1 - x0), (peak.y - (y0 + y1) / 2) / (y1 - y0)
    return math.hypot(*offsets) <= 0.25


def is_near_car_of_same_width(peak: hv.Detection, box: Box) -> bool:
    """Test `is_near_car`, and that the size of `peak` is within 25% of the width of `box`."""
    return is_near_car(peak, box) and abs(peak.size / (box.x1 - box.x0) - 1) <= 0.25


def compute_car_metrics(
    model: hv.Model,
    samples: Sequence[AnnotatedImage],
    is_match: Callable[[hv.Detection, Box], bool],
) -> Metrics:
    """Return the equal error point, recall and precision, matching each car at most once."""
    true_scores, false_scores = [], []
    for image, boxes in samples:
        assignment = assign_detections(model.search(image), boxes, is_match)
        true_scores += [peak.score for peak, _ in assignment.true_positives]
        false_scores += [peak.score for peak in assignment.false_positives]
    scores = DetectionScores(
        np.array(true_scores), np.array(false_scores), sum(len(boxes) for _, boxes in samples)
    )
    recall, precision = scores.compute_recall_precision(np.array(model.parameters.theta3))
    return {
        "equal error point": scores.break_even,
        "recall": float(recall),
        "precision": float(precision),
    }


def rescale_samples(samples: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    """Rescale `samples` to cars of 90 to 210 pixels, about the range of UIUC's second test set."""
    scales = 0.9 * (2.1 / 0.9) ** np.random.default_rng(0).random(len(samples))
    return [
        (
            resize_image(image, *(round(scale * side) for side in image.shape[::-1])).clip(0, 1),
            [box.scale_by(scale, scale) for box in boxes],
        )
        for (image, boxes), scale in zip(samples, scales, strict=True)
    ]


def benchmark_cars() -> None:
    """Train and score on UIUC cars, at one scale and multi-scale, and with corrections."""
    cars_directory = DATA_DIRECTORY / "real" / "cars"
    model = hv.train(cars_directory / "train", cars_directory / "backgrounds")
    (test_samples,) = read_dataset(cars_directory / "test").splits.values()
    samples = [
        (sample.image(), [Box(*box.corners) for box in sample.boxes]) for sample in test_samples
    ]
    print_metrics("cars", compute_car_metrics(model, samples, is_near_car))
    print_metrics(
        "cars, multi-scale",
        compute_car_metrics(model, rescale_samples(samples), is_near_car_of_same_width),
    )
    measure_corrections("cars", model, samples, {"backgrounds": cars_directory / "backgrounds"})
    with tempfile.TemporaryDirectory() as directory:
        write_coco_dataset(Path(directory), samples[:14])
        measure_corrections("14 images", hv.train(directory), samples[14:], {"dataset": directory})


def find_errors(
    model: hv.Model, samples: Sequence[AnnotatedImage]
) -> tuple[list[ImageBox], list[ImageBox]]:
    """Return the false positives by descending score, and the false negatives."""
    false_positives, false_negatives = [], []
    for image, boxes in samples:
        assignment = assign_detections(model.detect(image), boxes, is_near_car)
        false_positives += [(image, detection) for detection in assignment.false_positives]
        false_negatives += [(image, box) for box in assignment.false_negatives]
    false_positives.sort(key=lambda pair: -pair[1].score)
    return [(image, detection.box) for image, detection in false_positives], false_negatives


def measure_corrections(
    name: str, model: hv.Model, samples: Sequence[AnnotatedImage], refit_options: dict[str, Any]
) -> None:
    """Correct a loaded `model` on `samples`, and refit it, counting its errors after each step."""

    def report_errors(step: str, model: hv.Model) -> tuple[list[ImageBox], list[ImageBox]]:
        false_positives, false_negatives = find_errors(model, samples)
        print(
            f"{name}, {step}: {len(false_positives)} false positives, "
            f"{len(false_negatives)} false negatives"
        )
        return false_positives, false_negatives

    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.hmodel"))
        model = hv.Model.load(path)
    false_positives, false_negatives = report_errors("as trained", model)
    report_errors(
        "refitted at γ₁ + 0.01", hv.refit(model.with_parameters(gamma1=0.56), **refit_options)
    )
    if false_positives:
        model = hv.correct(model, *false_positives[0], "car", False)
        report_errors("one false positive marked", model)
    if false_negatives:
        model = hv.correct(model, *false_negatives[0], "car", True)
        report_errors("and one missed object added", model)
    report_errors("and refitted", hv.refit(model.with_parameters(gamma1=0.56), **refit_options))


def write_coco_dataset(directory: Path, samples: Sequence[AnnotatedImage]) -> None:
    """Write the images of `samples` with their boxes as a COCO dataset."""
    images, annotations = [], []
    for index, (image, boxes) in enumerate(samples):
        cv2.imwrite(str(directory / f"{index}.png"), (255 * image).astype(np.uint8))
        images.append({"id": index, "file_name": f"{index}.png"})
        annotations += [
            {"image_id": index, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for x0, y0, x1, y1 in boxes
        ]
    categories = [{"id": 1, "name": "car"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "annotations.json").write_text(json.dumps(content))


def compute_classification_metrics(
    model: hv.Model, samples: Iterable[tuple[Array, str | None]], negatives: Iterable[Array]
) -> Metrics:
    """Return the accuracy on `samples`, and the false positive rate on `negatives`."""
    predictions = [(model.classify(image), label) for image, label in samples]
    return {
        "accuracy": fmean(prediction.label == label for prediction, label in predictions),
        "accuracy with rejection": fmean(
            prediction.label == label and not prediction.rejected
            for prediction, label in predictions
        ),
        "false positive rate": fmean(not model.classify(image).rejected for image in negatives),
    }


def benchmark_caltech() -> None:
    """Train and score a classifier on the Caltech subset."""
    directory = DATA_DIRECTORY / "real" / "caltech"
    (test_samples,) = read_dataset(directory / "test").splits.values()
    samples = [(sample.image(), sample.label) for sample in test_samples]
    negatives = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    print_metrics(
        "Caltech", compute_classification_metrics(hv.train(directory / "train"), samples, negatives)
    )


def compute_frame_metrics(model: hv.Model, frames: Collection[ImageBox]) -> Metrics:
    """Return the fractions of `frames` whose best peak has IoU ≥ 0.5, with and without θ₃."""
    located_scores = []
    for image, box in frames:
        best = next((peak for peak in model.search(image) if peak.label == TAUGHT_LABEL), None)
        if best is not None and best.box.compute_iou(box) >= 0.5:
            located_scores.append(best.score)
    return {
        "recall": sum(score > model.parameters.theta3 for score in located_scores) / len(frames),
        "recall without θ₃": len(located_scores) / len(frames),
    }


def track_views(images: Sequence[Array], box: Box) -> list[ImageBox]:
    """Track `box` through `images`, and return the recorded training views."""
    recording = Recording(images[0], box)
    for image in images[1:]:
        recording.follow(image)
    return recording.views()


def benchmark_videos() -> None:
    """Teach from one box, three boxes or tracking up to the third, and score the other frames."""
    photographs = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    rows_by_method: dict[str, list[Metrics]] = {}
    for path, boxes in iterate_annotated_videos():
        images = [frame.image for frame in read_frames(path)]
        key_frames = [sorted(boxes)[len(boxes) * third // 3] for third in range(3)]
        key_views = [(images[n], boxes[n]) for n in key_frames]
        tracked_views = track_views(images[key_frames[0] : key_frames[2] + 1], boxes[key_frames[0]])
        views_by_method = {
            "one box": key_views[:1],
            "three boxes": key_views,
            "tracking": tracked_views,
        }
        for method, views in views_by_method.items():
            start = time.perf_counter()
            model = teach_views(hv.Model.default(), views, TAUGHT_LABEL)
            seconds = time.perf_counter() - start
            training_frames = key_frames[: len(views)]
            frames = {n: (images[n], box) for n, box in boxes.items() if n not in training_frames}
            later_frames = [frame for n, frame in frames.items() if n > key_frames[2]]
            metrics = compute_frame_metrics(model, frames.values()) | {
                "recall in the last third": compute_frame_metrics(model, later_frames)["recall"],
                "false positives per image": count_false_positives(model, photographs),
                "training seconds": seconds,
            }
            print_metrics(f"{path.stem}, {method}", metrics)
            rows_by_method.setdefault(method, []).append(metrics)
    for method, rows in rows_by_method.items():
        print_metrics(
            f"videos, {method}", {key: fmean(row[key] for row in rows) for key in rows[0]}
        )


def get_instances(scene: Scene) -> list[ObjectInstance]:
    """Return the items of `scene` that are objects."""
    return [item for item in scene.items if isinstance(item, ObjectInstance)]


def reduce_contrast(scene: Scene, rng: np.random.Generator) -> Array:
    """Return the image of `scene` at a quarter of its contrast."""
    mean = scene.image.mean()
    return np.asarray((scene.image - mean) / 4 + mean)


def rotate_objects(scene: Scene, rng: np.random.Generator) -> Array:
    """Return the image of `scene` with each object rotated in-plane by ±20°."""
    instances = tuple(
        replace(instance, angle=float(rng.choice([-20, 20]))) for instance in get_instances(scene)
    )
    return replace(scene, items=instances).image


def occlude_objects(scene: Scene, rng: np.random.Generator) -> Array:
    """Return the image of `scene` with 30% of each box occluded by background, from one side."""
    image, occluder = scene.image.copy(), scene.background[::-1, ::-1]
    for instance in get_instances(scene):
        silhouette = instance.object_class.views[instance.view, ..., 1] > 127
        edges = np.array(compute_bounding_box(silhouette), float)
        side = rng.integers(4)
        edges[side] += 0.7 * (edges[(side + 2) % 4] - edges[side])
        x0, y0, x1, y1 = np.rint(edges + 2 * [instance.x - 32, instance.y - 32]).astype(int)
        image[y0:y1, x0:x1] = occluder[y0:y1, x0:x1]
    return image


CONDITIONS: dict[str, Degradation] = {
    "unmodified": lambda scene, rng: scene.image,
    "25% contrast": reduce_contrast,
    "rotated 20°": rotate_objects,
    "30% occluded": occlude_objects,
}


def compute_scene_metrics(
    model: hv.Model,
    objects: ObjectSet,
    photographs: Sequence[Array],
    condition: Degradation,
    scene_count: int = 100,
) -> Metrics:
    """Return the mean recall and false positive count on random scenes degraded by `condition`."""
    rng = np.random.default_rng(0)
    recalls, false_positive_counts = [], []
    for _ in range(scene_count):
        scene = generate_random_scene(objects, photographs, rng)
        outcome = match_detections(model.run(condition(scene, rng)).detections, scene.ground_truth)
        recalls.append(len(outcome.true_positives) / len(scene.ground_truth))
        false_positive_counts.append(len(outcome.false_positives))
    return {"recall": fmean(recalls), "false positives per image": fmean(false_positive_counts)}


def benchmark_coil() -> None:
    """Score COIL-20 under each of `CONDITIONS`, trained with BSDS500 and with default clutter."""
    objects = load_objects(DATA_DIRECTORY / "coil-20-proc").objects
    photographs = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    for clutter in (DATA_DIRECTORY / "backgrounds" / "train", None):
        model = hv.train(objects.select_training_views(), clutter)
        for name, condition in CONDITIONS.items():
            metrics = compute_scene_metrics(
                model, objects.select_test_views(), photographs, condition
            )
            print_metrics(
                f"COIL-20, {'BSDS500' if clutter else 'default'} clutter, {name}", metrics
            )


def compute_printed_sheet_metrics(
    model: hv.Model, brightness: float, image_count: int = 30
) -> Metrics:
    """Score the printable sheet in simulated 640×480 camera images: skew, shading, blur, noise."""
    scene, rng = build_sheet_scene(), np.random.default_rng(0)
    instances = get_instances(scene)
    recalls, false_positive_counts = [], []
    page = resize_image(scene.image, 660, 480)
    corners = np.array([(0, 0), (660, 0), (660, 480), (0, 480)], np.float32)
    for _ in range(image_count):
        warped_corners = (corners - (330, 240)) * 0.85 + (320, 240) + rng.uniform(-35, 35, (4, 2))
        homography = cv2.getPerspectiveTransform(corners, warped_corners.astype(np.float32))
        image = resize_image(sample_photograph("cat"), 640, 480)
        cv2.warpPerspective(page, homography, (640, 480), image, borderMode=cv2.BORDER_TRANSPARENT)
        image = cv2.GaussianBlur(image, (0, 0), 0.8) * brightness * np.linspace(0.6, 1, 640)
        image = (image + rng.normal(0, 0.01, image.shape)).clip(0, 1)
        positions = np.array([[(instance.x, instance.y) for instance in instances]]) * 0.4
        warped_positions = cv2.perspectiveTransform(positions, homography)[0]
        ground_truth = [
            GroundTruthBox(instance.object_class.label, x, y)
            for instance, (x, y) in zip(instances, warped_positions, strict=True)
        ]
        assignment = assign_detections(
            model.detect(image),
            ground_truth,
            lambda detection, box: (
                detection.label == box.label and detection.compute_distance(box) < 15
            ),
        )
        recalls.append(len(assignment.true_positives) / len(ground_truth))
        false_positive_counts.append(len(assignment.false_positives))
    return {"recall": fmean(recalls), "false positives per image": fmean(false_positive_counts)}


def main() -> None:
    """Run the accuracy benchmarks for which data is available."""
    for brightness in (1, 0.2):
        metrics = compute_printed_sheet_metrics(hv.Model.default(), brightness)
        print_metrics(f"printed sheet, brightness {brightness}", metrics)
    if check_data_directory():
        for benchmark in (benchmark_cars, benchmark_caltech, benchmark_videos, benchmark_coil):
            benchmark()
