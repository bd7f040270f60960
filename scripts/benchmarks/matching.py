"""Speed of context-based matching, and its accuracy on COIL-20 compared with chamfer matching.

Accuracy needs HNET_TEST_DATA, the directory that docs/results.md describes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np

import hnet_viewer as hv
from hnet_viewer.arrays import Array
from hnet_viewer.context.matching.field_pyramid import SETTINGS, compile_field, settling_time
from hnet_viewer.context.matching.library import draw_shape_images, get_class_images
from hnet_viewer.context.matching.matcher import DEFAULT_THRESHOLD
from hnet_viewer.data.backgrounds import load_backgrounds
from hnet_viewer.data.object_set import ObjectClass, ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.scene.items import SHAPE_KINDS, Effects, ObjectInstance, Shape, paste_view
from hnet_viewer.experiments.confirmation import HINT, confirmations
from hnet_viewer.experiments.metrics.curves import DetectionScores
from hnet_viewer.experiments.recognition import NOISE_LEVEL, occlude_object
from scripts.benchmarks._assignment import assign_detections
from scripts.benchmarks._chamfer import ChamferMatcher
from scripts.benchmarks._data import DATA_DIRECTORY, check_data_directory, iterate_annotated_videos
from scripts.benchmarks.timing import measure_medians, print_timing

type Prediction = hv.Match | hv.Detection
type TestImage = tuple[Array, list[ObjectInstance]]

HEIGHT, WIDTH = 256, 384
TEMPLATE_VIEWS = 1, 19, 37, 55
IMAGE_COUNT = 40
FIELD_VARIANTS: dict[str, dict[str, Any]] = {
    "hexagons": {"grid": "hexagon"},
    "triangles": {"grid": "triangle"},
    "λ = 0.1": {"lam": 0.1},
}


class Condition(Enum):
    """A kind of test image. The value seeds its random generator."""

    BLACK_BACKGROUND = 10
    OCCLUDED = 14
    CLUTTER = 11
    UNKNOWN_OBJECTS = 6


def sample_poses(rng: np.random.Generator) -> Iterator[tuple[float, float, float, float]]:
    """Yield a random (x, y, size, angle) for each of three objects in a row."""
    for x in (64, 192, 320):
        size = 64 * np.exp(rng.uniform(*np.log([0.7, 1.5])))
        yield x + rng.uniform(-8, 8), rng.uniform(64, 192), size, rng.uniform(0, 360)


def add_noise(image: Array, rng: np.random.Generator) -> Array:
    """Return `image` with the noise of the recognition experiment."""
    return Effects(noise=NOISE_LEVEL, seed=int(rng.integers(2**32))).apply_to(image)


def generate_test_images(
    condition: Condition,
    object_classes: Sequence[ObjectClass],
    view: int,
    photographs: Sequence[Array],
) -> Iterator[TestImage]:
    """Yield (image, instances). Occluders alternate between black, gray and a photograph."""
    rng = np.random.default_rng([view, condition.value])
    for image_index in range(IMAGE_COUNT):
        photograph = photographs[(view + image_index) % len(photographs)]
        photograph = photograph if photograph.shape[1] >= WIDTH else np.rot90(photograph)
        photograph = photograph[:HEIGHT, :WIDTH].copy()
        image = photograph if condition is Condition.CLUTTER else np.zeros_like(photograph)
        instances = []
        for index, pose in enumerate(sample_poses(rng)):
            object_class = object_classes[(3 * image_index + index) % len(object_classes)]
            instance = ObjectInstance(object_class, view, *pose)
            instance.draw_on(image)
            instances.append(instance)
            if condition is Condition.OCCLUDED:
                occluder = (0, rng.uniform(0.2, 0.9), photograph)[(image_index + index) % 3]
                occlude_object(image, instance, 0.25, occluder, rng)
        yield add_noise(image, rng), instances


def generate_distractor_images(seed: int) -> Iterator[TestImage]:
    """Yield (image, []) with three shapes each: stretched built-in shapes or random polygons."""
    rng = np.random.default_rng([seed, 99])
    for _ in range(IMAGE_COUNT):
        image = np.zeros((HEIGHT, WIDTH), np.float32)
        for x, y, size, angle in sample_poses(rng):
            if rng.random() < 0.5:
                shape = Shape(rng.choice(SHAPE_KINDS), x, y, size, angle, *rng.uniform(0.4, 1, 2))
                shape.draw_on(image)
            else:
                vertex_angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 12)))
                radii = 0.55 * size * rng.uniform(0.5, 1, len(vertex_angles))
                z = radii * np.exp(1j * vertex_angles)
                corners = np.stack([x + z.real, y + z.imag], -1).astype(np.int32)
                cv2.fillPoly(image, [corners], rng.uniform(0.4, 1))
        yield add_noise(image, rng), []


def is_true_positive(prediction: Prediction, instance: ObjectInstance) -> bool:
    """Require the label of `instance`, and its center within 1/8 of its size."""
    distance = math.hypot(prediction.x - instance.x, prediction.y - instance.y)
    return prediction.label == instance.object_class.label and distance <= instance.size / 8


def compute_pose_error(prediction: Prediction, instance: ObjectInstance) -> tuple[float, float]:
    """Return the angle error in degrees and the scale error in percent. A detection has none."""
    if isinstance(prediction, hv.Detection):
        return math.nan, math.nan
    angle_error = (prediction.angle - instance.angle + 180) % 360 - 180
    return abs(angle_error), 100 * abs(64 * prediction.scale / instance.size - 1)


@dataclass
class MatchStatistics:
    """Accumulated scores and pose errors of one method on a series of images."""

    true_scores: list[float] = field(default_factory=list)
    false_scores: list[float] = field(default_factory=list)
    pose_errors: list[tuple[float, float]] = field(default_factory=list)
    object_count: int = 0
    image_count: int = 0

    def add_image(
        self, predictions: Iterable[Prediction], instances: Sequence[ObjectInstance]
    ) -> None:
        """Add the `predictions` for an image that contains `instances`."""
        assignment = assign_detections(predictions, instances, is_true_positive)
        self.true_scores += [prediction.score for prediction, _ in assignment.true_positives]
        self.false_scores += [prediction.score for prediction in assignment.false_positives]
        self.pose_errors += [compute_pose_error(*pair) for pair in assignment.true_positives]
        self.object_count += len(instances)
        self.image_count += 1

    def format_summary(self, threshold: float) -> str:
        """Return the recall, false positive rate and median pose errors at `threshold` as text."""
        true_scores, false_scores = np.array(self.true_scores), np.array(self.false_scores)
        false_positive_rate = np.sum(false_scores >= threshold) / self.image_count
        text = f"{false_positive_rate:.3f} false positives per image"
        if not self.object_count:
            return text
        angle, size = np.median(np.array(self.pose_errors)[true_scores >= threshold], axis=0)
        break_even = DetectionScores(true_scores, false_scores, self.object_count).break_even
        return (
            f"recall {np.sum(true_scores >= threshold) / self.object_count:6.1%}, {text}, "
            f"pose errors {angle:.1f}° {size:.1f}%, recall = precision {break_even:.1%}"
        )


def compute_field(image: Array, **overrides: Any) -> hv.ContextField:
    """Return the context field of `image` after its settling time."""
    settings: dict[str, Any] = {**SETTINGS, **overrides}
    context_field = hv.ContextField(image, **settings)
    context_field.step(settling_time(context_field.lam))
    return context_field


def rescore_with_network(model: hv.Model, image: Array, matches: list[hv.Match]) -> list[hv.Match]:
    """Return `matches` with the scores of their confirmation by `model`."""
    return [
        replace(confirmation.match, score=confirmation.score)
        for confirmation in confirmations(model, image, matches)
    ]


class Method(NamedTuple):
    """A method's name, and its score threshold. None stands for chamfer's calibrated one."""

    name: str
    threshold: float | None


CONTEXT = Method("context", DEFAULT_THRESHOLD)
CHAMFER = Method("chamfer", None)


def run_methods(
    image: Array, model: hv.Model, chamfer: ChamferMatcher, is_cluttered: bool
) -> Iterator[tuple[Method, Sequence[Prediction]]]:
    """Yield the predictions of each method for `image`. Two more run if it `is_cluttered`."""
    context_matches = chamfer.matcher.find(image, HINT)
    chamfer_matches = chamfer.find(image, 0.2)
    yield CONTEXT, context_matches
    yield CHAMFER, chamfer_matches
    yield Method("context and network", 0), rescore_with_network(model, image, context_matches)
    if is_cluttered:
        yield Method("chamfer and network", 0), rescore_with_network(model, image, chamfer_matches)
        peaks = model.run(image, pyramid=True).peaks[:20]
        yield Method("network", model.parameters.theta3), peaks
    for name, settings in FIELD_VARIANTS.items():
        matches = chamfer.matcher.find(compute_field(image, **settings), HINT)
        yield Method(f"context, {name}", DEFAULT_THRESHOLD), matches


def benchmark_accuracy() -> None:
    """Compare context matching, chamfer matching and the network on COIL-20."""
    object_classes = load_objects(DATA_DIRECTORY / "coil-20-proc").objects.objects
    training_clutter = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "train")
    test_clutter = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    statistics: dict[tuple[str, Method], MatchStatistics] = defaultdict(MatchStatistics)
    distractor_scores = []
    for view_index in TEMPLATE_VIEWS:
        views = {item.label: item.views[view_index] for item in object_classes}
        single_view_classes = tuple(ObjectClass(label, view[None]) for label, view in views.items())
        model = hv.train(ObjectSet("stored", single_view_classes), training_clutter)
        chamfer = ChamferMatcher(views, hv.Matcher(views))
        distractor_scores += [
            match.score
            for image, _ in generate_distractor_images(-view_index % 100)
            for match in chamfer.find(image, 0)
        ]
        generate_images = partial(
            generate_test_images, view=view_index + 1, photographs=test_clutter
        )
        for name, test_images, is_cluttered in (
            (
                "black background",
                generate_images(Condition.BLACK_BACKGROUND, object_classes),
                False,
            ),
            ("25% occluded", generate_images(Condition.OCCLUDED, object_classes), False),
            ("clutter", generate_images(Condition.CLUTTER, object_classes), True),
            ("unknown shapes", generate_distractor_images(view_index), False),
        ):
            for image, instances in test_images:
                for method, predictions in run_methods(image, model, chamfer, is_cluttered):
                    statistics[name, method].add_image(predictions, instances)
        half_views = dict(list(views.items())[::2])
        half_matcher = hv.Matcher(half_views)
        half_chamfer = ChamferMatcher(half_views, half_matcher)
        for image, _ in generate_images(Condition.UNKNOWN_OBJECTS, object_classes[1::2]):
            statistics["unknown objects", CONTEXT].add_image(half_matcher.find(image, HINT), [])
            statistics["unknown objects", CHAMFER].add_image(half_chamfer.find(image, HINT), [])

    # Set the baseline's threshold for 0.1 false positives per image on separate distractors.
    chamfer_threshold = np.sort(distractor_scores)[-round(0.1 * IMAGE_COUNT * len(TEMPLATE_VIEWS))]
    print(f"chamfer threshold: {chamfer_threshold:.3f}")
    for (name, method), method_statistics in statistics.items():
        threshold = chamfer_threshold if method.threshold is None else method.threshold
        print(
            f"{name:<18}{method.name:<22}{method_statistics.format_summary(threshold)}", flush=True
        )


def benchmark_videos() -> None:
    """Match each video's first box. A true positive is centered in the middle half of a box."""
    photographs = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    for path, boxes in iterate_annotated_videos():
        capture, frames = cv2.VideoCapture(str(path)), []
        while (frame := capture.read()[1]) is not None:
            frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))
        first_index, *test_indices = sorted(boxes)
        left, top, right, bottom = map(round, boxes[first_index])
        matcher = hv.Matcher({path.stem: frames[first_index][top:bottom, left:right]})
        true_positive_count = 0
        for index in test_indices:
            x0, y0, x1, y1 = boxes[index]
            true_positive_count += any(
                abs(2 * match.x - x0 - x1) < (x1 - x0) / 2
                and abs(2 * match.y - y0 - y1) < (y1 - y0) / 2
                for match in matcher.find(frames[index])
            )
        false_positive_rate = fmean(len(matcher.find(photograph)) for photograph in photographs)
        print(
            f"{path.stem}: detected in {true_positive_count} of {len(test_indices)} frames, "
            f"{false_positive_rate:.2f} false positives per image"
        )


