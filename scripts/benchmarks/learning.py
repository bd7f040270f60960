"""NMFSC compared with Hoyer's projected gradient, training cost, and pretrained model accuracy.

With the real datasets (see `HNET_TEST_DATA`) it trains on COIL-20 and tests on BSDS500's
photographs; without them, on the built-in objects and the sample photographs.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context

import numpy as np
import psutil

import hnet_viewer as hv
from hnet_viewer.data.backgrounds import SAMPLE_PHOTOGRAPHS, load_backgrounds, sample_photograph
from hnet_viewer.data.object_set import (
    ObjectClass,
    ObjectSet,
    load_builtin_class,
    load_builtin_objects,
)
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.experiments.detection import compute_default_metrics, score_random_scenes
from hnet_viewer.experiments.metrics.matching import match_detections
from hnet_viewer.network.forward import compute_batch_features, configure_layers
from hnet_viewer.network.training.augmentation import ViewStack
from hnet_viewer.network.training.dictionary_learning import sample_active_patches
from hnet_viewer.network.training.factorization import nmfsc
from scripts.benchmarks._data import DATA_DIRECTORY
from scripts.benchmarks.timing import measure_medians, print_timing
from tests.network import nmfsc_reference

type Sparseness = tuple[float, float | None]
type Solver = Callable[[Sparseness], Iterator[float]]

MAX_BASELINE_ITERATIONS = 500


def count_iterations(errors: Iterable[float], target_error: float) -> int:
    """Return the number of iterations until one of `errors` is at most `target_error`."""
    return next(count for count, error in enumerate(errors, 1) if error <= target_error)


def benchmark_nmfsc() -> None:
    """Time both NMFSC solvers on C¹ patches until they reach the same reconstruction error."""
    model = hv.Model.default("paper")
    views = ViewStack.from_objects(load_builtin_objects().subsample_views(20))
    c1 = compute_batch_features(
        views.composite_on_gray(slice(None)), configure_layers(model.layers[:1], model.parameters)
    )
    patches = sample_active_patches(c1, 5, np.random.default_rng(0))
    v = np.ascontiguousarray(patches.reshape(len(patches), -1).T)

    def iterate_nmfsc(sparseness: Sparseness) -> Iterator[float]:
        return (factors.error for factors in nmfsc.iterate_nmfsc(v, 10, *sparseness))

    def iterate_hoyer(sparseness: Sparseness) -> Iterator[float]:
        return islice(
            nmfsc_reference.iterate_reference_nmfsc(v, 10, *sparseness), MAX_BASELINE_ITERATIONS
        )

    def run_solver(solver: Solver, sparseness: Sparseness, target_error: float) -> int:
        return count_iterations(solver(sparseness), target_error)

    solvers = iterate_nmfsc, iterate_hoyer
    for sparseness in ((0.5, None), (0.5, 0.5)):
        target_error = 1.001 * max(min(solver(sparseness)) for solver in solvers)
        runs = [partial(run_solver, solver, sparseness, target_error) for solver in solvers]
        counts = " and ".join(str(timed_run()) for timed_run in runs)
        seconds, baseline_seconds = measure_medians(*runs, rounds=3, repeats=1)
        note = f"≥ 10× (to error {target_error:.4f}, in {counts} iterations)"
        print_timing(f"nmfsc 100×10,000, sparseness {sparseness}", seconds, baseline_seconds, note)


def profile_call[Result](name: str, function: Callable[[], Result]) -> Result:
    """Call `function`, and print its time, peak memory and the longest stall of another thread."""
    process, done = psutil.Process(), threading.Event()
    rss_samples, times = [], []

    def sample_memory() -> None:
        while not done.wait(0.005):
            rss_samples.append(process.memory_info().rss)
            times.append(time.perf_counter())

    monitor = threading.Thread(target=sample_memory)
    monitor.start()
    start = time.perf_counter()
    try:
        result = function()
    finally:
        done.set()
        monitor.join()
    note = (
        f"peak {max(rss_samples) / 2**20:.0f} MB, longest stall {1e3 * np.diff(times).max():.0f} ms"
    )
    print_timing(name, time.perf_counter() - start, note=note)
    return result


def benchmark_training() -> None:
    """Profile `train` with each recipe, `refit` and `teach`."""
    objects, backgrounds = load_builtin_objects(), None
    if DATA_DIRECTORY.is_dir():
        objects = load_objects(DATA_DIRECTORY / "coil-20-proc").objects
        backgrounds = DATA_DIRECTORY / "backgrounds" / "train"
    hv.train(objects.select_classes(objects.labels[:1]), views=1)  # Compiles the kernels.
    profile_call(f"train {objects.name}, paper", partial(hv.train, objects, backgrounds, "paper"))
    model = profile_call(f"train {objects.name}, robust", partial(hv.train, objects, backgrounds))
    profile_call("refit", partial(hv.refit, model.with_parameters(gamma1=0.8), backgrounds))
    profile_call(
        "teach", partial(hv.teach, model, sample_photograph("cat"), (140, 80, 210, 150), "eye")
    )


def benchmark_many_classes() -> None:
    """Profile training on 100 classes: rotated and flipped copies of the built-in objects."""
    object_classes = [
        ObjectClass(
            f"{object_class.label} {quarter_turns}",
            np.rot90(
                object_class.views[:, :: -1 if quarter_turns > 3 else 1], quarter_turns, (1, 2)
            ),
        )
        for object_class in load_builtin_objects().objects
        for quarter_turns in range(5)
    ]
    profile_call(
        "train 100 classes × 72 views", partial(hv.train, ObjectSet("many", tuple(object_classes)))
    )


def benchmark_pretrained_models(image_count: int = 200) -> None:
    """Print the detection accuracy of the pretrained models, at one scale and multi-scale."""
    photographs = tuple(map(sample_photograph, SAMPLE_PHOTOGRAPHS))
    if DATA_DIRECTORY.is_dir():
        photographs = load_backgrounds(DATA_DIRECTORY / "backgrounds" / "test")
    print(f"The pretrained models on even views and {len(photographs)} unseen photographs")
    for recipe in ("paper", "robust"):
        model = hv.Model.default(recipe)
        scores = score_random_scenes(model, load_builtin_objects().select_test_views(), photographs)
        metrics = {
            "recall = precision": scores.break_even,
            **compute_default_metrics(model, scores, photographs),
        }
        for name, value in metrics.items():
            print(f"  {recipe}, {name}: {value:.3f}")

    rng = np.random.default_rng(0)
    for min_size, max_size in ((48, 84), (84, 147), (147, 256)):
        recalls, false_positive_counts = [], []
        for index in range(image_count):
            image = photographs[index % len(photographs)].copy()
            label, size = str(rng.choice(model.labels)), rng.uniform(min_size, max_size)
            y, x = rng.uniform(size / 2, np.array(image.shape) - size / 2)
            paste_view(image, load_builtin_class(label).views[2 * rng.integers(36)], x, y, size)
            detections = model.run(image, True).detections
            outcome = match_detections(detections, [GroundTruthBox(label, x, y, size)])
            recalls.append(len(outcome.true_positives))
            false_positive_counts.append(len(outcome.false_positives))
        print(
            f"  multi-scale, {min_size} to {max_size} px: recall {np.mean(recalls):.3f}, "
            f"{np.mean(false_positive_counts):.3f} false positives per image"
        )
    false_positive_rate = np.mean([len(model.run(image, True).detections) for image in photographs])
    print(f"  multi-scale, no object: {false_positive_rate:.3f} false positives per image")


def main() -> None:
    """Run the training benchmarks."""
    for benchmark in (
        benchmark_nmfsc,
        benchmark_training,
        benchmark_many_classes,
        benchmark_pretrained_models,
    ):
        # One process each, so that peak memory is measured separately.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            executor.submit(benchmark).result()
