"""SIMD stencil kernels for Eqs. 1 to 4.

The equations use a neighbor's g only in the product c·g, and r_a + e_a is the vector from p
to the point p_a + r_a. Each cell therefore stores c, c·g and p + r. Eq. 3 is then the same
sum as Eq. 2, and Eq. 4 is a weighted mean of points.

Arrays use the layout of `blocked_layout`: one block holds each quantity for a vector of cells.
All values outside the layer are 0, which excludes those neighbors from every sum.
"""

from typing import Any, NamedTuple

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.simd import (
    approximate_reciprocal,
    broadcast,
    load_vector,
    reduce_max,
    shift_from_next_lane,
    shift_from_previous_lane,
    store_vector,
    zero_below,
)

FLUSH_THRESHOLD = 1e-300  # Smaller values become 0: denormals are slow on some CPUs.
_EPSILON = 1e-307  # Replaces a denominator of 0, where the numerator is 0 too.
_WAVEFRONT_DEPTH = 16  # Iterations per pass over memory.
_NEIGHBOR_COUNT_3X3 = 8  # Only the square grid with two orders has this many neighbors.

# Indices of the quantities in a block, for the input, state and local-term arrays.
V, CONFIDENCE, INSIDE, INPUT_COUNT = range(4)
C, CG_X, CG_Y, TARGET_X, TARGET_Y, STATE_COUNT = range(6)
INVERSE_MU, AXIS_DIFFERENCES = 3, 4  # Local terms; they follow the λ sums of C, CG_X and CG_Y.


class Stencil(NamedTuple):
    """Neighborhood of a lattice, for the kernels. Tuple lengths are compile-time constants."""

    offsets: tuple[tuple[int, ...], ...]
    """For each row type, the offset in blocks of each neighbor, first-order neighbors first."""
    sigmas: tuple[float, ...]
    e: tuple[tuple[tuple[float, float], ...], ...]
    """For each row type, the displacement e_b of each first-order neighbor."""
    axes: tuple[tuple[float, float], ...]
    """Directions of the lines through the first-order neighbors: b is on `b % len(axes)`."""
    row_starts: Array
    column_x: Array
    """x of each column relative to the first cell of its row, in the blocked layout."""
    margin: int
    """Number of zero rows above and below the layer: the largest row offset of a neighbor."""


@jit_kernel()
def compute_local_terms(
    inputs: Array,
    local: Array,
    stencil: Stencil,
    lam: float,
    anchor: float,
    contrast: float,
    start: int,
    stop: int,
) -> bool:
    """Compute Eq. 1 and the input-dependent terms of Eqs. 2 to 4, for rows `start` to `stop`.

    Reads `inputs` and writes `local`. `anchor` is 1 for the anchored rule and 0 for the
    printed rule. Returns whether any local gradient is nonzero.
    """
    max_difference = broadcast(inputs, 0)
    for row in range(start, stop):
        offsets, e = stencil.offsets[row % len(stencil.e)], stencil.e[row % len(stencil.e)]
        for block in _get_row_blocks(inputs, stencil, row):
            index, local_index = INPUT_COUNT * block, (AXIS_DIFFERENCES + len(stencil.axes)) * block
            v, confidence = load_vector(inputs, index + V), load_vector(inputs, index + CONFIDENCE)
            inside = load_vector(inputs, index + INSIDE)
            mu = c = cg_x = cg_y = broadcast(inputs, 0)
            for a in range(len(offsets)):
                mu += stencil.sigmas[a] * load_vector(
                    inputs, index + INPUT_COUNT * offsets[a] + INSIDE
                )
            for axis in range(len(stencil.axes)):
                difference_sum = broadcast(inputs, 0)
                for b in range(axis, len(e), len(stencil.axes)):
                    neighbor_index = index + INPUT_COUNT * offsets[b]
                    weight = lam * inside * load_vector(inputs, neighbor_index + INSIDE)
                    c_local = (
                        weight
                        * (confidence + load_vector(inputs, neighbor_index + CONFIDENCE))
                        * 0.5
                    )
                    difference = load_vector(inputs, neighbor_index + V) - v
                    difference = c_local * zero_below(difference, abs(difference), contrast)
                    mu += weight
                    c += c_local
                    cg_x += difference * e[b][0]
                    cg_y += difference * e[b][1]
                    difference_sum += abs(difference)
                max_difference = max(max_difference, difference_sum)
                store_vector(local, local_index + AXIS_DIFFERENCES + axis, anchor * difference_sum)
            store_vector(local, local_index + C, c)
            store_vector(local, local_index + CG_X, cg_x)
            store_vector(local, local_index + CG_Y, cg_y)
            store_vector(
                local, local_index + INVERSE_MU, zero_below(inside / mu, mu, FLUSH_THRESHOLD)
            )
    return bool(reduce_max(max_difference) > 0)


