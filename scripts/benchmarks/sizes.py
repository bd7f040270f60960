"""Recall by object size, and false positives by image size, for the pretrained model.

HNET_TEST_DATA names the directory that docs/results.md describes.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

import hnet_viewer as hv
from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.backgrounds import load_backgrounds
from hnet_viewer.data.object_set import BUILTIN_LABELS, load_builtin_class
from hnet_viewer.data.scene.items import ObjectInstance
from scripts.benchmarks._assignment import assign_detections
from scripts.benchmarks._data import DATA_DIRECTORY, check_data_directory

MIN_SIZE = 48
SIZES_PER_OCTAVE = 16
REPEATS = {(640, 480): 6, (360, 900): 4, (1280, 720): 4, (4000, 600): 3, (2560, 1920): 2}
"""By image (width, height), the number of objects of each size."""
EMPTY_IMAGE_COUNTS = {(640, 480): 60, (1280, 960): 30, (2560, 1920): 12, (4000, 2750): 6}
THRESHOLDS = 0.5, 0.45, 0.4


def build_mosaic(
    photographs: Sequence[Array], width: int, height: int, rng: np.random.Generator
) -> Array:
    """Tile unscaled photographs, so that an image has clutter at its finest scale too."""
    image = np.empty((height, width), np.float32)
    tiles = [photograph if len(photograph) < 400 else photograph.T for photograph in photographs]
    order = iter(np.resize(rng.permutation(len(tiles)), 1000))
    for top in range(0, height, 320):
        for left in range(0, width, 480):
            region, tile = image[top : top + 320, left : left + 480], tiles[next(order)]
            region[:] = tile[:, :: rng.choice([-1, 1])][: len(region), : region.shape[1]]
    return image


def place_objects(
    sizes: list[float], width: int, height: int, rng: np.random.Generator
) -> tuple[list[ObjectInstance], list[float]]:
    """Place as many of `sizes` as fit without overlap. Return them, and the remaining sizes."""
    instances, remaining = [], []
    boxes: list[Box] = []
    for size in sizes:
        for x, y in rng.uniform(size / 2, np.subtract((width, height), size / 2), (10, 2)):
            box = Box.from_center(x, y, size, size)
            if not any(box.compute_iou(other) for other in boxes):
                object_class = load_builtin_class(rng.choice(BUILTIN_LABELS))
                instances.append(
                    ObjectInstance(object_class, 2 * int(rng.integers(36)), x, y, size)
                )
                boxes.append(box)
                break
        else:
            remaining.append(size)
    return instances, remaining


def is_true_positive(detection: hv.Detection, instance: ObjectInstance) -> bool:
    """Require the class, the center within 10% of the size, and the size within 25%."""
    offset = max(abs(detection.x - instance.x), abs(detection.y - instance.y)) / instance.size
    is_located = offset <= 0.1 and 0.8 <= detection.size / instance.size <= 1.25
    return detection.label == instance.object_class.label and is_located


def compute_size_bin(size: float) -> int:
    """Return the number of whole half octaves from `MIN_SIZE` to `size`."""
    return int(2 * math.log2(size / MIN_SIZE) + 1e-6)


def measure_recall(
    model: hv.Model, photographs: Sequence[Array], width: int, height: int, repeats: int
) -> None:
    """Print the recall for each half octave of object size, and the false positive count."""
    rng = np.random.default_rng(0)
    octaves = math.log2(min(width, height) / MIN_SIZE)
    distinct_sizes = np.geomspace(min(width, height), MIN_SIZE, round(octaves * SIZES_PER_OCTAVE))
    sizes: list[float] = list(distinct_sizes.repeat(repeats))
    object_counts = Counter(map(compute_size_bin, sizes))
    detected_counts: Counter[int] = Counter()
    false_positive_counts = []
    while sizes:
        instances, sizes = place_objects(sizes, width, height, rng)
        image = build_mosaic(photographs, width, height, rng)
        for instance in instances:
            instance.draw_on(image)
        assignment = assign_detections(model.detect(image), instances, is_true_positive)
        detected_counts.update(compute_size_bin(item.size) for _, item in assignment.true_positives)
        false_positive_counts.append(len(assignment.false_positives))
    recall = detected_counts.total() / object_counts.total()
    print(
        f"{width}×{height}: recall {recall:.3f} of {object_counts.total()}, "
        f"{sum(false_positive_counts)} false positives in {len(false_positive_counts)} images"
    )
    bins = (
        f"{MIN_SIZE * 2 ** (size_bin / 2):.0f} px {detected_counts[size_bin]}/{count}"
        for size_bin, count in sorted(object_counts.items())
    )
    print("  from " + ", ".join(bins), flush=True)


def measure_false_positives(
    model: hv.Model, photographs: Sequence[Array], width: int, height: int, image_count: int
) -> None:
    """Print the false positives per object-free image at each of `THRESHOLDS`."""
    rng = np.random.default_rng(0)
    low_threshold_model = model.with_parameters(theta3=min(THRESHOLDS))
    images = (build_mosaic(photographs, width, height, rng) for _ in range(image_count))
    scores = np.array(
        [detection.score for image in images for detection in low_threshold_model.detect(image)]
    )
    rates = (f"{np.sum(scores > theta) / image_count:.2f} at θ₃ = {theta}" for theta in THRESHOLDS)
    print(f"{width}×{height}, no object: false positives per image {', '.join(rates)}", flush=True)


def main() -> None:
    """Run the size benchmarks, if the test photographs are available."""
    if not check_data_directory():
        return
    model = hv.Model.default()
    photographs = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    for size, repeats in REPEATS.items():
        measure_recall(model, photographs, *size, repeats)
    for size, count in EMPTY_IMAGE_COUNTS.items():
        measure_false_positives(model, photographs, *size, count)
