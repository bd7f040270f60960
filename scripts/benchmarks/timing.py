"""Timing helpers that compare an implementation with a baseline within one run."""

import statistics
import time
from collections.abc import Callable

from hnet_viewer.compute.simd import WIDE_LANES

INSTRUCTION_SET = "AVX-512" if WIDE_LANES == 32 else "AVX2 or narrower vectors"


def time_call(function: Callable[[], object]) -> float:
    """Return the wall-clock seconds that one call of `function` takes."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_medians(
    *functions: Callable[[], object], rounds: int = 5, repeats: int = 7
) -> list[float]:
    """Return each function's median seconds after warm-up. Interleaved rounds cancel drift."""
    samples: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, times in zip(functions, samples, strict=True):
            time.sleep(0.05)  # Let the previous function's spinning threads go idle.
            function()
            times += [time_call(function) for _ in range(repeats)]
    return [statistics.median(times) for times in samples]


def print_timing(
    name: str, seconds: float, baseline_seconds: float | None = None, note: str = ""
) -> None:
    """Print a time in milliseconds and, given `baseline_seconds`, the speedup."""
    comparison = ""
    if baseline_seconds is not None:
        comparison = (
            f"{baseline_seconds * 1e3:10.3f} ms baseline {baseline_seconds / seconds:7.2f}×"
        )
    print(f"{name:<52}{seconds * 1e3:10.3f} ms{comparison}  {note}", flush=True)


def benchmark_call(name: str, function: Callable[[], object], rounds: int = 5) -> None:
    """Print the median time of `function`."""
    print_timing(name, measure_medians(function, rounds=rounds)[0])