@jit_kernel(inline="always")
def _update_gradient_row(old: Array, new: Array, local: Array, stencil: Stencil, row: int) -> None:
    """Compute Eqs. 2 and 3 for one row, from `old` into `new`."""
    offsets = stencil.offsets[row % len(stencil.offsets)]
    for block in _get_row_blocks(old, stencil, row):
        index, local_index = STATE_COUNT * block, (AXIS_DIFFERENCES + len(stencil.axes)) * block
        c, cg_x, cg_y = (
            load_vector(local, local_index + C),
            load_vector(local, local_index + CG_X),
            load_vector(local, local_index + CG_Y),
        )
        for a in range(len(offsets)):
            neighbor_index = index + STATE_COUNT * offsets[a]
            sigma = 1.0 if a < len(stencil.e[0]) else stencil.sigmas[a]
            c += sigma * load_vector(old, neighbor_index + C)
            cg_x += sigma * load_vector(old, neighbor_index + CG_X)
            cg_y += sigma * load_vector(old, neighbor_index + CG_Y)
        _store_normalized(new, index, load_vector(local, local_index + INVERSE_MU), c, cg_x, cg_y)


@jit_kernel(inline="always")
def _update_gradient_row_3x3(
    old: Array, new: Array, local: Array, stencil: Stencil, row: int
) -> None:
    """Compute Eqs. 2 and 3 for one row of a 3×3 stencil, reusing each column sum three times."""
    blocks = _get_row_blocks(old, stencil, row)
    c = cg_x = cg_y = broadcast(old, 0), broadcast(old, 0), broadcast(old, 0), broadcast(old, 0)
    for block in range(blocks.start - 2, blocks.stop):
        index, local_index = STATE_COUNT * block, (AXIS_DIFFERENCES + len(stencil.axes)) * block
        c = _slide_window(c, old, index + STATE_COUNT + C, stencil.sigmas[-1])
        cg_x = _slide_window(cg_x, old, index + STATE_COUNT + CG_X, stencil.sigmas[-1])
        cg_y = _slide_window(cg_y, old, index + STATE_COUNT + CG_Y, stencil.sigmas[-1])
        if block >= blocks.start:
            sums = (
                c[0] + load_vector(local, local_index + C),
                cg_x[0] + load_vector(local, local_index + CG_X),
                cg_y[0] + load_vector(local, local_index + CG_Y),
            )
            _store_normalized(
                new, index, load_vector(local, local_index + INVERSE_MU), sums[0], sums[1], sums[2]
            )


@jit_kernel(inline="always")
def _slide_window(sums: Any, old: Array, index: int, diagonal_weight: float) -> tuple[Any, ...]:
    """Advance the 3×3 sliding-window `sums` by the column at `index`.

    Returns the neighbor sum of the cell before `index`, then the column sums that the next
    call needs. Opposite neighbors are added first, so that mirrored gradients cancel exactly.
    """
    _, left, middle, middle_ends = sums
    ends = load_vector(old, index - STATE_COUNT * old.shape[1]) + load_vector(
        old, index + STATE_COUNT * old.shape[1]
    )
    right = load_vector(old, index) + diagonal_weight * ends
    return (left + right) + middle_ends, middle, right, ends


