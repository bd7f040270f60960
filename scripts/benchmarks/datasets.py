"""Time to read a large dataset, and to evaluate a model on 1,000 images."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import hnet_viewer as hv
from hnet_viewer.data.samples import opening_scene
from scripts.benchmarks.timing import print_timing, time_call
from tests.data.datasets.builders import (
    encode_image,
    make_coco_json,
    make_voc_xml,
    make_yolo_row,
    write_directory,
)


def benchmark_reading(directory: Path, image_count: int = 20_000) -> None:
    """Time `read_dataset` on COCO, Pascal VOC and YOLO annotations."""
    image_files = {f"images/{n}.jpg": b"" for n in range(image_count)}
    formats = {
        "COCO": {"boxes.json": make_coco_json(dict.fromkeys(image_files, "abcde"))},
        "VOC": {f"annotations/{n}.xml": make_voc_xml("a") for n in range(image_count)},
        "YOLO": {f"labels/{n}.txt": 5 * make_yolo_row(0) for n in range(image_count)},
    }
    for name, files in formats.items():
        source = write_directory(directory / name, image_files | files)
        seconds = time_call(partial(hv.read_dataset, source))
        print_timing(f"read {name} boxes of {image_count:,} images", seconds)


def measure_evaluation(name: str, model: hv.Model, source: Path) -> None:
    """Time the report on `source`, and its update after a change of θ₃."""
    start = time.perf_counter()
    evaluation = hv.evaluate(model, source)
    _ = evaluation.report  # It is computed lazily.
    print_timing(name, time.perf_counter() - start)
    rethresholded = evaluation.at(0.6)
    print_timing("  change θ₃", time_call(lambda: (rethresholded.report, rethresholded.mistakes)))


def benchmark_evaluation(directory: Path, image_count: int = 1000) -> None:
    """Time `evaluate` for classification and detection, and a change of threshold."""
    model, scene = hv.Model.default(), opening_scene().image
    image_bytes = encode_image(255 * np.tile(scene, (2, 2))[:480, :640], "JPEG")
    image_files = {f"duck/{n}.jpg": image_bytes for n in range(image_count)}
    boxes = {
        "boxes.json": make_coco_json({name: ["duck", "mug"] for name in image_files}, (640, 480))
    }
    model.run(scene, pyramid=True)  # Warm-up.
    model.classify(scene)
    for task, files in {"classify": image_files, "search": image_files | boxes}.items():
        source = write_directory(directory / task, files)
        measure_evaluation(f"{task} and score {image_count:,} images of 640×480", model, source)


def main() -> None:
    """Run the dataset benchmarks in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        benchmark_reading(Path(directory))
        benchmark_evaluation(Path(directory))
