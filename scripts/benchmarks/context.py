"""Context compilation compared with a `jax.jit` baseline and with peak arithmetic throughput."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import THREAD_COUNT
from hnet_viewer.compute.simd import WIDE_LANES, broadcast, reduce_max
from hnet_viewer.context.fast.blocked_layout import LANES
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.grids import GRIDS
from hnet_viewer.context.history import Timeline
from scripts.benchmarks.timing import INSTRUCTION_SET, measure_medians, print_timing, time_call

jax.config.update("jax_enable_x64", True)

type Planes = tuple[jax.Array, ...]
type LocalTerms = tuple[Planes, Planes, jax.Array]

LAM = 0.1
NEIGHBOR_OFFSETS = [(y, x, float(np.hypot(y, x))) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
# Multiplications per cell and iteration on the default square grid, for c, g and r.
MULTIPLICATIONS_PER_CELL = 8 + 40
FMA_CHAIN_COUNT = 10 if WIDE_LANES == 32 else 5


def shift_plane(padded: jax.Array, y: int, x: int) -> jax.Array:
    """Return the interior of `padded`, which has a 1-cell border, shifted by (`y`, `x`)."""
    return padded[1 + y : padded.shape[0] - 1 + y, 1 + x : padded.shape[1] - 1 + x]


@jax.jit
def compute_local_terms(v: jax.Array) -> LocalTerms:
    """Return the terms of the JAX update that depend only on the input `v`."""
    inside, padded = jnp.pad(jnp.ones_like(v), 1), jnp.pad(v, 1, "edge")
    differences = {
        (y, x): LAM * (shift_plane(padded, y, x) - v)
        for y, x, sigma in NEIGHBOR_OFFSETS
        if sigma == 1
    }
    c = LAM * sum(shift_plane(inside, y, x) for y, x in differences)
    mu = c + sum(sigma * shift_plane(inside, y, x) for y, x, sigma in NEIGHBOR_OFFSETS)
    sums = c, differences[0, 1] - differences[0, -1], differences[1, 0] - differences[-1, 0]
    anchors = (
        abs(differences[0, 1]) + abs(differences[0, -1]),
        abs(differences[1, 0]) + abs(differences[-1, 0]),
    )
    return sums, anchors, 1 / mu


@partial(jax.jit, static_argnames=("n", "barrier"))
def run_jax_iterations(state: Planes, local_terms: LocalTerms, n: int, barrier: bool) -> Planes:
    """Run `n` iterations, storing c·g to save a division. `barrier` stops XLA recomputing g'."""
    sums, anchors, inverse_mu = local_terms

    def update_state(_: int, state: Planes) -> Planes:
        c, cg_x, cg_y, r_x, r_y = (jnp.pad(plane, 1) for plane in state)
        updated = [
            (local_sum + sum(sigma * shift_plane(plane, y, x) for y, x, sigma in NEIGHBOR_OFFSETS))
            * inverse_mu
            for local_sum, plane in zip(sums, (c, cg_x, cg_y), strict=True)
        ]
        updated = [jnp.where(abs(plane) < 1e-300, 0, plane) for plane in updated]
        updated = jax.lax.optimization_barrier(updated) if barrier else updated
        scale = 1 / jnp.maximum(jnp.maximum(abs(updated[1]), abs(updated[2])), 1e-300)
        g_x, g_y = updated[1] * scale, updated[2] * scale
        total = sum_x = sum_y = 0
        for y, x, sigma in NEIGHBOR_OFFSETS:
            w = sigma * abs(shift_plane(cg_x, y, x) * g_x + shift_plane(cg_y, y, x) * g_y)
            total += w
            sum_x += w * (shift_plane(r_x, y, x) + x)
            sum_y += w * (shift_plane(r_y, y, x) + y)
        inverse_weight = 1 / (total + anchors[0] * abs(g_x) + anchors[1] * abs(g_y) + 1e-307)
        return *updated, sum_x * inverse_weight, sum_y * inverse_weight

    return tuple(jax.lax.fori_loop(0, n, update_state, state))


@partial(jax.jit, static_argnames=("n", "barrier"))
def run_jax_from_image(image: Array, n: int, barrier: bool) -> Planes:
    """Compute the local terms of `image`, and run `n` iterations from a zero state."""
    start = (jnp.zeros(image.shape),) * 5
    return tuple(run_jax_iterations(start, compute_local_terms(image), n, barrier))


@jit_kernel()
def run_fma_chains(n: int, k: float, like: Array) -> float:
    """Run `n` rounds of independent multiply-adds in ten registers, to saturate the FMA units."""
    a, b, c = broadcast(like, 0), broadcast(like, 1), broadcast(like, 2)
    d, e, f = broadcast(like, 3), broadcast(like, 4), broadcast(like, 5)
    g, h = broadcast(like, 6), broadcast(like, 7)
    i, j = broadcast(like, 8), broadcast(like, 9)
    for _ in range(n):
        a, b, c, d, e = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k
        if FMA_CHAIN_COUNT == 10:
            f, g, h, i, j = f * k + k, g * k + k, h * k + k, i * k + k, j * k + k
    return float(reduce_max(a + b + c + d + e + f + g + h + i + j))