@jit_kernel(inline="always")
def _store_normalized(
    new: Array, index: int, inverse_mu: Any, c: Any, cg_x: Any, cg_y: Any
) -> None:
    """Divide the sums of Eqs. 2 and 3 by μ, and store them in `new` at `index`."""
    c, cg_x, cg_y = c * inverse_mu, cg_x * inverse_mu, cg_y * inverse_mu
    # |g'| cancels in Eq. 4. Scaling it to about 1 keeps the products there from underflowing.
    scale = approximate_reciprocal(max(abs(cg_x), abs(cg_y)))
    cg_x, cg_y = (
        zero_below(cg_x, abs(cg_x), FLUSH_THRESHOLD),
        zero_below(cg_y, abs(cg_y), FLUSH_THRESHOLD),
    )
    store_vector(new, index + C, zero_below(c, c, FLUSH_THRESHOLD))
    store_vector(new, index + CG_X, cg_x)
    store_vector(new, index + CG_Y, cg_y)
    store_vector(new, index + TARGET_X, cg_x * scale)  # Temporary, until Eq. 4 writes p + r.
    store_vector(new, index + TARGET_Y, cg_y * scale)


@jit_kernel(inline="always")
def _update_translation_row(
    old: Array, new: Array, local: Array, stencil: Stencil, row: int
) -> None:
    """Compute Eq. 4 for one row, reading the scaled g′ from the p + r entries of `new`."""
    offsets = stencil.offsets[row % len(stencil.offsets)]
    start_x, y = stencil.row_starts[row, 0], stencil.row_starts[row, 1]
    for column, block in enumerate(_get_row_blocks(old, stencil, row)):
        index, local_index = STATE_COUNT * block, (AXIS_DIFFERENCES + len(stencil.axes)) * block
        g_x, g_y = load_vector(new, index + TARGET_X), load_vector(new, index + TARGET_Y)
        total = sum_x = sum_y = broadcast(old, -0.0)  # Unlike 0, adding −0 is optimized away.
        for a in range(len(offsets)):
            neighbor_index = index + STATE_COUNT * offsets[a]
            sigma_index = -1 if len(offsets) == _NEIGHBOR_COUNT_3X3 else a
            sigma = 1.0 if a < len(stencil.e[0]) else stencil.sigmas[sigma_index]
            w = abs(
                load_vector(old, neighbor_index + CG_X) * (sigma * g_x)
                + load_vector(old, neighbor_index + CG_Y) * (sigma * g_y)
            )
            total += w
            sum_x += w * load_vector(old, neighbor_index + TARGET_X)
            sum_y += w * load_vector(old, neighbor_index + TARGET_Y)
        anchor = broadcast(old, _EPSILON)
        for axis in range(len(stencil.axes)):
            e_x, e_y = stencil.axes[axis]
            projection = (g_x, g_y)[axis] if len(stencil.axes) == 2 else e_x * g_x + e_y * g_y
            anchor += load_vector(local, local_index + AXIS_DIFFERENCES + axis) * abs(projection)
        inverse_total = 1.0 / (total + anchor)
        x = start_x + load_vector(stencil.column_x, column)
        store_vector(new, index + TARGET_X, x + (sum_x - total * x) * inverse_total)
        store_vector(new, index + TARGET_Y, y + (sum_y - total * y) * inverse_total)


@jit_kernel(inline="always")
def _exchange_halo(new: Array, stencil: Stencil, row: int) -> None:
    """Update the halo blocks of `row` with the end cells of the adjacent row segments."""
    blocks = _get_row_blocks(new, stencil, row)
    for quantity in range(STATE_COUNT):
        first, end = STATE_COUNT * blocks.start + quantity, STATE_COUNT * blocks.stop + quantity
        store_vector(
            new, first - STATE_COUNT, shift_from_previous_lane(load_vector(new, end - STATE_COUNT))
        )
        store_vector(new, end, shift_from_next_lane(load_vector(new, first)))