def benchmark_alignment() -> None:
    """Align templates by ICP, starting 25 px from targets that are rotated by up to 35°."""
    rng = np.random.default_rng(0)
    for kind, templates in (("shapes", draw_shape_images()), ("objects", get_class_images(None))):
        matcher, converged = hv.Matcher(templates), []
        for label, template in list(templates.items()) * (120 // len(templates)):
            image = np.zeros((160, 160), np.float32)
            view = (
                template
                if template.ndim == 3
                else (255 * np.dstack([template] * 2)).astype(np.uint8)
            )
            paste_view(image, view, 80, 80, 64 * rng.uniform(0.75, 1.5), rng.uniform(-35, 35))
            state = compute_field(image.round(4), lam=0.1, contrast=0).state()
            start = 80 + 80j + 25 * np.exp(2j * np.pi * rng.random())
            match = matcher.drop(label, start.real, start.imag)
            for _ in range(60):
                match = matcher.pull(state, match).match
            converged.append(match.score >= DEFAULT_THRESHOLD)
        print(f"ICP convergence rate, {kind}: {np.mean(converged):.0%}")


def benchmark_speed() -> None:
    """Time each `Matcher` operation, and chamfer matching."""
    views = get_class_images(None)
    object_classes = load_builtin_objects().objects
    matcher = hv.Matcher(views)
    photographs = [hv.sample_photograph("coffee")]
    image, _ = next(generate_test_images(Condition.CLUTTER, object_classes, 0, photographs))
    state, small_state = compile_field(image), compile_field(image[64:192, :128].copy())
    matches = matcher.find(state)
    chamfer = ChamferMatcher(views, matcher)
    displaced = [replace(match, x=match.x + 25) for match in matches]
    assert len(matches) == 3
    operations: dict[str, Callable[[], object]] = {
        # `replace` copies the state, so its preprocessing is timed too.
        "build a matcher of 20 patterns": lambda: hv.Matcher(views),
        "search, 384×256 field": lambda: matcher.find(replace(state)),
        "search, 128×128 field": lambda: matcher.find(replace(small_state)),
        "compile and search, 384×256": lambda: matcher.find(image),
        "chamfer matching, 384×256": lambda: chamfer.find(image, 0.2),
        "track 3 matches, 384×256": lambda: matcher.follow(replace(state), matches),
        "track 3 matches displaced by 25 px": lambda: matcher.follow(replace(state), displaced),
        "one ICP step, 384×256": lambda: matcher.pull(replace(state), displaced[0]),
        "alternative matches, 384×256": lambda: matcher.rivals(replace(state), matches[0]),
    }
    for name, seconds in zip(
        operations, measure_medians(*operations.values(), rounds=3, repeats=5), strict=True
    ):
        print_timing(name, seconds)


def main() -> None:
    """Run the matching benchmarks for which data is available."""
    benchmark_speed()
    benchmark_alignment()
    if check_data_directory():
        benchmark_accuracy()
        benchmark_videos()