def make_sparse_image(size: int) -> Array:
    """Return an image that is sparse, so context propagates, and random, so no gradients cancel."""
    rng = np.random.default_rng(0)
    return rng.random((size, size)) * (rng.random((size, size)) < 0.002)


def compute_time_per_neighbor(field: ContextField, elapsed: float) -> float:
    """Return `elapsed` divided by the number of cell-neighbor pairs in `field`."""
    return elapsed / (field.v.size * len(field.lattice.neighbors[0]))


def benchmark_against_jax(size: int, n: int) -> None:
    """Check that JAX gives the same field, then time `n` iterations on each grid."""
    image = make_sparse_image(size)
    timing_options = {"rounds": 2, "repeats": 2} if size > 200 else {}
    fields = [ContextField(image, lam=LAM, grid=grid) for grid in GRIDS]
    start = (jnp.zeros((size, size)),) * 5
    local_terms = compute_local_terms(image)
    fields[0].step(n)
    for barrier in (False, True):
        cells = np.stack(run_jax_iterations(start, local_terms, n, barrier), -1)
        np.testing.assert_allclose(fields[0].c, cells[..., 0], rtol=1e-9)
        np.testing.assert_allclose(fields[0].g, cells[..., 1:3] / cells[..., :1], atol=1e-12)
        np.testing.assert_allclose(fields[0].r, cells[..., 3:], atol=1e-6)

    def run_baseline(barrier: bool, n: int = n) -> None:
        jax.block_until_ready(run_jax_iterations(start, local_terms, n, barrier))

    def run_baseline_from_image(barrier: bool) -> None:
        jax.block_until_ready(run_jax_from_image(image, n, barrier))

    total_time, *jax_times = measure_medians(
        lambda: ContextField(image, lam=LAM).step(n),
        *(partial(run_baseline_from_image, barrier) for barrier in (False, True)),
        **timing_options,
    )
    print_timing(f"ContextField(image).step({n}), {size}×{size}", total_time, min(jax_times))
    *step_times, jax_time, jax_barrier_time = measure_medians(
        *(partial(field.step, n) for field in fields),
        *(partial(run_baseline, barrier) for barrier in (False, True)),
        **timing_options,
    )
    print_timing(
        f"step({n}), square, {size}×{size}", step_times[0] / n, min(jax_time, jax_barrier_time) / n
    )
    single_step_time, *jax_times = measure_medians(
        fields[0].step, *(partial(run_baseline, barrier, 1) for barrier in (False, True)), rounds=3
    )
    print_timing(f"step(1), square, {size}×{size}", single_step_time, min(jax_times))
    square_time = compute_time_per_neighbor(fields[0], step_times[0])
    for field, elapsed in zip(fields[1:], step_times[1:], strict=True):
        ratio = compute_time_per_neighbor(field, elapsed) / square_time
        note = f"{ratio:.2f}× the square grid's time per neighbor"
        print_timing(f"step({n}), {field.lattice.grid}, {size}×{size}", elapsed / n, note=note)
    peak_rate_time = min(time_call(partial(run_fma_chains, 200_000, 0.5, image)) for _ in range(50))
    min_time = (
        size**2
        * MULTIPLICATIONS_PER_CELL
        * peak_rate_time
        / (200_000 * FMA_CHAIN_COUNT * LANES * THREAD_COUNT)
    )
    print_timing(
        "  its multiplications alone, at the peak rate",
        min_time,
        note=f"{min_time * n / step_times[0]:.0%} of the limit",
    )


def benchmark_gui_operations(size: int) -> None:
    """Time the field and timeline operations that the GUI performs."""
    image = make_sparse_image(size).astype(np.float32)
    field, timeline = ContextField(image), Timeline(ContextField(image))
    timeline.step(1500)
    target_iterations = iter(np.random.default_rng(0).integers(0, 1500, 100))

    def step_and_read(read: Callable[[], object]) -> None:
        field.step()
        read()

    def set_input_and_step() -> None:
        field.set_input(image)
        field.step()

    operations: dict[str, Callable[[], object]] = {
        "step(1), change and snapshot": partial(
            step_and_read, lambda: (field.change, field.state())
        ),
        "step(1) and g(p + r)": partial(step_and_read, lambda: field.referenced),
        "set_input": lambda: field.set_input(image),
        "set_input and step(1)": set_input_and_step,
        "seek to a random iteration": lambda: timeline.seek(next(target_iterations)),
    }
    for name, elapsed in zip(
        operations, measure_medians(*operations.values(), rounds=2), strict=True
    ):
        print_timing(f"{name}, {size}×{size}", elapsed)


def main() -> None:
    """Run the context benchmarks at 128×128 and 512×512."""
    print(f"With {INSTRUCTION_SET}")
    for size in (128, 512):
        benchmark_against_jax(size, 200)
    for size in (128, 512):
        benchmark_gui_operations(size)