@jit_kernel(inline="always")
def _get_row_blocks(blocked: Array, stencil: Stencil, row: int) -> range:
    """Return the flat block indices of `row`, without its two halo blocks."""
    first = (row + stencil.margin) * blocked.shape[1] + 1
    return range(first, first + blocked.shape[1] - 2)


@jit_kernel(refcount=False)
def iterate_rows(
    even: Array,
    odd: Array,
    local: Array,
    stencil: Stencil,
    start: int,
    stop: int,
    growth: int,
    iteration_count: int,
) -> None:
    """Run `iteration_count` iterations on rows `start` to `stop`, with temporal blocking.

    The row range grows by `growth` at both ends after each iteration. `even` and `odd` are
    double buffers: iterations alternate between reading one and writing the other. Several
    iterations traverse the rows as a wavefront, so that rows are still cached when reused.
    """
    row_count, lag = len(stencil.row_starts), stencil.margin
    for first_iteration in range(0, iteration_count, _WAVEFRONT_DEPTH):
        for front in range(
            start - growth * first_iteration,
            stop + growth * first_iteration + 2 * lag * _WAVEFRONT_DEPTH,
        ):
            for t in range(
                first_iteration, min(first_iteration + _WAVEFRONT_DEPTH, iteration_count)
            ):
                row = front - lag * (t - first_iteration)
                if max(start - growth * t, 0) <= row < min(stop + growth * t, row_count):
                    old, new = (odd, even) if t % 2 else (even, odd)
                    if len(stencil.sigmas) == _NEIGHBOR_COUNT_3X3:
                        _update_gradient_row_3x3(old, new, local, stencil, row)
                    else:
                        _update_gradient_row(old, new, local, stencil, row)
                    _update_translation_row(old, new, local, stencil, row)
                    _exchange_halo(new, stencil, row)


@jit_kernel()
def compute_max_changes(
    old: Array, new: Array, stencil: Stencil, start: int, stop: int
) -> tuple[float, float, float]:
    """Return the maximum |Δc|, |Δg| / max(|g|, |g'|) and |Δr| in rows `start` to `stop`."""
    max_c = max_g = max_r = broadcast(old, 0)
    for row in range(start, stop):
        for block in _get_row_blocks(old, stencil, row):
            index = STATE_COUNT * block
            c, new_c = load_vector(old, index + C), load_vector(new, index + C)
            max_c = max(max_c, abs(new_c - c))

            ratio = zero_below(new_c / c, c, FLUSH_THRESHOLD)  # Scales the old c·g to the new c.
            x, y = load_vector(old, index + CG_X) * ratio, load_vector(old, index + CG_Y) * ratio
            new_x, new_y = load_vector(new, index + CG_X), load_vector(new, index + CG_Y)
            scale = 1.0 / (abs(x) + abs(y) + abs(new_x) + abs(new_y) + _EPSILON)
            x, y, new_x, new_y = x * scale, y * scale, new_x * scale, new_y * scale
            squared_norm = max(max(x * x + y * y, new_x * new_x + new_y * new_y), _EPSILON)
            x, y = new_x - x, new_y - y
            max_g = max(max_g, (x * x + y * y) / squared_norm)

            # Lanes past the end of the row have c = 0 and an undefined p + r, so mask them.
            x = load_vector(new, index + TARGET_X) - load_vector(old, index + TARGET_X)
            y = load_vector(new, index + TARGET_Y) - load_vector(old, index + TARGET_Y)
            max_r = max(max_r, zero_below(x * x + y * y, max(c, new_c), FLUSH_THRESHOLD))
    return reduce_max(max_c), reduce_max(max_g) ** 0.5, reduce_max(max_r) ** 0.5
